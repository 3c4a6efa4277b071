"""A campaign in which only some benchmarks have the power model on."""

from tests.support import stand_in

OTHER = '[[benchmarks]]\nname = "plain"\ncommand = ["./bench", "2"]'


def write(cli, more=""):
    space = "[space.parameters]\ncfrq = [500, 700, 900]\nccta = [1, 2, 4]"
    parts = {"simulator": 'power = ["k"]', "space": space, "sampling": "runs = 8"}
    return stand_in.campaign_file(cli.folder, benchmark=f"{OTHER}\n{more}", **parts)


def test_answers_about_power_cover_the_benchmarks_that_have_it(cli):
    cli("run", write(cli), "--no-train")
    (cli.folder / "d.csv").write_text("cfrq,ccta\n700,2\n")
    (row,) = cli.json("predict", "sweep", "d.csv", "--target", "power_w")
    assert (row["benchmark"], round(row["predicted"])) == ("k", 70)
    ratios = {
        r["benchmark"]: r for r in cli.json("diff", "sweep:cfrq=500", "sweep:cfrq=900", "--predict")
    }
    assert [round(ratios[name]["speedup"], 1) for name in ("k", "plain")] == [1.8, 1.8]
    assert (round(ratios["k"]["power_ratio"], 1), ratios["plain"]["power_ratio"]) == (1.8, None)
    refused = cli("explain", "sweep", "--target", "power_w", "--across", "group", code=2)
    assert "left out plain" in refused.stderr
    refused = cli("optimize", "sweep", "--minimize", "power_w", "--verify", code=2)
    assert "no successful run of plain has a value of power_w" in refused.stderr
    assert "Fitting" not in cli("report", "sweep", "--out", "r.html").stderr
    assert "Only k; the other benchmarks" in (cli.folder / "r.html").read_text()
    refused = cli("predict", "sweep", "d.csv", "--out", "warpsweep.db", "--json", code=2)
    assert "is a database" in refused.stderr
    assert "campaign file" in cli("list", "--out", "sweep.toml", "--json", code=2).stderr


def test_a_goal_that_a_benchmark_can_never_meet_is_refused(cli):
    file = write(cli, '[goal]\nerror_pct = 3\ntargets = ["power_w"]')
    assert "plain has no power_w" in cli("run", file, code=2).stderr


def test_validating_one_benchmark_leaves_the_power_budget_and_questions_of_the_rest(cli):
    file = write(cli, '[budget]\nruns = 16\n[[optimize]]\nbenchmarks = ["k"]\nmaximize = "ips"')
    cli("run", file, "--no-train")
    assert list(cli.json("validate", "sweep", "--benchmark", "plain")) == ["plain"]
    assert "steering" not in cli.json("status", "sweep-one-at-a-time")
