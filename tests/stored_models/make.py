"""Makes the tiny models beside it from synthetic data, each with a JSON file of inputs and its predictions.

They are the proof that old files keep opening, so this only adds models that are missing.
"""

import json
from pathlib import Path

import numpy as np

import recurra
from recurra.text.synthetic import travel_corpus

FOLDER = Path(__file__).parent


def as_data(result):
    return result.to_record() if isinstance(result, recurra.Example) else result.tolist()


def waves(count, seed):
    random = np.random.default_rng(seed)
    times = [np.arange(random.integers(4, 9)) * (0.3 + n % 3) for n in range(count)]
    return [np.c_[np.sin(t), 10 + random.normal(np.cos(t), 0.1)].round(3).tolist() for t in times]


def classifier():
    model = recurra.SequenceClassifier("lstm", 3, layers=2, bidirectional=True, epochs=5, holdout=0.2)
    return model.fit(waves(60, 0), ["slow", "medium", "fast"] * 20), waves(3, 1)


def multilabel_jordan():
    x = waves(60, 0)
    model = recurra.SequenceClassifier("jordan", 3, epochs=5)
    return model.fit(x, [np.array(each) > [0, 10] for each in x]), waves(3, 1)


def regressor():
    """With a cell of its own, which the file holds as a graph."""

    @recurra.cell(initial={"h": 0.5})
    def gated(p, x, h):
        z = recurra.sigmoid(recurra.layer_norm(p.linear("z", x, h)))
        return dict(h=z * h + (1 - z) * recurra.relu(p.linear("n", x) + p.vector("u", 0.5) * h), z=z)

    x = waves(60, 0)
    model = recurra.SequenceRegressor(gated, 3, pooling="mean", epochs=5)
    return model.fit(x, [np.max(each, 0) for each in x]), waves(3, 1)


def tagger():
    model = recurra.Tagger(embedding_size=8, hidden_size=8, epochs=40, lr=0.02, dropout=0, adversarial=0)
    texts = ["arrive Taipei on November 2nd", "LEAVE Zanzibar at 7:45, it's cold!", "我想去 Oslo", ""]
    return model.fit(travel_corpus(100), dev=travel_corpus(30, seed=1)), texts


# Each returns a model and inputs. The methods named here are called on those inputs.
MAKERS = {
    classifier: ["predict", "predict_proba"],
    multilabel_jordan: ["predict", "predict_proba"],
    regressor: ["predict"],
    tagger: ["tag"],
}

if __name__ == "__main__":
    for make, methods in MAKERS.items():
        if not (path := FOLDER / f"{make.__name__}.recurra").exists():
            model, inputs = make()
            model.save(path)
            results = {method: getattr(model, method)(inputs) for method in methods}
            text = json.dumps({"inputs": inputs, "results": results}, default=as_data)
            path.with_suffix(".json").write_text(text + "\n")
