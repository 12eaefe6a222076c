"""`recurra.inspect` and `recurra inspect`, without a browser."""

import json
import re
import shlex
import subprocess
import sys

import numpy as np
import pytest

import recurra
from recurra.cli import main
from recurra.errors import InputError
from recurra.report import charts
from recurra.text.synthetic import travel_corpus


def data_of(page):
    return json.loads(re.search('<script id="data" type="application/json">(.*?)</script>', page)[1])


def command(*arguments):
    with pytest.raises(SystemExit) as ended:
        main([*map(str, arguments)])
    return ended.value.code


def test_the_command_writes_the_same_page(tagger, tmp_path, capsys):
    model, page, texts = tmp_path / "model.recurra", tmp_path / "page.html", ["arrive 台北", "leave \udcff"]
    tagger.save(model)
    assert command("inspect", model, *texts, "-o", page) == 0
    assert page.read_text("utf-8") == recurra.inspect(tagger, texts).html
    assert capsys.readouterr().out.startswith("No fault found.")

    saved = model.read_bytes()
    for output, cause in [(model, "is the model"), (tmp_path / "no" / "page.html", "folder does not exist")]:
        assert command("inspect", model, "leave Taipei", "-o", output) == 1
        assert cause in capsys.readouterr().err
    assert model.read_bytes() == saved


def test_texts_of_different_lengths_are_compared_word_by_word(tagger):
    page = recurra.inspect(tagger, "arrive Taipei on Friday", "leave Taipei soon on Friday").html
    assert data_of(page)["pairs"] == [[0, 0], [1, 1], [2, 3], [3, 4]]


def test_plain_tags_and_intents_alone_are_shown():
    words = ["dogs", "bark"]
    page = recurra.inspect(recurra.Tagger(epochs=30).fit([(words, ["NOUN", "VERB"])] * 4), "dogs bark").html
    assert re.findall("<small><bdi>(.*?)</bdi>", page) == ["NOUN", "VERB"]
    tagger = recurra.Tagger(epochs=30).fit([(words, None, "noise"), (["cats", "nap"], None, "calm")] * 4)
    assert data_of(recurra.inspect(tagger, "dogs bark").html)["inputs"][0]["influence"]["names"] == [
        "intent → noise"
    ]


def test_a_large_trace_keeps_the_units_that_vary_most(monkeypatch):
    monkeypatch.setattr(charts, "_MOST_VALUES", 20)
    layer = recurra.Recurrent("elman", 1, 4, activation="linear")
    layer.set_weights({"layer0.forward.h.x": [[1], [5], [2], [4]], "layer0.forward.h.h": np.zeros((4, 4))})
    [[[shown]]] = data_of(recurra.inspect(layer, np.arange(10)).html)["maps"]
    assert (shown["units"], shown["width"]) == ([1, 3], 4)


@pytest.mark.parametrize("shape", [(27, 2, 1), (1, 20_001, 1)])
def test_too_much_for_one_page_is_refused(shape):
    with pytest.raises(InputError, match="at most 26 inputs and 20,000 steps"):
        recurra.inspect(recurra.Recurrent("elman", 1, 4), np.ones(shape))


def test_without_the_extra_diagnose_works_and_inspect_says_what_to_install():
    script = """
import sys, recurra
sys.modules.update(plotly=None, jinja2=None)
layer = recurra.Recurrent("elman", 1, 4)
print(recurra.diagnose(layer, [0, 1, 0]))
recurra.inspect(layer, [0, 1, 0])
"""
    ran = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert ran.stdout == "No fault found.\n"
    assert "MissingExtraError: the report needs the 'report' extra" in ran.stderr


@pytest.mark.parametrize(
    ("flags", "kind"),
    [
        ("--cell-option forget_bias=-8", "forgetting"),
        ("--cell elman --lr 1 --clip 0 --epochs 4", "saturated"),
    ],
)
def test_the_flags_that_a_finding_names_cure_it(flags, kind, tmp_path, capsys):
    data, model = tmp_path / "data.jsonl", tmp_path / "model.recurra"
    data.write_text("".join(json.dumps(example.to_record()) + "\n" for example in travel_corpus(40)))

    def findings_after_training(*more):
        assert command("train", data, "-o", model, "--hidden-size", 16, "--epochs", 2, *more) == 0
        findings = recurra.diagnose(recurra.load(model), "I want to leave Taipei on Friday").findings
        return {finding.kind: finding for finding in findings}

    finding = findings_after_training(*flags.split())[kind]
    assert command("inspect", model, "I want to leave Taipei on Friday", "-o", tmp_path / "page.html") == 0
    assert f"(recurra train {finding.flags})" in capsys.readouterr().out
    assert kind not in findings_after_training(*flags.split(), *shlex.split(finding.flags))


@pytest.mark.parametrize(
    ("epochs", "holdout", "claim"),
    [(4, 0, "needs development data."), (3, 0.3, "needs 4 epochs."), (4, 0.3, "spikes and overfitting.")],
)
def test_the_page_claims_only_what_was_judged(epochs, holdout, claim):
    x = np.random.default_rng(0).standard_normal((60, 4, 2))
    model = recurra.SequenceRegressor("gru", 4, epochs=epochs, holdout=holdout).fit(x, x[:, -1, 0])
    page = recurra.inspect(model, x[0]).html
    assert claim in page
    assert ("marks the best epoch" in page) == bool(holdout)


def test_the_command_says_how_to_inspect_a_numeric_model(tmp_path, capsys):
    x = np.random.default_rng(0).standard_normal((8, 4, 2))
    recurra.SequenceRegressor("gru", 4, epochs=1).fit(x, x[:, -1, 0]).save(tmp_path / "model")
    assert command("inspect", tmp_path / "model", "x.npy", "-o", tmp_path / "page.html") == 1
    assert "recurra.inspect(model, x)" in capsys.readouterr().err
