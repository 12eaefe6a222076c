"""From feature ids to the scores of tags and intents, and the gradient of the loss on them."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from recurra.estimators.tagger.adversary import Adversary
from recurra.kernels.memory import Array, IntArray
from recurra.kernels.ops.crf import Tags
from recurra.kernels.ops.dropout import dropout, new_seed
from recurra.kernels.ops.embedding import Ids
from recurra.kernels.sequences import Sequences
from recurra.nn.crf import CRF
from recurra.nn.embedding import Embedding
from recurra.nn.gradients import ParameterGradients
from recurra.nn.linear import Linear
from recurra.nn.losses import softmax_cross_entropy
from recurra.nn.pooling import pool
from recurra.nn.recurrent import Recurrent

# The right intent has to beat the others by this much, or its loss vanishes long before the tags are learned.
_INTENT_MARGIN = 3.0


class Batch(NamedTuple):
    """`ids` [tokens, kinds], `tags` [tokens] and `intents` [sentences]; a label that is not known is -1.

    `places` [tokens] says where in the corpus each token came from.
    """

    ids: Ids
    sequences: Sequences
    tags: Tags
    intents: IntArray
    places: IntArray


class Regime(NamedTuple):
    """How a training step differs from a prediction. The last `fixed_kinds` of ids are not learned.

    Inside entities the score of "O" is raised by `outside_margin`, which the right tag then has to beat.
    """

    dropout: float
    crf: bool
    fixed_kinds: int
    random: np.random.Generator
    outside_margin: float = 0.0
    adversary: Adversary | None = None


@dataclass
class Network:
    """y = layer(embedding(ids)); tag scores = tag_head(y); intent scores = intent_head(max of y over time).

    Without a `tag_head` the cell supplies the tag scores, and its directions' outputs are added. The intent
    scores have one more column than there are intents, for text that is unlike the training data.
    """

    embedding: Embedding
    layer: Recurrent
    tag_head: Linear | None
    intent_head: Linear | None
    crf: CRF

    def __call__(self, ids: Ids, sequences: Sequences) -> tuple[Array, Array | None]:
        """The tag scores [tokens, tags] and the intent scores [sentences, intents + 1]."""
        y, _ = self.layer.run_rows(self.embedding(ids), sequences)
        scores = self.tag_head(y) if self.tag_head else self._added(y)
        return scores, self.intent_head(pool("max", y, sequences)[0]) if self.intent_head else None

    def tag_scores(self, ids: Ids, sequences: Sequences) -> Array:
        y, _ = self.layer.run_rows(self.embedding(ids), sequences)
        return self.tag_head(y) if self.tag_head else self._added(y)

    def _added(self, y: Array) -> Array:
        directions = self.layer.architecture.directions
        added: Array = y.reshape(len(y), directions, y.shape[1] // directions).sum(axis=1)
        return added

    def gradients(self, batch: Batch, regime: Regime) -> tuple[float, ParameterGradients]:
        """The mean loss of a sentence, and its gradients."""
        sequences, scale = batch.sequences, 1 / batch.sequences.count
        input_mask = (regime.dropout, new_seed(regime.random))
        output_mask = (regime.dropout if self.tag_head else 0.0, new_seed(regime.random))

        x, embedding_backward = self.embedding.forward(batch.ids, regime.fixed_kinds)
        if regime.adversary:
            x += regime.adversary.pushes(batch.places)
        y, _, layer_backward = self.layer.forward_rows(dropout(x, *input_mask, in_place=True), sequences)
        y = dropout(y, *output_mask, in_place=True)
        loss, dy, gradients = self._tag_gradients(y, batch, regime, scale)
        if self.intent_head:
            pooled, pool_backward = pool("max", y, sequences)
            scores, head_backward = self.intent_head.forward(pooled)
            scores[:, :-1] += _INTENT_MARGIN * (batch.intents[:, None] != np.arange(scores.shape[1] - 1))
            intent_loss, loss_backward = softmax_cross_entropy(scores, batch.intents)
            d_pooled, of_head = head_backward(loss_backward(scale))
            dy += pool_backward(d_pooled)
            loss, gradients = loss + intent_loss, gradients | of_head

        of_layer = layer_backward(dropout(dy, *output_mask, in_place=True))
        gradients[self.layer.parameter] = of_layer.weights.flat
        dx = dropout(of_layer.x, *input_mask, in_place=True)
        if regime.adversary:
            regime.adversary.learn(batch.places, dx, sequences)
        return loss * scale, gradients | embedding_backward(dx)

    def _tag_gradients(
        self, y: Array, batch: Batch, regime: Regime, scale: float
    ) -> tuple[float, Array, ParameterGradients]:
        scores, head_backward = self.tag_head.forward(y) if self.tag_head else (self._added(y), None)
        gradients: ParameterGradients = {}
        if regime.outside_margin:
            scores[batch.tags > 0, 0] += regime.outside_margin
        if regime.crf:
            loss, d_scores, d_transitions = self.crf.loss(scores, batch.sequences, batch.tags)
            d_scores *= scale
            gradients[self.crf.parameter] = d_transitions * scale
        else:
            loss, loss_backward = softmax_cross_entropy(scores, batch.tags.astype(np.int64))
            d_scores = loss_backward(scale)
        if head_backward is None:
            return loss, np.tile(d_scores, self.layer.architecture.directions), gradients
        dy, of_head = head_backward(d_scores)
        return loss, dy, gradients | of_head
