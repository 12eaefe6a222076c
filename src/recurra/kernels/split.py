"""How one call's batch is divided among threads, and the memory that each part then needs."""

import math
from typing import NamedTuple

from recurra.graph.program import Lifetime, Product, Program
from recurra.kernels.layout import Layout
from recurra.kernels.product import round_up
from recurra.kernels.sequences import Sequences
from recurra.kernels.shared_product import LEAST_WORK_PER_SHARE, MEMORY_BOUND_ROWS
from recurra.kernels.threads import get_threads, parts_for

# A product with fewer rows than this waits on its weights, so splitting a batch further gains nothing.
_FEWEST_IN_GROUP = 3
# A unit's gates take about as long as this many multiply-adds for each float that a step keeps.
_GATE_COST = 40


class Split(NamedTuple):
    """Each direction of each group of sequences is one part, and runs its whole time loop undisturbed.

    Either `threads` threads run the parts, or one does and `sharers` threads share each product.
    """

    groups: int
    threads: int
    sharers: int
    # For each part: the rows of the arena of each lifetime, and its floats of scratch memory.
    arena_rows: tuple[int, int, int]
    scratch_floats: int
    saved_floats: int


class Splitter:
    def __init__(self, program: Program, layout: Layout, directions: int) -> None:
        self._directions, self._vector_floats = directions, layout.vector_floats
        self._step_floats, self._chunk_floats, self._saved_floats = (layout.row_floats[n] for n in Lifetime)
        # A chunk should stay in cache, yet have enough rows to pay for streaming the weights in.
        fitting = 48_000 // max(1, self._chunk_floats + self._saved_floats)
        self._chunk_rows = min(256, max(fitting, 96 if layout.weight_floats < 200_000 else 192))
        self._work_per_row = directions * (layout.weight_floats + _GATE_COST * self._step_floats)
        products = [stage for stage in program.step if isinstance(stage, Product)]
        self._largest_product = max((math.prod(layout.product_shape(p)) for p in products), default=0)
        self._latest: tuple[Sequences, int, Split] | None = None

    def split(self, sequences: Sequences, groups: int | None = None) -> Split:
        """`groups` is given where it must be what the forward pass had."""
        available, latest = get_threads(), self._latest
        if (
            latest
            and latest[0] is sequences
            and latest[1] == available
            and groups in (None, latest[2].groups)
        ):
            return latest[2]
        worth = parts_for(max(sequences.steps, MEMORY_BOUND_ROWS * sequences.longest) * self._work_per_row)
        even = worth // math.gcd(worth, self._directions)
        chosen = max(1, min(even, sequences.count // _FEWEST_IN_GROUP))
        threads = min(worth, chosen * self._directions)
        step_work = max(sequences.count, MEMORY_BOUND_ROWS) * self._largest_product
        sharers = min(available, step_work // LEAST_WORK_PER_SHARE)
        # Sharing products makes threads meet at every step, so it must put many more of them to work.
        if sharers >= 2 * threads:
            chosen, threads = 1, 1
        else:
            sharers = 1
        split = self._sized(sequences, groups or chosen, threads, sharers)
        if split.groups == chosen:
            self._latest = sequences, available, split
        return split

    def _sized(self, sequences: Sequences, groups: int, threads: int, sharers: int) -> Split:
        members, steps = sequences.largest_group(groups)
        chunk_rows = min(steps, max(members, self._chunk_rows))
        # A step's states are written ahead of its own rows; an odd count keeps blocks from aliasing in cache.
        saved_rows = (steps + members) | 1
        arenas = members * self._step_floats + chunk_rows * self._chunk_floats
        scratch = round_up(self._vector_floats + arenas + 2 * (sequences.longest + 2), 32)
        saved = groups * self._directions * saved_rows * self._saved_floats
        return Split(groups, threads, sharers, (members, chunk_rows, saved_rows), scratch, saved)
