"""Bare Dask: every task submitted at once, and each result written as it comes."""

import subprocess
import sys
from pathlib import Path

from distributed import Client, as_completed


def job(number: int) -> str:
    return subprocess.check_output(["./job.sh", str(number)], text=True)


if __name__ == "__main__":
    runs, slots = map(int, sys.argv[1:])
    with (
        Client(n_workers=1, threads_per_worker=slots, dashboard_address="127.0.0.1:0") as client,
        Path("results").open("w", buffering=1) as results,
    ):
        for _, line in as_completed(client.map(job, range(1, runs + 1)), with_results=True):
            results.write(line)
