"""Gated recurrent units: r resets what the candidate n reads, and z keeps the old state."""

from recurra.cells.options import gate_biases
from recurra.graph import cell
from recurra.graph.functions import Value, sigmoid, tanh
from recurra.graph.parameters import Parameters


@cell
def gru(
    p: Parameters, x: Value, h: Value, *, chrono: float | None = None, bias: bool = True
) -> dict[str, Value]:
    """Two gates and one state; resets after the product, as PyTorch does."""
    keep, _, rest = gate_biases(chrono=chrono, bias=bias)
    r = sigmoid(p.linear("r", x, h, bias=rest))
    z = sigmoid(p.linear("z", x, h, bias=keep))
    n = tanh(p.linear("n", x, bias=rest) + r * p.linear("n_memory", h, bias=rest))
    return dict(h=n + z * (h - n), r=r, z=z, n=n)


@cell
def gru_reset_before(
    p: Parameters, x: Value, h: Value, *, chrono: float | None = None, bias: bool = True
) -> dict[str, Value]:
    """The GRU of Cho et al. 2014, and ONNX's default: resets before the product."""
    keep, _, rest = gate_biases(chrono=chrono, bias=bias)
    r = sigmoid(p.linear("r", x, h, bias=rest))
    z = sigmoid(p.linear("z", x, h, bias=keep))
    n = tanh(p.linear("n", x, r * h, bias=rest))
    return dict(h=n + z * (h - n), r=r, z=z, n=n)
