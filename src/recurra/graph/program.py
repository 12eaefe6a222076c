"""A pass over the steps, forward or backward, as stages that read and write blocks of memory.

Rows are packed by step: all the sequences' first steps, then their second steps, and so on. A pass takes the
steps a chunk at a time, so that what it hoists out of the time loop is still in cache when it is used.
"""

from dataclasses import dataclass, field
from enum import IntEnum
from typing import NamedTuple

from recurra.graph.node import Node, Width


class Lifetime(IntEnum):
    """Which rows a block holds: one step's, one chunk's, or all, saved for the backward pass."""

    STEP = 0
    CHUNK = 1
    SAVED = 2


@dataclass(eq=False)
class Block:
    """A matrix whose rows hold these nodes side by side, each padded to whole vectors."""

    nodes: list[Node]
    lifetime: Lifetime
    # A carried block holds a state: each step reads its own rows and writes the following step's.
    carried: bool = False


class Place(NamedTuple):
    block: Block
    position: int = 0
    # In a carried block: the following step's rows.
    ahead: bool = False

    @property
    def width(self) -> Width:
        return self.block.nodes[self.position].width


@dataclass(eq=False)
class Product:
    """One matrix product, with `weights` side by side.

    Forward, it fills `target`'s block from the one operand at `source`. Backward, it sums `source`'s block
    of gradients into the one node at `target`.
    """

    source: Place
    target: Place
    weights: tuple[str, ...]
    backward: bool


@dataclass(eq=False)
class Loop:
    """One pass over the rows that computes `nodes` in order, all of one width, a vector at a time."""

    width: Width
    nodes: list[Node]
    reads: dict[Node, Place]
    writes: list[tuple[Node, Place]]
    # Values that a backward product sums over, so that their padding must be zero.
    zero_padded: set[Node]


@dataclass(eq=False)
class WeightGradient:
    weight: str
    gradient: Place
    operand: Place


@dataclass(eq=False)
class Output:
    """Copy a node to the caller's array, in whose rows it is the `index`-th value."""

    place: Place
    index: int


Stage = Product | Loop | WeightGradient | Output


@dataclass(eq=False)
class Program:
    """For each chunk: fetch `input`, run `before`, run `step` for each of its steps, then run `after`."""

    backward: bool
    input: Block
    carries: list[Block]
    outputs: list[Node]
    blocks: list[Block] = field(default_factory=list)
    before: list[Stage] = field(default_factory=list)
    step: list[Stage] = field(default_factory=list)
    after: list[Stage] = field(default_factory=list)

    @property
    def stages(self) -> list[Stage]:
        return [*self.before, *self.step, *self.after]


@dataclass(frozen=True)
class Plan:
    forward: Program
    backward: Program | None = None
