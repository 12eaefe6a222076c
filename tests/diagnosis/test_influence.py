import numpy as np
import pytest

import recurra
from recurra import diagnose
from recurra.errors import InputError


@pytest.mark.parametrize(("verb", "tag"), [("arrive", "B-destination"), ("leave", "B-origin")])
def test_taipei_depends_on_the_verb(default_tagger, verb, tag):
    [influence] = diagnose(default_tagger, f"I want to {verb} Taipei on November 2nd").influence
    assert influence.names[4] == f"Taipei → {tag}"
    assert (influence.names[-1], influence.steps[-1]) == ("intent → book_flight", None)
    assert np.delete(influence.values[4], 4).argmax() == 3


def test_a_bare_layers_influence_is_the_powers_of_its_weight():
    layer = recurra.Recurrent("elman", 1, 1, activation="linear")
    layer.set_weights({"layer0.forward.h.x": [[1]], "layer0.forward.h.h": [[0.5]]})
    diagnosis = diagnose(layer, np.zeros(30))
    distances = np.arange(30)[:, None] - np.arange(30)
    np.testing.assert_array_equal(diagnosis.influence[0].values, np.tril(0.5**distances))
    assert diagnosis.reach == [13]


@pytest.mark.parametrize(
    ("cell", "options", "per_step"),
    [
        ("lstm", {"bidirectional": True, "pooling": "last"}, False),
        ("lstm", {"layers": 2, "dropout": 0.3}, True),
        ("jordan", {"bidirectional": True}, False),
    ],
)
def test_the_inputs_parts_add_up_to_the_prediction(cell, options, per_step):
    x = 5 + 3 * np.random.default_rng(0).standard_normal((32, 9, 2))
    y = x.cumsum(axis=1)[..., 0] if per_step else x.mean(axis=1)
    model = recurra.SequenceRegressor(cell, 8, epochs=5, **options).fit(x, y)
    [influence] = diagnose(model, x[0]).influence
    real, blank = model.predict([x[0], np.tile(model.scaler_.mean, (9, 1))])
    change = (real - blank) / model.target_scaler_.scale
    np.testing.assert_allclose(influence.values.sum(axis=1), change, atol=2e-3)
    assert np.abs(change).max() > 0.02


def test_a_class_is_explained_by_its_lead_over_the_next():
    x = np.random.default_rng(0).standard_normal((60, 9, 3))
    model = recurra.SequenceClassifier("lstm", 8, epochs=5).fit(x, np.array([*"abc"])[x[:, 4].argmax(axis=1)])
    [influence] = diagnose(model, x[0]).influence
    real, blank = np.log(model.predict_proba([x[0], np.tile(model.scaler_.mean, (9, 1))]))
    rival, best = real.argsort()[-2:]
    assert influence.names == ["abc"[best]]
    assert influence.values.sum() == pytest.approx((real - blank)[best] - (real - blank)[rival], abs=1e-3)


def test_series_of_one_feature_come_in_the_forms_that_predict_takes():
    layer, x = recurra.Recurrent("gru", 1, 4), np.arange(10.0).reshape(2, 5)

    def read(*inputs):
        return [case.x.ravel().tolist() for case in diagnose(layer, *inputs).subject.cases]

    assert read(x) == read(list(x)) == read(iter(x)) == read(x[..., None]) == x.tolist()
    assert read(x[0], x[1, :, None]) == x.tolist()
    assert read([x[0], x[1, :3]]) == [[0, 1, 2, 3, 4], [5, 6, 7]]


def test_a_long_sequence_gets_a_sample_of_its_results():
    [influence] = diagnose(recurra.Recurrent("lstm", 1, 4), np.ones(2000)).influence
    assert influence.values.shape == (40, 2000)
    assert (influence.steps[0], influence.steps[-1]) == (0, 1999)
    assert not influence.values[0, 1:].any()


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ((), "at least one input"),
        ((np.ones((5, 3)),), "has 3 features at each step, but the model reads 2"),
        ((np.ones((0, 2)),), "not empty"),
        (([[1, 2], [np.nan, 0]],), "nan in sequence 0 at step 1"),
        (("some text",), "real numbers"),
    ],
)
def test_unusable_sequences_are_refused(inputs, message):
    with pytest.raises(InputError, match=message):
        diagnose(recurra.Recurrent("lstm", 2, 4), *inputs)


def test_unusable_texts_and_models_are_refused(default_tagger):
    with pytest.raises(InputError, match="text 2 of 2 has no words"):
        diagnose(default_tagger, "leave Taipei", "  ")
    with pytest.raises(InputError, match="not trained"):
        diagnose(recurra.Tagger(), "leave Taipei")
    with pytest.raises(InputError, match="not str"):
        diagnose("model.recurra", "leave Taipei")
