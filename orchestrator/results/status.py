"""How far a campaign and its running simulations have got, and what its failures cost."""

import json
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field, fields, replace
from typing import Any

from sqlalchemy import Connection

from warpsweep.campaign.fields import loaded
from warpsweep.campaign.sections import too_many_failures
from warpsweep.campaign.space.space import CONFIG
from warpsweep.common.text import counted, duration, number, short_name, size, some
from warpsweep.common.units import to_text
from warpsweep.results.campaign import has_driver, spec_of
from warpsweep.sql import activity, campaigns, lease, plan, results
from warpsweep.sql.campaigns import CampaignState, Source, StoredCampaign
from warpsweep.sql.plan import RunState
from warpsweep.sql.results import Condition
from warpsweep.sql.schema import now
from warpsweep.workers.job import Outcome

MOST_CAUSES, NAMED_STALLS = 50, 5
SILENT_DRIVER_S = 15
HOLE_SAMPLE, MIN_HOLE_FAILURES = 5000, 2
UNFIT = "a kernel does not fit, so it was not simulated"


@dataclass(frozen=True)
class HostSnapshot:
    host: str
    running: int
    slots: int
    memory_reserved: int
    memory: int
    ok: int
    problem: str | None


@dataclass(frozen=True)
class Snapshot:
    counts: dict[str, int] = field(default_factory=dict)  # runs, by their state
    hosts: list[HostSnapshot] = field(default_factory=list)
    seconds_left: float | None = None
    waiting: list[str] = field(default_factory=list)  # why runs that could start do not
    active: dict[str, dict[str, Any]] = field(default_factory=dict)  # by each attempt's token


def snapshot_of(stored: StoredCampaign) -> Snapshot:
    """What the campaign's driver last reported."""
    return loaded(Snapshot, stored.progress or {})


@dataclass(frozen=True)
class ActiveRun:
    """One running simulation. What is not known is None."""

    run: str
    benchmark: str
    host: str
    elapsed_s: float
    fraction_done: float | None = None
    seconds_left: float | None = None
    silent_s: float | None = None  # since it last advanced
    stalled: bool = False
    kernel: str | None = None
    launch: int | None = None
    launches: int | None = None
    instructions: int | None = None
    cycles: int | None = None
    instructions_per_s: float | None = None
    memory: int | None = None  # resident now, in bytes
    log: str | None = None  # the path on its host
    config: str | None = None  # its named configuration

    def texts(self) -> dict[str, str]:
        """Give each figure as people read it, under its heading. An unknown one is empty."""
        speed, share = self.instructions_per_s, self.fraction_done
        launch = f"launch {self.launch:,} of {self.launches:,}" if self.launches else None
        silence = "" if self.silent_s is None else f"{duration(self.silent_s)} ago"
        return {
            "elapsed": duration(self.elapsed_s),
            "done": "" if share is None else f"{min(share, 0.99):.0%}",
            "left": "" if self.seconds_left is None else duration(self.seconds_left),
            "advanced": silence + (" (stalled)" if self.stalled else ""),
            "instructions": "" if self.instructions is None else number(self.instructions),
            "speed": "" if speed is None else f"{number(speed)}/s",
            "memory": size(self.memory) if self.memory else "",
            "kernel": ": ".join(filter(None, [launch, self.kernel and short_name(self.kernel)])),
        }

    def describe(self) -> str:
        figures = ", ".join(f"{name} {text}" for name, text in self.texts().items() if text)
        return f"running on {self.host}: {figures}"


def active_runs(connection: Connection, stored: StoredCampaign) -> list[ActiveRun]:
    """Join a campaign's open attempts to what its driver last heard of them."""
    reports, known = snapshot_of(stored).active, {f.name for f in fields(ActiveRun)}
    found = []
    for span in activity.open_attempts(connection, stored.id):
        elapsed_s = max((now() - span.started_at).total_seconds(), 0)
        figures: dict[str, Any] = {"elapsed_s": round(elapsed_s, 1)}
        figures |= {name: v for name, v in reports.get(span.token, {}).items() if name in known}
        figures["config"] = (span.design or {}).get(CONFIG)
        found.append(ActiveRun(span.run, span.benchmark, span.host, **figures))
    return found


