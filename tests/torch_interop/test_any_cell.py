"""`recurra.torch.Recurrent`: the kernels, the cell's function on tensors, and the NumPy layer all agree."""

import copy
import pickle

import numpy as np
import pytest
import torch
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence
from torch_interop.twins import assert_close, outcome, ran_on_kernels, results_and_gradients, tensors_of

import recurra
from recurra import cell, exp, log, maximum, reduce_max, relu, softplus, sqrt, tanh, where
from recurra.errors import CellError, InputError
from recurra.torch import Recurrent


@cell(widths={"m": 1}, initial={"m": -2.0})
def every_function(p, x, h, m):
    a = p.linear("a", x, h)
    m = maximum(m, reduce_max(a))
    b = where(a > 0, 0.25, 1) * exp(a - m) + log(1 + softplus(a)) - sqrt(1 + relu(a)) + maximum(a, -0.1)
    return dict(h=tanh(b * p.vector("gain", 0.5)), m=m)


@cell
def stateless(p, x):
    return dict(out=tanh(p.linear("a", x)))


@cell
def weightless(p, x, h):
    return dict(h=tanh(h + reduce_max(x)))


CELLS = [
    ("gru-reset-before", {"bidirectional": True}),
    ("lstm-layernorm", {"projection": 4, "layers": 2}),
    ("jordan", {"outputs": 4, "reverse": True}),
    (every_function, {"bidirectional": True, "layers": 2}),
    (stateless, {}),
    (weightless, {"layers": 2}),
]


@pytest.mark.parametrize(("which", "keywords"), CELLS)
@pytest.mark.parametrize("lengths", [None, [2, 0, 4]])
def test_kernels_tensors_and_numpy_agree(which, keywords, lengths):
    module = Recurrent(which, 3, 6, seed=3, **keywords)
    x = torch.randn(3, 5, 3)
    state = {name: value.detach().requires_grad_() for name, value in module(x)[1].items()}
    if lengths:
        x[0, 2:] = torch.nan
    x.requires_grad_()

    def run(module, dtype):
        result = module(x.to(dtype), lengths, {name: value.to(dtype) for name, value in state.items()})
        assert ran_on_kernels(result[0]) == (dtype == torch.float32)
        return [t.float() for t in results_and_gradients(result, [x, *state.values(), *module.parameters()])]

    found = run(module, torch.float32)
    torch.testing.assert_close(
        found, run(copy.deepcopy(module).double(), torch.float64), rtol=1e-3, atol=1e-4
    )
    layer = recurra.Recurrent(which, 3, 6, seed=3, **keywords)
    y, _ = layer(x.detach().numpy(), lengths, {name: value.detach().numpy() for name, value in state.items()})
    assert_close(found[0], torch.from_numpy(y))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_every_form_of_input(dtype):
    module = Recurrent(every_function, 3, 6, 2, True, dtype=dtype)
    x, lengths = torch.randn(3, 5, 3, dtype=dtype), [2, 5, 4]
    state = {"h": torch.randn(4, 3, 6, dtype=dtype)}
    y, final = module(x, lengths, state)
    assert_close(module(x, lengths, {**state, "m": x.new_full((4, 3, 1), -2)}), (y, final))

    packed, packed_final = module(pack_padded_sequence(x, lengths, True, enforce_sorted=False), state=state)
    assert_close((pad_packed_sequence(packed, True)[0], packed_final), (y, final))
    assert_close(module(x[1], state={"h": state["h"][:, 1]}), (y[1], {k: v[:, 1] for k, v in final.items()}))
    nothing, kept = module(x[:, :0], state=state)
    assert nothing.shape == (3, 0, 12)
    assert_close(kept["h"], state["h"])
    module.batch_first = False
    assert_close(module(x.transpose(0, 1), lengths, state), (y.transpose(0, 1), final))


def test_to_and_from_a_layer():
    layer = recurra.Recurrent("gru", 3, 6, 2, True, seed=5, dropout=0.25)
    module = Recurrent.from_layer(layer)
    np.testing.assert_array_equal(module.r_h_l1_reverse.detach(), layer.weights["layer1.reverse.r.h"])
    back = module.to_layer()
    np.testing.assert_array_equal(back.parameter.value, layer.parameter.value)
    assert back.dropout == 0.25


