"""All that a benchmark's models learn from: its runs, estimates of power, and other programs."""

from collections.abc import Collection
from functools import cache, cached_property
from typing import Any

import numpy as np
import pandas as pd
from sqlalchemy import Connection

from warpsweep.analysis.domain import domain_of
from warpsweep.analysis.short_runs import DERIVED, is_modelled, short_rows
from warpsweep.campaign.facts import Facts
from warpsweep.campaign.prices.estimator import RUN_METRICS
from warpsweep.models.bottleneck.priors import ProgramPrior
from warpsweep.models.domain import ModelInputError
from warpsweep.models.encoding import FRACTION
from warpsweep.models.fitting import fit
from warpsweep.models.learners.blend import BOTTLENECK
from warpsweep.models.metrics import mean_error_pct
from warpsweep.models.power.activity import ACTIVE, POWER, estimate_power
from warpsweep.results.campaign import facts_of, samples_power
from warpsweep.results.reader import OUTCOME, ROLE, RUN, SAMPLER, read_runs, with_estimates
from warpsweep.sql import campaigns, model_versions
from warpsweep.sql.campaigns import StoredBenchmark, StoredCampaign
from warpsweep.sql.database import Database
from warpsweep.sql.plan import PROPOSAL, SHORT, TRAIN, Role
from warpsweep.sql.schema import METRIC_COLUMNS
from warpsweep.workers.gpgpusim.counters import is_rate
from warpsweep.workers.job import Outcome
from warpsweep.workers.metrics import BOOKKEEPING, TOTAL_POWER, resting_on

# A model takes an estimate as it does a short run: as a hint whose error it has to learn.
ESTIMATE_FRACTION = 0.5
_SUFFIX = f"{DERIVED}power"

# Of a run's hundreds of counters, models read these, the caches' counts and the parts of its power.
_ALWAYS_READ = (*METRIC_COLUMNS, *BOOKKEEPING, ACTIVE, "dram_utilization_pct", "memory_latency")
# Columns of a design that has replicates: its runs, and for each target how far they scatter.
REPEATS, _SCATTER = "(repeats)", "(scatter) "

# A benchmark with fewer runs has little to teach, and one with more has little to gain.
FEWEST_RUNS, MOST_RUNS = 10, 60
# Priors come from at most this many benchmarks of this campaign, and as many of other campaigns.
MOST_BENCHMARKS = 16


def with_power_estimates(runs: pd.DataFrame, facts: Facts) -> pd.DataFrame:
    """Add a row with the estimate of each whole training run, and fill in the short runs'."""
    is_whole = runs[ROLE].isin((TRAIN, PROPOSAL))
    if (estimates := estimate_power(runs, is_whole)).empty:
        return runs
    hints = estimates.join(runs[[ROLE, RUN, SAMPLER, "time_s", *facts.space.parameters]])
    hints = with_estimates(hints, facts.pricing).drop(columns="time_s")
    whole = hints[is_whole[hints.index]]
    labels: dict[str, Any] = {ROLE: SHORT, RUN: whole[RUN] + _SUFFIX, FRACTION: ESTIMATE_FRACTION}
    # A whole run's first launches have the simulator's power, which real short runs lack.
    of_power = runs.columns.intersection(
        [*estimates, *resting_on(POWER), *resting_on(TOTAL_POWER), *RUN_METRICS]
    )
    runs = runs.assign(**{name: runs[name].mask(runs[ROLE] == SHORT) for name in of_power})
    filled = runs.combine_first(hints[hints[ROLE] == SHORT])
    return pd.concat([filled, whole.assign(**labels)], ignore_index=True)


def estimate_error_pct(table: pd.DataFrame) -> float | None:
    """The mean error of the estimates in `with_power_estimates`' table, where power is known."""
    if POWER not in table:
        return None
    power = table.set_index(RUN)[POWER].dropna()
    known = [name for name in power.index if name + _SUFFIX in power.index]
    estimates = power[[name + _SUFFIX for name in known]]
    return mean_error_pct(estimates, power[known]) if known else None


