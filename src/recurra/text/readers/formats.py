"""The forms that can be read, and how to tell them apart."""

import re
from collections.abc import Callable

from recurra.text.readers.columns import read_columns
from recurra.text.readers.conllu import read_conllu
from recurra.text.readers.delimited import header_delimiter, read_delimited
from recurra.text.readers.json_files import read_json
from recurra.text.readers.marks import has_marks
from recurra.text.readers.parallel import WORDS, read_parallel
from recurra.text.readers.rasa import read_marked_lines, read_rasa
from recurra.text.readers.source import Source
from recurra.text.schemes import marks_spans

READERS: dict[str, Callable[[Source], None]] = {
    "seq": read_parallel,
    "columns": read_columns,
    "conllu": read_conllu,
    "csv": read_delimited,
    "json": read_json,
    "rasa": read_rasa,
    "inline": read_marked_lines,
}

_BY_SUFFIX = {
    ".json": "json",
    ".jsonl": "json",
    ".ndjson": "json",
    ".yml": "rasa",
    ".yaml": "rasa",
    ".csv": "csv",
}
_JSON = re.compile(r'\s*+(?:\[\s*+)?(?:\{\s*+"[^\t\n]*"\s*+:|\[\s*+"[^\t\n]*",)')
_CONLLU = re.compile(r"\s*+(?:#.*+\n\s*+)*+1(?:-\d+)?(?:\t[^\t\n]++){9}[ \t]*+$", re.MULTILINE)
_QUOTED_TSV = re.compile(r'\t(?:(?<=""""\t)|"[^"\t\n]++"\n(?:"[^"\t\n]++"\t)++"[^"\t\n]++"\n|""""\n)')
_QUOTED_COMMA = re.compile(r'"(?<![^\t\n]")[^"\t\n,]*+,[^"\t\n]*+"[\t\n]')
_PYTHON = re.compile(r"""\s*+(?:\w++ *+= *+)?\[\s*+(?:\(\s*+['"]|\{\s*+')[^\t\n]*['"]\s*+[,:]""")
_RASA = re.compile(r"^nlu: *+$", re.MULTILINE)


def detect(source: Source) -> str:
    """The name of a file's format, from its name and the start of its content."""
    start, suffix = source.text[:20_000], source.path.suffix.lower()
    if source.path.name == WORDS:
        return "seq"
    if _JSON.match(start):
        return "json"
    if _PYTHON.match(start):
        raise source.error(1, "this is Python, which is not read; save the list with json.dump")
    if suffix in _BY_SUFFIX:
        return _BY_SUFFIX[suffix]
    if _CONLLU.match(start) or (suffix == ".conllu" and start.count("\t") > 5 * start.count("\n")):
        return "conllu"
    if _RASA.search(start):
        return "rasa"
    if header_delimiter(source) or _has_quoted_cells(source.text) or source.options.text_column is not None:
        return "csv"
    rows = [line for line in start.split("\n") if line.strip() and not line.startswith("#")]
    if "## intent:" in start or ("\t" not in start and _are_marked_sentences(rows)):
        return "inline"
    if sum(" " in row or "\t" in row for row in rows) < sum("," in row or ";" in row for row in rows):
        return "csv"
    return "columns"


def _has_quoted_cells(text: str) -> bool:
    """Whether a spreadsheet saved these columns. Excel quotes every cell with a comma, even between tabs."""
    if _QUOTED_TSV.search(text):
        return True
    return "\t" in text and "," in text and "," not in _QUOTED_COMMA.sub("", text)


def _are_marked_sentences(rows: list[str]) -> bool:
    """A token in columns may look like a mark too, but it has a tag beside it."""
    words = [row.split() for row in rows]
    tagged = sum(marks_spans(row[:1]) or marks_spans(row[-1:]) for row in words)
    two_columns = len(rows) > 20 and all(len(row) == 2 for row in words[:-1])
    return any(map(has_marks, rows)) and 2 * tagged <= len(rows) and not two_columns
