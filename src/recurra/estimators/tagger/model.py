"""All that a trained tagger knows, and the answers it gives."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise

import numpy as np

from recurra.estimators.tagger.calibration import Calibration
from recurra.estimators.tagger.features import Vocabulary
from recurra.estimators.tagger.labels import Labels
from recurra.estimators.tagger.network import Network
from recurra.kernels.sequences import Sequences
from recurra.nn.losses import softmax
from recurra.text.example import Entity, Example
from recurra.text.schemes import OUTSIDE, to_spans
from recurra.text.tokens import Tokenizer

# Sentences go through the network about this many tokens at a time, which bounds memory and fits the cache.
_BATCH_TOKENS = 4096
_DIGITS = 6

TokenLists = Sequence[Sequence[str]]


@dataclass(slots=True)
class Guess:
    """One sentence's answer before calibration. `chances` has a span's probability at its last token."""

    tags: list[str]
    chances: list[float]
    intent: str | None = None
    intent_chance: float = 0.0


@dataclass
class Model:
    tokenizer: Tokenizer
    vocabulary: Vocabulary
    labels: Labels
    network: Network
    entity_calibration: Calibration
    intent_calibration: Calibration

    def predict(self, sentences: TokenLists) -> list[list[str]]:
        predicted = []
        for batch, sequences in _batches(sentences):
            scores = self.network.tag_scores(self.vocabulary.encode(batch, sequences.lengths), sequences)
            tags = list(
                map(self.labels.tags.__getitem__, self.network.crf.decode(scores, sequences)[0].tolist())
            )
            predicted += [tags[start:end] for start, end in _edges(sequences)]
        return predicted

    def guesses(self, sentences: TokenLists) -> Iterator[Guess]:
        for batch, sequences in _batches(sentences):
            scores, intent_scores = self.network(self.vocabulary.encode(batch, sequences.lengths), sequences)
            path, span_chances = self.network.crf.decode(scores, sequences, chances=True)
            assert span_chances is not None
            tags, chances = list(map(self.labels.tags.__getitem__, path.tolist())), span_chances.tolist()
            guesses = [Guess(tags[start:end], chances[start:end]) for start, end in _edges(sequences)]
            if intent_scores is not None:
                for guess, (*known, _) in zip(guesses, softmax(intent_scores).tolist(), strict=True):
                    if guess.tags:
                        guess.intent_chance = max(known)
                        guess.intent = self.labels.intents[known.index(guess.intent_chance)]
            yield from guesses

    def label(self, examples: Sequence[Example], min_score: float = 0.0) -> None:
        """Fill in the tags, entities, intents and scores of examples that have none."""
        for example, guess in zip(examples, self.guesses([e.tokens for e in examples]), strict=True):
            example.tags, offsets = guess.tags, example.offsets
            for first, last, label in to_spans(guess.tags) if self.labels.spans else ():
                score = round(self.entity_calibration(guess.chances[last - 1]), _DIGITS)
                if score >= min_score:
                    start, end = offsets[first][0], offsets[last - 1][1]
                    example.entities.append(Entity(start, end, example.text[start:end], label, score))
                else:
                    example.tags[first:last] = [OUTSIDE] * (last - first)
            if guess.intent is not None:
                score = round(self.intent_calibration(guess.intent_chance), _DIGITS)
                example.intent, example.intent_score = guess.intent if score >= min_score else None, score


@lru_cache(maxsize=128)
def _alone(length: int) -> Sequences:
    return Sequences.joined([length])


def _batches(sentences: TokenLists) -> Iterator[tuple[TokenLists, Sequences]]:
    if len(sentences) == 1 and len(sentences[0]) < 128:
        yield sentences, _alone(len(sentences[0]))
    elif sentences:
        lengths = np.fromiter(map(len, sentences), np.int64, len(sentences))
        # An empty sentence has states too, so it counts as a token.
        cuts = (np.flatnonzero(np.diff((lengths + 1).cumsum() // _BATCH_TOKENS)) + 1).tolist()
        for start, stop in zip([0, *cuts], [*cuts, len(sentences)], strict=True):
            yield sentences[start:stop], Sequences.joined(lengths[start:stop])


def _edges(sequences: Sequences) -> Iterator[tuple[int, int]]:
    return pairwise(sequences.edges.tolist())
