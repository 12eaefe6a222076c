import pytest

import recurra
from recurra.errors import DataError, DataWarning


@pytest.fixture
def folder(write, tmp_path):
    for split in ("train", "valid", "test"):
        write(f"to  {split} \r\nhi\r\n", f"{split}/seq.in")
        write("O B-X\nO\n\n", f"{split}/seq.out")
        write("\ufeffgo\ngreet", f"{split}/label")
    write("about", "README.md")
    return tmp_path


@pytest.mark.parametrize("name", ["", "seq.in", "seq.out", "label"])
def test_parallel_files(folder, name):
    examples = recurra.read(folder / "train" / name)
    assert [(e.text, e.tags, e.intent) for e in examples] == [
        ("to train", ["O", "B-X"], "go"),
        ("hi", ["O"], "greet"),
    ]


def test_either_kind_of_label_may_be_missing(folder):
    (folder / "train/label").unlink()
    (folder / "test/seq.out").unlink()
    assert recurra.read(folder / "train")[0].intent is None
    assert recurra.read(folder / "test")[0].tags is None


@pytest.mark.parametrize(
    ("tags", "message"),
    [("O B-X\n", "seq.in has 2, seq.out has 1"), ("O\nO\n", "seq.in:1: 2 tokens, but seq.out:1 has 1")],
)
def test_files_out_of_step_are_refused(folder, write, tags, message):
    write(tags, "train/seq.out")
    with pytest.raises(DataError, match=message):
        recurra.read(folder / "train")


def test_a_folder_of_splits_is_never_read_as_one(folder):
    assert [e.text for e in recurra.read(folder, split="dev")] == ["to valid", "hi"]
    with pytest.raises(DataError, match=r"several splits \(test, train, valid\)"):
        recurra.read(folder)


def test_a_test_file_is_not_trained_on_with_its_unnamed_neighbours(write, tmp_path):
    write("Oslo B-LOC\n", "mine.conll")
    write("Lima B-LOC\n", "test.conll")
    with pytest.raises(DataError, match=r"several splits \(mine.conll, test.conll\)"):
        recurra.read(tmp_path, split="train")
    with pytest.warns(DataWarning, match="mine.conll: file that is named after no split"):
        assert [e.text for e in recurra.read(tmp_path, split="test")] == ["Lima"]


def test_several_files_of_different_forms(write, tmp_path):
    paths = [write("Oslo B-LOC\n", "a.conll"), write('{"text": "hi", "intent": "greet"}', "b.jsonl")]
    assert [e.text for e in recurra.read(paths)] == [e.text for e in recurra.read(tmp_path)] == ["Oslo", "hi"]
    with pytest.raises(DataError, match="cannot be mixed"):
        recurra.read([*paths, write("dogs NOUN\n")])


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(DataError, match="nothing: No such file"):
        recurra.read(tmp_path / "nothing")
