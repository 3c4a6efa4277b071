"""Setting a campaign up, and running it."""

import itertools
import shlex
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from warpsweep.commands import results
from warpsweep.commands.base import DEFAULT_DB, Call, Json, Lazy, Panel, command
from warpsweep.commands.methods import Base, method
from warpsweep.common.errors import InputError
from warpsweep.common.log import out, out_json
from warpsweep.common.options import Option, PathLike
from warpsweep.common.text import cell, counted, duration, size, table

if TYPE_CHECKING:
    import pandas as pd

    from warpsweep.campaign.space.space import Parameter
    from warpsweep.commands import progress
    from warpsweep.driver.campaign import Campaign
    from warpsweep.driver.costs import Range
    from warpsweep.steering import check, launch
else:
    check, launch = Lazy("steering.check"), Lazy("steering.launch")
    progress = Lazy("commands.progress")

SHOWN_DESIGNS = 5
SHOWN_VALUES = 12
SHOWN_LOG_LINES = 8

Detach = Annotated[bool, Option("Go on in the background.")]


def _results(work: "launch.Launch") -> "pd.DataFrame":
    progress.follow_apart(work)
    return results.Methods(work.db).results(work.name)


class Methods(Base):
    init = method(lambda: launch.init)
    create_tables = method(lambda: launch.create_tables, lambda _: None)
    dry_run = method(lambda: check.dry_run)
    run = method(lambda: launch.run, _results)
    resume = method(lambda: launch.resume, _results)
    demo = method(lambda: launch.demo, _results)
    check = method(lambda: check.check)


@command("demo", lambda: launch.demo, Panel.RUN, "--dir demo", takes_db=False)
def demo(call: Call["launch.Launch"]) -> None:
    """Replay a campaign of recorded runs; needs no simulator."""
    call.db = str(Path(call["folder"], DEFAULT_DB))
    progress.follow(call())
    out(f"Explore it with `{shlex.join(['warpsweep', 'dashboard', '--db', call.db])}`")


@command("init", lambda: launch.init, Panel.RUN, "", "mine.toml --kind command", takes_db=True)
def init(
    call: Call[Path],
    tables: Annotated[bool, Option("Instead, make the tables of a shared database.")] = False,
) -> None:
    """Write a commented campaign file to start from."""
    if tables:
        out(f"{launch.create_tables(call.db)} has its tables.")
    else:
        out(f"Wrote {(file := call())}. Edit it, then try it with `warpsweep check {file}`.")


@command("check", lambda: check.check, Panel.RUN, "campaign.toml")
def check_(call: Call["check.Check"], json: Json = False) -> None:
    """Check a campaign's set-up, and briefly try each benchmark."""
    found = call() if json else call(on_planned=_describe, on_trial=_show_trial)
    if json:
        out_json(found.to_json())
    if failed := dict.fromkeys(trial.benchmark for trial in found.trials if not trial.passed):
        raise InputError(f"the trial of {', '.join(failed)} failed; mend that, and check again")
    if not json:
        _show_cost(found.plan, call["file"])
        out(f"\nReady: `warpsweep run {call['file']}` starts it.")


@command(
    "run",
    lambda: launch.run,
    Panel.RUN,
    "campaign.toml --dry-run",
    "campaign.toml --workers 16 --detach",
)
def run(
    call: Call["launch.Launch"],
    dry_run: Annotated[bool, Option("Only show the plan and its cost.")] = False,
    json: Annotated[bool, Option("With --dry-run, print JSON.")] = False,
    detach: Detach = False,
) -> None:
    """Plan and run a campaign. Run again, it does only what is missing."""
    if dry_run:
        options = {name: call[name] for name in ("workers", "cluster", "certificates")}
        plan = check.dry_run(call.db, call["file"], **options)
        return out_json(plan.to_json()) if json else _show_plan(plan, call["file"])
    if json:
        raise InputError(
            "--json goes with --dry-run; for a campaign that runs, use `status --json`"
        )
    return progress.follow(call(), detach)


@command("resume", lambda: launch.resume, Panel.RUN, "gtx480", "gtx480 --cluster local")
def resume(call: Call["launch.Launch"], detach: Detach = False) -> None:
    """Go on with a campaign, from the database alone."""
    progress.follow(call(), detach)


