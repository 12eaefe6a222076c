"""One step of the cells that PyTorch lacks, against their equations written out again."""

import numpy as np
import pytest

from recurra import Recurrent
from recurra.graph.stored import StoredCell, graph_to_data


def sigmoid(a):
    return 1 / (1 + np.exp(-a))


def expected_step(name, w, x, state):
    def total(gate, **operands):
        return sum(w[f"{gate}.{key}"] @ value for key, value in operands.items()) + w.get(f"{gate}.bias", 0)

    def norm(key, a):
        return (a - a.mean()) / np.sqrt(a.var() + 1e-5) * w[f"{key}.gain"] + w[f"{key}.bias"]

    if name == "jordan":
        scores = total("s", **{"0": np.tanh(total("h", x=x, y=state["y"]))})
        return scores, dict(y=np.exp(scores) / np.exp(scores).sum())
    h = state["h"]
    if name == "gru-reset-before":
        r, z = sigmoid(total("r", x=x, h=h)), sigmoid(total("z", x=x, h=h))
        h = z * h + (1 - z) * np.tanh(total("n", x=x, **{"1": r * h}))
        return h, dict(h=h)

    def gate(key, peeped):
        if name == "lstm-layernorm":
            return norm(key, w[f"{key}.x"] @ x + w[f"{key}.h"] @ h)
        if name == "lstm-peephole-full":
            return total(key, x=x, h=h, c=state["c"])
        return total(key, x=x, h=h) + (
            w[f"{key}.peephole"] * peeped if name == "lstm-peephole" and key != "g" else 0
        )

    c = state["c"]
    i = sigmoid(gate("i", c))
    f = 1 if name == "lstm-1997" else 1 - i if name == "lstm-coupled" else sigmoid(gate("f", c))
    c = f * c + i * np.tanh(gate("g", c))
    out = sigmoid(gate("o", c)) * np.tanh(norm("c", c) if name == "lstm-layernorm" else c)
    return out, dict(h=out, c=c)


@pytest.mark.parametrize(
    "name",
    ["jordan", "gru-reset-before"]
    + [f"lstm-{variant}" for variant in ("peephole", "peephole-full", "coupled", "1997", "layernorm")],
)
def test_one_step(name):
    random = np.random.default_rng(0)
    layer = Recurrent(name, 3, 6, **({"outputs": 4} if name == "jordan" else {}))
    layer.set_weights({key: random.normal(0, 0.5, w.shape) for key, w in layer.weights.items()})
    x = random.standard_normal(3)
    state = {key: random.standard_normal(width) for key, width in layer.architecture.state_widths.items()}
    weights = {key.removeprefix("layer0.forward."): w for key, w in layer.weights.items()}
    expected_y, expected_state = expected_step(name, weights, x, state)

    y, final = layer(x[None, None], state={key: value[None, None] for key, value in state.items()})
    np.testing.assert_allclose(y[0, 0], expected_y, atol=2e-6)
    for key, value in expected_state.items():
        np.testing.assert_allclose(final[key][0, 0], value, atol=2e-6)


def test_a_matrix_starts_where_its_cell_says_also_from_a_stored_graph():
    layer = Recurrent("lstm-peephole-full", 3, 4)
    stored = StoredCell("copy", graph_to_data(layer.architecture.graph))
    for weights in (layer.weights, Recurrent(stored, 3, 4).weights):
        assert not weights["layer0.forward.f.c"].any()
        recurrent = weights["layer0.forward.f.h"]
        np.testing.assert_allclose(recurrent @ recurrent.T, np.eye(4), atol=1e-5)
