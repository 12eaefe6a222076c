"""The `recurra` command: arguments and printing, one module a command.

A command imports what it needs when it runs, so that each starts as fast as it can.
"""

import gc
import io
import os
import sys
import warnings
from typing import Annotated

import typer

from recurra.cli import cells, convert, demo, evaluate, export, inspect, tag, train
from recurra.cli.output import complain
from recurra.errors import DataWarning, RecurraError

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
app.command()(demo.demo)
app.command()(train.train)
app.command("eval")(evaluate.evaluate)
app.command()(tag.tag)
app.command()(convert.convert)
app.command()(inspect.inspect)
app.command()(export.export)
app.command()(cells.cells)


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print("recurra", version("recurra"))
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Train a recurrent network to find entities and intents in text, and run it."""


def main(arguments: list[str] | None = None) -> None:
    """Run a command. What a user can put right is one line on standard error, and exit status 1."""
    # Imports and examples are many small objects that last; rarer searches for cycles save a tenth.
    gc.set_threshold(50_000)
    for name, mode in (("stdin", "r"), ("stdout", "w")):
        if getattr(sys, name) is None:  # closed by whoever started us
            setattr(sys, name, open(os.devnull, mode))  # noqa: SIM115
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    with warnings.catch_warnings(action="always", category=DataWarning):
        warnings.showwarning = lambda message, *_, **__: complain("warning", message)
        try:
            app(arguments, prog_name="recurra")
        except RecurraError as error:
            complain("error", error)
        except OSError as error:
            complain(
                "error", f"{error.filename}: {error.strerror}" if error.filename else error.strerror or error
            )
        except MemoryError:
            complain("error", "out of memory")
    sys.exit(1)
