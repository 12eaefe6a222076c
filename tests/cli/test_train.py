import json
import re
import signal

import pytest

import recurra
from recurra.errors import TrainingError

SMALL = ["--hidden-size", 16, "--epochs", 2]


@pytest.fixture
def output(tmp_path):
    return tmp_path / "new.recurra"


def test_a_folder_gives_the_training_and_development_splits(run, corpus, output):
    status, out, err = run("train", corpus, "-o", output, *SMALL)
    assert status == 0
    assert re.search(r"Training data: 300 sentences, .* tokens, .* of 5 labels, 5 intents", out)
    assert "Development data: 40 sentences" in out
    assert re.findall(r"epoch (\d)/2  loss [\d.]+  score [\d.]+", err) == ["1", "2"]
    assert recurra.load(output).tag(["leave Oslo"])[0].intent is not None


def test_options_reach_the_tagger(run, corpus, output):
    options = "--cell gru --cell-option chrono=9 --no-crf --one-way --layers 2"
    options += " --seed 3 --lr 0.01 --dropout 0.1 --clip 0 --batch-size 9"
    assert run("train", corpus / "dev.conll", "-o", output, *SMALL, *options.split()).status == 0
    expected = dict(
        cell="gru",
        cell_options={"chrono": 9},
        crf=False,
        bidirectional=False,
        layers=2,
        seed=3,
        lr=0.01,
        dropout=0.1,
        clip=None,
        batch_size=9,
        hidden_size=16,
        epochs=2,
    )
    settings = recurra.load(output).get_params()
    assert {name: settings[name] for name in expected} == expected


def test_a_users_cell_is_saved_without_its_code(run, corpus, output, tmp_path):
    code = tmp_path / "mine.py"
    code.write_text(
        "from recurra import cell, tanh\n@cell\ndef leaky(p, x, h):\n"
        "    return dict(h=0.5 * h + tanh(p.linear('h', x, h)))\n"
    )
    assert run("train", corpus / "dev.conll", "-o", output, "--cell", f"{code}:leaky", *SMALL).status == 0
    code.unlink()
    assert json.loads(run("eval", output, corpus, "--json").out)["sentences"] == 50


def test_from_learns_a_new_label(run, model, corpus, output, tmp_path):
    (tmp_path / "more.txt").write_text("fly with [KLM](airline) please\n" * 40)
    before = model.read_bytes()
    assert (
        run(
            "train",
            tmp_path / "more.txt",
            corpus / "train.conll",
            "--from",
            model,
            "-o",
            output,
            "--epochs",
            6,
        ).status
        == 0
    )
    assert recurra.load(output).predict([["fly", "with", "KLM", "please"]]) == [["O", "O", "B-airline", "O"]]
    assert model.read_bytes() == before


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_only_a_model_is_replaced(run, model, corpus, tmp_path, encoding):
    (path := tmp_path / "precious.conll").write_text("Oslo B-LOC\n", encoding)
    status, _, err = run("train", corpus, "-o", path, *SMALL)
    assert (status, path.read_text(encoding)) == (1, "Oslo B-LOC\n")
    assert "precious.conll: is no model" in err
    path.write_bytes(model.read_bytes())
    assert run("train", corpus / "dev.conll", "-o", path, *SMALL).status == 0
    assert recurra.load(path).get_params()["hidden_size"] == 16


def test_intents_alone_train(run, output, tmp_path):
    (tmp_path / "a.csv").write_text("text,intent\n" + "hello there,greet\nbye now,leave\n" * 20)
    assert run("train", tmp_path / "a.csv", "-o", output, "--hidden-size", 16, "--epochs", 20).status == 0
    scores = json.loads(run("eval", output, tmp_path / "a.csv", "--json").out)
    assert (scores["intent_accuracy"], scores["f1"]) == (1, None)


def test_a_label_only_in_the_development_set_is_one_warning(run, corpus, output, tmp_path):
    (tmp_path / "dev.txt").write_text("fly O\nKLM B-airline\n\nSAS B-airline\n")
    status, _, err = run("train", corpus / "dev.conll", "--dev", tmp_path / "dev.txt", "-o", output, *SMALL)
    assert status == 0
    assert len(re.findall("warning: .*airline", err)) == 1


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_a_stopped_run_leaves_its_best_epoch(start, corpus, output, stop):
    # A shell starts background jobs with Ctrl-C ignored, and children inherit that.
    process = start(
        "train",
        corpus,
        "-o",
        output,
        "--hidden-size",
        16,
        "--epochs",
        100_000,
        "--patience",
        100_000,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    assert b"epoch 1/" in process.stderr.readline()
    process.send_signal(stop)
    out, err = process.communicate(timeout=60)
    assert b"Traceback" not in err
    if stop == signal.SIGINT:
        assert process.returncode == 130
        assert b"Interrupted" in out
    assert recurra.load(output).history_.best_epoch >= 1


def test_a_run_that_diverges_puts_back_the_model_that_it_replaced(run, corpus, model, output, monkeypatch):
    def diverge_after_a_checkpoint(self, *_, checkpoint, **__):
        checkpoint.write_bytes(b"a poor first epoch")
        raise TrainingError("the loss is not finite (the weights of epoch 1 are kept)")

    output.write_bytes(model.read_bytes())
    monkeypatch.setattr(recurra.Tagger, "fit", diverge_after_a_checkpoint)
    status, _, err = run("train", corpus, "--from", output, "-o", output)
    assert (status, err) == (1, f"error: the loss is not finite ({output} is as it was)\n")
    assert output.read_bytes() == model.read_bytes()
