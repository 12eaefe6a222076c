"""Which column of a table is which: from the options, else the header, else what the columns hold."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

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


def heads_tags(first: Sequence[str], below: Columns) -> bool:
    """Whether a first row of unknown names is a header: it holds no tag, but stands over a column of them."""
    if any(cell.isupper() or is_span_tag(cell.upper()) for cell in first):
        return False
    return any(
        name not in ("o", "0")
        and any(map(str.isalnum, name))
        and any(cell.isupper() or is_span_tag(cell) for cell in cells)
        and all(is_span_tag(cell) or (cell.isascii() and cell == cell.upper()) for cell in cells)
        for name, cells in zip(first, map(set, below), strict=False)
    )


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
    identifiers: list[int]  # other columns that may tell sentences apart

    @classmethod
    def of(cls, header: Sequence[str], columns: Columns, options: Options) -> "Layout":
        token = find_column(header, options.token_column, (*names.TOKENS, "text"))
        tag = find_column(header, options.tag_column, names.TAGS)
        sentence = find_column(header, options.sentence_column, names.SENTENCE)
        intent = find_column(header, options.intent_column, ("intent",))
        free = [index for index in range(len(columns)) if index not in (token, tag, sentence, intent)]
        numbers = []
        while len(free) > (token is None) + (tag is None) and _is_numbering(columns[free[0]]):
            numbers.append(free.pop(0))
        if tag is None:
            tag = _tag_column(columns, free, token is None)
            free.remove(tag)
        if token is None:
            if not free:
                raise DataError("a token and a tag are needed on each line, but there is one column")
            token = next((index for index in free if not _is_numbering(columns[index])), free[0])
            free.remove(token)
        named = {index: names.simplify(header[index]) for index in numbers + free}
        identifiers = [
            index
            for index, name in named.items()
            if (index < (token if sentence is None else sentence) and name not in names.TAGS)
            or name in names.IDENTIFIERS
        ]
        return cls(token, tag, sentence, intent, identifiers)


def _is_numbering(cells: Sequence[str]) -> bool:
    return all(cell[-1].isdigit() for cell in cells if cell)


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
