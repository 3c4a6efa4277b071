"""Models each cache's misses from its size and the occupancy.

Run time mixes every parameter's effect, so a cliff in one takes many runs to find there. A cache's
misses depend on little else than the working set of the resident blocks against its size, and
show the cliff in a few: a miss-ratio curve with a learnt knee, and small curves for what it leaves.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Self

import numpy as np
import scipy
from numpy.typing import NDArray

from warpsweep.models.bottleneck import cliffs, variances
from warpsweep.models.bottleneck.cliffs import SHAPES, ShapePrior
from warpsweep.models.bottleneck.layout import Designs
from warpsweep.models.domain import CACHES, DATA_ACCESSES, L2_ACCESSES, Floats

STEPS = 8
_STARTS = np.arange(STEPS, dtype=float)

FEWEST_COUNTS = 3
# This share of the mean is added before taking logs, so that the step from none to a few is small.
OFFSET = 0.02
# Counts that differ by less than this share of their mean are constant.
FLAT = 0.005
L2, SECTORS_PER_LINE, SECTORS_PER_KB = len(CACHES) - 1, 4, 32
# No prediction exceeds the accesses or, with no count of those, so many times the most misses.
ACCESSES, CEILINGS = {0: DATA_ACCESSES, L2: L2_ACCESSES}, (2, 1.15, 1.15, 1.15, 2)
# The priors are of the data cache, of the other L1 caches and of L2.
KINDS = (0, 1, 1, 1, 2)
SHAPE_PRIORS = (
    ShapePrior((0.9, 0.55), (-0.95, 0.6), knee=(0.6, 0.8), top=(0.15, 0.4), floor=(-2.0, 1.2)),
    ShapePrior((0.0, 1.1), (-1.8, 1.15), knee=(0.0, 1.9), top=(0.0, 0.0), floor=(-3.6, 1.0)),
    ShapePrior(
        (0.0, 0.35), (-1.25, 0.9), knee=(0.45, 0.6), top=(0.2, 0.45), floor=(-3.4, 0.6), spills=0.6
    ),
)
# By kind, the log variances of what moves the knee, the floor and the whole curve. The columns:
# a constant, trend and walk by size, the same by occupancy, each pair of those, cores, L1D, noise.
_NO = -np.inf
VARIANCES = np.exp(
    [
        [
            [-3.9, -5.0, -4.0, -1.6, -3.9, -2.5, -2.5, _NO, -4.4],
            [-2.2, _NO, _NO, -4.2, -4.2, _NO, -2.9, _NO, -8.2],
            [-2.0, -6.0, -6.1, _NO, _NO, _NO, _NO, _NO, -9.0],
        ],
        [
            [-8.4, -8.4, -3.2, -3.7, -5.2, -5.9, -2.3, _NO, -9.2],
            [-2.7, _NO, _NO, -2.0, -2.9, _NO, -4.3, _NO, -8.2],
            [-2.3, -10.8, -10.7, _NO, _NO, _NO, _NO, _NO, -9.8],
        ],
        [
            [-2.3, -4.6, -2.2, -5.9, -9.0, -5.1, -6.8, -3.0, -5.3],
            [-2.9, _NO, _NO, -5.6, -5.5, _NO, -9.0, _NO, -12.0],
            [-3.8, -7.8, -4.8, _NO, _NO, _NO, _NO, _NO, -8.3],
        ],
    ]
)
# A curve's features: a constant, `_others`, and the ramps of the size in each band of occupancy.
OTHERS = slice(1, STEPS + 3)
FEATURES = OTHERS.stop + 3 * STEPS
# The variance of a short run's shift, and that of its departure against the curve's own.
SHORT_LEVEL, SHORT_DEPARTURE = 4.0, 0.1
# L2 absorbs a spill under this share of its fewest misses. It needs this share of all the data.
SLIGHT_SPILL, PACKING = 0.5, 1 / 1.2


def ramps(position: Floats) -> Floats:
    """How much of each step lies below `position`, on a new last axis. The ends go on straight."""
    # The steps lie first in memory, which is several times faster.
    passed = np.add.outer(-_STARTS, position * STEPS)
    np.clip(passed[1:-1], 0, 1, out=passed[1:-1])
    np.clip(passed[:1], -STEPS, 1, out=passed[:1])
    np.clip(passed[-1:], 0, STEPS, out=passed[-1:])
    return np.asarray(np.moveaxis(passed, 0, -1))


def rises(growth: float = 0.0, trend: float = 1.0, walk: float = 1.0) -> Floats:
    """The covariance of a curve's rises: a random walk, and a trend that they share.

    The walk and the trend give the whole curve those variances. Steps grow by exp(`growth`).
    """
    shares = np.exp(growth * _STARTS / STEPS)
    shares /= shares.sum()
    return np.asarray(walk * np.diag(shares) + trend * np.outer(shares, shares))


def hats(position: Floats) -> Floats:
    """Three features that are 1 at 0, at a half and at 1 in turn, and sum to 1."""
    return np.asarray(np.maximum(1 - np.abs(2 * np.clip(position, 0, 1) - [[0], [1], [2]]), 0).T)


def size_rises(cache: int, trend: float = 1.0, walk: float = 1.0) -> Floats:
    """From the largest size down. In an L1 cache the small sizes differ most, in L2 the large."""
    return rises(-1.6 if cache == L2 else 2.4, trend, walk)


def _others(designs: Designs) -> Floats:
    """The occupancy's ramps, the cores, and the data cache, whose misses go on to L2."""
    columns = ramps(designs.occupancy), np.log(designs.cores), designs.smallness[0] ** 2
    return np.column_stack(columns)


