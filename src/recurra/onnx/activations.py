"""The activations of ONNX's recurrent operators, written with the functions that cells use."""

from collections.abc import Callable
from typing import NamedTuple

from recurra.graph.functions import Value, exp, maximum, minimum, relu, sigmoid, softplus, tanh, where


class Formula(NamedTuple):
    function: Callable[..., Value]
    # Of alpha and then beta, as far as the activation takes them.
    defaults: tuple[float, ...] = ()


FORMULAS = {
    "Sigmoid": Formula(sigmoid),
    "Tanh": Formula(tanh),
    "Relu": Formula(relu),
    "Softplus": Formula(softplus),
    "Softsign": Formula(lambda x: x / (1 + abs(x))),
    "LeakyRelu": Formula(lambda x, alpha: where(x >= 0, x, alpha * x), (0.01,)),
    "ThresholdedRelu": Formula(lambda x, alpha: where(x > alpha, x, 0), (1.0,)),
    # The minimum keeps the branch that is not taken, and so the gradient, finite.
    "Elu": Formula(lambda x, alpha: where(x >= 0, x, alpha * (exp(minimum(x, 0)) - 1)), (1.0,)),
    "HardSigmoid": Formula(lambda x, alpha, beta: minimum(maximum(alpha * x + beta, 0), 1), (0.2, 0.5)),
    # ONNX no longer defines defaults for these two; ONNX Runtime takes 0.
    "Affine": Formula(lambda x, alpha, beta: alpha * x + beta, (0.0, 0.0)),
    "ScaledTanh": Formula(lambda x, alpha, beta: alpha * tanh(beta * x), (0.0, 0.0)),
}


class Activation(NamedTuple):
    name: str
    parameters: tuple[float, ...] = ()

    def __call__(self, x: Value) -> Value:
        return x if self == LINEAR else FORMULAS[self.name].function(x, *self.parameters)

    def __repr__(self) -> str:
        return self.name + (f"({', '.join(f'{p:g}' for p in self.parameters)})" if self.parameters else "")


SIGMOID, TANH, RELU = Activation("Sigmoid"), Activation("Tanh"), Activation("Relu")
LINEAR = Activation("Affine", (1.0, 0.0))


def clipped(x: Value, bound: Value) -> Value:
    return maximum(minimum(x, bound), -bound)
