"""Plans a campaign without storing anything, and tries each of its benchmarks here."""

import contextlib
import itertools
import logging
import os
import tempfile
import time
import zlib
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from threading import Event
from typing import Annotated, Any

from sqlalchemy import Connection

from warpsweep.campaign.space.space import describe
from warpsweep.campaign.spec import CampaignSpec
from warpsweep.common.log import PROGRESS
from warpsweep.common.options import Certificates, Option, Workers, request
from warpsweep.common.text import cell
from warpsweep.common.units import Design
from warpsweep.driver import costs, preflight
from warpsweep.driver.campaign import Campaign
from warpsweep.driver.costs import Cost, Evidence, Timing
from warpsweep.driver.runs import LOG_NAME
from warpsweep.driver.secrets import mask, secrets_in
from warpsweep.results.campaign import open_database
from warpsweep.simulators import TRIAL_CYCLES
from warpsweep.simulators.kinds import simulator_class
from warpsweep.sql import campaigns, plan
from warpsweep.sql.campaigns import Source
from warpsweep.sql.database import exists
from warpsweep.sql.errors import StoreError
from warpsweep.sql.plan import HOLDOUT, SHORT, TRAIN, PlannedRun, RunState
from warpsweep.steering.launch import CampaignFile, Cluster, prepare, read
from warpsweep.workers.adapters import Bench
from warpsweep.workers.attempt import attempt, verify
from warpsweep.workers.job import HostError, Job, Outcome, Result
from warpsweep.workers.process.monitor import Monitor, Progress, monitoring
from warpsweep.workers.site import remove_tree

logger = logging.getLogger(__name__)

SAMPLED_RUNS = 500
TIMED_DESIGNS = 4
LEAST_SHARE_TO_EXTRAPOLATE = 0.001
SAMPLED_LOG_BYTES = 4 << 20
_STARTED = (Outcome.OK, Outcome.LIMIT, Outcome.TIMEOUT)


@dataclass(frozen=True)
class BenchmarkPlan:
    training: int
    holdout: int
    reused: int  # runs that are finished already
    to_run: int  # for a campaign that is planned as it goes, the most that it may run
    first_runs: list[PlannedRun]


@dataclass(frozen=True)
class Plan:
    """What running a campaign would do, and what that would cost."""

    campaign: Campaign
    benchmarks: dict[str, BenchmarkPlan]
    notes: list[str]
    workers: int | None
    evidence: dict[str, Evidence]  # of what each benchmark's runs take

    @cached_property
    def cost(self) -> Cost:
        priced = {
            name: costs.benchmark_cost(self.evidence[name], each.first_runs, each.to_run)
            for name, each in self.benchmarks.items()
            if each.to_run and name in self.evidence
        }
        runs = {name: each.to_run for name, each in self.benchmarks.items()}
        slots = costs.slots_of(self.campaign.spec.cluster, self.workers)
        return costs.total_cost(self.campaign, runs, priced, slots)

    def with_trials(self, timings: dict[str, list[Timing]]) -> "Plan":
        """Stored runs are the better evidence."""
        trials = {name: costs.evidence_of_trials(found) for name, found in timings.items() if found}
        return replace(self, evidence=trials | self.evidence)

    @property
    def reused(self) -> int:
        return sum(benchmark.reused for benchmark in self.benchmarks.values())

    @property
    def to_run(self) -> int:
        return sum(benchmark.to_run for benchmark in self.benchmarks.values())

    @property
    def slot_hours(self) -> float | None:
        return self.cost.slot_hours.likely if self.cost.slot_hours else None

    def to_json(self) -> dict[str, Any]:
        counts = {
            name: {key: n for key, n in vars(benchmark).items() if key != "first_runs"}
            for name, benchmark in self.benchmarks.items()
        }
        totals = {"name": self.campaign.name, "reused": self.reused, "to_run": self.to_run}
        return totals | self.cost.to_json() | {"benchmarks": counts, "notes": self.notes}


