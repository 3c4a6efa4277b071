"""A campaign's runs, arranged by benchmark and configuration."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from sqlalchemy import Connection

from warpsweep.campaign.facts import Facts
from warpsweep.campaign.space.space import CONFIG, Parameter
from warpsweep.common.errors import InputError, suggestion
from warpsweep.common.text import cell
from warpsweep.common.units import Design
from warpsweep.results.campaign import declared_metrics, facts_of, import_of
from warpsweep.results.comparison.means import Codes, Floats
from warpsweep.results.filters import read_settings
from warpsweep.results.queries import chosen_rows
from warpsweep.results.reader import OUTCOME, RUN, STATE, chosen_benchmarks, metric_names, read_runs
from warpsweep.sql import campaigns
from warpsweep.sql.campaigns import Source, StoredBenchmark, StoredCampaign
from warpsweep.sql.database import Database
from warpsweep.sql.plan import RunState
from warpsweep.sql.results import Condition
from warpsweep.sql.schema import METRIC_COLUMNS
from warpsweep.workers.job import Outcome
from warpsweep.workers.metrics import BOOKKEEPING, CATALOGUE

BENCHMARK, LABEL, CAPPED = "(benchmark)", "(configuration)", "(capped)"  # no column has these names
ERROR, SKIPPED = "cycles_error_pct", "skipped_pct"
ALL_RUNS = "all runs"  # the only label of a campaign that has nothing to compare

Place = tuple[str, str]  # a benchmark and a configuration's label


@dataclass(frozen=True)
class Suite:
    """`axis` is the parameter whose values are compared: as a rule `config`, but any will do."""

    name: str
    is_imported: bool
    facts: Facts
    axis: str | None
    labels: list[str]  # the baseline comes first
    benchmarks: list[str]
    runs: pd.DataFrame  # the successful ones, with BENCHMARK, LABEL, CAPPED and some metrics
    gaps: Mapping[Place, Counter[str]]  # what became of the other runs
    is_baseline_assumed: bool = False
    is_filtered: bool = False
    patterns: Sequence[str] = ()  # the metrics that its file declares
    unread: Sequence[str] = ()  # other metrics that its runs are known to have
    # Given a benchmark and some runs' keys, it reads all of their metrics.
    read_whole: Callable[[str, list[str]], pd.DataFrame] | None = None
    _codes: dict[tuple[str, ...], Codes] = field(default_factory=dict, init=False)

    @property
    def baseline(self) -> str:
        return self.labels[0]

    @property
    def parameters(self) -> Collection[str]:
        return self.facts.space.parameters

    @cached_property
    def metrics(self) -> list[str]:
        return self._metrics_of(self.runs)

    @cached_property
    def counters(self) -> list[str]:
        """Return all the metrics of the typical runs."""
        return self._metrics_of(self.typical)

    def _metrics_of(self, runs: pd.DataFrame) -> list[str]:
        others, numeric = {*self.parameters, *BOOKKEEPING}, runs.select_dtypes("number").columns
        return [name for name in numeric if name not in others and name[0] != "("]

    @cached_property
    def owners(self) -> Codes:
        """Return the place of each run's benchmark."""
        return pd.Index(self.benchmarks).get_indexer(pd.Index(self.runs[BENCHMARK]))

    def codes(self, parameters: Iterable[str]) -> Codes:
        """Number the runs, so that those of one benchmark that agree in these have one number."""
        if (names := tuple(n for n in parameters if n in self.runs)) not in self._codes:
            alike = self.runs.groupby([BENCHMARK, *names], sort=False, dropna=False)
            self._codes[names] = alike.ngroup().to_numpy().astype(np.intp)
        return self._codes[names]

    @cached_property
    def free(self) -> list[str]:
        """Return the parameters that are swept beside the axis, and do not merely follow it."""
        varied = [p.name for p in self.facts.space if p.varies and p.name != self.axis]
        varied = [name for name in varied if name in self.runs]
        if not self.is_imported:
            return [name for name in varied if self.runs[name].nunique() > 1]
        places = self.runs.groupby([BENCHMARK, LABEL])
        return [name for name in varied if (places[name].nunique() > 1).any()]

    @cached_property
    def capped(self) -> list[str]:
        """Return the benchmarks in which a cap on cycles or instructions ended some run."""
        found = set(self.runs[BENCHMARK][self.runs[CAPPED].astype(bool)])
        return [name for name in self.benchmarks if name in found]

    @cached_property
    def errors_pct(self) -> Floats:
        """Return each run's error: 0 unless it is an estimate from some of its launches."""
        return self.runs.reindex(columns=[ERROR])[ERROR].fillna(0).to_numpy(dtype=float)

    @property
    def only_compares(self) -> bool:
        """Tell whether the runs differ in their configuration alone, so that no model is due."""
        return has_configs(self.facts) and self.axis == CONFIG and not self.free

    def why_missing(self, benchmark: str, label: str) -> str:
        if causes := self.gaps.get((benchmark, label)):
            return causes.most_common(1)[0][0]
        return "no run meets --where" if self.is_filtered else "not run"

    def matched(self, labels: Sequence[str]) -> list[str]:
        """Return the free parameters on which runs of these configurations must agree."""
        if not self.free:
            return []
        designs = self.runs.filter([LABEL, *self.facts.space.parameters])
        sides = [side for name, side in designs.groupby(LABEL) if name in labels]
        masks = [self.facts.space.active(side) for side in sides]
        shared = [n for n in self.free if all(n not in m or m[n].any() for m in masks)]
        if self.is_imported and sides:
            return [n for n in shared if set.intersection(*(set(side[n]) for side in sides))]
        return shared

    @cached_property
    def typical_design(self) -> Design:
        """Find the free parameters' values with the most runs, and nearest the baseline."""
        if not (names := self.matched(self.labels)) or self.runs.empty:
            return {}
        places = self.runs.drop_duplicates([BENCHMARK, LABEL, *names])[names]
        counts = Counter(places.itertuples(index=False, name=None))
        most = max(counts.values())
        designs = [dict(zip(names, d, strict=True)) for d in counts if counts[d] == most]
        return max(designs, key=lambda design: len(design.items() & self.facts.baseline.items()))

    @property
    def typical_runs(self) -> pd.DataFrame:
        runs = self.runs
        for name, value in self.typical_design.items():
            runs = runs[runs[name] == value]
        return runs

    @cached_property
    def typical(self) -> pd.DataFrame:
        """By benchmark and configuration, the run that stands for it, with all of its counters."""
        runs = self.typical_runs.drop_duplicates([BENCHMARK, LABEL])
        if self.read_whole and len(runs):
            by_benchmark = runs.groupby(BENCHMARK)[RUN].agg(list).items()
            whole = pd.concat(self.read_whole(str(name), keys) for name, keys in by_benchmark)
            unread = [RUN, *whole.columns.difference(runs.columns, False)]
            runs = runs.merge(whole.drop_duplicates(RUN)[unread], how="left", on=RUN)
        return runs.copy().set_index([BENCHMARK, LABEL])

    def typical_run(self, benchmark: str, label: str) -> Any:
        place = benchmark, label
        return self.typical.xs(place) if place in self.typical.index else None


