"""The padded batch that an exported model takes."""

from recurra.onnx.builder import INT32, INT64, Builder


class Batch:
    """Declares the input "lengths", and moves values between the caller's layout and the graph's.

    Inside the graph values are time-major, and there is always at least one sequence and one step: ONNX
    Runtime's Scan fails without a step, and its LSTM and GRU abort the process without a sequence.
    `lengths` is int32 [batch], and `running` is bool [time, batch, 1], false on the padding.
    """

    def __init__(self, g: Builder, x: str) -> None:
        self._g, self._sizes = g, g.Shape(x, end=2)
        self._missing = g.Max(g.Sub(1, self._sizes), 0)
        given = g.Cast(g.input(INT32, ["batch"], "lengths"), to=INT64)
        # ONNX has no assertion, but a look-up fails past the end.
        beyond = g.Add(g.Gather(self._sizes, 1), 1)
        index = g.Where(g.Less(given, 0), beyond, given)
        checked = g.Gather(g.Range(0, beyond, 1), index, name="each of lengths must be from 0 to time")
        lengths = self.widened(checked, 0)
        self.lengths = g.Cast(lengths, to=INT32)
        steps = g.Range(0, g.Max(g.Gather(self._sizes, 1), 1), 1)
        self.running = g.Less(g.Unsqueeze(steps, [1, 2]), g.Unsqueeze(lengths, [1]))

    def repeated(self, row: str) -> str:
        """[width] -> [batch, width], or [n, 1, width] -> [n, batch, width]."""
        return self._g.Expand(row, self._g.Concat(self._g.Shape(self.lengths), [1], axis=0))

    def widened(self, value: str, axis: int) -> str:
        """The caller's value for each sequence, with the batch along `axis`, as the graph takes it."""
        g = self._g
        return g.Pad(value, g.Concat([0], g.Gather(self._missing, [0]), axis=0), "", [axis])

    def narrowed(self, value: str, axis: int) -> str:
        """The inverse of `widened`."""
        return self._g.Slice(value, [0], self._g.Gather(self._sizes, [0]), [axis])

    def inward(self, value: str) -> str:
        """The caller's [batch, time, width] as the graph's [time, batch, width]."""
        g = self._g
        return g.Transpose(g.Pad(value, g.Concat([0, 0], self._missing, axis=0), "", [0, 1]), perm=[1, 0, 2])

    def outward(self, value: str) -> str:
        """The inverse of `inward`."""
        return self._g.Slice(self._g.Transpose(value, perm=[1, 0, 2]), [0, 0], self._sizes, [0, 1])
