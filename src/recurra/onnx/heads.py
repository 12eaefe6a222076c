"""What turns a recurrent layer's outputs into scores."""

import numpy as np

from recurra.nn.linear import Linear
from recurra.onnx.batch import Batch
from recurra.onnx.builder import FLOAT, INT64, Builder


def write_linear(g: Builder, linear: Linear, x: str) -> str:
    return g.Add(g.MatMul(x, linear.weight.value.T), linear.bias.value)


def write_scores(g: Builder, head: Linear | None, outputs: str, directions: int) -> str:
    """Without a head, the cell supplies the scores, and its directions' are added."""
    return write_linear(g, head, outputs) if head else g.Sum(*_by_direction(g, outputs, directions))


def write_pooling(g: Builder, kind: str, outputs: str, batch: Batch, directions: int) -> str:
    """outputs [time, batch, width], zero on the padding -> [batch, width]; zero for an empty sequence."""
    lengths = g.Unsqueeze(g.Max(g.Cast(batch.lengths, to=INT64), 1), [1])
    if kind == "mean":
        return g.Div(g.ReduceSum(outputs, [0], keepdims=0), g.Cast(lengths, to=FLOAT))
    if kind == "max":
        largest = g.ReduceMax(g.Where(batch.running, outputs, -np.inf), [0], keepdims=0)
        return g.Where(g.Gather(batch.running, 0), largest, 0.0)
    forward, *backward = _by_direction(g, outputs, directions)
    last = g.GatherND(g.Transpose(forward, perm=[1, 0, 2]), g.Sub(lengths, 1), batch_dims=1)
    return g.joined([last, *(g.Gather(half, 0) for half in backward)], 1)


def _by_direction(g: Builder, outputs: str, directions: int) -> list[str]:
    return [outputs] if directions == 1 else g.node("Split", 2, outputs, axis=-1, num_outputs=2)