@request
def dry_run(
    db: str,
    file: CampaignFile,
    *,
    workers: Workers = None,
    cluster: Cluster = None,
    certificates: Certificates = None,
) -> Plan:
    """Say what `run` would reuse, run and cost. Nothing is run or stored."""
    spec, origin = read(file, cluster, certificates)
    found = _draft(spec, db, origin, workers)
    return found.with_trials({n: costs.recall_trials(found.campaign, n) for n in found.benchmarks})


def _draft(spec: CampaignSpec, location: str | None, origin: str, workers: int | None) -> Plan:
    """Plan for real, in a transaction that is then rolled back, or in a scratch database."""
    with contextlib.ExitStack() as stack:
        is_there = bool(location and exists(location))
        if not (location and is_there):
            location = f"{stack.enter_context(tempfile.TemporaryDirectory())}/scratch.db"
        # A database of an earlier release stays as it is.
        database = stack.enter_context(open_database(location, create=True, borrowed=is_there))
        campaign = prepare(spec, origin, database)
        with database.write() as connection:
            enrolled = preflight.enroll(connection, campaign)
            benchmarks = _benchmark_plans(connection, campaign, enrolled.stored.id)
            found = {name: costs.stored_evidence(connection, campaign, name) for name in benchmarks}
            connection.rollback()
    said = [*campaign.simulator.notes, campaign.facts.power_caveat(), *enrolled.notes]
    notes = [note for note in said if note]
    for note in notes:
        logger.info(note)
    for name, benchmark in () if spec.is_paced else benchmarks.items():
        sampling = spec.sampling
        if benchmark.training < (sampling.runs or 0) or benchmark.holdout < sampling.holdout:
            logger.warning(
                f"the space has too few designs for the runs and holdout asked for {name}"
            )
    return Plan(campaign, benchmarks, notes, workers, {name: e for name, e in found.items() if e})


def _benchmark_plans(
    connection: Connection, campaign: Campaign, campaign_id: int
) -> dict[str, BenchmarkPlan]:
    tally, found = plan.tally(connection, campaign_id), {}
    for benchmark in campaigns.benchmarks(connection, campaign_id):
        states = plan.states(connection, benchmark.id)
        whole = states[RunState.OK] - tally[benchmark.id, SHORT, RunState.OK]
        waiting = states[RunState.PENDING] + states[RunState.RUNNING]
        found[benchmark.name] = BenchmarkPlan(
            training=sum(tally[benchmark.id, TRAIN, state] for state in plan.STATES),
            holdout=sum(tally[benchmark.id, HOLDOUT, state] for state in plan.STATES),
            reused=states[RunState.OK] + states[RunState.FAILED],
            to_run=max(waiting, _ceiling(campaign) - whole),
            first_runs=plan.pending(connection, benchmark.id, SAMPLED_RUNS),
        )
    return found


def _ceiling(campaign: Campaign) -> int:
    """Give the most runs of a benchmark that is planned as it goes, or 0 if nothing says."""
    spec = campaign.spec
    limits = [
        spec.sampling.runs and spec.sampling.runs + spec.sampling.holdout,
        spec.budget and spec.budget.runs and spec.budget.runs // len(campaign.benchmarks),
    ]
    stated = [limit for limit in limits if limit]
    return min([*stated, campaign.space.size]) if spec.is_paced and stated else 0


@dataclass(frozen=True)
class Trial:
    benchmark: str
    label: str  # the benchmark, and its build where there are several
    design: Design
    passed: bool
    outcome: Outcome
    verdict: str  # in words
    log_tail: str = ""
    directory: Path | None = None  # kept if the run failed


@dataclass(frozen=True)
class Check:
    plan: Plan
    trials: list[Trial]

    @property
    def passed(self) -> bool:
        return all(trial.passed for trial in self.trials)

    def to_json(self) -> dict[str, Any]:
        trials = [vars(trial) for trial in self.trials]
        return self.plan.to_json() | {"passed": self.passed, "trials": trials}


