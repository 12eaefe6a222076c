"""Probabilities from scores, and the cross-entropies with their gradients."""

import math
import operator

from recurra.kernels import maths
from recurra.kernels.control import Variable, branch, loop, spans
from recurra.kernels.kernel import Part, kernel
from recurra.kernels.values import F32, Float, Floats, Int, Ints, Pointer, Value, select, splat


def _exponentials(scores: Pointer, width: Value, out: Pointer) -> tuple[Value, Value]:
    """Write exp(score - largest) for one row; returns the largest score and the sum written."""
    largest, total = Variable(splat(-math.inf)), Variable(splat(0.0))
    for span in spans(width):
        largest.value = maths.maximum(largest.value, span.load(scores, -math.inf))
    top = maths.across_lanes(maths.maximum, largest.value)
    for span in spans(width):
        power = maths.exp(span.load(scores) - top)
        span.store(out, power)
        total.value += span.inside(power)
    return top, maths.across_lanes(operator.add, total.value)


@kernel
def softmax_rows(scores: Floats, rows: Int, width: Int, out: Floats, part: Part) -> None:
    with loop(*part.share(rows)) as row:
        shares = out + row * width
        _, total = _exponentials(scores + row * width, width, shares)
        for span in spans(width):
            span.store(shares, span.load(shares) / total)


@kernel
def softmax_loss(
    scores: Floats,
    rows: Int,
    width: Int,
    labels: Ints,
    smoothing: Float,
    losses: Floats,
    gradients: Floats,
    part: Part,
) -> None:
    spread = smoothing / width.to(F32)
    with loop(*part.share(rows)) as row:
        given, gradient, label = scores + row * width, gradients + row * width, labels[row]
        with branch(label < 0) as (ignored, counted):
            with ignored:
                losses[row] = 0.0
                for span in spans(width):
                    span.store(gradient, 0.0)
            with counted:
                top, total = _exponentials(given, width, gradient)
                inverse, gaps = 1.0 / total, Variable(splat(0.0))
                for span in spans(width):
                    span.store(gradient, span.load(gradient) * inverse - spread)
                    gaps.value += span.inside(top - span.load(given))
                gradient[label] -= 1.0 - smoothing
                # Without smoothing, a score of minus infinity may rule out a wrong label.
                smoothed = select(spread > 0.0, spread * maths.across_lanes(operator.add, gaps.value), 0.0)
                losses[row] = maths.log(total) + (1.0 - smoothing) * (top - given[label]) + smoothed


@kernel
def sigmoid_values(scores: Floats, size: Int, out: Floats) -> None:
    for span in spans(size):
        span.store(out, maths.sigmoid(span.load(scores)))


@kernel
def sigmoid_loss(
    scores: Floats, rows: Int, width: Int, targets: Floats, losses: Floats, gradients: Floats, part: Part
) -> None:
    with loop(*part.share(rows)) as row:
        total = Variable(splat(0.0))
        for span in spans(width):
            score, target = span.load(scores + row * width), span.load(targets + row * width)
            span.store(gradients + row * width, maths.sigmoid(score) - target)
            total.value += span.inside(maths.softplus(score) - score * target)
        losses[row] = maths.across_lanes(operator.add, total.value)
