"""CRFsuite as a peer: word, affix and two-neighbour features, trained by 100 iterations of L-BFGS."""

import tempfile
from pathlib import Path

import pycrfsuite

SETTINGS = {"c1": 0.1, "c2": 0.1, "max_iterations": 100, "feature.possible_transitions": True}


def features(tokens):
    words = [token.lower() for token in tokens]
    padded = ["<s>", "<s>", *words, "</s>", "</s>"]
    return [
        [
            "bias",
            "word=" + word,
            "prefix=" + word[:3],
            "suffix2=" + word[-2:],
            "suffix3=" + word[-3:],
            f"kind={token.istitle():d}{token.isupper():d}{token.isdigit():d}",
            "-2=" + padded[index],
            "-1=" + padded[index + 1],
            "+1=" + padded[index + 3],
            "+2=" + padded[index + 4],
        ]
        for index, (token, word) in enumerate(zip(tokens, words, strict=True))
    ]


class CRFsuiteTagger:
    """`fit` takes Recurra's examples, and `predict` lists of tokens. Both include the feature extraction."""

    def fit(self, examples):
        trainer = pycrfsuite.Trainer("lbfgs", SETTINGS, verbose=False)
        for example in examples:
            if example.tags:
                trainer.append(features(example.tokens), example.tags)
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "model.crfsuite")
            trainer.train(str(path))
            self._model = path.read_bytes()  # the tagger reads these bytes in place
        self._tagger = pycrfsuite.Tagger()
        self._tagger.open_inmemory(self._model)
        return self

    def predict(self, token_lists):
        return [self._tagger.tag(features(tokens)) for tokens in token_lists]