def sharers_of(designs: Designs, cache: int) -> Floats:
    """The blocks whose working sets compete for the cache, in doublings."""
    return np.asarray((designs.log_resident + (cache == L2) * np.log(designs.cores)) / np.log(2))


def traffic_line(misses: Floats, lines: Floats) -> tuple[float, float]:
    """The slope and intercept of the lines that reach L2. If misses hardly vary, each is one."""
    if not (known := (misses > 0) & (lines > 0)).any():
        return 1, 0
    misses, lines = misses[known], lines[known]
    apart, ratio, doubt = misses - misses.mean(), lines.mean() / misses.mean(), misses.mean() / 20
    slope = (apart @ lines + doubt**2 * min(ratio, 1)) / (apart @ apart + doubt**2)
    slope = min(max(slope, 0.1), ratio)
    return slope, lines.mean() - slope * misses.mean()


def _supply(data_misses: Floats, accesses: Floats, fewest: float) -> Floats:
    """How the data cache's misses feed L2, whose fewest misses are `fewest`.

    The slope and intercept of the share of L2's cliff that they expose; the sectors that each
    brings, against the fewest; and the program's data in KB, each sector of which misses once.
    """
    in_lines = traffic_line(data_misses, accesses / SECTORS_PER_LINE)
    slope, rest = SECTORS_PER_LINE * np.array(in_lines)
    room = np.nanmax(np.r_[accesses, 0]) - fewest
    line = (slope / room, (rest - fewest) / room) if room > 0 else (0, 1)
    return np.array([*line, slope / fewest, fewest / SECTORS_PER_KB])


def _features(designs: Designs, cache: int) -> Floats:
    by_size = ramps(designs.smallness[cache])[..., None] * hats(designs.occupancy)[:, None]
    count = len(by_size)
    return np.column_stack([np.ones(count), _others(designs), by_size.reshape(count, -1)])


def _weight_prior(cache: int, sizes: Floats) -> Floats:
    """The covariance of the features' weights, for one row of `VARIANCES`."""
    constant, trend, walk, occupancy_trend, occupancy_walk, pair, cores, data_cache, _ = sizes
    # One size's own departure is a rise that the next step takes back.
    bumps = np.eye(STEPS) - np.eye(STEPS, k=-1)
    by_size = np.kron(size_rises(cache, trend, walk), np.ones((3, 3)))
    by_size += np.kron(pair * bumps @ bumps.T, np.eye(3))
    by_occupancy = rises(0, occupancy_trend, occupancy_walk)
    return np.asarray(scipy.linalg.block_diag(constant, by_occupancy, cores, data_cache, by_size))


