"""What a campaign's models say. The report, the dashboard and the command line all draw this."""

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any, Literal, NotRequired, Self, TypedDict

import numpy as np
import pandas as pd
from sqlalchemy import Connection

from warpsweep.common.text import listed
from warpsweep.results.campaign import facts_of
from warpsweep.sql import model_versions
from warpsweep.sql.campaigns import StoredCampaign
from warpsweep.sql.model_versions import ModelVersion
from warpsweep.workers.metrics import TOTAL_POWER, resting_on

MENTIONED_PERCENT = 1.0
NOTICEABLE_SWING_PCT = 5
# An error within this factor of the noise is mostly noise.
AT_NOISE = 1.25
POOR_FIT = 0.5  # R²
# Short runs mislead if they have less of the blend than this, or depart further from whole ones.
LEAST_SHORT_WEIGHT, MISLEADING_PCT = 0.25, 5.0

Method = Literal["total", "qig", "friedman", "starchart", "plackett-burman"]
Scale = Literal["raw", "log"]
Records = list[dict[str, Any]]


class Importance(TypedDict):
    """A parameter's share in percent, with a 90% interval where the method gives one."""

    parameter: str
    percent: float
    low: NotRequired[float]
    high: NotRequired[float]


class Interaction(TypedDict):
    """A pair's share of all interaction in percent, and what the method adds."""

    a: str
    b: str
    share: float
    low: NotRequired[float]
    high: NotRequired[float]
    variance_pct: NotRequired[float | None]
    notable: NotRequired[bool]
    dominant: NotRequired[bool]


class Change(TypedDict):
    """What one setting did to the target, with a 95% interval if its runs were replicated."""

    parameter: str
    setting: str
    change_pct: float
    low: float | None
    high: float | None


@dataclass(frozen=True)
class Ranking:
    """Both lists are strongest first. A field is None where the method has no such thing."""

    importance: list[Importance]
    interactions: list[Interaction]
    no_effect: Sequence[str] | None = None
    not_varied: Sequence[str] = ()
    too_few_rows: bool | None = None
    # Groups of parameters that move together in the runs.
    confounded: Sequence[Sequence[str]] = ()
    # Groups that a constraint lets move only together. Each is ranked as one, named "a & b".
    tied: Sequence[Sequence[str]] | None = None
    version: int | None = None
    learner: str | None = None
    training_rows: int | None = None
    error_pct: float | None = None
    error_from: str | None = None
    # The benchmarks of an average or of a group model.
    benchmarks: Sequence[str] | None = None
    changes: Sequence[Change] | None = None  # those that a one-at-a-time study measured
    method: Method | Literal["one-at-a-time"] = "total"
    scale: Scale = "raw"
    source: str | None = None

    @property
    def percents(self) -> dict[str, float]:
        return {row["parameter"]: float(row["percent"]) for row in self.importance}

    @property
    def leading(self) -> list[Importance]:
        return [row for row in self.importance if row["percent"] >= MENTIONED_PERCENT]

    @property
    def notable_interactions(self) -> list[Interaction]:
        return [row for row in self.interactions if row.get("notable", True)]

    def members(self, name: str) -> Sequence[str]:
        """The parameters behind a name in the rankings. Curves run along the first."""
        return next((group for group in self.tied or () if " & ".join(group) == name), [name])

    @property
    def confounding(self) -> str | None:
        """A warning of the groups that move together and are not ranked as one."""
        tied = [set(group) for group in self.tied or ()]
        groups = [group for group in self.confounded if not any({*group} <= t for t in tied)]
        named = "; ".join(dict.fromkeys(", ".join(group) for group in groups))
        text = f"some parameters move together in the runs ({named})"
        return f"{text}, so their effects cannot be told apart" if groups else None

    @property
    def cautions(self) -> list[str]:
        """The reasons not to take it at its word."""
        few = self.too_few_rows and "there are too few runs to rank with confidence; collect more"
        return [text for text in (few, self.confounding) if text]

    def to_json(self) -> dict[str, Any]:
        spans = {r["parameter"]: [r["low"], r["high"]] for r in self.importance if "low" in r}
        found = {each.name: getattr(self, each.name) for each in fields(Ranking)}
        found |= {"importance": self.percents, "intervals": spans or None}
        return {name: value for name, value in found.items() if value is not None}


