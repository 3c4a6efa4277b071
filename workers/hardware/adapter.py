"""Runs a benchmark on a real device, under a power meter."""

import math
import platform
import re
import shutil
import statistics
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from copy import copy
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from warpsweep.workers.adapters import Bench, command
from warpsweep.workers.hardware import clocks, meters
from warpsweep.workers.hardware.meters import Meter, MeterError, NvmlMeter, RaplMeter, Recording
from warpsweep.workers.hardware.nvml import Gpu, allotted
from warpsweep.workers.job import HostError, Job, Outcome, Result
from warpsweep.workers.profilers import nsight, read_profile
from warpsweep.workers.profilers.profile import Kernel, ProfileError, combined, merged

STEADY = 0.98  # Idle power is read again while it falls below this share of the last reading.
_LOG = "warpsweep-profile.csv"
_NCU = (
    *("--csv", "--page", "raw", "--print-units", "base", "--target-processes", "all"),
    *("--clock-control", "none", "--cache-control", "none"),  # or it sets the clocks itself
    *("--metrics", ",".join(nsight.METRICS)),
)
_NVPROF = [("--csv", "--metrics", "all"), ("--csv", "--print-gpu-summary")]


# What a measurement stores, which no parameter or metric of the user's can be named.
FIGURES = (
    *("power_w", "idle_power_w", "dynamic_power_w", "energy_j", "dynamic_energy_j", "edp_js"),
    *("power_spread_pct", "loops", "reached_core_mhz", "reached_mem_mhz", "reached_cpu_mhz"),
)


class BenchmarkError(Exception):
    def __init__(self, result: Result) -> None:
        self.result = result


@dataclass(frozen=True)
class Setup:
    meter: str  # nvml, rapl or external
    gpu: int | None = None  # its place in CUDA_VISIBLE_DEVICES, or else as nvidia-smi numbers them
    external: dict[str, Any] = field(default_factory=dict)  # ExternalMeter's arguments
    fingerprint: str | None = None  # of the device that the campaign was planned on
    device: str | None = None
    clocks: dict[str, int] = field(default_factory=dict)  # asked for: core_mhz, mem_mhz, cpu_mhz
    set_clocks: bool = False
    repeats: int = 3
    min_time_s: float = 3.0
    idle_time_s: float = 2.0
    settle_time_s: float = 1.5
    profiler: str | None = None


def fingerprint(gpu: Gpu | None) -> str:
    """Two boards of one model differ by several percent in power, so a GPU's serial counts."""
    if gpu:
        return f"{gpu.name} {gpu.uuid}"
    match = re.search(r"(?m)^model name\s*:\s*(.+)", Path("/proc/cpuinfo").read_text())
    return match[1] if match else platform.machine()


def verify(job: Job) -> None:
    command.verify(job)
    clocks.restore_abandoned()
    setup, gpu = _setup_of(job)
    if setup.fingerprint not in (None, fingerprint(gpu)):
        raise HostError(
            f"this host has {fingerprint(gpu)}, but the campaign was planned on "
            f"{setup.fingerprint}; set simulator.device to measure on any device of one model"
        )
    if gpu and setup.device and setup.device.casefold() not in gpu.name.casefold():
        raise HostError(f"GPU {gpu.label} is {gpu.name}, not {setup.device}; correct device or gpu")
    if setup.meter == "external":
        meters.require_program(setup.external["command"])
    else:
        _sensor(setup, gpu)
    if setup.set_clocks and "cpu_mhz" in setup.clocks:
        clocks.policy_limits()
    if setup.profiler and not shutil.which(setup.profiler):
        raise HostError(f"the profiler {setup.profiler} is not on PATH; give its whole path")


