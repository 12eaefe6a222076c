"""The mean or maximum of each run of rows, and their gradients. An empty run gives zeros."""

import math

from recurra.kernels.control import Variable, loop, spans
from recurra.kernels.kernel import Part, kernel
from recurra.kernels.values import F32, I32, Floats, Int, Int32s, Ints, at_least, constant, select, splat


@kernel
def mean_of_runs(rows: Floats, width: Int, edges: Ints, runs: Int, out: Floats, part: Part) -> None:
    with loop(*part.share(runs)) as run:
        start, stop = edges[run], edges[run + 1]
        for span in spans(width):
            total = Variable(splat(0.0))
            with loop(start, stop) as row:
                total.value += span.load(rows + row * width)
            span.store(out + run * width, total.value / at_least(stop - start, 1).to(F32))


@kernel
def spread_mean(gradient: Floats, width: Int, edges: Ints, runs: Int, out: Floats, part: Part) -> None:
    with loop(*part.share(runs)) as run:
        start, stop = edges[run], edges[run + 1]
        share = 1.0 / (stop - start).to(F32)
        with loop(start, stop) as row:
            for span in spans(width):
                span.store(out + row * width, span.load(gradient + run * width) * share)


@kernel
def max_of_runs(
    rows: Floats, width: Int, edges: Ints, runs: Int, out: Floats, winners: Int32s, part: Part
) -> None:
    with loop(*part.share(runs)) as run:
        start, stop = edges[run], edges[run + 1]
        for span in spans(width):
            best, winner = Variable(splat(-math.inf)), Variable(splat(constant(0, I32)))
            with loop(start, stop) as row:
                value = span.load(rows + row * width)
                wins = (value > best.value) | (value != value)
                best.value = select(wins, value, best.value)
                winner.value = select(wins, (row - start).to(I32), winner.value)
            span.store(out + run * width, select(stop > start, best.value, 0.0))
            span.store(winners + run * width, winner.value)


@kernel
def spread_max(
    gradient: Floats, width: Int, edges: Ints, runs: Int, out: Floats, winners: Int32s, part: Part
) -> None:
    with loop(*part.share(runs)) as run:
        start = edges[run]
        with loop(start, edges[run + 1]) as row:
            for span in spans(width):
                won = span.load(winners + run * width) == (row - start).to(I32)
                span.store(out + row * width, select(won, span.load(gradient + run * width), 0.0))
