"""One direction of one layer as a Scan over its cell's graph."""

from collections.abc import Iterable, Mapping

import numpy as np

from recurra.graph.graph import Graph, size_of
from recurra.graph.node import Node, ancestry, descendants
from recurra.kernels.memory import Array
from recurra.onnx.builder import BOOL, FLOAT, Builder

_SAME = {
    "neg": "Neg", "sigmoid": "Sigmoid", "tanh": "Tanh", "relu": "Relu", "exp": "Exp", "log": "Log",
    "sqrt": "Sqrt", "softplus": "Softplus", "detach": "Identity", "add": "Add", "sub": "Sub", "mul": "Mul",
    "div": "Div", "maximum": "Max",
}  # fmt: skip
_COMPARISONS = {"greater": "Greater", "at_least": "GreaterOrEqual", "equal": "Equal"}
_REDUCTIONS = {"sum": "ReduceSum", "mean": "ReduceMean", "max": "ReduceMax"}


def write_scan(
    g: Builder,
    graph: Graph,
    weights: Mapping[str, Array],
    sizes: Mapping[str, int],
    reverse: bool,
    x: str,
    running: str,
    starts: Mapping[str, str],
) -> tuple[str, dict[str, str]]:
    """x [time, batch, input] -> y [time, batch, output] and the final states, each [batch, width].

    `running` [time, batch, 1] is false on the padding, where a state is held and y is not yet zero. So a
    reversed Scan starts at each sequence's own end. What reads no state is computed before the loop.
    """
    results = [*(state.next for state in graph.states), graph.output]
    nodes = ancestry(results)
    stepped = descendants(nodes, [state.node for state in graph.states])
    timed = descendants(nodes, [graph.input]) - stepped
    outside = {graph.input: x}
    _write_nodes(g, [node for node in nodes if node not in stepped], outside, weights, sizes)
    if not graph.states:
        return outside[graph.output], {}

    body = Builder(g)
    read = [*(arg for node in nodes if node in stepped for arg in node.args), *results]
    sliced = [node for node in dict.fromkeys(read) if node in timed]
    inside = dict(outside)
    for node in (*(state.node for state in graph.states), *sliced):
        inside[node] = body.input(FLOAT, ["batch", size_of(node.width, sizes)])
    held = {state.name: inside[state.node] for state in graph.states}
    is_running = body.input(BOOL, ["batch", 1])
    _write_nodes(body, [node for node in nodes if node in stepped], inside, weights, sizes)
    for state in graph.states:
        body.output(body.Where(is_running, inside[state.next], held[state.name]), FLOAT)
    looped = graph.output in stepped
    if looped:
        body.output(inside[graph.output], FLOAT)

    sequences = [*(outside[node] for node in sliced), running]
    outputs = g.scan(body, [starts[name] for name in held], sequences, reverse)
    return outputs[-1] if looped else outside[graph.output], dict(zip(held, outputs, strict=False))


def _write_nodes(
    g: Builder,
    nodes: Iterable[Node],
    values: dict[Node, str],
    weights: Mapping[str, Array],
    sizes: Mapping[str, int],
) -> None:
    """Add `nodes`, which come arguments first, to `values`. Features lie along the last axis."""
    nodes = list(nodes)
    for node in nodes:
        if node in values:
            continue
        args = [values[arg] for arg in node.args]
        if node.op == "product":
            together = [other for other in nodes if other.op == "product" and other.args == node.args]
            matrices = [weights[other.label] for other in together]
            whole = g.MatMul(args[0], np.concatenate(matrices).T)
            parts = g.node("Split", len(together), whole, [len(matrix) for matrix in matrices], axis=-1)
            values.update(zip(together, parts if len(together) > 1 else [whole], strict=True))
        elif node.op in ("constant", "vector"):
            values[node] = g.constant(node.label if node.op == "constant" else weights[node.label])
        elif node.op == "copy":
            values[node] = g.Expand(args[0], [size_of(node.width, sizes)])
        elif node.op == "where":
            values[node] = g.Where(g.Cast(args[0], to=BOOL), *args[1:])
        elif node.op in _COMPARISONS:
            values[node] = g.Cast(getattr(g, _COMPARISONS[node.op])(*args), to=FLOAT)
        elif node.op in _REDUCTIONS:
            values[node] = getattr(g, _REDUCTIONS[node.op])(args[0], [-1])
        else:
            values[node] = getattr(g, _SAME[node.op])(*args)
