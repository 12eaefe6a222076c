"""Dropout without a stored mask: the mask is a hash of the seed and each position."""

import numpy as np

from recurra.kernels import memory
from recurra.kernels.control import spans
from recurra.kernels.kernel import Part, kernel
from recurra.kernels.memory import Array
from recurra.kernels.target import LANES
from recurra.kernels.threads import parts_for
from recurra.kernels.values import F32, I32, Float, Floats, Int, Value, lane_numbers, select


def uniform(positions: Value, seed: Value) -> Value:
    """A float in [0, 1) for each 32-bit position, by MurmurHash3's finaliser; `seed` has 64 bits."""
    bits = (positions + seed.to(I32)) * 0x9E3779B1 ^ (seed >> 32).to(I32)
    for shift, factor in ((16, 0x85EBCA6B), (13, 0xC2B2AE35)):
        bits = (bits ^ (bits >> shift)) * factor
    return (bits >> 8).to(F32) * 2.0**-24


@kernel
def _dropout(values: Floats, out: Floats, size: Int, rate: Float, seed: Int, part: Part) -> None:
    start, stop = part.share(size, LANES)
    scale = 1.0 / (1.0 - rate)
    for span in spans(stop - start):
        kept = uniform(lane_numbers() + (start + span.start).to(I32), seed) >= rate
        span.store(out + start, span.load(values + start) * select(kept, scale, 0.0))


def new_seed(random: np.random.Generator) -> int:
    return int(random.bit_generator.random_raw()) >> 1


def dropout(values: Array, rate: float, seed: int, in_place: bool = False) -> Array:
    """Zero a share `rate` of `values` and scale up the rest. The backward pass is the same call."""
    out = values if in_place else memory.empty(*values.shape)
    _dropout(values, out, values.size, rate, seed, parts=parts_for(values.size * 16))
    return out
