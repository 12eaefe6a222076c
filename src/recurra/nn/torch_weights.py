"""PyTorch's layout of recurrent weights, and `from_torch`. PyTorch itself is not needed."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from recurra.errors import InputError
from recurra.kernels.memory import Array
from recurra.nn.architecture import Architecture
from recurra.nn.checks import floats
from recurra.nn.recurrent import Recurrent

# For each cell, its linears in the order of the blocks of weight_ih and of weight_hh.
BLOCKS = {
    "elman": (("h",), ("h",)),
    "gru": (("r", "z", "n"), ("r", "z", "n_memory")),
    "lstm": (("i", "f", "g", "o"), ("i", "f", "g", "o")),
}
_KEY = re.compile(r"(?P<prefix>.*?)(?P<name>(weight|bias)_(ih|hh|hr))(?P<suffix>_l\d+(_reverse)?)?")


def from_torch(source: Any, *, nonlinearity: str | None = None) -> Recurrent:
    """A layer with the weights of an nn.RNN, nn.GRU or nn.LSTM, of their cells, or of a mapping of arrays.

    A mapping has the keys of the module's `state_dict`. It does not tell an RNN's `nonlinearity`, which is
    then tanh unless given. The layer is batch-first, whatever the module was.
    """
    module, arrays = _arrays(source)
    if any(np.ndim(arrays.get(key, 0)) != 2 for key in ("weight_ih_l0", "weight_hh_l0")):
        raise InputError("from_torch needs the matrices weight_ih_l0 and weight_hh_l0")
    (rows, input_size), outputs = arrays["weight_ih_l0"].shape, arrays["weight_hh_l0"].shape[1]
    keywords: dict[str, Any] = {} if "bias_ih_l0" in arrays else {"bias": False}
    if "weight_hr_l0" in arrays:
        keywords["projection"] = outputs
    hidden_size = rows // 4 if "projection" in keywords else outputs
    cell = next((name for name, (blocks, _) in BLOCKS.items() if rows == len(blocks) * hidden_size), None)
    if cell is None:
        raise InputError(
            f"weight_ih_l0 has {rows} rows, which is not 1, 3 or 4 times {hidden_size} hidden units"
        )
    if cell == "elman":
        if module and not isinstance(source, Mapping):
            source = source.get_submodule(module)
        keywords["activation"] = nonlinearity or getattr(source, "nonlinearity", "tanh")
    elif nonlinearity not in (None, "tanh"):
        raise InputError(f"nonlinearity= is for an nn.RNN, but these are the weights of an nn.{cell.upper()}")

    layers = sum(bool(re.fullmatch(r"weight_ih_l\d+", key)) for key in arrays)
    both = "weight_ih_l0_reverse" in arrays
    architecture = Architecture(cell, input_size, hidden_size, layers, both, keywords=keywords)
    weights = _per_gate(architecture, arrays)
    if arrays:
        raise InputError(f"{next(iter(arrays))} does not fit the other arrays")
    return Recurrent.from_weights(architecture, weights)


def _arrays(source: Any) -> tuple[str, dict[str, Any]]:
    """The path of the recurrent module inside `source`, and its arrays by their names in nn.LSTM."""
    if isinstance(source, type) or not (isinstance(source, Mapping) or hasattr(source, "state_dict")):
        raise InputError(f"from_torch takes a module or a mapping of arrays, not {type(source).__name__}")
    given = source if isinstance(source, Mapping) else source.state_dict()
    matches = [match for key in given if (match := _KEY.fullmatch(str(key)))]
    if len(prefixes := sorted({match["prefix"] for match in matches})) > 1:
        raise InputError(
            f"there are several recurrent modules here ({', '.join(prefixes)}): pass one of them"
        )
    # Pruning, weight norm and cells of one's own add arrays, without which the layer would differ.
    own = [str(key) for prefix in prefixes for key in given if str(key).startswith(prefix)]
    if strange := [key for key in own if not _KEY.fullmatch(key)]:
        raise InputError(
            f"{strange[0]} is no part of a plain nn.RNN, nn.GRU or nn.LSTM: pass only their own arrays, "
            "and remove any pruning or parametrisation first"
        )

    def as_array(value: Any) -> Any:
        return value.detach().cpu().float().numpy() if hasattr(value, "detach") else np.asarray(value)

    arrays = {match["name"] + (match["suffix"] or "_l0"): as_array(given[match[0]]) for match in matches}
    return "".join(prefixes).rpartition(".")[0], arrays


def _per_gate(architecture: Architecture, arrays: dict[str, Any]) -> dict[str, Array]:
    """Cut up and remove from `arrays` what the architecture needs."""
    weights: dict[str, Array] = {}

    def take(key: str, names: list[str]) -> None:
        if names[0] not in architecture.weights:
            return
        if key not in arrays:
            raise InputError(f"{key} is missing")
        rows, *columns = architecture.weights[names[0]].shape
        whole = floats(key, arrays.pop(key), (rows * len(names), *columns))
        for name, block in zip(names, np.split(whole, len(names)), strict=True):
            weights[name] = weights[name] + block if name in weights else block  # a gate's two biases add up

    for layer in range(architecture.layers):
        for direction in range(architecture.directions):
            prefix, suffix = architecture.prefix(layer, direction), f"_l{layer}" + "_reverse" * direction
            for side, operand, linears in zip(("ih", "hh"), "xh", BLOCKS[architecture.name], strict=True):
                take(f"weight_{side}{suffix}", [f"{prefix}{linear}.{operand}" for linear in linears])
                take(f"bias_{side}{suffix}", [f"{prefix}{linear}.bias" for linear in linears])
            take(f"weight_hr{suffix}", [f"{prefix}projection.0"])
    return weights
