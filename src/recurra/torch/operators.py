"""A layer as the registered operators `recurra::layer` and `recurra::layer_backward`, for compiled graphs."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from recurra.errors import InputError
from recurra.graph.program import Lifetime
from recurra.kernels import memory
from recurra.kernels.engine import Saved
from recurra.kernels.sequences import Sequences
from recurra.kernels.threads import borrowed_team
from recurra.torch.batch import Batch
from recurra.torch.layer import Layer, described
from recurra.torch.recording import saving_a_graph
from recurra.torch.stepwise import stepwise_gradients
from recurra.torch.team import torch_team


def _room(layer: Layer, x: Tensor, batch: int, input_gradient: bool) -> int:
    """Floats to save values in. A compiler needs a size that is free of the lengths and the threads."""
    row_floats: int = layer.engine.training(input_gradient)[0].layout.row_floats[Lifetime.SAVED]
    rows = x.numel() // x.shape[-1] + batch
    return layer.directions * row_floats * (rows + rows // 4 + 16)


def _saved_in(room: Tensor, groups: int, layer: Layer, sequences: Sequences, input_gradient: bool) -> Saved:
    floats = layer.engine.training(input_gradient)[0].saved_floats(sequences, groups)
    return Saved(room.numpy(force=True)[:floats], groups)


def _groups_within(room: int, layer: Layer, sequences: Sequences, input_gradient: bool) -> int:
    """As many groups as the work is worth, or fewer where uneven ones would need more room."""
    forward, token = layer.engine.training(input_gradient)[0], borrowed_team.set(torch_team())
    groups = forward.groups(sequences)
    borrowed_team.reset(token)
    while groups > 1 and forward.saved_floats(sequences, groups) > room:
        groups -= 1
    return groups


def _batch(x: Tensor, lengths: Tensor | None, batch_sizes: Tensor | None, packed: int, first: bool) -> Batch:
    return Batch(x.shape[not first] if batch_sizes is None else packed, first, lengths, batch_sizes)


def _check_floats(*tensors: Tensor) -> None:
    if other := {tensor.dtype for tensor in tensors} - {torch.float32}:
        raise InputError(f"Recurra's operators take float32 tensors, not {other.pop()}")


@torch.library.custom_op("recurra::layer", mutates_args=(), device_types="cpu")
def layer_operator(
    x: Tensor,
    states: list[Tensor],
    weights: list[Tensor],
    lengths: Tensor | None,
    batch_sizes: Tensor | None,
    packed_batch: int,
    batch_first: bool,
    description: str,
    input_gradient: bool | None,
) -> list[Tensor]:
    """y, the final states, the saved values and their number of groups; see `Layer.forward`."""
    _check_floats(x, *states, *weights)
    layer = described(description)
    sequences = _batch(x, lengths, batch_sizes, packed_batch, batch_first).sequences(x)
    room, groups, saved = x.new_empty(0), 0, None
    if input_gradient is not None:
        floats = _room(layer, x, sequences.count, input_gradient)
        # An operator's outputs must follow from its inputs, also where the kernel writes nothing.
        room = torch.from_numpy(memory.empty(floats, on_line=True)).zero_()
        groups = _groups_within(floats, layer, sequences, input_gradient)
        saved = _saved_in(room, groups, layer, sequences, input_gradient)
    y, finals, _ = layer.forward(x, sequences, states, weights, input_gradient, saved)
    # Inductor expects aligned outputs, which views of one array are not.
    return [y, *(final.clone() for final in finals), room, torch.tensor(groups, device="cpu")]


@torch.library.custom_op("recurra::layer_backward", mutates_args=(), device_types="cpu")
def backward_operator(
    dy: Tensor,
    dfinals: list[Tensor],
    weights: list[Tensor],
    room: Tensor,
    groups: Tensor,
    lengths: Tensor | None,
    batch_sizes: Tensor | None,
    packed_batch: int,
    batch_first: bool,
    description: str,
    input_gradient: bool,
) -> list[Tensor]:
    """The gradients of x, of the initial states, and of all the weights end to end; see `Layer.backward`."""
    _check_floats(dy, *dfinals, *weights)
    layer = described(description)
    sequences = _batch(dy, lengths, batch_sizes, packed_batch, batch_first).sequences(dy)
    if groups < 1:
        raise InputError("recurra::layer saved nothing for a backward pass")
    saved = _saved_in(room, int(groups), layer, sequences, input_gradient)
    dx, dstates, flat = layer.backward(dy, sequences, dfinals, weights, input_gradient, saved)
    return [dx, *(dstate.clone() for dstate in dstates), torch.from_numpy(flat)]


@layer_operator.register_fake
def _layer_shapes(x: Tensor, _states: Any, _weights: Any, *settings: Any) -> list[Tensor]:
    *arrangement, description, input_gradient = settings
    layer, batch = described(description), _batch(x, *arrangement).size
    return [
        x.new_empty(*x.shape[:-1], layer.output_size),
        *(x.new_empty(layer.directions, batch, width) for width in layer.state_widths),
        x.new_empty(0 if input_gradient is None else _room(layer, x, batch, input_gradient)),
        x.new_empty((), dtype=torch.int64),
    ]


@backward_operator.register_fake
def _backward_shapes(dy: Tensor, dfinals: list[Tensor], *rest: Any) -> list[Tensor]:
    architecture, input_gradient = described(rest[-2]).architecture, rest[-1]
    return [
        dy.new_empty(*dy.shape[:-1], architecture.input_size * input_gradient),
        *(dy.new_empty(dfinal.shape) for dfinal in dfinals),
        dy.new_empty(architecture.weight_count),
    ]


def _remember(ctx: Any, inputs: tuple[Any, ...], output: list[Tensor]) -> None:
    x, states, weights, lengths, batch_sizes, *ctx.settings = inputs
    ctx.mark_non_differentiable(*output[-2:])
    ctx.set_materialize_grads(False)  # or the saved values would get a gradient of zeros, just as large
    ctx.save_for_backward(*output[-2:], lengths, batch_sizes, x, *states, *weights)


def _differentiate(ctx: Any, upstream: list[Tensor | None]) -> tuple[Any, ...]:
    room, groups, lengths, batch_sizes, x, *rest = ctx.saved_tensors
    packed_batch, batch_first, description, input_gradient = ctx.settings
    layer, batch = described(description), _batch(x, lengths, batch_sizes, packed_batch, batch_first)
    states = len(rest) - len(layer.shapes)
    if torch.is_grad_enabled():
        dx, *others = stepwise_gradients(layer, batch, [x, *rest], upstream[:-2])
        return dx, others[:states], others[states:], *[None] * 6

    weights, settings = rest[states:], (lengths, batch_sizes, packed_batch, batch_first, description)
    if input_gradient is None or (ctx.needs_input_grad[0] and not input_gradient):
        # The graph was recorded where fewer gradients were wanted than are now.
        input_gradient = ctx.needs_input_grad[0]
        *_, room, groups = layer_operator(x, rest[:states], weights, *settings, input_gradient)
    shapes = [
        (*x.shape[:-1], layer.output_size),
        *((layer.directions, batch.size, w) for w in layer.state_widths),
    ]
    dy, *dfinals = (x.new_zeros(s) if g is None else g for g, s in zip(upstream[:-2], shapes, strict=True))
    dx, *dstates, flat = backward_operator(dy, dfinals, weights, room, groups, *settings, input_gradient)
    dweights = [flat[where].view(shape) for where, shape in zip(layer.stretches, layer.shapes, strict=True)]
    return dx if input_gradient else None, dstates[:states], dweights, *[None] * 6


layer_operator.register_autograd(_differentiate, setup_context=_remember)


def run_operator(
    layer: Layer, x: Tensor, batch: Batch, states: Sequence[Tensor], weights: Sequence[Tensor]
) -> tuple[Tensor, list[Tensor]]:
    # A saved graph outlives this call's grad mode, and is mostly used for inference.
    wanted = torch.is_grad_enabled() and not saving_a_graph()
    training = wanted and any(tensor.requires_grad for tensor in (x, *states, *weights))
    y, *finals, _, _ = layer_operator(
        x,
        list(states),
        list(weights),
        batch.lengths,
        batch.batch_sizes,
        0 if batch.batch_sizes is None else batch.size,
        batch.batch_first,
        layer.description,
        x.requires_grad if training else None,
    )
    return y, finals
