"""The kernel for one `Program`: the whole time loop of one direction and one group of sequences."""

import json
from dataclasses import dataclass
from types import SimpleNamespace

from recurra.graph.graph import Graph
from recurra.graph.program import (
    Block,
    Lifetime,
    Loop,
    Output,
    Place,
    Plan,
    Product,
    Program,
    Stage,
    WeightGradient,
)
from recurra.graph.stored import graph_to_data
from recurra.kernels.control import loop, spans, when
from recurra.kernels.kernel import Kernel, Part
from recurra.kernels.layout import Layout
from recurra.kernels.pointwise import Operands, emit_loop
from recurra.kernels.product import PANEL, round_up
from recurra.kernels.sequences import Walk
from recurra.kernels.shared_product import multiply_shared
from recurra.kernels.values import I64, Floats, Int, Ints, Operand, Pointer, Value, constant, select


def recurrence_kernel(graph: Graph, plan: Plan, program: Program, variant: str) -> Kernel:
    def recurrence(
        part: Part,  # a direction and a group of sequences
        sizes: Ints,  # of the graph's named widths
        directions: Int,
        first_reversed: Int,
        packed: Floats,  # [directions, packed floats]
        sequences: Ints,
        sharers: Int,  # how many of the team's threads may share a product
        team: Ints,
        step_rows: Int,  # the rows of the arenas of each lifetime
        chunk_rows: Int,
        saved_rows: Int,
        scratch: Floats,  # from its first cache line, for each part: vector gradients, two arenas, offsets
        scratch_floats: Int,
        saved: Floats,  # [parts, saved_rows * floats per saved row]
        source: Floats,  # x, or the gradient of y; then its strides by row and by direction
        source_row: Int,
        source_direction: Int,
        target: Floats,  # the program's outputs, likewise
        target_row: Int,
        target_direction: Int,
        states_in: Floats,  # [slots, batch, width] for each state in turn; null for the default
        states_out: Floats,
        slots: Int,
        first_slot: Int,
        gradients: Floats,  # [directions, weight floats] from the first group
        more_gradients: Floats,  # [groups - 1, directions, weight floats]
    ) -> None:
        _Emitter(graph, plan, program, SimpleNamespace(**locals())).emit()

    # Starting values of weights leave the code as it is.
    data = graph_to_data(graph) | {"weights": list(graph.weights)}
    return Kernel(recurrence, json.dumps([data, variant, program.backward]))


@dataclass(frozen=True)
class _Steps:
    """The steps that a stage covers, and the first step of their chunk."""

    start: Value
    stop: Value
    chunk: Value


def _copy(source: Pointer, target: Pointer, width: Operand) -> None:
    for span in spans(width):
        span.store(target, span.load(source))


def _fill(target: Pointer, width: Operand, value: float) -> None:
    for span in spans(width):
        span.store(target, value)


