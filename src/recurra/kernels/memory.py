"""Array addresses, and large buffers that are recycled.

Fresh pages from the operating system cost more than the arithmetic that a kernel does on them.
"""

import ctypes
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float32]
IntArray = NDArray[np.int64]

_FLOAT32 = np.dtype(np.float32)
_SMALL_FLOATS = 16_384
_MOST_SPARE_FLOATS = 128 * 2**20

_DATA_FIELD = object.__basicsize__
_read_word = ctypes.c_size_t.from_address


def address(array: NDArray[Any]) -> int:
    """`array.ctypes.data` at a tenth of the cost: in NumPy's C ABI the pointer follows the object header."""
    return _read_word(id(array) + _DATA_FIELD).value


def aligned(floats: int) -> Array:
    """Uninitialised floats that start on a cache line."""
    block = np.empty(floats + 15, _FLOAT32)
    start = -address(block) % 64 // 4
    return block[start : start + floats]


class _Spares:
    """Unused buffers, oldest first. Each step is atomic, so threads and finalisers need no lock."""

    def __init__(self) -> None:
        self._buffers: dict[int, Array] = {}

    def take(self, floats: int) -> Array:
        # Rounding to four sizes per doubling lets batches of similar size share buffers.
        grain = 1 << (floats.bit_length() - 3)
        size = -(-floats // grain) * grain
        for key, buffer in reversed(self._buffers.copy().items()):
            if len(buffer) == size and self._buffers.pop(key, None) is not None:
                return buffer
        return aligned(size)

    def give_back(self, buffer: Array) -> None:
        self._buffers[id(buffer)] = buffer
        kept = self._buffers.copy()
        if len(kept) > 64 or sum(map(len, kept.values())) > _MOST_SPARE_FLOATS:
            floats = 0
            for age, (key, spare) in enumerate(reversed(kept.items())):
                floats += len(spare)
                if age >= 48 or floats > _MOST_SPARE_FLOATS:
                    self._buffers.pop(key, None)


class _Lease:
    """Owns a buffer while any view of it lives, then hands it back."""

    _spares = _Spares()

    def __init__(self, floats: int, shape: tuple[int, ...]) -> None:
        self._buffer = buffer = self._spares.take(floats)
        self.__array_interface__ = {
            "shape": shape,
            "typestr": "<f4",
            "data": (address(buffer), False),
            "version": 3,
        }

    def __del__(self) -> None:
        if hasattr(self, "_buffer"):  # not when the allocation failed
            self._spares.give_back(self._buffer)


def empty(*shape: int, on_line: bool = False) -> Array:
    """As `np.empty` in float32. Large ones are recycled and start on a cache line, as any does `on_line`."""
    floats = math.prod(shape)
    if floats >= _SMALL_FLOATS:
        return np.asarray(_Lease(floats, shape))
    return aligned(floats).reshape(shape) if on_line else np.empty(shape, _FLOAT32)
