"""Checks of what users hand to a tagger, and its conversion to examples."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import chain
from os import PathLike
from typing import Any

from recurra.errors import DataError, InputError
from recurra.text.example import Example, check_length
from recurra.text.schemes import marks_spans, to_iob2, to_spans

_NOT_LISTS = (str, bytes, PathLike, Mapping, Example)


def as_list(name: str, items: Any, wanted: str) -> list[Any]:
    if type(items) is list:
        return items
    if isinstance(items, _NOT_LISTS) or not isinstance(items, Iterable):
        raise InputError(f"{name} must be a list of {wanted}, not one {type(items).__name__}")
    return list(items)


def as_texts(texts: Any) -> list[str]:
    listed = as_list("texts", texts, "strings")
    for text in listed:
        if not isinstance(text, str):
            raise InputError(f"a text must be a string, not {type(text).__name__}; predict takes tokens")
    return listed


def as_token_lists(sentences: Any) -> list[list[str]]:
    listed = as_list("sentences", sentences, "lists of tokens")
    if not set(map(type, listed)) <= {list}:
        listed = [as_list("a sentence", tokens, "tokens (tag takes raw text)") for tokens in listed]
    check_length(max(map(len, listed), default=0))
    return listed


def _is_labelled(item: Any) -> bool:
    """Whether this is an example or a (tokens, tags) pair, as opposed to bare tokens."""
    pair = isinstance(item, tuple | list) and len(item) in (2, 3) and not isinstance(item[0], str)
    return pair or isinstance(item, Example)


def training_data(examples: Any, tags: Any, intents: Any, dev: Any) -> tuple[list[Example], list[Example]]:
    """`fit`'s arguments as training and development examples, without those that have nothing to teach."""
    listed = as_list("the training data", examples, "examples, as recurra.read gives")
    if listed and not _is_labelled(listed[0]):
        listed = _with_labels(listed, tags, intents)
    elif intents is not None or (tags is not None and dev is not None):
        raise InputError("tags and intents go with lists of tokens; these examples have their own")
    elif tags is not None:
        dev = tags
    training, development = (
        [e for e in as_examples(name, items) if e.tokens and (e.tags or e.intent is not None)]
        for name, items in (
            ("the training data", listed),
            ("the development data", () if dev is None else dev),
        )
    )
    if not training:
        raise DataError("the training data has no sentence with tags or an intent")
    if dev is not None and not development:
        raise DataError("the development data has no sentence with tags or an intent")
    return training, development


def _with_labels(sentences: list[Any], tags: Any, intents: Any) -> list[Any]:
    """Parallel lists as (tokens, tags, intent)."""
    columns = []
    for name, given in (("tags", tags), ("intents", intents)):
        columns.append([None] * len(sentences) if given is None else as_list(name, given, "labels"))
        if len(columns[-1]) != len(sentences):
            raise InputError(f"there are {len(sentences)} sentences, but {name} for {len(columns[-1])}")
    return list(zip(as_token_lists(sentences), *columns, strict=True))


def as_examples(name: str, items: Any) -> list[Example]:
    """Examples, (tokens, tags) or (tokens, tags, intent) as checked examples, whose span tags are IOB2."""
    examples = []
    for number, item in enumerate(as_list(name, items, "examples, as recurra.read gives"), 1):
        try:
            examples.append(_checked(item))
        except InputError as error:
            raise DataError(f"{name}, sentence {number}: {error}") from None
    if not marks_spans(chain.from_iterable(example.tags or () for example in examples)):
        return examples
    return [example if _is_iob2(example.tags) else _in_iob2(example) for example in examples]


def _checked(item: Any) -> Example:
    if not _is_labelled(item):
        raise InputError("expected an example, (tokens, tags) or (tokens, tags, intent)")
    given = isinstance(item, Example)
    tokens, tags, intent = (item.tokens, item.tags, item.intent) if given else (*item, None)[:3]
    tokens = _strings("tokens", tokens)
    tags = None if tags is None else _strings("tags", tags)
    check_length(len(tokens))
    if tags is not None and len(tags) != len(tokens):
        raise InputError(f"{len(tokens)} tokens but {len(tags)} tags")
    if not (intent is None or isinstance(intent, str)):
        raise InputError(f"an intent must be a string or None, not {intent!r}")
    example: Example = (
        item if given else Example.from_tokens(tokens, tags, intent and str(intent), plain=True)
    )
    return example


def _strings(name: str, items: Any) -> list[str]:
    listed = as_list(f"its {name}", items, "strings")
    if set(map(type, listed)) <= {str}:
        return listed
    if wrong := [item for item in listed if not isinstance(item, str)]:
        raise InputError(f"its {name} must be strings, not {wrong[0]!r}")
    return list(map(str, listed))


def _is_iob2(tags: Sequence[str] | None) -> bool:
    return tags is None or to_iob2(to_spans(tags), len(tags)) == tags


def _in_iob2(example: Example) -> Example:
    return replace(example, tags=to_iob2(to_spans(example.tags or ()), len(example.tokens)))
