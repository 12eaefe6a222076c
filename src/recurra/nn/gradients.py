"""What a layer's `backward` gives the optimiser."""

from typing import NamedTuple

from recurra.kernels.memory import Array, IntArray
from recurra.nn.parameter import Parameter


class RowGradient(NamedTuple):
    """The gradient of a table [rows, width] of which a batch touched few rows. Rows may repeat, and add up.

    Entry i adds `values[i]` to row `rows[i]`. With `sources` it adds `values[sources[i]]` instead, so that
    the members of a bag can share one row of `values`.
    """

    rows: IntArray
    values: Array
    sources: IntArray | None = None


ParameterGradients = dict[Parameter, Array | RowGradient]
