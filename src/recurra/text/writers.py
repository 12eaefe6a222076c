"""Examples as text that `recurra.read` gives back unchanged."""

import json
import re

from recurra.errors import DataError
from recurra.text.atoms import join_tokens
from recurra.text.example import Example

_encode = json.JSONEncoder(ensure_ascii=False, check_circular=False).encode
# JSON allows these as they are, but terminals obey some and `str.splitlines` breaks lines at others.
_UNSAFE = re.compile("[\x7f-\x9f\u2028\u2029\ud800-\udfff]")


def to_json(value: object) -> str:
    """One line of JSON, with text in any script left readable."""
    line = _encode(value)
    return line if line.isascii() else _UNSAFE.sub(lambda match: f"\\u{ord(match[0]):04x}", line)


def to_columns(example: Example) -> str:
    """A token and its tag on each line, after comments with what the tokens do not say, and a blank line."""
    if example.tags is None:
        raise DataError(
            f"columns need tags, but {example.text[:60]!r} has only an intent; write JSON instead"
        )
    cells = [*example.tokens, *example.tags, example.intent or ""]
    for cell in cells:
        if (
            "\t" in cell
            or "\n" in cell
            or "\r" in cell
            or cell == "-DOCSTART-"
            or cell not in (" ", cell.strip(" "))
        ):
            raise DataError(f"{cell[:60]!r} cannot stand in a column; write JSON instead")
    lines = []
    if (text := example.text) != join_tokens(example.tokens)[0]:
        as_it_is = text.isprintable() and text == text.strip()
        lines.append(f"# text = {text}" if as_it_is else f"# text_json = {to_json(text)}")
    if example.intent is not None:
        lines.append(f"# intent = {example.intent}")
    lines += map("\t".join, zip(example.tokens, example.tags, strict=True))
    return "\n".join(lines) + "\n\n"
