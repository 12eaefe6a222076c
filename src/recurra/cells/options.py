"""What the built-in cells' options mean."""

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
    if name not in _ACTIVATIONS:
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


def gate_biases(keep: float = 0.0, chrono: float | None = None, bias: bool = True) -> list[Start | None]:
    """Starting biases of the gate that keeps the memory, of the gate that writes to it, and of the rest."""
    if not bias:
        return [None, None, None]
    if chrono is None:
        return [keep, 0.0, 0.0]
    if not chrono > 2:
        raise InputError(f"chrono is the longest span to remember, above 2 steps, not {chrono!r}")
    return [_Chrono(chrono, 1), _Chrono(chrono, -1), 0.0]
