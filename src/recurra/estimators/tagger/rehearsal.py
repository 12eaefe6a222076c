"""Sentences that remind a model of what it knows, while it goes on training without its old data."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from recurra.estimators.tagger.features import fold
from recurra.estimators.tagger.model import Guess, Model
from recurra.text.example import Example
from recurra.text.schemes import OUTSIDE, to_spans

_WORD = "word="
_SHORTEST, _LONGEST = 3, 14
_PER_ABSENT_WORD, _PER_ABSENT_LABEL, _PER_REAL_SENTENCE, _MOST = 3, 50, 3, 3000
# This many sentences are made up for each that is kept.
_CHOICE = 4


def rehearsal(model: Model, examples: Sequence[Example], random: np.random.Generator) -> list[Example]:
    """Chains of the model's word pairs, labelled by the model: those that it is surest of.

    There are more of them the more of its words and labels `examples` lack, and none if they lack none.
    """
    words = {
        name.removeprefix(_WORD): row for name, row in model.vocabulary.rows.items() if name.startswith(_WORD)
    }
    del words[""]
    absent = words.keys() - map(fold, {token for example in examples for token in example.tokens})
    known = {*model.labels.intents, *(tag for tag in model.labels.tags if not tag.startswith("I-"))}
    absent_labels = known.difference([OUTSIDE], *([e.intent, *(e.tags or ())] for e in examples))
    count = min(_PER_ABSENT_WORD * len(absent) + _PER_ABSENT_LABEL * len(absent_labels), _MOST)
    if not count:
        return []
    disputed = _disputed_words(model, examples)
    chains = _chains(model, list(words.values()), _CHOICE * count, random)
    sentences = [tokens for tokens in chains if disputed.isdisjoint(tokens)]
    answered = sorted(zip(sentences, model.guesses(sentences), strict=True), key=lambda each: _doubt(each[1]))
    has_tags = len(model.labels.tags) > 1
    return [
        Example.from_tokens(tokens, guess.tags if has_tags else None, guess.intent, plain=True)
        for tokens, guess in answered[:count]
    ]


def repeats(examples: list[Example], rehearsed: list[Example]) -> int:
    """How often an epoch has each real sentence, so that the rehearsed ones do not drown them."""
    return max(1, len(rehearsed) // (_PER_REAL_SENTENCE * len(examples)))


def mixed(examples: list[Example], rehearsed: list[Example]) -> list[Example]:
    return examples * repeats(examples, rehearsed) + rehearsed


def _disputed_words(model: Model, examples: Sequence[Example]) -> set[str]:
    """Those that the model mostly gets wrong in `examples`. Rehearsing them would undo the correction."""
    votes = Counter[str]()
    tagged = [example for example in examples if example.tags and len(model.labels.tags) > 1]
    for example, tags in zip(tagged, model.predict([example.tokens for example in tagged]), strict=True):
        for token, wanted, given in zip(example.tokens, example.tags or (), tags, strict=True):
            votes[fold(token)] += 1 if wanted != given else -1
    return set(+votes)


def _doubt(guess: Guess) -> float:
    # A sentence without entities is easy to be sure of, and teaches little.
    chance = min((guess.chances[last - 1] for _, last, _ in to_spans(guess.tags)), default=0.5)
    return 1 - chance * (guess.intent_chance if guess.intent else 1)


def _chains(model: Model, words: list[int], count: int, random: np.random.Generator) -> list[list[str]]:
    """Each word is one that followed the word before it in the old data or, failing that, any of `words`."""
    names, (before, after) = model.vocabulary.names, model.vocabulary.pairs.T
    steps = [random.choice(before if len(before) else words, count)]
    for _ in range(_LONGEST - 1):
        first, end = before.searchsorted(steps[-1]), before.searchsorted(steps[-1], "right")
        following, goes_on = random.choice(words, count), end > first
        following[goes_on] = after[random.integers(first[goes_on], end[goes_on])]
        steps.append(following)
    lengths = random.integers(_SHORTEST, _LONGEST + 1, count).tolist()
    return [
        [names[row].removeprefix(_WORD) for row in rows[:length]]
        for rows, length in zip(np.transpose(steps).tolist(), lengths, strict=True)
    ]
