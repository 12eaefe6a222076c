"""JSON from annotation tools, and entities marked inside the text."""

import json

import pytest

from recurra.errors import DataError, DataWarning

pytestmark = pytest.mark.filterwarnings("error")

TEXT = "fly to New York"
SPAN = {"start": 7, "end": 15}
TAGS = ["O", "O", "B-city", "I-city"]


def spans(example):
    assert all(example.text[e.start : e.end] == e.text for e in example.entities)
    return [(entity.start, entity.end, entity.label) for entity in example.entities]


def lines(*records):
    return "".join(json.dumps(record) + "\n" for record in records)


def task(*results, **more):
    return {
        "data": {"body": TEXT},
        "annotations": [{"result": [{"value": value} for value in results], **more}],
    }


@pytest.mark.parametrize(
    ("record", "intent"),
    [
        ({"tokens": TEXT.split(), "tags": TAGS, "intent": "go"}, "go"),
        ({"tokens": TEXT.split(), "pos_tags": [1, 2, 3, 3], "ner_tags": TAGS}, None),
        ({"words": TEXT.split(), "labels": ["O", "O", "B-city", "L-city"]}, None),
        ({"text": TEXT, "slots": " ".join(TAGS), "label": "go"}, "go"),
        ({"text": TEXT, "label": [[7, 15, "city"]], "cats": ["go", "ask"]}, "go#ask"),
        ({"text": TEXT, "labels": [[7, 15, "city"]], "tags": ["travel"]}, None),
        ({"text": TEXT, "entities": [{"start_offset": 7, "end_offset": 15, "label": "city"}]}, None),
        (
            {
                "text": TEXT,
                "tokens": [{"text": "fly"}],
                "spans": [{**SPAN, "label": "city"}],
                "answer": "accept",
            },
            None,
        ),
        ({"text": TEXT, "intent": "go", "entities": [{**SPAN, "entity": "city", "value": "NYC"}]}, "go"),
        ({"text": TEXT, "label": [{**SPAN, "text": "New York", "labels": ["city"]}]}, None),
        (task({**SPAN, "text": "New York", "labels": ["city"]}, {"choices": ["go"]}), "go"),
        ({"text": TEXT, "annotations": {"entities": [[7, 15, "city"]]}}, None),
        ({"text": TEXT, "ents": [{**SPAN, "label": "city"}], "cats": {"go": 1.0, "ask": 0.0}}, "go"),
        ({"tokens": TEXT.split(), "tags": ["VB", "TO", "NNP", "NNP"], "ner_tags": TAGS}, None),
        ([TEXT, {"entities": [[7, 15, "city"]]}], None),
        ({"utt": TEXT, "annot_utt": "fly to [city : New York]", "intent": "go"}, "go"),
    ],
)
@pytest.mark.parametrize("layout", ["lines", "list", "wrapped"])
def test_each_tools_record(read, record, intent, layout):
    document = [record, record] if layout == "list" else {"data": [record, record]}
    examples = read(lines(record, record) if layout == "lines" else json.dumps(document, indent=1))
    assert [(e.text, e.tags, spans(e), e.intent) for e in examples] == [
        (TEXT, TAGS, [(7, 15, "city")], intent)
    ] * 2


def test_tags_written_as_numbers_need_their_names(read):
    content = lines({"tokens": TEXT.split(), "ner_tags": [0, 0, 1, 2]})
    assert read(content, tag_names=["O", "B-city", "I-city"])[0].tags == TAGS
    with pytest.raises(DataError, match=r"is a number.*--tag-names"):
        read(content)
    with pytest.raises(DataError, match="'2' has no name"):
        read(content, tag_names=["O", "B-city"])


def test_a_record_without_spans_among_others_has_no_entities(read):
    examples = read(lines({"text": "hi", "intent": "a"}, {"text": TEXT, "entities": [[7, 15, "city"]]}))
    assert [example.tags for example in examples] == [["O"], TAGS]
    assert read(lines({"text": "hi", "label": ["a"]}))[0].tags is None


