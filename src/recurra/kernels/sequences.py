"""Which rows of a 2-D array make up each sequence of a batch, and how a kernel walks them."""

import functools
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from numpy.typing import ArrayLike

from recurra.errors import InputError
from recurra.kernels.control import Variable, loop, loop_while
from recurra.kernels.memory import IntArray
from recurra.kernels.values import Operand, Pointer, Value, at_least, constant, select


def _checked_lengths(lengths: ArrayLike, count: int | None = None, longest: int = 2**40) -> IntArray:
    try:
        array = np.asarray(lengths)
    except ValueError as error:
        raise InputError("lengths must be a flat list of whole numbers") from error
    if array.ndim != 1 or count not in (None, len(array)):
        raise InputError(
            f"lengths must hold one number for each of {count} sequences, not shape {array.shape}"
        )
    if len(array) and array.dtype.kind not in "iu":
        raise InputError(f"lengths must be whole numbers, not {array.dtype}")
    checked = array.astype(np.int64)
    if len(array) and checked.view(np.uint64).max() > longest:  # unsigned, a negative length is huge
        wrong = np.flatnonzero((array < 0) | (array > longest))[0]
        raise InputError(f"lengths[{wrong}] is {array[wrong]}, but must be from 0 to {longest}")
    return checked


class Sequences:
    """Step t of sequence s is row `first[s] + step_rows[t]`. Make one with a class method, which checks it.

    `rows` is the array's row count, `steps` the sum of `lengths`, and `table` all of this as `Walk` reads it.
    """

    def __init__(
        self, lengths: IntArray, first: IntArray, step_rows: IntArray, rows: int, padded: bool
    ) -> None:
        order = (-lengths).argsort(kind="stable")
        self.lengths, self.count, self.rows = lengths, len(lengths), rows
        self._sorted_lengths = lengths[order]
        self.steps = int(lengths.sum())
        self.longest = int(self._sorted_lengths[0]) if self.count else 0
        header = [self.count, len(step_rows) if padded else 0]
        self.table = np.concatenate([header, order, self._sorted_lengths, first[order], step_rows])

    @functools.cached_property
    def edges(self) -> IntArray:
        """Where each sequence starts once they are joined, and where the last one ends."""
        return np.concatenate([[0], self.lengths.cumsum()])

    @classmethod
    def padded(
        cls, batch: int, time: int, lengths: ArrayLike | None = None, time_major: bool = False
    ) -> "Sequences":
        """The rows of a [batch, time] array, or of a [time, batch] one. Outputs are zero past each length."""
        if lengths is None:
            return _whole(batch, time, time_major)
        first, step_rows = np.arange(batch), np.arange(time)
        strided = (first, step_rows * batch) if time_major else (first * time, step_rows)
        return cls(_checked_lengths(lengths, batch, time), *strided, batch * time, padded=True)

    @classmethod
    def joined(cls, lengths: ArrayLike) -> "Sequences":
        """Sequences that follow one another, without padding."""
        checked = _checked_lengths(lengths)
        step_rows = np.arange(checked.max(initial=0))
        return cls(checked, checked.cumsum() - checked, step_rows, int(checked.sum()), padded=False)

    @classmethod
    def packed(cls, batch_sizes: ArrayLike) -> "Sequences":
        """All first steps, then all second steps and so on, longest sequence first, as PyTorch packs them."""
        sizes = _checked_lengths(batch_sizes)
        if (np.diff(sizes) > 0).any():
            raise InputError("a packed batch's sizes must not grow from one step to the next")
        first = np.arange(sizes.max(initial=0))
        lengths = np.searchsorted(-sizes, -first)
        return cls(lengths, first, sizes.cumsum() - sizes, int(sizes.sum()), padded=False)

    def largest_group(self, groups: int) -> tuple[int, int]:
        """The most sequences and steps in any group, when they are dealt out in turn, longest first."""
        members = -(-self.count // groups)
        if self.steps == self.count * self.longest:
            return members, members * self.longest
        return members, int(self._sorted_lengths[::groups].sum())


@functools.lru_cache(maxsize=16)
def _whole(batch: int, time: int, time_major: bool) -> Sequences:
    return Sequences.padded(batch, time, np.full(batch, time), time_major)


class Walk:
    """Generated code's view of one group of a `Sequences` table, in one direction.

    Its members are numbered longest first, so those still running at any step are the first few. `offsets`
    needs room for the longest length + 2.
    """

    def __init__(self, table: Pointer, group: Value, groups: Value, reverse: Value, offsets: Pointer) -> None:
        count, self._padded_length = table[0], table[1]
        self._indices, self._lengths, self._first = (table + 2 + count * n + group for n in range(3))
        self._step_rows, self._groups, self._reverse = table + 2 + count * 3, groups, reverse
        self.members = (count - group + groups - 1) // groups
        self.steps = select(self.members > 0, table[select(self.members > 0, 2 + count + group, 0)], 0)

        # offsets[t] is the packed row of step t's first member.
        self.offsets, running = offsets, Variable(self.members)
        offsets[0] = 0
        with loop(self.steps) as step:
            with loop_while(lambda: self._length(running.value - 1) <= step):
                running.value -= 1
            offsets[step + 1] = offsets[step] + running.value
        offsets[self.steps + 1] = offsets[self.steps]

    def _length(self, member: Value) -> Value:
        return self._lengths[member * self._groups]

    def index(self, member: Value) -> Value:
        """The member's position in the caller's batch."""
        return self._indices[member * self._groups]

    def running(self, step: Operand) -> Value:
        return self.offsets[step + 1] - self.offsets[step]

    def ending(self, step: Value) -> tuple[Value, Value]:
        """The range of members whose length is `step`."""
        return self.running(step), select(step > 0, self.running(at_least(step - 1, 0)), self.members)

    @contextmanager
    def rows(self, start: Value, stop: Value) -> Iterator[tuple[Value, Value]]:
        """Loop over these steps' rows; yields (packed row counted from `start`'s, the caller's row)."""
        origin = self.offsets[start]
        with loop(start, stop) as step:
            packed = self.offsets[step] - origin
            with loop(self.running(step)) as member:
                position = select(self._reverse, self._length(member) - 1 - step, step)
                yield packed + member, self._first[member * self._groups] + self._step_rows[position]

    @contextmanager
    def padding(self) -> Iterator[Value]:
        """Loop over the caller's rows that lie past a member's length."""
        with loop(self.members) as member, loop(self._length(member), self._padded_length) as position:
            yield self._first[member * self._groups] + self._step_rows[position]

    @contextmanager
    def chunks(self, most_rows: Value, backward: bool) -> Iterator[tuple[Value, Value]]:
        """Loop over runs of steps (start, stop) that fit in `most_rows`, which is at least `members`."""
        edge, last = Variable(self.steps if backward else 0), constant(0) if backward else self.steps

        def fits_another_step() -> Value:
            if backward:
                return self.offsets[begun] - self.offsets[at_least(edge.value - 1, 0)] <= most_rows
            return self.offsets[edge.value + 1] - self.offsets[begun] <= most_rows

        with loop_while(lambda: edge.value != last):
            begun = edge.value
            with loop_while(lambda: (edge.value != last) & fits_another_step()):
                edge.value += -1 if backward else 1
            yield (edge.value, begun) if backward else (begun, edge.value)
