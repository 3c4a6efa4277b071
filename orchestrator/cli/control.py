"""Commands that watch and steer a campaign."""

import sys
import time
from collections.abc import Mapping
from typing import Annotated, Any

import typer

from warpsweep.cli.options import DEFAULT_DB, Db, Json, Name, campaign_names
from warpsweep.console import duration, out, out_json, say, size, table
from warpsweep.errors import InputError, suggestion

app = typer.Typer()
PANEL = "Watch and steer"
WATCH_EVERY_S = 2
CLEAR_SCREEN = "\x1b[H\x1b[2J"
COUNTS = ("planned", "ok", "failed", "running", "pending")


@app.command(rich_help_panel=PANEL)
def status(
    name: Annotated[
        str | None,
        typer.Argument(
            metavar="NAME", help="A campaign; by default, list all.", autocompletion=campaign_names
        ),
    ] = None,
    json: Json = False,
    watch: Annotated[bool, typer.Option("--watch", help="Repeat until its driver ends.")] = False,
    db: Db = DEFAULT_DB,
) -> None:
    """Show a campaign's runs, hosts and time left, or list the campaigns."""
    from warpsweep.driver import status as progress
    from warpsweep.sql import campaigns
    from warpsweep.sql.database import Database

    with Database(db) as database:
        while True:
            with database.read() as connection:
                chosen = [campaigns.get(connection, name)] if name else campaigns.every(connection)
                reports = [progress.status(connection, stored) for stored in chosen]
            if watch and not json and sys.stdout.isatty():
                print(CLEAR_SCREEN, end="")
            if json:
                out_json(reports[0] if name else reports)
            else:
                out(_details(reports[0]) if name else _listing(reports))
            if not (watch and any(report["driver"] for report in reports)):
                return
            time.sleep(WATCH_EVERY_S)


def _listing(reports: list[dict[str, Any]]) -> str:
    columns = ["name", "source", "state", *COUNTS]
    return table(columns, [[report[column] for column in columns] for report in reports])


def _details(report: Mapping[str, Any]) -> str:
    from warpsweep.steering.wording import summary

    state = report["state"]
    if driver := report["driver"]:
        state += f" on {driver['host']} as pid {driver['pid']}"
    if report["seconds_left"] is not None:
        state += f", about {duration(report['seconds_left'])} left"
    if state == "abandoned":
        state += " by its driver; `warpsweep resume` goes on"
    if report["unattended"]:
        state += f". Of the pending runs, {report['unattended']} had started and may be going on"
    rows = [
        [
            name,
            *(b[c] for c in COUNTS),
            ", ".join(f"{n} {kind}" for kind, n in b["failures"].items()),
        ]
        for name, b in report["benchmarks"].items()
    ]
    rows += [["all", *(report[count] for count in COUNTS), ""]] if len(rows) > 1 else []
    hosts = [
        [
            host["host"],
            f"{host['running']} of {host['slots']}",
            f"{size(host['memory_reserved'])} of {size(host['memory'])}",
            host["ok"],
            host["problem"] or "",
        ]
        for host in report["hosts"]
    ]
    parts = [
        f"{report['name']} ({report['source']}): {state}",
        report["message"],
        table(["benchmark", *COUNTS, "failures"], rows),
        summary(report["steering"]) if "steering" in report else "",
        table(["host", "slots in use", "memory reserved", "ok", "problem"], hosts) if hosts else "",
    ]
    return "\n\n".join(filter(None, parts))


@app.command(rich_help_panel=PANEL)
def stop(
    name: Name,
    now: Annotated[
        bool, typer.Option("--now/--drain", help="End the running simulations, or let them finish.")
    ] = False,
    wait: Annotated[bool, typer.Option(help="Wait until the driver has ended.")] = True,
    db: Db = DEFAULT_DB,
) -> None:
    """Stop a campaign's driver, from any terminal or host. `resume` goes on later."""
    from warpsweep.driver.lease import has_driver
    from warpsweep.sql import campaigns
    from warpsweep.sql.database import Database

    with Database(db) as database:
        with database.write() as connection:
            stored = campaigns.get(connection, name)
            if not has_driver(connection, stored):
                return out(f"{name} is not running.")
            request = "now" if now else stored.stop_request or "drain"
            campaigns.change(connection, stored.id, stop_request=request)
        say(f"{name} stops {'now' if now else 'once its running simulations have finished'}")
        while wait:
            time.sleep(0.2)
            with database.read() as connection:
                present = campaigns.get(connection, name)
                if present.driver_token != stored.driver_token or not has_driver(
                    connection, present
                ):
                    return out(f"{name} has stopped.")
    return None


@app.command(rich_help_panel=PANEL)
def retry(
    name: Name,
    outcome: Annotated[
        list[str] | None,
        typer.Option(help="Only runs that ended so, such as timeout; may be repeated."),
    ] = None,
    db: Db = DEFAULT_DB,
) -> None:
    """Queue a campaign's failed runs again, for the next `resume` or `run`."""
    from warpsweep.cli.driving import command_for
    from warpsweep.driver.lease import AlreadyRunningError, has_driver
    from warpsweep.sql import campaigns, plan
    from warpsweep.sql.database import Database
    from warpsweep.workers.job import Outcome

    failures = [kind.value for kind in Outcome if kind != Outcome.OK]
    outcomes = [word.strip() for text in outcome or [] for word in text.split(",")]
    for word in (word for word in outcomes if word not in failures):
        raise InputError(f"{word!r} is not a way to fail; {suggestion(word, failures)}")
    with Database(db) as database, database.write() as connection:
        stored = campaigns.get(connection, name)
        if stored.source == "imported":
            raise InputError(f"{name} holds imported results, which cannot be run again")
        if has_driver(connection, stored):
            raise AlreadyRunningError(stored)
        owners = [benchmark.id for benchmark in campaigns.benchmarks(connection, stored.id)]
        plan.reopen(connection, keys := plan.failed_keys(connection, owners, outcomes))
        if keys:
            campaigns.change(connection, stored.id, state="stopped", message=None)
    next_step = f"; `{command_for('resume', name, database)}` runs them" if keys else ""
    out(f"Runs queued again: {len(keys)}{next_step}")


@app.command(rich_help_panel=PANEL)
def gc(
    older_than: Annotated[
        str | None, typer.Option(metavar="AGE", help="Also delete logs this old, such as 7d or 0s.")
    ] = None,
    failed: Annotated[bool, typer.Option("--failed", help="Old logs of failures too.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say what would go.")] = False,
    db: Db = DEFAULT_DB,
) -> None:
    """Delete what killed runs left behind, and old logs. Results are never touched."""
    from warpsweep.driver.logs import collect_garbage
    from warpsweep.space.units import to_seconds
    from warpsweep.sql.database import Database

    age_s = to_seconds(older_than) if older_than else None
    with Database(db) as database:
        count, freed = collect_garbage(database, age_s, failed, dry_run)
    out(
        f"{'Would delete' if dry_run else 'Deleted'} {count} logs and leftovers, {size(freed)} here"
    )
