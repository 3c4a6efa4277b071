"""How far predictions are from measurements, and one ranking from another."""

import numpy as np
from numpy.typing import ArrayLike

from warpsweep.models.errors import ModelInputError


def mean_error_pct(predicted: ArrayLike, measured: ArrayLike) -> float:
    """The mean of |predicted - measured| / |measured|, in percent.

    A measured zero has no relative error, so its miss is taken against the mean magnitude.
    """
    guess, truth = np.asarray(predicted, dtype=float), np.asarray(measured, dtype=float)
    if guess.shape != truth.shape or truth.size == 0:
        raise ModelInputError(
            f"cannot compare {guess.size} predictions with {truth.size} measurements; "
            "give one or more of each, in pairs"
        )
    size = np.abs(truth)
    return float(100 * np.mean(np.abs(guess - truth) / np.where(size > 0, size, size.mean() or 1)))
