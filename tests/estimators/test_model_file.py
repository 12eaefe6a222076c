import copy
import errno
import hashlib
import json
import os
import pickle
import random
import re
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

import recurra
from recurra.errors import InputError, ModelFileError, RecurraError
from recurra.estimators import model_file

STORED = Path(__file__).parent.parent / "stored_models"
MODELS = sorted(STORED.glob("*.recurra"))
CLASSIFIER = STORED / "classifier.recurra"
X = [np.arange(8.0).reshape(4, 2), np.ones((2, 2))]
posix = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX limits, signals and permissions")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "my model.recurra"


def python(script, *arguments):
    return subprocess.run([sys.executable, "-c", script, *arguments], capture_output=True, text=True)


def test_the_same_seed_gives_the_same_bytes_and_so_does_saving_again(path):
    contents = []
    for _ in range(2):
        model = recurra.SequenceClassifier("gru", np.int64(3), epochs=2, dropout=0.5).fit(X, [7, "是"])
        model.save(path)
        contents.append(path.read_bytes())
    loaded = recurra.load(path)
    loaded.save(path)
    assert contents[0] == contents[1] == path.read_bytes()
    assert (loaded.get_params(), loaded.history_) == (model.get_params(), model.history_)
    assert loaded.classes_.tolist() == [7, "是"]
    np.testing.assert_array_equal(loaded.predict_proba(X), model.predict_proba(X))


def test_the_file_is_as_documented():
    with safetensors.safe_open(CLASSIFIER, "numpy") as file:
        digest = file.metadata()["recurra"].removeprefix("format 1, sha256 ")
        assert json.loads(file.get_tensor("document.json").tobytes())["kind"] == "classifier"
        assert file.get_tensor("layer.layer1.reverse.f.h").shape == (3, 3)
    assert hashlib.sha256(CLASSIFIER.read_bytes().replace(digest.encode(), b"0" * 64)).hexdigest() == digest


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda good: b"", "empty"),
        (lambda good: good[:20], "truncated"),
        (lambda good: good[:500], "truncated"),
        (lambda good: good[:-1], "truncated"),
        (lambda good: good + b"\n", "altered"),
        (lambda good: good.replace(b"medium", b"middle"), "altered"),
        (lambda good: good.replace(b"format 1", b"format 2"), "format 2.*upgrade"),
        (lambda good: b"word\ttag\n" * 9, "not a Recurra model"),
        (lambda good: pickle.dumps(X), "not a Recurra model"),
        (lambda good: safetensors.numpy.save({"weight": X[0]}), "not a Recurra model"),
    ],
)
def test_a_bad_file_is_refused_with_its_name_and_the_cause(path, change, cause):
    path.write_bytes(change(CLASSIFIER.read_bytes()))
    with pytest.raises(ModelFileError, match=f"^{re.escape(str(path))}: .*{cause}"):
        recurra.load(path)


def test_a_missing_file_and_a_folder(tmp_path):
    for path in (tmp_path / "missing", tmp_path):
        with pytest.raises(ModelFileError, match=re.escape(str(path))):
            recurra.load(path)


def test_any_flipped_bit_is_noticed(path):
    good, rng = CLASSIFIER.read_bytes(), random.Random(0)
    for position in [*range(140), *rng.sample(range(len(good)), 200)]:
        changed = bytearray(good)
        changed[position] ^= 1 << rng.randrange(8)
        path.write_bytes(changed)
        with pytest.raises(ModelFileError):
            recurra.load(path)


ODD_VALUES = [
    *(None, True, -1, 0, 1, 2, 7, 65_536, 2**31, 10**400, 0.5, float("nan"), float("inf")),
    *("", "x", "hidden", "input", "outputs", "max", "regressor", "lstm", "\x1b[2J\n", "\ud800"),
    *([], [0], [[]], ["a", "a"], {}, {"a": 1}),
]
ODD_ARRAYS = [
    lambda a: a[:0],
    lambda a: a[1:],
    lambda a: a[None],
    lambda a: a.T,
    lambda a: a.astype(np.int32),
    lambda a: a * np.nan,
    lambda a: -a,
    lambda a: np.full_like(a, 2**31 - 1 if a.dtype.kind != "f" else 3e38),
]


def mutate(contents, rng):
    """Replace or remove an array, or something at a random depth of the document."""
    if rng.random() < 0.2:
        name = rng.choice(sorted(contents.arrays))
        array = contents.arrays.pop(name)
        if rng.random() < 0.9 and array.dtype.itemsize >= 4:
            contents.arrays[name] = rng.choice(ODD_ARRAYS)(array)
        return
    holder, key = contents.data, rng.choice([*contents.data, "layer", "layer"])
    while isinstance(holder[key], dict | list) and holder[key] and rng.random() < 0.85:
        holder = holder[key]
        key = rng.choice(list(holder) if isinstance(holder, dict) else range(len(holder)))
    if rng.random() < 0.15:
        del holder[key]
    else:
        holder[key] = rng.choice(ODD_VALUES)


