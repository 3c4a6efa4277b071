"""The part of steering that fits models, in a helper process: checking goals and choosing runs."""

import math
from collections import defaultdict
from collections.abc import Sequence
from functools import partial

import numpy as np
import pandas as pd

from warpsweep.analysis import goal
from warpsweep.analysis.domain import domain_of
from warpsweep.analysis.goal import ADAPTIVE, PAIR, RANDOM, Check, ShortRunPlan
from warpsweep.analysis.optimizer.solver import whole_designs
from warpsweep.analysis.short_runs import DERIVED, ShortRuns, seconds_of
from warpsweep.analysis.training_runs import estimate_error_pct, training_runs
from warpsweep.campaign.facts import POWER_METRICS
from warpsweep.campaign.variant import Variant
from warpsweep.common.hashing import content_hash
from warpsweep.common.units import Design
from warpsweep.driver.edits import KEPT_SAMPLER
from warpsweep.models import fitting
from warpsweep.models.domain import Domain, Floats, ModelInputError
from warpsweep.models.encoding import FRACTION
from warpsweep.models.fitting import FEWEST_ROWS
from warpsweep.models.metrics import ErrorEstimate, mean_error_pct, misses_pct
from warpsweep.models.search.feasibility import relative_cost, success_chance
from warpsweep.models.search.informative import candidates, most_informative
from warpsweep.models.search.region import Region
from warpsweep.models.sensitivity.explanation import rough_importance
from warpsweep.models.surrogate import Surrogate
from warpsweep.results.campaign import facts_of, samples_power, spec_of
from warpsweep.results.reader import ROLE, RUN, split
from warpsweep.sql import campaigns, results
from warpsweep.sql.campaigns import Source, StoredBenchmark
from warpsweep.sql.database import Database
from warpsweep.sql.plan import HOLDOUT, SHORT, STATES, TRAIN, RunState
from warpsweep.sql.results import StoredRun
from warpsweep.steering.prequential import DESIGN, ORDER, Fitted, PrequentialTest, calibrations
from warpsweep.steering.short_runs import Evidence, plan_short_runs
from warpsweep.workers.job import Outcome

# Up to this many runs, each changes the model enough to fit it again before choosing the next.
FEW_RUNS = 30

UNIFORM = (RANDOM, "space-filling")
TIMED_OUTCOMES = (Outcome.OK, Outcome.LIMIT, Outcome.TIMEOUT)


