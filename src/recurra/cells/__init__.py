"""The built-in cells, written with the public names alone, and finding a cell by name."""

from recurra.cells.lookup import BUILT_IN, name_of, resolve

__all__ = ["BUILT_IN", "name_of", "resolve"]
