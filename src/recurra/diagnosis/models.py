"""Each kind of model as a `Subject`."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from recurra.diagnosis.subject import Case, Result, Subject
from recurra.errors import InputError
from recurra.estimators.classifier import SequenceClassifier
from recurra.estimators.numeric import NumericEstimator
from recurra.estimators.series import Series
from recurra.estimators.tagger import Tagger
from recurra.kernels.memory import Array
from recurra.kernels.sequences import Sequences
from recurra.nn.gradient_flow import unit_gradient
from recurra.nn.linear import Linear
from recurra.nn.pooling import pool
from recurra.nn.recurrent import Recurrent
from recurra.text.example import Example
from recurra.text.schemes import OUTSIDE

# A tagger forgets on purpose, and need see across only so many words.
_WORDS_NEEDED = 20
_OUTPUTS_SHOWN = 8


def subject_of(model: Any, inputs: tuple[Any, ...]) -> Subject:
    if isinstance(model, Tagger):
        subject = _of_tagger(model, inputs)
    elif isinstance(model, NumericEstimator):
        subject = _of_numeric(model, inputs)
    elif isinstance(model, Recurrent):
        subject = _of_layer(model, inputs)
    else:
        raise InputError(
            "the model must be a Tagger, SequenceClassifier, SequenceRegressor or Recurrent, "
            f"not {type(model).__name__}; recurra.load opens a model file, and recurra.from_torch a module"
        )
    if not subject.cases:
        raise InputError("give at least one input to run the model on")
    return subject


def _sequences(inputs: tuple[Any, ...], features: int, columns: Sequence[str] = ()) -> list[Any]:
    """Each input is one sequence, [time, features] or [time], or a batch or list of them."""
    arrays = []
    for given in inputs:
        if hasattr(given, "columns"):  # a table is one sequence, and is indexed by its columns
            arrays.append(given)
            continue
        if hasattr(given, "__array__"):
            given = np.asanyarray(given)
        elif isinstance(given, Iterator):
            given = list(given)
        try:
            first = np.shape(given[0])
            is_batch = len(first) == 2 or (features == 1 and len(first) == 1 and first != (1,))
        except (TypeError, LookupError, ValueError):  # `Series` says what is wrong with it
            is_batch = False
        arrays += list(given) if is_batch else [given]
    return list(Series(arrays, features, "the input", columns).arrays)


def _of_layer(layer: Recurrent, inputs: tuple[Any, ...]) -> Subject:
    dy, cases = unit_gradient(layer.output_size), []
    for number, x in enumerate(_sequences(inputs, layer.input_size)):
        results = [Result(f"step {step}", step, dy) for step in range(len(x))]
        cases.append(Case(f"sequence {number}", np.ascontiguousarray(x, np.float32), x, results))
    return Subject("layer", layer, cases)


def _scored(layer: Recurrent, head: Linear | None, y: Array) -> tuple[Array, Array]:
    """The scores of the rows y, and the matrix that takes their gradient back to y."""
    if head:
        return head(y), head.weight.value
    directions = layer.architecture.directions
    adding = np.tile(np.eye(layer.output_size // directions, dtype=np.float32), directions)
    return y @ adding.T, adding


def _margins(scores: Array, chosen: Any, back: Array) -> Array:
    """For each row, the gradient of the chosen score's lead over its nearest rival."""
    others = scores.copy()
    others[np.arange(len(scores)), chosen] = -np.inf
    gradients: Array = back[chosen] - back[others.argmax(axis=1)]
    return gradients


