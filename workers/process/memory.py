"""A process tree's memory, from Linux's own accounts."""

import contextlib
import os
import re
import threading
import time
from pathlib import Path

_HIGH_WATER_MARK = re.compile(rb"VmHWM:\s*(\d+) kB")
_OOM_KILLS = re.compile(rb"^oom_kill (\d+)", re.MULTILINE)
SAMPLING_SHARE, LONGEST_REST_S = 0.1, 0.2


class Sampler:
    """Keeps the sampling of all runs to a small share of the time, however many there are.

    A peak only grows, so a sample that is put off loses nothing while the program runs.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._rested_at = 0.0

    def peak_rss(self, pid: int) -> int | None:
        """None means that it is busy, and should be asked again."""
        started = time.monotonic()
        if started < self._rested_at or not self._lock.acquire(blocking=False):
            return None
        try:
            return tree_peak_rss(pid)
        finally:
            took_s = time.monotonic() - started
            self._rested_at = started + min(took_s / SAMPLING_SHARE, LONGEST_REST_S)
            self._lock.release()


def tree_peak_rss(pid: int) -> int:
    """The sum of the peak resident sizes of a process and its descendants, in bytes."""
    total = 0
    with contextlib.suppress(OSError):
        if match := _HIGH_WATER_MARK.search(_read(f"/proc/{pid}/status")):
            total = int(match[1]) * 1024
        for task in Path(f"/proc/{pid}/task").iterdir():
            children = _read(f"{task}/children").split()
            total += sum(tree_peak_rss(int(child)) for child in children)
    return total


def oom_kills() -> int:
    """How many processes the kernel has killed for memory since it started."""
    with contextlib.suppress(OSError):
        if match := _OOM_KILLS.search(_read("/proc/vmstat")):
            return int(match[1])
    return 0


def _read(path: str) -> bytes:
    """With half the system calls of `open`, each of which hands the interpreter to another run."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        return b"".join(iter(lambda: os.read(descriptor, 1 << 16), b""))
    finally:
        os.close(descriptor)
