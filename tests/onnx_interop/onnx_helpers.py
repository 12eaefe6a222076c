"""Hand-made ONNX models, and running them in ONNX Runtime."""

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
ROLES = ["X", "W", "R", "B", "sequence_lens", "initial_h", "initial_c", "P"]
INPUT, HIDDEN = 3, 5


def session(model):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else str(model)
    return onnxruntime.InferenceSession(source, options)


def normal(*shape, seed=0, scale=1.0):
    return (scale * np.random.default_rng([seed, *shape]).standard_normal(shape)).astype(np.float32)


def random_weights(op, directions=1, roles="WRB"):
    rows = GATES[op] * HIDDEN
    shapes = {"W": (rows, INPUT), "R": (rows, HIDDEN), "B": (2 * rows,), "P": (3 * HIDDEN,)}
    return {role: normal(directions, *shapes[role], seed=ord(role), scale=0.4) for role in roles}


def recurrent_node(op, present, **attributes):
    inputs = [role if role in present else "" for role in ROLES[: 8 if op == "LSTM" else 6]]
    outputs = ["Y", "Y_h", "Y_c"][: 3 if op == "LSTM" else 2]
    return helper.make_node(op, inputs, outputs, **{"hidden_size": HIDDEN, **attributes})


def graph_of(nodes, feeds, constants, outputs=None):
    inputs = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(value.dtype), value.shape)
        for name, value in feeds.items()
    ]
    results = [
        helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None)
        for name in outputs or nodes[-1].output
    ]
    tensors = [numpy_helper.from_array(np.asarray(value), name) for name, value in constants.items()]
    return helper.make_graph(nodes, "test", inputs, results, tensors)


def model_of(nodes, feeds, constants, outputs=None, opset=17, **more):
    opsets = [helper.make_opsetid("", opset), helper.make_opsetid("local", 1)]
    return helper.make_model(
        graph_of(nodes, feeds, constants, outputs), ir_version=8, opset_imports=opsets, **more
    )


def node_model(op, feeds, constants, **attributes):
    return model_of([recurrent_node(op, {*feeds, *constants}, **attributes)], feeds, constants)


def run_as_node(layer, feeds, layout=0):
    """What the layer gives for a node's inputs, arranged as the node's outputs."""
    names = list(layer.architecture.state_widths)
    given = {name: feeds[f"initial_{name}"] for name in names if f"initial_{name}" in feeds}
    state = {name: value.swapaxes(0, layout) for name, value in given.items()}
    y, final = layer(feeds["X"].swapaxes(0, 1 - layout), feeds.get("sequence_lens"), state or None)
    y = y.reshape(*y.shape[:2], -1, layer.hidden_size)
    return [y if layout else y.transpose(1, 2, 0, 3), *(final[name].swapaxes(0, layout) for name in names)]


def assert_all_close(found, wanted, tolerance=2e-5):
    for one, other in zip(found, wanted, strict=True):
        np.testing.assert_allclose(one, other, rtol=tolerance, atol=tolerance, equal_nan=False, strict=True)


def operators_in(path):
    return [node.op_type for node in onnx.load(path).graph.node if node.op_type in (*GATES, "Scan")]
