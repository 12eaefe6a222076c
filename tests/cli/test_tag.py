import json
import os
import select
import subprocess
import sys

import pytest

from recurra.limits import MAX_SENTENCE_TOKENS

LINES = [
    "leave Taipei on Friday",
    "",
    "  ",
    "go \u200c to Oslo",
    "go  to Oslo",
    "我想在11月2日到达台北",
    "a\u2028b\x1b[2J",
]


@pytest.fixture
def tag(run, model, tmp_path):
    def tag(content, *options):
        (tmp_path / "in.txt").write_bytes(content if isinstance(content, bytes) else content.encode())
        return run("tag", model, tmp_path / "in.txt", *options)

    return tag


def test_one_record_for_each_line(tag):
    records = [json.loads(line) for line in tag("\r\n".join(LINES)).out.splitlines()]
    assert [record["text"] for record in records] == LINES
    assert {tuple(r) for r in records} == {("text", "tokens", "tags", "intent", "intent_score", "entities")}
    assert [(e["text"], e["label"]) for e in records[0]["entities"]] == [
        ("Taipei", "origin"),
        ("Friday", "date"),
    ]
    assert records[1]["tokens"] == records[2]["tokens"] == []
    assert all(r["text"][e["start"] : e["end"]] == e["text"] for r in records for e in r["entities"])


def test_a_sentence_of_five_thousand_tokens(tag):
    assert len(json.loads(tag("to Oslo " * 2500).out)["tags"]) == 5000


def test_min_score_leaves_out_what_scores_lower(tag):
    assert json.loads(tag("purple monkey").out)["intent"] is not None
    assert json.loads(tag("purple monkey", "--min-score", 0.999).out)["intent"] is None


@pytest.mark.parametrize(
    ("line", "cause"),
    [(b"\xff", "--encoding"), (b"a " * (MAX_SENTENCE_TOKENS + 1), "limit")],
    ids=["bytes", "length"],
)
def test_lines_before_a_bad_one_are_answered(tag, line, cause):
    status, out, err = tag(b"hi\nho\n" + line + b"\nhum\n")
    assert (status, len(out.splitlines())) == (1, 2)
    assert "in.txt:3: " in err
    assert cause in err


def test_a_live_pipe_is_answered_line_by_line_and_may_close(start, model):
    process = start(
        "tag", model, env=os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    )
    for text in ("leave Taipei", "到台北"):
        process.stdin.write(f"{text}\n".encode())
        process.stdin.flush()
        assert select.select([process.stdout], [], [], 60)[0]
        assert json.loads(process.stdout.readline())["text"] == text
    process.stdout.close()
    process.stdin.write(b"more\n")
    process.stdin.flush()
    assert (process.wait(60), process.stderr.read()) == (0, b"")


def test_a_terminal_gets_colours_but_none_of_the_texts_escapes(start, model):
    screen, terminal = pytest.importorskip("pty").openpty()
    process = start(
        "tag",
        model,
        stdout=terminal,
        env={"TERM": "xterm", "LC_ALL": "C.UTF-8", "HOME": os.path.expanduser("~")},
    )
    process.communicate(b"leave Taipei on Friday\n[red]x[/] :smile: \x1b[2J\n", 60)
    shown = os.read(screen, 10_000).decode()
    os.close(screen)
    os.close(terminal)
    assert "mTaipei\x1b[0m" in shown
    assert " origin " in shown
    assert "\x1b[2J" not in shown
    assert all(word in shown for word in ("red", "smile", "x1b"))


def test_piped_tagging_imports_neither_rich_nor_the_readers(model):
    command = [sys.executable, "-X", "importtime", "-m", "recurra", "tag", model]
    done = subprocess.run(command, input="to Oslo, please", capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "numpy" in imported
    assert not imported & {"rich", "yaml", "regex", "recurra.text.readers", "torch"}


@pytest.mark.parametrize("stream", [0, 1])
def test_a_stream_that_was_never_open_is_no_traceback(start, model, stream):
    process = start("tag", model, preexec_fn=lambda: os.close(stream))
    _, err = process.communicate(b"leave Oslo\n", timeout=60)
    assert (process.returncode, err) == (0, b"")
