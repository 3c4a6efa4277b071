import numpy as np
import pandas as pd
import pytest
from pydantic import ValidationError

from warpsweep.campaign.facts import Facts
from warpsweep.campaign.prices.estimator import AREA_OF, POWER_OF
from warpsweep.campaign.prices.price_list import PricingSpec, shipped
from warpsweep.campaign.space.presets import CLOCKS, GTX480, KNOBS
from warpsweep.campaign.space.space import NamedConfig, Parameter, Space

NUMBERS = [name for name, knob in KNOBS.items() if not knob.categorical]
FLAT = {"cfrq": [[100, 1], [200, 1]]}
# A run's watts by component, as the simulator gives them for a GTX480.
RUN = {
    "power_dc_w": 4,
    "power_l2c_w": 6,
    "power_int_w": 2,
    "power_fpu_w": 5,
    "power_mc_w": 3,
    **{f"power_{name}_w": 0 for name in ("dpu", "tensor", "tex", "static")},
    **{f"power_int_{name}_w": 0 for name in ("mul", "mul24", "mul32", "div")},
    **{f"power_fp_{name}_w": 0 for name in ("mul", "div", "sqrt", "lg", "sin", "exp")},
    "power_dp_mul_w": 0,
    "power_dp_div_w": 0,
    "power_idle_core_w": 8,
    "power_const_w": 1,
    "power_w": 40,
    "time_s": 0.5,
}


def facts_for(gpu, *parameters, configs=None, **more):
    space = Space(parameters, configs=configs)
    return Facts(space, ["ips"], is_gpu=True, base=dict(shipped()[gpu].stock), **more)


def swept(gpu, *names, **more):
    return facts_for(gpu, *(Parameter(name, (1, 2)) for name in names), **more).pricing


@pytest.mark.parametrize("gpu", ["GTX480", "QV100"])
@pytest.mark.parametrize("name", NUMBERS)
@pytest.mark.parametrize("run", [RUN, {"power_w": 70}], ids=["components", "total"])
def test_no_larger_size_count_or_clock_is_free(gpu, name, run):
    pricing, random = swept(gpu, *NUMBERS), np.random.default_rng(NUMBERS.index(name))
    stock = pricing.prices.stock
    if gpu == "QV100":
        if name == "L1tex":
            pytest.skip("Volta has none")
        run = run | {"power_static_w": 20, "power_w": 60} if run is RUN else run
    designs = {each: stock[each] * 2 ** random.uniform(-6, 5, 300) for each in NUMBERS}
    larger = designs | {name: designs[name] * 2 ** random.uniform(0.01, 2, 300)}
    before, after = pricing.estimates(designs | run), pricing.estimates(larger | run)
    assert (after["total_power_w"] > before["total_power_w"]).all()
    assert ((after["area_mm2"] > before["area_mm2"]) == (name not in CLOCKS)).all()


def test_the_stock_gtx480_costs_what_mcpat_says_and_its_file_means():
    found = facts_for("GTX480").pricing.estimates(RUN)
    assert found["area_mm2"] == pytest.approx(743.669, rel=1e-4)
    assert found["leakage_w"] == pytest.approx(46.422, rel=1e-4)
    # The file asks for 11 W of constant power, and for 2.38 and 0.64 times the ALUs' power.
    total = 40 + (11 - 1) + 2 * (2.38 - 1) + 5 * (0.64 - 1) + 46.422
    assert found["total_power_w"] == pytest.approx(total, rel=1e-4)
    assert found["total_edp"] == pytest.approx(total * 0.5 * 0.5, rel=1e-4)
    assert sum(found[name] for name in POWER_OF.values()) == pytest.approx(total, rel=1e-4)
    assert sum(found[name] for name in AREA_OF.values()) == pytest.approx(found["area_mm2"])


@pytest.mark.parametrize(
    "parts",
    [{"power_fpu_w": 5, "power_const_dynamic_w": 9, "power_mc_w": 3}, {"power_const_w": 11}],
)
def test_an_older_report_already_counts_the_old_coefficients(parts):
    found = facts_for("GTX480").pricing.estimates({"power_w": 40} | parts)
    assert found["total_power_w"] - found["leakage_w"] == pytest.approx(40)
    assert (found["total_power_constant_w"] == 11) == ("power_const_w" in parts)


@pytest.mark.parametrize("base", [{}, {"cfrq": 1447, "L2frq": 1447}, {"cores": 8, "channels": 8}])
@pytest.mark.parametrize("run", [RUN | {"power_static_w": 17, "power_w": 57}, {"power_w": 57}])
def test_a_calibrated_base_costs_what_the_simulator_says_and_its_changes_more(base, run):
    space, base = Space([Parameter("cores", (1, 2))]), shipped()["QV100"].stock | base
    pricing = Facts(space, [], is_gpu=True, base=base).pricing
    fewer, own, more = pricing.estimates(run | {"cores": base["cores"] * np.array([0.5, 1, 2])})[
        "total_power_w"
    ]
    assert fewer < own == pytest.approx(57)
    assert own < more


def test_volta_has_no_texture_cache_to_pay_for():
    facts = facts_for("QV100", Parameter("L1tex", (64, 128)))
    found = facts.pricing.estimates({"L1tex": [64, 128], "power_w": 57})
    assert found["area_l1tex_mm2"].tolist() == found["total_power_l1tex_w"].tolist() == [0, 0]
    assert found["area_mm2"] == pytest.approx(2057 - 465, abs=1)
    assert facts.power_caveat(["area_mm2"]).endswith("nothing for L1tex")


