"""Reads the block of statistics that the simulator prints after a kernel.

Block after block has the same words, with other numbers between them. So only the first few are
parsed line by line, and each later one is merely split into words and held against those.
"""

import functools
import itertools
import math
import re
from collections import Counter
from collections.abc import Sequence
from operator import itemgetter
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from warpsweep.workers.gpgpusim.counters import Scope, find_counter

MAX_COUNTERS = 4000
MAX_LINE_CHARS = 2000
MAX_TEMPLATES = 64
# Marks the interconnect's means over all kernels so far, which have the names of a kernel's own.
OVERALL = "*"

Floats = NDArray[np.float64]

_NUMBER = r"[-+]?(?:(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?|nan|inf)"
_NAME = r"[A-Za-z_][\w\[\].:/-]{0,119}"
# A name, a number and perhaps a unit or a remark. The name may have several words.
_SINGLE = re.compile(
    rf"({_NAME}(?: [\w\[\]().#/-]{{1,40}}){{0,7}}?) *[=:]\s*({_NUMBER})"
    r"(?: ?[A-Za-z%/]{1,12}| *[({].*[)}])?"
)
# The first of several numbers is not the name's value.
_PAIR = re.compile(
    rf"(?<![^\s,;])([A-Za-z_][\w\[\].]{{0,119}}) *[=:] *({_NUMBER})%?(?![^\s,;])(?![\s,]+-?\d)"
)
_LIST = re.compile(rf"(\w{{1,120}}) *[=:]\s*((?>{_NUMBER})(?:,?\s+(?>{_NUMBER})){{1,63}}),?")
_ROW = re.compile(r"\w++[=:]\d++\s\w++[=:]\d")  # as of the warp occupancy, or a channel's commands
_GROUP = re.compile(rf"({_NAME}):\s+(?=\w+ *[=:])")
_HISTOGRAM = re.compile(r"(\w+_table):([\d\s]+)")
_RATIO = re.compile(rf"({_NAME}(?: \w+){{0,7}}) = \d+/\d+ = ({_NUMBER})")
_PLAIN = re.compile(r"([A-Za-z_][\w\[\]]{0,119}+) *= *(\d{1,18})(\.\d{1,18})?")
# Of these lines, only the first number is wanted.
_SPECIAL = re.compile(
    r"(ctas_completed|kernel_launch_uid|gpgpu_simulation_rate(?=.*inst/sec))[ =]+(\d{1,18})"
)
# Messages, settings, the rows of single cores and banks, and numbers that measure nothing.
_SKIPPED = (
    r"dram\[\d|L1D_cache_core\[|L2_cache_bank\[|DRAM\[\d|bk0:|MSHR:|mf: |In Dram|GPGPU-Sim"
    r"|kernel_name|gpgpu_simulation_time|gpgpu_silicon_|(?:bank|chip) skew|Slowest |Total in-flight"
    r"|dram_\w+_bins|Average # of|average position|min_(?:bank|chip)_accesses|warpsweep:"
    r"|total reads"  # 3.2.2 prints its writes under this name too.
)
_LINE = re.compile(rf"\n[ \t]*+(?!{_SKIPPED})([A-Za-z_].{{0,{MAX_LINE_CHARS}}}+)(?!.)")
# The bulk of those, and the lists whose length varies. They are cut out first.
_BULK = (
    r"\n(?:dram\[|\tL1D_cache_core\[|L2_cache_bank\[|DRAM\[|bk0:|MSHR:|mf: |dram_util_bins"
    r"|dram_eff_bins|warp_id:\n|distro:\n).*+"
)
_TABLES = re.compile(rf"{_BULK}(?:{_BULK})*+")
_SEPARATORS = "=:,%/(){}"
_TO_SPACES = bytes.maketrans(_SEPARATORS.encode(), b" " * len(_SEPARATORS))
_WORD = re.compile(rf"[^\s{_SEPARATORS}]+", re.ASCII)
_IS_NUMBER = re.compile(_NUMBER.encode()).fullmatch
# The simulator never initialises these, or their divisor, so they change with the allocator.
_UNINITIALISED = (
    *("n_ref", "n_ref_event"),
    *("GrpLevelPara", "Bank_Level_Parallism_Col", "write_to_read_ratio_blp_rw_average"),
)
_EXTREMES = {"max": np.fmax, "min": np.fmin}
_CHANNEL_START = "n_cmd"
_OVERALL_NETWORK = "====== Overall Traffic Statistics"


