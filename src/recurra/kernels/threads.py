"""How many threads kernels use, and the one pool that runs them."""

import ctypes
import functools
import math
import operator
import os
import sys
import threading
from collections.abc import Callable
from contextvars import ContextVar
from pathlib import Path
from typing import NamedTuple

import numpy as np

from recurra.errors import InputError
from recurra.kernels import scheduler
from recurra.kernels.memory import IntArray, address
from recurra.limits import MAX_THREADS

# A part with fewer multiply-adds than this (some microseconds) is not worth handing to another thread.
_LEAST_WORK_PER_PART = 600_000


class Team(NamedTuple):
    """Threads lent by a host library: how many, and the address of its `GOMP_parallel` (0 if it has none)."""

    threads: int
    gomp_parallel: int


# While this is set, kernels follow the host's thread count and run on its threads.
borrowed_team: ContextVar[Team | None] = ContextVar("borrowed_team", default=None)
_chosen: int | None = None


def _usable_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    # A container's CPU quota, under control groups of version 2 and of version 1.
    for files in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):
        try:
            quota, period = map(int, " ".join(Path("/sys/fs/cgroup", f).read_text() for f in files).split())
        except (OSError, ValueError):
            continue
        if quota > 0:
            cores = min(cores, math.ceil(quota / period))
    return min(cores, MAX_THREADS)


@functools.cache
def _default_threads() -> int:
    setting = os.environ.get("RECURRA_THREADS")
    if not setting:
        return _usable_cores()
    if not setting.isdecimal() or not 1 <= int(setting) <= MAX_THREADS:
        raise InputError(f"RECURRA_THREADS must be a number from 1 to {MAX_THREADS}, not {setting!r}")
    return int(setting)


def get_threads() -> int:
    """The threads that a call may use: by default, the cores that this process may really use."""
    team = borrowed_team.get()
    return team.threads if team else _chosen or _default_threads()


def set_threads(count: int | None) -> None:
    """Use `count` threads from now on; None restores the default."""
    global _chosen
    if count is not None and not (hasattr(count, "__index__") and 1 <= count <= MAX_THREADS):
        raise InputError(f"the thread count must be a whole number from 1 to {MAX_THREADS}, not {count!r}")
    _chosen = None if count is None else operator.index(count)


def parts_for(multiply_adds: int) -> int:
    """How many parts to split that much work into."""
    parts = multiply_adds // _LEAST_WORK_PER_PART
    return min(get_threads(), parts) if parts > 1 else 1


def _function_address(function: object) -> int:
    return ctypes.cast(function, ctypes.c_void_p).value or 0  # type: ignore[arg-type]


class _Pool:
    def __init__(self) -> None:
        python = ctypes.pythonapi
        words = scheduler.WORKERS + MAX_THREADS * scheduler.WORKER_WORDS
        # Never freed, like the workers that read it.
        self.board = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.c_size_t, ctypes.c_size_t)(
            ("PyMem_RawCalloc", python)
        )(words, 8)
        self._words = (ctypes.c_int64 * words).from_address(self.board)
        if sys.platform == "win32":
            self._words[scheduler.YIELD] = _function_address(ctypes.windll.kernel32.SwitchToThread)
        else:
            self._words[scheduler.YIELD] = _function_address(ctypes.CDLL(None).sched_yield)
        self._words[scheduler.ACQUIRE] = _function_address(python.PyThread_acquire_lock)
        self._words[scheduler.RELEASE] = _function_address(python.PyThread_release_lock)
        self._hiring = threading.Lock()
        self._workers = 0
        self._teams: dict[tuple[int, int], IntArray] = {}

    def _hire(self, workers: int) -> None:
        serve = scheduler.serve.for_python(ctypes.c_void_p, ctypes.c_void_p)
        new_lock = ctypes.PYFUNCTYPE(ctypes.c_void_p)(("PyThread_allocate_lock", ctypes.pythonapi))
        with self._hiring:
            while self._workers < workers:
                worker = scheduler.WORKERS + self._workers * scheduler.WORKER_WORDS
                self._words[worker + scheduler.LOCK] = lock = new_lock()
                ctypes.pythonapi.PyThread_acquire_lock(ctypes.c_void_p(lock), 1)
                arguments = (self.board, self.board + 8 * worker)
                threading.Thread(target=serve, args=arguments, name="recurra", daemon=True).start()
                self._workers += 1

    def team(self, threads: int, gomp_parallel: int) -> IntArray:
        if (threads, gomp_parallel) not in self._teams:
            if not gomp_parallel:
                self._hire(threads - 1)
            self._teams.setdefault((threads, gomp_parallel), np.array([threads, self.board, gomp_parallel]))
        return self._teams[threads, gomp_parallel]


_pool = functools.cache(_Pool)
if sys.platform != "win32":
    os.register_at_fork(after_in_child=_pool.cache_clear)  # a child has none of its parent's threads


@functools.cache
def alone() -> Callable[[bytes], None]:
    """The function that runs a job on the calling thread."""
    return scheduler.run_alone.for_python(ctypes.c_char_p)


@functools.cache
def _on_team() -> Callable[[bytes, int], None]:
    return scheduler.run_on_team.for_python(ctypes.c_char_p, ctypes.c_void_p)


def team_of(threads: int) -> IntArray:
    """The words that `scheduler.run_on_team` needs to run on that many threads."""
    borrowed = borrowed_team.get()
    # OpenMP makes its threads anew whenever a team's size changes, so a borrowed team is always whole.
    return _pool().team(*borrowed) if borrowed and borrowed.gomp_parallel else _pool().team(threads, 0)


def run_job(job: bytes, most_threads: int) -> None:
    """Run a job that is laid out as `scheduler` describes."""
    threads = min(most_threads, get_threads()) if most_threads > 1 else 1
    if threads == 1:
        alone()(job)
    else:
        _on_team()(job, address(team_of(threads)))