@request
def check(
    db: str,
    file: CampaignFile,
    *,
    seconds: Annotated[float, Option("The longest a trial may take.", metavar="S", min=0.01)] = 60,
    workers: Workers = None,
    cluster: Cluster = None,
    certificates: Certificates = None,
    on_planned: Callable[[Campaign], None] = lambda _: None,
    on_trial: Callable[[Trial], None] = lambda _: None,
) -> Check:
    """Try each benchmark here, and price the campaign. `passed` says whether it is ready."""
    spec, origin = read(file, cluster, certificates)
    try:
        draft = _draft(spec, db, origin, workers)
    except StoreError as error:
        logger.warning(f"{error}; so the cost takes no stored run into account")
        draft = _draft(spec, None, origin, workers)
    campaign, trials = draft.campaign, []
    on_planned(campaign)
    for advice in campaign.simulator.advice():
        logger.info(advice)
    timings: dict[str, list[Timing]] = {name: [] for name in campaign.benchmarks}
    for name, change in itertools.product(campaign.benchmarks, campaign.build_choices()):
        trial, timing = _try(campaign, name, change, seconds)
        trials.append(trial)
        on_trial(trial)
        timings[name] += [timing] if timing else []
    if all(trial.passed for trial in trials) and campaign.simulator.source != Source.REPLAYED:
        _time_benchmarks(draft, timings, seconds)
    return Check(draft.with_trials(timings), trials)


def _try(
    campaign: Campaign, benchmark: str, change: Design, seconds: float
) -> tuple[Trial, Timing | None]:
    design = _roomiest_design(campaign, benchmark) | change
    whole = campaign.simulator.job(benchmark, design)
    directory = Path(tempfile.mkdtemp(prefix="warpsweep-check-"))
    timing, spent_s = None, 0.0

    def run(job: Job) -> tuple[Result, Progress | None]:
        nonlocal timing, spent_s
        result, timing, progress = _run(job, design, directory, seconds - spent_s, Event())
        spent_s += result.wall_s or 0
        return result, progress

    try:
        verify(whole)
        result = simulator_class(whole.kind).trial(whole, run)
    except HostError as error:
        result = Result(Outcome.LOST, str(error), host_fault=True)
    mask(result, secrets_in(campaign.spec.model_dump()))
    label = " ".join([benchmark, describe(change)]).strip()
    missing = ", ".join(name for name in whole.patterns if name not in result.metrics)
    failure = None
    if result.host_fault:
        failure = f"cannot start: {result.reason}"
    elif result.outcome not in _STARTED:
        failure = f"{result.outcome}: {result.reason}"
    elif missing and result.outcome == Outcome.OK:
        failure = f"it gave no value for {missing}: {result.reason}"
    elif missing and result.outcome == Outcome.LIMIT:
        logger.warning(f"{label} gave no value for {missing} before its trial was cut short")
    if not (kept := directory if failure and not result.host_fault else None):
        remove_tree(directory)
    verdict, tail = failure or _success(campaign, result), result.log_tail
    trial = Trial(benchmark, label, design, not failure, result.outcome, verdict, tail, kept)
    return trial, timing if result.outcome != Outcome.LIMIT else None


