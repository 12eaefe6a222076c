"""How much gradient reaches each input and state from the output of one step."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from recurra.errors import InputError
from recurra.kernels import memory
from recurra.kernels.engine import States
from recurra.kernels.memory import Array, IntArray
from recurra.kernels.sequences import Sequences
from recurra.nn.checks import floats, share

if TYPE_CHECKING:
    from recurra.nn.recurrent import Recurrent

Sizes: TypeAlias = NDArray[np.float64]

# A gradient below this share of the largest one is drowned by the others, and counts as vanished.
VANISHED = 1e-4


@dataclass(frozen=True)
class GradientFlow:
    """The Euclidean norms of the gradients that come from the outputs at `steps` [batch].

    `x` is [batch, time]. `state` maps each state's name to [layers * directions, batch, time], for the state
    after each step. A gradient too large for float32 is infinite, and one too small is zero, as is padding.
    """

    x: Sizes
    state: dict[str, Sizes]
    steps: IntArray

    def by_distance(self, sizes: Sizes | None = None) -> Sizes:
        """`x`, or other sizes [batch, time], by distance from the chosen step: the larger of both sides."""
        sizes = self.x if sizes is None else sizes
        distances = np.abs(np.arange(sizes.shape[1]) - self.steps[:, None])
        result = np.zeros(sizes.shape)
        np.maximum.at(result, (np.arange(len(sizes))[:, None], distances), sizes)
        return result

    def reach(self, threshold: float = VANISHED) -> IntArray:
        """Per sequence, the distance to the furthest input with over `threshold` of the largest gradient."""
        sizes = np.nan_to_num(self.by_distance())
        seen = sizes > share("threshold", threshold) * sizes.max(axis=1, keepdims=True, initial=0)
        furthest: IntArray = (seen * np.arange(sizes.shape[1])).max(axis=1, initial=0)
        return furthest


def gradient_flow(
    layer: "Recurrent",
    x: ArrayLike,
    lengths: ArrayLike | None,
    state: Mapping[str, ArrayLike] | None,
    step: ArrayLike | None,
    dy: ArrayLike | None,
) -> GradientFlow:
    rows, sequences, (batch, time) = layer.as_rows(x, lengths)
    steps = _checked_steps((0 if layer.reverse else -1) if step is None else step, sequences.lengths)
    width = layer.output_size
    dy = unit_gradient(width) if dy is None else dy
    upstream = np.zeros((batch, time, width), np.float32)
    upstream[np.arange(batch), steps] = floats("dy", dy, (width,) if np.ndim(dy) < 2 else (batch, width))
    dx, states = propagate(layer, rows, sequences, upstream.reshape(batch * time, width), state)
    by_step = {name: sizes.reshape(len(sizes), batch, time) for name, sizes in states.items()}
    return GradientFlow(norms(dx).reshape(batch, time), by_step, steps)


def unit_gradient(width: int) -> Array:
    """Mixed signs of one size, which favour no unit and do not cancel under a softmax or a layer norm."""
    signs = np.random.default_rng(0).permutation(np.resize([1.0, -1.0], width))
    return np.asarray(signs / np.sqrt(width), np.float32)


def propagate(
    layer: "Recurrent",
    rows: Array,
    sequences: Sequences,
    dy: Array,
    state: Mapping[str, ArrayLike] | None = None,
) -> tuple[Array, dict[str, Sizes]]:
    """dy [rows, output] -> dx [rows, input] and each state's gradient sizes [slots, rows]. No dropout."""
    shape, weights, batch = layer.architecture, layer.packed_weights(), sequences.count
    given, unused = shape.join_states("state", state, batch), shape.new_states(batch)
    passes = []
    for index, engine in enumerate(shape.engines):
        forward, backward = engine.training(state_gradients=True)
        packed, packed_back = weights.get(index, forward, backward)
        saved = forward.new_saved(sequences)
        states = States(given, unused, shape.slots, index * shape.directions)
        rows = forward.forward(packed, rows, sequences, states, saved)
        passes.append((backward, packed_back, states._replace(given=None), saved))

    sizes = {name: np.empty((shape.slots, sequences.rows)) for name in shape.state_widths}
    for backward, packed_back, states, saved in reversed(passes):
        of_weights = memory.empty(shape.directions * backward.layout.weight_floats)
        outputs = backward.backward(
            packed_back, dy, sequences, states, saved, of_weights, add_directions=False
        )
        of_input, *of_states = np.split(outputs, list(backward.layout.output_starts.values())[1:], axis=-1)
        for name, gradient in zip(sizes, of_states, strict=True):
            sizes[name][states.first_slot : states.first_slot + shape.directions] = norms(gradient)
        with np.errstate(over="ignore", invalid="ignore"):
            dy = of_input.sum(axis=0)
    return dy, sizes


def norms(gradients: Array) -> Sizes:
    """Summed in float64, where the squares of float32's largest and smallest numbers still fit."""
    sizes: Sizes = np.sqrt(np.einsum("...i,...i->...", gradients, gradients, dtype=np.float64))
    sizes[np.isnan(sizes)] = np.inf  # what is left of an overflow once infinities have met
    return sizes


def _checked_steps(step: ArrayLike, lengths: IntArray) -> IntArray:
    steps = np.asarray(step)
    if steps.dtype.kind not in "iu" or steps.shape not in ((), lengths.shape):
        raise InputError(f"step must be a whole number, or one for each of the {len(lengths)} sequences")
    steps = np.broadcast_to(steps, lengths.shape).astype(np.int64)
    if (outside := np.flatnonzero((steps < -lengths) | (steps >= lengths))).size:
        first = outside[0]
        raise InputError(f"sequence {first} has {lengths[first]} steps, so it has no step {steps[first]}")
    return np.where(steps < 0, steps + lengths, steps)
