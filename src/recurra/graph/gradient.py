"""The gradient of one step, as more nodes of the same graph."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from recurra.graph.functions import reduce_sum, sigmoid, where
from recurra.graph.graph import Graph
from recurra.graph.node import ELEMENTWISE, Node, Width, ancestry, make
from recurra.graph.traced import Traced


def _maximum(g: Any, y: Any, a: Any, b: Any) -> tuple[Any, Any]:
    to_a = where(a > b, g, where(b > a, 0, g * 0.5))
    return to_a, g - to_a


def _largest(g: Any, y: Any, x: Any) -> tuple[Any]:
    is_largest = x == y
    return (is_largest * (g / reduce_sum(is_largest)),)


# For y = op(*arguments) with gradient g: each argument's gradient, or None. Operations left out pass none.
RULES: dict[str, Callable[..., tuple[Any, ...]]] = {
    "copy": lambda g, y, x: (g,),
    "neg": lambda g, y, x: (-g,),
    "add": lambda g, y, a, b: (g, g),
    "sub": lambda g, y, a, b: (g, -g),
    "mul": lambda g, y, a, b: (g * b, g * a),
    "div": lambda g, y, a, b: (g / b, -(g / b) * y),
    "sigmoid": lambda g, y, x: (g * (y * (1 - y)),),
    "tanh": lambda g, y, x: (g * (1 - y * y),),
    "relu": lambda g, y, x: (where(y <= 0, 0, g),),
    "exp": lambda g, y, x: (g * y,),
    "log": lambda g, y, x: (g / x,),
    "sqrt": lambda g, y, x: (g * 0.5 / y,),
    "softplus": lambda g, y, x: (g * sigmoid(x),),
    "maximum": _maximum,
    "where": lambda g, y, test, a, b: (None, where(test, g, 0), where(test, 0, g)),
    "sum": lambda g, y, x: (g,),
    "mean": lambda g, y, x: (g / Traced(make("size", label=x.node.width)),),
    "max": _largest,
}


@dataclass(frozen=True)
class StepGradient:
    upstream: Node
    # For each state: the gradient that the next step carries in, and the one that this step carries on.
    carries: list[tuple[Node, Node]]
    input: Node
    # The whole gradient of each state's value after this step.
    next_states: list[Node]
    # One "outer" or "gather" node for each weight that affects the output or a state.
    weights: list[Node]


def _fitted(gradient: Node, width: Width) -> Node:
    """Undo a broadcast by summing, and a reduction by broadcasting."""
    if (width == 1) == (gradient.width == 1):
        return gradient
    return make("sum" if width == 1 else "copy", (gradient,), width)


def differentiate(graph: Graph) -> StepGradient:
    upstream = make("upstream", (), graph.output.width)
    carried = [make("carried", (), state.width, state.name) for state in graph.states]
    totals: dict[Node, Node] = {}
    readers: dict[Node, dict[str, Node]] = defaultdict(dict)
    weights: list[Node] = []

    def add(node: Node, gradient: Node) -> None:
        gradient = _fitted(gradient, node.width)
        totals[node] = (Traced(totals[node]) + Traced(gradient)).node if node in totals else gradient

    def total(node: Node) -> Node:
        return totals.get(node) or make("copy", (make("constant", label=0.0),), node.width)

    add(graph.output, upstream)
    for state, gradient in zip(graph.states, carried, strict=True):
        add(state.next, gradient)

    for node in reversed(ancestry([graph.output, *(state.next for state in graph.states)])):
        if node in readers:
            # All the matrices that read one operand send their gradients back in one product.
            names = tuple(name for name in graph.weights if name in readers[node])
            add(node, make("back", tuple(readers[node][name] for name in names), node.width, names))
        if node not in totals:
            continue
        gradient = totals[node]
        if node.op == "vector":
            weights.append(make("gather", (gradient,), gradient.width, node.label))
        elif node.op == "product":
            if gradient.op not in ELEMENTWISE:  # only a loop can write it beside its neighbours
                gradient = make("copy", (gradient,), gradient.width)
            readers[node.args[0]][node.label] = gradient
            weights.append(make("outer", (gradient, node.args[0]), 0, node.label))
        elif node.op in RULES:
            shares = RULES[node.op](Traced(gradient), Traced(node), *map(Traced, node.args))
            for arg, share in zip(node.args, shares, strict=True):
                if share is not None and arg.op != "constant":
                    add(arg, share.node)

    carries = [(leaf, total(state.node)) for leaf, state in zip(carried, graph.states, strict=True)]
    return StepGradient(upstream, carries, total(graph.input), [total(s.next) for s in graph.states], weights)
