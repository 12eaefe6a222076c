"""Columns between tabs or spaces, a token a line and a blank line between sentences, as in CoNLL-2003."""

import json
import re

from recurra.text.readers.rows import Row, read_rows
from recurra.text.readers.source import Source
from recurra.text.schemes import OUTSIDE, is_span_tag

_SETTING = re.compile(r"# ?([\w.-]{1,40}+(?: id)?)(?: ?=|:) ?(.*)")


def read_columns(source: Source) -> None:
    lines = source.text.split("\n")
    cells = [_cells(line) for line in lines]
    # The width of the rows that cannot be comments.
    width = next((len(row) for row in cells if row and not row[0].startswith("#")), 0)
    tabs = "\t" in source.text
    rows: list[Row] = []
    about: dict[int, dict[str, str]] = {}  # settings from comments, by the line of the row that follows
    settings: dict[str, str] = {}
    for number, row in enumerate(cells, 1):
        if row and row[0][:1] in "#-":
            line = lines[number - 1]
            if "-DOCSTART-" in row:
                row = []
            elif not (rows and rows[-1][1]) and _is_comment(line, row, width, tabs):
                _read_comment(source, number, line, settings)
                continue
        elif row and row[-1] == "-DOCSTART-":
            row = []
        if settings and row:
            about[number], settings = settings, {}
        rows.append((number, row))
    read_rows(source, rows, about)


def _cells(line: str) -> list[str]:
    """Tabs part the cells if the line has any, so that a token may hold spaces. It may also be a space."""
    content = line.strip(" \t")
    if "\t" in content:
        cells = content.split("\t")
        return (
            [cell.strip(" ") for cell in cells if cell.strip(" ")] if " " in content or "" in cells else cells
        )
    cells = content.split(" ")
    if len(cells) > 1:
        return [cell for cell in cells if cell] if "" in cells else cells
    if not content.strip():
        return []
    if line.startswith(("  ", " \t")):
        return [" ", content]
    return ["", content] if line[0] == "\t" else cells


def _is_comment(line: str, row: list[str], width: int, tabs: bool) -> bool:
    """Whether a line before a sentence is a comment: `#` starts none in a row that has its columns."""
    if not line.startswith("#"):
        return False
    if width and len(row) != width:
        return True
    if "\t" in line or row[-1] == OUTSIDE or is_span_tag(row[-1]):
        return bool(_SETTING.match(line)) and "\t" not in line and len(row) > 2 and tabs
    return tabs or bool(_SETTING.match(line)) or (len(row) > 1 and not row[-1].isupper() and row[-1] != "#")


def _read_comment(source: Source, number: int, line: str, settings: dict[str, str]) -> None:
    if not (match := _SETTING.match(line)):
        source.note(number, "line starting with # left out as a comment")
    elif match[1] == "text_json":
        try:
            settings["text"] = json.decoder.scanstring(match[2], 1)[0]  # type: ignore[attr-defined]
        except ValueError:
            raise source.error(number, "text_json is not a JSON string") from None
    else:
        settings[match[1]] = match[2].strip()
