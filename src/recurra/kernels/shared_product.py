"""One matrix product split over threads from inside a kernel, for batches too small to split by sequence.

Each thread keeps taking the same columns, so its share of the weights stays in its own cache.
"""

from recurra.kernels.control import branch, local_array
from recurra.kernels.jit import routine
from recurra.kernels.kernel import Part
from recurra.kernels.product import PANEL, multiply
from recurra.kernels.scheduler import run_on_team
from recurra.kernels.values import I64, Floats, Int, Ints, Operand, Pointer, at_least, at_most, select

# With fewer rows than this a product waits on its weights, and takes as long as with this many.
MEMORY_BOUND_ROWS = 4
LEAST_WORK_PER_SHARE = 300_000


@routine
def _multiply_share(words: Ints, index: Int, count: Int) -> None:
    rows, columns, depth, a, a_row, a_step, b, b_step, b_panel, c, c_row, add = (words[n] for n in range(12))
    part, by_rows = Part(index, count), rows > columns
    (first_row, last_row), (first_column, last_column) = part.share(rows), part.share(columns, PANEL)
    top, bottom = select(by_rows, first_row, 0), select(by_rows, last_row, rows)
    left, right = select(by_rows, 0, first_column), select(by_rows, columns, last_column)
    a_share = (Pointer.at(a) + top * a_row, a_row, a_step)
    b_share = (Pointer.at(b) + left // PANEL * b_panel, b_step, b_panel)
    multiply(
        bottom - top, right - left, depth, *a_share, *b_share, Pointer.at(c) + top * c_row + left, c_row, add
    )


@routine
def multiply_shared(
    threads: Int,
    team: Ints,
    rows: Int,
    columns: Int,
    depth: Int,
    a: Floats,
    a_row: Int,
    a_step: Int,
    b: Floats,
    b_step: Int,
    b_panel: Int,
    c: Floats,
    c_row: Int,
    accumulate: Int,
) -> None:
    """`multiply`, on as many of the team's `threads` as it is worth."""
    arguments = (rows, columns, depth, a, a_row, a_step, b, b_step, b_panel, c, c_row, accumulate)
    parts = at_most(threads, at_least(rows, MEMORY_BOUND_ROWS) * columns * depth // LEAST_WORK_PER_SHARE)
    with branch(parts > 1) as (then, otherwise):
        with then:
            words = [
                argument.address if isinstance(argument, Pointer) else argument for argument in arguments
            ]
            record: list[Operand] = [_multiply_share.generated_address(), parts, len(words), *words, 0]
            job = local_array(I64, len(record))
            for position, word in enumerate(record):
                job[position] = word
            run_on_team(job, team)
        with otherwise:
            multiply(*arguments)
