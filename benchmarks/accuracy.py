"""The tagger's accuracy with its default settings, beside CRFsuite's, as the tables of docs/accuracy.md.

    RECURRA_SHARED=FOLDER python -m benchmarks.accuracy [--split dev] [--seeds 3] [CORPUS ...]

Choose settings with `--split dev`; the test splits are only for reporting.
"""

import argparse
import os
import random
import sys
import warnings
from pathlib import Path
from statistics import mean

import numpy as np

import recurra
from benchmarks.crfsuite_peer import CRFsuiteTagger
from recurra.errors import DataWarning
from recurra.text.scores import span_counts

# The training, development and test data. A corpus with one file is split by `splits`.
CORPORA = {
    "snips": ("snips/train", "snips/valid", "snips/test"),
    "atis": ("atis/train", "atis/valid", "atis/test"),
    "mit_restaurant": tuple(f"mit_restaurant/{split}.conll" for split in ("train", "valid", "test")),
    "cais": tuple(f"cais/{split}/ch.{split}" for split in ("train", "valid", "test")),
    "wnut17": ("wnut17/wnut17train.conll", "wnut17/emerging.dev.conll", "wnut17/emerging.test.annotated"),
    "ud_en_partut": tuple(f"ud_en_partut/en_partut-ud-{split}.conllu" for split in ("train", "dev", "test")),
    "mit_movie_trivia": (
        "mit_movie_trivia/trivia10k13train.bio",
        None,
        "mit_movie_trivia/trivia10k13test.bio",
    ),
    "slurp": ("slurp/devel.jsonl", None, None),
    "rasa_financial": ("rasa_financial/nlu.yml", None, None),
}
MAIN = list(CORPORA)[:4]


def shuffled(examples):
    return random.Random(0).sample(examples, len(examples))


def splits(name, split):
    """The examples to train on, those that `fit` may choose by (or None), and those to score.

    "snips:200" is 200 of the training sentences, without development data.
    """
    corpus, _, size = name.partition(":")
    folder = Path(os.environ["RECURRA_SHARED"], "data")
    train, dev, test = (path and recurra.read(folder / path) for path in CORPORA[corpus])
    given = dev
    if dev is None:
        train, share = shuffled(train), min(len(train) // 4, 1000)
        dev, train = train[:share], train[share:]
    if split == "test" and test is None:
        sys.exit(f"{corpus} has no test split: use --split dev")
    if size:
        train, given = shuffled(train)[: int(size)], None
    # Development sentences that are scored must not also choose the epoch.
    return (train, given, test) if split == "test" else (train, None, dev)


def character_f1(tagger, examples, retype):
    """The F1 of `tag` on raw text, where `retype` changes the text but moves no character."""
    found = tagger.tag([retype(example.text) for example in examples])
    wanted, given = (
        {(n, e.start, e.end, e.label) for n, example in enumerate(side) for e in example.entities}
        for side in (examples, found)
    )
    return 2 * len(wanted & given) / (len(wanted) + len(given))


def recased(change):
    return lambda text: change(text) if len(change(text)) == len(text) else text


def area_under_roc(tagger, related, unrelated):
    high, low = (
        np.array([found.intent_score for found in tagger.tag([example.text for example in side])])
        for side in (related, unrelated)
    )
    return np.mean(np.sign(high[:, None] - low) + 1) / 2


def measure(name, split, seed, train, dev, scored):
    tagger = recurra.Tagger(seed=seed).fit(train, dev)
    scores = tagger.evaluate(scored)
    found = {
        "F1": scores.f1,
        "intent accuracy": scores.intent_accuracy,
        "entity calibration error": scores.entity_calibration_error,
        "intent calibration error": scores.intent_calibration_error,
    }
    if tagger.model_.labels.spans:
        found["F1, raw text"] = character_f1(tagger, scored, str)
    if name == "snips":
        found["F1, raw text as a sentence"] = character_f1(
            tagger, scored, lambda text: recased(str.capitalize)(text) + "."
        )
        found["F1, raw text in capitals"] = character_f1(tagger, scored, recased(str.upper))
    if name == "atis":
        found["area under ROC, against snips"] = area_under_roc(tagger, scored, splits("snips", split)[2])
    return {key: value for key, value in found.items() if value is not None}


def going_on(split):
    """A model of six of snips's intents learns the seventh from 100 sentences, without its old data."""
    train, dev, scored = splits("snips", split)

    def part(examples, new):
        return examples and [e for e in examples if (e.intent == "BookRestaurant") == new]

    def show(when):
        both = [tagger.evaluate(part(scored, new)) for new in (False, True)]
        print(f"| {when} |", *(f"{100 * s.f1:.1f} / {100 * s.intent_accuracy:.1f} |" for s in both))

    print("| F1 / intent accuracy, % | The six old intents | The new one |\n|---|---|---|")
    tagger = recurra.Tagger().fit(part(train, False), part(dev, False))
    show("Before")
    tagger.fit(shuffled(part(train, True))[:100], resume=True)
    show("After")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument(
        "corpora", nargs="*", default=MAIN, help=", ".join(CORPORA) + "; or such as snips:200"
    )
    parser.add_argument("--split", choices=["dev", "test"], default="test")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--no-peer", action="store_true", help="leave out CRFsuite")
    parser.add_argument("--going-on", action="store_true", help="measure going on from a model instead")
    options = parser.parse_args()
    if "RECURRA_SHARED" not in os.environ:
        parser.error("RECURRA_SHARED must name the folder of public corpora")
    warnings.simplefilter("ignore", DataWarning)
    if options.going_on:
        going_on(options.split)
        return

    print("| Corpus | Measure, % | Recurra | Each seed | CRFsuite |\n|---|---|---|---|---|")
    for name in options.corpora:
        train, dev, scored = splits(name, options.split)
        runs = [measure(name, options.split, seed, train, dev, scored) for seed in range(options.seeds)]
        peer = {}
        if not options.no_peer:
            predicted = CRFsuiteTagger().fit(train).predict([example.tokens for example in scored])
            peer["F1"] = f"{100 * span_counts([example.tags for example in scored], predicted).f1:.2f}"
        for key in runs[0]:
            values = [100 * run[key] for run in runs]
            each = " ".join(f"{value:.2f}" for value in values)
            print(f"| {name} | {key} | {mean(values):.2f} | {each} | {peer.get(key, '')} |", flush=True)


if __name__ == "__main__":
    main()
