"""Estimates a model's error from runs that were predicted before they trained anything."""

import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from warpsweep.analysis import goal
from warpsweep.models.domain import Floats
from warpsweep.models.encoding import FRACTION
from warpsweep.models.learners.blend import BOTTLENECK
from warpsweep.models.metrics import ErrorEstimate, misses_pct
from warpsweep.models.sensitivity.curves import feasible_pairs
from warpsweep.models.surrogate import Surrogate
from warpsweep.steering.short_runs import misleads

# Columns that the rows here have besides: the run that each comes from, by its place in the plan,
# and its design as one value.
ORDER, DESIGN = "(order)", "(design)"
# Misses count while the model that made them had this share of today's runs.
RECENT_SHARE = 1 / 3
# The misses of earlier models overstate the error of the latest, which is a margin in itself.
PREQUENTIAL_STANDARD_ERRORS = 1.3
# An error is taken to fall as this power of the training runs. It usually falls faster.
SLOWEST_DECAY = 0.4
# A model's own view of its error counts as this many tests. It is taken over so many designs.
OWN_TESTS, OWN_DESIGNS = 3, 256


def calibrations(rows: pd.DataFrame, target: str) -> dict[float, tuple[float, ErrorEstimate]]:
    """By fraction: the factor from its rows to the whole runs of the same designs, and its error.

    Each pair's miss is measured with the factor of the other pairs.
    """
    is_whole = rows[FRACTION] == 1
    whole = dict(zip(rows[DESIGN][is_whole], rows[target][is_whole], strict=True))
    found = {}
    for _, short in rows[~is_whole].groupby(FRACTION):
        ratios = (short[DESIGN].map(whole) / short[target]).to_numpy(dtype=float)
        logs = np.log(ratios[np.isfinite(ratios) & (ratios > 0)])
        if len(logs) >= goal.PILOT_RUNS:
            misses = 100 * np.abs(logs - logs.mean()) * len(logs) / (len(logs) - 1)
            error = ErrorEstimate.of(misses, PREQUENTIAL_STANDARD_ERRORS)
            found[short[FRACTION].iloc[0]] = np.exp(logs.mean()), error
    return found


@dataclass(frozen=True)
class Fitted:
    predict: Callable[[pd.DataFrame], Floats]
    designs: frozenset[str]  # Those that it was fitted to.
    surrogate: Surrogate | None = None  # None for a target that is constant.

    @property
    def knows_its_error(self) -> bool:
        """The bottleneck learner's priors make its intervals worth trusting from the first runs."""
        return bool(self.surrogate and BOTTLENECK in self.surrogate.model.weights)

    def expected_miss_pct(self, designs: pd.DataFrame | None = None) -> float:
        """The mean over `designs`, or over the whole space. NaN unless it `knows_its_error`."""
        if not (self.surrogate and self.knows_its_error):
            return math.nan
        if designs is None:
            domain = self.surrogate.domain
            designs = domain.at(feasible_pairs(domain, OWN_DESIGNS)[0])
        answer = self.surrogate.predict(designs)
        deviation = np.log(answer.high / answer.predicted).mean() / self.surrogate.reach
        return float(100 * deviation * math.sqrt(2 / math.pi))


class PrequentialTest:
    """Predicts each random run of one benchmark and target before it trains anything.

    Where a model knows its error, every run is a test, of how far its misses exceed those that it
    expected. That factor holds for the whole space, wherever the runs were chosen.

    The model of the last check serves for the runs that came after it. Without one, as after a
    resume, the models that the earlier runs gave are fitted again.
    """

    def __init__(self, target: str, fit: Callable[[pd.DataFrame], Fitted | None]) -> None:
        self._target, self._fit = target, fit
        self._model: Fitted | None = None
        # By design: the prediction, the designs that were known, and the miss that was expected.
        self._predicted: dict[str, tuple[float, int, float]] = {}

    def error(
        self, latest: Fitted, rows: pd.DataFrame, fair: Collection[int]
    ) -> ErrorEstimate | None:
        """The error of the `latest` model, of all `rows`. `fair` holds the places of tests.

        With too few whole runs to tell, short runs or estimates stand in for them unless they
        mislead, and their own error is added.
        """
        target, known = self._target, rows[DESIGN].nunique()
        firsts = rows.sort_values(ORDER, kind="stable").drop_duplicates(DESIGN)
        fullest = rows.sort_values(FRACTION).drop_duplicates(DESIGN, keep="last")
        is_test = firsts[ORDER].isin(fair)
        self._predict(rows, fullest.set_index(DESIGN), list(firsts[DESIGN]), is_test.tolist())
        self._model = latest
        recent = {d: p for d, p in self._predicted.items() if p[1] >= RECENT_SHARE * known}
        tests = fullest[fullest[DESIGN].isin(recent)]
        factors, errors = {1.0: 1.0}, []
        if (tests[FRACTION] == 1).sum() < goal.FEWEST_TESTED:
            for fraction, (factor, error) in calibrations(rows, target).items():
                is_sound = error.tested >= goal.FEWEST_WHOLE and not misleads(error)
                if is_sound and fraction in {*tests[FRACTION]}:
                    factors[fraction] = factor
                    errors.append(error)
        tests = tests[tests[FRACTION].isin(factors)]
        if len(tests) < 2:
            return None
        predicted, then, expected = np.array([recent[design] for design in tests[DESIGN]]).T
        misses = misses_pct(predicted, tests[target] * tests[FRACTION].map(factors))
        if latest.knows_its_error and np.isfinite(expected).all():
            ratios = np.r_[misses / expected, np.ones(OWN_TESTS)]
            estimate = ErrorEstimate.of(ratios * latest.expected_miss_pct())
            estimate = replace(estimate, tested=len(misses))
        else:
            progress = np.minimum(then / known, 1) ** SLOWEST_DECAY
            estimate = ErrorEstimate.of(misses * progress, PREQUENTIAL_STANDARD_ERRORS)
        return estimate.plus(max(errors, key=lambda each: each.bound_pct)) if errors else estimate

    def _predict(
        self, rows: pd.DataFrame, by_design: pd.DataFrame, order: list[str], tests: Sequence[bool]
    ) -> None:
        model = self._model
        for place, design in enumerate(order):
            if not tests[place] or design in self._predicted or place < RECENT_SHARE * len(order):
                continue
            if not model or design in model.designs or place >= goal.step_after(len(model.designs)):
                model = self._fit(rows[rows[DESIGN].isin(order[:place])])
            if model:
                row = by_design.loc[[design]]
                value, expected = float(model.predict(row)[0]), model.expected_miss_pct(row)
                self._predicted[design] = value, len(model.designs), expected
