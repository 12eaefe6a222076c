"""Exported layers in ONNX Runtime against the kernels."""

import os
import runpy
from pathlib import Path

import numpy as np
import onnx
import pytest
from cells.test_random_cells import random_cell
from hypothesis import given, settings
from hypothesis import strategies as st
from onnx_interop.onnx_helpers import assert_all_close, normal, operators_in, session

import recurra
from recurra import cell, maximum, reduce_max, reduce_mean, relu, sigmoid, softplus, tanh, where
from recurra.cells import BUILT_IN
from recurra.errors import InputError

EXAMPLES = runpy.run_path(str(Path(__file__).parents[2] / "examples/custom_cells.py"))
NATIVE = {
    "elman": "RNN", "gru": "GRU", "gru-reset-before": "GRU",
    "lstm": "LSTM", "lstm-peephole": "LSTM", "lstm-coupled": "LSTM",
}  # fmt: skip
BATCHES = [(7, [7, 0, 3, 1]), (30, [22]), (2, [0, 0]), (0, [0]), (3, [])]


def random_layer(kind, **options):
    """Biases and peepholes too are random, so that none can be misplaced unseen."""
    layer = recurra.Recurrent(kind, 3, 4, **options)
    shapes = {name: weight.shape for name, weight in layer.weights.items()}
    layer.set_weights({name: normal(*shapes[name], seed=seed, scale=0.3) for seed, name in enumerate(shapes)})
    return layer


def exported_operators(layer, path, tolerance=2e-5):
    recurra.to_onnx(layer, path)
    onnx.checker.check_model(path, full_check=True)
    exported = session(path)
    for time, lengths in BATCHES:
        x, lengths = normal(len(lengths), time, 3), np.array(lengths, np.int32)
        x[np.arange(time) >= lengths[:, None]] = np.nan
        y, state = layer(x, lengths)
        assert_all_close(exported.run(None, {"x": x, "lengths": lengths}), [y, *state.values()], tolerance)
    return operators_in(path)


@pytest.mark.parametrize("shape", [{}, {"reverse": True}, {"layers": 2, "bidirectional": True}], ids=str)
@pytest.mark.parametrize("name", [*BUILT_IN, "indrnn", "mingru", "slstm"])
def test_every_cell(name, shape, tmp_path):
    layer = random_layer(EXAMPLES.get(name, name), **shape, **({"outputs": 2} if name == "jordan" else {}))
    wanted = [NATIVE[name]] * layer.layers if name in NATIVE else ["Scan"] * layer.architecture.slots
    assert exported_operators(layer, tmp_path / "layer.onnx", 1e-4 if "norm" in name else 2e-5) == wanted


@pytest.mark.parametrize(
    ("name", "options", "operator"),
    [
        ("elman", {"activation": "linear", "bias": False}, "RNN"),
        ("lstm", {"activation": "sigmoid", "output_activation": "linear"}, "LSTM"),
        ("lstm-coupled", {"activation": "linear", "output_activation": "relu"}, "LSTM"),
        ("gru", {"bias": False}, "GRU"),
        ("lstm", {"projection": 2}, "Scan"),
        ("jordan", {"outputs": 1, "regression": True}, "Scan"),
    ],
)
def test_options(name, options, operator, tmp_path):
    layer = random_layer(name, bidirectional=True, **options)
    assert set(exported_operators(layer, tmp_path / "layer.onnx")) == {operator}


@cell(initial={"memory": 0.5})
def my_own(p, token, memory, shown, *, twist=None):
    def total(name):
        return p.linear(name + "_back", shown, bias=None) + p.linear(name, token)

    keep, show = (
        sigmoid(1 + total("keep")),
        sigmoid(total("show") + (memory if twist == "old peephole" else 0)),
    )
    new = tanh(total("new")) * sigmoid(total("write")) + memory * keep
    out = tanh(memory if twist == "old memory" else new) * show
    return dict(shown=out, memory=new, out=new if twist == "output" else out)


@cell
def textbook_gru(p, x, h):
    z, r = sigmoid(p.linear("z", h, x)), sigmoid(p.linear("r", x, h))
    return dict(h=(1 - z) * h + z * tanh(p.linear("n", h * r, x)))


