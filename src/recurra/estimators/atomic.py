"""Writing a file so that a full disk or a kill leaves the old one whole."""

import contextlib
import os
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from recurra.errors import InputError

FilePath = str | os.PathLike[str]


@contextlib.contextmanager
def _draft(path: FilePath) -> Iterator[tuple[BinaryIO, Path]]:
    """A new file beside the one that `path` leads to, with that target. It is removed unless renamed."""
    target = Path(os.path.realpath(path))
    draft = target.parent / f".{target.name[:40]}.{os.urandom(6).hex()}.part"
    try:
        if os.fspath(path).endswith(("/", os.sep)) or (target.exists() and not target.is_file()):
            raise InputError(f"{path}: cannot be written: it is a folder or a device, not a file")
        if target.exists() and not os.access(target, os.W_OK):
            raise InputError(f"{path}: cannot be written: it is read-only")
        with open(draft, "xb") as file:
            yield file, target
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from error
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()


def check_writable(path: FilePath) -> None:
    """Find out before a long run that its result could not be saved. Nothing at `path` changes."""
    try:
        with _draft(path):
            pass
    except OSError as error:
        cause = "its folder does not exist" if isinstance(error, FileNotFoundError) else error.strerror
        raise InputError(f"{path}: cannot be written: {cause}") from error


def write_atomically(path: FilePath, *pieces: bytes | memoryview) -> None:
    """A file that is replaced keeps its permissions, and a link keeps pointing at it."""
    with _draft(path) as (file, target):
        with contextlib.suppress(FileNotFoundError, PermissionError):
            shutil.copymode(target, file.name)
        file.writelines(pieces)
        file.flush()
        os.fsync(file.fileno())
        file.close()
        os.replace(file.name, target)
    if sys.platform != "win32":
        # The rename lasts through a power cut only once the folder is on disk; not every file system can say.
        with contextlib.suppress(OSError):
            folder = os.open(target.parent, os.O_RDONLY)
            try:
                os.fsync(folder)
            finally:
                os.close(folder)
