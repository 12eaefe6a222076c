"""A cell's expressions multiplied out, so that equations can be compared however they were written."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Container, Iterable
from typing import NamedTuple

from recurra.graph.functions import Value
from recurra.graph.node import HIDDEN, Node, ancestry, make
from recurra.graph.traced import Traced
from recurra.onnx.activations import FORMULAS, Activation, clipped

# Far more than any of ONNX's operators has; it keeps a product of many sums from growing without bound.
_MAX_TERMS, _MAX_FACTORS = 32, 8
# Affine is left to the arithmetic. ONNX Runtime's recurrent operators overflow on Softplus; a Scan does not.
_UNRECOGNISED = ("Affine", "Softplus")
Factors = tuple[Node, ...]


class Polynomial:
    """A sum of terms, each a number times a product of nodes."""

    def __init__(self, terms: Iterable[tuple[Factors, float]] = ()) -> None:
        totals: dict[Factors, float] = {}
        for factors, coefficient in terms:
            ordered = tuple(sorted(factors, key=id))
            totals[ordered] = totals.get(ordered, 0.0) + coefficient
        self.terms = {factors: coefficient for factors, coefficient in totals.items() if coefficient}

    @classmethod
    def of(cls, value: Node | float) -> Polynomial:
        return cls([((value,), 1.0) if isinstance(value, Node) else ((), value)])

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Polynomial) and self.terms == other.terms

    def __neg__(self) -> Polynomial:
        return Polynomial((factors, -coefficient) for factors, coefficient in self.terms.items())

    def __add__(self, other: Polynomial) -> Polynomial:
        return Polynomial([*self.terms.items(), *other.terms.items()])

    def __sub__(self, other: Polynomial) -> Polynomial:
        return self + -other

    def __mul__(self, other: Polynomial) -> Polynomial:
        return Polynomial((a + b, m * n) for a, m in self.terms.items() for b, n in other.terms.items())

    @property
    def nodes(self) -> list[Node]:
        """In an order that does not depend on their addresses."""
        found = {node for factors in self.terms for node in factors}
        return sorted(found, key=lambda node: [(n.op, str(n.label)) for n in ancestry([node])])

    @property
    def lone(self) -> Node | None:
        """The node that this is, if it is just one."""
        if len(self.terms) != 1:
            return None
        [(factors, coefficient)] = self.terms.items()
        return factors[0] if len(factors) == 1 and coefficient == 1 else None

    def divided(self, node: Node) -> tuple[Polynomial, Polynomial]:
        """The quotient and the remainder."""
        quotient = Polynomial(
            (factors[: factors.index(node)] + factors[factors.index(node) + 1 :], coefficient)
            for factors, coefficient in self.terms.items()
            if node in factors
        )
        return quotient, Polynomial(term for term in self.terms.items() if node not in term[0])


ONE = Polynomial.of(1.0)
_ARITHMETIC: dict[str, Callable[..., Polynomial]] = {
    "add": Polynomial.__add__,
    "sub": Polynomial.__sub__,
    "mul": Polynomial.__mul__,
    "neg": Polynomial.__neg__,
    "copy": lambda x: x,
    "detach": lambda x: x,
}


def expand(root: Node, whole: Container[Node] = ()) -> Polynomial:
    """`root` multiplied out, down to activations, other operations and the nodes in `whole`."""
    expanded: dict[Node, Polynomial] = {}
    for node in ancestry([root], whole):
        result = Polynomial.of(node.label if node.op == "constant" else node)
        if node.op in _ARITHMETIC and node not in whole and activation_of(node) is None:
            candidate = _ARITHMETIC[node.op](*(expanded[arg] for arg in node.args))
            if len(candidate.terms) <= _MAX_TERMS and all(
                len(factors) <= _MAX_FACTORS and math.isfinite(n) for factors, n in candidate.terms.items()
            ):
                result = candidate
        expanded[node] = result
    return expanded[root]


class Applied(NamedTuple):
    activation: Activation
    argument: Node


def activation_of(node: Node) -> Applied | None:
    """Which of ONNX's activations `node` is."""
    for name, formula in FORMULAS.items():
        if name not in _UNRECOGNISED and (found := _match(formula.function, len(formula.defaults), node)):
            return Applied(Activation(name, found[1]), found[0])
    return None


def clip_of(node: Node) -> tuple[Node, float] | None:
    """The argument and the bound, if `node` limits its argument to within a bound."""
    found = _match(clipped, 1, node)
    return (found[0], found[1][0]) if found and found[1][0] > 0 else None


_ARGUMENT, *_PARAMETERS = (make("blank", (), HIDDEN, position) for position in range(3))


@functools.cache
def _pattern(function: Callable[..., Value], parameters: int) -> Node:
    traced: Traced = function(*map(Traced, [_ARGUMENT, *_PARAMETERS[:parameters]]))
    return traced.node


def _match(
    function: Callable[..., Value], parameters: int, node: Node
) -> tuple[Node, tuple[float, ...]] | None:
    """The argument and the numbers with which `function` gives `node`."""
    bound: dict[Node, Node] = {}
    if not _unify(_pattern(function, parameters), node, bound):
        return None
    return bound[_ARGUMENT], tuple(bound[blank].label for blank in _PARAMETERS[:parameters])


def _unify(pattern: Node, node: Node, bound: dict[Node, Node]) -> bool:
    if pattern.op == "blank":
        return (pattern is _ARGUMENT or node.op == "constant") and bound.setdefault(pattern, node) is node
    if pattern.op == "neg" and node.op == "constant":  # Python negated the number before it was traced
        return _unify(pattern.args[0], make("constant", label=-node.label), bound)
    return (pattern.op, pattern.label) == (node.op, node.label) and all(
        _unify(*pair, bound) for pair in zip(pattern.args, node.args, strict=True)
    )
