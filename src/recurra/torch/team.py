"""PyTorch's threads, for the kernels to borrow. Two pools would spin against each other."""

import ctypes
import functools
import os
import sys

import torch

from recurra.kernels.threads import Team
from recurra.limits import MAX_THREADS


def _find_gomp_parallel() -> int:
    """Looking through PyTorch's own library finds the OpenMP that it uses, even if others are loaded."""
    function = getattr(ctypes.CDLL(torch._C.__file__), "GOMP_parallel", None)
    return ctypes.cast(function, ctypes.c_void_p).value or 0 if function else 0


_gomp_parallel = _find_gomp_parallel()


@functools.cache
def _team(threads: int) -> Team:
    return Team(min(threads, MAX_THREADS), _gomp_parallel)


def torch_team() -> Team:
    return _team(torch.get_num_threads())


def _use_own_pool() -> None:
    """GNU OpenMP waits for ever in a forked child, on threads that were not copied."""
    global _gomp_parallel
    _gomp_parallel = 0
    _team.cache_clear()


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_use_own_pool)
