"""Reads a GPGPU-Sim or Accel-Sim log as a stream."""

import math
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from warpsweep.workers.job import Outcome
from warpsweep.workers.text import chunks, line_at, to_number

MAX_KEPT_LAUNCHES = 10_000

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
    ": Assertion `": Outcome.CRASHED,
}
CAP_TEXT = "break due to reaching the maximum"
_EXIT_TEXT = "*** exit detected ***"

_CACHE_COUNTERS = {
    f"{cache}_total_cache_{count}": f"{cache.lower()}_{count}"
    for cache in ("L1I", "L1D", "L1C", "L1T", "L2")
    for count in ("accesses", "misses", "reservation_fails")
}
# These count from the start of the program, so a kernel's share is the rise over its block.
_CUMULATIVE = _CACHE_COUNTERS | {
    "gpu_tot_sim_insn": "instructions",
    "gpu_tot_sim_cycle": "cycles",
    "gpgpu_n_tot_w_icount": "warp_instructions",
    "gpgpu_n_load_insn": "load_instructions",
    "gpgpu_n_store_insn": "store_instructions",
    "gpgpu_n_shmem_insn": "shared_instructions",
    "gpgpu_n_tex_insn": "texture_instructions",
    "gpu_stall_dramfull": "dram_full_stalls",
    "total dram reads": "dram_reads",
    "total dram writes": "dram_writes",
}
_OTHER_FIELDS = (
    "kernel_name",
    "gpu_occupancy",
    "gpu_tot_occupancy",
    "gpgpu_simulation_rate",
)
_STATISTIC = re.compile(
    rf"\n\t?(?:({'|'.join([*_CUMULATIVE, *_OTHER_FIELDS])}) *=(.*)"
    r"|n_cmd=(\d+) .*n_act=(\d+) .*n_req=(\d+) .*bw_util=(\S+))"
)
_BANNER = re.compile(r"GPGPU-Sim Simulator Version (\d+)\.(\d+)\S*")
_CLOCKS = re.compile(r"clock freqs: ([\d.]+):")
_ECHO = re.compile(r"\n(-[A-Za-z]\S*) +(.*?) *# ")
_RESOURCES = re.compile(r"Kernel '([^'\n]+)' : regs=(\d+), lmem=\d+, smem=(\d+)")
_PTX_LAUNCH = re.compile(
    r"pushing kernel '([^'\n]+)'(?:.*?gridDim= \(([\d,]+)\) blockDim = \(([\d,]+)\))?"
)
_TRACE_HEADER = re.compile(
    r"\n-kernel name = (.*)\n(?:-.*\n)*?-grid dim = \(([\d,]+)\)\n-block dim = \(([\d,]+)\)"
    r"\n-shmem = (\d+)\n-nregs = (\d+)"
)


