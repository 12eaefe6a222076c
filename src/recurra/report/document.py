"""Filling in the page's template."""

import string
from collections.abc import Iterator
from typing import NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined
from plotly.offline import get_plotlyjs

from recurra.diagnosis import Diagnosis
from recurra.diagnosis.findings import lacking_for_overfitting
from recurra.diagnosis.subject import Subject
from recurra.report.charts import chart_data, shown_values
from recurra.text.example import Example

_COLOURS = 6  # as in page/report.css
_TEMPLATES = Environment(
    loader=PackageLoader("recurra.report", "page"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


class _Piece(NamedTuple):
    text: str
    label: str | None = None
    score: float | None = None
    colour: int = 0


def render(diagnosis: Diagnosis) -> str:
    subject, shape = diagnosis.subject, diagnosis.subject.layer.architecture
    values, colours = shown_values(shape.graph), dict[str, int]()
    directions = ["forward", "backward"] if shape.bidirectional else ["one way"]
    return _TEMPLATES.get_template("report.html").render(
        subject=subject,
        diagnosis=diagnosis,
        summary=_summary(subject),
        lacking=lacking_for_overfitting(subject.history),
        letters=string.ascii_uppercase,
        pieces=[case.example and list(_pieces(case.example, colours)) for case in subject.cases],
        is_sampled=any(
            len(influence.names) < len(case.results)
            for influence, case in zip(diagnosis.influence, subject.cases, strict=True)
        ),
        values=values,
        first_value="c" if "c" in values else values[0],
        choices=[
            ("Direction", "direction", directions, 0),
            ("Layer", "layer", range(shape.layers), shape.layers - 1),
            ("Units", "order", ["sorted", "by number"], 0),
        ],
        data=chart_data(diagnosis),
        plotly=get_plotlyjs(),
    )


def _summary(subject: Subject) -> list[str]:
    shape, epochs = subject.layer.architecture, len(subject.history.epochs)
    return [
        shape.name,
        f"{shape.layers} layer{'s' * (shape.layers != 1)} of {shape.hidden_size}",
        "both directions" if shape.bidirectional else "from the end" if shape.reverse else "one direction",
        f"{shape.weight_count:,} weights in the recurrent layers",
        *([f"trained for {epochs} epoch{'s' * (epochs != 1)}"] if epochs else []),
    ]


def _pieces(example: Example, colours: dict[str, int]) -> Iterator[_Piece]:
    """The text, cut at its entities or, where the tags mark no spans, at its tokens."""
    spans = [(entity.start, entity.end, entity.label, entity.score) for entity in example.entities] or [
        (start, end, tag, None)
        for (start, end), tag in zip(example.offsets, example.tags or (), strict=False)
        if tag != "O"
    ]
    done = 0
    for start, end, label, score in spans:
        yield _Piece(example.text[done:start])
        yield _Piece(
            example.text[start:end], label, score, colours.setdefault(label, len(colours) % _COLOURS)
        )
        done = end
    yield _Piece(example.text[done:])
