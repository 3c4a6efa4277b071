"""A fitted model of one target."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from warpsweep.models.domain import Domain, Floats
from warpsweep.models.encoding import Encoding
from warpsweep.models.learners.blend import Blend


@dataclass(frozen=True, eq=False, repr=False)
class Surrogate:
    """Made by `fit` or `load`."""

    target: str
    rows: int
    settings: dict[str, Any]
    cv_error_pct: float | None
    # Each parameter's categories in the training rows, or its least and greatest value.
    sampled: dict[str, list[Any]]
    # Half the 90% interval, in the model's spreads.
    reach: float
    encoding: Encoding
    model: Blend
    # The same model fitted without one fold each; their disagreement is its uncertainty.
    replicas: tuple[Blend, ...]

    @property
    def learner(self) -> str:
        """The learner's name, or `gp+xgboost` for a blend."""
        return "+".join(self.model.weights)

    @property
    def domain(self) -> Domain:
        return self.encoding.domain

    def __repr__(self) -> str:
        return f"<Surrogate of {self.target}: {self.learner} on {self.rows} rows>"

    def mean(self, designs: pd.DataFrame) -> Floats:
        """Predictions alone, for searches: unchecked, and faster than `predict`."""
        return self.encoding.measured(designs, self.model.predict(self.encoding.inputs(designs)))

    def predict(self, designs: pd.DataFrame) -> pd.DataFrame:
        """`predicted`, its 90% interval `low` to `high`, `feasible` and `in_range`, row by row."""
        checked = self.domain.read(designs)
        x = self.encoding.inputs(checked)
        centre, margin = self.model.predict(x), self.reach * self.model.spread(x)
        in_range = np.ones(len(checked), dtype=bool)
        for factor in self.domain.factors:
            column, seen = checked[factor.name], self.sampled[factor.name]
            in_range &= (
                column.isin(seen) if factor.categorical else column.between(*seen)
            ).to_numpy()
        answer = {
            "predicted": self.encoding.measured(checked, centre),
            "low": self.encoding.measured(checked, centre - margin),
            "high": self.encoding.measured(checked, centre + margin),
            "feasible": self.domain.admits(checked),
            "in_range": in_range,
        }
        return pd.DataFrame(answer, index=designs.index)

    def to_bytes(self) -> bytes:
        """What `load` reads."""
        from warpsweep.models.storage import dump  # storage imports this module

        return dump(self)