def has_configs(facts: Facts) -> bool:
    """A lone configuration counts unless it is only the backdrop of a sweep."""
    parameter = facts.space.parameters.get(CONFIG)
    return parameter is not None and (parameter.varies or facts.space.size == 1)


def usual_config(facts: Facts) -> Any:
    """Return the baseline among named configurations. An import has none, so its names tell."""
    values = facts.space.parameters[CONFIG].values
    usual = [value for value in values if str(value).lower() in ("baseline", "base", "stock")]
    return facts.baseline.get(CONFIG, [*usual, *values][0])


def suite_runs(
    connection: Connection,
    benchmarks: Sequence[StoredBenchmark],
    metrics: Iterable[str],
    where: Sequence[Condition] = (),
) -> pd.DataFrame:
    """Read runs in any state, with BENCHMARK, STATE, CAPPED, the main figures and `metrics`."""
    wanted, marks = [*METRIC_COLUMNS, "ipc", ERROR, SKIPPED, *metrics], (STATE, OUTCOME)
    parts = [
        read_runs(connection, each.id, wanted, states=list(RunState), marks=marks, where=where)
        for each in benchmarks
    ]
    runs = pd.concat([part for part in parts if len(part)] or parts[:1], ignore_index=True)
    names = np.array([each.name for each in benchmarks], dtype=object)
    owners, is_capped = names.repeat(list(map(len, parts))), runs[OUTCOME] == Outcome.LIMIT
    return pd.concat([runs, pd.DataFrame({BENCHMARK: owners, CAPPED: is_capped})], axis=1)


def metrics_in(
    connection: Connection, stored: StoredCampaign, texts: Sequence[str]
) -> tuple[list[str], list[str]]:
    """Return the metrics that expressions may use, and all that were looked up to find those."""
    known = [*stored.facts["targets"], *CATALOGUE]
    others = metric_names(connection, stored) if {*texts} - {*known} else []
    typed = " ".join(texts).casefold()
    return [name for name in (*known, *others) if name.casefold() in typed], others


def successes(runs: pd.DataFrame) -> pd.DataFrame:
    runs = runs[runs[STATE] == RunState.OK]
    return runs[[name for name in runs if str(name)[0] == "(" or runs[name].notna().any()]]


