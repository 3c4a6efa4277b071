"""Follows a campaign that runs: a bar on a terminal, and plain lines anywhere else."""

import contextlib
import os
import signal
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterable
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from pathlib import Path
from typing import TYPE_CHECKING

from warpsweep.analysis.forecast import summary
from warpsweep.commands.base import command_for
from warpsweep.common.errors import InputError, WarpsweepError
from warpsweep.common.failures import explained
from warpsweep.common.log import out, say, show_log
from warpsweep.common.text import counted, duration, plain
from warpsweep.driver.campaign import Campaign
from warpsweep.driver.session import EndState
from warpsweep.results.campaign import own_file_name, work_folder
from warpsweep.results.status import Snapshot
from warpsweep.sql import activity, campaigns
from warpsweep.sql.campaigns import Source
from warpsweep.sql.database import Database
from warpsweep.sql.plan import RunState
from warpsweep.steering.launch import Launch
from warpsweep.steering.run import Conclusion, Ending, Observer, run
from warpsweep.workers.site import private_mode

if TYPE_CHECKING:
    from rich.progress import Progress as Bar

FIRST_LINE_AFTER_S = 5
MAX_LINE_INTERVAL_S = 300


class Progress(Observer, contextlib.ExitStack):
    _bar: "Bar | None" = None
    _printed_line = ""
    tell = staticmethod(say)

    def started(self, database: Database, campaign: Campaign) -> None:
        self._title = campaign.name + " (replay)" * (campaign.simulator.source == Source.REPLAYED)
        self._has_total = not campaign.spec.is_paced  # or it is a forecast, which jumps about
        self._started = self._printed = time.monotonic()
        if sys.stderr.isatty():
            from rich import progress
            from rich.console import Console

            self._bar = progress.Progress(
                progress.TextColumn("{task.description}", markup=False),
                progress.BarColumn(bar_width=24),
                progress.TextColumn("{task.fields[line]}", markup=False),
                console=Console(stderr=True),
                transient=True,
            )
            self._task = self._bar.add_task(plain(self._title), total=None, line="")
            self.callback(self._bar.stop)

    def progressed(self, snapshot: Snapshot) -> None:
        counts, now = Counter(snapshot.counts), time.monotonic()
        failed = counts[RunState.FAILED] + counts[RunState.SKIPPED]
        done, total = counts[RunState.OK] + failed, counts.total()
        is_waiting = done < total and all(host.problem is not None for host in snapshot.hosts)
        left = snapshot.seconds_left if done < total and not is_waiting else None
        stalled = sum(run["stalled"] for run in snapshot.active.values())
        parts = {
            f"{done:,}/{total:,} runs" if self._has_total else counted(done, "run"): True,
            f"{failed:,} failed": failed,
            f"{counts[RunState.RUNNING]:,} running": counts[RunState.RUNNING],
            f"{stalled} stalled": stalled,
            "waiting for workers": is_waiting,
            f"about {duration(left or 0)} left": (left or 0) >= 1,
        }
        line = ", ".join(part for part, is_shown in parts.items() if is_shown)
        interval = min(max((now - self._started) / 10, FIRST_LINE_AFTER_S), MAX_LINE_INTERVAL_S)
        interval = MAX_LINE_INTERVAL_S if line == self._printed_line else interval
        if self._bar:
            known_total = total if self._has_total else None
            self._bar.start()
            self._bar.update(self._task, completed=done, total=known_total, line=line)
        elif now - self._printed >= interval:
            self._printed, self._printed_line = now, line
            say(f"{self._title}: {line}")

    def ended(self, database: Database, ending: Ending) -> None:
        self.close()
        self.tell(_describe_ending(database, ending))


def _describe_ending(database: Database, ending: Ending) -> str:
    ended, status = ending.ended, ending.status
    with database.read() as connection:
        hosts = activity.work_by_host(connection, campaigns.get(connection, status.name).id)
    capped = sum(host.capped for host in hosts)
    verb = "replayed" if status.source == Source.REPLAYED else "run"
    cut_short = f"{capped} cut short by a cap, " if capped else ""
    line = (
        f"{status.name} {ended.state}: {status.ok - capped} ok, {cut_short}{status.failed} failed, "
        f"{status.pending} pending ({ended.new_runs} {verb} now)"
    )
    goal = [ended.message, summary(status.steering, short_runs=False)] if status.steering else []
    return "\n".join(filter(None, [line, *goal]))


