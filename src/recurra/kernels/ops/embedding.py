"""Sums of a table's rows, and their gradient for only the rows that were used."""

import numpy as np
from numpy.typing import NDArray

from recurra.kernels import memory
from recurra.kernels.control import Variable, branch, loop, spans
from recurra.kernels.kernel import Part, kernel
from recurra.kernels.memory import Array, IntArray
from recurra.kernels.threads import parts_for
from recurra.kernels.values import I32, I64, Floats, Int, Int32s, Ints, splat

Ids = NDArray[np.int32]


@kernel
def _sum_rows(table: Floats, width: Int, ids: Int32s, rows: Int, each: Int, out: Floats, part: Part) -> None:
    with loop(*part.share(rows)) as row:
        for span in spans(width):
            total = Variable(splat(0.0))
            with loop(row * each, (row + 1) * each) as place:
                total.value += span.load(table + ids[place].to(I64) * width)
            span.store(out + row * width, total.value)


@kernel
def _collect(
    dy: Floats, width: Int, ids: Int32s, rows: Int, each: Int, places: Int32s, used: Ints, sums: Floats
) -> None:
    """`used` gets the number of distinct ids, then those ids; `places[id]` is 0 or an id's index in it."""
    count = Variable(0)
    with loop(rows) as row, loop(row * each, (row + 1) * each) as at:
        id_, source = ids[at].to(I64), dy + row * width
        place = places[id_].to(I64)
        with branch(place == 0) as (new, seen):
            with new:
                for span in spans(width):
                    span.store(sums + count.value * width, span.load(source))
                count.value += 1
                used[count.value], places[id_] = id_, count.value.to(I32)
            with seen:
                total = sums + (place - 1) * width
                for span in spans(width):
                    span.store(total, span.load(total) + span.load(source))
    used[0] = count.value


def _check(ids: Ids, table_rows: int) -> None:
    if ids.ndim != 2 or (ids.size and ids.view(np.uint32).max() >= table_rows):
        raise ValueError(f"ids must be a matrix of numbers from 0 to {table_rows - 1}")


def sum_rows(table: Array, ids: Ids) -> Array:
    """table [entries, width] and ids [rows, each] -> table[ids].sum(axis=1)."""
    entries, width = table.shape
    _check(ids, entries)
    out = memory.empty(len(ids), width)
    _sum_rows(table, width, ids, *ids.shape, out, parts=parts_for(ids.size * width * 12))
    return out


def collect_rows(dy: Array, ids: Ids, entries: int) -> tuple[IntArray, Array]:
    """The distinct ids [used], and the gradient [used, width] of each one's row."""
    _check(ids, entries)
    rows, width = dy.shape
    if rows != len(ids):
        raise ValueError(f"dy has {rows} rows, but there are ids for {len(ids)}")
    most = min(ids.size, entries)
    used, sums = np.empty(most + 1, np.int64), memory.empty(most, width)
    _collect(dy, width, ids, *ids.shape, np.zeros(entries, np.int32), used, sums)
    return used[1 : used[0] + 1], sums[: used[0]]
