"""A run's cycles as a soft maximum of its latency and of each resource's busy time.

A kernel's blocks pass through a core in waves, and each wave waits on latencies. More resident
blocks mean fewer waves, until issue, the interconnect, L2, DRAM or the data cache's lines run out.
Every time here is relative to that of a typical run.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from warpsweep.models import domain as roles
from warpsweep.models.bottleneck.layout import Designs, Layout
from warpsweep.models.bottleneck.misses import L2, SECTORS_PER_LINE, Misses, traffic_line
from warpsweep.models.domain import CACHES, CORES, Floats

# Stored models hold the coefficients in this order. Format 3 ended with "miss in DRAM", and
# format 4 with "start in DRAM".
COEFFICIENTS = (
    # A wave's latency: in the core, and in each part of the memory system.
    "core latency",
    "interconnect latency",
    "L2 latency",
    "DRAM latency",
    "DRAM queue latency",
    # The odds that a wave takes as long when it is not full.
    "whole waves",
    # Busy time for each unit of work.
    "issue",
    "interconnect",
    "L2",
    "DRAM",
    "data cache lines",
    # The odds that the interconnect is full at the cores' end rather than at the memory's.
    "core ports",
    # Cycles that an avoidable miss costs, and the power of the occupancy that hides them.
    "data cache miss",
    "instruction cache miss",
    "texture cache miss",
    "constant cache miss",
    "L2 cache miss",
    "hiding of data misses",
    "hiding of instruction misses",
    # The powers, less 1, of the soft maxima: of latency and busy time, and among the resources.
    "overlap",
    "overlap of resources",
    # Time that nothing overlaps, such as a launch and its first misses.
    "start",
    "start in memory",
    # A miss's time in each clock domain, against that in the core's.
    "miss in interconnect",
    "miss in L2",
    "miss in DRAM",
    # Strided accesses crowd into one set of any data cache up to this size, in KB.
    "set knee",
    # One over the most misses that a core can have in flight.
    "miss slots",
    # The time that a miss holds its line: the odds of the core's clock, and what an L2 miss adds.
    "line in core",
    "line in DRAM",
    # The share of the wait for lines that a lone block cannot hide, as its warps miss together.
    "bursts",
    "start in DRAM",
    # Bursts again, of the waits for DRAM and for issue.
    "DRAM bursts",
    "issue bursts",
    # What the empty places of a last wave add to the stalls, and to the busy time.
    "last wave's stalls",
    "last wave's work",
)
# Each kernel has two more: its share of the latency, and its busy time against its latency.
OF_KERNELS = ("kernel's latency", "kernel's work")
# Where a counter is missing, the work of a usual program stands in, for each core and cycle.
USUAL_ISSUE, USUAL_DRAM, USUAL_TRAFFIC = 0.3, 0.1, 0.015
USUAL_AVOIDABLE = np.array([1e-3, 5e-4, 1e-4, 5e-5, 1e-3])
WARP_SIZE, LINES_PER_KB = 32, 8
# A set's size. With more lines in flight than `FEW_LINES`, a core waits for something else.
SET_KB, FEW_LINES = 0.5, 40
# The standard deviation of the log knee, where the counters show it.
KNEE_SPREAD = 0.35
# The power of the resident blocks that hides bursts.
BURST_HIDING = 0.4


@dataclass(frozen=True)
class Work:
    """What each design has to do, by the counters' models."""

    designs: Designs
    shares: Floats
    # A row for each kernel: waves, counting a part of one as a whole, and as a part.
    whole_waves: Floats
    waves: Floats
    issue: Floats
    traffic: Floats
    data_misses: Floats
    l2_misses: Floats
    dram: Floats
    avoidable: Floats
    l2_miss_ratio: Floats
    # The cores that have blocks, relative to the middle of the cores' range.
    cores: Floats


