"""Profilers' files as rows of a table."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from warpsweep.console import warn
from warpsweep.errors import InputError
from warpsweep.tables import read_table
from warpsweep.workers.profilers import read_profile
from warpsweep.workers.profilers.profile import Kernel, combined, merged

_FIRST = ("application", "kernel", "device", "core_mhz", "mem_mhz", "launches", "time_s", "power_w")


def profile_table(
    paths: Sequence[Path], name: str | None, by_kernel: bool, gpu: str | None, config: Path | None
) -> pd.DataFrame:
    """The files are views of one program, except that Accel-Sim's table holds many."""
    profile = merged([read_profile(path, gpu, config) for path in paths])
    for note in profile.notes:
        warn(note)
    if by_kernel and not profile.kernels:
        raise InputError(f"{paths[0]} names no kernel; add a profile, or leave out --by-kernel")
    programs: dict[str, list[Kernel]] = {}
    for kernel in profile.kernels:
        programs.setdefault(kernel.application or name or paths[0].stem, []).append(kernel)
    # The meter saw the whole run, so its power is no one kernel's.
    readings = {k: v for k, v in profile.readings.items() if not by_kernel or k.endswith("_mhz")}
    rows = [
        {"application": program, "launches": part.launches, "time_s": part.seconds}
        | ({"kernel": part.name} if by_kernel else {})
        | part.figures
        for program, kernels in programs.items()
        for part in (kernels if by_kernel else [combined(kernels)])
    ] or [{"application": name or paths[0].stem}]
    table = pd.DataFrame(rows).assign(**readings, device=profile.device)
    table = table.dropna(axis="columns", how="all").round({"core_mhz": 0, "mem_mhz": 0})
    return table[list(dict.fromkeys([*(c for c in _FIRST if c in table), *table]))]


def appended(path: Path, table: pd.DataFrame) -> pd.DataFrame:
    return pd.concat([read_table(path), table], ignore_index=True) if path.exists() else table
