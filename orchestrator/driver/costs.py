"""Estimates what a campaign will cost before it starts."""

import contextlib
import json
import os
import statistics
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, NamedTuple

from sqlalchemy import Connection

from warpsweep.campaign.facts import side_effects
from warpsweep.campaign.sections import BATCH_KINDS, ClusterSpec
from warpsweep.clusters.supervisor import state_folder
from warpsweep.common.hashing import content_hash
from warpsweep.common.text import counted
from warpsweep.common.units import Design
from warpsweep.driver.campaign import Campaign
from warpsweep.driver.estimates import REMEMBERED_RUNS, Estimates, filled_in, seconds_left
from warpsweep.driver.progress import same_benchmarks
from warpsweep.sql import activity, attempts
from warpsweep.sql.campaigns import Source
from warpsweep.sql.plan import PlannedRun
from warpsweep.workers.job import Outcome

SIZED_LOGS = 5
# A range reaches this factor to either side. The first is for enough runs of the very set-up.
NARROW, WIDE, ENOUGH_RUNS = 1.5, 2.0, 5


class Range(NamedTuple):
    """A figure with no `high` is only known to be at least `low`."""

    low: float
    likely: float
    high: float | None


@dataclass(frozen=True)
class Timing:
    """What one run took."""

    design: Design
    wall_s: float
    peak_rss: int | None = None
    log_bytes: int | None = None  # compressed, as it is kept
    folder_bytes: int | None = None  # while it runs
    is_whole: bool = True  # if not, it was cut short and takes longer


@dataclass(frozen=True)
class Evidence:
    timings: list[Timing]
    source: str  # in words
    is_same_setup: bool = True


@dataclass(frozen=True)
class BenchmarkCost:
    runs: int
    source: str
    run_s: Range  # the mean of its runs
    longest_s: float
    memory: int | None  # bytes, for its largest run
    log_bytes: float | None
    folder_bytes: float | None


@dataclass(frozen=True)
class Cost:
    """What the runs that are still to do will take. What is not known is None."""

    slot_hours: Range | None
    slots: int | None
    hours: Range | None  # on those slots
    memory: Range | None  # bytes, with every slot in use
    disk: Range | None  # bytes of kept logs, and of the folders of running simulations
    benchmarks: dict[str, BenchmarkCost]
    untimed: list[str]  # benchmarks that are taken to be like the others

    def to_json(self) -> dict[str, Any]:
        found: dict[str, Any] = {"slots": self.slots, "untimed": self.untimed}
        figures = {"slot_hours": self.slot_hours, "hours": self.hours}
        figures |= {"memory_bytes": self.memory, "disk_bytes": self.disk}
        for name, figure in figures.items():
            found[name] = figure.likely if figure else None
            found[f"{name}_range"] = [figure.low, figure.high] if figure else None
        sources = {name: cost.source for name, cost in self.benchmarks.items()}
        return found | {"estimated_from": sources}


def stored_evidence(connection: Connection, campaign: Campaign, benchmark: str) -> Evidence | None:
    """Find runs of the same benchmark in any campaign, on the most similar simulator.

    A cap on instructions or cycles decides a run's time, so it is never carried across set-ups.
    """
    is_capped = Outcome.LIMIT in campaign.simulator.usable and not campaign.spec.sampling.short
    for owners, is_same in same_benchmarks(connection, campaign, benchmark):
        if is_capped and not is_same:
            break
        stored = activity.costs(connection, owners, REMEMBERED_RUNS, with_capped=is_same)
        if runs := [run for run in stored if run.wall_s]:
            sizes = {run.run: _log_bytes(connection, run.run) for run in runs[:SIZED_LOGS]}
            timings = [
                Timing(run.parameters, run.wall_s or 0, run.peak_rss, sizes.get(run.run))
                for run in runs
            ]
            source = counted(len(runs), "stored run") + ("" if is_same else " of another set-up")
            return Evidence(timings, source, is_same)
    return None


def _log_bytes(connection: Connection, run: str) -> int | None:
    for attempt in attempts.of_run(connection, run)[-1:]:
        with contextlib.suppress(OSError):  # it may lie on another host
            return Path(attempt.log_path).stat().st_size if attempt.log_path else None
    return None


def recall_trials(campaign: Campaign, benchmark: str) -> list[Timing]:
    """Recall the trials that `check` last made of this benchmark, simulator and side effects."""
    with contextlib.suppress(OSError, ValueError, TypeError):
        saved = json.loads(_trials_file(campaign, benchmark).read_text())
        return [Timing(**fields) for fields in saved]
    return []


def evidence_of_trials(timings: list[Timing]) -> Evidence:
    if whole := [timing for timing in timings if timing.is_whole]:
        return Evidence(whole, counted(len(whole), "trial run"))
    return Evidence(timings, "a trial run that was cut short")


def remember_trials(campaign: Campaign, benchmark: str, timings: Sequence[Timing]) -> None:
    path = _trials_file(campaign, benchmark)
    with contextlib.suppress(OSError):  # then a dry run asks for another check
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps([asdict(timing) for timing in timings]))


