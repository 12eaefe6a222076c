"""The same layer in PyTorch, ONNX Runtime and JAX, each given its favourite input layout ready-made.

Each function yields (contender, result), where `result()` gives y, and for training x's gradient too, as
[batch, time, width] arrays.
"""

import functools
from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np
import onnxruntime
import torch
from onnx import TensorProto, helper, numpy_helper
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

import recurra
from benchmarks.speed.timing import Contender

THREAD_COUNTS = sorted({1, recurra.get_threads()})
TORCH_CLASSES = {"elman": "RNN", "gru": "GRU", "lstm": "LSTM"}


def merged_weights(layer, direction, gates=None):
    """The gates' matrices side by side, as anyone writing for speed would hold them."""
    prefix = layer.architecture.prefix(0, direction)
    own = {name.removeprefix(prefix): w for name, w in layer.weights.items() if name.startswith(prefix)}
    gates = gates or {"elman": "h", "gru": "rzn"}.get(layer.architecture.name, "ifgo")
    names = {
        "x": [f"{gate}.x" for gate in gates],
        "h": ["n_memory.h" if gate == "n" else f"{gate}.h" for gate in gates],
        "bias": [f"{gate}.bias" for gate in gates],
    }
    return {key: np.concatenate([own.pop(name) for name in group]) for key, group in names.items()} | own


def _step(name, lib, w, from_x, state):
    """One step of a cell, given the input's product and bias; h is the first state."""
    from_h = state[0] @ w["h"].T
    if name == "elman":
        return (lib.tanh(from_x + from_h),)
    if name == "gru":
        (xr, xz, xn), (hr, hz, hn) = lib.split(from_x, 3), lib.split(from_h, 3)
        n = lib.tanh(xn + lib.sigmoid(xr + hr) * (hn + w["n_memory.bias"]))
        return (n + lib.sigmoid(xz + hz) * (state[0] - n),)
    c, sums = state[1], lib.split(from_x + from_h, 4)
    if name == "lstm-layernorm":
        biases = lib.split(w["bias"], 4)
        sums = [lib.norm(s, w[f"{gate}.gain"], b) for gate, s, b in zip("ifgo", sums, biases, strict=True)]
    i, f, g, o = sums
    if name == "slstm":
        keep = lib.log_sigmoid(f) + state[3]
        m = lib.maximum(keep, i)
        i, f = lib.exp(i - m), lib.exp(keep - m)
        c, n = f * c + i * lib.tanh(g), f * state[2] + i
        return lib.sigmoid(o) * c / n, c, n, m
    if name == "lstm-peephole":
        i, f = i + w["i.peephole"] * c, f + w["f.peephole"] * c
    c = lib.sigmoid(f) * c + lib.sigmoid(i) * lib.tanh(g)
    if name == "lstm-peephole":
        o = o + w["o.peephole"] * c
    shown = lib.norm(c, w["c.gain"], w["c.bias"]) if name == "lstm-layernorm" else c
    return lib.sigmoid(o) * lib.tanh(shown), c


def _from_input(name, w, x):
    return x @ w["x"].T if name == "lstm-layernorm" else x @ w["x"].T + w["bias"]


def _initial(layer, batch):
    states = layer.architecture.graph.states
    return [np.full((batch, layer.hidden_size), state.initial, np.float32) for state in states]


def _time_major(array):
    return np.ascontiguousarray(np.swapaxes(array, 0, 1))


_JAX = SimpleNamespace(
    **{name: getattr(jnp, name) for name in ("tanh", "exp", "maximum")},
    sigmoid=jax.nn.sigmoid,
    log_sigmoid=jax.nn.log_sigmoid,
    split=lambda a, n: jnp.split(a, n, -1),
    norm=lambda a, gain, bias: jax.nn.standardize(a, epsilon=1e-5) * gain + bias,
)
_TORCH = SimpleNamespace(
    **{name: getattr(torch, name) for name in ("tanh", "exp", "maximum", "sigmoid")},
    log_sigmoid=torch.nn.functional.logsigmoid,
    split=lambda a, n: a.chunk(n, -1),
    norm=lambda a, gain, bias: torch.nn.functional.layer_norm(a, gain.shape, gain, bias),
)


def jax_scans(layer, x, lengths, dy=None):
    """A jitted scan, with the input's product hoisted out of it and not."""
    name, initial = layer.architecture.name, tuple(_initial(layer, len(x)))
    valid = None if lengths is None else (np.arange(x.shape[1])[:, None] < lengths)[..., None]

    def one_way(hoist, w, x, valid, reverse):
        def body(state, inputs):
            new = _step(name, _JAX, w, inputs[0] if hoist else _from_input(name, w, inputs[0]), state)
            if valid is None:
                return new, new[0]
            return jax.tree.map(functools.partial(jnp.where, inputs[1]), new, state), new[0] * inputs[1]

        return jax.lax.scan(body, initial, (_from_input(name, w, x) if hoist else x, valid), reverse=reverse)[
            1
        ]

    def step(hoist, weights, x, valid, dy):
        def forward(weights, x):
            return jnp.concatenate([one_way(hoist, w, x, valid, bool(d)) for d, w in enumerate(weights)], -1)

        if dy is None:
            return (forward(weights, x),)
        y, backward = jax.vjp(forward, weights, x)
        return y, *backward(dy)[::-1]

    weights = [merged_weights(layer, d) for d in range(1 + layer.bidirectional)]
    arguments = jax.device_put((weights, _time_major(x), valid, None if dy is None else _time_major(dy)))
    for hoist in (True, False):
        compiled = jax.jit(functools.partial(step, hoist))

        def run(compiled=compiled):
            return jax.block_until_ready(compiled(*arguments))

        yield Contender("JAX", run), lambda run=run: [_time_major(array) for array in run()[:2]]


