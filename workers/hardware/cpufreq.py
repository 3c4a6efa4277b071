"""The CPU's clock, through the kernel's cpufreq policies. Its files are in kHz."""

import contextlib
from pathlib import Path

from warpsweep.workers.hardware.setup import sysfs
from warpsweep.workers.job import HostError

_LIMITS = ("scaling_min_freq", "scaling_max_freq")


def _folder() -> Path:
    return sysfs() / "devices/system/cpu/cpufreq"


def _read(*names: str) -> dict[int, list[int]]:
    found = {}
    for policy in sorted(_folder().glob("policy*")):
        with contextlib.suppress(OSError, ValueError):  # a policy whose CPUs are all offline
            found[int(policy.name[6:])] = [int((policy / name).read_text()) for name in names]
    return found


def limits() -> dict[int, list[int]]:
    if not (found := _read(*_LIMITS)):
        raise HostError(f"{_folder()} has no policy, so cpu_mhz cannot be set; take it out")
    return found


def has_limits(policy: int, expected: list[int]) -> bool:
    return _read(*_LIMITS).get(policy) == expected


def out_of_range(megahertz: int) -> str | None:
    for low, high in _read("cpuinfo_min_freq", "cpuinfo_max_freq").values():
        if not low <= megahertz * 1000 <= high:
            return f"cpu_mhz = {megahertz} is outside this CPU's {low // 1000} to {high // 1000}"
    return None


def current() -> dict[str, float]:
    """Of the fastest core, since the idle ones say nothing of the benchmark."""
    speeds = [speed for (speed,) in _read("scaling_cur_freq").values()]
    return {"cpu_mhz": max(speeds) / 1000} if speeds else {}


def set_limits(policy: int, low: int, high: int) -> None:
    writes = list(zip(_LIMITS, (low, high), strict=True))
    folder = _folder() / f"policy{policy}"
    try:
        # Older kernels refuse a least clock above the greatest, even for a moment.
        is_rising = low > int((folder / _LIMITS[1]).read_text())
        for name, kilohertz in reversed(writes) if is_rising else writes:
            (folder / name).write_text(str(kilohertz))
    except OSError as error:
        raise HostError(
            f"cannot set the CPU's clock in {folder}: {error.strerror}; run the worker as root"
        ) from None
