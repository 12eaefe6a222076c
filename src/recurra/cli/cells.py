"""`recurra cells`."""

import math
from collections import defaultdict
from typing import Annotated

from typer import Argument, Option


def cells(
    names: Annotated[
        list[str] | None,
        Argument(help="Names, or file.py:name. [default: every built-in cell]"),
    ] = None,
    input_size: Annotated[int, Option("--input-size", "--input", metavar="N", min=1)] = 100,
    hidden_size: Annotated[int, Option("--hidden-size", "--hidden", metavar="N", min=1)] = 128,
    outputs: Annotated[int, Option(metavar="N", min=1, help="The width of Jordan's output.")] = 10,
) -> None:
    """List the recurrent cells, with the parameters of one layer in one direction."""
    from recurra.cells import BUILT_IN, name_of, resolve
    from recurra.cli.display import show_table
    from recurra.graph.graph import size_of
    from recurra.graph.node import HIDDEN, INPUT

    sizes = defaultdict(lambda: hidden_size, {INPUT: input_size, HIDDEN: hidden_size, "outputs": outputs})
    rows = []
    for cell in map(resolve, names or BUILT_IN):
        weights = cell.graph().weights.values()
        count = sum(math.prod(size_of(width, sizes) for width in weight.shape) for weight in weights)
        about = (cell.__doc__ or "").strip().partition("\n")[0]
        rows.append([name_of(cell), ", ".join(cell.state_widths), about, f"{count:,}"])
    show_table(
        ["cell", "states", f"with {input_size} inputs and {hidden_size} units", "parameters"], rows, names=3
    )
