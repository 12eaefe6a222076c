"""Checking a cell's compiled kernels against its own function."""

from recurra.testing.check import check_cell
from recurra.testing.reference import run_plain

__all__ = ["check_cell", "run_plain"]
