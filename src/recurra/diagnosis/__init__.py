"""Why a model says what it says, and why it may fail to learn. Needs no optional dependency."""

import functools
from typing import Any

from recurra.diagnosis.findings import Finding, find_faults
from recurra.diagnosis.influence import Influence, flows, influence
from recurra.diagnosis.models import subject_of
from recurra.diagnosis.subject import Subject

__all__ = ["Diagnosis", "Finding", "Influence", "diagnose"]


class Diagnosis:
    """`findings` lists the faults found. `reach`, `flows` and `influence` have an entry for each input."""

    def __init__(self, subject: Subject) -> None:
        self.subject = subject
        self.flows = [flows(subject.layer, case) for case in subject.cases]
        self.reach = [max(int(flow.reach()[0]) for flow in directions) for directions in self.flows]
        self.findings = find_faults(subject, self.flows, self.reach)

    @functools.cached_property
    def influence(self) -> list[Influence]:
        return [influence(self.subject, case) for case in self.subject.cases]

    def __repr__(self) -> str:
        return "\n".join(map(str, self.findings)) or "No fault found."


def diagnose(model: Any, *inputs: Any) -> Diagnosis:
    """Measure a tagger on texts, or a numeric estimator or a layer on [time, features] arrays."""
    return Diagnosis(subject_of(model, inputs))
