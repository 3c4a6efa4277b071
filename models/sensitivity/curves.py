"""The predicted target along one or two parameters, averaged over the others."""

from itertools import product

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from warpsweep.models.errors import ModelInputError
from warpsweep.models.sensitivity.sampling import feasible_pairs
from warpsweep.models.surrogate import Surrogate

BACKGROUND_DESIGNS = 128
MOST_CURVE_STEPS = 24
MOST_SURFACE_STEPS = 12


class Background:
    """One sample of the feasible space, over which any number of curves are averaged."""

    def __init__(self, surrogate: Surrogate, seed: int = 0) -> None:
        self._surrogate, domain = surrogate, surrogate.explored
        designs = domain.at(feasible_pairs(domain, BACKGROUND_DESIGNS, seed)[0])
        self._columns = {name: designs[name].to_numpy() for name in domain.names}
        self._size = len(designs)

    def curve(self, parameter: str) -> pd.DataFrame:
        """Columns `value, predicted, low, high`, one row per level, or per step over many levels.

        `low` and `high` are the 5th and 95th percentiles over the other parameters' settings.
        A level at which no design is feasible has NaN.
        """
        return self._averaged({"value": parameter}, MOST_CURVE_STEPS)

    def surface(self, a: str, b: str) -> pd.DataFrame:
        """Columns `a, b, predicted, low, high`, one row per pair of levels, as `curve`."""
        if a == b:
            raise ModelInputError(f"a surface needs two parameters, not {a!r} twice; name another")
        return self._averaged({"a": a, "b": b}, MOST_SURFACE_STEPS)

    def swing_pct(self, parameter: str) -> float:
        """How far a typical design's greatest value along `parameter` lies above its least."""
        rows = pd.DataFrame(self._predicted({"value": parameter}, MOST_CURVE_STEPS)[1])
        ratios = (rows.max() / rows.min())[(rows.min() > 0) & (rows.count() > 1)]
        return 100 * (float(ratios.median()) - 1) if len(ratios) else 0.0

    def _averaged(self, axes: dict[str, str], most: int) -> pd.DataFrame:
        cells, predicted = self._predicted(axes, most)
        summary = np.full((len(cells), 3), np.nan)
        for cell, row in enumerate(predicted):
            if len(values := row[~np.isnan(row)]):
                summary[cell] = values.mean(), *np.quantile(values, [0.05, 0.95])
        return cells.assign(predicted=summary[:, 0], low=summary[:, 1], high=summary[:, 2])

    def _predicted(
        self, axes: dict[str, str], most: int
    ) -> tuple[pd.DataFrame, NDArray[np.float64]]:
        """The cells, and a row for each with a value for each design; NaN where infeasible."""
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
        predicted = np.full(len(designs), np.nan)
        predicted[feasible] = self._surrogate.mean(designs[feasible])
        return cells, predicted.reshape(len(cells), self._size)
