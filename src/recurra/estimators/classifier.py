"""Classes for numeric sequences, or for each of their steps."""

import contextlib
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from recurra.errors import InputError
from recurra.estimators.model_file import Contents
from recurra.estimators.numeric import NumericEstimator
from recurra.estimators.series import as_numbers
from recurra.estimators.targets import Targets
from recurra.kernels.memory import Array, IntArray
from recurra.limits import MAX_WIDTH
from recurra.nn import losses

_STORABLE = (str, int, float, bool)


@dataclass(eq=False, repr=False, kw_only=True)
class SequenceClassifier(NumericEstimator):
    """Labels whole sequences, or each step.

        classifier = SequenceClassifier("gru").fit(X, y)    # X: [time, features] arrays of any lengths
        classifier.predict(X), classifier.predict_proba(X)

    A target is one label of any type or, for several labels at once, a row of 0s and 1s.
    """

    kind = "classifier"
    # Chosen by cross-validation. The regressor has none of this, since the noise blurs exact amounts.
    dropout: float = 0.2
    recurrent_dropout: float = 0.3
    weight_decay: float = 0.1

    def predict(self, X: Any) -> Any:
        """A label, or a row of 0s and 1s, for each sequence or step."""
        return self._predict(X, lambda s: self._choose(s) if self.multilabel_ else self.classes_[s.argmax(1)])

    def predict_proba(self, X: Any) -> Any:
        """A row of probabilities, in the order of `classes_`, for each sequence or step."""
        return self._predict(X, lambda s: losses.sigmoid(s) if self.multilabel_ else losses.softmax(s))

    def score(self, X: Any, y: Any) -> float:
        """The share of the sequences, or of all steps, that are right; with several labels, right in all."""
        series = self._series(X)
        expected = self._encode(Targets.read(y, series, self.pooling_ is None), known=False)
        right = self._answers(series, self._choose) == expected
        return float(right.reshape(len(right), -1).all(1).mean())

    def _choose(self, scores: Array) -> IntArray:
        chosen: IntArray = (scores > 0).astype(np.int64) if self.multilabel_ else scores.argmax(1)
        return chosen

    def _learn_targets(self, targets: Targets) -> NDArray[Any]:
        rows = targets.rows
        self.multilabel_: bool = rows.ndim == 2 and rows.shape[1] > 1
        if self.multilabel_:
            self.classes_: NDArray[Any] = np.arange(rows.shape[1])
            present = self._encode(targets, known=True).sum(0)
            return np.log((present + 1) / (len(rows) - present + 1))  # type: ignore[no-any-return]
        labels, _ = _distinct(targets)
        if fractions := [label for label in labels if isinstance(label, float) and not label.is_integer()]:
            raise InputError(
                f"y has {fractions[0]}, which is not a class: SequenceRegressor predicts amounts"
            )
        if not 2 <= len(labels) <= MAX_WIDTH:
            raise InputError(f"y must have from 2 to {MAX_WIDTH:,} classes, but has {len(labels):,}")
        with contextlib.suppress(TypeError):  # labels without an order stay as they came
            labels = sorted(labels)
        self.classes_ = _label_array(labels)
        return np.zeros(len(labels))

    def _encode(self, targets: Targets, known: bool) -> NDArray[Any]:
        rows, columns = targets.rows, len(self.classes_) if self.multilabel_ else 1
        if rows.size != len(rows) * columns:
            raise InputError(f"each target must have {columns} value(s), not shape {list(rows.shape[1:])}")
        if self.multilabel_:
            rows = as_numbers("a row of several labels", rows) if rows.dtype == object else rows
            if len(wrong := np.argwhere((rows != 0) & (rows != 1))):
                raise InputError(
                    f"y has {rows.item(*wrong[0])!r} for {targets.place(wrong[0][0])}, but a row of "
                    "several labels holds only 0 and 1; for a label at each step, y[i] must be as long "
                    "as X[i]"
                )
            return rows.astype(bool)
        labels, numbers = _distinct(targets)
        number_of = {label: number for number, label in enumerate(self.classes_.tolist())}
        unknown = [label for label in labels if label not in number_of]
        if unknown and (known or _are_text(labels) != _are_text(list(number_of))):
            raise InputError(
                f"y has the label {unknown[0]!r}, but the model's are like {next(iter(number_of))!r}"
            )
        return np.array([number_of.get(label, -1) for label in labels])[numbers]

    def _loss(self, scores: Array, targets: NDArray[Any]) -> losses.Loss:
        entropy = losses.sigmoid_cross_entropy if self.multilabel_ else losses.softmax_cross_entropy
        return entropy(scores, targets)

    def _merit(self, scores: Array, targets: NDArray[Any], loss: float) -> float:
        # Being right in all of many labels is too rare to choose an epoch by.
        return -loss if self.multilabel_ else float((scores.argmax(1) == targets).sum())

    def _cell_defaults(self) -> dict[str, Any]:
        # A softmax over labels that do not exclude each other means nothing, so Jordan keeps its scores.
        return {"regression": True} if vars(self).get("multilabel_") else {}

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import ClassifierTags

        tags = super().__sklearn_tags__()
        if (
            not self.per_step
        ):  # scikit-learn stratifies a classifier's folds, which needs one label a sequence
            tags.estimator_type, tags.classifier_tags = "classifier", ClassifierTags(multi_label=True)
        return tags

    def _store_targets(self, contents: Contents) -> None:
        labels = self.classes_.tolist()
        if odd := [label for label in labels if type(label) not in _STORABLE]:
            raise InputError(
                f"a model file holds labels that are text or numbers, not {odd[0]!r}; pickle this model"
            )
        contents.data |= {"classes": labels, "multilabel": self.multilabel_}

    def _restore_targets(self, contents: Contents) -> int:
        labels, self.multilabel_ = contents.value("classes", list), contents.value("multilabel", bool)
        if not all(type(label) in _STORABLE for label in labels) or not 2 <= len(set(labels)) == len(labels):
            raise InputError("its classes must be two or more different texts or numbers")
        self.classes_ = _label_array(labels)
        return len(labels)


def _distinct(targets: Targets) -> tuple[list[Any], IntArray]:
    """The different labels, as Python objects, and each row's number among them."""
    rows = targets.rows.ravel()
    if rows.dtype.kind in "fiubU":
        found, numbers = np.unique(rows, return_inverse=True)
        labels = found.tolist()
    else:
        seen: dict[Any, int] = {}
        try:
            numbers = np.array([seen.setdefault(label, len(seen)) for label in rows])
        except TypeError as error:
            raise InputError(f"give several labels at once as a row of 0s and 1s ({error})") from error
        labels = [
            label.item() if isinstance(label, np.str_ | np.number | np.bool_) else label for label in seen
        ]
    for number, label in enumerate(labels):
        if _is_missing(label):
            raise InputError(
                f"y has no label for {targets.place(int((numbers == number).argmax()))}: it is {label}"
            )
    return labels, numbers


def _is_missing(label: Any) -> bool:
    same = label == label  # false for NaN, and NA for pandas's NA
    return label is None or not isinstance(same, bool | np.bool_) or not same


def _are_text(labels: list[Any]) -> bool:
    return all(isinstance(label, str) for label in labels)


def _label_array(labels: list[Any]) -> NDArray[Any]:
    """In NumPy's own dtype where that is exact and small: its text arrays give all the longest's length."""
    kinds = set(map(type, labels))
    if kinds in ({int}, {float}, {bool}) or (kinds == {str} and max(map(len, labels)) <= 64):
        array = np.array(labels)
        if array.tolist() == labels:
            return array
    return np.fromiter(labels, object)
