"""Single nodes against ONNX's backend cases and, with random weights, against ONNX Runtime."""

import copy
import importlib
import pickle

import numpy as np
import pytest
from onnx_interop.onnx_helpers import (
    GATES,
    HIDDEN,
    INPUT,
    assert_all_close,
    node_model,
    normal,
    operators_in,
    random_weights,
    run_as_node,
    session,
)

import recurra
from recurra.errors import InputError

LENGTHS = np.array([6, 2, 4], np.int32)
ACTIVATIONS = {
    "Sigmoid": (), "Tanh": (), "Relu": (), "Softplus": (), "Softsign": (), "LeakyRelu": (0.2,), "Elu": (0.7,),
    "ThresholdedRelu": (0.3,), "HardSigmoid": (0.3, 0.4), "Affine": (0.4, 0.1), "ScaledTanh": (0.9, 0.6),
}  # fmt: skip


def feeds_for(op, directions):
    feeds = {"X": normal(6, 3, INPUT), "sequence_lens": LENGTHS}
    for state in "hc" if op == "LSTM" else "h":
        feeds[f"initial_{state}"] = normal(directions, 3, HIDDEN, seed=ord(state), scale=0.5)
    return feeds


def imported_and_checked(op, roles="WRB", **attributes):
    directions = 1 + (attributes.get("direction") == "bidirectional")
    feeds = feeds_for(op, directions)
    model = node_model(op, feeds, random_weights(op, directions, roles), **attributes)
    [layer] = recurra.from_onnx(model)
    assert_all_close(run_as_node(layer, feeds), session(model).run(None, feeds))
    return layer


def with_parameters(*names):
    lists = {"activations": list(names)}
    for name in names:
        for key, value in zip(("activation_alpha", "activation_beta"), ACTIVATIONS[name], strict=False):
            lists.setdefault(key, []).append(value)
    return lists


def assert_exports_as(layer, op, path):
    recurra.to_onnx(layer, path)
    x = normal(3, 6, INPUT)
    y, state = layer(x, LENGTHS)
    assert_all_close(session(path).run(None, {"x": x, "lengths": LENGTHS}), [y, *state.values()])
    assert operators_in(path) == [op]


def test_the_backend_cases():
    for name in ("rnn", "gru", "lstm"):
        importlib.import_module(f"onnx.backend.test.case.node.{name}")
    built = importlib.import_module("onnx.backend.test.case.node")._NodeTestCases
    cases = [case for case in built if case.model.graph.node[0].op_type in GATES]
    assert len(cases) >= 18
    for case in cases:
        [node], [(inputs, outputs)] = case.model.graph.node, case.data_sets
        feeds = dict(zip([value.name for value in case.model.graph.input], inputs, strict=True))
        [layer] = recurra.from_onnx(
            case.model, inputs={role: feeds[role] for role in "WRBP" if role in feeds}
        )
        layout = any(attribute.name == "layout" and attribute.i for attribute in node.attribute)
        results = zip(node.output, run_as_node(layer, feeds, int(layout)), strict=False)
        assert_all_close([value for name, value in results if name], outputs)


@pytest.mark.parametrize("direction", ["forward", "reverse", "bidirectional"])
@pytest.mark.parametrize(
    ("op", "roles", "attributes", "cell"),
    [
        ("RNN", "WRB", {}, "elman"),
        ("RNN", "WR", {}, "elman"),
        ("RNN", "WRB", {"clip": 0.5}, "onnx_rnn"),
        ("GRU", "WRB", {}, "gru-reset-before"),
        ("GRU", "WRB", {"linear_before_reset": 1}, "gru"),
        ("GRU", "WR", {"linear_before_reset": 1}, "gru"),
        ("GRU", "WRB", {"clip": 0.5}, "onnx_gru"),
        ("GRU", "WRB", {"clip": 0.5, "linear_before_reset": 1}, "onnx_gru"),
        ("LSTM", "WRB", {}, "lstm"),
        ("LSTM", "WR", {}, "lstm"),
        ("LSTM", "WRBP", {}, "lstm-peephole"),
        ("LSTM", "WRB", {"input_forget": 1}, "lstm-coupled"),
        ("LSTM", "WRBP", {"input_forget": 1}, "onnx_lstm"),
        ("LSTM", "WRBP", {"clip": 0.5}, "onnx_lstm"),
    ],
)
def test_each_attribute_there_and_back(op, roles, attributes, cell, direction, tmp_path):
    layer = imported_and_checked(op, roles, direction=direction, **attributes)
    assert layer.architecture.name == cell
    assert_exports_as(layer, op, tmp_path / "again.onnx")


@pytest.mark.parametrize("name", ACTIVATIONS)
@pytest.mark.parametrize("op", GATES)
def test_each_activation_there_and_back(op, name, tmp_path):
    others = {"RNN": [], "GRU": ["HardSigmoid"], "LSTM": ["HardSigmoid", "ScaledTanh"]}[op]
    names = [*others[:1], name, *others[1:]]
    layer = imported_and_checked(op, **with_parameters(*names))
    assert_exports_as(layer, "Scan" if name == "Softplus" else op, tmp_path / "again.onnx")


@pytest.mark.parametrize("name", ["LeakyRelu", "Elu", "HardSigmoid", "Affine", "ScaledTanh"])
@pytest.mark.parametrize("op", GATES)
def test_activations_without_their_parameters(op, name):
    imported_and_checked(
        op, activations={"RNN": [name], "GRU": ["Sigmoid", name], "LSTM": ["Sigmoid", name, "Tanh"]}[op]
    )