@pytest.mark.parametrize(
    ("text", "marked", "tokens", "expected", "message"),
    [
        ("wake me at7am", [[10, 13, "T"]], ["wake", "me", "at", "7am"], [(10, 13, "T")], "token split"),
        ("to Oslo now", [[3, 8, "L"]], ["to", "Oslo", "now"], [(3, 7, "L")], "trimmed"),
        (
            "a b c",
            [[0, 1, "X"], [0, 3, "Y"], [2, 5, "Z"]],
            ["a", "b", "c"],
            [(0, 3, "Y")],
            r"overlapping.*2 times",
        ),
        ("a b", [[1, 2, "X"]], ["a", "b"], [], "without any text"),
        (
            "🙂 fly to Oslo",
            [{"start": 10, "end": 14, "text": "Oslo", "label": "L"}],
            ["🙂", "fly", "to", "Oslo"],
            [(9, 13, "L")],
            "UTF-16",
        ),
        ("🙂 to Oslo now", [[6, 10, "L"]], ["🙂", "to", "Oslo", "now"], [(5, 9, "L")], "UTF-16"),
    ],
)
def test_spans_are_repaired_aloud(read, text, marked, tokens, expected, message):
    with pytest.warns(DataWarning, match=f"data.txt:2: .*{message}"):
        (example,) = read("\n" + lines({"text": text, "label": marked}))
    assert (example.tokens, spans(example)) == (tokens, expected)


@pytest.mark.parametrize(
    "records",
    [
        [task({"choices": ["go"]}), task()],
        [
            {"text": TEXT, "accept": ["go"], "answer": "accept"},
            {"text": "a", "accept": [], "answer": "accept"},
        ],
        [{"text": TEXT, "label": ["go"]}, {"text": "skipped", "label": []}],
    ],
    ids=["Label Studio", "Prodigy", "doccano"],
)
def test_a_project_of_intents_does_not_say_that_there_are_no_entities(read, records):
    with pytest.warns(DataWarning, match=":2: sentence without any label"):
        assert [(e.intent, e.tags) for e in read(lines(*records))] == [("go", None)]


def test_an_annotation_replaces_imported_suggestions(read):
    record = {**task(), "data": {"text": TEXT, "source": "web", "spans": [[0, 3, "verb"]]}}
    assert read(lines(record))[0].tags == ["O"] * 4


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ({"slots": {"city": "New York"}}, "'slots' left out"),
        ({"entities": ["New York"]}, "'entities' left out"),
        ({"spans": [{**SPAN, "label": "city", "answer": "reject"}]}, "rejected or ignored span"),
    ],
)
def test_entities_that_are_not_read_are_reported(read, more, message):
    with pytest.warns(DataWarning, match=f":1: {message}"):
        assert read(lines({"text": TEXT, "intent": "go", **more}))[0].entities == []


def test_code_point_offsets_after_an_emoji_are_left_alone(read):
    assert spans(read(lines({"text": "🙂 to Oslo now", "label": [[5, 9, "L"]]}))[0]) == [(5, 9, "L")]


