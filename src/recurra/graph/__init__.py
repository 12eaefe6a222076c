"""Tracing a cell's function into a graph, differentiating it, and planning its stages."""

from recurra.graph.definition import Cell, cell

__all__ = ["Cell", "cell"]