class Log:
    """What a log has said so far."""

    def __init__(self) -> None:
        self.version: tuple[int, int] | None = None
        self.options: dict[str, str] = {}
        self.core_mhz: float | None = None
        self.fatal: dict[str, str] = {}
        self.capped = self.exited = False
        self.started = 0  # kernel launches
        self.reported = 0  # kernels named in statistics blocks
        self.block_open = False
        self.totals: dict[str, float] = {}
        self.blocks = 0
        self.launches: list[dict[str, Any]] = []
        self._launch: dict[str, Any] = {}
        self._before: dict[str, float] = {}
        self._channels: list[tuple[float, ...]] = []
        self._resources: dict[str, tuple[int, int]] = {}
        self._needs: dict[tuple[str, int], dict[str, Any]] = {}
        self._previous_end = ""

    @property
    def needs(self) -> list[dict[str, Any]]:
        """What each launched kernel asks of a core, for each block size that it was given."""
        return list(self._needs.values())

    def feed(self, chunk: str) -> None:
        if self.core_mhz is None:
            self._read_start(chunk)
        for text in FATAL_TEXT:
            if text not in self.fatal and (position := chunk.find(text)) >= 0:
                self.fatal[text] = line_at(chunk, position)
        self.capped = self.capped or CAP_TEXT in chunk
        self.exited = self.exited or _EXIT_TEXT in chunk
        self._read_launches(chunk)
        for field, text, *channel in _STATISTIC.findall(chunk):
            if field:
                self._read_statistic(field, text.strip())
            else:
                self._channels.append(tuple(to_number(count) or 0.0 for count in channel))

    def _read_start(self, chunk: str) -> None:
        if banner := _BANNER.search(chunk):
            self.version = (int(banner[1]), int(banner[2]))
        clocks = _CLOCKS.search(chunk)
        self.options.update(_ECHO.findall(chunk[: clocks.start()] if clocks else chunk))
        if clocks and (hertz := to_number(clocks[1])):
            self.core_mhz = hertz / 1e6

    def _read_launches(self, chunk: str) -> None:
        for name, registers, shared in _RESOURCES.findall(chunk):
            self._resources[name] = (int(registers), int(shared))
        for name, grid, block in _PTX_LAUNCH.findall(chunk):
            self.started += 1
            if grid and name in self._resources:
                self._note_needs(name, grid, block, *self._resources[name])
        self.started += chunk.count("launching kernel name:")
        # A trace's header spans lines, so it may straddle two chunks.
        joined = self._previous_end + chunk
        for name, grid, block, shared, registers in _TRACE_HEADER.findall(joined):
            self._note_needs(name.strip(), grid, block, int(registers), int(shared))
        self._previous_end = chunk[-8192:].removesuffix("\n")

    def _note_needs(self, name: str, grid: str, block: str, registers: int, shared: int) -> None:
        threads, blocks = _product(block), _product(grid)
        known = self._needs.get((name, threads), {})
        if known or len(self._needs) < MAX_KEPT_LAUNCHES:
            self._needs[name, threads] = {
                "kernel": name,
                "blocks": max(blocks, known.get("blocks", 0)),
                "threads_per_block": threads,
                "registers_per_thread": registers,
                "shared_bytes": max(shared, known.get("shared_bytes", 0)),
            }

    def _read_statistic(self, field: str, text: str) -> None:
        if field == "kernel_name":
            self._open_block(text)
        elif field == "gpgpu_simulation_rate":
            self._read_rate(text)
        elif (number := to_number(text)) is None:
            return
        elif field == "gpu_occupancy":
            self._launch["occupancy_pct"] = number
        elif field == "gpu_tot_occupancy":
            self.totals["occupancy_pct"] = number
        else:
            self.totals[_CUMULATIVE[field]] = number

    def _open_block(self, names: str) -> None:
        self.blocks += 1
        self._channels.clear()
        # Blocks that name no kernel are printed on request and at a cap; they add nothing.
        self._launch = {"name": names, "block": self.blocks}
        # Should the benchmark's output garble these lines, the last block's must not stand in.
        if names:
            self.totals.pop("cycles", None)
            self.totals.pop("instructions", None)
        if names:
            self.reported += len(names.split())
            self.block_open = True

    def _read_rate(self, text: str) -> None:
        if text.endswith("(inst/sec)"):
            self.totals["simulation_rate"] = to_number(text.split()[0]) or 0.0
        elif text.endswith("(cycle/sec)"):
            self._close_block()

    def _close_block(self) -> None:
        if self._channels:
            _, activates, requests, busy = map(sum, zip(*self._channels, strict=True))
            self.totals |= {
                "dram_activates": activates,
                "dram_requests": requests,
                "dram_utilization_pct": 100 * busy / len(self._channels),
            }
        if self._launch.get("name") and len(self.launches) < MAX_KEPT_LAUNCHES:
            counted = [name for name in _CUMULATIVE.values() if name in self.totals]
            rise = {name: self.totals[name] - self._before.get(name, 0) for name in counted}
            self.launches.append(self._launch | rise)
        self._before |= self.totals
        self._launch = {}
        self.block_open = False


def _product(dimensions: str) -> int:
    return math.prod(int(size) for size in dimensions.split(",") if size)


def read_log(path: Path, *listeners: Callable[[str], None]) -> Log:
    log = Log()
    for chunk in chunks(path):
        for feed in (log.feed, *listeners):
            feed(chunk)
    return log
