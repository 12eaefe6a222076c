"""CSV and TSV, parted by commas, semicolons, tabs or bars."""

import csv
import io
import re
from collections import Counter
from contextlib import suppress

from recurra.errors import DataError
from recurra.text.readers.layout import HEADER_WITHIN, is_header
from recurra.text.readers.rows import Row, read_rows
from recurra.text.readers.source import Source

_DELIMITERS = "\t,;|"
_OFFSETS = re.compile(r"""\[\s*+(?:[\[(]\s*+\d|\{\s*+['"])""")


def header_delimiter(source: Source) -> str | None:
    """The delimiter under which one of the first lines is a header."""
    for line in source.text[:100_000].lstrip().split("\n")[:HEADER_WITHIN]:
        for delimiter in _DELIMITERS:
            if delimiter in line and is_header(line.split(delimiter), source.options):
                return delimiter
    return None


def _commonest_delimiter(source: Source) -> str:
    lines = source.text[:100_000].split("\n")
    return Counter({mark: sum(mark in line for line in lines) for mark in _DELIMITERS}).most_common(1)[0][0]


def read_delimited(source: Source) -> None:
    delimiter = header_delimiter(source) or _commonest_delimiter(source)
    if delimiter != "\t":
        return read_rows(source, _rows(source, delimiter, quoted=True))
    # Spreadsheets quote the cells of a TSV file; most programs do not, and then a quote is just a token.
    rows = None
    with suppress(DataError):
        rows = _rows(source, delimiter, quoted=True)
    if rows is None or any("\t" in cell and "\n" in cell for _, row in rows for cell in row):
        rows = _rows(source, delimiter, quoted=False)
    return read_rows(source, rows)


def _rows(source: Source, delimiter: str, quoted: bool) -> list[Row]:
    # Spaces before a line end would be a fault after a closing quote.
    text = source.text.replace('" \n', '"\n')
    reader = csv.reader(
        io.StringIO(text),
        delimiter=delimiter,
        quoting=csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE,
        strict=True,
        skipinitialspace=bool(re.search(f'[{delimiter}] "(?!")', text)),
    )
    has_offsets = _OFFSETS.search(text)
    rows = []
    line = 1
    try:
        for row in reader:
            if has_offsets and any(map(_OFFSETS.search, row)):
                cells = row  # offsets count the spaces before a text
            else:
                cells = [cell.strip(" \t") or cell[:1] for cell in row]
            while cells and not cells[-1].strip():
                cells.pop()
            rows.append((line, cells))
            line = reader.line_num + 1
    except csv.Error as error:
        raise source.error(line, f"not valid CSV ({error}); is a quote left open?") from None
    return rows
