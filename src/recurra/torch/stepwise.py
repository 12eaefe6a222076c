"""A layer as its cell's function on tensors, a step at a time: for any device, dtype and derivative."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from recurra.graph.functions import BACKENDS, Value
from recurra.nn.architecture import Architecture
from recurra.torch.batch import Batch
from recurra.torch.layer import Layer


def _maximum(a: Value, b: Value) -> Tensor:
    like = a if isinstance(a, Tensor) else b
    return torch.maximum(*(v if isinstance(v, Tensor) else like.new_full((), v) for v in (a, b)))


def _where(test: Value, a: Value, b: Value) -> Value:
    if not isinstance(test, Tensor):
        return a if test else b
    return torch.where(test.bool(), *(v if isinstance(v, Tensor) else float(v) for v in (a, b)))


_OPERATIONS: dict[str, Callable[..., Any]] = {
    "sigmoid": torch.sigmoid,
    "tanh": torch.tanh,
    "relu": torch.relu,
    "exp": torch.exp,
    "log": torch.log,
    "sqrt": torch.sqrt,
    "softplus": lambda x: functional.softplus(x, threshold=40),
    "maximum": _maximum,
    "where": _where,
    "detach": torch.detach,
    "sum": lambda x: x.sum(-1, keepdim=True),
    "mean": lambda x: x.mean(-1, keepdim=True),
    "max": lambda x: x.amax(-1, keepdim=True),
}
BACKENDS[Tensor] = lambda op, *arguments: _OPERATIONS[op](*arguments)


def initial_states(architecture: Architecture, batch: int, like: Tensor) -> list[Tensor]:
    return [
        like.new_full((architecture.slots, batch, architecture.state_widths[state.name]), state.initial)
        for state in architecture.graph.states
    ]


def _named_weights(layer: Layer, weights: Sequence[Tensor]) -> list[dict[str, Tensor]]:
    """For each direction, the weights by the cell's names."""
    slots = list(layer.architecture.weights.values())
    named: list[dict[str, Tensor]] = [{} for _ in range(layer.directions)]
    for tensor, stretch in zip(weights, layer.stretches, strict=True):
        held = [slot for slot in slots if stretch.start <= slot.where.start < stretch.stop]
        for slot, part in zip(held, torch.split(tensor, [slot.shape[0] for slot in held]), strict=True):
            named[slot.direction][slot.weight.name] = part
    return named


def _scan(
    layer: Layer, steps: Sequence[Tensor], states: Sequence[Tensor], weights: Mapping[str, Tensor]
) -> tuple[list[Tensor], list[Tensor]]:
    """One direction. A step has a row for each of the first few sequences; the rest keep their states."""
    architecture, outputs = layer.architecture, []
    carried = dict(zip(architecture.state_widths, states, strict=True))
    widths = {**architecture.state_widths, "out": layer.output_size // layer.directions}
    for x in steps:
        running = x.shape[0]
        own = {name: state[:running] for name, state in carried.items()}
        returned = architecture.cell.step(weights, x, own, architecture.keywords)
        values = {
            name: torch.as_tensor(returned[name], dtype=x.dtype, device=x.device).expand(running, width)
            for name, width in widths.items()
        }
        outputs.append(values["out"])
        carried = {name: torch.cat([values[name], state[running:]]) for name, state in carried.items()}
    return outputs, list(carried.values())


def _both_ways(
    layer: Layer, steps: Sequence[Tensor], states: Sequence[Tensor], weights: Sequence[Tensor]
) -> tuple[list[Tensor], list[Tensor]]:
    outputs, finals = [], []
    for direction, named in enumerate(_named_weights(layer, weights)):
        way = -1 if direction or layer.architecture.reverse else 1
        ys, final = _scan(layer, steps[::way], [state[direction] for state in states], named)
        outputs.append(ys[::way])
        finals.append(final)
    return (
        [torch.cat(ys, -1) for ys in zip(*outputs, strict=True)],
        [torch.stack(final) for final in zip(*finals, strict=True)],
    )


def run_stepwise(
    layer: Layer, x: Tensor, batch: Batch, states: Sequence[Tensor], weights: Sequence[Tensor]
) -> tuple[Tensor, list[Tensor]]:
    states = states or initial_states(layer.architecture, batch.size, x)
    if not math.prod(x.shape[:-1]):
        return x.new_zeros(*x.shape[:-1], layer.output_size), [state.clone() for state in states]
    if batch.batch_sizes is not None:
        outputs, finals = _both_ways(layer, torch.split(x, batch.batch_sizes.tolist()), states, weights)
        return torch.cat(outputs), finals
    time_axis = int(batch.batch_first)
    if batch.lengths is None:
        outputs, finals = _both_ways(layer, x.unbind(time_axis), states, weights)
        return torch.stack(outputs, time_axis), finals

    # Padding is left out rather than masked, since a NaN in it would get through a mask's gradient.
    batch.check_lengths(x)
    lengths = batch.lengths.long()
    order = lengths.argsort(descending=True, stable=True).to(x.device)
    running = (lengths > torch.arange(x.shape[time_axis], device="cpu")[:, None]).sum(1).tolist()
    whole = x.index_select(1 - time_axis, order).unbind(time_axis)
    steps = [step[:count] for step, count in zip(whole, running, strict=True)]
    outputs, finals = _both_ways(layer, steps, [state[:, order] for state in states], weights)
    y = torch.stack([functional.pad(step, (0, 0, 0, batch.size - len(step))) for step in outputs], time_axis)
    back = order.argsort()
    return y.index_select(1 - time_axis, back), [final[:, back] for final in finals]


def stepwise_gradients(
    layer: Layer, batch: Batch, inputs: Sequence[Tensor], upstream: Sequence[Tensor | None]
) -> list[Tensor | None]:
    """The gradients of `inputs` (x, any states, the weights), in a form that can be differentiated again."""
    create_graph = torch.is_grad_enabled()
    with torch.enable_grad(), torch.autocast("cpu", enabled=False):
        # Through views, a gradient leaves out any path from one of the inputs to another.
        x, *rest = views = [tensor.view_as(tensor) for tensor in inputs]
        states = len(rest) - len(layer.shapes)
        y, finals = run_stepwise(layer, x, batch, rest[:states], rest[states:])
    used = [(a, b) for a, b in zip([y, *finals], upstream, strict=True) if b is not None and a.requires_grad]
    if not used:
        return [None] * len(inputs)
    outputs, gradients = zip(*used, strict=True)
    wanted = [view for view in views if view.requires_grad]
    found = iter(
        torch.autograd.grad(outputs, wanted, gradients, create_graph=create_graph, allow_unused=True)
    )
    return [next(found) if view.requires_grad else None for view in views]
