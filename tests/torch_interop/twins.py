"""Our module beside torch.nn's with the same weights, and comparing all that a call gives."""

import pytest
import torch
from torch import nn
from torch.nn.utils.rnn import PackedSequence

import recurra.torch

every_kind = pytest.mark.parametrize("kind", ["RNN", "GRU", "LSTM"])


def twins(kind, *arguments, **keywords):
    modules = []
    for library in (recurra.torch, nn):
        torch.manual_seed(0)
        modules.append(getattr(library, kind)(*arguments, **keywords))
    return modules


def tensors_of(result):
    if isinstance(result, PackedSequence):
        return [result.data]
    if isinstance(result, torch.Tensor):
        return [result]
    parts = result.values() if isinstance(result, dict) else result
    return [tensor for part in parts for tensor in tensors_of(part)]


def weighted_sum(result):
    """A loss to which every element matters differently."""
    return sum((t * torch.arange(t.numel()).to(t).sin().view(t.shape)).sum() for t in tensors_of(result))


def results_and_gradients(result, leaves):
    wanted = [leaf for leaf in leaves if leaf.requires_grad]
    return [*tensors_of(result), *torch.autograd.grad(weighted_sum(result), wanted, materialize_grads=True)]


def outcome(module, x, *arguments, **keywords):
    return results_and_gradients(module(x, *arguments, **keywords), [*tensors_of(x), *module.parameters()])


def assert_close(ours, theirs):
    torch.testing.assert_close(ours, theirs, rtol=1e-4, atol=3e-5)


def ran_on_kernels(tensor):
    nodes = {tensor.grad_fn}
    while nodes and not any("recurra" in node.name().lower() for node in nodes):
        nodes = {earlier for node in nodes for earlier, _ in node.next_functions if earlier}
    return bool(nodes)
