"""Whole files: subgraphs, functions, computed weights, other tools' exports, real models and bad input."""

import contextlib
import subprocess
import sys

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper
from onnx_interop.onnx_helpers import (
    HIDDEN,
    INPUT,
    assert_all_close,
    graph_of,
    model_of,
    node_model,
    normal,
    random_weights,
    recurrent_node,
    run_as_node,
    session,
)

import recurra
from recurra.errors import ModelFileError

node = helper.make_node
FEEDS = {"X": normal(4, 2, INPUT)}
WEIGHTS = random_weights("GRU")
GRU = recurrent_node("GRU", "XWRB")


def without(*roles):
    return {role: value for role, value in WEIGHTS.items() if role not in roles}


def assert_is_the_gru(layer, tolerance=2e-5):
    wanted = session(node_model("GRU", FEEDS, WEIGHTS)).run(None, FEEDS)
    assert_all_close(run_as_node(layer, FEEDS), wanted, tolerance)


def test_weights_computed_from_constants():
    choices = {
        f"{name}_branch": graph_of([node("Mul", ["stored_B", factor], [name])], {}, {})
        for name, factor in (("then", "zero"), ("else", "two"))
    }
    nodes = [
        node("Constant", [], ["half_W"], value=numpy_helper.from_array(WEIGHTS["W"][0].T / 2)),
        node("Constant", [], ["two"], value_float=2.0),
        node("Mul", ["half_W", "two"], ["flipped"]),
        node("Transpose", ["flipped"], ["matrix"]),
        node("Unsqueeze", ["matrix", "axes"], ["W"]),
        node("DequantizeLinear", ["small_R", "scale"], ["R"]),
        node("If", ["no"], ["B"], **choices),
        GRU,
    ]
    constants = {
        "axes": [0], "small_R": np.round(WEIGHTS["R"] * 64).astype(np.int8), "scale": np.float32(1 / 64),
        "no": False, "zero": np.float32(0), "stored_B": WEIGHTS["B"] / 2,
    }  # fmt: skip
    model = model_of(nodes, FEEDS, constants)
    [layer] = recurra.from_onnx(model.SerializeToString())
    assert_all_close(run_as_node(layer, FEEDS), session(model).run(None, FEEDS))


@pytest.mark.parametrize("kind", ["DOUBLE", "FLOAT16", "BFLOAT16"])
def test_other_float_types(kind):
    dtype = helper.tensor_dtype_to_np_dtype(getattr(onnx.TensorProto, kind))
    model = model_of([GRU], FEEDS, {role: value.astype(dtype) for role, value in WEIGHTS.items()}, opset=22)
    assert_is_the_gru(*recurra.from_onnx(model), tolerance=2e-5 if kind == "DOUBLE" else 1e-2)


def test_sparse_and_external_tensors(tmp_path):
    model = model_of([GRU], FEEDS, without("B"))
    values = numpy_helper.from_array(WEIGHTS["B"][0], "B")
    indices = numpy_helper.from_array(np.arange(WEIGHTS["B"].size))
    model.graph.sparse_initializer.append(helper.make_sparse_tensor(values, indices, WEIGHTS["B"].shape))
    onnx.save(model, tmp_path / "gru.onnx", save_as_external_data=True, location="data", size_threshold=0)
    assert_is_the_gru(*recurra.from_onnx(tmp_path / "gru.onnx"))
    (tmp_path / "data").unlink()
    with pytest.raises(ModelFileError, match=r"gru\.onnx: GRU node number 1: R cannot be read: .*data"):
        recurra.from_onnx(tmp_path / "gru.onnx")


def test_nested_subgraphs_in_order_with_their_own_names():
    rnn = recurrent_node("RNN", "XWR")
    body = graph_of([node("If", ["go"], ["Y"], then_branch=graph_of([GRU], {}, {}))], {}, {})
    first = node("If", ["go"], ["a"], then_branch=graph_of([rnn], {}, random_weights("RNN")))
    model = model_of(
        [first, node("Loop", ["", "go"], ["b"], body=body)], {**FEEDS, "go": np.array(True)}, WEIGHTS
    )
    elman, gru = recurra.from_onnx(model)
    assert elman.architecture.name == "elman"
    assert_is_the_gru(gru)


def local_function(name, nodes, opset=17):
    opsets = [helper.make_opsetid("", opset), helper.make_opsetid("local", 1)]
    return helper.make_function("local", name, list("XWRB"), ["Y"], nodes, opsets, ["form"])


