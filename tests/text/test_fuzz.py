"""Damaged files give examples that hold together, or a DataError of one line."""

import json
import os
import random
import warnings

import pytest

from recurra.errors import DataError
from recurra.text.schemes import marks_spans, to_spans
from recurra.text.writers import to_json

ROUNDS = int(os.environ.get("RECURRA_FUZZ_ROUNDS", 200))
SPAN = {"start": 3, "end": 7, "text": "Oslo", "labels": ["LOC"]}
RECORDS = [
    {"text": "to Oslo", "tokens": ["to", "Oslo"], "tags": ["O", "B-LOC"], "intent": "go", "entities": [SPAN]},
    {"text": "🙂 Oslo", "label": [[3, 7, "LOC"]], "cats": {"go": 1}, "answer": "accept", "split": "dev"},
    {
        "data": {"text": "to Oslo"},
        "annotations": [{"result": [{"value": SPAN}, {"value": {"choices": ["a"]}}]}],
    },
    ["to Oslo", {"entities": [[3, 7, "LOC"]]}],
]
SAMPLES = {
    "a.conll": '# intent = go\n# text_json = "to Oslo"\nto\tO\nOslo\tB-LOC\n\n-DOCSTART- O\n听 O\n  O\n',
    "b.txt": "1 dogs NOUN\n2 bark VERB\n\n1 hi INTJ\n",
    "a.conllu": "# text = hi\n1\thi\thi\tINTJ\t_\t_\t0\troot\t_\t_\n\n1-2\tdu\t_\t_\t_\t_\t_\t_\t_\t_\n",
    "a.csv": 'Sentence #,Word,Tag,intent\n1,",",O,a\n,Oslo,B-LOC,\n2,hi,O,b\n',
    "b.csv": "text;tokens;tags;label\nto Oslo;['to', 'Oslo'];O B-LOC;go\nhi;;;\"[[0, 2, 'X']]\"\n",
    "a.jsonl": "\n".join(map(json.dumps, RECORDS)),
    "a.yml": 'nlu:\n- intent: a\n  examples: |\n    - [x](y) [z]{"entity": "w"}\n'
    "- intent: b\n  examples:\n  - text: hi\n",
    "a.md": '## intent:a\n- [x](y:z) [t : u] [v][{"entity": "w"}]\n',
}
PIECES = [
    *"\n\t ,;\"'[]{}():#-|\\&*!0O\r\0\u2028²",
    "B-X",
    "null",
    "\\ud800",
    "1e999",
    "-1",
    "9" * 30,
    "[]",
    "{}",
    "\n\n",
]
VALUES = [
    None,
    True,
    -1,
    1.5,
    "",
    " ",
    "O",
    "[",
    "[[",
    [],
    {},
    [None],
    [[]],
    [{}],
    {"a": []},
    ["a", 1],
    10**30,
]


def check(read, content, name):
    try:
        with warnings.catch_warnings(action="ignore"):
            examples = read(content, name)
    except DataError as error:
        message = str(error)
    else:
        for example in examples:
            assert example.tokens == [example.text[start:end] for start, end in example.offsets]
            assert example.tags is None or len(example.tags) == len(example.tokens)
            if example.entities:
                assert marks_spans(example.tags)
                assert [e.label for e in example.entities] == [
                    label for _, _, label in to_spans(example.tags)
                ]
            assert json.loads(to_json(example.to_record()).encode())["text"] == example.text
        return
    assert name in message
    assert "\n" not in message


@pytest.mark.parametrize("name", SAMPLES)
def test_damaged_text(read, name):
    rng = random.Random(name)
    for _ in range(ROUNDS):
        content = SAMPLES[name]
        for _ in range(rng.randint(1, 4)):
            at = rng.randrange(len(content) + 1)
            content = (
                content[:at]
                + rng.choice([*PIECES, "", content[at // 2 : at]])
                + content[at + rng.choice([0, 0, 1, 5, 40]) :]
            )
        check(read, content, name)


def test_values_of_the_wrong_type(read):
    rng = random.Random(0)

    def damaged(value):
        if rng.random() < 0.08:
            return rng.choice(VALUES)
        if isinstance(value, dict):
            return {key: damaged(item) for key, item in value.items()}
        return [damaged(item) for item in value] if isinstance(value, list) else value

    for _ in range(3 * ROUNDS):
        check(read, json.dumps(damaged(rng.choice(RECORDS))), "a.json")
