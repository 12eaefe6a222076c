"""Loops, branches and variables of the code being generated, so that a kernel reads as the loops it is."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from typing import Any

from llvmlite import ir

from recurra.kernels.target import LANES
from recurra.kernels.values import (
    I64,
    Operand,
    Pointer,
    Value,
    builder,
    constant,
    first_lanes,
    select,
    splat,
)


def local_array(element: ir.Type, count: int = 1) -> Pointer:
    """Uninitialised memory on the function's stack."""
    with builder().goto_entry_block():
        slot = builder().alloca(element, count)
    slot.type = ir.PointerType()
    return Pointer(slot, element)


class Variable:
    """A value that changes inside loops or branches: read and assign `.value`."""

    def __init__(self, initial: Operand) -> None:
        self._initial = constant(initial)
        self._slot = local_array(self._initial.raw.type)
        self.value = self._initial

    @property
    def value(self) -> Value:
        return self._slot[0]

    @value.setter
    def value(self, new: Operand) -> None:
        stored = constant(new, self._initial.element)
        builder().store((splat(stored) if self._initial.lanes else stored).raw, self._slot.raw)


def when(condition: Value) -> AbstractContextManager[Any]:
    """`with when(condition):` is an `if`."""
    block: AbstractContextManager[Any] = builder().if_then(condition.raw)
    return block


def branch(condition: Value) -> AbstractContextManager[Any]:
    """`with branch(condition) as (then, otherwise):` is an `if` with an `else`; enter each in turn."""
    blocks: AbstractContextManager[Any] = builder().if_else(condition.raw)
    return blocks


@contextmanager
def loop_while(condition: Callable[[], Value]) -> Iterator[None]:
    test, body, after = (builder().append_basic_block(name) for name in ("test", "body", "after"))
    builder().branch(test)
    builder().position_at_end(test)
    builder().cbranch(condition().raw, body, after)
    builder().position_at_end(body)
    yield
    builder().branch(test)
    builder().position_at_end(after)


@contextmanager
def loop(start: Operand, stop: Operand | None = None, step: Operand = 1) -> Iterator[Value]:
    """`with loop(...) as i:` counts as `range` does. Only a Python int may be a negative step."""
    index, end = (Variable(0), start) if stop is None else (Variable(constant(start).to(I64)), stop)
    descending = isinstance(step, int) and step < 0
    with loop_while(lambda: index.value > end if descending else index.value < end):
        yield index.value
        index.value += step


@dataclass(frozen=True)
class Span:
    """One vector's worth of a row, from column `start`. Only a row's last, partial span has a mask."""

    start: Value
    mask: Value | None

    def load(self, row: Pointer, fill: float = 0) -> Value:
        return (row + self.start).load(self.mask, fill)

    def store(self, row: Pointer, value: Operand) -> None:
        (row + self.start).store(value, self.mask)

    def inside(self, value: Value, fill: float = 0.0) -> Value:
        """`value`, with `fill` in the lanes past the row's end."""
        return value if self.mask is None else select(self.mask, value, fill)


def spans(width: Operand) -> Iterator[Span]:
    """`for span in spans(width):` covers a row of any width without touching memory past its end.

    The body is emitted twice: in a loop over the whole vectors, then masked for the rest.
    """
    end = constant(width)
    whole = end & -LANES
    with loop(0, whole, LANES) as start:
        yield Span(start, None)
    with when(whole < end):
        yield Span(whole, first_lanes(end - whole))
