"""The predicted target along one or two parameters, averaged over the others."""

from itertools import product

import numpy as np
import pandas as pd

from warpsweep.models.errors import ModelInputError
from warpsweep.models.sensitivity.sampling import feasible_pairs
from warpsweep.models.surrogate import Surrogate

BACKGROUND_DESIGNS = 128


def effect_curve(surrogate: Surrogate, parameter: str, *, seed: int = 0) -> pd.DataFrame:
    """Columns `value, predicted, low, high`, one row per level.

    `low` and `high` are the 5th and 95th percentiles over the other parameters' settings.
    A level at which no design is feasible has NaN.
    """
    return _averaged(surrogate, {"value": parameter}, seed)


def response_surface(surrogate: Surrogate, a: str, b: str, *, seed: int = 0) -> pd.DataFrame:
    """Columns `a, b, predicted, low, high`, one row per pair of levels, as `effect_curve`."""
    if a == b:
        raise ModelInputError(f"a surface needs two parameters, not {a!r} twice; name another")
    return _averaged(surrogate, {"a": a, "b": b}, seed)


def _averaged(surrogate: Surrogate, axes: dict[str, str], seed: int) -> pd.DataFrame:
    domain = surrogate.domain
    levels = [domain.factor(name).grid() for name in axes.values()]
    cells = pd.DataFrame(product(*levels), columns=list(axes))
    background = domain.at(feasible_pairs(domain, BACKGROUND_DESIGNS, seed)[0])
    cell, row = np.indices((len(cells), len(background))).reshape(2, -1)
    designs = background.iloc[row].reset_index(drop=True)
    for axis, name in axes.items():
        designs[name] = cells[axis].to_numpy()[cell]
    feasible = domain.admits(designs)
    by_cell = pd.Series(surrogate.mean(designs[feasible])).groupby(cell[feasible])
    return cells.assign(
        predicted=by_cell.mean(), low=by_cell.quantile(0.05), high=by_cell.quantile(0.95)
    )
