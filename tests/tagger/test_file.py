"""A tagger's file whose checksum is right but whose parts do not fit together."""

import numpy as np
import pytest

import recurra
from recurra.errors import ModelFileError
from recurra.estimators import model_file

CHANGES = {
    "features": [
        lambda f: f[:-1],
        lambda f: [*f, "word=more"],
        lambda f: ["x", *f[1:]],
        lambda f: [3, *f[1:]],
    ],
    "tags": [lambda t: [], lambda t: t[:-2], lambda t: [*t[:-1], "I-other"], lambda t: [*t[:-1], t[0]]],
    "intents": [lambda i: i[:-1], lambda i: [*i, "more"], lambda i: None],
    "pair_count": [lambda n: n + 1, lambda n: -1, str],
    "tokenizer": [lambda t: {}, lambda t: t | {"whole": [1]}],
    "pairs": [lambda p: p[::-1], lambda p: p - 1000, lambda p: p + 100_000, lambda p: p.astype(np.int64)],
    "embedding": [lambda e: e[:-1], lambda e: e[:, :-1], lambda e: e * np.nan],
    "transitions": [lambda t: t[:-1], lambda t: t[:1], lambda t: t + np.inf],
    "calibration": [lambda c: c[:1], lambda c: c * np.nan],
    "tag_head.weight": [lambda w: w[:-1], lambda w: w[:, :-1]],
    "intent_head.bias": [lambda b: b[:-1]],
}


@pytest.mark.parametrize(
    ("name", "index"), [(name, n) for name in CHANGES for n in range(len(CHANGES[name]))]
)
def test_it_is_refused(tagger, tmp_path, name, index):
    tagger.save(path := tmp_path / "model")
    contents = model_file.read(path)
    part = contents.data if name in contents.data else contents.arrays
    part[name] = CHANGES[name][index](part[name])
    model_file.write(path, contents)
    with pytest.raises(ModelFileError, match="model: "):
        recurra.load(path)


def test_a_cell_that_supplies_the_scores_must_supply_one_for_each_tag(small, corpus, tmp_path):
    small("jordan", epochs=1).fit(corpus[:30], checkpoint=(path := tmp_path / "model"))
    contents = model_file.read(path)
    contents.data["tags"] += ["B-more", "I-more"]
    model_file.write(path, contents)
    with pytest.raises(ModelFileError, match="a score for each"):
        recurra.load(path)
