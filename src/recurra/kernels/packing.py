"""Copying a layer's weights into the packed form that one program reads."""

import numpy as np

from recurra.graph.graph import Graph
from recurra.graph.program import Place
from recurra.kernels.control import branch, loop, spans
from recurra.kernels.kernel import Part, kernel
from recurra.kernels.layout import Layout
from recurra.kernels.memory import IntArray
from recurra.kernels.product import pack
from recurra.kernels.values import Floats, Int, Ints, Pointer

_FIELDS = 8


def packing_table(graph: Graph, layout: Layout) -> IntArray:
    """A row per weight: its number, shape (0 columns for a vector), and `pack`'s arguments for its place."""
    numbers = {name: number for number, name in enumerate(graph.weights)}
    rows = [
        (numbers[name], *layout.weight_shapes[name], 0, 0, start, 0, 0, 0)
        for name, start in layout.vector_starts.items()
    ]
    for product, start in layout.matrix_starts.items():
        depth, _ = layout.product_shape(product)
        for position, name in enumerate(product.weights):
            offset = layout.column(
                Place((product.source if product.backward else product.target).block, position)
            )
            corner = (offset, 0) if product.backward else (0, offset)
            place = (not product.backward, layout.vector_floats + start, depth, *corner)
            rows.append((numbers[name], *layout.weight_shapes[name], *place))
    # Sorted by size and dealt out in turn, the rows make even parts.
    return np.array(sorted(rows, key=lambda row: -row[1] * row[2]), np.int64).reshape(-1, _FIELDS)


@kernel
def pack_weights(
    table: Ints,
    rows: Int,
    addresses: Ints,
    weights: Int,
    directions: Int,
    packed: Floats,
    floats: Int,
    part: Part,
) -> None:
    """`addresses` is [directions, weights] and `packed` [directions, floats]."""
    with loop(part.index, rows * directions, part.count) as task:
        row, direction = table + task // directions * _FIELDS, task % directions
        number, height, width, transpose, start, depth, top, left = (row[field] for field in range(_FIELDS))
        source, target = (
            Pointer.at(addresses[direction * weights + number]),
            packed + direction * floats + start,
        )
        with branch(width > 0) as (then, otherwise):
            with then:
                pack(source, width, height, width, transpose, target, depth, top, left)
            with otherwise:
                for span in spans(height):
                    (target + span.start).store(span.load(source))