def active_run(connection: Connection, stored: StoredCampaign, run: str) -> ActiveRun | None:
    runs = active_runs(connection, stored) if has_driver(connection, stored) else []
    return next((active for active in runs if active.run == run), None)


@dataclass(frozen=True)
class Counts:
    planned: int
    ok: int
    failed: int
    running: int
    pending: int


@dataclass(frozen=True)
class BenchmarkStatus(Counts):
    failures: dict[str, int]  # by outcome


@dataclass(frozen=True)
class FailureCause:
    """Failed runs whose reasons differ in their numbers at most."""

    outcome: str
    reason: str  # that of the example
    runs: int
    benchmarks: list[str]
    example: str | None  # a run's id


@dataclass(frozen=True)
class DriverStatus:
    host: str | None
    pid: int | None


@dataclass(frozen=True)
class RunStatus(Counts):
    """What a campaign's runs, hosts and driver are doing."""

    name: str
    source: Source
    state: CampaignState
    message: str | None
    started_by: str | None
    driver: DriverStatus | None
    driver_silent_s: float | None  # since the driver last wrote
    short: int  # of the successful runs, those that cover only a part of their program
    unattended: int  # pending runs that had started when the driver was last seen
    seconds_left: float | None
    stopping: bool  # its driver starts no more runs
    waiting: list[str]  # what the driver waits for
    hosts: list[HostSnapshot]
    benchmarks: dict[str, BenchmarkStatus]
    active: list[ActiveRun]
    causes: list[FailureCause]  # the commonest first

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    def concerns(self) -> list[str]:
        """Say what holds the campaign up, in whole sentences."""
        found = list(self.waiting)
        if self.stopping:
            verb = "finishes" if self.running == 1 else "finish"
            found = [f"It is stopping once {counted(self.running, 'run')} {verb}."]
        if self.driver_silent_s and self.driver_silent_s > SILENT_DRIVER_S:
            found.append(
                f"Its driver has written nothing for {duration(self.driver_silent_s)}, so these "
                "figures are as old. It may be suspended, or cut off from the database."
            )
        if stalled := [run for run in self.active if run.stalled]:
            names = some((f"{run.run[:10]} on {run.host}" for run in stalled), NAMED_STALLS)
            found.append(f"Stalled, with no advance for a minute or more: {names}.")
        return found


def run_status(connection: Connection, stored: StoredCampaign) -> RunStatus:
    is_driven = has_driver(connection, stored)
    failures = activity.failures(connection, stored.id)
    names = {b.id: b.name for b in campaigns.benchmarks(connection, stored.id)}
    benchmarks, overall = {}, Counter[str]()
    for owner, name in names.items():
        states = plan.states(connection, owner)
        if skipped := states[RunState.SKIPPED]:
            failures.append(activity.Failures(owner, Outcome.INFEASIBLE.value, UNFIT, skipped, ""))
        outcomes = Counter[str]()
        for group in (group for group in failures if group.benchmark_id == owner):
            outcomes[group.outcome] += group.runs
        benchmarks[name] = BenchmarkStatus(*_counts(states, is_driven), failures=dict(outcomes))
        overall += states
    snapshot = snapshot_of(stored) if is_driven else Snapshot()
    is_abandoned = stored.state == CampaignState.RUNNING and not is_driven
    return RunStatus(
        *_counts(overall, is_driven),
        name=stored.name,
        source=stored.source,
        state=CampaignState.ABANDONED if is_abandoned else stored.state,
        message=stored.message,
        started_by=stored.started_by,
        driver=DriverStatus(stored.driver_host, stored.driver_pid) if is_driven else None,
        driver_silent_s=max(lease.silence_s(connection, stored), 0) if is_driven else None,
        short=sum(plan.states(connection, owner, plan.SHORT)[RunState.OK] for owner in names),
        unattended=0 if is_driven else overall[RunState.RUNNING],
        seconds_left=snapshot.seconds_left,
        stopping=is_driven and stored.stop_request == lease.StopMode.DRAIN,
        waiting=snapshot.waiting,
        hosts=snapshot.hosts,
        benchmarks=benchmarks,
        active=active_runs(connection, stored) if is_driven else [],
        causes=_causes(failures, names),
    )


