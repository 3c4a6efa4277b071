"""Time by kernel, and simulated against measured cycles."""

import math
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import correlation, fmean
from typing import NamedTuple

import pandas as pd
from sqlalchemy import Connection

from warpsweep.common.errors import InputError, suggestion
from warpsweep.common.options import PathLike
from warpsweep.common.text import short_name, some
from warpsweep.results.comparison.suite import BENCHMARK, CAPPED, ERROR, Suite
from warpsweep.results.reader import RUN
from warpsweep.sql import activity
from warpsweep.sql.database import Database
from warpsweep.workers.text import chunks

Profiles = PathLike | Sequence[PathLike] | Mapping[str, PathLike]  # a mapping is by benchmark

TOGETHER, OF = " + ", " \u2192 "

SUMMED_OVER_CORES = "elapsed_cycles_sm"  # nvprof's count of cycles
BRIEF = 30  # letters
LEAST_PAIRS = 3  # for a correlation to mean anything


class KernelTime(NamedTuple):
    launches: int
    cycles: float


def _summed(times: Iterable[tuple[str, KernelTime]]) -> dict[str, KernelTime]:
    found: dict[str, KernelTime] = {}
    for name, time in times:
        old = found.get(name, KernelTime(0, 0))
        found[name] = KernelTime(old.launches + time.launches, old.cycles + time.cycles)
    return found


def kernel_times(
    connection: Connection, run_key: str, end: int | None = None
) -> dict[str, KernelTime]:
    """Sum a run's cycles by kernel, in the order of first launch, up to the launch `end`.

    Now and then the simulator reports two launches as one. If they are of different kernels, their
    time cannot be divided, and stands under both names joined by TOGETHER.
    """
    found = []
    for name, cycles in activity.launch_cycles(connection, run_key)[:end]:
        parts = name.split() if all(part.startswith("_Z") for part in name.split()) else [name]
        if cycles is not None and parts:
            label = TOGETHER.join(dict.fromkeys(map(short_name, parts)))
            found.append((label, KernelTime(len(parts), cycles)))
    return _summed(found)


def comparable(runs: Mapping[str, Mapping[str, KernelTime]]) -> dict[str, dict[str, float]]:
    """Return each run's cycles by kernel, so that a name covers the same launches in every run.

    Kernels that the runs report together in different ways are summed in all of them.
    """
    names = list(dict.fromkeys(name for own in runs.values() for name in own))
    groups = {kernel: [kernel] for name in names for kernel in name.split(TOGETHER)}
    for name in names:
        counts = {own[name].launches if name in own else 0 for own in runs.values() if own}
        if TOGETHER in name and len(counts) > 1:
            joined = list(dict.fromkeys(k for part in name.split(TOGETHER) for k in groups[part]))
            groups |= dict.fromkeys(joined, joined)
    found: dict[str, dict[str, float]] = {label: {} for label in runs}
    for label, own in runs.items():
        for name, time in own.items():
            first, *rest = name.split(TOGETHER)
            row = TOGETHER.join(groups[first]) if set(rest) <= set(groups[first]) else name
            found[label][row] = found[label].get(row, 0) + time.cycles
    return found


def by_kernel(database: Database, suite: Suite) -> Suite:
    """Return a suite whose benchmarks are BENCHMARK + OF + KERNEL, with cycles and time."""
    rows = []
    with database.read() as connection:
        for benchmark, runs in suite.typical_runs.groupby(BENCHMARK, sort=False):
            # Where a cap cut runs short, only the launches that all of them finished compare.
            cut = [len(activity.launch_cycles(connection, key)) for key in runs[RUN][runs[CAPPED]]]
            end = min(cut) - 1 if cut else None
            kernels = comparable({key: kernel_times(connection, key, end) for key in runs[RUN]})
            whole = list(dict.fromkeys(name for own in kernels.values() for name in own))
            brief = dict(zip(whole, brief_names(whole), strict=True))
            for run in runs.to_dict("records"):
                marks = {n: v for n, v in run.items() if n not in suite.metrics} | {CAPPED: False}
                # Cycles become time through each run's own clock, where it has one.
                period = run.get("time_s", math.nan) / (run.get("cycles") or math.nan)
                # An estimate's variance is taken to be spread evenly over its cycles, so a part is
                # less sure than the whole.
                error = run.get(ERROR, math.nan) * math.sqrt(sum(kernels[run[RUN]].values()))
                for kernel, n in kernels[run[RUN]].items():
                    own = {"cycles": n, "time_s": n * period, ERROR: error / math.sqrt(n or 1)}
                    rows.append(marks | own | {BENCHMARK: f"{benchmark}{OF}{brief[kernel]}"})
    runs = pd.DataFrame(rows).dropna(axis=1, how="all")
    found = list(runs[BENCHMARK].unique()) if rows else []
    return replace(suite, benchmarks=found, runs=runs, gaps={}, unread=(), read_whole=None)