def test_the_start_follows_torch_seed():
    def start(seed):
        torch.manual_seed(seed)
        return Recurrent("elman", 3, 6).h_h_l0

    assert torch.equal(start(1), start(1))
    assert not torch.equal(start(1), start(2))


@pytest.mark.parametrize("setting", ["dropout", "recurrent_dropout"])
def test_dropout_acts_only_in_training(setting):
    module, x = Recurrent("gru", 3, 6, 2, seed=0, **{setting: 0.5}), torch.randn(2, 5, 3)
    plain = Recurrent("gru", 3, 6, 2, seed=0)(x)[0]
    assert not torch.allclose(module(x)[0], plain)
    assert torch.equal(module.eval()(x)[0], plain)


def test_a_local_cell_survives_pickling():
    @cell
    def leaky(p, x, h):
        return dict(h=0.5 * h + tanh(p.linear("a", x, h)))

    module, x = Recurrent(leaky, 3, 6), torch.randn(2, 5, 3)
    restored = pickle.loads(pickle.dumps(module))
    assert_close(outcome(restored, x), outcome(module, x))
    assert_close(restored.double()(x.double())[0].float(), module(x)[0])


def test_second_derivatives():
    module, x = Recurrent("lstm-layernorm", 3, 6, bidirectional=True), torch.randn(2, 4, 3)

    def penalty(module, x):
        y, _ = module(x.requires_grad_(), [4, 2])
        [slope] = torch.autograd.grad(y.square().sum(), x, create_graph=True)
        return [t.float() for t in results_and_gradients(slope, [x, *module.parameters()])]

    wide = copy.deepcopy(module).double()
    torch.testing.assert_close(penalty(module, x.clone()), penalty(wide, x.double()), rtol=1e-2, atol=1e-2)
    assert torch.autograd.gradgradcheck(lambda x: wide(x)[0], x[:1, :2].double().requires_grad_())


def test_vmap():
    module, x = Recurrent("gru", 3, 6), torch.randn(4, 5, 3)
    assert_close(torch.vmap(lambda one: module(one)[0])(x), module(x)[0])


def test_func_grad_with_lengths():
    module, x = Recurrent("gru", 3, 6), torch.randn(2, 5, 3, requires_grad=True)

    def loss(x):
        return module(x, [5, 2])[0].square().sum()

    assert_close(torch.func.grad(loss)(x), *torch.autograd.grad(loss(x), x))


def test_the_meta_device():
    result = Recurrent("lstm", 3, 6, 2, True, device="meta")(torch.empty(2, 5, 3, device="meta"), [5, 1])
    assert [(t.is_meta, *t.shape) for t in tensors_of(result)] == [(True, 2, 5, 12), *[(True, 4, 2, 6)] * 2]


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
def test_cuda():
    module, x = Recurrent(every_function, 3, 6, 2, True), torch.randn(2, 5, 3)
    expected = outcome(module, x, [5, 1])
    assert_close([t.cpu() for t in outcome(module.cuda(), x.cuda(), [5, 1])], expected)


@pytest.mark.parametrize(
    ("x", "state", "message"),
    [
        (torch.zeros(2, 5, 4), None, r"shape \[batch, time, 3\]"),
        (np.zeros((2, 5, 3)), None, "must be a tensor"),
        (torch.zeros(2, 5, 3).double(), None, "the module is torch.float32"),
        (torch.zeros(2, 5, 3), {"h": torch.zeros(1, 3, 6)}, r"shape \[1, 2, 6\]"),
        (torch.zeros(2, 5, 3), {"h": torch.zeros(1, 2, 6).double()}, "the state is torch.float64"),
        (torch.zeros(2, 5, 3), {"c": torch.zeros(1, 2, 6)}, "keys are among"),
        (torch.zeros(2, 5, 3), torch.zeros(1, 2, 6), "must be a dict"),
    ],
)
def test_bad_calls(x, state, message):
    with pytest.raises(InputError, match=message):
        Recurrent("gru", 3, 6)(x, state=state)


def test_weights_that_would_share_a_name():
    @cell
    def clash(p, x, h):
        return dict(h=p.linear("a", x, h) + p.vector("a_bias"))

    with pytest.raises(CellError, match="a_bias_l0"):
        Recurrent(clash, 3, 6)
