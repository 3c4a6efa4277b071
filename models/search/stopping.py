"""How large a model's error may really be, given its misses on a few random runs."""

import numpy as np
from numpy.typing import ArrayLike

from warpsweep.models.metrics import misses_pct

# A goal is looked at again and again, so one standard error or two would stop on luck.
STANDARD_ERRORS = 2.5


def error_and_bound(predicted: ArrayLike, measured: ArrayLike) -> tuple[float, float]:
    """The mean error in percent, as `mean_error_pct` has it, and what it is unlikely to exceed."""
    misses = misses_pct(np.broadcast_to(predicted, np.shape(measured)), measured)
    # Misses have a long tail, which a small sample tends to lack, so its own spread is a floor.
    spread = max(misses.std(ddof=1), misses.mean())
    bound = misses.mean() + STANDARD_ERRORS * spread / np.sqrt(len(misses))
    return float(misses.mean()), float(bound)
