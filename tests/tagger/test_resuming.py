"""Going on from a trained model."""

import copy

import numpy as np
import pytest

import recurra
from recurra.errors import InputError, TrainingError
from recurra.estimators.tagger.inputs import as_examples
from recurra.estimators.tagger.rehearsal import rehearsal

PAYMENTS = [
    ([*verb.split(), card], ["O", "O", "B-card"], "pay")
    for verb in ("pay by", "settle with", "charge my")
    for card in ("visa", "amex", "mastercard")
]


@pytest.mark.parametrize("settings", [{}, {"cell": "jordan", "layers": 2}])
def test_a_saved_model_gains_words_labels_and_intents(small, corpus, unseen, settings, tmp_path):
    small(**settings).fit(corpus, unseen).save(tmp_path / "model")
    model = recurra.load(tmp_path / "model")
    before = model.evaluate(unseen)
    model.set_params(epochs=15).fit(PAYMENTS * 3 + corpus[:20], resume=True)
    assert model.evaluate(PAYMENTS).sentence_accuracy == 1
    assert model.evaluate(unseen).f1 > before.f1 - 0.05


def test_new_rows_start_as_the_unknown_ones_they_were(tagger, unseen):
    sentences = [tokens for tokens, *_ in PAYMENTS] + [example.tokens for example in unseen]
    model = copy.deepcopy(tagger).set_params(lr=1e-12, epochs=1).fit(PAYMENTS * 2, resume=True)
    assert len(model.model_.vocabulary.pairs) > len(tagger.model_.vocabulary.pairs)
    for tokens in sentences:
        np.testing.assert_allclose(model.embed(tokens), tagger.embed(tokens), atol=1e-6)
    assert model.predict(sentences[9:]) == tagger.predict(sentences[9:])


def test_a_model_of_intents_gains_entities(small, corpus, unseen):
    model = small().fit([(e.tokens, None, e.intent) for e in corpus])
    assert model.set_params(epochs=12).fit(corpus, unseen, resume=True).evaluate(unseen).f1 > 0.9


@pytest.mark.parametrize(
    ("settings", "data", "message"),
    [
        ({"hidden_size": 64}, PAYMENTS, "hidden_size 24"),
        ({"cell": "gru"}, PAYMENTS, "cell lstm"),
        ({}, [(["dogs"], ["NOUN"])], "gives entities"),
    ],
)
def test_what_cannot_change_is_refused_and_the_model_stays(tagger, unseen, settings, data, message):
    model = copy.deepcopy(tagger).set_params(**settings)
    with pytest.raises(InputError, match=message):
        model.fit(data, resume=True)
    assert model.evaluate(unseen) == tagger.evaluate(unseen)


def test_new_sentences_alone_do_not_wipe_out_the_old_labels(tagger, unseen):
    model = copy.deepcopy(tagger).set_params(epochs=None).fit(PAYMENTS, resume=True)
    before, after = tagger.evaluate(unseen), model.evaluate(unseen)
    assert model.evaluate(PAYMENTS).sentence_accuracy == 1
    assert after.f1 > before.f1 - 0.05
    assert after.intent_accuracy > before.intent_accuracy - 0.05


def test_a_correction_is_not_rehearsed_away(tagger):
    sentences = [["fly", "to", "Lima", "today"], ["go", "to", "Lima"], ["leave", "Lima"]]
    corrected = [(tokens, ["B-hotel" if t == "Lima" else "O" for t in tokens]) for tokens in sentences]
    rehearsed = rehearsal(tagger.model_, as_examples("", corrected), np.random.default_rng(0))
    words = {token for example in rehearsed for token in example.tokens}
    assert "word=lima" in tagger.model_.vocabulary.rows
    assert "lima" not in words
    assert "taipei" in words


def test_the_same_data_again_needs_no_rehearsal(tagger, corpus):
    assert rehearsal(tagger.model_, corpus, np.random.default_rng(0)) == []


def test_old_intents_stay_when_the_new_data_has_all_their_words():
    old = [(["turn", thing, way], None, way) for thing in ("light", "fan") for way in ("on", "off")]
    texts = ["is the light on", "is the fan off", "did you turn the fan on"]
    new = [(text.split(), None, "status") for text in texts]
    model = recurra.Tagger().fit(old * 5).fit(new, resume=True)
    assert model.evaluate(old + new).intent_accuracy == 1


@pytest.mark.parametrize(
    ("old", "new", "text"),
    [
        ("fly to Oslo", "code in c++ .", "code in c++."),
        ("fly to Oslo", "我 要 去 北京", "我要去北京"),
        ("听 u 2 的 歌", "pay by visa", "pay by visa"),
    ],
)
def test_raw_text_is_cut_as_both_the_old_and_the_new_data(small, old, new, text):
    model = small(epochs=1).fit([(old.split(), None, "old")]).fit([(new.split(), None, "new")], resume=True)
    assert [found.tokens for found in model.tag([old, text])] == [old.split(), new.split()]


def test_a_run_that_diverges_at_once_leaves_the_trained_model(tagger, corpus, unseen):
    model = copy.deepcopy(tagger).set_params(lr=1e30)
    with pytest.raises(TrainingError, match="earlier weights are kept"):
        model.fit(corpus)
    assert model.evaluate(unseen) == tagger.evaluate(unseen)
