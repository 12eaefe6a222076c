"""The one matrix product that serves every cell and layer, and the packing of its right-hand side.

A packed matrix is stored as panels of `PANEL` columns, each holding all its rows one after another, so that
a register tile reads consecutive memory. Rows and columns are padded with zeros to whole vectors.
"""

from typing import TypeVar

from recurra.kernels.control import Variable, branch, loop, when
from recurra.kernels.jit import call, define, routine
from recurra.kernels.target import LANES, TARGET
from recurra.kernels.values import (
    Floats,
    Int,
    Pointer,
    Value,
    at_most,
    builder,
    first_lanes,
    select,
    splat,
)

PANEL = TARGET.panel
# The sum is cut into runs of at most this length, so that a panel's share stays in cache for all row tiles.
_DEPTH = 512


Count = TypeVar("Count", int, Value)


def round_up(count: Count, multiple: int = LANES) -> Count:
    return (count + (multiple - 1)) & -multiple


def packed_floats(rows: Count, columns: Count) -> Count:
    return round_up(rows) * round_up(columns, PANEL)


def _emit_tiles(height: int, vectors: int) -> str:
    """Define the function that computes a column of `tiles` register tiles of this shape."""
    name = f"tiles_{height}x{vectors}"
    parameters = [Int, Int, Int, Floats, Int, Int, Floats, Int, Floats, Int, Int]
    with define(builder().module, name, parameters, local=True) as arguments:
        tiles, columns, depth, a, a_row, a_step, b, b_step, c, c_row, accumulate = arguments
        last_lanes = columns - (vectors - 1) * LANES
        with loop(tiles) as tile:
            top = tile * height
            sums = [[Variable(splat(0.0)) for _ in range(vectors)] for _ in range(height)]
            with loop(depth) as k:
                left = a + top * a_row + k * a_step
                _add_outer_product(sums, [left + r * a_row for r in range(height)], b + k * b_step)
            rows = [c + (top + r) * c_row for r in range(height)]
            with branch(last_lanes == LANES) as (then, otherwise):
                with then:
                    _write_tile(sums, rows, accumulate, None)
                with otherwise:
                    _write_tile(sums, rows, accumulate, first_lanes(last_lanes))
    return name


def _add_outer_product(sums: list[list[Variable]], left: list[Pointer], right: Pointer) -> None:
    # The shorter side is loaded first and held; only then does the longer one fit in the registers left.
    if len(left) < len(sums[0]):
        scalars = [splat(pointer[0]) for pointer in left]
        for v in range(len(sums[0])):
            vector = (right + v * LANES).load()
            for row, scalar in zip(sums, scalars, strict=True):
                row[v].value += scalar * vector
    else:
        vectors = [(right + v * LANES).load() for v in range(len(sums[0]))]
        for row, pointer in zip(sums, left, strict=True):
            scalar = splat(pointer[0])
            for total, vector in zip(row, vectors, strict=True):
                total.value += scalar * vector


def _write_tile(
    sums: list[list[Variable]], rows: list[Pointer], accumulate: Value, last: Value | None
) -> None:
    places = [
        (total, row + v * LANES, last if v == len(totals) - 1 else None)
        for totals, row in zip(sums, rows, strict=True)
        for v, total in enumerate(totals)
    ]
    with when(accumulate != 0):
        for total, place, mask in places:
            total.value += place.load(mask)
    for total, place, mask in places:
        place.store(total.value, mask)


@routine
def multiply(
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
    """c[rows, columns] = a[rows, depth] @ b[depth, columns], or += with `accumulate`. `depth` is positive.

    a[r, k] is at `r * a_row + k * a_step`. b[k, n] is at `k * b_step + n // PANEL * b_panel + n % PANEL`,
    and its rows must be readable up to a whole vector.
    """
    with when(rows > 0), loop(0, depth, _DEPTH) as k, loop(0, columns, PANEL) as column:
        width = at_most(columns - column, PANEL)
        panel = b + k * b_step + column // PANEL * b_panel
        run, add = at_most(depth - k, _DEPTH), accumulate | k
        for vectors, tallest in enumerate(TARGET.tile_rows, start=1):
            names = [_emit_tiles(height, vectors) for height in range(1, tallest + 1)]
            with when(round_up(width) == vectors * LANES):
                # Tiles of nearly equal height, since a last tile of one row would run at a fraction of peak.
                tiles = (rows + (tallest - 1)) // tallest
                short, taller = rows // tiles, rows % tiles
                with loop(select(taller > 0, 0, 1), 2) as is_short:
                    height = short + 1 - is_short
                    count = select(is_short == 1, tiles - taller, taller)
                    top = is_short * taller * (short + 1)
                    left, out = a + top * a_row + k * a_step, c + top * c_row + column
                    for tile_height, name in enumerate(names, start=1):
                        with when(height == tile_height):
                            call(name, count, width, run, left, a_row, a_step, panel, b_step, out, c_row, add)


def _transposed(block: list[Value]) -> list[Value]:
    """Interleaving the two halves log2(LANES) times transposes a square block."""
    half = LANES // 2
    zips = [[start + n // 2 + n % 2 * LANES for n in range(LANES)] for start in (0, half)]
    for _ in range(LANES.bit_length() - 1):
        block = [block[r].shuffle(block[r + half], picks) for r in range(half) for picks in zips]
    return block


@routine
def pack(
    source: Floats,
    stride: Int,
    rows: Int,
    columns: Int,
    transpose: Int,
    packed: Floats,
    packed_rows: Int,
    top: Int,
    left: Int,
) -> None:
    """Write source[rows, columns], or its transpose, into a packed matrix with its corner at (top, left).

    The corner lies on whole vectors.
    """

    def write(block: list[Value], row: Value, column: Value) -> None:
        corner = packed + (column // PANEL * round_up(packed_rows) + row) * PANEL + column % PANEL
        for r, vector in enumerate(block):
            (corner + r * PANEL).store(vector)

    def move(block: list[Value], row: Value, column: Value) -> None:
        with branch(transpose != 0) as (then, otherwise):
            with then:
                write(_transposed(block), top + column, left + row)
            with otherwise:
                write(block, top + row, left + column)

    with loop(0, rows, LANES) as row, loop(0, columns, LANES) as column:
        starts = [source + (row + r) * stride + column for r in range(LANES)]
        with branch((row + LANES <= rows) & (column + LANES <= columns)) as (then, otherwise):
            with then:
                move([start.load() for start in starts], row, column)
            with otherwise:
                masks = [first_lanes(select(row + r < rows, columns - column, 0)) for r in range(LANES)]
                move([start.load(mask) for start, mask in zip(starts, masks, strict=True)], row, column)
