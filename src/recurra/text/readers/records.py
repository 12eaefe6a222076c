"""A sentence as a record, from JSON or from a row of a table: ours, and those of annotation tools."""

from collections.abc import Sequence
from typing import Any

from recurra.errors import DataError
from recurra.text.example import entities_of
from recurra.text.readers import names
from recurra.text.readers.fields import Fields
from recurra.text.readers.marks import has_marks, parse_marks
from recurra.text.readers.source import Source
from recurra.text.readers.spans import read_spans
from recurra.text.schemes import Span, marks_spans, to_spans
from recurra.text.tokens import tokenize

Record = dict[str, Any]


def read_records(source: Source, values: Sequence[tuple[int, Any]]) -> None:
    line = 1
    try:
        records = []
        for line, value in values:
            if (record := _unwrapped(value, source, line)) is not None:
                records.append((line, Fields.of(record, source.options)))
        records = _of_wanted_split(source, records)
        # Where some records mark entities, one that says nothing of them has none.
        with_spans = any(fields.spans is not None or "answer" in fields.record for _, fields in records)
        with_tags = any(fields.tags for _, fields in records)
        with_marks = not (with_spans or with_tags) and any(_is_marked(fields) for _, fields in records)
        if records and source.options.tag_column and not (with_spans or with_tags):
            raise records[-1][1].missing(f"tags or spans under {source.options.tag_column!r}", "--tag-column")
        if records and source.options.intent_column and not any(fields.intent for _, fields in records):
            raise records[-1][1].missing(f"intents under {source.options.intent_column!r}", "--intent-column")
        for line, fields in records:
            if fields.text is None and fields.tokens is None:
                raise fields.missing("text or tokens", "--text-column or --token-column")
            if fields.tags is not None:
                _add_tagged(source, line, fields, fields.tags)
            elif with_marks and fields.text is not None:
                source.add_text(line, *parse_marks(fields.text), fields.intent)
            elif fields.spans or (
                with_spans and fields.text is not None and not _is_ours_without_tags(fields)
            ):
                source.add_text(line, fields.text or "", _spans(source, line, fields), fields.intent)
            else:
                _add_untagged(source, line, fields)
    except DataError as error:
        raise source.error(line, error) from None


def _unwrapped(value: Any, source: Source, line: int) -> Record | None:
    """A record without the wrapping that its tool gave it; None if it is to be left out."""
    match value:
        case [str(text), dict(rest)]:  # spaCy
            return {**rest, "text": text}
        case {"data": dict(data)}:
            return _from_label_studio(data, value.get("annotations", value.get("completions")), source, line)
        case {"answer": "reject" | "ignore"}:  # Prodigy
            source.note(line, "rejected or ignored answer left out")
            return None
        case dict():
            return value
    raise DataError(f"a record must be a JSON object, not {str(value)[:60]}")


def _from_label_studio(data: Record, annotations: Any, source: Source, line: int) -> Record | None:
    annotations = annotations if isinstance(annotations, list) else []
    done = [one for one in annotations if isinstance(one, dict) and not one.get("was_cancelled")]
    if not done:
        source.note(line, "task without an annotation left out")
        return None
    if len(done) > 1:
        source.note(line, "task with several annotations: the first is kept")
    record: Record = {**data, "entities": []}
    if len(texts := [item for item in data.values() if isinstance(item, str)]) == 1:
        record = {"text": texts[0], "entities": []} if source.options.text_column is None else record
    results = done[0].get("result")
    for result in results if isinstance(results, list) else [results]:
        match result:
            case {"value": {"start": _, "labels": _} as span}:
                record["entities"].append(span)
            case {"value": {"choices": choices}} if "intent" not in record or "intent" in data:
                record["intent"] = choices
            case _:
                source.note(line, "result that is neither a span nor the first choice left out")
    return record


def _of_wanted_split(source: Source, records: list[tuple[int, Fields]]) -> list[tuple[int, Fields]]:
    """MASSIVE keeps its three splits in one file."""
    splits = {fields.split for _, fields in records}
    if None in splits or len(splits) < 2:
        return records
    source.splits.update(filter(None, splits))
    return [(line, fields) for line, fields in records if source.options.split in (None, fields.split)]


def _is_marked(fields: Fields) -> bool:
    return has_marks(fields.text or "") or any(key in fields.record for key in names.MARKED_TEXT)


def _is_ours_without_tags(fields: Fields) -> bool:
    return fields.tokens is not None and fields.record.get("tags", ...) is None


def _spans(source: Source, line: int, fields: Fields) -> list[Span]:
    if fields.text is None:
        raise fields.missing("text for the spans to count characters in", "--text-column")
    return read_spans(fields.text, fields.spans or [], lambda what: source.note(line, what))


def _add_tagged(source: Source, line: int, fields: Fields, tags: list[str]) -> None:
    text = fields.text or ""
    tokens = _cut_to_fit(text, len(tags)) if fields.tokens is None else fields.tokens
    example = source.add_tokens(line, tokens, tags, fields.intent, fields.text)
    ours = {"text", "tokens", "tags", "entities"} <= fields.record.keys() and fields.spans is not None
    if ours and example.text == text and marks_spans(tags):
        tagged = entities_of(text, example.offsets, to_spans(example.tags or ()))
        if [(one.start, one.end, one.label) for one in tagged] != sorted(_spans(source, line, fields)):
            raise DataError("the tags and the entities disagree; remove whichever is out of date")


def _cut_to_fit(text: str, count: int) -> list[str]:
    """Tags beside a text go with its words; or, as in Chinese, its characters; or with punctuation too."""
    words = text.split()
    if len(words) == count:
        return words
    return next((cut for cut in (list("".join(words)), tokenize(text)[0]) if len(cut) == count), words)


def _add_untagged(source: Source, line: int, fields: Fields) -> None:
    if fields.intent is None and (fields.tokens or (fields.text or "").strip()):
        if not any(key in fields.record for key in (*names.INTENT, *names.TAGS)):
            raise fields.missing("labels", "--tag-column or --intent-column")
        source.note(line, "sentence without any label left out")
    elif fields.tokens is not None:
        source.add_tokens(line, fields.tokens, None, fields.intent, fields.text)
    else:
        source.add_text(line, fields.text or "", None, fields.intent)
