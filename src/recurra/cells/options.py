"""What the built-in cells' options mean."""

import math
import numbers
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from recurra.errors import InputError
from recurra.graph.functions import Value, relu, sigmoid, tanh
from recurra.graph.parameters import Start

_ACTIVATIONS: dict[str, Callable[[Value], Value]] = {
    "tanh": tanh,
    "relu": relu,
    "sigmoid": sigmoid,
    "linear": lambda x: x,
}


def activate(name: str, x: Value) -> Value:
    if not isinstance(name, str) or name not in _ACTIVATIONS:
        raise InputError(f"unknown activation {name!r}: choose from {', '.join(_ACTIVATIONS)}")
    return _ACTIVATIONS[name](x)


@dataclass(frozen=True)
class _Chrono:
    """Chrono initialisation (Tallec and Ollivier 2018): each unit starts out remembering for u steps."""

    longest: float
    sign: int
    # Starting values with one stream get the same random numbers, so both gates draw the same u.
    stream = "chrono"

    def __call__(self, random: np.random.Generator, shape: tuple[int, ...]) -> Any:
        return self.sign * np.log(random.uniform(1, self.longest - 1, shape))


def _is_finite(value: Any) -> bool:
    return isinstance(value, numbers.Real) and math.isfinite(value)


def gate_biases(keep: float = 0.0, chrono: float | None = None, bias: bool = True) -> list[Start | None]:
    """Starting biases of the gate that keeps the memory, of the gate that writes to it, and of the rest."""
    if not _is_finite(keep):
        raise InputError(f"forget_bias must be a finite number, not {keep!r}")
    if chrono is None:
        return [float(keep), 0.0, 0.0] if bias else [None, None, None]
    if not (_is_finite(chrono) and chrono > 2):
        raise InputError(f"chrono is the longest span to remember, above 2 steps, not {chrono!r}")
    if not bias:
        raise InputError("chrono sets where the gates' biases start, so it cannot go with bias=False")
    return [_Chrono(chrono, 1), _Chrono(chrono, -1), 0.0]
