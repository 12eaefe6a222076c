"""One layer of a stack as ONNX's own RNN, GRU or LSTM."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from recurra.kernels.memory import Array
from recurra.onnx.builder import Builder
from recurra.onnx.matching import Native
from recurra.onnx.operators import OPERATORS, PEEPHOLES


def write_native(
    g: Builder,
    native: Native,
    weights: Sequence[Mapping[str, Array]],
    sizes: tuple[int, int],
    direction: str,
    x: str,
    lengths: str,
    starts: Mapping[str, str],
) -> tuple[str, dict[str, str]]:
    """x [time, batch, input] -> y [time, batch, directions * hidden] and the final states.

    `weights` has a mapping for each direction, `sizes` is (input, hidden), and `starts` may be empty.
    """
    arrays, hidden = _arrays(native, weights, *sizes), sizes[1]
    initial = [starts.get(state.name, "") for state in native.states]
    peepholes = [arrays["P"]] if arrays["P"].any() else []
    y, *finals = g.node(
        native.operator,
        1 + len(native.states),
        *(x, arrays["W"], arrays["R"], np.concatenate([arrays["Wb"], arrays["Rb"]], 1), lengths),
        *initial,
        *peepholes,
        hidden_size=hidden,
        direction=direction,
        **_attributes(native, len(weights)),
    )
    y = g.Reshape(g.Transpose(y, perm=[0, 2, 1, 3]), [0, 0, len(weights) * hidden])
    return y, {state.name: final for state, final in zip(native.states, finals, strict=True)}


def _arrays(
    native: Native, weights: Sequence[Mapping[str, Array]], inputs: int, hidden: int
) -> dict[str, Array]:
    columns = {"W": (inputs,), "R": (hidden,), "Wb": (), "Rb": (), "P": ()}
    blocks = (len(weights), len(native.gates), hidden)
    arrays = {role: np.zeros(blocks + rest, np.float32) for role, rest in columns.items()}
    for direction, own in enumerate(weights):
        for position, gate in enumerate(native.gates):
            for role, weight, coefficient in gate.terms:
                arrays[role][direction, position] += coefficient * (own[weight] if weight else 1)
    arrays["P"] = arrays["P"][:, : len(PEEPHOLES)]
    return {role: array.reshape(len(weights), -1, *columns[role]) for role, array in arrays.items()}


def _attributes(native: Native, directions: int) -> dict[str, Any]:
    """Only those that differ from ONNX's defaults, since some runtimes support no others."""
    attributes: dict[str, Any] = {**native.attributes, "clip": native.gates[0].clip}
    if native.activations != OPERATORS[native.operator].activations:
        activations = native.activations * directions
        attributes["activations"] = [activation.name for activation in activations]
        for position, name in enumerate(("activation_alpha", "activation_beta")):
            attributes[name] = [a.parameters[position] for a in activations if position < len(a.parameters)]
    return {name: value for name, value in attributes.items() if value}
