"""One file being read: its text, the examples found in it, and what had to be repaired or left out."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import chain, compress
from pathlib import Path
from unicodedata import normalize

from recurra.errors import DataError
from recurra.text.atoms import place_tokens
from recurra.text.example import Example
from recurra.text.lines import ENCODING_ADVICE, check_encoding
from recurra.text.readers.names import simplify
from recurra.text.schemes import OUTSIDE, Span, is_span_tag, marks_spans

Column = str | int | None  # a name, or a position counted from 1

_find_surrogate = re.compile("[\ud800-\udfff]").search


@dataclass(frozen=True, slots=True)
class Options:
    """What the caller has settled; `recurra.read` describes each."""

    format: str | None = None
    encoding: str = "utf-8"
    split: str | None = None
    token_column: Column = None
    tag_column: Column = None
    sentence_column: Column = None
    text_column: Column = None
    intent_column: Column = None
    tag_names: Sequence[str] | None = None


@dataclass(slots=True)
class Repairs:
    """How often each kind of repair was made, and where first."""

    counts: Counter[str] = field(default_factory=Counter)
    first: dict[str, str] = field(default_factory=dict)

    def add(self, what: str, where: str) -> None:
        self.counts[what] += 1
        self.first.setdefault(what, where)

    def messages(self) -> list[str]:
        return [
            f"{self.first[what]}: {what}" + (f" ({count:,} times; this is the first)" if count > 1 else "")
            for what, count in self.counts.items()
        ]


def read_text(path: Path, encoding: str) -> str:
    """A file's text, with line feeds as line ends."""
    check_encoding(encoding)
    try:
        text = path.read_bytes().decode(encoding).removeprefix("\ufeff")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise DataError(f"{path}:{line}: not {encoding} text; {ENCODING_ADVICE}") from None
    except OSError as error:
        raise DataError(f"{path}: {error.strerror}") from None
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise DataError(f"{path}:{line}: not {encoding} text, for it holds zero bytes; {ENCODING_ADVICE}")
    # Python's csv module ends lines with CR CR LF when it is used carelessly on Windows.
    return text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")


class _LocatedError(DataError):
    """Its message starts with a file and a line."""


