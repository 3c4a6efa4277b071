"""What is asked of a design, and what models and runs say of any design."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import ndtri

from warpsweep.models.domain import Domain, Floats
from warpsweep.models.search.hazards import Estimate, success_chance
from warpsweep.models.search.region import Points, Region, keys
from warpsweep.models.selection import COVERAGE
from warpsweep.models.surrogate import Surrogate

# Takes parameters and metrics by name.
Formula = Callable[[Mapping[str, Any]], NDArray[Any]]

DRAWS = 64


@dataclass(frozen=True)
class Goal:
    name: str
    compute: Formula
    maximize: bool

    @property
    def sign(self) -> int:
        return 1 if self.maximize else -1


@dataclass(frozen=True)
class Limit:
    """`excess` is above zero where a design breaks it, and grows with the distance."""

    name: str
    excess: Formula


@dataclass(frozen=True, eq=False)
class Subject:
    """One benchmark: a model of each metric, and formulas for the values that follow from them."""

    domain: Domain
    models: Mapping[str, Surrogate]
    runs: pd.DataFrame
    failed: pd.DataFrame = field(default_factory=pd.DataFrame)
    derived: Mapping[str, Formula] = field(default_factory=dict)
    weight: float = 1.0

    @cached_property
    def chance(self) -> Estimate:
        return success_chance(self.domain, self.runs, self.failed)


class Values(dict[str, Any]):
    """A subject's parameters and metrics at some designs, each worked out when first asked for."""

    def __init__(
        self, subject: Subject, designs: pd.DataFrame, metric: Callable[[str], Floats]
    ) -> None:
        self._subject, self._designs, self._metric = subject, designs, metric

    def __missing__(self, name: str) -> Any:
        if name in self._designs.columns:
            self[name] = self._designs[name].to_numpy()
        elif name in self._subject.models:
            self[name] = self._metric(name)
        else:
            self[name] = self._subject.derived[name](self)
        return self[name]


@dataclass(frozen=True, eq=False)
class Outlook:
    """Goals and limits at some designs: as predicted, as drawn (a row a draw), or as simulated."""

    values: Sequence[Values]
    weights: Floats
    shape: tuple[int, ...]

    def each(self, formula: Formula) -> Floats:
        """A row for each subject."""
        return np.array([np.broadcast_to(formula(v), self.shape) for v in self.values], dtype=float)

    def of(self, formula: Formula) -> Floats:
        """The weighted geometric mean over the subjects."""
        each = self.each(formula)
        if len(each) == 1:
            return np.asarray(each[0])
        with np.errstate(all="ignore"):
            return np.asarray(np.exp(np.tensordot(self.weights, np.log(each), 1)))

    def excess(self, limits: Sequence[Limit]) -> Floats:
        """Zero where every limit holds for every subject."""
        total = np.zeros(self.shape)
        for limit in limits:
            worst = self.each(limit.excess).max(axis=0)
            total += np.nan_to_num(np.maximum(worst, 0), nan=1e9, posinf=1e9)
        return total


@dataclass(frozen=True, eq=False)
class Problem:
    region: Region
    subjects: Sequence[Subject]
    goals: Sequence[Goal]
    limits: Sequence[Limit] = ()
    # A goal and its least merit. Unlike a limit, this binds the mean of the subjects, not each.
    floor: tuple[Goal, float] | None = None

    def excess(self, outlook: Outlook) -> Floats:
        excess = outlook.excess(self.limits)
        if self.floor:
            goal, least = self.floor
            shortfall = (least - goal.sign * outlook.of(goal.compute)) / (abs(least) or 1)
            excess += np.nan_to_num(np.maximum(shortfall - 1e-12, 0), nan=1e9)
        return excess

    def predicted(self, points: Points) -> Outlook:
        designs = self.region.designs(points)
        return self._outlook(designs, lambda s, name: s.models[name].mean(designs))

    def drawn(self, points: Points) -> Outlook:
        """Possible outcomes, with each model's errors independent of the others'."""
        designs = self.region.designs(points)

        def draw(subject: Subject, name: str) -> Floats:
            model = subject.models[name]
            x = model.encoding.inputs(designs)
            deviation = model.model.spread(x) * model.reach / ndtri((1 + COVERAGE) / 2)
            seed = [self.subjects.index(subject), list(subject.models).index(name)]
            normal = ndtri((np.random.default_rng(seed).permutation(DRAWS) + 0.5) / DRAWS)
            return model.encoding.measured(
                designs, model.model.predict(x) + np.outer(normal, deviation)
            )

        return self._outlook(designs, draw, DRAWS)

    def simulated(self, points: Points) -> Outlook:
        """NaN where a design has not been run."""
        wanted = keys(points)
        return self._outlook(
            self.region.designs(points),
            lambda s, name: self._results[s][name].reindex(wanted).to_numpy(dtype=float),
        )

    def can_run(self, points: Points) -> NDArray[np.bool_]:
        """Whether each design is feasible, and not known to fail, for every subject."""
        designs, allowed = self.region.designs(points), ~np.isin(keys(points), self._failed)
        for subject in self.subjects:
            allowed &= subject.domain.admits(designs)
        return allowed

    def chance(self, points: Points) -> Floats:
        """That a run of each design succeeds, for the subject most at risk."""
        designs = self.region.designs(points)
        least = np.min([subject.chance(designs) for subject in self.subjects], axis=0)
        return np.where(self.is_simulated(points), 1.0, least)

    def is_simulated(self, points: Points) -> NDArray[np.bool_]:
        return np.isin(keys(points), self._complete)

    @cached_property
    def tried(self) -> Points:
        """The designs that some subject has a result for."""
        return np.concatenate([self.region.points(subject.runs) for subject in self.subjects])

    @cached_property
    def _results(self) -> dict[Subject, pd.DataFrame]:
        return {
            s: s.runs[list(s.models)].groupby(keys(self.region.locate(s.runs))).mean()
            for s in self.subjects
        }

    @cached_property
    def _complete(self) -> NDArray[np.uint64]:
        counts = pd.concat(self._results.values()).index.value_counts()
        return np.asarray(counts.index[counts == len(self.subjects)], dtype=np.uint64)

    @cached_property
    def _failed(self) -> NDArray[np.uint64]:
        return np.concatenate([keys(self.region.points(s.failed)) for s in self.subjects])

    def _outlook(
        self, designs: pd.DataFrame, metric: Callable[[Subject, str], Floats], *draws: int
    ) -> Outlook:
        values = [Values(s, designs, partial(metric, s)) for s in self.subjects]
        weights = np.array([subject.weight for subject in self.subjects])
        return Outlook(values, weights / weights.sum(), (*draws, len(designs)))
