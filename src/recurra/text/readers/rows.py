"""Rows of cells, from columns or CSV, as sentences: a token a row, or a whole sentence a row."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import islice, pairwise, zip_longest
from operator import itemgetter
from typing import Any

from recurra.errors import DataError
from recurra.text.atoms import find_atoms
from recurra.text.readers import names
from recurra.text.readers.boundaries import changes, guessed_starts
from recurra.text.readers.layout import HEADER_WITHIN, Columns, Layout, find_column, heads_tags, is_header
from recurra.text.readers.records import read_records
from recurra.text.readers.source import Source, is_number, mostly_span_tags
from recurra.text.schemes import OUTSIDE, marks_spans

Row = tuple[int, list[str]]  # its line and its cells; a blank row has none

_LONG_SENTENCE = 100
_SAMPLE = 200  # rows that are enough to show what a column holds
_SEVERAL_TAGS = re.compile(r"""^\[[\s\d'"{\[]|[ ,](?:O\b|[BI]-)|^O[ ,]|^[A-Z]++ [A-Z]++ [A-Z]""")


def read_rows(source: Source, rows: list[Row], about: Mapping[int, Mapping[str, str]] = {}) -> None:
    """`about` gives a sentence's intent and text, by the line of its first row."""
    header, rows = _without_header(source, rows)
    if header[:1] == [""]:  # pandas numbers even an empty row
        rows = [(line, [] if len(cells) == 1 and is_number(cells[0]) else cells) for line, cells in rows]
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

    try:
        if _has_sentence_a_row(source, header, columns):
            _doubt_first_row(
                source, header, lines, columns, find_column(header, source.options.intent_column)
            )
            return read_records(source, list(zip(lines, _records(source, header, columns), strict=True)))
        layout = Layout.of(header, columns, source.options)
    except DataError as error:
        raise source.error(lines[0], error) from None
    after_gap = {row[0] for before, row in pairwise(rows) if row[1] and not before[1]}
    gaps = {index for index, line in enumerate(lines) if index and line in after_gap}
    _doubt_first_row(source, header, lines, columns, layout.tag)
    return _add_sentences(
        source, lines, columns, layout, _starts(source, lines, columns, layout, gaps), about
    )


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
    sample = [cells for _, cells in islice(filter(itemgetter(1), rows), _SAMPLE)]
    if len(set(map(len, sample))) == 1 and heads_tags(sample[0], list(zip(*sample[1:], strict=True))):
        source.note(rows[filled[0]][0], "first row read as a header, for it has no tag")
        return sample[0], [(line, [] if cells == sample[0] else cells) for line, cells in rows]
    return [], rows


def _doubt_first_row(
    source: Source, header: Sequence[str], lines: list[int], columns: Columns, labels: int | None
) -> None:
    """Over intents or plain tags, a header of unknown names may differ from data only in being unique."""
    if labels is not None and not any(header):
        first, counts = columns[labels][0], Counter(columns[labels])
        if counts[first] == 1 and 5 * len(counts) < len(lines) and not marks_spans([first]):
            source.note(
                lines[0],
                f"first row read as data, though its label {first[:60]!r} occurs nowhere else; "
                "if it is a header, choose the columns by their names",
            )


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
    if (text := find_column(header, None, names.TEXT)) is None:
        return False
    return not (tags and mostly_span_tags(tags)) or _hold_sentences(columns[text])


def _hold_sentences(cells: Sequence[str], unspaced: bool = False) -> bool:
    """`unspaced` counts Chinese sentences too, and so is for where they cannot be Thai words."""
    sample = cells[:_SAMPLE]
    several = sum(
        " " in cell or (unspaced and not cell.isascii() and len(find_atoms(cell)) > 3) for cell in sample
    )
    return 2 * several > len(sample)


def _records(source: Source, header: Sequence[str], columns: Columns) -> list[dict[str, Any]]:
    """Each row as a record. A column that was chosen by its number takes the number as its name."""
    keys = list(header)
    options = source.options
    for chosen in (options.text_column, options.token_column, options.tag_column, options.intent_column):
        if (index := find_column(header, chosen)) is not None:
            keys[index] = str(chosen)
    return [dict(zip(keys, row, strict=True)) for row in zip(*columns, strict=True)]


def _starts(source: Source, lines: list[int], columns: Columns, layout: Layout, gaps: set[int]) -> list[int]:
    """The rows at which sentences start."""
    identifiers = [columns[index] for index in layout.identifiers]
    if layout.sentence is None or not any(columns[layout.sentence]):
        return sorted({0} | guessed_starts(identifiers, gaps))
    ids, documents = columns[layout.sentence], guessed_starts(identifiers, set())
    starts = sorted({0} | documents | changes(ids))
    seen: set[str] = set()
    for row in starts:
        if row in documents:
            seen.clear()
        if ids[row] in seen:
            source.note(lines[row], "sentence identifier that comes back after others read as a new sentence")
        seen.add(ids[row])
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
    _check_cells(source, lines, tokens, tags, unbroken=len(starts) == 1)
    if len(starts) == 1 and len(lines) > _LONG_SENTENCE:
        source.note(lines[0], "whole file read as one sentence: add blank lines, or give --sentence-column")
    for start, end in pairwise([*starts, len(lines)]):
        settings = about.get(lines[start], {})
        intent = settings.get("intent")
        if layout.intent is not None:
            intents = set(columns[layout.intent][start:end]) - {""}
            if len(intents) > 1:
                raise source.error(lines[start], "the rows of this sentence give different intents")
            intent = min(intents, default=intent)
        source.add_tokens(lines[start:end], tokens[start:end], tags[start:end], intent, settings.get("text"))


def _check_cells(
    source: Source, lines: list[int], tokens: list[str], tags: list[str], unbroken: bool
) -> None:
    if "" in tags:
        raise source.error(lines[tags.index("")], f"the token {tokens[tags.index('')][:60]!r} has no tag")
    if "\n" in "".join(tokens):
        line = next(line for line, token in zip(lines, tokens, strict=True) if "\n" in token)
        raise source.error(line, "a token runs over several lines; is a quote left open?")
    plain = OUTSIDE not in tags and not marks_spans(tags)
    if plain and (_hold_sentences(tokens, unbroken) or _hold_sentences(tags, unbroken)):
        raise source.error(
            lines[0],
            "the rows hold sentences, not tokens: add a header such as text,intent, "
            "or give --text-column and --intent-column",
        )