def read_suite(
    database: Database,
    name: str,
    against: str | None = None,
    where: Sequence[str] = (),
    benchmarks: Sequence[str] = (),
    metrics: Sequence[str] = (),
) -> Suite:
    """`against` names the baseline: a configuration, or any parameter's value as in L1D=16.

    Beside the targets, only the metrics that occur in `metrics` are read. These may be expressions.
    """
    with database.read() as connection:
        stored = campaigns.get(connection, name)
        facts, imported = facts_of(stored), import_of(stored)
        axis, baseline = _axis(name, facts, against)
        chosen = {each.name: each for each in chosen_benchmarks(connection, stored, benchmarks)}
        asked, unread = metrics_in(connection, stored, metrics)
        runs = suite_runs(connection, [*chosen.values()], [*facts.targets, *asked])
        if where:
            _, kept = chosen_rows(connection, name, where, ["run"])
            runs = runs[runs[RUN].isin([row[0] for row in kept])]

    def read_whole(benchmark: str, keys: list[str]) -> pd.DataFrame:
        with database.read() as connection:
            return read_runs(connection, chosen[benchmark].id, where=[Condition("run", "=", keys)])

    label_of = {value: _label(axis, value) for value in axis.values} if axis else {}
    runs[LABEL] = runs[axis.name].map(label_of) if axis and axis.name in runs else ALL_RUNS
    gaps: dict[Place, Counter[str]] = {}
    others = runs.loc[runs[STATE] != RunState.OK, [BENCHMARK, LABEL, STATE, OUTCOME]]
    for benchmark, label, state, outcome in others.itertuples(index=False):
        fates = {RunState.SKIPPED: "infeasible", RunState.FAILED: outcome}
        gaps.setdefault((benchmark, label), Counter())[fates.get(state, "not finished")] += 1
    names, order = list(chosen), [*label_of.values()] or [ALL_RUNS]
    if imported and axis and axis.categorical:
        order.sort(key=_naturally)
    if where:
        names = [each for each in names if each in {*runs[BENCHMARK]}]
        order = [label for label in order if label in {*runs[LABEL]}]
        if not order:
            raise InputError(f"no run of {stored.name} has {' and '.join(where)}; loosen that")
    first = label_of.get(baseline, ALL_RUNS)
    is_assumed = bool(axis and not against and axis.name not in facts.baseline)
    if first not in order:
        if against:
            raise InputError(
                f"no run of the baseline {first} has {' and '.join(where)}; loosen that, "
                "or name another baseline"
            )
        first, is_assumed = order[0], True
    return Suite(
        stored.name,
        stored.source == Source.IMPORTED,
        facts,
        axis.name if axis else None,
        [first, *(label for label in order if label != first)],
        names,
        successes(runs),
        gaps,
        is_baseline_assumed=is_assumed,
        is_filtered=bool(where),
        patterns=[] if imported else declared_metrics(stored),
        unread=unread,
        read_whole=read_whole,
    )


def _naturally(label: str) -> list[str]:
    """An import has no order of its own, and L1_32KB belongs before L1_128KB."""
    return [part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", label)]


def _label(axis: Parameter, value: object) -> str:
    return cell(value) if axis.categorical or axis.name == CONFIG else f"{axis.name}={cell(value)}"


def _axis(name: str, facts: Facts, against: str | None) -> tuple[Parameter | None, Any]:
    """Return the parameter whose values are compared, and the baseline's value."""
    parameters = facts.space.parameters
    if against is None:
        return (parameters[CONFIG], usual_config(facts)) if CONFIG in parameters else (None, None)
    varied = [p for p in parameters.values() if p.varies]
    candidates = [parameters[CONFIG]] if CONFIG in parameters else varied
    for fold in (str, str.casefold):
        typed = fold(against.strip())
        found = [(p, v) for p in candidates for v in p.values if fold(cell(v)) == typed]
        if len(found) == 1:
            return found[0]
    if "=" in against and len(given := read_settings(against, name, facts.space)) == 1:
        ((word, value),) = given.items()
        if value not in (axis := parameters[word]).values:
            advice = suggestion(cell(value), map(cell, axis.values))
            raise InputError(f"{word} is never {cell(value)}; {advice}")
        return axis, axis.read(value)
    if CONFIG in parameters:
        advice = suggestion(against, map(cell, parameters[CONFIG].values))
        raise InputError(f"{name} has no configuration {against!r}; {advice}")
    example = f", as in {varied[0].name}={cell(varied[0].values[0])}" if varied else ""
    raise InputError(
        f"{name} has no named configurations; give the baseline as a parameter's value{example}"
    )
