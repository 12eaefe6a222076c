import copy
import pickle

import numpy as np
import pytest

import recurra
from recurra import Recurrent
from recurra.errors import InputError
from recurra.testing import run_plain


def random(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def test_an_empty_sequence_passes_its_state_and_its_gradient_through():
    layer, state = (
        Recurrent("lstm", 3, 5, bidirectional=True),
        {"h": random(2, 2, 5), "c": random(2, 2, 5, seed=1)},
    )
    y, final, backward = layer.forward(np.full((2, 4, 3), np.nan), [0, 0], state)
    gradients = backward(np.full(y.shape, np.nan), state)
    assert not y.any()
    assert not gradients.x.any()
    assert not gradients.weights.flat.any()
    np.testing.assert_equal(final, state)
    np.testing.assert_equal(gradients.state, state)


def test_a_reverse_layer_is_a_forward_one_on_reversed_input():
    x = random(2, 6, 3)
    assert np.array_equal(
        Recurrent("gru", 3, 5, reverse=True)(x)[0], Recurrent("gru", 3, 5)(x[:, ::-1])[0][:, ::-1]
    )


def test_a_sequence_gives_the_same_bits_alone_and_in_any_batch():
    layer, x, lengths = Recurrent("lstm", 9, 70, 2, True), random(23, 30, 9), np.arange(23) + 5
    assert np.array_equal(layer(x, lengths)[0][4, :9], layer(x[4:5, :9])[0][0])


def test_nan_reaches_only_what_depends_on_it():
    x = random(2, 5, 3)
    x[0, 2, 1] = np.nan
    is_nan = np.isnan(Recurrent("lstm", 3, 5)(x)[0])
    assert is_nan[0, 2:].all()
    assert is_nan.sum() == 15


def test_backward_uses_the_weights_of_its_forward_pass_and_can_be_repeated():
    layer, x = Recurrent("gru", 3, 5), random(2, 4, 3)
    y, _, backward = layer.forward(x)
    first = backward(y)
    layer.set_weights({name: w * 2 for name, w in layer.weights.items()})
    x[:] = 0
    assert np.array_equal(backward(y).weights.flat, first.weights.flat)
    np.testing.assert_allclose(layer(x + 1)[0], run_plain(layer, x + 1).y, atol=1e-6)


def test_results_are_not_overwritten_by_later_calls():
    layer, x = Recurrent("elman", 8, 64), random(20, 50, 8)
    part = layer(x)[0][3]
    kept = part.copy()
    for _ in range(3):
        layer(-x)
    assert np.array_equal(part, kept)


def test_weights_are_snapshots_and_a_refused_update_changes_nothing():
    layer = Recurrent("lstm", 3, 5)
    before = dict(layer.weights)
    with pytest.raises(ValueError, match="read-only"):
        layer.weights["layer0.forward.f.bias"][0] = 3
    with pytest.raises(InputError, match=r"layer0.forward.f.h must have shape \[5, 5\], not \[5\]"):
        layer.set_weights({"layer0.forward.f.bias": np.zeros(5), "layer0.forward.f.h": np.zeros(5)})
    np.testing.assert_equal(dict(layer.weights), before)
    layer.set_weights({"layer0.forward.f.bias": np.zeros(5)})
    assert before["layer0.forward.f.bias"].tolist() == [1] * 5


def test_weights_kept_before_training_bring_the_layer_back():
    layer, x = Recurrent("gru", 3, 5), random(2, 4, 3)
    kept, (y, _, backward) = layer.weights, layer.forward(x)
    recurra.AdamW(layer, lr=0.1).step(backward(y))
    assert not np.array_equal(layer.weights.flat, kept.flat)
    layer.set_weights(kept)
    assert np.array_equal(layer.forward(x)[0], y)


def test_options_may_be_numpy_numbers():
    coupled = Recurrent("lstm-coupled", 3, 5, forget_bias=np.float32(3), projection=np.int64(2))
    assert (coupled.weights["layer0.forward.i.bias"] == -3).all()
    copied = pickle.loads(pickle.dumps(coupled))
    assert copied.cell is coupled.cell
    assert copied.architecture.keywords == {"forget_bias": 3, "projection": 2}


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        (dict(bidirectional="False"), "bidirectional must be True or False"),
        (dict(forget_bias=np.nan), "forget_bias must be a finite number"),
        (dict(chrono=np.inf), "chrono is the longest span"),
        (dict(chrono="30"), "chrono is the longest span"),
        (dict(chrono=30, bias=False), "cannot go with bias=False"),
        (dict(activation=["relu"]), "unknown activation"),
    ],
)
def test_bad_options_are_named(keywords, message):
    with pytest.raises(InputError, match=f"^[^/]*{message}"):
        Recurrent("lstm", 3, 5, **keywords)


