"""A model that is ready to train: a new one, or a trained one with room for new words and labels."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from recurra.estimators.base import OUTPUTS, supplies_scores
from recurra.estimators.tagger.calibration import Calibration
from recurra.estimators.tagger.features import PAIR, Vocabulary
from recurra.estimators.tagger.labels import Labels
from recurra.estimators.tagger.model import Model
from recurra.estimators.tagger.network import Network
from recurra.graph.node import INPUT
from recurra.kernels.memory import Array
from recurra.nn.crf import CRF
from recurra.nn.embedding import Embedding
from recurra.nn.linear import Linear
from recurra.nn.recurrent import Recurrent
from recurra.text.tokens import Tokenizer

_EMBEDDING_SPREAD = 0.18
# Of entities and of intents: about what development data asks for, and so the guess without it.
_USUAL_CALIBRATIONS = (Calibration(0.7, -0.6), Calibration(0.6, 0.5))

Vectors = tuple[list[str], Array]


def has_tag_head(layer: Recurrent, labels: Labels) -> bool:
    return not supplies_scores(layer) or len(labels.tags) == 1


def build_model(
    sentences: Sequence[Sequence[str]],
    labels: Labels,
    new_layer: Callable[[int], Recurrent],
    vectors: Vectors | None,
    start: Model | None,
    random: np.random.Generator,
) -> Model:
    """`new_layer(outputs)` makes the recurrent layer. What `start` has learned is copied, not shared."""
    vocabulary = (start.vocabulary if start else Vocabulary.empty()).extended(
        sentences, vectors[0] if vectors else ()
    )
    tags, intents = len(labels.tags), len(labels.intents)
    layer = new_layer(tags if tags > 1 else intents + 1)
    table = random.standard_normal((len(vocabulary), layer.input_size), np.float32)
    table *= _EMBEDDING_SPREAD
    network = Network(
        Embedding(table),
        layer,
        Linear.initial(layer.output_size, tags, random) if has_tag_head(layer, labels) else None,
        Linear.initial(layer.output_size, intents + 1, random) if intents else None,
        CRF(labels.inside),
    )
    if start:
        _inherit_rows(table, vocabulary, start)
        _inherit_weights(network, start.network)
    if vectors:
        table[vocabulary.rows["vector="]] = 0
        table[[vocabulary.rows["vector=" + word] for word in vectors[0]]] = vectors[1]
    tokenizer = start.tokenizer.extended(sentences) if start else Tokenizer.fit(sentences)
    calibrations = (start.entity_calibration, start.intent_calibration) if start else _USUAL_CALIBRATIONS
    return Model(tokenizer, vocabulary, labels, network, *calibrations)


def _inherit_rows(table: Array, vocabulary: Vocabulary, start: Model) -> None:
    """A new feature starts as the unknown that it was, so at first the model answers as before."""
    old, old_table = start.vocabulary, start.network.embedding.table.value
    table[len(vocabulary.names) :] = old_table[old.unknown[PAIR]]
    for row in range(len(old.names), len(vocabulary.names)):
        unknown = old.rows.get(vocabulary.names[row].partition("=")[0] + "=")
        table[row] = 0 if unknown is None else old_table[unknown]
    table[old.rows_in(vocabulary)] = old_table


def _inherit_weights(network: Network, old: Network) -> None:
    shape, old_weights = network.layer.architecture, old.layer.weights
    grown = {}
    for name, slot in shape.weights.items():
        grown[name] = network.layer.weights[name].copy()
        reads_layer = slot.layer > 0 and slot.weight.shape[-1] == INPUT
        _copy_corner(grown[name], old_weights[name], shape.directions if reads_layer else 1)
    network.layer.set_weights(grown)

    if network.tag_head and old.tag_head:
        _inherit_head(network.tag_head, old.tag_head, shape.directions, last=0)
    if network.intent_head and old.intent_head:
        _inherit_head(network.intent_head, old.intent_head, shape.directions, last=1)
    transitions, old_transitions = network.crf.parameter.value, old.crf.parameter.value
    _copy_corner(transitions[:-2], old_transitions[:-2])
    _copy_corner(transitions[-2:], old_transitions[-2:])


def _inherit_head(head: Linear, old: Linear, directions: int, last: int) -> None:
    """The `last` rows stay last; new labels come before them."""
    kept = len(old.bias.value) - last
    for rows, old_rows in (
        (slice(kept), slice(kept)),
        (slice(len(head.bias.value) - last, None), slice(kept, None)),
    ):
        _copy_corner(head.weight.value[rows], old.weight.value[old_rows], directions)
        head.bias.value[rows] = old.bias.value[old_rows]


def _copy_corner(new: Array, old: Array, blocks: int = 1) -> None:
    """Copy what the two have in common. The last axis has `blocks` equal parts, one for each direction."""
    for target, source in zip(np.split(new, blocks, -1), np.split(old, blocks, -1), strict=True):
        corner = tuple(map(slice, map(min, target.shape, source.shape)))
        target[corner] = source[corner]


def layer_like(
    layer: Recurrent, outputs: int, seed: int, dropout: float, recurrent_dropout: float
) -> Recurrent:
    """A new layer of the same cell and sizes, but with these `outputs` if the cell has that width."""
    shape = layer.architecture
    keywords: dict[str, Any] = shape.keywords | ({OUTPUTS: outputs} if OUTPUTS in shape.keywords else {})
    sizes = (shape.input_size, shape.hidden_size, shape.layers, shape.bidirectional)
    return Recurrent(
        shape.cell, *sizes, seed, dropout=dropout, recurrent_dropout=recurrent_dropout, **keywords
    )
