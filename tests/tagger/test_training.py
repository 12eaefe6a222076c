"""Training on each kind of data, with each kind of cell."""

from dataclasses import replace

import numpy as np
import pytest

import recurra
from recurra import cell, sigmoid
from recurra.cells import BUILT_IN
from recurra.errors import DataError, DataWarning, InputError
from recurra.estimators.tagger.adversary import Adversary
from recurra.estimators.tagger.augmentation import Lessons
from recurra.estimators.tagger.development import hold_out
from recurra.estimators.tagger.network import Regime
from recurra.kernels.sequences import Sequences
from recurra.nn.gradients import RowGradient
from recurra.text.example import Example
from recurra.text.schemes import to_iob2, to_spans


@cell
def mingru(p, x, h):
    z = sigmoid(p.linear("z", x))
    return dict(h=(1 - z) * h + z * p.linear("n", x))


@pytest.mark.parametrize("kind", [*BUILT_IN, mingru])
def test_every_cell_learns_and_is_saved(small, corpus, unseen, kind, tmp_path):
    epochs = 24 if kind == "jordan" else 8  # all that it remembers must pass through its tags
    model = small(kind, epochs=epochs).fit(corpus, corpus[:50], checkpoint=tmp_path / "model")
    scores = recurra.load(tmp_path / "model").evaluate(unseen)
    assert scores == model.evaluate(unseen)
    assert min(scores.f1, scores.intent_accuracy) > 0.85
    assert (model.model_.network.tag_head is None) == (kind == "jordan")


@pytest.mark.parametrize("settings", [{"crf": False}, {"layers": 2}, {"bidirectional": False}])
def test_other_shapes_learn(small, corpus, unseen, settings):
    model = small(**settings).fit(corpus, corpus[:50])
    assert model.evaluate(unseen).f1 > 0.9
    assert model.model_.network.crf.parameter.value.any() == model.crf


@pytest.mark.parametrize("settings", [{}, {"crf": False}, {"cell": "jordan"}])
def test_gradients_match_finite_differences(small, corpus, settings):
    model = small(epochs=1, lr=1e-3, **settings).fit(corpus[:20]).model_
    random = np.random.default_rng(0)
    lessons = Lessons(corpus[:20], model.vocabulary, model.labels, random)
    batch = lessons.batch(np.arange(lessons.count))

    def step():
        return model.network.gradients(
            batch, Regime(0.2, settings.get("crf", True), 0, np.random.default_rng(1), 0.7)
        )

    for parameter, gradient in step()[1].items():
        if isinstance(gradient, RowGradient):
            rows, values, sources = gradient
            np.add.at(gradient := np.zeros_like(parameter.value), rows, values[sources])
        start, size, losses = parameter.value.copy(), np.linalg.norm(gradient), []
        for distance in (2e-3, -2e-3, 0):
            parameter.value[...] = start + gradient * (distance / size)
            parameter.version += 1
            losses.append(step()[0])
        assert (losses[0] - losses[1]) / 4e-3 == pytest.approx(size, rel=0.03)


def test_a_token_is_next_pushed_up_its_last_gradient():
    adversary, dx = Adversary(3, 2, 0.5), np.array([[3, 4], [0, 0], [1e-4, 0], [7, 7]], np.float32)
    adversary.learn(np.array([2, 0, 1, 3]), dx, Sequences.joined([2, 1, 1]))
    expected = [[0, 0], [0.5**0.5, 0], [0.6, 0.8], [0, 0], [0, 0]]  # past the corpus there is no push
    np.testing.assert_allclose(adversary.pushes(np.arange(5)), expected, rtol=1e-6)


def test_evaluating_labels_that_the_model_lacks_warns(tagger):
    with pytest.warns(DataWarning, match="unknown to the model.*: ORIGIN$"):
        assert tagger.evaluate([(["leave", "Taipei"], ["O", "B-ORIGIN"])]).f1 == 0


