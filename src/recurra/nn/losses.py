"""Losses of scores [rows, width].

Each returns the loss summed over the rows, and `backward(scale=1.0)`: the gradient of `scale` times that sum.
"""

from typing import Protocol

import numpy as np

from recurra.errors import InputError
from recurra.kernels import memory
from recurra.kernels.memory import Array, IntArray
from recurra.kernels.ops.losses import sigmoid_loss, sigmoid_values, softmax_loss, softmax_rows
from recurra.kernels.threads import parts_for
from recurra.nn.checks import floats

# About as many multiply-adds as one score's exponential and logarithm cost.
_WORK_PER_SCORE = 64


class LossBackward(Protocol):
    def __call__(self, scale: float = 1.0) -> Array: ...


Loss = tuple[float, LossBackward]


def _summed(losses: Array, gradient: Array) -> Loss:
    return float(losses.sum(dtype=np.float64)), lambda scale=1.0: gradient * np.float32(scale)


def softmax(scores: Array) -> Array:
    rows, width = scores.shape
    out = memory.empty(rows, width)
    softmax_rows(scores, rows, width, out, parts=parts_for(scores.size * _WORK_PER_SCORE))
    return out


def sigmoid(scores: Array) -> Array:
    out = memory.empty(*scores.shape)
    sigmoid_values(scores, scores.size, out)
    return out


def softmax_cross_entropy(scores: Array, labels: IntArray, smoothing: float = 0.0) -> Loss:
    """`labels` [rows] are column numbers; a row whose label is negative is ignored.

    `smoothing` moves that share of the target from the label to all the columns equally.
    """
    rows, width = scores.shape
    labels = np.ascontiguousarray(labels, np.int64)
    if labels.shape != (rows,) or labels.max(initial=-1) >= width:
        raise InputError(f"each of the {rows} rows needs one label below {width}")
    losses, gradient = np.empty(rows, np.float32), memory.empty(rows, width)
    parts = parts_for(scores.size * _WORK_PER_SCORE)
    softmax_loss(scores, rows, width, labels, smoothing, losses, gradient, parts=parts)
    return _summed(losses, gradient)


def sigmoid_cross_entropy(scores: Array, targets: Array) -> Loss:
    """`targets` [rows, width] are from 0 to 1: each column is a yes-or-no question of its own."""
    rows, width = scores.shape
    losses, gradient = np.empty(rows, np.float32), memory.empty(rows, width)
    parts = parts_for(scores.size * _WORK_PER_SCORE)
    sigmoid_loss(scores, rows, width, floats("targets", targets, scores.shape), losses, gradient, parts=parts)
    return _summed(losses, gradient)


def squared_error(scores: Array, targets: Array) -> Loss:
    errors = scores - floats("targets", targets, scores.shape)
    with np.errstate(over="ignore"):  # the training loop reports an infinite loss, with its cause
        return _summed(errors * errors, errors + errors)