class Source:
    """What a reader is given. It calls `add_tokens` or `add_text` for each sentence, with its line."""

    def __init__(self, path: Path, options: Options, repairs: Repairs) -> None:
        self.path = path
        self.options = options
        self.text = read_text(path, options.encoding)
        self.splits: set[str] = set()  # of a file whose records say which split they belong to
        self._repairs = repairs
        self._examples: list[Example] = []
        self._lines: list[int] = []
        self._as_written: list[tuple[Example, Sequence[int]]] = []  # tags whose scheme is not yet known

    def error(self, line: int, cause: object) -> DataError:
        return cause if isinstance(cause, _LocatedError) else _LocatedError(f"{self.path}:{line}: {cause}")

    def note(self, line: int, what: str) -> None:
        self._repairs.add(what, f"{self.path}:{line}")

    def add_tokens(
        self,
        lines: int | Sequence[int],
        tokens: list[str],
        tags: list[str] | None,
        intent: str | None = None,
        text: str | None = None,
    ) -> Example:
        """Add a pre-split sentence. `lines` is its line, or the line of each token."""
        lines = [lines] if isinstance(lines, int) else lines
        if "" in tokens:
            tokens, tags = self._without_empty_tokens(lines, tokens, tags)
        placed = None
        if text is not None and (offsets := place_tokens(text, tokens)) is not None:
            placed = text, offsets
        try:
            example = Example.from_tokens(tokens, tags, intent or None, plain=True, placed=placed)
        except DataError as error:
            raise self.error(lines[0], error) from None
        if tags is not None:
            self._as_written.append((example, lines))
        self._add(lines[0], example)
        return example

    def _without_empty_tokens(
        self, lines: Sequence[int], tokens: list[str], tags: list[str] | None
    ) -> tuple[list[str], list[str] | None]:
        if tags is not None and len(tags) != len(tokens):
            return tokens, tags  # refused next
        for index, token in enumerate(tokens):
            if not token:
                line = lines[min(index, len(lines) - 1)]
                if tags and is_span_tag(tags[index]):
                    raise self.error(line, f"the tag {tags[index][:60]!r} has no token")
                self.note(line, "empty token left out")
        return list(filter(None, tokens)), tags and list(compress(tags, tokens))

    def add_text(self, line: int, text: str, spans: Iterable[Span] | None, intent: str | None = None) -> None:
        """Add raw text with spans of characters, or with None if its entities were not labelled."""
        try:
            example = Example.from_text(
                text, spans, intent or None, repair=lambda what: self.note(line, what)
            )
        except DataError as error:
            raise self.error(line, error) from None
        self._add(line, example)

    def _add(self, line: int, example: Example) -> None:
        if not example.tokens:
            self.note(line, "empty sentence left out")
        elif not example.text.isascii() and _find_surrogate(example.text):
            raise self.error(line, "the text holds half of a UTF-16 surrogate pair, which is no character")
        else:
            self._examples.append(example)
            self._lines.append(line)

    def finish(self) -> list[Example]:
        """The examples, once all the file's tags have shown whether they mark spans."""
        counts = Counter(chain.from_iterable(example.tags or () for example, _ in self._as_written))
        if self.options.tag_names is not None or (counts and all(map(is_number, counts))):
            counts = self._name_numbers(counts)
        if marks_spans(counts):
            for example, _ in self._as_written:
                example.mark_spans()
        elif mostly_span_tags(counts):
            odd = {tag for tag in counts if tag != OUTSIDE and not is_span_tag(tag)}
            raise self._first_with(
                odd, "is neither O nor a position and a label, such as B-LOC, as the others are"
            )
        elif counts.keys() == {"_"}:
            raise self._first_with({"_"}, "stands for none, and all are so; choose others with --tag-column")
        elif counts[OUTSIDE] + counts["o"] >= max(counts.values()):
            self.note(self._lines[0], "tags without B- or I- read as plain tags, which mark no entities")
        numbered = list(zip(self._lines, self._examples, strict=True))
        self._note_lookalikes("label", ((line, e.label) for line, one in numbered for e in one.entities))
        self._note_lookalikes("intent", ((line, one.intent) for line, one in numbered if one.intent))
        return self._examples

    def _note_lookalikes(self, kind: str, uses: Iterable[tuple[int, str]]) -> None:
        """`City` and `city.` are probably `city`, but only their author can say."""
        seen: set[str] = set()
        spellings: dict[str, str] = {}
        for line, name in uses:
            if name not in seen:
                seen.add(name)
                if (other := spellings.setdefault(simplify(normalize("NFKC", name)) or name, name)) != name:
                    self.note(line, f"the {kind} {name[:60]!r} looks like {other[:60]!r}, but is kept apart")

    def _name_numbers(self, counts: Counter[str]) -> Counter[str]:
        if self.options.tag_names is None:
            raise self._first_with(
                set(counts), "is a number: name the tags in order, as in --tag-names O,B-PER,I-PER"
            )
        names = {str(number): name for number, name in enumerate(self.options.tag_names)}
        if unnamed := {tag for tag in counts if is_number(tag) and tag not in names}:
            raise self._first_with(unnamed, f"has no name among the {len(names)} in --tag-names")
        for example, _ in self._as_written:
            example.tags = [names.get(tag, tag) for tag in example.tags or ()]
        return Counter({names.get(tag, tag): count for tag, count in counts.items()})

    def _first_with(self, tags: set[str], cause: str) -> DataError:
        return next(
            self.error(lines[min(index, len(lines) - 1)], f"the tag {tag[:60]!r} {cause}")
            for example, lines in self._as_written
            for index, tag in enumerate(example.tags or ())
            if tag in tags
        )


def is_number(text: str) -> bool:
    return len(text) < 19 and text.isascii() and text.removeprefix("-").isdigit()


def mostly_span_tags(counts: Counter[str]) -> bool:
    """Whether these are tags that mark spans, but for a few mistakes."""
    marking = sum(count for tag, count in counts.items() if is_span_tag(tag))
    others = counts.total() - marking - counts[OUTSIDE]
    misspelt_o = sum(counts[tag] for tag in ("o", "0", "_", "-"))
    return 2 * marking >= others - (misspelt_o if marking else 0) or (
        marking > 0 and counts[OUTSIDE] > 9 * others
    )
