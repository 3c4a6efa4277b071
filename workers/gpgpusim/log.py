"""Reads a GPGPU-Sim or Accel-Sim log as a stream."""

import functools
import math
import re
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from warpsweep.workers.gpgpusim.block import Block, BlockReader
from warpsweep.workers.gpgpusim.statistics import Launch, Statistics
from warpsweep.workers.job import Outcome
from warpsweep.workers.text import chunks, finite_number, line_at, output_chunks

WARP_SIZE = 32

MAX_BLOCK_CHARS = 4 << 20
MAX_SHAPES = 10_000
BLOCK_START = r"^kernel_name *="

_ASSERTION = ": Assertion `"
# The first of these that the log holds decides the outcome.
FATAL_TEXT = {
    "deadlock detected": Outcome.DEADLOCK,
    "requires more resources than shader has": Outcome.INFEASIBLE,
    "CTA (block) size is too large": Outcome.INFEASIBLE,
    "Unknown Option": Outcome.BAD_CONFIG,
    "Cannot parse value": Outcome.BAD_CONFIG,
    "Cannot open config file": Outcome.BAD_CONFIG,
    "cache configuration parsing error": Outcome.BAD_CONFIG,
    "cache configuration error": Outcome.BAD_CONFIG,
    "Invalid cache configuration": Outcome.BAD_CONFIG,
    "Cannot detect the app's CUDA version": Outcome.NO_SIMULATION,
    "Failed to execute cuobjdump": Outcome.NO_SIMULATION,
    "unsupported binary version": Outcome.NO_SIMULATION,
    "while loading PTX": Outcome.NO_SIMULATION,
    "while parsing output of ptxas": Outcome.NO_SIMULATION,
    "std::bad_alloc": Outcome.OUT_OF_MEMORY,
    "Segmentation fault": Outcome.CRASHED,
    "what():": Outcome.CRASHED,
    "terminate called": Outcome.CRASHED,
    "symbol lookup error": Outcome.CRASHED,
    "error while loading shared libraries": Outcome.NO_SIMULATION,
    "' not found (required by": Outcome.NO_SIMULATION,
    _ASSERTION: Outcome.CRASHED,
}
CAP_TEXT = "break due to reaching the maximum"
DYNAMIC_SHARED_TEXT = "warpsweep: dynamic shared memory = "
_EXIT_TEXT = "*** exit detected ***"

_ERROR_LINE = re.compile(r"(?im)^.{0,200}\berror\b.*")
_FIRST_LINE = re.compile(r"\nkernel_name *=(.*)")
_LAST_LINE = re.compile(r"\ngpgpu_simulation_rate *=.*\(cycle/sec\) *(?=\n|$)")
_STREAM = re.compile(r"\nkernel_stream_id = (\d+)")
_CYCLES = re.compile(r"\ngpu_tot_sim_cycle = (\d{1,18})")
_ISSUED = re.compile(r"\ngpu_tot_issued_cta = (\d+)")
_COMPLETED = re.compile(r"\nctas_completed (\d+)")
_TRACE_LAUNCH = re.compile(r"launching kernel name: (\S*)(?:.* cuda_stream_id: (\d+))?")
_CAP = re.compile(r"-gpgpu_max_(cycle|insn|\w*cta)")
_BANNER = re.compile(r"GPGPU-Sim Simulator Version (\d+)\.(\d+)\S*")
_CLOCKS = re.compile(r"clock freqs: ([\d.]+):")
_ECHO = re.compile(r"\n(-[A-Za-z]\S*) +(.*?) *# ")
_RESOURCES = re.compile(r"Kernel '([^'\n]+)' : regs=(\d+), lmem=\d+, smem=(\d+)")
_DYNAMIC_SHARED = re.compile(rf"{DYNAMIC_SHARED_TEXT}(\d{{1,18}})")
_PTX_LAUNCH = re.compile(
    r"pushing kernel '([^'\n]+)'(?:.*?gridDim= \(([\d,]+)\) blockDim = \(([\d,]+)\))?"
)
_TRACE_HEADER = re.compile(
    r"\n-kernel name = (.*)\n(?:-.*\n)*?-grid dim = \(([\d,]+)\)\n-block dim = \(([\d,]+)\)"
    r"\n-shmem = (\d+)\n-nregs = (\d+)"
)