class Layout:
    """Turns the numbers of a block, in their order, into one value for each name."""

    def __init__(self, printed: Sequence[tuple[str, bool]]) -> None:
        """Each name comes with whether its number was written as a whole one."""
        seen: dict[str, list[tuple[int, int]]] = {}  # its places, with the channel of each
        channel = 0
        for place, (name, _) in enumerate(printed):
            channel += name == _CHANNEL_START
            if name in seen or len(seen) < MAX_COUNTERS:
                seen.setdefault(name, []).append((channel, place))
        self.names = list(seen)
        self._last = np.array([places[-1][1] for places in seen.values()], int)
        # A repeated name has a row in a table, with a column for each channel or repeat.
        rows: dict[str, dict[int, int]] = {}
        ways, weights = [], []
        for name, places in seen.items():
            if (counter := find_counter(name)) and counter.channels:
                rows[name] = dict(places)  # A channel prints some of its counts twice.
                ways.append(counter.channels)
                weights.append(counter.weights)
            elif places[1:] and not (counter or name.startswith(OVERALL)):
                rows[name] = dict(enumerate(place for _, place in places[:MAX_COUNTERS]))
                ways.append(_way_of(name, all(printed[place][1] for _, place in places)))
                weights.append(())
        row_of = {name: row for row, name in enumerate(rows)}
        width = 1 + max((max(columns) for columns in rows.values()), default=0)
        self._table = np.full((len(rows) + 1, width), -1)  # -1 picks a NaN, as in the last row
        for row, columns in enumerate(rows.values()):
            self._table[row, list(columns)] = list(columns.values())
        self._repeated = np.flatnonzero([name in rows for name in seen])
        self._is_mean = np.array([way == "mean" for way in [*ways, ""]])
        self._extremes = [(row, _EXTREMES[way]) for row, way in enumerate(ways) if way in _EXTREMES]
        self._weights = {
            row: [row_of.get(name, -1) for name in names]
            for row, names in enumerate(weights)
            if names
        }

    def combine(self, blocks: Sequence[Floats]) -> Floats:
        """Give a row for each block, with a value for each name, or NaN where there is none."""
        printed = np.column_stack([blocks, np.full(len(blocks), math.nan)])
        printed[np.isinf(printed)] = math.nan
        values, table = printed[:, self._last], printed[:, self._table]
        is_known = table == table
        filled, counts = np.where(is_known, table, 0), is_known.sum(axis=2)
        combined = filled.sum(axis=2) / np.where(self._is_mean & (counts > 0), counts, 1)
        for row, counted in self._weights.items():
            weights = filled[:, counted].sum(axis=1) * is_known[:, row]
            totals, products = weights.sum(axis=1), (weights * filled[:, row]).sum(axis=1)
            np.divide(products, totals, out=combined[:, row], where=totals > 0)
        for row, extreme in self._extremes:
            combined[:, row] = extreme.reduce(table[:, row], axis=1)
        combined[counts == 0] = math.nan
        values[:, self._repeated] = combined[:, :-1]
        return values


class Block(NamedTuple):
    layout: Layout
    numbers: Floats  # in the order of the text


class _Template:
    """The words of a block, and the places among them at which its numbers stand."""

    def __init__(
        self, layout: Layout, words: list[bytes], names: list[str], places: list[int]
    ) -> None:
        fixed = [place for place, word in enumerate(words) if not _IS_NUMBER(word)]
        self._pick_words = itemgetter(*fixed)
        self._words = self._pick_words(words)
        is_count = [bool((c := find_counter(name)) and c.scope == Scope.COUNT) for name in names]
        order = np.argsort(is_count, kind="stable")
        self._pick_numbers, self._order = itemgetter(*(places[n] for n in order)), order.argsort()
        self._layout, self._others = layout, is_count.count(False)

    def read(self, words: list[bytes]) -> Block | None:
        if self._pick_words(words) != self._words:
            return None
        texts = self._pick_numbers(words)
        counts = b" ".join(texts[self._others :])
        # Python takes several times as long over a number as NumPy does over a whole one.
        is_whole = not counts.translate(None, b"0123456789 ")
        try:
            others = np.fromiter(map(float, texts[: self._others] if is_whole else texts), float)
        except ValueError:
            return None
        numbers = np.concatenate([others, np.fromstring(counts * is_whole, np.uint64, sep=" ")])
        return Block(self._layout, numbers[self._order])


