"""The Gaussian process's covariance, its prior, and how well it explains the rows."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import scipy
from numpy.typing import NDArray

from warpsweep.models.domain import Floats
from warpsweep.models.learners.base import Examples

JITTER = 1e-8
MANY_ROWS, BLOCK_ROWS = 200, 48

# An input costs nothing below this log strength, and SPARSITY nats for each unit above it.
FREE_STRENGTH = -8.0
SPARSITY = 0.6
HANDICAP_STEP = 3.0
# Normal priors: on the input bends and the noise slopes, then on Kernel.shared.
INPUT_SPREADS = np.array([[2.0], [0.5]])
SHARED_MEANS = np.array([0.0, -5.0, 0.0])
SHARED_SPREADS = np.array([1.5, 1.0, 0.15])

# Degrees of freedom of the Student-t noise. Simulators have rare, large scheduling accidents.
TAIL = 3.0
OUTLIER_ROUNDS = 3
# An input stays only if it raises the log likelihood by this much.
WORTH_KEEPING = 2.0
TOLERANCE = 1e-4


@dataclass(frozen=True, eq=False)
class Kernel:
    """Hyperparameters as one vector: four rows with an entry per input, then three numbers."""

    vector: Floats
    # The Matern family's infinitely smooth limit, the squared exponential, in place of 5/2.
    smooth: bool = False

    @classmethod
    def of(cls, per_input: Floats, shared: Floats) -> "Kernel":
        return cls(np.concatenate([per_input.ravel(), shared]))

    @property
    def per_input(self) -> Floats:
        """Log relevance, log variance of the slope, bend of the input, slope of the log noise."""
        return self.vector[:-3].reshape(4, -1)

    @property
    def shared(self) -> Floats:
        """Log variance of the Matern term, log variance of the noise, bend of the target."""
        return self.vector[-3:]

    @property
    def inverse_lengths(self) -> Floats:
        return np.asarray(np.exp(self.per_input[0] / 2))

    @property
    def slope_variances(self) -> Floats:
        return np.asarray(np.exp(self.per_input[1]))

    @property
    def amplitude(self) -> float:
        return float(np.exp(self.shared[0]))

    @property
    def target_bend(self) -> Floats:
        return _nonzero(self.shared[2:])

    def only(self, inputs: NDArray[np.bool_]) -> "Kernel":
        return Kernel(Kernel.of(self.per_input[:, inputs], self.shared).vector, self.smooth)

    def warp_inputs(self, x: Floats) -> tuple[Floats, Floats]:
        """Inputs bent to saturate or steepen, and their derivative by the bend."""
        bend = _nonzero(self.per_input[2])
        inside = np.clip(x, 0, 1) - 0.5
        beyond = x - 0.5 - inside
        # Straight outside the sampled range, where an exponential would run away.
        growth, span = np.exp(bend * inside), 2 * np.sinh(bend / 2)
        warped = (np.expm1(bend * inside) + bend * growth * beyond) / span
        return warped, (inside * growth - warped * np.cosh(bend / 2)) / span

    def warp_target(self, y: Floats) -> tuple[Floats, Floats]:
        """The target bent (on logs, a Box-Cox power), and its derivative by the bend."""
        bend = self.target_bend
        warped = np.expm1(bend * y) / bend
        return warped, (y * np.exp(bend * y) - warped) / bend

    def noise(self, x: Floats) -> Floats:
        return np.asarray(np.exp(self.shared[1] + (np.clip(x, 0, 1) - 0.5) @ self.per_input[3]))

    def matern(self, a: Floats, b: Floats) -> tuple[Floats, Floats]:
        """The Matern term between warped inputs, and -6/5 of its slope by squared distance."""
        scale = np.sqrt(5) * self.inverse_lengths
        a, b = a * scale, b * scale
        # In place throughout: fitting and explaining spend most of their time here.
        squared = a @ (-2 * b.T)
        squared += (a * a).sum(axis=1)[:, None]
        squared += (b * b).sum(axis=1)
        if self.smooth:
            limit = np.exp(self.shared[0] - squared / 10)
            return limit, 0.6 * limit
        slope = np.sqrt(np.abs(squared, out=squared))
        decay = self.shared[0] - slope
        np.exp(decay, out=decay)
        slope += 1
        slope *= decay
        squared *= decay
        squared *= 1 / 3
        squared += slope
        return squared, slope

    def trend(self, a: Floats, b: Floats) -> Floats:
        covariance = (a * self.slope_variances) @ b.T
        covariance += 1
        return covariance


def _nonzero(bend: Floats) -> Floats:
    """A bend of zero is the limit of formulas that divide by it."""
    return np.where(np.abs(bend) < 1e-6, 1e-6, bend)


@dataclass(frozen=True)
class Start:
    """Where a search for hyperparameters begins (in logs), and the sparsity of its first steps."""

    relevance: float
    slope_variance: float
    noise: float
    sparsity: float

    def kernel(self, handicap: Floats) -> Kernel:
        per_input = np.zeros((4, len(handicap)))
        per_input[0], per_input[1] = self.relevance - HANDICAP_STEP * handicap, self.slope_variance
        return Kernel.of(per_input, np.array([0.0, self.noise, 0.0]))


# The posterior has many modes, so they are approached from both sides.
DETAILED = Start(relevance=-1.5, slope_variance=-5, noise=-5, sparsity=0.15)
PLAIN = Start(relevance=-4, slope_variance=-4, noise=-3, sparsity=SPARSITY)
# For waves and cliffs that the other two take for noise.
RUGGED = Start(relevance=1.5, slope_variance=-5, noise=-6, sparsity=0.15)


def revived(kernel: Kernel, handicap: Floats) -> Kernel:
    """Faded inputs get another chance: where they lie, the gradient is too flat to return."""
    per_input = kernel.per_input.copy()
    per_input[:2] = np.maximum(per_input[:2], -5.0 - handicap)
    return Kernel.of(per_input, kernel.shared)


def smoothed(kernel: Kernel) -> Kernel:
    """A start for the smooth kernel, which Matern 5/2 imitates by long lengths and a large size."""
    start = Kernel(kernel.vector.copy(), smooth=True)
    size = max(kernel.shared[0], 0)
    start.per_input[0] += 0.4 * size
    start.shared[0] -= 0.4 * size
    return start


def prior_cost(
    kernel: Kernel, handicap: Floats, sparsity: float = SPARSITY
) -> tuple[float, Floats]:
    """The negative log prior and its gradient."""
    strength = np.logaddexp(*kernel.per_input[:2])
    excess = (strength - FREE_STRENGTH + HANDICAP_STEP * handicap) / 2
    shapes = kernel.per_input[2:] / INPUT_SPREADS
    shared = (kernel.shared - SHARED_MEANS) / SHARED_SPREADS
    cost = 2 * sparsity * np.logaddexp(0, excess).sum() + ((shapes**2).sum() + shared @ shared) / 2
    by_strength = sparsity * scipy.special.expit(excess) * np.exp(kernel.per_input[:2] - strength)
    per_input = np.vstack([by_strength, shapes / INPUT_SPREADS])
    return float(cost), Kernel.of(per_input, shared / SHARED_SPREADS).vector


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
        kernel, warped = self.kernel, self.inputs[0]
        if len(warped) <= MANY_ROWS or "matern" in vars(self):
            covariance = kernel.trend(warped, warped)
            covariance += self.matern[0]
        else:  # Only one triangle is read, and a few rows of it at a time stay in cache.
            covariance = np.zeros((len(warped), len(warped)))
            for start in range(0, len(warped), BLOCK_ROWS):
                rows, later = warped[start : start + BLOCK_ROWS], warped[start:]
                block = covariance[start : start + BLOCK_ROWS, start:]
                np.add(kernel.matern(rows, later)[0], kernel.trend(rows, later), out=block)
        diagonal = np.diag_indices_from(covariance)
        covariance[diagonal] += self.noise + JITTER * (1 + covariance[diagonal].max())
        factor, _ = scipy.linalg.lapack.dpotrf(covariance.T, lower=True, overwrite_a=True)
        return np.asarray(factor)

    @cached_property
    def weights(self) -> Floats:
        return np.asarray(scipy.linalg.lapack.dpotrs(self.cholesky, self.target[0], lower=True)[0])

    @cached_property
    def precision(self) -> Floats:
        """The lower triangle of the covariance's inverse."""
        return np.asarray(scipy.linalg.lapack.dpotri(self.cholesky, lower=True)[0])

    def precisions(self) -> Floats:
        """The diagonal of the covariance's inverse. Alone, it takes half the work."""
        if len(self.examples) <= MANY_ROWS:
            return np.diag(self.precision)
        inverse = scipy.linalg.lapack.dtrtri(self.cholesky, lower=True)[0]
        return np.asarray(np.einsum("ij,ij->j", inverse, inverse))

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
        return float(np.mean((self.weights / self.precisions()) ** 2))

    def gradient(self) -> Floats:
        kernel, (warped, by_bend), (matern, slope) = self.kernel, self.inputs, self.matern
        # Twice the derivative of the misfit by each entry of the covariance.
        pull = np.asarray(self.precision + self.precision.T, order="C")
        np.fill_diagonal(pull, np.diag(self.precision))
        pull -= np.outer(self.weights, self.weights)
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
            gradient = trial.gradient()  # first, so that the misfit shares its covariance
            return trial.misfit() + cost, (gradient + by_prior) * units.vector

        best = scipy.optimize.minimize(
            objective,
            self.kernel.vector / units.vector,
            jac=True,
            method="L-BFGS-B",
            bounds=scipy.optimize.Bounds(least.vector / units.vector, most.vector / units.vector),
            options={"maxiter": steps, "ftol": TOLERANCE, "maxcor": 20},
        )
        return at(best.x)

    def discounting_outliers(self, rounds: int = OUTLIER_ROUNDS) -> "Evidence":
        """Expectation-maximisation steps towards Student-t noise."""
        current = self
        for _ in range(rounds):
            surprise = 1 + current.noise * (current.weights**2 - current.precisions())
            inflation = (TAIL + current.inflation * surprise) / (TAIL + 1)
            current = Evidence(self.kernel, self.examples, inflation)
            # Only the noise changes.
            vars(current).update({n: v for n, v in vars(self).items() if n in ("inputs", "matern")})
        return current

    def only(self, inputs: NDArray[np.bool_]) -> "Evidence":
        return Evidence(self.kernel.only(inputs), self.examples.only(inputs), self.inflation)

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