def _of_numeric(model: NumericEstimator, inputs: tuple[Any, ...]) -> Subject:
    cases = [
        _numeric_case(model, f"sequence {number}", given)
        for number, given in enumerate(_sequences(inputs, model.n_features_in_, model.columns_))
    ]
    # The loss of a model that only guesses.
    guessing = 1.0
    if isinstance(model, SequenceClassifier):
        classes = len(model.classes_)
        guessing = classes * math.log(2) if model.multilabel_ else math.log(classes)
    history = model.history_
    subject = Subject(model.kind, model.layer_, cases, model.get_params(), history, result="prediction")
    # A model that has learned its task saw far enough to do so.
    has_learned = any(epoch.loss < guessing / 2 for epoch in history.epochs)
    return replace(subject, span=0) if has_learned else subject


def _numeric_case(model: Any, title: str, given: Any) -> Case:
    layer, x, sequences = model.layer_, model.scaler_(given), Sequences.joined([len(given)])
    answers = model.predict([given])[0]
    y, _ = layer.run_rows(x, sequences)
    if model.pooling_:
        y, unpool = pool(model.pooling_, y, sequences, layer.architecture.directions)
    scores, back = _scored(layer, model.head_, y)
    best = scores.argmax(axis=1)
    if isinstance(model, SequenceClassifier) and not model.multilabel_:
        dy, names = _margins(scores, best, back), [str(label) for label in model.classes_[best]]
        prediction = f"{names[-1]} {np.atleast_2d(model.predict_proba([given])[0])[-1].max():.2f}"
    else:
        # Of several outputs, follow each step's largest, or a whole sequence's first few.
        followed = np.arange(min(len(back), _OUTPUTS_SHOWN)) if model.pooling_ else best
        dy, names = back[followed], [f"output {output}" for output in followed]
        numbers = np.ravel(answers if model.pooling_ else answers[-1])
        prediction = ", ".join(f"{number:.4g}" for number in numbers[:_OUTPUTS_SHOWN])
        prediction += ", …" * (len(numbers) > _OUTPUTS_SHOWN)

    if model.pooling_:
        results = [Result(name, None, unpool(row[None])) for name, row in zip(names, dy, strict=True)]
        return Case(title, x, given, results, prediction)
    results = [Result(f"step {step} → {name}", step, dy[step]) for step, name in enumerate(names)]
    return Case(title, x, given, results, f"{prediction} at the last step")


def _of_tagger(tagger: Tagger, inputs: tuple[Any, ...]) -> Subject:
    texts = []
    for given in inputs:
        several = isinstance(given, Iterable) and not isinstance(given, str | bytes)
        texts += [
            each.text if isinstance(each, Example) else each for each in (given if several else [given])
        ]
    examples = tagger.tag(texts)
    if empty := [number for number, example in enumerate(examples, 1) if not example.tokens]:
        raise InputError(f"text {empty[0]} of {len(examples)} has no words")
    cases = [_tagged_case(tagger, example) for example in examples]
    return Subject(
        "tagger", tagger.layer_, cases, tagger.get_params(), tagger.history_, _WORDS_NEEDED, "word", "label"
    )


def _tagged_case(tagger: Tagger, example: Example) -> Case:
    network, labels = tagger.model_.network, tagger.model_.labels
    x, sequences = tagger.embed(example.tokens), Sequences.joined([len(example.tokens)])
    y, _ = network.layer.run_rows(x, sequences)
    results, prediction = [], None
    if len(labels.tags) > 1 and example.tags:
        scores, back = _scored(network.layer, network.tag_head, y)
        dy = _margins(scores, [labels.tag_numbers[tag] for tag in example.tags], back)
        for step, (token, tag) in enumerate(zip(example.tokens, example.tags, strict=True)):
            results.append(Result(f"{token} → {tag}", step, dy[step], notable=tag != OUTSIDE))
    if network.intent_head and example.intent is not None:
        pooled, unpool = pool("max", y, sequences)
        scores, back = _scored(network.layer, network.intent_head, pooled)
        dy = unpool(_margins(scores, [labels.intent_numbers[example.intent]], back))
        results.append(Result(f"intent → {example.intent}", None, dy, notable=True))
        prediction = f"{example.intent} {example.intent_score:.2f}"
    return Case(example.text, x, example, results, prediction)
