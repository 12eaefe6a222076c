"""Every other feature through its interfaces, on a small input and a large one. These have no peer."""

import functools
import warnings

import numpy as np

import recurra
from benchmarks.speed.processes import RECURRA, run
from benchmarks.speed.timing import Contender, Row, race
from recurra.errors import DataWarning

CORPORA = {
    "seq.in folder": "atis/train",
    "columns": "mit_movie_trivia/trivia10k13train.bio",
    "CoNLL-U": "ud_en_partut/en_partut-ud-train.conllu",
    "CSV": "kaggle_ner/ner_dataset.csv",
    "JSON spans": "doccano_restaurant/batch_9_meiqw.jsonl",
    "inline marks": "slurp/devel.jsonl",
    "Rasa YAML": "rasa_financial/nlu.yml",
}


def _row(group, case, function, *arguments):
    contender = Contender("Recurra", functools.partial(function, *arguments))
    return Row(group, case, race([contender], rounds=1, least=2))


def reading(data):
    warnings.simplefilter("ignore", DataWarning)
    for form, name in CORPORA.items():
        tokens = sum(len(example.tokens) for example in recurra.read(data / name))
        yield _row("`recurra.read`", f"{form}, {tokens:,} tokens", recurra.read, data / name)


def commands(data, model):
    folder, large = model.parent, data / CORPORA["CSV"]
    texts = [example.text for example in recurra.read(large)]
    cases = {
        "convert, 700 sentences": (["convert", data / "snips/test"], ""),
        f"convert, {len(texts):,} long sentences": (["convert", large], ""),
        "eval, 700 sentences": (["eval", model, data / "snips/test"], ""),
        "eval, 13,084 sentences": (["eval", model, data / "snips/train"], ""),
        f"tag, {len(texts):,} long sentences": (["tag", model], "\n".join(texts)),
        "inspect, two sentences": (["inspect", model, *texts[:2], "-o", folder / "report.html"], ""),
        "export": (["export", model, "-o", folder / "model.onnx"], ""),
    }
    for case, (arguments, text) in cases.items():
        yield _row("command line, whole process", case, run, [*RECURRA, *arguments], text)


def python_calls(model):
    tagger, random = recurra.load(model), np.random.default_rng(0)
    layer, long = recurra.Recurrent("lstm", 12, 64), random.standard_normal((1, 2000, 12), np.float32)
    cases = {
        "`load`, the snips tagger": (recurra.load, model),
        "`save`": (tagger.save, model.parent / "copy.recurra"),
        "`to_onnx`": (recurra.to_onnx, tagger, model.parent / "model.onnx"),
        "`trace`, one sentence": (tagger.trace, ["play some jazz from the sixties"]),
        "`trace`, 2,000 steps": (layer.trace, long),
        "`inspect`, one sentence": (recurra.inspect, tagger, "play some jazz from the sixties"),
        "`inspect`, 2,000 steps": (recurra.inspect, layer, long[0]),
    }
    for count, steps in ((200, 20), (5000, 100)):
        x = random.standard_normal((count, steps, 12), np.float32)
        labels, values = x[:, -1, 0] > 0, x[..., 0].cumsum(axis=1)
        for estimator, targets in ((recurra.SequenceClassifier, labels), (recurra.SequenceRegressor, values)):
            fitted, size = estimator(epochs=5).fit(x, targets), f"{count:,} × {steps} steps"
            cases[f"`{estimator.__name__}.fit`, 5 epochs of {size}"] = (estimator(epochs=5).fit, x, targets)
            cases[f"`{estimator.__name__}.predict`, {size}"] = (fitted.predict, x)
    for case, call in cases.items():
        yield _row("Python", case, *call)
