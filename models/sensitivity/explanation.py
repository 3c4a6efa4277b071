"""Total effects of parameters and of pairs."""

from dataclasses import dataclass
from itertools import combinations
from typing import Literal

import numpy as np
import pandas as pd

from warpsweep.models.domain import Floats
from warpsweep.models.sensitivity.sampling import feasible_moves, feasible_pairs
from warpsweep.models.surrogate import Surrogate


@dataclass(frozen=True)
class Explanation:
    importance: pd.DataFrame  # parameter, percent, low, high
    interactions: pd.DataFrame  # a, b, share, low, high, variance_pct
    no_effect: tuple[str, ...]
    too_few_rows: bool


def explain(
    surrogate: Surrogate, *, scale: Literal["raw", "log"] = "raw", seed: int = 0
) -> Explanation:
    domain = surrogate.domain
    base, other = feasible_pairs(domain, 256, seed)
    moves = feasible_moves(domain, base, other, seed)

    def moved(*columns: int) -> Floats:
        points = base.copy()
        points[:, columns] = moves[:, columns]
        values = surrogate.mean(domain.at(points))
        return np.log(values) if scale == "log" else values

    names, origin = domain.names, moved()
    singles = [moved(i) for i in range(len(names))]
    pairs = list(combinations(range(len(names)), 2))
    total = np.array([np.mean((single - origin) ** 2) for single in singles])
    joint = np.array(
        [np.mean((moved(i, j) - singles[i] - singles[j] + origin) ** 2) / 4 for i, j in pairs]
    )
    percent, share = 100 * total / (total.sum() or 1), 100 * joint / (joint.sum() or 1)
    importance = pd.DataFrame(
        {"parameter": names, "percent": percent, "low": percent, "high": percent}
    )
    interactions = pd.DataFrame(
        [(names[i], names[j]) for i, j in pairs], columns=["a", "b"]
    ).assign(share=share, low=share, high=share, variance_pct=100 * joint / (origin.var() or 1))
    return Explanation(
        importance.sort_values("percent", ascending=False, ignore_index=True),
        interactions.sort_values("share", ascending=False, ignore_index=True),
        tuple(name for name, value in zip(names, percent, strict=True) if value < 0.005),
        surrogate.rows < 2 * len(names),
    )
