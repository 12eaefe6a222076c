"""The states and gates of every layer, direction, step and unit, from the compiled kernels."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from recurra.errors import InputError
from recurra.kernels.engine import States
from recurra.kernels.memory import Array
from recurra.kernels.sequences import Sequences
from recurra.nn.architecture import Architecture
from recurra.nn.packed_weights import PackedWeights


class Trace(Mapping[str, Array]):
    """Maps each key that the cell returns to the top layer's values, [batch, time, directions * width].

    `trace.layers[0]["f"]` is the same for the first layer, and `trace.of("f", layer, direction)` is one
    direction's [batch, time, width]. States are those after each step; padding is zero.
    """

    def __init__(self, layers: list[dict[str, Array]], directions: int) -> None:
        self.layers, self.directions = layers, directions

    def __getitem__(self, name: str) -> Array:
        if name not in self.layers[-1]:
            raise KeyError(f"the cell returns no {name!r}; it has {', '.join(self)}")
        return self.layers[-1][name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.layers[-1])

    def __len__(self) -> int:
        return len(self.layers[-1])

    def __repr__(self) -> str:
        return "Trace(" + ", ".join(f"{name}: {list(array.shape)}" for name, array in self.items()) + ")"

    def of(self, name: str, layer: int = -1, direction: int = 0) -> Array:
        if not (-len(self.layers) <= layer < len(self.layers) and 0 <= direction < self.directions):
            raise InputError(f"this trace has {len(self.layers)} layers and {self.directions} directions")
        return np.split(self.layers[layer][name], self.directions, axis=-1)[direction]


def trace_layers(
    architecture: Architecture,
    weights: PackedWeights,
    rows: Array,
    sequences: Sequences,
    state: Mapping[str, Any] | None,
    shape: tuple[int, ...],
) -> Trace:
    """`shape` is what the rows are to be arranged as, such as (batch, time)."""
    given, final = (
        architecture.join_states("state", state, sequences.count),
        architecture.new_states(sequences.count),
    )
    directions, layers = architecture.directions, []
    for layer, engine in enumerate(architecture.engines):
        [packed], layout = weights.get(layer, engine.tracing), engine.tracing.layout
        states = States(given, final, architecture.slots, layer * directions)
        together = engine.tracing.forward(packed, rows, sequences, states)
        by_direction = together.reshape(sequences.rows, directions, layout.output_floats)
        values = np.split(by_direction, list(layout.output_starts.values())[1:], axis=-1)
        named = dict(zip(engine.graph.shown, values, strict=True))
        layers.append(
            {name: value.reshape(*shape, directions * value.shape[-1]) for name, value in named.items()}
        )
        rows = np.ascontiguousarray(layers[-1]["out"]).reshape(sequences.rows, layers[-1]["out"].shape[-1])
    return Trace(layers, directions)
