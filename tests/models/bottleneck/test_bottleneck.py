"""The bottleneck learner, on a toy GPU whose timing is not the learner's own formula."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from warpsweep.models import domain as machine
from warpsweep.models.domain import Derived, Domain, Factor, Grid, Machine, ModelInputError, Scaling
from warpsweep.models.encoding import FRACTION
from warpsweep.models.fitting import fit
from warpsweep.models.metrics import mean_error_pct
from warpsweep.models.search.informative import most_informative
from warpsweep.models.surrogate import dump, load

CLOCKS = (500.0, 600.0, 700.0, 800.0, 900.0, 1000.0)
GPU = Domain(
    (
        *(Factor(name, CLOCKS) for name in ("core", "link", "l2", "dram")),
        Factor("slots", (1, 2, 4, 8)),
        Factor("cache", (2, 4, 8, 16, 32)),
        Factor("queue", (8, 16, 32)),
    ),
    (Derived("resident", lambda designs: designs.slots.to_numpy(), ("slots",), ("slots",)),),
    Scaling(("core", "link", "l2", "dram"), 1),
    machine=Machine(
        -1,
        1,
        parameters={
            machine.CORE_CLOCK: "core",
            **dict(zip(machine.MEMORY_CLOCKS, ("link", "l2", "dram"), strict=True)),
            machine.CACHES[0]: "cache",
        },
        counters={machine.CACHES[0]: "misses", machine.CYCLES: "cycles"},
        grids=(Grid("toy_kernel", 240, "resident"),),
        cores=15,
    ),
)


def simulated(count, seed=0, slowdown=lambda designs: 1):
    designs = GPU.at(np.random.default_rng(seed).random((count, len(GPU.factors))))
    misses = np.where(designs.cache < 8, 45_000, 30_000)
    latency = (40_000 + misses * (1 + designs.core / designs.link)) / designs.slots
    cycles = (np.maximum(latency, 0.6 * misses * designs.core / designs.dram) + 9000) * slowdown(
        designs
    )
    return designs.assign(misses=misses, cycles=cycles, ips=1e7 * designs.core / cycles)


TEST = simulated(200, seed=99)


def error(model, test=TEST):
    return mean_error_pct(model.mean(test), test[model.target])


@pytest.fixture(scope="module")
def model():
    return fit(simulated(12), "ips", GPU)


def test_a_dozen_runs_give_a_fraction_of_the_general_learners_error(model):
    general = fit(simulated(12), "ips", replace(GPU, machine=None), validate=False)
    assert error(model) < 0.7 * error(general)
    answer = model.predict(TEST)
    assert TEST.ips.between(answer.low, answer.high).mean() > 0.75


def test_it_survives_storage(model):
    loaded = load(dump(model), GPU)
    assert "bottleneck" in loaded.learner
    pd.testing.assert_frame_equal(loaded.predict(TEST), model.predict(TEST))


@pytest.mark.parametrize("name", ["format-3", "format-4", "format-5"])
def test_a_stored_format_still_predicts_what_it_did(name):
    stored = Path(__file__).parents[1] / "stored"
    expected = pd.read_csv(stored / f"{name}.csv")
    answer = load((stored / f"{name}-bottleneck.npz").read_bytes(), GPU).predict(expected)
    pd.testing.assert_frame_equal(answer[["predicted", "high"]], expected[["predicted", "high"]])


def test_cycles_and_speed_get_one_model():
    by_cycles = replace(
        GPU,
        scaling=replace(GPU.scaling, exponent=0),
        machine=replace(GPU.machine, cycles_exponent=1, clock_exponent=0),
    )
    speed, cycles = (
        fit(simulated(12), target, domain, learner="bottleneck", validate=False).mean(TEST)
        for target, domain in (("ips", GPU), ("cycles", by_cycles))
    )
    assert speed == pytest.approx(1e7 * TEST.core / cycles, rel=1e-3)


def test_a_program_that_is_unlike_the_formula_costs_little():
    def slowdown(designs):
        return (designs.queue / 8) ** (designs.cache / 32) * (designs.dram / designs.core) ** 2

    runs, test = simulated(30, slowdown=slowdown), simulated(200, 99, slowdown)
    general = fit(runs, "ips", replace(GPU, machine=None), validate=False)
    assert error(fit(runs, "ips", GPU), test) < 1.15 * error(general, test)


def test_a_related_program_is_a_prior_unless_it_shares_a_kernel(model):
    def predicted(related):
        fitted = fit(
            simulated(6, 1), "ips", GPU, learner="bottleneck", validate=False, related=related
        )
        return fitted.mean(TEST)

    own = fit(simulated(40, 2), "ips", GPU, learner="bottleneck", validate=False).profile
    alone = predicted([])
    assert (predicted([replace(own, kernels=["_Z10toy_kernelPf"])]) == alone).all()
    helped = predicted([replace(own, kernels=["another"])] * 10)
    assert mean_error_pct(helped, TEST.ips) < mean_error_pct(alone, TEST.ips)


def test_a_run_of_a_design_tells_most_about_that_design(model):
    designs = TEST[:1].loc[[0, 0, 0]]
    covariance, noise = model.covariance(designs, np.array([1, 0.9, 0.05]))
    told = covariance[0] ** 2 / (np.diag(covariance) + noise)
    assert told[0] > told[1] > told[2] > 0


@pytest.mark.parametrize("counters", [{"misses": np.nan}, {"misses": -1, "cycles": 0}])
def test_useless_counters_are_left_out(counters):
    runs = simulated(20).assign(**counters)
    spoilt, without = (
        fit(rows, "ips", GPU, validate=False) for rows in (runs, runs[[*GPU.names, "ips"]])
    )
    assert error(spoilt) < 1.1 * error(without)


def test_misses_without_cycles_are_left_out():
    runs = simulated(12).drop(columns="cycles")
    counted, without = (
        fit(rows, "ips", GPU, learner="bottleneck", validate=False).mean(TEST)
        for rows in (runs, runs.drop(columns="misses"))
    )
    assert (counted == without).all()


def fitted_to(runs, **counters):
    domain = replace(GPU, machine=replace(GPU.machine, counters=GPU.machine.counters | counters))
    model = fit(runs, "ips", domain, learner="bottleneck", validate=False)
    learner = model.model.members["bottleneck"]
    return model, learner, learner.layout.read(model.encoding.inputs(TEST))


def test_a_cliff_that_moves_with_the_resident_blocks_is_found():
    def thrashing(designs):
        return np.where(designs.cache < 3 * designs.slots, 90_000, 10_000)

    runs = simulated(16).assign(misses=thrashing)
    _, learner, designs = fitted_to(runs)
    found = mean_error_pct(learner.misses.predict(designs)[0][0], thrashing(TEST))
    general = fit(runs, "misses", Domain(GPU.factors), validate=False)
    assert found < 0.7 * error(general, TEST.assign(misses=thrashing))


def test_l2_misses_follow_what_the_data_cache_lets_through():
    """The parameter `queue` serves as L2's size."""

    def counted(runs):
        misses = np.where(runs.cache < 3 * runs.slots, 90_000, 6_000)
        reaching = {"misses": misses, "l2_accesses": 4 * misses}
        return runs.assign(**reaching, l2_misses=np.where(runs.queue < 16, 4 * misses, 20_000))

    def missed(**roles):
        parameters = GPU.machine.parameters | {machine.CACHES[-1]: "queue"}
        roles |= {machine.CACHES[-1]: "l2_misses", machine.CYCLES: "cycles"}
        gpu = replace(GPU, machine=replace(GPU.machine, parameters=parameters, counters=roles))
        model = fit(counted(simulated(24)), "ips", gpu, learner="bottleneck", validate=False)
        learner = model.model.members["bottleneck"]
        designs = learner.layout.read(model.encoding.inputs(TEST))
        return mean_error_pct(learner.misses.predict(designs)[0][-1], counted(TEST).l2_misses)

    assert (
        missed(**{machine.CACHES[0]: "misses", machine.L2_ACCESSES: "l2_accesses"}) < missed() / 2
    )


