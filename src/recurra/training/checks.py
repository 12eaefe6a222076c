"""Checks of training settings."""

import math
import numbers
from typing import Any

from recurra.errors import InputError


def amount(name: str, value: Any, zero: bool = False) -> float:
    """A finite number above zero or, with `zero`, at least zero."""
    real = isinstance(value, numbers.Real) and not isinstance(value, bool)
    if not (real and (0 < value < math.inf or (zero and value == 0))):
        raise InputError(f"{name} must be a finite number {'from' if zero else 'above'} 0, not {value!r}")
    return float(value)
