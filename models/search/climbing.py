"""Beam search over a grid that is far too large to list."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from warpsweep.models.domain import Floats
from warpsweep.models.search.problem import Problem
from warpsweep.models.search.region import Points, distinct, keys

# Each design's excess over the limits, and its merits: a column for each goal, more being better.
Judge = Callable[[Points], tuple[Floats, Floats]]

FIRST_LOOK = 3000
MOST_STARTS = 3000
BEAM = 8
FRONT_BEAM = 24
MOST_STEPS = 30
# The first look, the beam and the steps of a search that is repeated for every run.
HASTY = (600, 3, 3)
# Merits that agree to this many bits are ties: parameters with no effect still stir the last few.
SIGNIFICANT_BITS = 30
# A difference worth a line of its own, as a share of the merits' standard deviation.
NOTICEABLE = 0.004


@dataclass(frozen=True)
class Visited:
    """Designs in the order in which they were met, which settles ties."""

    points: Points
    excess: Floats
    merits: Floats

    def only(self, kept: NDArray[np.bool_]) -> "Visited":
        return Visited(self.points[kept], self.excess[kept], self.merits[kept])

    def joined(self, more: "Visited") -> "Visited":
        if not (len(self.points) and len(more.points)):
            return more if len(more.points) else self
        return Visited(
            np.concatenate([self.points, more.points]),
            np.concatenate([self.excess, more.excess]),
            np.concatenate([self.merits, more.merits]),
        )

    def ranked(self) -> NDArray[np.intp]:
        """Best first, with one design for each merit; of several goals, only the Pareto front.

        If none keeps to the limits, those that come closest.
        """
        allowed = np.flatnonzero(self.excess == 0)
        if not len(allowed):
            return np.unique(self.excess, return_index=True)[1]
        if self.merits.shape[1] == 1:
            return allowed[np.unique(-self.merits[allowed, 0], return_index=True)[1]]
        ordered = allowed[np.unique(-self.merits[allowed], axis=0, return_index=True)[1]]
        return ordered[_undominated(self.merits[ordered])]

    def leaders(self, count: int) -> NDArray[np.intp]:
        """The first of `ranked`, or designs spread along a front."""
        ranked = self.ranked()
        if self.merits.shape[1] == 1 or not len(ranked) or self.excess[ranked[0]] > 0:
            return ranked[:count]
        return ranked[spread_out(self.merits[ranked], count)]

    def alternatives(self, count: int) -> NDArray[np.intp]:
        """As `leaders`, passing over designs that are all but as good as the one before."""
        if self.merits.shape[1] > 1 or not (self.excess == 0).any():
            return self.leaders(count)
        ranked, merits = self.ranked(), self.merits[:, 0]
        step, chosen = NOTICEABLE * merits[ranked].std(), [ranked[0]]
        for index in ranked[1:]:
            if len(chosen) < count and merits[index] < merits[chosen[-1]] - step:
                chosen.append(index)
        return np.array(chosen) if len(chosen) == count else ranked[:count]


def visit(problem: Problem, judge: Judge, points: Points) -> Visited:
    points = points[problem.can_run(points)]
    if not len(points):
        return Visited(points, np.empty(0), np.empty((0, 1)))
    excess, merits = judge(points)
    is_defined = np.isfinite(merits).all(axis=1)
    fraction, exponent = np.frexp(merits[is_defined])
    rounded = np.ldexp(np.round(np.ldexp(fraction, SIGNIFICANT_BITS)), exponent - SIGNIFICANT_BITS)
    return Visited(points[is_defined], excess[is_defined], rounded)


def climb(
    problem: Problem, judge: Judge, starts: Points, seed: int, thorough: bool = True
) -> Visited:
    """Only a gain moves the search, so idle parameters tend to keep the values of `starts`."""
    region, random = problem.region, np.random.default_rng(seed)
    look, width, steps = (FIRST_LOOK, BEAM, MOST_STEPS) if thorough else HASTY
    fresh = distinct(
        np.concatenate([region.within(starts[:MOST_STARTS]), region.sample(look, random)])
    )
    visited = visit(problem, judge, fresh)
    for _ in range(MOST_STEPS):  # where constraints leave little, look on until something can run
        if len(visited.points):
            break
        visited = visit(problem, judge, region.sample(10 * FIRST_LOOK, random))
    expanded: set[int] = set()
    for _ in range(steps):
        beam = visited.leaders(width if visited.merits.shape[1] == 1 else FRONT_BEAM).tolist()
        if not (new := [index for index in beam if index not in expanded]):
            break
        expanded.update(new)
        fresh = region.around(visited.points[new], random)
        if thorough:
            fresh = distinct(np.concatenate([fresh, region.trades(visited.points[new[0]], random)]))
        more = visit(problem, judge, fresh[~np.isin(keys(fresh), keys(visited.points))])
        visited = visited.joined(more)
    return visited


def spread_out(merits: Floats, count: int) -> NDArray[np.intp]:
    """The best in each goal, then whichever lies farthest from those chosen; in their order."""
    scaled = (merits - merits.min(axis=0)) / np.maximum(np.ptp(merits, axis=0), 1e-300)
    extremes = list(dict.fromkeys(scaled.argmax(axis=0).tolist()))
    chosen: list[int] = []
    distance = np.full(len(merits), np.inf)
    while len(chosen) < min(count, len(merits)):
        chosen.append(extremes.pop(0) if extremes else int(distance.argmax()))
        distance = np.minimum(distance, np.linalg.norm(scaled - scaled[chosen[-1]], axis=1))
    return np.sort(np.array(chosen, dtype=np.intp))


def _undominated(merits: Floats) -> list[int]:
    """Of distinct rows in descending order, where a row can only be beaten by an earlier one."""
    front, left = [], np.arange(len(merits))
    while len(left):
        front.append(int(left[0]))
        left = left[(merits[left] > merits[left[0]]).any(axis=1)]
    return front
