"""How well predictions match labels. A span is right when its start, end and label all match."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from operator import eq
from typing import Any

from recurra.errors import InputError
from recurra.text.example import Example
from recurra.text.schemes import OUTSIDE, Span, marks_spans, to_spans

CALIBRATION_BINS = 10
_CONFUSIONS_SHOWN = 10


def _share(part: int, whole: int) -> float:
    return part / whole if whole else 0.0


@dataclass(slots=True)
class Counts:
    """How many things were labelled, how many predicted, and how many both."""

    gold: int = 0
    predicted: int = 0
    correct: int = 0

    @property
    def precision(self) -> float:
        return _share(self.correct, self.predicted)

    @property
    def recall(self) -> float:
        return _share(self.correct, self.gold)

    @property
    def f1(self) -> float:
        return _share(2 * self.correct, self.gold + self.predicted)

    def to_dict(self) -> dict[str, float]:
        names = ("f1", "precision", "recall", "gold", "predicted", "correct")
        return {name: getattr(self, name) for name in names}


@dataclass(slots=True)
class Scores:
    """The result of `evaluate`. Shares are 0..1, and None where the data has nothing to measure them on.

    Plain tags have no spans, so each token but an "O" counts as one. A confusion is
    (labelled, predicted, count), where "O" stands for no entity at exactly that place.
    """

    sentences: int
    tokens: int
    f1: float | None
    precision: float | None
    recall: float | None
    accuracy: float | None
    intent_accuracy: float | None
    sentence_accuracy: float | None
    entity_calibration_error: float | None
    intent_calibration_error: float | None
    labels: dict[str, Counts] = field(repr=False)
    intents: dict[str, Counts] = field(repr=False)
    confused_labels: list[tuple[str, str, int]] = field(repr=False)
    confused_intents: list[tuple[str, str, int]] = field(repr=False)
    errors: list[tuple[Example, Example]] = field(repr=False)  # (labelled, predicted)

    def to_dict(self, *, errors: bool = False) -> dict[str, Any]:
        """Plain data for JSON, with the wrong sentences if `errors`."""
        result = {name: getattr(self, name) for name in self.__dataclass_fields__ if name != "errors"}
        for name in ("labels", "intents"):
            result[name] = {label: counts.to_dict() for label, counts in result[name].items()}
        for name in ("confused_labels", "confused_intents"):
            result[name] = [
                dict(zip(("gold", "predicted", "count"), row, strict=True)) for row in result[name]
            ]
        if errors:
            result["errors"] = [{"gold": a.to_record(), "predicted": b.to_record()} for a, b in self.errors]
        return result


class _Tally:
    """Counts of (labelled, predicted) pairs, with None for nothing, and the confidence of each prediction."""

    def __init__(self) -> None:
        self.pairs: Counter[tuple[str | None, str | None]] = Counter()
        self.confidences: list[tuple[float, bool]] = []

    def add(self, gold: str | None, predicted: str | None, score: float | None = None) -> None:
        self.pairs[gold, predicted] += 1
        if score is not None and predicted is not None:
            self.confidences.append((score, gold == predicted))

    def by_label(self) -> dict[str, Counts]:
        names = sorted({name for pair in self.pairs for name in pair if name is not None})
        labels = {name: Counts() for name in names}
        for (gold, predicted), count in self.pairs.items():
            if gold is not None:
                labels[gold].gold += count
                labels[gold].correct += count * (gold == predicted)
            if predicted is not None:
                labels[predicted].predicted += count
        return labels

    def confusions(self) -> list[tuple[str, str, int]]:
        wrong = [(a or OUTSIDE, b or OUTSIDE, count) for (a, b), count in self.pairs.most_common() if a != b]
        return wrong[:_CONFUSIONS_SHOWN]


def _total(labels: dict[str, Counts]) -> Counts:
    rows = labels.values()
    return Counts(sum(c.gold for c in rows), sum(c.predicted for c in rows), sum(c.correct for c in rows))


def calibration_error(confidences: Sequence[tuple[float, bool]]) -> float | None:
    """Expected calibration error of (score, was right) pairs, over bins of equal width."""
    if not confidences:
        return None
    gaps = [0.0] * CALIBRATION_BINS
    for score, right in confidences:
        gaps[min(int(score * CALIBRATION_BINS), CALIBRATION_BINS - 1)] += score - right
    return sum(map(abs, gaps)) / len(confidences)


def _all_mark_spans(*sides: Iterable[Sequence[str] | None]) -> bool:
    return marks_spans(set[str]().union(*(tags or () for side in sides for tags in side)))


def _single_tokens(tags: Sequence[str]) -> list[Span]:
    return [(index, index + 1, tag) for index, tag in enumerate(tags) if tag != OUTSIDE]


def span_counts(gold: Sequence[Sequence[str]], predicted: Sequence[Sequence[str]]) -> Counts:
    """Micro-averaged counts from tags alone: the quick score for each epoch is `span_counts(...).f1`."""
    find = to_spans if _all_mark_spans(gold, predicted) else _single_tokens
    counts = Counts()
    for wanted_tags, found_tags in zip(gold, predicted, strict=True):
        wanted = find(wanted_tags)
        found = wanted if found_tags == wanted_tags else find(found_tags)
        counts.gold += len(wanted)
        counts.predicted += len(found)
        counts.correct += len(wanted) if found is wanted else len(set(wanted).intersection(found))
    return counts


def evaluate(gold: Sequence[Example], predicted: Sequence[Example]) -> Scores:
    """Score predictions made on the same tokens. Tags and intents count only where `gold` has them."""
    if len(gold) != len(predicted):
        raise InputError(f"{len(gold)} labelled sentences but {len(predicted)} predictions")
    spans = _all_mark_spans((e.tags for e in gold), (e.tags for e in predicted))
    find = to_spans if spans else _single_tokens
    entities, intents = _Tally(), _Tally()
    errors = []
    judged = tagged_tokens = right_tokens = 0
    for number, (wanted, found) in enumerate(zip(gold, predicted, strict=True), 1):
        right = True
        if wanted.tags is not None:
            tags = [OUTSIDE] * len(wanted.tags) if found.tags is None else found.tags
            if len(tags) != len(wanted.tags):
                raise InputError(f"sentence {number} has {len(wanted.tags)} tags but {len(tags)} predicted")
            tagged_tokens += len(tags)
            right_tokens += sum(map(eq, wanted.tags, tags))
            right = _tally_spans(entities, find(wanted.tags), find(tags), found)
        if wanted.intent is not None:
            intents.add(wanted.intent, found.intent, found.intent_score)
            right = right and wanted.intent == found.intent
        judged += wanted.tags is not None or wanted.intent is not None
        if not right:
            errors.append((wanted, found))

    labels, intent_labels = entities.by_label(), intents.by_label()
    total = _total(labels)
    return Scores(
        sentences=len(gold),
        tokens=sum(len(example.tokens) for example in gold),
        f1=total.f1 if tagged_tokens else None,
        precision=total.precision if tagged_tokens else None,
        recall=total.recall if tagged_tokens else None,
        accuracy=right_tokens / tagged_tokens if tagged_tokens else None,
        intent_accuracy=_total(intent_labels).recall if intent_labels else None,
        sentence_accuracy=1 - len(errors) / judged if judged else None,
        entity_calibration_error=calibration_error(entities.confidences),
        intent_calibration_error=calibration_error(intents.confidences),
        labels=labels,
        intents=intent_labels,
        confused_labels=entities.confusions(),
        confused_intents=intents.confusions(),
        errors=errors,
    )


def _tally_spans(tally: _Tally, wanted: list[Span], found: list[Span], prediction: Example) -> bool:
    """Count one sentence's spans, and say whether all were right."""
    unmatched = {(start, end): label for start, end, label in wanted}
    scored = len(prediction.entities) == len(found)
    for index, (start, end, label) in enumerate(found):
        tally.add(
            unmatched.pop((start, end), None), label, prediction.entities[index].score if scored else None
        )
    for label in unmatched.values():
        tally.add(label, None)
    return wanted == found
