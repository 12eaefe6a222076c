"""The numeric network's scores and gradients, whole and in windows, against PyTorch in float64."""

import numpy as np
import pytest
import torch

import recurra
from recurra.estimators import network as network_module
from recurra.estimators.backpropagation import Backpropagation
from recurra.estimators.network import Network
from recurra.estimators.scaler import Scaler
from recurra.estimators.series import Series
from recurra.nn.linear import Linear
from recurra.nn.losses import squared_error

LENGTHS = [11, 3, 8, 1]
POOL = {"last": lambda y: y[-1], "mean": lambda y: y.mean(0), "max": lambda y: y.amax(0)}


@pytest.fixture
def parts():
    random = np.random.default_rng(0)
    torch.manual_seed(0)
    x = [random.standard_normal((length, 3)) for length in LENGTHS]
    return x, torch.nn.LSTM(3, 5, num_layers=2).double(), Linear.initial(5, 2, random)


def outputs_in_windows(lstm, x, edges):
    """The outputs of each window, with no gradient from one to the one before."""
    state, outputs = None, []
    for window in np.split(x, edges):
        if len(window):
            y, state = lstm(torch.tensor(window), state)
            state = tuple(each.detach() for each in state)
            outputs.append(y)
    return outputs


def steps_of(x, lstm, head, pooling, window):
    network = Network(Scaler.identity(3), recurra.from_torch(lstm), pooling, head)

    def loss(scores, rows):
        return squared_error(scores, np.outer(rows, [0.1, -0.2]))

    batches = Backpropagation(network, Series(x), loss, window, 0.0, np.random.default_rng(0))
    steps = list(batches.steps(np.arange(len(x))))
    assert len(steps) == batches.count_steps(np.arange(len(x)))
    return [(value, found[network.layer.parameter], found[head.weight]) for value, found in steps]


def check_step(step, lstm, head, features, rows):
    weight = torch.tensor(head.weight.value, dtype=torch.float64, requires_grad=True)
    loss = (features @ weight.T - torch.tensor(np.outer(rows, [0.1, -0.2]))).square().sum(1).mean()
    names = [name for name, _ in lstm.named_parameters()]
    *found, dweight = torch.autograd.grad(loss, [*lstm.parameters(), weight], retain_graph=True)
    # PyTorch's two biases have one gradient, and importing adds them.
    gradients = {name: each * ("bias_hh" not in name) for name, each in zip(names, found, strict=True)}
    assert step[0] == pytest.approx(loss.item(), rel=1e-5)
    np.testing.assert_allclose(step[1], recurra.from_torch(gradients).parameter.value, atol=2e-6)
    np.testing.assert_allclose(step[2], dweight, atol=2e-6)


@pytest.mark.parametrize("window", [None, 4])
@pytest.mark.parametrize("pooling", POOL)
def test_a_target_for_each_sequence(parts, pooling, window):
    x, lstm, head = parts
    pooled = []
    for each in x:
        edges = [] if not window else [max(len(each) - window, 0)] if pooling == "last" else [4, 8]
        pooled.append(POOL[pooling](torch.cat(outputs_in_windows(lstm, each, edges))))
    [step] = steps_of(x, lstm, head, pooling, window)
    check_step(step, lstm, head, torch.stack(pooled), range(len(x)))


@pytest.mark.parametrize(("window", "edges"), [(None, []), (4, [4, 8])])
def test_a_target_for_each_step(parts, window, edges):
    x, lstm, head = parts
    outputs = [outputs_in_windows(lstm, each, edges) for each in x]
    rows = [np.split(each, edges) for each in np.split(np.arange(sum(LENGTHS)), np.cumsum(LENGTHS)[:-1])]
    for number, step in enumerate(steps_of(x, lstm, head, None, window)):
        features = torch.cat([each[number] for each in outputs if number < len(each)])
        check_step(step, lstm, head, features, np.concatenate([each[number] for each in rows]))


@pytest.mark.parametrize("pooling", [None, *POOL])
def test_scores_made_in_small_blocks(parts, pooling, monkeypatch):
    x, lstm, head = parts
    monkeypatch.setattr(network_module, "BLOCK_FLOATS", 30)
    monkeypatch.setattr(network_module, "_SIDE_BY_SIDE", 3)
    network = Network(Scaler.identity(3), recurra.from_torch(lstm), pooling, head)
    rows, scores = map(np.concatenate, zip(*network.scores(Series(x), np.arange(len(x))), strict=True))
    outputs = [lstm(torch.tensor(each))[0].detach() for each in x]
    features = torch.stack([POOL[pooling](y) for y in outputs]) if pooling else torch.cat(outputs)
    np.testing.assert_allclose(scores[rows.argsort()], features.numpy() @ head.weight.value.T, atol=1e-6)


@pytest.mark.parametrize("cell", ["gru", "jordan"])
def test_dropout_and_both_directions_against_finite_differences(parts, cell):
    x, random = parts[0], np.random.default_rng(1)
    keywords, head = ({"outputs": 2}, None) if cell == "jordan" else ({}, Linear.initial(10, 2, random))
    layer = recurra.Recurrent(cell, 3, 5, bidirectional=True, dropout=0.3, **keywords)
    network = Network(Scaler.identity(3), layer, "last", head)

    def step(change):
        layer.parameter.value += change
        layer.parameter.version += 1
        same_masks = np.random.default_rng(2)
        batches = Backpropagation(
            network, Series(x), lambda s, _: squared_error(s, np.ones_like(s)), None, 0.2, same_masks
        )
        return next(batches.steps(np.arange(len(x))))

    direction = random.standard_normal(layer.parameter_count).astype(np.float32) * 1e-3
    slope = step(0)[1][layer.parameter] @ direction
    assert (step(direction)[0] - step(-2 * direction)[0]) / 2 == pytest.approx(slope, rel=5e-3)