@dataclass(frozen=True, eq=False)
class Typical:
    """A typical training run, to which all work is relative. NaN where no counter tells."""

    cycles: float
    instructions: float
    l2_misses: float
    # DRAM's busy cycles for each miss in L2.
    dram_cycles: float
    waves: float
    # The lines that cross the interconnect: for each miss in the data cache, and all others.
    traffic_per_miss: float = 1.0
    other_traffic: float = 0.0
    # Format 3 spread the work over all cores, even those with no block.
    counts_idle_cores: float = 1.0

    @classmethod
    def of(
        cls, layout: Layout, designs: Designs, misses: Misses, counters: Mapping[str, Floats]
    ) -> Self:
        whole = designs.fractions == 1

        def middle(values: Floats) -> float:
            known = values[whole & (values > 0)]
            return float(np.exp(np.log(known).mean())) if len(known) else np.nan

        l2_misses = misses.predict(designs)[0][L2]
        accesses = np.nan_to_num(counters[roles.DATA_ACCESSES])
        lines = counters[roles.L2_ACCESSES] / SECTORS_PER_LINE
        return cls(
            middle(counters[roles.CYCLES]),
            # An access takes a cycle of its own.
            middle(counters[roles.INSTRUCTIONS] + WARP_SIZE * accesses),
            middle(l2_misses),
            middle(dram_busy(designs, counters) / np.maximum(l2_misses, 1)),
            middle(layout.kernels[:, -1] @ np.ceil(designs.blocks / designs.resident)),
            *traffic_line(counters[CACHES[0]][whole], lines[whole]),
            counts_idle_cores=0,
        )

    def guessed(self, misses: Misses) -> set[str]:
        """The coefficients that multiply a usual program's work, for want of a counter."""
        counted = misses.counted & np.isfinite(self.cycles)
        lacking = {f"{role} miss" for role, known in zip(CACHES, counted, strict=True) if not known}
        if not counted[0]:
            lacking |= {"interconnect", "L2", "data cache lines"}
        if np.isnan(self.instructions / self.cycles):
            lacking.add("issue")
        return lacking | ({"DRAM"} if np.isnan(self.dram_cycles) else set())

    def work(self, layout: Layout, designs: Designs, misses: Misses) -> Work:
        total, avoidable = misses.predict(designs)
        cores, shares = designs.cores / layout.middle(CORES), layout.kernels[:, -1]
        core_cycles = layout.middle(CORES) * self.cycles
        counted = misses.counted & np.isfinite(self.cycles)
        guess = USUAL_AVOIDABLE[:, None] * designs.smallness**3
        avoidable = np.where(counted[:, None], avoidable / core_cycles, guess)
        if counted[0]:
            data = total[0] / core_cycles
            traffic = self.traffic_per_miss * data
            traffic += (self.other_traffic + total[2] + total[1] / 10) / core_cycles
        else:
            traffic = data = USUAL_TRAFFIC + avoidable[0]
        l2_misses = total[L2] / self.l2_misses if self.l2_misses > 0 else np.ones(len(cores))
        issue = np.nan_to_num(self.instructions / WARP_SIZE / core_cycles, nan=USUAL_ISSUE)
        dram = np.nan_to_num(self.dram_cycles * self.l2_misses / self.cycles, nan=USUAL_DRAM)
        on_a_core = designs.blocks / np.ceil(layout.kernels[:, 1:2] / layout.middle(CORES) - 1e-9)
        crowding = shares @ on_a_core
        if not self.counts_idle_cores:
            cores = shares @ layout.kernels[:, 1] / (shares @ designs.blocks) / layout.middle(CORES)
            crowding = 1 / cores
        sectors = SECTORS_PER_LINE * traffic * core_cycles
        return Work(
            designs,
            shares,
            whole_waves=np.ceil(designs.blocks / designs.resident) / self.waves,
            waves=designs.blocks / designs.resident / self.waves,
            issue=issue * crowding,
            traffic=traffic,
            data_misses=data / cores,
            l2_misses=l2_misses,
            dram=dram * l2_misses / designs.channels,
            avoidable=avoidable / cores,
            l2_miss_ratio=np.minimum(np.nan_to_num(total[L2] / (sectors + 1)), 1),
            cores=cores,
        )


def dram_busy(designs: Designs, counters: Mapping[str, Floats]) -> Floats:
    """The cycles of DRAM's own clock for which it was busy, over all channels."""
    cycles = counters[roles.DRAM_BUSY_PCT] / 100 * counters[roles.CYCLES]
    return np.asarray(cycles * designs.channels / designs.slowness[2])


def dram_requests(designs: Designs, counters: Mapping[str, Floats]) -> Floats:
    """L2's misses, in proportion to the time that they take in DRAM, write-backs included."""
    misses, busy = counters[CACHES[L2]], dram_busy(designs, counters)
    known = np.isfinite(misses)
    is_told = known.any() and (busy[known] > 0).all()
    return busy * misses[known].sum() / busy[known].sum() if is_told else misses


def seen_knee(designs: Designs, counters: Mapping[str, Floats]) -> float | None:
    """The size up to which one set takes all misses, if any run waited for lines.

    A core fails one reservation in each cycle of that wait, so by Little's law the counters give
    the lines that were in flight, and thus the share of the sets that the accesses reach.
    """
    fails, misses = counters[roles.RESERVATION_FAILS], counters[CACHES[0]]
    in_flight = misses * counters[roles.LATENCY] / (fails + 1)
    waited = (designs.fractions == 1) & (in_flight > 0) & (in_flight < FEW_LINES)
    knees = SET_KB * LINES_PER_KB * designs.data_cache_kb[waited] / in_flight[waited]
    return float(knees.max()) if waited.any() else None


