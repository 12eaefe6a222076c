"""What each cell can learn. Prints the table of docs/learning.md.

    RECURRA_SHARED=... python -m benchmarks.learning [adding] [chorales] [vowels] [atis]

Epochs and learning rates are chosen on development data; each test split is scored once, afterwards.
"""

import argparse
import os
import warnings
from pathlib import Path

import numpy as np
from sklearn.model_selection import StratifiedKFold, cross_val_score

import recurra
from benchmarks import learning_data
from recurra.errors import DataWarning
from recurra.text.scores import span_counts

ADDING_STEPS = 400
CHORALE_CELLS = [
    *("elman", "gru", "gru-reset-before", "lstm", "lstm-peephole", "lstm-peephole-full"),
    *("lstm-coupled", "lstm-1997", "lstm-layernorm"),
]
CHORALE_SETTINGS = {
    "hidden_size": 200,
    "scale": False,
    "epochs": 40,
    "batch_size": 8,
    "input_dropout": 0.1,
    "dropout": 0.3,
    "recurrent_dropout": 0.3,
    "weight_decay": 0.1,
    "average": 0.999,
}


def parameters(model):
    return model.layer_.parameter_count + sum(each.value.size for each in model.head_.parameters)


def adding(data):
    train, dev, test = (
        learning_data.adding(count, ADDING_STEPS, seed) for seed, count in enumerate([10_000, 500, 2_000])
    )
    task = f"Adding, {ADDING_STEPS} steps (mean squared error)"
    for cell, chrono in [("elman", False), ("lstm", False), ("gru", False), ("lstm", True), ("gru", True)]:
        options = {"chrono": ADDING_STEPS} if chrono else None
        model = recurra.SequenceRegressor(cell, 32, cell_options=options, epochs=6, lr=0.01).fit(*train, dev)
        errors = [np.square(model.predict(x) - y).mean() for x, y in (train, dev, test)]
        yield task, cell + ", chrono" * chrono, parameters(model), *(f"{error:.5f}" for error in errors)


def chorales(data):
    train, dev, test = (learning_data.chorales(data, split) for split in ("train", "valid", "test"))
    for cell in CHORALE_CELLS:
        tried = [
            recurra.SequenceClassifier(cell, lr=lr, **CHORALE_SETTINGS).fit(*train, dev)
            for lr in (0.003, 0.01)
        ]
        model = min(tried, key=lambda each: each.history_.best.dev_loss)
        losses = (f"{model.loss(*split):.2f}" for split in (train, dev, test))
        yield "JSB Chorales (NLL a step)", f"{cell}, lr {model.lr}", parameters(model), *losses


def vowels(data):
    train, test = (learning_data.uea(data, "JapaneseVowels", split) for split in ("TRAIN", "TEST"))
    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    for seed in range(3):
        model = recurra.SequenceClassifier(seed=seed).fit(*train)
        scores = model.score(*train), cross_val_score(model, *train, cv=folds).mean(), model.score(*test)
        percentages = (f"{100 * score:.1f}" for score in scores)
        yield "JapaneseVowels (accuracy, %)", f"defaults, seed {seed}", parameters(model), *percentages


def atis(data):
    warnings.simplefilter("ignore", DataWarning)
    splits = [recurra.read(data / "atis" / split) for split in ("train", "valid", "test")]
    for cell in ("elman", "jordan", "lstm", "gru"):
        for both in (False, True):
            tagger = recurra.Tagger(cell, bidirectional=both).fit(splits[0], dev=splits[1])
            scores = [
                span_counts([e.tags for e in split], tagger.predict([e.tokens for e in split])).f1
                for split in splits
            ]
            name = f"{cell}, {'bidirectional' if both else 'one-way'}"
            yield "ATIS (slot F1)", name, tagger.layer_.parameter_count, *(f"{100 * f1:.1f}" for f1 in scores)


def main():
    tasks = {task.__name__: task for task in (adding, chorales, vowels, atis)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", help=f"any of {', '.join(tasks)}; by default, all")
    chosen, data = (
        parser.parse_args().tasks or list(tasks),
        Path(os.environ.get("RECURRA_SHARED", ""), "data"),
    )
    if unknown := set(chosen) - set(tasks):
        parser.error(f"unknown task {unknown.pop()!r}")
    if chosen != ["adding"] and not data.is_dir():
        parser.error("RECURRA_SHARED must name the folder of public corpora")
    print("| Task | Model | Parameters | Training | Development | Test |\n|---|---|--:|--:|--:|--:|")
    for name in chosen:
        for row, (task, model, count, *figures) in enumerate(tasks[name](data)):
            print(f"| {'' if row else task} | {model} | {count:,} | {' | '.join(figures)} |", flush=True)


if __name__ == "__main__":
    main()
