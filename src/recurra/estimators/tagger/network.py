"""From feature ids to the scores of tags and intents, and the gradient of the loss on them."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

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


class Batch(NamedTuple):
    """`ids` [tokens, kinds], `tags` [tokens] and `intents` [sentences]; a label that is not known is -1."""

    ids: Ids
    sequences: Sequences
    tags: Tags
    intents: IntArray


class Regime(NamedTuple):
    """How a training step differs from a prediction. The last `fixed_kinds` of ids are not learned."""

    dropout: float
    crf: bool
    fixed_kinds: int
    random: np.random.Generator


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
        y, _, layer_backward = self.layer.forward_rows(dropout(x, *input_mask, in_place=True), sequences)
        y = dropout(y, *output_mask, in_place=True)
        loss, dy, gradients = self._tag_gradients(y, batch, regime.crf, scale)
        if self.intent_head:
            pooled, pool_backward = pool("max", y, sequences)
            scores, head_backward = self.intent_head.forward(pooled)
            intent_loss, loss_backward = softmax_cross_entropy(scores, batch.intents)
            d_pooled, of_head = head_backward(loss_backward(scale))
            dy += pool_backward(d_pooled)
            loss, gradients = loss + intent_loss, gradients | of_head

        of_layer = layer_backward(dropout(dy, *output_mask, in_place=True))
        gradients[self.layer.parameter] = of_layer.weights.flat
        return loss * scale, gradients | embedding_backward(dropout(of_layer.x, *input_mask, in_place=True))

    def _tag_gradients(
        self, y: Array, batch: Batch, crf: bool, scale: float
    ) -> tuple[float, Array, ParameterGradients]:
        scores, head_backward = self.tag_head.forward(y) if self.tag_head else (self._added(y), None)
        gradients: ParameterGradients = {}
        if crf:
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
