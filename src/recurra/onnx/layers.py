"""A whole recurrent layer, stacked and in either direction, as part of an ONNX graph."""

from collections.abc import Mapping

from recurra.graph.node import INPUT
from recurra.nn.recurrent import Recurrent
from recurra.onnx.batch import Batch
from recurra.onnx.builder import FLOAT, Builder
from recurra.onnx.matching import native_form
from recurra.onnx.native import write_native
from recurra.onnx.scan import write_scan


def write_layer(
    g: Builder, layer: Recurrent, x: str, batch: Batch, state: Mapping[str, str] | None = None
) -> tuple[str, dict[str, str]]:
    """Time-major: x [time, batch, input] -> y [time, batch, output_size], and the final state.

    Each state, given or returned, is [layers * directions, batch, width].
    """
    shape, native = layer.architecture, native_form(layer.architecture.graph)
    directions = shape.directions
    state, from_zero = (state, False) if state else _default_state(g, layer, batch)
    finals: list[dict[str, str]] = []
    x = g.Where(batch.running, x, 0.0)
    for index, engine in enumerate(shape.engines):
        weights = [
            {name: layer.weights[shape.prefix(index, direction) + name] for name in shape.graph.weights}
            for direction in range(directions)
        ]
        first = index * directions
        if native:
            starts = {
                name: g.Slice(value, [first], [first + directions], [0]) for name, value in state.items()
            }
            sizes = engine.sizes[INPUT], shape.state_widths[native.states[0].name]
            way = "bidirectional" if shape.bidirectional else "reverse" if shape.reverse else "forward"
            x, final = write_native(
                g, native, weights, sizes, way, x, batch.lengths, {} if from_zero else starts
            )
            finals.append(final)
            continue
        outputs = []
        for direction, own in enumerate(weights):
            starts = {name: g.Gather(value, first + direction) for name, value in state.items()}
            reverse = shape.reverse or direction == 1
            y, final = write_scan(g, shape.graph, own, engine.sizes, reverse, x, batch.running, starts)
            outputs.append(g.Where(batch.running, y, 0.0))
            finals.append({name: g.Unsqueeze(value, [0]) for name, value in final.items()})
        x = g.joined(outputs, 2)
    joined = {name: g.joined([final[name] for final in finals], 0) for name in state}
    if native:  # ONNX leaves the final state of an empty sequence open
        started = g.Gather(batch.running, 0)
        joined = {name: g.Where(started, value, state[name]) for name, value in joined.items()}
    return x, joined


def _default_state(g: Builder, layer: Recurrent, batch: Batch) -> tuple[dict[str, str], bool]:
    """The state that the layer starts from, and whether it is all zero."""
    shape = layer.architecture
    flat = shape.join_states("state", {}, 1)
    assert flat is not None
    starts = shape.split_states(flat, 1)
    return {name: batch.repeated(g.constant(start)) for name, start in starts.items()}, not flat.any()


def write_bare_layer(g: Builder, layer: Recurrent, with_state: bool) -> None:
    """A model of one layer: x, lengths and perhaps each initial state -> y and each final state."""
    x = g.input(FLOAT, ["batch", "time", layer.input_size], "x")
    batch, slots = Batch(g, x), layer.architecture.slots
    shapes = {name: (slots, "batch", width) for name, width in layer.architecture.state_widths.items()}
    state = {
        name: batch.widened(g.input(FLOAT, shape, f"initial_{name}"), 1)
        for name, shape in shapes.items()
        if with_state
    }
    y, final = write_layer(g, layer, batch.inward(x), batch, state)
    g.output(batch.outward(y), FLOAT, ["batch", "time", layer.output_size], "y")
    for name, shape in shapes.items():
        g.output(batch.narrowed(final[name], 1), FLOAT, shape, f"final_{name}")
