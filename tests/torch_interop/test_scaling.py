"""The examples that use several processes, run as a user runs them, on the loopback interface alone."""

import json
import os
import runpy
import subprocess
import sys
from pathlib import Path

import pytest
import torch

import recurra
from recurra.text.synthetic import travel_corpus

EXAMPLES = Path(__file__).parents[2] / "examples"

# Every Python process that a test starts runs this first. It stops the call, and notes where it was aimed.
LOOPBACK_ONLY = """
import pathlib, sys

def check(event, arguments):
    if event in ("socket.bind", "socket.connect", "socket.sendto") and isinstance(arguments[1], tuple):
        if arguments[1][0] not in ("127.0.0.1", "::1", "localhost"):
            pathlib.Path(__file__).with_name("refused").write_text(f"{event} {arguments[1]}")
            raise PermissionError(f"{arguments[1]} is not on loopback")

sys.addaudithook(check)
"""


@pytest.fixture
def python(tmp_path):
    (tmp_path / "sitecustomize.py").write_text(LOOPBACK_ONLY)

    def run(*arguments, **settings):
        environment = os.environ | {"PYTHONPATH": str(tmp_path), "TMPDIR": str(tmp_path)} | settings
        command = [sys.executable, *map(str, arguments)]
        result = subprocess.run(command, env=environment, capture_output=True, encoding="utf-8", timeout=120)
        assert not (tmp_path / "refused").exists(), (tmp_path / "refused").read_text()
        assert result.returncode == 0, result.stderr
        return result

    return run


@pytest.mark.skipif(sys.platform != "linux", reason="names Linux's loopback interface")
def test_two_processes_find_the_gradients_of_one(python, tmp_path):
    example = EXAMPLES / "distributed_training.py"
    # The processes meet through files, because PyTorch's TCP store listens on every interface.
    result = python(
        *(
            "-m",
            "torch.distributed.run",
            "--nproc-per-node=2",
            "--local-addr=127.0.0.1",
            "--rdzv-backend=c10d",
        ),
        *("--rdzv-conf=store_type=file", f"--rdzv-endpoint={tmp_path / 'agent'}"),
        *(example, "--steps=3", f"--meet={(tmp_path / 'group').as_uri()}", "-o", tmp_path / "two.pt"),
        TORCH_DISABLE_SHARE_RDZV_TCP_STORE="1",
        GLOO_SOCKET_IFNAME="lo",
    )
    assert "step 3 on 2 process" in result.stdout
    two, one = torch.load(tmp_path / "two.pt"), runpy.run_path(example)["train"](travel_corpus(2000, 0), 3)

    # Adam's first moment is a weighted sum of the three steps' gradients.
    moments = [[state["exp_avg"] for state in run["optimiser"]["state"].values()] for run in (two, one)]
    assert all(moment.abs().max() > 1e-4 for moment in moments[1])
    torch.testing.assert_close(*moments, rtol=1e-3, atol=1e-7)


def test_two_dask_workers_tag_as_one_tagger_does(python, tmp_path):
    tagger = recurra.Tagger(embedding_size=16, hidden_size=16, epochs=3).fit(travel_corpus(300, 0))
    tagger.save(tmp_path / "model")
    texts = [f"{example.text} {n}" for n, example in enumerate(travel_corpus(1000, 1) * 15)] + ["", "去台北"]
    (tmp_path / "corpus").write_text("\n".join(texts), "utf-8")

    result = python(EXAMPLES / "dask_tagging.py", tmp_path / "model", tmp_path / "corpus", "--workers=2")
    assert f"{len(texts):,} lines tagged by 2 worker" in result.stderr
    records, expected = [json.loads(line) for line in result.stdout.splitlines()], tagger.tag(texts)
    assert any(example.entities for example in expected)
    assert [(r["text"], r["tags"], r["intent"]) for r in records] == [
        (e.text, e.tags, e.intent) for e in expected
    ]
