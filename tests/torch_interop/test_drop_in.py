"""RNN, GRU and LSTM give what torch.nn's give."""

import warnings

import pytest
import torch
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from torch.nn.utils.rnn import PackedSequence, pack_padded_sequence, pad_packed_sequence
from torch_interop.twins import (
    assert_close,
    every_kind,
    outcome,
    ran_on_kernels,
    results_and_gradients,
    tensors_of,
    twins,
)

import recurra
import recurra.torch
from recurra.errors import InputError


@st.composite
def constructor_arguments(draw):
    kind = draw(st.sampled_from(["RNN", "GRU", "LSTM"]))
    hidden = draw(st.integers(2, 40))
    keywords = {
        "input_size": draw(st.integers(1, 20)),
        "hidden_size": hidden,
        "num_layers": draw(st.integers(1, 3)),
        "dropout": draw(st.sampled_from([0, 0, 0.3, 1])),
        "dtype": draw(st.sampled_from([torch.float32] * 4 + [torch.float64])),
        **{flag: draw(st.booleans()) for flag in ("bias", "batch_first", "bidirectional")},
    }
    if kind == "RNN":
        keywords["nonlinearity"] = draw(st.sampled_from(["tanh", "relu"]))
    if kind == "LSTM" and draw(st.booleans()):
        keywords["proj_size"] = draw(st.integers(1, hidden - 1))
    return kind, keywords


def through_packing(module, x, hx, lengths):
    packed = pack_padded_sequence(x, lengths, module.batch_first, enforce_sorted=False)
    y, final = module(packed, hx)
    return pad_packed_sequence(y, module.batch_first, total_length=x.shape[module.batch_first])[0], final


@pytest.mark.filterwarnings("ignore:LSTM with projections")
@settings(max_examples=200, phases=[Phase.generate])
@given(
    arguments=constructor_arguments(),
    form=st.sampled_from(["dense", "unbatched", "packed", "sorted", "lengths"]),
    lengths=st.lists(st.integers(1, 7), min_size=1, max_size=9),
    with_state=st.booleans(),
    input_gradient=st.booleans(),
    training=st.booleans(),
)
def test_outputs_and_gradients_equal_torch(arguments, form, lengths, with_state, input_gradient, training):
    kind, keywords = arguments
    with warnings.catch_warnings(action="ignore"):  # dropout with one layer
        ours, theirs = (module.train(training) for module in twins(kind, **keywords))
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict(), rtol=0, atol=0)
    assert list(ours.state_dict()) == list(theirs.state_dict())
    assert repr(ours) == repr(theirs)

    time, batch = max(lengths) + (form == "lengths"), [] if form == "unbatched" else [len(lengths)]
    leading = [*batch, time] if ours.batch_first else [time, *batch]
    x = torch.randn(*leading, ours.input_size, dtype=keywords["dtype"], requires_grad=input_gradient)
    widths = [ours.proj_size or ours.hidden_size, ours.hidden_size][: 1 + (kind == "LSTM")]
    slots = ours.num_layers * (1 + ours.bidirectional)
    states = [torch.randn(slots, *batch, w, dtype=x.dtype, requires_grad=True) for w in widths] * with_state
    hx = None if not states else tuple(states) if kind == "LSTM" else states[0]
    if form == "lengths":  # torch.nn draws the mask of a packed batch
        ours.dropout = theirs.dropout = int(ours.dropout)

    def call(module):
        torch.manual_seed(1)
        if form == "lengths":
            return ours(x, hx, lengths) if module is ours else through_packing(theirs, x, hx, lengths)
        if form in ("dense", "unbatched"):
            return module(x, hx)
        ordered = sorted(lengths, reverse=True) if form == "sorted" else lengths
        return module(pack_padded_sequence(x, ordered, ours.batch_first, enforce_sorted=form == "sorted"), hx)

    found, expected = call(ours), call(theirs)
    assert [type(part) for part in found] == [type(part) for part in expected]
    if isinstance(found[0], PackedSequence):
        torch.testing.assert_close(found[0][1:], expected[0][1:])
    if time > 1:
        assert ran_on_kernels(tensors_of(found)[0]) == (x.dtype == torch.float32)
    with torch.no_grad():
        assert_close(tensors_of(call(ours)), tensors_of(expected))
    assert_close(
        results_and_gradients(found, [x, *states, *ours.parameters()]),
        results_and_gradients(expected, [x, *states, *theirs.parameters()]),
    )


@every_kind
@pytest.mark.parametrize("threads", [1, 2, 5])
def test_a_batch_that_is_split_among_threads(kind, threads, torch_threads):
    torch_threads(threads)
    ours, theirs = twins(kind, 24, 48, bidirectional=threads == 5)
    x = torch.randn(12, 33, 24, requires_grad=True)
    torch.testing.assert_close(outcome(ours, x), outcome(theirs, x), rtol=1e-4, atol=2e-4)


@every_kind
@pytest.mark.parametrize(("time", "batch", "hidden"), [(1, 2, 5), (1, 20, 5), (3, 2, 200), (4, 0, 5)])
def test_short_calls(kind, time, batch, hidden):
    ours, theirs = twins(kind, 3, hidden, 2)
    x = torch.randn(time, batch, 3, requires_grad=True)
    with torch.no_grad():
        state = theirs(x)[1]
        assert_close(ours(x, state), theirs(x, state))
    assert_close(outcome(ours, x, state), outcome(theirs, x, state))


