"""What the dispatch benchmarks share: a campaign of sleeping runs, and the cost of a command."""

import os
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

WARPSWEEP = [sys.executable, "-m", "warpsweep"]
CAMPAIGN = """
name = "bench"
simulator = {{ kind = "command", metrics = {{ ips = 'ips=(\\d+)' }} }}
space.parameters = {{ n = {{ min = 1, max = {runs} }} }}
sampling.method = "grid"
benchmarks = [{{ name = "job", command = ["./job.sh", "{{n}}"] }}]
"""


@dataclass(frozen=True)
class Cost:
    wall_s: float
    cpu_s: float
    peak_mb: float  # of the command's largest process


def measure(command: list[str], folder: Path) -> Cost:
    started = time.monotonic()
    with (folder / "output").open("w") as output:
        process = subprocess.Popen(command, cwd=folder, stdout=output, stderr=output)
        _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        sys.exit(f"{command} failed:\n{(folder / 'output').read_text()[-2000:]}")
    return Cost(time.monotonic() - started, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)


def write_job(folder: Path, seconds: float) -> None:
    pause = f"sleep {seconds}\n" if seconds else ""
    (folder / "job.sh").write_text(f'#!/bin/sh\n{pause}echo "ips=$1"\n')
    (folder / "job.sh").chmod(0o755)


def run_campaign(folder: Path, runs: int, slots: int) -> Cost:
    (folder / "bench.toml").write_text(CAMPAIGN.format(runs=runs))
    cost = measure([*WARPSWEEP, "run", "bench.toml", "--workers", str(slots), "--no-train"], folder)
    require_all([ips for (ips,) in query(folder, "SELECT ips FROM results")], runs)
    return cost


def query(folder: Path, sql: str) -> list[tuple]:
    with closing(sqlite3.connect(folder / "warpsweep.db")) as connection:
        return connection.execute(sql).fetchall()


def require_all(values: list[float], runs: int) -> None:
    if sorted(values) != list(range(1, runs + 1)):
        sys.exit(f"{len(values)} results were stored for {runs} runs, or some are wrong")