def _torch_contenders(name, forward, x, parameters, dy, unpack):
    """`forward()` reads the tensor `x`; `unpack` turns a tensor laid out like it into a padded array."""

    def run():
        if dy is None:
            with torch.inference_mode():
                return (forward(),)
        y = forward()
        return y, *torch.autograd.grad(y, [x, *parameters], dy)

    @torch.no_grad()
    def change_weights():
        for parameter in parameters if dy is not None else ():
            parameter.mul_(1.0)

    for threads in THREAD_COUNTS:
        contender = Contender(name, run, change_weights, functools.partial(torch.set_num_threads, threads))
        yield contender, lambda: [unpack(tensor.detach()) for tensor in run()[:2]]


def torch_module(layer, x, lengths, dy=None, library=torch.nn, name="PyTorch"):
    """torch.nn's own layer, or a drop-in for it, on a packed batch where it is ragged."""
    build = getattr(library, TORCH_CLASSES[layer.architecture.name])
    module, arrays = build(layer.input_size, layer.hidden_size, bidirectional=layer.bidirectional), {}
    for direction, suffix in enumerate(["_l0", "_l0_reverse"][: 1 + layer.bidirectional]):
        w = merged_weights(layer, direction)
        named = dict(weight_ih=w["x"], weight_hh=w["h"], bias_ih=w["bias"], bias_hh=_second_bias(w))
        arrays |= {key + suffix: torch.tensor(array) for key, array in named.items()}
    module.load_state_dict(arrays)

    def laid_out(array):
        tensor = torch.tensor(_time_major(array))
        return tensor if lengths is None else pack_padded_sequence(tensor, lengths, enforce_sorted=False)

    def rows(batch):
        return batch if lengths is None else batch.data

    def unpack(tensor):
        return _time_major(tensor if lengths is None else pad_packed_sequence(batch._replace(data=tensor))[0])

    batch = laid_out(x)
    rows(batch).requires_grad_(dy is not None)
    upstream = None if dy is None else rows(laid_out(dy))
    parameters = list(module.parameters())
    yield from _torch_contenders(
        name, lambda: rows(module(batch)[0]), rows(batch), parameters, upstream, unpack
    )


def _second_bias(w):
    last = w.get("n_memory.bias", w["bias"][:0])
    return np.concatenate([np.zeros(len(w["bias"]) - len(last), np.float32), last])


def torch_loop(layer, x, lengths, dy):
    """A Python loop over the steps, which is how PyTorch runs any other cell."""
    name, inputs = layer.architecture.name, torch.tensor(_time_major(x), requires_grad=True)
    w = {key: torch.tensor(array, requires_grad=True) for key, array in merged_weights(layer, 0).items()}
    initial = [torch.tensor(state) for state in _initial(layer, len(x))]

    def forward():
        state, outputs = initial, []
        for from_x in _from_input(name, w, inputs).unbind():
            state = _step(name, _TORCH, w, from_x, state)
            outputs.append(state[0])
        return torch.stack(outputs)

    upstream = torch.tensor(_time_major(dy))
    yield from _torch_contenders("PyTorch", forward, inputs, list(w.values()), upstream, _time_major)


def onnx_sessions(layer, ragged=False, streaming=False):
    """The native operator alone, with one thread and with all. A streaming one is given its states."""
    name = layer.architecture.name
    gates = {"elman": "h", "gru": "zrn", "lstm": "iofg"}[name]
    weights = [merged_weights(layer, d, gates) for d in range(1 + layer.bidirectional)]
    constants = {
        "W": np.stack([w["x"] for w in weights]),
        "R": np.stack([w["h"] for w in weights]),
        "B": np.stack([np.concatenate([w["bias"], _second_bias(w)]) for w in weights]),
    }
    states = list(layer.architecture.state_widths) * streaming
    inputs = ["x", *constants, "lengths" * ragged, *states]
    outputs = ["" if streaming else "y", *(f"next_{state}" for state in states)]
    attributes = dict(hidden_size=layer.hidden_size, direction="bidirectional" if weights[1:] else "forward")
    attributes |= dict(linear_before_reset=1) if name == "gru" else {}

    def declared(names):
        types = {n: TensorProto.INT32 if n == "lengths" else TensorProto.FLOAT for n in names if n}
        return [
            helper.make_tensor_value_info(n, kind, None) for n, kind in types.items() if n not in constants
        ]

    node = helper.make_node(TORCH_CLASSES[name], inputs, outputs, **attributes)
    stored = [numpy_helper.from_array(array, key) for key, array in constants.items()]
    graph = helper.make_graph([node], name, declared(inputs), declared(outputs), stored)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    for threads in THREAD_COUNTS:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = threads, 3
        yield onnxruntime.InferenceSession(model.SerializeToString(), options)


def onnx_runtime(layer, x, lengths):
    feed = {"x": _time_major(x)} | ({} if lengths is None else {"lengths": lengths.astype(np.int32)})
    for session in onnx_sessions(layer, lengths is not None):
        run = functools.partial(session.run, None, feed)
        yield (
            Contender("ONNX Runtime", run),
            lambda run=run: [run()[0].transpose(2, 0, 1, 3).reshape(*x.shape[:2], -1)],
        )
