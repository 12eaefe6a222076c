import numpy as np
import pytest
import torch
from torch.nn.utils import prune
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

import recurra
from recurra.errors import InputError

pytestmark = pytest.mark.filterwarnings("ignore:LSTM with projections")

MODULES = {
    "elman": (torch.nn.RNN, {}),
    "relu": (torch.nn.RNN, {"nonlinearity": "relu"}),
    "gru": (torch.nn.GRU, {}),
    "gru-no-bias": (torch.nn.GRU, {"bias": False}),
    "lstm": (torch.nn.LSTM, {}),
    "lstm-projected": (torch.nn.LSTM, {"proj_size": 3}),
}
# batch, time, input, hidden, layers, both directions
SHAPES = [
    (1, 1, 1, 4, 1, False),
    (7, 11, 5, 19, 2, True),
    (29, 37, 70, 67, 1, False),
    (13, 50, 16, 128, 3, True),
]


def assert_close(ours, theirs):
    theirs = theirs.detach().numpy() if torch.is_tensor(theirs) else theirs
    assert np.abs(ours - theirs).max() <= 2e-5 * np.abs(theirs).max()


def weight_gradients(module):
    """The module's gradients under our names. A shared bias's gradient stands twice in PyTorch."""
    arrays = {name: value.grad.numpy().copy() for name, value in module.named_parameters()}
    for name, array in arrays.items():
        if name.startswith("bias_hh"):
            array[: 2 * module.hidden_size if module.mode == "GRU" else None] = 0
    return recurra.from_torch(arrays).weights


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("kind", MODULES)
def test_outputs_states_and_gradients(kind, shape):
    batch, time, inputs, hidden, layers, both = shape
    torch.manual_seed(0)
    build, options = MODULES[kind]
    module = build(inputs, hidden, layers, bidirectional=both, **options).double()
    layer = recurra.from_torch(module)
    lengths = torch.randint(1, time + 1, (batch,))
    padding = (torch.arange(time) >= lengths[:, None])[..., None].numpy()

    def random(*size):
        return torch.randn(*size, dtype=torch.float64, requires_grad=True)

    x = random(batch, time, inputs)
    widths = layer.architecture.state_widths
    state = {name: random(layers * (1 + both), batch, width) for name, width in widths.items()}
    packed = pack_padded_sequence(x, lengths, batch_first=True, enforce_sorted=False)
    y, final = module(packed, tuple(state.values()) if len(state) > 1 else state["h"])
    y, _ = pad_packed_sequence(y, batch_first=True, total_length=time)
    final = dict(zip(state, final if len(state) > 1 else [final], strict=True))
    dy, dstate = torch.randn_like(y), {name: torch.randn_like(value) for name, value in final.items()}
    torch.autograd.backward([y, *final.values()], [dy, *dstate.values()])

    arguments = (np.where(padding, np.nan, x.detach()), lengths, {k: v.detach() for k, v in state.items()})
    our_y, our_final, backward = layer.forward(*arguments)
    gradients = backward(np.where(padding, np.nan, dy), dstate)
    assert_close(our_y, y)
    assert_close(layer(*arguments)[0], y)
    assert_close(gradients.x, x.grad)
    assert not (our_y * padding).any()
    assert not (gradients.x * padding).any()
    for name in state:
        assert_close(our_final[name], final[name])
        assert_close(gradients.state[name], state[name].grad)
    expected = weight_gradients(module)
    assert list(gradients.weights) == list(layer.weights) == list(expected)
    for name in expected:
        assert_close(gradients.weights[name], expected[name])


def test_a_cell_module_inside_a_model_imports():
    model = torch.nn.ModuleDict({"rnn": torch.nn.GRUCell(3, 5), "head": torch.nn.Linear(5, 2)})
    x = torch.randn(4, 3)
    assert_close(recurra.from_torch(model)(x[:, None])[0][:, 0], model["rnn"](x))


def test_a_relu_rnn_inside_a_model_keeps_its_nonlinearity():
    rnn, x = torch.nn.RNN(3, 5, nonlinearity="relu", batch_first=True), torch.randn(2, 4, 3)
    model = torch.nn.ModuleDict({"encoder": torch.nn.Sequential(rnn)})
    assert_close(recurra.from_torch(model)(x)[0], rnn(x)[0])
    with pytest.raises(InputError, match=r"nonlinearity= is for an nn\.RNN"):
        recurra.from_torch(torch.nn.GRU(3, 5), nonlinearity="relu")


def test_a_module_with_more_than_the_plain_weights_is_refused():
    pruned, normalised = torch.nn.LSTM(3, 5), torch.nn.LSTMCell(3, 5)
    for name in ("bias_ih_l0", "bias_hh_l0"):
        prune.l1_unstructured(pruned, name, 0.3)
    normalised.norm = torch.nn.LayerNorm(20)
    for module in (pruned, torch.nn.Sequential(normalised)):
        with pytest.raises(InputError, match="is no part of a plain"):
            recurra.from_torch(module)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda arrays: arrays.pop("bias_hh_l1"), "bias_hh_l1 is missing"),
        (lambda arrays: arrays.pop("weight_ih_l1"), "does not fit"),
        (
            lambda arrays: arrays.update(weight_hh_l1=torch.zeros(3, 3)),
            r"weight_hh_l1 must have shape \[20, 5\]",
        ),
        (
            lambda arrays: arrays.update({"other.weight_ih_l0": torch.zeros(3, 3)}),
            "several recurrent modules",
        ),
        (lambda arrays: arrays.clear(), "needs the matrices"),
    ],
)
def test_arrays_that_do_not_make_a_module_are_refused(change, message):
    arrays = dict(torch.nn.LSTM(3, 5, 2).state_dict())
    change(arrays)
    with pytest.raises(InputError, match=message):
        recurra.from_torch(arrays)
