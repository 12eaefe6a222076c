"""The training sentences as arrays, varied each epoch so that the network cannot learn them by heart."""

from collections.abc import Sequence
from itertools import chain, repeat

import numpy as np

from recurra.estimators.tagger.features import CASES, PAIR, WORD, Vocabulary
from recurra.estimators.tagger.labels import Labels
from recurra.estimators.tagger.network import Batch
from recurra.kernels.memory import IntArray
from recurra.kernels.ops.embedding import Ids
from recurra.kernels.sequences import Sequences
from recurra.text.example import Example
from recurra.text.schemes import OUTSIDE

# A feature that was seen n times is made unknown with the chance _RARITY / (_RARITY + n).
_RARITY = 0.35
# The share of entities that are replaced by another with the same label.
_SWAPPED = 0.2
# The shares of a cased corpus's sentences that are put in lower case, in capitals and in title case.
_RECASED = {"": 0.15, CASES[0]: 0.03, CASES[1]: 0.03}
# Where there are intents, this many sentences of nonsense for each real one teach what is unfamiliar.
_NONSENSE = 0.08


def _ranges(starts: IntArray, lengths: IntArray) -> IntArray:
    """The concatenation of arange(start, start + length) for each."""
    ends = lengths.cumsum()
    rows: IntArray = np.arange(ends[-1]) + (starts - ends + lengths).repeat(lengths)
    return rows


class Lessons:
    """Serves `count` sentences an epoch: the examples, none of them empty, and then the nonsense."""

    def __init__(
        self, examples: Sequence[Example], vocabulary: Vocabulary, labels: Labels, random: np.random.Generator
    ) -> None:
        self._vocabulary, self._random = vocabulary, random
        self._lengths = np.array([len(example.tokens) for example in examples], np.int64)
        self._ids = vocabulary.encode([example.tokens for example in examples], self._lengths)
        tags = chain.from_iterable(example.tags or [OUTSIDE] * len(example.tokens) for example in examples)
        self._tags = np.fromiter(map(labels.tag_numbers.get, tags, repeat(-1)), np.int32, len(self._ids))
        self._tags[np.repeat([example.tags is None for example in examples], self._lengths)] = -1
        intents = [-1 if e.intent is None else labels.intent_numbers[e.intent] for e in examples]
        self._nonsense = int(np.ceil(_NONSENSE * sum(intent >= 0 for intent in intents)))
        self._intents = np.array(intents + [len(labels.intents)] * self._nonsense, np.int64)
        self.count, self.tokens = len(self._intents), len(self._ids)

        outside, inside = np.count_nonzero(self._tags == 0), np.count_nonzero(self._tags > 0)
        self.outside_odds = outside / inside if labels.spans and inside else 1.0

        seen = np.bincount(self._ids.ravel(), minlength=len(vocabulary))
        self._forgetting = (_RARITY / (_RARITY + seen)).astype(np.float32)
        if "vector" in vocabulary.kinds:  # a new word keeps its vector, so a forgotten one must too
            self._forgetting[self._ids[:, vocabulary.kinds.index("vector")]] = 0
        self._one_of_each_word = np.unique(self._ids[:, WORD], return_index=True)[1]
        self._find_pieces(np.array([*labels.inside, -1])[self._tags])
        self._left = 0

    def _find_pieces(self, label_of_token: IntArray) -> None:
        """Cut the text into entities and single other tokens, and group the entities by label."""
        self._piece_starts = np.flatnonzero((label_of_token < 0) | (label_of_token != self._tags))
        self._piece_lengths = np.diff(self._piece_starts, append=self.tokens)
        self._first_pieces = self._piece_starts.searchsorted(self._lengths.cumsum() - self._lengths)
        piece_labels = label_of_token[self._piece_starts]
        entities = np.flatnonzero(piece_labels >= 0)
        self._entities = entities[np.argsort(piece_labels[entities], kind="stable")]
        in_order = piece_labels[self._entities]
        self._same_label = in_order.searchsorted(in_order), in_order.searchsorted(in_order, "right")

    def batch(self, sentences: IntArray) -> Batch:
        if self._left <= 0:
            self._left, self._epoch = self.count, self._varied()
        self._left -= len(sentences)
        ids, tags, places, starts, all_lengths = self._epoch
        lengths = all_lengths[sentences]
        rows = _ranges(starts[sentences], lengths)
        return Batch(
            ids.take(rows, axis=0),
            Sequences.joined(lengths),
            tags[rows],
            self._intents[sentences],
            places[rows],
        )

    def _varied(self) -> tuple[Ids, Ids, IntArray, IntArray, IntArray]:
        rows, lengths = self._with_swapped_entities()
        ids, tags = self._forget(self._ids.take(rows, axis=0)), self._tags[rows]
        if self._nonsense:
            made_lengths = self._random.integers(self._random.choice(self._lengths, self._nonsense)) + 1
            ids = np.concatenate([ids, self._made_up(made_lengths)])
            tags = np.append(tags, np.full(made_lengths.sum(), -1, np.int32))
            rows = np.append(rows, np.full(made_lengths.sum(), self.tokens))
            lengths = np.append(lengths, made_lengths)
        self._vocabulary.fill_pairs(ids, lengths)
        forgotten = self._random.random(len(ids), np.float32) < 2 * self._forgetting[ids[:, PAIR]]
        ids[forgotten, PAIR] = self._vocabulary.unknown[PAIR]
        if "case" in self._vocabulary.kinds:
            self._recase(ids, lengths)
        return ids, tags, rows, lengths.cumsum() - lengths, lengths

    def _with_swapped_entities(self) -> tuple[IntArray, IntArray]:
        """The rows that make up the sentences, and the sentences' lengths."""
        pieces = np.arange(len(self._piece_starts))
        swapped = self._random.random(len(self._entities)) < _SWAPPED
        others = self._random.integers(self._same_label[0][swapped], self._same_label[1][swapped])
        pieces[self._entities[swapped]] = self._entities[others]
        lengths = self._piece_lengths[pieces]
        return _ranges(self._piece_starts[pieces], lengths), np.add.reduceat(lengths, self._first_pieces)

    def _forget(self, ids: Ids) -> Ids:
        # One draw a token, so that a rare word and its rare affixes go together, as a new word's do.
        draws = self._random.random((len(ids), 1), np.float32)
        return np.where(draws < self._forgetting[ids], self._vocabulary.unknown, ids)

    def _made_up(self, lengths: IntArray) -> Ids:
        """Sentences of the corpus's words in no order, with many unknown ones among them."""
        random, tokens, kinds = self._random, int(lengths.sum()), self._ids.shape[1]
        known = self._ids[random.integers(self.tokens, size=tokens)]
        parts = self._ids[random.choice(self._one_of_each_word, (tokens, kinds)), np.arange(kinds)]
        unknown = self._forget(self._forget(parts))
        unknown[:, WORD] = self._vocabulary.unknown[WORD]
        is_unknown = random.random(tokens) < random.uniform(0.4, 1, len(lengths)).repeat(lengths)
        return np.where(is_unknown[:, None], unknown, known)

    def _recase(self, ids: Ids, lengths: IntArray) -> None:
        rows = [self._vocabulary.rows["case=" + case] for case in _RECASED]
        shares = list(_RECASED.values())
        chosen = self._random.choice([*rows, -1], len(lengths), p=[*shares, 1 - sum(shares)]).repeat(lengths)
        np.copyto(ids[:, self._vocabulary.kinds.index("case")], chosen, casting="unsafe", where=chosen >= 0)
