"""The fastest clocks under a power cap, and how often that choice fails on unseen applications."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from warpsweep.models.domain import Floats
from warpsweep.models.power.measurements import Measurements
from warpsweep.models.power.physical import PhysicalModel

CAPS_TRIED = 25


def fastest_first(clocks: Floats, speed: Floats) -> NDArray[np.intp]:
    return np.lexsort((-clocks[:, 1], -clocks[:, 0], -speed))


def first_under(watts: Floats, cap: float) -> int | None:
    fits = watts <= cap
    return int(fits.argmax()) if fits.any() else None


def check_caps(data: Measurements, confidence: float) -> dict[str, Any]:
    """Cap each held-out application at levels spread evenly over the measured range of power.

    A case is a cap that the application can meet, but breaks at some clocks. What is given up
    is counted against the fastest clocks that really stay under that cap.
    """
    data.require_groups()
    caps = np.linspace(data.watts.min(), data.watts.max(), CAPS_TRIED + 2)[1:-1]
    cases = []
    for group in data.groups():
        model = PhysicalModel(data[data.group != group])
        for name in np.unique(data.application[data.group == group]):
            own = data[data.application == name]
            order = fastest_first(own.inputs, pace := model.pace(own.inputs))
            inputs, watts = own.inputs[order], own.watts[order]
            speeds = np.c_[inputs[:, :2], pace[order]]
            bounds = model.quantile(inputs, confidence)
            for cap in caps[(caps >= watts.min()) & (caps < watts.max())]:
                if (chosen := first_under(bounds, cap)) is None:
                    cases.append([np.nan] * 4)
                else:
                    lost = 1 - speeds[chosen] / speeds[first_under(watts, cap)]
                    cases.append([watts[chosen] / cap - 1, *lost])
    table = 100 * pd.DataFrame(cases, columns=["over", "core", "mem", "speed"], dtype=float)
    kept = table.dropna()
    figures = {
        "declined_pct": 100 * table["over"].isna().mean(),
        "broken_pct": 100 * (kept["over"] > 0).mean(),
        "worst_excess_pct": kept["over"].clip(lower=0).max(),
        **{f"{name}_given_up_pct": kept[name].mean() for name in ("core", "mem", "speed")},
    }
    known = {name: None if np.isnan(value) else float(value) for name, value in figures.items()}
    return {"confidence": confidence, "cases": len(table), **known}
