"""The faults that are looked for, each with a setting to try. docs/inspection.md states the thresholds."""

import shlex
from dataclasses import dataclass, replace
from statistics import median, median_low
from typing import Any

import numpy as np

from recurra.diagnosis.probe import Probe
from recurra.diagnosis.subject import Subject
from recurra.nn.gradient_flow import VANISHED, GradientFlow
from recurra.training.history import Epoch, History

_EXPLODED = 1_000
# Healthy runs have spikes too, and clipping absorbs them.
_SPIKE, _CLIPPED_SPIKE = 100, 1_000
_HIGH_RATE = 0.01
_MOSTLY_SHUT = 0.75
_MOSTLY_FLAT = {"tanh": 0.75, "sigmoid": 0.75, "relu": 0.97}
# One epoch's development figures are noisy, so each is the median of this many.
_SMOOTHED = 3
_SCORE_MOVED, _LOSS_GROWN, _LOSS_LEFT = 0.08, 1.5, 0.8
# A model that learns by heart from the start has no development score to lose.
_POOR_SCORE, _LOSS_LEFT_BY_HEART = 0.6, 0.25
# With a development loss this low, the epoch that was kept is good whatever the later ones did.
_SOLVED = 0.1


@dataclass(frozen=True)
class Finding:
    """`kind` is "vanishing", "exploding", "forgetting", "saturated" or "overfitting".

    `settings` are keyword arguments for the model's constructor, a tagger's `flags` say the same to
    `recurra train`, and `note` is whatever else may help.
    """

    kind: str
    title: str
    evidence: str
    settings: dict[str, Any]
    note: str = ""
    flags: str = ""

    @property
    def advice(self) -> str:
        arguments = ", ".join(f"{name}={value!r}" for name, value in self.settings.items())
        command = f" (recurra train {self.flags})" if self.flags else ""
        return f"Try {arguments}{command}. {self.note}".strip()

    def __str__(self) -> str:
        return f"{self.title}. {self.evidence} {self.advice}"


def find_faults(subject: Subject, flows: list[list[GradientFlow]], reach: list[int]) -> list[Finding]:
    """`flows` holds each case's by direction, and `reach` each case's furthest."""
    probe = Probe(subject.layer, [case.x for case in subject.cases])
    found = [
        _vanishing(subject, reach),
        _exploding(subject, flows) or _spiking(subject),
        _forgetting(subject, probe),
        _saturated(subject, probe),
        _overfitting(subject),
    ]
    if subject.kind == "tagger":
        return [replace(finding, flags=_flags(finding.settings)) for finding in found if finding]
    return [finding for finding in found if finding]


def _flags(settings: dict[str, Any]) -> str:
    words = []
    for name, value in settings.items():
        if name == "cell_options":
            for option, given in (value or {}).items():
                words += ["--cell-option", f"{option}={given}"]
        else:
            words += ["--" + name.replace("_", "-"), str(value)]
    return shlex.join(words)


def _bias_options(subject: Subject) -> dict[str, Any]:
    """The cell's options as they are set; none where its biases, which the options would start, are off."""
    shape = subject.layer.architecture
    options = {**shape.cell.options, **shape.keywords}
    return options if options.get("bias", True) else {}


def _vanishing(subject: Subject, reaches: list[int]) -> Finding | None:
    measured = [
        (reach, min(len(case.x), subject.span))
        for case, reach in zip(subject.cases, reaches, strict=True)
        if len(case.x) > 4
    ]
    short = [(reach, span) for reach, span in measured if 4 * reach < span]
    if 2 * len(short) <= len(measured):
        return None
    reach, span = median_low(reach for reach, _ in short), max(span for _, span in short)
    options = _bias_options(subject)
    if "chrono" in options:
        settings = subject.with_options(chrono=max(span, 4 * (options["chrono"] or 0)))
    else:
        settings = subject.with_cell("lstm", chrono=span)
    return Finding(
        "vanishing",
        f"Gradients vanish after {reach} {subject.step}{'s' * (reach != 1)}",
        f"Inputs further from an output get under {VANISHED:g} of the largest gradient, so the model can "
        f"hardly learn anything that spans {span} {subject.step}s.",
        settings,
        "That starts the gates with long memories. If only the nearest steps matter, change nothing.",
    )


def _growth(flow: GradientFlow) -> float:
    """How many times larger than at the output the states' gradient gets."""
    sizes = sum(each.sum(axis=0)[0] for each in flow.state.values()) + np.zeros(flow.x.shape[1])
    return float(sizes.max()) / max(1.0, min(float(sizes[flow.steps[0]]), _EXPLODED))


def _exploding(subject: Subject, flows: list[list[GradientFlow]]) -> Finding | None:
    growth = max(_growth(flow) for directions in flows for flow in directions)
    if growth <= _EXPLODED:
        return None
    amount = f"{growth:.2g} times" if np.isfinite(growth) else "past what float32 can hold"
    return _tamed(subject, f"On its way back through the sequence, the gradient grows {amount}.")


def _spiking(subject: Subject) -> Finding | None:
    epochs = subject.history.epochs
    if subject.history.ended == "diverged":
        return _tamed(subject, "Training stopped because the loss or the gradient was no longer finite.")
    if not epochs:
        return None
    # Once the loss is near zero, so is the usual gradient, and any one hard example would be a spike.
    usual = max(median(epoch.gradient_norm for epoch in epochs), 1.0)
    largest, number = max((epoch.gradient_norm_max, n) for n, epoch in enumerate(epochs, 1))
    if largest <= usual * (_CLIPPED_SPIKE if subject.history.settings.get("clip") else _SPIKE):
        return None
    return _tamed(subject, f"In epoch {number} the gradient's norm leapt to {largest:.3g}.")


