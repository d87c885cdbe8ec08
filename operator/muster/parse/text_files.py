"""Reads a text file that a person or a spreadsheet saved, in whatever encoding they chose."""

import logging
import sys
from pathlib import Path

from bs4 import UnicodeDammit

from muster.api.wire import BadInputError

STDIN = Path("-")
MOST_BYTES = 64 * 2**20
_ANY_BYTES = "latin-1"  # it never fails, so UnicodeDammit never goes on to ask chardet for a guess

logging.getLogger("bs4.dammit").setLevel(logging.ERROR)  # it warns of empty files


def source_name(path: Path) -> str:
    return "standard input" if path == STDIN else str(path)


def read_text(path: Path) -> str:
    """Lines end in a line feed. `-` is standard input."""
    source = source_name(path)
    try:
        if path == STDIN:
            content = sys.stdin.buffer.read(MOST_BYTES + 1)
        else:
            with path.open("rb") as file:
                content = file.read(MOST_BYTES + 1)
    except OSError as error:
        raise BadInputError(f"{source}: {error.strerror}") from None
    if len(content) > MOST_BYTES:
        raise BadInputError(f"{source}: it is larger than {MOST_BYTES // 2**20} MiB")
    # A byte order mark comes first.
    decoded = UnicodeDammit(content, user_encodings=["utf-8", "windows-1252", _ANY_BYTES])
    text = decoded.unicode_markup or ""
    if "\0" in text or decoded.original_encoding == _ANY_BYTES:
        raise BadInputError(f"{source}: it is not plain text: save it as UTF-8")
    return text.replace("\r\n", "\n").replace("\r", "\n")
