"""Exported classifiers and regressors in ONNX Runtime against their own predictions."""

import json

import numpy as np
import onnx
import pytest
from onnx_interop.onnx_helpers import normal, session

import recurra
from recurra.errors import InputError

SEQUENCES = [
    normal(length, 3, seed=seed) * [1, 30, 0.1] + [0, 50, 2] for seed, length in enumerate([5, 1, 9, 4] * 4)
]


def run_exported(estimator, sequences, path):
    """Each output for `sequences`, joined as `rows` joins predictions, and the session."""
    recurra.to_onnx(estimator, path)
    onnx.checker.check_model(path, full_check=True)
    exported, lengths = session(path), np.array([*map(len, sequences), 0], np.int32)
    kind = np.float64 if "double" in exported.get_inputs()[0].type else np.float32
    x, running = np.full((len(lengths), 12, 3), np.nan, kind), np.arange(12) < lengths[:, None]
    x[running] = np.concatenate(sequences)
    outputs = exported.run(None, {"x": x, "lengths": lengths})
    assert all(np.isfinite(output).all() for output in outputs)
    assert all(len(output) == 0 for output in exported.run(None, {"x": x[:0], "lengths": lengths[:0]}))
    return [output[:-1] if estimator.pooling_ else output[running] for output in outputs], exported


def rows(predictions):
    return np.concatenate(predictions) if isinstance(predictions, list) else predictions


def targets(per_step, of_step):
    return [of_step(x) if per_step else of_step(x)[-1] for x in SEQUENCES]


@pytest.mark.parametrize(
    ("settings", "multilabel"),
    [
        ({"pooling": "mean"}, False),
        ({"pooling": "last", "bidirectional": True, "layers": 2}, False),
        ({"pooling": "max"}, True),
        ({"per_step": True}, True),
        ({"per_step": True, "cell": "jordan", "bidirectional": True}, False),
    ],
    ids=str,
)
def test_classifier(settings, multilabel, tmp_path):
    names = np.array(["low", "mid", "high"])
    y = targets(
        settings.get("per_step"),
        lambda x: x > [0, 50, 2] if multilabel else names[np.digitize(x[:, 0], [-0.5, 0.5])],
    )
    classifier = recurra.SequenceClassifier(hidden_size=6, epochs=30, lr=0.05, **settings).fit(SEQUENCES, y)
    (chances, labels), exported = run_exported(classifier, SEQUENCES, tmp_path / "model.onnx")
    np.testing.assert_allclose(chances, rows(classifier.predict_proba(SEQUENCES)), atol=1e-5, strict=True)
    classes = np.array(json.loads(exported.get_modelmeta().custom_metadata_map["classes"]))
    assert (labels if multilabel else classes[labels]).tolist() == rows(
        classifier.predict(SEQUENCES)
    ).tolist()
    assert len(np.unique(labels)) > 1


@pytest.mark.parametrize(
    ("settings", "columns", "offset"),
    [
        ({"pooling": "last"}, 1, 0),
        ({"per_step": True}, 1, 0),
        ({"per_step": True}, slice(2), 0),
        ({}, slice(2), 1.7e9),
    ],
    ids=str,
)
def test_regressor(settings, columns, offset, tmp_path):
    """With the offset of a timestamp, float32 would leave nothing of these values."""
    sequences, y = (
        [x + offset for x in SEQUENCES],
        targets(settings.get("per_step"), lambda x: x[:, columns] + offset),
    )
    regressor = recurra.SequenceRegressor(hidden_size=6, epochs=5, lr=0.05, **settings).fit(sequences, y)
    [found], _ = run_exported(regressor, sequences, tmp_path / "model.onnx")
    wanted = rows(regressor.predict(sequences))
    assert (found.shape, found.dtype) == (wanted.shape, np.float64 if offset else np.float32)
    np.testing.assert_allclose(found, wanted, rtol=0, atol=2e-4)


def test_an_untrained_estimator_is_refused(tmp_path):
    with pytest.raises(InputError, match="not trained"):
        recurra.to_onnx(recurra.SequenceRegressor(), tmp_path / "model.onnx")
