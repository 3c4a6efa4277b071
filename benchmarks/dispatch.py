"""Whole-command time of a sweep, beside other ways to run the same jobs and store every result.

uv run --compile-bytecode --with snakemake --with optuna benchmarks/dispatch.py
"""

import argparse
import re
import statistics
import sys
import tempfile
from pathlib import Path

from whole_command import measure, require_all, run_campaign, write_job

PEERS = Path(__file__).resolve().with_name("peers")
SLOTS = 16
# Runs, seconds for each, and the peer that the others are measured against.
CASES = [(160, 2, "xargs"), (1000, 0, "dask")]


def command(tool: str, runs: int) -> list[str]:
    if tool == "xargs":
        return ["sh", "-c", f"seq {runs} | xargs -n 1 -P {SLOTS} ./job.sh > results"]
    if tool == "snakemake":
        words = f"--cores {SLOTS} --quiet all --scheduler greedy --config runs={runs}".split()
        return [sys.executable, "-m", "snakemake", "-s", str(PEERS / "Snakefile"), *words]
    return [sys.executable, str(PEERS / f"with_{tool}.py"), str(runs), str(SLOTS)]


def seconds_of(tool: str, runs: int, seconds: float) -> float:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_job(folder, seconds)
        if tool == "warpsweep":
            return run_campaign(folder, runs, SLOTS).wall_s
        cost = measure(command(tool, runs), folder)
        require_all(list(map(float, re.findall(r"\d+", (folder / "results").read_text()))), runs)
        return cost.wall_s


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--peers", nargs="*", default=["snakemake", "optuna"])
    options = parser.parse_args()
    tools = ["xargs", "dask", "warpsweep", *options.peers]
    for runs, seconds, reference in CASES:
        turns = [[seconds_of(t, runs, seconds) for t in tools] for _ in range(options.repeats)]
        medians = dict(zip(tools, map(statistics.median, zip(*turns, strict=True)), strict=True))
        print(f"{runs} runs of {seconds} s on {SLOTS} slots, median of {options.repeats}")
        for tool, taken in medians.items():
            ratio = taken / medians[reference]
            print(f"  {tool:<10} {taken:6.1f} s  {ratio:5.2f} x {reference}", flush=True)


if __name__ == "__main__":
    main()
