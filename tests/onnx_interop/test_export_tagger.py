"""Exported taggers, run by the example in docs/onnx.md, against their own answers."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest

import recurra
from recurra.cli import main
from recurra.text.example import Example
from recurra.text.schemes import to_spans
from recurra.text.synthetic import travel_corpus

PAGE = (Path(__file__).parents[2] / "docs/onnx.md").read_text(encoding="utf-8")
EXAMPLE = re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)[1]
CORPUS = travel_corpus(150)
ODD = ["ＴＡＩＰＥＩ", "Straße", "d’Or", "iPhone", "7:30", "台北", "a=b", "🙂", "Wooooooow", "x_1"]
SENTENCES = [*(example.tokens for example in travel_corpus(40, seed=1)), [], ODD, ODD[:1], ODD * 40]


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def assert_same_answers(tagger, sentences):
    """For tagger.onnx, in one padded batch. Returns the example's `tag`."""
    onnx.checker.check_model("tagger.onnx", full_check=True)
    exec(EXAMPLE, example := {})
    session, meta = example["session"], example["meta"]
    lengths = np.array(list(map(len, sentences)), np.int32)
    x = np.full((len(sentences), lengths.max() + 1, len(meta["kinds"])), 10**9)
    x[np.arange(x.shape[1]) < lengths[:, None]] = [example["features"](t) for s in sentences for t in s]
    outputs = session.run(None, {"x": x, "lengths": lengths})
    found = {output.name: value for output, value in zip(session.get_outputs(), outputs, strict=True)}
    assert all(len(output) == 0 for output in session.run(None, {"x": x[:0], "lengths": lengths[:0]}))

    wanted = [Example.from_tokens(tokens) for tokens in sentences]
    tagger.model_.label(wanted)
    assert [[meta["tags"][n] for n in row if n >= 0] for row in found["y"]] == tagger.predict(sentences)
    assert ("entity_score" in found) == any(one.entities for one in wanted)
    if "entity_score" in found:
        scores = np.zeros(x.shape[:2])
        for row, one in zip(scores, wanted, strict=True):
            row[[end - 1 for _, end, _ in to_spans(one.tags)]] = [entity.score for entity in one.entities]
        np.testing.assert_allclose(found["entity_score"], scores, atol=2e-4)
    assert ("intent" in found) == any(one.intent for one in wanted)
    if "intent" in found:
        assert [[*meta["intents"], None][n] for n in found["intent"]] == [one.intent for one in wanted]
        np.testing.assert_allclose(
            found["intent_score"], [one.intent_score or 0 for one in wanted], atol=2e-4
        )
    return example["tag"]


@pytest.mark.parametrize(
    ("settings", "labelled"),
    [
        ({}, lambda e: e),
        ({"cell": "jordan", "vectors": "words.vec"}, lambda e: e),
        ({"cell": "gru", "crf": False, "bidirectional": False, "layers": 2}, lambda e: (e.tokens, e.tags)),
        ({}, lambda e: (e.tokens, [tag[0] for tag in e.tags])),
        ({}, lambda e: (e.tokens, None, e.intent)),
    ],
    ids=["default", "jordan with vectors", "no crf or intents", "plain tags", "only intents"],
)
def test_each_kind_of_tagger(settings, labelled):
    Path("words.vec").write_text("taipei 1 0 2\niphone 0 3 1\nto -1 1 0\n")
    tagger = recurra.Tagger(embedding_size=16, hidden_size=16, epochs=10, lr=0.02, **settings)
    recurra.to_onnx(tagger.fit(map(labelled, CORPUS)), "tagger.onnx")
    tag = assert_same_answers(tagger, SENTENCES)
    assert tag([]) == ([], None)


def test_the_whole_snips_test_split(shared):
    train, dev, test = (recurra.read(shared / "data/snips" / split) for split in ("train", "valid", "test"))
    tagger = recurra.Tagger(epochs=1).fit(train[::2], dev=dev)
    recurra.to_onnx(tagger, "tagger.onnx")
    sentences = [example.tokens for example in test]
    tag = assert_same_answers(tagger, sentences)
    assert [tag(tokens)[0] for tokens in sentences] == tagger.predict(sentences)
    assert len(sentences) == 700
    assert tagger.evaluate(test).f1 > 0.5


def export(*arguments):
    with pytest.raises(SystemExit) as ending:
        main(["export", *arguments])
    return ending.value.code


def test_the_command_writes_a_file_that_runs_without_recurra(capsys):
    tagger = recurra.Tagger(embedding_size=16, hidden_size=16, epochs=5).fit(CORPUS)
    tagger.save("model")
    assert export("model", "-o", "tagger.onnx") == 0
    script = "import sys; sys.modules['recurra'] = sys.modules['onnx'] = None\n" + EXAMPLE
    printed = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    ).stdout
    [wanted] = tagger.tag(["leave Taipei on Friday"])
    assert printed == f"{(wanted.tags, wanted.intent)}\n"

    saved = Path("model").read_bytes()
    for arguments, message in [
        (("model", "-o", "model"), "is the model itself"),
        (("model", "-o", "missing/tagger.onnx"), "folder does not exist"),
        (("tagger.onnx", "-o", "again.onnx"), "not a Recurra model"),
    ]:
        assert export(*arguments) == 1
        [line] = capsys.readouterr().err.splitlines()
        assert message in line
    assert Path("model").read_bytes() == saved