def _counts(states: Counter[str], is_driven: bool) -> tuple[int, int, int, int, int]:
    """With no driver, nobody knows whether a run is still going, so it counts as pending."""
    running = states[RunState.RUNNING] if is_driven else 0
    failed = states[RunState.FAILED] + states[RunState.SKIPPED]
    pending = states[RunState.PENDING] + states[RunState.RUNNING] - running
    return states.total(), states[RunState.OK], failed, running, pending


def _causes(failures: Iterable[activity.Failures], names: dict[int, str]) -> list[FailureCause]:
    causes: dict[tuple[str, str], FailureCause] = {}
    for group in sorted(failures, key=lambda group: -group.runs):
        key = _cause(group.outcome, group.reason)
        first = FailureCause(group.outcome, group.reason, 0, [], group.example or None)
        cause = causes.get(key, first)
        affected = list(dict.fromkeys([*cause.benchmarks, names[group.benchmark_id]]))
        causes[key] = replace(cause, runs=cause.runs + group.runs, benchmarks=affected)
    return sorted(causes.values(), key=lambda cause: -cause.runs)[:MOST_CAUSES]


def _cause(outcome: str, reason: str) -> tuple[str, str]:
    """An exit status or a signal tells causes apart; a cycle or an address does not."""
    return outcome, re.sub(r"(?<!status )(?<!signal )\b(0x\w+|\d+)", "", reason)


def failing_like(connection: Connection, stored: StoredCampaign, run: str) -> list[Condition]:
    """Choose the runs that failed for the same cause as this one."""
    example = results.find_run(connection, run)
    own = _cause(example.outcome or "", example.reason or "")
    groups = activity.failures(connection, stored.id)
    reasons = [group.reason for group in groups if _cause(group.outcome, group.reason) == own]
    return [Condition("outcome", "=", own[:1]), Condition("reason", "=", reasons)]


def holes(connection: Connection, stored: StoredCampaign) -> list[str]:
    """Describe the regions that failed, of which the models learn nothing."""
    failures, found = activity.failures(connection, stored.id), []
    lost_to = {each.benchmark_id for each in failures if each.outcome != Outcome.INFEASIBLE}
    for benchmark in (b for b in campaigns.benchmarks(connection, stored.id) if b.id in lost_to):
        is_its = Condition("benchmark_id", "=", [benchmark.id])
        tests = [is_its, Condition("outcome", "!=", [Outcome.INFEASIBLE])]
        columns, latest = ("parameters", "state", "outcome"), [("id", True)]
        runs = list(results.rows(connection, columns, tests, latest, HOLE_SAMPLE))[::-1]
        failed = [run for run in runs if run[1] == RunState.FAILED]
        if not failed or len(failed) == len(runs):
            continue
        causes = " or ".join(sorted({outcome for *_, outcome in failed}))
        text = f"{benchmark.name}: {len(failed)} of {len(runs)} runs ended as {causes}"
        tried, lost = (
            Counter(setting for design, *_ in group for setting in json.loads(design).items())
            for group in (runs, failed)
        )
        worst = max(lost, key=lambda s: lost[s] - tried[s] * len(failed) / len(runs), default=None)
        if worst and lost[worst] >= min(MIN_HOLE_FAILURES, tried[worst]):
            text += f", {lost[worst]} of the {tried[worst]} with {worst[0]}={to_text(worst[1])}"
        slow = "; dropped timeouts hide slow designs" if Outcome.TIMEOUT in causes else ""
        found.append(f"{text}. That leaves a hole in the space, where models only guess{slow}")
    return found


def shortfalls(connection: Connection, stored: StoredCampaign) -> list[str]:
    """Describe the benchmarks that ended with fewer successful runs than were asked for."""
    spec = spec_of(stored)
    if stored.state != CampaignState.FINISHED or not (spec and spec.sampling.is_open_ended):
        return []
    if spec.goal or spec.budget or spec.sampling.short or not spec.sampling.runs:
        return []  # its runs are only a ceiling
    tally, found = plan.tally(connection, stored.id), []
    for benchmark in campaigns.benchmarks(connection, stored.id):
        got, wanted = tally[benchmark.id, plan.TRAIN, RunState.OK], spec.sampling.runs
        if got < wanted:
            gave_up = too_many_failures(tally[benchmark.id, plan.TRAIN, RunState.FAILED], wanted)
            cause = "too many failed" if gave_up else "no other design is left that can run it"
            found.append(
                f"{benchmark.name} has {got} of the {wanted} training runs asked for: {cause}"
            )
    return found
