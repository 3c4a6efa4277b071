"""Numbers, durations, sizes, tables and kernels' names as plain text."""

import contextlib
import math
import re
import textwrap
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import lru_cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tabulate import TableFormat

_BEYOND_LATIN_1 = re.compile(r"[^\0-\xff]")
_ROUNDED = re.compile(r"--|~?[+-]?[\d,]+(\.\d+)?(e[+-]?\d+)?[%*]?( \[.*\])?")
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_PREFIXES = {-3: "n", -2: "µ", -1: "m", 1: "k", 2: "M", 3: "G", 4: "T", 5: "P"}

MAX_NAME_CHARS = 200
MAX_MANGLED_LENGTH = 1000  # libstdc++ gives up on longer names


def plain(text: object) -> str:
    """Without the control characters by which a log or a name could drive the terminal."""
    return _CONTROL.sub("\ufffd", str(text))


def wrapped(prose: str) -> str:
    return textwrap.fill(prose, 100, break_long_words=False, break_on_hyphens=False)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def some(names: Iterable[str], most: int = 5) -> str:
    """Join the first few with commas, and count the rest."""
    items = list(names)
    return ", ".join(items[:most]) + (f" and {len(items) - most:,} more" if items[most:] else "")


def listed(names: Iterable[str], most: int = 8) -> str:
    """Join as a sentence does, with "and" before the last."""
    if len(items := list(names)) > most + 1:
        return some(items, most)
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def cell(value: object) -> str:
    if isinstance(value, float):
        return str(int(value)) if value.is_integer() and abs(value) < 1e15 else f"{value:.6g}"
    return "" if value is None else str(value)


def number(value: float, digits: int = 3) -> str:
    """Write a number with a prefix such as G in place of a row of zeros."""
    rounded = float(f"{value:.{digits}g}")
    if rounded == 0 or 1e-3 <= abs(rounded) < 1e4 or not math.isfinite(rounded):
        return cell(rounded)
    power = math.floor(math.log10(abs(rounded)) / 3)
    if power not in _PREFIXES:
        return f"{rounded:g}"
    return f"{rounded / 1000.0**power:.{max(digits, 3)}g}\u00a0{_PREFIXES[power]}"


def table(
    header: Sequence[str],
    rows: Iterable[Sequence[object]],
    style: "str | TableFormat" = "plain",
    escape: Callable[[str], str] = str,
) -> str:
    """Aligned columns that are never cut short or wrapped; numbers stand to the right."""
    body = list(rows)
    sides = [
        "right" if all(_is_figure(row[i]) for row in body) else "left" for i in range(len(header))
    ]
    lines = [[escape(plain(cell(v)).replace("\n", " ")) for v in row] for row in (header, *body)]
    # tabulate is slow, and needed only for letters that are not one column wide.
    if style == "plain" and not _BEYOND_LATIN_1.search("".join(map("".join, lines))):
        columns = [list(map(str.strip, column)) for column in zip(*lines, strict=True)]
        widths = zip(sides, (max(map(len, column)) for column in columns), strict=True)
        form = "  ".join(f"%{'-' * (side == 'left')}{width}s" for side, width in widths)
        return "\n".join((form % line).rstrip() for line in zip(*columns, strict=True))
    from tabulate import tabulate

    # As a header, the first line would be padded, which a terminal has no room for.
    headers = () if style == "plain" else "firstrow"
    aligned = sides if body or style == "plain" else None
    return tabulate(lines, headers, style, colalign=aligned, disable_numparse=True)


def filled_columns(records: Sequence[Mapping[str, object]]) -> tuple[list[str], list[list[object]]]:
    """A header and rows without the empty columns, which on a screen only take room."""
    header = [name for name in records[0] if any(r[name] not in (None, "") for r in records)]
    return header, [[record[name] for name in header] for record in records]


def _is_figure(value: object) -> bool:
    """A caller may have rounded its numbers itself, and marked the missing ones with a dash."""
    if isinstance(value, str):
        return bool(_ROUNDED.fullmatch(value))
    return isinstance(value, int | float | None)


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    hours, minutes = divmod(round(seconds / 60), 60)
    if hours >= 48:
        return f"{hours // 24} d {hours % 24} h"
    return f"{hours} h {minutes} min" if hours else f"{minutes} min"


def size(count: float) -> str:
    return f"{count / 2**30:.1f} GB" if count >= 2**30 else f"{count / 2**20:.1f} MB"


@lru_cache(maxsize=4096)
def short_name(name: str) -> str:
    """The demangled name, with its template arguments but with no return type or parameters."""
    import cxxfilt

    if name.startswith("_Z") and len(name) <= MAX_MANGLED_LENGTH:
        with contextlib.suppress(cxxfilt.Error):
            name = cxxfilt.demangle(name)
    name = re.sub(r"(\(anonymous namespace\)|<unnamed>)::|^void ", "", name.strip())
    depth = 0
    for place, letter in enumerate(name):
        depth += (letter == "<") - (letter == ">")
        if letter == "(" and place and not depth:
            return name[:place]
    return name
