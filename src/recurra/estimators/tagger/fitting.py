"""One run of the training loop on a model, with the defaults that scale with the corpus."""

import math
from collections.abc import Iterator, Sequence

from recurra.estimators.tagger.augmentation import Lessons
from recurra.estimators.tagger.development import Development
from recurra.estimators.tagger.model import Model
from recurra.estimators.tagger.network import Regime
from recurra.kernels.memory import IntArray
from recurra.text.example import Example
from recurra.training.loop import Step, Task
from recurra.training.optimiser import Trainable, Tuned

# A feature's row is updated only when a batch has that feature, so it needs longer steps.
_EMBEDDING_RATE = 3.0
_BATCH_TOKENS = 800


def default_epochs(examples: Sequence[Example]) -> int:
    """Fewer for more text: the whole run grows as the square root of the corpus, down to three epochs."""
    tokens = sum(len(example.tokens) for example in examples)
    return min(60, max(3, round(4100 / math.sqrt(tokens))))


def default_batch_size(examples: Sequence[Example]) -> int:
    """Small enough for several updates an epoch on a small corpus, and for little memory on long texts."""
    tokens = sum(len(example.tokens) for example in examples)
    return max(1, min(32, len(examples) // 12, _BATCH_TOKENS * len(examples) // tokens))


def task_of(model: Model, examples: Sequence[Example], regime: Regime, dev: Development | None) -> Task:
    network = model.network
    lessons = Lessons(examples, model.vocabulary, model.labels, regime.random)
    trained: list[Trainable] = [Tuned(network.embedding.table, _EMBEDDING_RATE), network.layer]
    for head in filter(None, (network.tag_head, network.intent_head)):
        trained += head.parameters
    if regime.crf:
        trained.append(network.crf.parameter)
    else:
        network.crf.parameter.value[...] = 0

    def steps(sentences: IntArray) -> Iterator[Step]:
        yield network.gradients(lessons.batch(sentences), regime)

    return Task(trained, lessons.count, steps, dev.evaluate if dev else None)
