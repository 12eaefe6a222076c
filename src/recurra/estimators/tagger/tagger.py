"""The tagger's public face: its settings, and the order in which training goes."""

import numbers
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any, Self

import numpy as np

from recurra import cells
from recurra.errors import DataError, DataWarning, InputError
from recurra.estimators.atomic import FilePath, check_writable
from recurra.estimators.base import Estimator
from recurra.estimators.model_file import Contents
from recurra.estimators.tagger import inputs, storage
from recurra.estimators.tagger.building import Vectors, build_model, layer_like
from recurra.estimators.tagger.development import Development, hold_out
from recurra.estimators.tagger.fitting import default_batch_size, default_epochs, task_of
from recurra.estimators.tagger.labels import Labels
from recurra.estimators.tagger.model import Model
from recurra.estimators.tagger.pretrained import pretrained_rows
from recurra.estimators.tagger.rehearsal import mixed, rehearsal, repeats
from recurra.graph import Cell
from recurra.kernels.memory import Array
from recurra.limits import MAX_WIDTH
from recurra.nn.checks import whole_number
from recurra.nn.recurrent import Recurrent
from recurra.nn.trace import Trace
from recurra.text.example import Example, check_length
from recurra.text.schemes import OUTSIDE
from recurra.text.scores import Scores, evaluate
from recurra.training.checks import amount
from recurra.training.history import History, Progress
from recurra.training.loop import Task, train
from recurra.training.settings import Settings

# A corpus with fewer tokens than this cannot spare its held-out sentences, and is quick to train on twice.
_RETRAINED_BELOW = 40_000
# Without its old data, a model keeps more of what it knows at this share of the learning rate.
_REHEARSING_RATE = 1 / 3
_NAMES_SHOWN = 5

Report = Callable[[Progress], None]


