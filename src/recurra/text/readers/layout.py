"""Which column of a table is which: from the options, else the header, else what the columns hold."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from recurra.errors import DataError
from recurra.text.readers import names
from recurra.text.readers.source import Column, Options, is_number, mostly_span_tags
from recurra.text.schemes import OUTSIDE, is_span_tag

HEADER_WITHIN = 20  # lines: what stands above the header is a title

_CONTENT = frozenset((*names.TOKENS, *names.TEXT)) - {"data"}
_LABELS = frozenset((*names.TAGS, *names.INTENT, *names.SPANS))

Columns = Sequence[Sequence[str]]


def is_header(cells: Sequence[str], options: Options) -> bool:
    found = {names.simplify(cell) for cell in cells if len(cell) < 100} - {""}
    chosen = (options.token_column, options.text_column, options.tag_column, options.intent_column)
    if found & {names.simplify(name) for name in chosen if isinstance(name, str) and not is_number(name)}:
        return len(cells) > 1
    if any(cell == OUTSIDE or is_span_tag(cell) for cell in cells):
        return False
    return bool(found & _CONTENT and found & _LABELS)


def find_column(header: Sequence[str], chosen: Column, known: Sequence[str] = ()) -> int | None:
    """The index of the column that the user chose, or else of the best known name. Unnamed columns are ""."""
    simple = [names.simplify(name) for name in header]
    if chosen is None:
        found = next((name for name in known if name in simple), None)
        if found is not None and simple.count(found) > 1:
            raise DataError(f"two columns are called {found!r}; choose one by its number")
        return None if found is None else simple.index(found)
    if is_number(str(chosen)) and 1 <= int(chosen) <= len(header):
        return int(chosen) - 1
    if (name := names.simplify(str(chosen))) and name in simple:
        return simple.index(name)
    there = ", ".join(header) if any(header) else f"numbered 1 to {len(header)}"
    raise DataError(f"there is no column {chosen!r}; the columns are {there[:200]}")


@dataclass(frozen=True, slots=True)
class Layout:
    """The columns of a table with a token a row."""

    token: int
    tag: int
    sentence: int | None
    intent: int | None

    @classmethod
    def of(cls, header: Sequence[str], columns: Columns, options: Options, has_gaps: bool) -> "Layout":
        token = find_column(header, options.token_column, (*names.TOKENS, "text"))
        tag = find_column(header, options.tag_column, names.TAGS)
        sentence = find_column(header, options.sentence_column, names.SENTENCE)
        intent = find_column(header, options.intent_column, ("intent",))
        free = [index for index in range(len(columns)) if index not in (token, tag, sentence, intent)]
        numbering = None
        if len(free) > (token is None) + (tag is None) and free[0] == 0:
            numbers_first = all(cell[-1].isdigit() for cell in columns[0] if cell) and _numbers(
                columns[0], has_gaps
            )
            if numbers_first or (any(header) and not has_gaps and token is not None):
                numbering = free.pop(0)
        if tag is None:
            tag = _tag_column(columns, free, token is None)
            free.remove(tag)
        if token is None:
            if not free:
                raise DataError("a token and a tag are needed on each line, but there is one column")
            token = free[0]
        if sentence is None and numbering is not None and not (has_gaps and counts_up(columns[numbering])):
            sentence = numbering
        return cls(token, tag, sentence, intent)


def counts_up(cells: Sequence[str]) -> bool:
    """Whether a column numbers the tokens, and not the sentences."""
    return (
        all(map(is_number, cells))
        and all(a != b or int(a) <= 1 for a, b in pairwise(cells))
        and (2 * sum(int(b) == int(a) + 1 for a, b in pairwise(cells)) >= len(cells) - 1 > 0)
    )


def _numbers(cells: Sequence[str], has_gaps: bool) -> bool:
    """Whether cells that end in digits are numbering, and not tokens that happen to be numbers."""
    return counts_up(cells) or len(set(cells) - {""}) < len(cells) or not has_gaps


def _tag_column(columns: Columns, free: list[int], token_is_free: bool) -> int:
    if not free:
        raise DataError("there is no column of tags")
    counts = {index: Counter(columns[index]) for index in free}
    if marking := [index for index in free if mostly_span_tags(counts[index])]:
        # The last, as in CoNLL-2003, unless it repeats another's labels, as a column of nested entities does.
        alike = [index for index in marking if counts[marking[-1]].keys() <= counts[index].keys()]
        return min(reversed(alike), key=lambda index: counts[index][OUTSIDE])
    if len(free) > 1 + token_is_free:
        raise DataError(f"which of the {len(columns)} columns holds the tags? Say so with --tag-column")
    first, last = counts[free[0]], counts[free[-1]]
    capitals_first = all(tag == tag.upper() for tag in first) and any(map(str.isupper, first))
    if 3 * len(first) < len(last) or (capitals_first and any(word != word.upper() for word in last)):
        return free[0]
    return free[-1]
