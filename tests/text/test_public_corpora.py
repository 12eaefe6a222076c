"""Real files, against the counts published with them."""

import csv
import io
import warnings
from functools import cache

import pytest

import recurra
from recurra.text.schemes import to_iob2, to_spans
from recurra.text.scores import evaluate, span_counts
from recurra.text.tokens import Tokenizer
from recurra.text.writers import to_columns, to_json

# sentences, tokens, entities, labels, intents; None where no count is published
COUNTS = {
    "snips/train": (13084, 117700, None, 39, 7),
    "snips/valid": (700, 6384, None, 39, 7),
    "snips/test": (700, 6354, None, 39, 7),
    "atis/train": (4478, 50497, None, 79, 21),
    "atis/valid": (500, 5703, None, 67, 16),
    "atis/test": (893, 9164, None, 69, 20),
    "cais/train/ch.train": (7995, 61221, None, 24, 0),
    "cais/valid/ch.valid": (994, 7616, None, 22, 0),
    "cais/test/ch.test": (1012, 7768, None, 24, 0),
    "mit_restaurant/train.conll": (6894, 63533, None, 8, 0),
    "mit_restaurant/valid.conll": (766, 6992, None, 8, 0),
    "mit_restaurant/test.conll": (1521, 14256, None, 8, 0),
    "mit_movie_trivia/trivia10k13train.bio": (7816, 158823, None, 12, 0),
    "mit_movie_trivia/trivia10k13test.bio": (1953, 39035, None, 12, 0),
    "wnut17/wnut17train.conll": (3394, 62730, None, 6, 0),
    "wnut17/emerging.dev.conll": (1009, 15733, None, 6, 0),
    "wnut17/emerging.test.annotated": (1287, 23394, None, 6, 0),
    "ud_en_partut/en_partut-ud-train.conllu": (1781, 43504, 0, 0, 0),
    "ud_en_partut/en_partut-ud-dev.conllu": (156, 2722, 0, 0, 0),
    "ud_en_partut/en_partut-ud-test.conllu": (153, 3408, 0, 0, 0),
    "kaggle_ner/ner_dataset.csv": (8301, 181296, None, 8, 0),
    "doccano_restaurant/batch_9_meiqw.jsonl": (250, None, 1635, 5, 0),
    "doccano_setswana/admin.jsonl": (454, None, 444, 7, 0),
    "rasa_financial/nlu.yml": (578, None, 258, None, 17),  # 13 of its 591 lines are synonyms
    "slurp/devel.jsonl": (2033, None, 2022, 53, 71),
}


@cache
def load(path):
    with warnings.catch_warnings(action="ignore" if "doccano" in str(path) else "error"):
        return recurra.read(path)


@pytest.mark.parametrize("name", COUNTS)
def test_reads_whole(shared, name):
    examples = load(shared / "data" / name)
    entities = [entity for example in examples for entity in example.entities]
    found = (
        len(examples),
        sum(len(example.tokens) for example in examples),
        len(entities),
        len({entity.label for entity in entities}),
        len({example.intent for example in examples} - {None}),
    )
    assert (
        tuple(None if wanted is None else count for count, wanted in zip(found, COUNTS[name], strict=True))
        == COUNTS[name]
    )


@pytest.mark.parametrize("name", COUNTS)
def test_a_fitted_tokeniser_gives_the_corpus_its_tokens_back(shared, name):
    examples = load(shared / "data" / name)[:1500]
    tokenizer = Tokenizer.fit(example.tokens for example in examples)
    same = sum(tokenizer(" ".join(e.tokens))[0] == [t for t in e.tokens if t != " "] for e in examples)
    assert same >= 0.99 * len(examples)


@pytest.mark.parametrize("name", [name for name in COUNTS if "train" not in name and "test" not in name])
def test_converted_files_read_back_the_same(shared, read, name):
    examples = load(shared / "data" / name)[:500]
    assert read("".join(to_json(example.to_record()) + "\n" for example in examples)) == examples
    assert read("".join(map(to_columns, examples))) == examples


@pytest.mark.parametrize("delimiter", [";", "\t"])
@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
def test_a_table_saved_again_by_a_spreadsheet(shared, read, delimiter, quoting):
    path = shared / "data/kaggle_ner/ner_dataset.csv"
    header, *rows = list(csv.reader(path.read_text("utf-8").split("\n")[:3000]))
    saved = io.StringIO()
    empty = [""] * 4
    csv.writer(saved, delimiter=delimiter, quoting=quoting).writerows(
        [[name.upper() for name in header], *rows[:9], empty, *rows[9:], empty]
    )
    examples = read("\ufeff" + saved.getvalue())[:-1]
    assert len(examples) > 100
    assert examples == load(path)[: len(examples)]


def test_the_official_figures_of_conlleval(shared):
    blocks = (shared / "data/conlleval/tags.txt").read_text().strip().split("\n\n")
    gold, predicted = ([block.split()[side::2] for block in blocks] for side in (0, 1))
    counts = span_counts(gold, predicted)
    assert (counts.gold, counts.predicted, counts.correct) == (459, 539, 371)
    scores = evaluate(*([recurra.Example(" ", tags, tags) for tags in side] for side in (gold, predicted)))
    figures = [
        round(100 * share, 2) for share in (scores.accuracy, scores.precision, scores.recall, scores.f1)
    ]
    assert (scores.tokens, figures) == (961, [84.08, 68.83, 80.83, 74.35])
    assert all(to_spans(to_iob2(to_spans(tags), len(tags))) == to_spans(tags) for tags in predicted)
