"""A numeric network's loss and gradients on a batch, through all of time or through windows of it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from recurra.estimators.network import Network, share_of_steps
from recurra.estimators.series import Piece, Series
from recurra.kernels.memory import Array, IntArray
from recurra.kernels.ops.dropout import dropout, new_seed
from recurra.kernels.sequences import Sequences
from recurra.nn.gradients import ParameterGradients
from recurra.nn.losses import Loss
from recurra.nn.pooling import pool
from recurra.nn.recurrent import State
from recurra.training.loop import Step


@dataclass
class Backpropagation:
    """`loss(scores, rows)` compares scores with those rows of the targets.

    The state crosses from one `window` to the next and the gradient does not, so only one is ever in memory.
    """

    network: Network
    series: Series
    loss: Callable[[Array, IntArray], Loss]
    window: int | None
    input_dropout: float
    random: np.random.Generator

    def count_steps(self, members: IntArray) -> int:
        if self.network.pooling or not self.window:
            return 1
        return -(-int(self.series.lengths[members].max()) // self.window)

    def steps(self, members: IntArray) -> Iterator[Step]:
        piece = self.series.whole(members)
        longest = int(piece.stops.max())
        size = min(self.window or longest, longest)
        if not self.network.pooling:
            yield from self._each_window(piece, size)
        elif size == longest or self.network.pooling == "last":
            yield self._last_window(piece, size)
        else:
            yield self._all_windows(piece, size)

    def _each_window(self, piece: Piece, size: int) -> Iterator[Step]:
        """A target at each step: the weights move after every window."""
        state = None
        for window in piece.windows(size):
            outputs, state, backward = self._layer(window, state)
            loss, doutputs, gradients = self._head(outputs, self.series.positions(window))
            yield loss, {**gradients, self.network.layer.parameter: backward(doutputs)}

    def _last_window(self, piece: Piece, size: int) -> Step:
        """The steps before each sequence's last `size` only set the state."""
        edges, state = np.maximum(piece.stops - size, 0), None
        for *_, after in self.network.run(self.series, piece._replace(stops=edges), size):
            state = after
        pooled, _, backward = self._layer(piece._replace(starts=edges), state)
        loss, dpooled, gradients = self._head(pooled, piece.members)
        return loss, {**gradients, self.network.layer.parameter: backward(dpooled)}

    def _all_windows(self, piece: Piece, size: int) -> Step:
        """A mean or maximum of windows: one pass finds it, and a second gives each window its share."""
        pooled, sources = self.network.pooled(self.series, piece, size)
        loss, dpooled, gradients = self._head(pooled, piece.members)
        total, state = np.zeros_like(self.network.layer.parameter.value), None
        for number, window in enumerate(piece.windows(size)):
            _, state, backward = self._layer(window, state)
            share = share_of_steps(window, piece) if self.network.pooling == "mean" else sources == number
            total += backward(dpooled * share)
        return loss, {**gradients, self.network.layer.parameter: total}

    def _layer(self, window: Piece, state: State | None) -> tuple[Array, State, Callable[[Array], Array]]:
        """The window's outputs, pooled if the network pools; `backward` gives the layer's flat gradient."""
        network, sequences = self.network, Sequences.joined(window.lengths)
        rows = self._dropout(self.input_dropout)(network.scaler(self.series.rows(window)))
        outputs, state, backward = network.layer.forward_rows(rows, sequences, state, input_gradient=False)
        if not network.pooling:
            return outputs, state, lambda doutputs: backward(doutputs).weights.flat
        pooled, spread = pool(network.pooling, outputs, sequences, network.directions)
        return pooled, state, lambda dpooled: backward(spread(dpooled)).weights.flat

    def _head(self, features: Array, rows: IntArray) -> tuple[float, Array, ParameterGradients]:
        """The mean loss, and the gradients of the features and of the head."""
        drop = self._dropout(self.network.layer.dropout if self.network.head else 0.0)
        scores, backward = self.network.score(drop(features))
        loss, loss_backward = self.loss(scores, rows)
        dfeatures, gradients = backward(loss_backward(1 / len(rows)))
        return loss / len(rows), drop(dfeatures), gradients

    def _dropout(self, rate: float) -> Callable[[Array], Array]:
        """One mask, as a function that applies it in place."""
        if not rate:
            return lambda values: values
        seed = new_seed(self.random)
        return lambda values: dropout(values, rate, seed, in_place=True)