@every_kind
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_padding_is_not_read_and_an_empty_sequence_keeps_its_state(kind, dtype):
    ours, theirs = twins(kind, 3, 5, bidirectional=True, batch_first=True, dtype=dtype)
    x = torch.randn(3, 4, 3, dtype=dtype)
    state = theirs(x)[1]
    x[0, 2:] = x[1] = torch.nan
    y, final = ours(x, state, lengths=torch.tensor([2, 0, 4], dtype=torch.int32))
    assert not y[0, 2:].any()
    assert not y[1].any()
    assert_close([t[:, 1] for t in tensors_of(final)], [t[:, 1] for t in tensors_of(state)])
    assert all(t.isfinite().all() for t in results_and_gradients((y, final), ours.parameters()))
    assert_close(ours(x[0], lengths=2)[0][:2], theirs(x[0, :2])[0])


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("lengths", [[1, 5], [1, -1], [1], [[1, 2]], [1.0, 2.0], ["a", "b"], [True, True]])
def test_bad_lengths_are_refused(lengths, dtype):
    with pytest.raises(InputError, match="lengths"):
        recurra.torch.GRU(3, 5, dtype=dtype)(torch.zeros(4, 2, 3, dtype=dtype), lengths=lengths)


def test_a_packed_batch_that_contradicts_itself_is_refused():
    module = recurra.torch.GRU(3, 5)
    with pytest.raises(InputError, match="batch_sizes tell of 5 rows"):
        module(PackedSequence(torch.zeros(4, 3), torch.tensor([3, 2])))
    with pytest.raises(InputError, match="own lengths"):
        module(PackedSequence(torch.zeros(5, 3), torch.tensor([3, 2])), lengths=[2, 2, 1])


@every_kind
@pytest.mark.parametrize(
    ("x", "h"),
    [
        (torch.zeros(3), None),
        (torch.zeros(1, 4, 2, 3), None),
        (torch.zeros(4, 2, 7), None),
        (torch.zeros(0, 2, 3), None),
        (torch.zeros(4, 2, 3, dtype=torch.float64), None),
        (torch.zeros(4, 2, 3, dtype=torch.int64), None),
        (torch.zeros(4, 2, 3), torch.zeros(1, 3, 5)),
        (torch.zeros(1, 2, 3), torch.zeros(2, 2, 5)),
        (torch.zeros(4, 2, 3), torch.zeros(2, 5)),
        (torch.zeros(4, 3), torch.zeros(1, 1, 5)),
        (torch.zeros(4, 2, 3), torch.zeros(1, 2, 5, dtype=torch.float64)),
    ],
)
def test_bad_calls_raise_what_torch_raises(kind, x, h):
    errors = []
    for module in twins(kind, 3, 5):
        with pytest.raises((ValueError, RuntimeError)) as caught:
            module(x, (h, h) if kind == "LSTM" and h is not None else h)
        errors.append(repr(caught.value))
    assert errors[0] == errors[1]


@every_kind
@pytest.mark.parametrize("hx", [[4, 2], (), (torch.zeros(1, 2, 5), None)])
def test_a_state_that_is_not_tensors_is_refused(kind, hx):
    with pytest.raises(InputError, match=r"hx, must be .* give lengths as lengths="):
        twins(kind, 3, 5)[0](torch.zeros(4, 2, 3), hx)


@pytest.mark.parametrize(
    ("kind", "changes"),
    [
        ("RNN", {"mode": "RNN_RELU"}),
        ("LSTM", {"input_size": 4, "weight_ih_l0": torch.nn.Parameter(torch.arange(80.0).sin().view(20, 4))}),
    ],
)
def test_settings_changed_after_construction_are_followed(kind, changes):
    ours, theirs = twins(kind, 3, 5)
    for name, value in changes.items():
        setattr(ours, name, value)
        setattr(theirs, name, value)
    x = torch.randn(6, 2, ours.input_size)
    assert_close(outcome(ours, x), outcome(theirs, x))
    assert_close(ours(x, lengths=[6, 6]), theirs(x))


@pytest.mark.parametrize(
    ("kind", "keywords"),
    [
        ("RNN", {"nonlinearity": "gelu"}),
        ("RNN", {"proj_size": 2}),
        ("GRU", {"proj_size": 2}),
        ("GRU", {"dropout": 2}),
        ("LSTM", {"proj_size": 5}),
    ],
)
def test_bad_arguments(kind, keywords):
    with pytest.raises(ValueError, match=next(iter(keywords))):
        getattr(recurra.torch, kind)(3, 5, **keywords)


def test_a_weight_of_the_wrong_shape_is_refused():
    module = recurra.torch.LSTM(3, 5)
    module.weight_hh_l0.data = torch.zeros(2, 2)
    with pytest.raises(InputError, match="must have shapes"):
        module(torch.zeros(4, 2, 3))


@every_kind
def test_from_torch_reads_a_drop_in(kind):
    ours, theirs = twins(kind, 3, 5, batch_first=True)
    x = torch.randn(2, 4, 3)
    assert_close(torch.from_numpy(recurra.from_torch(ours)(x.numpy())[0]), theirs(x)[0])


@every_kind
def test_the_meta_device(kind):
    ours, theirs = twins(kind, 3, 5, 2, bidirectional=True, device="meta")
    x = torch.empty(4, 2, 3, device="meta")
    assert [t.shape for t in tensors_of(ours(x))] == [t.shape for t in tensors_of(theirs(x))]
    for module in (ours, theirs):
        torch.manual_seed(0)
        module.to_empty(device="cpu").reset_parameters()
    x = torch.randn(4, 2, 3)
    assert_close(outcome(ours, x), outcome(theirs, x))


@every_kind
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
def test_cuda(kind):
    ours, theirs = (module.cuda() for module in twins(kind, 3, 5, 2, bidirectional=True))
    x = torch.randn(4, 2, 3, device="cuda")
    assert_close(outcome(ours, x), outcome(theirs, x))
    assert_close(ours(x, lengths=[2, 4]), through_packing(theirs, x, None, [2, 4]))
