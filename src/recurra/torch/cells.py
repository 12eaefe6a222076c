"""The standard cells as PyTorch parametrises them, with two biases for each gate.

Their weights lie in the order weight_ih, weight_hh, weight_hr, bias_ih, bias_hh. So the kernels read a
module's parameters where they are, and each parameter's gradient is one stretch of the flat gradient.
"""

from recurra.cells.options import activate
from recurra.graph import cell
from recurra.graph.functions import Value, sigmoid, tanh
from recurra.graph.parameters import Parameters

STORAGE_ORDER = ("weight_ih", "weight_hh", "weight_hr", "bias_ih", "bias_hh")


def _terms(p: Parameters, gates: str, x: Value, h: Value, bias: bool) -> list[list[Value]]:
    """For each gate: its products with x and with h, then their two biases if there are any."""
    columns = [[p.linear(gate, operand, bias=None) for gate in gates] for operand in (x, h)]
    if bias:
        columns += [[p.vector(f"{gate}.bias_{side}") for gate in gates] for side in ("ih", "hh")]
    return [list(terms) for terms in zip(*columns, strict=True)]


def _total(terms: list[Value]) -> Value:
    return sum(terms[1:], terms[0])


@cell
def torch_rnn(p: Parameters, x: Value, h: Value, *, bias: bool, activation: str) -> dict[str, Value]:
    [terms] = _terms(p, "h", x, h, bias)
    return dict(h=activate(activation, _total(terms)))


@cell
def torch_gru(p: Parameters, x: Value, h: Value, *, bias: bool) -> dict[str, Value]:
    *gates, candidate = _terms(p, "rzn", x, h, bias)
    r, z = (sigmoid(_total(terms)) for terms in gates)
    n = tanh(_total(candidate[::2]) + r * _total(candidate[1::2]))
    return dict(h=n + z * (h - n))


@cell(widths={"h": "projection"})
def torch_lstm(
    p: Parameters, x: Value, h: Value, c: Value, *, bias: bool, projection: int
) -> dict[str, Value]:
    i, f, g, o = map(_total, _terms(p, "ifgo", x, h, bias))
    c = sigmoid(f) * c + sigmoid(i) * tanh(g)
    h = sigmoid(o) * tanh(c)
    return dict(h=p.linear("projection", h, bias=None, size="projection") if projection else h, c=c)
