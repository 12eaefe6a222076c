"""A linear-chain CRF: the loss and its gradients, the best path, and the probability of a path's spans.

The forward pass keeps logarithms but takes each step's product in scaled probabilities, so a step costs
`tags` exponentials, not `tags * tags`. A sum too small for that to be exact is redone in logarithms. The
backward pass hands each tag's probability back to the tags before it, so it never leaves the range 0 to 1.
"""

import operator
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np
from numpy.typing import NDArray

from recurra.kernels import memory
from recurra.kernels.control import Variable, branch, loop, spans, when
from recurra.kernels.kernel import Part, kernel
from recurra.kernels.maths import across_lanes, exp, log
from recurra.kernels.memory import Array
from recurra.kernels.product import PANEL, multiply, round_up
from recurra.kernels.sequences import Sequences
from recurra.kernels.target import LANES
from recurra.kernels.threads import parts_for
from recurra.kernels.values import (
    F64,
    I32,
    I64,
    Doubles,
    Floats,
    Int,
    Int32s,
    Ints,
    Pointer,
    Value,
    at_least,
    at_most,
    lane_numbers,
    select,
    splat,
)

Tags = NDArray[np.int32]
# The score of what cannot happen. It is finite so that differences of two such scores are not NaN.
FORBIDDEN = -1e30
_LEAST_EXACT_SUM = 1e-25
_NEGLIGIBLE = 1e-12


def _scalar(function: Callable[[Value], Value], x: Value) -> Value:
    return function(splat(x)).lane(0)


