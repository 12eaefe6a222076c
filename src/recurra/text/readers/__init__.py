"""Reads labelled sentences from the files people have. Nothing is dropped or changed without a word."""

import gc
import os
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from recurra.errors import DataError, DataWarning, InputError
from recurra.text.example import Example
from recurra.text.readers.formats import READERS, detect
from recurra.text.readers.paths import find_files, splits_in
from recurra.text.readers.source import Column, Options, Repairs, Source
from recurra.text.schemes import marks_spans

__all__ = ["Corpus", "Options", "read", "read_corpus"]

Paths = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]


@dataclass(slots=True)
class Corpus:
    """Examples, and an account of reading them."""

    examples: list[Example]
    formats: list[str]
    repairs: list[str]  # a message for each kind of thing that was repaired or left out
    with_dev: list[Path]  # those of the paths that hold a development split among others

    def summary(self) -> str:
        """Such as "700 sentences, 6,384 tokens, 1,794 entities of 39 labels, 7 intents (seq)"."""
        examples = self.examples
        parts = [_count(len(examples), "sentence"), _count(sum(len(e.tokens) for e in examples), "token")]
        if labels := Counter(entity.label for example in examples for entity in example.entities):
            parts.append(f"{_count(labels.total(), 'entity', 'entities')} of {_count(len(labels), 'label')}")
        elif not marks_spans(tags := {tag for example in examples for tag in example.tags or ()}):
            parts.append(_count(len(tags), "plain tag"))
        else:
            parts.append("no entities")
        if intents := {example.intent for example in examples} - {None}:
            parts.append(_count(len(intents), "intent"))
        return f"{', '.join(parts)} ({', '.join(self.formats)})"


def _count(number: int, one: str, many: str = "") -> str:
    return f"{number:,} {one if number == 1 else many or one + 's'}"


def read(
    paths: Paths,
    *,
    format: str | None = None,
    encoding: str = "utf-8",
    split: str | None = None,
    token_column: Column = None,
    tag_column: Column = None,
    sentence_column: Column = None,
    text_column: Column = None,
    intent_column: Column = None,
    tag_names: Sequence[str] | None = None,
) -> list[Example]:
    """The labelled sentences in a file, a folder, or several of them.

        examples = recurra.read("train.conll")

    The format is told from name and content; `format` is one of seq, columns, conllu, csv, json, rasa and
    inline. `split` is "train", "dev" or "test", for a folder or a file that holds several. A column is a
    name, a JSON key, or a position counted from 1. `tag_names` names tags that are written as numbers.

    What was repaired or left out is reported in a `DataWarning`, and what cannot be read in a `DataError`.
    """
    columns = (token_column, tag_column, sentence_column, text_column, intent_column)
    corpus = read_corpus(paths, Options(format, encoding, split, *columns, tag_names))
    for message in corpus.repairs:
        warnings.warn(message, DataWarning, stacklevel=2)
    return corpus.examples


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Reading makes many small lists and no cycles; searching them for cycles would double its time."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


@_collector_paused()
def read_corpus(paths: Paths, options: Options) -> Corpus:
    """As `read`, but with the account in the result and not in warnings."""
    if options.format not in (None, *READERS):
        raise InputError(f"unknown format {options.format!r}; the formats are {', '.join(READERS)}")
    if options.split not in (None, "train", "dev", "test"):
        raise InputError(f"unknown split {options.split!r}; the splits are train, dev and test")
    given = [Path(paths)] if isinstance(paths, str | os.PathLike) else [Path(path) for path in paths]
    if not given:
        raise InputError("no file to read was given")
    corpus, repairs = Corpus([], [], [], []), Repairs()
    kinds: dict[bool, Path] = {}  # a file whose tags mark spans, and one whose tags do not
    for path in given:
        before, splits = len(corpus.examples), set(splits_in(path))
        for file in find_files(path, options.split, repairs):
            source = Source(file, options, repairs)
            name = options.format or detect(source)
            READERS[name](source)
            examples = source.finish()
            if not examples:
                repairs.add("file without sentences left out", str(file))
            if any(example.entities for example in examples):
                kinds[True] = file
            elif not marks_spans(tag for example in examples for tag in example.tags or ()):
                kinds[False] = file
            corpus.examples += examples
            corpus.formats += [name] * (name not in corpus.formats)
            splits |= source.splits
        if len(corpus.examples) == before:
            reasons = "".join(f"; {what}" for what in repairs.counts if "file without" not in what)
            raise DataError(f"{path}: no labelled sentences found{reasons}")
        if "dev" in splits:
            corpus.with_dev.append(path)
    if len(kinds) == 2:
        raise DataError(
            f"{kinds[True]} has tags that mark spans but {kinds[False]} has plain tags; they cannot be mixed"
        )
    corpus.repairs = repairs.messages()
    return corpus
