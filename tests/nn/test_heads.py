"""Linear, pooling and the losses, against PyTorch in float64."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from recurra.errors import InputError
from recurra.kernels.sequences import Sequences
from recurra.nn import losses
from recurra.nn.linear import Linear
from recurra.nn.pooling import pool


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape).astype(np.float32)


def leaf(array):
    return torch.tensor(array, dtype=torch.float64, requires_grad=True)


def assert_close(ours, theirs):
    np.testing.assert_allclose(ours, theirs.detach().numpy(), rtol=2e-5, atol=2e-5)


def test_linear():
    layer, x, dy = Linear(normal(7, 19), normal(7)), normal(33, 19), normal(33, 7)
    leaves = [leaf(array) for array in (x, layer.weight.value, layer.bias.value)]
    expected = F.linear(*leaves)
    expected.backward(leaf(dy))
    y, backward = layer.forward(x)
    dx, gradients = backward(dy)
    assert_close(y, expected)
    for ours, theirs in zip((dx, gradients[layer.weight], gradients[layer.bias]), leaves, strict=True):
        assert_close(ours, theirs.grad)


@pytest.mark.parametrize("width", [2, 38])
@pytest.mark.parametrize(
    ("kind", "directions", "reduce"),
    [
        ("mean", 1, lambda rows: rows.mean(0)),
        ("max", 1, lambda rows: rows.amax(0)),
        ("last", 1, lambda rows: rows[-1]),
        ("last", 2, lambda rows: torch.cat([rows[-1].chunk(2)[0], rows[0].chunk(2)[1]])),
    ],
)
def test_pooling(kind, directions, reduce, width):
    lengths = [3, 0, 1, 9, 0]
    rows, dpooled = normal(sum(lengths), width), normal(len(lengths), width)
    given = leaf(rows)
    expected = torch.stack([reduce(run) if len(run) else run.sum(0) for run in given.split(lengths)])
    expected.backward(leaf(dpooled))
    pooled, backward = pool(kind, rows, Sequences.joined(lengths), directions)
    assert_close(pooled, expected)
    assert_close(backward(dpooled), given.grad)


def check_loss(ours, given, expected):
    (expected * 0.25).backward()
    assert_close(ours[0], expected)
    assert_close(ours[1](0.25), given.grad)


@pytest.mark.parametrize("smoothing", [0, 0.1])
@pytest.mark.parametrize("width", [1, 5, 16, 73])
def test_softmax_cross_entropy(width, smoothing):
    scores, labels = normal(600, width) * 40, np.random.default_rng(0).integers(-1, width, 600)
    given = leaf(scores)
    expected = F.cross_entropy(
        given, torch.tensor(labels), ignore_index=-1, reduction="sum", label_smoothing=smoothing
    )
    check_loss(losses.softmax_cross_entropy(scores, labels, smoothing), given, expected)
    assert_close(losses.softmax(scores), given.softmax(1))


def test_sigmoid_cross_entropy_and_squared_error():
    scores, targets = normal(9, 21) * 50, (normal(21, 9).T > 0).astype(np.float32)
    given = leaf(scores)
    expected = F.binary_cross_entropy_with_logits(given, leaf(targets), reduction="sum")
    check_loss(losses.sigmoid_cross_entropy(scores, targets), given, expected)
    assert_close(losses.sigmoid(scores), given.sigmoid())
    given = leaf(scores)
    check_loss(losses.squared_error(scores, targets), given, (given - leaf(targets)).square().sum())


def test_a_label_past_the_scores_is_refused():
    with pytest.raises(InputError, match="label below 3"):
        losses.softmax_cross_entropy(normal(2, 3), np.array([0, 3]))


def test_nan_reaches_the_result():
    rows = normal(4, 3)
    rows[1, 2] = np.nan
    assert np.isnan(pool("max", rows, Sequences.joined([4]))[0][0, 2])
    assert np.isnan(losses.softmax_cross_entropy(rows, np.zeros(4, int))[0])
