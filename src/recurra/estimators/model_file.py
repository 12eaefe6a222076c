"""The model file: safetensors with a JSON document, a version and a checksum. See docs/model-file.md."""

import hashlib
import json
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from importlib import import_module
from typing import Any, TypeVar

import numpy as np
import safetensors.numpy

from recurra.errors import InputError, ModelFileError
from recurra.estimators.atomic import FilePath, check_writable, write_atomically
from recurra.kernels.memory import Array
from recurra.nn.architecture import Architecture
from recurra.nn.linear import Linear
from recurra.nn.recurrent import Recurrent

__all__ = ["FORMAT", "Contents", "check_writable", "load", "read", "write"]

FORMAT = 1
# The only classes that a file can ask for.
KINDS = {
    "tagger": ("recurra", "Tagger"),
    "classifier": ("recurra", "SequenceClassifier"),
    "regressor": ("recurra", "SequenceRegressor"),
}
_DOCUMENT = "document.json"
_STAMP = re.compile(rb'"recurra":"format (\d{1,9})(?:, sha256 ([0-9a-f]{64}))?')
_BLANK = "0" * 64
_MOST_HEADER_BYTES = 100_000_000  # the safetensors format's own limit
# What reading a document of the wrong structure can raise.
_MALFORMED = (ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RecursionError)

T = TypeVar("T")


@dataclass
class Contents:
    """A model's JSON-ready `data` and its named `arrays`.

    Anyone can write a file with a right checksum, so read one only through the methods that check.
    """

    data: dict[str, Any] = field(default_factory=dict)
    arrays: dict[str, Any] = field(default_factory=dict)

    def value(self, name: str, kind: type[T]) -> T:
        if type(value := self.data.get(name)) is not kind:
            raise InputError(f"its {name!r} is missing or is not of type {kind.__name__}")
        return value

    def names(self, name: str, most: int | None = None) -> list[str]:
        """A list of different strings."""
        names = self.value(name, list)
        if not set(map(type, names)) <= {str} or len(set(names)) != len(names):
            raise InputError(f"its {name!r} must be different strings")
        if most is not None and len(names) > most:
            raise InputError(f"it has {len(names):,} {name}; the limit is {most:,}")
        return names

    def array(self, name: str, shape: tuple[int | None, ...], dtype: Any = np.float32) -> Any:
        """A finite array of this shape, in which None stands for any size but zero."""
        if (array := self.arrays.get(name)) is None:
            raise InputError(f"the array {name!r} is missing")
        fits = array.ndim == len(shape) and all(
            size == wanted or (wanted is None and size)
            for size, wanted in zip(array.shape, shape, strict=True)
        )
        if not fits or array.dtype != dtype:
            found, wanted = f"{array.dtype} {list(array.shape)}", f"{np.dtype(dtype)} {list(shape)}"
            raise InputError(f"the array {name!r} is {found}, not {wanted}")
        if not np.isfinite(array).all():
            raise InputError(f"the array {name!r} holds NaN or infinity")
        return array

    def put_layer(self, name: str, layer: Recurrent) -> None:
        self.data[name] = layer.architecture.to_data()
        self.arrays |= {f"{name}.{key}": value for key, value in layer.weights.items()}

    def layer(self, name: str) -> Recurrent:
        """Its weights must be in the file, so a small file cannot ask for much memory."""
        architecture = Architecture.from_data(self.value(name, dict))
        weights = {key: self.array(f"{name}.{key}", slot.shape) for key, slot in architecture.weights.items()}
        return Recurrent.from_weights(architecture, weights)

    def put_linear(self, name: str, linear: Linear) -> None:
        self.arrays |= {f"{name}.weight": linear.weight.value, f"{name}.bias": linear.bias.value}

    def linear(self, name: str, inputs: int, outputs: int) -> Linear:
        weight: Array = self.array(f"{name}.weight", (outputs, inputs))
        return Linear(weight, self.array(f"{name}.bias", (outputs,)))


def _plain(value: Any) -> Any:
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    raise InputError(f"a model file cannot hold {value!r}: only numbers, text, lists and dicts")


def _checksum(content: bytes, start: int) -> bytes:
    """Of every byte, with zeros in the checksum's own place."""
    view = memoryview(content)
    digest = hashlib.sha256(view[:start])
    digest.update(_BLANK.encode())
    digest.update(view[start + len(_BLANK) :])
    return digest.hexdigest().encode()


def write(path: FilePath, contents: Contents) -> None:
    document = json.dumps(contents.data, separators=(",", ":"), default=_plain).encode()
    arrays = {name: np.ascontiguousarray(array) for name, array in contents.arrays.items()}
    arrays[_DOCUMENT] = np.frombuffer(document, np.uint8)
    # One entry of metadata, since safetensors writes several in a random order.
    content = safetensors.numpy.save(arrays, {"recurra": f"format {FORMAT}, sha256 {_BLANK}"})
    stamp = _STAMP.search(content)
    assert stamp
    view, (start, end) = memoryview(content), stamp.span(2)
    write_atomically(path, view[:start], _checksum(content, start), view[end:])


def _verified_bytes(path: FilePath) -> bytes:
    with open(path, "rb") as file:
        start = file.read(9)
        if not start:
            raise InputError("the file is empty")
        size = int.from_bytes(start[:8], "little")
        header = start + file.read(size) if start[8:] == b"{" and size <= _MOST_HEADER_BYTES else b""
        if not (stamp := _STAMP.search(header)):
            cut_short = header and len(header) <= 8 + size
            raise InputError("the file is truncated" if cut_short else "this is not a Recurra model file")
        if int(stamp[1]) > FORMAT:
            raise InputError(
                f"the file has format {int(stamp[1])}, and this Recurra reads format {FORMAT}: upgrade it"
            )
        content = header + file.read()
    if int(stamp[1]) != FORMAT or stamp[2] != _checksum(content, stamp.start(2)):
        raise InputError("the file is truncated or was altered: its checksum does not match")
    return content


def read(path: FilePath) -> Contents:
    try:
        arrays = safetensors.numpy.load(_verified_bytes(path))
    except safetensors.SafetensorError as error:
        raise InputError(f"the file is malformed: {error}") from error
    data = json.loads(arrays.pop(_DOCUMENT).tobytes())
    if not isinstance(data, Mapping):
        raise InputError("its document is not a JSON object")
    return Contents(dict(data), arrays)


def load(path: FilePath) -> Any:
    """The tagger, classifier or regressor that was saved at `path`. Nothing in the file runs as code."""
    path = os.fspath(path)
    try:
        contents = read(path)
        if (kind := contents.value("kind", str)) not in KINDS:
            raise InputError(f"this Recurra knows no model of the kind {kind!r}")
        module, name = KINDS[kind]
        return getattr(import_module(module), name).from_contents(contents)
    except OSError as error:
        raise ModelFileError(f"{path}: {error.strerror}") from error
    except _MALFORMED as error:
        cause = str(error) if isinstance(error, InputError) else f"the file is malformed: {error!r}"
        raise ModelFileError(f"{path}: {_one_line(cause)}") from error


def _one_line(text: str) -> str:
    """Text from a file may be long, or hold codes that a terminal would act on."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text[:300])
