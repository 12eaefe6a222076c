"""A sentence as a record, from JSON or from a row of a table: ours, and those of annotation tools."""

import ast
import json
import re
import warnings
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from recurra.errors import DataError
from recurra.text.example import entities_of
from recurra.text.readers import names
from recurra.text.readers.marks import has_marks, parse_marks
from recurra.text.readers.source import Column, Source
from recurra.text.readers.spans import read_spans
from recurra.text.schemes import Span, marks_spans, to_spans

Record = dict[str, Any]

_simplify = lru_cache(maxsize=256)(names.simplify)
_LIST_ITEM = re.compile(r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+"|[^\s,\[\]]++""")


class _LeftOut(Exception):
    """A record that is rightly no example."""


def read_records(source: Source, values: Sequence[tuple[int, Any]]) -> None:
    records = []
    for line, value in values:
        try:
            records.append((line, _as_record(value, source, line)))
        except _LeftOut as reason:
            source.note(line, f"{reason} left out")
    records = _of_wanted_split(source, records)
    # Where some records have entities, one that says nothing of them has none.
    with_spans = any(_spans_in(record, source) is not None for _, record in records)
    with_marks = not with_spans and any(has_marks(_text_in(record, source) or "") for _, record in records)
    for line, record in records:
        try:
            _add(source, line, record, with_spans, with_marks)
        except DataError as error:
            raise error if str(error).startswith(f"{source.path}:") else source.error(line, error) from None


def _as_record(value: Any, source: Source, line: int) -> Record:
    """An object with simplified keys, and without the wrapping that its tool gave it."""
    match value:
        case [str(text), dict(rest)]:  # spaCy
            value = {**rest, "text": text}
        case {"data": dict(data), "annotations": list(annotations)} | {
            "data": dict(data),
            "completions": list(annotations),
        }:
            value = _from_label_studio(data, annotations, source, line)
        case {"answer": "reject" | "ignore"}:  # Prodigy
            raise _LeftOut("rejected or ignored answer")
        case dict():
            pass
        case _:
            raise source.error(line, f"a record must be a JSON object, not {str(value)[:60]}")
    return {_simplify(key): item for key, item in value.items()}


def _from_label_studio(data: Record, annotations: list[Any], source: Source, line: int) -> Record:
    done = [one for one in annotations if isinstance(one, dict) and not one.get("was_cancelled")]
    if not done:
        raise _LeftOut("task without an annotation")
    if len(done) > 1:
        source.note(line, "task with several annotations: the first is kept")
    record: Record = {**data, "entities": []}
    if len(texts := [item for item in data.values() if isinstance(item, str)]) == 1:
        record["text"] = texts[0]
    results = done[0].get("result")
    for result in results if isinstance(results, list) else [results]:
        match result:
            case {"value": {"start": _, "labels": _} as span}:
                record["entities"].append(span)
            case {"value": {"choices": choices}}:
                record["intent"] = choices
            case _:
                source.note(line, "result that is neither a span nor a choice left out")
    return record


def _of_wanted_split(source: Source, records: list[tuple[int, Record]]) -> list[tuple[int, Record]]:
    """MASSIVE keeps its three splits in one file."""
    written = [_get(record, None, names.SPLIT) for _, record in records]
    splits = [names.split_named(name) if isinstance(name, str) else None for name in written]
    if None in splits or len(set(splits)) < 2:
        return records
    source.splits.update(filter(None, splits))
    return [
        record for record, split in zip(records, splits, strict=True) if source.options.split in (None, split)
    ]


def _get(record: Record, chosen: Column, known: Sequence[str]) -> Any:
    if chosen is not None:
        return record.get(_simplify(str(chosen)))
    for name in known:
        if record.get(name) is not None:
            return record[name]
    return None


def _text_in(record: Record, source: Source) -> str | None:
    text = _get(record, source.options.text_column, names.TEXT)
    return str(text) if isinstance(text, str | int | float) else None


def _spans_in(record: Record, source: Source) -> list[Any] | None:
    """The record's list of spans: the first that has any, since an empty `label` may be a list of intents."""
    chosen = source.options.tag_column
    empty: list[Any] | None = None
    for name in names.SPANS if chosen is None else [_simplify(str(chosen))]:
        value = record.get(name)
        if isinstance(value, str) and re.match(r"\[\s*[\[\]{(]", value):  # in a table's cell
            value = _parse_cell(value)
        if isinstance(value, list):
            if value and isinstance(value[0], list | dict):
                return value
            if not value:
                empty = value
    return empty


def _parse_cell(cell: str) -> Any:
    """A table's cell that holds JSON, or the same as Python prints it. None if it is neither."""
    try:
        try:
            return json.loads(cell)
        except ValueError:
            with warnings.catch_warnings(action="ignore"):
                return json.loads(json.dumps(ast.literal_eval(cell)))
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return None


