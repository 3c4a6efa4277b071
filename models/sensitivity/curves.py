"""The predicted target along one or two parameters, averaged over the others."""

from itertools import product

import numpy as np
import pandas as pd

from warpsweep.models.errors import ModelInputError
from warpsweep.models.sensitivity.sampling import feasible_pairs
from warpsweep.models.surrogate import Surrogate

BACKGROUND_DESIGNS = 128
MOST_CURVE_STEPS = 24
MOST_SURFACE_STEPS = 12


def effect_curve(surrogate: Surrogate, parameter: str, *, seed: int = 0) -> pd.DataFrame:
    """Columns `value, predicted, low, high`, one row per level, or per step over many levels.

    `low` and `high` are the 5th and 95th percentiles over the other parameters' settings.
    A level at which no design is feasible has NaN.
    """
    return Background(surrogate, seed).curve(parameter)


def response_surface(surrogate: Surrogate, a: str, b: str, *, seed: int = 0) -> pd.DataFrame:
    """Columns `a, b, predicted, low, high`, one row per pair of levels, as `effect_curve`."""
    return Background(surrogate, seed).surface(a, b)


class Background:
    """One sample of the feasible space, over which any number of curves are averaged."""

    def __init__(self, surrogate: Surrogate, seed: int = 0) -> None:
        self._surrogate, domain = surrogate, surrogate.explored
        designs = domain.at(feasible_pairs(domain, BACKGROUND_DESIGNS, seed)[0])
        self._columns = {name: designs[name].to_numpy() for name in domain.names}
        self._size = len(designs)

    def curve(self, parameter: str) -> pd.DataFrame:
        return self._averaged({"value": parameter}, MOST_CURVE_STEPS)

    def surface(self, a: str, b: str) -> pd.DataFrame:
        if a == b:
            raise ModelInputError(f"a surface needs two parameters, not {a!r} twice; name another")
        return self._averaged({"a": a, "b": b}, MOST_SURFACE_STEPS)

    def _averaged(self, axes: dict[str, str], most: int) -> pd.DataFrame:
        domain = self._surrogate.explored
        levels = [domain.factor(name).steps(most) for name in axes.values()]
        if len(axes) > 1:  # categories are not thinned, and two long lists would multiply
            levels = [each[:MOST_CURVE_STEPS] for each in levels]
        cells = pd.DataFrame(product(*levels), columns=list(axes))
        cell, row = np.indices((len(cells), self._size)).reshape(2, -1)
        designs = pd.DataFrame(
            {name: values[row] for name, values in self._columns.items()}
            | {name: cells[axis].to_numpy()[cell] for axis, name in axes.items()}
        )
        feasible = domain.admits(designs)
        predicted = self._surrogate.mean(designs[feasible])
        summary = np.full((len(cells), 3), np.nan)
        for each in np.unique(cell[feasible]):
            values = predicted[cell[feasible] == each]
            summary[each] = values.mean(), *np.quantile(values, [0.05, 0.95])
        return cells.assign(predicted=summary[:, 0], low=summary[:, 1], high=summary[:, 2])