@dataclass(frozen=True, kw_only=True)
class Finding(Ranking):
    """A version of a model, with what was stored beside it. No model is loaded for this."""

    model: ModelVersion
    # By parameter, strongest first: `value, predicted, low, high` at each level. `predicted` is the
    # mean over the other parameters' settings, and `low` to `high` spans 90% of those. All three
    # are None at a level where no design is feasible.
    curves: Mapping[str, Records]
    # The strongest pairs: names `a` and `b`, and `cells` of `a, b, predicted, low, high`.
    surfaces: Records
    # `measured, predicted, low, high` of holdout runs, or else out of fold (`error_from`).
    checks: Records
    learning_curve: Records  # `rows, error_pct`, ending with this model's own
    swings_pct: Mapping[str, float] = field(default_factory=dict)  # of the minor parameters
    successes: float = math.inf  # the training runs that had ended when it was fitted
    short_runs: Mapping[str, Any] | None = None
    noise_pct: float | None = None  # the mean miss of one run against its replicates

    @classmethod
    def of(cls, model: ModelVersion, ranks: Iterable[model_versions.Rank] = ()) -> Self:
        stored, importance, pairs = model.findings, list[Importance](), list[Interaction]()
        sizes = iter(stored.get("pair_variance_pct", ()))
        for name, other, percent, low, high in ranks:
            if other is None:
                importance.append(Importance(parameter=name, percent=percent, low=low, high=high))
            else:
                row = Interaction(a=name, b=other, share=percent, low=low, high=high)
                notable = [name, other] in stored["notable_pairs"]
                pairs.append({**row, "variance_pct": next(sizes, None), "notable": notable})
        known = {"tied": [], **stored, **vars(model)}
        own = {each.name: known[each.name] for each in fields(cls) if each.name in known}
        return cls(importance, pairs, model=model, **own)

    @classmethod
    def read(cls, connection: Connection, model: ModelVersion) -> Self:
        return cls.of(model, model_versions.rankings(connection, model.id))

    @property
    def tested_on(self) -> str:
        is_held_out = self.error_from == "holdout"
        return f"{self.model.holdout_rows:,} holdout runs" if is_held_out else str(self.error_from)

    @property
    def error(self) -> str:
        return "unknown" if self.error_pct is None else f"{self.error_pct:.1f}% ({self.tested_on})"

    @property
    def r_squared(self) -> float | None:
        """A small error means little if the target hardly varies."""
        runs = np.array([(c["measured"], c["predicted"]) for c in self.checks], dtype=float)
        if not len(runs) or not np.ptp(runs[:, 0]):
            return None
        return float(1 - np.nanmean(np.diff(runs) ** 2) / runs[:, 0].var())

    @property
    def cautions(self) -> list[str]:
        is_poor = self.r_squared is not None and self.r_squared < POOR_FIT
        poor = is_poor and "do not rely on the model, which explains under half of the variation"
        is_noise = self.noise_pct and (self.error_pct or 0) < AT_NOISE * self.noise_pct
        limit = is_noise and (
            f"the model's error has reached the {self.noise_pct:.2g}% by which replicates of one "
            "design differ, so more designs will hardly lower it"
        )
        more = (poor, limit, self.short_runs_note(only_if_misleading=True))
        return [*super().cautions, *(text for text in more if text)]

    def short_runs_note(self, *, only_if_misleading: bool = False) -> str | None:
        """What the model made of short runs, if it had any."""
        short, model = self.short_runs, self.model
        # Estimates of power enter a model as short runs do, but are none.
        if not short or model.target in resting_on("power_w") | resting_on(TOTAL_POWER):
            return None
        text = f"the model of {model.target} also had {short['count']} short runs"
        text += " (a whole run's first launches count as one)"
        if (apart := short["departure_pct"]) is not None:
            text += f", which differ from whole ones by about {apart:.1f}% beyond their mean ratio"
        if short["weight"] < LEAST_SHORT_WEIGHT:
            return f"{text}. They mislead, so it hardly uses them; collect whole runs"
        if (apart or 0) > MISLEADING_PCT:
            return f"{text}. They mislead, so more whole runs will help most"
        return None if only_if_misleading else text


def cautions(rankings: Iterable[tuple[str, Ranking]]) -> list[str]:
    """Give each caution once, after the benchmarks that it concerns."""
    concerned: dict[str, dict[str, None]] = {}
    for benchmark, ranking in rankings:
        for text in ranking.cautions:
            concerned.setdefault(text, {})[benchmark] = None
    return [f"{listed(names, 4)}: {text}" for text, names in concerned.items()]


