"""Names and describes the runs of a trace, by the launches that a campaign chooses of it."""

import fnmatch
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from warpsweep.campaign.space.space import Space
from warpsweep.campaign.spec import BenchmarkSpec, CampaignSpec, LaunchKeys
from warpsweep.campaign.variant import ORDINARY, Variant
from warpsweep.common.errors import InputError
from warpsweep.common.hashing import content_hash
from warpsweep.common.text import short_name, some
from warpsweep.common.units import Design
from warpsweep.simulators import TrialRun
from warpsweep.simulators.gpgpusim.config import Cache, Options, integer
from warpsweep.simulators.gpgpusim.section import GpgpusimSection
from warpsweep.simulators.gpgpusim.simulator import GpgpusimSimulator
from warpsweep.simulators.naming import Naming
from warpsweep.simulators.workload import Workload
from warpsweep.workers.accelsim import index, totals
from warpsweep.workers.accelsim.index import ALL, SAMPLED, SPLIT, Selection, Trace
from warpsweep.workers.job import Job, Outcome, Result

METHOD = 1  # raise it when sampled or split runs come out differently, so that they are renamed
MOST_READERS = 4

_PLAIN_NAME = re.compile(r"[\w@%+=:,./~-]+")
_RANGE = re.compile(r"(\d{1,9})(?:\s*([-\u2013])\s*(\d{0,9}))?")


@dataclass(frozen=True)
class _Traced:
    trace: Trace
    selection: Selection
    name: list[object]  # hashes of its files, and of the launches that are chosen
    left_out: str
    has_streams: bool


