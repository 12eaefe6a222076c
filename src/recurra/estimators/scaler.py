"""Giving each column mean 0 and standard deviation 1."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from recurra.errors import InputError
from recurra.estimators.model_file import Contents
from recurra.kernels.memory import Array

Doubles = NDArray[np.float64]
_TINY = np.finfo(np.float64).tiny


class Scaler(NamedTuple):
    """(x - mean) / scale, in float64, so that small changes on a large offset survive."""

    mean: Doubles
    scale: Doubles

    @classmethod
    def identity(cls, width: int) -> "Scaler":
        return cls(np.zeros(width), np.ones(width))

    @classmethod
    def fit(cls, blocks: Iterable[NDArray[Any]]) -> "Scaler":
        """From blocks [rows, width]. A constant column keeps the scale 1."""
        count, origin = 0, None
        total: Any = 0.0
        norm: Any = 0.0
        for block in blocks:
            # Measuring from a value of the data keeps the sums small, and a constant column's exactly 0.
            origin = block[0].astype(float) if origin is None else origin
            offsets = block - origin
            count, total = count + len(block), total + offsets.sum(0)
            # The squares of tiny values, such as likelihoods, would be 0 in their own units.
            unit = np.maximum(np.abs(offsets).max(0), _TINY)
            offsets /= unit
            norm = np.hypot(norm, unit * np.sqrt(np.einsum("rc,rc->c", offsets, offsets)))
        mean, typical = origin + total / count, norm / np.sqrt(count)
        spread = typical * np.sqrt(np.maximum(1 - (total / count / np.maximum(typical, _TINY)) ** 2, 0))
        # A spread of a few roundings is a constant too.
        return cls(mean, np.where(spread > 1e-15 * np.abs(mean), spread, 1.0))

    def __call__(self, rows: NDArray[Any]) -> Array:
        """rows [..., width] as a network reads them."""
        scaled = np.empty(rows.shape, np.float32)
        with np.errstate(over="ignore"):  # callers check the scores that come of it
            return np.divide(rows - self.mean, self.scale, out=scaled, casting="same_kind")  # type: ignore[no-any-return]

    def undo(self, scaled: Array) -> Doubles:
        return scaled * self.scale + self.mean

    def store(self, contents: Contents, name: str) -> None:
        contents.arrays |= {f"{name}.mean": self.mean, f"{name}.scale": self.scale}

    @classmethod
    def restore(cls, contents: Contents, name: str, width: int | None) -> "Scaler":
        mean = contents.array(f"{name}.mean", (width,), np.float64)
        scale = contents.array(f"{name}.scale", mean.shape, np.float64)
        if not (scale > 0).all():
            raise InputError(f"the array '{name}.scale' must be above 0")
        return cls(mean, scale)