def _tamed(subject: Subject, evidence: str) -> Finding:
    if subject.settings is None:
        settings = subject.with_cell("lstm" if subject.layer.architecture.name == "gru" else "gru")
        note = "Train it with clipping, as AdamW(layer, clip=1.0) does."
    else:
        settings, note = _lower_rate(subject), ""
        if subject.history.settings.get("clip") is None:
            settings["clip"] = 1.0
    return Finding("exploding", "Gradients explode", evidence, settings, note)


def _lower_rate(subject: Subject) -> dict[str, Any]:
    lower = (subject.history.settings.get("lr") or _HIGH_RATE) / 5
    return {"lr": float(f"{min(lower, _HIGH_RATE):.1g}")}


def _in_layer(subject: Subject, layer: int) -> str:
    return f" in layer {layer}" if subject.layer.layers > 1 else ""


def _forgetting(subject: Subject, probe: Probe) -> Finding | None:
    layers = range(subject.layer.layers)
    shares = [(probe.share_shut(state, layer), layer, state) for state in probe.gates for layer in layers]
    share, layer, state = max(shares, default=(0.0, 0, ""))
    if share <= _MOSTLY_SHUT:
        return None
    note, options = "", _bias_options(subject)
    if "forget_bias" in options and not options.get("chrono"):
        settings = subject.with_options(forget_bias=max(options["forget_bias"] + 2, 1.0))
    elif "chrono" in options:
        settings = subject.with_options(chrono=max(20, 4 * (options["chrono"] or 0)))
    else:
        settings = subject.with_cell("lstm")
        if opening := probe.opening_bias(state):
            note = (
                f"Or, in the cell's function, start {opening[0]!r} at {opening[1]:g}, which opens the gate."
            )
    return Finding(
        "forgetting",
        "Forget gates are mostly shut",
        f"{share:.0%} of the time, a unit{_in_layer(subject, layer)} keeps under a tenth of its state "
        f"{state} from one {subject.step} to the next.",
        settings,
        note,
    )


def _saturated(subject: Subject, probe: Probe) -> Finding | None:
    flat = [
        (share, layer, activation)
        for layer in range(subject.layer.layers)
        for activation, share in probe.shares_flat(layer)
        if share > _MOSTLY_FLAT[activation]
    ]
    if not flat:
        return None
    share, layer, activation = max(flat)
    if subject.settings is None:
        normalised = subject.layer.architecture.name == "lstm-layernorm"
        settings = subject.with_cell("gru" if normalised else "lstm-layernorm")
        note = "First check that the inputs are scaled to about 1."
    else:
        settings, note = (
            _lower_rate(subject),
            "First check that these inputs are like those it was trained on.",
        )
    return Finding(
        "saturated",
        "Units are saturated",
        f"{share:.0%} of the values of a {activation}{_in_layer(subject, layer)} lie where it is flat, "
        "so they pass almost no gradient.",
        settings,
        note,
    )


def _medians(values: list[float], window: int) -> dict[int, float]:
    """The median of each run of `window` epochs, by the number of the epoch in its middle."""
    starts = range(len(values) - window + 1)
    return {start + window // 2 + 1: median(values[start : start + window]) for start in starts}


def _parting(epochs: list[Epoch]) -> str | None:
    """How the development figures parted from the training loss, if they did."""
    training = _medians([epoch.loss for epoch in epochs], _SMOOTHED)
    losses = _medians([epoch.dev_loss or 0.0 for epoch in epochs], _SMOOTHED)
    every_score = [epoch.dev_score or 0.0 for epoch in epochs]
    # A score on a few dozen sentences also wanders for many epochs at a time.
    scores = _medians(every_score, max(_SMOOTHED, len(epochs) // 5))
    first, last, last_score = min(training), max(training), scores[max(scores)]
    best, lowest = max(scores, key=scores.__getitem__), min(losses, key=losses.__getitem__)

    if scores[best] - last_score > _SCORE_MOVED:
        turn, left = best, _LOSS_LEFT
        change = f"score fell from {scores[best]:.3g} to {last_score:.3g}"
    elif losses[lowest] > _SOLVED and losses[last] > max(_LOSS_GROWN * losses[lowest], losses[first]):
        turn, left = lowest, _LOSS_LEFT
        change = f"loss rose from {losses[lowest]:.3g} to {losses[last]:.3g}"
    elif scores[best] < min(_POOR_SCORE, every_score[0] + _SCORE_MOVED):
        turn, left = first, _LOSS_LEFT_BY_HEART
        change = f"score got no higher than {max(every_score):.3g}"
    else:
        return None
    if training[last] > left * training[turn]:
        return None
    return (
        f"After epoch {turn} the training loss fell from {training[turn]:.3g} to {training[last]:.3g}, "
        f"while the development {change}."
    )


def lacking_for_overfitting(history: History) -> str | None:
    """What a history lacks for overfitting to be judged from it."""
    if any(epoch.dev_score is None for epoch in history.epochs):
        return "development data"
    return f"{_SMOOTHED + 1} epochs" if len(history.epochs) <= _SMOOTHED else None


def _overfitting(subject: Subject) -> Finding | None:
    if subject.settings is None or lacking_for_overfitting(subject.history):
        return None
    if not (evidence := _parting(subject.history.epochs)):
        return None
    dropout = subject.settings["dropout"]
    return Finding(
        "overfitting",
        "The model overfits",
        evidence,
        {
            "dropout": round(dropout + (1 - dropout) / 4, 2),
            "hidden_size": (subject.layer.hidden_size + 1) // 2,
        },
        "More data, or cleaner labels, would help most.",
    )
