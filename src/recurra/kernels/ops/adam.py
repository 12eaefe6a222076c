"""The phases of one AdamW step: sum the squared gradients, find the clipping factor, update.

A parameter is a record of addresses (`Record`) and a few numbers (`Rates`). The dense parameters share one
table of each, so that they cost one phase together.
"""

import math
import operator
from enum import IntEnum

from recurra.kernels import maths
from recurra.kernels.control import Variable, branch, loop, spans, when
from recurra.kernels.kernel import Part, kernel
from recurra.kernels.target import LANES
from recurra.kernels.values import (
    F32,
    F64,
    Doubles,
    Float,
    Floats,
    Int,
    Ints,
    Pointer,
    Value,
    at_most,
    constant,
    select,
    splat,
)

# AVERAGE is 0 without averaging. SIZE counts the floats of a dense parameter, or of one row of a table.
Record = IntEnum("Record", "VALUE GRADIENT MEAN SQUARE AVERAGE SIZE", start=0)
# The step size and epsilon include Adam's bias correction. SHRINK is 1 - lr * weight decay. HISTORY is the
# logarithm of the share that the old average keeps.
Rates = IntEnum("Rates", "STEP EPSILON SHRINK BETA1 BETA2 HISTORY", start=0)
# What `find_clipping` writes, and where the parts' sums of squares begin.
NORM, FACTOR, SUMS = 0, 1, 2


def _add_squares(total: Variable, values: Pointer, size: Value) -> None:
    # In float64, so that a gradient that is huge but finite is clipped instead of overflowing.
    for span in spans(size):
        value = span.load(values).to(F64)
        total.value += value * value


def _update(
    record: Pointer,
    rates: Pointer,
    factor: Value,
    start: Value,
    gradient: Pointer,
    size: Value,
    history: Value,
) -> None:
    value, mean, square, average = (
        Pointer.at(record[field]) + start
        for field in (Record.VALUE, Record.MEAN, Record.SQUARE, Record.AVERAGE)
    )
    step, epsilon, shrink, beta1, beta2 = (rates[field].to(F32) for field in range(Rates.HISTORY))
    new1, new2 = ((1.0 - rates[field]).to(F32) for field in (Rates.BETA1, Rates.BETA2))
    averaging, kept = record[Record.AVERAGE] != 0, maths.exp(history.to(F32))
    for span in spans(size):
        old, clipped = span.load(value), span.load(gradient) * factor
        first = beta1 * span.load(mean) + new1 * clipped
        second = beta2 * span.load(square) + new2 * clipped * clipped
        span.store(mean, first)
        span.store(square, second)
        span.store(value, old * shrink - step * first / (maths.sqrt(second) + epsilon))
        # A value enters the average as it is replaced, weighted by all the steps that it stood for.
        with when(averaging):
            span.store(average, old + (span.load(average) - old) * kept)


@kernel
def square_dense(records: Ints, count: Int, sums: Doubles, part: Part) -> None:
    total = Variable(splat(constant(0, F64)))
    with loop(count) as index:
        record = records + index * len(Record)
        start, stop = part.share(record[Record.SIZE], LANES)
        _add_squares(total, Pointer.at(record[Record.GRADIENT]) + start, stop - start)
    sums[SUMS + part.index] += maths.across_lanes(operator.add, total.value)


@kernel
def merge_rows(
    record: Ints,
    rows: Ints,
    count: Int,
    values: Floats,
    sources: Ints,
    first_entry: Ints,
    sums: Doubles,
    part: Part,
) -> None:
    """Add up each row's entries in the place of its first. Between steps, `first_entry` is all -1."""
    merged, width = Pointer.at(record[Record.GRADIENT]), record[Record.SIZE]
    with loop(count) as entry, when(_owns(part, rows[entry])):
        row, source = rows[entry], Variable(entry)
        with when(sources.address != 0):
            source.value = sources[entry]
        given = values + source.value * width
        with branch(first_entry[row] < 0) as (new, repeated):
            with new:
                first_entry[row] = entry
                for span in spans(width):
                    span.store(merged + entry * width, span.load(given))
            with repeated:
                summed = merged + first_entry[row] * width
                for span in spans(width):
                    span.store(summed, span.load(summed) + span.load(given))
    total = Variable(splat(constant(0, F64)))
    with loop(count) as entry, when(_owns(part, rows[entry])), when(first_entry[rows[entry]] == entry):
        _add_squares(total, merged + entry * width, width)
    sums[SUMS + part.index] += maths.across_lanes(operator.add, total.value)


def _owns(part: Part, row: Value) -> Value:
    # Rows are dealt out eight at a time, since eight rows' marks share a cache line.
    return (row >> 3) % part.count == part.index


@kernel
def find_clipping(sums: Doubles, parts: Int, limit: Float) -> None:
    """The factor is -1 if the norm is not finite: the updates then leave everything as it is."""
    total = Variable(constant(0, F64))
    with loop(parts) as index:
        total.value += sums[SUMS + index]
    sums[NORM] = norm = maths.sqrt(total.value)
    sums[FACTOR] = select(norm < math.inf, at_most(constant(1, F64), limit.to(F64) / norm), -1.0)


@kernel
def update_dense(records: Ints, all_rates: Doubles, count: Int, sums: Doubles, part: Part) -> None:
    factor = sums[FACTOR].to(F32)
    with when(factor >= 0.0), loop(count) as index:
        record, rates = records + index * len(Record), all_rates + index * len(Rates)
        start, stop = part.share(record[Record.SIZE], LANES)
        gradient = Pointer.at(record[Record.GRADIENT]) + start
        _update(record, rates, factor, start, gradient, stop - start, rates[Rates.HISTORY])


@kernel
def update_rows(
    record: Ints,
    rates: Doubles,
    rows: Ints,
    count: Int,
    first_entry: Ints,
    marks: Doubles,
    sums: Doubles,
    part: Part,
) -> None:
    """Here HISTORY counts from the first step, and `marks` holds what it was at each row's last update."""
    factor, merged, width = sums[FACTOR].to(F32), Pointer.at(record[Record.GRADIENT]), record[Record.SIZE]
    with loop(count) as entry, when(_owns(part, rows[entry])), when(first_entry[rows[entry]] == entry):
        row, history = rows[entry], rates[Rates.HISTORY]
        first_entry[row] = -1
        with when(factor >= 0.0):
            _update(record, rates, factor, row * width, merged + entry * width, width, history - marks[row])
            marks[row] = history
