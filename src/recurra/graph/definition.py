"""`@cell`: a function of one step, with what is needed to trace it or to run it directly."""

import functools
import inspect
import math
import numbers
import sys
from collections.abc import Callable, Mapping
from typing import Any, overload

from recurra.errors import CellError, InputError
from recurra.graph.direct import GivenParameters, Held, bare
from recurra.graph.functions import Value
from recurra.graph.graph import Graph
from recurra.graph.node import HIDDEN, Width
from recurra.graph.tracer import check_keyword, checked_width, trace

StepFunction = Callable[..., Mapping[str, Value]]


class Cell:
    """A step function `(p, x, *states, *, options)`. Calling a cell calls it, so cells can build on cells."""

    def __init__(
        self,
        function: StepFunction,
        widths: Mapping[str, Width] | None = None,
        initial: Mapping[str, float] | None = None,
    ) -> None:
        if not inspect.isfunction(function):
            raise CellError(f"@cell goes on a function, not on {type(function).__name__}")
        functools.update_wrapper(self, function)
        self.function: Callable[..., Mapping[str, Value]] = function
        self.name = function.__name__
        self.origin = f"{function.__code__.co_filename}:{function.__code__.co_firstlineno}"
        self._graphs: dict[str, Graph] = {}
        try:
            self._read_signature(widths or {}, initial or {})
        except CellError as error:
            raise CellError(f"{self.origin}: {error}") from None

    def _read_signature(self, widths: Mapping[str, Width], initial: Mapping[str, float]) -> None:
        parameters = inspect.signature(self.function).parameters.values()
        positional = [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
        self.options = {p.name: p.default for p in parameters if p.kind is p.KEYWORD_ONLY}
        if len(positional) < 2 or len(positional) + len(self.options) != len(parameters):
            raise CellError(
                "a cell's function takes p, the input, its states by name, then keyword-only options"
            )
        for option in self.options:
            check_keyword(option)
        _, self.input_name, *states = positional
        if not isinstance(widths, Mapping) or not isinstance(initial, Mapping):
            raise CellError('widths= and initial= are dicts by the name of the state, such as {"h": 1}')
        if defaulted := [p.name for p in parameters if p.name in states and p.default is not p.empty]:
            raise CellError(f"the state {defaulted[0]!r} has a default; options go after a *")
        if unknown := [name for name in (*widths, *initial) if name not in states]:
            raise CellError(f"{unknown[0]!r} is not one of the cell's states")
        if not all(isinstance(start, numbers.Real) and not math.isnan(start) for start in initial.values()):
            raise CellError("initial states must be numbers")
        self.state_widths = {name: checked_width(widths.get(name, HIDDEN)) for name in states}
        self.initial = {name: float(start) for name, start in initial.items()}

    def __call__(self, *arguments: Any, **options: Any) -> Mapping[str, Value]:
        return self.function(*arguments, **options)

    def __repr__(self) -> str:
        return f"<cell {self.name}>"

    def __deepcopy__(self, memo: Any) -> "Cell":
        return self

    @property
    def is_global(self) -> bool:
        """Whether its module holds it under its own name."""
        return getattr(sys.modules.get(self.__module__), self.name, None) is self

    def __reduce__(self) -> Any:
        """By name, or else as its function, which joblib and Dask can send from a script or a notebook."""
        if self.is_global and self.__module__ != "__main__":
            return self.name
        if self.is_global:
            # The function's name now leads to the cell, so plain pickle needs the rest of the way.
            self.function.__qualname__ = f"{self.name}.function"
        return Cell, (self.function, self.state_widths, self.initial)

    def _own_options(self, keywords: Mapping[str, Any]) -> dict[str, Any]:
        options = {name: keywords.get(name, default) for name, default in self.options.items()}
        if missing := [name for name, value in options.items() if value is inspect.Parameter.empty]:
            raise InputError(f"the cell {self.name!r} needs the option {missing[0]}=")
        return options

    def graph(self, **keywords: Any) -> Graph:
        """The traced graph under those of `keywords` that are the cell's options."""
        options = self._own_options(keywords)
        # Only plain values are told apart by their text.
        reusable = all(isinstance(value, str | int | float | None) for value in options.values())
        if reusable and repr(options) in self._graphs:
            return self._graphs[repr(options)]
        # A width that is also an option, such as a projection, is the hidden width while that option is off.
        widths = {
            state: HIDDEN if width in options and not options[str(width)] else width
            for state, width in self.state_widths.items()
        }
        step = functools.partial(self.function, **options)
        graph = trace(step, self.input_name, widths, self.initial, self.origin)
        if reusable:
            self._graphs[repr(options)] = graph
        return graph

    def step(
        self, weights: Mapping[str, Value], x: Value, states: Mapping[str, Value], keywords: Mapping[str, Any]
    ) -> dict[str, Value]:
        """Run the function itself on arrays or tensors: x [batch, input], each state [batch, width].

        The values returned, "out" among them, may still need broadcasting to [batch, width].
        """
        arguments = {self.input_name: Held(x), **{name: Held(states[name]) for name in self.state_widths}}
        held = self.function(
            GivenParameters(arguments, weights), *arguments.values(), **self._own_options(keywords)
        )
        returned = {key: bare(value) for key, value in held.items()}
        if "out" not in returned:
            returned["out"] = returned[next(iter(self.state_widths))]
        return returned


@overload
def cell(function: StepFunction, /) -> Cell: ...
@overload
def cell(
    *, widths: Mapping[str, Width] | None = None, initial: Mapping[str, float] | None = None
) -> Callable[[StepFunction], Cell]: ...
def cell(
    function: StepFunction | None = None,
    /,
    *,
    widths: Mapping[str, Width] | None = None,
    initial: Mapping[str, float] | None = None,
) -> Any:
    """Make a cell of a function that computes one step.

        @cell
        def elman(p, x, h):
            return dict(h=tanh(p.linear("h", x, h)))

    `widths` gives a state another width than the hidden one, and `initial` another start than 0.
    """
    decorate = functools.partial(Cell, widths=widths, initial=initial)
    return decorate if function is None else decorate(function)
