import json

import pytest

from recurra import Example
from recurra.errors import InputError
from recurra.text.schemes import to_spans
from recurra.text.scores import calibration_error, evaluate, span_counts


def example(tags, intent=None):
    return Example.from_tokens(["w"] * len(tags.split()), tags.split(), intent)


@pytest.mark.parametrize(
    "tags",
    [
        "B-a I-a I-a B-a O B-b-c",
        "I-a I-a I-a B-a O I-b-c",
        "B-a I-a E-a S-a O S-b-c",
        "B-a I-a L-a U-a O U-b-c",
        "B-a M-a E-a S-a O S-b-c",
        "I-a I-a E-a I-a O I-b-c",
    ],
)
def test_every_scheme_gives_the_same_spans(tags):
    assert to_spans(tags.split()) == [(0, 3, "a"), (3, 4, "a"), (5, 6, "b-c")]


def test_a_tag_splits_at_its_first_hyphen():
    scores = evaluate([example("B-from-city")], [example("B-to-city")])
    assert (scores.f1, list(scores.labels)) == (0, ["from-city", "to-city"])


def test_plain_tags_keep_their_names():
    gold, predicted = example("NOUN NOUN INTJ"), example("NOUN VERB INTJ")
    scores = evaluate([gold], [predicted])
    assert scores.accuracy == scores.f1 == span_counts([gold.tags], [predicted.tags]).f1 == 2 / 3
    assert (list(scores.labels), scores.confused_labels) == (["INTJ", "NOUN", "VERB"], [("NOUN", "VERB", 1)])


def test_a_worked_example():
    gold = [
        example("B-a I-a O B-b", "x"),
        example("B-a", "x#y"),
        example("B-b", "y"),
        Example.from_text("w", None, "y"),
    ]
    predicted = [example("B-a O O B-a", "x"), example("B-a", "x"), example("B-b", "y"), example("B-a", "y")]
    for found in predicted:
        found.intent_score = 0.95
        for entity in found.entities:
            entity.score = 0.75
    scores = evaluate(gold, predicted)
    assert (scores.precision, scores.recall, scores.accuracy) == (2 / 4, 2 / 4, 4 / 6)
    assert (scores.intent_accuracy, scores.sentence_accuracy) == (3 / 4, 2 / 4)
    assert (scores.entity_calibration_error, scores.intent_calibration_error) == pytest.approx((0.25, 0.2))
    assert sorted(scores.confused_labels) == [("O", "a", 1), ("a", "O", 1), ("b", "a", 1)]
    result = json.loads(json.dumps(scores.to_dict(errors=True)))
    assert result["labels"]["a"] == {
        "f1": 0.4,
        "precision": 1 / 3,
        "recall": 0.5,
        "gold": 2,
        "predicted": 3,
        "correct": 1,
    }
    assert [pair["gold"]["intent"] for pair in result["errors"]] == ["x", "x#y"]


def test_errors_in_different_bins_do_not_cancel():
    assert calibration_error([(1.0, False), (0.0, True)]) == 1


def test_what_the_data_lacks_is_not_scored():
    assert evaluate([example("O")], [example("O", "x")]).intent_accuracy is None
    assert evaluate([Example.from_text("w", None, "x")], [example("O", "x")]).f1 is None
    with pytest.raises(InputError, match="2 tags but 1"):
        evaluate([example("O O")], [example("O")])
