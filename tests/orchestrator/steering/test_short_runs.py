"""Campaigns with short runs, and with the power model on for a few runs."""

import csv
import os
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tests.support import stand_in
from warpsweep.models.encoding import FRACTION
from warpsweep.simulators.recorded import RECORDINGS
from warpsweep.steering.prequential import DESIGN, ORDER, Fitted, PrequentialTest

REPLAY = """
name = "replay"
simulator = {{ kind = "recorded", recording = "long" }}
space.preset = "qig"
benchmarks = [{{ name = "{name}" }}]
sampling = {{ runs = 8, short = true }}
"""

# It states its own time, so that load changes nothing. With $4, a short run gets y's effect wrong.
PROGRAM = """#!/bin/sh
[ "$3" = whole ] && echo took=10 || echo took=1
effect=$((100 + $2 * 40))
[ -n "$4" ] && effect=$((1000 - effect))
echo "speed=$(($1 * effect))"
"""
COMMAND = """
name = "own"
simulator = { kind = "command", metrics = { speed = 'speed=(\\S+)', simulation_s = 'took=(.+)' } }
training.targets = ["speed"]
space.parameters = { x = { min = 1, max = 20 }, y = { min = 1, max = 20 } }
sampling = { runs = 9, short = true }
[[benchmarks]]
name = "sound"
command = ["./sim.sh", "{x}", "{y}", "whole"]
short = ["./sim.sh", "{x}", "{y}", "short"]
[[benchmarks]]
name = "misled"
command = ["./sim.sh", "{x}", "{y}", "whole"]
short = ["./sim.sh", "{x}", "{y}", "short", "wrong"]
[budget]
runs = 26
"""


def test_a_replay_learns_whole_runs_from_short_ones_and_never_shows_those(cli):
    (cli.folder / "replay.toml").write_text(REPLAY.format(name="fdtd2d"))
    cli("run", "replay.toml", "--no-train")
    status = cli.json("status", "replay")["steering"]["benchmarks"]["fdtd2d"]
    assert "of its 48 launches" in status["short"]["reason"]
    assert status["short"]["runs"] > 10
    assert status["whole_runs_worth"] < 8.5
    assert status["short"]["error_pct"] < 2
    shown = cli.json("results", "replay")
    assert len(shown) == len(cli.rows("SELECT run FROM results")) == status["training_runs"]

    seen = {row["ips"] for row in shown}
    with (RECORDINGS / "long/runs.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row["benchmark"] == "fdtd2d"]
    unseen = [row for row in rows if float(row["ips"]) not in seen]
    with (cli.folder / "unseen.csv").open("w") as file:
        writer = csv.DictWriter(file, list(rows[0])[2:17], extrasaction="ignore")
        writer.writeheader()
        writer.writerows(unseen)
    predicted = cli.json("predict", "replay", "unseen.csv", "--target", "ips")
    misses = [
        abs(p["predicted"] / float(r["ips"]) - 1) for p, r in zip(predicted, unseen, strict=True)
    ]
    assert sum(misses) / len(misses) < 0.08
    assert " short runs" in cli("explain", "replay").stdout


def test_short_runs_that_mislead_are_given_up(cli):
    (cli.folder / "sim.sh").write_text(PROGRAM)
    (cli.folder / "sim.sh").chmod(0o755)
    (cli.folder / "own.toml").write_text(COMMAND)
    ended = cli("run", "own.toml", "--no-train", "--workers", 4)
    assert "misled goes back to whole runs: its short runs missed" in ended.stderr
    sound, misled = cli.json("status", "own")["steering"]["benchmarks"].values()
    assert (sound["short"]["in_use"], misled["short"]["in_use"]) == (True, False)
    assert sound["short"]["error_pct"] == pytest.approx(0, abs=1e-6)
    assert misled["short"]["runs"] <= 5 < sound["short"]["runs"]
    assert misled["training_runs"] > 5


@pytest.mark.parametrize(("scatter", "tested"), [(0.01, 9), (0.4, 3)])
def test_short_runs_test_a_model_only_unless_they_mislead(scatter, tested):
    designs = list("abcdefghijklmn")
    whole = pd.DataFrame({DESIGN: designs[:8], ORDER: range(8), FRACTION: 1.0, "y": 100.0})
    short = pd.DataFrame({DESIGN: designs, ORDER: range(14), FRACTION: 0.2})
    rows = pd.concat([whole, short.assign(y=[50 * (1 + scatter), 50 * (1 - scatter)] * 7)])

    def fit(rows):
        return Fitted(lambda asked: np.full(len(asked), 101.0), frozenset(rows[DESIGN]))

    found = PrequentialTest("y", fit).error(fit(rows), rows, range(14))
    assert found.tested == tested
    assert found.error_pct < 3


def test_power_is_on_for_a_quarter_of_the_runs_and_estimated_for_the_rest(cli):
    def run(sampling):
        space = "[space.parameters]\ncfrq = { min = 500, max = 1000, step = 50 }\nccta = [1, 2, 4]"
        parts = {"simulator": 'power = "sampled"', "benchmark": '[pricing]\nprices = "GTX480"'}
        file = stand_in.campaign_file(cli.folder, space=space, sampling=sampling, **parts)
        return cli("run", file, "--no-train").stdout

    run("runs = 16")
    rows = cli.json("results", "sweep")
    assert Counter(row["power_w"] is None for row in rows) == {True: 12, False: 4}
    for row in rows:
        assert (row["power_w"] is None) != (row["estimated_power_w"] is None)
        assert (row["power_w"] or row["estimated_power_w"]) == pytest.approx(row["cfrq"] / 10)
    (cli.folder / "d.csv").write_text("cfrq,ccta\n550,2\n950,4\n")
    predicted = cli.json("predict", "sweep", "d.csv", "--target", "power_w")
    assert [row["predicted"] for row in predicted] == pytest.approx([55, 95], rel=0.06)
    assert "(0 run now)" in run("runs = 16\nseed = 2")


@pytest.mark.gpgpusim
@pytest.mark.timeout(1200)
def test_a_cap_on_the_real_simulator_gives_a_whole_runs_first_launch(cli):
    built = Path(__file__).parents[3] / "examples/kernels/bin"
    program = Path(os.environ.get("EXAMPLE_KERNELS", built), "matvec")
    if not program.exists():
        pytest.skip("the example kernels are not built")
    (cli.folder / "live.toml").write_text(
        f'name = "live"\nbenchmarks = [{{ name = "m", command = ["{program}", "512"] }}]\n'
        "space.parameters = { cfrq = [500, 700, 900], dmfrq = [500, 700, 900], L1D = [4, 16] }\n"
        "sampling = { runs = 7, short = true }\n"
        '[simulator]\nkind = "gpgpusim"\nbase = "SM2_GTX480"\npower = false\n[simulator.options]\n'
        '"-gpgpu_occupancy_sm_number" = 50\n"-gpgpu_ptx_force_max_capability" = 50'
    )
    cli("run", "live.toml", "--no-train", "--workers", 1)
    runs = cli.rows("SELECT role, outcome, instructions FROM runs")
    whole = max(float(run["instructions"]) for run in runs)
    short = [run for run in runs if run["role"] == "short"]
    assert {run["outcome"] for run in short} == {"limit"}
    assert all(float(run["instructions"]) < 0.45 * whole for run in short)
