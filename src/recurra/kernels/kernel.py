"""Native functions that Python calls with arrays, alone or split over the thread pool.

    @kernel
    def scale(values: Floats, rows: Int, width: Int, factor: Float, part: Part) -> None:
        with loop(*part.share(rows)) as row:
            for span in spans(width):
                span.store(values + row * width, span.load(values + row * width) * factor)

    scale(array, *array.shape, 0.5, parts=parts_for(array.size))

A call checks each array's dtype and that it is contiguous. Sizes and indices are the caller's to check.
"""

import struct
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from recurra.kernels.jit import Routine
from recurra.kernels.memory import address
from recurra.kernels.threads import run_job
from recurra.kernels.values import F32, F64, I32, I64, Int, Ints, Operand, Pointer, Value, at_most, constant

_DTYPES = {F32: np.float32, F64: np.float64, I32: np.int32, I64: np.int64}
_END_OF_JOB = bytes(8)


@dataclass(frozen=True)
class Part:
    """Which of a kernel's parallel parts this is. A parameter of this type takes no argument."""

    index: Value
    count: Value

    def share(self, total: Operand, grain: int = 1) -> tuple[Value, Value]:
        """This part's (start, stop) among `total` items, cut at multiples of `grain`."""
        grains = (constant(total) + (grain - 1)) // grain
        start, stop = (at_most(grains * (self.index + n) // self.count * grain, total) for n in (0, 1))
        return start, stop


class Phase(NamedTuple):
    """A kernel call that is ready to run. It keeps its arrays alive."""

    record: bytes
    # How many threads its parts are worth; 0 if it runs alone and hands work to the pool itself.
    threads: int
    arguments: tuple[Any, ...]


class Kernel(Routine):
    def __init__(self, emit: Callable[..., None], variant: str = "") -> None:
        super().__init__(emit, variant)
        kinds = list(self.parameters.values())
        passed = [kind for kind in kinds if kind is not Part]
        self._arrays = [
            (position, np.dtype(_DTYPES[kind.__metadata__[0]]))
            for position, kind in enumerate(passed)
            if kind.__origin__ is Pointer
        ]
        codes = ["d" if kind.__origin__ is Value and kind.__metadata__[0] == F32 else "q" for kind in passed]
        self._pack = struct.Struct("qqq" + "".join(codes)).pack

        def entry(words: Ints, index: Int, count: Int) -> None:
            arguments: list[Any] = [_unpack(kind, words[position]) for position, kind in enumerate(passed)]
            if Part in kinds:
                arguments.insert(kinds.index(Part), Part(index, count))
            emit(*arguments)

        self.parameters, self._body = {"words": Ints, "index": Int, "count": Int}, entry
        self._entry = 0

    def _record(self, arguments: tuple[Any, ...], parts: int) -> bytes:
        """A pointer's argument is an array, None for a null pointer, or an address."""
        self._entry = self._entry or self.address
        words = list(arguments)
        for position, dtype in self._arrays:
            array = words[position]
            if isinstance(array, np.ndarray) and array.dtype == dtype and array.flags.c_contiguous:
                words[position] = address(array)
            elif array is None:
                words[position] = 0
            elif type(array) is not int:
                raise TypeError(f"argument {position} of {self.name} must be a contiguous {dtype} array")
        return self._pack(self._entry, parts, len(words), *words)

    def phase(self, *arguments: Any, parts: int = 1, threads: int | None = None) -> Phase:
        return Phase(self._record(arguments, parts), parts if threads is None else threads, arguments)

    def __call__(self, *arguments: Any, parts: int = 1) -> None:
        """Run the kernel now."""
        run_job(self._record(arguments, parts) + _END_OF_JOB, parts)


def _unpack(kind: Any, word: Value) -> Value | Pointer:
    element = kind.__metadata__[0]
    if kind.__origin__ is Pointer:
        return Pointer.at(word, element)
    return word.bits_as(F64).to(F32) if element == F32 else word


def kernel(emit: Callable[..., None]) -> Kernel:
    """Decorator; see the module's example."""
    return Kernel(emit)


def job_of(*phases: Phase) -> bytes:
    return b"".join([phase.record for phase in phases]) + _END_OF_JOB


def run(*phases: Phase) -> None:
    """Run the phases one after another: in one native call, unless one needs the pool to itself."""
    if len(phases) > 1:
        records, threads, _ = zip(*phases, strict=False)
        if 0 not in threads:
            run_job(b"".join(records) + _END_OF_JOB, max(threads))
            return
    for phase in phases:
        run_job(phase.record + _END_OF_JOB, phase.threads)
