"""Runs one program in a process group of its own, with a time limit and a log."""

import contextlib
import errno
import os
import random
import re
import resource
import select
import shlex
import signal
import subprocess
import threading
import time
import uuid
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO

from warpsweep.workers.process.guard import MARK, Guard, kill_group, kill_marked
from warpsweep.workers.process.monitor import ProgressReader, current_monitor

# Copying inputs or reading a long log must not hold the others up.
LONGEST_TURN_S = 0.02

_SIZES = re.compile(rb"VmHWM:\s*(\d+) kB\s+VmRSS:\s*(\d+) kB")
_OOM_KILLS = re.compile(rb"^oom_kill (\d+)", re.MULTILINE)
_MAPPED_CODE = re.compile(rb"^\S+ ..x. (?:\S+ +){3}(/.*)$", re.MULTILINE)
_FLAGS = re.compile(rb"flags:\s*([0-7]+)")
_NOT_FILES = ("/proc/", "/sys/", "/dev/")
SAMPLING_SHARE, LONGEST_REST_S = 0.1, 0.2

DISK_FULL = (errno.ENOSPC, errno.EDQUOT)
HANG_GRACE_S = 20.0
LONGEST_HELD_LINE = 1 << 16
CPU_SAMPLED_AFTER_S = 4.0
SECRETS = ("WARPSWEEP_DB", "PGPASSWORD")  # a program may print its environment into its log

_guard = Guard()


class Turns:
    """Hundreds of threads that share the interpreter would all finish late, with their slots empty.

    In turn, the first slots are filled again while the last runs are still being read.
    """

    def __init__(self, longest_s: float = LONGEST_TURN_S) -> None:
        self._longest_s = longest_s
        self._lock = threading.Lock()
        self._starting: deque[tuple[int, threading.Event]] = deque()
        self._ending: deque[tuple[int, threading.Event]] = deque()
        self._holder: int | None = None
        self._expires = 0.0

    def take(self, *, is_starting: bool) -> None:
        """Wait for this thread's turn."""
        called = threading.Event()
        with self._lock:
            queue = self._starting if is_starting else self._ending
            queue.append((threading.get_ident(), called))
        while not called.is_set():
            with self._lock:
                if time.monotonic() >= self._expires:
                    self._call_next()
            # Between them, those who wait look twice in a turn's time, and not all at once.
            called.wait(random.uniform(0, min(self._longest_s * self.waiting(), 0.5)))

    def end(self) -> None:
        with self._lock:
            if self._holder == threading.get_ident():
                self._call_next()

    def waiting(self) -> int:
        return len(self._starting) + len(self._ending)

    def _call_next(self) -> None:
        self._holder, self._expires = None, 0.0
        if queue := self._starting or self._ending:
            self._holder, called = queue.popleft()
            self._expires = time.monotonic() + self._longest_s
            called.set()


turns = Turns()


@dataclass
class Sample:
    """Sums over a process and its descendants. Sizes are in bytes and paths are absolute."""

    peak_rss: int = 0
    rss: int = 0
    cpu_s: float = 0.0
    executed: set[str] = field(default_factory=set)  # programs, libraries and scripts
    opened: set[str] = field(default_factory=set)  # files that are open for reading alone


class Sampler:
    """Keeps the sampling of all runs to a small share of the time, however many there are.

    A peak only grows, so a sample that is put off loses nothing while the program runs.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._rested_at = 0.0

    def sample(self, pid: int, with_cpu: bool, with_files: bool) -> Sample | None:
        """None means that it is busy, and should be asked again."""
        started = time.monotonic()
        if started < self._rested_at or not self._lock.acquire(blocking=False):
            return None
        try:
            return sample_tree(pid, with_cpu, with_files)
        finally:
            took_s = time.monotonic() - started
            self._rested_at = started + min(took_s / SAMPLING_SHARE, LONGEST_REST_S)
            self._lock.release()


def walk(pid: int) -> Iterator[int]:
    """A process and its descendants."""
    yield pid
    with contextlib.suppress(OSError):
        for task in Path(f"/proc/{pid}/task").iterdir():
            for child in _read(f"{task}/children").split():
                yield from walk(int(child))


def sample_tree(root: int, with_cpu: bool = True, with_files: bool = False) -> Sample:
    found = Sample()
    for pid in walk(root):
        with contextlib.suppress(OSError):
            if sizes := _SIZES.search(_read(f"/proc/{pid}/status")):
                found.peak_rss += int(sizes[1]) * 1024
                found.rss += int(sizes[2]) * 1024
            if with_cpu:
                # Its own user and system time, and those of the children that it has reaped.
                ticks = _read(f"/proc/{pid}/stat").rpartition(b")")[2].split()[11:15]
                found.cpu_s += sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")
            if with_files:
                found.executed |= _executed(pid)
                found.opened.update(_opened(pid))
    return found


def _executed(pid: int) -> set[str]:
    paths = {os.fsdecode(path) for path in _MAPPED_CODE.findall(_read(f"/proc/{pid}/maps"))}
    program, *words = map(os.fsdecode, _read(f"/proc/{pid}/cmdline").split(b"\0"))
    if re.fullmatch(r"(\w*sh|python|perl|ruby)[\d.]*", Path(program).name):
        script = next((word for word in words if not word.startswith("-")), "")
        paths.add(os.path.realpath(Path(f"/proc/{pid}/cwd", script)))
    return set(filter(_is_file, paths))


def _opened(pid: int) -> Iterator[str]:
    for descriptor in Path(f"/proc/{pid}/fd").iterdir():
        with contextlib.suppress(OSError):
            if _is_file(path := str(descriptor.readlink())):
                flags = _FLAGS.search(_read(f"/proc/{pid}/fdinfo/{descriptor.name}"))
                if flags and int(flags[1], 8) & os.O_ACCMODE == os.O_RDONLY:
                    yield path


def _is_file(path: str) -> bool:
    # Unlike Path.is_file, this takes a name that is too long for no file at all.
    return path.startswith("/") and not path.startswith(_NOT_FILES) and os.path.isfile(path)  # noqa: PTH113


def oom_kills() -> int:
    """How many processes the kernel has killed for memory since it started."""
    with contextlib.suppress(OSError):
        if match := _OOM_KILLS.search(_read("/proc/vmstat")):
            return int(match[1])
    return 0


def _read(path: str) -> bytes:
    """Read with half the system calls of `open`, each of which lets another thread in."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        return b"".join(iter(lambda: os.read(descriptor, 1 << 16), b""))
    finally:
        os.close(descriptor)


