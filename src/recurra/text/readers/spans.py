"""Spans of characters as annotation tools write them, checked against the text."""

from collections.abc import Callable
from typing import Any

from recurra.errors import DataError
from recurra.text.readers.source import is_number
from recurra.text.schemes import Span

_START, _END = ("start", "start_offset", "begin"), ("end", "end_offset")
_LABEL = ("label", "labels", "entity", "type", "tag", "entity_group")


def read_spans(text: str, items: list[Any], note: Callable[[str], None]) -> list[Span]:
    """Spans in code points, from lists of start, end and label, or from objects with such keys."""
    quoted = []
    for item in items:
        if isinstance(item, dict) and item.get("answer") in ("reject", "ignore"):  # Prodigy
            note("rejected or ignored span left out")
        else:
            quoted += _spans_of(item)
    spans = [span for span, _ in quoted]
    if spans and not text.isascii() and max(text) > "\uffff":
        # Tools that run in a browser count an emoji as two characters.
        converted = _from_utf16(text, spans)
        if converted and converted != spans:
            quotes = [quote for _, quote in quoted]
            if _misfits(text, converted, quotes) < _misfits(text, spans, quotes):
                note("offsets read as UTF-16 units, in which an emoji counts twice")
                spans = converted
    for (start, end, _), (_, quote) in zip(spans, quoted, strict=True):
        if quote is not None and _differs(text[start:end], quote):
            raise DataError(
                f"the span {start}..{end} says {quote[:60]!r}, but the text there is {text[start:end][:60]!r}"
            )
    return spans


def _spans_of(item: Any) -> list[tuple[Span, str | None]]:
    """An item's span for each of its labels, with the text that it quotes."""
    start = end = labels = quote = None
    if isinstance(item, dict):
        start, end, labels = (
            next((item[key] for key in keys if key in item), None) for keys in (_START, _END, _LABEL)
        )
        if item.get("role") and isinstance(labels, str):
            labels = f"{labels}.{item['role']}"
        quote = item["text"] if isinstance(item.get("text"), str) else None
    elif isinstance(item, list) and len(item) >= 3:
        start, end, labels = item[:3]
    labels = labels if isinstance(labels, list) else [labels]
    edges = [str(edge).removesuffix(".0") for edge in (start, end)]
    if not (all(map(is_number, edges)) and labels and all(isinstance(label, str | int) for label in labels)):
        raise DataError(f"a span needs a start, an end and a label, but one is {str(item)[:80]}")
    return [((int(edges[0]), int(edges[1]), str(label).strip()), quote) for label in labels]


def _from_utf16(text: str, spans: list[Span]) -> list[Span] | None:
    places, unit = {0: 0}, 0
    for index, character in enumerate(text, 1):
        unit += 2 if character > "\uffff" else 1
        places[unit] = index
    if all(start in places and end in places for start, end, _ in spans):
        return [(places[start], places[end], label) for start, end, label in spans]
    return None


def _differs(found: str, quote: str) -> bool:
    """Label Studio trims its quotes, and writes a line break in one as a backslash and an n."""
    return found != quote and found.replace("\\n", " ").split() != quote.replace("\\n", " ").split()


def _misfits(text: str, spans: list[Span], quotes: list[str | None]) -> int:
    """How many spans differ from their quote or, having none, do not start and end as words do."""

    def in_word(edge: int) -> bool:
        pair = text[max(edge - 1, 0) : edge + 1]
        return len(pair) == 2 and pair.isalnum() and pair < "\u2e80"

    return sum(
        text[start:end] != quote
        if quote is not None
        else end > len(text) or in_word(start) or in_word(end) or text[start:end] != text[start:end].strip()
        for (start, end, _), quote in zip(spans, quotes, strict=True)
    )
