import io

import pytest

from recurra.errors import DataError, DataWarning
from recurra.limits import MAX_LINE_CHARACTERS
from recurra.text.lines import arriving_lines
from recurra.text.vectors import read_vectors

VECTORS = "the 1 2\n. . . 3 4\n10\u00a0000 5e-1 -6 \nthe 7 8\n# 9 10\n"


@pytest.mark.parametrize(
    "content", [VECTORS, "5 2\n" + VECTORS, "\ufeff" + VECTORS.replace("\n", "\r\n") + "\n"]
)
def test_vectors_with_and_without_a_header(write, content):
    words, vectors = read_vectors(write(content))
    assert words == ["the", ". . .", "10\u00a0000", "#"]
    assert (vectors.dtype, vectors.tolist()) == ("float32", [[1, 2], [3, 4], [0.5, -6], [9, 10]])


def test_only_wanted_vectors_are_kept(write):
    path = write(VECTORS)
    assert read_vectors(path, keep="x".__eq__, first=1)[0] == ["the"]
    assert read_vectors(path, keep="#".__eq__)[0] == ["#"]
    assert read_vectors(path, keep=".".__eq__)[0] == []
    assert read_vectors(path, keep="#".__eq__, first=1)[0] == ["the", "#"]
    assert read_vectors(path, keep="x".__eq__)[1].shape == (0, 2)


@pytest.mark.parametrize("line", ["b 1", "b", "b 1 2 3", "b 1 x", "b 1 nan", "b 1 1e99"])
def test_a_bad_vector_is_refused_with_its_line(write, line):
    with pytest.raises(DataError, match=":2: expected a word and 2 finite numbers"):
        read_vectors(write(f"a 1 2\n{line}\nc 1 2\n"))


def test_binary_and_cut_off_vectors(write):
    with pytest.raises(DataError, match="binary"):
        read_vectors(write(b"1 2\na \xff\xfe\x00\x80"))
    with pytest.warns(DataWarning, match="promises 3 vectors, but there are 1"):
        read_vectors(write("3 2\na 1 2\n"))


class Trickle(io.BytesIO):
    def read1(self, size):
        return super().read1(3)


@pytest.mark.parametrize("stream", [io.BytesIO, Trickle])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le"])
@pytest.mark.parametrize("end", ["", "\n"])
def test_every_line_arrives_once(stream, encoding, end):
    data = f"\ufeff台北\r\n\n a\u2028b\nlast{end}".encode(encoding)
    batches = arriving_lines(stream(data), "in", encoding)
    numbered = [pair for first, lines in batches for pair in enumerate(lines, first)]
    assert numbered == [(1, "台北"), (2, ""), (3, " a\u2028b"), (4, "last")]


def test_lines_before_a_fault_still_arrive():
    batches = arriving_lines(io.BytesIO(b"a\nb\nc\xff\n"), "in")
    assert next(batches) == (1, ["a", "b"])
    with pytest.raises(DataError, match=r"in:3: not utf-8.*--encoding"):
        next(batches)


def test_an_endless_line_is_refused():
    with pytest.raises(DataError, match=r"in:1: .* past the limit"):
        list(arriving_lines(io.BytesIO(b"a" * (MAX_LINE_CHARACTERS + 1)), "in"))
