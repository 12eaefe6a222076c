"""What the classifier and the regressor of numeric sequences share."""

import copy
import math
from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from recurra.errors import InputError
from recurra.estimators.atomic import FilePath, check_writable
from recurra.estimators.backpropagation import Backpropagation
from recurra.estimators.base import Estimator, supplies_scores
from recurra.estimators.model_file import Contents
from recurra.estimators.network import Network
from recurra.estimators.scaler import Scaler
from recurra.estimators.series import Series
from recurra.estimators.targets import Targets
from recurra.graph import Cell
from recurra.kernels.memory import Array, IntArray
from recurra.nn.checks import share, switch, whole_number
from recurra.nn.linear import Linear
from recurra.nn.losses import Loss
from recurra.nn.pooling import POOLINGS
from recurra.nn.trace import Trace
from recurra.training.history import History, Progress
from recurra.training.loop import Task, train
from recurra.training.optimiser import Trainable, Tuned
from recurra.training.settings import Settings

# Without `epochs`, training takes about this many steps, within these numbers of epochs.
_USUAL_STEPS, _FEWEST_EPOCHS, _MOST_EPOCHS = 1000, 20, 300
# Without `holdout`, a tenth is held out from this many sequences on; fewer cannot spare any.
_ENOUGH_TO_HOLD_OUT = 1000


@dataclass(frozen=True)
class _Split:
    """The sequences numbered `members`, with the encoded targets of all of `series`."""

    series: Series
    targets: NDArray[Any]
    members: IntArray