def test_varied_sentences_keep_their_labels_and_words_together(tagger, corpus):
    model = tagger.model_
    lessons = Lessons(corpus, model.vocabulary, model.labels, np.random.default_rng(0))
    ids, sequences, tags, intents, _ = lessons.batch(np.arange(len(corpus)))
    names = [model.labels.tags[tag] for tag in tags]
    seen = {("word=" + t.lower(), tag) for e in corpus for t, tag in zip(e.tokens, e.tags, strict=True)}
    pairs = zip([model.vocabulary.names[row] for row in ids[:, 0]], names, strict=True)
    assert {pair for pair in pairs if pair[0] != "word="} <= seen
    varied = [list(part) for part in np.split(np.array(names, object), sequences.lengths.cumsum()[:-1])]
    assert varied != [example.tags for example in corpus]
    for example, found, intent in zip(corpus, varied, intents, strict=True):
        assert found == to_iob2(to_spans(found), len(found))
        assert [label for *_, label in to_spans(found)] == [entity.label for entity in example.entities]
        assert model.labels.intents[intent] == example.intent


@pytest.mark.parametrize("kind", ["lstm", "jordan"])
def test_intents_alone(small, corpus, unseen, kind):
    model = small(kind).fit([example.tokens for example in corpus], intents=[e.intent for e in corpus])
    assert model.evaluate([replace(e, tags=None) for e in unseen]).intent_accuracy > 0.9
    assert model.predict([["leave", "Taipei"]]) == [["O", "O"]]


def test_a_mix_of_sentences_with_only_tags_and_only_an_intent(small, corpus, unseen):
    mixed = [replace(e, tags=None) if n % 2 else replace(e, intent=None) for n, e in enumerate(corpus)]
    scores = small(epochs=12).fit(mixed).evaluate(unseen)
    assert min(scores.f1, scores.intent_accuracy) > 0.9


def test_plain_tags_from_plain_lists(small):
    tokens = [["dogs", "bark"], ["the", "bark", "peels"], ["oh"]]
    tags = [["NOUN", "VERB"], ["DET", "NOUN", "VERB"], ["INTJ"]]
    model = small(epochs=40).fit(tokens, tags)
    assert model.predict(tokens) == tags
    [found] = model.tag(["dogs bark"])
    assert (found.tags, found.entities, found.intent) == (tags[0], [], None)


def test_one_sentence_in_another_scheme_with_the_defaults():
    tokens = ["Oslo", "to", "San", "Remo"]
    model = recurra.Tagger().fit([(tokens, ["S-city", "O", "B-city", "E-city"]), ([], [])])
    assert model.predict([tokens]) == [["B-city", "O", "B-city", "I-city"]]


def test_a_seed_fixes_the_file(small, corpus, tmp_path):
    for name, seed in zip("abc", (0, 0, 1), strict=True):
        small(seed=seed, epochs=2).fit(corpus[:100]).save(tmp_path / name)
    a, b, c = (recurra.load(tmp_path / name).layer_.parameter.value for name in "abc")
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()
    assert (a == b).all()
    assert (a != c).any()


def test_a_label_only_in_the_development_set_warns_once_and_is_a_miss(small, corpus):
    dev = [Example.from_tokens(["by", "visa"], ["O", "B-card"])] * 2
    with pytest.warns(DataWarning, match="only in the development data.*: card$") as caught:
        model = small(epochs=2).fit(corpus, dev)
    assert len(caught) == 1
    assert model.history_.best.dev_score == 0


def test_the_best_epoch_is_kept(small, corpus):
    # The better a model learns the corpus, the worse it does here.
    swap = {"B-origin": "B-destination", "B-destination": "B-origin"}
    dev = [(e.tokens, [swap.get(tag, tag) for tag in e.tags]) for e in corpus[:100]]
    model = small(lr=0.01).fit(corpus, dev)
    scores = [epoch.dev_score for epoch in model.history_.epochs]
    tied = [score for score in scores if score > max(scores) - 0.1 / len(dev) ** 0.5]
    assert model.evaluate(dev).f1 == tied[-1] != scores[-1]


def test_a_labels_only_sentence_is_never_held_out(corpus):
    rare = [Example.from_tokens(["x"], [f"B-{n}"]) for n in range(30)]
    rare += [Example.from_tokens(["x"], None, str(n)) for n in range(30)]
    kept, held = hold_out([*rare, *corpus[:140]], np.random.default_rng(0))
    assert (kept[:60], len(kept), len(held)) == (rare, 180, 20)


