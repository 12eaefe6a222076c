"""Sums of a table's rows."""

import numpy as np
from numpy.typing import NDArray

from recurra.kernels import memory
from recurra.kernels.control import Variable, loop, spans
from recurra.kernels.kernel import Part, kernel
from recurra.kernels.memory import Array
from recurra.kernels.threads import parts_for
from recurra.kernels.values import I64, Floats, Int, Int32s, splat

Ids = NDArray[np.int32]


@kernel
def _sum_rows(table: Floats, width: Int, ids: Int32s, rows: Int, each: Int, out: Floats, part: Part) -> None:
    with loop(*part.share(rows)) as row:
        for span in spans(width):
            total = Variable(splat(0.0))
            with loop(row * each, (row + 1) * each) as place:
                total.value += span.load(table + ids[place].to(I64) * width)
            span.store(out + row * width, total.value)


def sum_rows(table: Array, ids: Ids) -> Array:
    """table [entries, width] and ids [rows, each] -> table[ids].sum(axis=1)."""
    entries, width = table.shape
    # Read as unsigned, a negative id is a huge one.
    if ids.ndim != 2 or (ids.size and ids.view(np.uint32).max() >= entries):
        raise ValueError(f"ids must be a matrix of numbers from 0 to {entries - 1}")
    out = memory.empty(len(ids), width)
    _sum_rows(table, width, ids, *ids.shape, out, parts=parts_for(ids.size * width * 12))
    return out
