"""The recurrent layer."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike

from recurra.errors import InputError
from recurra.graph import Cell
from recurra.kernels import memory
from recurra.kernels.engine import States
from recurra.kernels.memory import Array
from recurra.kernels.ops.dropout import dropout, new_seed
from recurra.kernels.sequences import Sequences
from recurra.nn.architecture import Architecture, NamedArrays
from recurra.nn.checks import floats, share, whole_number
from recurra.nn.gradient_flow import GradientFlow, gradient_flow
from recurra.nn.initialisers import initialise
from recurra.nn.packed_weights import PackedWeights
from recurra.nn.parameter import Parameter
from recurra.nn.stream import Stream
from recurra.nn.trace import Trace, trace_layers

State = dict[str, Array]
GivenState = Mapping[str, ArrayLike] | None


@dataclass
class Gradients:
    """Of the input, of the initial state, and of the weights (`weights.flat` matches `parameter.value`)."""

    x: Array
    state: State
    weights: NamedArrays


class Backward(Protocol):
    def __call__(self, dy: ArrayLike, dstate: GivenState = None) -> Gradients: ...


class Recurrent:
    """Any cell, stacked and run in one or both directions.

        layer = Recurrent("lstm", 8, 32, bidirectional=True)
        y, state = layer(x, lengths)

    `cell` is a built-in cell's name or a `@cell` function; its options and named widths are more keywords.
    With `reverse`, a one-way layer reads from the end. `dropout` acts between layers and `recurrent_dropout`
    on the matrices that read a state, both in `forward` only.
    """

    def __init__(
        self,
        cell: Cell | str,
        input_size: int,
        hidden_size: int,
        layers: int = 1,
        bidirectional: bool = False,
        seed: int = 0,
        *,
        reverse: bool = False,
        dropout: float = 0.0,
        recurrent_dropout: float = 0.0,
        **keywords: Any,
    ) -> None:
        architecture = Architecture(cell, input_size, hidden_size, layers, bidirectional, reverse, keywords)
        self._set_up(architecture, seed, dropout, recurrent_dropout)
        initialise(architecture, self.parameter.value, seed)

    def _set_up(
        self, architecture: Architecture, seed: int, dropout: float, recurrent_dropout: float
    ) -> None:
        self.architecture = architecture
        self.dropout, self.recurrent_dropout = (
            share("dropout", dropout),
            share("recurrent_dropout", recurrent_dropout),
        )
        self.parameter = Parameter(memory.aligned(architecture.weight_count))
        self._seed = whole_number("seed", seed, 0, 2**64 - 1)
        self._random: np.random.Generator | None = None
        self._packed: PackedWeights | None = None

    @classmethod
    def from_weights(
        cls,
        architecture: Architecture,
        weights: Mapping[str, ArrayLike],
        seed: int = 0,
        dropout: float = 0.0,
        recurrent_dropout: float = 0.0,
    ) -> "Recurrent":
        """A layer with these weights, all of which must be given."""
        if missing := [name for name in architecture.weights if name not in weights]:
            raise InputError(f"the weight {missing[0]!r} is missing")
        layer = cls.__new__(cls)
        layer._set_up(architecture, seed, dropout, recurrent_dropout)
        layer.set_weights(weights)
        return layer

    cell = property(lambda self: self.architecture.cell)
    input_size = property(lambda self: self.architecture.input_size)
    hidden_size = property(lambda self: self.architecture.hidden_size)
    output_size = property(lambda self: self.architecture.output_size, doc="directions * the output's width")
    layers = property(lambda self: self.architecture.layers)
    bidirectional = property(lambda self: self.architecture.bidirectional)
    reverse = property(lambda self: self.architecture.reverse)
    parameter_count = property(lambda self: self.architecture.weight_count)

    def __repr__(self) -> str:
        given = {name: getattr(self, name) for name in ("layers", "bidirectional", "reverse")}
        settings = ", ".join(
            f"{name}={value!r}" for name, value in (given | self.architecture.keywords).items()
        )
        return f"Recurrent({self.architecture.name!r}, {self.input_size}, {self.hidden_size}, {settings})"

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_packed": None}

    @property
    def weights(self) -> NamedArrays:
        """A read-only copy that training leaves alone, by names such as "layer0.forward.f.h"."""
        return self.packed_weights().snapshot

    def set_weights(self, weights: Mapping[str, ArrayLike]) -> None:
        """Replace some or all of the weights. If any is refused, none changes."""
        slots = self.architecture.weights
        if not isinstance(weights, Mapping):
            raise InputError(f"set_weights takes a dict of arrays by name, not {type(weights).__name__}")
        if unknown := [name for name in weights if name not in slots]:
            raise InputError(f"there is no weight {unknown[0]!r}; names are like {next(iter(slots), None)!r}")
        checked = [
            (slots[name].where, floats(name, value, slots[name].shape)) for name, value in weights.items()
        ]
        for where, value in checked:
            self.parameter.value[where] = value.ravel()
        self.parameter.version += 1

    def packed_weights(self) -> PackedWeights:
        packed, parameter = self._packed, self.parameter
        if packed is None or packed.version != parameter.version:
            packed = self._packed = PackedWeights(self.architecture, parameter.value, parameter.version)
        return packed

    def as_rows(self, x: ArrayLike, lengths: ArrayLike | None) -> tuple[Array, Sequences, tuple[int, ...]]:
        """A padded batch as checked rows, with its (batch, time)."""
        checked = floats("x", x, ("batch", "time", self.architecture.input_size))
        batch, time, width = checked.shape
        return checked.reshape(batch * time, width), Sequences.padded(batch, time, lengths), (batch, time)

    def __call__(
        self, x: ArrayLike, lengths: ArrayLike | None = None, state: GivenState = None
    ) -> tuple[Array, State]:
        """x [batch, time, input] -> y [batch, time, output_size] and the final state.

        A state maps each of the cell's states to [layers * directions, batch, width]. Steps past a sequence's
        length are never read, and their outputs are zero.
        """
        rows, sequences, shape = self.as_rows(x, lengths)
        y, final = self.run_rows(rows, sequences, state)
        return y.reshape(*shape, y.shape[1]), final

    def forward(
        self, x: ArrayLike, lengths: ArrayLike | None = None, state: GivenState = None
    ) -> tuple[Array, State, Backward]:
        """As a call, for training: `backward(dy, dstate)` then gives the gradients at these weights."""
        rows, sequences, shape = self.as_rows(x, lengths)
        y, final, backward_rows = self.forward_rows(rows, sequences, state)
        outputs = y.shape[1]

        def backward(dy: ArrayLike, dstate: GivenState = None) -> Gradients:
            gradients = backward_rows(
                floats("dy", dy, (*shape, outputs)).reshape(sequences.rows, outputs), dstate
            )
            gradients.x = gradients.x.reshape(*shape, self.architecture.input_size)
            return gradients

        return y.reshape(*shape, outputs), final, backward

    def run_rows(self, rows: Array, sequences: Sequences, state: GivenState = None) -> tuple[Array, State]:
        """A call on contiguous float32 rows [rows, input] in any arrangement, such as `Sequences.joined`."""
        shape, weights = self.architecture, self.packed_weights()
        given, final = shape.join_states("state", state, sequences.count), shape.new_states(sequences.count)
        for layer, engine in enumerate(shape.engines):
            [packed] = weights.get(layer, engine.inference)
            states = States(given, final, shape.slots, layer * shape.directions)
            rows = engine.inference.forward(packed, rows, sequences, states)
        return rows, shape.split_states(final, sequences.count)

    def forward_rows(
        self, rows: Array, sequences: Sequences, state: GivenState = None, input_gradient: bool = True
    ) -> tuple[Array, State, Callable[..., Gradients]]:
        """`forward` on rows. Without `input_gradient`, which saves a product, `grads.x` has no columns."""
        shape, batch = self.architecture, sequences.count
        given, final = shape.join_states("state", state, batch), shape.new_states(batch)
        weights, drop_weights = self._training_weights()
        steps = []
        for layer, engine in enumerate(shape.engines):
            rate = self.dropout if layer else 0.0
            seed = self._new_seed() if rate else 0
            if rate:
                dropout(rows, rate, seed, in_place=True)
            forward_pass, backward_pass = engine.training(input_gradient or layer > 0)
            packed, packed_back = weights.get(layer, forward_pass, backward_pass)
            saved = forward_pass.new_saved(sequences)
            states = States(given, final, shape.slots, layer * shape.directions)
            rows = forward_pass.forward(packed, rows, sequences, states, saved)
            steps.append((layer, backward_pass, packed_back, saved, rate, seed))

        def backward(dy: Array, dstate: GivenState = None) -> Gradients:
            carried, initial = shape.join_states("dstate", dstate, batch), shape.new_states(batch)
            flat = memory.empty(shape.weight_count)
            for layer, backward_pass, packed_back, saved, rate, seed in reversed(steps):
                states = States(carried, initial, shape.slots, layer * shape.directions)
                dy = backward_pass.backward(
                    packed_back, dy, sequences, states, saved, flat[shape.layer_slices[layer]]
                )
                if rate:
                    dropout(dy, rate, seed, in_place=True)
            drop_weights(flat)
            return Gradients(dy, shape.split_states(initial, batch), NamedArrays(shape, flat))

        return rows, shape.split_states(final, batch), backward

    def _new_seed(self) -> int:
        self._random = self._random or np.random.default_rng(self._seed)
        return new_seed(self._random)

    def _training_weights(self) -> tuple[PackedWeights, Callable[[Array], None]]:
        """The weights for one step, and the function that applies their dropout to a flat array."""
        rate = self.recurrent_dropout
        if not rate:
            return self.packed_weights(), lambda flat: None
        slots = self.architecture.weights.values()
        masks = [(slot.where, self._new_seed()) for slot in slots if slot.weight.is_recurrent]

        def drop(flat: Array) -> None:
            for where, seed in masks:
                dropout(flat[where], rate, seed, in_place=True)

        dropped = memory.empty(self.architecture.weight_count)
        dropped[:] = self.parameter.value
        drop(dropped)
        return PackedWeights(self.architecture, dropped), drop

    def stream(self) -> Stream:
        """Run one sequence a step or a chunk at a time."""
        return Stream(self)

    def trace(self, x: ArrayLike, lengths: ArrayLike | None = None, state: GivenState = None) -> Trace:
        """Every state and named gate at every step: `trace["f"]` is [batch, time, directions * width]."""
        rows, sequences, shape = self.as_rows(x, lengths)
        return trace_layers(self.architecture, self.packed_weights(), rows, sequences, state, shape)

    def gradient_flow(
        self,
        x: ArrayLike,
        lengths: ArrayLike | None = None,
        state: GivenState = None,
        *,
        step: ArrayLike | None = None,
        dy: ArrayLike | None = None,
    ) -> GradientFlow:
        """The size of the gradient that reaches each input and state from the output at `step`.

        `step` is one number or one for each sequence, from its end if negative; by default the last one read.
        `dy`, [output_size] or [batch, output_size], is its gradient; by default a fixed unit vector.
        """
        return gradient_flow(self, x, lengths, state, step, dy)
