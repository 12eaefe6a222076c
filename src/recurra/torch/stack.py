"""What the modules share: choosing how a call runs, and running the layers one after another."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.autograd import forward_ad
from torch.nn import functional
from torch.nn.utils.rnn import PackedSequence

from recurra.errors import InputError
from recurra.torch.batch import Batch, lengths_tensor
from recurra.torch.eager import run_eagerly
from recurra.torch.layer import Layer
from recurra.torch.operators import run_operator
from recurra.torch.stepwise import run_stepwise

Runner = Callable[[Layer, Tensor, Batch, Sequence[Tensor], Sequence[Tensor]], tuple[Tensor, list[Tensor]]]

_PLAIN = (Tensor, nn.Parameter)


def current_weights(module: nn.Module, names: Sequence[str]) -> list[Any]:
    """Weight norm, pruning and parametrisations each replace a parameter by a computed attribute."""
    own = module._parameters
    return [own[name] if name in own else getattr(module, name) for name in names]


def choose_runner(tensors: Sequence[Tensor]) -> Runner:
    """The kernels where they apply: directly, or as operators when something is recording the call."""
    if torch._C._are_functorch_transforms_active() or forward_ad._current_level >= 0:
        return run_stepwise
    recorded = torch.compiler.is_compiling() or torch._C._len_torch_dispatch_stack() or torch._C._is_tracing()
    for tensor in tensors:
        if tensor.dtype is not torch.float32 or not tensor.is_cpu or not (recorded or type(tensor) in _PLAIN):
            return run_stepwise
    return run_operator if recorded else run_eagerly


def without_autocast(
    x: Tensor, states: list[Tensor], weights: Sequence[Tensor]
) -> tuple[Tensor, list[Tensor]]:
    """Under CPU autocast a float32 layer stays float32, and widens what earlier layers narrowed."""
    if torch.is_autocast_enabled("cpu") and x.is_cpu and all(w.dtype is torch.float32 for w in weights):
        x, *states = (t.float() if t.dtype in (torch.bfloat16, torch.float16) else t for t in (x, *states))
    return x, states


class Input(NamedTuple):
    """A module's input in one of its three forms, brought to a tensor and a `Batch`."""

    x: Tensor
    batch: Batch
    packed: PackedSequence | None = None
    unbatched: bool = False

    def state_shape(self, slots: int, width: int) -> tuple[int, ...]:
        return (slots, width) if self.unbatched else (slots, self.batch.size, width)


def read_input(given: Tensor | PackedSequence, lengths: Any, batch_first: bool) -> Input:
    """A tensor must have two axes or three."""
    if isinstance(given, PackedSequence):
        if lengths is not None:
            raise InputError("a PackedSequence has its own lengths: leave out lengths=")
        data, batch_sizes, order, _ = given
        size = int(batch_sizes[0]) if order is None else order.shape[0]
        return Input(data, Batch(size, False, None, batch_sizes), given)
    if lengths is not None:
        lengths = lengths_tensor(lengths)
    if given.dim() == 2:
        batch = Batch(1, batch_first, None if lengths is None else lengths.reshape(-1))
        return Input(given.unsqueeze(0 if batch_first else 1), batch, None, True)
    return Input(given, Batch(given.shape[0 if batch_first else 1], batch_first, lengths))


def _dropout(x: Tensor, rate: float, batch_first: bool) -> Tensor:
    """The mask is drawn time-major, so that a seed gives the one that torch.nn's layers draw."""
    if not batch_first:
        return functional.dropout(x, rate)
    return x * functional.dropout(x.new_ones(x.shape[1], x.shape[0], x.shape[2]), rate).transpose(0, 1)


def run_stack(
    run: Runner,
    layers: Sequence[Layer],
    given: Input,
    states: list[Tensor],
    weights: Sequence[Tensor],
    dropout: float,
) -> tuple[Any, list[Tensor]]:
    """The output and the final states, in the input's form and order. `weights` go layer by layer."""
    x, batch, packed, unbatched = given
    if unbatched:
        states = [state.unsqueeze(1) for state in states]
    elif packed is not None and packed.sorted_indices is not None:
        states = [state.index_select(1, packed.sorted_indices) for state in states]

    if len(layers) == 1:
        x, finals = run(layers[0], x, batch, states, weights)
    else:
        each, directions, by_layer = len(weights) // len(layers), layers[0].directions, []
        for index, layer in enumerate(layers):
            if index and dropout:
                x = _dropout(x, dropout, batch.batch_first)
            own = [state[index * directions : (index + 1) * directions] for state in states]
            x, finals = run(layer, x, batch, own, weights[index * each : (index + 1) * each])
            by_layer.append(finals)
        finals = [torch.cat(parts) for parts in zip(*by_layer, strict=True)]

    if unbatched:
        return x.squeeze(0 if batch.batch_first else 1), [final.squeeze(1) for final in finals]
    if packed is None:
        return x, finals
    if packed.unsorted_indices is not None:
        finals = [final.index_select(1, packed.unsorted_indices) for final in finals]
    return PackedSequence(x, packed.batch_sizes, packed.sorted_indices, packed.unsorted_indices), finals