def test_a_small_corpus_is_learned_whole_in_the_end(small, corpus):
    examples = [(["to", f"town{n}"], ["O", "B-city"]) for n in range(100)]
    reports = []
    model = small(epochs=2).fit(examples, progress=reports.append)
    assert all(f"word=town{n}" in model.model_.vocabulary.rows for n in range(100))
    assert [report.step for report in reports] == sorted({report.step for report in reports})
    assert (reports[-1].epoch, reports[-1].step) == (reports[-1].epochs, reports[-1].steps)


def test_an_interruption_leaves_the_best_epoch_in_memory_and_on_disk(small, corpus, unseen, tmp_path):
    def interrupt(progress):
        if progress.epoch == 4:
            raise KeyboardInterrupt

    model = small()
    with pytest.raises(KeyboardInterrupt):
        model.fit(corpus, unseen, progress=interrupt, checkpoint=tmp_path / "model")
    scores = model.evaluate(unseen)
    assert scores == recurra.load(tmp_path / "model").evaluate(unseen)
    assert (scores.f1 + scores.intent_accuracy) / 2 == max(e.dev_score for e in model.history_.epochs)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("train.conll",), "as recurra.read gives"),
        (([],), "no sentence with tags or an intent"),
        (([["a"]],), "no sentence with tags or an intent"),
        (([(["a"], ["O"])],), "nothing to learn"),
        (([(["a"], ["B-x"]), (["a"], [])],), "sentence 2: 1 tokens but 0 tags"),
        (([(["a"], [3])],), "tags must be strings"),
        (([(["a"], ["B-x"], 3)],), "intent must be a string"),
        (([["a"], ["b"]], [["B-x"]]), "2 sentences, but tags for 1"),
        (([(["a"], ["B-x"])], []), "development data has no sentence"),
        (([(["a"], [str(n)]) for n in range(2001)],), "2,001 different tags"),
    ],
)
def test_unusable_data_is_refused_with_its_cause(small, arguments, message):
    with pytest.raises(InputError, match=message):
        small().fit(*arguments)


@pytest.mark.parametrize(
    "setting",
    ["epochs", "batch_size", "embedding_size", "hidden_size", "dropout", "adversarial", "lr", "seed"],
)
def test_a_wrong_setting_is_named(small, corpus, setting):
    with pytest.raises(InputError, match=setting):
        small(**{setting: -1}).fit(corpus[:5])


def test_an_unwritable_checkpoint_is_found_before_training(small, corpus, tmp_path):
    with pytest.raises(InputError, match="cannot be written"):
        small().fit(corpus, checkpoint=tmp_path / "missing" / "model", progress=pytest.fail)


@pytest.mark.parametrize("width", [4, 40])
def test_vectors_label_words_that_training_never_saw(small, width, tmp_path):
    random, path = np.random.default_rng(0), tmp_path / "vectors.txt"
    words = ["".join(random.choice(list("abcdefgh"), 7)) for _ in range(200)]
    vectors = random.normal(size=(2, width))[np.arange(200) % 2] + random.normal(size=(200, width)) * 0.1
    path.write_text(
        "".join(f"{w.title()} {' '.join(map(str, v))}\n" for w, v in zip(words, vectors, strict=True))
    )
    examples = [(["see", word], ["O", "B-odd" if n % 2 else "B-even"]) for n, word in enumerate(words)]
    small(vectors=path).fit(examples[:100], checkpoint=tmp_path / "model")
    assert recurra.load(tmp_path / "model").evaluate(examples[100:]).f1 > 0.95
    with pytest.raises(InputError, match="already has word vectors"):
        recurra.load(tmp_path / "model").set_params(vectors=path).fit(examples, resume=True)
    assert str(tmp_path).encode() not in (tmp_path / "model").read_bytes()
    assert small().fit(examples[:100]).evaluate(examples[100:]).f1 < 0.7
    with pytest.raises(DataError, match="none of the training data's words"):
        small(vectors=path).fit([(["other"], ["B-x"])])
