"""A layer under eager autograd. It skips the dispatcher, whose Python operators outweigh a small call."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from recurra.kernels.engine import Saved
from recurra.torch.batch import Batch
from recurra.torch.layer import Layer
from recurra.torch.recording import not_compiled
from recurra.torch.stepwise import stepwise_gradients


class RecurraLayer(torch.autograd.Function):
    """Takes x, any initial states and the weights; gives y and the final states."""

    @staticmethod
    def forward(ctx: Any, layer: Layer, batch: Batch, x: Tensor, *rest: Tensor) -> tuple[Tensor, ...]:
        states, sequences = len(rest) - len(layer.shapes), batch.sequences(x)
        y, finals, saved = layer.forward(x, sequences, rest[:states], rest[states:], ctx.needs_input_grad[2])
        assert saved
        # As a saved tensor, the memory is freed by the backward pass and seen by checkpointing.
        ctx.save_for_backward(torch.from_numpy(saved.values), x, *rest)
        ctx.set_materialize_grads(False)
        ctx.call = layer, batch, sequences, saved.groups, states
        return y, *finals

    @staticmethod
    @not_compiled
    def backward(ctx: Any, *upstream: Tensor | None) -> tuple[Tensor | None, ...]:
        layer, batch, sequences, groups, states = ctx.call
        values, *inputs = ctx.saved_tensors
        # Gradients that will be differentiated, or that come batched by vmap, need PyTorch's own operators.
        if torch.is_grad_enabled() or not all(g is None or torch._C._has_storage(g) for g in upstream):
            return None, None, *stepwise_gradients(layer, batch, inputs, upstream)
        dy, *dfinals = upstream
        if dy is None:
            dy = inputs[0].new_zeros(()).expand(*inputs[0].shape[:-1], layer.output_size)
        input_gradient, saved = ctx.needs_input_grad[2], Saved(values.numpy(), groups)
        dx, dstates, flat = layer.backward(
            dy, sequences, dfinals, inputs[1 + states :], input_gradient, saved
        )
        dweights = [
            torch.from_numpy(flat[stretch].reshape(shape))
            for stretch, shape in zip(layer.stretches, layer.shapes, strict=True)
        ]
        return None, None, dx if input_gradient else None, *dstates[:states], *dweights


@not_compiled
def run_eagerly(
    layer: Layer, x: Tensor, batch: Batch, states: Sequence[Tensor], weights: Sequence[Tensor]
) -> tuple[Tensor, list[Tensor]]:
    if torch.is_grad_enabled() and torch._C._any_requires_grad(x, *states, *weights):
        y, *finals = RecurraLayer.apply(layer, batch, x, *states, *weights)  # type: ignore[no-untyped-call]
    else:
        y, finals, _ = layer.forward(x, batch.sequences(x), states, weights)
    return y, finals