def training_runs(
    connection: Connection, stored: StoredCampaign, benchmark_id: int, targets: Collection[str]
) -> pd.DataFrame:
    """Rows whose `FRACTION` is under 1 help a model, but are no results of whole runs."""
    wanted = {*targets, *_ALWAYS_READ}

    def is_read(name: str) -> bool:
        return name in wanted or is_modelled(name) or name.startswith("power_")

    runs = read_runs(connection, benchmark_id, is_read, marks=[OUTCOME])
    facts = facts_of(stored)
    runs = _with_replicates_merged(runs, list(facts.space.parameters), targets)
    if len(short := short_rows(connection, benchmark_id)):
        runs = pd.concat([runs, with_estimates(short, facts.pricing)], ignore_index=True)
    runs = with_power_estimates(runs, facts) if samples_power(stored) else runs
    # The totals of a run that a cap cut short tell where the cap lay, and not of its design.
    totals = [name for name in targets if name in runs and not is_rate(name)]
    return runs.assign(**{name: runs[name].mask(runs[OUTCOME] == Outcome.LIMIT) for name in totals})


def _with_replicates_merged(
    runs: pd.DataFrame, parameters: list[str], targets: Collection[str]
) -> pd.DataFrame:
    """Replicates are repeats of one design: its first run's row takes their mean."""
    if not (is_replicate := runs[ROLE] == Role.REPLICATE).any():
        return runs
    names = [name for name in targets if name in runs]
    designs = runs.groupby(parameters or np.zeros(len(runs)), dropna=False)[names]
    means = designs.transform("mean").where(runs[names].notna())
    scatter = (designs.transform("std") / means.abs()).add_prefix(_SCATTER)
    columns: dict[str, Any] = {**dict(means), **dict(scatter), REPEATS: designs.transform("size")}
    return runs.assign(**columns)[~is_replicate]


def noise_pct(runs: pd.DataFrame, target: str) -> float | None:
    """The mean error that one run has against its design's true value, if there are replicates."""
    scatter = runs.get(_SCATTER + target, pd.Series(dtype=float))
    variances = scatter[np.isfinite(scatter)] ** 2
    return float(100 * np.sqrt(2 / np.pi * variances.mean())) if len(variances) else None


class Relatives:
    """The campaign's own benchmarks are fitted anew, since their models may not exist yet."""

    def __init__(self, database: Database, stored: StoredCampaign) -> None:
        self._database, self._stored, self._facts = database, stored, facts_of(stored)
        with database.read() as connection:
            self._own = campaigns.benchmarks(connection, stored.id)
        self._fitted = cache(self._fit)

    def of(self, benchmark: StoredBenchmark, target: str, rows: int) -> list[ProgramPrior]:
        """The priors from other benchmarks, for a model of `target` on so many whole runs."""
        if rows > MOST_RUNS or domain_of(self._facts, benchmark.needs, target).machine is None:
            return []
        own = enumerate(self._own[:MOST_BENCHMARKS])
        fitted = [self._fitted(place, target) for place, other in own if other.id != benchmark.id]
        return [*filter(None, fitted), *self._elsewhere]

    @cached_property
    def _elsewhere(self) -> list[ProgramPrior]:
        """From other campaigns' models: one for each program that this campaign does not have."""
        with self._database.read() as connection:
            stored = model_versions.latest_findings(
                connection,
                BOTTLENECK,
                fewest_rows=FEWEST_RUNS,
                without_campaign=self._stored.id,
                limit=4 * MOST_BENCHMARKS,
            )
        kernels, found = [k["kernel"] for each in self._own for k in each.needs], []
        for prior in (ProgramPrior(**each["prior"]) for each in stored if "prior" in each):
            if not prior.shares_a_kernel(kernels):
                found.append(prior)
                kernels += prior.kernels
        return found[:MOST_BENCHMARKS]

    def _fit(self, place: int, target: str) -> ProgramPrior | None:
        benchmark = self._own[place]
        domain = domain_of(self._facts, benchmark.needs, target)
        if domain.machine is None:
            return None
        with self._database.read() as connection:
            runs = training_runs(connection, self._stored, benchmark.id, [target])
        runs = runs[runs[ROLE].isin((TRAIN, PROPOSAL, SHORT))][:MOST_RUNS]
        if len(runs) < FEWEST_RUNS:
            return None
        try:
            return fit(runs, target, domain, learner=BOTTLENECK, validate=False).profile
        except ModelInputError:
            return None