@dataclass
class Pair:
    names: tuple[str, ...]
    share: float = 0.0  # the mean over the benchmarks
    most_variance_pct: float = 0.0  # its part of the target's variance, where that is greatest
    notable_in: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Findings:
    """What the models of one target say, over their benchmarks."""

    target: str
    source: str
    each: Sequence[Finding]
    power_caveat: str | None = None
    sample_caveat: str | None = None

    @property
    def benchmarks(self) -> list[str]:
        return [finding.model.benchmark for finding in self.each]

    @cached_property
    def mean(self) -> pd.DataFrame:
        """`percent, low, high` by parameter, strongest first. Models' errors are independent."""
        rows = pd.DataFrame([row for finding in self.each for row in finding.importance])
        rows = rows.assign(low=(rows.percent - rows.low) ** 2, high=(rows.high - rows.percent) ** 2)
        sums = rows.groupby("parameter", sort=False)[["percent", "low", "high"]].sum()
        mean, below, above = (
            total / len(self.each) for total in (sums.percent, sums.low**0.5, sums.high**0.5)
        )
        table = pd.DataFrame({"percent": mean, "low": mean - below, "high": mean + above})
        return table.sort_values("percent", ascending=False, kind="stable")

    @cached_property
    def pairs(self) -> list[Pair]:
        """Strongest first."""
        known: dict[frozenset[str], Pair] = {}
        for finding in self.each:
            for row in finding.interactions:
                names = row["a"], row["b"]
                pair = known.setdefault(frozenset(names), Pair(names))
                pair.share += row["share"] / len(self.each)
                pair.most_variance_pct = max(pair.most_variance_pct, row["variance_pct"] or 0)
                pair.notable_in += [finding.model.benchmark] * row["notable"]
        return sorted(known.values(), key=lambda pair: -pair.share)

    @property
    def leading(self) -> set[str]:
        return {row["parameter"] for finding in self.each for row in finding.leading}

    @property
    def swamped(self) -> dict[str, tuple[float, str]]:
        """The parameters of little importance that have a clear relative effect, and where."""
        swings = sorted(
            (percent, finding.model.benchmark, name)
            for finding in self.each
            for name, percent in finding.swings_pct.items()
            if percent >= max(NOTICEABLE_SWING_PCT, finding.error_pct or 0)
        )
        leading = self.leading
        return {name: (percent, where) for percent, where, name in swings if name not in leading}

    @property
    def unvaried(self) -> list[str]:
        """The parameters that never varied in some benchmark's runs, whose effect is unknown."""
        return list(dict.fromkeys(name for finding in self.each for name in finding.not_varied))

    @property
    def negligible(self) -> list[str]:
        """The parameters that were varied, and matter in no benchmark."""
        others = {*self.leading, *self.swamped, *self.unvaried}
        return [name for name in self.mean.index if name not in others]

    @property
    def cautions(self) -> list[str]:
        own = cautions(zip(self.benchmarks, self.each, strict=True))
        return [*own, *filter(None, [self.sample_caveat])]


def findings(
    connection: Connection, stored: StoredCampaign, benchmarks: Collection[str] = ()
) -> dict[str, Findings]:
    """By target, the campaign's own first: what the models in use say."""
    facts, current = facts_of(stored), model_versions.history(connection, stored.id, in_use=True)
    by_target: dict[str, list[Finding]] = {target: [] for target in facts.targets}
    for model in (model for model in current if not benchmarks or model.benchmark in benchmarks):
        by_target.setdefault(model.target, []).append(Finding.read(connection, model))
    sampled = facts.sample_caveat(benchmarks or facts.sampled)
    return {
        target: Findings(target, stored.source, each, facts.power_caveat([target]), sampled)
        for target, each in by_target.items()
        if each
    }


def pareto_front(rows: pd.DataFrame, x: str, y: str, maximize: Collection[str]) -> pd.DataFrame:
    """Keep the rows that no other beats on both columns, the best in `x` first."""
    costs = [rows[name].to_numpy(dtype=float) * (-1 if name in maximize else 1) for name in (y, x)]
    order = np.lexsort(costs)
    least = np.fmin.accumulate([math.inf, *costs[0][order]])
    return rows.take(order[costs[0][order] < least[:-1]])