class BlockReader:
    def __init__(self) -> None:
        self._templates: dict[int, _Template] = {}  # by their number of words
        self._misses = Counter[int]()

    def recognize(self, text: str) -> Block | None:
        """None unless its words are those of an earlier block, which held no message."""
        words = _words(_TABLES.sub("", text))
        return known.read(words) if (known := self._templates.get(len(words))) else None

    def parse(self, text: str) -> Block:
        names, numbers = _parsed(text := _TABLES.sub("", text))
        layout = _layout(tuple(zip(names, (type(n) is int for n in numbers), strict=True)))
        words = _words(text)
        self._misses[len(words)] += 1
        misses = self._misses[len(words)]
        # Learning costs more than one block saves, and may fail.
        if misses > 1 and misses.bit_count() == 1 and not re.search("GPGPU-Sim|warpsweep:", text):
            # With each number replaced by its place among the words, the parser finds the places.
            marks = (str(n) if _IS_NUMBER(word) else word.decode() for n, word in enumerate(words))
            found, marked = _parsed(_WORD.sub(lambda _: next(marks), text))
            places = [p for p in marked if type(p) is int and 0 <= p < len(words)]
            read = [float(words[place]) for place in places if _IS_NUMBER(words[place])]
            if names[1:] and found == names and np.array_equal(read, numbers, equal_nan=True):
                if len(self._templates) >= MAX_TEMPLATES:
                    self._templates.clear()
                self._templates[len(words)] = _Template(layout, words, names, places)
                del self._misses[len(words)]
        return Block(layout, np.array(numbers, float))


def _words(text: str) -> list[bytes]:
    return text.encode().translate(_TO_SPACES).split()


_layout = functools.lru_cache(maxsize=MAX_TEMPLATES)(Layout)


def _parsed(text: str) -> tuple[list[str], list[float]]:
    own, _, overall = text.partition(_OVERALL_NETWORK)
    overall, _, rest = overall.partition("END-of-Interconnect")
    names, numbers, subject = [], [], ""
    for mark, part in (("", f"{own}\n{rest}"), (OVERALL, overall)):
        for name, number in itertools.chain.from_iterable(map(_pairs, _LINE.findall(part))):
            if name in ("minimum", "maximum"):
                name = subject + name
            elif " average" in name:
                subject = name.removesuffix("average")
            names.append(mark + name)
            numbers.append(number)
    return names, numbers


def _way_of(name: str, is_whole: bool) -> str:
    """Only its name and its values say what a fork's repeated line measures."""
    words = re.split(r"[\W_]+", name.lower())
    if {"max", "maximum", "peak"}.intersection(words):
        return "max"
    if {"min", "minimum"}.intersection(words):
        return "min"
    is_mean = {"avg", "average", "mean", "rate", "ratio", "util"}.intersection(words)
    return "sum" if is_whole and not is_mean else "mean"


# Most lines are the same in block after block.
@functools.lru_cache(maxsize=4096)
def _pairs(line: str) -> tuple[tuple[str, float], ...]:
    """The names and numbers in a line. A count is an int."""
    line = line.rstrip()
    if match := _PLAIN.fullmatch(line):  # The usual form is read the quick way.
        name, whole, fraction = match.groups()
        number = float(whole + fraction) if fraction else int(whole)
        return () if name in _UNINITIALISED else ((name, number),)
    if match := _SPECIAL.match(line):
        return ((match[1], int(match[2])),)
    if match := _HISTOGRAM.fullmatch(line):
        bins = match[2].split()
        return tuple((f"{match[1]}[{place}]", int(count)) for place, count in enumerate(bins))
    if _ROW.match(line):
        found = _PAIR.findall(line)
    elif match := _SINGLE.fullmatch(line) or _RATIO.fullmatch(line):
        # BookSim calls a packet's size its length for a kernel, and its size for the whole run.
        found = [(match[1].replace("packet length", "packet size"), match[2])]
    elif match := _LIST.fullmatch(line):
        values = match[2].replace(",", "").split()
        found = [(f"{match[1]}[{place}]", value) for place, value in enumerate(values)]
    elif group := _GROUP.match(line):
        form = "{}_{}" if group[1] == "mrqq" else "{}[{}]"
        found = [(form.format(group[1], n), v) for n, v in _PAIR.findall(line[group.end() :])]
    else:
        found = _PAIR.findall(line) if _PAIR.match(line) else []
    return tuple((name, _number(text)) for name, text in found if name not in _UNINITIALISED)


def _number(text: str) -> float:
    return int(text) if text.lstrip("+-").isdigit() and len(text) < 19 else float(text)
