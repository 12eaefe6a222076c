"""Long short-term memory: i writes the candidate g to the memory c, f keeps the old c, and o shows it.

Every variant takes the same options, so each is written as its gates and `_variant` adds the rest.
"""

from collections.abc import Callable
from dataclasses import dataclass

from recurra.cells.options import activate, gate_biases
from recurra.graph import Cell, cell
from recurra.graph.functions import Value, layer_norm, sigmoid
from recurra.graph.parameters import Parameters, Start

Values = dict[str, Value]


@dataclass(frozen=True)
class _Options:
    """The starting biases of f, of i and of the rest; the activations of the candidate and of the memory."""

    forget: Start | None
    write: Start | None
    rest: Start | None
    candidate: Callable[[Value], Value]
    squash: Callable[[Value], Value]


def _variant(equations: Callable[[Parameters, Value, Value, Value, _Options], Values]) -> Cell:
    def step(
        p: Parameters,
        x: Value,
        h: Value,
        c: Value,
        *,
        activation: str = "tanh",
        output_activation: str = "tanh",
        forget_bias: float = 1.0,
        chrono: float | None = None,
        projection: int | None = None,
        bias: bool = True,
    ) -> Values:
        forget, write, rest = gate_biases(forget_bias, chrono, bias)
        options = _Options(
            forget, write, rest, lambda g: activate(activation, g), lambda c: activate(output_activation, c)
        )
        values = equations(p, x, h, c, options)
        if projection:
            values["h"] = p.linear("projection", values["h"], bias=None, size="projection")
        return values

    step.__name__ = step.__qualname__ = equations.__name__
    step.__doc__ = equations.__doc__
    return cell(widths={"h": "projection"})(step)


@_variant
def lstm(p: Parameters, x: Value, h: Value, c: Value, use: _Options) -> Values:
    """Three gates around a memory that is added to, not overwritten."""
    i = sigmoid(p.linear("i", x, h, bias=use.write))
    f = sigmoid(p.linear("f", x, h, bias=use.forget))
    g = use.candidate(p.linear("g", x, h, bias=use.rest))
    o = sigmoid(p.linear("o", x, h, bias=use.rest))
    c = f * c + i * g
    return dict(h=o * use.squash(c), c=c, i=i, f=f, g=g, o=o)


@_variant
def lstm_peephole(p: Parameters, x: Value, h: Value, c: Value, use: _Options) -> Values:
    """Each gate also sees its own unit's memory, as in ONNX."""
    i = sigmoid(p.linear("i", x, h, bias=use.write) + p.vector("i.peephole", 0.0) * c)
    f = sigmoid(p.linear("f", x, h, bias=use.forget) + p.vector("f.peephole", 0.0) * c)
    g = use.candidate(p.linear("g", x, h, bias=use.rest))
    c = f * c + i * g
    o = sigmoid(p.linear("o", x, h, bias=use.rest) + p.vector("o.peephole", 0.0) * c)
    return dict(h=o * use.squash(c), c=c, i=i, f=f, g=g, o=o)


@_variant
def lstm_peephole_full(p: Parameters, x: Value, h: Value, c: Value, use: _Options) -> Values:
    """The gates and the candidate read the whole old memory through matrices."""

    def total(name: str, bias: Start | None) -> Value:
        # c is unbounded, so random matrices on it would saturate the gates from the first step.
        return p.linear(name, x, h, bias=bias) + p.linear(name, c, bias=None, init=0.0)

    i, f = sigmoid(total("i", use.write)), sigmoid(total("f", use.forget))
    g, o = use.candidate(total("g", use.rest)), sigmoid(total("o", use.rest))
    c = f * c + i * g
    return dict(h=o * use.squash(c), c=c, i=i, f=f, g=g, o=o)


@_variant
def lstm_coupled(p: Parameters, x: Value, h: Value, c: Value, use: _Options) -> Values:
    """One gate both writes and forgets: the old value leaves as the new one enters."""
    # sigmoid(-b) = 1 - sigmoid(b), so f starts as open as the forget bias asks.
    start = -use.forget if isinstance(use.forget, float) else use.write
    i = sigmoid(p.linear("i", x, h, bias=start))
    f = 1 - i
    g = use.candidate(p.linear("g", x, h, bias=use.rest))
    o = sigmoid(p.linear("o", x, h, bias=use.rest))
    c = f * c + i * g
    return dict(h=o * use.squash(c), c=c, i=i, f=f, g=g, o=o)


@_variant
def lstm_1997(p: Parameters, x: Value, h: Value, c: Value, use: _Options) -> Values:
    """The first LSTM, which has no forget gate."""
    i = sigmoid(p.linear("i", x, h, bias=use.write))
    g = use.candidate(p.linear("g", x, h, bias=use.rest))
    o = sigmoid(p.linear("o", x, h, bias=use.rest))
    c = c + i * g
    return dict(h=o * use.squash(c), c=c, i=i, g=g, o=o)


@_variant
def lstm_layernorm(p: Parameters, x: Value, h: Value, c: Value, use: _Options) -> Values:
    """Normalises each gate's sum, and the memory on its way out."""

    def normalised(name: str, value: Value, start: Start | None) -> Value:
        bias = None if start is None else p.vector(f"{name}.bias", start)
        return layer_norm(value, p.vector(f"{name}.gain", 1.0), bias)

    i = sigmoid(normalised("i", p.linear("i", x, h, bias=None), use.write))
    f = sigmoid(normalised("f", p.linear("f", x, h, bias=None), use.forget))
    g = use.candidate(normalised("g", p.linear("g", x, h, bias=None), use.rest))
    o = sigmoid(normalised("o", p.linear("o", x, h, bias=None), use.rest))
    c = f * c + i * g
    return dict(h=o * use.squash(normalised("c", c, use.rest)), c=c, i=i, f=f, g=g, o=o)
