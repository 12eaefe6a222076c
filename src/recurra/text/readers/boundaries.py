"""Where the sentences of a table with a token a row start: by its empty rows and its columns of numbers."""

from collections.abc import Iterable, Sequence
from itertools import pairwise

from recurra.text.readers.source import is_number


def changes(cells: Sequence[str]) -> set[int]:
    """The rows at which a column takes a new value. It may be filled on those rows only."""
    rows, current = set(), cells[0]
    for index, cell in enumerate(cells):
        if cell != current and cell.strip():
            rows.add(index)
            current = cell
    return rows


def guessed_starts(columns: Iterable[Sequence[str]], gaps: set[int]) -> set[int]:
    """The rows, after the first, that start a sentence, by columns of unknown meaning and rows after a gap.

    A column may number rows, tokens, sentences or documents. Each of them starts afresh only with a sentence.
    """
    starts: set[int] = set()
    for cells in columns:
        starts |= _starts_by(cells)
        if starts and len(gaps) == len(cells) - 1:
            gaps = set()  # double spacing
    # Empty rows end sentences where the columns agree that they do. Otherwise they are strays.
    return starts | gaps if len(starts & gaps) >= len(starts - gaps) else starts


def _starts_by(cells: Sequence[str]) -> set[int]:
    rows = changes(cells)
    values = [cells[row] for row in (0, *sorted(rows))]
    in_runs = len(values) < len(cells)
    if in_runs and len(set(values)) == len(values):  # identifiers, which unlike lemmas never come back
        return rows
    if _counts_up(cells):  # the numbers of tokens or rows
        return {row for row in range(1, len(cells)) if int(cells[row]) <= int(cells[row - 1])}
    return rows if in_runs and _counts_up(values) else set()  # sentences, counted anew in each document


def _counts_up(cells: Sequence[str]) -> bool:
    return (
        all(map(is_number, cells))
        and all(a != b or int(a) <= 1 for a, b in pairwise(cells))
        and (2 * sum(int(b) == int(a) + 1 for a, b in pairwise(cells)) >= len(cells) - 1 > 0)
    )
