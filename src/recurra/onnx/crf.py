"""A CRF's best path and the probabilities of its spans, as Scans."""

import numpy as np

from recurra.kernels.ops.crf import FORBIDDEN
from recurra.nn.crf import CRF
from recurra.onnx.batch import Batch
from recurra.onnx.builder import BOOL, DOUBLE, FLOAT, INT64, Builder


def write_viterbi(g: Builder, crf: CRF, scores: str, batch: Batch) -> str:
    """scores [time, batch, tags] -> the best tags' numbers [time, batch, 1], and -1 on the padding."""
    # The start is one more tag, which only the step before the first can have.
    table = crf.transitions()
    entering, ending, count = table[:-1].T, table[-1], table.shape[1]
    at_start = np.append(np.full(count, FORBIDDEN), 0)

    # best[t, j] = scores[t, j] + max_i(best[t - 1, i] + entering[j, i]), less the largest to keep precision
    step = Builder(g)
    before, own = step.input(FLOAT, ["batch", count + 1]), step.input(FLOAT, ["batch", count])
    running = step.input(BOOL, ["batch", 1])
    best = step.Add(step.ReduceMax(step.Add(step.Unsqueeze(before, [1]), entering), [2], keepdims=0), own)
    best = step.Pad(step.Sub(best, step.ReduceMax(best, [1])), [0, 0, 0, 1], FORBIDDEN)
    step.output(step.Where(running, best, before), FLOAT)
    step.output(before, FLOAT)
    last, befores = g.scan(step, [batch.repeated(g.constant(at_start))], [scores, batch.running])

    # Going back, only the chosen tag's predecessor is looked for.
    step = Builder(g)
    tag, before = step.input(INT64, ["batch", 1]), step.input(FLOAT, ["batch", count + 1])
    running = step.input(BOOL, ["batch", 1])
    earlier = step.ArgMax(step.Add(before, step.GatherND(entering, step.Min(tag, count - 1))), axis=1)
    step.output(step.Where(running, earlier, tag), INT64)
    step.output(step.Where(running, tag, -1), INT64)
    final = g.ArgMax(g.Add(last, np.append(ending, FORBIDDEN)), axis=1)
    return g.scan(step, [final], [befores, batch.running], reverse=True)[1]


def write_span_chances(g: Builder, crf: CRF, scores: str, tags: str, batch: Batch) -> str:
    """For the best `tags`: [time, batch, 1], with the probability of each exact span at its last token.

    That is P(its first tag) times, for each of its tokens, P(it goes on) or, for the last, P(it does not).
    The sums over paths are scaled probabilities in float64, so a step costs one small matrix product.
    """
    # One more tag stands for the start in the last row, and for the end in the last column.
    table, count = crf.transitions().astype(float), len(crf.inside)
    odds = np.zeros((count + 1, count + 1))
    odds[:, :-1], odds[:-1, -1] = np.exp(table[:-1] - table.max()), np.exp(table[-1] - table.max())
    edge = batch.repeated(g.exact(np.eye(count + 1)[-1]))
    own = g.Pad(g.Exp(g.Cast(g.Sub(scores, g.ReduceMax(scores, [2])), to=DOUBLE)), [0, 1], "", [2])
    inside = g.Gather(crf.inside, tags)
    staying = np.where(crf.inside >= 0, odds[np.arange(count), crf.inside], 0)

    # beta[t, i] = sum_j odds[i, j] * later[j], where later = own[t + 1] * beta[t + 1]
    step = Builder(g)
    later, now = (step.input(DOUBLE, ["batch", count + 1]) for _ in range(2))
    running = step.input(BOOL, ["batch", 1])
    beta = step.MatMul(later, step.exact(odds.T))
    step.output(step.Where(running, _normalised(step, step.Mul(now, beta)), later), DOUBLE)
    step.output(later, DOUBLE)
    step.output(beta, DOUBLE)
    _, laters, betas = g.scan(step, [edge], [own, batch.running], reverse=True)
    onward = g.Mul(g.Gather(g.exact(staying), tags), g.GatherElements(laters, inside, axis=2))
    goes_on = g.Div(onward, g.GatherElements(betas, tags, axis=2))

    # alpha[t, j] = own[t, j] * sum_i alpha[t - 1, i] * odds[i, j]
    step = Builder(g)
    alpha, carried = step.input(DOUBLE, ["batch", count + 1]), step.input(DOUBLE, ["batch", 1])
    now, beta = (step.input(DOUBLE, ["batch", count + 1]) for _ in range(2))
    tag, continuing, going_on = (step.input(kind, ["batch", 1]) for kind in (INT64, BOOL, DOUBLE))
    alpha = _normalised(step, step.Mul(now, step.MatMul(alpha, step.exact(odds))))
    marginal = step.GatherElements(_normalised(step, step.Mul(alpha, beta)), tag, axis=1)
    so_far = step.Where(continuing, carried, marginal)
    carried = step.Mul(so_far, going_on)
    for value in (alpha, carried, step.Sub(so_far, carried)):
        step.output(value, DOUBLE)
    starts = [edge, batch.repeated(g.exact(np.zeros(1)))]
    chances = g.scan(step, starts, [own, betas, tags, g.Equal(tags, inside), goes_on])[-1]
    return g.Cast(chances, to=FLOAT)


def _normalised(g: Builder, rows: str) -> str:
    return g.Div(rows, g.ReduceSum(rows, [1]))