@dataclass(frozen=True, eq=False)
class Misses:
    """The first axis is the cache. The logarithm of the misses is a sum of curves."""

    # The offset, the intercept and the greatest logarithm; NaN for a cache with no counter.
    levels: Floats
    # The rises by size, at low, middle and high occupancy.
    by_size: Floats
    by_others: Floats
    # A row for each shape of the cliff. Format 3 had none.
    cliffs: Floats = field(default_factory=lambda: np.zeros((len(CACHES), SHAPES, 6)))
    # For each shape, the features' weights that move its knee and its top. Format 4 had none.
    bends: Floats = field(default_factory=lambda: np.zeros((len(CACHES), 2, SHAPES, FEATURES)))
    # How the data cache's misses feed L2's, as `_supply` gives it. Format 4 had none.
    supply: Floats = field(default_factory=lambda: np.zeros(4))

    @classmethod
    def fit(cls, designs: Designs, counters: Mapping[str, Floats]) -> Self:
        count, is_whole = len(CACHES), designs.fractions == 1
        fitted = cls(
            np.full((count, 3), np.nan), np.zeros((count, STEPS, 3)), np.zeros((count, STEPS + 2))
        )
        for cache, role in enumerate(CACHES):
            counts = counters[role]
            known = np.isfinite(counts)
            whole = counts[known & is_whole]
            if not len(whole) or known.sum() < FEWEST_COUNTS:
                continue
            offset = OFFSET * whole.mean() + 1
            centre = np.log(whole + offset).mean()
            # Short runs' counts may be raw or extrapolated, so they are scaled to the whole ones'.
            short = counts[known & ~is_whole]
            scaled = short * whole.mean() / (short.mean() or 1) if len(short) else short
            seen = np.r_[whole, scaled].max()
            accesses = counters[ACCESSES[cache]][is_whole] if cache in ACCESSES else np.zeros(0)
            most = np.nanmax([*accesses, seen]) if (accesses > 0).any() else CEILINGS[cache] * seen
            fitted.levels[cache] = offset, centre, np.log(most + offset)
            # Constant misses in L2 may yet rise, where the data cache supplies more.
            if is_supplied := cache == L2 and fitted.counted[0] and whole.min() > 0:
                fitted.supply[:] = _supply(counters[CACHES[0]][is_whole], accesses, whole.min())
            if is_supplied or np.ptp(counts[known]) > FLAT * whole.mean():
                fitted._regress(cache, designs, known, np.log(counts[known] + offset) - centre)
        return fitted

    def _regress(self, cache: int, designs: Designs, known: NDArray[np.bool_], y: Floats) -> None:
        fractions, features = designs.fractions[known], _features(designs, cache)[known]
        middle = features[:, OTHERS].mean(axis=0)
        features[:, OTHERS] -= middle
        # A short run may never reach the cliff, so the whole ones set its height.
        whole, most = y[fractions == 1], self.levels[cache, 2] - self.levels[cache, 1]
        prior, sharers = SHAPE_PRIORS[KINDS[cache]], sharers_of(designs, cache)[known]
        drawn, floors = prior.draw(sharers, designs.depths[cache], whole, most)
        curves = self._curves(cache, drawn, designs, self.predict(designs)[0][0])
        logs, by_knee, by_top = curves[..., known]
        slopes = np.array([by_knee, 1 - by_top, np.ones_like(logs)])

        span = np.ptp(whole) + 0.03
        sizes = VARIANCES[KINDS[cache]] * [[1], [span], [span]]
        priors = np.array([_weight_prior(cache, row) for row in sizes])
        grams = features @ priors @ features.T + sizes[:, -1, None, None] * np.eye(len(y))
        covariances = np.einsum("psi,pij,psj->sij", slopes, grams, slopes)
        if (short := variances.shortfall(fractions)).any():
            own = logs[..., None] * logs[:, None] + np.eye(len(y)) / 100
            covariances += short * (covariances + SHORT_DEPARTURE * own)
            covariances += SHORT_LEVEL * variances.short_bias(fractions)
        kept, pulls = cliffs.likely(covariances, y - logs - floors[:, None])

        weights = (pulls * slopes[:, kept]) @ features @ priors / SHAPES
        weights[..., 0] -= weights[..., OTHERS] @ middle
        self.cliffs[cache] = drawn[kept]
        # What moves the floor alone moves the whole curve, and the top back.
        self.bends[cache], plain = (weights[0], -weights[1]), weights[1:].sum(axis=(0, 1))
        self.levels[cache, 1] += floors[kept].mean() + plain[0]
        self.by_others[cache] = plain[OTHERS]
        self.by_size[cache] = plain[OTHERS.stop :].reshape(STEPS, -1)

    @property
    def counted(self) -> NDArray[np.bool_]:
        return np.isfinite(self.levels[:, 0])

    @property
    def unused(self) -> NDArray[np.bool_]:
        """The caches that never missed."""
        return np.asarray(self.levels[:, 0] == 1)

    def predict(self, designs: Designs) -> tuple[Floats, Floats]:
        """Each cache's misses, and those of them that a large enough cache would avoid."""
        found = np.zeros((2, len(CACHES), len(designs.cores)))
        for cache in np.flatnonzero(self.counted).tolist():
            found[:, cache] = self._predict(cache, designs, found[0, 0])
        return found[0], found[1]

    def _predict(self, cache: int, designs: Designs, data_misses: Floats) -> tuple[Floats, Floats]:
        offset, centre, most = self.levels[cache]
        features = _features(designs, cache)
        at_largest = centre + features[:, OTHERS] @ self.by_others[cache]
        here = at_largest + features[:, OTHERS.stop :] @ self.by_size[cache].ravel()
        if (shapes := self.cliffs[cache]).any():
            logs, *slopes = self._curves(cache, shapes, designs, data_misses)
            here += shapes[:, 4] @ logs
            here += np.einsum("psn,psn->n", slopes, self.bends[cache] @ features.T)
        total, least = np.maximum(np.exp(np.minimum([here, at_largest], most)) - offset, 0)
        return total, np.maximum(total - least, 0)

    def _curves(self, cache: int, shapes: Floats, designs: Designs, data_misses: Floats) -> Floats:
        where = designs.halvings[cache], sharers_of(designs, cache)
        if cache != L2 or not self.supply.any():
            return cliffs.curves(shapes, *where)
        slope, rest, per_miss, footprint_kb = self.supply
        # Only what reaches L2 can miss there.
        exposed = (slope * data_misses + rest).clip(0.01, 1)
        # What would miss in a data cache as large as a core's share of L2 misses in L2 too,
        # unless the cores share their data and it all fits.
        share_kb = designs.l2_kb / designs.cores
        spilt = per_miss * self._predict(0, designs.with_data_cache(share_kb), data_misses)[1]
        is_too_small = 1 / (1 + (designs.l2_kb / (PACKING * footprint_kb)) ** 3)
        spilt *= is_too_small * spilt / (spilt + SLIGHT_SPILL)
        return cliffs.curves(shapes, *where, exposed, spilt)