class Tagger(Estimator):
    """Learns entities or plain tags, and intents, from labelled sentences.

        tagger = Tagger().fit(recurra.read("train.conll"))
        tagger.tag(["leave Taipei on Friday"])[0].entities

    `cell` is a built-in cell's name or a `@cell` function. With `crf=False` each word has its own softmax.
    `epochs` and `batch_size` follow the corpus's size unless they are given. `vectors` is the path of a
    word2vec, GloVe or fastText text file. What was learned is in `model_`, and how it went in `history_`.
    """

    kind = "tagger"
    model_: Model
    _vectors_read: FilePath | None = None

    def __init__(
        self,
        cell: Cell | str = "lstm",
        seed: int = 0,
        *,
        crf: bool = True,
        embedding_size: int = 96,
        hidden_size: int = 128,
        layers: int = 1,
        bidirectional: bool = True,
        cell_options: Mapping[str, Any] | None = None,
        vectors: FilePath | None = None,
        epochs: int | None = None,
        batch_size: int | None = None,
        lr: float = 3e-3,
        dropout: float = 0.2,
        recurrent_dropout: float = 0.0,
        adversarial: float = 0.2,
        weight_decay: float = 0.01,
        clip: float | None = 5.0,
        patience: int | None = None,
    ) -> None:
        self.cell, self.seed, self.crf, self.cell_options = cell, seed, crf, cell_options
        self.embedding_size, self.hidden_size, self.layers = embedding_size, hidden_size, layers
        self.bidirectional, self.vectors = bidirectional, vectors
        self.epochs, self.batch_size, self.lr, self.patience = epochs, batch_size, lr, patience
        self.dropout, self.recurrent_dropout, self.adversarial = dropout, recurrent_dropout, adversarial
        self.weight_decay, self.clip = weight_decay, clip

    def fit(
        self,
        examples: Iterable[Any],
        tags: Iterable[Any] | None = None,
        *,
        intents: Iterable[str | None] | None = None,
        dev: Iterable[Any] | None = None,
        progress: Report | None = None,
        checkpoint: FilePath | None = None,
        resume: bool = False,
    ) -> Self:
        """Train on examples, on (tokens, tags[, intent]), or on lists of tokens with `tags` and `intents`.

        `dev`, which may follow labelled examples as the second argument, chooses the best epoch and
        calibrates the scores; without it, some sentences are held out. The best model so far is saved at
        `checkpoint`, and stays if training is interrupted. With `resume`, training goes on from this model,
        which gains the new words and labels.
        """
        training, development = inputs.training_data(examples, tags, intents, dev)
        start = self._resumed_model() if resume else None
        labels = (start.labels if start else Labels([OUTSIDE], [])).extended(training)
        if len(labels.tags) == 1 and not labels.intents:
            raise DataError("the training data has nothing to learn: no entity, no second tag and no intent")
        _warn_of_missing(labels, development, "occur only in the development data")
        rehearsed = rehearsal(start, training, self._random("rehearsal")) if start else []
        settings = self._settings_for(training, rehearsed)
        whole_number("embedding_size", self.embedding_size, 1, MAX_WIDTH)
        if checkpoint is not None:
            check_writable(checkpoint)
        vectors = self._read_vectors(chain(training, development), start)

        kept, held = (training, []) if development else hold_out(training, self._random("held out"))
        small = sum(len(example.tokens) for example in training) < _RETRAINED_BELOW
        again = bool(held) and small and not settings.patience  # which a run without a judge cannot have
        model = self._build(kept, labels, vectors, start)
        judge = Development(development or held, model) if development or held else None
        task = self._task(model, mixed(kept, rehearsed), judge)
        earlier = dict(vars(self))
        self._install(model, History())

        def on_best() -> None:
            if judge:
                judge.calibrate(model)
            self._save_checkpoint(checkpoint)

        try:
            train(task, settings, self.history_, _in_run(progress, 0, 1 + again), on_best)
        except BaseException:
            if not self.history_.best_epoch and "model_" in earlier:
                vars(self).update(earlier)  # less than an epoch is no match for a trained model
            raise
        if judge and again:
            whole = self._build(training, labels, vectors, start)
            task = self._task(whole, mixed(training, rehearsed), None)
            train(task, settings, History(), _in_run(progress, 1, 2))
            judge.calibrate(whole)  # by the last epoch, which is as sure of itself as this one
            self._install(whole, self.history_)
        self._save_checkpoint(checkpoint)
        return self

    def _settings_for(self, training: list[Example], rehearsed: list[Example]) -> Settings:
        epochs = default_epochs(training, repeats(training, rehearsed))
        settings = self._settings(
            epochs=epochs if self.epochs is None else self.epochs,
            batch_size=default_batch_size(training + rehearsed)
            if self.batch_size is None
            else self.batch_size,
        )
        return replace(settings, lr=settings.lr * _REHEARSING_RATE) if rehearsed else settings

    def _resumed_model(self) -> Model:
        self.check_fitted()
        shape = self.layer_.architecture
        has = {"embedding_size": shape.input_size, "cell": shape.name}
        has |= {name: getattr(shape, name) for name in ("hidden_size", "layers", "bidirectional")}
        wanted = self.get_params() | {"cell": cells.name_of(cells.resolve(self.cell))}
        if changed := [name for name, value in has.items() if wanted[name] != value]:
            raise InputError(
                f"the model has {changed[0]} {has[changed[0]]}, which going on training cannot change"
            )
        return self.model_

    def _read_vectors(self, examples: Iterable[Example], start: Model | None) -> Vectors | None:
        if self.vectors is None:
            return None
        if start and "vector" in start.vocabulary.kinds:
            if self.vectors != self._vectors_read:
                raise InputError("the model already has word vectors, which going on training cannot change")
            return None
        self._vectors_read = self.vectors
        return pretrained_rows(
            self.vectors, chain.from_iterable(e.tokens for e in examples), self.embedding_size
        )

    def _build(
        self, examples: list[Example], labels: Labels, vectors: Vectors | None, start: Model | None
    ) -> Model:
        def new_layer(outputs: int) -> Recurrent:
            if start:
                return layer_like(
                    start.network.layer, outputs, self.seed, self.dropout, self.recurrent_dropout
                )
            return self._new_layer(self.embedding_size, outputs)

        sentences = [example.tokens for example in examples]
        return build_model(sentences, labels, new_layer, vectors, start, self._random("weights"))

    def _task(self, model: Model, examples: list[Example], dev: Development | None) -> Task:
        random, adversarial = self._random("variation"), amount("adversarial", self.adversarial, zero=True)
        return task_of(
            model, examples, dev, random, dropout=self.dropout, adversarial=adversarial, crf=bool(self.crf)
        )

    def _random(self, purpose: str) -> np.random.Generator:
        return np.random.default_rng([whole_number("seed", self.seed, 0, 2**64 - 1), *purpose.encode()])

    def _install(self, model: Model, history: History) -> None:
        self.model_, self.layer_, self.history_ = model, model.network.layer, history

    def _save_checkpoint(self, path: FilePath | None) -> None:
        if path is not None:
            self.save(path)

    def predict(self, sentences: Iterable[Sequence[str]]) -> list[list[str]]:
        """Lists of tokens -> lists of tags, which are IOB2 where they mark spans."""
        self.check_fitted()
        return self.model_.predict(inputs.as_token_lists(sentences))

    def tag(self, texts: Iterable[str], min_score: float = 0.0) -> list[Example]:
        """Raw texts -> examples with scores and character offsets.

        An entity that scores under `min_score` is left out, and such an intent is None.
        """
        if not (type(min_score) is float or isinstance(min_score, numbers.Real)) or not 0 <= min_score <= 1:
            raise InputError(f"min_score must be a number from 0 to 1, not {min_score!r}")
        examples = self._tokenized(texts)
        self.model_.label(examples, min_score)
        return examples

    def _tokenized(self, texts: Iterable[str]) -> list[Example]:
        self.check_fitted()
        examples = []
        for text in inputs.as_texts(texts):
            tokens, offsets = self.model_.tokenizer(text)
            check_length(len(tokens))
            examples.append(Example(text, tokens, None, [], None, None, offsets))
        return examples

    def evaluate(self, examples: Iterable[Any]) -> Scores:
        """Score the answers on labelled sentences, in their own tokens."""
        self.check_fitted()
        gold = inputs.as_examples("the data", examples)
        _warn_of_missing(self.model_.labels, gold, "of the data are unknown to the model")
        found = [
            Example.from_tokens(
                e.tokens, placed=(e.text, e.offsets) if len(e.offsets) == len(e.tokens) else None
            )
            for e in gold
        ]
        self.model_.label(found)
        return evaluate(gold, found)

    def embed(self, tokens: Sequence[str]) -> Array:
        """What the recurrent layer reads for one sentence: [tokens, embedding_size]."""
        self.check_fitted()
        ids = self.model_.vocabulary.encode(inputs.as_token_lists([tokens]), np.array([len(tokens)]))
        return self.model_.network.embedding(ids)

    def trace(self, texts: Iterable[str]) -> Trace:
        """Every state and gate at each token that `tag` gives: [texts, tokens, directions * width]."""
        embedded = [self.embed(example.tokens) for example in self._tokenized(texts)]
        lengths = [len(rows) for rows in embedded]
        x = np.zeros((len(embedded), max(lengths, default=0), self.layer_.input_size), np.float32)
        for padded, rows in zip(x, embedded, strict=True):
            padded[: len(rows)] = rows
        return self.layer_.trace(x, lengths)

    def _store(self, contents: Contents) -> None:
        contents.data["settings"]["vectors"] = None  # the vectors are in the file, and their path is private
        storage.store(self.model_, contents)

    def _restore(self, contents: Contents) -> None:
        self.vectors = None
        self.model_ = storage.restore(contents, self.layer_)


def _warn_of_missing(labels: Labels, examples: list[Example], where: str) -> None:
    if missing := labels.missing_from(examples):
        shown = ", ".join(missing[:_NAMES_SHOWN]) + (", ..." if len(missing) > _NAMES_SHOWN else "")
        warnings.warn(
            f"{len(missing)} label(s) {where} and count as misses: {shown}", DataWarning, stacklevel=3
        )


def _in_run(progress: Report | None, run: int, runs: int) -> Report | None:
    """Reports one of several runs as a part of one long one."""
    if progress is None or runs == 1:
        return progress

    def report(now: Progress) -> None:
        epoch, step = now.epoch + run * now.epochs, now.step + run * now.steps
        progress(now._replace(epoch=epoch, epochs=runs * now.epochs, step=step, steps=runs * now.steps))

    return report