def timed(logs: Floats, work: Work) -> tuple[Floats, Floats]:
    """For each row of log coefficients, a row of log times; and the same of three loads.

    A load is the share of the time for which a part is busy: the memory system's busiest, DRAM,
    and the data cache's lines.
    """
    values = np.exp(logs)[..., None]
    c = {name: values[..., index, :] for index, name in enumerate(COEFFICIENTS)}
    designs, (link, l2, dram) = work.designs, work.designs.slowness
    in_link, in_l2, in_dram = c["miss in interconnect"], c["miss in L2"], c["miss in DRAM"]
    miss_time = (1 + in_link * link + in_l2 * l2) / (1 + in_link + in_l2)
    dram_time = (1 + in_dram * dram) / (1 + in_dram)

    wave = c["core latency"] + c["interconnect latency"] * link + c["L2 latency"] * l2
    wave = wave + (c["DRAM latency"] * dram + c["DRAM queue latency"]) * work.l2_misses
    data, code, texture, constant, shared = (
        c[f"{role} miss"] * misses for role, misses in zip(CACHES, work.avoidable, strict=True)
    )
    stalls = (data + texture + constant) * miss_time + shared * dram_time
    stalls *= np.exp(-c["hiding of data misses"] * designs.log_resident)
    stalls += code * miss_time * np.exp(-c["hiding of instruction misses"] * designs.log_resident)

    ports = (c["core ports"] / work.cores + 1 / designs.channels) / (c["core ports"] + 1)
    knee = c["set knee"]
    lines = LINES_PER_KB * np.maximum(designs.data_cache_kb, knee) / np.maximum(knee / SET_KB, 1)
    held = (c["line in core"] + miss_time) / (c["line in core"] + 1)
    held = held + c["line in DRAM"] * work.l2_miss_ratio * dram_time
    issue, in_banks = c["issue"] * work.issue, c["DRAM"] * work.dram * dram
    # Little's law: a miss holds a line for as long as it takes.
    in_lines = c["data cache lines"] * work.data_misses * held * (1 / lines + c["miss slots"])
    memory = (
        c["interconnect"] * work.traffic * link * ports,
        c["L2"] * work.traffic * l2 / designs.channels,
        in_banks,
        in_lines,
    )
    bursts = c["bursts"] * in_lines + c["DRAM bursts"] * in_banks + c["issue bursts"] * issue
    stalls += bursts * np.exp(-BURST_HIDING * designs.log_resident)
    in_memory = _soft_maximum(memory, 1 + c["overlap of resources"])
    busy = _soft_maximum((issue, in_memory), 1 + c["overlap of resources"])

    of_latency, of_busy = np.split(values[..., len(COEFFICIENTS) :, :], 2, axis=-2)
    of_latency = of_latency * work.shares[:, None]
    of_latency /= of_latency.sum(axis=-2, keepdims=True)
    of_busy = of_busy * of_latency
    of_busy /= of_busy.sum(axis=-2, keepdims=True)
    total = c["start"] + c["start in memory"] * miss_time
    total = total + c["start in DRAM"] * work.l2_misses * dram_time
    for kernel, (whole, part) in enumerate(zip(work.whole_waves, work.waves, strict=True)):
        waves = (c["whole waves"] * whole + part) / (c["whole waves"] + 1)
        empty = whole / part - 1
        latency = waves * wave + stalls * (1 + c["last wave's stalls"] * empty)
        own = of_busy[..., kernel, :] * busy * (1 + c["last wave's work"] * empty)
        total = total + _soft_maximum((of_latency[..., kernel, :] * latency, own), 1 + c["overlap"])
    return np.log(total), np.array([in_memory, in_banks, in_lines]) / total


def linearised(logs: Floats, work: Work) -> tuple[Floats, Floats, Floats]:
    """The log times, their derivatives with a column for each coefficient, and the loads."""
    step = 1e-5
    moved, load = timed(logs + np.vstack([np.zeros(len(logs)), step * np.eye(len(logs))]), work)
    return moved[0], (moved[1:] - moved[0]).T / step, load[:, 0]


def _soft_maximum(terms: tuple[Floats, ...], power: Floats) -> Floats:
    power = np.minimum(power, 16)
    return np.asarray(sum((term + 1e-9) ** power for term in terms) ** (1 / power))
