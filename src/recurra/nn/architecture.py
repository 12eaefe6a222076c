"""What a recurrent layer is, apart from the values of its weights: its cell, sizes and named arrays."""

import math
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from recurra import cells
from recurra.errors import InputError
from recurra.graph import Cell
from recurra.graph.graph import Weight, size_of
from recurra.graph.node import HIDDEN, INPUT
from recurra.graph.stored import StoredCell, graph_to_data
from recurra.kernels.engine import Engine
from recurra.kernels.memory import Array
from recurra.limits import MAX_LAYER_WEIGHTS, MAX_LAYERS, MAX_WIDTH
from recurra.nn.checks import floats, switch, whole_number


class WeightSlot(NamedTuple):
    """One weight of one layer and direction, and where it lies in the flat array of all."""

    weight: Weight
    layer: int
    direction: int
    shape: tuple[int, ...]
    where: slice


class Architecture:
    """`keywords` holds the cell's options and named widths. Making one allocates and compiles nothing."""

    def __init__(
        self,
        cell: Cell | str,
        input_size: int,
        hidden_size: int,
        layers: int = 1,
        bidirectional: bool = False,
        reverse: bool = False,
        keywords: Mapping[str, Any] | None = None,
    ) -> None:
        self.cell = cells.resolve(cell)
        # A search over `np.arange` gives NumPy's numbers, and a model file holds only Python's.
        self.keywords = {k: v.item() if isinstance(v, np.generic) else v for k, v in (keywords or {}).items()}
        self.name = cells.name_of(self.cell)
        self.graph = self.cell.graph(**self.keywords)
        self.input_size = whole_number("input_size", input_size, 1, MAX_WIDTH)
        self.hidden_size = whole_number("hidden_size", hidden_size, 1, MAX_WIDTH)
        self.layers = whole_number("layers", layers, 1, MAX_LAYERS)
        self.bidirectional, self.reverse = switch("bidirectional", bidirectional), switch("reverse", reverse)
        if self.bidirectional and self.reverse:
            raise InputError("a layer is either bidirectional or reverse, not both")
        self.directions = 1 + self.bidirectional
        self.slots = self.layers * self.directions

        sizes = {INPUT: self.input_size, HIDDEN: self.hidden_size, **self._named_sizes()}
        self.engines: list[Engine] = []
        for _ in range(self.layers):
            self.engines.append(Engine(self.graph, sizes, self.directions, self.reverse))
            self.output_size = self.directions * size_of(self.graph.output.width, sizes)
            sizes = {**sizes, INPUT: self.output_size}
        self.state_widths = {
            state.name: size_of(state.width, self.engines[0].sizes) for state in self.graph.states
        }
        for state in self.graph.states:
            if any(
                size_of(state.width, engine.sizes) != self.state_widths[state.name] for engine in self.engines
            ):
                raise InputError(
                    f"the state {state.name!r} is as wide as the input, which differs between layers"
                )
        self._lay_out_weights()

    def _named_sizes(self) -> dict[str, int]:
        named = [width for width in self.graph.named_widths if width not in (INPUT, HIDDEN)]
        known = list(dict.fromkeys([*self.cell.options, *named]))
        if unknown := [keyword for keyword in self.keywords if keyword not in known]:
            offer = f"it has {', '.join(known)}" if known else "it has none"
            raise InputError(f"the cell {self.name!r} has no option or width {unknown[0]!r}; {offer}")
        given = {**self.cell.options, **self.keywords}
        if missing := [width for width in named if width not in given]:
            raise InputError(f"the cell {self.name!r} needs the width {missing[0]}=")
        return {width: whole_number(width, given[width], 1, MAX_WIDTH) for width in named}

    def _lay_out_weights(self) -> None:
        self.weights: dict[str, WeightSlot] = {}
        self.layer_slices: list[slice] = []
        end = 0
        for layer, engine in enumerate(self.engines):
            start = end
            for direction in range(self.directions):
                for name, weight in self.graph.weights.items():
                    shape = tuple(size_of(width, engine.sizes) for width in weight.shape)
                    where = slice(end, end := end + math.prod(shape))
                    self.weights[self.prefix(layer, direction) + name] = WeightSlot(
                        weight, layer, direction, shape, where
                    )
            self.layer_slices.append(slice(start, end))
        self.weight_count = end
        if end > MAX_LAYER_WEIGHTS:
            raise InputError(f"this layer would have {end:,} weights; the limit is {MAX_LAYER_WEIGHTS:,}")

    def prefix(self, layer: int, direction: int) -> str:
        """What stands before the cell's own name of a weight, such as "layer0.forward."."""
        return f"layer{layer}.{'reverse' if direction or self.reverse else 'forward'}."

    def join_states(self, name: str, states: Mapping[str, Any] | None, batch: int) -> Array | None:
        """The flat array that kernels take. A missing state is the initial one; a missing gradient is 0."""
        if states is None:
            return None
        if not isinstance(states, Mapping):
            raise InputError(f"{name} must be a dict with the keys {list(self.state_widths)}")
        if unknown := [key for key in states if key not in self.state_widths]:
            raise InputError(
                f"{name} has the key {unknown[0]!r}, but the states are {list(self.state_widths)}"
            )
        flat = self.new_states(batch)
        for state, view in zip(self.graph.states, self.split_states(flat, batch).values(), strict=True):
            if states.get(state.name) is None:
                view[...] = 0 if name == "dstate" else state.initial
            else:
                view[...] = floats(f"{name}[{state.name!r}]", states[state.name], view.shape)
        return flat

    def new_states(self, batch: int) -> Array:
        return np.empty(self.slots * batch * sum(self.state_widths.values()), np.float32)

    def split_states(self, flat: Array, batch: int) -> dict[str, Array]:
        """Views [layers * directions, batch, width] of a flat array of states."""
        views, end = {}, 0
        for name, width in self.state_widths.items():
            views[name] = flat[end : (end := end + self.slots * batch * width)].reshape(
                self.slots, batch, width
            )
        return views

    def to_data(self) -> dict[str, Any]:
        """JSON-ready. The graph is always stored, so the layer opens without its cell's code."""
        widths = {width: self.engines[0].sizes[width] for width in self.graph.named_widths}
        options = {k: v for k, v in self.keywords.items() if isinstance(v, str | int | float | None)}
        return {
            "cell": self.name,
            "graph": graph_to_data(self.graph),
            "options": options,
            "widths": {width: size for width, size in widths.items() if width not in (INPUT, HIDDEN)},
            **{name: getattr(self, name) for name in _SHAPE_FIELDS},
        }

    @classmethod
    def from_data(cls, data: Mapping[str, Any]) -> "Architecture":
        """Checks everything and runs no code. A built-in cell is used if it still gives the stored graph."""
        try:
            shape = [data[name] for name in _SHAPE_FIELDS]
            name, built_in = str(data["cell"]), cells.BUILT_IN.get(data["cell"])
            if built_in and graph_to_data(built_in.graph(**data["options"])) == data["graph"]:
                return cls(built_in, *shape, {**data["options"], **data["widths"]})  # type: ignore[call-arg]
            return cls(StoredCell(name, data["graph"]), *shape, data["widths"])  # type: ignore[call-arg]
        except InputError:
            raise
        except (KeyError, TypeError, ValueError) as error:
            raise InputError(f"the stored layer is malformed: {type(error).__name__}: {error}") from error

    def __reduce__(self) -> Any:
        return self.from_data, (self.to_data(),)

    def __deepcopy__(self, memo: Any) -> "Architecture":
        return self


_SHAPE_FIELDS = ("input_size", "hidden_size", "layers", "bidirectional", "reverse")


class NamedArrays(Mapping[str, Array]):
    """The weights, or their gradients, by name: views of `flat`, which holds them all."""

    def __init__(self, architecture: Architecture, flat: Array) -> None:
        self._slots, self.flat = architecture.weights, flat

    def __getitem__(self, name: str) -> Array:
        slot = self._slots[name]
        return self.flat[slot.where].reshape(slot.shape)

    def __contains__(self, name: object) -> bool:
        return name in self._slots

    def __iter__(self) -> Iterator[str]:
        return iter(self._slots)

    def __len__(self) -> int:
        return len(self._slots)

    def __repr__(self) -> str:
        return "{" + ", ".join(f"{name!r}: {list(slot.shape)}" for name, slot in self._slots.items()) + "}"
