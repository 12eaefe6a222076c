"""`recurra tag`."""

import sys
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from recurra.cli.arguments import Model, Threads, load_tagger, use_threads
from recurra.cli.output import write_data
from recurra.errors import DataError, InputError


def tag(
    model: Model,
    file: Annotated[
        Path,
        Argument(metavar="FILE", help="One text a line. [default: standard input]", show_default=False),
    ] = Path("-"),
    min_score: Annotated[
        float, Option(metavar="P", min=0, max=1, help="Leave out entities and intents that score lower.")
    ] = 0.0,
    json: Annotated[bool, Option("--json", help="Write JSON records on a terminal too.")] = False,
    encoding: Annotated[str, Option(metavar="NAME", help="Of the input.")] = "utf-8",
    threads: Threads = None,
) -> None:
    """Find the entities and the intent of each line of text.

    On a terminal they are shown in colour; otherwise each line gives one JSON record.
    """
    from recurra.text.lines import arriving_lines
    from recurra.text.writers import to_json

    use_threads(threads)
    tagger = load_tagger(model)
    piped_in = str(file) == "-"
    name = "standard input" if piped_in else str(file)
    if piped_in and sys.stdin.isatty():
        print("Type a sentence and press Enter. Ctrl-D ends.", file=sys.stderr)
    with nullcontext(sys.stdin.buffer) if piped_in else file.open("rb") as stream:
        for first, lines in arriving_lines(stream, name, encoding):
            try:
                examples = tagger.tag(lines, min_score=min_score)
            except InputError as error:  # only a batch's first line can be past the limit on length
                raise DataError(f"{name}:{first}: {error}") from None
            if json or not sys.stdout.isatty():
                write_data("".join([to_json(example.to_record(scores=True)) + "\n" for example in examples]))
            else:
                from recurra.cli.display import marked, say

                say(*map(marked, examples))
