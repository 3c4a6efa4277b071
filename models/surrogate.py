"""A fitted model of one target, and its stored form."""

import json
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import pandas as pd
import xgboost

from warpsweep.models.domain import Domain, Floats
from warpsweep.models.encoding import Column, Encoding


@dataclass(frozen=True)
class Surrogate:
    learner: str
    rows: int
    settings: dict[str, Any]
    cv_error_pct: float | None
    encoding: Encoding
    booster: xgboost.Booster

    @property
    def domain(self) -> Domain:
        return self.encoding.domain

    def mean(self, designs: pd.DataFrame) -> Floats:
        value = self.booster.inplace_predict(self.encoding.inputs(designs)).astype(float)
        value = np.exp(value) if self.settings["log"] else value
        return np.asarray(value * self.encoding.gain(designs))

    def predict(self, designs: pd.DataFrame) -> pd.DataFrame:
        checked = self.domain.read(designs)
        predicted = self.mean(checked)
        margin = np.abs(predicted) * (self.cv_error_pct or 0) / 50
        inside = np.ones(len(checked), dtype=bool)
        for name, (low, high) in self.settings["ranges"].items():
            inside &= checked[name].between(low, high).to_numpy()
        columns = {"predicted": predicted, "low": predicted - margin, "high": predicted + margin}
        flags = {"feasible": self.domain.admits(checked), "in_range": inside}
        return pd.DataFrame({**columns, **flags}, index=designs.index)

    def to_bytes(self) -> bytes:
        head = [self.learner, self.rows, self.settings, self.cv_error_pct]
        columns = [asdict(column) for column in self.encoding.columns]
        return json.dumps([head, columns, self.booster.save_raw("json").decode()]).encode()


def load(payload: bytes, domain: Domain) -> Surrogate:
    (learner, rows, settings, error), columns, trees = json.loads(payload)
    encoding = Encoding(domain, tuple(Column(**column) for column in columns), True)
    booster = xgboost.Booster(model_file=bytearray(trees.encode()))
    return Surrogate(learner, rows, settings, error, encoding, booster)
