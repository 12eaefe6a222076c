"""`to_onnx`."""

import json
from collections.abc import Callable
from typing import Any

from recurra.errors import InputError
from recurra.estimators.atomic import FilePath, check_writable, write_atomically
from recurra.estimators.base import Estimator
from recurra.nn.recurrent import Recurrent
from recurra.onnx.builder import Builder
from recurra.onnx.layers import write_bare_layer
from recurra.onnx.numeric import write_classifier, write_regressor
from recurra.onnx.tagger import write_tagger

# Each writes the graph and returns the metadata.
_WRITERS: dict[str, Callable[[Builder, Any], dict[str, Any]]] = {
    "tagger": write_tagger,
    "classifier": write_classifier,
    "regressor": write_regressor,
}


def to_onnx(model: Recurrent | Estimator, path: FilePath, *, with_state: bool = False) -> None:
    """Write a layer or a fitted estimator as an ONNX file, for any batch size and length.

    A layer's file takes x [batch, time, input] and int32 lengths [batch], and gives y and each final state.
    `with_state` adds an input for each initial state, to run a long sequence a chunk at a time.
    docs/onnx.md lists the estimators' inputs and outputs.
    """
    if not isinstance(model, Recurrent | Estimator):
        raise InputError(
            f"to_onnx takes a Recurrent layer or a fitted estimator, not {type(model).__name__}; "
            "a PyTorch module becomes a layer by recurra.from_torch, or by its to_layer()"
        )
    if with_state and not isinstance(model, Recurrent):
        raise InputError("with_state is for a Recurrent layer, not an estimator")
    check_writable(path)
    g = Builder()
    if isinstance(model, Recurrent):
        write_bare_layer(g, model, with_state)
        kind, metadata = "layer", {}
    else:
        model.check_fitted()
        kind, metadata = model.kind, _WRITERS[model.kind](g, model)
    # A label that JSON lacks, such as a date, is written as its text.
    texts = {key: json.dumps(value, separators=(",", ":"), default=str) for key, value in metadata.items()}
    write_atomically(path, g.model(kind, texts).SerializeToString())
