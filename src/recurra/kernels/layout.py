"""Where a program's blocks and weights lie in memory, for given sizes.

The same arithmetic runs on Python ints, to allocate, and on generated values, to address.
"""

from collections.abc import Hashable, Iterable, Mapping
from typing import Any, TypeVar

from recurra.graph.graph import Graph
from recurra.graph.node import Width
from recurra.graph.program import Block, Lifetime, Place, Plan, Product, Program
from recurra.kernels.product import packed_floats, round_up

# An int, or a generated `Value`.
Number = Any
Key = TypeVar("Key", bound=Hashable)


def _laid_out(extents: Iterable[tuple[Key, Number]]) -> tuple[dict[Key, Number], Number]:
    """Where each item starts when they follow one another, and where the last ends."""
    starts, end = {}, 0
    for key, extent in extents:
        starts[key], end = end, end + extent
    return starts, end


class Layout:
    """All offsets count floats."""

    def __init__(self, graph: Graph, plan: Plan, program: Program, sizes: Mapping[str, Number]) -> None:
        self._sizes = sizes
        self.weight_shapes = {name: tuple(map(self.size, w.shape)) for name, w in graph.weights.items()}
        self.weight_starts, self.weight_floats = _laid_out(
            (name, shape[0] * (shape[1] if shape[1:] else 1)) for name, shape in self.weight_shapes.items()
        )
        self.state_starts, self.state_floats = _laid_out(enumerate(self.size(s.width) for s in graph.states))
        self.output_starts, self.output_floats = _laid_out(
            enumerate(self.size(node.width) for node in program.outputs)
        )

        # Packed weights: every vector, then each product's matrix.
        self.vector_starts, self.vector_floats = _laid_out(
            (name, self.padded(w.rows)) for name, w in graph.weights.items() if w.operand is None
        )
        products = [stage for stage in program.stages if isinstance(stage, Product)]
        self.matrix_starts, matrix_floats = _laid_out(
            (product, packed_floats(*self.product_shape(product))) for product in products
        )
        self.packed_floats = self.vector_floats + matrix_floats

        # Blocks of one lifetime share an arena; both passes of training see the forward pass's saved one.
        blocks = dict.fromkeys(
            program.blocks + [b for b in plan.forward.blocks if b.lifetime == Lifetime.SAVED]
        )
        self.strides = {block: self._stride(block) for block in blocks}
        # Per row of the arena: where each block starts, and the floats of all.
        self.block_starts: dict[Block, Number] = {}
        self.row_floats: dict[Lifetime, Number] = {}
        for lifetime in Lifetime:
            starts, self.row_floats[lifetime] = _laid_out(
                (block, self.strides[block] * (2 if block.carried and lifetime == Lifetime.STEP else 1))
                for block in blocks
                if block.lifetime == lifetime
            )
            self.block_starts.update(starts)

    def size(self, width: Width) -> Number:
        return self._sizes[width] if isinstance(width, str) else width

    def padded(self, width: Width) -> Number:
        return round_up(self.size(width))

    def column(self, place: Place) -> Number:
        return sum(self.padded(node.width) for node in place.block.nodes[: place.position])

    def _columns(self, block: Block) -> Number:
        return self.column(Place(block, len(block.nodes)))

    def _stride(self, block: Block) -> Number:
        """Rows a multiple of 128 floats apart would share a few cache sets, so they get one line more."""
        columns = self._columns(block)
        return columns + ((((columns & 127) - 1) >> 7) & 16)

    def product_shape(self, product: Product) -> tuple[Number, Number]:
        """The depth and the columns of the product's packed matrix."""
        depth = self._columns(product.source.block) if product.backward else self.size(product.source.width)
        return depth, self._columns(product.target.block)
