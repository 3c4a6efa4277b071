"""What a steered campaign has spent, how near it is to its goal, and what it still needs."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Annotated, Any

from sqlalchemy import Connection

from warpsweep.analysis.goal import ROLES, Check, GoalProgress, designs_in
from warpsweep.campaign.facts import Facts
from warpsweep.campaign.sections import BudgetSpec, GoalSpec
from warpsweep.common.options import Argument, request
from warpsweep.common.text import counted, table
from warpsweep.driver import estimates
from warpsweep.results.campaign import facts_of, spec_of
from warpsweep.results.status import RunStatus, run_status
from warpsweep.sql import activity, campaigns, plan, steering
from warpsweep.sql.campaigns import CampaignState, Source, StoredCampaign
from warpsweep.sql.database import Database
from warpsweep.sql.plan import HOLDOUT, PROPOSAL, SHORT, TRAIN, RunState

_PILOT = "short runs begin after the first whole ones"


@dataclass(frozen=True)
class CheckSummary:
    """The errors are those of the goal's worst target."""

    runs: int
    holdout_runs: int
    tested_runs: int
    error_pct: float | None
    bound_pct: float | None


@dataclass(frozen=True)
class ShortRunSummary:
    runs: int
    in_use: bool
    reason: str  # What a short run is, or else why no more are made.
    cost: float | None  # Of one, in whole runs' time.
    error_pct: float | None  # Of their extrapolation.


@dataclass(frozen=True)
class BenchmarkForecast:
    goal_met: bool | None
    missing: Sequence[str]  # The goal's conditions that are not met, in words.
    training_runs: int  # Whole ones.
    holdout_runs: int
    proposal_runs: int
    short: ShortRunSummary | None
    whole_runs_worth: float  # The simulator time of its training, short and holdout runs.
    power_error_pct: float | None  # Of its estimates, where power is sampled.
    at_ceiling: bool
    runs_needed: int | None
    core_hours_needed: float | None
    checks: Sequence[CheckSummary]


@dataclass(frozen=True)
class Forecast:
    goal: GoalSpec | None  # With its targets filled in.
    budget: BudgetSpec | None
    runs_spent: int
    core_hours_spent: float
    runs_needed: int | None
    core_hours_needed: float | None
    hours_needed: float | None  # The driver's figure, while there is a driver.
    benchmarks: Mapping[str, BenchmarkForecast]

    def to_json(self) -> dict[str, Any]:
        sections = {"goal": self.goal, "budget": self.budget}
        return asdict(self) | {k: v and v.model_dump(mode="json") for k, v in sections.items()}


def forecast(
    connection: Connection, stored: StoredCampaign, seconds_left: float | None = None
) -> Forecast | None:
    """None for a campaign with a fixed plan and no budget."""
    spec = spec_of(stored)
    if not (spec and (spec.is_paced or spec.budget)):
        return None
    facts, tally = facts_of(stored), plan.tally(connection, stored.id)
    spent = steering.spending(connection, stored.id)
    # A campaign that ran out of budget has a message, and still needs runs.
    is_over = stored.state == CampaignState.FINISHED and not stored.message
    benchmarks, designs = {}, designs_in(facts.space)
    every = campaigns.benchmarks(connection, stored.id)
    timed = {each.id: estimates.stored_mean_s(connection, each.id) for each in every}
    means = estimates.filled_in(timed, timed)
    for benchmark in every:
        progress = GoalProgress.of(
            spec.sampling, spec.goal, facts.targets, bool(spec.budget), designs
        )
        progress.count_from(tally, benchmark.id)
        progress.checks = [Check(**c) for c in steering.checks(connection, benchmark.id)]
        whole_s = means.get(benchmark.id)
        benchmarks[benchmark.name] = _benchmark(progress, whole_s, is_over, stored.source)
    runs = [each.runs_needed for each in benchmarks.values()]
    hours = [each.core_hours_needed for each in benchmarks.values()]
    goal = spec.goal if designs > 1 else None
    targets = goal and list(goal.targets or facts.targets[:1])
    return Forecast(
        goal=goal and goal.model_copy(update={"targets": targets}),
        budget=spec.budget,
        runs_spent=spent.runs,
        core_hours_spent=spent.seconds / 3600,
        runs_needed=None if None in runs else sum(filter(None, runs)),
        core_hours_needed=None if None in hours else sum(filter(None, hours), 0.0),
        hours_needed=None if seconds_left is None else seconds_left / 3600,
        benchmarks=benchmarks,
    )


