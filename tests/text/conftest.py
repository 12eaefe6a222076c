import pytest

import recurra


@pytest.fixture
def write(tmp_path):
    """Writes a file byte for byte, and gives its path."""

    def write(content, name="data.txt"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write


@pytest.fixture
def read(write):
    return lambda content, name="data.txt", **options: recurra.read(write(content, name), **options)
