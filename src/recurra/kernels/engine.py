"""One recurrent layer's compiled passes: checking sizes, allocating, and calling the kernels.

Nothing here owns weights or working memory, so an engine may serve many threads at once.
"""

import functools
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from recurra.graph.graph import Graph
from recurra.graph.plan import plan_inference, plan_trace, plan_training
from recurra.graph.program import Plan, Program
from recurra.kernels import memory
from recurra.kernels.control import loop, spans
from recurra.kernels.kernel import Kernel, Part, Phase, kernel, run
from recurra.kernels.layout import Layout
from recurra.kernels.memory import Array, IntArray, address
from recurra.kernels.packing import pack_weights, packing_table
from recurra.kernels.recurrence import recurrence_kernel
from recurra.kernels.sequences import Sequences
from recurra.kernels.split import Splitter
from recurra.kernels.target import LANES
from recurra.kernels.threads import parts_for, team_of
from recurra.kernels.values import Floats, Int

# Moving a float through the cache takes about as long as this many multiply-adds.
_COPY_COST = 12


class States(NamedTuple):
    """Flat arrays of [slots, batch, width] for each state in turn. A layer uses a slot per direction."""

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


def _adding(total: Array, others: Array) -> Phase:
    parts = parts_for(others.size * _COPY_COST * 2)
    return _add_others.phase(total, others, len(others), total.size, parts=parts)


@functools.lru_cache(maxsize=256)
def _planned(graph: Graph, planner: Callable[..., Plan], *options: bool) -> tuple[Plan, list[Kernel]]:
    plan = planner(graph, *options)
    programs = [plan.forward] if plan.backward is None else [plan.forward, plan.backward]
    return plan, [
        recurrence_kernel(graph, plan, program, f"{planner.__name__}{options}") for program in programs
    ]


def _check(name: str, array: NDArray[Any], shape: tuple[int, ...]) -> None:
    if array.shape != shape:
        raise ValueError(f"{name} has shape {array.shape}, but the kernel needs {shape}")


class Pass:
    """A program at an engine's sizes."""

    def __init__(self, engine: "Engine", plan: Plan, program: Program, compiled: Kernel) -> None:
        self.kernel, self._directions, self._reverse = compiled, engine.directions, engine.reverse
        self.layout = layout = Layout(engine.graph, plan, program, engine.sizes)
        self._sizes = np.array([engine.sizes[width] for width in engine.graph.named_widths], np.int64)
        self._packing = packing_table(engine.graph, layout)
        self._source_floats = layout.size(program.input.nodes[0].width)
        self._split = Splitter(program, layout, engine.directions).split

    def packing(self, addresses: IntArray) -> tuple[Array, Phase]:
        """A buffer, and the phase that packs the weights at `addresses` [directions, weights] into it.

        Each weight is a contiguous float32 array of its shape in `layout.weight_shapes`, in that order.
        """
        directions, floats = self._directions, self.layout.packed_floats
        packed, weights = memory.empty(directions, floats, on_line=True), len(self.layout.weight_shapes)
        _check("addresses", addresses, (directions, weights))
        arguments = (self._packing, len(self._packing), addresses, weights, directions, packed, floats)
        return packed, pack_weights.phase(*arguments, parts=parts_for(packed.size * _COPY_COST))

    def groups(self, sequences: Sequences) -> int:
        return self._split(sequences).groups

    def saved_floats(self, sequences: Sequences, groups: int) -> int:
        return self._split(sequences, groups).saved_floats

    def new_saved(self, sequences: Sequences) -> Saved:
        split = self._split(sequences)
        return Saved(memory.empty(split.saved_floats, on_line=True), split.groups)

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
        directions, layout, rows = self._directions, self.layout, sequences.rows
        values, groups = saved or (None, None)
        split = self._split(sequences, groups)
        inputs, outputs = self._source_floats, layout.output_floats
        if gradients[0] is None:
            needed: list[Any] = [(rows, inputs), (rows, directions * outputs)]
            arrays = (source, inputs, 0, target, directions * outputs, outputs)
        else:
            needed = [(rows, directions * inputs), (directions, rows, outputs)]
            arrays = (source, directions * inputs, inputs, target, outputs, rows * outputs)
        state_floats = states.slots * sequences.count * layout.state_floats
        needed += [directions * layout.packed_floats, state_floats, state_floats, split.saved_floats]
        given = states.result if states.given is None else states.given
        sizes = [packed.size, given.size, states.result.size, 0 if values is None else values.size]
        if (found := [source.shape, target.shape, *sizes]) != needed:
            raise ValueError(f"the kernel needs arrays of sizes {needed}, not {found}")

        parts = split.groups * directions
        batch = (self._sizes, directions, self._reverse, packed, sequences.table)
        team = (split.sharers, team_of(split.sharers) if split.sharers > 1 else None)
        scratch = (memory.empty(parts * split.scratch_floats + 16), split.scratch_floats)
        arguments = (*batch, *team, *split.arena_rows, *scratch, values, *arrays, *states, *gradients)
        threads = 0 if split.sharers > 1 else min(parts, split.threads)
        return self.kernel.phase(*arguments, parts=parts, threads=threads)

    def forward(
        self, packed: Array, x: Array, sequences: Sequences, states: States, saved: Saved | None = None
    ) -> Array:
        """x [rows, input] -> [rows, directions * outputs]. Fills `states.result` and any `saved`."""
        y = memory.empty(sequences.rows, self._directions * self.layout.output_floats)
        run(self.phase(packed, sequences, saved, x, y, states))
        return y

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

        Fills `gradients` [directions * weight floats], and `states.result` with the initial states'.
        """
        directions = self._directions
        _check("gradients", gradients, (directions * self.layout.weight_floats,))
        outputs = memory.empty(directions, sequences.rows, self.layout.output_floats)
        others = memory.empty(saved.groups - 1, gradients.size)
        phases = [self.phase(packed, sequences, saved, dy, outputs, states, (gradients, others))]
        if others.size:
            phases.append(_adding(gradients, others))
        if add_directions and directions > 1 and outputs.size:
            phases.append(_adding(outputs[0], outputs[1:]))
        run(*phases)
        return outputs[0] if add_directions else outputs


class Engine:
    """A graph at given sizes, in one or two directions. With `reverse`, the one runs from the end."""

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
        _check("weights", weights, (self.directions * self.inference.layout.weight_floats,))
        return self._byte_offsets + address(weights)

    @functools.cached_property
    def _byte_offsets(self) -> IntArray:
        layout = self.inference.layout
        starts = np.array(list(layout.weight_starts.values()), np.int64)
        return 4 * (starts + int(layout.weight_floats) * np.arange(self.directions)[:, None])