def run(job: Job, bench: Bench) -> Result:
    setup, gpu = _setup_of(job)
    if gpu:  # by UUID, since CUDA may number the GPUs in another order than NVML
        job = replace(job, env=job.env | {"CUDA_VISIBLE_DEVICES": gpu.uuid})
    try:
        clocks.require_offered(gpu, setup.clocks if setup.set_clocks else {})
        with ExitStack() as stack:
            claim = _claim(stack, setup, bench, gpu)
            if gpu:
                _require_idle(gpu, bench)
            if setup.set_clocks:
                stack.enter_context(clocks.held(claim, gpu, setup.clocks))
            return _measure(job, bench, setup, gpu)
    except clocks.CancelledError:
        return Result(Outcome.LOST, "stopped on request", blameless=True)
    except clocks.FixedClockError as error:
        return Result(Outcome.BAD_CONFIG, str(error))
    except BenchmarkError as failure:
        return failure.result
    except (MeterError, ProfileError) as error:
        return Result(Outcome.INCOMPLETE, str(error))


def _setup_of(job: Job) -> tuple[Setup, Gpu | None]:
    setup = Setup(**job.settings)
    return setup, None if setup.gpu is None else allotted(setup.gpu, job.env)


def _require_idle(gpu: Gpu, bench: Bench) -> None:
    # The last run's context takes a moment to go.
    if (others := gpu.other_programs()) and not bench.cancel.wait(2):
        others = gpu.other_programs()
    if others:
        raise HostError(f"another program is using GPU {gpu.label}; nvidia-smi names it")
    if others is None and gpu.is_busy(bench.cancel):
        raise HostError(
            f"NVML will not list the programs on GPU {gpu.label}, which does not look idle; "
            "run the worker as root, or when nvidia-smi shows no use"
        )


def _sensor(setup: Setup, gpu: Gpu | None) -> Meter:
    return NvmlMeter(gpu) if gpu and setup.meter == "nvml" else RaplMeter()


@contextmanager
def _meter(setup: Setup, gpu: Gpu | None) -> Iterator[Meter]:
    if setup.meter != "external":
        yield _sensor(setup, gpu)
        return
    with closing(meters.ExternalMeter(**setup.external)) as meter:
        try:
            yield meter
        except MeterError as error:
            raise MeterError(f"{error}{meter.evidence()}") from None


def _claim(stack: ExitStack, setup: Setup, bench: Bench, gpu: Gpu | None) -> clocks.Claim:
    """Only GPUs with meters of their own can be measured side by side."""
    whole_host = setup.meter != "nvml" or "cpu_mhz" in setup.clocks
    claim = stack.enter_context(clocks.claimed(clocks.HOST, bench.cancel, alone=whole_host))
    clocks.restore(claim)
    if gpu and not whole_host:
        # Under a batch system's device cgroups, every job sees its GPU as number 0.
        claim = stack.enter_context(clocks.claimed(gpu.uuid, bench.cancel))
        clocks.restore(claim)
    clocks.restore_abandoned()
    return claim


def _measure(job: Job, bench: Bench, setup: Setup, gpu: Gpu | None) -> Result:
    def read_clocks() -> dict[str, float]:
        cpu = clocks.current() if not gpu or "cpu_mhz" in setup.clocks else {}
        return {**cpu, **(gpu.clocks() if gpu else {})}

    began = time.monotonic()
    with _meter(setup, gpu) as meter, Recording(meter, read_clocks) as recording:
        result = Result(Outcome.OK, metrics=measure(job, bench, setup, recording))
    for name, asked in setup.clocks.items():
        reached = result.metrics.get(f"reached_{name}", asked)
        if abs(reached / asked - 1) > clocks.TOLERANCE:
            result.remark(f"it ran at {name} = {reached:g}, not {asked}")
    if gpu and gpu.other_programs() is None:
        result.remark("NVML would not list the GPU's programs, so another may have shared it")
    if setup.profiler:
        # With a bench of its own, the profiler's launch is not taken for the measured one.
        kernels = _profiled_kernels(setup.profiler, job, copy(bench))
        result.metrics |= _utilisations(combined(kernels).figures)
        result.launches = [
            {"name": k.name, "launches": k.launches, "time_s": k.seconds} | _utilisations(k.figures)
            for k in kernels
        ]
    # Costs and budgets go by the whole measurement, and not by its last launch.
    bench.exit = bench.exit and replace(bench.exit, wall_s=time.monotonic() - began)
    return result