@pytest.mark.parametrize("model", MODELS, ids=lambda model: model.stem)
def test_hostile_contents_with_a_right_checksum_give_a_model_or_one_clear_line(model, path, monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)
    good, inputs = model_file.read(model), json.loads(model.with_suffix(".json").read_text())["inputs"]
    rng, messages, rounds = random.Random(0), [], int(os.environ.get("RECURRA_FUZZ_ROUNDS", 150))
    for _ in range(rounds):
        contents = copy.deepcopy(good)
        mutate(contents, rng)
        model_file.write(path, contents)
        try:
            loaded = recurra.load(path)
            getattr(loaded, "tag", loaded.predict)(inputs)
        except RecurraError as error:
            messages.append(str(error))
    assert rounds / 3 < len(messages) < rounds
    assert all(message.isprintable() for message in messages)


@pytest.mark.parametrize("document", [b"[" * 100_000, b"[]", b"\xff", b"9" * 100_000, b""], ids=len)
def test_a_document_that_is_not_a_json_object(path, document):
    arrays = {"document.json": np.frombuffer(document, np.uint8)}
    blank = safetensors.numpy.save(arrays, {"recurra": "format 1, sha256 " + "0" * 64})
    path.write_bytes(blank.replace(b"0" * 64, hashlib.sha256(blank).hexdigest().encode()))
    with pytest.raises(ModelFileError, match=r"malformed|not a JSON object"):
        recurra.load(path)


def test_a_stored_name_never_runs_a_file_even_on_a_refit(path, tmp_path):
    (tmp_path / "cell.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w').close()")
    contents = model_file.read(CLASSIFIER)
    contents.data["settings"]["cell"] = contents.data["layer"]["cell"] = f"{tmp_path / 'cell.py'}:cell"
    model_file.write(path, contents)
    model = recurra.load(path).set_params(holdout=0, epochs=1)
    assert pickle.loads(pickle.dumps(model)).fit(X, [0, 1]).predict(X).shape == (2,)
    assert not (tmp_path / "ran").exists()


def test_a_small_file_cannot_ask_for_a_large_layer(path):
    contents = model_file.read(CLASSIFIER)
    contents.data["layer"]["hidden_size"] = 8000
    model_file.write(path, contents)
    with pytest.raises(ModelFileError, match=r"not float32 \[8000"):
        recurra.load(path)


@posix
def test_a_full_disk_leaves_the_old_file_and_no_litter(path):
    path.write_bytes(b"old")
    script = """import resource, sys, recurra
model = recurra.load(sys.argv[1])
resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
model.save(sys.argv[2])"""
    assert python(script, CLASSIFIER, path).stderr.endswith(f"{os.strerror(errno.EFBIG)}: {str(path)!r}\n")
    assert (path.read_bytes(), os.listdir(path.parent)) == (b"old", [path.name])


@posix
def test_a_kill_in_the_middle_of_writing_leaves_the_old_file(path):
    path.write_bytes(b"old")
    # With its default action restored, the signal for passing the size limit kills at once, inside the write.
    script = """import resource, signal, sys, recurra
model = recurra.load(sys.argv[1])
signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
model.save(sys.argv[2])"""
    assert python(script, CLASSIFIER, path).returncode == -signal.SIGXFSZ
    assert path.read_bytes() == b"old"
    assert [draft.stat().st_size for draft in path.parent.glob(".*.part")] == [1000]


@posix
def test_permissions_and_links_are_as_an_ordinary_write_leaves_them(path, tmp_path):
    model, ordinary, link = recurra.load(CLASSIFIER), tmp_path / "ordinary", tmp_path / "link"
    model.save(path)
    ordinary.touch()
    assert path.stat().st_mode == ordinary.stat().st_mode
    path.write_bytes(b"old")
    path.chmod(0o600)
    link.symlink_to(path)
    model.save(link)
    assert link.is_symlink()
    assert (path.stat().st_mode & 0o777, recurra.load(path).kind) == (0o600, "classifier")


def test_check_writable_changes_nothing(path, tmp_path):
    model_file.check_writable(path)
    assert not os.listdir(tmp_path)
    path.write_bytes(b"old")
    for bad in (
        tmp_path,
        f"{tmp_path}/new/",
        tmp_path / "missing/model",
        path / "model",
        tmp_path / ("x" * 300),
    ):
        with pytest.raises(InputError, match="cannot be written"):
            model_file.check_writable(bad)
    assert (path.read_bytes(), os.listdir(tmp_path)) == (b"old", [path.name])
