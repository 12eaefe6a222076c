"""`check_cell`."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from recurra import cells
from recurra.errors import InputError
from recurra.graph import Cell
from recurra.graph.node import HIDDEN, INPUT, Width
from recurra.graph.tracer import LAYER_KEYWORDS
from recurra.nn.recurrent import Recurrent
from recurra.testing.reference import Doubles, run_plain

_LENGTHS = np.array([4, 0, 6, 1, 6, 3, 5])
_STEP = 1e-6


def check_cell(
    cell: Cell | str,
    input_size: int | None = None,
    hidden_size: int | None = None,
    *,
    layers: int | None = None,
    bidirectional: bool | None = None,
    seed: int = 0,
    tolerance: float = 1e-4,
    **keywords: Any,
) -> dict[str, float]:
    """Raise AssertionError unless the cell's kernels agree with its function, run on float64 arrays.

    On a ragged batch with random weights it compares outputs, final states and traces, and then the gradient
    of the input, each state and each weight with a finite difference along a random direction. Sizes that
    are not given are odd ones; the layer is stacked and bidirectional where the cell's widths allow that.
    Returns each comparison's error, relative to the scale of what was compared.
    """
    layer = _layer_to_check(
        cells.resolve(cell), input_size, hidden_size, layers, bidirectional, seed, keywords
    )
    random = np.random.default_rng(seed)
    # Noise keeps a weight that starts at zero from hiding what it multiplies.
    layer.set_weights(
        {name: w + random.normal(0, 0.2 / np.sqrt(w[0].size), w.shape) for name, w in layer.weights.items()}
    )
    x = random.standard_normal((len(_LENGTHS), _LENGTHS.max(), layer.input_size), np.float32)
    # A state that the cell itself reached is a valid one; a random one, such as a negative count, may not be.
    # The nudge moves it off kinks, such as relu's at 0, where finite differences mean nothing.
    reached = run_plain(layer, x[::-1]).state
    state = {
        name: (s + random.uniform(0.001, 0.02, s.shape)).astype(np.float32) for name, s in reached.items()
    }
    x[np.arange(x.shape[1]) >= _LENGTHS[:, None]] = np.nan

    errors = {f"{name} from the initial state": e for name, e in _value_errors(layer, x, None).items()}
    errors |= _value_errors(layer, x, state) | _gradient_errors(layer, x, state, random)
    if wrong := [f"{name} (off by {error:.1e})" for name, error in errors.items() if not error <= tolerance]:
        raise AssertionError(
            f"the kernels of {layer.architecture.name!r} differ from float64 in {', '.join(wrong[:5])}"
            + (f" and {len(wrong) - 5} more" if wrong[5:] else "")
        )
    return errors


def _layer_to_check(
    cell: Cell,
    input_size: int | None,
    hidden_size: int | None,
    layers: int | None,
    bidirectional: bool | None,
    seed: int,
    keywords: Mapping[str, Any],
) -> Recurrent:
    if misplaced := [name for name in keywords if name in LAYER_KEYWORDS]:
        raise InputError(f"check_cell takes a cell's own options and widths, not the layer's {misplaced[0]}=")
    graph = cell.graph(**keywords)
    given: dict[Any, Any] = {**cell.options, **keywords, INPUT: input_size, HIDDEN: hidden_size}
    sizes: dict[Width, int] = {}
    for number, width in enumerate(dict.fromkeys([HIDDEN, INPUT, *graph.named_widths])):
        tied: set[Width] = {width}
        for _ in graph.equal_widths:
            tied.update(*(pair for pair in graph.equal_widths if tied.intersection(pair)))
        fixed = [w if isinstance(w, int) else given.get(w) or sizes.get(w) for w in (width, *tied)]
        sizes[width] = next(filter(None, fixed), 3 + 2 * number if number else 19)
    # Upper layers read another width than the first does.
    stacks = not any(INPUT in pair for pair in graph.equal_widths) and all(
        s.width != INPUT for s in graph.states
    )
    named = {str(width): size for width, size in sizes.items() if width not in (INPUT, HIDDEN)}
    both = bidirectional is None or bidirectional
    return Recurrent(
        cell, sizes[INPUT], sizes[HIDDEN], layers or 1 + stacks, both, seed, **{**keywords, **named}
    )


def _value_errors(layer: Recurrent, x: Any, state: Mapping[str, Any] | None) -> dict[str, float]:
    expected = run_plain(layer, x, _LENGTHS, state)
    pairs: dict[str, tuple[Any, Doubles]] = {}
    for mode, (y, final, *_) in (
        ("", layer(x, _LENGTHS, state)),
        (" in training", layer.forward(x, _LENGTHS, state)),
    ):
        pairs[f"the output{mode}"] = y, expected.y
        pairs |= {f"the final {name}{mode}": (final[name], value) for name, value in expected.state.items()}
    for index, traced in enumerate(layer.trace(x, _LENGTHS, state).layers):
        pairs |= {
            f"layer {index}'s {key}": (traced[key], value) for key, value in expected.traces[index].items()
        }
    return {name: _relative_error(*pair) for name, pair in pairs.items()}


def _relative_error(actual: Any, expected: Doubles) -> float:
    # Sentinels such as an initial -1e30 are compared one by one, and do not set the scale for the rest.
    sizes = np.abs(expected)
    scale = np.maximum(sizes, sizes[sizes < 1e15].max(initial=1e-3))
    with np.errstate(invalid="ignore"):
        return float(np.where(actual == expected, 0, np.abs(actual - expected) / scale).max())


def _gradient_errors(
    layer: Recurrent, x: Any, state: Mapping[str, Any], random: np.random.Generator
) -> dict[str, float]:
    y, final, backward = layer.forward(x, _LENGTHS, state)
    dy = random.standard_normal(y.shape, np.float32)
    dstate = {name: random.standard_normal(value.shape, np.float32) for name, value in final.items()}
    gradients = backward(dy, dstate)
    point = {"x": {"x": x}, "state": dict(state), "weight": dict(layer.weights)}
    claimed = {"x": {"x": gradients.x}, "state": gradients.state, "weight": gradients.weights}

    def loss(kind: str, name: str, shift: Doubles) -> float:
        moved = point | {kind: point[kind] | {name: point[kind][name] + shift}}
        run = run_plain(layer, moved["x"]["x"], _LENGTHS, moved["state"], moved["weight"])
        return float((run.y * dy).sum() + sum((run.state[key] * dstate[key]).sum() for key in dstate))

    norms = {(kind, name): float(np.linalg.norm(g)) for kind in claimed for name, g in claimed[kind].items()}
    # A gradient that should cancel to nothing keeps the rounding of the larger ones around it.
    floor = 0.01 * max(norms.values()) + 1e-3
    errors = {}
    for (kind, name), norm in norms.items():
        direction = random.standard_normal(point[kind][name].shape)
        slope = (loss(kind, name, _STEP * direction) - loss(kind, name, -_STEP * direction)) / (2 * _STEP)
        error = abs((claimed[kind][name] * direction).sum() - slope) / max(norm, floor)
        errors[f"the gradient of {name}"] = float(error)
    return errors
