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
        with io.TextIOWrapper(binary, _encoding(binary.peek(64)[:64]), "replace") as text:
            yield from _pieces(text)


def decode(data: bytes) -> str:
    """Text however an editor saved it, with plain line ends."""
    try:
        text = data.decode(_encoding(data[:64]))
    except UnicodeDecodeError:
        text = data.removeprefix(codecs.BOM_UTF8).decode("cp1252", errors="replace")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _encoding(head: bytes) -> str:
    if head.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        return "utf-32"
    if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    even, odd = head[::2].count(0), head[1::2].count(0)
    if min(even, odd) == 0 and max(even, odd) > len(head) / 4:
        return "utf-16-be" if even else "utf-16-le"
    return "utf-8-sig"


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