@pytest.mark.parametrize(
    ("voltage", "ratio"), [({}, 1.2), ({"cfrq": [[700, 1.0], [875, 1.05]]}, 1.1), (FLAT, 1)]
)
def test_the_voltage_follows_the_clock(voltage, ratio):
    stock, fast = (
        swept("GTX480", "cfrq", voltage=voltage).estimates(RUN | {"cfrq": f}) for f in (700, 1050)
    )
    assert fast["total_power_constant_w"] == pytest.approx(11 * ratio**2)
    assert fast["total_power_idle_w"] == pytest.approx(8 * ratio)
    assert fast["total_power_l2_w"] == stock["total_power_l2_w"]


@pytest.mark.parametrize(
    "voltage",
    [[[700, 1]], [[500, 1], [700, 0.9]], [[500, 0], [700, 1]], {"cfreq": FLAT["cfrq"]}, 3],
)
def test_a_curve_that_cannot_be_meant_is_refused(voltage):
    with pytest.raises(ValidationError):
        PricingSpec(voltage=voltage)


def test_sizes_below_the_least_that_was_measured_are_marked():
    pricing, designs = swept("GTX480", "shm"), pd.DataFrame({"shm": [1, 2, 16, 48]})
    found = pricing.of_designs(designs)
    assert found["price_extrapolated"].tolist() == [1, 1, 0, 0]
    assert (np.diff(found["area_shm_mm2"]) > 0).all()
    assert "the price of shm is extrapolated" in pricing.notes(designs)[1]


def test_only_what_is_still_free_is_named():
    priced = [Parameter(name, (8, 16)) for name in NUMBERS] + [Parameter("input_size", (1, 2))]
    assert facts_for("GTX480", *priced).power_caveat(["total_power_w"]) is None
    raw = Parameter("latency", (1, 2), option="-gpgpu_l1_latency")
    assert facts_for("GTX480", *priced, raw).power_caveat(["area_mm2"]).endswith("for latency")
    flat = facts_for("GTX480", *priced, voltage=FLAT)
    assert flat.power_caveat(["total_edp"]).endswith("for infrq, L2frq")
    assert "channels" in flat.power_caveat(["power_w"])


def test_named_configurations_and_conditions_are_charged_as_they_are_simulated():
    configs = {"stock": NamedConfig(), "big": NamedConfig((Parameter("L1D", (64,)),))}
    configs["other"] = NamedConfig(base="SM7_QV100")
    parameters = (
        Parameter("config", tuple(configs)),
        Parameter("L2", (32, 128), when="config == 'big'"),
    )
    pricing = facts_for("GTX480", *parameters, configs=configs).pricing
    found = pricing.area(pd.DataFrame({"config": list(configs), "L2": [32, 128, 32]}))
    plain = swept("GTX480", "L1D", "L2").area({"L1D": [16, 64], "L2": [64, 128]})
    assert found[:2].tolist() == plain.tolist()
    assert np.isnan(found[2])


def test_configurations_on_the_baselines_own_base_have_prices():
    bases = {"volta": "SM7_QV100", "same": "SM7_QV100", "turing": "SM75_RTX2060"}
    configs = {name: NamedConfig(base=base) for name, base in bases.items()}
    pricing = facts_for("QV100", Parameter("config", tuple(bases)), configs=configs).pricing
    found = pricing.estimates({"config": list(bases), "power_w": 90})
    assert all(
        np.isnan(values).tolist() == [False, False, True]
        for values in (found["area_mm2"], found["total_power_w"])
    )


def test_a_campaign_gets_the_shipped_prices_of_the_gpu_that_it_resembles():
    volta, space = shipped()["QV100"].stock, Space([Parameter("L2", (32, 64))])

    def pricing(base, is_gpu=True):
        return Facts(space, [], is_gpu=is_gpu, base=base).pricing

    assert pricing({}).prices.name == pricing(GTX480 | {"L1D": 64}).prices.name == "GTX480"
    assert pricing(volta | {"cores": 8}).prices.name == "QV100"
    assert pricing({name: 3 * value for name, value in volta.items()}) is None
    assert pricing({}, is_gpu=False) is None
    # An earlier release stored the 32 KB that the config states for this 128 KB cache.
    assert pricing(volta | {"L1D": 32}).area({"L2": 64}) == pricing(volta).area({"L2": 64})


def test_a_design_has_the_same_area_alone_as_in_a_batch():
    pricing, random = swept("GTX480", *NUMBERS), np.random.default_rng(0)
    stock = pricing.prices.stock
    batch = pd.DataFrame(
        {name: stock[name] * 2.0 ** random.integers(-2, 3, 60) for name in NUMBERS}
    )
    assert [pricing.area(batch[i : i + 1])[0] for i in range(60)] == pricing.area(batch).tolist()


def test_a_table_with_a_volta_s_cores_gets_its_prices():
    facts = Facts(
        Space([Parameter("cores", (40, 80)), Parameter("L1I_ways", (2, 4))]), [], is_gpu=True
    )
    assert facts.pricing.prices.name == "QV100"
    assert facts.power_caveat(["area_mm2"]).endswith("for L1I_ways")
