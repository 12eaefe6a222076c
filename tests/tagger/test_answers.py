"""What a trained tagger answers."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from recurra import Tagger
from recurra.errors import InputError
from recurra.estimators.tagger import features
from recurra.estimators.tagger.calibration import Calibration
from recurra.limits import MAX_SENTENCE_TOKENS
from recurra.text.schemes import to_iob2, to_spans


def test_the_verb_decides_the_citys_label(tagger):
    arrive, leave = tagger.tag(["arrive Taipei on November 2nd", "leave Taipei on November 2nd"])
    assert [(e.start, e.end, e.label) for e in arrive.entities] == [(7, 13, "destination"), (17, 29, "date")]
    assert leave.tags == ["O", "B-origin", "O", "B-date", "I-date"]
    assert leave.intent == "book_flight"
    assert min(leave.intent_score, *(entity.score for entity in leave.entities)) > 0.7


def test_empty_input_gives_empty_answers(tagger):
    found = tagger.tag(["hi", "", "  "])
    assert [example.tags for example in found][1:] == [[], []]
    assert (found[1].intent, found[1].intent_score, found[1].entities) == (None, None, [])
    assert tagger.tag([]) == tagger.predict([]) == []
    assert tagger.predict([[]]) == [[]]
    assert tagger.predict([[], []]) == [[], []]


@settings(max_examples=60)
@given(
    st.lists(
        st.sampled_from(["to", "Oslo", "May", "3rd", "\u200c", "台北", "🙂", "é", ""]) | st.text(max_size=4)
    )
)
def test_any_text_gets_legal_tags_and_true_offsets(tagger, words):
    text = " ".join(words)
    [found] = tagger.tag([text])
    assert found.tags == to_iob2(to_spans(found.tags), len(found.tokens))
    assert [found.tags] == tagger.predict([found.tokens])
    assert all(text[e.start : e.end] == e.text and 0 <= e.score <= 1 for e in found.entities)


def test_a_sentence_gets_the_same_answer_alone_and_beside_longer_ones(tagger, unseen):
    texts = [example.text for example in unseen]
    long = " ".join(["leave Taipei on Friday"] * 1250)
    *together, last = tagger.tag([*texts, *texts * 5, long])
    assert len(last.tags) == 5000
    assert together == [tagger.tag([text])[0] for text in texts] * 6


def test_min_score_drops_entities_and_intents_under_it(tagger, unseen):
    texts = [example.text for example in unseen]
    everything = tagger.tag(texts)
    for scores in ([e.score for x in everything for e in x.entities], [x.intent_score for x in everything]):
        least = float(np.median(scores))
        for whole, cut in zip(everything, tagger.tag(texts, min_score=least), strict=True):
            assert cut.entities == [entity for entity in whole.entities if entity.score >= least]
            assert len(to_spans(cut.tags)) == len(cut.entities)
            assert cut.intent == (whole.intent if whole.intent_score >= least else None)
            assert cut.intent_score == whole.intent_score


def test_unrelated_text_scores_low(tagger):
    texts = ["purple monkeys dislike dishwashers", "add this song by Queen to my playlist", "zxq vbn"]
    assert max(example.intent_score for example in tagger.tag(texts)) < 0.3


@pytest.mark.parametrize("recase", [str.lower, str.upper, str.title])
def test_other_casing_costs_little(tagger, unseen, recase):
    recased = [(list(map(recase, example.tokens)), example.tags) for example in unseen]
    assert tagger.evaluate(recased).f1 > 0.93


def test_a_lower_case_corpus_gives_a_model_that_ignores_case(small, corpus):
    model = small(epochs=1).fit([([t.lower() for t in e.tokens], e.tags) for e in corpus])
    np.testing.assert_array_equal(model.embed(["LEAVE", "Ｔaipei"]), model.embed(["leave", "taipei"]))


def test_threads_and_pickles_give_the_same_answers(tagger, unseen):
    texts = [example.text for example in unseen]
    wanted, copy = tagger.tag(texts), pickle.loads(pickle.dumps(tagger))
    with ThreadPoolExecutor(8) as threads:
        assert list(threads.map(copy.tag, [texts] * 16)) == [wanted] * 16
        assert [found for [found] in threads.map(copy.tag, [[text] for text in texts])] == wanted


def test_the_token_cache_is_bounded(tagger, monkeypatch):
    monkeypatch.setattr(features, "_CACHED_TOKENS", 50)
    sentence = ["leave", "Taipei", *map(str, range(10_000, 10_400)), "x" * 1000]
    assert tagger.predict([sentence]) == tagger.predict([sentence])
    cache = tagger.model_.vocabulary._cache
    assert len(cache) <= 50
    assert sentence[-1] not in cache


def test_a_trace_holds_the_layers_output_for_each_text(tagger):
    trace = tagger.trace(["leave Taipei on Friday", "", "hi"])
    y, _ = tagger.layer_(tagger.embed(["leave", "Taipei", "on", "Friday"])[None])
    assert trace["f"].shape == (3, 4, 48)
    np.testing.assert_allclose(trace["h"][0], y[0], atol=1e-6)
    assert not trace["h"][1].any()


def test_calibration_recovers_the_curve_behind_the_answers():
    random, truth = np.random.default_rng(0), Calibration(0.4, -0.5)
    probabilities = 1 / (1 + np.exp(-random.normal(4, 4, 20_000)))
    answers = [(p, random.random() < truth(p)) for p in probabilities]
    assert Calibration().fitted(answers) == pytest.approx(truth, abs=0.05)
    assert Calibration(0.5, 1.0).fitted([]) == Calibration(0.5, 1.0)
    assert 0.4 < Calibration().fitted([(0.99, True)] * 10)(0.5) < 0.6


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda tagger: tagger.tag("one text"), "list of strings"),
        (lambda tagger: tagger.tag([["a", "b"]]), "predict takes tokens"),
        (lambda tagger: tagger.tag(["a"], min_score=50), "from 0 to 1"),
        (lambda tagger: tagger.predict(["leave Taipei"]), "tag takes raw text"),
        (lambda tagger: tagger.predict([["a", 3]]), "token must be a string"),
        (lambda tagger: tagger.predict([[["a"]]]), "token must be a string"),
        (lambda tagger: tagger.predict([["a"] * (MAX_SENTENCE_TOKENS + 1)]), "past the limit"),
        (lambda tagger: Tagger().tag(["a"]), "not trained"),
    ],
)
def test_wrong_arguments_are_named(tagger, call, message):
    with pytest.raises(InputError, match=message):
        call(tagger)
