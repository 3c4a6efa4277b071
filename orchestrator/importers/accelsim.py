"""Reads the tables of Accel-Sim's get_stats.py and merge-stats.py, as runs or as utilisations.

The script subtracts only the statistics that its settings list as aggregates, and old versions
subtract none. The table does not say which were, so its other figures have to.
"""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate, chain, dropwhile, pairwise, product
from pathlib import Path
from typing import Literal

import pandas as pd

from warpsweep.campaign.file import read_text
from warpsweep.campaign.space.space import Parameter
from warpsweep.campaign.suites import benchmark_name
from warpsweep.common.errors import InputError
from warpsweep.common.text import some
from warpsweep.importers.batch import Batch, Request, Run, to_json
from warpsweep.tables.formats import rows_of, text_of, unpack
from warpsweep.tables.sheet import Column, Sheet, is_name
from warpsweep.workers.job import Outcome
from warpsweep.workers.profilers.profile import Profile, by_name
from warpsweep.workers.profilers.simulated import simulated_kernel

_RULE = re.compile(r'^"?-{50,}[",;\t ]*$', re.MULTILINE)
_LABEL = re.compile(r"([^/]+)/(\S*?)--(.+?)(?:--(\d+))?")
_AVERAGES = {"AVG", "AV--VG"}  # merge-stats.py takes the first for app--kernel, and respells it
_NAMES = {
    "gpu_tot_sim_insn": "instructions",
    "gpu_tot_sim_cycle": "cycles",
    "gpgpu_n_tot_w_icount": "warp_instructions",
    "total_dram_reads": "dram_reads",
    "total_dram_writes": "dram_writes",
    "gpgpu_simulation_rate_inst_sec": "simulation_rate",
}

Kernels = dict[str, dict[str, float]]  # the statistics of each kernel of one run
_Cell = tuple[int, str, str, str]  # its line, its label, its configuration and its text
Counts = Literal["totals", "kernels"]
Figures = Sequence[dict[str, float]]  # of one run's kernels, in order

# A count that rises at this many kernels in a row, and never falls, is unlikely to be their own.
SUSPICIOUS_RISES = 5
# Overlapping kernels end out of turn, so totals only follow the launches this closely in rank.
NEARLY_IN_ORDER = 0.8
_MAIN = ("instructions", "cycles")
_OWN = ("gpu_sim_insn", "gpu_sim_cycle")  # the simulator resets these at each kernel
_LAUNCH = "kernel_launch_uid"
# What the script's own settings subtract. It leaves any other count as the simulator's total.
_SUBTRACTED = re.compile(
    r"breakdown_global_acc_[rw]_(hit|mshr_hit|total_access)$|bkconflict$"
    r"|^(warp_instructions|dram_reads|dram_writes|gpgpu_simulation_time|kernel_launch_uid)$"
)
_NOT_ADDITIVE = re.compile(
    r"ipc|occupancy|slowdown|avg|average|util|power|latency|parallism"
    r"|(^|_)(max|eff)|(rate|ratio|bw)($|_)"
)

WHOLE_RUN = ("final_kernel", "all_kernels")
# A run that lacks kernels is cut short if it has under this share of another's instructions.
COMPLETE_SHARE = 0.95

_ACCESSES = "cache_stats_breakdown_global_acc_{}_total_access"
_SUMS = {
    "occupancy_pct": ["gpu_occupancy"],
    "l2_accesses": [f"l2_{_ACCESSES.format(way)}" for way in "rw"],
    "l1d_accesses": [f"total_core_{_ACCESSES.format(way)}" for way in "rw"],
}


def is_stats_table(head: str) -> bool:
    return bool(_RULE.search(head) and re.search(r"\w/\w+--\w", head))


def _read(
    path: Path, stated: Counts | None, notes: list[str], decimal: str | None = None
) -> dict[tuple[str, str], Kernels]:
    """Each kernel's own figures, by benchmark and configuration."""
    text = text_of(unpack(path))
    delimiter = max("\t;,", key=_RULE.split(text, 1)[-1].count)
    blocks = list(_blocks(path, text, delimiter))
    columns = [Column(name, [cell for *_, cell in cells]) for name, cells in blocks]
    runs: dict[tuple[str, str], Kernels] = defaultdict(dict)
    listings: dict[tuple[str, str], int] = {}
    for (_, cells), column in zip(blocks, columns, strict=True):
        if column.heading.endswith("_build") or (column.words and not any(column.quantities)):
            continue
        lines = [line for line, *_ in cells]
        sheet = Sheet(str(path), columns, lines, delimiter=delimiter, decimal=decimal)
        numbers, seen = (
            column.spread(sheet.numbers(column, None)[0]),
            Counter(c[1:3] for c in cells),
        )
        for (line, label, config, _), number in zip(cells, numbers, strict=True):
            if not (parts := _LABEL.fullmatch(label)) or not is_name(config):
                raise InputError(
                    f"{path}, line {line}: {label[:80]!r} under {config[:80]!r} is not "
                    "app/arguments--kernel under a configuration; correct it. merge-stats.py "
                    "garbles the names unless its inputs were made with get_stats.py -R"
                )
            run = benchmark_name(parts[1], parts[2]), config
            figures = runs[run].setdefault(label[parts.start(3) :], {})
            if number is not None and figures.setdefault(column.heading, number) != number:
                raise InputError(
                    f"{path}, line {line}: {label} has a second, different {column.heading} "
                    f"under {config}; remove one of the two"
                )
            if seen[label, config] > 1:
                listings[run] = seen[label, config]
    for run, times in listings.items():
        _count_once(f"{path} lists {run[0]} {times} times", runs[run], times)
    if listings:
        notes.append(f"listed twice, and read once: {some(sorted({app for app, _ in listings}))}")
    _subtract_totals(path, list(runs.values()), stated, notes)
    return runs