@dataclass
class _Running:
    """A launch of a trace that has not finished."""

    name: str
    stream: str
    number: int
    started_at: float  # in cycles
    overlaps: bool = False
    has_begun: bool = False  # and is not just waiting for room


class Log:
    """What a log has said so far. `after_block` is called after each kernel's statistics."""

    def __init__(self, after_block: Callable[["Log"], None] | None = None) -> None:
        self.version: tuple[int, int] | None = None
        self.options: dict[str, str] = {}
        self.core_mhz: float | None = None
        self.fatal: dict[str, str] = {}
        self.capped = self.exited = False
        self.started = 0  # kernel launches
        self.blocks_due = 0  # their thread blocks
        self.reported = 0  # kernels named in statistics blocks
        self.block_open = False
        self.blocks = 0
        self.launches: list[Launch] = []
        self.dynamic_shared: dict[str, set[int]] = {}  # the bytes that each kernel's launches ask
        self._unlaunched = ""  # the line that says so for the next launch
        self.statistics = Statistics(self.options)
        self._after_block, self._reader = after_block, BlockReader()
        self._block: list[str] | None = None  # the text of the block that is being printed
        self._kernels: list[str] = []  # those that it names
        self._waiting: dict[str, deque[tuple[int, int]]] = {}  # by kernel, each launch's shape
        self._running: list[_Running] = []
        self._overlapped: list[tuple[int, Launch]] = []  # by number, until no kernel runs
        self._resources: dict[str, tuple[int, int]] = {}
        self._needs: dict[tuple[str, int], dict[str, Any]] = {}
        self._previous_end, self._cycles = "", 0
        self._occupancy = functools.lru_cache(maxsize=1024)(self._most_occupancy)

    @property
    def needs(self) -> list[dict[str, Any]]:
        """What each launched kernel asks of a core, for each block size that it was given."""
        return list(self._needs.values())

    @property
    def totals(self) -> dict[str, float]:
        return self.statistics.totals()

    @property
    def has_cap(self) -> bool:
        return any(_CAP.fullmatch(o) and finite_number(text) for o, text in self.options.items())

    def feed(self, chunk: str) -> None:
        if self.core_mhz is None:
            self._read_start(chunk)
        position = 0
        while position < len(chunk):
            if self._block is not None:
                position = self._read_block(chunk, position)
            elif first := _FIRST_LINE.search(chunk, position):
                self._read_messages(chunk[position : first.start()])
                # A block names no kernel if it is printed on request, at a cap or in an overlap.
                self._block, self._kernels, position = [], first[1].split(), first.end()
                self.blocks += 1
                self.reported += len(self._kernels)
                self.block_open |= bool(self._kernels)
            else:
                self._read_messages(chunk[position:])
                break

    def finish(self) -> None:
        """Take in what was held back. Call it after the last chunk."""
        if self._block is not None:
            self._end_block(is_complete=False)
        self._end_overlap()
        self.statistics.settle()

    def _read_messages(self, text: str) -> None:
        for words in _fatal_in(text.encode().translate(None, b"0123456789")):
            if words in text and words not in self.fatal:
                self.fatal[words] = line_at(text, position := text.find(words))
                if words == _ASSERTION:
                    above = self._previous_end + text[: text.rfind("\n", 0, position)]
                    self.fatal[words] = _cause_in(above) + self.fatal[words]
        self.capped = self.capped or CAP_TEXT in text
        self.exited = self.exited or _EXIT_TEXT in text
        self._read_launches(text)

    def _read_start(self, chunk: str) -> None:
        if banner := _BANNER.search(chunk):
            self.version = (int(banner[1]), int(banner[2]))
        clocks = _CLOCKS.search(chunk)
        self.options.update(_ECHO.findall(chunk[: clocks.start()] if clocks else chunk))
        if clocks and (hertz := finite_number(clocks[1])):
            self.core_mhz = hertz / 1e6

    def _read_launches(self, chunk: str) -> None:
        for name, registers, shared in _RESOURCES.findall(chunk):
            self._resources[name] = (int(registers), int(shared))
        position = 0
        for launch in _PTX_LAUNCH.finditer(chunk):
            name, grid, block = launch.groups()
            before = self._unlaunched + chunk[position : launch.start()]
            for asked in _DYNAMIC_SHARED.findall(before)[-1:]:
                self.dynamic_shared.setdefault(name, set()).add(int(asked))
            self.started, self._unlaunched, position = self.started + 1, "", launch.end()
            if grid and name in self._resources:
                self._note_needs(name, grid, block, *self._resources[name])
        if said := _DYNAMIC_SHARED.search(chunk, position):
            self._unlaunched = f"{said[0]}\n"
        for name, stream in _TRACE_LAUNCH.findall(chunk):
            self.started += 1
            if stream and any(each.stream == stream for each in self._running):
                self._finish_launch(stream)  # It ended in the same cycle as another.
            self._running.append(_Running(name, stream, self.started, self._cycles))
        # A trace's header spans lines, so it may straddle two chunks.
        earlier = len(self._previous_end)
        for header in _TRACE_HEADER.finditer(self._previous_end + chunk):
            if header.end() > earlier:
                name, grid, block, shared, registers = header.groups()
                self._note_needs(name.strip(), grid, block, int(registers), int(shared))
        self._previous_end = chunk[-8192:].removesuffix("\n")

    def _note_needs(self, name: str, grid: str, block: str, registers: int, shared: int) -> None:
        threads, blocks = _product(block), _product(grid)
        self.blocks_due += blocks
        self._waiting.setdefault(name, deque()).append((threads, blocks))
        known = self._needs.get((name, threads), {})
        if known or len(self._needs) < MAX_SHAPES:
            self._needs[name, threads] = {
                "kernel": name,
                "blocks": max(blocks, known.get("blocks", 0)),
                "threads_per_block": threads,
                "registers_per_thread": registers,
                "shared_bytes": max(shared, known.get("shared_bytes", 0)),
            }

    def _read_block(self, chunk: str, start: int) -> int:
        """Take in as much of the open block as the chunk has, and return where that ends."""
        assert self._block is not None
        end = chunk.find("(cycle/sec)", start)
        last = _LAST_LINE.match(chunk, chunk.rfind("\n", 0, end)) if end >= 0 else None
        end = len(chunk) if end < 0 else last.start() if last else end + 1
        if last and not self._block and (known := self._reader.recognize(chunk[start:end])):
            self._block, self.block_open = None, False
            self._add_block(known, chunk[start:end])
            return last.end()
        following = _FIRST_LINE.search(chunk, start, end)
        text = chunk[start : following.start() if following else end]
        if sum(map(len, self._block)) < MAX_BLOCK_CHARS:
            self._block.append(text)
        else:
            self._read_messages(text)
        if last or following:
            self._end_block(is_complete=not following)
        return following.start() if following else last.end() if last else end

    def _end_block(self, is_complete: bool) -> None:
        text, self._block = "".join(self._block or ()), None
        if is_complete:
            self.block_open = False
        if not (known := self._reader.recognize(text)):
            self._read_messages(text)
        # Half of a kernel's figures must not mix with those of the one before.
        if is_complete or not self._kernels:
            self._add_block(known or self._reader.parse(text), text)

    def _add_block(self, block: Block, text: str) -> None:
        if cycles := _CYCLES.search(text):
            self._cycles = int(cycles[1])
        if self._running[1:] or (self._running and self._running[0].overlaps):
            self._add_overlap(block, text)
        else:
            launch = self._launch(self._kernels) if self._kernels else None
            self.statistics.add(block, launch, has_kernel=bool(launch))
            if launch:
                self._running.clear()
                self.launches.append(launch)
        if self._after_block and self._kernels:
            self.statistics.settle()
            self._after_block(self)

    def _add_overlap(self, block: Block, text: str) -> None:
        """The counts are of all the kernels that ran, so only its time is each one's own."""
        self.statistics.add(block, None, has_kernel=True)
        for each in self._running:
            each.overlaps, each.has_begun = True, each.has_begun or each.name in self._kernels
        self._finish_launch(stream[1] if (stream := _STREAM.search(text)) else None)
        # Launches that end in one cycle share a block.
        issued, done = _ISSUED.search(text), _COMPLETED.search(text)
        is_idle = issued and done and issued[1] == done[1]
        for each in [r for r in self._running if r.has_begun and is_idle]:
            self._finish_launch(each.stream)
        if not self._running:
            self._end_overlap()

    def _finish_launch(self, stream: str | None) -> None:
        """Where the log does not name the stream, it is not known which launch has ended."""
        ended = next((each for each in self._running if each.stream == stream), self._running[0])
        self._running.remove(ended)
        launch = self._launch([ended.name]) | {"overlapped": 1}
        if ended.stream == stream:
            launch["cycles"] = self._cycles - ended.started_at
        self._overlapped.append((ended.number, launch))

    def _end_overlap(self) -> None:
        while self._running and self._running[0].overlaps:
            self._finish_launch(None if self.capped else self._running[0].stream or None)
        self.launches += [launch for _, launch in sorted(self._overlapped)]
        self._overlapped = []

    def _launch(self, kernels: list[str]) -> Launch:
        launch: Launch = {"name": " ".join(kernels), "block": self.blocks, "launches": len(kernels)}
        shapes = [self._shape(kernel) for kernel in kernels]
        return launch | {n: v for n, v in shapes[0].items() if all(s.get(n) == v for s in shapes)}

    def _most_occupancy(self, threads: int, blocks: int, registers: int, shared: int) -> float:
        """In percent of a core's warp slots; 0 if the log's options do not say."""

        def number(option: str) -> float:
            return finite_number(self.options.get(f"-gpgpu_{option}", "").partition(":")[0]) or 0

        threads = math.ceil(threads / WARP_SIZE) * WARP_SIZE
        cores = number("n_clusters") * number("n_cores_per_cluster")
        if not (threads and cores and (slots := number("shader_core_pipeline"))):
            return 0
        limits = [number("shader_cta"), slots // threads, math.ceil(blocks / cores)]
        if registers:
            limits.append(number("shader_registers") // (threads * math.ceil(registers / 4) * 4))
        if shared:
            limits.append((number("shmem_sizeDefault") or number("shmem_size")) // shared)
        return 100 * min(limits) * threads / slots

    def _shape(self, kernel: str) -> dict[str, float]:
        """The next launch of a kernel, with the share of a core's warp slots that it can fill."""
        if not self._waiting.get(kernel):
            return {}
        threads, blocks = self._waiting[kernel].popleft()
        shape: dict[str, float] = {"blocks": blocks, "threads_per_block": threads}
        if needs := self._needs.get((kernel, threads)):
            sizes = needs["registers_per_thread"], needs["shared_bytes"]
            shape["max_occupancy_pct"] = self._occupancy(threads, blocks, *sizes)
        return {name: value for name, value in shape.items() if value}


@functools.lru_cache(maxsize=32)  # Without their digits, most launches' messages are alike.
def _fatal_in(text: bytes) -> list[str]:
    return [words for words in FATAL_TEXT if words.encode() in text]


def _cause_in(above: str) -> str:
    """An assertion's own text is often just `0`, and its cause an error in the lines above it."""
    lines = [line for line in above[-2000:].split("\n") if line.strip()][-3:]
    causes = _ERROR_LINE.findall("\n".join(lines))
    return line_at(causes[-1], 0) + "; " if causes else ""


def _product(dimensions: str) -> int:
    return math.prod(int(size) for size in dimensions.split(",") if size)


def read_log(
    path: Path,
    *listeners: Callable[[str], None],
    is_live: bool = False,
    after_block: Callable[[Log], None] | None = None,
) -> Log:
    """`is_live` says that this is a run's own output, which is never unpacked."""
    log = Log(after_block)
    for chunk in (output_chunks if is_live else chunks)(path):
        for feed in (log.feed, *listeners):
            feed(chunk)
    log.finish()
    return log
