"""A conditional random field over tags, which gives only legal sequences of them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from recurra.kernels.memory import Array
from recurra.kernels.ops import crf
from recurra.kernels.ops.crf import FORBIDDEN, Tags
from recurra.kernels.sequences import Sequences
from recurra.nn.parameter import Parameter


class CRF:
    """Scores a whole path: each word's score for its tag, plus a learned score for each pair of neighbours.

    `parameter` is [tags + 2, tags]: a row for each preceding tag, then the scores of starting and of ending.
    `inside[tag]` is the tag that continues that tag's span, as I-LOC does for B-LOC and I-LOC, or -1. A tag
    that continues spans may come nowhere else. Rows of scores are arranged as `Sequences.joined`.
    """

    def __init__(self, inside: Sequence[int]) -> None:
        tags = len(inside)
        self.inside = np.array(inside, np.int32)
        if not tags or not -1 <= self.inside.min() <= self.inside.max() < tags:
            raise ValueError(f"inside must hold -1 or a tag below {tags}, for at least one tag")
        self.parameter = Parameter(np.zeros((tags + 2, tags), np.float32))
        self._legal = np.ones((tags + 2, tags), bool)
        continued = np.flatnonzero(self.inside >= 0)
        self._legal[:-1, self.inside[continued]] = False
        self._legal[continued, self.inside[continued]] = True
        self._prepared: tuple[int, Array] | None = None

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_prepared": None}

    def transitions(self) -> Array:
        """The parameter's values, with a hugely negative score for what is illegal."""
        return np.where(self._legal, self.parameter.value, np.float32(FORBIDDEN))

    def _tables(self) -> Array:
        prepared, version = self._prepared, self.parameter.version
        if prepared is None or prepared[0] != version:
            prepared = self._prepared = (version, crf.prepare(self.transitions()))
        return prepared[1]

    def loss(self, scores: Array, sequences: Sequences, targets: Tags) -> tuple[float, Array, Array]:
        """The summed -log P(targets), and its gradients by `scores` [rows, tags] and by the parameter.

        Targets must be legal paths. A sentence whose targets are -1 is left out.
        """
        return crf.loss(self._tables(), scores, sequences, targets)

    def decode(self, scores: Array, sequences: Sequences, chances: bool = False) -> tuple[Tags, Array | None]:
        """The best paths [rows]. With `chances`, a span's last row has that exact span's probability."""
        return crf.decode(self._tables(), scores, sequences, self.inside, chances)
