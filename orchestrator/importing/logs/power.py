"""Gives each power report to its log. A report names no run, so a doubtful one is left out."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path

from warpsweep.importing.logs.files import plain_name
from warpsweep.importing.logs.reading import ReadLog
from warpsweep.workers.gpgpusim.power import read_power
from warpsweep.workers.gpgpusim.verdict import add_power
from warpsweep.workers.text import chunks

_KERNEL = re.compile(r"\nkernel_name *= *(\S.*)")
_POWER_WORDS = re.compile(r"accelwattch|gpuwattch|gpgpusim|power|report|pwr", re.IGNORECASE)


def attach_reports(
    logs: Sequence[ReadLog], reports: Sequence[Path]
) -> tuple[list[Path], list[str]]:
    """The reports that found no log, and those matched among several logs by kernels alone."""
    waiting: dict[Path, list[ReadLog]] = defaultdict(list)
    for log in logs:
        if log.has_power and log.result.metrics:
            waiting[log.path.parent].append(log)
    stems = {(log.path.parent, _stem(log.path)) for log in logs}
    named = [path for path in reports if (path.parent, _stem(path)) in stems]
    unused = []
    for path in named:
        beside = waiting[path.parent]
        own = _fitting(path, [log for log in beside if _stem(log.path) == _stem(path)])
        unused += [] if _attach([path], own) else [path]
        beside[:] = [log for log in beside if _stem(log.path) != _stem(path)]
    rivals: dict[tuple[Path, ...], list[Path]] = defaultdict(list)
    for path in sorted(set(reports) - set(named)):
        rivals[tuple(log.path for log in _fitting(path, waiting[path.parent]))].append(path)
    crowds, inferred = Counter(log.path.parent for log in logs), []
    for fitting, paths in rivals.items():
        own = [log for log in waiting[paths[0].parent] if log.path in fitting]
        if not _attach(paths, own):
            unused += paths
        elif crowds[paths[0].parent] > len(own):
            inferred.append(f"{paths[0]} with {own[0].path.name}")
    return unused, inferred


def _stem(path: Path) -> str:
    """run7.log and run7-power.log have the same."""
    bare = re.sub(r"\.(log|txt|out)$", "", plain_name(path))
    return "-".join(re.findall(r"[^\W_]+", _POWER_WORDS.sub("", bare)))


def _fitting(report: Path, logs: Sequence[ReadLog]) -> list[ReadLog]:
    """Those that launched the same kernels in the same order."""
    try:
        kernels = [name.strip() for chunk in chunks(report) for name in _KERNEL.findall(chunk)]
    except OSError:
        return []
    fitting = []
    for log in logs:
        launched = [launch["name"] for launch in log.result.launches]
        is_whole = len(kernels) == len(launched) or len(kernels) == log.result.metrics["kernels"]
        fitting += [log] if is_whole and kernels[: len(launched)] == launched else []
    return fitting


def _attach(paths: Sequence[Path], logs: Sequence[ReadLog]) -> bool:
    """Several will do if they are all repeats of one run."""
    if len({log.fingerprint for log in logs}) != 1:
        return False
    first, *others = map(read_power, paths)
    if not first.complete or any(other.average_w != first.average_w for other in others):
        return False
    for log in logs:
        add_power(log.result, first)
    return True
