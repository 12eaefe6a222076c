"""The functions that cells are written with. They take traced values, NumPy arrays or registered tensors."""

from collections.abc import Callable
from typing import Any

import numpy as np

from recurra.graph.traced import Traced, trace_op

# A [batch, width] value of any of those kinds, or a number.
Value = Any

_NUMPY: dict[str, Callable[..., Any]] = {
    "sigmoid": lambda x: np.exp(-np.logaddexp(0, -x)),
    "tanh": np.tanh,
    "relu": lambda x: np.maximum(x, 0),
    "exp": np.exp,
    "log": np.log,
    "sqrt": np.sqrt,
    "softplus": lambda x: np.logaddexp(0, x),
    "maximum": np.maximum,
    "where": lambda test, a, b: np.asarray(np.where(test, a, b))[()],
    "detach": lambda x: x,
    "sum": lambda x: np.sum(x, -1, keepdims=True),
    "mean": lambda x: np.mean(x, -1, keepdims=True),
    "max": lambda x: np.max(x, -1, keepdims=True),
}

# By type of value, a function (op, *arguments) that implements the operations above. Add to it to run
# cells on another library's arrays.
BACKENDS: dict[type, Callable[..., Any]] = {Traced: trace_op}


def apply(op: str, *arguments: Value) -> Value:
    for kind, backend in BACKENDS.items():
        if any(isinstance(argument, kind) for argument in arguments):
            return backend(op, *arguments)
    return _NUMPY[op](*arguments)


def sigmoid(x: Value) -> Value:
    return apply("sigmoid", x)


def tanh(x: Value) -> Value:
    return apply("tanh", x)


def relu(x: Value) -> Value:
    return apply("relu", x)


def exp(x: Value) -> Value:
    return apply("exp", x)


def log(x: Value) -> Value:
    return apply("log", x)


def sqrt(x: Value) -> Value:
    return apply("sqrt", x)


def softplus(x: Value) -> Value:
    """log(1 + exp(x)), without overflow."""
    return apply("softplus", x)


def maximum(a: Value, b: Value) -> Value:
    return apply("maximum", a, b)


def minimum(a: Value, b: Value) -> Value:
    return -maximum(-a, -b)


def where(test: Value, a: Value, b: Value) -> Value:
    """`a` where `test` (a comparison, such as `x > 0`) holds, and otherwise `b`."""
    return apply("where", test, a, b)


def reduce_sum(x: Value) -> Value:
    """The sum over the features: [batch, width] -> [batch, 1], which broadcasts."""
    return apply("sum", x)


def reduce_mean(x: Value) -> Value:
    """The mean over the features: [batch, width] -> [batch, 1]."""
    return apply("mean", x)


def reduce_max(x: Value) -> Value:
    """The largest feature: [batch, width] -> [batch, 1]."""
    return apply("max", x)


def softmax(x: Value) -> Value:
    # The shift prevents overflow and cancels out, so no gradient need pass through it.
    powers = exp(x - apply("detach", reduce_max(x)))
    return powers * (1 / reduce_sum(powers))


def log_sigmoid(x: Value) -> Value:
    return -softplus(-x)


def layer_norm(x: Value, gain: Value = None, bias: Value = None, epsilon: float = 1e-5) -> Value:
    """`x` with mean 0 and variance 1 over its features, then times `gain` and plus `bias` where given."""
    centred = x - reduce_mean(x)
    result = centred * (1 / sqrt(reduce_mean(centred * centred) + epsilon))
    if gain is not None:
        result = result * gain
    return result if bias is None else result + bias
