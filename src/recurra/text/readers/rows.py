"""Rows of cells, from columns or CSV, as sentences: a token a row, or a whole sentence a row."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import pairwise, zip_longest
from typing import Any

from recurra.errors import DataError
from recurra.text.readers import names
from recurra.text.readers.layout import HEADER_WITHIN, Columns, Layout, counts_up, find_column, is_header
from recurra.text.readers.records import read_records
from recurra.text.readers.source import Source, mostly_span_tags
from recurra.text.schemes import OUTSIDE, marks_spans

Row = tuple[int, list[str]]  # its line and its cells; a blank row has none

_LONG_SENTENCE = 100
_SEVERAL_TAGS = re.compile(r"""^\[[\s\d'"{\[]|[ ,](?:O\b|[BI]-)|^O[ ,]|^[A-Z]++ [A-Z]++ [A-Z]""")


def read_rows(source: Source, rows: list[Row], about: Mapping[int, Mapping[str, str]] = {}) -> None:
    """`about` gives a sentence's intent and text, by the line of its first row."""
    header, rows = _without_header(source, rows)
    filled = [row for row in rows if row[1]]
    if not filled:
        return None
    width = len(header) or _common_width(filled)
    for line, cells in filled:
        if len(cells) > width or (len(cells) < width and not header):
            shown = " ".join(cells)[:60]
            raise source.error(line, f"expected {width} columns but found {len(cells)} in {shown!r}")
    lines = [line for line, _ in filled]
    columns = list(zip_longest(*(cells for _, cells in filled), fillvalue=""))
    columns += [("",) * len(lines)] * (width - len(columns))
    header = header or [""] * width

    after_gap = {row[0] for before, row in pairwise(rows) if row[1] and not before[1]} - {lines[0]}
    try:
        if _has_sentence_a_row(source, header, columns):
            records = _records(source, header, columns)
            layout = None
        else:
            layout = Layout.of(header, columns, source.options, bool(after_gap))
    except DataError as error:
        raise source.error(lines[0], error) from None
    if layout is None:
        return read_records(source, list(zip(lines, records, strict=True)))
    if layout.sentence is None:
        starts = [0, *(index for index, line in enumerate(lines) if line in after_gap)]
    else:
        named = names.simplify(header[layout.sentence]) in names.SENTENCE or source.options.sentence_column
        starts = _starts(columns[layout.sentence], may_number_tokens=not named)
    return _add_sentences(source, lines, columns, layout, starts, about)


def _without_header(source: Source, rows: list[Row]) -> tuple[list[str], list[Row]]:
    filled = [index for index, row in enumerate(rows) if row[1]][:HEADER_WITHIN]
    for index in filled:
        header = rows[index][1]
        if any(marks_spans([cell]) for cell in header):
            break  # the data has begun
        if is_header(header, source.options):
            for line, cells in rows[:index]:
                if cells:
                    source.note(line, "line above the header left out")
            return header, [(line, [] if cells == header else cells) for line, cells in rows[index + 1 :]]
    return [], rows


def _common_width(rows: list[Row]) -> int:
    """The commonest number of cells; of equally common ones, the first above 1."""
    counts = Counter(len(cells) for _, cells in rows)
    return max(counts, key=lambda width: (counts[width], width > 1))


def _has_sentence_a_row(source: Source, header: Sequence[str], columns: Columns) -> bool:
    options = source.options
    if options.text_column is not None:
        return True
    tag = find_column(header, options.tag_column, names.TAGS)
    tags = Counter(() if tag is None else columns[tag])
    if any(map(_SEVERAL_TAGS.search, tags)):
        return True
    if find_column(header, options.token_column, names.TOKENS) is not None:
        return False
    return find_column(header, None, names.TEXT) is not None and not (tags and mostly_span_tags(tags))


def _records(source: Source, header: Sequence[str], columns: Columns) -> list[dict[str, Any]]:
    """Each row as a record. A column that was chosen by its number takes the number as its name."""
    keys = list(header)
    options = source.options
    for chosen in (options.text_column, options.token_column, options.tag_column, options.intent_column):
        if (index := find_column(header, chosen)) is not None:
            keys[index] = str(chosen)
    return [dict(zip(keys, row, strict=True)) for row in zip(*columns, strict=True)]


def _starts(cells: Sequence[str], may_number_tokens: bool) -> list[int]:
    """The rows at which sentences start, by a column that may be filled on first rows only."""
    if may_number_tokens and counts_up(cells):
        return [0, *(index for index in range(1, len(cells)) if int(cells[index]) <= int(cells[index - 1]))]
    starts, current = [0], cells[0]
    for index, cell in enumerate(cells):
        if cell != current and cell.strip():
            starts.append(index)
            current = cell
    return starts


def _add_sentences(
    source: Source,
    lines: list[int],
    columns: Columns,
    layout: Layout,
    starts: list[int],
    about: Mapping[int, Mapping[str, str]],
) -> None:
    tokens, tags = list(columns[layout.token]), list(columns[layout.tag])
    _check_cells(source, lines, tokens, tags)
    if len(starts) == 1 and len(lines) > _LONG_SENTENCE:
        source.note(lines[0], "whole file read as one sentence: it has no blank line and no sentence column")
    for start, end in pairwise([*starts, len(lines)]):
        settings = about.get(lines[start], {})
        intent = settings.get("intent")
        if layout.intent is not None:
            intents = set(columns[layout.intent][start:end]) - {""}
            if len(intents) > 1:
                raise source.error(lines[start], "the rows of this sentence give different intents")
            intent = min(intents, default=intent)
        source.add_tokens(lines[start:end], tokens[start:end], tags[start:end], intent, settings.get("text"))


def _check_cells(source: Source, lines: list[int], tokens: list[str], tags: list[str]) -> None:
    if "" in tags:
        raise source.error(lines[tags.index("")], f"the token {tokens[tags.index('')][:60]!r} has no tag")
    if "\n" in "".join(tokens):
        line = next(line for line, token in zip(lines, tokens, strict=True) if "\n" in token)
        raise source.error(line, "a token runs over several lines; is a quote left open?")
    if OUTSIDE not in tags and not marks_spans(tags):
        for cells in (tokens, tags):
            if 2 * sum(" " in cell for cell in cells) > len(cells):
                raise source.error(
                    lines[0],
                    "the rows hold sentences, not tokens: add a header such as text,intent, "
                    "or give --text-column and --intent-column",
                )
