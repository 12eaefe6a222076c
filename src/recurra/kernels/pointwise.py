"""The code for a `Loop`: the only part of a kernel that depends on what a cell's equations say."""

import math
import operator
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from recurra.graph.node import REDUCTIONS, Node, Width
from recurra.graph.program import Block, Loop, Place
from recurra.kernels import maths
from recurra.kernels.control import Variable, loop
from recurra.kernels.jit import outlined
from recurra.kernels.target import LANES
from recurra.kernels.values import F32, Pointer, Value, at_least, first_lanes, select, splat


def _as_number(test: Value) -> Value:
    return select(test, 1.0, 0.0)


_ELEMENTWISE: dict[str, Callable[..., Value]] = {
    "copy": lambda x: x,
    "detach": lambda x: x,
    "neg": operator.neg,
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "div": operator.truediv,
    "sigmoid": maths.sigmoid,
    "tanh": maths.tanh,
    "relu": lambda x: at_least(x, 0.0),
    "exp": maths.exp,
    "log": maths.log,
    "sqrt": maths.sqrt,
    "softplus": maths.softplus,
    "maximum": maths.maximum,
    "greater": lambda a, b: _as_number(a > b),
    "at_least": lambda a, b: _as_number(a >= b),
    "equal": lambda a, b: _as_number(a == b),
    "where": lambda test, a, b: select(test != 0.0, a, b),
}
# Each reduction's operation and its neutral value.
_REDUCTIONS: dict[str, tuple[Callable[[Value, Value], Value], float]] = {
    "sum": (operator.add, 0.0),
    "mean": (operator.add, 0.0),
    "max": (maths.maximum, -math.inf),
}


@dataclass(frozen=True)
class Operands:
    """What a loop works on: pointers to the first of `rows` rows, their strides, and the widths' sizes."""

    rows: Value
    places: Mapping[Place, Pointer]
    strides: Mapping[Block, Value]
    vectors: Mapping[str, Pointer]
    vector_gradients: Mapping[str, Pointer]
    sizes: Mapping[Width, Value]


def emit_loop(stage: Loop, operands: Operands) -> None:
    with outlined(vars(operands)) as inside:
        _emit_rows(stage, Operands(**inside))


def _emit_rows(stage: Loop, operands: Operands) -> None:
    width = operands.sizes[stage.width]
    with loop(operands.rows) as row:

        def start_of(place: Place) -> Pointer:
            return operands.places[place] + row * operands.strides[place.block]

        totals = {n: Variable(splat(_REDUCTIONS[n.op][1])) for n in stage.nodes if n.op in REDUCTIONS}
        with loop(0, width, LANES) as column:
            _emit_vector(stage, operands, start_of, column, totals)
        for node, place in stage.writes:
            if node in totals:
                total = maths.across_lanes(_REDUCTIONS[node.op][0], totals[node].value)
                start_of(place).store(total / width.to(F32) if node.op == "mean" else total)


def _emit_vector(
    stage: Loop,
    operands: Operands,
    start_of: Callable[[Place], Pointer],
    column: Value,
    totals: Mapping[Node, Variable],
) -> None:
    """Compute one vector of each node. Rows are padded, so only what sums over lanes needs a mask."""
    inside = first_lanes(operands.sizes[stage.width] - column)
    values: dict[Node, Value] = {}

    def value_of(node: Node) -> Value:
        if node in values:
            return values[node]
        if node.op == "constant":
            return splat(node.label)
        if node.op == "size":
            return splat(operands.sizes[node.label].to(F32))
        start = operands.vectors[node.label] if node.op == "vector" else start_of(stage.reads[node])
        values[node] = splat(start[0]) if node.width == 1 else (start + column).load()
        return values[node]

    gathered = []
    for node in stage.nodes:
        args = [value_of(arg) for arg in node.args]
        if node.op == "gather":
            gathered.append((operands.vector_gradients[node.label] + column, args[0]))
        elif node in totals:
            combine, neutral = _REDUCTIONS[node.op]
            totals[node].value = combine(totals[node].value, select(inside, args[0], neutral))
        else:
            values[node] = _ELEMENTWISE[node.op](*args)
    for node, place in stage.writes:
        if node not in totals:
            value = select(inside, values[node], 0.0) if node in stage.zero_padded else values[node]
            (start_of(place) + column).store(value)
    for gradient, share in gathered:
        gradient.store(gradient.load() + share)
