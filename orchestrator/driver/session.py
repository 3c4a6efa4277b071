"""One driver's time with a campaign, from taking its lease to giving it up."""

import contextlib
import logging
import os
import signal
import subprocess
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

from warpsweep.campaign.facts import SideEffectNote
from warpsweep.clusters.link import Link
from warpsweep.driver import costs, patterns, preflight
from warpsweep.driver.campaign import Campaign
from warpsweep.driver.lease import AlreadyRunningError, Lease, await_vacancy
from warpsweep.driver.loop import Loop, Steering
from warpsweep.driver.run_store import RunStore
from warpsweep.results.campaign import has_driver, this_process, user_name, work_folder
from warpsweep.results.status import Snapshot
from warpsweep.sql import campaigns
from warpsweep.sql.campaigns import CampaignState, StoredCampaign
from warpsweep.sql.database import Database
from warpsweep.sql.lease import StopMode, take
from warpsweep.sql.plan import RunState
from warpsweep.workers.sharing import Demand

logger = logging.getLogger(__name__)

ON_END_LIMIT_S = 300


@dataclass(frozen=True)
class Options:
    workers: int | None = None
    on_start: Callable[[], None] = lambda: None  # called once the campaign is planned and held
    steering: Steering | None = None  # without it, the plan is fixed
    on_progress: Callable[[Snapshot], None] = lambda _: None
    priority: int | None = None  # on a shared cluster; by default that of the campaign file


class EndState(StrEnum):
    FINISHED = "finished"
    HALTED = "halted"
    STOPPED = "stopped"
    INTERRUPTED = "interrupted"  # stopped by a signal


@dataclass(frozen=True)
class Ended:
    state: EndState
    message: str | None
    new_runs: int


def drive(database: Database, campaign: Campaign, options: Options) -> Ended:
    """Plan a campaign and run what is missing from it."""
    if database.on_network_disk:
        logger.warning(
            f"{database} is on a network disk, where SQLite's locks can fail; use a local one"
        )
    await_vacancy(database, campaign.name)
    holder = this_process()
    with database.write() as connection:
        former = campaigns.find(connection, campaign.name)
        if former and has_driver(connection, former):
            raise AlreadyRunningError(former)
        enrolled = preflight.enroll(connection, campaign)
        if not take(connection, enrolled.stored, holder):
            raise AlreadyRunningError(campaigns.get(connection, campaign.name))
        stored = campaigns.get(connection, campaign.name)
    lease = Lease(database, stored.id, holder)
    ended = Ended(EndState.STOPPED, None, 0)
    try:
        told = former.facts["notes"] if former else []
        notes = [note for note in campaign.simulator.notes if note not in told]
        if all(costs.recall_trials(campaign, name) for name in campaign.benchmarks):
            notes = [n for n in notes if not isinstance(n, SideEffectNote)]  # `check` said those
        for note in [*notes, *enrolled.notes]:
            logger.info(note)
        options.on_start()
        patterns.catch_up(database, campaign)
        ended = _run(lease, campaign, stored, options)
        if ended.state in (EndState.FINISHED, EndState.HALTED):
            patterns.catch_up(database, campaign, is_end=True)
    finally:
        was_interrupted = ended.state == EndState.INTERRUPTED
        lease.end(CampaignState.STOPPED if was_interrupted else ended.state, ended.message)
    return ended


def _run(lease: Lease, campaign: Campaign, stored: StoredCampaign, options: Options) -> Ended:
    cluster, steering = campaign.spec.cluster, options.steering or Steering()
    store = RunStore(campaign, lease, options.workers, steering.role)
    before = store.state.counts()
    if not steering.begin(store, lease):
        state, message = steering.end(CampaignState.FINISHED, None)
        return Ended(EndState(state), message, 0)
    workdir = cluster.workdir or str(work_folder(lease.database))
    local = {"slots": options.workers or cluster.slots, "workdir": workdir}
    label = f"{campaign.name} of {stored.started_by or user_name()}"
    identity = Demand(stored.uid, label, options.priority or campaign.spec.driver.priority)
    with _stopping_on_signals(steering, lease) as signals:
        link = Link(cluster, stored.uid, local)
        has_failed = True
        try:
            link.open()
            loop = Loop(campaign, identity, store, link, steering)
            state, message = steering.end(*loop.run(options.on_progress))
            has_failed = False
            options.on_progress(loop.snapshot())
        finally:
            steering.close()
            link.close(leave_running=has_failed or steering.stop == StopMode.LEAVE)
    after = store.state.counts()
    new_runs = max(0, sum(after[each] - before[each] for each in (RunState.OK, RunState.FAILED)))
    was_interrupted = signals and state == CampaignState.STOPPED
    return Ended(EndState.INTERRUPTED if was_interrupted else EndState(state), message, new_runs)


@contextlib.contextmanager
def _stopping_on_signals(steering: Steering, lease: Lease) -> Iterator[list[int]]:
    """Ctrl-C ends the simulations too. A shutdown or a lost terminal leaves them where it can."""
    received: list[int] = []

    def stop(number: int, _: object) -> None:
        if received and number == signal.SIGINT:
            raise KeyboardInterrupt
        received.append(number)
        steering.stop = StopMode.NOW if number == signal.SIGINT else StopMode.LEAVE
        lease.impatient.set()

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
    command, has_finished = campaign.spec.driver.on_end, ended.state == EndState.FINISHED
    if not (command and (ended.state == EndState.HALTED or (has_finished and ended.new_runs))):
        return
    news = {"campaign": campaign.name, "outcome": ended.state, "message": ended.message or ""}
    env = os.environ | {f"WARPSWEEP_{name.upper()}": str(v) for name, v in (news | facts).items()}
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
        logger.warning(f"driver.on_end failed: {error}")
