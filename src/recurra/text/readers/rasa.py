"""Rasa's training data in YAML, and plain lines with the same marks."""

import re
from collections.abc import Iterator

import yaml

from recurra.errors import DataError
from recurra.limits import MAX_NESTING
from recurra.text.readers.marks import add_marked
from recurra.text.readers.source import Source

_Loader = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
_HEADING = re.compile(r"##\s*+(intent|synonym|regex|lookup)\s*+:(.*)")


def read_rasa(source: Source) -> None:
    """Works on YAML's nodes, which know their lines and leave an intent called `no` a string."""
    for document in _documents(source):
        blocks = _fields(source, document).get("nlu")
        for block in blocks.value if isinstance(blocks, yaml.SequenceNode) else []:
            fields = _fields(source, block)
            if fields.keys() & {"synonym", "regex", "lookup"}:
                continue
            intent = fields.get("intent")
            if not isinstance(intent, yaml.ScalarNode) or "examples" not in fields:
                raise source.error(_line(block), "a block needs `intent:` and `examples:`")
            for line, marked in _examples(source, fields["examples"]):
                add_marked(source, line, marked, intent.value.strip())


def read_marked_lines(source: Source) -> None:
    """A sentence a line, or Rasa's older Markdown, with its `## intent:name` headings."""
    kind, intent = None, None
    for number, line in enumerate(source.text.split("\n"), 1):
        line = line.strip()
        if heading := _HEADING.match(line):
            kind, intent = heading[1], heading[2].strip()
        elif line and kind in (None, "intent") and not (line.startswith("<!--") and line.endswith("-->")):
            add_marked(source, number, line[2:].lstrip() if line.startswith(("- ", "* ")) else line, intent)


def _documents(source: Source) -> list[yaml.Node]:
    try:
        depth = 0
        for event in yaml.parse(source.text, _Loader):
            depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
            if depth > MAX_NESTING:
                raise source.error(_line(event), f"nested more than {MAX_NESTING} deep, which is the limit")
            if isinstance(event, yaml.AliasEvent):  # a small file could stand for a huge one
                raise source.error(_line(event), "YAML aliases are not read; write the examples out")
        return list(yaml.compose_all(source.text, _Loader))
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise source.error(line, f"not valid YAML: {error.problem}") from None
    except (yaml.YAMLError, UnicodeError) as error:
        raise DataError(f"{source.path}: not valid YAML: {' '.join(str(error).split())}") from None


def _line(node: yaml.Node | yaml.Event) -> int:
    return int(node.start_mark.line) + 1 if node.start_mark else 1


def _fields(source: Source, node: yaml.Node) -> dict[str, yaml.Node]:
    if not isinstance(node, yaml.MappingNode):
        return {}
    fields = {str(key.value): value for key, value in node.value}
    if len(fields) < len(node.value):
        # YAML would keep only the last, and so lose examples.
        raise source.error(_line(node), "a key is repeated in one block; is a dash missing?")
    return fields


def _examples(source: Source, node: yaml.Node) -> Iterator[tuple[int, str]]:
    if isinstance(node, yaml.ScalarNode):
        # Only in these styles can a line end have been folded into a space.
        folds = node.style == ">" or (node.style != "|" and "\n" not in node.value.strip())
        if folds and " - " in node.value:
            raise source.error(_line(node), "the examples run together; write `examples: |`")
        for number, line in enumerate(node.value.split("\n"), _line(node) + (node.style == "|")):
            if line.strip().startswith("-"):
                yield number, line.strip()[1:].strip()
            elif line.strip():
                source.note(number, "line that does not start with a dash left out")
        return
    for item in node.value if isinstance(node, yaml.SequenceNode) else [node]:
        text = _fields(source, item).get("text", item)
        if not isinstance(text, yaml.ScalarNode):
            raise source.error(_line(item), "an example must be text; write `examples: |`")
        yield _line(text), text.value.strip()