class _Emitter:
    def __init__(self, graph: Graph, plan: Plan, program: Program, call: SimpleNamespace) -> None:
        self._graph, self._program, self._call = graph, program, call
        sizes = {width: call.sizes[index] for index, width in enumerate(graph.named_widths)}
        self._layout = layout = Layout(graph, plan, program, sizes)
        self._direction = direction = call.part.index % call.directions
        group, groups = call.part.index // call.directions, call.part.count // call.directions

        self._packed = call.packed + direction * layout.packed_floats
        scratch = Pointer.at(round_up(call.scratch.address, 64))
        self._vector_gradients = scratch + call.part.index * call.scratch_floats
        step_arena = self._vector_gradients + layout.vector_floats
        chunk_arena = step_arena + call.step_rows * layout.row_floats[Lifetime.STEP]
        offsets = Pointer((chunk_arena + call.chunk_rows * layout.row_floats[Lifetime.CHUNK]).raw, I64)
        saved_arena = call.saved + call.part.index * call.saved_rows * layout.row_floats[Lifetime.SAVED]
        self._arenas: list[tuple[Pointer, Value]] = [
            (step_arena, call.step_rows),
            (chunk_arena, call.chunk_rows),
            (saved_arena, call.saved_rows),
        ]

        others = call.more_gradients + (call.part.index - call.directions) * layout.weight_floats
        own = call.gradients + direction * layout.weight_floats
        self._gradients = Pointer.at(select(group == 0, own.address, others.address))
        self._source = call.source + direction * call.source_direction
        self._target = call.target + direction * call.target_direction
        self._walk = Walk(call.sequences, group, groups, direction + call.first_reversed != 0, offsets)

    def emit(self) -> None:
        program, walk, zero = self._program, self._walk, constant(0)
        # Going forward, sequences start together and end one by one; going backward, the reverse.
        if program.backward:
            self._clear_gradients()
        else:
            self._load_states(zero, zero, walk.members)
            self._store_states(zero, *walk.ending(zero))
        with walk.chunks(self._call.chunk_rows, program.backward) as (start, stop):
            chunk = _Steps(start, stop, start)
            self._fetch(chunk)
            self._run(program.before, chunk)
            with loop(stop - 1, start - 1, -1) if program.backward else loop(start, stop) as step:
                if program.backward:
                    self._load_states(step + 1, *walk.ending(step + 1))
                self._run(program.step, _Steps(step, step + 1, start))
                if not program.backward:
                    self._store_states(step + 1, *walk.ending(step + 1))
            self._run(program.after, chunk)
        if program.backward:
            self._load_states(zero, *walk.ending(zero))
            self._store_states(zero, zero, walk.members)
            self._write_vector_gradients()
        if program.outputs:
            with walk.padding() as row:
                _fill(self._target + row * self._call.target_row, self._layout.output_floats, 0.0)

    def _block(self, block: Block, row: Operand) -> Pointer:
        arena, rows = self._arenas[block.lifetime]
        offset: Value = rows * self._layout.block_starts[block] + self._layout.strides[block] * row
        return arena + offset

    def _carried(self, block: Block, boundary: Value) -> Pointer:
        """The rows that pass between step `boundary` and the one before. Unless saved, two sets alternate."""
        if block.lifetime == Lifetime.SAVED:
            return self._block(block, self._walk.offsets[boundary])
        return self._block(block, (boundary & 1) * self._call.step_rows)

    def _pointer(self, place: Place, steps: _Steps) -> Pointer:
        block, offsets = place.block, self._walk.offsets
        if block in self._program.carries:
            return self._carried(block, steps.start + int(place.ahead != self._program.backward))
        row = (0, offsets[steps.start] - offsets[steps.chunk], offsets[steps.start])[block.lifetime]
        return self._block(block, row) + constant(self._layout.column(place))

    def _stride(self, place: Place) -> Value:
        return constant(self._layout.strides[place.block])

    def _outer_state(self, states: Pointer, index: int, member: Value) -> Pointer:
        call, layout = self._call, self._layout
        batch, width = call.sequences[0], layout.size(self._graph.states[index].width)
        row = (call.first_slot + self._direction) * batch + self._walk.index(member)
        offset: Value = call.slots * batch * layout.state_starts[index] + row * width
        return states + offset

    def _load_states(self, boundary: Value, start: Value, stop: Value) -> None:
        with loop(start, stop) as member:
            for index, (state, block) in enumerate(
                zip(self._graph.states, self._program.carries, strict=True)
            ):
                row = self._carried(block, boundary) + member * self._layout.strides[block]
                default = 0.0 if self._program.backward else state.initial
                _fill(row, self._layout.padded(state.width), default)
                with when(self._call.states_in.address != 0):
                    _copy(
                        self._outer_state(self._call.states_in, index, member),
                        row,
                        self._layout.size(state.width),
                    )

    def _store_states(self, boundary: Value, start: Value, stop: Value) -> None:
        with loop(start, stop) as member:
            for index, (state, block) in enumerate(
                zip(self._graph.states, self._program.carries, strict=True)
            ):
                row = self._carried(block, boundary) + member * self._layout.strides[block]
                _copy(
                    row,
                    self._outer_state(self._call.states_out, index, member),
                    self._layout.size(state.width),
                )

    def _fetch(self, steps: _Steps) -> None:
        place = Place(self._program.input)
        block = self._pointer(place, steps)
        with self._walk.rows(steps.start, steps.stop) as (row, outer_row):
            source = self._source + outer_row * self._call.source_row
            for span in spans(self._layout.size(place.width)):
                (block + row * self._stride(place) + span.start).store(span.load(source))

    def _run(self, stages: list[Stage], steps: _Steps) -> None:
        rows = self._walk.offsets[steps.stop] - self._walk.offsets[steps.start]
        for stage in stages:
            match stage:
                case Product():
                    self._product(stage, steps, rows)
                case Loop():
                    emit_loop(stage, self._loop_operands(stage, steps, rows))
                case WeightGradient():
                    self._weight_gradient(stage, steps, rows)
                case Output():
                    self._output(stage, steps)

    def _product(self, stage: Product, steps: _Steps, rows: Value) -> None:
        depth, columns = map(constant, self._layout.product_shape(stage))
        matrix = self._packed + self._layout.vector_floats + self._layout.matrix_starts[stage]
        source = (self._pointer(stage.source, steps), self._stride(stage.source), 1)
        target = (self._pointer(stage.target, steps), self._stride(stage.target))
        self._multiply(rows, columns, depth, *source, matrix, PANEL, round_up(depth) * PANEL, *target, 0)

    def _multiply(self, *arguments: Operand | Pointer) -> None:
        multiply_shared(self._call.sharers, self._call.team, *arguments)

    def _loop_operands(self, stage: Loop, steps: _Steps, rows: Value) -> Operands:
        layout = self._layout
        places = [*stage.reads.values(), *(place for _, place in stage.writes)]
        leaves = [arg for node in stage.nodes for arg in node.args]
        widths = [stage.width, *(node.label for node in leaves if node.op == "size")]

        def vectors(base: Pointer, op: str) -> dict[str, Pointer]:
            return {n.label: base + layout.vector_starts[n.label] for n in leaves + stage.nodes if n.op == op}

        return Operands(
            rows,
            {place: self._pointer(place, steps) for place in places},
            {place.block: self._stride(place) for place in places},
            vectors(self._packed, "vector"),
            vectors(self._vector_gradients, "gather"),
            {width: constant(layout.size(width)) for width in widths},
        )

    def _weight_gradient(self, stage: WeightGradient, steps: _Steps, rows: Value) -> None:
        """gradient[outputs, inputs] += the chunk's gradients, transposed, times its operands."""
        outputs, inputs = self._layout.weight_shapes[stage.weight]
        left = (self._pointer(stage.gradient, steps), 1, self._stride(stage.gradient))
        right = (self._pointer(stage.operand, steps), self._stride(stage.operand), PANEL)
        gradient = self._gradients + self._layout.weight_starts[stage.weight]
        accumulate = (steps.stop != self._walk.steps).to(I64)
        self._multiply(outputs, inputs, rows, *left, *right, gradient, inputs, accumulate)

    def _output(self, stage: Output, steps: _Steps) -> None:
        block, target = (
            self._pointer(stage.place, steps),
            self._target + self._layout.output_starts[stage.index],
        )
        with self._walk.rows(steps.start, steps.stop) as (row, outer_row):
            width = self._layout.size(stage.place.width)
            _copy(block + row * self._stride(stage.place), target + outer_row * self._call.target_row, width)

    def _clear_gradients(self) -> None:
        """The first chunk overwrites a matrix's gradient, unless there is none or the matrix is unused."""
        _fill(self._vector_gradients, self._layout.vector_floats, 0.0)
        written = {stage.weight for stage in self._program.after if isinstance(stage, WeightGradient)}
        matrices = {name for name, weight in self._graph.weights.items() if weight.operand}
        with when((self._walk.steps == 0) | int(matrices != written)):
            _fill(self._gradients, self._layout.weight_floats, 0.0)

    def _write_vector_gradients(self) -> None:
        layout = self._layout
        for name, start in layout.vector_starts.items():
            gradient = self._gradients + layout.weight_starts[name]
            _copy(self._vector_gradients + start, gradient, layout.weight_shapes[name][0])
