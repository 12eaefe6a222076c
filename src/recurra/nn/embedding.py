"""A learned vector for each feature; an item's input is the sum over its features."""

from collections.abc import Callable

import numpy as np

from recurra.kernels.memory import Array
from recurra.kernels.ops.embedding import Ids, sum_rows
from recurra.nn.gradients import ParameterGradients, RowGradient
from recurra.nn.parameter import Parameter


class Embedding:
    """`table` is [entries, width]."""

    def __init__(self, table: Array) -> None:
        self.table = Parameter(np.require(table, np.float32, ["C", "W"]))

    def __call__(self, ids: Ids) -> Array:
        """ids [rows, features] -> [rows, width]."""
        return sum_rows(self.table.value, ids)

    def forward(self, ids: Ids, fixed: int = 0) -> tuple[Array, Callable[[Array], ParameterGradients]]:
        """`backward(dy)` gives the gradient of the rows used. The last `fixed` features get none."""

        def backward(dy: Array) -> ParameterGradients:
            learned = ids[:, : ids.shape[1] - fixed]
            sources = np.arange(len(ids)).repeat(learned.shape[1])
            return {self.table: RowGradient(learned.astype(np.int64).ravel(), dy, sources)}

        return self(ids), backward
