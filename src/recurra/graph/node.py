"""The one node type of every graph."""

from __future__ import annotations

import os
import sys
import threading
from collections.abc import Container, Hashable, Iterable
from dataclasses import dataclass
from typing import Any, TypeAlias
from weakref import WeakValueDictionary

# A width is a name such as "hidden", whose size is known only at run time, or a number. Width 1 broadcasts.
Width: TypeAlias = str | int
INPUT, HIDDEN = "input", "hidden"

# Operations on each feature alone, with their numbers of arguments. Comparisons give 0 or 1; "copy" also
# broadcasts to its own width; "detach" is a copy that stops the gradient.
ELEMENTWISE = {
    **dict.fromkeys(
        ["neg", "sigmoid", "tanh", "relu", "exp", "log", "sqrt", "softplus", "copy", "detach"], 1
    ),
    **dict.fromkeys(["add", "sub", "mul", "div", "maximum", "greater", "at_least", "equal"], 2),
    "where": 3,
}
REDUCTIONS = ("sum", "mean", "max")


@dataclass(frozen=True, eq=False, repr=False)
class Node:
    """One value per sequence and step. Equal nodes are the same object: make them with `make`.

    Beside those above, `op` is one of
      input, state      a cell's arguments; a state's `label` is its name
      constant          the number `label`; it has no width
      vector            the learned vector `label`
      product           the learned matrix `label` times its argument
    and, in gradients only,
      upstream, carried the gradient of the output, and of the next state `label`
      size              the number of features in the width `label`
      back              the sum of its arguments, each times the transpose of a matrix in `label`
      outer, gather     add to the gradient of the matrix, or the vector, `label`
    """

    op: str
    args: tuple[Node, ...]
    width: Width
    label: Any


_interned: WeakValueDictionary[Hashable, Node] = WeakValueDictionary()
# Two copies of a node would give a graph another plan than the one that its cached kernel was made for.
_interning = threading.RLock()
if sys.platform != "win32":
    os.register_at_fork(after_in_child=_interning._at_fork_reinit)  # type: ignore[attr-defined]


def make(op: str, args: tuple[Node, ...] = (), width: Width = 0, label: Any = None) -> Node:
    with _interning:
        return _interned.setdefault((op, args, width, repr(label)), Node(op, args, width, label))


def ancestry(roots: Iterable[Node], known: Container[Node] = ()) -> list[Node]:
    """`roots` and all that they depend on, arguments first, without looking behind `known` nodes."""
    ordered: dict[Node, None] = {}
    pending = [(root, False) for root in reversed(list(roots))]
    while pending:
        node, expanded = pending.pop()
        if expanded or node in known:
            ordered[node] = None
        elif node not in ordered:
            pending.append((node, True))
            pending.extend((arg, False) for arg in reversed(node.args))
    return list(ordered)


def descendants(nodes: Iterable[Node], sources: Iterable[Node]) -> set[Node]:
    """`sources` and those of `nodes` (arguments first) that depend on one."""
    found = set(sources)
    for node in nodes:
        if not found.isdisjoint(node.args):
            found.add(node)
    return found
