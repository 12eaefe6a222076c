"""How much of its memory a layer keeps, and how many of its units are saturated.

Both are read off the cell's graph, not off its gates' names, so they hold for users' own cells. The values
of interest are added to those that the cell shows, and traced by the compiled kernels.
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from recurra.graph.gradient import RULES
from recurra.graph.graph import Graph, State
from recurra.graph.node import Node, ancestry, make
from recurra.graph.stored import graph_to_data
from recurra.graph.traced import Traced
from recurra.kernels.memory import Array
from recurra.nn.architecture import Architecture
from recurra.nn.recurrent import Recurrent

_ARITHMETIC = ("copy", "neg", "add", "sub", "mul", "div", "where")
# Where each activation's slope is below a fiftieth of its steepest.
_IS_FLAT = {
    "tanh": lambda y: np.abs(y) > 0.99,
    "sigmoid": lambda y: np.abs(2 * y - 1) > 0.99,
    "relu": lambda y: y == 0,
}


def _within_step(graph: Graph, node: Node) -> list[Node]:
    """What `node` is made of, as far back as the matrix products."""
    return ancestry([node], {each for each in graph.nodes if each.op == "product"})


def forget_gate(graph: Graph, state: State) -> Node | None:
    """The gated factor by which a state's old value enters its new one: an LSTM's f, a GRU's z."""
    one = make("constant", label=1.0)
    factors = {state.next: Traced(one)}
    for node in reversed(ancestry([state.next])):
        if node in factors and node.op in _ARITHMETIC:
            shares = RULES[node.op](factors[node], Traced(node), *map(Traced, node.args))
            for arg, share in zip(node.args, shares, strict=True):
                if share is not None:
                    factors[arg] = factors[arg] + share if arg in factors else share
    if state.node not in factors:
        return None
    factor = factors[state.node].node
    if factor.op == "mul" and factor.args[0] is one:
        factor = factor.args[1]
    return factor if any(node.op in ("sigmoid", "exp") for node in _within_step(graph, factor)) else None


def _activations(graph: Graph) -> list[Node]:
    """A sigmoid counts only where it is a state or the output: a gate is meant to be open or shut."""
    results = [graph.output, *(state.next for state in graph.states)]
    return [
        node
        for node in ancestry(results)
        if node.op in _IS_FLAT and (node.op != "sigmoid" or node in results)
    ]


class Probe:
    """A layer's inner values on the given sequences, each [time, input]."""

    def __init__(self, layer: Recurrent, sequences: list[Array]) -> None:
        self._layer, self._sequences = layer, sequences
        self._graph = graph = layer.architecture.graph
        self.gates = {state.name: gate for state in graph.states if (gate := forget_gate(graph, state))}
        self._activations = _activations(graph)
        extra = dict.fromkeys([*self.gates.values(), *self._activations])
        self._names = {node: f"_probe{index}" for index, node in enumerate(extra)}
        shown = {**graph.shown, **{name: node for node, name in self._names.items()}}
        data = {"cell": "probe", "graph": graph_to_data(replace(graph, shown=shown))}
        self._architecture = Architecture.from_data(layer.architecture.to_data() | data)
        # No steps leave the state where it starts, which for an imported layer need not be the cell's.
        _, self._start = layer(sequences[0][None, :1], [0])
        self._values = self._traced(layer.weights)

    def _traced(self, weights: Mapping[str, Array]) -> list[dict[Node, Array]]:
        """For each layer, each node's values [all steps, directions * width]."""
        probe = Recurrent.from_weights(self._architecture, weights)
        traces = [probe.trace(x[None], state=self._start).layers for x in self._sequences]
        return [
            {node: np.concatenate([each[name][0] for each in layer]) for node, name in self._names.items()}
            for layer in zip(*traces, strict=True)
        ]

    def share_shut(self, state: str, layer: int) -> float:
        """The share of units and steps that keep under a tenth of the state."""
        return float(np.mean(np.abs(self._values[layer][self.gates[state]]) < 0.1))

    def shares_flat(self, layer: int) -> list[tuple[str, float]]:
        """For each activation: its kind, and the share of units and steps at which it passes no gradient."""
        values = self._values[layer]
        return [(node.op, float(np.mean(_IS_FLAT[node.op](values[node])))) for node in self._activations]

    def opening_bias(self, state: str) -> tuple[str, float] | None:
        """The learned vector, and a value for it, that opens the state's forget gate furthest."""
        gate, slots = self.gates[state], self._layer.architecture.weights

        def kept(trial: tuple[str, float]) -> float:
            changed = {
                name: np.full(slot.shape, trial[1], np.float32)
                for name, slot in slots.items()
                if slot.weight.name == trial[0]
            }
            return float(np.mean([layer[gate] for layer in self._traced({**self._layer.weights, **changed})]))

        vectors = [node.label for node in _within_step(self._graph, gate) if node.op == "vector"]
        return max([(name, value) for name in vectors for value in (3.0, -3.0)], key=kept, default=None)
