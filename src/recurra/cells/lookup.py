"""Finding a cell by its name, or in a user's file."""

import runpy
import traceback
from pathlib import Path

from recurra.cells import gru, lstm, simple
from recurra.errors import CellError, InputError
from recurra.graph import Cell

BUILT_IN = {
    value.name.replace("_", "-"): value
    for module in (simple, lstm, gru)
    for value in vars(module).values()
    if isinstance(value, Cell)
}


def name_of(cell: Cell) -> str:
    """The name that users know the cell by."""
    return next((name for name, built_in in BUILT_IN.items() if built_in is cell), cell.name)


def resolve(cell: Cell | str) -> Cell:
    """A cell, a built-in cell's name, or "file.py:name", which runs that file.

    Never pass it a name that was read from a model file.
    """
    if isinstance(cell, Cell):
        return cell
    if not isinstance(cell, str):
        raise InputError(f"a cell is a name or a function decorated with @recurra.cell, not {cell!r}")
    file, _, name = cell.rpartition(":")
    if file.endswith(".py"):
        return _from_file(file, name)
    if (built_in := BUILT_IN.get(cell.lower().replace("_", "-"))) is None:
        raise InputError(f"unknown cell {cell!r}: choose from {', '.join(BUILT_IN)}, or give file.py:name")
    return built_in


def _from_file(file: str, name: str) -> Cell:
    if not Path(file).is_file():
        raise InputError(f"{file}: no such file")
    try:
        defined = runpy.run_path(file)
    except CellError:
        raise
    except Exception as error:
        lines = [
            frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == file
        ]
        line = lines[-1] if lines else getattr(error, "lineno", 1)
        raise CellError(f"{file}:{line}: {type(error).__name__}: {error}") from error
    cells = {key: value for key, value in defined.items() if isinstance(value, Cell)}
    if name not in cells:
        raise InputError(f"{file} has no cell called {name!r}; its cells are: {', '.join(cells) or 'none'}")
    return cells[name]
