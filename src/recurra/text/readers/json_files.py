"""JSON and JSON Lines: finds the records, and the line that each starts on."""

import json
import re
from collections.abc import Iterator
from itertools import accumulate
from typing import Any

from recurra.limits import MAX_NESTING
from recurra.text.readers import names
from recurra.text.readers.records import read_records
from recurra.text.readers.source import Source

_NOT_BRACKETS = re.compile(r'(?:[^"\[\]{}]++|"(?:[^"\\\n]++|\\.)*+"?)++')
_LIST_OF_RECORDS = re.compile(r"\s*+\[(?=\s*+[\[\]{])")
_skip = re.compile(r"[\s,\ufeff]*+").match
_WRAPPERS = ("rasa_nlu_data", "common_examples", "examples", "data", "records", "sentences", "annotations")


def read_json(source: Source) -> None:
    _check_nesting(source)
    values = list(_values(source))
    if len(values) == 1:
        line, document = values[0]
        values = [(line, record) for record in _unwrapped(document)]
    read_records(source, values)


def _check_nesting(source: Source) -> None:
    brackets = _NOT_BRACKETS.sub("", source.text)
    if max(accumulate(1 if bracket in "[{" else -1 for bracket in brackets), default=0) > MAX_NESTING:
        raise source.error(1, f"the JSON is nested more than {MAX_NESTING} deep, which is the limit")


def _values(source: Source) -> Iterator[tuple[int, Any]]:
    """The items of one list, or the values that follow one another, on a line each or not."""
    text, decode = source.text, json.JSONDecoder().raw_decode
    opening = _LIST_OF_RECORDS.match(text)
    in_list, position = bool(opening), opening.end() if opening else 0
    line, counted = 1, 0
    while (position := _skip(text, position).end()) < len(text):  # type: ignore[union-attr]
        if in_list and text[position] == "]":
            in_list, position = False, position + 1
            continue
        line, counted = line + text.count("\n", counted, position), position
        try:
            value, position = decode(text, position)
        except json.JSONDecodeError as error:
            # A cut-off line of JSON Lines shows as a fault at the start of the next.
            at = line if error.colno == 1 and error.lineno == line + 1 else error.lineno
            raise source.error(at, f"not valid JSON: {error.msg.removesuffix(' at')}") from None
        except ValueError:
            raise source.error(line, "a number has too many digits") from None
        yield line, value
    if in_list:
        raise source.error(line, "the list of records is never closed; was the file cut off?")


def _unwrapped(document: Any) -> list[Any]:
    """The records of a document such as {"data": [...]} or {"train": [...], "test": [...]}."""
    if not isinstance(document, dict) or any(isinstance(document.get(key), str) for key in names.TEXT):
        return [document]
    if document and all(
        names.split_named(key) and isinstance(value, list) for key, value in document.items()
    ):
        return [
            {**record, "split": key} if isinstance(record, dict) else record
            for key, records in document.items()
            for record in records
        ]
    if isinstance(document.get("data"), dict) or "tokens" in document:
        return [document]
    inner = next((document[key] for key in _WRAPPERS if key in document), None)
    if inner is None:
        return [document]
    return inner if isinstance(inner, list) else _unwrapped(inner)