def _benchmark(
    progress: GoalProgress, whole_s: float | None, is_over: bool, source: str
) -> BenchmarkForecast:
    needed, done = progress.runs_needed(), progress.counts
    if is_over or not progress.sampling.is_open_ended:
        needed = Counter({role: progress.unfinished(role) for role in ROLES})
    trained = progress.worth(done[TRAIN, RunState.OK], done[SHORT, RunState.OK])
    hours, missing, at_ceiling = None, progress.missing(), trained + 1 > progress.ceiling
    if is_over and missing:
        needed = None  # It fell short, by a number of runs that nobody knows.
        if TRAIN in progress.exhausted:
            missing.append("too many of its runs failed")
        elif source == Source.REPLAYED and not at_ceiling:
            missing.append("the recording has no more runs to replay")
    if needed is not None and (whole_s is not None or not needed.total()):
        worth = progress.worth(needed[TRAIN] + needed[HOLDOUT], needed[SHORT])
        hours = worth * (whole_s or 0) / 3600
    return BenchmarkForecast(
        goal_met=progress.is_met if progress.goal else None,
        missing=missing,
        training_runs=done[TRAIN, RunState.OK],
        holdout_runs=done[HOLDOUT, RunState.OK],
        proposal_runs=done[PROPOSAL, RunState.OK],
        short=_short_runs(progress),
        whole_runs_worth=trained + done[HOLDOUT, RunState.OK],
        power_error_pct=progress.checks[-1].power_error_pct if progress.checks else None,
        at_ceiling=at_ceiling,
        runs_needed=None if needed is None else needed.total(),
        core_hours_needed=hours,
        checks=[_summary(check, progress.targets) for check in progress.checks],
    )


def _short_runs(progress: GoalProgress) -> ShortRunSummary | None:
    runs = progress.counts[SHORT, RunState.OK]
    if not progress.sampling.short:
        return None
    if not (own := progress.short_plan):
        return ShortRunSummary(runs, False, _PILOT, None, None)
    if progress.short_runs_fail:
        return ShortRunSummary(runs, False, "most of its short runs failed", own.cost, None)
    return ShortRunSummary(runs, bool(own.variant), own.reason, own.cost, own.error_pct)


def _summary(check: Check, targets: Sequence[str]) -> CheckSummary:
    error_pct, bound_pct = (
        max((figures[target] for target in targets if target in figures), default=None)
        for figures in (check.error_pct, check.bound_pct)
    )
    return CheckSummary(check.runs, check.holdout_runs, check.tested_runs, error_pct, bound_pct)


def summary(forecast: Forecast, short_runs: bool = True) -> str:
    return "\n".join([*sentences(forecast), table(*grid(forecast)), *remarks(forecast, short_runs)])


def sentences(forecast: Forecast) -> list[str]:
    lines = []
    if goal := forecast.goal:
        aims = [
            f"a mean error under {goal.error_pct:g}%" if goal.error_pct else "",
            f"a stable top {goal.stable_top}" if goal.stable_top else "",
        ]
        met = [bool(benchmark.goal_met) for benchmark in forecast.benchmarks.values()]
        lines.append(
            f"Goal: {' and '.join(filter(None, aims))} for {', '.join(goal.targets)}; "
            f"met by {sum(met)} of {len(met)} benchmarks."
        )
    budget, spent = forecast.budget, forecast.core_hours_spent
    runs = f" of {budget.runs:,}" if budget and budget.runs else ""
    hours = f" of {_amount(budget.core_hours)}" if budget and budget.core_hours else ""
    until = f", until {budget.until.replace('T', ' ')}" if budget and budget.until else ""
    cost = f" and {_amount(spent)}{hours} core-hours" if spent >= 0.001 or hours else ""
    if budget or cost:
        lines.append(f"Spent: {forecast.runs_spent:,}{runs} runs{cost}{until}.")
    if forecast.runs_needed:
        needed = forecast.core_hours_needed
        more = f", {_amount(needed)} core-hours" if needed else ""
        aside = ", budget aside" if budget else ""
        lines.append(f"Still needed{aside}: about {counted(forecast.runs_needed, 'run')}{more}.")
    return lines


def grid(forecast: Forecast) -> tuple[list[str], list[list[object]]]:
    everyone = forecast.benchmarks.values()
    columns: dict[str, list[object]] = {
        "benchmark": list(forecast.benchmarks),
        "training runs": [each.training_runs for each in everyone],
    }
    if any(each.holdout_runs for each in everyone):
        columns["holdout runs"] = [each.holdout_runs for each in everyone]
    if any(each.short for each in everyone):
        columns["short runs"] = [each.short and each.short.runs for each in everyone]
        columns["cost in whole runs"] = [round(each.whole_runs_worth, 1) for each in everyone]
    if any(each.runs_needed for each in everyone):
        # A benchmark that has missed its goal and may have no more runs needs an unknown number.
        columns["runs needed"] = [
            None if each.goal_met is False and not each.runs_needed else each.runs_needed
            for each in everyone
        ]
    if forecast.goal:
        columns["error expected on new designs"] = [_error(each) for each in everyone]
        columns["goal"] = [_standing(each) for each in everyone]
    return list(columns), [list(row) for row in zip(*columns.values(), strict=True)]


