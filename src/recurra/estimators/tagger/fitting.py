"""One run of the training loop on a model, with the defaults that scale with the corpus."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from recurra.estimators.tagger.adversary import Adversary
from recurra.estimators.tagger.augmentation import Lessons
from recurra.estimators.tagger.development import Development
from recurra.estimators.tagger.model import Model
from recurra.estimators.tagger.network import Regime
from recurra.kernels.memory import IntArray
from recurra.text.example import Example
from recurra.training.loop import Step, Task
from recurra.training.optimiser import Trainable, Tuned

# A feature's row is updated only when a batch has that feature, so it needs longer steps.
_EMBEDDING_RATE = 4.0
_TRANSITION_RATE = 5.0
# Where entities are rare, "O" is the safe guess and recall suffers; this share of its log odds is taken back.
_OUTSIDE_MARGIN = 0.6
_BATCH_TOKENS = 800


def default_epochs(examples: Sequence[Example], repeats: int) -> int:
    """The whole run grows as the square root of the corpus, which an epoch holds `repeats` times."""
    tokens = sum(len(example.tokens) for example in examples)
    return max(3, min(60, round(4100 / math.sqrt(tokens))) // repeats)


def default_batch_size(examples: Sequence[Example]) -> int:
    """Small enough for several updates an epoch on a small corpus, and for little memory on long texts."""
    tokens = sum(len(example.tokens) for example in examples)
    return max(1, min(32, len(examples) // 12, _BATCH_TOKENS * len(examples) // tokens))


def task_of(
    model: Model,
    examples: Sequence[Example],
    dev: Development | None,
    random: np.random.Generator,
    *,
    dropout: float,
    adversarial: float,
    crf: bool,
) -> Task:
    network = model.network
    lessons = Lessons(examples, model.vocabulary, model.labels, random)
    regime = Regime(
        dropout,
        crf,
        int("vector" in model.vocabulary.kinds),
        random,
        _OUTSIDE_MARGIN * math.log(max(lessons.outside_odds, 1)),
        Adversary(lessons.tokens, network.layer.input_size, adversarial) if adversarial else None,
    )
    trained: list[Trainable] = [Tuned(network.embedding.table, _EMBEDDING_RATE), network.layer]
    for head in filter(None, (network.tag_head, network.intent_head)):
        trained += head.parameters
    if crf:
        trained.append(Tuned(network.crf.parameter, _TRANSITION_RATE))
    else:
        network.crf.parameter.value[...] = 0

    def steps(sentences: IntArray) -> Iterator[Step]:
        yield network.gradients(lessons.batch(sentences), regime)

    if dev is None:
        return Task(trained, lessons.count, steps)
    # Within the noise the later epoch is the better bet: its learning rate was lower.
    return Task(trained, lessons.count, steps, dev.evaluate, tolerance=dev.noise())
