"""Reads clock ratios, cache sizes and occupancy back out of a learner's inputs."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from warpsweep.models.domain import (
    CACHES,
    CHANNELS,
    CORE_CLOCK,
    CORES,
    MEMORY_CLOCKS,
    Floats,
    Machine,
)
from warpsweep.models.encoding import FRACTION, Encoding

ROLES = (CORE_CLOCK, *MEMORY_CLOCKS, *CACHES, CORES, CHANNELS)
# Kernels whose occupancy differs are modelled apart, up to this many.
MOST_KERNELS = 5
USUAL_CORES = 15.0
# L2's size is given for one slice. The GTX480 has 12 for 15 cores, and the V100 64 for 80.
SLICES_PER_CORE = 0.8
ABSENT = -1


@dataclass(frozen=True)
class Designs:
    """One entry for each design. Clocks and channels are relative to the middle of their range."""

    clock: Floats
    # Core cycles for each cycle of the interconnect, of L2 and of DRAM: a row for each.
    slowness: Floats
    # A row for each cache: from 0 at its largest size to 1 at its smallest, on logs.
    smallness: Floats
    # The same rows, in halvings from the largest size.
    halvings: Floats
    # Each cache's halvings at its smallest size in the space.
    depths: Floats
    data_cache_kb: Floats
    # Of all slices together.
    l2_kb: Floats
    cores: Floats
    channels: Floats
    # A row for each kernel: its blocks on the busiest core, in all and at one time.
    blocks: Floats
    resident: Floats
    # The mean logarithm of the resident blocks, and the same from 0 to 1 over the training rows.
    log_resident: Floats
    occupancy: Floats
    fractions: Floats

    def with_data_cache(self, kb: Floats) -> Self:
        """These designs with a data cache of at least that size, within the space's range."""
        halvings, smallness = self.halvings.copy(), self.smallness.copy()
        halvings[0] = np.maximum(halvings[0] - np.log2(kb / self.data_cache_kb).clip(0), 0)
        smallness[0] = halvings[0] / max(self.depths[0], 1e-9)
        return replace(self, halvings=halvings, smallness=smallness)


@dataclass(frozen=True, eq=False)
class Layout:
    """Which input is which. An input that did not vary in the training rows is `ABSENT`."""

    # For each input: its values at 0 and at 1, and whether it runs on logs.
    scales: Floats
    # The input of each role, then that of the fraction.
    inputs: NDArray[np.int64]
    # Each role's least and greatest value in the space.
    ranges: Floats
    # A row for each kernel: its input, its blocks, and its share.
    kernels: Floats
    # Whether the memory clocks come as ratios to the core's.
    ratios: NDArray[np.bool_]

    @classmethod
    def of(cls, encoding: Encoding, machine: Machine, x: Floats) -> Self:
        domain, columns = encoding.domain, encoding.columns
        place = {c.source: i for i, c in enumerate(columns) if not c.counter and not c.category}
        names = [machine.parameters.get(role, "") for role in ROLES]
        ranges = np.ones((len(ROLES), 2))
        ranges[ROLES.index(CORES)] = machine.cores or USUAL_CORES
        ranges[[ROLES.index(CACHES[0]), ROLES.index(CACHES[-1])]] = [[16], [64]]
        for row, name in enumerate(names):
            if name in domain.names:
                ranges[row] = domain.factor(name).grid()[[0, -1]]
        kernels: dict[bytes, list[float]] = {}
        for grid in sorted(machine.grids, key=lambda grid: -grid.blocks):
            column = place.get(grid.resident, ABSENT)
            key = b"" if column == ABSENT else x[:, column].round(9).tobytes()
            key += str(round(np.log2(max(grid.blocks, 1)))).encode()
            kernels.setdefault(key, [column, max(grid.blocks, 1), 0])[-1] += 1
        # Where occupancy never changes, there is no step in the count of waves to place.
        table = np.array(list(kernels.values())[:MOST_KERNELS] or [[ABSENT, 1e4, 1]], float)
        table[:, -1] /= table[:, -1].sum()
        return cls(
            np.array([[c.low, c.high, c.log] for c in columns], dtype=float),
            np.array([place.get(name, ABSENT) for name in (*names, FRACTION)]),
            ranges,
            table,
            np.array(domain.scaling is not None),
        )

    def input_of(self, role: str) -> int:
        return int(self.inputs[ROLES.index(role)])

    def middle(self, role: str) -> float:
        return float(np.sqrt(self.ranges[ROLES.index(role)].prod()))

    def read(self, x: Floats) -> Designs:
        def decoded(column: int, otherwise: float) -> Floats:
            if column == ABSENT:
                return np.full(len(x), otherwise)
            low, high, log = self.scales[column]
            if log:
                return np.asarray(low * np.exp(x[:, column] * np.log(high / low)))
            return np.asarray(np.maximum(low + (high - low) * x[:, column], low / 16))

        def value(role: str) -> Floats:
            return decoded(self.input_of(role), self.middle(role))

        def slowness(role: str) -> Floats:
            if not self.ratios:
                return np.asarray(clock * self.middle(role) / value(role))
            usual = self.middle(role) / self.middle(CORE_CLOCK)
            return usual / decoded(self.input_of(role), usual)

        clock, cores = value(CORE_CLOCK) / self.middle(CORE_CLOCK), value(CORES)
        channels = value(CHANNELS) / self.middle(CHANNELS)
        columns, shares = self.kernels[:, 0].astype(int), self.kernels[:, -1]
        resident = np.array([decoded(column, 1).round() for column in columns]).clip(1)
        varied = columns != ABSENT
        low, high = self.ranges[[ROLES.index(role) for role in CACHES]].T[..., None]
        halvings = np.log2(high / [value(role) for role in CACHES])
        halvings[[self.input_of(role) == ABSENT for role in CACHES]] = 0
        return Designs(
            clock=clock,
            slowness=np.array([slowness(role) for role in MEMORY_CLOCKS]),
            smallness=halvings / np.maximum(np.log2(high / low), 1e-9),
            halvings=halvings,
            depths=np.log2(high / low)[:, 0],
            data_cache_kb=value(CACHES[0]),
            l2_kb=value(CACHES[-1]) * SLICES_PER_CORE * self.middle(CORES) * channels,
            cores=cores,
            channels=channels,
            blocks=np.ceil(self.kernels[:, 1:2] / cores - 1e-9),
            resident=resident,
            log_resident=shares @ np.log(resident),
            occupancy=x[:, columns[varied]] @ shares[varied] / (shares[varied].sum() or 1),
            fractions=decoded(int(self.inputs[-1]), 1).round(9).clip(max=1),
        )
