"""Cells without gates."""

from recurra.cells.options import activate
from recurra.graph import cell
from recurra.graph.functions import Value, softmax
from recurra.graph.parameters import Parameters


@cell
def elman(
    p: Parameters, x: Value, h: Value, *, activation: str = "tanh", bias: bool = True
) -> dict[str, Value]:
    """Remembers its hidden layer."""
    return dict(h=activate(activation, p.linear("h", x, h, bias=0.0 if bias else None)))


@cell(widths={"y": "outputs"})
def jordan(
    p: Parameters, x: Value, y: Value, *, activation: str = "tanh", regression: bool = False
) -> dict[str, Value]:
    """Remembers its output: the softmax of its scores or, for regression, the scores."""
    h = activate(activation, p.linear("h", x, y))
    scores = p.linear("s", h, size="outputs")
    return dict(y=scores if regression else softmax(scores), out=scores, h=h)
