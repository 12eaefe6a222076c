"""The tags and intents that a model can give."""

from collections.abc import Sequence

from recurra.errors import DataError
from recurra.limits import MAX_INTENTS, MAX_TAGS
from recurra.text.example import Example
from recurra.text.schemes import OUTSIDE, marks_spans


class Labels:
    """`tags` are plain, or "O" and each label's B- and I- tags. A model of intents alone has just "O"."""

    def __init__(self, tags: list[str], intents: list[str]) -> None:
        for name, names, most in (("tags", tags, MAX_TAGS), ("intents", intents, MAX_INTENTS)):
            if len(names) > most:
                raise DataError(f"there are {len(names):,} different {name}; the limit is {most:,}")
        self.tags, self.intents = tags, intents
        self.tag_numbers = {tag: number for number, tag in enumerate(tags)}
        self.intent_numbers = {intent: number for number, intent in enumerate(intents)}
        self.spans = marks_spans(tags)
        if self.spans and set(tags) != set(_span_tags(tags)):
            raise DataError("tags that mark spans must be O, and B- and I- of each label")
        # The tag that continues each tag's span, or -1.
        self.inside = [
            self.tag_numbers["I-" + tag[2:]] if self.spans and tag != OUTSIDE else -1 for tag in tags
        ]

    def extended(self, examples: Sequence[Example]) -> "Labels":
        """These labels with those of the examples. Each keeps its number."""
        found = sorted(set[str]().union(*(example.tags or () for example in examples)))
        if len(self.tags) > 1 and set(found) - {OUTSIDE} and marks_spans(found) != self.spans:
            ours, theirs = ("entities", "plain tags") if self.spans else ("plain tags", "entities")
            raise DataError(f"the model gives {ours}, so it cannot go on training on {theirs}")
        kept = self.tags if len(self.tags) > 1 else []
        tags = _span_tags([*kept, *found]) if marks_spans([*kept, *found]) else [*kept, *found]
        intents = sorted({example.intent for example in examples if example.intent is not None})
        return Labels(list(dict.fromkeys(tags)), list(dict.fromkeys([*self.intents, *intents])))

    def missing_from(self, examples: Sequence[Example]) -> list[str]:
        """The examples' labels and intents that are not among these."""
        unknown = set[str]().union(*(example.tags or () for example in examples)) - {*self.tags, OUTSIDE}
        names = {tag[2:] for tag in unknown} if marks_spans(unknown) else unknown
        intents = {example.intent for example in examples if example.intent is not None}
        return sorted(names | intents.difference(self.intents))


def _span_tags(tags: Sequence[str]) -> list[str]:
    labels = dict.fromkeys(tag[2:] for tag in tags if tag != OUTSIDE)
    return [OUTSIDE, *(prefix + label for label in labels for prefix in ("B-", "I-"))]
