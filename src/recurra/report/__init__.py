"""One self-contained page that shows the inside of a model. Needs the `report` extra."""

import html
from typing import Any

from recurra.diagnosis import Diagnosis
from recurra.diagnosis.models import subject_of
from recurra.errors import InputError, MissingExtraError
from recurra.estimators.atomic import FilePath, write_atomically
from recurra.limits import MAX_REPORT_INPUTS, MAX_REPORT_STEPS

__all__ = ["Report", "inspect"]


class Report:
    """The page as `html`, and the `diagnosis` that it shows. A notebook displays it."""

    def __init__(self, diagnosis: Diagnosis, page: str) -> None:
        self.diagnosis, self.findings, self.html = diagnosis, diagnosis.findings, page

    def save(self, path: FilePath) -> None:
        write_atomically(path, self.html.encode())

    def __repr__(self) -> str:
        return f"Report: {self.diagnosis}"

    def _repr_html_(self) -> str:
        """In a frame of its own, the page neither restyles the notebook nor has any access to it."""
        return (
            '<iframe title="Recurra report" sandbox="allow-scripts allow-downloads" '
            f'style="width: 100%; height: 860px; border: 0" srcdoc="{html.escape(self.html)}"></iframe>'
        )


def inspect(model: Any, *inputs: Any) -> Report:
    """Look inside a tagger on texts, or a numeric estimator or a layer on [time, features] arrays.

    recurra.inspect(tagger, "arrive Taipei", "leave Taipei").save("report.html")
    """
    try:
        from recurra.report.document import render
    except ModuleNotFoundError as error:
        raise MissingExtraError.of("report", "the report") from error
    subject = subject_of(model, inputs)
    steps = sum(len(case.x) for case in subject.cases)
    if len(subject.cases) > MAX_REPORT_INPUTS or steps > MAX_REPORT_STEPS:
        raise InputError(
            f"a report shows at most {MAX_REPORT_INPUTS} inputs and {MAX_REPORT_STEPS:,} {subject.step}s "
            f"in all, not {len(subject.cases):,} and {steps:,}; recurra.diagnose has no such limit"
        )
    diagnosis = Diagnosis(subject)
    # A lone surrogate, as from a command line in another encoding, cannot be written as UTF-8.
    return Report(diagnosis, render(diagnosis).encode(errors="backslashreplace").decode())
