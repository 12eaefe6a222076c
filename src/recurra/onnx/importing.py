"""`from_onnx`."""

import contextlib
import copy
import os
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import onnx
from google.protobuf.message import DecodeError  # type: ignore[import-untyped]
from numpy.typing import ArrayLike
from onnx.inliner import inline_local_functions

from recurra.errors import InputError, ModelFileError
from recurra.nn.recurrent import Recurrent
from recurra.onnx.constants import STANDARD_DOMAINS, Scope
from recurra.onnx.nodes import RecurrentNode
from recurra.onnx.operators import OPERATORS


def from_onnx(
    source: str | os.PathLike[str] | bytes | onnx.ModelProto, *, inputs: Mapping[str, ArrayLike] | None = None
) -> list[Recurrent]:
    """A layer for each RNN, GRU and LSTM node of a model, in the file's order, subgraphs included.

        [layer] = from_onnx("lstm.onnx")
        y, state = layer(x, lengths)

    Layers are batch-first, whatever the node's layout. `inputs` gives values to inputs of the model, for a
    file that takes its weights at run time.
    """
    if not isinstance(source, str | os.PathLike | bytes | onnx.ModelProto):
        raise InputError(f"from_onnx takes a path, bytes or a ModelProto, not {type(source).__name__}")
    path = Path(source) if isinstance(source, str | os.PathLike) else None
    try:
        model = _parsed(source if isinstance(source, bytes | onnx.ModelProto) else _read(Path(source)))
        return _layers(_inlined(model), str(path.parent) if path else "", inputs or {})
    except InputError as error:
        raise ModelFileError(f"{path or 'the ONNX model'}: {' '.join(str(error).split())}") from error


def _read(path: Path) -> bytes:
    try:
        if path.stat().st_size > onnx.checker.MAXIMUM_PROTOBUF:
            raise ModelFileError("not an ONNX file: none is over 2 GiB")
        return path.read_bytes()
    except OSError as error:
        raise ModelFileError(error.strerror) from error


def _parsed(source: bytes | onnx.ModelProto) -> onnx.ModelProto:
    """Without the tensors that lie in other files: only those that a layer needs are read."""
    with contextlib.suppress(DecodeError):
        model = onnx.load_model_from_string(source) if isinstance(source, bytes) else source
        if model.HasField("graph") and model.opset_import:
            return model
    raise ModelFileError("not an ONNX file, or a damaged one")


def _inlined(model: onnx.ModelProto) -> onnx.ModelProto:
    if not model.functions:
        return model
    # The inliner skips a function of another opset, though a valid model's operators mean the same in both.
    model = copy.deepcopy(model)
    versions = {opset.domain: opset.version for opset in model.opset_import}
    for opset in (opset for function in model.functions for opset in function.opset_import):
        opset.version = versions.setdefault(opset.domain, opset.version)
    try:
        return inline_local_functions(model)
    except Exception as error:  # onnx's C++ raises several unrelated types
        raise ModelFileError(f"its local functions cannot be expanded: {error}") from error


def _layers(model: onnx.ModelProto, folder: str, inputs: Mapping[str, ArrayLike]) -> list[Recurrent]:
    declared = [value.name for value in model.graph.input]
    if unknown := [name for name in inputs if name not in declared]:
        raise InputError(f"there is no input {unknown[0]!r}; the inputs are {declared}")
    opset = max((one.version for one in model.opset_import if one.domain in STANDARD_DOMAINS), default=1)
    given = {name: np.asarray(value) for name, value in inputs.items()}
    layers = []
    for node, scope in Scope(model.graph, opset, folder, given).nodes():
        # Runtimes have their own variants, such as com.microsoft's DynamicQuantizeLSTM.
        if not str(node.op_type).endswith(tuple(OPERATORS)):
            continue
        try:
            if node.domain not in STANDARD_DOMAINS or node.op_type not in OPERATORS:
                raise ModelFileError(f"this operator of the domain {node.domain!r} is not standard ONNX")
            layers.append(RecurrentNode(node, scope).layer())
        except InputError as error:
            name = repr(node.name) if node.name else f"number {len(layers) + 1}"
            raise ModelFileError(f"{node.op_type} node {name}: {error}") from error
    if not layers:
        raise ModelFileError(
            "there is no RNN, GRU or LSTM node; a loop of other operators cannot be imported"
        )
    return layers
