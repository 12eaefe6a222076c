"""Each finding fires on a model built to have its fault, and its setting cures it."""

import copy
import runpy
from pathlib import Path

import numpy as np
import pytest

import recurra
from recurra import Recurrent, cell, diagnose, sigmoid, tanh
from recurra.diagnosis.probe import forget_gate
from recurra.text.synthetic import travel_corpus
from recurra.training.history import Epoch

CUSTOM = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "custom_cells.py"))


def noise(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape)


def found(model, *inputs):
    return {finding.kind: finding for finding in diagnose(model, *inputs).findings}


def scaled(layer, suffix, factor):
    layer.set_weights(
        {name: factor * value for name, value in layer.weights.items() if name.endswith(suffix)}
    )
    return layer


@cell
def overwriting(p, x, memory):
    """Its gate is not returned, and is high when it forgets."""
    write = sigmoid(p.linear("write", x, memory, bias=6.0))
    return dict(memory=(1 - write) * memory + write * tanh(p.linear("new", x, memory)))


@pytest.mark.parametrize("name", ["elman", "gru", "lstm", "lstm-layernorm", "indrnn", "mingru", "slstm"])
def test_new_layers_are_healthy(name):
    assert not found(Recurrent(CUSTOM.get(name, name), 8, 32, bidirectional=True), noise(4, 25, 8))


def test_a_layer_with_a_long_memory_is_healthy_on_long_sequences():
    assert not found(Recurrent("lstm", 8, 32, chrono=1000), noise(1000, 8))


@pytest.mark.parametrize("name", ["elman", "gru", "mingru"])
def test_vanishing(name):
    x, arguments = noise(3, 400, 8), dict(cell=CUSTOM.get(name, name), input_size=8, hidden_size=32)
    findings = found(Recurrent(**arguments), x)
    assert list(findings) == ["vanishing"]
    assert not found(Recurrent(**arguments | findings["vanishing"].settings), x)


def test_vanishing_says_after_how_many_steps():
    layer = Recurrent("elman", 1, 1, activation="linear")
    layer.set_weights({"layer0.forward.h.h": [[0.5]]})
    assert found(layer, np.ones(100))["vanishing"].title == "Gradients vanish after 13 steps"


@pytest.mark.parametrize(("w", "evidence"), [(1.01, "2.1e+04 times"), (2, "past what float32 can hold")])
def test_exploding(w, evidence):
    layer = Recurrent("elman", 1, 1, activation="linear")
    layer.set_weights({"layer0.forward.h.h": [[w]]})
    findings = found(layer, np.ones(1000))
    assert list(findings) == ["exploding"]
    assert evidence in findings["exploding"].evidence
    assert "exploding" not in found(
        Recurrent(input_size=1, hidden_size=1, **findings["exploding"].settings), np.ones(1000)
    )


def test_exploding_in_a_users_cell():
    assert "exploding" in found(scaled(Recurrent(CUSTOM["indrnn"], 8, 32), ".u", 1.5), noise(100, 8))


@pytest.mark.parametrize("name", ["lstm", "lstm-coupled"])
def test_shut_forget_gates(name):
    x, arguments = noise(12, 8), dict(cell=name, input_size=8, hidden_size=32, forget_bias=-5)
    settings = found(Recurrent(**arguments), x)["forgetting"].settings
    assert settings == {"forget_bias": 1}
    assert not found(Recurrent(**arguments | settings), x)


def test_a_users_gate_is_found_by_what_it_does_and_its_bias_is_named():
    layer, x = Recurrent(overwriting, 8, 32), noise(12, 8)
    assert "start 'write.bias' at -3" in found(layer, x)["forgetting"].advice
    assert not found(scaled(layer, "write.bias", -0.5), x)


@pytest.mark.parametrize(
    ("name", "gates"),
    [
        *[(name, {}) for name in ("elman", "jordan", "lstm-1997", "indrnn")],
        *[(name, {"c": "f"}) for name in ("lstm", "lstm-peephole", "lstm-peephole-full", "lstm-layernorm")],
        ("gru", {"h": "z"}),
        ("gru-reset-before", {"h": "z"}),
        ("slstm", {"c": "f", "n": "f"}),
    ],
)
def test_which_values_are_forget_gates(name, gates):
    graph = recurra.cells.resolve(CUSTOM.get(name, name)).graph()
    by_state = {state.name: gate for state in graph.states if (gate := forget_gate(graph, state))}
    assert by_state == {state: graph.shown[gate] for state, gate in gates.items()}


@pytest.mark.parametrize("step", ["elman", "lstm", overwriting])
def test_saturated(step):
    x, arguments = 100 * noise(12, 8), dict(cell=step, input_size=8, hidden_size=32)
    settings = found(Recurrent(**arguments), x)["saturated"].settings
    assert not found(Recurrent(**arguments | settings), x)
    assert "saturated" not in found(Recurrent(**arguments), x / 100)


def test_dead_relu_units_are_saturated():
    layer = Recurrent(CUSTOM["indrnn"], 8, 32)
    layer.set_weights({"layer0.forward.h.bias": np.full(32, -5)})
    assert "100% of the values of a relu" in found(layer, noise(12, 8))["saturated"].evidence