class _Chain:
    """Generated code's view of the tables from `prepare`, and of one part's scratch rows."""

    def __init__(self, tables: Pointer, tags: Value, scratch: Pointer, longest: Value) -> None:
        self.tags, self.width = tags, round_up(tags)
        self.leaving, self.entering, self.odds_leaving, self.odds_entering = (
            tables + n * (tags + 2) * self.width for n in range(4)
        )
        self.start, self.end = self.row(self.leaving, tags), self.row(self.leaving, tags + 1)
        # Per step: log alpha with its largest at 0, exp of that, the sums into each tag, and their logs.
        self.alpha, self.odds, self.sums, self.incoming = (
            scratch + n * longest * self.width for n in range(4)
        )

    def row(self, rows: Pointer, index: Value | int) -> Pointer:
        return rows + self.width * index

    def fill(self, row: Pointer, vector_at: Callable[[Value], Value]) -> None:
        with loop(0, self.width, LANES) as at:
            (row + at).store(vector_at(at))

    def fold(
        self, combine: Callable[[Value, Value], Value], first: float, vector_at: Callable[[Value], Value]
    ) -> Value:
        folded = Variable(splat(first))
        with loop(0, self.width, LANES) as at:
            folded.value = combine(folded.value, vector_at(at))
        return across_lanes(combine, folded.value)

    def log_sum(self, left: Pointer, right: Pointer) -> Value:
        """log(sum(exp(left + right)))."""
        top = self.fold(at_least, 4 * FORBIDDEN, _sum_of(left, right))
        return top + _scalar(
            log, self.fold(operator.add, 0.0, lambda at: exp(_sum_of(left, right)(at) - top))
        )

    def best(self, left: Pointer, right: Pointer) -> Value:
        """The first position of the largest of left + right; always a valid tag."""
        top, tag = Variable(splat(4 * FORBIDDEN)), Variable(lane_numbers() * 0)
        with loop(0, self.width, LANES) as at:
            total = _sum_of(left, right)(at)
            tag.value = select(total > top.value, lane_numbers() + at.to(I32), tag.value)
            top.value = at_least(top.value, total)
        last = (self.tags - 1).to(I32)
        winners = select(top.value == across_lanes(at_least, top.value), tag.value, last)
        return at_most(across_lanes(at_most, winners), last).to(I64)

    def observe(self, step: Value, incoming: Pointer, scores: Pointer) -> Value:
        """alpha[step] = incoming + scores[step], less the largest of those, which is returned."""
        alpha = self.row(self.alpha, step)
        for span in spans(self.tags):
            total = span.load(incoming) + span.load(scores + step * self.tags)
            (alpha + span.start).store(span.inside(total, FORBIDDEN))
        top = self.fold(at_least, 4 * FORBIDDEN, lambda at: (alpha + at).load())
        self.fill(alpha, lambda at: at_least((alpha + at).load() - top, FORBIDDEN))
        return top

    def product(self, vector: Pointer, table: Pointer, out: Pointer) -> None:
        multiply(
            1, self.width, self.tags, vector, self.width, 1, table, self.width, PANEL, out, self.width, 0
        )

    def viterbi(self, scores: Pointer, length: Value, path: Pointer) -> None:
        # alpha[t, j] = scores[t, j] + max_i(alpha[t - 1, i] + transition[i, j])
        self.fill(self.incoming, lambda at: (self.start + at).load())
        with loop(length) as step:
            self.observe(step, self.incoming, scores)
            with when(step + 1 < length):
                self.fill(self.incoming, lambda at: self._best_incoming(self.row(self.alpha, step), at))
        # Finding the one predecessor that is needed again is cheaper than keeping them all.
        tag = Variable(self.best(self.row(self.alpha, length - 1), self.end))
        with loop(length - 1, 0, -1) as step:
            path[step] = tag.value.to(I32)
            tag.value = self.best(self.row(self.alpha, step - 1), self.row(self.entering, tag.value))
        path[0] = tag.value.to(I32)

    def _best_incoming(self, alpha: Pointer, at: Value) -> Value:
        # Two maxima run side by side. With an odd count the last meets alpha's padding, which is FORBIDDEN.
        tops = [Variable(splat(4 * FORBIDDEN)) for _ in range(2)]
        with loop(0, self.tags, 2) as tag:
            for n, top in enumerate(tops):
                top.value = at_least(
                    top.value, (self.row(self.leaving, tag + n) + at).load() + alpha[tag + n]
                )
        return at_least(tops[0].value, tops[1].value)

    def forward(self, scores: Pointer, length: Value, marginals: Pointer) -> Value:
        """The log of the sum over all paths, as a double. Also writes the last step's `marginals`."""
        # alpha[t, j] = scores[t, j] + log(sum_i exp(alpha[t - 1, i] + transition[i, j]))
        total = Variable(Value(F64(0)))
        self.fill(self.incoming, lambda at: (self.start + at).load())
        with loop(length) as step:
            total.value += self.observe(step, self.row(self.incoming, step), scores).to(F64)
            with when(step + 1 < length):
                self._advance(step)
        alpha = self.row(self.alpha, length - 1)
        rest = self.log_sum(alpha, self.end)
        self.fill(marginals + (length - 1) * self.width, lambda at: exp(_sum_of(alpha, self.end)(at) - rest))
        return total.value + rest.to(F64)

    def _advance(self, step: Value) -> None:
        alpha, odds = self.row(self.alpha, step), self.row(self.odds, step)
        sums, incoming = self.row(self.sums, step + 1), self.row(self.incoming, step + 1)
        self.fill(odds, lambda at: exp((alpha + at).load()))
        self.product(odds, self.odds_leaving, sums)
        self.fill(incoming, lambda at: log((sums + at).load()))
        with self._inexact(sums) as tag:
            incoming[tag] = self.log_sum(alpha, self.row(self.entering, tag))

    @contextmanager
    def _inexact(self, sums: Pointer) -> Iterator[Value]:
        """Loop over the tags whose sums may have lost terms to underflow. Usually there are none."""
        with when(self.fold(at_most, 1.0, lambda at: (sums + at).load()) < _LEAST_EXACT_SUM):
            with loop(self.tags) as tag, when(sums[tag] < _LEAST_EXACT_SUM):
                yield tag

    def backward(self, length: Value, marginals: Pointer, pairs: Pointer | None = None) -> None:
        """Every step's `marginals`, from the last one's.

        The `length` rows after them get the shares, marginals / sums, from which the pairs' probabilities
        follow. Those of inexact sums are added to `pairs` [to, from] instead.
        """
        # P(y[t - 1] = i) = sum_j P(y[t] = j) * odds[t - 1, i] * exp(transition[i, j]) / sums[t, j]
        with loop(length - 1, 0, -1) as step:
            later, earlier = self.row(marginals, step), self.row(marginals, step - 1)
            sums, odds = self.row(self.sums, step), self.row(self.odds, step - 1)
            shares = self.row(marginals, length + step)
            with loop(0, self.width, LANES) as at:
                total = (sums + at).load()
                (shares + at).store(select(total < _LEAST_EXACT_SUM, 0.0, (later + at).load() / total))
            self.product(shares, self.odds_entering, earlier)
            self.fill(earlier, lambda at: (earlier + at).load() * (odds + at).load())
            with self._inexact(sums) as tag, when(later[tag] > _NEGLIGIBLE):
                before = _sum_of(self.row(self.alpha, step - 1), self.row(self.entering, tag))
                with loop(0, self.width, LANES) as at:
                    joint = exp(before(at) - self.row(self.incoming, step)[tag]) * later[tag]
                    for row in [earlier] if pairs is None else [earlier, self.row(pairs, tag)]:
                        (row + at).store((row + at).load() + joint)
            # Rounding would otherwise add up over a long sentence.
            total = self.fold(operator.add, 0.0, lambda at: (earlier + at).load())
            self.fill(earlier, lambda at: (earlier + at).load() * (1.0 / total))

    def log_chance_before(self, step: Value, earlier: Value, later: Value) -> Value:
        """log P(y[step - 1] = earlier, given that y[step] = later)."""
        joint = self.row(self.alpha, step - 1)[earlier] + self.row(self.leaving, earlier)[later]
        return joint - self.row(self.incoming, step)[later]


