"""Reads a text file that a person or a spreadsheet saved, in whatever encoding they chose."""

import codecs
import sys
from pathlib import Path

from muster.api.wire import BadInputError

STDIN = Path("-")
MOST_BYTES = 64 * 2**20

# UTF-32's little-endian mark begins with UTF-16's.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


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
    text = _decode(content)
    if text is None or "\0" in text:
        raise BadInputError(f"{source}: it is not plain text: save it as UTF-8")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _decode(content: bytes) -> str | None:
    marked = [encoding for mark, encoding in _MARKS if content.startswith(mark)]
    for encoding in marked[:1] or ("utf-8-sig", "cp1252"):
        try:
            return content.decode(encoding)
        except UnicodeDecodeError:
            continue
    return None
