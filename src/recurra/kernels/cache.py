"""Machine code kept on disk between runs. Whatever goes wrong here is only a miss."""

import contextlib
import functools
import hashlib
import os
import uuid
from pathlib import Path

import llvmlite
import platformdirs

from recurra.kernels.target import TARGET

_PACKAGE = Path(__file__).parent.parent


@functools.cache
def _source_digest(folder: Path) -> bytes:
    return hashlib.sha256(b"".join(path.read_bytes() for path in sorted(folder.glob("*.py")))).digest()


def key(name: str, generator_file: str) -> str:
    """Stands for all that decides the code: its name, its generator's source, LLVM and the processor."""
    folders = (_PACKAGE / "kernels", _PACKAGE / "graph", Path(generator_file).parent)
    digest = hashlib.sha256(f"{name} {llvmlite.__version__} {TARGET}".encode())
    digest.update(b"".join(map(_source_digest, folders)))
    return digest.hexdigest()[:32]


def _folder() -> Path:
    return Path(os.environ.get("RECURRA_CACHE") or platformdirs.user_cache_dir("recurra"))


def _checksum(entry: str, content: bytes) -> bytes:
    return hashlib.sha256(entry.encode() + content).digest()


def read(entry: str) -> bytes | None:
    try:
        stored = (_folder() / entry).read_bytes()
    except OSError:
        return None
    return stored[32:] if stored[:32] == _checksum(entry, stored[32:]) else None


def write(entry: str, content: bytes) -> None:
    draft = _folder() / f"{entry}.{uuid.uuid4().hex}"
    with contextlib.suppress(OSError):
        draft.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        try:
            draft.write_bytes(_checksum(entry, content) + content)
            draft.replace(_folder() / entry)
        finally:
            draft.unlink(missing_ok=True)
