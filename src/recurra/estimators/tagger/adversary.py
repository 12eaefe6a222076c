"""Adversarial training at no extra pass: a token is pushed the way that raised the loss when last seen."""

import numpy as np

from recurra.kernels.memory import Array, IntArray
from recurra.kernels.sequences import Sequences

# Bounds the memory. Tokens past it are not pushed: a corpus that large hardly needs it.
_MOST_NUMBERS = 2**25


class Adversary:
    """Remembers a push for each of the corpus's tokens; `size` is its root mean square over a sentence."""

    def __init__(self, tokens: int, width: int, size: float) -> None:
        self._size = size
        # The last row stays zero, and stands for every token that has no row.
        self._pushes = np.zeros((min(tokens, _MOST_NUMBERS // width) + 1, width), np.float32)

    def pushes(self, tokens: IntArray) -> Array:
        """[tokens, width], to add to the embeddings of the tokens at these places in the corpus."""
        return self._pushes.take(tokens, axis=0, mode="clip")

    def learn(self, tokens: IntArray, dx: Array, sentences: Sequences) -> None:
        """`dx` [tokens, width] is the gradient by those embeddings, which make up these `sentences`."""
        lengths = sentences.lengths
        squares = np.add.reduceat(np.einsum("ij,ij->i", dx, dx), sentences.edges[:-1])
        # A sentence shares one budget, so that most of it goes to the words that decide.
        scales = self._size / (np.sqrt(squares / (lengths * dx.shape[1])) + 1e-12)
        last = len(self._pushes) - 1
        self._pushes[np.minimum(tokens, last)] = dx * scales.astype(np.float32).repeat(lengths)[:, None]
        self._pushes[last] = 0
