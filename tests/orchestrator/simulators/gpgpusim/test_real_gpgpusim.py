"""Campaigns on the real simulators.

The example kernels are taken from examples/kernels/bin, or from the folder in EXAMPLE_KERNELS.
RODINIA_BACKPROP names Rodinia 3.1's program, which was recorded as nvcc 12.1 builds it at -O2.
ACCELSIM_TRACE names any kernelslist.g for a V100.
"""

import csv
import itertools
import os
from pathlib import Path

import pytest

from tests.support.cli import wait_until
from warpsweep.campaign.space.presets import PRESETS
from warpsweep.simulators.recorded import RECORDINGS

pytestmark = pytest.mark.timeout(1200)

CAMPAIGN = """
name = "live"
[simulator]
kind = "gpgpusim"
base = "{base}"
power = {power}
[simulator.options]
"-gpgpu_occupancy_sm_number" = 50
"-gpgpu_ptx_force_max_capability" = 50
{body}
[[benchmarks]]
name = "subject"
command = {command}
{expect}
"""


def given(variable):
    return os.environ.get(variable) or pytest.skip(f"{variable} is not set")


def example(name, *arguments):
    built = Path(__file__).parents[4] / "examples/kernels/bin"
    program = Path(os.environ.get("EXAMPLE_KERNELS", built), name)
    if not program.exists():
        pytest.skip("the example kernels are not built")
    return [str(program), *arguments]


def write(cli, command, body, base="SM2_GTX480", power="false", expect='expect = "PASSED"'):
    (cli.folder / "live.toml").write_text(CAMPAIGN.format(**locals()))
    return "live.toml"


def grid(parameters):
    return f'[space.parameters]\n{parameters}\n[sampling]\nmethod = "grid"'


def runs(cli):
    return [cli.json("show", row["run"]) for row in cli.rows("SELECT run FROM runs")]


@pytest.mark.gpgpusim
def test_backprop_reproduces_the_recorded_runs(cli):
    with (RECORDINGS / "gtx480/runs.csv").open() as file:
        recorded = (r for r in csv.DictReader(file) if r["outcome"] == "ok")
        rows = list(itertools.islice((r for r in recorded if r["benchmark"] == "backprop"), 5))
    designs = [{name: int(row[name]) for name in PRESETS["qig"]} for row in rows]
    points = ", ".join(str(design).replace(":", " =") for design in designs)
    body = f'[space]\npreset = "qig"\n[sampling]\nmethod = "list"\npoints = [{points}]'
    command = [given("RODINIA_BACKPROP"), "512"]
    cli("run", write(cli, command, body, power="true", expect=""), "--no-train")
    found = runs(cli)
    assert len(found) == 5
    for run in found:
        row = rows[designs.index(run["parameters"])]
        for metric in ("ips", "power_w"):
            assert run["metrics"][metric] == pytest.approx(float(row[metric]), rel=0.02)
        assert len(run["kernels"]) == 2


@pytest.mark.gpgpusim
@pytest.mark.parametrize(
    ("base", "program", "name", "values"),
    [
        ("SM2_GTX480", "lookup", "L1D", [2, 32]),
        ("SM2_GTX480", "matvec", "L2", [16, 80]),
        ("SM2_GTX480", "smooth", "shm", [2, 32]),
        ("SM2_GTX480", "smooth", "cores", [4, 20]),
        ("SM2_GTX480", "stream", "channels", [2, 8]),
        ("SM7_QV100", "lookup", "L1D", [2, 32]),
        ("SM7_QV100", "smooth", "shm", [2, 32]),
    ],
)
def test_a_swept_value_reaches_the_simulator(cli, base, program, name, values):
    few_cores = "cores = [8]\n" if base == "SM7_QV100" else ""
    file = write(cli, example(program), grid(f"{few_cores}{name} = {values}"), base)
    cli("run", file, "--no-train")
    ips = {run["parameters"][name]: run["metrics"]["ips"] for run in runs(cli)}
    assert ips[values[1]] > 1.15 * ips[values[0]]


@pytest.mark.gpgpusim
def test_designs_that_cannot_hold_a_kernel_are_not_submitted_twice(cli):
    body = grid("shm = [1, 16]\ncfrq = [500, 700, 900]")
    cli("run", write(cli, example("smooth", "1"), body), "--no-train", "--workers", 1)
    unfit = [run for run in runs(cli) if run["parameters"]["shm"] == 1]
    assert [run["outcome"] for run in unfit] == ["infeasible"] * 3
    assert sum(len(run["attempts"]) for run in unfit) <= 1


@pytest.mark.gpgpusim
def test_check_tries_a_run_and_a_wrong_answer_is_no_result(cli):
    file = write(cli, example("smooth", "1"), grid("shm = [16]"))
    assert "Ready" in cli("check", file).stdout
    file = write(cli, example("smooth", "1"), grid("shm = [16]"), expect='expect = "never said"')
    cli("run", file, "--no-train", code=1)
    assert [run["outcome"] for run in runs(cli)] == ["wrong_output"]


@pytest.mark.gpgpusim
def test_simulations_go_on_while_a_standing_cluster_has_no_driver(toy, cli):
    cluster = f'\n[cluster]\nslots = 2\nworkdir = "{cli.folder}/work"'
    command = example("lookup")
    file = write(cli, command, grid("L1D = [2, 4, 8, 16]") + cluster)

    def simulators():
        return {p.pid for p in toy.processes(lambda words: words == command)}

    cli("cluster", "up", file)
    driver = cli.start("run", file, "--no-train")
    wait_until(lambda: len(list(cli.folder.glob("work/*/running/*/*.ptx"))) >= 2)
    driver.kill()
    driver.wait()
    assert simulators()
    cli("resume", "live", "--no-train")
    assert [[a["outcome"] for a in run["attempts"]] for run in runs(cli)] == [["ok"]] * 4
    assert len(list(cli.folder.glob("work/*/logs/*"))) == 4


@pytest.mark.accelsim
def test_a_trace_runs_with_power(cli):
    (cli.folder / "trace.toml").write_text(
        'name = "trace"\n[simulator]\nkind = "accelsim"\nbase = "SM7_QV100"\npower = true\n'
        f"{grid('dmfrq = [200, 850]')}\n"
        f'[[benchmarks]]\nname = "subject"\ntrace = "{given("ACCELSIM_TRACE")}"'
    )
    cli("run", "trace.toml", "--no-train")
    figures = {run["parameters"]["dmfrq"]: run["metrics"] for run in runs(cli)}
    assert figures[850]["ips"] > figures[200]["ips"]
    assert figures[850]["power_w"] > 0
