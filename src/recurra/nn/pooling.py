"""One vector for each sequence, from the rows of `Sequences.joined`."""

from collections.abc import Callable

import numpy as np

from recurra.errors import InputError
from recurra.kernels import memory
from recurra.kernels.memory import Array, IntArray
from recurra.kernels.ops.pooling import max_of_runs, mean_of_runs, spread_max, spread_mean
from recurra.kernels.sequences import Sequences
from recurra.kernels.threads import parts_for

POOLINGS = ("last", "mean", "max")
Pooled = tuple[Array, Callable[[Array], Array]]


def pool(kind: str, rows: Array, sequences: Sequences, directions: int = 1) -> Pooled:
    """rows [steps, width] -> [sequences, width], and `backward(dpooled) -> drows`.

    "last" takes each direction's output where it ends: the second direction's is at the first step.
    An empty sequence gives zeros.
    """
    if kind not in POOLINGS:
        raise InputError(f"unknown pooling {kind!r}: choose from {', '.join(POOLINGS)}")
    if rows.ndim != 2 or len(rows) != sequences.steps:
        raise InputError(f"pooling needs {sequences.steps} rows without padding, not shape {rows.shape}")
    edges = sequences.edges
    if kind == "last":
        return _ends(rows, edges, directions)

    pooled, parts = memory.empty(sequences.count, rows.shape[1]), parts_for(rows.size * 8)
    runs = (rows.shape[1], edges, sequences.count)
    reduce, spread = (max_of_runs, spread_max) if kind == "max" else (mean_of_runs, spread_mean)
    winners = [np.empty(pooled.shape, np.int32)] if kind == "max" else []
    reduce(rows, *runs, pooled, *winners, parts=parts)

    def backward(dpooled: Array) -> Array:
        drows = memory.empty(*rows.shape)
        spread(np.ascontiguousarray(dpooled).reshape(pooled.shape), *runs, drows, *winners, parts=parts)
        return drows

    return pooled, backward


def _ends(rows: Array, edges: IntArray, directions: int) -> Pooled:
    filled, width = np.flatnonzero(edges[1:] > edges[:-1]), rows.shape[1] // directions
    picks = [(edges[filled + 1] - 1, slice(width)), (edges[filled], slice(width, None))][:directions]
    pooled = np.zeros((len(edges) - 1, rows.shape[1]), np.float32)
    for steps, columns in picks:
        pooled[filled, columns] = rows[steps, columns]

    def backward(dpooled: Array) -> Array:
        drows = memory.empty(*rows.shape)
        drows.fill(0)
        for steps, columns in picks:
            drows[steps, columns] = dpooled[filled, columns]
        return drows

    return pooled, backward
