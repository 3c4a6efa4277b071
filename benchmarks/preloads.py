"""Runs each design of a GPGPU-Sim or Accel-Sim campaign as warpsweep does, and bare.

Prints every stored figure that differs, and the ratio of their CPU times. warpsweep's includes
staging the run and reading its log. A trace must be simulated whole, as the bare simulator does.

    python benchmarks/preloads.py examples/kernels/campaign.toml
"""

import itertools
import os
import re
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

from warpsweep.campaign.file import read_campaign
from warpsweep.driver.campaign import Campaign
from warpsweep.driver.runs import run_here
from warpsweep.workers.attempt import stage
from warpsweep.workers.gpgpusim import adapter
from warpsweep.workers.gpgpusim.log import read_log
from warpsweep.workers.gpgpusim.statistics import unpack_counters
from warpsweep.workers.gpgpusim.verdict import add_power, find_report, judge, read_power


def cpu_s():
    return sum(
        sum(resource.getrusage(who)[:2]) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)
    )


def figures(result):
    """All but the simulator's own speed, and the energy, which only warpsweep adds."""
    found = dict(result.metrics)
    for number, counters in enumerate(unpack_counters(result.launches)):
        found |= {f"{name} of launch {number}": value for name, value in counters.items()}
    return {n: v for n, v in found.items() if not re.search("sim_rate|simulation_rate|energy_j", n)}


def bare(job, folder):
    stage(job, folder)
    installation = adapter._installation(job)
    tracer = installation.trace_simulator
    argv = [tracer, "-config", "gpgpusim.config", "-trace", *job.argv] if tracer else job.argv
    started = cpu_s()
    with (folder / "log").open("w") as log:
        env = os.environ | job.env | installation.environment("")
        subprocess.run(argv, cwd=folder, env=env, stdout=log, stderr=log)
    seconds, result = cpu_s() - started, judge(read_log(folder / "log"))
    if report := find_report(folder):
        add_power(result, read_power(report))
    return result, seconds


def show(name, times):
    ours_s, bare_s = (sum(pair[side] for pair in times) for side in (0, 1))
    ratio = f", {ours_s / bare_s:.2f} of the bare {bare_s:.1f} CPU s" if times else ""
    print(f"{name}: {len(times)} runs succeeded{ratio}", flush=True)


def main(file):
    campaign, times = Campaign(read_campaign(Path(file))), {}
    for name in campaign.benchmarks:
        times[name] = []
        for design in itertools.islice(
            campaign.designs(name, "train"), campaign.spec.sampling.runs
        ):
            job = campaign.job(name, design)
            with tempfile.TemporaryDirectory() as one, tempfile.TemporaryDirectory() as other:
                started = cpu_s()
                ours = figures(run_here(job, Path(one), 3600))
                seconds = cpu_s() - started
                result, stock_s = bare(job, Path(other))
            stock = figures(result)
            if differing := sorted(n for n in ours | stock if ours.get(n) != stock.get(n)):
                print(
                    f"{name} differs at {design}: {len(differing)} figures, such as {differing[:4]}"
                )
            if stock:
                times[name].append((seconds, stock_s))
        show(name, times[name])
    show("in all", [pair for own in times.values() for pair in own])


if __name__ == "__main__":
    main(sys.argv[1])
