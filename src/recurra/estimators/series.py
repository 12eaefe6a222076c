"""Users' numeric sequences: checked once, left where they are, and read a bounded piece at a time."""

from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from recurra.errors import InputError
from recurra.kernels.memory import IntArray

# The floats in one block of rows: enough to keep the cores busy, and a few megabytes.
BLOCK_FLOATS = 2**21
_LARGEST = float(np.finfo(np.float32).max)


class Piece(NamedTuple):
    """The steps from `starts` to `stops` of the sequences numbered `members`."""

    members: IntArray
    starts: IntArray
    stops: IntArray

    @property
    def lengths(self) -> IntArray:
        return self.stops - self.starts

    def windows(self, size: int) -> Iterator["Piece"]:
        """Consecutive pieces of at most `size` steps. A sequence that has ended stays, with no steps."""
        for offset in range(0, int(self.lengths.max()), size):
            starts = np.minimum(self.starts + offset, self.stops)
            yield Piece(self.members, starts, np.minimum(starts + size, self.stops))


def unmasked(given: Any) -> NDArray[Any]:
    """As `np.asarray`, which drops a mask, but with NaN for each masked value, to be refused."""
    array = np.asarray(given)
    if not hasattr(type(given), "filled") or not given.mask.any():
        return array
    return np.where(given.mask, np.nan, array if array.dtype.kind == "f" else array.astype(object))


def listed(name: str, given: Any) -> Any:
    """An array or a list of what `given` holds, by position."""
    if hasattr(given, "__array__"):
        given = unmasked(given)
        if given.ndim:
            return given
    elif isinstance(given, Iterable) and not isinstance(given, str | bytes | Mapping | Set):
        return list(given)
    raise InputError(
        f"{name} must be an array or a list with one item a sequence, not {type(given).__name__}"
    )


def as_numbers(name: str, given: Any) -> NDArray[Any]:
    """A real array, without a copy if it is one. None and masked values become NaN, to be refused."""
    try:
        array = unmasked(given)
        if array.dtype == object:
            array = array.astype(float)
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"{name} must hold only numbers, as many at each step: {error}") from error
    if array.dtype.kind not in "fiub":
        raise InputError(f"{name} must hold real numbers, not {array.dtype}")
    return array


def first_unusable(rows: NDArray[Any]) -> tuple[int, int] | None:
    """The row and column of the first value that is NaN, infinite or too large for float32."""
    if rows.dtype.kind != "f" or -_LARGEST <= float(rows.min()) <= float(rows.max()) <= _LARGEST:
        return None
    row, column = np.argwhere(~(np.abs(rows.astype(float)) <= _LARGEST))[0].tolist()
    return row, column


