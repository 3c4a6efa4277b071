"""Held-out errors: their size, their spread, where they fall, and which differences are real."""

import itertools
from typing import Any

import numpy as np
import pandas as pd
from scipy import interpolate, stats

from warpsweep.models.power.measurements import CLOCKS, Measurements

CONFIDENCE = 0.95
_BINS = (0, 2, 5, 10, 15, 20, np.inf)


def errors_pct(data: Measurements, predicted: pd.DataFrame) -> pd.DataFrame:
    """`predicted` is indexed by rows of `data`."""
    return 100 * (predicted.div(data.watts[predicted.index], axis=0) - 1).abs()


def summarise(data: Measurements, errors: "pd.Series[float]") -> dict[str, Any]:
    clocks = data.inputs[errors.index, :2]
    counts, _ = np.histogram(errors, _BINS)
    means = errors.groupby([clocks[:, 0], clocks[:, 1]]).mean()
    by_clocks = means.rename_axis(CLOCKS).reset_index(name="mae_pct")
    return {
        "mae_pct": float(errors.mean()),
        "median_pct": float(errors.median()),
        "p90_pct": float(errors.quantile(0.9)),
        "max_pct": float(errors.max()),
        "distribution": [
            {"from_pct": low, "to_pct": None if high == np.inf else high, "share_pct": share}
            for (low, high), share in zip(
                itertools.pairwise(_BINS), (100 * counts / len(errors)).tolist(), strict=True
            )
        ],
        "by_application": errors.groupby(data.application[errors.index]).mean().to_dict(),
        "by_clocks": by_clocks.assign(**dict.fromkeys(data.unstated)).to_dict("records"),
    }


def tukey_hsd(data: Measurements, errors: pd.DataFrame) -> list[dict[str, Any]]:
    """Each pair of learners, on their mean errors for each group.

    An application's rows err together, so a group is one observation. All learners see the
    same groups, which are therefore blocks. SciPy's `tukey_hsd` has no blocks.
    """
    means = errors.groupby(data.group[errors.index]).mean()
    groups, learners = means.shape
    if groups < 2 or learners < 2:
        return []
    freedom = (groups - 1) * (learners - 1)
    residuals = (means - means.mean()).sub(means.mean(axis=1) - means.mean().mean(), axis=0)
    error = max(float(np.sqrt((residuals**2).sum().sum() / freedom / groups)), 1e-12)
    # Each value of this distribution is a double integral, so it is read from a curve.
    ranges = np.r_[np.linspace(0, 8, 25), 10, 13, 18, 30, 100]
    tail = stats.studentized_range.sf(ranges, learners, freedom)
    p_value = interpolate.PchipInterpolator(ranges, tail)
    pairs = []
    for a, b in itertools.combinations(means.columns, 2):
        difference = float(means[a].mean() - means[b].mean())
        p = float(np.clip(p_value(min(abs(difference) / error, ranges[-1])), 0, 1))
        pair = {"a": a, "b": b, "difference_pct": difference, "p_value": p}
        pairs.append(pair | {"significant": p < 1 - CONFIDENCE})
    return pairs
