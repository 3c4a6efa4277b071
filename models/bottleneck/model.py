"""The bottleneck learner: a timing formula with priors, and a Gaussian process on what it misses.

Gauss-Newton steps find the coefficients. Near them the formula is linear, so the formula and the
residual are one Gaussian process, whose evidence sets the variances.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import astuple, dataclass
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
import scipy
from numpy.typing import NDArray

from warpsweep.models.bottleneck import priors, residuals, timing, variances
from warpsweep.models.bottleneck.layout import Layout
from warpsweep.models.bottleneck.misses import L2, Misses, sharers_of
from warpsweep.models.bottleneck.residuals import Axes
from warpsweep.models.bottleneck.timing import COEFFICIENTS, Typical, Work, linearised, timed
from warpsweep.models.domain import CACHES, CYCLES, Floats, ModelInputError
from warpsweep.models.learners.base import Examples, Regressor

# The variances that follow the residual's groups. Related programs do not move their priors:
# their many runs leave less noise than a few runs must allow for.
FURTHER = (
    "noise",
    "noise by load",
    "short runs' noise",
    "short runs' coefficients",
    "short runs' residual",
)
# The variance of a constant factor that the formula does not account for.
LEVEL = 0.02**2
# Few rows leave a variance uncertain, so it is raised by this share of its posterior variance.
CAUTION, MOST_VARIANCE = 0.25, 4.0
ROUNDS, MOST_STEPS = 2, 15
STEP_SIZES = np.array([1, 0.5, 0.2, 0.05, 0])
LONGEST_STEP, LEAST_GAIN = 1.5, 0.02

KNEE = COEFFICIENTS.index("set knee")
MOST_ROWS = 200
BLOCK = 2048
# A cache that is smaller than any run's may fall off a cliff: the variance over its whole range.
CLIFF = 0.15**2
# By cache: the size of an unseen cliff in the log time, and the halvings of the size that it spans.
DOUBTS = {0: (0.15, 1.0), L2: (0.1, 0.5)}


@dataclass(frozen=True)
class Solution:
    coefficients: Floats
    log_variances: Floats
    # The posterior mean and variance of each named coefficient and of each log variance.
    estimates: Floats


@dataclass(frozen=True)
class Problem:
    work: Work
    # The log times, less their mean.
    y: Floats
    # The residual groups' Gram matrices, for each design's load.
    grams: Callable[[Floats], Floats]
    # The means and the standard deviations of the log variances.
    variance_prior: Floats

    def solve(self, means: Floats, spreads: Floats) -> Solution:
        """Alternates between the coefficients, in units of their prior, and the variances."""
        fixed = LEVEL + variances.short_bias(self.work.designs.fractions)
        point, logs = np.zeros(len(means)), self.variance_prior[0]
        grams = self.near(means, spreads, logs)[2]
        for _ in range(ROUNDS):
            precision = variances.inverse(fixed + np.tensordot(np.exp(logs), grams, 1))[0]
            point = self._descend(point, precision, means, spreads)
            times, slopes, grams = self.near(means + spreads * point, spreads, logs)
            known, linear = fixed + slopes @ slopes.T, self.y - times + slopes @ point
            logs = variances.likeliest(grams, known, linear, *self.variance_prior)
        uncertainty = variances.posterior_variances(grams, known, logs, self.variance_prior[1])
        cautious = logs + CAUTION * np.minimum(uncertainty, MOST_VARIANCE)
        precision = variances.inverse(fixed + np.tensordot(np.exp(cautious), grams, 1))[0]
        coefficients = means + spreads * self._descend(point, precision, means, spreads)
        posterior = np.linalg.inv(slopes.T @ precision @ slopes + np.eye(len(point)))
        named = np.column_stack([coefficients, np.diag(posterior) * spreads**2])
        estimates = np.vstack([named[: len(COEFFICIENTS)], np.column_stack([logs, uncertainty])])
        return Solution(coefficients, cautious, estimates)

    def near(
        self, coefficients: Floats, spreads: Floats, logs: Floats
    ) -> tuple[Floats, Floats, Floats]:
        """The log times, their slopes in units of the prior, and all the Gram matrices."""
        times, slopes, load = linearised(coefficients, self.work)
        groups = self.grams(load)
        residual = np.tensordot(np.exp(logs[: len(groups)]), groups, 1)
        shape, slopes = residual / (np.diag(residual).mean() or 1), slopes * spreads
        short, own = variances.shortfall(self.work.designs.fractions), np.eye(len(times))
        # In the order of FURTHER.
        further = [own, own * load[0] ** 2, short * own, short * (slopes @ slopes.T), short * shape]
        return times, slopes, np.concatenate([groups, further])

    def _descend(self, point: Floats, precision: Floats, means: Floats, spreads: Floats) -> Floats:
        for _ in range(MOST_STEPS):
            times, slopes, _ = linearised(means + spreads * point, self.work)
            slopes = slopes * spreads
            curvature = slopes.T @ precision @ slopes + np.eye(len(point))
            step = np.linalg.solve(curvature, slopes.T @ precision @ (self.y - times) - point)
            step /= max(1, np.abs(step * spreads).max() / LONGEST_STEP)
            trials = point + STEP_SIZES[:, None] * step
            misses = self.y - timed(means + spreads * trials, self.work)[0]
            costs = ((misses @ precision) * misses).sum(axis=1) + (trials**2).sum(axis=1)
            point = trials[np.nanargmin(costs)]
            if costs[-1] - np.nanmin(costs) < LEAST_GAIN:
                break
        return point


@dataclass(frozen=True, eq=False)
class Bottlenecks(Regressor):
    layout: Layout
    misses: Misses
    axes: Axes
    # The fields of the Typical run.
    typical: Floats
    # The target is these times the log time and the log clock, plus a constant.
    line: Floats
    # The coefficients' logarithms, and their prior standard deviations.
    coefficients: Floats
    spreads: Floats
    # The prior covariance of the residual curves' rises, by axis and factor; then those of FURTHER.
    rises: Floats
    further: Floats
    # The training rows, and what the formula leaves of their log times.
    x: Floats
    left: Floats
    # The profile of this program: its names, and a mean and a variance for each.
    names: NDArray[np.str_]
    estimates: Floats

    def __post_init__(self) -> None:
        """What earlier formats lack is zero, which makes the model what it was."""
        factors = 0, len(residuals.FACTORS[""]) - self.rises.shape[1]
        object.__setattr__(self, "rises", np.pad(self.rises, [(0, 0), factors, (0, 0), (0, 0)]))
        named = len(self.coefficients) - 2 * len(self.layout.kernels)
        for name, zero in (("coefficients", -np.inf), ("spreads", 0.0)):
            lacking = [zero] * (len(COEFFICIENTS) - named)
            object.__setattr__(self, name, np.insert(getattr(self, name), named, lacking))

    @classmethod
    def fit(cls, examples: Examples, seed: int) -> Self:
        encoding = examples.encoding
        if not (encoding and encoding.log_target and (machine := encoding.domain.machine)):
            raise ModelInputError(
                "the bottleneck learner models a GPU's speed or time, and needs the named "
                "parameters and the kernels' needs; use auto"
            )
        examples = examples.at_most(MOST_ROWS, seed)
        layout = Layout.of(encoding, machine, examples.x)
        designs, known = layout.read(examples.x), examples.counters
        # By role, with NaN where a row has no count.
        counters = defaultdict[str, Floats](lambda: np.full(len(examples), np.nan))
        counters |= {role: known[name] for role, name in machine.counters.items() if name in known}
        if not (counters[CYCLES] > 0).any():  # A count says nothing without the time that it took.
            counters.clear()
        counters[CACHES[L2]] = timing.dram_requests(designs, counters)
        misses = Misses.fit(designs, counters)
        typical = Typical.of(layout, designs, misses, counters)
        work = typical.work(layout, designs, misses)

        scaling = encoding.domain.scaling
        by_clock = machine.clock_exponent - (scaling.exponent if scaling else 0)
        slopes = np.array([machine.cycles_exponent, by_clock]) / encoding.width
        y = (examples.y - slopes[1] * np.log(designs.clock)) / slopes[0]
        level = y[designs.fractions == 1].mean()

        others = priors.others([grid.kernel for grid in machine.grids], examples.related)
        groups = residuals.groups_of(encoding, layout, misses)
        axes = Axes.of(groups, work)
        pooled = [priors.pooled(group.name, others) for group in groups]
        own = [priors.shipped()[f"variance of {name}"] for name in FURTHER]
        variance_prior = np.array(pooled + own).T
        grams = partial(axes.grams, groups, examples.x, work)
        of_coefficients = prior_names(typical.guessed(misses), len(layout.kernels))
        means, spreads = np.array([priors.pooled(name, others) for name in of_coefficients]).T
        if knee := timing.seen_knee(designs, counters):
            means[KNEE], spreads[KNEE] = np.log(knee), timing.KNEE_SPREAD
        best = Problem(work, y - level, grams, variance_prior).solve(means, spreads)

        names = np.array([*of_coefficients[: len(COEFFICIENTS)], *(group.name for group in groups)])
        of_groups, further = np.split(np.exp(best.log_variances), [len(groups)])
        return cls(
            layout,
            misses,
            axes,
            typical=np.array(astuple(typical)),
            line=np.array([*slopes, slopes[0] * level]),
            coefficients=best.coefficients,
            spreads=spreads,
            rises=np.tensordot(of_groups, axes.covariances(groups), 1),
            further=further,
            x=examples.x,
            left=y - level - timed(best.coefficients, work)[0],
            names=names,
            estimates=best.estimates[: len(names)],
        )

    def predict(self, x: Floats) -> Floats:
        answer, (level, rises) = np.empty(len(x)), self._residual
        for rows, work in self._blocks(x):
            logs, load = timed(self.coefficients, work)
            by_factor = (self.axes.ramps(x[rows], work) @ rises).sum(axis=0)
            logs += level + np.einsum("nf,nf->n", by_factor, residuals.factors(work, load))
            answer[rows] = self.line[0] * logs + self.line[1] * np.log(work.designs.clock)
        return np.asarray(answer + self.line[2])

    def spread(self, x: Floats) -> Floats:
        variance = np.empty(len(x))
        smallest = self._known.designs.smallness.max(axis=1, keepdims=True)
        for rows, work in self._blocks(x):
            basis, load = self._basis(x[rows], work)
            variance[rows] = (basis**2).sum(axis=1) - ((basis @ self._explainer) ** 2).sum(axis=1)
            beyond = np.maximum(work.designs.smallness - smallest, 0)[~self.misses.unused]
            variance[rows] += self._noise(load) + CLIFF * beyond.sum(axis=0)
        return np.asarray(np.abs(self.line[0]) * np.sqrt(np.maximum(variance, 1e-12)))

    def covariance(self, x: Floats, fractions: Floats) -> tuple[Floats, Floats]:
        """The prior covariance of runs of these designs and lengths, and each run's own noise.

        Both are of the log time. A sampler conditions this on the runs so far.
        """
        slopes, curves, load = self._bases(x, self.work(x))
        formula, residual = slopes @ slopes.T, curves @ curves.T
        *_, of_noise, of_formula, of_residual = self.further
        shape = residual / self._residual_variance
        departure = variances.shortfall(fractions) * (of_formula * formula + of_residual * shape)
        total = formula + residual + departure + (LEVEL + variances.short_bias(fractions))
        return total, self._noise(load) + of_noise * (1 - fractions)

    def doubt(self, x: Floats) -> Floats:
        """For a sampler: the covariance of cliffs that no run has shown yet.

        They lie along the size of a data cache and the blocks that share it. One that has seen
        misses vary or a core wait for lines is more likely to have them.
        """
        designs, total = self.layout.read(x), np.zeros((len(x), len(x)))
        knee = np.exp(self.coefficients[KNEE])
        for cache, (size, reach) in DOUBTS.items():
            places = np.column_stack([designs.halvings[cache] / reach, sharers_of(designs, cache)])
            is_hinted = self.misses.cliffs[cache].any() or (cache == 0 and knee > 1)
            nearness = np.exp(-scipy.spatial.distance.cdist(places, places, "sqeuclidean") / 3)
            total += (size if is_hinted else size / 2) ** 2 * nearness
        return total

    def departure_pct(self) -> float:
        """How much short runs vary about whole ones, beyond their mean ratio, as the fit has it."""
        fractions = self._known.designs.fractions
        short, whole = (self.covariance(self.x, each) for each in (fractions, fractions**0))
        rows = fractions < 1
        apart = (short[0] - whole[0] - variances.short_bias(fractions))[np.ix_(rows, rows)]
        variance = np.diag(apart).mean() - apart.mean() + (short[1] - whole[1])[rows].mean()
        return float(100 * np.sqrt(max(variance, 0)))

    def settings(self) -> dict[str, Any]:
        counted = int(self.misses.counted.sum())
        return {"kernels": len(self.layout.kernels), "counted_caches": counted}

    def profile(self, kernels: Sequence[str]) -> priors.ProgramPrior:
        estimates = self.estimates.round(3).tolist()
        return priors.ProgramPrior(kernels, dict(zip(self.names.tolist(), estimates, strict=True)))

    @cached_property
    def _known(self) -> Work:
        return self.work(self.x)

    @cached_property
    def _residual_variance(self) -> float:
        return float((self._bases(self.x, self._known)[1] ** 2).sum(axis=1).mean() or 1)

    @cached_property
    def _covariance(self) -> Floats:
        """Of the training rows, with their noise."""
        covariance, noise = self.covariance(self.x, self._known.designs.fractions)
        return covariance + np.diag(noise + variances.JITTER)

    @cached_property
    def _residual(self) -> tuple[float, Floats]:
        """The posterior mean of the level, and of the rises by axis, step and factor."""
        slopes, _, load = self._bases(self.x, self._known)
        pull = np.linalg.solve(self._covariance - slopes @ slopes.T, self.left)
        weighted = pull[:, None] * residuals.factors(self._known, load)
        by_step = self.axes.ramps(self.x, self._known).transpose(0, 2, 1) @ weighted
        return LEVEL * pull.sum(), np.einsum("afst,atf->asf", self.rises, by_step)

    @cached_property
    def _explainer(self) -> Floats:
        """Turns a design's basis into the part of it that the training rows explain."""
        basis = self._basis(self.x, self._known)[0]
        return np.linalg.solve(np.linalg.cholesky(self._covariance), basis).T

    @cached_property
    def _roots(self) -> tuple[NDArray[np.intp], NDArray[np.intp], Floats]:
        """The axes and factors that have a curve, and a square root of each one's covariance."""
        axes, factors = np.nonzero(self.rises.any(axis=(2, 3)))
        return axes, factors, np.asarray(np.linalg.cholesky(self.rises[axes, factors]))

    def _bases(self, x: Floats, work: Work) -> tuple[Floats, Floats, Floats]:
        """Features whose products are the covariances of formula and residual; and the load."""
        _, slopes, load = linearised(self.coefficients, work)
        axes, factors, roots = self._roots
        curves = self.axes.ramps(x, work)[axes] @ roots
        curves *= residuals.factors(work, load).T[factors, :, None]
        return slopes * self.spreads, curves.transpose(1, 0, 2).reshape(len(x), -1), load

    def _basis(self, x: Floats, work: Work) -> tuple[Floats, Floats]:
        slopes, curves, load = self._bases(x, work)
        return np.column_stack([slopes, curves, np.full(len(x), np.sqrt(LEVEL))]), load

    def _noise(self, load: Floats) -> Floats:
        return np.asarray(self.further[0] + self.further[1] * load[0] ** 2)

    def work(self, x: Floats) -> Work:
        return Typical(*self.typical).work(self.layout, self.layout.read(x), self.misses)

    def _blocks(self, x: Floats) -> Iterator[tuple[slice, Work]]:
        for start in range(0, len(x), BLOCK):
            rows = slice(start, start + BLOCK)
            yield rows, self.work(x[rows])


def prior_names(guessed: set[str], kernels: int) -> list[str]:
    """Each coefficient's prior. One that multiplies a guessed amount of work has another."""
    named = [f"guessed {name}" if name in guessed else name for name in COEFFICIENTS]
    return named + [name for name in timing.OF_KERNELS for _ in range(kernels)]
