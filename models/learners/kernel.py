"""The Gaussian process's covariance: a trend plus a Matern term, on warped inputs."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from warpsweep.models.domain import Floats

JITTER = 1e-8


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