class AccelsimSimulator(GpgpusimSimulator):
    joined = staticmethod(totals.joined)

    def __init__(
        self, campaign: CampaignSpec, spec: GpgpusimSection, space: Space, naming: Naming
    ) -> None:
        self._traced: dict[str, _Traced] = {}
        super().__init__(campaign, spec, space, naming)
        for name, traced in self._traced.items():
            if campaign.sampling.short and self.shortening(name):
                self.notes.append(
                    f'{name} also gets five whole runs or more; launches = "sampled", in place '
                    "of short = true, needs none"
                )
            if (mode := traced.selection.mode) == ALL:
                continue
            if Outcome.LIMIT in self.usable:
                raise InputError(f"benchmark {name}: a {mode} run cannot have a cap; take one out")
            if mode == SPLIT and campaign.budget and campaign.budget.runs:
                raise InputError(
                    f"budget.runs cannot count {name}'s pieces; give core_hours instead"
                )
            if spec.metrics:
                raise InputError(
                    f"simulator.metrics: a pattern cannot be read from {name}'s {mode} runs; take "
                    "it out. A `name = value` line among the statistics needs no pattern"
                )
            if self._overlaps(name, self.options(name, {p.name: p.values[-1] for p in space})):
                self.notes.append(
                    f"{name} runs whole where -gpgpu_concurrent_kernel_sm is 1: its streams then "
                    "overlap, so its launches' cycles do not add up"
                )

    def workload(self, benchmark: BenchmarkSpec, naming: Naming) -> Workload:
        if benchmark.command or not benchmark.trace:
            raise InputError('Accel-Sim runs traces; give trace = ".../kernelslist.g", no command')
        if benchmark.shared_memory is not None:
            raise InputError("a trace records its kernels' shared memory; take shared_memory out")
        trace = _read(Path(benchmark.trace))
        keys = self._spec.launch_keys() | benchmark.launch_keys()
        selection = self._select(benchmark, trace, LaunchKeys(**keys))
        numbers = selection.numbers(trace)
        if not numbers:
            raise InputError("skip_kernels leaves no launch to run; narrow its patterns")
        _require_sound(trace, numbers)
        if selection.mode != ALL and not all(trace.launches[n].kernel for n in numbers):
            self.notes.append(
                f"{benchmark.name} runs whole, since its files are in an unknown form"
            )
            selection = replace(selection, mode=ALL)
        is_all = len(numbers) == len(trace.launches)
        is_plain = is_all and selection.mode == ALL
        self._traced[benchmark.name] = _Traced(
            trace,
            replace(selection, pieces=min(selection.pieces, len(numbers))),
            list(trace.digests) if is_plain else [trace.digest, content_hash(numbers)],
            "" if is_all else _left_out(trace, selection, numbers),
            len({trace.launches[number].stream for number in numbers}) > 1,
        )
        if not is_all:
            self.notes.append(f"{benchmark.name} {self._traced[benchmark.name].left_out}")
        return Workload(benchmark, self.section, self.folder, self.space, naming)

    def identity(self, benchmark: str) -> dict[str, str]:
        traced = self._traced[benchmark]
        name = [*traced.name, *_method(traced.selection)]
        return super().identity(benchmark) | {"the trace": content_hash(name)}

    def trace_name(self, benchmark: str, options: Options) -> list[object]:
        return [*self._traced[benchmark].name, *_method(self._selection(benchmark, options))]

    def job(self, benchmark: str, design: Design) -> Job:
        job, traced = super().job(benchmark, design), self._traced[benchmark]
        options, listing = self.options(benchmark, design), str(traced.trace.listing)
        settings = {
            "trace": traced.trace.digest,
            "launches": vars(self._selection(benchmark, options)),
            "left_out": traced.left_out,
            "overlaps": self._overlaps(benchmark, options),
            "l2_bytes": _l2_bytes(options),
            "launch_latency": integer(options, "-gpgpu_kernel_launch_latency", 0),
            "cores": _product(options, "-gpgpu_n_clusters", "-gpgpu_n_cores_per_cluster"),
        }
        digests = job.digests | {listing: traced.trace.digests[0]}
        return replace(job, argv=(listing,), digests=digests, settings=job.settings | settings)

    def shortening(self, benchmark: str) -> str | None:
        traced = self._traced[benchmark]
        is_indexed = traced.trace.launches[0].kernel
        return SAMPLED if is_indexed and traced.selection.mode != SAMPLED else None

    def variant_job(self, benchmark: str, design: Design, variant: Variant) -> Job:
        rest = replace(variant, own=None, piece=None, launches=())
        job = self.job(benchmark, design)
        job = job if rest == ORDINARY else super().variant_job(benchmark, design, rest)
        if variant.launches:  # as the short runs of an earlier release were planned
            return with_launches(job, mode=ALL, ranges=[(n + 1, n + 1) for n in variant.launches])
        if variant.own and not job.settings["overlaps"]:
            return with_launches(job, mode=SAMPLED)
        return with_launches(job, piece=variant.piece)

    def pieces(self, benchmark: str, design: Design) -> int:
        if self._traced[benchmark].selection.mode != SPLIT:
            return 0
        selection = self._selection(benchmark, self.options(benchmark, design))
        return selection.pieces if selection.mode == SPLIT and selection.pieces > 1 else 0

    @classmethod
    def trial(cls, job: Job, run: TrialRun) -> Result:
        from warpsweep.simulators.accelsim.trial import try_kernels

        return try_kernels(job, run) or super().trial(with_launches(job, mode=ALL), run)

    def _overlaps(self, benchmark: str, options: Options) -> bool:
        is_concurrent = integer(options, "-gpgpu_concurrent_kernel_sm", 0)
        return bool(is_concurrent and self._traced[benchmark].has_streams)

    def _selection(self, benchmark: str, options: Options) -> Selection:
        selection = self._traced[benchmark].selection
        return replace(selection, mode=ALL) if self._overlaps(benchmark, options) else selection

    def _select(self, benchmark: BenchmarkSpec, trace: Trace, keys: LaunchKeys) -> Selection:
        kernels, skipped = {each.kernel for each in trace.launches if each.kernel}, set[str]()
        for pattern in keys.skip_kernels or ():
            skipped |= (found := matching(pattern, kernels))
            if not found and benchmark.skip_kernels:
                names = some(sorted({bare_name(kernel) for kernel in kernels}), 8) or "no names"
                self.notes.append(
                    f"skip_kernels: {pattern!r} matches nothing; the trace has {names}"
                )
        mode, ranges = _parse(keys.launches or ALL, len(trace.launches))
        given = keys.model_dump(include={"error_pct", "pieces"}, exclude_none=True)
        return Selection(mode, ranges, sorted(skipped), **given)


def with_launches(job: Job, **changes: Any) -> Job:
    return replace(job, settings=job.settings | {"launches": job.settings["launches"] | changes})


