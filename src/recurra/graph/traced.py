"""The values that a cell's function sees while it is traced."""

from __future__ import annotations

import functools
import math
import numbers
import operator
import traceback
from collections.abc import Iterable
from contextvars import ContextVar
from pathlib import Path
from types import FrameType
from typing import Any, NoReturn

import numpy as np

from recurra.errors import CellError
from recurra.graph.node import REDUCTIONS, Node, Width, make

_OUR_FOLDER = str(Path(__file__).parent)
_POWERS = "** takes 0.5, a whole number from 1 to 8, or minus these; write other powers with exp and log"

# While a cell is traced: the pairs of widths that it needs to be equal, each with the line that says so.
width_demands: ContextVar[dict[tuple[Width, Width], str]] = ContextVar("width_demands")


def users_line(frames: Iterable[tuple[FrameType, int]]) -> str:
    """ "file:line" of the first of `frames` that is not the tracer's own."""
    places = ((frame.f_code.co_filename, line) for frame, line in frames)
    return next((f"{file}:{line}" for file, line in places if not file.startswith(_OUR_FOLDER)), "")


def as_node(value: Any) -> Node:
    if isinstance(value, Traced):
        return value.node
    if isinstance(value, np.generic | np.ndarray) and not value.ndim:
        value = value.item()
    if not isinstance(value, numbers.Real):
        raise CellError(f"a cell computes with numbers and traced values, not {type(value).__name__}")
    if math.isnan(value):
        raise CellError("a constant is NaN")
    return make("constant", label=float(value))


def trace_op(op: str, *values: Any) -> Traced:
    args = tuple(map(as_node, values))
    if op in REDUCTIONS:
        return Traced(make(op, args, 1))
    widths = list(dict.fromkeys(arg.width for arg in args if arg.width not in (0, 1))) or [1]
    if (demands := width_demands.get(None)) is not None:
        for other in widths[1:]:
            demands.setdefault((widths[0], other), users_line(traceback.walk_stack(None)))
    return Traced(make(op, args, widths[0]))


def _operator(op: str, swapped: bool = False) -> Any:
    return lambda self, other: trace_op(op, other, self) if swapped else trace_op(op, self, other)


def _refusal(message: str) -> Any:
    def refuse(*_: Any, **__: Any) -> NoReturn:
        raise CellError(message)

    return refuse


class Traced:
    """A stand-in for a [batch, width] array, which records what is done to it."""

    # NumPy's numbers then leave arithmetic to the operators here.
    __array_priority__ = 1000

    def __init__(self, node: Node) -> None:
        self.node = node

    __add__, __radd__ = _operator("add"), _operator("add", swapped=True)
    __sub__, __rsub__ = _operator("sub"), _operator("sub", swapped=True)
    __mul__, __rmul__ = _operator("mul"), _operator("mul", swapped=True)
    __truediv__, __rtruediv__ = _operator("div"), _operator("div", swapped=True)
    __gt__, __lt__ = _operator("greater"), _operator("greater", swapped=True)
    __ge__, __le__ = _operator("at_least"), _operator("at_least", swapped=True)
    __eq__ = _operator("equal")

    def __ne__(self, other: Any) -> Any:
        return trace_op("where", self == other, 0, 1)

    def __neg__(self) -> Traced:
        return trace_op("neg", self)

    def __abs__(self) -> Traced:
        return trace_op("maximum", self, -self)

    def __pow__(self, exponent: Any) -> Traced:
        times = abs(float(exponent)) if isinstance(exponent, numbers.Real) else None
        if times is None or times not in (0.5, *range(1, 9)):
            raise CellError(_POWERS)
        power = (
            trace_op("sqrt", self) if times == 0.5 else functools.reduce(operator.mul, [self] * int(times))
        )
        return power if exponent > 0 else trace_op("div", 1, power)

    __rpow__ = _refusal(_POWERS)
    __and__ = __or__ = __invert__ = _refusal(
        "a comparison gives 0 or 1: write a * b for and, maximum(a, b) for or, and 1 - a for not"
    )
    __bool__ = _refusal("cannot branch on a traced value, which differs at every step: use where(test, a, b)")
    __float__ = __array__ = _refusal("a traced value holds no numbers: use recurra's functions, such as tanh")
    __getitem__ = __iter__ = _refusal("cannot index or split a traced value: give each gate its own p.linear")
    __matmul__ = __rmatmul__ = _refusal("cannot use @ on a traced value: use p.linear")