def _sum_of(left: Pointer, right: Pointer) -> Callable[[Value], Value]:
    return lambda at: (left + at).load() + (right + at).load()


# A part's scratch holds this many rows for each step: the chain's four, the marginals and the shares.
_ROWS_PER_STEP = 6


def _chain_of(
    tables: Pointer, tags: Value, scratch: Pointer, longest: Value, part: Part
) -> tuple[_Chain, Pointer]:
    floats = longest * round_up(tags)
    own = scratch + part.index * _ROWS_PER_STEP * floats
    return _Chain(tables, tags, own, longest), own + 4 * floats


@contextmanager
def _sentences(table: Pointer, part: Part) -> Iterator[tuple[Value, Value]]:
    """Loop over this part's (first row, length) in a `Sequences.joined` table, leaving out empty ones."""
    count = table[0]
    with loop(part.index, count, part.count) as place:
        length = table[2 + count + place]
        with when(length > 0):
            yield table[2 + 2 * count + place], length


@kernel
def _loss(
    tables: Floats,
    tags: Int,
    table: Ints,
    longest: Int,
    scores: Floats,
    scratch: Floats,
    targets: Int32s,
    d_scores: Floats,
    counts: Floats,
    losses: Doubles,
    part: Part,
) -> None:
    chain, marginals = _chain_of(tables, tags, scratch, longest, part)
    width = chain.width
    # Expected less observed counts: of pairs [to, from], of first and last tags, then pairs still unweighted.
    pairs = chain.row(counts, part.index * (2 * tags + 2))
    firsts, lasts, unweighted = (chain.row(pairs, tags + n) for n in range(3))
    with _sentences(table, part) as (first, length):
        gold, given, out = targets + first, scores + first * tags, d_scores + first * tags
        with branch(gold[0] >= 0) as (labelled, unlabelled):
            with labelled:
                loss = Variable(chain.forward(given, length, marginals))
                chain.backward(length, marginals, pairs)
                with when(length > 1):
                    shares = chain.row(marginals, length + 1)
                    multiply(
                        tags,
                        width,
                        length - 1,
                        shares,
                        1,
                        width,
                        chain.odds,
                        width,
                        PANEL,
                        unweighted,
                        width,
                        1,
                    )
                with loop(length) as step:
                    tag, row = at_least(gold[step].to(I64), 0), chain.row(marginals, step)
                    row[tag] -= 1.0
                    for span in spans(tags):
                        span.store(out + step * tags, span.load(row))
                    loss.value -= given[step * tags + tag].to(F64)
                    with when(step > 0):
                        before = at_least(gold[step - 1].to(I64), 0)
                        chain.row(pairs, tag)[before] -= 1.0
                        loss.value -= chain.row(chain.leaving, before)[tag].to(F64)
                for edge, step, scored in ((firsts, length * 0, chain.start), (lasts, length - 1, chain.end)):
                    chain.fill(edge, _sum_of(edge, chain.row(marginals, step)))
                    loss.value -= scored[at_least(gold[step].to(I64), 0)].to(F64)
                losses[part.index] += loss.value
            with unlabelled:
                for span in spans(length * tags):
                    span.store(out, 0.0)
    with loop(0, tags * width, LANES) as at:
        (pairs + at).store((pairs + at).load() + (unweighted + at).load() * (chain.odds_entering + at).load())