def _count_once(listed: str, kernels: Kernels, times: int) -> None:
    """By kernel, get_stats.py adds the counts again for each listing. Old versions do not."""
    parts = [figures for name, figures in kernels.items() if name not in WHOLE_RUN]
    counts = _counts_in(parts) - {*_OWN, _LAUNCH}
    undivided = {name for name in counts if any(kernel.get(name, 0) % times for kernel in parts)}
    if undivided and undivided.isdisjoint(_MAIN):
        raise InputError(
            f"{listed}, so get_stats.py may have multiplied its counts; "
            "make the table again with each app listed once, or import the logs"
        )
    for kernel in parts if not undivided else ():
        kernel.update({name: kernel[name] // times for name in counts & kernel.keys()})


def _blocks(path: Path, text: str, delimiter: str) -> Iterator[tuple[str, list[_Cell]]]:
    groups: list[list[tuple[int, list[str]]]] = [[]]
    for line, raw in rows_of(path, text, delimiter):
        row = [cell.strip() for cell in raw]
        if row and _RULE.fullmatch(row[0]):
            groups.append([])
        elif any(row) and not row[0].startswith("Script exec time"):
            groups[-1].append((line, row))
    for (_, title), *rest in filter(None, groups[1:]):
        if table := list(dropwhile(lambda placed: not any(placed[1][1:]), rest)):
            yield _metric_name(",".join(filter(None, title))), list(_cells(path, table))


def _cells(path: Path, table: list[tuple[int, list[str]]]) -> Iterator[_Cell]:
    (_, header), *rows = table
    # A spreadsheet pads each line to the longest.
    width = max(number for number, cell in enumerate(header, start=1) if cell)
    is_turned = header[0].upper() == "CFG" or bool(_LABEL.fullmatch(header[1]))
    for line, row in rows:
        if len(row) < width or any(row[width:]):
            raise InputError(
                f"{path}, line {line} has {len(row)} cells, and its header has {width}; "
                "complete the line, or remove it"
            )
        for heading, cell in zip(header[1:width], row[1:width], strict=True):
            if _AVERAGES.isdisjoint((heading, row[0])):
                label, config = (heading, row[0]) if is_turned else (row[0], heading)
                yield line, label, config, cell


def _metric_name(pattern: str) -> str:
    """The words of the regular expression that found the statistic."""
    name, _, rest = re.sub(r"\\[sdSw][*+]?", " ", pattern).partition("=")
    unit = re.search(r"\\\((\w+)\\?/(\w+)\\\)", rest)
    words = "_".join(re.findall(r"[a-z0-9]+", name.lower()) + list(unit.groups() if unit else ()))
    return _NAMES.get(words, words or "statistic")


def _counts_in(kernels: Figures) -> set[str]:
    """The statistics that add up over kernels."""
    figures = [figure for kernel in kernels for figure in kernel.items()]
    names = {name for name, _ in figures} - {
        n for n, value in figures if not isinstance(value, int)
    }
    return {name for name in names if not _NOT_ADDITIVE.search(name)}


def _subtract_totals(
    path: Path, runs: Sequence[Kernels], stated: Counts | None, notes: list[str]
) -> None:
    """Leave each kernel with its own counts, and with none that stays in doubt."""
    listed = (list(filter(None, kernels.values())) for kernels in runs)
    several = [figures for figures in listed if len(figures) > 1]
    totals = _running_totals(path, several, stated)
    summed = [run for run, main in zip(several, totals, strict=True) if not main]
    totalled = [
        (_in_order(run, main), main) for run, main in zip(several, totals, strict=True) if main
    ]
    others = set().union(*map(_counts_in, several)) - {*_MAIN, *_OWN}
    rising = {n for n in others if not stated and _may_be_totals(summed, n)}
    # Among totals, a count that falls is a kernel's own or one stream's, and nothing says which.
    falling = {name for name in others if any(_falls(run, name) for run, _ in totalled)}
    for kernel, name in product(chain(*summed), rising):
        kernel.pop(name, None)
    for run, main in totalled:
        for kernel, name in product(run, falling):
            kernel.pop(name, None)
        for name in main | others:
            for later, earlier in pairwise(kernel for kernel in reversed(run) if name in kernel):
                later[name] -= earlier[name]
    if rising:
        notes.append(
            "left out, since they may be running totals: "
            f"{', '.join(sorted(rising))}; `--counts kernels` adds them up"
        )
    if falling:
        notes.append(f"left out, as they fall among running totals: {', '.join(sorted(falling))}")
    if totalled:
        notes.append(f"{len(totalled)} of {len(runs)} runs hold running totals, and are not summed")


def _may_be_totals(runs: Sequence[Figures], name: str) -> bool:
    is_unproven = not (_SUBTRACTED.search(name) or any(_falls(run, name) for run in runs))
    matters = any(kernel.get(name) for run in runs for kernel in run[:-1])
    return (is_unproven and matters) or _suspicion(runs, [name]) >= SUSPICIOUS_RISES


def _running_totals(
    path: Path, runs: Sequence[Figures], stated: Counts | None
) -> list[frozenset[str]]:
    """Which of each run's instructions and cycles are totals. One that hides it is as most are."""
    if stated:
        return [frozenset(_MAIN if stated == "totals" else ())] * len(runs)
    proven = list(map(_proven, runs))
    if votes := Counter(found for found in proven if found is not None):
        return [votes.most_common(1)[0][0] if found is None else found for found in proven]
    present = [name for name in _MAIN if any(name in kernel for kernel in chain(*runs))]
    if present and _suspicion(runs, present):
        raise InputError(
            f"{path}: {' and '.join(present)} keep rising, and may be running totals; "
            "say which with --counts totals or --counts kernels"
        )
    return [frozenset()] * len(runs)


def _proven(figures: Figures) -> frozenset[str] | None:
    """Which of the instructions and cycles are running totals, if the other figures show it."""
    if not all(name in kernel for kernel in figures for name in _MAIN):
        return None
    choices = map(frozenset, [(), _MAIN[:1], _MAIN[1:], _MAIN])
    agreeing = {choice: sum(_agreements(figures, choice)) for choice in choices}
    best = [choice for choice in agreeing if agreeing[choice] == max(agreeing.values())]
    alike = [choice for choice in best if len(choice) != 1]  # the two are usually collected alike
    if len(found := alike or best) == 1:
        return found[0]
    is_every_launch = all(kernel.get(_LAUNCH) == n for n, kernel in enumerate(figures, start=1))
    rises = figures[0]["cycles"] < figures[-1]["cycles"] and not _falls(figures, "cycles")
    return frozenset(_MAIN) if len(figures) > 2 and is_every_launch and rises else None


def _agreements(figures: Figures, totals: frozenset[str]) -> Iterator[bool]:
    """Whether each rate, and each count that is surely a kernel's own, fits this reading."""
    # Listed by name, a kernel holds the totals at its last launch, which may come after the next's.
    order = _in_order(figures, totals)
    counts = {name: [kernel[name] for kernel in order] for name in _MAIN}
    insn, cycles = (own if name in totals else accumulate(own) for name, own in counts.items())
    steps = zip(order, pairwise([0, *insn]), pairwise([0, *cycles]), strict=True)
    for kernel, (insn_before, insn_after), (start, end) in steps:
        expected = {"gpu_sim_insn": insn_after - insn_before, "gpu_sim_cycle": end - start}
        expected |= {"gpu_tot_ipc": insn_after / end} if end else {}
        expected |= {"gpu_ipc": (insn_after - insn_before) / (end - start)} if end > start else {}
        for name in expected.keys() & kernel.keys():
            yield math.isclose(kernel[name], expected[name], rel_tol=1e-5, abs_tol=1e-4)


def _in_order(figures: Figures, totals: frozenset[str]) -> Figures:
    return sorted(figures, key=lambda kernel: [kernel.get(name, 0) for name in sorted(totals)])


def _falls(figures: Figures, name: str) -> bool:
    values = [kernel[name] for kernel in figures if name in kernel]
    return values != sorted(values)


def _suspicion(runs: Sequence[Figures], names: Sequence[str]) -> int:
    """How many rises make these counts look like totals: all runs' together, or a long run's."""
    counts = [[[k[n] for n in names] for k in run if k.keys() >= {*names}] for run in runs]
    rises = [_rises_as_totals(pd.DataFrame(own)) for own in counts if len(own) > 1]
    longest = max(filter(None, rises), default=0)
    if None in rises:
        return longest if longest >= 2 * SUSPICIOUS_RISES else 0
    return sum(filter(None, rises))


def _rises_as_totals(counts: pd.DataFrame) -> int | None:
    """How often one run's counts would rise if they were totals; None if they hardly can be."""
    rises = int(counts.nunique().min()) - 1
    if (counts.diff()[1:] >= 0).all(axis=None):
        return rises
    if rises < max(SUSPICIOUS_RISES, NEARLY_IN_ORDER * len(counts)):
        return None
    ranks = counts.reset_index().corr("spearman")
    # Listed by name, kernels come in any order, but instructions still rise with the cycles.
    steps = counts.sort_values(counts.columns[0]).diff()[1:]
    is_in_step = len(counts.columns) > 1 and (steps > 0).all(axis=None)
    return rises if is_in_step or (ranks["index"] >= NEARLY_IN_ORDER).all() else None


def read_stats(request: Request) -> Batch:
    notes: list[str] = []
    runs = _read(request.path, request.counts, notes, request.decimal)
    if not any(any(kernels.values()) for kernels in runs.values()):
        raise InputError(f"{request.path} holds no figures; make it again once the runs have ended")
    totals = {key: _totals(kernels, request.core_mhz) for key, kernels in runs.items()}
    most: dict[str, float] = defaultdict(float)
    for (benchmark, _), metrics in totals.items():
        most[benchmark] = max(most[benchmark], metrics.get("instructions", 0))
    made = [_run(*key, runs[key], totals[key], most[key[0]]) for key in runs]
    known = list(dict.fromkeys(name for run in made for name in run.metrics))
    if "ips" in map(str.lower, request.targets) and not request.core_mhz:
        raise InputError(f"{request.path} gives no clock, which ips needs; add --core-mhz")
    usual = [name for name in ("ips", "ipc", "instructions", "cycles") if name in known]
    return Batch(
        kind="get_stats",
        runs=made,
        parameters=[Parameter("config", tuple(sorted({config for _, config in runs})))],
        targets=request.targets_among(known, (usual or known)[:1]),
        metrics=dict.fromkeys(usual),
        notes=notes,
    )


def _totals(kernels: Kernels, core_mhz: float | None) -> dict[str, float]:
    """A run's count is the sum of its kernels'. Rates do not add up, and stay with the kernels."""
    parts = [figures for figures in kernels.values() if figures]
    kept = _counts_in(parts) if len(parts) > 1 else set(chain(*parts))
    totals = {n: sum(f.get(n, 0) for f in parts) for n in dict.fromkeys(chain(*parts)) if n in kept}
    if totals.get("cycles") and "instructions" in totals:
        totals["ipc"] = totals["instructions"] / totals["cycles"]
        if core_mhz:
            hertz = core_mhz * 1e6
            totals |= {"ips": totals["ipc"] * hertz, "time_s": totals["cycles"] / hertz}
    return totals


def _run(
    benchmark: str, config: str, kernels: Kernels, totals: Mapping[str, float], most: float
) -> Run:
    design = to_json({"config": config})
    present = {name: figures for name, figures in kernels.items() if figures}
    is_short = len(present) < len(kernels) and totals.get("instructions", 0) < COMPLETE_SHARE * most
    if not totals or is_short:
        reason = f"the table has figures for {len(present)} of its {len(kernels)} kernels"
        return Run(benchmark, design, Outcome.INCOMPLETE, {}, reason)
    launches = [{**own, "name": _bare(n)} for n, own in present.items() if n not in WHOLE_RUN]
    return Run(benchmark, design, Outcome.OK, dict(totals), launches=launches)


def stats_profile(path: Path, config: Path | None, counts: Counts | None = None) -> Profile:
    """`config` is the gpgpusim.config behind the table, which gives each unit's peak."""
    options = dict(re.findall(r"(?m)^\s*(-\w+)\s+(\S+)", read_text(config))) if config else {}
    notes = [] if options else ["rates are a cycle; for shares of the peak, give --config"]
    runs, kernels = _read(path, counts, notes), []
    has_several = len({name for _, name in runs}) > 1
    for (benchmark, name), launches in runs.items():
        program = f"{benchmark} on {name}" if has_several else benchmark
        for kernel, own in launches.items():
            if own.get("cycles"):
                kernels.append(simulated_kernel(_bare(kernel), _with_sums(own), options, program))
    if not kernels:
        raise InputError(f"{path} gives no kernel's cycles; collect gpu_tot_sim_cycle as well")
    return Profile(by_name(kernels), notes=notes)


def _bare(kernel: str) -> str:
    return re.sub(r"--\d+$", "", kernel)


def _with_sums(figures: dict[str, float]) -> dict[str, float]:
    parts = {name: [figures[n] for n in names if n in figures] for name, names in _SUMS.items()}
    return figures | {name: sum(found) for name, found in parts.items() if found}
