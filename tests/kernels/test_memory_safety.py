"""Every buffer ends at a page that cannot be touched, follows guard values, and starts out as NaN."""

import ctypes
import math
import mmap
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import recurra
from recurra.errors import InputError
from recurra.kernels import memory
from recurra.testing import run_plain

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs mprotect")
GUARD = 12345.0


class Fences:
    def __init__(self):
        self.guards = []

    def empty(self, *shape, on_line=False):
        floats = math.prod(shape)
        pages = (floats * 4 + 256) // mmap.PAGESIZE + 1
        region = np.frombuffer(mmap.mmap(-1, (pages + 1) * mmap.PAGESIZE), np.float32)
        end = pages * mmap.PAGESIZE // 4
        assert (
            ctypes.CDLL(None).mprotect(ctypes.c_void_p(region.ctypes.data + end * 4), mmap.PAGESIZE, 0) == 0
        )
        region[: end - floats], region[end - floats : end] = GUARD, np.nan
        self.guards.append(region[: end - floats])
        return region[end - floats : end].reshape(shape)

    def holding(self, values):
        array = self.empty(*values.shape)
        array[...] = values
        return array


def rearranged(array, how):
    if how == "read-only":
        array.flags.writeable = False
    elif how == "misaligned":
        return np.frombuffer(b"." + array.tobytes(), np.float32, offset=1).reshape(array.shape)
    elif how == "strided":
        return np.repeat(array[::-1], 2, axis=2)[::-1, :, ::2]
    elif how == "fortran":
        return np.asfortranarray(array)
    elif how != "as it is":
        return array.astype(how)
    return array


@settings(max_examples=120)
@given(
    cell=st.sampled_from(["elman", "gru", "lstm", "lstm-layernorm", "jordan"]),
    sizes=st.tuples(st.integers(0, 14), st.integers(0, 24), st.integers(1, 35), st.integers(3, 70)),
    layers=st.integers(1, 2),
    both=st.booleans(),
    ragged=st.booleans(),
    threads=st.sampled_from([1, 2, 5]),
    how=st.sampled_from(
        ["as it is", "read-only", "misaligned", "strided", "fortran", ">f4", "f2", "f8", "i1", "?"]
    ),
)
def test_kernels_stay_inside_their_buffers(cell, sizes, layers, both, ragged, threads, how):
    batch, time, inputs, hidden = sizes
    random, fences = np.random.default_rng(0), Fences()
    lengths = random.integers(0, time + 1, batch) if ragged else None
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(memory, "empty", fences.empty)
        patch.setattr(memory, "aligned", fences.empty)
        patch.setattr("recurra.nn.architecture.Architecture.new_states", _fenced_states(fences))
        patch.setattr("recurra.kernels.threads._chosen", threads)
        patch.setattr("recurra.kernels.threads._LEAST_WORK_PER_PART", 1)
        layer = recurra.Recurrent(
            cell, inputs, hidden, layers, both, **({"outputs": 5} if cell == "jordan" else {})
        )
        x = rearranged(fences.holding(random.standard_normal((batch, time, inputs))), how)
        y, state = layer(x, lengths)
        trained_y, _, backward = layer.forward(x, lengths, state)
        gradients = backward(fences.holding(y), state)
        traced = layer.trace(x, lengths)["out"]
    assert all((guard == GUARD).all() for guard in fences.guards)
    np.testing.assert_allclose(traced, y, atol=1e-3)
    np.testing.assert_allclose(y, run_plain(layer, x, lengths).y, atol=2e-2 if "norm" in cell else 1e-4)
    for result in (trained_y, gradients.x, gradients.weights.flat, *gradients.state.values()):
        assert np.isfinite(result).all()


def _fenced_states(fences):
    return lambda self, batch: fences.empty(self.slots * batch * sum(self.state_widths.values()))


@given(
    st.lists(st.integers(-(2**70), 2**70) | st.floats() | st.none() | st.lists(st.integers(0, 4)), max_size=4)
)
def test_impossible_lengths_are_refused(lengths):
    layer, x = recurra.Recurrent("elman", 2, 3), np.ones((2, 4, 2))
    if len(lengths) == 2 and all(type(length) is int and 0 <= length <= 4 for length in lengths):
        assert layer(x, lengths)[0].any(axis=2).sum(axis=1).tolist() == lengths
    else:
        with pytest.raises(InputError, match="lengths"):
            layer(x, lengths)


def test_address_is_numpys_own():
    array = np.ones((4, 6), np.float32)[1:, 2:]
    assert memory.address(array) == array.ctypes.data
    assert memory.empty(3, 5, on_line=True).ctypes.data % 64 == memory.empty(300, 500).ctypes.data % 64 == 0