def _profiled_kernels(profiler: str, job: Job, bench: Bench) -> list[Kernel]:
    profiles, log = [], bench.directory / _LOG
    for options in _NVPROF if "nvprof" in Path(profiler).name else [_NCU]:
        log.unlink(missing_ok=True)
        try:
            launch(replace(job, argv=(profiler, *options, "--log-file", _LOG, *job.argv)), bench)
        finally:
            if log.exists() and b"ERR_NVGPUCTRPERM" in log.read_bytes():
                raise PermissionError(
                    f"{profiler} may not read this GPU's counters; run the worker as root, or load "
                    "the driver with NVreg_RestrictProfilingToAdminUsers=0"
                )
        profiles.append(read_profile(log))
    kernels = merged(profiles).kernels
    if not any(kernel.figures for kernel in kernels):
        raise ProfileError(f"{profiler} gave no utilisation; run it by hand on the benchmark")
    return kernels


def _utilisations(figures: dict[str, float]) -> dict[str, float]:
    return {name: value for name, value in figures.items() if name.endswith("_util")}


def launch(job: Job, bench: Bench) -> dict[str, float]:
    """The benchmark's own metrics, and its wall time unless it prints a `time_s` itself."""
    result = command.run(job, bench)
    assert bench.exit
    if bench.exit.cancelled:
        raise clocks.CancelledError
    if result.outcome != Outcome.OK:
        raise BenchmarkError(result)
    return {"time_s": bench.exit.wall_s} | result.metrics


def measure(job: Job, bench: Bench, setup: Setup, recording: Recording) -> dict[str, float]:
    """Idle power, a warm-up, then the median of repeats that each loop the program."""
    # Power takes time to fall and to rise, and a sensor may report the mean of the last second.
    _rest(bench, setup.settle_time_s)
    idle_w, before_w = recording.mean_watts(*_rest(bench, setup.idle_time_s)), math.inf
    while idle_w < STEADY * before_w:  # A GPU keeps its high clocks for a while after a program.
        _, end = _rest(bench, setup.idle_time_s / 2)
        before_w, idle_w = idle_w, recording.mean_watts(end - setup.idle_time_s, end)
    _loop(job, bench, setup.settle_time_s)
    repeats, began = [], time.monotonic()
    for _ in range(setup.repeats):
        start = time.monotonic()
        figures = _loop(job, bench, setup.min_time_s)
        repeats.append(figures | {"power_w": recording.mean_watts(start, time.monotonic())})
    recording.require_movement()
    found = {name: statistics.median(repeat[name] for repeat in repeats) for name in repeats[0]}
    powers = [repeat["power_w"] for repeat in repeats]
    watts, seconds = found["power_w"], found["time_s"]
    reached = recording.clocks(began, time.monotonic())
    return {
        **found,
        "idle_power_w": idle_w,
        "dynamic_power_w": watts - idle_w,
        "energy_j": watts * seconds,
        "dynamic_energy_j": (watts - idle_w) * seconds,
        "edp_js": watts * seconds * seconds,
        "power_spread_pct": 100 * (max(powers) - min(powers)) / watts,
        **{f"reached_{name}": megahertz for name, megahertz in reached.items()},
    }


def _rest(bench: Bench, seconds: float) -> tuple[float, float]:
    start = time.monotonic()
    if bench.cancel.wait(seconds):
        raise clocks.CancelledError
    return start, time.monotonic()


def _loop(job: Job, bench: Bench, seconds: float) -> dict[str, float]:
    """The mean figures of one launch, out of as many as fill the time."""
    end = time.monotonic() + seconds
    launches = [launch(job, bench)]
    while time.monotonic() < end:
        launches.append(launch(job, bench))
    means = {name: statistics.fmean(one[name] for one in launches) for name in launches[0]}
    return means | {"loops": len(launches)}