def follow(work: Launch, detach: bool = False) -> None:
    with _Printer(_fork_off() if detach else None) as printer:
        ending = run(work, printer)
    if ending.ended.state == EndState.INTERRUPTED:
        sys.exit(130)


class _Printer(Progress):
    tell = staticmethod(out)

    def __init__(self, tell_parent: Callable[[Path], None] | None) -> None:
        super().__init__()
        self._tell_parent = tell_parent

    def started(self, database: Database, campaign: Campaign) -> None:
        if self._tell_parent:
            name = campaign.name
            log = work_folder(database) / f"{own_file_name(name)}.driver.log"
            out(f"{name} goes on in the background as pid {os.getpid()}, writing to {log}")
            out(f"Follow it with `{command_for('status', name, database)} --watch`")
            self._tell_parent(log)
        super().started(database, campaign)

    def ended(self, database: Database, ending: Ending) -> None:
        super().ended(database, ending)
        if ending.is_stopped:
            say(f"Go on with `{command_for('resume', ending.status.name, database)}`")
        elif ending.status.failed and ending.status.ok:
            say(f"`{command_for('status', ending.status.name, database)}` says why runs failed")

    def concluded(self, conclusion: Conclusion) -> None:
        from warpsweep.commands.models import show_rankings, show_summary
        from warpsweep.commands.optimize import show_answer

        if conclusion.verdict:
            out("\n".join(["", *conclusion.verdict]))
        show_summary(conclusion.models)
        for target, rankings in conclusion.changes.items():
            out()
            show_rankings(target, rankings)
        for answer in conclusion.answers:
            show_answer(answer)
        out(f"\nReport: {conclusion.report}")


def _fork_off() -> Callable[[Path], None]:
    """Go on in a child. The parent waits until that has a campaign to run, or has failed."""
    hear, tell = os.pipe()
    if child := os.fork():
        os.close(tell)
        has_started = os.read(hear, 1)
        os._exit(0 if has_started else os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
    os.close(hear)
    os.setsid()

    def let_parent_go(log: Path) -> None:
        log.parent.mkdir(parents=True, exist_ok=True)
        log.touch(private_mode(log))
        with log.open("ab") as sink, Path(os.devnull).open() as nothing:
            os.dup2(nothing.fileno(), sys.stdin.fileno())
            for stream in (sys.stdout, sys.stderr):
                os.dup2(sink.fileno(), stream.fileno())
        os.write(tell, b".")
        os.close(tell)

    return let_parent_go


def follow_apart(work: Launch) -> None:
    """Drive in another process, which shares no event loop or signal handler with a notebook."""
    ours, theirs = Pipe()
    start = f"import warpsweep.__main__, {__name__} as m; m.serve({theirs.fileno()})"
    with (
        ours,
        subprocess.Popen(
            [sys.executable, "-P", "-c", start],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
            pass_fds=[theirs.fileno()],
            start_new_session=True,  # so that it hears each interrupt once, from here
        ) as process,
    ):
        theirs.close()
        try:
            ours.send(work)
            _relay(process.stdout or ())
        except KeyboardInterrupt:
            process.send_signal(signal.SIGINT)
            _relay(process.stdout or ())
            raise
        with contextlib.suppress(EOFError, OSError):
            kind, message = ours.recv()
            raise kind(message)
    if process.returncode:
        raise WarpsweepError(f"the driver ended with status {process.returncode}; run it again")


def _relay(lines: Iterable[str]) -> None:
    """A notebook shows this process's stderr, and not its children's."""
    for line in lines:
        print(line, end="", file=sys.stderr, flush=True)


def serve(descriptor: int) -> None:
    os.set_inheritable(descriptor, False)
    parent = Connection(descriptor)
    show_log()
    try:
        with Progress() as observer:
            run(parent.recv(), observer)
    except KeyboardInterrupt:
        sys.exit(130)
    except Exception as error:
        if not (known := explained(error)):
            raise
        parent.send((InputError if isinstance(known, InputError) else WarpsweepError, str(known)))
