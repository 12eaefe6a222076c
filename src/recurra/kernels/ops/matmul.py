"""Matrix products of NumPy arrays on Recurra's own threads, so that BLAS's pool never spins against them."""

import numpy as np

from recurra.errors import InputError
from recurra.kernels import memory
from recurra.kernels.control import loop
from recurra.kernels.kernel import Part, Phase, kernel, run
from recurra.kernels.memory import Array
from recurra.kernels.product import PANEL, multiply, pack, packed_floats, round_up
from recurra.kernels.target import LANES
from recurra.kernels.threads import parts_for
from recurra.kernels.values import Floats, Int, at_most

_ROWS_IN_CACHE = 192


@kernel
def _pack(
    source: Floats, rows: Int, columns: Int, transpose: Int, packed: Floats, depth: Int, part: Part
) -> None:
    start, stop = part.share(rows, LANES)
    top, left = start * (1 - transpose), start * transpose
    pack(source + start * columns, columns, stop - start, columns, transpose, packed, depth, top, left)


@kernel
def _product(
    a: Floats, a_row: Int, a_step: Int, b: Floats, c: Floats, rows: Int, depth: Int, columns: Int, part: Part
) -> None:
    start, stop = part.share(rows)
    with loop(start, stop, _ROWS_IN_CACHE) as top:
        height = at_most(stop - top, _ROWS_IN_CACHE)
        left, out = a + top * a_row, c + top * columns
        multiply(
            height, columns, depth, left, a_row, a_step, b, PANEL, round_up(depth) * PANEL, out, columns, 0
        )


def _row_major(matrix: Array) -> tuple[Array, bool]:
    """The matrix or, where that saves a copy, its transpose, as a contiguous array; and which it is."""
    if matrix.ndim != 2:
        raise InputError(f"a matrix has two axes, but this array's shape is {matrix.shape}")
    transposed = matrix.flags.f_contiguous and not matrix.flags.c_contiguous
    return np.ascontiguousarray(matrix.T if transposed else matrix, np.float32), transposed


def _packing(matrix: Array, parts: int) -> tuple[Array, Phase]:
    source, transposed = _row_major(matrix)
    panels = memory.empty(packed_floats(*matrix.shape), on_line=True)
    return panels, _pack.phase(source, *source.shape, transposed, panels, len(matrix), parts=parts)


class PackedMatrix:
    """A right-hand side [depth, columns], packed once for many products. Do not pickle or store it."""

    def __init__(self, matrix: Array) -> None:
        self.shape = matrix.shape
        self.panels, packing = _packing(matrix, 1)
        run(packing)


def matmul(a: Array, b: Array | PackedMatrix) -> Array:
    """a [rows, depth] @ b [depth, columns]. Transposed views cost nothing extra."""
    left, transposed = _row_major(a)
    (rows, depth), columns = a.shape, b.shape[-1]
    if b.shape != (depth, columns):
        raise InputError(f"cannot multiply matrices of shapes {a.shape} and {b.shape}")
    if depth == 0:
        return np.zeros((rows, columns), np.float32)
    out, parts = memory.empty(rows, columns), parts_for(rows * depth * columns)
    panels, *packing = (b.panels,) if isinstance(b, PackedMatrix) else _packing(b, parts)
    strides = (1, rows) if transposed else (depth, 1)
    run(*packing, _product.phase(left, *strides, panels, out, rows, depth, columns, parts=parts))
    return out
