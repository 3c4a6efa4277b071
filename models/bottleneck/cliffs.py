"""A cache's miss-ratio curve: a floor, a knee where the working set outgrows it, and a top.

A few runs seldom place a knee, and one guess is rash. So many shapes are drawn from a prior, each
is bent to the runs by linear regression, and each is weighted by its evidence.
"""

from dataclasses import dataclass

import numpy as np
import scipy
from numpy.typing import NDArray

from warpsweep.models.bottleneck import variances
from warpsweep.models.domain import Floats

DRAWS, SHAPES = 192, 12
# A Kronecker sequence covers the six numbers of a shape evenly, and is the same in every release.
_EVEN = (0.5 + np.outer(np.arange(DRAWS), 1.1127756843 ** -np.arange(1.0, 7))) % 1 * 0.998 + 0.001
# The evidence has heavy tails and is tempered, since no shape is exact.
DEGREES, TEMPER = 4, 0.85


@dataclass(frozen=True)
class ShapePrior:
    """Each pair but the knee's is the mean and the standard deviation of a normal distribution."""

    # The power of the resident blocks that the working set grows with.
    growth: tuple[float, float]
    # The logarithm of the cliff's width, in halvings of the size.
    width: tuple[float, float]
    # How far the knee may lie before the least pressure and past the greatest.
    knee: tuple[float, float]
    # The share of the way from the most misses that were seen to the most that can be.
    top: tuple[float, float]
    # The logarithm of the floor's depth under the fewest misses, against their span.
    floor: tuple[float, float]
    # The chance that the cache misses what spills from the one before it.
    spills: float = 0.0

    def draw(
        self, sharers: Floats, halvings: float, y: Floats, most: float
    ) -> tuple[Floats, Floats]:
        """A row for each shape: growth, width, height, knee, weight and spill. And its floor."""
        pairs = np.array([self.growth, self.width, self.top, self.floor])
        growth, width, top, floor = (
            pairs[:, 0] + pairs[:, 1] * scipy.special.ndtri(_EVEN[:, 2:])
        ).T
        growth = growth.clip(0, 1.2)
        first = growth * sharers.min() - self.knee[0]
        last = growth * sharers.max() + halvings + self.knee[1]
        floor = y.min() - np.ptp(y) * np.exp(floor)
        height = np.expm1(y.max() + (most - y.max()) * top.clip(0, 1) - floor) + 1e-6
        knee = first + (last - first) * _EVEN[:, 0]
        spill = np.maximum(_EVEN[:, 1] + self.spills - 1, 0) / (self.spills or 1)
        weight = np.full(DRAWS, 1 / SHAPES)
        columns = growth, np.exp(width), height * (1 - spill), knee, weight, np.sqrt(spill)
        return np.column_stack(columns), floor


def curves(
    shapes: Floats,
    halvings: Floats,
    sharers: Floats,
    exposed: Floats | float = 1,
    spilt: Floats | float = 0,
) -> Floats:
    """By shape and design: the log misses over the floor's, and their slopes by knee and by top."""
    growth, width, height, knee = shapes.T[:4, :, None]
    over = scipy.special.expit((halvings + growth * sharers - knee) / width)
    # Format 4 has no column for the spill.
    lost, spilt = height * exposed * over, shapes[:, 5:].sum(axis=1, keepdims=True) * spilt
    ratio = 1 + lost + spilt
    by_knee = (lost * (1 - over) / width + spilt) / ratio
    return np.array([np.log(ratio), by_knee, 1 - (1 - over) / ratio])


def likely(covariances: Floats, left: Floats) -> tuple[NDArray[np.intp], Floats]:
    """An even sample of the shapes' posterior, and the pull of the runs on each shape in it."""
    covariances = covariances + variances.JITTER * np.eye(left.shape[1])
    pulls = np.linalg.solve(covariances, left[..., None])[..., 0]
    misfit = (DEGREES + left.shape[1]) * np.log1p((left * pulls).sum(axis=1) / DEGREES)
    costs = (misfit + np.linalg.slogdet(covariances)[1]) / 2
    # In the order of their evidence, so that the sample holds the likeliest few.
    order = np.argsort(costs)
    mass = np.cumsum(scipy.special.softmax(-TEMPER * costs[order]))
    kept = order[np.searchsorted(mass, (np.arange(SHAPES) + 0.5) / SHAPES)]
    return kept, np.asarray(pulls[kept], dtype=float)
