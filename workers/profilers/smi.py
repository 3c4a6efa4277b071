"""nvidia-smi's samples: `--query-gpu` as CSV, with or without units, and `dmon`."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime

from warpsweep.workers.profilers.cells import cells, one_device
from warpsweep.workers.profilers.profile import Profile, ProfileError, sampled
from warpsweep.workers.text import finite_number

# The instant reading comes first, as the plain one is a mean over a second on newer GPUs.
_FIELDS = {
    "power_w": (("power.draw.instant", "power.draw", "power.draw.average", "pwr"), 1.0),
    "core_mhz": (("clocks.current.sm", "clocks.current.graphics", "pclk"), 1.0),
    "mem_mhz": (("clocks.current.memory", "mclk"), 1.0),
    "busy_util": (("utilization.gpu", "sm"), 0.01),
    "memory_busy_util": (("utilization.memory", "mem"), 0.01),
}
_CSV_HEADER = re.compile(r'(^|,) ?"?power\.draw[\w.]*( \[W\])?"? ?(,|$)')
_DEVICE_FIELDS = ("index", "gpu", "uuid", "pci.bus_id", "serial", "name")


def read(lines: Sequence[str], gpu: str | None) -> Profile | None:
    rows, skipped = _rows(lines)
    if not rows:
        return None
    field = next((name for name in _DEVICE_FIELDS if name in rows[0]), "")
    device = one_device([row.get(field, "") for row in rows], gpu)
    rows = [row for row in rows if row.get(field, "") == device]
    has_times = all("timestamp" in row for row in rows)
    times = [_moment(row["timestamp"]) if has_times else 0.0 for row in rows]
    if times != sorted(times):
        raise ProfileError("its timestamps run backwards; give one log of one run")
    series = {}
    for figure, (names, size) in _FIELDS.items():
        for name in reversed(names):
            values = (finite_number(re.sub(r" ?(W|MHz|%)$", "", row.get(name, ""))) for row in rows)
            samples = [(t, v * size) for t, v in zip(times, values, strict=True) if v is not None]
            if samples:
                series[figure] = samples
    if "power_w" not in series:
        raise ProfileError("none of its power readings is a number; this GPU may have no meter")
    notes = [f"{skipped} lines are not whole samples, and are left out"] if skipped else []
    return Profile(readings=sampled(series), device=rows[0].get("name"), notes=notes)


def _rows(lines: Sequence[str]) -> tuple[list[dict[str, str]], int]:
    """The header comes again in a loop's log, and the last line is often cut by the kill."""
    header: list[str] = []
    rows, skipped, is_dmon = [], 0, False
    for line in (line for line in lines if line.strip(", \t")):
        if re.match(r"#.*\bgpu\b.*\bpwr\b", line):
            header, is_dmon = line[1:].split(), True
        elif _CSV_HEADER.search(line) and "--" not in line:
            header = [re.sub(r" ?\[.*\]$", "", name) for name in cells(line)]
        elif header and not line.startswith("#"):
            row = line.split() if is_dmon else cells(line)
            if len(row) == len(header):
                rows.append(dict(zip(header, row, strict=True)))
            else:
                skipped += 1
    return rows, skipped


def _moment(text: str) -> float:
    try:
        return datetime.fromisoformat(text.replace("/", "-")).replace(tzinfo=UTC).timestamp()
    except ValueError:
        raise ProfileError(f"{text[:40]!r} is not a timestamp as nvidia-smi writes it") from None
