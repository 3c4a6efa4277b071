import subprocess
import sys
from collections import Counter
from datetime import datetime, timedelta

from tests.support.toy import Toy

REPLAY = """
name = "replay"
simulator.kind = "recorded"
space.preset = "qig"
benchmarks = [{{ name = "bfs" }}, {{ name = "gemm" }}]
sampling = {{ method = "adaptive", runs = 32, holdout = 10 }}
goal.error_pct = 3
budget.runs = {runs}
"""


def test_an_adaptive_replay_keeps_its_budget_then_goes_on_to_its_goal(cli):
    (cli.folder / "replay.toml").write_text(REPLAY.format(runs=31))
    assert "its budget of 31 runs" in cli("run", "replay.toml", "--no-train").stdout
    status = cli.json("status", "replay")
    assert (status["ok"] + status["failed"], status["pending"]) == (31, 0)
    assert status["steering"]["runs_spent"] == 31
    assert status["steering"]["runs_needed"] > 0

    (cli.folder / "replay.toml").write_text(REPLAY.format(runs=200))
    cli("run", "replay.toml", "--no-train")
    bfs, gemm = cli.json("status", "replay")["steering"]["benchmarks"].values()
    assert bfs["goal_met"]
    assert bfs["checks"][-1]["error_pct"] < bfs["checks"][-1]["bound_pct"] <= 3
    assert not gemm["goal_met"]
    assert (gemm["at_ceiling"], gemm["runs_needed"], bfs["runs_needed"]) == (True, None, 0)
    assert bfs["training_runs"] < gemm["training_runs"] == 32
    kinds = Counter(tuple(row.values()) for row in cli.rows("SELECT role, sampler FROM runs"))
    assert set(kinds) == {("train", "space-filling"), ("train", "adaptive"), ("holdout", "random")}
    assert kinds["train", "space-filling"] == 4
    assert "(0 replayed now)" in cli("resume", "replay", "--no-train").stdout


def test_a_goal_needs_no_holdout_and_a_widened_campaign_builds_on_its_runs(cli):
    def run(name, clocks):
        (cli.folder / "c.toml").write_text(
            f'name = "{name}"\nsimulator.kind = "recorded"\nbenchmarks = [{{ name = "bfs" }}]\n'
            f'space = {{ preset = "qig", parameters.cfrq = {clocks} }}\n'
            'sampling.method = "adaptive"\ngoal.error_pct = 4'
        )
        cli("run", "c.toml", "--no-train")
        assert cli.json("status", name)["steering"]["benchmarks"]["bfs"]["goal_met"]
        return cli.rows(f"SELECT role, sampler, cfrq FROM runs WHERE campaign = '{name}'")

    narrow, wide = run("edited", [500, 600, 700]), run("edited", list(range(500, 1001, 100)))
    assert {row["role"] for row in narrow + wide} == {"train"}
    new = [row for row in wide if row["sampler"] != "kept"]
    assert len(wide) - len(new) == len(narrow) > len(new) >= 4
    assert sum(float(row["cfrq"]) > 700 for row in new) > len(new) / 2


def test_a_goal_whose_model_cannot_be_fitted_halts_with_the_cause(cli):
    toy = Toy(cli)
    toy.hook('echo "ips=${1}e200"; exit')
    file = cli.folder / toy.campaign(60, "[goal]\nerror_pct = 4")
    file.write_text(file.read_text().replace('"grid"', '"random"'))
    assert "over the limit" in cli("run", file, "--no-train", code=1).stdout
    assert cli.json("status", "toy")["ok"] < 20


def test_a_deadline_ends_the_runs_in_flight_and_leaves_the_rest_of_a_grid(cli):
    toy = Toy(cli)
    toy.hold(above=0)
    until = datetime.now() + timedelta(seconds=5)
    file = toy.campaign(6, f"[budget]\nuntil = {until:%Y-%m-%dT%H:%M:%S}")
    assert "used up its time" in cli("run", file, "--no-train", "--workers", 2, code=1).stdout
    assert not toy.simulators()
    assert cli.json("status", "toy")["pending"] == 6


def test_core_hours_end_a_grid(cli):
    toy = Toy(cli)
    toy.hook("sleep 0.6")
    file = toy.campaign(50, f"[budget]\ncore_hours = {4 / 3600}")
    assert "core-hours; to go on" in cli("run", file, "--no-train", "--workers", 1).stdout
    status = cli.json("status", "toy")
    assert 1 <= status["ok"] <= 6
    assert status["ok"] + status["pending"] == 50
    assert status["steering"]["runs_needed"] == status["pending"]


def test_a_driver_with_a_fixed_plan_loads_no_steering():
    code = "import sys, warpsweep.steering.drive; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-Pc", code], text=True).split()
    assert "warpsweep.steering" in loaded
    assert not {"warpsweep.steering.controller", "warpsweep.models.fitting"} & set(loaded)
