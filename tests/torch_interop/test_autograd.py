"""The modules among PyTorch's other tools: each case runs on ours and on torch.nn's, and must agree."""

import copy
import io
import pickle

import pytest
import torch
from torch import nn
from torch.autograd import forward_ad
from torch.nn.utils import parametrizations, prune
from torch.utils.checkpoint import checkpoint
from torch_interop.twins import (
    assert_close,
    every_kind,
    outcome,
    results_and_gradients,
    tensors_of,
    twins,
    weighted_sum,
)

import recurra.torch

CASES = []


def without_onednn():
    return torch.backends.mkldnn.flags(enabled=False, allow_tf32=None)


def case(function):
    CASES.append(function)
    return function


@case
def training_with_adam(module, x):
    optimiser = torch.optim.Adam(module.parameters(), eps=1e-3)
    for _ in range(3):
        optimiser.zero_grad()
        weighted_sum(module(x)).backward()
        nn.utils.clip_grad_norm_(module.parameters(), 1.0)
        optimiser.step()
    return outcome(module, x)


@case
def writes_that_leave_no_trace(module, x):
    outcome(module, x)
    module.weight_hh_l0.data.mul_(2)
    module.bias_hh_l0.detach().numpy()[:] = 0.5
    module.weight_ih_l0.data = module.weight_ih_l0.data * 3
    return outcome(module, x)


@case
def gradients_accumulate(module, x):
    loss = weighted_sum(module(x))
    loss.backward(retain_graph=True)
    module(x * 2)[0].sum().backward()
    loss.backward()
    return [x.grad, *(weight.grad for weight in module.parameters())]


@case
def only_the_final_state_is_used(module, x):
    return results_and_gradients(tensors_of(module(x))[-1], [x, *module.parameters()])


@case
def strided_tensors(module, x):
    module.weight_hh_l0.data = module.weight_hh_l0.data.T.contiguous().T
    h = torch.linspace(0, 1, 10)[::2].expand(2, 2, 5)
    result = module(
        x.flip(0).repeat(1, 1, 2)[:, :1, ::2].expand(-1, 2, -1), (h, h) if module.mode == "LSTM" else h
    )
    return results_and_gradients(result, [x, *module.parameters()])


@case
def outputs_edited_in_place(module, x):
    with without_onednn():  # whose LSTM does not allow it
        y, *finals = tensors_of(module(x))
    return results_and_gradients([y.mul_(2).relu_(), *(t.add_(1) for t in finals)], [x, *module.parameters()])


@case
def outputs_of_one_step_edited_in_place(module, x):
    return outputs_edited_in_place(module, x[:1])


@case
def frozen_weights(module, x):
    module.weight_ih_l0.requires_grad_(False)
    return outcome(module, x.detach()) + outcome(module.requires_grad_(False), x)


@case
def tied_weights(module, x):
    module.weight_hh_l1 = module.weight_ih_l1 = module.weight_hh_l0
    return outcome(module, x)


@case
def weight_norm(module, x):
    parametrizations.weight_norm(module, "weight_hh_l0")
    return training_with_adam(module, x)


@case
def pruning(module, x):
    prune.l1_unstructured(module, "weight_ih_l0", 0.5)
    return training_with_adam(module, x)


@case
def inference_mode(module, x):
    with torch.inference_mode():
        return module(x * 2)


@case
def copies(module, x):
    file = io.BytesIO()
    torch.save(module, file)
    file.seek(0)
    others = [copy.deepcopy(module), pickle.loads(pickle.dumps(module)), torch.load(file, weights_only=False)]
    module.weight_hh_l0.data.zero_()
    return [outcome(other, x) for other in others]


@case
def to_float64_and_back(module, x):
    return outcome(module.double(), x.double()) + outcome(module.float(), x)


@case
def checkpointing(module, x):
    return results_and_gradients(checkpoint(module, x, use_reentrant=False), [x, *module.parameters()])


@case
def a_gradient_penalty(module, x):
    y, *_ = tensors_of(module(x, module(x * 2)[1]))  # the state depends on x and on the weights too
    [slope] = torch.autograd.grad(y.square().sum(), x, create_graph=True)
    return results_and_gradients(slope.square(), [x, *module.parameters()])


@case
def a_vectorised_jacobian(module, x):
    return torch.autograd.functional.jacobian(lambda x: module(x)[0], x, vectorize=True)


@case
def forward_derivatives(module, x):
    with torch.no_grad(), forward_ad.dual_level(), without_onednn():
        return forward_ad.unpack_dual(module(forward_ad.make_dual(x, torch.ones_like(x)))[0]).tangent


@case
def other_weights_by_functional_call(module, x):
    weights = {name: (2 * weight).detach().requires_grad_() for name, weight in module.named_parameters()}
    return results_and_gradients(torch.func.functional_call(module, weights, x), weights.values())


@case
def func_grad(module, x):
    def loss(weights):
        return weighted_sum(torch.func.functional_call(module, weights, x))

    return torch.func.grad(loss)(dict(module.named_parameters()))


@every_kind
@pytest.mark.parametrize("run", CASES)
def test_agrees_with_torch(kind, run):
    x = torch.randn(4, 2, 3)
    assert_close(*(run(module, x.clone().requires_grad_()) for module in twins(kind, 3, 5, 2)))


def test_a_weight_changed_before_the_backward_pass_raises():
    module = recurra.torch.GRU(3, 5)
    y, _ = module(torch.randn(4, 2, 3))
    nn.init.zeros_(module.weight_hh_l0)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        y.sum().backward()


@every_kind
@pytest.mark.parametrize("time", [1, 4])
def test_autocast_leaves_the_layer_in_float32(kind, time):
    ours, theirs = twins(kind, 3, 5)
    x = torch.randn(time, 2, 3).bfloat16().requires_grad_()
    with torch.autocast("cpu"):
        result = ours(x)
    assert_close(result, theirs(x.float()))
    assert results_and_gradients(result, [x])[-1].dtype == torch.bfloat16
