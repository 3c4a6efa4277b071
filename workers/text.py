"""Reading text of any size in bounded memory."""

import io
import lzma
import math
import re
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import TextIO

CHUNK_CHARS = 1 << 19  # twice as many would be mapped afresh for each chunk
TAIL_CHARS = 4000
TAIL_LINES = 30

_UNICODE = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]
_CAUSE = re.compile(r"what\(\):|symbol lookup error|error while loading|Assertion|not found")
_GROUPED_DIGITS = re.compile(r"[+-]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?")


def output_chunks(path: Path) -> Iterator[str]:
    """Yield a program's output in pieces that each begin with an added newline.

    A piece holds whole lines, unless a line is longer than a chunk.
    """
    with path.open(encoding="utf-8", errors="replace") as text:
        yield from _pieces(text)


def chunks(path: Path) -> Iterator[str]:
    """Like `output_chunks`, for a saved file, which may be compressed or in another encoding."""
    from xopen import xopen

    try:
        # A file opened by its descriptor has no name, so xopen goes by its contents alone.
        with (
            path.open("rb") as named,
            open(named.fileno(), "rb", closefd=False) as raw,
            xopen(raw, "rb", threads=0) as unpacked,
        ):
            binary = io.BufferedReader(unpacked)  # type: ignore[type-var]
            encoding = _encoding(binary.peek(4096)[:4096], "utf-8")
            yield from _pieces(io.TextIOWrapper(binary, encoding, "replace"))
    except (EOFError, zlib.error, lzma.LZMAError) as error:
        raise OSError(f"its compressed data is cut off or damaged ({error})") from error


def decode(data: bytes) -> str:
    """Text however an editor saved it, with plain line ends."""
    text = data.decode(_encoding(data, "cp1252"), "replace")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _encoding(data: bytes, otherwise: str) -> str:
    if data.isascii() and b"\0" not in data:  # chardet takes a tenth of a second to start
        return "utf-8"
    from chardet import detect

    among = [*_UNICODE, otherwise]
    found = detect(data, max_bytes=len(data), include_encodings=among, no_match_encoding=otherwise)
    return found["encoding"] or "utf-8"


def _pieces(text: TextIO) -> Iterator[str]:
    while chunk := text.read(CHUNK_CHARS):
        yield f"\n{chunk}{text.readline(CHUNK_CHARS)}"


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


def cause_in(tail: str) -> str:
    """The line at the end of a failed program's output that best explains it, or else the last."""
    lines = tail.strip().splitlines()[-10:] or [""]
    return line_at(next(filter(_CAUSE.search, reversed(lines)), lines[-1]), 0)


def finite_number(text: str) -> float | None:
    """A finite number, which may group its digits with commas; None for anything else."""
    text = text.strip().removesuffix("%")
    if _GROUPED_DIGITS.fullmatch(text):
        text = text.replace(",", "")
    try:
        number = float(text)
    except ValueError:
        return None
    return number if math.isfinite(number) else None
