"""The values in an ONNX graph that can be known without running it."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper

from recurra.errors import ModelFileError
from recurra.limits import MAX_ONNX_CONSTANT

Tensor = NDArray[Any]
STANDARD_DOMAINS = ("", "ai.onnx")
_NEVER_FOLDED = ("Loop", "Scan", "SequenceMap", "Bernoulli", "Multinomial")


class NotConstantError(Exception):
    """A value depends on the input whose name is the message."""


class Scope:
    """One graph's names, and through `outer` those of the graphs around it. Values are computed on demand."""

    def __init__(
        self,
        graph: onnx.GraphProto,
        opset: int,
        folder: str,
        given: Mapping[str, Tensor] | None = None,
        outer: Scope | None = None,
    ) -> None:
        self.graph, self._opset, self._folder, self._outer = graph, opset, folder, outer
        self._given = given or {}
        self._sources: dict[str, Any] = {
            **{value.name: value for value in graph.input},
            **{tensor.name: tensor for tensor in graph.initializer},
            **{tensor.values.name: tensor for tensor in graph.sparse_initializer},
            **{name: node for node in graph.node for name in node.output},
        }
        self._known: dict[tuple[str, bool], Tensor] = {}

    def inner(self, graph: onnx.GraphProto) -> Scope:
        return Scope(graph, self._opset, self._folder, outer=self)

    def nodes(self) -> Iterator[tuple[onnx.NodeProto, Scope]]:
        """Every node in the file's order, each followed by those of its subgraphs."""
        for node in self.graph.node:
            yield node, self
            for attribute in node.attribute:
                for graph in [attribute.g] if attribute.HasField("g") else attribute.graphs:
                    yield from self.inner(graph).nodes()

    def declared_shape(self, name: str) -> list[int]:
        """As the file states it, with 0 for a free axis. Empty if it states none."""
        for value in (*self.graph.input, *self.graph.value_info):
            if value.name == name:
                return [axis.dim_value for axis in value.type.tensor_type.shape.dim]
        return self._outer.declared_shape(name) if self._outer else []

    def value(self, name: str, single: bool = False) -> Tensor:
        """With `single`, every size known only at run time counts as 1: a state made for one sequence."""
        if name in self._given:
            return self._given[name]
        if (name, single) in self._known:
            return self._known[name, single]
        source = self._sources.get(name)
        if source is None:
            if self._outer is None:
                raise ModelFileError(f"nothing in the graph is called {name!r}")
            return self._outer.value(name, single)
        if isinstance(source, onnx.ValueInfoProto):
            raise NotConstantError(name)
        if isinstance(source, onnx.NodeProto):
            results = dict(zip(source.output, self._run(source, single), strict=False))
        else:
            results = {name: self._stored(source)}
        self._known.update({(output, single): value for output, value in results.items()})
        return results[name]

    def _stored(self, tensor: onnx.TensorProto | onnx.SparseTensorProto) -> Tensor:
        if isinstance(tensor, onnx.TensorProto):
            return numpy_helper.to_array(tensor, self._folder)
        _check_size(tensor.values.name, math.prod(tensor.dims))
        values, indices = self._stored(tensor.values), self._stored(tensor.indices)
        dense = np.zeros(tuple(tensor.dims), values.dtype)
        if indices.ndim == 1:
            dense.flat[indices] = values
        else:
            dense[tuple(indices.T)] = values
        return dense

    def _run(self, node: onnx.NodeProto, single: bool) -> list[Tensor]:
        attributes = {attribute.name: attribute for attribute in node.attribute}
        if node.op_type == "Constant" and "value" in attributes:
            return [self._stored(attributes["value"].t)]
        if node.op_type == "If":
            taken = "then_branch" if self.value(node.input[0], single) else "else_branch"
            branch = self.inner(attributes[taken].g)
            return [branch.value(output.name, single) for output in branch.graph.output]
        try:
            arguments = {name: self.value(name, single) for name in node.input if name}
        except NotConstantError:
            if not (single and node.op_type == "Shape"):
                raise
            rank = len(self.declared_shape(node.input[0])) or 3
            arguments = {node.input[0]: np.zeros([1] * rank, np.float32)}
        if node.domain not in STANDARD_DOMAINS or node.op_type.startswith(("Random", *_NEVER_FOLDED)):
            raise ModelFileError(f"it comes from the operator {node.op_type}, which gives no constant")
        return self._evaluate(node, arguments)

    def _evaluate(self, node: onnx.NodeProto, arguments: dict[str, Tensor]) -> list[Tensor]:
        from onnx.reference import ReferenceEvaluator

        types = {
            name: helper.make_tensor_type_proto(helper.np_dtype_to_tensor_dtype(value.dtype), value.shape)
            for name, value in arguments.items()
            if isinstance(value, np.ndarray | np.generic)
        }
        if len(types) == len(arguments):
            # Sizes are inferred first, because a few bytes can ask for a huge tensor.
            small = {name: numpy_helper.from_array(v) for name, v in arguments.items() if v.size <= 64}
            schema = onnx.defs.get_schema(node.op_type, self._opset)
            for name, kind in onnx.shape_inference.infer_node_outputs(schema, node, types, small).items():
                _check_size(name, math.prod(axis.dim_value for axis in kind.tensor_type.shape.dim))
        inputs = [helper.make_empty_tensor_value_info(name) for name in arguments]
        outputs = [helper.make_empty_tensor_value_info(name) for name in node.output]
        graph = helper.make_graph([node], "constant", inputs, outputs)
        # The evaluator has this operator only from opset 19, which kept what it meant before.
        opset = max(self._opset, 19) if node.op_type == "DequantizeLinear" else self._opset
        results: Any = ReferenceEvaluator(graph, opsets={node.domain: opset}).run(None, arguments)
        return list(results)


def _check_size(name: str, size: int) -> None:
    if size > MAX_ONNX_CONSTANT:
        raise ModelFileError(f"{name!r} would hold {size:,} numbers; the limit is {MAX_ONNX_CONSTANT:,}")
