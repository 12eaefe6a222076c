"""The one type that every reader yields and every tagger returns."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from recurra.errors import DataError
from recurra.limits import MAX_SENTENCE_TOKENS
from recurra.text.atoms import Offsets, join_tokens
from recurra.text.schemes import Span, marks_spans, to_iob2, to_spans
from recurra.text.tokens import tokenize

Repair = Callable[[str], None]  # is told each repair, in words that fit after a count


@dataclass(slots=True)
class Entity:
    """A labelled part of a text: `text[start:end]`, counted in code points. Predictions have a score."""

    start: int
    end: int
    text: str
    label: str
    score: float | None = None


@dataclass(slots=True)
class Example:
    """One sentence, labelled or predicted.

    `tags` has one tag a token: IOB2 where they mark spans, else plain tags such as parts of speech. It is
    None where nobody looked for entities, as in a file of texts and intents. `offsets` has each token's
    (start, end) in `text`.
    """

    text: str
    tokens: list[str]
    tags: list[str] | None
    entities: list[Entity] = field(default_factory=list)
    intent: str | None = None
    intent_score: float | None = None
    offsets: Offsets = field(default_factory=list, repr=False)

    @classmethod
    def from_tokens(
        cls,
        tokens: Sequence[str],
        tags: Sequence[str] | None = None,
        intent: str | None = None,
        *,
        plain: bool | None = None,
        placed: tuple[str, Offsets] | None = None,
    ) -> "Example":
        """From pre-split tokens and tags in any scheme.

        `plain` says that the tags mark no spans; by default these tags alone decide. `placed` is the
        original text and the tokens' offsets in it, where those are known.
        """
        check_length(len(tokens))
        text, offsets = placed or join_tokens(tokens)
        if tags is not None and len(tags) != len(tokens):
            raise DataError(f"{len(tokens)} tokens but {len(tags)} tags")
        example = cls(text, list(tokens), None if tags is None else list(tags), [], intent, None, offsets)
        if tags and (marks_spans(tags) if plain is None else not plain):
            example.mark_spans()
        return example

    @classmethod
    def from_text(
        cls,
        text: str,
        spans: Iterable[tuple[int, int, str]] | None = None,
        intent: str | None = None,
        *,
        repair: Repair = lambda what: None,
    ) -> "Example":
        """From raw text and (start, end, label) spans of characters; None for text without entity labels.

        A token that a span's edge falls in is split there, and spaces at a span's edges are trimmed. Of
        spans that overlap the longest is kept, and of equally long ones the first.
        """
        tokens, offsets = tokenize(text)
        check_length(len(tokens))
        if spans is None:
            return cls(text, tokens, None, [], intent, None, offsets)
        kept = _without_overlaps(_trimmed(text, spans, offsets, repair), repair)
        pieces = _split_at(offsets, sorted({edge for start, end, _ in kept for edge in (start, end)}))
        if len(pieces) > len(offsets):
            repair("token split at the edge of an entity")
            offsets, tokens = pieces, [text[start:end] for start, end in pieces]
        starts = [start for start, _ in offsets]
        found = [(bisect_left(starts, start), bisect_left(starts, end), label) for start, end, label in kept]
        entities = entities_of(text, offsets, found)
        return cls(text, tokens, to_iob2(found, len(tokens)), entities, intent, None, offsets)

    def mark_spans(self) -> None:
        """Read the tags, in any scheme, as spans: fill `entities`, and write the tags again as IOB2."""
        spans = to_spans(self.tags or ())
        self.tags = to_iob2(spans, len(self.tokens))
        self.entities = entities_of(self.text, self.offsets, spans)

    def to_record(self, *, scores: bool = False) -> dict[str, Any]:
        """The JSON record. A score is there if it is known; `scores` asks for `intent_score` even if not."""
        entities = []
        for found in self.entities:
            entity = {"start": found.start, "end": found.end, "text": found.text, "label": found.label}
            if found.score is not None:
                entity["score"] = found.score
            entities.append(entity)
        record: dict[str, Any] = {
            "text": self.text,
            "tokens": self.tokens,
            "tags": self.tags,
            "intent": self.intent,
        }
        if scores or self.intent_score is not None:
            record["intent_score"] = self.intent_score
        record["entities"] = entities
        return record


def entities_of(text: str, offsets: Offsets, spans: Iterable[Span]) -> list[Entity]:
    """Spans of tokens as entities of the text."""
    entities = []
    for first, last, label in spans:
        start, end = offsets[first][0], offsets[last - 1][1]
        entities.append(Entity(start, end, text[start:end], label))
    return entities


def check_length(tokens: int) -> None:
    if tokens > MAX_SENTENCE_TOKENS:
        raise DataError(f"a sentence of {tokens:,} tokens is past the limit of {MAX_SENTENCE_TOKENS:,}")


def _trimmed(text: str, spans: Iterable[Span], offsets: Offsets, repair: Repair) -> list[Span]:
    """The spans, each shrunk to the tokens that it touches."""
    starts, ends = [start for start, _ in offsets], [end for _, end in offsets]
    trimmed = []
    for start, end, label in spans:
        if not 0 <= start <= end <= len(text):
            raise DataError(
                f"the span {start}..{end} ({label}) is not within a text of {len(text)} characters"
            )
        if not label:
            raise DataError(f"the span {start}..{end} has no label")
        first, last = bisect_right(ends, start), bisect_left(starts, end) - 1
        if first > last or start == end:
            repair("entity without any text left out")
            continue
        span = (max(start, starts[first]), min(end, ends[last]), label)
        if span != (start, end, label):
            repair("entity trimmed of the spaces around it")
        trimmed.append(span)
    return trimmed


def _without_overlaps(spans: list[Span], repair: Repair) -> list[Span]:
    spans = sorted(spans)
    if all(spans[index - 1][1] <= spans[index][0] for index in range(1, len(spans))):
        return spans
    taken = bytearray(max(end for _, end, _ in spans))
    kept = []
    for start, end, label in sorted(spans, key=lambda span: span[0] - span[1]):
        # What is taken is no shorter than this span, so it cannot lie strictly inside it.
        if taken[start] or taken[end - 1]:
            repair("overlapping entity left out (the longest is kept, then the first)")
        else:
            taken[start:end] = b"\1" * (end - start)
            kept.append((start, end, label))
    return sorted(kept)


def _split_at(offsets: Offsets, edges: list[int]) -> Offsets:
    pieces = []
    index = 0
    for start, end in offsets:
        while index < len(edges) and edges[index] < end:
            if edges[index] > start:
                pieces.append((start, edges[index]))
                start = edges[index]
            index += 1
        pieces.append((start, end))
    return pieces
