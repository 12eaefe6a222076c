"""The kernels on PyTorch's threads, beside other threads and in other processes."""

import multiprocessing
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from torch.utils.data import DataLoader
from torch_interop.twins import outcome

import recurra.torch
from recurra.kernels import threads
from recurra.torch.team import torch_team

needs_fork = pytest.mark.skipif(sys.platform != "linux", reason="needs fork")
pytestmark = pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")


@pytest.fixture
def work(torch_threads):
    """A module and a batch that are worth several threads, after PyTorch has started its own."""
    torch_threads(2)
    torch.ones(1_000_000).exp()
    return recurra.torch.GRU(16, 48), torch.randn(30, 24, 16)


@pytest.mark.skipif(sys.platform != "linux", reason="PyTorch's OpenMP differs elsewhere")
@pytest.mark.parametrize("count", [1, 3])
def test_kernels_run_on_as_many_of_torch_threads_as_it_is_set_to(work, torch_threads, monkeypatch, count):
    make_team, teams = threads._Pool.team, set()

    def recorded(pool, size, gomp_parallel):
        assert gomp_parallel, "Recurra's own threads were used"
        teams.add(size)
        return make_team(pool, size, gomp_parallel)

    monkeypatch.setattr(threads._Pool, "team", recorded)
    torch_threads(count)
    outcome(*work)
    assert teams == {count} - {1}
    assert threads.borrowed_team.get() is None


def test_concurrent_callers(work):
    module, x = work
    batches, together = [x * scale for scale in (1, 2, 3)], threading.Barrier(3)

    def call(batch):
        together.wait()
        return [outcome(module, batch) for _ in range(3)][-1]

    with ThreadPoolExecutor(3) as pool:
        torch.testing.assert_close(list(pool.map(call, batches)), [outcome(module, b) for b in batches])


@needs_fork
def test_a_forked_child_that_keeps_two_threads(work):
    module, x = work
    with torch.no_grad():
        expected = module(x)[0].numpy()

    def child():
        with torch.no_grad():
            sys.exit(0 if (module(x)[0].numpy() == expected).all() and torch_team().threads == 2 else 1)

    process = multiprocessing.get_context("fork").Process(target=child, daemon=True)
    process.start()
    process.join(60)
    process.kill()
    assert process.exitcode == 0


@needs_fork
def test_data_loader_workers(work):
    module, x = work
    module.requires_grad_(False)
    batches = [x, 2 * x, 3 * x]
    expected = [module(batch)[0] for batch in batches]
    loader = DataLoader(batches, None, num_workers=2, collate_fn=lambda batch: module(batch)[0], timeout=60)
    torch.testing.assert_close(list(loader), expected)


def test_without_torch_the_message_names_the_extra():
    script = (
        "import sys, recurra; assert 'torch' not in sys.modules; sys.modules['torch'] = None; recurra.torch"
    )
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "MissingExtraError: recurra.torch needs the 'torch' extra" in result.stderr
