import json
import re
from importlib.metadata import version

import pytest

import recurra


def test_version(run):
    assert run("--version") == (0, f"recurra {version('recurra')}\n", "")


def test_demo_tells_origin_from_destination(run):
    status, out, _ = run("demo")
    assert status == 0
    assert all(part in out for part in ("synthetic", "arrive [Taipei destination", "leave [Taipei origin"))


def test_cells_counts_parameters(run):
    out = run("cells", "--input-size", 3, "--hidden-size", 5).out
    counts = dict(re.findall(r"^(\S+) .* (\d+) *$", out, re.MULTILINE))
    assert (counts["elman"], counts["lstm"]) == ("45", "180")


def test_eval_as_json_takes_the_test_split(run, model, corpus):
    scores = json.loads(run("eval", model, corpus, "--json").out)
    assert scores["sentences"] == 50
    assert all(
        0.8 < scores[name] <= 1 for name in ("f1", "precision", "recall", "accuracy", "intent_accuracy")
    )


def test_eval_shows_errors_with_labels_as_written(run, model, tmp_path):
    (tmp_path / "odd.txt").write_text("leave\tO\nTaipei\tB-[/bold]\x1b[0m\n")
    status, out, _ = run("eval", model, tmp_path / "odd.txt", "--errors")
    assert status == 0
    assert "labelled   leave [Taipei [/bold]\\x1b[0m]" in out
    assert re.search(r"\[/bold\]\\x1b\[0m +origin +1", out)
    assert "\x1b" not in out


@pytest.mark.parametrize("form", ["json", "columns"])
def test_convert_reads_back(run, corpus, tmp_path, form):
    (tmp_path / "out").write_text(run("convert", corpus / "dev.conll", "--to", form).out)
    assert recurra.read(tmp_path / "out") == recurra.read(corpus / "dev.conll")


def test_convert_passes_options_on_and_warns_apart(run, tmp_path):
    (tmp_path / "a.csv").write_bytes("Titel\nWort;Nr\nZürich;1\n".encode("cp1252"))
    options = [
        "--encoding",
        "cp1252",
        "--token-column",
        "Wort",
        "--tag-column",
        "Nr",
        "--tag-names",
        "O, B-LOC",
    ]
    status, out, err = run("convert", tmp_path / "a.csv", *options)
    assert (status, json.loads(out)["entities"]) == (
        0,
        [{"start": 0, "end": 6, "text": "Zürich", "label": "LOC"}],
    )
    assert re.fullmatch(r"warning: .*a.csv:1: line above the header left out\n", err)


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("convert nothing", "nothing: No such file"),
        ("convert bad", "bad:2: expected 2 columns"),
        ("tag nothing", "nothing"),
        ("tag bad", "bad"),
        ("tag MODEL nothing", "nothing: No such file"),
        ("tag MODEL good --encoding klingon", "klingon"),
        ("eval MODEL bad", "bad:2"),
        ("cells lsmt", "unknown cell 'lsmt'"),
        ("train bad -o old", "bad:2"),
        ("train good --dev bad -o old", "bad:2"),
        ("train good -o old --cell lsmt", "unknown cell 'lsmt'"),
        ("train good -o old --epochs 0", "epochs"),
        ("train good -o old --vectors nothing", "nothing"),
        ("train good -o old --from bad", "bad"),
        ("train good -o old --from MODEL --hidden-size 7", "hidden_size"),
        ("train bad -o no/such/folder", "no/such/folder"),
        ("train bad -o .", "folder"),
        ("train good -o good", "good: "),
    ],
)
def test_a_fault_is_one_line_and_loses_nothing(run, model, tmp_path, monkeypatch, command, cause):
    monkeypatch.chdir(tmp_path)
    files = {"good": b"a O\nb B-X\n", "bad": b"a O\nb\n", "old": model.read_bytes()}
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    status, _, err = run(*(model if word == "MODEL" else word for word in command.split()))
    assert status == 1
    assert re.fullmatch(f"error: .*{re.escape(cause)}.*\n", err)
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == files
