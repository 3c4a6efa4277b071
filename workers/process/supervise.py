"""Runs one program in a process group of its own, with a time limit and a log."""

import errno
import os
import resource
import select
import shlex
import signal
import subprocess
import threading
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO

from warpsweep.workers.process.guard import MARK, Guard, kill_group, kill_marked
from warpsweep.workers.process.memory import Sampler, oom_kills
from warpsweep.workers.process.turns import turns

DISK_FULL = (errno.ENOSPC, errno.EDQUOT)
HANG_GRACE_S = 20.0
SECRETS = ("WARPSWEEP_DB", "PGPASSWORD")  # a program may print its environment into its log

_guard = Guard()
_sampler = Sampler()


@dataclass(frozen=True)
class Launch:
    argv: tuple[str, ...]
    env: dict[str, str] = field(default_factory=dict)  # added to the worker's own
    unset: tuple[str, ...] = ()
    last_words: bytes | None = None  # after printing this, the program has nothing left to do

    def environment(self) -> dict[str, str]:
        hidden = (*self.unset, *SECRETS)
        return {name: text for name, text in os.environ.items() if name not in hidden} | self.env

    def shell_command(self) -> str:
        settings = [f"{name}={shlex.quote(text)}" for name, text in self.env.items()]
        return " ".join([*settings, shlex.join(self.argv)])


@dataclass(frozen=True)
class Exit:
    status: int  # negative for a signal
    wall_s: float = 0.0
    peak_rss: int = 0
    timed_out: bool = False
    cancelled: bool = False
    oom_killed: bool = False

    def describe(self) -> str:
        if self.status >= 0:
            return f"exit status {self.status}"
        return f"signal {-self.status} ({signal.strsignal(-self.status)})"


def supervise(
    launch: Launch, directory: Path, log: Path, time_limit_s: float, cancel: threading.Event
) -> Exit:
    """Run to the end, leaving no process behind. Raises OSError if it cannot start."""
    # An aborting simulator would dump gigabytes; children inherit the limit.
    resource.setrlimit(resource.RLIMIT_CORE, (0, resource.getrlimit(resource.RLIMIT_CORE)[1]))
    _guard.start()
    kills_before, started = oom_kills(), time.monotonic()
    with (
        log.open("wb", buffering=0) as sink,
        subprocess.Popen(
            launch.argv,
            cwd=directory,
            env=launch.environment() | {MARK: f"{_guard.id}/{directory.name}"},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        ) as process,
    ):
        watch = _Watch(process, sink, cancel, started, time_limit_s, launch.last_words)
        try:
            _guard.watch(process.pid)
            turns.end()
            watch.follow()
        finally:
            # The leader is not reaped yet, so its number still names this group.
            kill_group(process.pid)
            _guard.release(process.pid)
            _, status, usage = os.wait4(process.pid, 0)
            process.returncode = os.waitstatus_to_exitcode(status)
        wall_s = watch.elapsed()
        turns.take(is_starting=False)
        if not watch.drain() or watch.cut_short:
            kill_marked(f"/{directory.name}")
    # A child's count starts from its parent's size, so only a larger one is the child's own.
    own_size = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    counted = usage.ru_maxrss * 1024 if usage.ru_maxrss > own_size else 0
    killed = process.returncode in (-signal.SIGKILL, 128 + signal.SIGKILL)
    return Exit(
        status=process.returncode,
        wall_s=wall_s,
        peak_rss=max(watch.peak_rss, counted),
        timed_out=watch.cut_short and not cancel.is_set() and not watch.said_last_words,
        cancelled=cancel.is_set(),
        oom_killed=killed and not watch.cut_short and oom_kills() > kills_before,
    )


class _Watch:
    """Copies a program's output to its log. A full disk holds the program up and loses nothing."""

    def __init__(
        self,
        process: subprocess.Popen[bytes],
        sink: BinaryIO,
        cancel: threading.Event,
        started: float,
        time_limit_s: float,
        last_words: bytes | None,
    ) -> None:
        assert process.stdout
        self._pid, self._pipe = process.pid, process.stdout.fileno()
        self._sink, self._cancel, self._last_words = sink, cancel, last_words
        self._limit_s = time_limit_s
        self._started = started
        self._open = True
        self._poll = select.poll()
        self._poll.register(self._pipe, select.POLLIN)
        self.peak_rss = 0
        self.cut_short = self.said_last_words = False

    def elapsed(self) -> float:
        return time.monotonic() - self._started

    def follow(self) -> None:
        next_sample, nap = 0.3, 0.0005
        while not os.waitid(os.P_PID, self._pid, os.WEXITED | os.WNOHANG | os.WNOWAIT):
            elapsed = self.elapsed()
            if self._cancel.is_set() or elapsed > self._limit_s:
                self.cut_short = True
                return
            if elapsed >= next_sample and (peak := _sampler.peak_rss(self._pid)) is not None:
                self.peak_rss = max(self.peak_rss, peak)
                next_sample = elapsed + min(elapsed, 5.0)
            if self._open:
                self._copy(min(next_sample - elapsed, 0.5) if next_sample > elapsed else 0.5)
            else:
                time.sleep(nap := min(nap * 2, 0.2))

    def drain(self) -> bool:
        """Copy what is left. False if something that escaped the group still holds the pipe."""
        give_up = self.elapsed() + 1.0
        while self._open and self.elapsed() < give_up:
            self._copy(0.1)
        return not self._open

    def _copy(self, wait_s: float) -> None:
        if not self._poll.poll(wait_s * 1000):
            return
        data = os.read(self._pipe, 1 << 16)
        self._open = bool(data)
        if self._last_words and self._last_words in data:
            self.said_last_words = True
            self._limit_s = self.elapsed() + HANG_GRACE_S
        while data and not self._cancel.is_set():
            try:
                data = data[self._sink.write(data) :]
            except OSError as error:
                if error.errno not in DISK_FULL:
                    raise
                time.sleep(0.5)
                self._started += 0.5