def test_a_classifier_that_cannot_see_its_clue_learns_it_with_the_advice():
    x = noise(512, 200, 2) * [0, 1]
    x[:, 0, 0] = labels = np.resize([1, -1], 512)
    training, test = (x[:448], labels[:448]), (x[448:], labels[448:])
    model = recurra.SequenceClassifier("gru", 16, pooling="last", epochs=12, lr=0.02, scale=False)
    assert model.fit(*training).score(*test) < 0.7
    settings = found(model, x[:4])["vanishing"].settings
    assert settings == {"cell_options": {"chrono": 200}}
    assert model.set_params(**settings).fit(*training).score(*test) > 0.95
    assert not found(model, x[:4])


def test_a_model_that_has_learned_may_forget():
    x = noise(64, 200, 1)
    model = recurra.SequenceRegressor("elman", 8, epochs=20, lr=0.02).fit(x, x)
    assert max(diagnose(model, x[:4]).reach) < 50
    assert not found(model, x[:4])


def test_a_classifier_of_random_labels_overfits():
    x, labels = noise(120, 10, 4), noise(120, seed=1) > 0
    model = recurra.SequenceClassifier("lstm", 64, dropout=0, epochs=60, lr=0.02, holdout=0.3).fit(x, labels)
    settings = found(model, x[:4])["overfitting"].settings
    assert settings == {"dropout": 0.25, "hidden_size": 32}
    telling = x + labels[:, None, None]
    assert not found(model.fit(telling, labels), telling[:4])


def test_too_high_a_rate_without_clipping_explodes():
    x, options = noise(64, 30, 2), dict(cell_options={"activation": "relu"}, epochs=6, clip=None, lr=0.2)
    model = recurra.SequenceRegressor("elman", 16, **options).fit(x, x[:, -1, 0])
    settings = found(model, x[0])["exploding"].settings
    assert settings == {"lr": 0.01, "clip": 1.0}
    assert "exploding" not in found(model.set_params(**settings).fit(x, x[:, -1, 0]), x[0])


@pytest.fixture(scope="module")
def texts():
    return [example.text for example in travel_corpus(40, seed=1)]


def test_a_default_tagger_is_healthy(default_tagger, texts):
    assert not found(default_tagger, texts)
    assert not found(default_tagger, " ".join(texts))
    assert not [text for text in texts if found(default_tagger, text)]


def test_a_tagger_with_shut_gates(texts):
    tagger = recurra.Tagger(hidden_size=16, epochs=1, cell_options={"forget_bias": -8}).fit(travel_corpus(40))
    settings = found(tagger, texts)["forgetting"].settings
    assert settings == {"cell_options": {"forget_bias": 1}}
    assert not found(tagger.set_params(**settings).fit(travel_corpus(40)), texts)


def tagged_by_length(sentences, seed, wrong):
    """Whether each word is long, except for a share of the words, which get any of four tags."""
    random = np.random.default_rng(seed)

    def tag(word):
        if random.random() < wrong:
            return str(random.choice(["LONG", "SHORT", "X", "Y"]))
        return "LONG" if len(word) > 3 else "SHORT"

    return [(each.tokens, [*map(tag, each.tokens)]) for each in travel_corpus(sentences, seed=seed)]


@pytest.mark.parametrize(("wrong", "evidence"), [(0, None), (0.6, "score fell"), (1, "score got no higher")])
def test_a_tagger_overfits_when_it_learns_wrong_tags_by_heart(texts, wrong, evidence):
    sizes = dict(embedding_size=32, hidden_size=64, batch_size=16)
    tagger = recurra.Tagger("lstm", **sizes, dropout=0, adversarial=0, weight_decay=0, epochs=40, patience=40)
    tagger.set_params(lr=0.01 if wrong == 1 else 0.005)  # slowly enough for the score to peak first
    tagger.fit(tagged_by_length(80, 0, wrong), dev=tagged_by_length(100, 3, wrong == 1))
    findings = found(tagger, texts)
    assert ("overfitting" in findings) == bool(wrong)
    if wrong:
        assert evidence in findings["overfitting"].evidence
        assert findings["overfitting"].flags == "--dropout 0.25 --hidden-size 32"


@pytest.mark.parametrize(
    ("scores", "evidence"),
    [
        ([0.5, 0.8, 0.9, 0.9, 0.9, 0.8, 0.75, 0.7], "After epoch 3 the training loss fell from 0.25 to"),
        ([0.3, 0.32, 0.3, 0.31, 0.3, 0.3, 0.33, 0.3], "score got no higher than 0.33"),
        ([0.5, 0.8, 0.9, 0.9, 0.9, 0.9, 0.9, 0.5], None),  # one bad epoch
        ([0.1, 0.3, 0.4, 0.4, 0.4, 0.4, 0.4, 0.4], None),  # a hard task
        ([0.95] * 8, None),  # an easy one
    ],
)
def test_which_histories_show_overfitting(default_tagger, texts, scores, evidence):
    tagger = copy.deepcopy(default_tagger)
    tagger.history_.epochs = [Epoch(0.5**n, 1, 1, 0, score) for n, score in enumerate(scores)]
    findings = found(tagger, texts[0])
    assert evidence in findings["overfitting"].evidence if evidence else not findings


def test_default_models_on_public_data_are_healthy(shared):
    examples = recurra.read(shared / "data/mit_restaurant/valid.conll")
    assert not found(recurra.Tagger().fit(examples[:100], dev=examples[100:200]), examples[200:250])

    uea = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "learning_data.py"))["uea"]
    x, labels = uea(shared / "data", "JapaneseVowels", "TRAIN")
    assert not found(recurra.SequenceClassifier().fit(x, labels), x[::10])
