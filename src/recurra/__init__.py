"""Recurrent networks compiled from their equations.

Public names load on first use, so that a command pays only for what it needs.
"""

from importlib import import_module
from typing import Any

_NAMES_BY_MODULE = {
    "diagnosis": ["diagnose"],
    "errors": ["RecurraError"],
    "estimators.classifier": ["SequenceClassifier"],
    "estimators.model_file": ["load"],
    "estimators.regressor": ["SequenceRegressor"],
    "estimators.tagger": ["Tagger"],
    "graph": ["Cell", "cell"],
    "graph.functions": [
        "exp", "layer_norm", "log", "log_sigmoid", "maximum", "minimum", "reduce_max", "reduce_mean",
        "reduce_sum", "relu", "sigmoid", "softmax", "softplus", "sqrt", "tanh", "where",
    ],
    "kernels.threads": ["get_threads", "set_threads"],
    "nn.recurrent": ["Recurrent"],
    "nn.torch_weights": ["from_torch"],
    "onnx": ["from_onnx", "to_onnx"],
    "report": ["inspect"],
    "text.example": ["Entity", "Example"],
    "text.readers": ["read"],
    "training.optimiser": ["AdamW"],
}  # fmt: skip
_MODULE_OF = {name: module for module, names in _NAMES_BY_MODULE.items() for name in names}
__all__ = [name for name, module in _MODULE_OF.items() if module not in ("onnx", "report")]
_SUBMODULES = ("cells", "testing", "torch")


def __getattr__(name: str) -> Any:
    if name in _SUBMODULES:
        return import_module(f"recurra.{name}")
    if name not in _MODULE_OF:
        raise AttributeError(f"module 'recurra' has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"recurra.{_MODULE_OF[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return sorted({*globals(), *_MODULE_OF})