def matching(pattern: str, kernels: set[str]) -> set[str]:
    """A pattern is any part of a mangled or readable name, with * and ? as in a shell."""
    fits = re.compile(fnmatch.translate(f"*{pattern}*")).match
    return {kernel for kernel in kernels if fits(kernel) or fits(short_name(kernel))}


def bare_name(kernel: str) -> str:
    return short_name(kernel).partition("<")[0].rpartition("::")[2] or kernel


def _method(selection: Selection) -> list[object]:
    setting = {SAMPLED: selection.error_pct, SPLIT: selection.pieces}.get(selection.mode)
    return [selection.mode, setting, METHOD] if setting else []


def _product(options: Options, *names: str) -> int:
    return integer(options, names[0], 1) * integer(options, names[1], 1)


def _l2_bytes(options: Options) -> int:
    slices = _product(options, "-gpgpu_n_mem", "-gpgpu_n_sub_partition_per_mchannel")
    try:
        return round(1024 * slices * Cache.parse(options.get("-gpgpu_cache:dl2", "")).kilobytes)
    except InputError:  # It has none.
        return 0


def _parse(text: str, count: int) -> tuple[str, list[tuple[int, int]]]:
    modes, ranges = list[str](), []
    for word in map(str.strip, text.lower().split(",")):
        if word in (ALL, SAMPLED, SPLIT) and not modes:
            modes.append(word)
        elif span := _RANGE.fullmatch(word):
            ranges.append((int(span[1]), int(span[3] or count) if span[2] else int(span[1])))
            if not 1 <= ranges[-1][0] <= ranges[-1][1] <= count:
                raise InputError(f"launches: {word} is not within 1-{count}, this trace's launches")
        else:
            raise InputError(
                f'launches: {word!r} is not understood; give "all", "sampled", "split", ranges '
                'such as "850-913, 920", or both, as in "sampled, 850-"'
            )
    return modes[0] if modes else ALL, ranges


def _read(path: Path) -> Trace:
    listing = path / "kernelslist.g" if path.is_dir() else path
    if index.KERNEL_FILE.search(listing.name):
        raise InputError(f"{listing} is one kernel; point trace at the kernelslist.g beside it")
    try:
        trace = index.read_trace(listing, min(len(os.sched_getaffinity(0)), MOST_READERS))
    except OSError as error:
        raise InputError(f"cannot read {error.filename or listing}: {error.strerror}") from None
    if not trace.files:
        raise InputError(f"{listing} lists no kernel; point trace at a kernelslist.g")
    if re.search(r"\.trace(\.xz)?$", trace.files[0]):
        raise InputError(
            f"{listing} is the tracer's own list, which Accel-Sim cannot run; process it with "
            "post-traces-processing, and point trace at the kernelslist.g which that writes"
        )
    return trace


def _require_sound(trace: Trace, numbers: Sequence[int]) -> None:
    """Accel-Sim runs what is left of a damaged trace, and exits 0."""
    if damaged := [number for number in numbers if trace.damage(number)]:
        first = damaged[0]
        more = f" ({len(damaged) - 1:,} more are damaged too)" * bool(damaged[1:])
        around = f', or run those before it with launches = "1-{first}"' * bool(first)
        raise InputError(
            f"{trace.listing} lists {trace.files[first]}, which {trace.damage(first)}{more}; "
            f"copy the whole trace{around}"
        )
    for name in (trace.files[n] for n in numbers if not _PLAIN_NAME.fullmatch(trace.files[n])):
        raise InputError(f"Accel-Sim passes {name!r} to a shell unquoted; give it a plain name")


def _left_out(trace: Trace, selection: Selection, numbers: Sequence[int]) -> str:
    others = set(range(len(trace.launches))) - set(numbers)
    spans = some(f"{a}-{b}" if a < b else str(a) for a, b in selection.ranges)
    kernels = some(sorted(set(map(bare_name, selection.skipped))))
    which = filter(None, [spans and f"those outside {spans}", kernels and f"those of {kernels}"])
    return (
        f"leaves out {len(others):,} of {len(trace.launches):,} launches ({', and '.join(which)}), "
        f"with {trace.share_pct(others):.3g}% of the instructions"
    )
