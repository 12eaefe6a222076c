"""Vector maths in float32, accurate to a few units in the last place. NaN in gives NaN out."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from recurra.kernels.values import F32, I32, Operand, Value, at_least, at_most, intrinsic, select, unify

# Adding this to a small float leaves the nearest integer, plus the exponent's bias, in the low bits.
_ROUNDER = 1.5 * 2**23 + 127
# ln 2 in two parts; the first has so few bits that its product with an exponent is exact.
_LN2_HIGH = 355 / 512
_LN2_LOW = math.log(2) - _LN2_HIGH


def _polynomial(x: Value, coefficients: Sequence[float]) -> Value:
    """Horner's rule; the constant term comes first."""
    result = x * coefficients[-1] + coefficients[-2]
    for coefficient in reversed(coefficients[:-2]):
        result = result * x + coefficient
    return result


def _exp_parts(x: Value) -> tuple[Value, Value]:
    """(2**n, q) such that exp(x) = 2**n * (1 + q), for x between -88 and 88."""
    shifted = x * (1 / math.log(2)) + _ROUNDER
    n = shifted - _ROUNDER
    r = x - n * _LN2_HIGH - n * _LN2_LOW
    # Interpolating (exp(r) - 1 - r) / r**2 at Chebyshev nodes is within 1e-8 for |r| <= ln(2) / 2.
    nodes = math.log(2) / 2 * np.cos(np.pi * (np.arange(6) + 0.5) / 6)
    fit = np.polyfit(nodes, (np.expm1(nodes) - nodes) / nodes**2, 4)[::-1]
    return (shifted.bits_as(I32) << 23).bits_as(F32), r * r * _polynomial(r, fit.tolist()) + r


def exp(x: Value) -> Value:
    # Halving 2**n keeps it finite up to the largest float; the bounds give exactly 0 and infinity.
    power, q = _exp_parts(at_most(at_least(x, -88.0), 89.0))
    large = x > 1.0
    scale = select(large, (power.bits_as(I32) - (1 << 23)).bits_as(F32), power)
    return (scale * q + scale) * select(large, 2.0, 1.0)


def sigmoid(x: Value) -> Value:
    power, q = _exp_parts(at_most(at_least(-x, -87.0), 88.0))
    return 1.0 / (power * q + (power + 1.0))


def tanh(x: Value) -> Value:
    power, q = _exp_parts(at_most(at_least(x + x, -20.0), 20.0))
    exp_minus_one = power * q + (power - 1.0)
    return exp_minus_one / (exp_minus_one + 2.0)


def log(x: Value) -> Value:
    # x = 2**n * m with m between sqrt(1/2) and sqrt(2); then ln m = 2 atanh((m - 1) / (m + 1)).
    root_half = int(np.float32(math.sqrt(0.5)).view(np.int32))
    shifted = x.bits_as(I32) + (0x3F800000 - root_half)
    n = ((shifted >> 23) - 127).to(F32)
    m = ((shifted & 0x7FFFFF) + root_half).bits_as(F32)
    s = (m - 1.0) / (m + 1.0)
    result = s * _polynomial(s * s, [2 / k for k in (1, 3, 5, 7, 9)]) + n * math.log(2)
    return select(x > 0.0, select(x < math.inf, result, x), select(x == 0.0, -math.inf, math.nan))


def softplus(x: Value) -> Value:
    small = exp(-absolute(x))
    rounded = 1.0 + small
    # The last term restores what rounding 1 + small lost, which is everything for a very negative x.
    return at_least(x, 0.0) + (log(rounded) + (small - (rounded - 1.0)) / rounded)


def absolute(x: Value) -> Value:
    return intrinsic("fabs", x)


def sqrt(x: Value) -> Value:
    return intrinsic("sqrt", x)


def maximum(a: Operand, b: Operand) -> Value:
    """The larger, or NaN if either is."""
    a, b = unify(a, b)
    return select(b != b, b, at_least(a, b))


def across_lanes(combine: Callable[[Value, Value], Value], vector: Value) -> Value:
    """The scalar that `combine` (such as `operator.add`) makes of all of a vector's lanes."""
    while vector.lanes > 1:
        half = vector.lanes // 2
        vector = combine(vector.shuffle(vector, range(half)), vector.shuffle(vector, range(half, 2 * half)))
    return vector.lane(0)