@dataclass(eq=False, repr=False)
class NumericEstimator(Estimator):
    """The settings are described in docs/numeric.md. A subclass says how targets are encoded and scored."""

    cell: Cell | str = "lstm"
    hidden_size: int = 64
    _: KW_ONLY
    layers: int = 1
    bidirectional: bool = False
    cell_options: Mapping[str, Any] | None = None
    per_step: bool | None = None
    pooling: str = "last"
    scale: bool = True
    dropout: float = 0.0
    input_dropout: float = 0.0
    recurrent_dropout: float = 0.0
    window: int | None = None
    epochs: int | None = None
    batch_size: int = 32
    lr: float = 5e-3
    weight_decay: float = 0.01
    clip: float | None = 1.0
    average: float | None = None
    patience: int | None = None
    holdout: float | None = None
    warm_start: bool = False
    seed: int = 0

    def fit(
        self,
        X: Any,
        y: Any,
        dev: tuple[Any, Any] | None = None,
        progress: Callable[[Progress], None] | None = None,
        checkpoint: FilePath | None = None,
    ) -> Self:
        """X: [time, features] arrays. y: a target for each, or an array of targets as long as each.

        The epoch that scores best on `dev`, a pair (X, y), is kept, and saved at `checkpoint` as it comes.
        """
        if checkpoint is not None:
            check_writable(checkpoint)
        # A copy is trained, so that a fit that fails, or is still running, leaves this model as it is.
        fresh, fitted = type(self)(**self.get_params()), self.__sklearn_is_fitted__()
        warm = switch("warm_start", self.warm_start) and fitted
        if warm:
            vars(fresh).update(copy.deepcopy(self._learned()))
        task, settings = fresh._prepare(X, y, dev, warm)
        on_best = None if checkpoint is None else lambda: fresh.save(checkpoint)
        try:
            train(task, settings, fresh.history_, progress, on_best, warm)
        finally:
            if fresh.history_.best_epoch or (fresh.history_.ended == "interrupted" and not fitted):
                vars(self).update(fresh._learned())
        return self

    def _learned(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name.endswith("_")}

    def _prepare(self, X: Any, y: Any, dev: Any, warm: bool) -> tuple[Task, Settings]:
        settings = self._settings(epochs=1 if self.epochs is None else self.epochs)
        random = np.random.default_rng([settings.seed, *b"network"])
        series = self._series(X) if warm else Series(X)
        per_step = None if self.per_step is None else switch("per_step", self.per_step)
        targets = Targets.read(y, series, self.pooling_ is None if warm else per_step)
        if warm:
            self.layer_.dropout = share("dropout", self.dropout)
            self.layer_.recurrent_dropout = share("recurrent_dropout", self.recurrent_dropout)
        else:
            self._build(series, targets, random)
        self.history_ = History()
        training = _Split(series, self._encode(targets, known=True), np.arange(len(series)))
        training, held_out = self._split(training, dev, random)

        window = None if self.window is None else whole_number("window", self.window, 1, 2**62)
        if window and self.layer_.bidirectional:
            raise InputError("window= needs a one-way layer: the reverse direction reads the whole sequence")
        batches = Backpropagation(
            self.network_,
            series,
            lambda scores, rows: self._loss(scores, training.targets[rows]),
            window,
            share("input_dropout", self.input_dropout),
            random,
        )
        members = training.members
        if self.epochs is None:
            steps = math.ceil(len(members) / settings.batch_size) * batches.count_steps(members)
            settings.epochs = min(max(math.ceil(_USUAL_STEPS / steps), _FEWEST_EPOCHS), _MOST_EPOCHS)
        trained: list[Trainable] = [self.layer_]
        if self.head_:
            trained += [self.head_.weight, Tuned(self.head_.bias, weight_decay=0)]
        task = Task(
            trained,
            len(members),
            steps=lambda batch: batches.steps(members[batch]),
            count_steps=lambda batch: batches.count_steps(members[batch]),
            evaluate=None if held_out is None else lambda: self._evaluate(held_out),
        )
        return task, settings

    def _build(self, series: Series, targets: Targets, random: np.random.Generator) -> None:
        if self.pooling not in POOLINGS:
            raise InputError(f"unknown pooling {self.pooling!r}: choose from {', '.join(POOLINGS)}")
        self.pooling_, self.columns_ = None if targets.per_step else self.pooling, series.columns
        blocks = map(series.rows, series.blocks())
        self.scaler_ = Scaler.fit(blocks) if switch("scale", self.scale) else Scaler.identity(series.features)
        typical_scores = self._learn_targets(targets)
        self.layer_ = self._new_layer(series.features, len(typical_scores))
        self.head_: Linear | None = None
        if not supplies_scores(self.layer_):
            self.head_ = Linear.initial(self.layer_.output_size, len(typical_scores), random)
            self.head_.bias.value[:] = typical_scores

    def _split(self, given: _Split, dev: Any, random: np.random.Generator) -> tuple[_Split, _Split | None]:
        """What to train on, and what to choose the epoch by."""
        if dev is not None:
            if not isinstance(dev, tuple | list) or len(dev) != 2:
                raise InputError("dev must be a pair (X, y)")
            return given, self._read(dev[0], dev[1], "dev's X", known=False)
        count = len(given.members)
        usual = 0.1 if count >= _ENOUGH_TO_HOLD_OUT or (self.patience and count > 1) else 0.0
        held = math.ceil(count * share("holdout", usual if self.holdout is None else self.holdout))
        if not held:
            return given, None
        if held == count:
            raise InputError(f"holdout={self.holdout} leaves none of the {count} sequences to train on")
        order = random.permutation(count)
        training, held_out = (_Split(given.series, given.targets, m) for m in (order[held:], order[:held]))
        return training, held_out

    def _series(self, X: Any, name: str = "X") -> Series:
        return Series(X, self.n_features_in_, name, self.columns_)

    def _read(self, X: Any, y: Any, name: str, known: bool) -> _Split:
        series = self._series(X, name)
        targets = self._encode(Targets.read(y, series, self.pooling_ is None), known)
        return _Split(series, targets, np.arange(len(series)))

    def _evaluate(self, split: _Split) -> tuple[float, float]:
        merit, loss, count = 0.0, 0.0, 0
        for rows, scores in self.network_.scores(split.series, split.members):
            targets = split.targets[rows]
            summed = self._loss(scores, targets)[0]
            merit, loss, count = (
                merit + self._merit(scores, targets, summed),
                loss + summed,
                count + len(rows),
            )
        return merit / count, loss / count

    def loss(self, X: Any, y: Any) -> float:
        """The mean of the training loss over these targets, without dropout."""
        return self._evaluate(self._read(X, y, "X", known=True))[1]

    @property
    def n_features_in_(self) -> int:
        self.check_fitted()
        return int(self.layer_.input_size)

    @property
    def network_(self) -> Network:
        self.check_fitted()
        return Network(self.scaler_, self.layer_, self.pooling_, self.head_)

    def _answers(self, series: Series, convert: Callable[[Array], NDArray[Any]]) -> NDArray[Any]:
        """`convert(scores)` for every row of the targets."""
        network = self.network_
        empty = convert(np.zeros((0, network.outputs), np.float32))
        count = len(series) if network.pooling else int(series.lengths.sum())
        answers = np.empty((count, *empty.shape[1:]), empty.dtype)
        with np.errstate(over="ignore", invalid="ignore"):
            for rows, scores in network.scores(series, np.arange(len(series))):
                if not np.isfinite(scores).all():
                    row = int(rows[~np.isfinite(scores).all(1)][0])
                    place = f"sequence {row}" if network.pooling else series.place(row)
                    raise InputError(
                        f"the network overflowed on {place}: it is far larger or longer than those trained on"
                    )
                answers[rows] = convert(scores)
        return answers

    def _predict(self, X: Any, convert: Callable[[Array], NDArray[Any]]) -> Any:
        """Answers at each step come as X did: one array for an array, a list for a list."""
        series = self._series(X)
        answers = self._answers(series, convert)
        if self.pooling_:
            return answers
        if series.rectangular:
            return answers.reshape(len(series), -1, *answers.shape[1:])
        return np.split(answers, series.first_rows[1:]) if len(series) else []

    def trace(self, X: Any) -> Trace:
        """The layer's states and gates on X, each [sequences, longest, directions * width]."""
        series = self._series(X)
        padded = np.zeros((len(series), series.lengths.max(initial=0), series.features), np.float32)
        for rows, array in zip(padded, series.arrays, strict=True):
            rows[: len(array)] = self.scaler_(array)
        return self.layer_.trace(padded, series.lengths)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = tags.target_tags.required = tags.target_tags.multi_output = True
        return tags

    def _store(self, contents: Contents) -> None:
        contents.data["pooling"] = self.pooling_
        if self.columns_:
            contents.data["columns"] = self.columns_
        self.scaler_.store(contents, "scaler")
        if self.head_:
            contents.put_linear("head", self.head_)
        self._store_targets(contents)

    def _restore(self, contents: Contents) -> None:
        self.pooling_ = contents.data["pooling"]
        if self.pooling_ not in (None, *POOLINGS):
            raise InputError(f"unknown pooling {self.pooling_!r}")
        self.columns_ = contents.value("columns", list) if "columns" in contents.data else []
        self.scaler_ = Scaler.restore(contents, "scaler", self.layer_.input_size)
        outputs, own = self._restore_targets(contents), supplies_scores(self.layer_)
        self.head_ = None if own else contents.linear("head", self.layer_.output_size, outputs)
        if self.network_.outputs != outputs or self.layer_.reverse:
            raise InputError(f"the layer does not fit a model with {outputs} outputs")

    def _learn_targets(self, targets: Targets) -> NDArray[Any]:
        """Set what `_encode` needs. Returns the scores [outputs] for the head to start at."""
        raise NotImplementedError

    def _encode(self, targets: Targets, known: bool) -> NDArray[Any]:
        """The rows as `_loss` takes them. With `known`, a label that the model lacks is refused."""
        raise NotImplementedError

    def _loss(self, scores: Array, targets: NDArray[Any]) -> Loss:
        raise NotImplementedError

    def _merit(self, scores: Array, targets: NDArray[Any], loss: float) -> float:
        """The development score, summed over these rows as `loss` is."""
        raise NotImplementedError

    def _store_targets(self, contents: Contents) -> None:
        raise NotImplementedError

    def _restore_targets(self, contents: Contents) -> int:
        """Returns the number of outputs."""
        raise NotImplementedError
