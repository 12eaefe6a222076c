"""The programs that run a graph: inference, traces, and the two passes of training."""

from recurra.graph.gradient import differentiate
from recurra.graph.graph import Graph
from recurra.graph.node import Node, ancestry
from recurra.graph.placement import Placement
from recurra.graph.program import Plan

# Quicker to compute again in the backward pass than to store and load.
_CHEAP = ("neg", "add", "sub", "mul", "copy", "detach", "greater", "at_least", "where", "maximum")


def _forward(graph: Graph, outputs: list[Node], keep: list[Node]) -> Placement:
    return Placement(graph.input, [(state.node, state.next) for state in graph.states], outputs, keep=keep)


def plan_inference(graph: Graph) -> Plan:
    return Plan(_forward(graph, [graph.output], []).program)


def plan_trace(graph: Graph) -> Plan:
    """Outputs every shown value."""
    return Plan(_forward(graph, list(graph.shown.values()), []).program)


def _worth_saving(graph: Graph, roots: list[Node]) -> list[Node]:
    """The forward values to store so that the gradient's `roots` need only cheap ones computed again."""
    forward = set(ancestry([graph.output, *(state.next for state in graph.states)]))
    needed = ancestry(roots, forward)
    # A row's largest value is found again by equality, which a differently rounded copy would fail.
    exact = {arg for node in needed if node.op == "equal" for arg in node.args if arg.args}
    wanted = forward.intersection(needed)
    at_hand: set[Node] = set()
    saved: set[Node] = set()
    for node in graph.nodes:
        recomputed = node.op in _CHEAP and node not in exact and at_hand.issuperset(node.args)
        if node.op in ("input", "state") or (node.args and node in wanted and not recomputed):
            saved.add(node)
        if node in saved or recomputed or not node.args:
            at_hand.add(node)
    return [node for node in ancestry(roots, saved) if node in saved]


def plan_training(graph: Graph, input_gradient: bool = True, state_gradients: bool = False) -> Plan:
    """The backward pass outputs the input's gradient and then each state's, where asked for."""
    gradient = differentiate(graph)
    outputs = [gradient.input] * input_gradient + gradient.next_states * state_gradients
    keep = _worth_saving(
        graph, [*(following for _, following in gradient.carries), *outputs, *gradient.weights]
    )
    forward = _forward(graph, [graph.output], keep)
    backward = Placement(gradient.upstream, gradient.carries, outputs, gradient.weights, given=forward.saved)
    return Plan(forward.program, backward.program)