class Series:
    """Sequences [time, features] or [time]. `rectangular` says that they came as one array.

    `columns` are the features' names: those given, or else those of the first data frame, if there is one.
    """

    def __init__(
        self, given: Any, features: int | None = None, name: str = "X", columns: Sequence[str] = ()
    ) -> None:
        items, self.columns = listed(name, given), list(columns)
        self.name, self.rectangular = (
            name,
            isinstance(items, np.ndarray) and items.ndim > 1 and len(items) > 0,
        )
        # A list of [time, features] arrays, or one array of them all, which is read without a Python loop.
        self.arrays: Any
        if self.rectangular:
            if items.shape[1:] == (1,) and len(items) > 1:
                raise InputError(
                    f"{name} has shape {list(items.shape)}: if that is one sequence, give [{name}], "
                    f"and if it is {len(items)} sequences of one step, give {name}[:, None]"
                )
            shape = self._checked(0, items[0]).shape
            self.arrays = as_numbers(name, items).reshape(len(items), *shape)
            self.lengths, widths = np.full(len(items), shape[0], np.int64), [shape[1]]
        else:
            self.arrays = [self._checked(index, item) for index, item in enumerate(items)]
            self.lengths = np.fromiter(map(len, self.arrays), np.int64, len(items))
            widths = [array.shape[1] for array in self.arrays]
        self.first_rows = self.lengths.cumsum() - self.lengths
        self.features = features or (widths[0] if widths else 1)
        if odd := [index for index, width in enumerate(widths) if width != self.features]:
            raise InputError(
                f"sequence {odd[0]} of {name} has {widths[odd[0]]} features at each step, but "
                f"{'the model reads' if features else 'sequence 0 has'} {self.features}; "
                f"{name} is a list of [time, features] arrays, even for one sequence"
            )
        for piece in self.blocks():
            rows = self.rows(piece)
            if found := first_unusable(rows):
                place = self.place(int(self.positions(piece)[found[0]]))
                raise InputError(
                    f"{name} has {rows[found]} in {place}, feature {found[1]} (all counted from 0): "
                    "fill in or drop values that are not finite in float32; sequences need no padding"
                )

    def _checked(self, index: int, item: Any) -> NDArray[Any]:
        plain = type(item) is np.ndarray and item.dtype.kind == "f"
        array = item if plain else as_numbers(f"sequence {index} of {self.name}", item)
        if not 1 <= array.ndim <= 2 or not array.size:
            raise InputError(
                f"sequence {index} of {self.name} has shape {list(array.shape)}; it must be [time, features] "
                f"or [time], and not empty ({self.name} is a list, even for one sequence)"
            )
        if not plain and hasattr(item, "columns"):
            self._check_order(index, list(item.columns))
        return array if array.ndim == 2 else array[:, None]

    def _check_order(self, index: int, columns: list[Any]) -> None:
        """Features are read by position. Other names are harmless, but a name that has moved is a mistake."""
        if columns == self.columns or not all(isinstance(column, str) for column in columns):
            return
        self.columns = self.columns or columns
        for position, (column, expected) in enumerate(zip(columns, self.columns, strict=False)):
            if column != expected and column in self.columns:
                raise InputError(
                    f"sequence {index} of {self.name} has the column {column!r} at position {position}, "
                    f"not {self.columns.index(column)}: give the columns in the order used first"
                )

    def __len__(self) -> int:
        return len(self.arrays)

    def place(self, position: int) -> str:
        """Names a row of all the sequences joined."""
        index = int(np.searchsorted(self.first_rows, position, side="right")) - 1
        return f"sequence {index} at step {position - self.first_rows[index]}"

    def whole(self, members: IntArray) -> Piece:
        return Piece(members, np.zeros_like(members), self.lengths[members])

    def rows(self, piece: Piece) -> NDArray[Any]:
        """The piece's steps, one sequence after another."""
        if self.rectangular:  # sequences of one length are always cut at the same steps
            steps = self.arrays[piece.members, piece.starts[0] : piece.stops[0]]
            return np.reshape(steps, (-1, self.features))
        if (piece.lengths == self.lengths[piece.members]).all():
            return np.concatenate([self.arrays[member] for member in piece.members.tolist()])
        cuts = zip(*(numbers.tolist() for numbers in piece), strict=True)
        return np.concatenate([self.arrays[member][start:stop] for member, start, stop in cuts])

    def positions(self, piece: Piece) -> IntArray:
        """Where the piece's rows lie among those of all the sequences joined."""
        lengths = piece.lengths
        shifts = self.first_rows[piece.members] + piece.starts - (lengths.cumsum() - lengths)
        positions: IntArray = np.repeat(shifts, lengths) + np.arange(int(lengths.sum()))
        return positions

    def groups(self, members: IntArray, most_rows: int, fewest: int = 1) -> Iterator[Piece]:
        """Runs of whole sequences that fit in `most_rows`, or else of `fewest` sequences."""
        ends, start = self.lengths[members].cumsum(), 0
        while start < len(members):
            room = most_rows + (ends[start - 1] if start else 0)
            stop = max(int(np.searchsorted(ends, room, side="right")), start + fewest)
            yield self.whole(members[start:stop])
            start = stop

    def blocks(self, members: IntArray | None = None) -> Iterator[Piece]:
        """Every step, in order, in pieces of bounded size."""
        most_rows = max(1, BLOCK_FLOATS // 8 // self.features)
        for group in self.groups(np.arange(len(self)) if members is None else members, most_rows):
            yield from group.windows(most_rows)
