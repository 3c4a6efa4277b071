import numpy as np
import pandas as pd
import pytest

from warpsweep.analysis.domain import domain_of
from warpsweep.campaign.facts import Facts
from warpsweep.campaign.space.presets import PRESETS
from warpsweep.campaign.space.space import Parameter, Space
from warpsweep.models.fitting import fit
from warpsweep.models.metrics import mean_error_pct
from warpsweep.models.sensitivity.curves import Background
from warpsweep.simulators.recorded import RECORDINGS

GTX480 = RECORDINGS / "gtx480"


def test_predict_keeps_the_rows_in_order_each_with_its_own_model(trained, toy_runs):
    table = toy_runs(40, seed=5).assign(benchmark=["heavy", "light"] * 20, tag=range(40))
    answer = trained.csv("predict", "toy", trained.saved(table), "--target", "speed")
    assert list(answer)[: table.shape[1] + 3] == [*table, "predicted", "low", "high"]
    assert answer.tag.tolist() == list(range(40))
    truth = table.speed / np.where(table.benchmark == "heavy", 10, 1)
    assert answer.predicted.tolist() == pytest.approx(truth.tolist(), rel=0.03)
    assert truth.between(answer.low, answer.high).mean() >= 0.75


def test_predict_flags_and_refusals(trained, toy_runs):
    table = toy_runs(2).assign(clock=[800, 5000])
    words = ("predict", "toy", trained.saved(table), "--benchmark", "light")
    assert trained.csv(*words).in_range.tolist() == [True, False]
    warnings = trained(*words).stderr
    assert "1 of 2 designs lie outside the sampled range" in warnings
    assert "do not reach every value asked of clock" in warnings
    assert trained.csv(*words[:3]).benchmark.tolist() == ["light", "heavy"] * 2
    for bad, message in [
        (table.assign(policy="odd"), "no run has policy = 'odd'"),
        (table.drop(columns="ways"), "no column ways"),
        (table.assign(ways=[1, None]), "row 2 .* ways is empty"),
        (table.assign(benchmark="lihgt"), "did you mean light"),
    ]:
        trained.refuses("predict", "toy", trained.saved(bad), match=message)
    trained.refuses("explain", "toy", "--target", "sped", match="did you mean speed")


def test_explain_follows_the_contract(trained):
    found = trained.json("explain", "toy", "--target", "speed")
    assert list(found) == ["light", "heavy"]
    light = found["light"]
    assert list(light["importance"]) == ["clock", "ways", "policy", "idle"]
    assert sum(light["importance"].values()) == pytest.approx(100)
    assert sum(pair["share"] for pair in light["interactions"]) == pytest.approx(100)
    assert [light["interactions"][0][end] for end in "ab"] == ["clock", "ways"]
    assert (light["no_effect"], light["not_varied"]) == (["idle"], ["fixed"])
    assert "No effect found: idle" in trained("explain", "toy").stdout


def test_a_product_has_no_notable_pair_on_logs(trained):
    found = trained.json("explain", "toy", "--scale", "log", "--benchmark", "light")
    assert not any(pair["notable"] for pair in found["light"]["interactions"])


def test_average_and_group(trained):
    each = trained.json("explain", "toy")
    mean = np.mean([one["importance"]["clock"] for one in each.values()])
    average = trained.json("explain", "toy", "--across", "average")["average"]
    group = trained.json("explain", "toy", "--across", "group")["group"]
    assert average["importance"]["clock"] == pytest.approx(mean, abs=0.02)
    assert group["importance"]["clock"] == pytest.approx(mean, abs=5)


def test_rows_crowded_into_a_corner_do_not_bias_a_table_of_real_numbers(shell):
    random = np.random.default_rng(0)
    a = np.concatenate([np.linspace(0, 1, 30), random.uniform(0.9, 1, 50)])
    table = pd.DataFrame({"a": a, "b": random.permutation(np.linspace(0, 1, 80))})
    shell.load(table.assign(speed=3 + 2 * table.a + table.b))
    (found,) = shell.json("explain", "toy").values()
    assert found["importance"] == pytest.approx({"a": 80, "b": 20}, abs=1)
    assert found["interactions"] == []


def test_recorded_runs_with_their_kernels(shell):
    runs = pd.read_csv(GTX480 / "runs.csv").query("benchmark == 'pathfinder' and outcome == 'ok'")
    runs = runs.drop(columns=["instructions", "cycles", "power_w"])
    facts = ("--space", "qig", "--kernels", GTX480 / "kernels.csv")
    shell("import", shell.saved(runs[:30]), "--campaign", "g", "--target", "ips", *facts)
    unfit = runs[:1].assign(cregs=2)
    answer = shell.csv("predict", "g", shell.saved(pd.concat([runs[-60:], unfit])))
    assert mean_error_pct(answer.predicted[:60], answer.ips[:60]) < 1
    assert answer.feasible.tolist() == [True] * 60 + [False]
    found = shell.json("validate", "g", "--runs", GTX480 / "one-at-a-time.csv")["pathfinder"]
    assert found["rank_correlation"]["total"] > max(0.85, found["rank_correlation"]["qig"])


def test_occupancy_is_guessed_where_no_kernel_is_known():
    runs = pd.read_csv(GTX480 / "runs.csv").query("benchmark == 'hotspot' and outcome == 'ok'")
    space = Space([Parameter(name, tuple(values)) for name, values in PRESETS["qig"].items()])
    domain = domain_of(Facts(space, ["ips"], is_gpu=True), [], "ips")
    model = fit(runs[:40], "ips", domain, validate=False)
    assert mean_error_pct(model.predict(runs[-60:]).predicted, runs.ips[-60:]) < 2.5
    # No run has four thousand registers, with which the kernel does not fit.
    assert Background(model).curve("cregs").predicted.isna().tolist() == [True] + [False] * 4
