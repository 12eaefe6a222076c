import copy

import numpy as np
import pytest
import torch

import recurra
from recurra.errors import InputError, TrainingError
from recurra.nn.gradients import RowGradient
from recurra.nn.parameter import Parameter
from recurra.training.optimiser import AdamW, Tuned


@pytest.fixture
def normal():
    random = np.random.default_rng(0)
    return lambda *shape: random.standard_normal(shape).astype(np.float32)


@pytest.mark.parametrize("clip", [None, 1.0, 1e4])
def test_equals_pytorch(normal, clip):
    ours = [Parameter(normal(*shape)) for shape in [(1,), (37, 5), (301, 333)]]
    theirs = [torch.tensor(p.value, dtype=torch.float64, requires_grad=True) for p in ours]
    optimiser = AdamW([Tuned(ours[0], lr=3, weight_decay=0), *ours[1:]], 0.01, weight_decay=0.1, clip=clip)
    groups = [{"params": theirs[:1], "lr": 0.03, "weight_decay": 0}, {"params": theirs[1:]}]
    oracle = torch.optim.AdamW(groups, 0.01, weight_decay=0.1)
    for step in range(6):
        gradients = {p: normal(*p.value.shape) * (step + 1) for p in ours[step % 2 :]}
        for parameter, tensor in zip(ours, theirs, strict=True):
            tensor.grad = torch.tensor(gradients[parameter]).double() if parameter in gradients else None
        norm = torch.nn.utils.clip_grad_norm_(theirs, clip or np.inf)
        oracle.step()
        assert optimiser.step(gradients) == pytest.approx(norm.item())
    for parameter, tensor in zip(ours, theirs, strict=True):
        np.testing.assert_allclose(parameter.value, tensor.detach(), atol=3e-6)


@pytest.mark.parametrize("shared_values", [False, True])
@pytest.mark.parametrize(("height", "width", "touched"), [(30, 5, 12), (900, 67, 700)])
def test_row_gradients_equal_sparse_adam(normal, height, width, touched, shared_values):
    table, random = Parameter(normal(height, width)), np.random.default_rng(1)
    tensor = torch.tensor(table.value, dtype=torch.float64, requires_grad=True)
    optimiser = AdamW(table, 0.01, weight_decay=0, clip=None, eps=1e-12)
    oracle = torch.optim.SparseAdam([tensor], 0.01, eps=1e-12)
    for _ in range(5):
        (rows, sources), values = random.integers(0, touched, (2, touched)), normal(touched, width)
        each = values[sources] if shared_values else values
        tensor.grad = torch.sparse_coo_tensor(rows[None], each, tensor.shape, check_invariants=True).double()
        norm = optimiser.step({table: RowGradient(rows, values, sources if shared_values else None)})
        assert norm == pytest.approx(tensor.grad.to_dense().norm().item())
        oracle.step()
    np.testing.assert_allclose(table.value, tensor.detach(), atol=1e-5)


def test_the_average_counts_steps_that_left_a_row_or_parameter_alone(normal):
    table, dense = Parameter(normal(40, 3)), Parameter(normal(21))
    optimiser, random = AdamW([table, dense], 0.1, average=0.7), np.random.default_rng(1)
    expected = {p: p.value.astype(float) for p in (table, dense)}
    for step in range(1, 40):
        sparse = RowGradient(random.integers(0, 40, 4), normal(4, 3))
        gradients = {table: sparse if step % 20 != 1 else normal(40, 3)}
        optimiser.step(gradients | ({dense: normal(21)} if step % 3 else {}))
        for parameter, average in expected.items():
            average += (parameter.value - average) * (1 - min(0.7, step / (step + 9)))
    current = table.value.copy()
    with optimiser.averaged():
        for parameter, average in expected.items():
            np.testing.assert_allclose(parameter.value, average, atol=1e-5)
    np.testing.assert_array_equal(table.value, current)


@pytest.mark.parametrize("bad", [np.nan, np.inf])
@pytest.mark.parametrize("sparse", [False, True])
def test_a_gradient_that_is_not_finite_leaves_no_trace(normal, bad, sparse):
    optimiser = AdamW([Parameter(normal(6, 3)), Parameter(normal(50))], average=0.9)
    twin = copy.deepcopy(optimiser)
    good = [RowGradient(np.array([1, 4, 1]), normal(3, 3)), normal(50)]
    broken = copy.deepcopy(good)
    (broken[0].values if sparse else broken[1]).flat[-1] = bad
    with pytest.raises(TrainingError, match="step 1"):
        optimiser.step(dict(zip(optimiser.parameters, broken, strict=True)))
    for each in (optimiser, twin):
        each.step(dict(zip(each.parameters, good, strict=True)))
    for ours, expected in zip(optimiser.parameters, twin.parameters, strict=True):
        np.testing.assert_array_equal(ours.value, expected.value)


def test_a_huge_finite_gradient_is_clipped():
    weights = Parameter(np.zeros(4, np.float32))
    assert AdamW(weights, 0.5).step({weights: np.full(4, 1e30)}) == pytest.approx(2e30)
    np.testing.assert_allclose(weights.value, -0.5, rtol=1e-5)


@pytest.mark.parametrize(
    "gradient",
    [
        np.ones((5, 3)),
        RowGradient(np.array([4]), np.ones((1, 3))),
        RowGradient(np.array([-1]), np.ones((1, 3))),
        RowGradient(np.array([0, 1]), np.ones((1, 3))),
        RowGradient(np.array([0]), np.ones((1, 2))),
        RowGradient(np.array([0]), np.ones((1, 3)), np.array([1])),
        RowGradient(np.array([0, 1]), np.ones((1, 3)), np.array([0])),
    ],
)
def test_a_gradient_that_does_not_fit_is_refused(normal, gradient):
    table = Parameter(normal(4, 3))
    with pytest.raises(InputError):
        AdamW(table).step({table: gradient})


@pytest.mark.parametrize("lr", [np.nan, np.inf, -0.1, None])
def test_a_rate_changed_to_nonsense_is_refused_and_the_weights_stay(lr):
    weights = Parameter(np.ones(4, np.float32))
    optimiser = AdamW(weights)
    optimiser.lr = lr
    with pytest.raises(InputError, match="lr must be"):
        optimiser.step({weights: np.ones(4)})
    assert (weights.value == 1).all()


def test_a_bare_layer_learns_to_delay_its_input(normal):
    layer, x = recurra.Recurrent("gru", 1, 8), normal(16, 10, 1) / 3
    optimiser = recurra.AdamW(layer, lr=0.03)
    for _ in range(200):
        y, _, backward = layer.forward(x)
        error = np.zeros_like(y)
        error[:, 1:, 0] = y[:, 1:, 0] - x[:, :-1, 0]
        optimiser.step(backward(error))
    assert np.square(error[..., 0]).mean() < 0.03 * x.var()
