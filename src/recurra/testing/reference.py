"""A layer's result in float64, from its cell's function on NumPy arrays. No graph or kernel takes part."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from recurra.nn.recurrent import Recurrent

Doubles = NDArray[np.float64]


class PlainRun(NamedTuple):
    y: Doubles
    state: dict[str, Doubles]
    # For each layer, every returned key: [batch, time, directions * width].
    traces: list[dict[str, Doubles]]


def run_plain(
    layer: Recurrent,
    x: ArrayLike,
    lengths: ArrayLike | None = None,
    state: Mapping[str, Any] | None = None,
    weights: Mapping[str, Any] | None = None,
) -> PlainRun:
    """What `layer(x, lengths, state)` should give, with `weights` in place of the layer's where given."""
    architecture, inputs = layer.architecture, np.asarray(x, np.float64)
    batch, time, _ = inputs.shape
    steps = np.full(batch, time) if lengths is None else np.asarray(lengths)
    arrays = {name: np.asarray(value, np.float64) for name, value in (weights or layer.weights).items()}
    states = {
        name: np.full(
            (architecture.slots, batch, width),
            (state or {}).get(name, layer.cell.initial.get(name, 0)),
            float,
        )
        for name, width in architecture.state_widths.items()
    }
    traces = []
    for index, engine in enumerate(architecture.engines):
        widths = {key: engine.inference.layout.size(node.width) for key, node in engine.graph.shown.items()}
        shown = {
            key: np.zeros((batch, time, architecture.directions, width)) for key, width in widths.items()
        }
        for direction in range(architecture.directions):
            prefix, slot = architecture.prefix(index, direction), index * architecture.directions + direction
            own = {
                name.removeprefix(prefix): value for name, value in arrays.items() if name.startswith(prefix)
            }
            for step in range(steps.max(initial=0)):
                rows = np.flatnonzero(steps > step)
                at = steps[rows] - 1 - step if direction or layer.reverse else step
                before = {name: value[slot, rows] for name, value in states.items()}
                for key, value in layer.cell.step(
                    own, inputs[rows, at], before, architecture.keywords
                ).items():
                    shown[key][rows, at, direction] = value
                    if key in states:
                        states[key][slot, rows] = value
        traces.append(
            {key: np.concatenate(list(np.moveaxis(value, 2, 0)), -1) for key, value in shown.items()}
        )
        inputs = traces[-1]["out"]
    return PlainRun(inputs, states, traces)
