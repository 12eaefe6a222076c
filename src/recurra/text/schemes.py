"""Tags to spans and back. One rule reads IOB1, IOB2, IOE, BIOES, BILOU and BMES; IOB2 is what is written."""

from collections.abc import Iterable, Sequence

OUTSIDE = "O"
Span = tuple[int, int, str]  # first token, one past the last token, label

_PREFIXES = frozenset(("B-", "I-", "M-", "E-", "L-", "S-", "U-"))
_OPENS = "BSU"
_CLOSES = "ELSU"


def is_span_tag(tag: str) -> bool:
    """Whether a tag is a position and a label, as `B-LOC` is and `O` and `NOUN` are not."""
    return len(tag) > 2 and tag[:2] in _PREFIXES


def marks_spans(tags: Iterable[str]) -> bool:
    """Whether a set of tags marks spans. Otherwise they are plain tags, such as parts of speech."""
    return all(tag == OUTSIDE or is_span_tag(tag) for tag in set(tags))


def to_spans(tags: Sequence[str]) -> list[Span]:
    """The spans that one sentence's tags mark. As in conlleval, a tag that continues nothing opens a span."""
    spans: list[Span] = []
    start, label = 0, ""
    for index, tag in enumerate(tags):
        if label and (tag[2:] != label or tag[0] in _OPENS):
            spans.append((start, index, label))
            label = ""
        if tag == OUTSIDE:
            continue
        if not label:
            start, label = index, tag[2:]
        if tag[0] in _CLOSES:
            spans.append((start, index + 1, label))
            label = ""
    if label:
        spans.append((start, len(tags), label))
    return spans


def to_iob2(spans: Iterable[Span], length: int) -> list[str]:
    """The tags of a sentence of `length` tokens that holds these spans, which must not overlap."""
    tags = [OUTSIDE] * length
    for start, end, label in spans:
        tags[start] = "B-" + label
        if end > start + 1:
            tags[start + 1 : end] = ["I-" + label] * (end - start - 1)
    return tags
