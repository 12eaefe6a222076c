"""Layers against their peers: inference, training, other cells, streaming, and the PyTorch drop-in."""

import functools
from pathlib import Path

import numpy as np
import torch

import recurra
from benchmarks.speed import peers
from benchmarks.speed.shapes import MID, SERIES, STREAM
from benchmarks.speed.timing import Contender, Row, race
from recurra.kernels.ops.matmul import PackedMatrix, matmul

STANDARD = ("elman", "gru", "lstm")
USERS_CELL = f"{Path(__file__).parents[2]}/examples/custom_cells.py:slstm"


def peak_flops():
    """The best rate that any library here reaches on a large matrix product."""
    a, b = np.random.default_rng(0).standard_normal((2, 1536, 1536), np.float32)
    torch.set_num_threads(recurra.get_threads())
    products = {
        "Recurra": functools.partial(matmul, a, PackedMatrix(b)),
        "NumPy": functools.partial(np.matmul, a, b),
        "PyTorch": functools.partial(torch.matmul, torch.tensor(a), torch.tensor(b)),
    }
    times = race([Contender(name, run) for name, run in products.items()])
    return {name: 2 * len(a) ** 3 / seconds for name, seconds in times.items()}


def recurra_layer(layer, x, lengths, dy):
    weights = dict(layer.weights)

    def run():
        if dy is None:
            return [layer(x, lengths)[0]]
        y, _, backward = layer.forward(x, lengths)
        return y, backward(dy).x

    # New weights make each training step pack them again, as real training does.
    return Contender("Recurra", run, lambda: dy is None or layer.set_weights(weights)), run


def _compare(group, cell, shape, training, *entrants):
    layer = recurra.Recurrent(cell, shape.inputs, shape.hidden, bidirectional=shape.both)
    x, lengths, dy = shape.data()
    data = (layer, x, lengths, dy) if training else (layer, x, lengths)
    ours, result = recurra_layer(layer, x, lengths, dy if training else None)
    field = [entry for entrant in entrants for entry in entrant(*data)]
    for contender, their_result in field:
        for mine, theirs in zip(result(), their_result(), strict=True):
            error = np.abs(mine - theirs).max() / np.abs(mine).max()
            assert error < 2e-3, f"{contender.name} disagrees on {cell}, {shape.name}, by {error:.1e}"
    contenders = [contender for contender, _ in field]
    steps = x.shape[0] * x.shape[1] if lengths is None else lengths.sum()
    flops = 2 * steps * sum(w.size for w in layer.weights.values() if w.ndim == 2) * (3 if training else 1)
    times = race(contenders if contenders[0].name.startswith("recurra") else [ours, *contenders])
    return Row(group, f"{layer.architecture.name}, {shape.name}", times, float(flops))


def inference(shapes, group="inference"):
    for shape in shapes:
        for cell in STANDARD:
            yield _compare(group, cell, shape, False, peers.torch_module, peers.onnx_runtime, peers.jax_scans)


def training(shapes, group="training"):
    for shape in shapes:
        for cell in STANDARD:
            yield _compare(group, cell, shape, True, peers.torch_module, peers.jax_scans)


def other_cells():
    for shape in (SERIES, MID):
        for cell in ("lstm-peephole", "lstm-layernorm", USERS_CELL):
            yield _compare("other cells, training", cell, shape, True, peers.torch_loop, peers.jax_scans)


@recurra.cell
def six_products(p, x, h):
    """Not a built-in cell, and with two dependent stages."""
    reset, update = recurra.sigmoid(p.linear("r", x, h)), recurra.sigmoid(p.linear("z", x, h))
    candidate = recurra.tanh(p.linear("n", x, reset * recurra.tanh(h)))
    return dict(h=update * h + (1 - update) * candidate)


def users_cell_against_gru():
    """The two compute different things, at the same cost in products."""
    x, _, dy = MID.data()
    ours, _ = recurra_layer(recurra.Recurrent(six_products, MID.inputs, MID.hidden), x, None, dy)
    gru = peers.torch_module(
        recurra.Recurrent("gru", MID.inputs, MID.hidden), x, None, dy, name="torch.nn.GRU"
    )
    yield Row(
        "a user's cell, training", "six products, mid", race([ours, *(contender for contender, _ in gru)])
    )


def streaming():
    inputs = np.random.default_rng(0).standard_normal((100, STREAM.inputs), np.float32)
    for cell in STANDARD:
        layer = recurra.Recurrent(cell, STREAM.inputs, STREAM.hidden)

        def ours(stream=layer.stream()):  # noqa: B008
            stream.reset()
            return [stream.step(x) for x in inputs][-1]

        def theirs(session, names=tuple(layer.architecture.state_widths)):
            feed = dict.fromkeys(names, np.zeros((1, 1, STREAM.hidden), np.float32))
            for feed["x"] in inputs[:, None, None]:
                feed.update(zip(names, session.run(None, feed), strict=True))
            return feed["h"][0, 0]

        contenders = [Contender("Recurra", ours)]
        for session in peers.onnx_sessions(layer, streaming=True):
            np.testing.assert_allclose(theirs(session), ours(), atol=1e-4)
            contenders.append(Contender("ONNX Runtime", functools.partial(theirs, session)))
        yield Row("streaming step", cell, {name: t / len(inputs) for name, t in race(contenders).items()})


def drop_in(shapes):
    ours = functools.partial(peers.torch_module, library=recurra.torch, name="recurra.torch")
    for shape in shapes:
        for cell in STANDARD:
            yield _compare("recurra.torch, training", cell, shape, True, ours, peers.torch_module)


def whole_torch_model():
    """Embedding, layer, linear and Adam, where two thread pools would slow each other."""
    words, tags = torch.randint(5000, (30, 32)), torch.randint(72, (30 * 32,))
    contenders, losses = [], []
    for name, library in (("recurra.torch", recurra.torch), ("PyTorch", torch.nn)):
        torch.manual_seed(0)
        parts = [
            torch.nn.Embedding(5000, 100),
            library.LSTM(100, 128, bidirectional=True),
            torch.nn.Linear(256, 72),
        ]
        optimiser = torch.optim.Adam(torch.nn.ModuleList(parts).parameters())

        def step(parts=parts, optimiser=optimiser):
            optimiser.zero_grad()
            scores = parts[2](parts[1](parts[0](words))[0])
            loss = torch.nn.functional.cross_entropy(scores.flatten(0, 1), tags)
            loss.backward()
            optimiser.step()
            return loss.item()

        losses.append([step() for _ in range(3)])
        for threads in peers.THREAD_COUNTS:
            contenders.append(Contender(name, step, set_up=functools.partial(torch.set_num_threads, threads)))
    np.testing.assert_allclose(*losses, rtol=1e-4)
    yield Row("recurra.torch, whole model", "bidirectional LSTM tagger", race(contenders))
