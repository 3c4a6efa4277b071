"""One attempt: check the host, stage a fresh directory, run the job and judge how it ended."""

import shutil
import stat
from pathlib import Path

from warpsweep.workers.adapters import Bench, adapter_for
from warpsweep.workers.digests import digest
from warpsweep.workers.job import DiskFullError, HostError, Job, Outcome, Result
from warpsweep.workers.process.supervise import DISK_FULL

MIN_FREE_BYTES = 16 << 20
# A larger input is linked instead of copied, so the benchmark must not write to it.
MAX_COPIED_BYTES = 256 << 20


def verify(job: Job) -> None:
    """Raise HostError unless this host has the very files that the run is named by."""
    try:
        for path, planned in job.digests.items():
            if digest(Path(path)) != planned:
                raise HostError(
                    f"{path} differs from the file that the campaign was planned with; restore "
                    "it, or list it under the benchmark's outputs if the benchmark writes it"
                )
        adapter_for(job).verify(job)
    except OSError as error:
        raise HostError(f"{error.filename}: {error.strerror}") from error


def require_space(folder: Path) -> None:
    if shutil.disk_usage(folder).free < MIN_FREE_BYTES:
        raise DiskFullError(f"the disk that holds {folder} is full")


def is_disk_full(error: Exception) -> bool:
    return isinstance(error, DiskFullError) or getattr(error, "errno", None) in DISK_FULL


def stage(job: Job, directory: Path) -> None:
    for name, text in job.files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(text, encoding="utf-8", errors="surrogateescape")
    for name, source in job.inputs.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        if Path(source).is_dir():
            shutil.copytree(source, directory / name, copy_function=_place, dirs_exist_ok=True)
        else:
            _place(source, str(directory / name))


def _place(source: str, target: str) -> None:
    status = Path(source).stat()
    if Path(target).exists():
        return
    if status.st_size > MAX_COPIED_BYTES:
        Path(target).symlink_to(source)
    else:
        shutil.copyfile(source, target)
        Path(target).chmod(status.st_mode | stat.S_IWUSR)


def attempt(job: Job, bench: Bench) -> Result:
    if bench.cancel.is_set():
        return _stopped()
    try:
        bench.directory.mkdir(parents=True, exist_ok=True)
        require_space(bench.directory)
        verify(job)
        stage(job, bench.directory)
        result = _allow_for_kills(adapter_for(job).run(job, bench), bench)
        if result.outcome != Outcome.OK:
            require_space(bench.directory)
    except (HostError, OSError) as error:
        result = Result(Outcome.LOST, str(error), blameless=True, host_fault=True)
        result.disk_full = is_disk_full(error)
    figures = result.metrics
    if "power_w" in figures and "time_s" in figures:
        figures.setdefault("energy_j", figures["power_w"] * figures["time_s"])
    if bench.exit:
        result.wall_s, result.peak_rss = bench.exit.wall_s, bench.exit.peak_rss or None
        result.command, result.log_tail = bench.command, bench.log_tail()
    return result


def _stopped() -> Result:
    return Result(Outcome.LOST, "stopped on request", blameless=True)


def _allow_for_kills(result: Result, bench: Bench) -> Result:
    ended = bench.exit
    if ended is None:
        return result
    if ended.cancelled:
        return _stopped()
    if ended.timed_out:
        reason = f"still running after {bench.time_limit_s:g} s"
        return Result(Outcome.TIMEOUT, reason, needs=result.needs)
    if ended.oom_killed:
        return Result(Outcome.OUT_OF_MEMORY, "killed by the kernel for lack of memory")
    if result.outcome in (Outcome.CRASHED, Outcome.NO_SIMULATION) and ended.status in (-9, -15, -1):
        return Result(Outcome.LOST, f"killed from outside by {ended.describe()}")
    return result