def test_reservation_fails_show_the_size_up_to_which_one_set_takes_every_miss():
    def strided(runs):
        cycles = 60_000 / 15 * 200 / (4 * np.maximum(runs.cache / 8, 1))
        counts = {"misses": 60_000, "latency": 200, "fails": 15 * cycles, "cycles": cycles}
        return runs.assign(**counts, ips=1e7 * runs.core / cycles)

    roles = {machine.RESERVATION_FAILS: "fails", machine.LATENCY: "latency"}
    runs = strided(simulated(40).query("cache in (2, 32)")[:8])
    told, untold = fitted_to(runs, **roles)[0], fitted_to(runs)[0]
    assert error(told, strided(TEST)) < 0.4 * error(untold, strided(TEST))


def test_a_sampler_doubts_an_unseen_cache_size_most():
    runs = simulated(60).query("cache > 2")[:12]
    chosen = most_informative(GPU, runs, TEST[GPU.names], 1, [fitted_to(runs)[0]])
    assert chosen.cache.tolist() == [2]


def test_it_is_refused_for_a_plain_table():
    with pytest.raises(ModelInputError, match="needs the named parameters"):
        fit(simulated(12), "ips", Domain(GPU.factors), learner="bottleneck")


def with_short_runs(target, bias, whole=5, short=30):
    runs = simulated(whole + short, seed=3)
    capped = runs[GPU.names].assign(**{target: runs[target] * bias(runs), FRACTION: 0.1})
    return runs[:whole], pd.concat([runs[:whole], capped])


@pytest.mark.parametrize("domain", [GPU, Domain(GPU.factors)], ids=["gpu", "plain"])
def test_short_runs_with_a_steady_bias_stand_in_for_whole_ones(domain):
    whole, both = with_short_runs("ips", lambda runs: 0.13)
    model = fit(both, "ips", domain)
    assert error(model) < 0.7 * error(fit(whole, "ips", domain, validate=False))
    assert np.median(model.mean(TEST) / TEST.ips) == pytest.approx(1, abs=0.03)
    assert model.short_runs.departure_pct == pytest.approx(0, abs=1e-6)


def test_misleading_short_runs_are_found_out():
    whole, both = with_short_runs("ips", lambda runs: (runs.queue / runs.slots) ** 0.7, whole=12)
    model = fit(both, "ips", GPU)
    assert model.short_runs.departure_pct > 20
    assert model.short_runs.weight == 0
    assert (model.mean(TEST) == fit(whole, "ips", GPU).mean(TEST)).all()


def test_other_learners_leave_short_runs_out():
    whole, both = with_short_runs("ips", lambda runs: 3)
    mixed, alone = (fit(rows, "ips", GPU, learner="gp", validate=False) for rows in (both, whole))
    assert (mixed.mean(TEST) == alone.mean(TEST)).all()


def test_short_runs_need_whole_ones_and_a_true_fraction():
    both = with_short_runs("ips", lambda runs: 1, whole=2)[1]
    with pytest.raises(ModelInputError, match="32 short runs but 2 whole ones"):
        fit(both, "ips", GPU)
    with pytest.raises(ModelInputError, match="fraction is 20,"):
        fit(both.assign(**{FRACTION: 20}), "ips", GPU)
