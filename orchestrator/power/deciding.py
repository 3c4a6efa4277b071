"""Power at every clock pair, the fastest clocks under a cap, and the clocks of least energy."""

import itertools
from collections.abc import Sequence

import numpy as np
import pandas as pd

from warpsweep.errors import InputError
from warpsweep.models.domain import Floats
from warpsweep.models.power.capping import fastest_first, first_under
from warpsweep.models.power.measurements import CLOCKS, Measurements
from warpsweep.models.power.physical import PhysicalModel
from warpsweep.power.applications import Application, applications
from warpsweep.power.columns import Columns
from warpsweep.power.sources import measurements, read_source

INTERVAL = (0.05, 0.95)
CLOCK_REACH = 1.5  # how far beyond the measured clocks a prediction may go, as a factor
COUNTER_SLACK = 1.25


class Advisor:
    def __init__(self, data: Measurements) -> None:
        data.require_groups()
        self._data, self._model = data, PhysicalModel(data)
        self._low, self._high = data.inputs.min(axis=0), data.inputs.max(axis=0)

    def clock_pairs(self, core: Sequence[float] = (), memory: Sequence[float] = ()) -> Floats:
        """By default those measured; a clock that is not given takes all its measured values."""
        measured = self._data.clock_pairs()
        if not core and not memory:
            return measured
        values = (given or np.unique(measured[:, k]) for k, given in enumerate((core, memory)))
        return np.array(list(itertools.product(*values)), dtype=float)

    def predict(self, application: Application, clocks: Floats) -> pd.DataFrame:
        self._require_reach(clocks)
        inputs = application.at(clocks)
        low, high = (self._model.quantile(inputs, level) for level in INTERVAL)
        return pd.DataFrame(
            {
                "application": application.name,
                **dict(zip(CLOCKS, clocks.T, strict=True)),
                "predicted": self._model.predict(inputs),
                "low": low,
                "high": high,
                "extrapolated": self._beyond_training(inputs),
            }
        )

    def cap(
        self, application: Application, watts: float, confidence: float, clocks: Floats | None
    ) -> dict[str, object]:
        """Where no clocks are sure enough, those of least power, with `fits` false."""
        by_time = clocks is None and len(application.times) > 0
        if clocks is None:
            clocks = application.timed_clocks() if by_time else self.clock_pairs()
        table, inputs = self.predict(application, clocks), application.at(clocks)
        speed = 1 / application.times.to_numpy() if by_time else self._model.pace(inputs)
        bounds, order = self._model.quantile(inputs, confidence), fastest_first(clocks, speed)
        first = first_under(bounds[order], watts)
        chosen = int(bounds.argmin() if first is None else order[first])
        row = table.iloc[chosen]
        return {
            **{name: row[name] for name in ("application", *CLOCKS)},
            "fits": first is not None,
            "predicted_w": row["predicted"],
            "bound_w": bounds[chosen],
            "speed_pct": 100 * speed[chosen] / speed.max(),
            "speed_from": "times" if by_time else "model",
            "extrapolated": row["extrapolated"],
        }

    def timed(self, application: Application) -> pd.DataFrame:
        """Its known times, with the power predicted for each."""
        if application.times.empty:
            raise InputError(
                f"{application.name} is not timed at two clock pairs or more, and energy needs "
                "times; add rows with core_mhz, mem_mhz and time_s"
            )
        table = self.predict(application, application.timed_clocks())
        return table.assign(power_w=table["predicted"], time_s=application.times.to_numpy())

    def _require_reach(self, clocks: Floats) -> None:
        for name, asked, low, high in zip(CLOCKS, clocks.T, self._low, self._high, strict=False):
            reach = CLOCK_REACH if high > low else 1.02
            for value in asked[~((asked >= low / reach) & (asked <= high * reach))]:
                span = f"from {low:g} to {high:g}" if high > low else f"only at {low:g}"
                raise InputError(f"{name} was measured {span}, too far from {value:g}; go nearer")

    def _beyond_training(self, inputs: Floats) -> list[str]:
        beyond = inputs > self._high + (COUNTER_SLACK - 1) * (self._high - self._low)
        beyond[:, :2] = (inputs[:, :2] < self._low[:2]) | (inputs[:, :2] > self._high[:2])
        names = np.array([*CLOCKS, *self._data.counters])
        return [" ".join(names[row]) for row in beyond]


def prepare(
    training: str, wanted: str, columns: Columns, by_kernel: bool, db: str
) -> tuple[Advisor, list[Application]]:
    data = measurements(read_source(training, columns, db))
    if not data.counters:
        raise InputError(f"{training} has no counters to predict from; add utilisation columns")
    table = read_source(wanted, Columns(counters=data.counters), db)
    return Advisor(data), applications(table, by_kernel)
