"""Arguments that several commands share."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from recurra.cli.output import complain
from recurra.errors import ModelFileError

if TYPE_CHECKING:
    from recurra.estimators.tagger import Tagger
    from recurra.text.readers import Corpus

Model = Annotated[Path, Argument(metavar="MODEL", help="A model file, from `recurra train`.")]
Data = Annotated[list[Path], Argument(metavar="DATA...", help="Files or folders of labelled sentences.")]
Threads = Annotated[int | None, Option(metavar="N", min=1, help="Threads to use. [default: every core]")]
Reading = dict[str, Any]  # the reading options that were given

_READING_OPTIONS = {
    "format": ("NAME", "seq, columns, conllu, csv, json, rasa or inline. [default: told from the file]"),
    "encoding": ("NAME", "Such as cp1252 or utf-16. [default: utf-8]"),
    "split": ("NAME", "train, dev or test, where DATA holds several splits."),
    "token_column": ("COLUMN", "The tokens: a column's name, its number from 1, or a JSON key."),
    "tag_column": ("COLUMN", "The tags or spans."),
    "sentence_column": ("COLUMN", "What tells the sentences apart, where a row is a token."),
    "text_column": ("COLUMN", "The text, where a row is a sentence."),
    "intent_column": ("COLUMN", "The intent."),
    "tag_names": ("LIST", "Names for tags written as numbers, such as O,B-PER,I-PER."),
}


def reads_data(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the reading options; it gets them together, as its parameter `reading`."""

    @functools.wraps(command)
    def run(**given: Any) -> None:
        reading = {name: value for name in _READING_OPTIONS if (value := given.pop(name)) is not None}
        if "tag_names" in reading:
            reading["tag_names"] = [name.strip() for name in reading["tag_names"].split(",")]
        command(reading=reading, **given)

    parameters = [one for one in inspect.signature(command).parameters.values() if one.name != "reading"]
    for name, (metavar, text) in _READING_OPTIONS.items():
        kind = Annotated[str | None, Option(metavar=metavar, help=text)]
        parameters.append(
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=kind)
        )
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {one.name: one.annotation for one in parameters}
    return run


def read_data(paths: list[Path], reading: Reading) -> "Corpus":
    from recurra.text.readers import Options, read_corpus

    corpus = read_corpus(paths, Options(**reading))
    for message in corpus.repairs:
        complain("warning", message)
    return corpus


def load_tagger(path: Path, otherwise: str = "but this command needs a tagger") -> "Tagger":
    from recurra import load
    from recurra.estimators.tagger import Tagger

    model = load(path)
    if not isinstance(model, Tagger):
        raise ModelFileError(f"{path}: holds a {type(model).__name__}, {otherwise}")
    return model


def use_threads(threads: int | None) -> None:
    if threads is not None:
        from recurra import set_threads

        set_threads(threads)
