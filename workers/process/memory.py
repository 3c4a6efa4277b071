"""A process tree's memory, from Linux's own accounts."""

import contextlib
import re
from pathlib import Path

_HIGH_WATER_MARK = re.compile(r"VmHWM:\s*(\d+) kB")


def tree_peak_rss(pid: int) -> int:
    """The sum of the peak resident sizes of a process and its descendants, in bytes."""
    total = 0
    with contextlib.suppress(OSError):
        process = Path(f"/proc/{pid}")
        if match := _HIGH_WATER_MARK.search((process / "status").read_text(errors="replace")):
            total = int(match[1]) * 1024
        for task in (process / "task").iterdir():
            children = (task / "children").read_text().split()
            total += sum(tree_peak_rss(int(child)) for child in children)
    return total


def oom_kills() -> int:
    """How many processes the kernel has killed for memory since it started."""
    with contextlib.suppress(OSError):
        if match := re.search(r"^oom_kill (\d+)", Path("/proc/vmstat").read_text(), re.MULTILINE):
            return int(match[1])
    return 0
