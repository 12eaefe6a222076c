"""Running a cell's function directly, on NumPy arrays or on tensors. No graph takes part."""

import operator
from collections.abc import Callable, Mapping
from typing import Any

from recurra.graph.functions import BACKENDS, Value, apply
from recurra.graph.node import HIDDEN, Width
from recurra.graph.parameters import Parameters, Start


def bare(value: Value) -> Value:
    return value.array if isinstance(value, Held) else value


def _arithmetic(operation: Callable[..., Any], swapped: bool = False) -> Any:
    if swapped:
        return lambda self, other: Held(operation(other, self.array))
    return lambda self, other: Held(operation(self.array, bare(other)))


def _comparison(operation: Callable[..., Any]) -> Any:
    # The zeroth power is ones of the array's own dtype, in any library and whatever it holds.
    return lambda self, other: Held(operation(self.array, bare(other)) * apply("detach", self.array) ** 0)


class Held:
    """An array under a traced value's rules: a comparison gives 0 or 1, and `+=` makes a new value."""

    # NumPy's numbers then leave arithmetic to the operators here.
    __array_ufunc__ = None

    def __init__(self, array: Value) -> None:
        self.array = array

    __add__, __radd__ = _arithmetic(operator.add), _arithmetic(operator.add, swapped=True)
    __sub__, __rsub__ = _arithmetic(operator.sub), _arithmetic(operator.sub, swapped=True)
    __mul__, __rmul__ = _arithmetic(operator.mul), _arithmetic(operator.mul, swapped=True)
    __truediv__, __rtruediv__ = _arithmetic(operator.truediv), _arithmetic(operator.truediv, swapped=True)
    __pow__ = _arithmetic(operator.pow)
    __gt__, __lt__ = _comparison(operator.gt), _comparison(operator.lt)
    __ge__, __le__ = _comparison(operator.ge), _comparison(operator.le)
    __eq__, __ne__ = _comparison(operator.eq), _comparison(operator.ne)

    def __neg__(self) -> "Held":
        return Held(-self.array)

    def __abs__(self) -> "Held":
        return Held(abs(self.array))


BACKENDS[Held] = lambda op, *arguments: Held(apply(op, *[bare(argument) for argument in arguments]))


class GivenParameters(Parameters):
    """Weights that are given as arrays or tensors."""

    def __init__(self, arguments: Mapping[str, Held], weights: Mapping[str, Value]) -> None:
        super().__init__(arguments)
        self._weights = weights

    def vector(self, name: str, init: Start = 0.0, size: Width = HIDDEN) -> Held:
        return Held(self._weights[name])

    def product(self, name: str, operand: Held, size: Width, init: Start | None) -> Held:
        return Held(operand.array @ self._weights[name].T)
