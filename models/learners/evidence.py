"""How well a kernel explains the rows, and the steps that improve it."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import lapack
from scipy.optimize import Bounds, minimize

from warpsweep.models.domain import Floats
from warpsweep.models.learners.base import Examples
from warpsweep.models.learners.kernel import JITTER, Kernel
from warpsweep.models.learners.prior import SPARSITY, prior_cost

# Degrees of freedom of the Student-t noise. Simulators have rare, large scheduling accidents.
TAIL = 3.0
OUTLIER_ROUNDS = 3
# An input stays only if it raises the log likelihood by this much.
WORTH_KEEPING = 2.0
TOLERANCE = 1e-4


@dataclass(frozen=True, eq=False)
class Evidence:
    """A kernel on some rows. `inflation` multiplies each row's noise."""

    kernel: Kernel
    examples: Examples
    inflation: Floats

    @cached_property
    def inputs(self) -> tuple[Floats, Floats]:
        return self.kernel.warp_inputs(self.examples.x)

    @cached_property
    def target(self) -> tuple[Floats, Floats]:
        return self.kernel.warp_target(self.examples.y)

    @cached_property
    def matern(self) -> tuple[Floats, Floats]:
        return self.kernel.matern(self.inputs[0], self.inputs[0])

    @cached_property
    def noise(self) -> Floats:
        return self.kernel.noise(self.examples.x) * self.inflation

    @cached_property
    def cholesky(self) -> Floats:
        covariance = self.kernel.trend(self.inputs[0], self.inputs[0])
        covariance += self.matern[0]
        diagonal = np.diag_indices_from(covariance)
        covariance[diagonal] += self.noise + JITTER * (1 + covariance[diagonal].max())
        factor, _ = lapack.dpotrf(covariance.T, lower=True, overwrite_a=True)
        return np.asarray(factor)

    @cached_property
    def weights(self) -> Floats:
        return np.asarray(lapack.dpotrs(self.cholesky, self.target[0], lower=True)[0])

    @cached_property
    def precision(self) -> Floats:
        lower, _ = lapack.dpotri(self.cholesky, lower=True)
        full = np.asarray(lower + lower.T, order="C")
        full[np.diag_indices_from(full)] /= 2
        return full

    def misfit(self) -> float:
        """The negative log likelihood, with the Jacobian of the target's warp."""
        jacobian = self.kernel.target_bend[0] * self.examples.y.sum()
        volume = np.log(np.diag(self.cholesky)).sum()
        return float(self.target[0] @ self.weights / 2 + volume - jacobian)

    def cost(self) -> float:
        """The negative log posterior, with what it costs to call rows outliers."""
        outliers = TAIL / 2 * (np.log(self.inflation) + 1 / self.inflation).sum()
        return float(self.misfit() + prior_cost(self.kernel, self.examples.handicap)[0] + outliers)

    def unexplained(self) -> float:
        """The share of the target's variance that leave-one-out predictions miss."""
        return float(np.mean((self.weights / np.diag(self.precision)) ** 2))

    def gradient(self) -> Floats:
        kernel, (warped, by_bend), (matern, slope) = self.kernel, self.inputs, self.matern
        # Twice the derivative of the misfit by each entry of the covariance.
        pull = self.precision - np.outer(self.weights, self.weights)
        by_noise = np.diag(pull) * self.noise / 2
        by_amplitude = np.vdot(pull, matern) / 2
        via_trend = pull @ warped * kernel.slope_variances
        pull *= slope
        via_matern = pull @ warped - pull.sum(axis=1)[:, None] * warped
        via_matern *= 5 / 3 * kernel.inverse_lengths**2
        per_input = [
            (via_matern * warped).sum(axis=0) / 2,
            (via_trend * warped).sum(axis=0) / 2,
            ((via_matern + via_trend) * by_bend).sum(axis=0),
            by_noise @ (self.examples.x - 0.5),
        ]
        by_target_bend = self.weights @ self.target[1] - self.examples.y.sum()
        return np.concatenate([*per_input, [by_amplitude, by_noise.sum(), by_target_bend]])

    def tuned(self, steps: int, sparsity: float = SPARSITY) -> "Evidence":
        width = self.examples.x.shape[1]
        # In units of their priors' spreads the hyperparameters are about equally stiff.
        units = Kernel.of(np.tile([[2.0], [2.0], [1.0], [0.4]], width), np.array([1, 0.4, 0.04]))
        least = Kernel.of(np.tile([[-16], [-16], [-8], [-4]], width), np.array([-12, -16, -1.5]))
        most = Kernel.of(np.tile([[6], [6], [8], [4]], width), np.array([8, 2, 1.5]))

        def at(point: Floats) -> Evidence:
            return replace(self, kernel=replace(self.kernel, vector=point * units.vector))

        def objective(point: Floats) -> tuple[float, Floats]:
            trial = at(point)
            cost, by_prior = prior_cost(trial.kernel, self.examples.handicap, sparsity)
            return trial.misfit() + cost, (trial.gradient() + by_prior) * units.vector

        best = minimize(
            objective,
            self.kernel.vector / units.vector,
            jac=True,
            method="L-BFGS-B",
            bounds=Bounds(least.vector / units.vector, most.vector / units.vector),
            options={"maxiter": steps, "ftol": TOLERANCE, "maxcor": 20},
        )
        return at(best.x)

    def discounting_outliers(self) -> "Evidence":
        """Expectation-maximisation steps towards Student-t noise."""
        current = self
        for _ in range(OUTLIER_ROUNDS):
            noise = current.noise
            surprise = 1 + noise * (current.weights**2 - np.diag(current.precision))
            inflation = (TAIL + current.inflation * surprise) / (TAIL + 1)
            current = Evidence(self.kernel, self.examples, inflation)
        return current

    def only(self, inputs: NDArray[np.bool_]) -> "Evidence":
        x, y, handicap = self.examples.x, self.examples.y, self.examples.handicap
        narrow = Examples(x[:, inputs], y, handicap[inputs])
        return Evidence(self.kernel.only(inputs), narrow, self.inflation)

    def useful_inputs(self) -> NDArray[np.bool_]:
        """Backward elimination, weakest first, so that an idle input has no effect at all."""
        kernel = self.kernel
        strength = kernel.amplitude * kernel.inverse_lengths**2 + kernel.slope_variances
        kept, misfit = np.ones(len(strength), dtype=bool), self.misfit()
        for column in np.argsort(strength):
            kept[column] = False
            without = self.only(kept).misfit()
            if without < misfit + WORTH_KEEPING:
                misfit = without
            else:
                kept[column] = True
        return kept