def _strings(value: Any) -> list[str] | None:
    """A list of tokens or tags: a real one, one printed by Python or NumPy, or words between spaces."""
    if isinstance(value, str):
        if not (value.startswith(("['", '["', "[]")) or re.fullmatch(r"\[[-\d\s,]++\]", value)):
            return value.split()
        value = [_parse_cell(item) for item in _LIST_ITEM.findall(value)]
    if not isinstance(value, list):
        return None
    kinds = set(map(type, value))
    return value if kinds <= {str} else list(map(str, value)) if kinds <= {str, int} else None


def _tags_in(record: Record, source: Source, pre_split: bool) -> list[str] | None:
    chosen = source.options.tag_column
    for name in names.TAGS if chosen is None else [_simplify(str(chosen))]:
        value = record.get(name)
        if value is None or not (tags := _strings(value)):
            continue
        if isinstance(value, str) and len(tags) == 1 and marks_spans(parts := tags[0].split(",")):
            tags = parts
        # `label` is as often the intent, and beside raw text `tags` may be a document's keywords.
        if (
            chosen is not None
            or marks_spans(tags)
            or (pre_split and (isinstance(value, list) or name not in names.INTENT_OR_TAGS))
        ):
            return [tag.strip() for tag in tags]
    return None


def _intent_in(record: Record, source: Source, labels_are_free: bool) -> str | None:
    known = (*names.INTENT, *names.INTENT_OR_TAGS) if labels_are_free else names.INTENT
    intent = _get(record, source.options.intent_column, known)
    if isinstance(intent, dict):  # Rasa's {"name": ...}, or spaCy's score for each class
        intent = intent.get("name") or [name for name, score in intent.items() if score == 1]
    parts = intent if isinstance(intent, list) else [intent]
    if not all(isinstance(part, str | int | float | None) for part in parts):
        raise DataError(f"an intent must be a string, not {str(intent)[:60]}")
    return "#".join(str(part).strip() for part in parts if part is not None) or None


def _add(source: Source, line: int, record: Record, with_spans: bool, with_marks: bool) -> None:
    options = source.options
    text = _text_in(record, source)
    tokens = _strings(_get(record, options.token_column, names.TOKENS))
    items = _spans_in(record, source)
    tags = _tags_in(record, source, tokens is not None) if not items or tokens is not None else None
    label = _get(record, None, names.INTENT_OR_TAGS)
    label_is_taken = bool(items or tags) and (
        isinstance(label, list) or ("tags" not in record and "entities" not in record)
    )
    intent = _intent_in(record, source, not label_is_taken and label != "[]")

    def spans() -> list[Span]:
        return read_spans(text or "", items or [], lambda what: source.note(line, what))

    if text is None and tokens is None:
        raise DataError(
            f"no text or tokens among {_keys(record)}; name them with --text-column or --token-column"
        )
    if tags is not None:
        if "" in tags:
            raise DataError("a tag is empty")
        example = source.add_tokens(line, tokens or (text or "").split(), tags, intent, text)
        if "entities" in record and items is not None and example.text == text and marks_spans(tags):
            tagged = entities_of(text, example.offsets, to_spans(example.tags or ()))
            if [(entity.start, entity.end, entity.label) for entity in tagged] != sorted(spans()):
                raise DataError("the tags and the entities disagree; remove whichever is out of date")
    elif text is not None and (
        with_marks or (options.text_column is None and _get(record, None, names.MARKED_TEXT))
    ):
        source.add_text(line, *parse_marks(text), intent)
    elif items and text is None:
        raise DataError("spans count characters, but the record has no text")
    elif tokens is not None and not items and (text is None or record.get("tags", ...) is None):
        if intent is None and tokens:
            raise DataError(f"no tags or intent among {_keys(record)}; name them with --tag-column")
        source.add_tokens(line, tokens, None, intent, text)
    elif (with_spans and options.tag_column is None) or items is not None:
        source.add_text(line, text or "", spans(), intent)
    elif options.tag_column is not None and not with_spans and (text or "").strip():
        raise DataError(f"no tags or spans under {options.tag_column!r} among {_keys(record)}")
    elif intent is not None or not (text or "").strip():
        source.add_text(line, text or "", None, intent)
    elif any(name in record for name in (*names.INTENT, *names.INTENT_OR_TAGS)):
        source.note(line, "sentence without any label left out")
    else:
        raise DataError(f"no labels among {_keys(record)}; name them with --tag-column or --intent-column")


def _keys(record: Record) -> str:
    return ", ".join(record)[:200] or "no keys"