def test_starting_weights():
    weights = Recurrent("lstm", 3, 200, chrono=100, seed=1).weights
    matrix, forget = weights["layer0.forward.g.h"], weights["layer0.forward.f.bias"]
    np.testing.assert_allclose(matrix @ matrix.T, np.eye(200), atol=1e-5)
    assert np.array_equal(weights["layer0.forward.i.bias"], -forget)
    assert 1 <= np.exp(forget).min() < 10 < 90 < np.exp(forget).max() <= 99
    assert np.array_equal(Recurrent("lstm", 3, 200, seed=1).weights["layer0.forward.g.h"], matrix)
    assert not np.array_equal(Recurrent("lstm", 3, 200, seed=2).weights["layer0.forward.g.h"], matrix)
    assert (Recurrent("lstm", 3, 5, forget_bias=4).weights["layer0.forward.f.bias"] == 4).all()
    assert (Recurrent("lstm-coupled", 3, 5).weights["layer0.forward.i.bias"] == -1).all()


@pytest.mark.parametrize("rates", [dict(dropout=0.4), dict(recurrent_dropout=0.4)])
def test_dropout_acts_in_training_only_and_its_gradient_is_exact(rates):
    x, dy = random(3, 5, 4), random(3, 5, 12, seed=1)

    def fresh(shift=0.0):  # the same seed draws the same masks
        layer = Recurrent("gru", 4, 12, layers=2, **rates)
        layer.parameter.value += shift
        return layer

    plain = Recurrent("gru", 4, 12, layers=2)(x)[0]
    assert np.array_equal(fresh()(x)[0], plain)
    layer = fresh()
    y, _, backward = layer.forward(x)
    assert not np.allclose(y, plain, atol=0.01)
    assert not np.allclose(y, layer.forward(x)[0], atol=0.01)
    shift = 1e-3 * random(layer.parameter_count, seed=2)
    change = ((fresh(shift).forward(x)[0] - fresh(-shift).forward(x)[0]) * dy).sum() / 2
    assert backward(dy).weights.flat @ shift == pytest.approx(change, rel=2e-3)


def test_a_layer_with_a_local_cell_pickles_and_copies():
    @recurra.cell
    def local(p, x, h, *, leak=0.5):
        return dict(h=leak * h + recurra.tanh(p.linear("h", x, h)))

    layer, x = Recurrent(local, 3, 5, leak=0.25), random(2, 4, 3)
    y = layer(x)[0]
    for other in (pickle.loads(pickle.dumps(layer)), copy.deepcopy(layer)):
        assert np.array_equal(other(x)[0], y)
        other.set_weights({"layer0.forward.h.bias": np.ones(5)})
        assert not np.array_equal(other(x)[0], y)
    assert np.array_equal(layer(x)[0], y)


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: Recurrent("lstn", 3, 5), "unknown cell 'lstn': choose from elman"),
        (lambda: Recurrent("lstm", 0, 5), "input_size must be a whole number from 1"),
        (lambda: Recurrent("lstm", 3, 5.0), "hidden_size must be a whole number"),
        (lambda: Recurrent("lstm", 60_000, 60_000), "the limit is"),
        (lambda: Recurrent("lstm", 3, 5, num_layers=2), "no option or width 'num_layers'"),
        (lambda: Recurrent("jordan", 3, 5), "needs the width outputs="),
        (lambda: Recurrent("elman", 3, 5, activation="gelu"), "^unknown activation 'gelu'"),
        (lambda: Recurrent("gru", 3, 5, dropout=1), "dropout must be at least 0 and below 1"),
        (
            lambda: Recurrent("gru", 3, 5)(np.ones((4, 3))),
            r"x must have shape \[batch, time, 3\], not \[4, 3\]",
        ),
        (lambda: Recurrent("gru", 1, 5)([[[1]], [[1], [2]]]), "rectangular"),
        (lambda: Recurrent("gru", 1, 5)([[["a"]]]), "real numbers"),
        (
            lambda: Recurrent("gru", 1, 5)(np.ones((2, 4, 1)), [4, 5]),
            r"lengths\[1\] is 5, but must be from 0 to 4",
        ),
        (lambda: Recurrent("gru", 1, 5)(np.ones((2, 4, 1)), [4]), "one number for each of 2"),
        (lambda: Recurrent("gru", 1, 5)(np.ones((2, 4, 1)), [1.5, 2]), "whole numbers"),
        (lambda: Recurrent("gru", 1, 5)(np.ones((2, 4, 1)), state={"c": 0}), "the key 'c'"),
        (lambda: Recurrent("gru", 1, 5)(np.ones((2, 4, 1)), state={"h": np.ones((2, 5))}), r"\[1, 2, 5\]"),
        (lambda: Recurrent("gru", 1, 5).forward(np.ones((2, 4, 1)))[2](np.ones(5)), "dy must have shape"),
        (lambda: Recurrent("gru", 1, 5).set_weights({"w": 0}), "no weight 'w'"),
    ],
)
def test_mistakes_are_named(attempt, message):
    with pytest.raises(InputError, match=message):
        attempt()
