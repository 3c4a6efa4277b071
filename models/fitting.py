"""Fits a surrogate to a table of runs."""

from dataclasses import replace

import numpy as np
import pandas as pd
import xgboost

from warpsweep.models.domain import Domain
from warpsweep.models.encoding import Encoding
from warpsweep.models.errors import ModelInputError
from warpsweep.models.metrics import mean_error_pct
from warpsweep.models.surrogate import Surrogate

LEARNERS = ("auto", "xgboost")
FEWEST_ROWS = 5


def fit(
    rows: pd.DataFrame,
    target: str,
    domain: Domain,
    *,
    learner: str = "auto",
    seed: int = 0,
    previous: Surrogate | None = None,
) -> Surrogate:
    if len(rows) < FEWEST_ROWS:
        raise ModelInputError(f"{len(rows)} rows are too few; collect {FEWEST_ROWS} or more")
    designs, y = domain.read(rows), rows[target].to_numpy(dtype=float)
    encoding = Encoding.learn(designs, domain, structured=True)
    x, log = encoding.inputs(designs), bool((y > 0).all())
    z = np.log(y / encoding.gain(designs)) if log else y / encoding.gain(designs)
    numeric = [f.name for f in domain.factors if not f.categorical]
    settings = {"log": log, "ranges": {n: [designs[n].min(), designs[n].max()] for n in numeric}}

    def on(count: int) -> Surrogate:
        data = xgboost.DMatrix(x[:count], z[:count])
        booster = xgboost.train({"eta": 0.1, "max_depth": 3, "nthread": 1, "seed": seed}, data, 100)
        return Surrogate("xgboost", count, settings, None, encoding, booster)

    cut = len(y) * 4 // 5
    return replace(on(len(y)), cv_error_pct=mean_error_pct(on(cut).mean(designs[cut:]), y[cut:]))
