"""One layer of a module, in one or both directions, and its kernels on the memory of tensors."""

import functools
import itertools
import json
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from recurra.errors import InputError
from recurra.graph import Cell
from recurra.kernels import memory
from recurra.kernels.engine import Saved, States
from recurra.kernels.kernel import run
from recurra.kernels.memory import Array, IntArray
from recurra.kernels.sequences import Sequences
from recurra.kernels.threads import borrowed_team
from recurra.nn.architecture import Architecture
from recurra.torch.team import torch_team

Shape = tuple[int, ...]


class Layer:
    """It holds no weights. A call takes tensors of `shapes` that, end to end, make up the flat weights.

    States are in the cell's order, each [directions, batch, width]; none at all means the initial values.
    Every tensor is float32 on the CPU.
    """

    def __init__(self, architecture: Architecture, shapes: Sequence[Sequence[int]]) -> None:
        self.architecture, self.shapes = architecture, [tuple(shape) for shape in shapes]
        [self.engine] = architecture.engines
        self.directions, self.output_size = architecture.directions, architecture.output_size
        self.state_widths = list(architecture.state_widths.values())
        # Operators take no Python objects, so they get the layer as text.
        self.description = json.dumps([architecture.to_data(), self.shapes], separators=(",", ":"))

        edges = [0, *itertools.accumulate(map(math.prod, self.shapes))]
        if edges[-1] != architecture.weight_count:
            raise InputError(f"the tensors hold {edges[-1]} weights, not {architecture.weight_count}")
        self.stretches = [slice(*pair) for pair in itertools.pairwise(edges)]
        # For each of the cell's weights: the tensor that holds it, and how many bytes into that it starts.
        starts = np.array([slot.where.start for slot in architecture.weights.values()], np.int64)
        self._holders = np.searchsorted(edges, starts.reshape(self.directions, -1), "right") - 1
        self._offsets = 4 * (starts.reshape(self.directions, -1) - np.array(edges)[self._holders])

    def __reduce__(self) -> Any:
        return Layer, (self.architecture, self.shapes)

    def __deepcopy__(self, memo: Any) -> "Layer":
        return self

    def _addresses(self, weights: Sequence[Tensor]) -> tuple[IntArray, list[Tensor]]:
        """Also the tensors that the addresses point into, for the caller to keep alive."""
        if [weight.shape for weight in weights] != self.shapes:
            raise InputError(f"the weights must have shapes {self.shapes}, not {[w.shape for w in weights]}")
        dense = [weight.resolve_neg().contiguous() for weight in weights]
        pointers = np.array([weight.data_ptr() for weight in dense], np.int64)
        return pointers[self._holders] + self._offsets, dense

    def _states(self, given: Sequence[Tensor | None], batch: int) -> tuple[States, list[Tensor]]:
        """What the kernel takes, and views of the result that it will write. A missing state is zero."""
        directions = self.directions
        result = self.architecture.new_states(batch)
        views = self.architecture.split_states(result, batch).values()
        joined = None
        if any(state is not None for state in given):
            arrays = [
                np.zeros_like(view) if state is None else state.numpy(force=True)
                for state, view in zip(given, views, strict=True)
            ]
            joined = np.concatenate(arrays, axis=None)
        return States(joined, result, directions), [torch.from_numpy(view) for view in views]

    def forward(
        self,
        x: Tensor,
        sequences: Sequences,
        states: Sequence[Tensor],
        weights: Sequence[Tensor],
        input_gradient: bool | None = None,
        saved: Saved | None = None,
    ) -> tuple[Tensor, list[Tensor], Saved | None]:
        """The output, the final states and, with `input_gradient` True or False, what `backward` needs."""
        token = borrowed_team.set(torch_team())
        try:
            if input_gradient is None:
                forward = self.engine.inference
            else:
                forward = self.engine.training(input_gradient)[0]
                saved = saved or forward.new_saved(sequences)
            # Packing anew each time is the only safe way: a write through `.data` leaves no trace.
            addresses, _alive = self._addresses(weights)
            packed, packing = forward.packing(addresses)
            carried, finals = self._states(states, sequences.count)
            y = memory.empty(sequences.rows, self.output_size)
            run(packing, forward.phase(packed, sequences, saved, _rows(x), y, carried))
        finally:
            borrowed_team.reset(token)
        return torch.from_numpy(y.reshape(*x.shape[:-1], self.output_size)), finals, saved

    def backward(
        self,
        dy: Tensor,
        sequences: Sequences,
        dfinals: Sequence[Tensor | None],
        weights: Sequence[Tensor],
        input_gradient: bool,
        saved: Saved,
    ) -> tuple[Tensor, list[Tensor], Array]:
        """The gradients of x (no columns unless asked for), of the initial states and of the weights."""
        token = borrowed_team.set(torch_team())
        try:
            backward = self.engine.training(input_gradient)[1]
            addresses, _alive = self._addresses(weights)
            packed, packing = backward.packing(addresses)
            run(packing)
            carried, dstates = self._states(dfinals, sequences.count)
            flat = memory.empty(self.architecture.weight_count)
            dx = backward.backward(packed, _rows(dy), sequences, carried, saved, flat)
        finally:
            borrowed_team.reset(token)
        return torch.from_numpy(dx.reshape(*dy.shape[:-1], dx.shape[1])), dstates, flat


def _rows(tensor: Tensor) -> Array:
    """[..., width] as contiguous [rows, width], on the tensor's own memory if it is contiguous."""
    if not tensor.is_contiguous():
        tensor = torch.from_numpy(memory.empty(*tensor.shape)).copy_(tensor.detach())
    array: Array = tensor.numpy(force=True)
    return array.reshape(-1, array.shape[-1])


@functools.lru_cache(maxsize=256)
def described(description: str) -> Layer:
    data, shapes = json.loads(description)
    return Layer(Architecture.from_data(data), shapes)


def single_layers(
    cell: Cell | str,
    input_size: int,
    hidden_size: int,
    layers: int,
    bidirectional: bool,
    reverse: bool,
    keywords: Mapping[str, Any],
) -> list[Architecture]:
    """A stack's layers, each on its own."""
    singles = []
    for _ in range(layers):
        singles.append(Architecture(cell, input_size, hidden_size, 1, bidirectional, reverse, keywords))
        input_size = singles[-1].output_size
    return singles
