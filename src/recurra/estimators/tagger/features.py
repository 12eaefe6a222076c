"""What the network is told about a token, and the embedding row of each such feature."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import chain
from struct import Struct
from typing import Any

import numpy as np

from recurra.errors import InputError
from recurra.kernels.memory import IntArray
from recurra.kernels.ops.embedding import Ids

# The columns of a token's ids. A model has "case" if its corpus has capitals, and "vector" if it got vectors.
KINDS = ("word", "pair", "prefix3", "suffix2", "suffix3", "shape", "case", "vector")
OPTIONAL_KINDS = ("case", "vector")
CASES = ("upper", "title", "mixed")
WORD, PAIR = 0, 1

_LEAST_PAIR_COUNT = 2
_CACHED_TOKENS, _CACHED_LENGTH = 100_000, 64
_DIGIT, _LETTER, _LONG_RUN = re.compile(r"\d"), re.compile(r"[^\W\d]"), re.compile(r"(.)\1{4,}")


def fold(token: str) -> str:
    """The token without the differences of case and typography that do not change a word."""
    return unicodedata.normalize("NFKC", token).casefold().replace("’", "'")


def _shape(word: str) -> str:
    """Letters as "a" and digits as "9", in runs of at most four: "10:30pm" is "99:99aa"."""
    if word.isalpha():
        return "aaaa"[: len(word)]
    return _LONG_RUN.sub(r"\1\1\1\1", _DIGIT.sub("9", _LETTER.sub("a", word)))


def _case(token: str) -> str:
    if token == token.lower():
        return ""
    return "upper" if token.isupper() else "title" if token.istitle() else "mixed"


def token_features(token: str) -> dict[str, str]:
    """The value of each kind of feature. A pair needs two tokens, so here it has none."""
    word = fold(token)
    return {
        "word": word,
        "pair": "",
        "prefix3": word[:3],
        "suffix2": word[-2:],
        "suffix3": word[-3:],
        "shape": _shape(word),
        "case": _case(token),
        "vector": word,
    }


class _Cache(dict[str, bytes]):
    """Each token's ids as bytes, which join into an array faster than anything else does."""

    def __init__(self, kinds: Sequence[str], rows: dict[str, int]) -> None:
        self._rows, self._pack = rows, Struct(f"{len(kinds)}i").pack
        self._columns = [(kind, kind + "=", rows[kind + "="]) for kind in kinds]

    def __missing__(self, token: str) -> bytes:
        values, row = token_features(token), self._rows.get
        ids = self._pack(*[row(start + values[kind], unknown) for kind, start, unknown in self._columns])
        if len(token) <= _CACHED_LENGTH:
            if len(self) >= _CACHED_TOKENS:
                self.clear()
            self[token] = ids
        return ids


def _keys(before: Ids, words: Ids) -> IntArray:
    return before.astype(np.int64) << 32 | words


class Vocabulary:
    """Row n of the embedding table belongs to the feature `names[n]`, such as "suffix3=ing".

    A value that is not listed gets the row of "suffix3=". After the names' rows comes one for each of `pairs`
    [n, 2], the sorted word rows of neighbours: a token's "pair" is the word before it with its own.
    """

    def __init__(self, names: list[str], pairs: Ids) -> None:
        self.names, self.pairs = names, pairs
        self.rows = dict(zip(names, range(len(names)), strict=True))
        self.kinds = [kind for kind in KINDS if kind not in OPTIONAL_KINDS or kind + "=" in self.rows]
        self.unknown = np.array([self.rows[kind + "="] for kind in self.kinds], np.int32)
        # The last key is above any other, so every search ends on one.
        self._pair_keys = np.append(_keys(pairs[:, 0], pairs[:, 1]), 2**62)
        if (np.diff(self._pair_keys) <= 0).any() or not ((pairs >= 0) & (pairs < len(names))).all():
            raise InputError("the word pairs must be sorted, different, and rows of the vocabulary")
        self._cache = _Cache(self.kinds, self.rows)

    @classmethod
    def empty(cls) -> "Vocabulary":
        return cls([kind + "=" for kind in KINDS if kind not in OPTIONAL_KINDS], np.empty((0, 2), np.int32))

    def __len__(self) -> int:
        return len(self.names) + len(self.pairs)

    def __reduce__(self) -> Any:
        return type(self), (self.names, self.pairs)

    def encode(self, sentences: Iterable[Sequence[str]], lengths: IntArray) -> Ids:
        """The embedding rows [tokens, kinds] of these sentences, one after another."""
        try:
            packed = bytearray().join(map(self._cache.__getitem__, chain.from_iterable(sentences)))
        except TypeError as error:
            raise InputError(f"a token must be a string: {error}") from None
        ids = np.frombuffer(packed, np.int32).reshape(-1, len(self.kinds))
        self.fill_pairs(ids, lengths)
        return ids

    def fill_pairs(self, ids: Ids, lengths: IntArray) -> None:
        """Set the pair column from the word column."""
        keys = _neighbour_keys(ids, lengths)
        places = self._pair_keys.searchsorted(keys)
        ids[:, PAIR] = np.where(self._pair_keys[places] == keys, places + len(self.names), self.unknown[PAIR])

    def extended(self, sentences: Sequence[Sequence[str]], vector_words: Iterable[str] = ()) -> "Vocabulary":
        """This vocabulary with the features of these sentences too. Names keep their rows."""
        counts = Counter(chain.from_iterable(sentences))
        names, kinds = dict.fromkeys(self.names), [kind for kind in KINDS if kind not in OPTIONAL_KINDS]
        # A few capitals in a lower-case corpus are slips, and would make capitals in new text mislead.
        if sum(token != token.lower() for tokens in sentences for token in tokens[1:]) > len(sentences) / 20:
            names |= dict.fromkeys("case=" + case for case in ("", *CASES))
        for values in map(token_features, counts):
            names |= dict.fromkeys([f"{kind}={values[kind]}" for kind in kinds])
        if vectors := ["vector=" + word for word in vector_words]:
            names |= dict.fromkeys(["vector=", *vectors])
        words_only = Vocabulary(list(names), self.pairs[:0])
        lengths = np.array([len(tokens) for tokens in sentences], np.int64)
        seen, times = np.unique(
            _neighbour_keys(words_only.encode(sentences, lengths), lengths), return_counts=True
        )
        keys = np.union1d(seen[(times >= _LEAST_PAIR_COUNT) & (seen >= 0)], self._pair_keys[:-1])
        vocabulary = Vocabulary(words_only.names, np.stack([keys >> 32, keys], axis=1).astype(np.int32))
        vocabulary._cache = words_only._cache
        return vocabulary

    def rows_in(self, extended: "Vocabulary") -> IntArray:
        """Where each of this vocabulary's rows lies in one that was extended from it."""
        pairs = extended._pair_keys.searchsorted(self._pair_keys[:-1]) + len(extended.names)
        return np.concatenate([np.arange(len(self.names)), pairs])


def _neighbour_keys(ids: Ids, lengths: IntArray) -> IntArray:
    """A number for each token and the word before it; -1 for a sentence's first token."""
    words, keys = ids[:, WORD], np.full(len(ids) + 1, -1)
    keys[1:-1] = _keys(words[:-1], words[1:])
    if len(lengths) > 1:
        keys[lengths.cumsum()] = -1
    return keys[:-1]
