"""One RNN, GRU or LSTM node as a layer."""

import math
from typing import Any

import numpy as np
import onnx

from recurra.errors import ModelFileError
from recurra.kernels.memory import Array
from recurra.nn.architecture import Architecture
from recurra.nn.checks import floats
from recurra.nn.recurrent import Recurrent
from recurra.onnx.activations import FORMULAS, Activation
from recurra.onnx.cells import DIRECTION, Activations, cell_for
from recurra.onnx.constants import NotConstantError, Scope, Tensor
from recurra.onnx.operators import INPUTS, OPERATORS, PEEPHOLES
from recurra.onnx.starts import StartedArchitecture

_Type = onnx.AttributeProto
_ATTRIBUTES = {
    "activations": _Type.STRINGS,
    "activation_alpha": _Type.FLOATS,
    "activation_beta": _Type.FLOATS,
    "clip": _Type.FLOAT,
    "direction": _Type.STRING,
    "hidden_size": _Type.INT,
    "layout": _Type.INT,
    "output_sequence": _Type.INT,  # up to opset 6; it says only whether Y may be left out
}
_DIRECTIONS = ("forward", "reverse", "bidirectional")
_ACTIVATION_NAMES = {name.lower(): name for name in FORMULAS}


class RecurrentNode:
    def __init__(self, node: onnx.NodeProto, scope: Scope) -> None:
        self._kind, self._operator, self._scope = node.op_type, OPERATORS[node.op_type], scope
        most = len(INPUTS) if self._kind == "LSTM" else INPUTS.index("initial_c")
        if any(node.input[most:]):
            raise ModelFileError(f"it has {len(node.input)} inputs, but the operator takes {most}")
        self._inputs = {role: name for role, name in zip(INPUTS, node.input, strict=False) if name}
        self._attributes = {attribute.name: self._read(attribute) for attribute in node.attribute}
        self._direction = self._choice("direction", _DIRECTIONS)
        self._directions: int = 1 + (self._direction == "bidirectional")
        self._batch_first = self._choice("layout", (0, 1))

    def _read(self, attribute: onnx.AttributeProto) -> Any:
        wanted = _Type.INT if attribute.name == self._operator.switch else _ATTRIBUTES.get(attribute.name)
        if wanted is None:
            raise ModelFileError(f"the attribute {attribute.name!r} is unknown")
        if attribute.type != wanted:
            raise ModelFileError(f"{attribute.name} must be of the type {_Type.AttributeType.Name(wanted)}")
        value = onnx.helper.get_attribute_value(attribute)
        return value.decode(errors="replace") if isinstance(value, bytes) else value

    def _choice(self, name: str, choices: tuple[Any, ...]) -> Any:
        value = self._attributes.get(name, choices[0])
        if value not in choices:
            raise ModelFileError(f"{name} is {value!r}, but must be one of {', '.join(map(str, choices))}")
        return value

    def layer(self) -> Recurrent:
        arrays = self._arrays()
        cell, options = cell_for(
            self._kind,
            self._activations(),
            self._clip(),
            bias="B" in arrays,
            switch=bool(self._attributes.get(self._operator.switch or "")),
            peepholes="P" in arrays,
        )
        hidden_size, both, reverse = arrays["R"].shape[2], self._directions == 2, self._direction == "reverse"
        architecture = Architecture(cell, arrays["W"].shape[2], hidden_size, 1, both, reverse, options)
        self._check_lengths()
        if starts := self._starts(hidden_size):
            architecture = StartedArchitecture(architecture, starts)
        return Recurrent.from_weights(architecture, self._per_gate(architecture, arrays))

    def _clip(self) -> float | None:
        clip: float = self._attributes.get("clip", math.inf)
        if not clip > 0:
            raise ModelFileError(f"clip is {clip}, but must be above 0")
        return clip if clip < np.finfo(np.float32).max else None

    def _activations(self) -> Activations:
        count = len(self._operator.activations)
        given = [name.decode(errors="replace") for name in self._attributes.get("activations", [])]
        if self._kind == "RNN" and len(given) == 2:  # the operator's default has two, whatever the direction
            given = given[: self._directions]
        if not given:
            return (self._operator.activations,) * self._directions
        if len(given) != count * self._directions:
            raise ModelFileError(f"activations has {len(given)} names, not {count * self._directions}")
        lists = [list(self._attributes.get(f"activation_{name}", [])) for name in ("alpha", "beta")]
        if not np.isfinite(lists[0] + lists[1]).all():
            raise ModelFileError("activation_alpha and activation_beta must be finite")
        found = []
        for name in given:
            if (known := _ACTIVATION_NAMES.get(name.lower())) is None:
                raise ModelFileError(f"the activation {name!r} is unknown; ONNX has {', '.join(FORMULAS)}")
            if known == "ThresholdedRelu" and not lists[0]:
                raise ModelFileError(
                    "ThresholdedRelu has no activation_alpha, which ONNX takes as 1 and ONNX Runtime as 0"
                )
            # Only an activation that needs an alpha or a beta takes one from its list.
            needed = zip(lists, FORMULAS[known].defaults, strict=False)
            found.append(Activation(known, tuple(left.pop(0) if left else usual for left, usual in needed)))
        return tuple(tuple(found[start : start + count]) for start in range(0, len(found), count))

    def _constant(self, role: str, single: bool = False) -> Tensor:
        try:
            value = np.asarray(self._scope.value(self._inputs[role], single))
        except NotConstantError:
            raise
        except Exception as error:  # onnx's reader and evaluator raise whatever NumPy does
            cause = "its definition is circular or too deep" if isinstance(error, RecursionError) else error
            raise ModelFileError(f"{role} cannot be read: {cause}") from error
        # NumPy knows bfloat16 and the 8-bit floats only as extension types.
        return value.astype(np.float32) if value.dtype.kind == "V" else value

    def _weight(self, role: str, *shape: int | str) -> Array:
        if role not in self._inputs:
            raise ModelFileError(f"the input {role} is missing")
        try:
            return floats(role, self._constant(role), (self._directions, *shape))
        except NotConstantError as name:
            raise ModelFileError(
                f"{role} is not constant: it depends on {str(name)!r}, which is known only at run time "
                "(inputs= gives values to the model's inputs)"
            ) from None

    def _arrays(self) -> dict[str, Array]:
        hidden_size = self._weight("R", "rows", "hidden_size").shape[2]
        if (stated := self._attributes.get("hidden_size", hidden_size)) != hidden_size:
            raise ModelFileError(f"hidden_size is {stated}, but R has {hidden_size} columns")
        rows = len(self._operator.gates) * hidden_size
        arrays = {"W": self._weight("W", rows, "input_size"), "R": self._weight("R", rows, hidden_size)}
        optional = {"B": 2 * rows, "P": len(PEEPHOLES) * hidden_size}
        return arrays | {
            role: self._weight(role, size) for role, size in optional.items() if role in self._inputs
        }

    def _fixed(self, role: str, single: bool = False) -> Tensor | None:
        """An input that the layer takes as an argument, if the file fixes it."""
        try:
            return self._constant(role, single) if role in self._inputs else None
        except NotConstantError:
            return None

    def _check_lengths(self) -> None:
        if (lengths := self._fixed("sequence_lens")) is None:
            return
        shape = self._scope.declared_shape(self._inputs.get("X", ""))
        time = shape[self._batch_first] if len(shape) == 3 else 0
        if (lengths != (time or lengths.max(initial=0))).any():
            raise ModelFileError(
                "sequence_lens is a constant that cuts sequences short; a layer takes lengths with each call"
            )

    def _starts(self, hidden_size: int) -> dict[str, Array]:
        starts = {}
        for state in self._operator.states:
            role = f"initial_{state}"
            if (value := self._fixed(role, single=True)) is None or not value.any():
                continue
            if (value == value.flat[0]).all():
                value = np.full((self._directions, 1, hidden_size), value.flat[0])
            elif self._batch_first and value.ndim == 3:
                value = value.swapaxes(0, 1)
            start = floats(role, value, (self._directions, "batch", hidden_size))
            starts[state] = start[:, :1] if (start == start[:, :1]).all() else start
        return starts

    def _per_gate(self, architecture: Architecture, arrays: dict[str, Array]) -> dict[str, Array]:
        gates, names = self._operator.gates, architecture.graph.weights
        # The names of the blocks of each array. A GRU's candidate keeps its recurrent part apart.
        separate = "n_memory.h" in names
        recurrent = ["n_memory" if gate == "n" and separate else gate for gate in gates]
        blocks = {
            "W": [f"{gate}.x" for gate in gates],
            "R": ["n.1" if gate == "n" else f"{gate}.h" for gate in recurrent],
            "B": [f"{gate}.bias" for gate in (*gates, *recurrent)],
            "P": [f"{gate}.peephole" for gate in PEEPHOLES],
        }
        weights: dict[str, Array] = {}
        for direction in range(self._directions):
            own = {DIRECTION: np.array([-1 if direction else 1], np.float32)}
            for role, array in arrays.items():
                for name, block in zip(
                    blocks[role], np.split(array[direction], len(blocks[role])), strict=True
                ):
                    own[name] = own[name] + block if name in own else block
            weights |= {architecture.prefix(0, direction) + name: own[name] for name in names}
        return weights
