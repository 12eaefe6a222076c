"""One recurrent layer's compiled passes: splitting a batch into parts, allocating, and calling the kernels.

Nothing here owns weights or keeps anything from a call, so an engine may serve many threads at once.
"""

import functools
import math
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from recurra.graph.graph import Graph
from recurra.graph.plan import plan_inference, plan_trace, plan_training
from recurra.graph.program import Lifetime, Plan, Program
from recurra.kernels import memory
from recurra.kernels.control import loop, spans
from recurra.kernels.kernel import Kernel, Part, Phase, kernel, run
from recurra.kernels.layout import Layout
from recurra.kernels.memory import Array, IntArray, address
from recurra.kernels.packing import pack_weights, packing_table
from recurra.kernels.product import round_up
from recurra.kernels.recurrence import recurrence_kernel
from recurra.kernels.sequences import Sequences
from recurra.kernels.target import LANES
from recurra.kernels.threads import parts_for
from recurra.kernels.values import Floats, Int

# A product with fewer rows than this waits on its weights, so splitting a batch further gains nothing.
_FEWEST_IN_GROUP = 3
# Moving a float through the cache takes about as long as this many multiply-adds.
_COPY_COST = 12


class States(NamedTuple):
    """Flat arrays that hold [slots, batch, width] for each state in turn; a layer uses a slot per direction."""

    given: Array | None
    result: Array
    slots: int
    first_slot: int = 0


class Saved(NamedTuple):
    """What the backward pass needs of the forward one."""

    values: Array
    groups: int


@kernel
def _add_others(total: Floats, others: Floats, count: Int, size: Int, part: Part) -> None:
    start, stop = part.share(size, LANES)
    with loop(count) as other:
        for span in spans(stop - start):
            span.store(total + start, span.load(total + start) + span.load(others + other * size + start))


@functools.lru_cache(maxsize=256)
def _planned(graph: Graph, planner: Callable[..., Plan], *options: bool) -> tuple[Plan, list[Kernel]]:
    plan = planner(graph, *options)
    programs = [plan.forward] if plan.backward is None else [plan.forward, plan.backward]
    return plan, [
        recurrence_kernel(graph, plan, program, f"{planner.__name__}{options}") for program in programs
    ]


def _check(name: str, array: Array | None, *shape: int) -> None:
    if array is not None and array.shape != shape:
        raise ValueError(f"{name} has shape {array.shape}, but the kernel needs {shape}")


