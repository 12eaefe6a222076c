import multiprocessing
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from processes import output_of, start

import recurra
from recurra.errors import InputError

X = np.random.default_rng(0).standard_normal((24, 30, 16), np.float32)
ONE_CALL = "import recurra, numpy; print(recurra.Recurrent('elman', 2, 3)(numpy.ones((1, 4, 2)))[0].sum())"


@pytest.fixture
def layer():
    recurra.set_threads(2)
    yield recurra.Recurrent("lstm", 16, 48, bidirectional=True)
    recurra.set_threads(None)


def train_step(layer):
    y, _, backward = layer.forward(X)
    return np.concatenate([layer(X)[0].ravel(), backward(y).weights.flat])


def test_eight_threads_at_once_get_the_same_bits(layer):
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(train_step, [layer] * 64))
    expected = train_step(layer)
    assert all(np.array_equal(result, expected) for result in results)


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_child_processes_get_the_same_bits(layer, method):
    if method not in multiprocessing.get_all_start_methods():
        pytest.skip(f"no {method} on this system")
    expected = layer(X)[0]
    with multiprocessing.get_context(method).Pool(1) as pool:
        assert np.array_equal(pool.apply_async(layer, [X]).get(120)[0], expected)
    assert np.array_equal(layer(X)[0], expected)


@pytest.mark.parametrize("threads", [1, 3, 16])
def test_any_thread_count_gives_the_same_result(layer, threads):
    expected = train_step(layer)
    recurra.set_threads(threads)
    assert recurra.get_threads() == threads
    np.testing.assert_allclose(train_step(layer), expected, atol=2e-6 * np.abs(expected).max())


def test_sixteen_cores_each_get_an_even_part():
    recurra.set_threads(16)
    try:
        layer = recurra.Recurrent("lstm", 64, 128, bidirectional=True)
        _, sequences, _ = layer.as_rows(np.zeros((64, 100, 64)), np.arange(64) + 37)
        groups = layer.architecture.engines[0].inference.groups(sequences)
    finally:
        recurra.set_threads(None)
    assert groups * 2 == 16
    assert sequences.largest_group(groups)[1] < 1.06 * sequences.steps / groups


@pytest.mark.parametrize("both", [False, True])
def test_one_long_sequence_shares_each_product_among_threads(both):
    layer, x = recurra.Recurrent("gru", 16, 350, bidirectional=both), X[:1]
    results = []
    for threads in (1, 4):
        recurra.set_threads(threads)
        try:
            y, _, backward = layer.forward(x)
            results.append([y, layer(x)[0], backward(y).x, backward(y).weights.flat])
        finally:
            recurra.set_threads(None)
    np.testing.assert_equal(*results)


def test_a_bad_thread_count_is_refused():
    with pytest.raises(InputError, match="from 1 to 256, not 0"):
        recurra.set_threads(0)


@pytest.mark.skipif(sys.platform != "linux", reason="needs CPU affinity")
def test_the_default_thread_count_follows_the_cores_allowed():
    code = """
import os, recurra
os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
print(recurra.get_threads())"""
    assert output_of(start(code, RECURRA_THREADS="")) == "1\n"


def test_denormals_are_flushed_inside_and_the_callers_mode_is_kept():
    layer = recurra.Recurrent("elman", 1, 1, activation="linear", bias=False)
    layer.set_weights({"layer0.forward.h.x": [[1e-10]]})
    tiny, threads = np.full((1, 1, 1), 1e-30, np.float32), torch.get_num_threads()
    assert layer(tiny)[0] == 0
    assert tiny * np.float32(1e-10) > 0
    if torch.set_flush_denormal(True):
        try:
            layer(tiny)
            assert tiny * np.float32(1e-10) == 0
        finally:
            torch.set_flush_denormal(False)
    assert torch.get_num_threads() == threads


def test_a_shared_damaged_or_unwritable_cache_is_only_a_miss(tmp_path):
    cache = tmp_path / "cache"
    [expected] = {output_of(process) for process in [start(ONE_CALL, RECURRA_CACHE=cache) for _ in range(2)]}
    whole = {entry: entry.read_bytes() for entry in cache.iterdir()}
    assert len(whole) >= 4
    contents = list(whole.values())
    damaged = [b"", contents[1][:200], contents[2][:-9] + b"x" * 9, *contents]
    for entry, content in zip(whole, damaged, strict=False):
        entry.write_bytes(content)
    (tmp_path / "file").touch()
    homeless = start(ONE_CALL, RECURRA_CACHE="", XDG_CACHE_HOME="", HOME=tmp_path / "file")
    assert output_of(start(ONE_CALL, RECURRA_CACHE=cache)) == output_of(homeless) == expected
    assert {entry: entry.read_bytes() for entry in cache.iterdir()} == whole


def test_nothing_is_written_outside_the_cache_so_the_installation_may_be_read_only(tmp_path):
    code = """
import os, sys
def watch(event, arguments):
    if event == "os.mkdir" or (event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)):
        print(arguments[0])
sys.addaudithook(watch)
import recurra
recurra.Tagger(epochs=1).fit([(["to", "Oslo"], ["O", "B-city"], "go")]).tag(["to Lima"])"""
    written = output_of(start(code, RECURRA_CACHE=tmp_path, PYTHONDONTWRITEBYTECODE=1)).splitlines()
    paths = [path for path in written if not path.isdigit()]  # a number is a file that is already open
    assert paths
    assert all(path.startswith(str(tmp_path)) for path in paths)
