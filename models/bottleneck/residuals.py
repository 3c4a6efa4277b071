"""What the timing formula misses: a sum of curves, in groups that each have their own variance.

A curve runs along one input. It is added either as it is, or in proportion to a band of the
occupancy, or to a load on the memory system, under which runs are the least regular.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum
from typing import Self

import numpy as np
from numpy.typing import NDArray

from warpsweep.models.bottleneck import priors
from warpsweep.models.bottleneck.layout import ABSENT, Layout
from warpsweep.models.bottleneck.misses import STEPS, Misses, hats, ramps, rises, size_rises
from warpsweep.models.bottleneck.timing import Work
from warpsweep.models.domain import CACHES, MEMORY_CLOCKS, Floats
from warpsweep.models.encoding import Encoding

# Misses for each core and cycle that are too few to matter.
FEW_MISSES = 1e-4
# The span of a clock ratio's logarithm that its curve covers.
CLOCK_SPAN = 1.4


class Axis(IntEnum):
    INPUT = 0
    CLOCK = 1
    SIZE = 2
    MISSES = 3


# What a curve may be multiplied by, and the variance of each of the columns of `factors`.
FACTORS = {
    "": np.array([1.0, 0, 0, 0, 0, 0, 0]),
    " by occupancy": np.array([0, 0.5, 1, 1.5, 0, 0, 0]),
    " by load": np.array([0, 0, 0, 0, 1.0, 0, 0]),
    " by DRAM": np.array([0, 0, 0, 0, 0, 1.0, 0]),
    " by lines": np.array([0, 0, 0, 0, 0, 0, 1.0]),
}
Curves = dict[tuple[Axis, int], Floats]


@dataclass(frozen=True)
class Group:
    """Curves that share a variance, whose prior has this name."""

    name: str
    # Each curve's axis, and the covariance of its rises.
    curves: Curves
    factors: Floats


@dataclass(frozen=True, eq=False)
class Axes:
    # A row for each axis: its kind, and its input, clock or cache.
    sources: NDArray[np.int64]
    # Each cache's most avoidable misses in the training rows.
    most_misses: Floats

    @classmethod
    def of(cls, groups: list[Group], work: Work) -> Self:
        sources = list(dict.fromkeys(axis for group in groups for axis in group.curves))
        return cls(np.array(sources, dtype=np.int64).reshape(-1, 2), work.avoidable.max(axis=1))

    def ramps(self, x: Floats, work: Work) -> Floats:
        """By axis, design and step. Curves are zero at a cache's largest size, or in the middle."""
        designs, kinds = work.designs, self.sources[:, 0]
        misses = np.minimum(work.avoidable / (self.most_misses[:, None] + FEW_MISSES), 1.25)
        along = (x.T, np.log(designs.slowness) / CLOCK_SPAN + 0.5, designs.smallness, misses)
        positions = np.array([along[kind][index] for kind, index in self.sources])
        found = ramps(positions.reshape(-1, len(x)))
        found[..., : STEPS // 2] -= (kinds < Axis.SIZE)[:, None, None]
        return found

    def covariances(self, groups: list[Group]) -> Floats:
        """Of the rises, by group, axis, factor and two steps."""
        place = {(kind, index): row for row, (kind, index) in enumerate(self.sources.tolist())}
        found = np.zeros((len(groups), len(place), len(FACTORS[""]), STEPS, STEPS))
        for row, group in enumerate(groups):
            for axis, covariance in group.curves.items():
                found[row, place[axis]] = group.factors[:, None, None] * covariance
        return found

    def grams(self, groups: list[Group], x: Floats, work: Work, load: Floats) -> Floats:
        """Each group's covariance between the designs, for a variance of 1."""
        own = dict(zip(map(tuple, self.sources.tolist()), self.ramps(x, work), strict=True))
        weights = factors(work, load)
        return np.array(
            [
                sum(own[axis] @ covariance @ own[axis].T for axis, covariance in g.curves.items())
                * (weights * g.factors @ weights.T)
                for g in groups
            ]
        )


def factors(work: Work, load: Floats) -> Floats:
    bands = hats(work.designs.occupancy)
    return np.column_stack([np.ones(len(bands)), bands, load[0], *load[1:] ** 2])


def groups_of(encoding: Encoding, layout: Layout, misses: Misses) -> list[Group]:
    """Each set of curves, times each factor that it has a prior for."""
    return [
        Group(name, curves, variances)
        for subject, curves in _curves(encoding, layout, misses)
        for by, variances in FACTORS.items()
        if curves and (name := f"variance of {subject}{by}") in priors.shipped()
    ]


def _curves(encoding: Encoding, layout: Layout, misses: Misses) -> Iterator[tuple[str, Curves]]:
    residents = [(int(column), share) for column, *_, share in layout.kernels if column != ABSENT]
    yield "occupancy", {(Axis.INPUT, i): rises(trend=0, walk=2 * share) for i, share in residents}
    yield "clocks", {(Axis.CLOCK, clock): rises() for clock in range(len(MEMORY_CLOCKS))}
    for cache, role in enumerate(CACHES):
        if layout.input_of(role) == ABSENT or misses.unused[cache]:
            continue
        if misses.by_size[cache].any():
            yield f"{role} misses", {(Axis.MISSES, cache): rises(walk=0.2)}
        name = role if misses.counted[cache] else f"uncounted {role}"
        yield name, {(Axis.SIZE, cache): size_rises(cache)}
    machine = encoding.domain.machine
    derived = {grid.resident for grid in machine.grids} if machine else set()
    placed = {layout.input_of(role) for role in (*MEMORY_CLOCKS, *CACHES)} | {layout.inputs[-1]}
    for index, column in enumerate(encoding.columns):
        if not (index in placed or column.counter or column.source in derived):
            name = column.source if f"variance of {column.source}" in priors.shipped() else "other"
            yield "minor" if column.minor else name, {(Axis.INPUT, index): rises(trend=2)}
