"""`recurra eval`."""

from typing import TYPE_CHECKING, Annotated

from typer import Option

from recurra.cli.arguments import (
    Data,
    Model,
    Reading,
    Threads,
    load_tagger,
    read_data,
    reads_data,
    use_threads,
)
from recurra.cli.output import write_data

if TYPE_CHECKING:
    from recurra.text.scores import Scores


@reads_data
def evaluate(
    model: Model,
    data: Data,
    reading: Reading,
    json: Annotated[bool, Option("--json", help="Write one JSON object, with shares from 0 to 1.")] = False,
    errors: Annotated[
        bool, Option("--errors", help="Also show the sentences that the model got wrong.")
    ] = False,
    threads: Threads = None,
) -> None:
    """Score a model on labelled sentences."""
    from recurra.text.writers import to_json

    use_threads(threads)
    tagger = load_tagger(model)
    scores = tagger.evaluate(read_data(data, {"split": "test", **reading}).examples)
    if json:
        write_data(to_json(scores.to_dict(errors=errors)) + "\n")
    else:
        _show(scores, errors)


def _show(scores: "Scores", errors: bool) -> None:
    from recurra.cli.display import marked, percent, say, show_table

    for wanted, found in scores.errors if errors else []:
        say(marked(wanted, "labelled   "), marked(found, "predicted  "), "")
    for title, labels in (("label", scores.labels), ("intent", scores.intents)):
        rows = [
            [name, *map(percent, (counts.precision, counts.recall, counts.f1)), f"{counts.gold:,}"]
            for name, counts in labels.items()
        ]
        if rows:
            show_table([title, "precision", "recall", "F1", "count"], rows)
    for title, confused in (("label", scores.confused_labels), ("intent", scores.confused_intents)):
        if confused:
            rows = [[gold, predicted, f"{count:,}"] for gold, predicted, count in confused]
            show_table([f"most confused {title}", "predicted as", "times"], rows, names=2)
    shares = {
        "F1": scores.f1,
        "precision": scores.precision,
        "recall": scores.recall,
        "token accuracy": scores.accuracy,
        "intent accuracy (whole string)": scores.intent_accuracy,
        "sentence accuracy": scores.sentence_accuracy,
        "calibration error of entities": scores.entity_calibration_error,
        "calibration error of intents": scores.intent_calibration_error,
    }
    rows = [[name, percent(share)] for name, share in shares.items() if share is not None]
    show_table([f"{scores.sentences:,} sentences, {scores.tokens:,} tokens", "%"], rows)
