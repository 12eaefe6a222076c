"""A CRF's best path, as two Scans."""

import numpy as np

from recurra.kernels.ops.crf import FORBIDDEN
from recurra.nn.crf import CRF
from recurra.onnx.batch import Batch
from recurra.onnx.builder import BOOL, FLOAT, INT64, Builder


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
    first = g.Expand(at_start, g.Concat(g.Shape(batch.lengths), [1], axis=0))
    last, befores = g.node(
        "Scan", 2, first, scores, batch.running, body=step.graph("forward"), num_scan_inputs=2
    )

    # Going back, only the chosen tag's predecessor is looked for.
    step = Builder(g)
    tag, before = step.input(INT64, ["batch", 1]), step.input(FLOAT, ["batch", count + 1])
    running = step.input(BOOL, ["batch", 1])
    earlier = step.ArgMax(step.Add(before, step.GatherND(entering, step.Min(tag, count - 1))), axis=1)
    step.output(step.Where(running, earlier, tag), INT64)
    step.output(step.Where(running, tag, -1), INT64)
    final = g.ArgMax(g.Add(last, np.append(ending, FORBIDDEN)), axis=1)
    backwards = {"scan_input_directions": [1, 1], "scan_output_directions": [1]}
    body = step.graph("backward")
    return g.node("Scan", 2, final, befores, batch.running, body=body, num_scan_inputs=2, **backwards)[1]
