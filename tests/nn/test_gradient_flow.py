import numpy as np
import pytest
import torch

import recurra
from recurra.errors import InputError
from recurra.graph.functions import BACKENDS


def one_weight(w):
    layer = recurra.Recurrent("elman", 1, 1, activation="linear", bias=False)
    layer.set_weights({"layer0.forward.h.x": [[1]], "layer0.forward.h.h": [[w]]})
    return layer


@pytest.mark.parametrize("w", [1.0, 1.01, 0.99, -0.95, 1.09])
def test_one_weight_gives_its_powers(w):
    x = np.zeros((1, 1000, 1))
    x[0, 0] = 1
    flow = one_weight(w).gradient_flow(x)
    powers = abs(float(np.float32(w))) ** np.arange(1000)
    np.testing.assert_allclose(flow.by_distance()[0], powers, rtol=1e-4)
    np.testing.assert_allclose(flow.x[0], powers[::-1], rtol=1e-4)
    np.testing.assert_allclose(flow.state["h"][0, 0], powers[::-1], rtol=1e-4)


def test_reach_is_the_last_power_above_the_threshold():
    flow = one_weight(0.5).gradient_flow(np.ones((2, 50, 1)), lengths=[50, 6])
    assert flow.reach().tolist() == [13, 5]
    assert flow.reach(0.1).tolist() == [3, 3]


def test_an_overflow_is_infinite_and_still_reaches():
    flow = one_weight(2).gradient_flow(np.zeros((1, 200, 1)))
    assert flow.by_distance()[0, 127] == 2.0**127
    assert np.isposinf(flow.by_distance()[0, 128:]).all()
    assert flow.reach().tolist() == [199]


def on_tensors(op, x):
    reduction = {"sum": torch.sum, "max": torch.amax}.get(op)
    return reduction(x, -1, keepdim=True) if reduction else getattr(torch, op)(x)


def unrolled(layer, x):
    """The cell's own function in float64 PyTorch: the outputs, and the states in the flow's order."""
    shape, kept = layer.architecture, []
    for index in range(shape.layers):
        outputs = []
        for direction in range(shape.directions):
            prefix = shape.prefix(index, direction)
            weights = {
                name: torch.tensor(layer.weights[prefix + name]).double() for name in shape.graph.weights
            }
            states = {name: torch.zeros(1, width).double() for name, width in shape.state_widths.items()}
            steps = {}
            for t in range(len(x))[:: -1 if "reverse" in prefix else 1]:
                steps[t] = shape.cell.step(weights, x[t : t + 1], states, shape.keywords)
                states = {name: steps[t][name] for name in states}
                for value in states.values():
                    value.retain_grad()
            kept.append([steps[t] for t in range(len(x))])
            outputs.append(torch.cat([values["out"] for values in kept[-1]]))
        x = torch.cat(outputs, dim=1)
    return x, kept


def size(tensor):
    return 0.0 if tensor.grad is None else tensor.grad.norm().item()


@pytest.mark.parametrize(
    ("cell", "options"),
    [
        ("elman", {"reverse": True}),
        ("lstm", {"layers": 2, "bidirectional": True, "dropout": 0.5, "recurrent_dropout": 0.5}),
        ("gru", {"layers": 3}),
        ("jordan", {"outputs": 4, "bidirectional": True}),
    ],
)
def test_every_size_equals_autograd(cell, options, monkeypatch):
    monkeypatch.setitem(BACKENDS, torch.Tensor, on_tensors)
    random = np.random.default_rng(0)
    layer = recurra.Recurrent(cell, 5, 19, **options)
    x, dy = random.standard_normal((3, 9, 5)), random.standard_normal((3, layer.output_size))
    lengths, steps = [6, 9, 1], [2, -3, 0]
    flow = layer.gradient_flow(x, lengths, step=steps, dy=dy)
    assert flow.steps.tolist() == [2, 6, 0]
    for row, length in enumerate(lengths):
        given = torch.tensor(x[row, :length], requires_grad=True)
        y, kept = unrolled(layer, given)
        y[steps[row]].backward(torch.tensor(dy[row]))
        padding = (0, 9 - length)
        np.testing.assert_allclose(flow.x[row], np.pad(given.grad.norm(dim=1), padding), rtol=2e-4)
        for name, sizes in flow.state.items():
            expected = [np.pad([size(values[name]) for values in slot], padding) for slot in kept]
            np.testing.assert_allclose(sizes[:, row], expected, rtol=2e-4)


def test_a_reverse_layer_is_measured_from_its_first_step():
    flow = recurra.Recurrent("elman", 2, 8, reverse=True).gradient_flow(np.zeros((1, 7, 2)))
    assert (flow.steps.tolist(), flow.reach().tolist()) == ([0], [6])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"step": 4}, "sequence 0 has 4 steps, so it has no step 4"),
        ({"step": -3, "lengths": [4, 2]}, "sequence 1 has 2 steps"),
        ({"lengths": [4, 0]}, "sequence 1 has 0 steps"),
        ({"step": 1.5}, "whole number"),
        ({"step": [0, 1, 2]}, "each of the 2 sequences"),
        ({"dy": [1, 2]}, r"dy must have shape \[1\]"),
    ],
)
def test_mistakes_are_named(arguments, message):
    with pytest.raises(InputError, match=message):
        one_weight(1).gradient_flow(np.ones((2, 4, 1)), **arguments)
