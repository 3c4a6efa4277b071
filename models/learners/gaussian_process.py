"""A sparse, warped Gaussian process with heavy-tailed noise: the best learner on few rows."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
import scipy
from numpy.typing import NDArray

from warpsweep.models.domain import Floats
from warpsweep.models.learners.base import Examples, Regressor
from warpsweep.models.learners.kernel import (
    DETAILED,
    OUTLIER_ROUNDS,
    PLAIN,
    RUGGED,
    Evidence,
    Kernel,
    Start,
    revived,
    smoothed,
)

# The cost is cubic in the rows, so a few find the mode, more tune it and the most predict.
MOST_SEARCH_ROWS = 120
MOST_TUNING_ROWS = 500
MOST_ROWS = 1500
# Covariance entries computed at a time: few enough to stay in cache.
BLOCK = 16_000
MANY_DESIGNS = 256
# Above this share of unexplained variance, the rugged start is tried too.
POOR_FIT = 0.1
# Below this log noise, the smooth kernel is tried too.
NOISELESS = -6.5


def _searched(start: Start, examples: Examples) -> Evidence:
    first = Evidence(start.kernel(examples.handicap), examples, np.ones(len(examples)))
    return _refined(first.tuned(20, start.sparsity))


def _refined(rough: Evidence) -> Evidence:
    examples, inflation = rough.examples, rough.discounting_outliers().inflation
    kernel = revived(rough.kernel, examples.handicap)
    return Evidence(kernel, examples, inflation).tuned(35).discounting_outliers()


@dataclass(frozen=True, eq=False)
class GaussianProcess(Regressor):
    used: NDArray[np.bool_]
    hyperparameters: Floats
    smooth: NDArray[np.bool_]
    x: Floats
    y: Floats
    inflation: Floats
    weights: Floats

    @classmethod
    def fit(cls, examples: Examples, seed: int) -> Self:
        if len(examples) > MOST_SEARCH_ROWS:
            return cls.fit(examples.at_most(MOST_SEARCH_ROWS, seed), seed).refit(examples, seed)
        found = (_searched(start, examples) for start in (DETAILED, PLAIN))
        return cls._finish(min(found, key=Evidence.cost), examples, seed)

    def refit(self, examples: Examples, seed: int) -> Self:
        few = examples.at_most(MOST_TUNING_ROWS, seed)
        per_input = PLAIN.kernel(few.handicap).per_input
        per_input[:, self.used] = self.kernel.per_input
        rough = Evidence(Kernel.of(per_input, self.kernel.shared), few, np.ones(len(few)))
        return self._finish(_refined(rough), examples, seed)

    def relearn(self, examples: Examples, seed: int) -> Self:
        if len(examples) >= len(self.y) == MOST_ROWS:  # one random part is as good as another
            return self
        return self._given(self.kernel, self.used, examples, seed)

    @classmethod
    def _finish(cls, evidence: Evidence, examples: Examples, seed: int) -> Self:
        if evidence.unexplained() > POOR_FIT:
            evidence = min(evidence, _searched(RUGGED, evidence.examples), key=Evidence.cost)
        used = evidence.useful_inputs()
        evidence = evidence.only(used).tuned(20)
        if evidence.kernel.shared[1] < NOISELESS:
            smooth = replace(evidence, kernel=smoothed(evidence.kernel))
            evidence = min(evidence, smooth.tuned(40), key=Evidence.cost)
        if len(evidence.examples) < len(examples):
            return cls._given(evidence.kernel, used, examples, seed)
        return cls.of(evidence.discounting_outliers(), used)

    @classmethod
    def _given(cls, kernel: Kernel, used: NDArray[np.bool_], examples: Examples, seed: int) -> Self:
        many = examples.at_most(MOST_ROWS, seed).only(used)
        # The cost is cubic, so all but the last round look for outliers in a few rows at a time.
        parts = np.array_split(np.arange(len(many)), -(-len(many) // MOST_TUNING_ROWS))
        apart = (Evidence(kernel, many.take(rows), np.ones(len(rows))) for rows in parts)
        inflation = [each.discounting_outliers(OUTLIER_ROUNDS - 1).inflation for each in apart]
        whole = Evidence(kernel, many, np.concatenate(inflation))
        return cls.of(whole.discounting_outliers(rounds=1), used)

    @classmethod
    def of(cls, evidence: Evidence, used: NDArray[np.bool_]) -> Self:
        x, y = evidence.examples.x, evidence.examples.y
        vector, is_smooth = evidence.kernel.vector, np.array(evidence.kernel.smooth)
        fitted = cls(used, vector, is_smooth, x, y, evidence.inflation, evidence.weights)
        vars(fitted).update(_cholesky=evidence.cholesky)
        return fitted

    @cached_property
    def kernel(self) -> Kernel:
        return Kernel(self.hyperparameters, bool(self.smooth))

    @cached_property
    def _known(self) -> Floats:
        return self.kernel.warp_inputs(self.x)[0]

    @cached_property
    def _cholesky(self) -> Floats:
        examples = Examples(self.x, self.y, np.zeros(self.x.shape[1]))
        return Evidence(self.kernel, examples, self.inflation).cholesky

    def _blocks(self, x: Floats, size: int) -> Iterator[tuple[slice, Floats]]:
        warped = self.kernel.warp_inputs(x[:, self.used])[0]
        for start in range(0, len(x), size):
            yield slice(start, start + size), warped[start : start + size]

    def predict(self, x: Floats) -> Floats:
        return self._once_each(self._predict, x)

    def spread(self, x: Floats) -> Floats:
        return self._once_each(self._spread, x)

    def _once_each(self, compute: Callable[[Floats], Floats], x: Floats) -> Floats:
        if len(x) < MANY_DESIGNS:
            return compute(x)
        # In the few inputs that are used, most designs of a discrete space repeat one another.
        mixer = np.random.default_rng(0).random(len(self.used)) * self.used
        which, distinct = pd.factorize(x @ mixer)
        examples = np.empty(len(distinct), dtype=np.intp)
        examples[which] = np.arange(len(x))
        return np.asarray(compute(x[examples])[which])

    def _predict(self, x: Floats) -> Floats:
        kernel, bent = self.kernel, np.empty(len(x))
        slopes = kernel.slope_variances * (self.weights @ self._known)
        for rows, warped in self._blocks(x, max(BLOCK // len(self.y), 32)):
            bent[rows] = kernel.matern(warped, self._known)[0] @ self.weights + warped @ slopes
        bend = kernel.target_bend
        # The warp has no inverse past its asymptote, so stop a tenth of the way from it.
        growth = np.maximum(
            1 + bend * (bent + self.weights.sum()), np.exp(bend * self.y).min() / 10
        )
        return np.asarray(np.log(growth) / bend)

    def _spread(self, x: Floats) -> Floats:
        kernel = self.kernel
        variance = kernel.noise(x[:, self.used]) + kernel.amplitude + 1
        for rows, warped in self._blocks(x, 1024):
            covariance = kernel.matern(warped, self._known)[0] + kernel.trend(warped, self._known)
            explained = scipy.linalg.lapack.dtrtrs(self._cholesky, covariance.T, lower=True)[0]
            variance[rows] += warped**2 @ kernel.slope_variances - (explained**2).sum(axis=0)
        steepness = np.exp(kernel.target_bend * self.predict(x))
        return np.asarray(np.sqrt(np.maximum(variance, 1e-12)) / steepness)

    def settings(self) -> dict[str, Any]:
        return {"inputs_used": int(self.used.sum()), "rows_used": len(self.y)}
