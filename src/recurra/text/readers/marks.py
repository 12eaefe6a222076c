"""Entities marked inside the text, as Rasa does (`[Oslo](city)`) or as MASSIVE does (`[city : Oslo]`)."""

import json
import re

from recurra.errors import DataError
from recurra.text.readers.source import Source
from recurra.text.schemes import Span

_RASA_MARK = re.compile(r"\[([^\[\]]++)\](?:\((?!https?:)([^()]++)\)|(\{[^{}]*+\})|(\[\s*+\{[^\[\]]*+\]))")
_COLON_MARK = re.compile(r"\[\s*+([^\s\[\]:]++)\s++:\s++([^\[\]]++)\]")
_MARK = re.compile(f"{_RASA_MARK.pattern}|{_COLON_MARK.pattern}")
_BROKEN_MARK = re.compile(r"\] ?[({](?!https?:)|\[ *+\w++ *+:")


def has_marks(marked: str) -> bool:
    return "[" in marked and _MARK.search(marked) is not None


def add_marked(source: Source, line: int, marked: str, intent: str | None) -> None:
    try:
        text, spans = _parse(marked)
    except DataError as error:
        raise source.error(line, error) from None
    if _BROKEN_MARK.search(text) or text.count("[") != text.count("]"):
        source.note(line, "brackets that make no whole mark kept as text")
    source.add_text(line, text, spans, intent)


def _parse(marked: str) -> tuple[str, list[Span]]:
    """The text without its marks, and the (start, end, label) of each in that text."""
    parts, spans = [], []
    length = done = 0
    for match in _MARK.finditer(marked):
        value, name, one, several, colon_label, colon_value = match.groups()
        if colon_label:
            value, labels = colon_value.rstrip(), [colon_label]
        elif name:
            labels = [name.partition(":")[0].strip()]  # what follows a colon is a synonym
        else:
            labels = _json_labels(one or several)
        before = marked[done : match.start()]
        parts += [before, value]
        start = length + len(before)
        length, done = start + len(value), match.end()
        spans += [(start, length, label) for label in labels]
    return "".join(parts) + marked[done:], spans


def _json_labels(source: str) -> list[str]:
    """A role is part of the label: a city to leave and a city to reach are different things to find."""
    try:
        marks = json.loads(source)
        return [
            mark["entity"] + (f".{mark['role']}" if mark.get("role") else "")
            for mark in (marks if isinstance(marks, list) else [marks])
        ]
    except (ValueError, LookupError, TypeError, AttributeError):
        raise DataError(f'the mark {source[:80]!r} is not JSON with an "entity"') from None
