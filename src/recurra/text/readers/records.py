"""A sentence as a record, from JSON or from a row of a table: ours, and those of annotation tools."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from recurra.errors import DataError
from recurra.text.example import entities_of
from recurra.text.readers import names
from recurra.text.readers.fields import Fields, Record
from recurra.text.readers.marks import add_marked, has_marks
from recurra.text.readers.source import Options, Source
from recurra.text.readers.spans import read_spans
from recurra.text.schemes import Span, marks_spans, to_spans
from recurra.text.tokens import tokenize

_ONLY_ENTITIES = [key for key in names.SPANS if key not in names.INTENT_OR_TAGS]


def read_records(source: Source, values: Sequence[tuple[int, Any]]) -> None:
    line = 1
    try:
        records = []
        for line, value in values:
            if (record := _unwrapped(value, source, line)) is not None:
                records.append((line, Fields.of(record, source.options)))
        if (options := _settled(source.options, [fields for _, fields in records])) != source.options:
            for index, (line, fields) in enumerate(records):
                records[index] = line, Fields.of(fields.record, options)
        records = _of_wanted_split(source, records)
        # Where some records mark entities, one that says nothing of them has none. Nor has one that was
        # accepted, unless it was its intent that was asked for.
        with_spans = any(fields.spans is not None for _, fields in records) or (
            any(fields.record.get("answer") == "accept" for _, fields in records)
            and not any(fields.intent for _, fields in records)
        )
        with_tags = any(fields.tags for _, fields in records)
        with_marks = not (with_spans or with_tags) and any(_is_marked(fields) for _, fields in records)
        if records and source.options.tag_column and not (with_spans or with_tags):
            raise records[-1][1].missing(f"tags or spans under {source.options.tag_column!r}", "--tag-column")
        if records and source.options.intent_column and not any(fields.intent for _, fields in records):
            raise records[-1][1].missing(f"intents under {source.options.intent_column!r}", "--intent-column")
        for line, fields in records:
            if fields.text is None and fields.tokens is None:
                raise fields.missing("text or tokens", "--text-column or --token-column")
            if fields.tags is None and not fields.spans and not with_marks:
                _check_nothing_is_missed(source, line, fields)
            if fields.tags is not None:
                _add_tagged(source, line, fields, fields.tags)
            elif with_marks and fields.text is not None:
                add_marked(source, line, fields.text, fields.intent)
            elif fields.spans or (
                with_spans and fields.text is not None and not _is_ours_without_tags(fields)
            ):
                source.add_text(line, fields.text or "", _spans(source, line, fields), fields.intent)
            else:
                _add_untagged(source, line, fields)
    except DataError as error:
        raise source.error(line, error) from None


def _settled(options: Options, records: list[Fields]) -> Options:
    """`label` means one thing in a whole file, though the intent `E-mail`, seen alone, looks like a tag."""
    both = {fields.entities_key for fields in records} & {fields.intent_key for fields in records} - {""}
    if not both:
        return options
    key = min(both)
    if any(one.entities_key == key and (one.spans or len(one.tags or ()) > 1) for one in records):
        return replace(options, tag_column=key)
    return replace(options, intent_column=key)


def _check_nothing_is_missed(source: Source, line: int, fields: Fields) -> None:
    """For a record in which no entities were found."""
    guessed = source.options.intent_column is None and fields.intent_key in names.INTENT_OR_TAGS
    if guessed and {"start", "end"} <= fields.record.keys():
        raise DataError(
            "a row for each span is not read: list a text's spans in one row, "
            f"or give --intent-column {fields.intent_key} if that is the intent"
        )
    for key in _ONLY_ENTITIES if source.options.tag_column is None else ():
        if fields.record.get(key) and key not in (fields.entities_key, fields.intent_key):
            source.note(line, f"{key!r} left out, for it holds neither tags nor spans with offsets")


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
        case None:
            source.note(line, "empty record left out")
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
    # Lists among the imported data are suggestions, which the annotation replaces.
    record = {key: value for key, value in data.items() if not isinstance(value, list | dict)}
    texts = [value for value in record.values() if isinstance(value, str)]
    if len(texts) == 1 and source.options.text_column is None:
        record = {"text": texts[0]}
    record["answer"] = "accept"
    spans: list[Any] = []
    results = done[0].get("result")
    for result in results if isinstance(results, list) else [results]:
        match result:
            case {"value": {"start": _, "labels": _} as span}:
                spans.append(span)
            case {"value": {"choices": choices}} if "intent" not in record or "intent" in data:
                record["intent"] = choices
            case _:
                source.note(line, "result that is neither a span nor the first choice left out")
    return {**record, "entities": spans or None}


def _of_wanted_split(source: Source, records: list[tuple[int, Fields]]) -> list[tuple[int, Fields]]:
    """MASSIVE keeps its three splits in one file."""
    splits, wanted = {fields.split for _, fields in records if fields.split}, source.options.split
    if len(splits) < 2:
        return records
    source.splits |= splits
    if wanted is None:
        return records
    if wanted not in splits:
        held = " and ".join(sorted(splits))
        raise source.error(1, f"the records are of the splits {held}, but none of {wanted}; see --split")
    for line, fields in records:
        if fields.split is None:
            source.note(line, "record of no known split left out")
    return [(line, fields) for line, fields in records if fields.split == wanted]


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
        if not any(key in fields.record for key in (*names.INTENT, *names.TAGS, *names.SPANS)):
            raise fields.missing("labels", "--tag-column or --intent-column")
        source.note(line, "sentence without any label left out")
    elif fields.tokens is not None:
        source.add_tokens(line, fields.tokens, None, fields.intent, fields.text)
    else:
        source.add_text(line, fields.text or "", None, fields.intent)