def _trials_file(campaign: Campaign, benchmark: str) -> Path:
    effects = [vars(effect) for effect in side_effects(campaign.simulator.notes)]
    name = content_hash([campaign.simulator.identity(benchmark), effects])
    return state_folder() / f"trial-{name}.json"


def benchmark_cost(evidence: Evidence, sample: Sequence[PlannedRun], runs: int) -> BenchmarkCost:
    """Price `runs` runs, going by a sample of them."""
    timings, model = evidence.timings, Estimates()
    for timing in timings:
        model.observe(timing.design, timing.wall_s, timing.peak_rss)
    # The model is of log time, so its mean falls short by a factor that the timed runs reveal.
    timed = [model.seconds(timing.design) or 0 for timing in timings]
    planned = [model.seconds(run.parameters) or 0 for run in sample]
    likely = statistics.fmean(planned or timed) * (model.mean_s or 0) / statistics.fmean(timed)
    factor = NARROW if evidence.is_same_setup and len(timings) >= ENOUGH_RUNS else WIDE
    is_whole, at_least = all(timing.is_whole for timing in timings), Range(likely, likely, None)
    logs = [timing.log_bytes for timing in timings if timing.log_bytes is not None]
    folders = [timing.folder_bytes for timing in timings if timing.folder_bytes is not None]
    return BenchmarkCost(
        runs=runs,
        source=evidence.source,
        run_s=Range(likely / factor, likely, likely * factor) if is_whole else at_least,
        longest_s=max(planned, default=likely),
        memory=model.peak_rss or None,
        log_bytes=statistics.fmean(logs) if logs else None,
        folder_bytes=max(folders, default=None),
    )


def total_cost(
    campaign: Campaign, runs: dict[str, int], costs: dict[str, BenchmarkCost], slots: int | None
) -> Cost:
    count = sum(runs.values())
    if not count or campaign.simulator.source == Source.REPLAYED:
        nothing = Range(0.0, 0.0, 0.0)
        return Cost(nothing, slots, nothing, None, None, {}, [])
    if slots and campaign.simulator.source == Source.MEASURED:  # A host measures one at a time.
        slots = min(slots, len(campaign.spec.cluster.hosts) or campaign.spec.cluster.jobs)
    untimed = [name for name in runs if runs[name] and name not in costs]
    waiting = dict(enumerate(runs.values()))
    timed = {place: costs[name].run_s for place, name in enumerate(runs) if name in costs}
    if not (means := filled_in({place: each.likely for place, each in timed.items()}, waiting)):
        return Cost(None, slots, None, None, None, {}, untimed)
    likely = sum(means[place] * waiting[place] for place in waiting) / 3600
    low = sum(waiting[place] * each.low for place, each in timed.items()) / 3600
    high = sum(waiting[place] * (each.high or 0) for place, each in timed.items()) / 3600
    is_bounded = not untimed and all(each.high for each in timed.values())
    work = Range(low, likely, high if is_bounded else None)
    if (budget := campaign.spec.budget) and (most := budget.core_hours):
        work = Range(min(work.low, most), min(work.likely, most), min(work.high or most, most))
    busy, hours = min(slots or 1, count), None
    if slots and (span_s := seconds_left(means, [], waiting, slots)):
        # No number of slots shortens the longest run.
        span = max(span_s * work.likely / likely, *(c.longest_s for c in costs.values())) / 3600
        share = span / work.likely
        hours = Range(work.low * share, span, work.high and work.high * share)
    memory = None
    if full := [cost.memory * busy for cost in costs.values() if cost.memory]:
        # A run that was cut short may not have reached its peak.
        memory = Range(min(full) / NARROW, max(full), max(full) * NARROW if is_bounded else None)
    disk = _disk(campaign, list(costs.values()), busy, count)
    return Cost(work, slots, hours, memory, disk, costs, untimed)


def _disk(campaign: Campaign, costs: Sequence[BenchmarkCost], busy: int, runs: int) -> Range | None:
    """Runs whose logs are of unknown size are taken to be like the others, with no upper bound."""
    if not (sized := sum(cost.runs for cost in costs if cost.log_bytes is not None)):
        return None
    keeps_logs = campaign.spec.driver.keep_logs == "all"
    logs = sum(cost.runs * (cost.log_bytes or 0) for cost in costs) if keeps_logs else 0
    likely = logs * runs / sized + busy * max(cost.folder_bytes or 0 for cost in costs)
    is_bounded = sized == runs and all(cost.run_s.high for cost in costs)
    return Range(likely / WIDE, likely, likely * WIDE if is_bounded else None)


def slots_of(cluster: ClusterSpec, workers: int | None) -> int | None:
    """Count the runs that can go at once, where the campaign file says enough."""
    if cluster.kind == "local":
        return workers or cluster.slots or len(os.sched_getaffinity(0))
    if cluster.kind in BATCH_KINDS:
        stated = [cluster.jobs * (cluster.slots or 0)]
    else:
        stated = [cluster.settings_of(host).slots or 0 for host in cluster.hosts]
    return min(sum(stated), workers or sum(stated)) if stated and all(stated) else workers
