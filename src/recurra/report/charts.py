"""The numbers behind the page's charts, as the JSON that page/report.js reads."""

import base64
from difflib import SequenceMatcher
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from recurra.diagnosis import Diagnosis, Influence
from recurra.diagnosis.probe import forget_gate
from recurra.diagnosis.subject import Case, Subject
from recurra.graph.graph import Graph
from recurra.kernels.memory import Array
from recurra.nn.gradient_flow import VANISHED, GradientFlow
from recurra.text.example import Example
from recurra.training.history import History

# About 21 MB of page. Past it, the heat maps keep the units that vary most.
_MOST_VALUES = 4_000_000
_MOST_FEATURES = 8
# Longer inputs are drawn one above another.
_LONG = 40


def shown_values(graph: Graph) -> list[str]:
    """The names that the cell returns, less "out" where it only repeats a state."""
    repeats = any(state.next is graph.output for state in graph.states)
    return [name for name in graph.shown if name != "out" or not repeats]


def chart_data(diagnosis: Diagnosis) -> dict[str, Any]:
    subject = diagnosis.subject
    graph, best = subject.layer.architecture.graph, subject.history.best
    per_input = zip(subject.cases, diagnosis.influence, diagnosis.flows, strict=True)
    return {
        "step": subject.step,
        "long": max(len(case.x) for case in subject.cases) > _LONG,
        "vanished": VANISHED,
        "inputs": [_input(subject, *each) for each in per_input],
        "meanings": [_meaning(graph, name) for name in shown_values(graph)],
        "maps": _maps(subject),
        "pairs": _pairs(*subject.cases) if len(subject.cases) == 2 else None,
        "curves": _curves(subject.history),
        # Without development data the last epoch is kept, which says nothing for it.
        "best_epoch": subject.history.best_epoch if best and best.dev_score is not None else 0,
    }


def _encoded(values: ArrayLike) -> str:
    with np.errstate(over="ignore"):
        return base64.b64encode(np.ascontiguousarray(values, "<f4").tobytes()).decode()


def _meaning(graph: Graph, name: str) -> str:
    node = graph.shown[name]
    if any(state.name == name for state in graph.states):
        also = ", and its output" if node is graph.output else ""
        return f"{name} is memory that the cell carries to the next step{also}."
    if node is graph.output:
        return f"{name} is the cell's output."
    for state in graph.states:
        if node is forget_gate(graph, state):
            return f"{name} is the forget gate: 1 keeps the memory {state.name}, and 0 clears it."
    if node.op == "sigmoid":
        return f"{name} is a gate: 1 is open, and 0 is shut."
    return f"{name} is a value inside the cell."


def _input(subject: Subject, case: Case, influence: Influence, flows: list[GradientFlow]) -> dict[str, Any]:
    return {
        "steps": len(case.x),
        "words": case.example.tokens if case.example else None,
        "features": None if isinstance(case.given, Example) else _encoded(case.given.T[:_MOST_FEATURES]),
        "influence": _influence(influence),
        "flows": [_flow(subject, flow, direction) for direction, flow in enumerate(flows)],
    }


def _influence(influence: Influence) -> dict[str, Any]:
    # Over many steps, only a logarithmic scale shows more than the hairline around each result's own step.
    is_sparse = influence.values.shape[1] > 2 * _LONG and any(step is not None for step in influence.steps)
    return {
        "names": influence.names,
        "values": _encoded(influence.shares),
        "signed": influence.signed,
        "decades": (3 if influence.signed else 4) * is_sparse,
    }


def _flow(subject: Subject, flow: GradientFlow, direction: int) -> dict[str, Any]:
    shape, reach, furthest = subject.layer.architecture, int(flow.reach()[0]), flow.x.shape[1] - 1
    way = "ahead" if direction or shape.reverse else "back"
    extent = "all the way" if reach == furthest else f"of {furthest}"
    slots = range(direction, shape.slots, shape.directions)
    return {
        "caption": f"Sees {reach} {subject.step}{'s' * (reach != 1)} {way}, {extent}",
        "x": _encoded(flow.by_distance()),
        "states": [
            [(f"state {name}", _encoded(flow.by_distance(sizes[slot]))) for name, sizes in flow.state.items()]
            for slot in slots
        ],
    }


def _maps(subject: Subject) -> list[list[list[dict[str, Any]]]]:
    """By layer, direction and value."""
    shape = subject.layer.architecture
    names, steps = shown_values(shape.graph), sum(len(case.x) for case in subject.cases)
    most_units = max(1, _MOST_VALUES // (steps * shape.slots * len(names)))
    traces = [subject.layer.trace(case.x[None]) for case in subject.cases]
    return [
        [
            [_map([trace.of(name, layer, direction)[0] for trace in traces], most_units) for name in names]
            for direction in range(shape.directions)
        ]
        for layer in range(shape.layers)
    ]


def _map(values: list[Array], most_units: int) -> dict[str, Any]:
    """`values` has [time, width] for each input."""
    width = values[0].shape[1]
    units = np.arange(width)
    if width > most_units:
        spread = np.nan_to_num(np.concatenate(values)).std(axis=0, dtype=np.float64)
        units = np.sort(np.argsort(-spread, kind="stable")[:most_units])
    return {"width": width, "units": units.tolist(), "values": [_encoded(each.T[units]) for each in values]}


def _pairs(first: Case, second: Case) -> list[tuple[int, int]]:
    """The steps to compare: equal words, and those that stand in each other's place."""
    if not (first.example and second.example) or len(first.x) == len(second.x):
        return [(step, step) for step in range(min(len(first.x), len(second.x)))]
    runs = SequenceMatcher(a=first.example.tokens, b=second.example.tokens).get_opcodes()
    return [
        pair for _, a, a_end, b, b_end in runs for pair in zip(range(a, a_end), range(b, b_end), strict=False)
    ]


def _curves(history: History) -> list[dict[str, Any]]:
    charts: list[tuple[str, dict[str, str], dict[str, Any]]] = [
        ("Loss", {"training": "loss", "development": "dev_loss"}, {"rangemode": "tozero"}),
        ("Score", {"development": "dev_score"}, {}),
        (
            "Gradient norm, before clipping",
            {"mean": "gradient_norm", "largest": "gradient_norm_max"},
            {"type": "log", "minorloglabels": "complete"},
        ),
        (
            "Steps clipped",
            {"share": "clipped"},
            {"range": [-0.03, 1.03], "tickformat": ".0%", "hoverformat": ".0%"},
        ),
    ]
    curves = []
    for title, fields, axis in charts:
        series = [
            (name, [getattr(epoch, field) for epoch in history.epochs]) for name, field in fields.items()
        ]
        if known := [(name, values) for name, values in series if any(v is not None for v in values)]:
            curves.append({"title": title, "series": known, "axis": axis})
    return curves