class ModelGuidedSampler:
    def __init__(self, database: Database, name: str, targets: list[str]) -> None:
        self._database, self._targets = database, targets
        with database.read() as connection:
            self._stored = campaigns.get(connection, name)
        spec = spec_of(self._stored)
        assert spec
        self._sampling, self._goal, self._facts = spec.sampling, spec.goal, facts_of(self._stored)
        # What earlier requests leave for later ones, by benchmark and target.
        self._latest: defaultdict[int, dict[str, Fitted]] = defaultdict(dict)
        self._tests: dict[tuple[int, str], PrequentialTest] = {}

    def check(
        self, benchmark_id: int, shortening: str | None, former: ShortRunPlan | None
    ) -> Check:
        """Fit to the training runs, test the models, and review the `former` plan of short runs."""
        benchmark, runs, table = self._read(benchmark_id)
        count = sum(run.state == RunState.OK and run.role in (TRAIN, SHORT) for run in runs)
        tested = {t: self._fit_and_test(benchmark, runs, table, t) for t in self._targets}
        found = {target: estimate for target, estimate in tested.items() if estimate}
        latest = self._latest[benchmark_id]
        ranked = _surrogates(latest) if self._goal and self._goal.stable_top else {}
        plan = None
        if self._sampling.short:
            with self._database.read() as connection:
                short = ShortRuns(connection, runs)
                fraction = short.fraction(former.variant) if former and former.variant else 0
                evidence = self._evidence(fraction, table, count, found)
                plan = plan_short_runs(short, shortening, former, evidence)
        return Check(
            runs=count,
            holdout_runs=sum((run.role, run.state) == (HOLDOUT, RunState.OK) for run in runs),
            tested_runs=min((estimate.tested for estimate in found.values()), default=0),
            error_pct={target: estimate.error_pct for target, estimate in found.items()},
            bound_pct={target: estimate.bound_pct for target, estimate in found.items()},
            importance={target: rough_importance(model) for target, model in ranked.items()},
            kept_runs=sum((run.sampler, run.state) == (KEPT_SAMPLER, RunState.OK) for run in runs),
            short=plan,
            any_run_tests={own.knows_its_error for own in latest.values()} == {True},
            power_error_pct=estimate_error_pct(table),
        )

    def choose(
        self, benchmark_id: int, samplers: list[str], variant: Variant, pool: list[Design] | None
    ) -> list[tuple[str, Design]]:
        """Choose a design for each of `samplers`, unless whole runs lack their short ones.

        The models know nothing of the holdout's results.
        """
        benchmark, runs, table = self._read(benchmark_id)
        unpaired = self._unpaired(runs, variant) if variant.is_short else []
        chosen = [(PAIR, d) for d in unpaired if pool is None or d in pool][: len(samplers)]
        if not (samplers := samplers[len(chosen) :]):
            return chosen
        domain = domain_of(self._facts, benchmark.needs, self._targets[0])
        count, latest = len(_training(table, self._targets[0])), self._latest[benchmark_id]
        is_early = bool(domain.machine) and count <= FEW_RUNS and ADAPTIVE in samplers
        if is_early or (count >= goal.FIRST_FIT and not latest):
            for target in self._targets:
                self._fit_latest(benchmark, target, table)
        generator = np.random.default_rng([self._sampling.seed, len(runs)])
        region = Region(domain, None if pool is None else pd.DataFrame(pool))
        offered = candidates(region, _designs(runs), len(samplers), generator)
        drawn, offered = offered[: samplers.count(RANDOM)], offered[samplers.count(RANDOM) :]
        chosen += [(RANDOM, design) for design in whole_designs(self._facts, drawn)]
        if ADAPTIVE in samplers and not offered.empty:
            known = [run for run in runs if run.role != HOLDOUT and run.state != RunState.FAILED]
            tried = pd.concat([_designs(known), drawn], ignore_index=True)
            fitted = list(_surrogates(latest).values())
            worth = self._worth(domain, runs, offered)
            best = most_informative(domain, tried, offered, samplers.count(ADAPTIVE), fitted, worth)
            chosen += [(ADAPTIVE, design) for design in whole_designs(self._facts, best)]
        return chosen

    def _read(self, benchmark_id: int) -> tuple[StoredBenchmark, list[StoredRun], pd.DataFrame]:
        """The benchmark, its planned runs, and the table that its models are trained on."""
        with self._database.read() as connection:
            everyone = campaigns.benchmarks(connection, self._stored.id)
            runs = results.runs(connection, benchmark_id, set(STATES) - {RunState.SKIPPED})
            table = training_runs(connection, self._stored, benchmark_id, self._targets)
        # A run that ended between the two queries waits for the next request.
        ended = {run.run_key: place for place, run in enumerate(runs) if run.state == RunState.OK}
        places = table[RUN].map(lambda name: ended.get(name.partition(DERIVED)[0]))
        # The copy joins the columns, or pandas would warn of their number.
        table = table.copy().assign(**{ORDER: places}).dropna(subset=[ORDER])
        table[DESIGN] = [content_hash(runs[int(place)].parameters) for place in table[ORDER]]
        table[FRACTION] = pd.Series(table.get(FRACTION, 1.0), table.index).fillna(1.0)
        return next(each for each in everyone if each.id == benchmark_id), runs, table

    def _fit_and_test(
        self, benchmark: StoredBenchmark, runs: list[StoredRun], table: pd.DataFrame, target: str
    ) -> ErrorEstimate | None:
        training, holdout = _training(table, target), split(table, target)[1]
        if not (model := self._fit_latest(benchmark, target, table)):
            return None
        if self._sampling.holdout:
            if len(holdout) < 2:
                return None
            return ErrorEstimate.of(misses_pct(model.predict(holdout), holdout[target]))
        if not (self._goal or self._sampling.short):
            return None
        fresh = PrequentialTest(target, partial(self._fit, benchmark, target))
        test = self._tests.setdefault((benchmark.id, target), fresh)
        # Runs from before an edit cannot vouch for the rest of a wider space.
        samplers = (*UNIFORM, ADAPTIVE) if model.knows_its_error else UNIFORM
        fair = [place for place, run in enumerate(runs) if run.sampler in samplers]
        return test.error(model, training, fair)

    def _fit_latest(
        self, benchmark: StoredBenchmark, target: str, table: pd.DataFrame
    ) -> Fitted | None:
        if model := self._fit(benchmark, target, _training(table, target)):
            self._latest[benchmark.id][target] = model
        return model

    def _fit(self, benchmark: StoredBenchmark, target: str, rows: pd.DataFrame) -> Fitted | None:
        """Fit from scratch. Unlike `train`, it skips cross-validation and related programs."""
        known = frozenset(rows[DESIGN])
        if len(rows) >= FEWEST_ROWS and rows[target].nunique() == 1:
            return Fitted(lambda designs: np.full(len(designs), rows[target].iloc[0]), known)
        domain = domain_of(self._facts, benchmark.needs, target)
        try:
            model = fitting.fit(rows, target, domain, learner=self._facts.learner, validate=False)
        except ModelInputError:
            # More runs would not mend it, and the campaign would go on to its ceiling.
            if rows[DESIGN][rows[FRACTION] == 1].nunique() >= goal.FIRST_FIT:
                raise
            return None
        return Fitted(lambda designs: model.mean(domain.read(designs)), known, model)

    def _evidence(
        self, fraction: float, table: pd.DataFrame, count: int, found: dict[str, ErrorEstimate]
    ) -> Evidence:
        """The figures are those of the target that the short runs of `fraction` serve worst."""
        worst = Evidence(count, self._goal.error_pct if self._goal else None)
        for target in self._targets:
            rows = _training(table, target)
            error_pct = found[target].error_pct if target in found else None
            for level, (_, missed) in calibrations(rows, target).items():
                is_worst = not worst.missed or missed.error_pct > worst.missed.error_pct
                # A fraction that rests on timings moves a little with every run.
                if is_worst and math.isclose(level, fraction, rel_tol=0.05):
                    values = rows[target][rows[FRACTION] == level]
                    spread_pct = mean_error_pct([values.median()] * len(values), values)
                    worst = Evidence(count, worst.goal_pct, error_pct, missed, spread_pct, target)
        return worst

    def _unpaired(self, runs: list[StoredRun], variant: Variant) -> list[Design]:
        """The designs of the whole runs that neither give `variant` for free nor have it."""
        with self._database.read() as connection:
            short = ShortRuns(connection, runs)
            # A twin has the simulator's power, and so cannot tell how far an estimate is off.
            is_estimated = samples_power(self._stored) and POWER_METRICS & set(self._targets)
            if variant.is_prefix and not is_estimated:
                first = short.whole[0]
                if set(self._targets) & set(first.metrics or ()) <= set(short.twin(first, variant)):
                    return []
        paired = [run.parameters for run in runs if Variant.from_json(run.variant) == variant]
        whole = (run for run in runs if run.role == TRAIN and run.state != RunState.FAILED)
        return [run.parameters for run in whole if run.parameters not in paired]

    def _worth(self, domain: Domain, runs: list[StoredRun], offered: pd.DataFrame) -> Floats:
        """Each design's chance of running to its end, squared, over its expected time."""
        succeeded = [run for run in runs if run.state == RunState.OK]
        failed = [run for run in runs if run.state == RunState.FAILED]
        worth = success_chance(domain, _designs(succeeded), _designs(failed))(offered) ** 2
        if self._stored.source == Source.REPLAYED:
            return worth
        timed = [r for r in runs if seconds_of(r) and r.outcome in TIMED_OUTCOMES]
        # Runs of different lengths are not comparable, so the more usual length is used.
        short, whole = ([r for r in timed if (r.role == SHORT) == s] for s in (True, False))
        timed = max(whole, short, key=len)
        seconds = np.array([seconds_of(run) for run in timed])
        return worth / relative_cost(domain, _designs(timed), seconds)(offered)


def _surrogates(latest: dict[str, Fitted]) -> dict[str, Surrogate]:
    return {target: model.surrogate for target, model in latest.items() if model.surrogate}


def _training(table: pd.DataFrame, target: str) -> pd.DataFrame:
    rows = table[table[ROLE] != HOLDOUT]
    return rows[rows[target].notna()] if target in rows else rows[:0].assign(**{target: 0.0})


def _designs(runs: Sequence[StoredRun]) -> pd.DataFrame:
    return pd.DataFrame([run.parameters for run in runs])
