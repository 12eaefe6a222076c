"""Running a cell's function on traced values, to get its graph."""

import numbers
import traceback
from collections.abc import Callable, Mapping
from typing import Any

from recurra.errors import CellError, InputError
from recurra.graph.graph import Graph, State, Weight
from recurra.graph.node import HIDDEN, INPUT, Node, Width, make
from recurra.graph.parameters import Parameters, Start
from recurra.graph.traced import Traced, as_node, users_line, width_demands
from recurra.limits import MAX_CELL_NODES, MAX_WIDTH

# A cell's options and named widths are keywords of a layer, beside these of its own.
LAYER_KEYWORDS = (
    *("cell", "input_size", "hidden_size", "layers", "bidirectional"),
    *("reverse", "seed", "dropout", "recurrent_dropout"),
)


def check_keyword(name: str) -> None:
    if name in LAYER_KEYWORDS:
        hint = f' (that width is "{name.removesuffix("_size")}")' if name.endswith("_size") else ""
        raise CellError(f"{name!r} is a setting of the layer, so it cannot name an option or a width{hint}")


def checked_width(width: Any) -> Width:
    if isinstance(width, str) and width.isidentifier():
        check_keyword(width)
        return width
    if isinstance(width, numbers.Integral) and not isinstance(width, bool) and 1 <= int(width) <= MAX_WIDTH:
        return int(width)
    raise CellError(f'a width is a name such as "outputs" or a number from 1 to {MAX_WIDTH}, not {width!r}')


class _TracedParameters(Parameters):
    def __init__(self, arguments: Mapping[str, Traced]) -> None:
        super().__init__(arguments)
        self.weights: dict[str, Weight] = {}

    def _declare(self, weight: Weight) -> None:
        if not isinstance(weight.name, str) or not weight.name:
            raise CellError(f"a weight's name must be a string, not {weight.name!r}")
        if weight.name in self.weights:
            raise CellError(f"the weight {weight.name!r} is made twice: give each use its own name")
        self.weights[weight.name] = weight

    def vector(self, name: str, init: Start = 0.0, size: Width = HIDDEN) -> Traced:
        _check_start(name, init)
        size = checked_width(size)
        self._declare(Weight(name, size, None, init))
        return Traced(make("vector", (), size, name))

    def product(self, name: str, operand: Any, size: Width, init: Start | None) -> Traced:
        if init is not None:
            _check_start(name, init)
        if not isinstance(operand, Traced):
            raise CellError(f"an operand of p.linear must be a traced value, not {type(operand).__name__}")
        node, size = _per_step(operand.node, operand.node.width), checked_width(size)
        self._declare(Weight(name, size, node, init))
        return Traced(make("product", (node,), size, name))


def _check_start(name: str, init: Any) -> None:
    if isinstance(init, bool) or not (isinstance(init, numbers.Real) or callable(init)):
        raise CellError(
            f"{name!r} must start at a number or a function (random, shape), not {type(init).__name__}"
        )


def _per_step(node: Node, width: Width) -> Node:
    """`node` as a value of its own for each sequence, broadcast to `width` if it is a single number."""
    if node.op in ("constant", "vector") or (node.width == 1 and width != 1):
        return make("copy", (node,), width if node.width in (0, 1) else node.width)
    return node


def trace(
    step: Callable[..., Any],
    input_name: str,
    widths: Mapping[str, Width],
    initial: Mapping[str, float],
    origin: str,
) -> Graph:
    """The graph of `step(p, x, *states)`. `widths` lists the states; `origin` is where `step` is defined."""
    leaves = {name: make("state", (), width, name) for name, width in widths.items()}
    arguments = {
        name: Traced(node) for name, node in {input_name: make("input", (), INPUT), **leaves}.items()
    }
    p = _TracedParameters(arguments)
    demands: dict[tuple[Width, Width], str] = {}
    token = width_demands.set(demands)
    try:
        shown = _returned_nodes(step(p, *arguments.values()), widths)
    except Exception as error:
        if type(error) is InputError:  # a bad option is the caller's mistake, not the cell's
            raise
        frames = [
            f for f in traceback.walk_tb(error.__traceback__) if origin.startswith(f[0].f_code.co_filename)
        ]
        cause = str(error) if isinstance(error, CellError) else f"{type(error).__name__}: {error}"
        raise CellError(f"{users_line(reversed(frames)) or origin}: {cause}") from error
    finally:
        width_demands.reset(token)

    for name, width in widths.items():
        if shown[name].width != width:
            demands.setdefault((width, shown[name].width), f"{origin}: the state {name!r} and its next value")
    states = tuple(State(name, leaf, shown[name], initial.get(name, 0.0)) for name, leaf in leaves.items())
    operands = list(dict.fromkeys([w.operand for w in p.weights.values() if w.operand] + [None]))
    stored = sorted(p.weights.values(), key=lambda weight: operands.index(weight.operand))
    graph = Graph(
        arguments[input_name].node, states, shown["out"], shown, {w.name: w for w in stored}, demands
    )
    if len(graph.nodes) + len(graph.weights) > MAX_CELL_NODES:
        raise CellError(f"{origin}: a cell may have at most {MAX_CELL_NODES} operations")
    return graph


def _returned_nodes(returned: Any, widths: Mapping[str, Width]) -> dict[str, Node]:
    if not isinstance(returned, Mapping) or not all(isinstance(key, str) for key in returned):
        raise CellError("a cell must return a dict of named values, such as dict(h=h)")
    if missing := [name for name in widths if name not in returned]:
        raise CellError(f"the cell returns no next value for its state {missing[0]!r}")
    if not widths and "out" not in returned:
        raise CellError("a cell without a state must return 'out'")
    nodes = {key: as_node(value) for key, value in returned.items()}
    shown = {key: _per_step(node, widths.get(key, node.width or HIDDEN)) for key, node in nodes.items()}
    shown["out"] = shown.pop("out") if "out" in shown else shown[next(iter(widths))]
    return shown
