"""What is believed of a kernel before any rows: above all, that most inputs do nothing."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from warpsweep.models.domain import Floats
from warpsweep.models.learners.kernel import Kernel

# An input costs nothing below this log strength, and SPARSITY nats for each unit above it.
FREE_STRENGTH = -8.0
SPARSITY = 0.6
HANDICAP_STEP = 3.0
# Normal priors: on the input bends and the noise slopes, then on Kernel.shared.
INPUT_SPREADS = np.array([[2.0], [0.5]])
SHARED_MEANS = np.array([0.0, -5.0, 0.0])
SHARED_SPREADS = np.array([1.5, 1.0, 0.15])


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
    by_strength = sparsity * expit(excess) * np.exp(kernel.per_input[:2] - strength)
    per_input = np.vstack([by_strength, shapes / INPUT_SPREADS])
    return float(cost), Kernel.of(per_input, shared / SHARED_SPREADS).vector
