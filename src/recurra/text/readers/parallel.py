"""A folder of `seq.in` (words), `seq.out` (tags) and `label` (intents), a sentence a line in each."""

from recurra.errors import DataError
from recurra.text.readers.source import Source, read_text

WORDS, TAGS, INTENTS = "seq.in", "seq.out", "label"


def read_parallel(source: Source) -> None:
    files = {WORDS: source.text}
    for name in (TAGS, INTENTS):
        if (path := source.path.with_name(name)).exists():
            files[name] = read_text(path, source.options.encoding)
    if len(files) == 1:
        raise DataError(f"{source.path}: neither {TAGS} nor {INTENTS} is beside it, so there are no labels")
    lines = _aligned(source, files)
    for index, (number, words) in enumerate(lines[WORDS]):
        tokens = words.split()
        tags = lines[TAGS][index][1].split() if TAGS in lines else None
        if tags is not None and len(tags) != len(tokens):
            tokens = [token for token in words.split(" ") if token]  # one may hold a no-break space
            if len(tags) != len(tokens):
                where = f"{TAGS}:{lines[TAGS][index][0]}"
                raise source.error(number, f"{len(words.split())} tokens, but {where} has {len(tags)} tags")
        source.add_tokens(
            number, tokens, tags, lines[INTENTS][index][1].strip() if INTENTS in lines else None
        )


def _aligned(source: Source, files: dict[str, str]) -> dict[str, list[tuple[int, str]]]:
    """Each file's numbered lines, equally many. Blank ones count only if the files differ without them."""
    every = {name: list(enumerate(text.removesuffix("\n").split("\n"), 1)) for name, text in files.items()}
    filled = {name: [line for line in lines if line[1].strip()] for name, lines in every.items()}
    for lines in (filled, every):
        if len({len(found) for found in lines.values()}) == 1:
            return lines
    counts = ", ".join(f"{name} has {len(lines):,}" for name, lines in filled.items())
    raise DataError(f"{source.path.parent}: the files must have equally many lines, but {counts}")
