"""One driver's time with a campaign, from taking its lease to giving it up."""

import contextlib
import os
import signal
import subprocess
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from warpsweep.analysis.background import BackgroundTrainer
from warpsweep.campaign.campaign import Campaign
from warpsweep.campaign.cluster_spec import ClusterSpec
from warpsweep.campaign.spec import CampaignSpec
from warpsweep.clusters.link import Link
from warpsweep.console import say, warn
from warpsweep.driver import registry
from warpsweep.driver.lease import (
    AlreadyRunningError,
    Tenure,
    await_vacancy,
    has_driver,
    this_process,
)
from warpsweep.driver.ledger import Ledger
from warpsweep.driver.loop import Controls, Loop
from warpsweep.driver.progress import Progress
from warpsweep.errors import InputError
from warpsweep.places import report_path, work_folder
from warpsweep.sql import campaigns, lease
from warpsweep.sql.campaigns import StoredCampaign
from warpsweep.sql.database import Database
from warpsweep.steering import Steering, steering_for

ON_END_LIMIT_S = 300


@dataclass(frozen=True)
class Options:
    workers: int | None = None
    train: bool = True
    on_start: Callable[[], None] | None = None  # called once the campaign is planned and held
    steering: Steering | None = None  # in place of the campaign's own


@dataclass(frozen=True)
class Ended:
    state: str  # finished, halted, stopped or interrupted
    message: str | None
    new_runs: int


def prepare(spec: CampaignSpec, database: Database | None) -> Campaign:
    if database is None:
        return Campaign(spec)
    with database.read() as connection:
        outputs = registry.known_outputs(connection)
    return Campaign(spec, outputs)


def stored_campaign(database: Database, name: str, cluster: ClusterSpec | None = None) -> Campaign:
    """A campaign from the database alone, provided that what it ran on is still the same."""
    with database.read() as connection:
        stored = campaigns.get(connection, name)
    if stored.source == "imported":
        raise InputError(f"{name} holds imported results, so there is nothing to run")
    spec = CampaignSpec.model_validate(stored.definition | {"name": name})
    campaign = prepare(spec.model_copy(update={"cluster": cluster or spec.cluster}), database)
    with database.read() as connection:
        changed = registry.changes(connection, campaign, stored)
    if changed:
        raise InputError(
            f"changed since {name} was planned: {', '.join(changed)}. Restore that to go on, "
            "or plan anew with `warpsweep run FILE`, which keeps the earlier results apart"
        )
    return campaign


def drive(database: Database, campaign: Campaign, options: Options) -> Ended:
    """Plan a campaign and run what is missing from it."""
    if database.on_network_disk:
        warn(f"{database} is on a network disk, where SQLite's locks can fail; use a local one")
    await_vacancy(database, campaign.name, say)
    holder = this_process()
    with database.write() as connection:
        former = campaigns.find(connection, campaign.name)
        if former and has_driver(connection, former):
            raise AlreadyRunningError(former)
        stored, notes = registry.register(connection, campaign)
        if not lease.take(connection, stored, holder):
            raise AlreadyRunningError(campaigns.get(connection, campaign.name))
    tenure = Tenure(database, stored.id, holder, warn)
    ended = Ended("stopped", None, 0)
    try:
        for note in [*campaign.simulator.notes, *notes]:
            say(f"note: {note}")
        if options.on_start:
            options.on_start()
        ended = _run(tenure, campaign, stored, options)
    finally:
        tenure.end(ended.state.replace("interrupted", "stopped"), ended.message)
    return ended


def _run(tenure: Tenure, campaign: Campaign, stored: StoredCampaign, options: Options) -> Ended:
    database, cluster = tenure.database, campaign.spec.cluster
    steering = options.steering or steering_for(campaign)
    ledger = Ledger(campaign, tenure, warn, steering.role)
    before = ledger.board.counts()
    ledger.board.most_at_once = options.workers or ledger.board.most_at_once
    if stored.source == "measured":  # a second run would only wait for the device
        ledger.board.most_per_host = 1
    if not steering.begin(ledger, tenure):
        return Ended(*steering.end("finished", None), 0)
    folder = work_folder(database)
    local = {"slots": options.workers or cluster.slots, "workdir": cluster.workdir or str(folder)}
    title = f"{campaign.name} (replay)" if stored.source == "replayed" else campaign.name
    trainer = BackgroundTrainer(database, campaign.name, report_path(database, stored))

    def tick(snapshot: dict[str, Any]) -> None:
        tenure.progress = snapshot = steering.revise(snapshot)
        progress.show(snapshot)
        # A fit beside a measurement would show in its time and power.
        if options.train and snapshot["counts"].get("pending") and stored.source != "measured":
            trainer.notice(snapshot["counts"].get("ok", 0))

    controls = Controls(warn, tick, steer=lambda: steering.step(controls))
    with _stopping_on_signals(controls, tenure) as signals, trainer, Progress(title) as progress:
        link = Link(cluster, stored.uid, local)
        state = "leave"
        try:
            link.open()
            loop = Loop(
                campaign, stored.uid, tenure, ledger, link, folder / stored.uid / "logs", controls
            )
            state, message = steering.end(*loop.run())
            progress.show(loop.snapshot())
        finally:
            steering.close()
            link.close(leave_running="leave" in (state, controls.stop))
    after = ledger.board.counts()
    new_runs = max(0, sum(after[state] - before[state] for state in ("ok", "failed")))
    return Ended("interrupted" if signals and state == "stopped" else state, message, new_runs)


@contextlib.contextmanager
def _stopping_on_signals(controls: Controls, tenure: Tenure) -> Iterator[list[int]]:
    """Ctrl-C ends the simulations too. A shutdown or a lost terminal leaves them where it can."""
    received: list[int] = []

    def stop(number: int, _: object) -> None:
        if received and number == signal.SIGINT:
            raise KeyboardInterrupt
        received.append(number)
        controls.stop = "now" if number == signal.SIGINT else "leave"
        tenure.impatient.set()

    numbers = [signal.SIGINT, signal.SIGTERM]
    numbers += [signal.SIGHUP] if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN else []
    is_main = threading.current_thread() is threading.main_thread()
    former = {number: signal.signal(number, stop) for number in numbers if is_main}
    try:
        yield received
    finally:
        for number, handler in former.items():
            signal.signal(number, handler)


def announce_end(campaign: Campaign, ended: Ended, facts: dict[str, object]) -> None:
    """Run the campaign's `on_end` command, with the news in its environment."""
    command = campaign.spec.driver.on_end
    if not command or not (
        ended.state == "halted" or (ended.state == "finished" and ended.new_runs)
    ):
        return
    news = {
        "campaign": campaign.name,
        "outcome": ended.state,
        "message": ended.message or "",
    } | facts
    env = os.environ | {f"WARPSWEEP_{name.upper()}": str(value) for name, value in news.items()}
    folder = campaign.spec.folder if Path(campaign.spec.folder).is_dir() else None
    try:
        subprocess.run(
            command,
            env=env,
            cwd=folder,
            stdin=subprocess.DEVNULL,
            stdout=2,
            timeout=ON_END_LIMIT_S,
            check=True,
        )
    except (OSError, subprocess.SubprocessError) as error:
        warn(f"driver.on_end failed: {error}")