_sampler = Sampler()


@dataclass(frozen=True)
class Launch:
    argv: tuple[str, ...]
    env: dict[str, str] = field(default_factory=dict)  # added to the worker's own
    unset: tuple[str, ...] = ()
    last_words: bytes | None = None  # after printing this, the program has nothing left to do
    progress: ProgressReader | None = None
    observe: bool = False  # whether to note the files that it executes and opens

    def environment(self) -> dict[str, str]:
        hidden = (*self.unset, *SECRETS, "OPENBLAS_THREAD_TIMEOUT")  # The command sets the last.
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
    executed: frozenset[str] = frozenset()  # as far as the samples of an observed launch show
    opened: frozenset[str] = frozenset()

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
    launch_id = uuid.uuid4().hex
    kills_before, started = oom_kills(), time.monotonic()
    with (
        log.open("wb", buffering=0) as sink,
        subprocess.Popen(
            launch.argv,
            cwd=directory,
            env=launch.environment() | {MARK: f"{_guard.id}/{launch_id}/{directory.name}"},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        ) as process,
    ):
        watch = _Watch(process, sink, cancel, started, time_limit_s, launch)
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
            kill_marked(launch_id)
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
        executed=frozenset(watch.executed),
        opened=frozenset(watch.opened),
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
        launch: Launch,
    ) -> None:
        assert process.stdout
        self._pid, self._pipe = process.pid, process.stdout.fileno()
        self._sink, self._cancel, self._launch = sink, cancel, launch
        self._limit_s = time_limit_s
        self._started = started
        self._open = True
        self._poll = select.poll()
        self._poll.register(self._pipe, select.POLLIN)
        self._monitor = current_monitor()
        self._monitor.begin(str(sink.name))
        self._partial_line = self._previewed = b""
        self.peak_rss = 0
        self.executed: set[str] = set()
        self.opened: set[str] = set()
        self.cut_short = self.said_last_words = False

    def elapsed(self) -> float:
        return time.monotonic() - self._started

    def follow(self) -> None:
        next_sample, nap = 0.3, 0.0005
        while not os.waitid(os.P_PID, self._pid, os.WEXITED | os.WNOHANG | os.WNOWAIT):
            elapsed = self.elapsed()
            if self._is_over(elapsed):
                self.cut_short = True
                return
            if elapsed >= next_sample and self._sample(elapsed):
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
        if self._partial_line:
            self._write(self._read_progress(b""))
        return not self._open

    def _is_over(self, elapsed: float) -> bool:
        self._monitor.look()
        if self._cancel.is_set():
            return True
        if self.said_last_words:
            return elapsed > self._limit_s
        is_late = elapsed > self._limit_s and not self._monitor.spares(self._limit_s)
        return is_late or self._monitor.should_end()

    def _sample(self, elapsed: float) -> bool:
        found = _sampler.sample(self._pid, elapsed > CPU_SAMPLED_AFTER_S, self._launch.observe)
        if found:
            self.peak_rss = max(self.peak_rss, found.peak_rss)
            self.executed |= found.executed
            self.opened |= found.opened
            self._monitor.sampled(found.rss, found.cpu_s)
        return found is not None

    def _copy(self, wait_s: float) -> None:
        if not self._poll.poll(wait_s * 1000):
            self._preview_partial_line()
            return
        data = os.read(self._pipe, 1 << 16)
        self._open = bool(data)
        if self._launch.last_words and self._launch.last_words in data:
            self.said_last_words = True
            self._limit_s = self.elapsed() + HANG_GRACE_S
        self._write(self._read_progress(data))

    def _preview_partial_line(self) -> None:
        """Read a line that is not ended yet, as a bar that starts with a carriage return is."""
        if (reader := self._launch.progress) and self._partial_line not in (b"", self._previewed):
            self._previewed = self._partial_line
            reader.feed(self._partial_line)
            self._monitor.printed(reader.reading)

    def _read_progress(self, data: bytes) -> bytes:
        """Pass whole lines through the launch's reader. No data means the end of the output."""
        if not (reader := self._launch.progress):
            self._monitor.printed(None)
            return data
        held = self._partial_line + data
        cut = max(held.rfind(b"\n"), held.rfind(b"\r")) + 1
        if not data or len(held) - cut > LONGEST_HELD_LINE:
            cut = len(held)
        self._partial_line = held[cut:]
        kept = reader.feed(held[:cut]) if cut else b""
        self._monitor.printed(reader.reading)
        return kept

    def _write(self, data: bytes) -> None:
        while data and not self._cancel.is_set():
            try:
                data = data[self._sink.write(data) :]
            except OSError as error:
                if error.errno not in DISK_FULL:
                    raise
                time.sleep(0.5)
                self._started += 0.5
