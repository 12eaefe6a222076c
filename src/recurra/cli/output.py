"""Writing to standard output and error. Users' text stays text: no terminal escape in it is obeyed."""

import os
import re
import sys

import typer

_OBEYED = re.compile("[\0-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


def visible(text: object) -> str:
    """The text, with control characters and changes of direction written as their escapes."""
    return _OBEYED.sub(lambda match: ascii(match[0])[1:-1], str(text))


def complain(kind: str, message: object) -> None:
    print(f"{kind}: {visible(message)}", file=sys.stderr)


def write_data(text: str) -> None:
    """Send text to another program now, as UTF-8 in any locale. If it has stopped reading, stop too."""
    try:
        sys.stdout.buffer.write(text.encode(errors="backslashreplace"))
        sys.stdout.buffer.flush()
    except OSError as error:
        # Or Python would try again on its way out, and report the failure.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if isinstance(error, BrokenPipeError):
            raise typer.Exit from None
        raise
