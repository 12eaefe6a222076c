"""`recurra convert`."""

import sys
from typing import Annotated

from typer import BadParameter, Option

from recurra.cli.arguments import Data, Reading, read_data, reads_data
from recurra.cli.output import visible, write_data


@reads_data
def convert(
    data: Data,
    reading: Reading,
    to: Annotated[str, Option(metavar="FORM", help="json (a record a line) or columns.")] = "json",
) -> None:
    """Write labelled sentences to standard output, as JSON records or columns."""
    from recurra.text.writers import to_columns, to_json

    if to not in ("json", "jsonl", "columns"):
        raise BadParameter("choose json or columns", param_hint="--to")
    examples = read_data(data, reading).examples
    if to == "columns":
        text = "".join(map(to_columns, examples))
        if sys.stdout.isatty():
            text = "\n".join("\t".join(map(visible, line.split("\t"))) for line in text.split("\n"))
    else:
        text = "".join([to_json(example.to_record()) + "\n" for example in examples])
    write_data(text)