@pytest.mark.parametrize(
    ("record", "message"),
    [
        ({"text": "no", "spans": [], "answer": "reject"}, "rejected"),
        (None, "empty record"),
        (task(was_cancelled=True), "without an annotation"),
        ({"text": " ", "label": []}, "empty sentence"),
    ],
)
def test_records_that_are_no_examples_are_reported(read, record, message):
    with pytest.warns(DataWarning, match=f":2: .*{message}"):
        assert len(read(lines({"text": "yes", "spans": []}, record))) == 1


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('{"text": "a", "label": [[0, 9, "X"]]}', "not within a text of 1"),
        ('{"text": "a b", "spans": [{"start": 0, "end": 1, "text": "b", "label": "X"}]}', "says 'b'"),
        ('{"text": "a", "label": [[0, 1]]}', "needs a start, an end and a label"),
        ('{"tokens": ["a", "b"], "tags": ["O"]}', "2 tokens but 1 tags"),
        ('{"tokens": ["a", "b"], "tags": ["O", null]}', "must be strings"),
        ('{"text": "a", "tokens": ["a"], "tags": ["B-X"], "entities": []}', "disagree"),
        ('{"tokens": ["a"], "colour": ["red"]}', "no labels among tokens, colour"),
        ('{"text": {"0": "a"}, "label": {"0": "go"}}', 'orient="records"'),
        ('{"body": "a"}', "no text or tokens among body"),
        ('{"text": "a \\ud83d", "label": []}', "surrogate"),
        ('{"text": "a", "label": [', "not valid JSON"),
        ("7", "must be a JSON object"),
    ],
)
def test_bad_records_are_refused_with_their_line(read, line, message):
    with pytest.raises(DataError, match=f"data.txt:2: .*{message}"):
        read('{"text": "fine", "label": []}\n' + line + "\n")


@pytest.mark.parametrize(
    ("name", "content"), [("a.json", "[" * 100_000), ("a.yml", "nlu: " + "[" * 100_000)], ids=["json", "yaml"]
)
def test_deep_nesting_is_refused(read, name, content):
    with pytest.raises(DataError, match="nest"):
        read(content, name)


def test_a_cut_off_list_is_refused(read):
    with pytest.raises(DataError, match="never closed"):
        read('[{"text": "a", "label": []},')


def test_one_file_may_hold_every_split(read):
    content = lines(
        *({"annot_utt": name, "partition": name, "intent": "x"} for name in ("train", "dev", "test"))
    )
    assert len(read(content)) == 3
    assert [(e.text, e.tags) for e in read(content, split="dev")] == [("dev", ["O"])]


def test_one_stray_record_does_not_let_the_test_split_into_training(read):
    content = lines(*({"text": name, "split": name, "intent": "x"} for name in ("train", "test", "spare")))
    with pytest.warns(DataWarning, match=":3: record of no known split"):
        assert [e.text for e in read(content, split="train")] == ["train"]
    with pytest.raises(DataError, match="splits test and train, but none of dev"):
        read(content, split="dev")


RASA = """version: "3.1"
nlu:
- intent: no
  examples: |
    - reopen the [pen](item)
    - 🙂 [NYC](city:New York) to [Oslo]{"entity": "city", "role": "to"}
- synonym: credit
  examples: |
    - credit card
- intent: greet
  examples:
  - text: |
      hi [you]
"""


def test_rasa(read):
    examples = read(RASA, "nlu.yml")
    assert [(e.text, e.intent, spans(e)) for e in examples] == [
        ("reopen the pen", "no", [(11, 14, "item")]),
        ("🙂 NYC to Oslo", "no", [(2, 5, "city"), (9, 13, "city.to")]),
        ("hi [you]", "greet", []),
    ]
    with pytest.raises(DataError, match=r"nlu.yml:6: the mark .* is not JSON"):
        read(RASA.replace('"entity"', "entity"), "nlu.yml")
    with pytest.raises(DataError, match="repeated"):
        read(RASA.replace("- intent: greet", "  examples: x\n- intent: greet"), "nlu.yml")
    with pytest.raises(DataError, match="run together"):
        read("nlu:\n- intent: a\n  examples: >\n    - hi\n    - ho\n\n    - yo\n", "nlu.yml")
    with pytest.warns(DataWarning, match="nlu.yml:5: brackets"):
        read(RASA.replace("(item)", "(item"), "nlu.yml")


def test_marked_lines(read):
    assert [spans(e) for e in read("wake me at [time : 7:30 am]\nstop\n")] == [[(11, 18, "time")], []]
    (example,) = read("## intent:open\n- reopen the [pen](item)\n\n## synonym:x\n- y\n")
    assert (example.intent, spans(example)) == ("open", [(11, 14, "item")])
