"""Checks of the arguments that users give to layers."""

import numbers
from typing import Any

import numpy as np

from recurra.errors import InputError
from recurra.kernels.memory import Array


def whole_number(name: str, value: Any, least: int, most: int) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or not least <= int(value) <= most:
        raise InputError(f"{name} must be a whole number from {least} to {most}, not {value!r}")
    return int(value)


def share(name: str, value: Any) -> float:
    if not isinstance(value, numbers.Real) or not 0 <= float(value) < 1:
        raise InputError(f"{name} must be at least 0 and below 1, not {value!r}")
    return float(value)


def switch(name: str, value: Any) -> bool:
    """Text such as "no" would otherwise count as true."""
    if not isinstance(value, numbers.Integral | np.bool_) or value not in (0, 1):
        raise InputError(f"{name} must be True or False, not {value!r}")
    return bool(value)


def _fits(actual: tuple[int, ...], shape: tuple[int | str, ...]) -> bool:
    for size, wanted in zip(actual, shape, strict=False):
        if size != wanted and not isinstance(wanted, str):
            return False
    return len(actual) == len(shape)


def floats(name: str, value: Any, shape: tuple[int | str, ...]) -> Array:
    """`value` as a contiguous float32 array. A string in `shape` names an axis of any size."""
    try:
        array = np.asarray(value)
    except ValueError as error:
        advice = ": pad it, and give lengths=" if "batch" in shape else ""
        raise InputError(f"{name} must be a rectangular array{advice}") from error
    if array.dtype.kind not in "fiub":
        raise InputError(f"{name} must hold real numbers, not {array.dtype}")
    if array.shape != shape and not _fits(array.shape, shape):
        raise InputError(f"{name} must have shape [{', '.join(map(str, shape))}], not {list(array.shape)}")
    return np.ascontiguousarray(array, np.float32)
