"""Starting values of a recurrent layer's weights."""

import math
from typing import Any

import numpy as np

from recurra.errors import CellError
from recurra.kernels.memory import Array
from recurra.nn.architecture import Architecture, WeightSlot


def glorot(random: np.random.Generator, shape: tuple[int, ...]) -> Array:
    """Uniform, with the variance that keeps both signals and gradients at their size."""
    bound = math.sqrt(6 / sum(shape))
    return (random.random(shape, np.float32) * 2 - 1) * np.float32(bound)


def orthogonal(random: np.random.Generator, shape: tuple[int, ...]) -> Array:
    """Orthonormal rows or columns, so that a state neither grows nor fades through the matrix at first."""
    q, r = np.linalg.qr(random.standard_normal((max(shape), min(shape))))
    tall: Array = (q * np.where(np.diagonal(r) < 0, -1, 1)).astype(np.float32)
    return tall if tall.shape == shape else tall.T


def _starting_value(slot: WeightSlot, seed: int) -> Any:
    weight = slot.weight
    start = weight.start if weight.start is not None else orthogonal if weight.is_recurrent else glorot
    if not callable(start):
        return start
    # Each weight has its own stream of random numbers, so changing one part of a cell leaves the rest alone.
    stream = getattr(start, "stream", weight.name)
    return start(np.random.default_rng([seed, slot.layer, slot.direction, *stream.encode()]), slot.shape)


def initialise(architecture: Architecture, flat: Array, seed: int) -> None:
    for slot in architecture.weights.values():
        weight, culprit = flat[slot.where], f"{architecture.cell.origin}: {slot.weight.name!r}"
        try:
            with np.errstate(all="ignore"):
                weight.reshape(slot.shape)[...] = _starting_value(slot, seed)
        except Exception as error:
            raise CellError(
                f"{culprit} must start at a function (random, shape) that returns an array of that shape: "
                f"{type(error).__name__}: {error}"
            ) from error
        if not np.isfinite(weight).all():
            raise CellError(f"{culprit} starts at NaN or infinity")
