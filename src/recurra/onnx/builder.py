"""Writing an ONNX graph as expressions: `g.Add(g.MatMul(x, matrix), 1.0)`."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Mapping, Sequence
from importlib.metadata import version
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper

from recurra.errors import InputError
from recurra.limits import MAX_ONNX_BYTES

# Fixed, because the newest that `onnx` knows is often too new for runtimes.
OPSET, IR_VERSION = 18, 8
FLOAT, DOUBLE, BOOL = onnx.TensorProto.FLOAT, onnx.TensorProto.DOUBLE, onnx.TensorProto.BOOL
INT32, INT64 = onnx.TensorProto.INT32, onnx.TensorProto.INT64
Shape = Sequence[int | str] | None


class Builder:
    """A value is its name. Any other argument becomes a constant: float32, int64 or bool."""

    def __init__(self, outer: Builder | None = None) -> None:
        self._root: Builder = outer._root if outer else self
        self._numbers, self._bytes = itertools.count(), 0
        self._nodes: list[onnx.NodeProto] = []
        self._inputs: list[onnx.ValueInfoProto] = []
        self._outputs: list[onnx.ValueInfoProto] = []
        self._constants: list[onnx.TensorProto] = []

    def _fresh(self, hint: str) -> str:
        # The slash keeps these apart from the names of inputs and outputs.
        return f"{hint}/{next(self._root._numbers)}"

    def constant(self, value: Any) -> str:
        array = np.asarray(value)
        if array.dtype.kind in "fiu":
            array = array.astype(np.float32 if array.dtype.kind == "f" else np.int64, copy=False)
        return self.exact(array)

    def exact(self, array: NDArray[Any]) -> str:
        """A constant that keeps its dtype."""
        self._root._bytes += array.nbytes
        if self._root._bytes > MAX_ONNX_BYTES:
            raise InputError(f"the model is too large for an ONNX file, which holds {MAX_ONNX_BYTES:,} bytes")
        self._constants.append(numpy_helper.from_array(array, self._fresh("constant")))
        return self._constants[-1].name

    def node(self, op: str, outputs: int, *arguments: Any, **attributes: Any) -> list[str]:
        """An operator with several results. An empty name leaves out an optional argument."""
        names = [given if isinstance(given, str) else self.constant(given) for given in arguments]
        results = [self._fresh(op) for _ in range(outputs)]
        self._nodes.append(helper.make_node(op, names, results, **{"name": results[0], **attributes}))
        return results

    def __getattr__(self, op: str) -> Callable[..., str]:
        if not op[0].isupper():
            raise AttributeError(op)
        return functools.partial(self._single, op)

    def _single(self, op: str, *arguments: Any, **attributes: Any) -> str:
        return self.node(op, 1, *arguments, **attributes)[0]

    def scan(
        self, step: Builder, states: Sequence[str], sequences: Sequence[str], reverse: bool = False
    ) -> list[str]:
        """Run `step`, which takes the states and then a slice of each sequence, and gives the next states and
        then a slice of each result. Returns the final states and the results."""
        results = len(step._outputs) - len(states)
        return self.node(
            "Scan",
            len(step._outputs),
            *states,
            *sequences,
            body=step.graph("step"),
            num_scan_inputs=len(sequences),
            scan_input_directions=[int(reverse)] * len(sequences),
            scan_output_directions=[int(reverse)] * results or None,
        )

    def joined(self, values: Sequence[str], axis: int) -> str:
        return values[0] if len(values) == 1 else self.Concat(*values, axis=axis)

    def input(self, kind: int, shape: Shape = None, name: str | None = None) -> str:
        self._inputs.append(helper.make_tensor_value_info(name or self._fresh("input"), kind, shape))
        return self._inputs[-1].name

    def output(self, value: str, kind: int, shape: Shape = None, name: str | None = None) -> None:
        name = name or self._fresh("output")
        self._nodes.append(helper.make_node("Identity", [value], [name]))
        self._outputs.append(helper.make_tensor_value_info(name, kind, shape))

    def graph(self, name: str) -> onnx.GraphProto:
        """What has been written, less whatever no output needs."""
        needed, nodes = {output.name for output in self._outputs}, []
        for node in reversed(self._nodes):
            if not needed.isdisjoint(node.output):
                nodes.append(node)
                needed.update(_names_read(node))
        constants = [constant for constant in self._constants if constant.name in needed]
        return helper.make_graph(nodes[::-1], name, self._inputs, self._outputs, constants)

    def model(self, name: str, metadata: Mapping[str, str]) -> onnx.ModelProto:
        model = helper.make_model(
            self.graph(name),
            ir_version=IR_VERSION,
            opset_imports=[helper.make_opsetid("", OPSET)],
            producer_name="recurra",
            producer_version=version("recurra"),
        )
        helper.set_model_props(model, dict(metadata))
        return model


def _names_read(node: onnx.NodeProto) -> list[str]:
    inner = (inner for attribute in node.attribute for inner in attribute.g.node)
    return [*node.input, *(name for one in inner for name in _names_read(one))]
