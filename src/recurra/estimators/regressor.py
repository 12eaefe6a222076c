"""Amounts for numeric sequences, or for each of their steps."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from recurra.errors import InputError
from recurra.estimators.model_file import Contents
from recurra.estimators.numeric import NumericEstimator
from recurra.estimators.scaler import Scaler
from recurra.estimators.series import Series, as_numbers, first_unusable
from recurra.estimators.targets import Targets
from recurra.kernels.memory import Array
from recurra.nn import losses


class SequenceRegressor(NumericEstimator):
    """Predicts a number, or a row of numbers, for whole sequences or for each step.

        regressor = SequenceRegressor("gru").fit(X, y)    # X: [time, features] arrays of any lengths
        regressor.predict(X)

    `flat_` says that each target was a bare number, as each prediction then is.
    """

    kind = "regressor"
    target_scaler_: Scaler
    flat_: bool

    def predict(self, X: Any) -> Any:
        """In the units and shape of the targets that were given to `fit`."""
        return self._predict(X, lambda scores: self.target_scaler_.undo(scores)[:, 0 if self.flat_ else ...])

    def score(self, X: Any, y: Any) -> float:
        """R² over the sequences, or over all steps, averaged over the outputs."""
        series = self._series(X)
        expected = self._amounts(Targets.read(y, series, self.pooling_ is None)).astype(float)
        predicted, scale = self._answers(series, self.target_scaler_.undo), self.target_scaler_.scale
        errors = np.square((predicted - expected) / scale).mean(0)
        variances = ((expected - expected[0]) / scale).var(0)
        # As in scikit-learn, a constant output scores 1 if it is met exactly and 0 if not.
        unexplained = np.divide(errors, variances, out=(errors > 0).astype(float), where=variances > 0)
        return float(1 - unexplained.mean())

    def _amounts(self, targets: Targets) -> NDArray[Any]:
        rows = as_numbers("y", targets.rows).reshape(len(targets.rows), -1)
        if found := first_unusable(rows):
            raise InputError(
                f"y has {rows[found]} for {targets.place(found[0])}: fill in or drop such targets"
            )
        if "target_scaler_" in vars(self) and rows.shape[1] != (outputs := len(self.target_scaler_.mean)):
            raise InputError(
                f"each target in y has {rows.shape[1]} value(s), but the model predicts {outputs}"
            )
        return rows

    def _build(self, series: Series, targets: Targets, random: np.random.Generator) -> None:
        super()._build(series, targets, random)
        if self.head_:
            # A constant has no scale to keep its errors small by. Started exactly right, it stays so.
            self.head_.weight.value[~self._encode(targets, known=True).any(0)] = 0

    def _learn_targets(self, targets: Targets) -> NDArray[Any]:
        self.flat_, self.target_scaler_ = targets.rows.ndim == 1, Scaler.fit([self._amounts(targets)])
        return np.zeros_like(self.target_scaler_.mean)

    def _encode(self, targets: Targets, known: bool) -> NDArray[Any]:
        return self.target_scaler_(self._amounts(targets))

    def _loss(self, scores: Array, targets: NDArray[Any]) -> losses.Loss:
        """The mean over the outputs, so that always answering the training mean has loss 1."""
        (loss, backward), outputs = losses.squared_error(scores, targets), scores.shape[1]
        return loss / outputs, lambda scale=1.0: backward(scale / outputs)

    def _merit(self, scores: Array, targets: NDArray[Any], loss: float) -> float:
        return len(scores) - loss

    def _cell_defaults(self) -> dict[str, Any]:
        return {"regression": True}

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import RegressorTags

        tags = super().__sklearn_tags__()
        tags.estimator_type, tags.regressor_tags = "regressor", RegressorTags()
        return tags

    def _store_targets(self, contents: Contents) -> None:
        contents.data["flat"] = self.flat_
        self.target_scaler_.store(contents, "target_scaler")

    def _restore_targets(self, contents: Contents) -> int:
        self.flat_ = contents.value("flat", bool)
        self.target_scaler_ = Scaler.restore(contents, "target_scaler", 1 if self.flat_ else None)
        return len(self.target_scaler_.mean)
