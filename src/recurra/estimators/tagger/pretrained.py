"""Word vectors from a file, as embedding rows that training leaves alone."""

from collections.abc import Iterable

import numpy as np

from recurra.errors import DataError
from recurra.estimators.atomic import FilePath
from recurra.estimators.tagger.features import fold
from recurra.kernels.memory import Array
from recurra.text.vectors import read_vectors

# Such files list the most frequent words first. Beyond these, only the corpus's own words are kept.
_COMMON_WORDS = 100_000
_SPREAD = 0.8


def pretrained_rows(path: FilePath, tokens: Iterable[str], width: int) -> tuple[list[str], Array]:
    """Folded words and their rows [words, width]: centred, cut to their main components, and scaled."""
    wanted = set(map(fold, set(tokens)))
    words, vectors = read_vectors(path, keep=lambda word: fold(word) in wanted, first=_COMMON_WORDS)
    first_place = {fold(word): place for place, word in reversed(list(enumerate(words)))}
    first_place.pop("", None)
    if wanted.isdisjoint(first_place):
        raise DataError(f"{path}: has a vector for none of the training data's words")
    vectors = vectors[list(first_place.values())]
    vectors /= abs(vectors).max() or 1
    vectors -= vectors.mean(axis=0)
    if vectors.shape[1] > width:
        vectors = vectors @ np.linalg.eigh(vectors.T @ vectors)[1][:, -width:]
    rows = np.zeros((len(vectors), width), np.float32)
    rows[:, : vectors.shape[1]] = vectors * (_SPREAD / (vectors.std() or 1))
    return list(first_place), rows