def _show_plan(plan: "check.Plan", file: PathLike) -> None:
    spec = plan.campaign.spec
    _describe(plan.campaign)
    rows = [[n, b.training, b.holdout, b.reused, b.to_run] for n, b in plan.benchmarks.items()]
    out(table(["benchmark", "training", "holdout", "finished", "to run"], rows))
    if spec.is_paced:
        out("Its runs are planned as results arrive, and it may stop after fewer.")
    if spec.sampling.short:
        out("They are counted here as whole runs. Some of that time will go to more, short ones.")
    waiting = ((name, b.first_runs[:SHOWN_DESIGNS]) for name, b in plan.benchmarks.items())
    for name, runs in itertools.islice(((name, runs) for name, runs in waiting if runs), 1):
        out(f"\nThe first runs of {name}:")
        out(table(["role", *runs[0].parameters], [[r.role, *r.parameters.values()] for r in runs]))
        if argv := plan.campaign.simulator.job(name, runs[0].parameters).argv:
            out(f"\nThe first one runs: {shlex.join(argv)}")
    _show_cost(plan, file)
    out("\nThis was a dry run: nothing was run or stored.")


def _describe(campaign: "Campaign") -> None:
    space, sampling = campaign.space, campaign.spec.sampling
    out(
        f"{campaign.name} ({campaign.simulator.source}): {sampling.method} sampling of "
        f"{counted(space.size, 'design')}{' before constraints' * bool(space.constraints)}, "
        f"with seed {sampling.seed}"
    )
    rows = [[p.name, _values(p), cell(campaign.baseline[p.name]), p.option or ""] for p in space]
    out(table(["parameter", "values", "baseline", ""], rows))
    for constraint in space.constraints:
        out(f"where {constraint.text}")
    out()


def _values(parameter: "Parameter") -> str:
    texts = [cell(value) for value in parameter.values]
    if len(texts) > SHOWN_VALUES:
        texts = [*texts[:3], "...", f"{texts[-1]} ({len(texts)} values)"]
    return f"{', '.join(texts)} {parameter.unit or ''}".strip()


def _show_trial(trial: "check.Trial") -> None:
    from warpsweep.campaign.space.space import describe

    out(f"{trial.label}: {trial.verdict}")
    if trial.directory:
        ending = "".join(f"  | {line}\n" for line in trial.log_tail.splitlines()[-SHOWN_LOG_LINES:])
        out(f"{ending}  at {describe(trial.design)}\n  its files are in {trial.directory}")


def _show_cost(plan: "check.Plan", file: PathLike) -> None:
    cost, spec = plan.cost, plan.campaign.spec
    if not cost.slot_hours:
        return out(f"\nIts cost is unknown, with no run stored; `warpsweep check {file}` times it.")
    if not cost.benchmarks:
        return out("\nIt needs no simulator time.")
    rows = [
        [name, b.runs, _spread(b.run_s, _time), size(b.memory) if b.memory else "", b.source]
        for name, b in cost.benchmarks.items()
    ]
    out("\n" + table(["benchmark", "to run", "each takes", "memory", "estimated from"], rows))
    slots = counted(cost.slots, "slot") if cost.slots else "each slot"
    figures = {
        "slot-hours": _spread(cost.slot_hours, lambda h: f"{round(float(f'{h:.2g}'), 3):,g}"),
        f"time on {slots}": _spread(cost.hours, lambda hours: _time(3600 * hours)),
        f"memory for {slots}": _spread(cost.memory, size),
        "disk": _spread(cost.disk, size),
    }
    out("\n" + "\n".join(f"{name}: {text}" for name, text in figures.items()))
    if not cost.slots:
        out("The file does not give every host's slots; --workers N gives the time on N.")
    if cost.untimed:
        out(f"No run of {', '.join(cost.untimed)} is stored; `warpsweep check {file}` times them.")
    if any(benchmark.run_s.high is None for benchmark in cost.benchmarks.values()):
        out("For an upper bound, let a trial finish, as with `warpsweep check --seconds 3600`.")
    if spec.is_paced and not (spec.sampling.runs or (spec.budget and spec.budget.runs)):
        out("That is for its first runs alone: neither sampling.runs nor budget.runs limits it.")
    return None


def _time(seconds: float) -> str:
    return f"{seconds:.2g} s" if seconds < 10 else duration(seconds)


def _spread(figure: "Range | None", text: Callable[[float], str]) -> str:
    if figure is None:
        return "unknown"
    if figure.high is None:
        return f"at least {text(figure.low)}"
    if text(figure.low) == text(figure.high):
        return f"about {text(figure.likely)}"
    return f"about {text(figure.likely)} ({text(figure.low)} to {text(figure.high)})"
