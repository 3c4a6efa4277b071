"""Nsight Compute's CSV: the raw page, the details, or a summary of each kernel's launches."""

import re
from collections.abc import Iterator, Sequence

from warpsweep.workers.profilers.cells import SECONDS, cells, one_device, size_of
from warpsweep.workers.profilers.profile import Kernel, Profile, ProfileError, by_name
from warpsweep.workers.text import finite_number

# Each utilisation's counters, the preferred first, and then its label on the details page.
# They can differ fourfold, so the preferred one gives what ncu's own sets of metrics show.
UTILISATIONS = {
    "dram_util": ("dram__throughput", "gpu__dram_throughput", "DRAM Throughput", "SOL DRAM"),
    "issue_util": ("smsp__issue_active", "sm__issue_active", "Issue Slots Busy"),
    "l2_util": ("lts__throughput", "lts__t_sectors", "L2 Cache Throughput", "SOL L2 Cache"),
    "l1_util": ("l1tex__throughput", "L1/TEX Cache Throughput", "SOL L1/TEX Cache"),
    "sp_util": ("smsp__pipe_fma_cycles_active", "sm__pipe_fma_cycles_active"),
    "dp_util": (
        *("sm__inst_executed_pipe_fp64", "smsp__inst_executed_pipe_fp64"),
        "sm__pipe_fp64_cycles_active",
    ),
    "int_util": ("smsp__pipe_alu_cycles_active", "sm__pipe_alu_cycles_active"),
    "tensor_util": ("sm__pipe_tensor_cycles_active",),
    "ldst_util": ("sm__inst_executed_pipe_lsu", "smsp__inst_executed_pipe_lsu"),
    "tex_util": ("sm__inst_executed_pipe_tex", "smsp__inst_executed_pipe_tex"),
    "sfu_util": ("sm__inst_executed_pipe_xu", "smsp__inst_executed_pipe_xu"),
    "occupancy_util": ("sm__warps_active", "Achieved Occupancy"),
}
# Power is averaged over the time that has elapsed, so the share of that is preferred.
_SUFFIXES = (".avg.pct_of_peak_sustained_elapsed", ".avg.pct_of_peak_sustained_active", "")
_TIME = ("gpu__time_duration.sum", "gpu__time_duration.avg", "Duration")
_CYCLES = ("gpc__cycles_elapsed.max", "sm__cycles_elapsed.avg", "Elapsed Cycles")
_CLOCKS = {
    "core_mhz": (*(f"{u}__cycles_elapsed.avg.per_second" for u in ("gpc", "sm")), "SM Frequency"),
    "mem_mhz": ("dram__cycles_elapsed.avg.per_second", "DRAM Frequency", "Memory Frequency"),
}
_MEGAHERTZ = {"hz": 1e-6, "khz": 1e-3, "mhz": 1.0, "ghz": 1e3} | {
    f"cycle/{unit}": 1e-6 / size for unit, size in SECONDS.items()
}
_DECIMAL_COMMA = re.compile(r"[\d.]+,(\d{1,2}|\d{4,})|\d{1,3}(\.\d{3}){2,}")

METRICS = [_TIME[0], *(names[0] + _SUFFIXES[0] for names in UTILISATIONS.values())]

Metrics = dict[str, tuple[str, str]]  # name -> value, unit


def read(lines: Sequence[str], gpu: str | None) -> Profile | None:
    launches: dict[tuple[str, ...], Metrics] = {}
    counts: dict[tuple[str, ...], str] = {}
    for row, units in _rows(lines):
        key = (row["ID"], row.get("Process ID", ""), row.get("Device", ""), row["Kernel Name"])
        counts[key] = row.get("Invocations", "1")
        metrics = launches.setdefault(key, {})
        if "Metric Name" in row:
            metrics[row["Metric Name"]] = (row["Metric Value"], row.get("Metric Unit", ""))
        else:
            metrics |= {name: (text, units.get(name, "")) for name, text in row.items()}
    if not launches:
        return None
    device = one_device([key[2] for key in launches], gpu)
    chosen = {key: metrics for key, metrics in launches.items() if key[2] == device}
    texts = (text for metrics in chosen.values() for text, _ in metrics.values())
    by_comma = any(map(_DECIMAL_COMMA.fullmatch, texts))
    kernels = by_name(_kernel(key[3], counts[key], chosen[key], by_comma) for key in chosen)
    if not any(kernel.figures or kernel.seconds for kernel in kernels):
        raise ProfileError("it has no time or utilisation; profile with `ncu --set detailed`")
    named = next(iter(chosen.values())).get("device__attribute_display_name")
    return Profile(kernels, device=named[0] if named else None)


def _rows(lines: Sequence[str]) -> Iterator[tuple[dict[str, str], dict[str, str]]]:
    """The program's own output and the profiler's progress may lie among them."""
    header: list[str] = []
    units: dict[str, str] = {}
    for number, line in enumerate(lines, start=1):
        names = cells(line) if "Kernel Name" in line else []
        if "Kernel Name" in names and ("ID" in names or {"Invocations", "Average"} <= set(names)):
            header, units = names, {}
        elif header and re.match(r'"?\d*"?,', line):
            row = dict(zip(header, cells(line), strict=False))
            if "Average" in row:  # a summary has a row for each shape of a kernel's launches
                shape = (row.get(name, "") for name in ("Block Size", "Grid Size", "Invocations"))
                row |= {"ID": " ".join(shape), "Metric Value": row["Average"]}
            last = "Metric Value" if "Metric Name" in header else header[-1]
            if last not in row or (line.count('"') % 2 and not row.get("Rule Name")):
                raise ProfileError(f"line {number} is cut off; profile again, or remove that line")
            if row["ID"]:
                yield row, units
            else:
                units = row


def _kernel(name: str, invocations: str, metrics: Metrics, by_comma: bool) -> Kernel:
    def first(names: Sequence[str], sizes: dict[str, float]) -> float | None:
        for text, unit in (metrics[name] for name in names if name in metrics):
            plain = text.replace(".", "").replace(",", ".") if by_comma else text
            if (number := finite_number(plain)) is not None:
                return number * size_of(unit, sizes)
        return None

    figures = {
        figure: first([n + suffix for n in names for suffix in _SUFFIXES], {"%": 0.01, "": 0.01})
        for figure, names in UTILISATIONS.items()
    } | {clock: first(names, _MEGAHERTZ) for clock, names in _CLOCKS.items()}
    known = {figure: value for figure, value in figures.items() if value is not None}
    launches = int(re.sub(r"\D", "", invocations) or 1)
    each = first(_TIME, SECONDS), first(_CYCLES, {"cycle": 1, "": 1})
    seconds, cycles = (amount and amount * launches for amount in each)
    return Kernel(name, launches, seconds, cycles, known)
