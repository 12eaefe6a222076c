"""A model and some inputs, in the one form that the diagnosis and the report read."""

import sys
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from recurra.kernels.memory import Array
from recurra.nn.recurrent import Recurrent
from recurra.text.example import Example
from recurra.training.history import History


class Result(NamedTuple):
    """One thing that the model says, with its gradient `dy` at the recurrent layer's output.

    `dy` is [output] at `step`, or [time, output] where `step` is None. Where a sequence has too many results
    to follow them all, the `notable` ones are followed.
    """

    name: str
    step: int | None
    dy: Array
    notable: bool = False


@dataclass(frozen=True)
class Case:
    """One input: the tagged text or the array `given`, and `x` [time, width], as the layer reads it."""

    title: str
    x: Array
    given: Example | Array
    results: list[Result]
    prediction: str | None = None

    @property
    def example(self) -> Example | None:
        return self.given if isinstance(self.given, Example) else None


@dataclass(frozen=True)
class Subject:
    """`settings` are an estimator's, and None for a bare layer.

    `span` is how many steps the layer must see across: by default, the whole of every sequence.
    """

    kind: str
    layer: Recurrent
    cases: list[Case]
    settings: dict[str, Any] | None = None
    history: History = field(default_factory=History)
    span: int = sys.maxsize
    # What a step and a result are called.
    step: str = "step"
    result: str = "output"

    def with_options(self, **options: Any) -> dict[str, Any]:
        """The arguments of the model's constructor that change these options of its cell."""
        if self.settings is None:
            return options
        return {"cell_options": {**(self.settings["cell_options"] or {}), **options}}

    def with_cell(self, name: str, **options: Any) -> dict[str, Any]:
        """The arguments that replace its cell, and with it the cell's options."""
        if self.settings is None:
            return {"cell": name, **options}
        changes_options = options or self.settings["cell_options"]
        return {"cell": name} | ({"cell_options": options or None} if changes_options else {})
