"""Timing contenders side by side, and the rows of the results table."""

import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass

# Idle OpenMP, OpenBLAS and ONNX Runtime threads spin for a while, which would slow whoever runs next.
PAUSE = 0.12


@dataclass
class Contender:
    """`run` is timed. `before` runs untimed ahead of each call, and `set_up` ahead of each round."""

    name: str
    run: Callable
    before: Callable = lambda: None
    set_up: Callable = lambda: None


@dataclass
class Row:
    group: str
    case: str
    # Each contender's cost, in seconds or bytes; ours comes first.
    costs: dict
    flops: float = 0
    unit: str = "s"

    @property
    def ours(self):
        return next(iter(self.costs.values()))

    @property
    def fastest_peer(self):
        return min(list(self.costs)[1:], key=self.costs.get, default=None)

    @property
    def ratio(self):
        return self.costs[self.fastest_peer] / self.ours if self.fastest_peer else None


def _round(contender, seconds, least):
    time.sleep(PAUSE)
    contender.set_up()
    times, end = [], time.perf_counter() + seconds
    while len(times) <= least or time.perf_counter() < end:
        contender.before()
        start = time.perf_counter()
        contender.run()
        times.append(time.perf_counter() - start)
    return statistics.median(times[1:])  # the first call wakes the threads


def race(contenders, rounds=3, seconds=0.12, least=3):
    """Each name's best median over interleaved rounds. Contenders of one name are a library's settings."""
    best = {}
    for number in range(rounds):
        results = [(contender, _round(contender, seconds, least)) for contender in contenders]
        for contender, median in results:
            best[contender.name] = min(median, best.get(contender.name, median))
        if number == 0:  # a setting far behind its own library's best is not worth more rounds
            contenders = [contender for contender, median in results if median < 1.5 * best[contender.name]]
    return best


def show(cost, unit="s"):
    scales = {"s": {"s": 1, "ms": 1e-3, "µs": 1e-6}, "B": {"GB": 1e9, "MB": 1e6}}[unit]
    name = next((name for name, scale in scales.items() if cost >= 0.9995 * scale), list(scales)[-1])
    return f"{cost / scales[name]:.3g} {name}"