def call(name, result="Y", **attributes):
    return node(name, list("XWRB"), [result], domain="local", **attributes)


@pytest.mark.parametrize("opset", [17, 14])
def test_each_call_of_a_local_function_is_a_layer(opset):
    inner = recurrent_node("GRU", "XWRB")
    inner.attribute.append(
        helper.make_attribute_ref("linear_before_reset", onnx.AttributeProto.INT, ref_attr_name="form")
    )
    functions = [local_function("Inner", [inner], opset), local_function("Outer", [call("Inner", form=0)])]
    model = model_of([call("Inner", "other", form=1), call("Outer")], FEEDS, WEIGHTS, functions=functions)
    after, before = recurra.from_onnx(model)
    assert after.architecture.name == "gru"
    assert_is_the_gru(before)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("kind", "learned_start", "fold"), [("LSTM", False, True), ("GRU", True, False), ("RNN", True, True)]
)
def test_files_exported_by_pytorch(kind, learned_start, fold, tmp_path):
    torch = pytest.importorskip("torch")
    torch.manual_seed(0)

    class Model(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.rnn = getattr(torch.nn, kind)(INPUT, HIDDEN, 2, batch_first=True, bidirectional=True)
            self.start = torch.nn.Parameter(torch.randn(4, 1, HIDDEN))

        def forward(self, x):
            start = self.start.repeat(1, len(x), 1) if fold else self.start.expand(-1, x.shape[0], -1)
            return self.rnn(x, start if learned_start else None)[0]

    model, path, x = Model(), tmp_path / "model.onnx", normal(3, 7, INPUT)
    axes = {"input_names": ["x"], "dynamic_axes": {"x": {0: "batch", 1: "time"}}}
    torch.onnx.export(
        model, (torch.zeros(2, 4, INPUT),), path, dynamo=False, do_constant_folding=fold, **axes
    )
    first, second = recurra.from_onnx(path)
    assert_all_close([second(first(x)[0])[0]], [model(torch.from_numpy(x)).detach().numpy()])


def test_silero_agrees_with_onnx_runtime_on_a_stream_of_audio(shared):
    path = shared / "models/silero-vad/silero_vad_16k_op15.onnx"
    layers, model = recurra.from_onnx(path), onnx.load(path)
    assert [(layer.input_size, layer.hidden_size) for layer in layers] == [(128, 128)] * 2
    model.graph.output.append(helper.make_empty_tensor_value_info("/model/decoder/If_output_0"))
    whole, streams = session(model), [layer.stream() for layer in layers]
    state = np.zeros((2, 1, 128), np.float32)
    for audio in normal(20, 1, 576, scale=0.1):
        _, state, features = whole.run(None, {"input": audio, "state": state, "sr": np.array(16000)})
        for stream in streams:
            assert_all_close([stream.step(features[0]), stream.state["c"][0]], [state[0, 0], state[1]], 1e-4)
    assert abs(state).max() > 0.5


@pytest.mark.parametrize("through_onnx", [False, True])
def test_g2p_gives_the_published_pronunciation(shared, tmp_path, through_onnx):
    arrays = np.load(shared / "models/g2p-en/checkpoint20.npz")

    def stream(half):
        parts = [(kind, side) for kind in ("weight", "bias") for side in ("ih", "hh")]
        layer = recurra.from_torch({f"{k}_{side}_l0": arrays[f"{half}_{k[0]}_{side}"] for k, side in parts})
        if through_onnx:
            recurra.to_onnx(layer, tmp_path / "half.onnx")
            [layer] = recurra.from_onnx(tmp_path / "half.onnx")
        return layer.stream()

    encoder, decoder, sounds = stream("enc"), stream("dec"), [2]
    for row in arrays["enc_emb"][[*(ord(letter) - ord("a") + 3 for letter in "activationist"), 2]]:
        encoder.step(row)
    decoder.state = encoder.state
    embeddings, matrix, bias = arrays["dec_emb"], arrays["fc_w"], arrays["fc_b"]
    while sounds[-1] != 3 and len(sounds) < 20:
        sounds.append(int(np.argmax(matrix @ decoder.step(embeddings[sounds[-1]]) + bias)))
    assert sounds[1:] == [9, 45, 60, 38, 69, 33, 59, 10, 48, 38, 58, 60, 3]


def gru(constants=WEIGHTS, **attributes):
    return node_model("GRU", FEEDS, constants, **attributes)


def computing_w(*nodes, **constants):
    return model_of([*nodes, GRU], FEEDS, without("W") | constants)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (gru(activations=["Sigmoid", "Swish"]), "activation 'Swish' is unknown"),
        (gru(activations=["Sigmoid"]), "activations has 1 names, not 2"),
        (gru(activations=["Sigmoid", "ThresholdedRelu"]), "ThresholdedRelu has no activation_alpha"),
        (gru(direction="sideways"), "direction is 'sideways'"),
        (gru(direction="bidirectional"), r"R must have shape \[2,"),
        (gru(layout=2), "layout is 2"),
        (gru(clip=-1.0), "clip is -1"),
        (gru(clip="high"), "clip must be of the type FLOAT"),
        (gru(input_forget=1), "attribute 'input_forget' is unknown"),
        (gru(hidden_size=9), "hidden_size is 9"),
        (gru(without("R")), "input R is missing"),
        (gru({**WEIGHTS, "B": normal(1, 7)}), r"B must have shape \[1, 30\], not \[1, 7\]"),
        (gru({**WEIGHTS, "sequence_lens": np.array([4, 2], np.int32)}), "sequence_lens is a constant"),
        (gru({**WEIGHTS, "initial_h": normal(1, 2, 9)}), "initial_h must have shape"),
        (
            node_model("GRU", FEEDS | {"W": WEIGHTS["W"]}, without("W")),
            "W is not constant: it depends on 'W'",
        ),
        (computing_w(), "nothing in the graph is called 'W'"),
        (computing_w(node("Neg", ["W"], ["W"])), "circular"),
        (computing_w(node("RandomNormal", [], ["W"], shape=[1, 15, 3])), "RandomNormal"),
        (computing_w(node("ConstantOfShape", ["size"], ["W"]), size=[1, 2**20, 2**20]), "the limit is"),
        (
            model_of([node("DynamicQuantizeLSTM", ["X"], ["Y"], "q", domain="com.microsoft")], FEEDS, {}),
            "LSTM node 'q'.*not standard",
        ),
        (model_of([node("Relu", ["X"], ["Y"])], FEEDS, {}), "no RNN, GRU or LSTM node"),
        (
            model_of([call("Self")], FEEDS, WEIGHTS, functions=[local_function("Self", [call("Self")])]),
            "local functions",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_be_honoured_is_refused_by_name(model, message):
    with pytest.raises(ModelFileError, match=message) as refusal:
        recurra.from_onnx(model)
    assert "\n" not in str(refusal.value)


def test_a_missing_hidden_size_and_whole_constant_lengths_are_no_obstacle():
    assert_is_the_gru(
        *recurra.from_onnx(gru({**WEIGHTS, "sequence_lens": np.full(2, 4, np.int32)}, hidden_size=None))
    )


@pytest.mark.parametrize(
    "content", [None, b"", b"some text\n", b"PK\x03\x04" * 9, gru().SerializeToString()[:-99]]
)
def test_a_bad_file_gives_one_line_with_its_name(content, tmp_path):
    if content is not None:
        (tmp_path / "bad.onnx").write_bytes(content)
    with pytest.raises(ModelFileError, match=r"bad\.onnx: (not an ONNX file|No such file)"):
        recurra.from_onnx(tmp_path / "bad.onnx")


def test_damage_anywhere_gives_a_layer_or_a_refusal():
    small = {"R": normal(1, 3, 1), "V": normal(1, 3, 1)}
    attributes = {"hidden_size": 1, "direction": "reverse", "activations": ["Sigmoid", "Tanh"]}
    nodes = [node("Neg", ["V"], ["W"]), recurrent_node("GRU", "XWR", **attributes)]
    whole, opened = model_of(nodes, {"X": normal(2, 1, 1)}, small).SerializeToString(), 0
    for position, byte in enumerate(whole):
        for damaged in (byte ^ 1, 0xFF):
            with contextlib.suppress(ModelFileError):
                opened += len(recurra.from_onnx(whole[:position] + bytes([damaged]) + whole[position + 1 :]))
    assert 0 < opened < len(whole)


def test_onnx_is_imported_only_when_used_and_its_absence_is_explained():
    script = """
import sys, recurra
recurra.Recurrent
assert "onnx" not in sys.modules
sys.modules["onnx"] = None
recurra.from_onnx("model.onnx")
"""
    last = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stderr.splitlines()[
        -1
    ]
    assert "MissingExtraError" in last
    assert 'pip install ".[onnx]"' in last
