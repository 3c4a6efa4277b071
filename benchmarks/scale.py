"""How the driver holds up with many slots, and with many runs."""

import argparse
import tempfile
from pathlib import Path

from whole_command import WARPSWEEP, measure, query, run_campaign, write_job


def busy_slots(slots: int = 256, seconds: int = 30, waves: int = 5) -> None:
    """The peer is the ideal: every slot running from the first start to the last end."""
    with tempfile.TemporaryDirectory() as name:
        write_job(folder := Path(name), seconds)
        cost = run_campaign(folder, slots * waves, slots)
        span = "SELECT (julianday(max(ended_at)) - julianday(min(started_at))) * 86400 FROM attempt"
        working = query(folder, span)[0][0]
    print(
        f"{slots} slots, {slots * waves} runs of {seconds} s: {seconds * waves / working:.1%} busy "
        f"from the first start to the last result, {seconds * waves / cost.wall_s:.1%} in all"
    )


def growth(sizes: list[int]) -> None:
    """The peer is the smallest campaign."""
    per_run = []
    for runs in sizes:
        with tempfile.TemporaryDirectory() as name:
            write_job(folder := Path(name), 0)
            cost = run_campaign(folder, runs, slots=16)
            status = measure([*WARPSWEEP, "status", "bench", "--json"], folder)
        per_run.append((cost.wall_s / runs, cost.cpu_s / runs))
        wall, cpu = (now / first for now, first in zip(per_run[-1], per_run[0], strict=True))
        print(
            f"{runs:>7} runs: {1000 * per_run[-1][0]:.1f} ms a run, {wall:.2f} x the first "
            f"({cpu:.2f} x in CPU time); driver {cost.peak_mb:.0f} MB; "
            f"status {status.wall_s:.2f} s",
            flush=True,
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["slots", "runs"])
    parser.add_argument("--sizes", type=int, nargs="+", default=[10_000, 100_000])
    options = parser.parse_args()
    busy_slots() if options.what == "slots" else growth(options.sizes)
