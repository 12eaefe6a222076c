"""What one record says, whatever its keys are called and whether it came from JSON or from a table's row."""

import ast
import json
import re
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from recurra.errors import DataError
from recurra.text.readers import names
from recurra.text.readers.source import Column, Options
from recurra.text.schemes import marks_spans

Record = dict[str, Any]

_simplify = lru_cache(maxsize=256)(names.simplify)
_PRINTED_SPANS = re.compile(r"""\s*+(?:\[\s*+[\[\]{(]|\{\s*+['"]entities)""")
_PRINTED_LIST = re.compile(r"""\[(?:['"\]]|np\.\w++\(|[-\d\s,]++\]$)""")
_PRINTED_WORDS = re.compile(r"""\[['"].*['"]\]""", re.DOTALL)
_LIST_ITEM = re.compile(r"""(?:np\.\w++\()?('(?:[^'\\]|\\.)*+'?|"(?:[^"\\]|\\.)*+"?|[^\s,\[\])]++)""")


@dataclass(slots=True)
class Fields:
    """Each is None where the record does not have it."""

    record: Record  # with simplified keys
    text: str | None
    tokens: list[str] | None
    tags: list[str] | None
    spans: list[Any] | None
    intent: str | None
    split: str | None
    entities_key: str  # where the tags or spans were found, or ""
    intent_key: str

    @classmethod
    def of(cls, written: Record, options: Options) -> "Fields":
        record = {_simplify(key): value for key, value in written.items()}
        _, text = _first(record, _keys(options.text_column, names.TEXT))
        tokens = _strings(_first(record, _keys(options.token_column, names.TOKENS))[1])
        if tokens is None and isinstance(text, str) and _PRINTED_WORDS.fullmatch(text):
            text, tokens = None, _strings(text)
        rest = record
        if options.intent_column is not None:
            rest = {
                key: value for key, value in record.items() if key not in _keys(options.intent_column, ())
            }
        marked = not record.keys().isdisjoint(names.MARKED_TEXT)  # SLURP's `entities` only repeat its marks
        spans_key, spans = _spans(rest, _keys(options.tag_column, () if marked else names.SPANS))
        tags_key, tags = _tags(rest, options.tag_column, tokens is not None)
        spare = [key for key in names.INTENT_OR_TAGS if key not in (spans_key, tags_key)]
        intent_key, intent = _first(record, _keys(options.intent_column, (*names.INTENT, *spare)))
        intent = _intent(intent)
        _, split = _first(record, names.SPLIT)
        return cls(
            record,
            str(text) if isinstance(text, str | int | float) else None,
            tokens,
            tags,
            spans,
            intent,
            names.split_named(split) if isinstance(split, str) else None,
            tags_key or spans_key,
            intent_key if intent else "",
        )

    def missing(self, what: str, options: str) -> DataError:
        keys = ", ".join(key for key, value in self.record.items() if key and value is not None)[:200]
        if all(isinstance(value, dict | list) for value in self.record.values()) and "text" in what:
            options += '; if these are whole columns, save a record a sentence (in pandas, orient="records")'
        return DataError(f"no {what} among {keys or 'no keys'}; if called otherwise, say so with {options}")


def _keys(chosen: Column, known: Sequence[str]) -> Sequence[str]:
    return known if chosen is None else [_simplify(str(chosen))]


def _first(record: Record, keys: Sequence[str]) -> tuple[str, Any]:
    """The first of the keys that has a value, and that value."""
    for key in keys:
        if key in record and record[key] is not None:
            return key, record[key]
    return "", None


def _spans(record: Record, keys: Sequence[str]) -> tuple[str, list[Any] | None]:
    """The key and items of the first list that holds spans, or failing that of an empty one."""
    empty: tuple[str, list[Any] | None] = "", None
    for key in filter(record.__contains__, keys):
        value = record[key]
        if isinstance(value, str) and _PRINTED_SPANS.match(value):
            value = _parse_cell(value)
        if isinstance(value, dict):  # spaCy's annotations
            value = value.get("entities")
        if value == []:
            empty = key, value
        elif isinstance(value, list) and isinstance(value[0], list | dict):
            return key, value
    return empty


def _tags(record: Record, chosen: Column, pre_split: bool) -> tuple[str, list[str] | None]:
    for key in filter(record.__contains__, _keys(chosen, names.TAGS)):
        value = record[key]
        if isinstance(value, str) and _PRINTED_SPANS.match(value):
            continue
        if not (tags := _strings(value)):
            continue
        if isinstance(value, str) and marks_spans(parts := value.replace(",", " ").split()):
            tags = parts or tags
        # `label` is as often the intent, and beside raw text `tags` may be a document's keywords.
        surely_tags = pre_split and (
            isinstance(value, list) or len(tags) > 1 or key not in names.INTENT_OR_TAGS
        )
        if chosen is not None or surely_tags or (len(tags) > 1 and "O" in tags) or marks_spans(tags):
            tags = [tag.strip() for tag in tags]
            if "" in tags:
                raise DataError("a tag is empty")
            return key, tags
    return "", None


def _intent(value: Any) -> str | None:
    """Several intents are joined by "#", as ATIS joins them."""
    if isinstance(value, str):
        return value.strip() or None
    if isinstance(value, dict):  # Rasa's {"name": ...}, or spaCy's score for each class
        value = value.get("name") or [name for name, score in value.items() if score == 1]
    parts = value if isinstance(value, list) else [value]
    if not all(isinstance(part, str | int | float | None) for part in parts):
        raise DataError(f"an intent must be a string, not {str(value)[:60]}")
    return "#".join(str(part).strip() for part in parts if part is not None) or None


def _strings(value: Any) -> list[str] | None:
    """A list of tokens or tags: a real one, one printed by Python or NumPy, or words between spaces."""
    if isinstance(value, str):
        if not _PRINTED_LIST.match(value):
            return value.split()
        value = [
            item[1:-1] if item[0] == item[-1] == "'" and "\\" not in item else _parse_cell(item)
            for item in _LIST_ITEM.findall(value)
        ]
    if not isinstance(value, list):
        return None
    kinds = set(map(type, value))
    if kinds <= {str}:
        return value
    if kinds <= {str, int}:
        return list(map(str, value))
    if kinds & {dict, list}:
        return None
    raise DataError(f"tokens and tags must be strings, but a list holds others: {str(value)[:80]}")


def _parse_cell(cell: str) -> Any:
    """A table's cell that holds JSON, or the same as Python prints it."""
    try:
        try:
            return json.loads(cell)
        except ValueError:
            with warnings.catch_warnings(action="ignore"):  # about unknown escapes
                return json.loads(json.dumps(ast.literal_eval(cell)))
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        raise DataError(f"{cell[:60]!r} is neither JSON nor a Python value") from None