class Pass:
    """A program at an engine's sizes."""

    def __init__(self, engine: "Engine", plan: Plan, program: Program, compiled: Kernel) -> None:
        self.kernel, self._engine = compiled, engine
        self.layout = layout = Layout(engine.graph, plan, program, engine.sizes)
        self._sizes = np.array([engine.sizes[width] for width in engine.graph.named_widths], np.int64)
        self._packing = packing_table(engine.graph, layout)
        self._source_floats = layout.size(program.input.nodes[0].width)
        self._step_floats, self._chunk_floats, self._saved_floats = map(layout.row_floats.get, Lifetime)
        # A chunk should stay in cache, yet have enough rows to pay for streaming the weights in.
        fitting = 48_000 // max(1, self._chunk_floats + self._saved_floats)
        self._chunk_rows = min(256, max(fitting, 96 if layout.weight_floats < 200_000 else 192))
        # Gates cost about as much as a few dozen multiply-adds a unit.
        self._work_per_row = engine.directions * (layout.weight_floats + 40 * self._step_floats)

    def packing(self, addresses: IntArray) -> tuple[Array, Phase]:
        """A buffer, and the phase that packs the weights at `addresses` [directions, weights] into it.

        Each weight is a contiguous float32 array of its shape in `layout.weight_shapes`, in that order.
        """
        directions, floats = self._engine.directions, self.layout.packed_floats
        packed, weights = memory.empty(directions, floats), len(self.layout.weight_shapes)
        _check("addresses", addresses, directions, weights)
        table = (self._packing, len(self._packing))
        parts = parts_for(packed.size * _COPY_COST)
        return packed, pack_weights.phase(*table, addresses, weights, directions, packed, floats, parts=parts)

    def groups(self, sequences: Sequences) -> int:
        """How many groups to deal the sequences into; each direction of each group is one part."""
        parts = parts_for(sequences.steps * self._work_per_row)
        even = parts // math.gcd(parts, self._engine.directions)
        return max(1, min(even, sequences.count // _FEWEST_IN_GROUP))

    def saved_floats(self, sequences: Sequences, groups: int) -> int:
        return groups * self._engine.directions * self._arena_rows(sequences, groups)[2] * self._saved_floats

    def _arena_rows(self, sequences: Sequences, groups: int) -> tuple[int, int, int]:
        members, steps = sequences.largest_group(groups)
        # A step's states are written ahead of its own rows; odd counts keep blocks from aliasing in cache.
        return members, min(steps, max(members, self._chunk_rows)), (steps + members) | 1

    def phase(
        self,
        packed: Array,
        sequences: Sequences,
        saved: Saved | None,
        source: Array,
        target: Array,
        states: States,
        gradients: tuple[Array, Array] | tuple[None, None] = (None, None),
    ) -> Phase:
        """One call of the kernel.

        Forward, `source` is [rows, input] and `target` [rows, directions * outputs]. Backward, `source` is
        [rows, directions * output] and `target` [directions, rows, outputs].
        """
        directions, layout, rows = self._engine.directions, self.layout, sequences.rows
        groups = saved.groups if saved else self.groups(sequences)
        inputs, outputs = self._source_floats, layout.output_floats
        if gradients[0] is None:
            _check("x", source, rows, inputs)
            _check("y", target, rows, directions * outputs)
            strides = (inputs, 0, target, directions * outputs, outputs)
        else:
            _check("dy", source, rows, directions * inputs)
            _check("dx", target, directions, rows, outputs)
            strides = (directions * inputs, inputs, target, outputs, rows * outputs)
        _check("packed", packed, directions, layout.packed_floats)
        _check("given states", states.given, states.slots * sequences.count * layout.state_floats)
        _check("states", states.result, states.slots * sequences.count * layout.state_floats)
        if self._saved_floats:
            _check("saved", saved.values if saved else np.empty(0), self.saved_floats(sequences, groups))

        arena_rows = self._arena_rows(sequences, groups)
        arenas = arena_rows[0] * self._step_floats + arena_rows[1] * self._chunk_floats
        floats = round_up(layout.vector_floats + arenas + 2 * (sequences.longest + 2), 32)
        parts = groups * directions
        scratch = memory.empty(parts, floats)
        head = (self._sizes, directions, self._engine.reverse, packed, sequences.table, *arena_rows)
        tail = (scratch, floats, saved and saved.values, source, *strides, *states, *gradients)
        threads = parts_for(sequences.steps * self._work_per_row)
        return self.kernel.phase(*head, *tail, parts=parts, threads=threads)

    def forward(
        self, packed: Array, x: Array, sequences: Sequences, states: States, saved: Saved | None = None
    ) -> Array:
        """x [rows, input] -> [rows, directions * outputs]. Fills `states.result` and, in training, `saved`."""
        y = memory.empty(sequences.rows, self._engine.directions * self.layout.output_floats)
        run(self.phase(packed, sequences, saved, x, y, states))
        return y

    def new_saved(self, sequences: Sequences) -> Saved:
        groups = self.groups(sequences)
        return Saved(memory.empty(self.saved_floats(sequences, groups)), groups)

    def backward(
        self,
        packed: Array,
        dy: Array,
        sequences: Sequences,
        states: States,
        saved: Saved,
        gradients: Array,
        add_directions: bool = True,
    ) -> Array:
        """dy [rows, directions * output] -> the outputs [rows, outputs], or [directions, rows, outputs].

        Fills `gradients` [directions * weight floats] and, from the final states' gradients, the initial ones'.
        """
        directions = self._engine.directions
        _check("gradients", gradients, directions * self.layout.weight_floats)
        outputs = memory.empty(directions, sequences.rows, self.layout.output_floats)
        others = memory.empty(saved.groups - 1, gradients.size)
        phases = [self.phase(packed, sequences, saved, dy, outputs, states, (gradients, others))]
        for total, rest in [(gradients, others), (outputs[0], outputs[1:])][: 1 + add_directions]:
            if rest.size:
                parts = parts_for(rest.size * _COPY_COST * 2)
                phases.append(_add_others.phase(total, rest, len(rest), total.size, parts=parts))
        run(*phases)
        return outputs[0] if add_directions else outputs


class Engine:
    """A graph at given sizes, in one or two directions. With `reverse`, the one direction runs from the end."""

    def __init__(
        self, graph: Graph, sizes: Mapping[str, int], directions: int = 1, reverse: bool = False
    ) -> None:
        graph.check_sizes(sizes)
        self.graph, self.sizes, self.directions, self.reverse = graph, sizes, directions, reverse
        self._training: dict[tuple[bool, bool], list[Pass]] = {}

    def _passes(self, planner: Callable[..., Plan], *options: bool) -> list[Pass]:
        plan, kernels = _planned(self.graph, planner, *options)
        programs = filter(None, (plan.forward, plan.backward))
        return [
            Pass(self, plan, program, compiled) for program, compiled in zip(programs, kernels, strict=True)
        ]

    @functools.cached_property
    def inference(self) -> Pass:
        return self._passes(plan_inference)[0]

    @functools.cached_property
    def tracing(self) -> Pass:
        """Outputs all of the graph's shown values, side by side."""
        return self._passes(plan_trace)[0]

    def training(self, input_gradient: bool = True, state_gradients: bool = False) -> list[Pass]:
        """The forward and backward passes; see `plan_training`."""
        options = (input_gradient, state_gradients)
        if options not in self._training:
            self._training[options] = self._passes(plan_training, *options)
        return self._training[options]

    def addresses(self, weights: Array) -> IntArray:
        """Where each weight lies in a flat [directions * weight floats] array."""
        _check("weights", weights, self.directions * self.inference.layout.weight_floats)
        return self._byte_offsets + address(weights)

    @functools.cached_property
    def _byte_offsets(self) -> IntArray:
        layout = self.inference.layout
        starts = np.array(list(layout.weight_starts.values()), np.int64)
        return 4 * (starts + layout.weight_floats * np.arange(self.directions)[:, None])
