"""Train a word tagger on several processes or machines, with PyTorch's DistributedDataParallel.

    torchrun --standalone --nproc-per-node 2 examples/distributed_training.py -o checkpoint.pt

Every process draws the same batch and works on its share of it, so the gradients are those of one process.
"""

import argparse
import os
import random

import torch
from torch import distributed, nn
from torch.nn.utils.rnn import pad_sequence

import recurra
import recurra.torch
from recurra.text.synthetic import travel_corpus

NO_TAG = -100  # cross_entropy leaves it out


class WordTagger(nn.Module):
    def __init__(self, words, tags):
        super().__init__()
        self.embedding = nn.Embedding(words, 64)
        self.lstm = recurra.torch.LSTM(64, 128, batch_first=True, bidirectional=True)
        self.scores = nn.Linear(256, tags)

    def forward(self, words, lengths):
        return self.scores(self.lstm(self.embedding(words), lengths=lengths)[0])


def numbered(examples):
    """Each sentence as (word numbers, tag numbers), then the words and the tags in their order."""
    tagged = [example for example in examples if example.tags]
    words = {word: n for n, word in enumerate(sorted({w for example in tagged for w in example.tokens}))}
    tags = {tag: n for n, tag in enumerate(sorted({t for example in tagged for t in example.tags}))}
    sentences = [
        (torch.tensor([words[w] for w in example.tokens]), torch.tensor([tags[t] for t in example.tags]))
        for example in tagged
    ]
    return sentences, list(words), list(tags)


def train(examples, steps, batch_size=64):
    """Returns a checkpoint. Outside a process group, one process does all the work."""
    in_group = distributed.is_initialized()
    rank, processes = (distributed.get_rank(), distributed.get_world_size()) if in_group else (0, 1)
    sentences, words, tags = numbered(examples)
    torch.manual_seed(0)
    model = WordTagger(len(words), len(tags))
    shared = nn.parallel.DistributedDataParallel(model) if in_group else model
    optimiser, draw = torch.optim.Adam(model.parameters(), lr=3e-3), random.Random(0)

    for step in range(1, steps + 1):
        batch = draw.choices(sentences, k=max(batch_size, processes))
        inputs, targets = zip(*batch[rank::processes], strict=True)
        scores = shared(pad_sequence(inputs, batch_first=True), [len(sentence) for sentence in inputs])
        padded = pad_sequence(targets, batch_first=True, padding_value=NO_TAG)
        total = nn.functional.cross_entropy(scores.flatten(0, 1), padded.flatten(), reduction="sum")
        # Shares differ in their number of words, and DDP averages over processes, not over words.
        loss = total * processes / sum(len(sentence) for sentence, _ in batch)
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        if rank == 0 and (step % 50 == 0 or step == steps):
            print(f"step {step} on {processes} process(es): loss {loss.item():.4f} on the first")
    return {"model": model.state_dict(), "optimiser": optimiser.state_dict(), "words": words, "tags": tags}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("corpus", nargs="?", help="any that recurra.read opens (default: a synthetic one)")
    parser.add_argument("-o", "--output", help="where the first process saves its checkpoint")
    parser.add_argument("--steps", type=int, default=200)
    parser.add_argument(
        "--meet", default="env://", help="how the processes find each other, such as file:///path"
    )
    arguments = parser.parse_args()
    if "RANK" not in os.environ:
        parser.error("start this script with torchrun")

    examples = recurra.read(arguments.corpus) if arguments.corpus else travel_corpus(2000, 0)
    rank, processes = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
    distributed.init_process_group("gloo", arguments.meet, rank=rank, world_size=processes)
    checkpoint = train(examples, arguments.steps)
    if rank == 0 and arguments.output:
        torch.save(checkpoint, arguments.output)
    distributed.destroy_process_group()


if __name__ == "__main__":
    main()
