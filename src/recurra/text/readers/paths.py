"""Which files a path stands for."""

import re
from pathlib import Path

from recurra.errors import DataError
from recurra.text.readers.names import split_named
from recurra.text.readers.parallel import INTENTS, TAGS, WORDS
from recurra.text.readers.source import Repairs

_ABOUT_THE_DATA = re.compile(r"[._]|(readme|licen[cs]e|source|notice|changelog)(\.\w+)?$", re.IGNORECASE)
_NOT_CORPORA = {".intent", ".recurra", ".py", ".sh", ".ipynb", ".zip", ".pdf"}
_WORKBOOKS = {".xlsx", ".xls", ".ods", ".parquet", ".arrow"}


def splits_in(folder: Path) -> dict[str, list[Path]]:
    """A folder's entries by the split that their names speak of, unless all may be read together."""
    splits: dict[str, list[Path]] = {}
    for entry in _entries(folder) if folder.is_dir() else []:
        if entry.suffix.lower() not in _NOT_CORPORA:
            splits.setdefault(split_named(entry.name) or "", []).append(entry)
    return splits if len(splits) > 1 and splits.keys() & {"dev", "test"} else {}


def find_files(path: Path, split: str | None, repairs: Repairs, above: tuple[Path, ...] = ()) -> list[Path]:
    if path.name in (TAGS, INTENTS) and path.with_name(WORDS).exists():
        return [path.with_name(WORDS)]
    if not path.is_dir():
        if path.suffix.lower() in _WORKBOOKS:
            raise DataError(f"{path}: {path.suffix} files are not read; save it as CSV or JSON Lines")
        return [path]
    if (path / WORDS).exists() or (path / TAGS).exists():
        return [path / WORDS]
    if path.resolve() in above:
        raise DataError(f"{path}: the folder is linked to from inside itself")
    splits = splits_in(path)
    if splits and split not in splits:
        # Reading them all would train on the test set.
        held = ", ".join(entry.name for group in splits.values() for entry in group)
        raise DataError(f"{path}: this folder holds several splits ({held[:200]}); name one of them")
    files = []
    for entry in _entries(path):
        if entry.suffix.lower() in _NOT_CORPORA:
            repairs.add("file that is no corpus left out", str(entry))
        elif splits and not split_named(entry.name):
            repairs.add("file that is named after no split left out", str(entry))
        elif not splits or split_named(entry.name) == split:
            files += find_files(entry, split, repairs, (*above, path.resolve()))
    return files


def _entries(folder: Path) -> list[Path]:
    try:
        return sorted(entry for entry in folder.iterdir() if not _ABOUT_THE_DATA.match(entry.name))
    except OSError as error:
        raise DataError(f"{folder}: {error.strerror}") from None
