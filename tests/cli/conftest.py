import subprocess
import sys
from typing import NamedTuple

import pytest

from recurra import Tagger
from recurra.cli import main
from recurra.text.synthetic import travel_corpus
from recurra.text.writers import to_columns


class Result(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def run(capsys):
    """Runs a command in this process."""

    def run(*arguments):
        with pytest.raises(SystemExit) as ended:
            main(list(map(str, arguments)))
        return Result(ended.value.code, *capsys.readouterr())

    return run


@pytest.fixture
def start():
    """Starts a command as a process, with pipes."""
    started = []

    def start(*arguments, **options):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        started.append(
            subprocess.Popen([sys.executable, "-m", "recurra", *map(str, arguments)], **pipes | options)
        )
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.wait()


@pytest.fixture(scope="session")
def corpus(tmp_path_factory):
    """A folder of three splits."""
    folder = tmp_path_factory.mktemp("corpus")
    for seed, (split, size) in enumerate([("train", 300), ("dev", 40), ("test", 50)]):
        (folder / f"{split}.conll").write_text("".join(map(to_columns, travel_corpus(size, seed))))
    return folder


@pytest.fixture(scope="session")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "travel.recurra"
    Tagger(hidden_size=32, epochs=12).fit(travel_corpus(400)).save(path)
    return path
