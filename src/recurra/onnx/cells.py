"""Cells for ONNX's operators: a built-in one where the equations are the same, or else one from here."""

from typing import Any

from recurra.graph import Cell, cell
from recurra.graph.functions import Value, where
from recurra.graph.parameters import Parameters
from recurra.onnx.activations import LINEAR, RELU, SIGMOID, TANH, Activation, clipped

# For each direction, the operator's activations in ONNX's order.
Activations = tuple[tuple[Activation, ...], ...]

# Both directions run one graph. Where their activations differ, this weight's sign tells which is running.
# It has no gradient, and weight decay never changes a sign.
DIRECTION = "direction"

_BUILT_IN_NAMES = {TANH: "tanh", RELU: "relu", SIGMOID: "sigmoid", LINEAR: "linear"}


class _Activator:
    def __init__(self, p: Parameters, activations: Activations, clip: float | None) -> None:
        self._first, self._last, self._clip = activations[0], activations[-1], clip
        self._forward = p.vector(DIRECTION, 1.0, size=1) > 0 if self._first != self._last else None

    def unclipped(self, position: int, x: Value) -> Value:
        first, last = self._first[position], self._last[position]
        return first(x) if first == last else where(self._forward, first(x), last(x))

    def __call__(self, position: int, x: Value) -> Value:
        return self.unclipped(position, x if self._clip is None else clipped(x, self._clip))


@cell
def onnx_rnn(
    p: Parameters, x: Value, h: Value, *, activations: Activations, clip: float | None, bias: bool
) -> dict[str, Value]:
    activate = _Activator(p, activations, clip)
    return dict(h=activate(0, p.linear("h", x, h, bias=0.0 if bias else None)))


@cell
def onnx_gru(
    p: Parameters,
    x: Value,
    h: Value,
    *,
    activations: Activations,
    clip: float | None,
    bias: bool,
    linear_before_reset: bool,
) -> dict[str, Value]:
    activate, start = _Activator(p, activations, clip), 0.0 if bias else None
    r, z = (activate(0, p.linear(gate, x, h, bias=start)) for gate in "rz")
    if linear_before_reset:
        n = activate(1, p.linear("n", x, bias=start) + r * p.linear("n_memory", h, bias=start))
    else:
        n = activate(1, p.linear("n", x, r * h, bias=start))
    return dict(h=n + z * (h - n), r=r, z=z, n=n)


@cell
def onnx_lstm(
    p: Parameters,
    x: Value,
    h: Value,
    c: Value,
    *,
    activations: Activations,
    clip: float | None,
    bias: bool,
    input_forget: bool,
    peepholes: bool,
) -> dict[str, Value]:
    activate, start = _Activator(p, activations, clip), 0.0 if bias else None

    def gate(name: str, memory: Value) -> Value:
        total = p.linear(name, x, h, bias=start)
        return activate(0, total + p.vector(f"{name}.peephole") * memory if peepholes else total)

    i = gate("i", c)
    f = 1 - i if input_forget else gate("f", c)
    g = activate(1, p.linear("g", x, h, bias=start))
    c = f * c + i * g
    o = gate("o", c)
    return dict(h=o * activate.unclipped(2, c), c=c, i=i, f=f, g=g, o=o)


def cell_for(
    operator: str, activations: Activations, clip: float | None, bias: bool, switch: bool, peepholes: bool
) -> tuple[Cell | str, dict[str, Any]]:
    """The cell and its options. `switch` is a GRU's `linear_before_reset` or an LSTM's `input_forget`."""
    names = [_BUILT_IN_NAMES.get(activation) for activation in activations[0]]
    plain = clip is None and activations[0] == activations[-1] and all(names)
    options: dict[str, Any] = {} if bias else {"bias": False}
    general = {"activations": activations, "clip": clip, "bias": bias}
    if operator == "RNN":
        return ("elman", {"activation": names[0], **options}) if plain else (onnx_rnn, general)
    if operator == "GRU":
        if plain and names == ["sigmoid", "tanh"]:
            return "gru" if switch else "gru-reset-before", options
        return onnx_gru, {**general, "linear_before_reset": switch}
    if plain and names[0] == "sigmoid" and not (switch and peepholes):
        chosen = zip(("activation", "output_activation"), names[1:], strict=True)
        options |= {option: name for option, name in chosen if name != "tanh"}
        return "lstm-coupled" if switch else "lstm-peephole" if peepholes else "lstm", options
    return onnx_lstm, {**general, "input_forget": switch, "peepholes": peepholes}