def _time_benchmarks(draft: Plan, timings: dict[str, list[Timing]], seconds: float) -> None:
    """Time planned runs of each benchmark that has no stored run, side by side."""
    campaign, stop = draft.campaign, Event()
    names = [n for n, b in draft.benchmarks.items() if b.to_run and n not in draft.evidence]

    def time_one(name: str) -> None:
        found, deadline = timings[name], time.monotonic() + seconds
        designs = sorted((run.parameters for run in draft.benchmarks[name].first_runs), key=_values)
        spread = {len(designs) * (2 * n + 1) // (2 * TIMED_DESIGNS) for n in range(TIMED_DESIGNS)}
        for design in (designs[place] for place in sorted(spread) if designs):
            left_s = deadline - time.monotonic()
            if stop.is_set() or (found and 2 * found[-1].wall_s > left_s):
                break
            directory = Path(tempfile.mkdtemp(prefix="warpsweep-check-"))
            job = campaign.simulator.job(name, design)
            _, timing, _ = _run(job, design, directory, left_s, stop)
            remove_tree(directory)
            found += [timing] if timing else []
        if not stop.is_set():
            costs.remember_trials(campaign, name, found)

    if names:
        logger.log(PROGRESS, f"timing {', '.join(names)}, for at most {seconds:g} s each")
    # Measurements share one device.
    cores = 1 if campaign.simulator.source == Source.MEASURED else len(os.sched_getaffinity(0))
    with ThreadPoolExecutor(cores) as pool:
        try:
            list(pool.map(time_one, names))
        finally:
            stop.set()


def _values(design: Design) -> list[tuple[bool, Any]]:
    return [(isinstance(value, str), value) for value in design.values() if value is not None]


def _run(
    job: Job, design: Design, directory: Path, seconds: float, stop: Event
) -> tuple[Result, Timing | None, Progress | None]:
    """Run a job and time it. One that is cut short is extrapolated, if it said how far it got."""
    with monitoring(monitor := Monitor()):
        result = attempt(job, Bench(directory, directory / LOG_NAME, seconds, stop))
    last = monitor.progress()
    if not result.wall_s or result.outcome not in _STARTED:
        return result, None, last
    files = [path for path in directory.rglob("*") if not path.is_symlink()]
    sizes = (_packed_size(directory / LOG_NAME), sum(path.stat().st_size for path in files))
    timing = Timing(design, result.wall_s, result.peak_rss, *sizes)
    if result.outcome != Outcome.TIMEOUT:
        return result, timing, last
    share = last.fraction_done if last else None
    if last and last.seconds_left and share and share >= LEAST_SHARE_TO_EXTRAPOLATE:
        whole_s = result.wall_s + last.seconds_left
        return result, replace(timing, wall_s=whole_s, log_bytes=round(sizes[0] / share)), last
    return result, replace(timing, is_whole=False), last


def _packed_size(log: Path) -> int:
    if not log.exists():
        return 0
    with log.open("rb") as stream:
        sample = stream.read(SAMPLED_LOG_BYTES)
    return round(len(zlib.compress(sample, 3)) * log.stat().st_size / max(len(sample), 1))


def _roomiest_design(campaign: Campaign, benchmark: str) -> Design:
    """A trial should fail for its set-up alone, and not because a kernel does not fit."""
    first, core = next(campaign.designs(benchmark, TRAIN)), campaign.simulator.core
    if campaign.simulator.source == Source.REPLAYED:
        designs = campaign.designs(benchmark, TRAIN)
        recorded = (d for d in designs if campaign.simulator.job(benchmark, d).settings["metrics"])
        return next(recorded, first)
    limits = core.parameters("threads", "registers", "shared_bytes") if core else []
    design = campaign.baseline | {n: campaign.space.parameters[n].values[-1] for n in limits}
    return first if campaign.space.broken_constraint(design) else design


def _success(campaign: Campaign, result: Result) -> str:
    if result.outcome == Outcome.TIMEOUT:
        return f"it started and was {result.reason}, so its output is unchecked (see --seconds)"
    if verdict := (result.reading or {}).get("verdict"):
        return str(verdict)
    if result.outcome == Outcome.LIMIT:
        return f"ok for its first {TRIAL_CYCLES:,} cycles, and every changed option arrived"
    shown = [name for name in campaign.facts.targets if name in result.metrics]
    figures = ", ".join(f"{name} = {cell(result.metrics[name])}" for name in shown)
    return "; ".join(filter(None, [f"ok, {figures}", result.reason]))