def bare_name(name: str) -> str:
    """Profilers differ in how they write templates and namespaces, so this has neither."""
    name, count = short_name(name), 1
    while count:
        name, count = re.subn(r"<[^<>]*>", "", name)
    return name.rpartition("::")[2].strip()


def brief_names(names: Sequence[str]) -> list[str]:
    """Templates make names of hundreds of letters. Keep the function, and a word that parts it."""
    words = {name: dict.fromkeys(re.findall(r"[A-Za-z_]\w{3,}", name)) for name in names}
    bare, found = {name: bare_name(name) for name in names}, list[str]()
    for name in names:
        others = {w for n in names if n != name and bare[n] == bare[name] for w in words[n]}
        telling = next((f"<{word}>" for word in words[name] if others and word not in others), "")
        label = name if len(name) <= BRIEF else bare[name] + telling
        found.append(f"{label} #{len(found) + 1}" if label in found else label)
    return found


class KernelPair(NamedTuple):
    """Cycles are those of a mean launch, since a profile often covers only some launches."""

    benchmark: str
    kernel: str
    simulated_cycles: float
    measured_cycles: float
    error_pct: float


@dataclass(frozen=True)
class Correlation:
    config: str
    pairs: list[KernelPair]
    notes: list[str]

    @property
    def summary(self) -> str:
        _, _, simulated, measured, errors = zip(*self.pairs, strict=True)
        text = f"mean absolute error {fmean(map(abs, errors)):.1f}%"
        if len(errors) < LEAST_PAIRS or len({*simulated}) == 1 or len({*measured}) == 1:
            return text
        return f"{text}, correlation {correlation(simulated, measured):.3f}"


def correlate(database: Database, suite: Suite, given: Profiles) -> Correlation:
    """Each profile is a file or a folder of files, or BENCHMARK=FILE."""
    if isinstance(given, Mapping):
        given = [f"{benchmark}={os.fspath(path)}" for benchmark, path in given.items()]
    profiles = list(map(str, [given] if isinstance(given, str | os.PathLike) else given))
    runs = {b: suite.typical_run(b, c) for b, c in suite.typical.index if c == suite.baseline}
    with database.read() as connection:
        simulated = {
            name: _by_bare_name(kernel_times(connection, r[RUN], -1 if r[CAPPED] else None).items())
            for name, r in runs.items()
        }
    pairs: dict[tuple[str, str], KernelPair] = {}
    notes: list[str] = []
    for named, path in _files(profiles, suite.benchmarks):
        benchmark = named or _owner(path, simulated)
        if benchmark not in runs:
            notes.append(f"{benchmark} has no successful run in {suite.baseline}, and is left out")
            continue
        run, ours = runs[benchmark], simulated[benchmark]
        hertz = run["cycles"] / run["time_s"] if run.get("time_s", 0) > 0 else 0
        design = run.filter(items=list(suite.parameters)).to_dict()
        cores = (suite.facts.base | suite.facts.space.applied(design)).get("cores")
        theirs = _measured(path, hertz, float(cores or 0), notes)
        for kernel in (kernel for kernel in ours if kernel in theirs):
            if (benchmark, kernel) in pairs:
                notes.append(f"{benchmark} has several profiles of {kernel}; the first is used")
            a, b = (side[kernel].cycles / side[kernel].launches for side in (ours, theirs))
            pair = KernelPair(benchmark, kernel, a, b, 100 * (a / b - 1))
            pairs.setdefault((benchmark, kernel), pair)
        notes += _mismatches(benchmark, ours, theirs)
    if not pairs:
        raise InputError(
            f"no kernel of {suite.name} is in {', '.join(profiles)}"
            + "".join(f" ({note})" for note in notes[:2])
            + "; profile the same programs"
        )
    return Correlation(suite.baseline, list(pairs.values()), list(dict.fromkeys(notes)))


