import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sqlalchemy import select, update

from tests.support.cli import wait_until
from tests.support.in_process import Project
from warpsweep import Study
from warpsweep.analysis.findings import Finding
from warpsweep.analysis.training import train, versions
from warpsweep.common.errors import WarpsweepError
from warpsweep.sql import campaigns, model_versions
from warpsweep.sql.database import Database
from warpsweep.sql.schema import model_version
from warpsweep.steering.drive import BackgroundTrainer

DEPLOY = Path(__file__).parents[3] / "deploy"


def history(shell):
    listed = shell.json("models", "toy", "--benchmark", "light")
    return [(each["version"], each["in_use"]) for each in listed]


def test_only_changed_data_are_refitted(trained, toy_runs):
    assert trained("train", "--all").output == ""
    trained.load(toy_runs(8, seed=7).assign(benchmark="light", fixed=3))
    assert "light has runs that its model has not seen" in trained("explain", "toy").stderr
    (report := trained.folder / "toy-report.html").write_text("")
    assert trained("train", "--all").stdout == "toy: fitted speed of light\n"
    assert history(trained) == [(1, False), (2, True)]
    assert "clock" in report.read_text()
    assert "not seen" not in trained("explain", "toy").stderr


def test_a_worse_model_is_held_back_until_forced(shell, toy_runs):
    roles = ["train"] * 20 + ["holdout"] * 20
    shell.load(toy_runs(40).assign(benchmark="light", role=roles))
    shell("train", "toy")
    spoilt = toy_runs(25, seed=3).assign(benchmark="light", role="train")
    shell.load(spoilt.assign(speed=spoilt.speed * np.linspace(1.5, 3, 25)))
    assert "stored but not in use: worse than version 1" in shell("train", "--all").stderr
    assert history(shell) == [(1, True), (2, False)]
    assert "is in use, but" in shell("train", "toy", "--force").stderr
    assert history(shell) == [(1, False), (2, False), (3, True)]


def test_five_test_runs_are_enough_to_show_a_far_worse_model(shell, toy_runs):
    shell.load(toy_runs(25).assign(benchmark="light", role=["train"] * 20 + ["holdout"] * 5))
    shell("train", "toy")
    spoilt = toy_runs(25, seed=3).assign(benchmark="light", role="train")
    shell.load(spoilt.assign(speed=spoilt.speed * spoilt.clock.rank() ** 1.5))
    assert "not in use: worse than version 1" in shell("train", "--all").stderr


def test_runs_that_show_a_harder_region_do_not_make_a_model_worse(shell, toy_runs):
    runs = toy_runs(22)
    shell.load(runs[:16])
    shell("train", "toy")
    shell.load(runs[16:].assign(speed=runs.speed[16:] * [0.4, 2, 0.5, 1.8, 0.6, 2.2]))
    assert "worse" not in shell("train", "toy").stderr
    before, after = shell.json("models", "toy")
    assert after["in_use"]
    assert after["error_pct"] > 2 * before["error_pct"]


def test_a_chosen_learner_is_announced_if_worse_and_stays(trained, toy_runs):
    ended = trained("train", "toy", "--learner", "starchart", "--benchmark", "light")
    assert "is in use, but" in ended.stderr
    trained.load(toy_runs(5, seed=7).assign(benchmark="light", fixed=3))
    trained("train", "toy")
    assert trained.json("explain", "toy")["light"]["learner"] == "starchart"


def test_replicates_are_repeats_of_one_design_and_show_the_noise(tmp_path):
    project = Project(tmp_path)
    project.script("echo y=$((1000 + 20 * $1 + ($1 * $1 * 7 + $2 * ($1 + 3) * 29) % 61))")
    parts = {"command": '["./sim.sh", "{x}", "{replicate}"]', "metrics": r"y = 'y=(\S+)'"}
    parts["parameters"] = "x = { min = 1, max = 10 }"
    study = Study(tmp_path / "warpsweep.db")
    for replicates in (1, 3):
        project.run(**parts, sampling=f'method = "grid"\nreplicates = {replicates}')
        assert study.train("c", targets="y").action.tolist() == ["fitted"]
    runs = study.query("SELECT * FROM results")
    with Database(tmp_path / "warpsweep.db") as database, database.read() as connection:
        stored = model_versions.history(connection, campaigns.get(connection, "c").id)
        once, thrice = (Finding.read(connection, model) for model in stored)
    assert (len(runs), thrice.model.training_rows) == (30, 10)
    means = study.results("c").groupby("x").y.mean()
    assert sorted(check["measured"] for check in thrice.checks) == pytest.approx(sorted(means))
    assert once.noise_pct is None
    assert 0.8 < thrice.noise_pct < 2
    assert "has reached the" in " ".join(thrice.cautions)


