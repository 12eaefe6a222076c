"""A graph as JSON-ready data, and the cell that replays such data.

Loading replays the data through the tracer, so a stored graph meets every check that a function does, and
none of it runs as code.
"""

import inspect
import operator
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from recurra.errors import CellError
from recurra.graph.definition import Cell
from recurra.graph.functions import Value, apply
from recurra.graph.graph import Graph, Weight
from recurra.graph.node import ELEMENTWISE, REDUCTIONS, Node, ancestry, make
from recurra.graph.parameters import Parameters
from recurra.limits import MAX_CELL_NODES

_OPERATORS: dict[str, Callable[..., Value]] = {
    "neg": operator.neg,
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "div": operator.truediv,
    "greater": operator.gt,
    "at_least": operator.ge,
    "equal": operator.eq,
    "copy": lambda value: value,  # the tracer puts it back where it is needed
}
_ARITY = {**ELEMENTWISE, **dict.fromkeys(REDUCTIONS, 1)}


def graph_to_data(graph: Graph) -> dict[str, Any]:
    """Numbers are written as text, since JSON has no infinity."""
    weights = [
        make("product", (w.operand,), w.rows, name) if w.operand else make("vector", (), w.rows, name)
        for name, w in graph.weights.items()
    ]
    nodes = ancestry([*graph.nodes, *weights])
    index = {node: position for position, node in enumerate(nodes)}

    own_output = not graph.states or graph.output is not graph.states[0].next

    def entry(node: Node) -> list[Any]:
        label = repr(node.label) if node.op == "constant" else node.label
        return [node.op, [index[arg] for arg in node.args], node.width, label]

    return {
        "states": [[state.name, state.width, repr(state.initial)] for state in graph.states],
        "nodes": [entry(node) for node in nodes],
        "returns": [[key, index[node]] for key, node in graph.shown.items() if key != "out" or own_output],
        "weights": [[name, _stored_start(weight)] for name, weight in graph.weights.items()],
    }


def _stored_start(weight: Weight) -> str | None:
    """A function cannot be stored, so the default stands in: 0 for a vector, and None for a matrix."""
    if weight.start is None or callable(weight.start):
        return None if weight.operand else "0.0"
    return repr(float(weight.start))


class StoredCell(Cell):
    """A cell made from `graph_to_data`'s result. Its options were fixed when it was traced."""

    def __init__(self, name: str, data: Mapping[str, Any]) -> None:
        def replay(p: Parameters, x: Value, *states: Value) -> dict[str, Value]:
            return _replay(data, p, x, dict(zip(self.state_widths, states, strict=True)))

        try:
            if len(data["nodes"]) > MAX_CELL_NODES:
                raise ValueError(f"it has over {MAX_CELL_NODES} operations")
            states = [state for state, _, _ in data["states"]]
            arguments = ["_stored_p", "_stored_x", *states]
            replay.__signature__ = inspect.Signature(  # type: ignore[attr-defined]
                [inspect.Parameter(argument, inspect.Parameter.POSITIONAL_ONLY) for argument in arguments]
            )
            widths = {state: width for state, width, _ in data["states"]}
            super().__init__(replay, widths, {state: float(start) for state, _, start in data["states"]})
        except (KeyError, IndexError, TypeError, ValueError) as error:
            raise CellError(f"the stored cell {name!r} is malformed: {error}") from error
        self.name, self.origin, self._data = name, f"the stored cell {name!r}", data
        graph = super().graph()
        if sorted(graph.weights) != sorted(weight for weight, _ in data["weights"]):
            raise CellError(f"{self.origin} lists other weights than it uses")
        self._graph = replace(graph, weights={weight: graph.weights[weight] for weight, _ in data["weights"]})

    def graph(self, **keywords: Any) -> Graph:
        return self._graph

    def __reduce__(self) -> Any:
        return StoredCell, (self.name, self._data)


def _replay(
    data: Mapping[str, Any], p: Parameters, x: Value, states: Mapping[str, Value]
) -> dict[str, Value]:
    starts = dict(data["weights"])
    values: dict[int, Value] = {}
    for position, (op, indices, width, label) in enumerate(data["nodes"]):
        args = [values[index] for index in indices]
        if op in ("input", "state"):
            value = x if op == "input" else states[label]
        elif op == "constant":
            value = float(label)
        elif op == "vector":
            value = p.vector(label, float(starts[label]), width)
        elif op == "product":
            value = p.product(label, args[0], width, None if starts[label] is None else float(starts[label]))
        elif _ARITY.get(op) == len(args):
            value = _OPERATORS[op](*args) if op in _OPERATORS else apply(op, *args)
        else:
            raise CellError(f"unknown operation {op!r} of {len(args)} arguments")
        values[position] = value
    return {key: values[index] for key, index in data["returns"]}