def remarks(forecast: Forecast, short_runs: bool = True) -> list[str]:
    """For each benchmark: what its goal lacks, and how its short runs and power estimates do."""
    subjects: dict[str, list[str]] = {}
    for name, benchmark in forecast.benchmarks.items():
        for remark in _remarks(benchmark if short_runs else replace(benchmark, short=None)):
            subjects.setdefault(remark, []).append(name)
    everyone = len(forecast.benchmarks)
    return [
        f"{'Each benchmark' if len(names) == everyone > 1 else ', '.join(names)}: {remark}."
        for remark, names in subjects.items()
    ]


def _remarks(benchmark: BenchmarkForecast) -> Iterator[str]:
    if benchmark.missing:
        yield f"the goal is not met, since {', and '.join(benchmark.missing)}"
    if (short := benchmark.short) and short.in_use:
        missed = "" if short.error_pct is None else f" and is off by {short.error_pct:.1f}%"
        yield f"a short run is {short.reason}; it takes {short.cost:.0%} of the time{missed}"
    elif short:
        yield short.reason if short.reason == _PILOT else f"whole runs only, since {short.reason}"
    if benchmark.power_error_pct is not None:
        missed = f"{benchmark.power_error_pct:.1f}%"
        yield f"power that is estimated from a run's counters is off by {missed}"


def _amount(hours: float) -> str:
    return f"{hours:,.0f}" if hours >= 100 else f"{hours:.3g}"


def _error(benchmark: BenchmarkForecast) -> str:
    last = benchmark.checks[-1] if benchmark.checks else None
    if not last or last.error_pct is None:
        return ""
    return f"{last.error_pct:.2f}% (probably under {last.bound_pct:.2f}%)"


def _standing(benchmark: BenchmarkForecast) -> str:
    if benchmark.goal_met:
        return "met"
    return "not met; raise sampling.runs" if benchmark.at_ceiling else "not met"


@dataclass(frozen=True)
class Status(RunStatus):
    """All that `warpsweep status` shows. Only a campaign with a goal or a budget has `steering`."""

    steering: Forecast | None = None

    def to_json(self) -> dict[str, Any]:
        found = super().to_json()
        del found["steering"]
        return found | ({"steering": self.steering.to_json()} if self.steering else {})


def campaign_status(connection: Connection, stored: StoredCampaign) -> Status:
    runs = run_status(connection, stored)
    return Status(**vars(runs), steering=forecast(connection, stored, runs.seconds_left))


def status(database: Database, name: str) -> Status:
    with database.read() as connection:
        return campaign_status(connection, campaigns.get(connection, name))


@request
def statuses(
    database: Database,
    campaign: Annotated[
        str | None, Argument("A campaign; by default, list all.", metavar="NAME", is_campaign=True)
    ] = None,
) -> list[Status]:
    if campaign is not None:
        return [status(database, campaign)]
    with database.read() as connection:
        return [campaign_status(connection, stored) for stored in campaigns.every(connection)]


def timeline(database: Database, name: str, limit: int) -> list[activity.Span]:
    """List a campaign's latest attempts and all that are open, the oldest first."""
    with database.read() as connection:
        owner = campaigns.get(connection, name).id
        latest = activity.latest_attempts(connection, owner, limit)
        spans = {span.token: span for span in (*latest, *activity.open_attempts(connection, owner))}
    return sorted(spans.values(), key=lambda span: (span.started_at, span.token))


@dataclass(frozen=True)
class Outline:
    """What a campaign is about, whatever its runs are doing."""

    name: str
    description: str | None
    source: Source
    facts: Facts
    benchmarks: list[str]
    is_scattered: bool  # sampled so that hardly any two designs differ in one parameter alone


def outline(database: Database, name: str) -> Outline:
    with database.read() as connection:
        stored = campaigns.get(connection, name)
        benchmarks = [benchmark.name for benchmark in campaigns.benchmarks(connection, stored.id)]
    spec = spec_of(stored)
    description = spec.description if spec else None
    is_scattered = bool(spec and spec.sampling.is_open_ended)
    return Outline(name, description, stored.source, facts_of(stored), benchmarks, is_scattered)


def names(database: Database) -> list[str]:
    with database.read() as connection:
        return [stored.name for stored in campaigns.every(connection)]
