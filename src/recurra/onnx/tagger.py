"""A whole tagger: embeddings, the layer, the CRF's best path, the intent and the calibrated scores."""

from typing import Any

import numpy as np

from recurra.estimators.tagger import Tagger
from recurra.estimators.tagger.calibration import EDGE, Calibration
from recurra.estimators.tagger.features import PAIR, Vocabulary
from recurra.onnx.batch import Batch
from recurra.onnx.builder import FLOAT, INT64, Builder
from recurra.onnx.crf import write_span_chances, write_viterbi
from recurra.onnx.heads import write_linear, write_pooling, write_scores
from recurra.onnx.layers import write_layer


def write_tagger(g: Builder, tagger: Tagger) -> dict[str, Any]:
    """x [batch, time, kinds], lengths -> y, the tags' numbers, and the rest. Returns the metadata."""
    model = tagger.model_
    network, vocabulary, labels = model.network, model.vocabulary, model.labels
    directions = network.layer.architecture.directions
    kinds = [kind for column, kind in enumerate(vocabulary.kinds) if column != PAIR]
    x = g.input(INT64, ["batch", "time", len(kinds)], "x")
    batch = Batch(g, x)
    ids = g.Where(batch.running, batch.inward(x), 0)
    ids = g.Concat(ids, _write_pairs(g, vocabulary, g.Gather(ids, [kinds.index("word")], axis=2)), axis=2)
    embedded = g.ReduceSum(g.Gather(network.embedding.table.value, ids), [2], keepdims=0)
    outputs, _ = write_layer(g, network.layer, embedded, batch)
    scores = write_scores(g, network.tag_head, outputs, directions)
    tags = write_viterbi(g, network.crf, scores, batch)
    g.output(g.Squeeze(batch.outward(tags), [2]), INT64, ["batch", "time"], "y")

    if labels.spans and len(labels.tags) > 1:
        chances = write_span_chances(g, network.crf, scores, tags, batch)
        inside = g.Gather(network.crf.inside, tags)
        following = g.Slice(g.Pad(tags, [0, 1], -1, [0]), [1], [np.iinfo(np.int64).max], [0])
        ends = g.And(g.And(batch.running, g.GreaterOrEqual(inside, 0)), g.Not(g.Equal(following, inside)))
        entity_scores = g.Where(ends, _calibrated(g, model.entity_calibration, chances), 0.0)
        g.output(g.Squeeze(batch.outward(entity_scores), [2]), FLOAT, ["batch", "time"], "entity_score")

    if network.intent_head:
        pooled = write_pooling(g, "max", outputs, batch, directions)
        all_scores = write_linear(g, network.intent_head, pooled)
        # The last column is for text unlike the training data.
        known = g.Slice(g.Softmax(all_scores), [0], [-1], [1])
        score = _calibrated(g, model.intent_calibration, g.ReduceMax(known, [1]))
        answers = {"intent": (g.ArgMax(known, axis=1), -1, INT64), "intent_score": (score, 0.0, FLOAT)}
        for name, (value, if_empty, kind) in answers.items():
            value = g.Where(g.Gather(batch.running, 0), value, if_empty)
            g.output(g.Squeeze(batch.narrowed(value, 0), [1]), kind, ["batch"], name)
    return {"kinds": kinds, "features": vocabulary.names, "tags": labels.tags, "intents": labels.intents}


def _write_pairs(g: Builder, vocabulary: Vocabulary, words: str) -> str:
    """words [time, batch, 1] -> the embedding row of each word with the one before it, by binary search."""
    base, pairs = len(vocabulary.names), vocabulary.pairs.astype(np.int64)
    before = g.Slice(g.Pad(words, [1, 0], -1, [0]), [0], [-1], [0])
    wanted = g.Add(g.Mul(before, base), words)
    halvings = len(pairs).bit_length()
    padded = np.full(2**halvings, base * base)
    padded[: len(pairs)] = pairs[:, 0] * base + pairs[:, 1]
    keys, place = g.constant(padded), g.Mul(words, 0)
    for power in reversed(range(halvings)):
        further = g.Add(place, 2**power)
        place = g.Where(g.LessOrEqual(g.Gather(keys, further), wanted), further, place)
    return g.Where(g.Equal(g.Gather(keys, place), wanted), g.Add(place, base), vocabulary.unknown[PAIR])


def _calibrated(g: Builder, calibration: Calibration, probability: str) -> str:
    probability = g.Clip(probability, EDGE, 1 - EDGE)
    logit = g.Log(g.Div(probability, g.Sub(1.0, probability)))
    return g.Sigmoid(g.Add(g.Mul(logit, calibration.slope), calibration.shift))
