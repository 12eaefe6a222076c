"""The development sentences, on which the best epoch is chosen and the scores are calibrated."""

import math
from collections.abc import Sequence

import numpy as np

from recurra.estimators.tagger.model import Guess, Model
from recurra.text.example import Example
from recurra.text.schemes import to_spans
from recurra.text.scores import span_counts

_FEWEST_TO_SPLIT = 50
_HELD_SHARE, _MOST_HELD = 0.1, 1000


def hold_out(examples: list[Example], random: np.random.Generator) -> tuple[list[Example], list[Example]]:
    """The examples to train on, and those held out: none of a tiny corpus, and no label's only example."""
    if len(examples) < _FEWEST_TO_SPLIT:
        return examples, []
    order = random.permutation(len(examples)).tolist()
    wanted = min(round(_HELD_SHARE * len(examples)), _MOST_HELD)
    held, seen = set[int](), set[object]()
    for number in order:
        labels = {*(examples[number].tags or ()), (examples[number].intent,)}
        if labels <= seen:
            held.add(number)
            if len(held) == wanted:
                break
        seen |= labels
    return [e for n, e in enumerate(examples) if n not in held], [examples[n] for n in sorted(held)]


class Development:
    def __init__(self, examples: Sequence[Example], model: Model) -> None:
        self._examples, self._model = examples, model
        self._priors = model.entity_calibration, model.intent_calibration
        self._guesses: list[Guess] = []

    def evaluate(self) -> tuple[float, None]:
        """The F1 of the tags, the accuracy of the intents, or the mean of the two."""
        self._guesses = list(self._model.guesses([example.tokens for example in self._examples]))
        scores = []
        if len(self._model.labels.tags) > 1 and (tagged := self._tagged()):
            scores.append(span_counts([gold for gold, _ in tagged], [guess.tags for _, guess in tagged]).f1)
        if intents := self._intent_answers():
            scores.append(sum(right for _, right in intents) / len(intents))
        return sum(scores) / max(len(scores), 1), None

    def noise(self) -> float:
        """About how far two equally good models' scores lie apart on this few sentences."""
        return 0.1 / math.sqrt(len(self._examples))

    def calibrate(self, model: Model) -> None:
        """Fit this model's scores to how the answers fared in the last `evaluate`."""
        entities = []
        for gold, guess in self._tagged() if self._model.labels.spans else ():
            wanted = set(to_spans(gold))
            entities += [(guess.chances[span[1] - 1], span in wanted) for span in to_spans(guess.tags)]
        model.entity_calibration = self._priors[0].fitted(entities)
        model.intent_calibration = self._priors[1].fitted(self._intent_answers())

    def _tagged(self) -> list[tuple[list[str], Guess]]:
        return [(e.tags, guess) for e, guess in zip(self._examples, self._guesses, strict=True) if e.tags]

    def _intent_answers(self) -> list[tuple[float, bool]]:
        return [
            (guess.intent_chance, guess.intent == example.intent)
            for example, guess in zip(self._examples, self._guesses, strict=True)
            if example.intent is not None and guess.intent is not None
        ]
