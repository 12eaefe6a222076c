import copy
import pickle

import numpy as np
import pytest

from recurra import Recurrent
from recurra.errors import InputError

X = np.random.default_rng(0).standard_normal((12, 3), np.float32)


@pytest.mark.parametrize(("cell", "options"), [("lstm", {}), ("gru", {}), ("jordan", {"outputs": 4})])
def test_steps_and_chunks_equal_the_whole_sequence(cell, options):
    layer = Recurrent(cell, 3, 21, layers=2, **options)
    y, final = layer(X[None])
    stream = layer.stream()
    for _ in range(2):
        pieces = [[stream.step(x) for x in X[:4]], stream.chunk(X[4:9]), stream.chunk(X[:0])]
        pieces.append([stream.step(x.tolist()) for x in X[9:]])
        assert np.array_equal(np.concatenate(pieces), y[0])
        np.testing.assert_equal(stream.state, final)
        stream.reset()


def test_the_state_can_be_saved_and_restored_and_copies_run_apart():
    stream = Recurrent("lstm", 3, 5).stream()
    stream.step(X[0])
    state, copies = (
        stream.state,
        [copy.copy(stream), copy.deepcopy(stream), pickle.loads(pickle.dumps(stream))],
    )
    expected = stream.step(X[1])
    stream.state = state
    for other in (stream, *copies):
        assert np.array_equal(other.step(X[1]), expected)


def test_a_stream_follows_new_weights():
    layer = Recurrent("elman", 3, 5)
    stream = layer.stream()
    stream.step(X[0])
    layer.set_weights({name: np.zeros_like(w) for name, w in layer.weights.items()})
    assert not stream.step(X[1]).any()


def test_refusals_say_why():
    with pytest.raises(InputError, match=r"bidirectional layer cannot stream.*last step"):
        Recurrent("gru", 3, 5, bidirectional=True).stream()
    with pytest.raises(InputError, match=r"x must have shape \[3\], not \[1\]"):
        Recurrent("gru", 3, 5).stream().step(np.ones(1, np.float32))
