"""Users' targets as rows: one for each sequence, or one for each step of all the sequences joined."""

from collections.abc import Sized
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from recurra.errors import InputError
from recurra.estimators.series import Series, listed, unmasked


class Targets(NamedTuple):
    """`rows` is [rows] or [rows, columns], of any dtype."""

    rows: NDArray[Any]
    per_step: bool
    series: Series

    @classmethod
    def read(cls, y: Any, series: Series, per_step: bool | None) -> "Targets":
        """With `per_step` None, targets are per step if each is as long as its sequence."""
        items = listed("y", y)
        if len(items) != len(series) or not len(items):
            raise InputError(
                f"{series.name} has {len(series)} sequences and y has {len(items)} items; "
                "there must be one for each sequence, and at least one"
            )
        # A single value has the size -1.
        sizes = np.array([len(item) if _is_list(item) else -1 for item in items])
        unequal = np.flatnonzero(sizes != series.lengths)
        if per_step is None:
            per_step = not len(unequal) or bool((sizes != sizes[0]).any())
        if per_step and len(unequal):
            index = unequal[0]
            given = "a single target" if sizes[index] < 0 else f"{sizes[index]} targets"
            raise InputError(f"sequence {index} has {series.lengths[index]} steps, but y gives it {given}")
        try:
            rows = np.concatenate([_array(item) for item in items]) if per_step else _array(items)
        except (TypeError, ValueError) as error:
            raise InputError(f"all targets in y must have one shape and kind: {error}") from error
        if rows.ndim > 2 or not rows.size:
            raise InputError(
                f"a target must be a value or a flat row of values, but has shape {list(rows.shape[1:])}; "
                "for a target at each step, y[i] must be as long as X[i]"
            )
        return cls(rows, per_step, series)

    def place(self, row: int) -> str:
        return self.series.place(row) if self.per_step else f"sequence {row}"


def _is_list(item: Any) -> bool:
    return isinstance(item, Sized) and not isinstance(item, str | bytes) and getattr(item, "ndim", 1) > 0


def _array(values: Any) -> NDArray[Any]:
    if hasattr(values, "__array__"):  # a data frame would list its columns' names
        values = unmasked(values)
        if values.dtype != object:
            return values  # type: ignore[no-any-return]
    array = np.array(list(values))
    # NumPy would turn the 1 of [1, "a"] into text, and NaN into "nan".
    return np.array(list(values), object) if array.dtype.kind in "US" else array
