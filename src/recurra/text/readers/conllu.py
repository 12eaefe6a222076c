"""CoNLL-U, the format of Universal Dependencies."""

from recurra.errors import InputError
from recurra.text.readers.source import Column, Source

FIELDS = ("id", "form", "lemma", "upos", "xpos", "feats", "head", "deprel", "deps", "misc")


def _field(column: Column, default: str) -> int:
    name = str(column or default).lower()
    for index, field in enumerate(FIELDS):
        if name in (field, str(index + 1)):
            return index
    raise InputError(f"CoNLL-U has no column {column!r}; it has {', '.join(FIELDS)}")


def read_conllu(source: Source) -> None:
    token_at, tag_at = _field(source.options.token_column, "form"), _field(source.options.tag_column, "upos")
    lines: list[int] = []
    tokens: list[str] = []
    tags: list[str] = []
    about: dict[str, str] = {}
    for number, line in enumerate([*source.text.split("\n"), ""], 1):
        fields = line.rstrip().split("\t")
        # Word numbers start again even where the blank line was lost.
        if tokens and (not fields[0] or fields[0] == "1" or line.startswith("# sent_id")):
            source.add_tokens(lines, tokens, tags, about.get("intent"), about.get("text"))
            lines, tokens, tags, about = [], [], [], {}
        if line.startswith("#"):
            key, _, value = line[1:].partition("=")
            about[key.strip()] = value.strip()
        elif len(fields) == len(FIELDS):
            word_id = fields[0].strip()
            if word_id.isdigit():
                if not fields[token_at] or not fields[tag_at].strip():
                    raise source.error(number, "a field is empty")
                lines.append(number)
                tokens.append(fields[token_at])
                tags.append(fields[tag_at].strip())
            elif not word_id.replace("-", "", 1).replace(".", "", 1).isdigit():  # a range, or an empty node
                raise source.error(number, f"{word_id[:60]!r} is not a word's number")
        elif line.strip():
            raise source.error(number, f"CoNLL-U has 10 fields between tabs, but this line has {len(fields)}")
