"""Two campaigns, designs or runs as a suite, in which runs that differ in nothing else pair up."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import pandas as pd
from sqlalchemy import Connection

from warpsweep.campaign.facts import Facts
from warpsweep.campaign.space.space import CONFIG
from warpsweep.common.errors import InputError
from warpsweep.common.text import cell, some
from warpsweep.results.campaign import facts_of
from warpsweep.results.comparison.suite import (
    BENCHMARK,
    LABEL,
    Suite,
    metrics_in,
    successes,
    suite_runs,
    usual_config,
)
from warpsweep.results.filters import read_settings
from warpsweep.results.queries import Columns
from warpsweep.sql import campaigns, results
from warpsweep.sql.campaigns import Source, StoredCampaign
from warpsweep.sql.database import Database
from warpsweep.sql.results import Condition
from warpsweep.sql.schema import METRIC_COLUMNS
from warpsweep.tables.cells import scale, scaled
from warpsweep.workers.metrics import AREA, TOTAL_POWER


@dataclass(frozen=True)
class Side:
    text: str
    stored: StoredCampaign
    facts: Facts
    columns: Columns
    settings: dict[str, Any]

    @property
    def priced(self) -> list[str]:
        """Return its area and, where it has power, its total power."""
        has_power = {"power_w", TOTAL_POWER} & {*self.facts.targets}
        return [AREA, *[TOTAL_POWER] * bool(has_power)] if self.facts.pricing else []

    @property
    def free(self) -> list[str]:
        """Return the parameters that still vary among its runs."""
        values, held = self.columns.values, {*self.settings, *self.inactive}
        return [name for name in values if len(values[name]) > 1 and name not in held]

    @property
    def inactive(self) -> list[str]:
        """Return the conditional parameters that apply to none of its runs."""
        return [name for name, used in self.facts.space.active(self.settings).items() if not used]

    @property
    def usual(self) -> dict[str, Any]:
        config = {CONFIG: usual_config(self.facts)} if CONFIG in self.columns.values else {}
        return self.facts.baseline | config


def read_side(connection: Connection, text: str) -> Side:
    starts = [c.name for c in campaigns.every(connection) if f"{text}:".startswith(f"{c.name}:")]
    is_run = not starts and re.fullmatch(r"[0-9a-fA-F]{4,}", text)
    run = results.find_run(connection, text) if is_run else None
    name = run.campaign if run else max(starts, key=len, default=text.partition(":")[0])
    stored = campaigns.get(connection, name)
    side = Side(text, stored, facts_of(stored), Columns(connection, stored), {})
    settings = run.parameters if run else _settings(side, text[len(name) + 1 :].strip())
    return replace(side, settings=settings)


def _settings(side: Side, text: str) -> dict[str, Any]:
    settings: dict[str, Any] = {}
    first, _, rest = (part.strip() for part in text.partition(","))
    if first == "baseline":
        if not side.usual:
            raise InputError(f"{side.stored.name} has no baseline; give the design's values")
        settings, text = side.usual, rest
    elif first in side.columns.values.get(CONFIG, ()):
        settings, text = {CONFIG: first}, rest
    return settings | read_settings(text, side.stored.name, facts_of(side.stored).space)


@dataclass(frozen=True, kw_only=True)
class Pair(Suite):
    """The configurations are two sides, whose parameters need not be the same."""

    sides: tuple[Side, Side]
    shared: Sequence[str]  # the parameters in which paired runs agree
    extras: Sequence[str]  # the further metrics that both have
    notes: Sequence[str]

    @property
    def parameters(self) -> Collection[str]:
        return {name: None for side in self.sides for name in side.columns.parameters}

    @cached_property
    def free(self) -> list[str]:
        return [name for name in self.shared if self.runs[name].nunique() > 1]

    def matched(self, labels: Sequence[str]) -> list[str]:
        return list(self.shared)


def read_pair(
    database: Database,
    first: str,
    second: str,
    metrics: Sequence[str] = (),
    predicted: Callable[[Side, Sequence[str]], pd.DataFrame] | None = None,
) -> Pair:
    """`predicted` gives a side's BENCHMARK and metrics, in place of its runs."""
    notes: list[str] = []
    with database.read() as connection:
        a, b = read_side(connection, first), read_side(connection, second)
        if not predicted:
            a, b = _apart(_held(a, b, notes), _held(b, a, notes), notes)
        extras = [t for t in a.facts.targets if t in b.facts.targets and t not in METRIC_COLUMNS]
        extras += [t for t in a.priced if t in b.priced and t not in extras]
        asked, unread = metrics_in(connection, a.stored, metrics)
        # Runs must agree in the parameters that apply on both sides, and that either leaves free.
        free = set() if predicted else {*a.free, *b.free} - {*a.inactive, *b.inactive}
        shared = [n for n in a.columns.parameters if n in b.columns.parameters and n in free]
        factors = {name: _factor(a, b, name, notes) for name in (*shared, *extras, *asked)}
        runs = [] if predicted else [_runs(connection, side, [*extras, *asked]) for side in (a, b)]
    ours, theirs = runs or (predicted(side, extras) for side in (a, b) if predicted)
    for name in (name for name in factors if name in theirs and factors[name] != 1):
        theirs[name] = theirs[name].map(partial(scaled, times=factors[name]))
    names = [side[BENCHMARK].unique().tolist() for side in (ours, theirs)]
    # A table with no benchmark column has one benchmark, named as its campaign.
    is_unnamed = a.stored.name in names[0] or b.stored.name in names[1]
    if is_unnamed and len(names[0]) == len(names[1]) == 1:
        theirs[BENCHMARK], names[1] = names[0][0], names[0]
    if all(names) and not set(names[0]) & set(names[1]):
        raise InputError(
            f"{first} has runs of {some(names[0])} and {second} of {some(names[1])}; "
            "give a benchmark the same name in both"
        )
    keys = [side.reindex(columns=[BENCHMARK, *shared]) for side in (ours, theirs)]
    paired = {key[0] for key in set.intersection(*({*k.itertuples(False, None)} for k in keys))}
    if not paired:
        raise InputError(
            f"no benchmark has successful runs in {first} and in {second} that are otherwise "
            f"alike{_obstacle(ours, theirs, shared)} run both on the same designs, or compare "
            "two designs with --predict"
        )
    if alone := [name for name in dict.fromkeys([*names[0], *names[1]]) if name not in paired]:
        notes.append(f"left out, with no like runs on both sides: {', '.join(alone)}")
    labels = [first, second + " " * (first == second)]
    both = pd.concat([ours.assign(**{LABEL: labels[0]}), theirs.assign(**{LABEL: labels[1]})])
    return Pair(
        a.stored.name,
        a.stored.source == Source.IMPORTED,
        a.facts,
        None,
        labels,
        [name for name in names[0] if name in paired],
        both[both[BENCHMARK].isin(paired)].reset_index(drop=True),
        {},
        unread=unread,
        sides=(a, b),
        shared=shared,
        extras=extras,
        notes=[*notes, *_caveats((a, b), None if predicted else shared)],
    )


