"""`recurra train`."""

import json
import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Option

from recurra.cli.arguments import Data, Reading, Threads, load_tagger, read_data, reads_data, use_threads
from recurra.errors import InputError, TrainingError

if TYPE_CHECKING:
    from recurra.estimators.tagger import Tagger
    from recurra.text.example import Example

_INTERRUPTED = 130


@reads_data
def train(
    data: Data,
    reading: Reading,
    output: Annotated[Path, Option("--output", "-o", metavar="MODEL", help="The model file to write.")],
    dev: Annotated[
        list[Path] | None, Option(metavar="DATA", help="Chooses the best epoch. [default: some of DATA]")
    ] = None,
    start: Annotated[
        Path | None, Option("--from", metavar="MODEL", help="Go on training this model.")
    ] = None,
    vectors: Annotated[Path | None, Option(metavar="FILE", help="word2vec, GloVe or fastText text.")] = None,
    cell: Annotated[
        str | None, Option(metavar="NAME", help="One of `recurra cells`, or file.py:name.")
    ] = None,
    cell_option: Annotated[
        list[str] | None, Option(metavar="NAME=VALUE", help="Such as activation=relu.")
    ] = None,
    crf: Annotated[bool | None, Option("--crf/--no-crf", help="A CRF, or a softmax for each word.")] = None,
    bidirectional: Annotated[
        bool | None, Option("--bidirectional/--one-way", help="Read both ways, or only forwards.")
    ] = None,
    embedding_size: Annotated[int | None, Option(metavar="N", help="Numbers for each token.")] = None,
    hidden_size: Annotated[int | None, Option(metavar="N", help="Units in each direction.")] = None,
    layers: Annotated[int | None, Option(metavar="N", help="Recurrent layers.")] = None,
    epochs: Annotated[int | None, Option(metavar="N", help="[default: by the size of DATA]")] = None,
    patience: Annotated[int | None, Option(metavar="N", help="Stop after N epochs without a gain.")] = None,
    batch_size: Annotated[int | None, Option(metavar="N", help="[default: by the size of DATA]")] = None,
    lr: Annotated[
        float | None, Option("--lr", "--learning-rate", metavar="X", help="The highest rate.")
    ] = None,
    dropout: Annotated[float | None, Option(metavar="P", help="On each layer's input and output.")] = None,
    recurrent_dropout: Annotated[float | None, Option(metavar="P", help="On the recurrent weights.")] = None,
    adversarial: Annotated[
        float | None, Option(metavar="X", help="The push on embeddings; 0 for none.")
    ] = None,
    weight_decay: Annotated[float | None, Option(metavar="X", help="AdamW's.")] = None,
    clip: Annotated[float | None, Option(metavar="X", help="The largest gradient norm; 0 for none.")] = None,
    seed: Annotated[int | None, Option(metavar="N", help="The same seed gives the same model.")] = None,
    threads: Threads = None,
) -> None:
    """Train a tagger on labelled sentences.

    The best epoch so far is saved as training goes, so Ctrl-C keeps it. Settings that are not given are the
    Tagger's defaults or, with --from, that model's.
    """
    given = dict(locals())
    from recurra import Tagger
    from recurra.cells import resolve

    use_threads(threads)
    _check_output(output)
    tagger = load_tagger(start) if start else Tagger()
    settings = {name: given[name] for name in tagger.get_params() if given.get(name) is not None}
    if cell is not None:
        settings["cell"] = resolve(cell)
    if cell_option:
        if start:
            raise InputError("--cell-option cannot change a model that --from goes on training")
        settings["cell_options"] = dict(map(_name_and_value, cell_option))
    if clip == 0:
        settings["clip"] = None
    _fit(tagger.set_params(**settings), *_read(data, dev, reading), output, resume=bool(start))


def _name_and_value(option: str) -> tuple[str, Any]:
    name, equals, value = option.partition("=")
    if not equals:
        raise InputError(f"--cell-option needs NAME=VALUE, not {option!r}")
    try:
        return name.replace("-", "_"), json.loads(value.lower())
    except ValueError:
        return name.replace("-", "_"), value


def _check_output(output: Path) -> None:
    from recurra.estimators.atomic import check_writable

    check_writable(output)
    if output.is_file() and output.suffix != ".recurra":
        with output.open("rb") as file:
            start = file.read(8)
        # A model starts with a length in eight bytes. A slip of -o must not cost someone their corpus.
        if start and start[4:] != bytes(4):
            raise InputError(f"{output}: is no model, so it is not replaced; give -o another name")


def _read(
    data: list[Path], dev: list[Path] | None, reading: Reading
) -> tuple[list["Example"], list["Example"] | None]:
    from recurra.cli.display import say

    corpus = read_data(data, {"split": "train", **reading})
    say(f"Training data: {corpus.summary()}")
    if not dev and reading.get("split", "train") == "train":
        dev = corpus.with_dev
    if not dev:
        return corpus.examples, None
    held = read_data(dev, {**reading, "split": "dev"})
    say(f"Development data: {held.summary()}")
    return corpus.examples, held.examples


def _fit(
    tagger: "Tagger", examples: list["Example"], dev: list["Example"] | None, output: Path, resume: bool
) -> None:
    from recurra.cli.display import percent, say, training_progress
    from recurra.estimators.atomic import write_atomically

    began, earlier = time.monotonic(), getattr(tagger, "history_", None)
    interrupted, replaced = False, output.read_bytes() if output.is_file() else None
    try:
        with training_progress() as progress:
            tagger.fit(examples, dev=dev, progress=progress, checkpoint=output, resume=resume)
    except TrainingError as error:
        if replaced is None:
            raise
        write_atomically(output, replaced)  # an epoch on the way to diverging is no match for it
        raise TrainingError(f"{str(error).rpartition(' (')[0]} ({output} is as it was)") from None
    except KeyboardInterrupt:
        interrupted = True
        history = getattr(tagger, "history_", None)
        # Part of an epoch is better than no model, but not better than the one that is there.
        if history is earlier or (not tagger.history_.best_epoch and output.exists()):
            say("Interrupted before the first epoch ended; nothing was saved.")
            raise typer.Exit(_INTERRUPTED) from None
        tagger.save(output)
    best = tagger.history_.best
    account = f"{'Interrupted after' if interrupted else 'Trained in'} {time.monotonic() - began:.1f} s"
    if best and best.dev_score is not None:
        scored_on = "the development data" if dev else "held-out sentences"
        account += f"; epoch {tagger.history_.best_epoch} scored {percent(best.dev_score)} on {scored_on}"
    say(f"{account}.", f"Saved {output}")
    if interrupted:
        raise typer.Exit(_INTERRUPTED)