@kernel
def _decode(
    tables: Floats,
    tags: Int,
    table: Ints,
    longest: Int,
    scores: Floats,
    scratch: Floats,
    paths: Int32s,
    inside: Int32s,
    chances: Floats,
    part: Part,
) -> None:
    chain, marginals = _chain_of(tables, tags, scratch, longest, part)
    with _sentences(table, part) as (first, length):
        path, given = paths + first, scores + first * tags
        chain.viterbi(given, length, path)
        with when(chances.address != 0):
            chain.forward(given, length, marginals)
            chain.backward(length, marginals)
            # P(span) = P(its last tag, and no continuation) * product of P(a tag, given the next one)
            within = Variable(0.0)
            with loop(length) as step:
                tag, before = path[step].to(I64), path[at_least(step - 1, 0)].to(I64)
                with branch((step > 0) & (inside[before] == path[step])) as (continues, begins):
                    with continues:
                        within.value += chain.log_chance_before(step, before, tag)
                    with begins:
                        within.value = 0.0
                ends, longer = Variable(chain.row(marginals, step)[tag]), inside[tag].to(I64)
                with when((step + 1 < length) & (longer >= 0)):
                    onward = _scalar(exp, chain.log_chance_before(step + 1, tag, longer))
                    ends.value -= onward * chain.row(marginals, step + 1)[longer]
                chances[first + step] = at_most(at_least(ends.value * _scalar(exp, within.value), 0.0), 1.0)


def prepare(transitions: Array) -> Array:
    """The kernels' tables: the scores [from, to] and [to, from], and their exponentials, with padded rows.

    `transitions` is [tags + 2, tags]: a row for each preceding tag, then the scores of starting and ending.
    """
    tags = transitions.shape[1]
    tables = memory.empty(4, tags + 2, round_up(tags))
    tables[:2] = 0
    tables[0, :, :tags] = transitions
    # Every path of one length has as many transitions, so a shift changes no probability.
    tables[0, :tags, :tags] -= transitions[:tags].max()
    tables[1, :tags, :tags] = tables[0, :tags, :tags].T
    np.exp(tables[:2].clip(-80, 0), out=tables[2:])
    tables[2:] *= tables[:2] > -80  # exp is slow where it underflows
    return tables


def _arguments(tables: Array, scores: Array, sequences: Sequences) -> tuple[tuple[object, ...], int]:
    """What both kernels take first, and the number of parts."""
    tags, width = tables.shape[1] - 2, tables.shape[2]
    if scores.shape != (sequences.steps, tags) or sequences.rows != sequences.steps:
        raise ValueError(f"scores have shape {scores.shape}, but must be {(sequences.steps, tags)}")
    parts = max(1, min(sequences.count, parts_for(sequences.steps * (tags + 30) * width * 6)))
    scratch = memory.empty(parts, _ROWS_PER_STEP * sequences.longest, width)
    return (tables, tags, sequences.table, sequences.longest, scores, scratch), parts


def loss(tables: Array, scores: Array, sequences: Sequences, targets: Tags) -> tuple[float, Array, Array]:
    """The summed -log P(targets), with its gradients by `scores` [rows, tags] and by the transitions.

    A sentence whose targets are -1 is left out.
    """
    arguments, parts = _arguments(tables, scores, sequences)
    rows, tags = scores.shape
    if targets.shape != (rows,) or targets.max(initial=0) >= tags:
        raise ValueError(f"targets must be {rows} tags below {tags}")
    d_scores, losses = memory.empty(rows, tags), np.zeros(parts)
    counts = memory.empty(parts, 2 * tags + 2, tables.shape[2])
    counts.fill(0)
    _loss(*arguments, targets, d_scores, counts, losses, parts=parts)
    d_transitions = counts[:, : tags + 2, :tags].sum(axis=0)
    d_transitions[:tags] = d_transitions[:tags].T
    return float(losses.sum()), d_scores, d_transitions


def decode(
    tables: Array, scores: Array, sequences: Sequences, inside: Tags, with_chances: bool
) -> tuple[Tags, Array | None]:
    """The best paths [rows] and, at each row, the probability of exactly the span so far, ending there.

    `inside[tag]` is the tag that continues that tag's span, or -1; the caller vouches for its values.
    """
    arguments, parts = _arguments(tables, scores, sequences)
    paths = np.empty(len(scores), np.int32)
    chances = np.empty(len(scores), np.float32) if with_chances else None
    _decode(*arguments, paths, inside, chances, parts=parts)
    return paths, chances
