"""A numeric estimator's network: the scaler, the recurrent layer, pooling and the head."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from recurra.estimators.scaler import Scaler
from recurra.estimators.series import BLOCK_FLOATS, Piece, Series
from recurra.kernels.memory import Array, IntArray
from recurra.kernels.sequences import Sequences
from recurra.nn.gradients import ParameterGradients
from recurra.nn.linear import Linear
from recurra.nn.pooling import pool
from recurra.nn.recurrent import Recurrent, State

# Long sequences are cut in time and run this many side by side, since one alone cannot fill a core.
_SIDE_BY_SIDE = 32


@dataclass(frozen=True)
class Network:
    """Without `pooling` each step has scores. Without `head` they are the directions' outputs, added."""

    scaler: Scaler
    layer: Recurrent
    pooling: str | None
    head: Linear | None

    @property
    def directions(self) -> int:
        return self.layer.architecture.directions

    @property
    def outputs(self) -> int:
        return len(self.head.bias.value) if self.head else int(self.layer.output_size) // self.directions

    def score(self, features: Array) -> tuple[Array, Callable[[Array], tuple[Array, ParameterGradients]]]:
        """The layer's outputs, pooled if need be, -> scores [rows, outputs], with `backward` as Linear's."""
        if self.head:
            return self.head.forward(features)
        scores = features.reshape(len(features), self.directions, self.outputs).sum(1)
        return scores, lambda dscores: (np.tile(dscores, self.directions), {})

    def run(self, series: Series, piece: Piece, size: int) -> Iterator[tuple[Piece, Array, Sequences, State]]:
        """Each window of `size` steps with the layer's outputs, their arrangement and the state after it."""
        state = None
        for window in piece.windows(size):
            sequences = Sequences.joined(window.lengths)
            outputs, state = self.layer.run_rows(self.scaler(series.rows(window)), sequences, state)
            yield window, outputs, sequences, state

    def pooled(self, series: Series, piece: Piece, size: int) -> tuple[Array, IntArray]:
        """Pool window by window. Also gives, for "max", the window that each value came from."""
        shape = (len(piece.members), self.layer.output_size)
        pooled = np.full(shape, -np.inf if self.pooling == "max" else 0, np.float32)
        sources = np.zeros(shape, np.int64)
        for number, (window, outputs, sequences, _) in enumerate(self.run(series, piece, size)):
            part, _ = pool(str(self.pooling), outputs, sequences, self.directions)
            if self.pooling == "mean":
                pooled += part * share_of_steps(window, piece)
                continue
            replaced = (window.lengths > 0)[:, None]
            if self.pooling == "max":
                replaced = replaced & ((part > pooled) | np.isnan(part))
            np.copyto(pooled, part, where=replaced)
            np.copyto(sources, number, where=replaced)
        return pooled, sources

    def scores(self, series: Series, members: IntArray) -> Iterator[tuple[IntArray, Array]]:
        """Blocks of scores with the rows of `Targets` that they answer, in memory that does not grow.

        A bidirectional layer has to see each sequence whole, so the longest sets its memory.
        """
        layer = self.layer
        most_rows = max(1, BLOCK_FLOATS // max(layer.input_size, layer.output_size, self.outputs))
        whole = layer.bidirectional or layer.reverse
        for group in series.groups(members, most_rows, 1 if whole else _SIDE_BY_SIDE):
            size = int(group.stops.max())
            if not whole and group.stops.sum() > most_rows:
                size = max(1, most_rows // len(group.members))
            if self.pooling:
                yield group.members, self.score(self.pooled(series, group, size)[0])[0]
            else:
                for window, outputs, _, _ in self.run(series, group, size):
                    yield series.positions(window), self.score(outputs)[0]


def share_of_steps(window: Piece, piece: Piece) -> Array:
    """[sequences, 1]: how much of each sequence lies in the window."""
    return (window.lengths / piece.lengths).astype(np.float32)[:, None]