def test_a_refit_is_warm_started(shell, toy_runs):
    shell.load(toy_runs(115))
    shell("train", "toy")
    shell.load(toy_runs(20, seed=4))
    shell("train", "toy")
    assert [v["settings"]["warm_start"] for v in shell.json("models", "toy")] == [False, True]


def test_a_slower_trainer_does_not_undo_a_faster_one(shell, toy_runs, db_location):
    shell.db = db_location
    shell.load(toy_runs(8))
    shell("train", "toy", "--learner", "starchart")
    with Database(db_location) as database, database.write() as connection:
        row = connection.execute(select(model_version).limit(1)).mappings().one()
        values = {key: row[key] for key in row if key not in ("id", "version")}
        assert model_versions.add(connection, values | {"training_rows": 50}, [], after=1)
        assert not model_versions.add(connection, values | {"training_rows": 40}, [], after=1)
        assert model_versions.add(connection, values | {"training_rows": 60}, [], after=1)


def test_a_damaged_model_is_named_and_mended(trained, toy_runs):
    with Database(trained.db) as database, database.write() as connection:
        connection.execute(update(model_version).values(payload=b"junk"))
    words = ("predict", "toy", trained.saved(toy_runs(2)), "--benchmark", "light")
    trained.refuses(*words, match="damaged.*--force")
    trained("train", "toy", "--force", "--benchmark", "light")
    assert len(trained.csv(*words)) == 2


@pytest.mark.parametrize(
    ("change", "message"),
    [(lambda t: t[:3], "3 rows, too few"), (lambda t: t.assign(speed=7), "constant, 7")],
)
def test_runs_that_cannot_train_a_model(shell, toy_runs, change, message):
    shell.load(change(toy_runs(10)))
    shell.refuses("train", "toy", match=message)
    shell.refuses("explain", "toy", match=message)
    assert shell("train", "--all").output == ""


def test_bad_requests(trained):
    trained.refuses("train", match="or give --all")
    trained.refuses("train", "toy", "--learner", "xgbost", match="did you mean xgboost")
    trained.refuses("models", "toy", "--benchmark", "none", match="no benchmark 'none'")


def test_one_failing_campaign_does_not_stop_the_rest(shell, toy_runs, monkeypatch):
    def failing_once(database, name, **options):
        if name == "first":
            raise MemoryError
        return train(database, name, **options)

    shell.load(toy_runs(8), name="first")
    shell.load(toy_runs(8))
    monkeypatch.setattr("warpsweep.analysis.training.train", failing_once)
    with pytest.raises(WarpsweepError, match="could not train first"):
        shell("train", "--all")
    assert len(shell.json("models", "toy")) == 1


def test_parallel_fits_reach_their_own_benchmarks(shell, toy_runs):
    shell.load(pd.concat(toy_runs(6 + i).assign(benchmark=f"b{i}") for i in range(6)))
    shell("train", "toy", "--jobs", 2, "--learner", "starchart")
    rows = {v["benchmark"]: v["training_rows"] for v in shell.json("models", "toy")}
    assert rows == {f"b{i}": 6 + i for i in range(6)}


def test_large_benchmarks_are_fitted_in_turn_with_their_curves(shell, toy_runs, monkeypatch):
    monkeypatch.setattr("warpsweep.analysis.versions.MOST_PARALLEL_ROWS", 3000)
    shell.load(pd.concat(toy_runs(n).assign(benchmark=f"b{n}") for n in (8, 3200, 9)))
    with Database(shell.db) as database:
        assert [each.benchmark for each in train(database, "toy")] == ["b8", "b3200", "b9"]
        (found,) = versions(database, "toy", benchmarks=["b3200"])
    assert [point["rows"] for point in found.learning_curve] == [400, 800, 1600, 3200]
    assert all(0.2 < point["error_pct"] < 0.3 for point in found.learning_curve)  # the noise
    inside = [check["low"] <= check["measured"] <= check["high"] for check in found.checks]
    assert len(inside) == 300
    assert 0.85 < np.mean(inside) < 0.95


def test_the_background_trainer_stores_a_model_and_a_report(shell, toy_runs):
    shell.load(toy_runs(12))
    report = shell.folder / "toy-report.html"
    with Database(shell.db) as database, BackgroundTrainer(database, "toy") as trainer:
        trainer.notice(12)
        wait_until(report.exists, 150)
    assert len(shell.json("models", "toy")) == 1


@pytest.mark.parametrize("file", ["retrain.service", "retrain.cron"])
def test_the_scheduled_commands_work(trained, file):
    (line,) = (x for x in (DEPLOY / file).read_text().splitlines() if "bin/warpsweep" in x)
    words = shlex.split(line)
    assert trained(*words[words.index("train") :]).output == ""