@pytest.mark.parametrize(
    ("op", "attributes"),
    [
        ("RNN", {"activations": ["Tanh", "LeakyRelu"], "activation_alpha": [0.2]}),
        ("GRU", with_parameters("Sigmoid", "Elu", "HardSigmoid", "LeakyRelu")),
        ("LSTM", with_parameters("Sigmoid", "Relu", "Elu", "HardSigmoid", "Relu", "Softsign")),
    ],
)
def test_directions_with_different_activations_stay_apart_in_training(op, attributes):
    layer = imported_and_checked(op, direction="bidirectional", **attributes)
    y, _, backward = layer.forward(normal(2, 4, INPUT, scale=100))
    gradients = backward(np.ones_like(y)).weights
    assert np.isfinite(gradients.flat).all()
    assert gradients["layer0.forward.direction"] == gradients["layer0.reverse.direction"] == 0


@pytest.mark.parametrize("op", GATES)
def test_batch_first_layout(op):
    """ONNX Runtime refuses this layout, so it runs the same weights time-major."""
    feeds, weights = feeds_for(op, 2), random_weights(op, 2)
    y, *final = session(node_model(op, feeds, weights, direction="bidirectional")).run(None, feeds)
    swapped = {name: value.swapaxes(0, 1) for name, value in feeds.items() if value.ndim == 3}
    feeds = {"X": swapped.pop("X"), "sequence_lens": LENGTHS}
    [layer] = recurra.from_onnx(node_model(op, feeds, weights | swapped, direction="bidirectional", layout=1))
    wanted = [y.transpose(2, 0, 1, 3), *(state.swapaxes(0, 1) for state in final)]
    assert_all_close(run_as_node(layer, feeds, layout=1), wanted)


def test_a_constant_initial_state_is_where_the_layer_starts(tmp_path):
    feeds = {"X": normal(6, 1, INPUT)}
    starts = {"initial_h": normal(1, 1, HIDDEN), "initial_c": np.full((1, 1, HIDDEN), 0.5, np.float32)}
    model = node_model("LSTM", feeds, random_weights("LSTM") | starts)
    wanted, x = session(model).run(None, feeds), feeds["X"].swapaxes(0, 1)
    [layer] = recurra.from_onnx(model)
    for same in (layer, copy.deepcopy(layer), pickle.loads(pickle.dumps(layer))):
        assert_all_close(run_as_node(same, feeds), wanted)
    stream = layer.stream()
    ways = [np.stack([stream.step(row) for row in x[0]]), layer.trace(x)["h"][0], layer.forward(x)[0][0]]
    assert_all_close([*ways, layer(x.repeat(2, 0))[0][1]], [wanted[0][:, 0, 0]] * 4)
    assert_exports_as(layer, "LSTM", tmp_path / "again.onnx")

    [plain] = recurra.from_onnx(node_model("LSTM", feeds, random_weights("LSTM")))
    zeros = {name: np.zeros((1, 1, HIDDEN)) for name in "hc"}
    assert_all_close([layer(x, state=zeros)[0]], [plain(x)[0]])


@pytest.mark.parametrize("attributes", [{}, {"clip": 2.0}])
def test_a_constant_initial_state_goes_into_pytorch_and_back(attributes):
    torch = pytest.importorskip("torch")
    feeds = {"X": normal(6, 1, INPUT)}
    constants = random_weights("LSTM") | {"initial_c": normal(1, 1, HIDDEN)}
    model = node_model("LSTM", feeds, constants, **attributes)
    wanted, x = session(model).run(None, feeds)[0][:, 0, 0], torch.tensor(feeds["X"][:, 0])
    module = pickle.loads(pickle.dumps(recurra.torch.Recurrent.from_layer(recurra.from_onnx(model)[0])))
    with torch.no_grad():
        ways = [module(x)[0], module(x.expand(3, -1, -1))[0][2], module.double()(x.double())[0].float()]
    assert_all_close([*map(np.asarray, ways), module.to_layer()(x[None])[0][0]], [wanted] * 4)


def test_findings_are_measured_from_a_constant_initial_state():
    constants = random_weights("LSTM") | {"initial_c": np.full((1, 1, HIDDEN), 1e6, np.float32)}
    [layer] = recurra.from_onnx(node_model("LSTM", {"X": normal(6, 1, INPUT)}, constants))
    assert [finding.kind for finding in recurra.diagnose(layer, normal(4, INPUT)).findings] == ["saturated"]


def test_a_constant_state_for_one_batch_refuses_another():
    model = node_model(
        "GRU", {"X": normal(6, 3, INPUT)}, random_weights("GRU") | {"initial_h": normal(1, 3, HIDDEN)}
    )
    with pytest.raises(InputError, match="initial_h is for a batch of 3, not of 2"):
        recurra.from_onnx(model)[0](normal(2, 6, INPUT))


def test_an_imported_layer_trains_streams_and_traces():
    layer = imported_and_checked(
        "LSTM", "WRBP", clip=2.0, **with_parameters("HardSigmoid", "Elu", "Softsign")
    )
    x, target = normal(4, 6, INPUT), np.tanh(normal(4, 6, INPUT)[..., :1]) / 4
    optimiser, losses = recurra.AdamW(layer, lr=0.02), []
    for _ in range(60):
        y, _, backward = layer.forward(x)
        losses.append(np.mean((y - target) ** 2))
        optimiser.step(backward(y - target))
    assert losses[-1] < losses[0] / 5
    y, stream = layer(x)[0], pickle.loads(pickle.dumps(layer)).stream()
    trace = layer.trace(x)
    shown = trace["o"] * trace["c"] / (1 + abs(trace["c"]))
    assert_all_close([np.stack([stream.step(row) for row in x[0]]), shown], [y[0], y])
