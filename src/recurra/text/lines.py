"""Lines of raw text from a file or a live pipe, in batches, in constant memory."""

import codecs
import io
from collections.abc import Iterator
from typing import IO, cast

from recurra.errors import DataError, InputError
from recurra.limits import MAX_LINE_CHARACTERS

_READ_BYTES = 1 << 15

ENCODING_ADVICE = "give the encoding with --encoding, such as cp1252 or utf-16"


def check_encoding(encoding: str) -> None:
    try:
        "a".encode(encoding)
    except (LookupError, ValueError):
        raise InputError(f"{encoding!r} is not an encoding of text") from None


def arriving_lines(stream: IO[bytes], name: str, encoding: str = "utf-8") -> Iterator[tuple[int, list[str]]]:
    """Each batch of lines, after the number of its first. A batch never waits for more input."""
    check_encoding(encoding)
    decoder = codecs.getincrementaldecoder(encoding)()
    number, unfinished = 1, ""
    while True:
        data = cast(io.BufferedReader, stream).read1(_READ_BYTES)
        fault = None
        try:
            text = decoder.decode(data, final=not data)
        except UnicodeError as error:
            good = error.object[: error.start] if isinstance(error, UnicodeDecodeError) else b""
            text, fault = good.decode(encoding, "ignore"), f"not {encoding} text; {ENCODING_ADVICE}"
        *lines, rest = text.split("\n")
        if lines or (unfinished and not data and not fault):
            lines[:1] = [unfinished + "".join(lines[:1])]
            if number == 1:
                lines[0] = lines[0].removeprefix("\ufeff")
            yield number, [line.removesuffix("\r") for line in lines]
            number, unfinished = number + len(lines), ""
        unfinished += rest
        if len(unfinished) > MAX_LINE_CHARACTERS:
            fault = f"the line is past the limit of {MAX_LINE_CHARACTERS:,} characters"
        if fault:
            raise DataError(f"{name}:{number}: {fault}")
        if not data:
            return
