"""The `p` that a cell's function receives."""

import functools
import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

import numpy as np

from recurra.errors import CellError
from recurra.graph.functions import Value
from recurra.graph.node import HIDDEN, Width

# A starting value: a number, or a function (random generator, shape) -> array.
Start: TypeAlias = float | Callable[[np.random.Generator, tuple[int, ...]], Any]


class Parameters(ABC):
    """Names a cell's weights; subclasses say what a weight is."""

    def __init__(self, arguments: Mapping[str, Value]) -> None:
        self._arguments = arguments

    def linear(
        self,
        name: str,
        *operands: Value,
        bias: Start | None = 0.0,
        size: Width = HIDDEN,
        init: Start | None = None,
    ) -> Value:
        """A learned matrix for each operand, summed, plus a bias that starts at `bias` (None for no bias).

        Each matrix is [size, the operand's width]. It is named `name.x` after the cell's argument that it
        reads, or else `name.0` after its operand's position. The bias is `name.bias`. The matrices start at
        `init`; by default, orthogonal where they read a state and Glorot-uniform elsewhere.
        """
        if not isinstance(name, str) or not operands:
            raise CellError('p.linear takes a name and then its operands, as in p.linear("z", x, h)')
        terms = []
        for position, operand in enumerate(operands):
            label = next((key for key, value in self._arguments.items() if value is operand), position)
            terms.append(self.product(f"{name}.{label}", operand, size, init))
        if bias is not None:
            terms.append(self.vector(f"{name}.bias", bias, size))
        return functools.reduce(operator.add, terms)

    @abstractmethod
    def vector(self, name: str, init: Start = 0.0, size: Width = HIDDEN) -> Value:
        """A learned vector that starts at `init`."""

    @abstractmethod
    def product(self, name: str, operand: Value, size: Width, init: Start | None) -> Value:
        """One learned matrix, called exactly `name`, times `operand`."""