def _runs(connection: Connection, side: Side, metrics: Sequence[str]) -> pd.DataFrame:
    columns, benchmarks = side.columns.parameters, campaigns.benchmarks(connection, side.stored.id)
    where = [Condition(columns[name], "=", [value]) for name, value in side.settings.items()]
    return successes(suite_runs(connection, benchmarks, metrics, where))


def _apart(a: Side, b: Side, notes: list[str]) -> tuple[Side, Side]:
    """Two sides of one campaign must differ in some value, or runs would pair with themselves."""

    def differ(a: Side, b: Side) -> bool:
        return any(b.settings.get(name, value) != value for name, value in a.settings.items())

    if a.stored.id != b.stored.id or differ(a, b):
        return a, b
    usual = a.usual
    a, b = (
        _taken_at(side, {n: usual[n] for n in other.settings if n in usual}, "the baseline", notes)
        for side, other in ((a, b), (b, a))
    )
    if not differ(a, b):
        raise InputError(
            f"{a.text} and {b.text} would set runs against themselves; give each side its own "
            "value of a parameter, as in NAME:L1D=8 NAME:L1D=32"
        )
    return a, b


def _taken_at(side: Side, values: Mapping[str, Any], whose: str, notes: list[str]) -> Side:
    if new := [f"{name} = {cell(v)}" for name, v in values.items() if name not in side.settings]:
        notes.append(f"{side.text} is taken at {', '.join(new)}, as in {whose}")
    return replace(side, settings={**values, **side.settings})


def _held(side: Side, other: Side, notes: list[str]) -> Side:
    """A parameter that only one side sweeps is at the base config's value on the other."""
    configs = other.facts.space.configs.values()
    held = {
        name: other.facts.base[name]
        for name in side.free
        if name not in other.columns.parameters
        and other.facts.base.get(name) in side.columns.values[name]
        and not any(name in each.values or each.options or each.base for each in configs)
    }
    return _taken_at(side, held, f"the runs of {other.text}", notes)


def _obstacle(ours: pd.DataFrame, theirs: pd.DataFrame, shared: Sequence[str]) -> str:
    """Name the parameters that keep two sides' runs from being paired."""
    if ours.empty or theirs.empty or not shared:
        return ";"
    apart = []
    for name in shared:
        a, b = (set(map(cell, side[name])) for side in (ours, theirs))
        if not a & b:
            first, second = (" or ".join(sorted(values)[:3]) for values in (a, b))
            apart.append(f"{name} is {first} in A and {second} in B")
    if not apart:
        return f" in {', '.join(shared)};"
    return f": {', and '.join(apart[:3])}. Give each side its own value, as in NAME:x=1,y=2,"


def _factor(a: Side, b: Side, name: str, notes: list[str]) -> float:
    """Return what turns B's values of a parameter or target into A's unit."""
    ours, theirs = a.columns.units.get(name), b.columns.units.get(name)
    if not (ours and theirs):
        if unit := ours or theirs:
            notes.append(f"{name} has no unit on one side, and is taken to be in {unit} on both")
        return 1
    if (factor := scale(theirs, ours)) is None:
        raise InputError(
            f"{name} is in {ours} in {a.stored.name} and in {theirs} in {b.stored.name}, which "
            "cannot be compared; correct one, and import it again with --replace"
        )
    return factor


def _caveats(sides: Sequence[Side], shared: list[str] | None) -> list[str]:
    notes, both = [], {*sides[0].facts.targets} & {*sides[1].facts.targets}
    for side in sides:
        if shared is not None and (loose := [name for name in side.free if name not in shared]):
            notes.append(f"{side.text} is averaged over its values of {', '.join(loose)}")
        if own := [name for name in side.facts.targets if name not in (*METRIC_COLUMNS, *both)]:
            notes.append(f"only {side.stored.name} has {', '.join(own)}, so there is no ratio")
        notes += filter(None, map(side.facts.power_caveat, (None, side.priced)))
    return list(dict.fromkeys(notes))
