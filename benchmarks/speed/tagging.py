"""The main job on snips, beside CRFsuite and spaCy."""

import functools
import json
import sys
import time

import spacy
from spacy.tokens import Doc
from spacy.training import Example

import recurra
from benchmarks.crfsuite_peer import CRFsuiteTagger
from benchmarks.speed.processes import RECURRA, run
from benchmarks.speed.timing import Contender, Row, race
from recurra.text.scores import span_counts


def _spacy_pipeline(examples):
    """spaCy's default entity recogniser. A short training is enough to time it, not to score it."""
    nlp = spacy.blank("en")
    nlp.add_pipe("ner")
    data = [Example.from_dict(Doc(nlp.vocab, e.tokens), {"entities": e.tags}) for e in examples]
    optimiser = nlp.initialize(lambda: data)
    for batch in spacy.util.minibatch(data, 32):
        nlp.update(batch, sgd=optimiser)
    return nlp


def _each(function, items):
    return lambda: [function(item) for item in items]


def tagging(snips, model):
    """Trains the tagger that the later rows use, into the file `model`."""
    training, test = recurra.read(snips / "train"), recurra.read(snips / "test")
    sentences, texts = [example.tokens for example in test], [example.text for example in test]
    command = [*RECURRA, "train", snips / "train", "--dev", snips / "valid", "-o", model]
    run([*command, "--epochs", "1"])  # fills the kernel cache
    ours, _ = run(command)
    start = time.perf_counter()
    crfsuite = CRFsuiteTagger().fit(training)
    theirs = time.perf_counter() - start
    tagger = recurra.load(model)
    scores = [100 * span_counts([e.tags for e in test], t.predict(sentences)).f1 for t in (tagger, crfsuite)]
    case = "snips, to F1 {:.1f} against {:.1f}".format(*scores)
    yield Row("`recurra train`, whole process", case, {"Recurra": ours, "CRFsuite": theirs})

    loaded = [tagger]
    contenders = [
        # A newly loaded model has not yet met the test split's words, so none of their features is cached.
        Contender("Recurra", lambda: loaded[0].predict(sentences), lambda: _reload(loaded, model)),
        Contender("CRFsuite", functools.partial(crfsuite.predict, sentences)),
    ]
    yield Row("`Tagger.predict`", f"snips test, {sum(map(len, sentences)):,} tokens", race(contenders))

    nlp = _spacy_pipeline(training[:2000])
    contenders = [
        Contender(
            "Recurra", _each(lambda text: loaded[0].tag([text]), texts), lambda: _reload(loaded, model)
        ),
        Contender("spaCy", _each(nlp, texts)),
    ]
    times = race(contenders, least=1)
    yield Row(
        "`Tagger.tag`", "one sentence, with scores", {name: t / len(texts) for name, t in times.items()}
    )

    one_shot = functools.partial(run, [*RECURRA, "tag", model], texts[0])
    assert json.loads(one_shot()[1])["tags"] == tagger.tag(texts[:1])[0].tags
    importing = functools.partial(run, [sys.executable, "-c", "import torch"])
    times = race([Contender("Recurra", one_shot), Contender("import torch", importing)], rounds=2)
    yield Row("`recurra tag`, whole process", "one sentence", times)


def _reload(loaded, model):
    loaded[0] = recurra.load(model)
    loaded[0].tag(["warm"])
