"""Utilisation, from runs of their own: a profiler slows a program and changes its power."""

from collections.abc import Callable, Sequence
from pathlib import Path

from warpsweep.workers.profilers import nsight, read_profile
from warpsweep.workers.profilers.profile import Kernel, ProfileError, merged

_LOG = "warpsweep-profile.csv"
_NCU = (
    *("--csv", "--page", "raw", "--print-units", "base", "--target-processes", "all"),
    *("--clock-control", "none", "--cache-control", "none"),  # or it sets the clocks itself
    *("--metrics", ",".join(nsight.METRICS)),
)
_NVPROF = [("--csv", "--metrics", "all"), ("--csv", "--print-gpu-summary")]


def profiled_kernels(
    profiler: str, directory: Path, run_under: Callable[[Sequence[str]], object]
) -> list[Kernel]:
    """`run_under` runs the benchmark behind the given words."""
    profiles, log = [], directory / _LOG
    for options in _NVPROF if "nvprof" in Path(profiler).name else [_NCU]:
        log.unlink(missing_ok=True)
        try:
            run_under([profiler, *options, "--log-file", _LOG])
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