def _files(profiles: Sequence[str], benchmarks: Sequence[str]) -> list[tuple[str | None, Path]]:
    found: list[tuple[str | None, Path]] = []
    for text in profiles:
        path = Path(text).expanduser()
        if "=" in text and not path.exists():
            name, _, place = text.partition("=")
            if name not in benchmarks:
                raise InputError(f"there is no benchmark {name!r}; {suggestion(name, benchmarks)}")
            found.append((name, Path(place).expanduser()))
            continue
        files = sorted(path.glob("*.csv")) if path.is_dir() else [path]
        if not files:
            raise InputError(f"{path} holds no .csv file; name the profiles themselves")
        found += [(file.stem if file.stem in benchmarks else None, file) for file in files]
    return found


def _owner(path: Path, simulated: Mapping[str, Mapping[str, KernelTime]]) -> str:
    """Return the one benchmark that launches the file's kernels."""
    kernels = _measured(path, 1, 1, []).keys()
    owners = [benchmark for benchmark, ours in simulated.items() if kernels & ours.keys()]
    if len(owners) != 1:
        who = f"{' and '.join(owners[:4])} all launch" if owners else "no benchmark launches"
        raise InputError(
            f"{who} the kernels of {path} ({', '.join(list(kernels)[:3])}); "
            f"say whose profile it is, as BENCHMARK={path}"
        )
    return owners[0]


def _measured(path: Path, hertz: float, cores: float, notes: list[str]) -> dict[str, KernelTime]:
    """`hertz` and `cores` are those of the simulated GPU, or 0 where they are unknown."""
    from warpsweep.workers.profilers import read_profile
    from warpsweep.workers.profilers.profile import ProfileError

    try:
        profile = read_profile(path)
    except ProfileError as error:
        raise InputError(str(error)) from None
    is_summed = any(SUMMED_OVER_CORES in chunk for chunk in chunks(path))
    found = []
    for kernel in profile.kernels:
        megahertz = kernel.figures.get("core_mhz") or profile.readings.get("core_mhz")
        if kernel.cycles and not is_summed:
            cycles = kernel.cycles
        elif kernel.cycles and cores:
            cycles = kernel.cycles / cores
            notes.append(f"nvprof sums cycles over the cores, taken to be the simulated {cores:g}")
        elif kernel.seconds and megahertz:
            cycles = kernel.seconds * megahertz * 1e6
        elif kernel.seconds and hertz:
            cycles = kernel.seconds * hertz
            notes.append(f"profiles with no cycles are taken to have run at {hertz / 1e6:.0f} MHz")
        else:
            continue
        found.append((kernel.name, KernelTime(kernel.launches, cycles)))
    if not found:
        raise InputError(
            f"{path} gives no kernel's cycles; profile with "
            "`ncu --csv --metrics gpc__cycles_elapsed.max,gpu__time_duration.sum`"
        )
    return _by_bare_name(found)


def _by_bare_name(kernels: Iterable[tuple[str, KernelTime]]) -> dict[str, KernelTime]:
    """Launches that the simulator reported as one belong to neither kernel, and are left out."""
    return _summed((bare_name(n), t) for n, t in kernels if TOGETHER not in n and t.cycles > 0)


def _mismatches(
    benchmark: str, ours: Mapping[str, KernelTime], theirs: Mapping[str, KernelTime]
) -> list[str]:
    kinds = {
        "simulated but not measured": [name for name in ours if name not in theirs],
        "measured but not simulated": [name for name in theirs if name not in ours],
        "launched other numbers of times on the two sides, so perhaps on another input": [
            name for name in ours if name in theirs and ours[name].launches != theirs[name].launches
        ],
    }
    return [f"{benchmark}: {kind}: {some(names)}" for kind, names in kinds.items() if names]
