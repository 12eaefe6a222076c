"""Whether a cell's graph has the equations of ONNX's RNN, GRU or LSTM, whatever its parts are called."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import permutations
from typing import NamedTuple

from recurra.graph.graph import Graph, State
from recurra.graph.node import Node
from recurra.onnx.activations import LINEAR, SIGMOID, Activation
from recurra.onnx.algebra import ONE, Polynomial, activation_of, clip_of, expand


class Term(NamedTuple):
    """A weight (or 1, for None) times a number, to be added into the operator's array `role`."""

    role: str  # W, R, P, or the half of B that goes with W or R: Wb, Rb
    weight: str | None
    coefficient: float


@dataclass(frozen=True)
class Gate:
    activation: Activation
    clip: float | None
    terms: tuple[Term, ...]


@dataclass(frozen=True)
class Native:
    """The gates and states are in the operator's order."""

    operator: str
    gates: tuple[Gate, ...]
    states: tuple[State, ...]
    activations: tuple[Activation, ...]
    attributes: dict[str, int] = field(default_factory=dict)


def native_form(graph: Graph) -> Native | None:
    if len({state.width for state in graph.states}) != 1 or len(graph.states) > 2:
        return None
    for h, *others in permutations(graph.states):
        if graph.output.width != h.width or expand(graph.output) != expand(h.next):
            continue
        matcher = _Matcher(graph.input, h)
        for native in matcher.lstm(*others) if others else (*matcher.rnn(), *matcher.gru()):
            if len({gate.clip for gate in native.gates}) == 1:
                return native
    return None


def _activated(value: Polynomial, whole: tuple[Node, ...] = ()) -> tuple[Activation, Polynomial]:
    applied = activation_of(value.lone) if value.lone and value.lone not in whole else None
    return (applied.activation, expand(applied.argument, whole)) if applied else (LINEAR, value)


def _unwrapped(
    value: Polynomial, whole: tuple[Node, ...] = ()
) -> tuple[Activation, float | None, Polynomial]:
    """The activation, the clip, and the sum inside them."""
    flipped, total = _activated(ONE - value, whole)
    # 1 - sigmoid(a) is sigmoid(-a), and a clip is symmetric.
    sign = -ONE if flipped == SIGMOID else ONE
    activation, total = (flipped, total) if flipped == SIGMOID else _activated(value, whole)
    if limited := total.lone and clip_of(total.lone):
        return activation, limited[1], sign * expand(limited[0], whole)
    return activation, None, sign * total


def _gated(value: Polynomial) -> Iterator[tuple[Polynomial, Polynomial]]:
    """Each way to write `value` as a gate, or 1 minus a gate, times the rest."""
    for node in value.nodes:
        if activation_of(node):
            quotient, remainder = value.divided(node)
            if not remainder.terms:
                yield Polynomial.of(node), quotient
            elif remainder == -quotient:
                yield ONE - Polynomial.of(node), remainder


class _Matcher:
    """Each operator's method yields the ways in which the next `h` has its equations."""

    def __init__(self, x: Node, h: State) -> None:
        self._x, self._h, self._memory = x, h, Polynomial.of(h.node)

    def _terms(
        self, total: Polynomial, memory: Polynomial, peephole: Node | None = None, bias: str = "Wb"
    ) -> list[Term] | None:
        """The parts of a sum of products with x or `memory`, biases and peepholes; None for any other."""
        terms = []
        for factors, coefficient in total.terms.items():
            others = [node for node in factors if node is not peephole]
            node = others[0] if len(others) == 1 else None
            if not factors:
                role = bias
            elif node is not None and node.op == "vector" and len(factors) <= 2:
                role = bias if len(factors) == 1 else "P"
            elif node is None or node.op != "product" or len(factors) > 1:
                return None
            elif node.args[0] is self._x:
                role = "W"
            elif node.args[0].width == self._h.width and expand(node.args[0]) == memory:
                role = "R"
            else:
                return None
            terms.append(Term(role, node.label if node else None, coefficient))
        return terms

    def _gate(
        self, value: Polynomial, peephole: Node | None = None, memory: Polynomial | None = None
    ) -> Gate | None:
        activation, clip, total = _unwrapped(value, (peephole,) if peephole else ())
        terms = self._terms(total, memory or self._memory, peephole)
        return Gate(activation, clip, tuple(terms)) if terms and _roles(terms) >= {"W", "R"} else None

    def rnn(self) -> Iterator[Native]:
        if gate := self._gate(expand(self._h.next)):
            yield Native("RNN", (gate,), (self._h,), (gate.activation,))

    def gru(self) -> Iterator[Native]:
        """h = z h + (1 - z) n"""
        keep, rest = expand(self._h.next).divided(self._h.node)
        if (z := self._gate(keep)) is None:
            return
        for write, candidate in _gated(rest):
            for reset, n, after in self._gru_candidates(candidate) if write == ONE - keep else ():
                if (r := self._gate(reset)) and r.activation == z.activation:
                    activations = (z.activation, n.activation)
                    yield Native("GRU", (z, r, n), (self._h,), activations, {"linear_before_reset": after})

    def _gru_candidates(self, candidate: Polynomial) -> Iterator[tuple[Polynomial, Gate, int]]:
        """The reset gate, n, and whether the reset comes after the product."""
        activation, clip, total = _unwrapped(candidate)
        for node in total.nodes:
            if node.op == "product":
                reset, remainder = expand(node.args[0]).divided(self._h.node)
                if not remainder.terms and (n := self._gate(candidate, memory=reset * self._memory)):
                    yield reset, n, 0
            else:
                inside, outside = total.divided(node)
                recurrent = self._terms(inside, self._memory, bias="Rb") or []
                direct = self._terms(outside, self._memory) or []
                if _roles(recurrent) - {"Rb"} == {"R"} and _roles(direct) - {"Wb"} == {"W"}:
                    yield Polynomial.of(node), Gate(activation, clip, (*direct, *recurrent)), 1

    def lstm(self, c: State) -> Iterator[Native]:
        """c = f c + i g, and h = o k(c) of the new c"""
        keep, rest = expand(c.next).divided(c.node)
        for show, shown in _gated(expand(self._h.next, (c.next,))):
            squash, argument = _activated(shown, (c.next,))
            if argument.lone is not c.next or (o := self._gate(show, c.next)) is None:
                continue
            for write, candidate in _gated(rest):
                i, f, g = self._gate(write, c.node), self._gate(keep, c.node), self._gate(candidate)
                coupled = keep == ONE - write
                if i and coupled and not f:
                    f = replace(i, terms=())
                if i and f and g and i.activation == f.activation == o.activation:
                    activations = (i.activation, g.activation, squash)
                    yield Native(
                        "LSTM", (i, o, f, g), (self._h, c), activations, {"input_forget": int(coupled)}
                    )


def _roles(terms: list[Term]) -> set[str]:
    return {term.role for term in terms}
