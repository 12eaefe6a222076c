"""Word vectors in the text formats of word2vec, GloVe and fastText: a word and its numbers on each line."""

import os
import warnings
from collections.abc import Callable, Iterable
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from recurra.errors import DataError, DataWarning
from recurra.limits import MAX_WIDTH

_BLOCK = 4096  # lines converted to numbers at once


def read_vectors(
    path: str | os.PathLike[str], keep: Callable[[str], bool] = lambda word: True, first: int = 0
) -> tuple[list[str], NDArray[np.float32]]:
    """Words and their vectors, [words, width], in the file's order. A repeated word keeps its first vector.

    The `first` words are kept, and beyond those the ones that `keep` accepts. The file is streamed, and only
    the numbers of kept words are parsed.
    """
    try:
        with open(path, encoding="utf-8-sig", newline="\n") as lines:
            return _read(str(path), lines, keep, first)
    except UnicodeDecodeError:
        raise DataError(f"{path}: not utf-8 text; binary or packed vectors are not read") from None
    except OSError as error:
        raise DataError(f"{path}: {error.strerror}") from None


def _read(
    name: str, lines: Iterable[str], keep: Callable[[str], bool], first: int
) -> tuple[list[str], NDArray[np.float32]]:
    numbered = ((number, line) for number, line in enumerate(lines, 1) if not line.isspace())
    number, line = next(numbered, (1, ""))
    fields = line.split()
    if len(fields) == 2 and all(field.isdecimal() and len(field) < 19 for field in fields):
        promised, width, head = int(fields[0]), int(fields[1]), []
    else:
        promised, width, head = None, len(fields) - 1, [(number, line)]
    if not 1 <= width <= MAX_WIDTH:
        raise DataError(f"{name}:{number}: expected a word and from 1 to {MAX_WIDTH:,} numbers")

    words: dict[str, None] = {}
    blocks = []
    pending: list[tuple[int, str]] = []
    count = 0
    for count, (number, line) in enumerate(chain(head, numbered), 1):
        word, _, numbers = line.replace("\t", " ").partition(" ")
        if count > first and not keep(word):
            continue
        if numbers.strip().count(" ") >= width:  # a few of GloVe's words hold spaces
            *more, numbers = _cut_numbers(numbers, width)
            word = " ".join([word, *more])
            if count > first and not keep(word):
                continue
        if word not in words:
            words[word] = None
            pending.append((number, numbers))
        if len(pending) == _BLOCK:
            blocks.append(_parse(name, pending, width))
            pending = []
    if pending:
        blocks.append(_parse(name, pending, width))
    if promised is not None and promised != count:
        message = f"{name}:1: the header promises {promised:,} vectors, but there are {count:,}"
        warnings.warn(message, DataWarning, stacklevel=3)
    return list(words), np.concatenate([np.empty((0, width), np.float32), *blocks])


def _cut_numbers(rest: str, width: int) -> list[str]:
    """The further parts of a word, then its numbers. Surplus numbers stay, to be refused."""
    fields = rest.split()
    more = fields[:-width]
    if any(part.strip("-+.e").replace(".", "").isdigit() for part in more):
        return [rest]
    return [*more, " ".join(fields[-width:])]


def _parse(name: str, lines: list[tuple[int, str]], width: int) -> NDArray[np.float32]:
    try:
        with warnings.catch_warnings(action="ignore"):  # about empty lines, which the shape shows
            block = np.loadtxt([numbers for _, numbers in lines], np.float32, comments=None, ndmin=2)
        if block.shape == (len(lines), width) and np.isfinite(block).all():
            return block
    except ValueError:
        pass
    if len(lines) == 1:
        raise DataError(f"{name}:{lines[0][0]}: expected a word and {width} finite numbers")
    return np.concatenate([_parse(name, [line], width) for line in lines])
