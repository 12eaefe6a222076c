"""A traced cell: one step's equations as data."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass

from recurra.errors import CellError
from recurra.graph.node import Node, Width, ancestry
from recurra.graph.parameters import Start


@dataclass(frozen=True)
class State:
    name: str
    node: Node
    next: Node
    initial: float

    @property
    def width(self) -> Width:
        return self.node.width


@dataclass(frozen=True)
class Weight:
    """A matrix [rows, operand's width], or a vector [rows]. A matrix without a `start` gets the usual one."""

    name: str
    rows: Width
    operand: Node | None
    start: Start | None

    @property
    def shape(self) -> tuple[Width, ...]:
        return (self.rows,) if self.operand is None else (self.rows, self.operand.width)

    @functools.cached_property
    def is_recurrent(self) -> bool:
        """Whether this is a matrix that reads a state, directly or through elementwise operations."""
        if self.operand is None:
            return False
        products = {node for node in ancestry([self.operand]) if node.op == "product"}
        return any(node.op == "state" for node in ancestry([self.operand], products))


@dataclass(frozen=True, eq=False)
class Graph:
    input: Node
    states: tuple[State, ...]
    output: Node
    # Every key that the function returned, and "out" last.
    shown: Mapping[str, Node]
    # In storage order: matrices that share an operand lie together, and vectors come last.
    weights: Mapping[str, Weight]
    # Pairs of widths that must be equal, each with the line that needs it.
    equal_widths: Mapping[tuple[Width, Width], str]

    @functools.cached_property
    def nodes(self) -> list[Node]:
        """Every node, arguments first."""
        return ancestry([self.input, *(state.node for state in self.states), *self.shown.values()])

    @functools.cached_property
    def named_widths(self) -> tuple[str, ...]:
        widths = [node.width for node in self.nodes] + [w for x in self.weights.values() for w in x.shape]
        return tuple(dict.fromkeys(width for width in widths if isinstance(width, str)))

    def check_sizes(self, sizes: Mapping[str, int]) -> None:
        for widths, line in self.equal_widths.items():
            first, second = (size_of(width, sizes) for width in widths)
            if first != second:
                where = f"{line}: " if line else ""
                raise CellError(
                    f"{where}widths {widths[0]!r} ({first}) and {widths[1]!r} ({second}) must be equal"
                )


def size_of(width: Width, sizes: Mapping[str, int]) -> int:
    return sizes[width] if isinstance(width, str) else width
