"""A whole classifier or regressor of numeric sequences, scaling included."""

from typing import Any

import numpy as np

from recurra.estimators.classifier import SequenceClassifier
from recurra.estimators.network import Network
from recurra.estimators.regressor import SequenceRegressor
from recurra.estimators.scaler import Scaler
from recurra.onnx.batch import Batch
from recurra.onnx.builder import DOUBLE, FLOAT, INT64, Builder
from recurra.onnx.heads import write_pooling, write_scores
from recurra.onnx.layers import write_layer

# Past this many standard deviations from 0, as timestamps are, float32 would blur a column's changes.
_FARTHEST_FOR_FLOAT32 = 1000


def write_classifier(g: Builder, classifier: SequenceClassifier) -> dict[str, Any]:
    """x, lengths -> y, the probabilities, and labels. Returns the metadata."""
    model, classes = _Model(g, classifier.network_), classifier.classes_.tolist()
    if classifier.multilabel_:
        model.output("y", g.Sigmoid(model.scores), FLOAT, len(classes), padding=0)
        model.output("labels", g.Cast(g.Greater(model.scores, 0.0), to=INT64), INT64, len(classes), padding=0)
    else:
        model.output("y", g.Softmax(model.scores), FLOAT, len(classes), padding=0)
        model.output("labels", g.ArgMax(model.scores, axis=-1), INT64, None, padding=-1)
    return {"classes": classes}


def write_regressor(g: Builder, regressor: SequenceRegressor) -> dict[str, Any]:
    """x, lengths -> y, in the targets' units. Returns the metadata."""
    model, scaler = _Model(g, regressor.network_), regressor.target_scaler_
    y = g.Add(g.Mul(g.Cast(model.scores, to=DOUBLE), g.exact(scaler.scale)), g.exact(scaler.mean))
    kind = _kind_for(scaler)
    model.output("y", g.Cast(y, to=kind), kind, None if regressor.flat_ else len(scaler.mean), padding=0)
    return {}


def _kind_for(scaler: Scaler) -> int:
    return DOUBLE if (np.abs(scaler.mean) > _FARTHEST_FOR_FLOAT32 * scaler.scale).any() else FLOAT


class _Model:
    """Writes the inputs and the network. `scores` is [batch, outputs], or [time, batch, outputs] per step."""

    def __init__(self, g: Builder, network: Network) -> None:
        self._g, self._per_step, scaler = g, network.pooling is None, network.scaler
        x = g.input(_kind_for(scaler), ["batch", "time", network.layer.input_size], "x")
        self._batch = batch = Batch(g, x)
        scaled = g.Div(g.Sub(g.Cast(x, to=DOUBLE), g.exact(scaler.mean)), g.exact(scaler.scale))
        outputs, _ = write_layer(g, network.layer, batch.inward(g.Cast(scaled, to=FLOAT)), batch)
        if network.pooling:
            outputs = write_pooling(g, network.pooling, outputs, batch, network.directions)
        self.scores = write_scores(g, network.head, outputs, network.directions)

    def output(self, name: str, value: str, kind: int, width: int | None, padding: int) -> None:
        """`value` is arranged as `scores`. With `width` None, its last axis is 1 long and is dropped."""
        g, batch = self._g, self._batch
        if self._per_step:
            value = batch.outward(g.Where(batch.running, value, g.Cast(padding, to=kind)))
        else:
            value = batch.narrowed(value, 0)
        shape = ["batch", "time"] if self._per_step else ["batch"]
        if width is None:
            g.output(g.Squeeze(value, [-1]), kind, shape, name)
        else:
            g.output(value, kind, [*shape, width], name)
