"""Reading text of any size in bounded memory."""

import bz2
import codecs
import gzip
import io
import lzma
import math
import re
import zlib
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

CHUNK_CHARS = 1 << 20
TAIL_CHARS = 4000
TAIL_LINES = 30

_OPENERS: dict[bytes, Callable[..., Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ": lzma.open,
}
_GROUPED_DIGITS = re.compile(r"[+-]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?")


def chunks(path: Path) -> Iterator[str]:
    """Yield a file in pieces that each begin with a newline and hold whole lines.

    Compressed files and UTF-16 are recognised by their first bytes.
    """
    with path.open("rb") as raw:
        magic = raw.peek(6)
        opener = next((_OPENERS[mark] for mark in _OPENERS if magic.startswith(mark)), None)
        binary = opener(raw) if opener else raw
        wide = binary.peek(2)[:2] in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
        with io.TextIOWrapper(binary, "utf-16" if wide else "utf-8-sig", "replace") as text:
            yield from _pieces(text)


def _pieces(text: io.TextIOWrapper) -> Iterator[str]:
    try:
        while chunk := text.read(CHUNK_CHARS):
            yield "\n" + chunk + text.readline(CHUNK_CHARS)
    except (EOFError, zlib.error, lzma.LZMAError) as error:
        raise OSError(f"its compressed data is cut off or damaged ({error})") from error


def tail(path: Path) -> str:
    with path.open("rb") as file:
        file.seek(max(0, file.seek(0, io.SEEK_END) - TAIL_CHARS))
        # PostgreSQL cannot store a NUL.
        text = file.read().decode(errors="replace").replace("\0", "")
    return "\n".join(text.splitlines()[-TAIL_LINES:])


def line_at(text: str, position: int) -> str:
    end = text.find("\n", position)
    line = text[text.rfind("\n", 0, position) + 1 : end if end >= 0 else None]
    return line.strip().replace("\0", "")[:300]


def to_number(text: str) -> float | None:
    """A finite number, which may group its digits with commas; None for anything else."""
    text = text.strip().removesuffix("%")
    if _GROUPED_DIGITS.fullmatch(text):
        text = text.replace(",", "")
    try:
        number = float(text)
    except ValueError:
        return None
    return number if math.isfinite(number) else None


class LastMatches:
    """The last match of each pattern, over text that arrives in chunks."""

    def __init__(self, patterns: Mapping[str, str]) -> None:
        self._patterns = {name: re.compile(text, re.MULTILINE) for name, text in patterns.items()}
        self.found: dict[str, str] = {}

    def feed(self, chunk: str) -> None:
        for name, pattern in self._patterns.items():
            for match in pattern.finditer(chunk):
                self.found[name] = match.group(1 if pattern.groups else 0) or ""