@cell
def gru(p, x, h, *, twist):
    z, r = sigmoid(p.linear("z", x, h)), sigmoid(p.linear("r", x, h))
    direct, recurrent = p.linear("n", x), p.linear("n_memory", h)
    n = tanh(r * direct + recurrent if twist == "reset input" else direct + r * recurrent)
    return dict(h=z * h + (1 - (r if twist == "wrong gate" else z)) * (n * 0.99 if twist == "scaled" else n))


@cell
def stateless(p, x):
    return dict(out=relu(p.linear("out", x)) - reduce_mean(x))


@cell(widths={"peak": 1, "last": "input"}, initial={"peak": -np.inf, "count": 2.0})
def odd(p, x, h, peak, last, count, flag):
    h = where(
        h >= p.vector("bar"), softplus(p.linear("h", last, peak > 0)), h * p.vector("rate", size=1) + (h == 0)
    )
    return dict(h=h, peak=maximum(peak, reduce_max(x)), last=x, count=count + 1, flag=1, out=p.linear("y", x))


@pytest.mark.parametrize(
    ("own", "twist", "operators"),
    [
        (my_own, None, ["LSTM"]),
        (textbook_gru, None, ["GRU"]),
        (gru, "none", ["GRU"]),
        *((my_own, twist, ["Scan"] * 2) for twist in ("old peephole", "old memory", "output")),
        *((gru, twist, ["Scan"] * 2) for twist in ("reset input", "wrong gate", "scaled")),
        (stateless, None, []),
        (odd, None, ["Scan"] * 2),
    ],
)
def test_the_equations_decide_and_not_the_name(own, twist, operators, tmp_path):
    layer = random_layer(own, bidirectional=True, **({"twist": twist} if twist else {}))
    assert exported_operators(layer, tmp_path / "layer.onnx") == operators


@pytest.mark.parametrize("name", ["lstm", "lstm-1997"])
def test_a_stream_carries_its_state_from_call_to_call(name, tmp_path):
    layer, x, path = random_layer(name, layers=2), normal(2, 6, 3), tmp_path / "layer.onnx"
    recurra.to_onnx(layer, path, with_state=True)
    exported, h, c = session(path), *np.zeros((2, 2, 2, 4), np.float32)
    for start, lengths in ((0, [3, 3]), (3, [3, 0])):
        feeds = {"x": x[:, start : start + 3], "lengths": np.array(lengths, np.int32)}
        y, h, c = exported.run(None, {**feeds, "initial_h": h, "initial_c": c})
    whole, state = layer(x, [6, 3])
    assert_all_close([y, h, c], [whole[:, 3:], state["h"], state["c"]])


def test_the_interface_and_lengths_out_of_range(tmp_path):
    recurra.to_onnx(random_layer("lstm-1997"), tmp_path / "layer.onnx")
    exported = session(tmp_path / "layer.onnx")
    assert [(one.name, one.shape) for one in exported.get_inputs()] == [
        ("x", ["batch", "time", 3]),
        ("lengths", ["batch"]),
    ]
    assert [one.name for one in exported.get_outputs()] == ["y", "final_h", "final_c"]
    for length in (-1, 3):
        with pytest.raises(Exception, match="lengths must be from 0 to time"):
            exported.run(None, {"x": normal(1, 2, 3), "lengths": np.array([length], np.int32)})


def test_a_failed_export_leaves_the_old_file(tmp_path, monkeypatch):
    def full_disk(_):
        raise OSError(28, "No space left on device")

    path = tmp_path / "layer.onnx"
    path.write_bytes(b"old")
    monkeypatch.setattr("os.fsync", full_disk)
    with pytest.raises(OSError, match="No space"):
        recurra.to_onnx(random_layer("gru"), path)
    with pytest.raises(InputError, match="not str"):
        recurra.to_onnx("gru", path)
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [b"old"]


@settings(max_examples=int(os.environ.get("RECURRA_RANDOM_CELLS", "8")))
@given(seed=st.integers(0, 2**32))
def test_random_cells(seed, tmp_path):
    made = random_cell(seed)
    layer = random_layer(
        made, bidirectional=True, **({"side": 6} if "side" in made.graph().named_widths else {})
    )
    assert exported_operators(layer, tmp_path / "layer.onnx", 1e-3) == ["Scan"] * 2
