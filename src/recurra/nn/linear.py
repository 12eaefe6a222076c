"""A learned matrix and bias."""

from collections.abc import Callable
from typing import Any

import numpy as np

from recurra.kernels.memory import Array
from recurra.kernels.ops.matmul import PackedMatrix, matmul
from recurra.nn.gradients import ParameterGradients
from recurra.nn.initialisers import glorot
from recurra.nn.parameter import Parameter


class Linear:
    """y = x @ weight.T + bias, with `weight` [outputs, inputs] and `bias` [outputs]."""

    def __init__(self, weight: Array, bias: Array) -> None:
        self.weight, self.bias = (Parameter(np.array(a, np.float32, order="C")) for a in (weight, bias))
        self._packed: tuple[int, PackedMatrix] | None = None

    @classmethod
    def initial(cls, inputs: int, outputs: int, random: np.random.Generator) -> "Linear":
        return cls(glorot(random, (outputs, inputs)), np.zeros(outputs, np.float32))

    @property
    def parameters(self) -> list[Parameter]:
        return [self.weight, self.bias]

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_packed": None}

    def __call__(self, x: Array) -> Array:
        """x [rows, inputs] -> [rows, outputs]."""
        packed = self._packed
        if packed is None or packed[0] != self.weight.version:
            packed = self._packed = (self.weight.version, PackedMatrix(self.weight.value.T))
        y = matmul(x, packed[1])
        y += self.bias.value
        return y

    def forward(self, x: Array) -> tuple[Array, Callable[[Array], tuple[Array, ParameterGradients]]]:
        """`backward(dy)` gives the gradient of x and those of the parameters."""

        def backward(dy: Array) -> tuple[Array, ParameterGradients]:
            return matmul(dy, self.weight.value), {self.weight: matmul(dy.T, x), self.bias: dy.sum(0)}

        return self(x), backward
