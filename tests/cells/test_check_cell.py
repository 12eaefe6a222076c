import json
from pathlib import Path

import numpy as np
import pytest

import recurra
from recurra import cell, reduce_max, reduce_sum, sigmoid, softmax, tanh, where
from recurra.cells import BUILT_IN
from recurra.errors import InputError
from recurra.graph import gradient
from recurra.graph.stored import StoredCell, graph_to_data
from recurra.graph.traced import Traced
from recurra.testing import check_cell

EXAMPLES = Path(__file__).parents[2] / "examples" / "custom_cells.py"


@pytest.mark.parametrize("name", [*BUILT_IN, *(f"{EXAMPLES}:{n}" for n in ("indrnn", "mingru", "slstm"))])
def test_built_in_and_example_cells(name):
    assert max(check_cell(name).values()) < 1e-4


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("elman", dict(activation="sigmoid")),
        ("elman", dict(activation="linear", bias=False)),
        ("jordan", dict(regression=True, outputs=1)),
        ("lstm", dict(activation="sigmoid", output_activation="linear", projection=7, chrono=50)),
    ],
)
def test_options(name, options):
    assert max(check_cell(name, **options).values()) < 1e-4


@cell
def stateless(p, x):
    return dict(out=tanh(p.linear("b", tanh(p.linear("a", x, size=40)))))


@cell
def residual(p, x, h):
    return dict(h=h + x, out=p.linear("late", h) * h)


@cell(widths={"level": 1, "last": "input"}, initial={"level": 0.5})
def odd_states(p, x, level, last, unused, reset):
    gate = sigmoid(p.linear("gate", x, last, size=1))
    p.vector("never_used", 1.0)
    shown = p.linear("only_shown", x)
    mixed = softmax(p.linear("mix", level, p.vector("query", 1.0))) * reduce_max(x)
    return dict(
        level=gate * level + reduce_sum(mixed), last=x, unused=unused, reset=2.0, out=mixed, shown=shown
    )


@cell
def swapping(p, x, a, b):
    first, second = p.linear("first", a, bias=None), p.linear("second", a, a + 0, bias=None)
    return dict(a=b, b=where(x_sign(p, x) > 0, tanh(first + second), abs(b) ** 2 / 4), out=a)


def x_sign(p, x):
    return p.linear("sign", x)


@pytest.mark.parametrize("unusual", [stateless, residual, odd_states, swapping])
def test_unusual_cells_work_and_survive_storage(unusual):
    check_cell(unusual)
    data = json.loads(json.dumps(graph_to_data(unusual.graph())))
    stored = StoredCell("stored", data)
    assert graph_to_data(stored.graph()) == data
    x = np.random.default_rng(0).standard_normal((2, 3, 5))
    assert np.array_equal(recurra.Recurrent(stored, 5, 5)(x)[0], recurra.Recurrent(unusual, 5, 5)(x)[0])


@cell
def updated_in_place(p, x, h):
    old, gain = h, p.vector("gain", 1.0)
    gain *= 0.5
    h *= gain
    h += tanh(p.linear("z", x, h))
    sign = (h > 0) - (h < 0) + ((h > 0) + (old > 0))
    return dict(h=h, out=(sign + old) * (1 + h * h) ** -0.5 + (2 + h * h) ** -2)


def test_updates_in_place_comparisons_as_numbers_and_negative_powers():
    check_cell(updated_in_place)
    layer = recurra.Recurrent(updated_in_place, 1, 1)
    layer.set_weights({"layer0.forward.z.x": [[1]], "layer0.forward.z.1": [[2]]})
    h = 0.25 + np.tanh(1.5)
    expected = (3 + 0.5) / np.sqrt(1 + h * h) + 1 / (2 + h * h) ** 2
    assert layer([[[1]]], state={"h": [[[0.5]]]})[0].item() == pytest.approx(expected)


def test_the_layers_own_dropout_is_not_mistaken_for_a_wrong_kernel():
    with pytest.raises(InputError, match="not the layer's dropout="):
        check_cell("lstm", dropout=0.5)


@pytest.mark.parametrize("unusual", [residual, odd_states, swapping])
def test_unusual_cells_across_chunks_of_steps(unusual, monkeypatch):
    monkeypatch.setattr("recurra.testing.check._LENGTHS", np.arange(41) % 20)
    check_cell(unusual, layers=1)


def test_a_wrong_derivative_is_caught(monkeypatch):
    @cell
    def victim(p, x, h):
        return dict(h=tanh(p.linear("wrong_on_purpose", x, h)))

    monkeypatch.setitem(gradient.RULES, "tanh", lambda g, y, x: (g * (1 - 0.99 * y * y),))
    with pytest.raises(AssertionError, match="the gradient of x"):
        check_cell(victim)


def test_a_function_that_traces_differently_from_how_it_runs_is_caught():
    @cell
    def two_faced(p, x, h):
        return dict(h=tanh(p.linear("h", x, h)) * (1 if isinstance(x, Traced) else 1.001))

    with pytest.raises(AssertionError, match="the output"):
        check_cell(two_faced)


def test_cells_that_differ_only_in_the_order_of_their_keys_keep_their_traces_apart():
    @cell
    def out_first(p, x, h):
        h = tanh(p.linear("h", x, h))
        return dict(out=h, twice=2 * h, h=h)

    @cell
    def out_implied(p, x, h):
        h = tanh(p.linear("h", x, h))
        return dict(twice=2 * h, h=h)

    for variant in (out_first, out_implied):
        trace = recurra.Recurrent(variant, 2, 3).trace(np.ones((1, 2, 2)))
        assert np.array_equal(trace["twice"], 2 * trace["out"])
