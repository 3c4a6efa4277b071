"""What one design costs, unit by unit, and what each parameter's next step would gain."""

import logging
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Annotated, NamedTuple

import numpy as np
import pandas as pd
from sqlalchemy import Connection

from warpsweep.analysis.optimizer.answers import Grid, finite
from warpsweep.analysis.optimizer.question import TOGETHER
from warpsweep.analysis.training import models_in_use, train
from warpsweep.analysis.versions import load_surrogate
from warpsweep.analysis.what_if import POWER, design_of
from warpsweep.campaign.facts import Facts
from warpsweep.campaign.prices.estimator import AREA_OF, Pricing, no_prices_error
from warpsweep.campaign.prices.price_list import UNITS, Floats, Points
from warpsweep.campaign.space.space import Space, describe
from warpsweep.common.errors import InputError
from warpsweep.common.options import Benchmarks, CampaignName, Option, request
from warpsweep.common.units import Design, Value, to_text
from warpsweep.driver.prices import change_prices
from warpsweep.models.surrogate import Surrogate
from warpsweep.results.campaign import facts_of
from warpsweep.results.filters import read_settings
from warpsweep.results.reader import chosen_benchmarks, read_runs
from warpsweep.sql import campaigns, model_versions
from warpsweep.sql.campaigns import StoredBenchmark
from warpsweep.sql.database import Database
from warpsweep.sql.plan import Role
from warpsweep.sql.results import Condition
from warpsweep.workers.metrics import AREA, TOTAL_POWER

SPEED = "ips"
# A model seldom resolves a smaller change, and its ratio to a tiny cost could be anything.
NEGLIGIBLE_PCT = 0.2

At = Annotated[str | None, Option("Changes to the baseline design.", metavar="A=1,B=2")]

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Benchmark:
    models: Mapping[str, Surrogate]  # of SPEED, and of POWER or TOTAL_POWER where there is one
    runs: pd.DataFrame


class Step(NamedTuple):
    """One parameter moved to its next value. The figures are changes, and None if it cannot run."""

    parameter: str
    before: Value
    after: Value
    ips_pct: float | None
    area_mm2: float | None
    total_power_w: float | None
    ips_per_mm2: float | None
    ips_per_w: float | None
    remark: str


@dataclass(frozen=True)
class Review:
    """A design's own figures, and the steps from it with the greatest gain first."""

    design: Design
    ips: float
    area_mm2: float
    total_power_w: float | None
    steps: list[Step]

    def grid(self) -> Grid:
        rows = [[*step[:3], *map(_short, step[3:-1]), step.remark] for step in self.steps]
        return ["parameter", "from", "to", *Step._fields[3:]], rows


def load(
    connection: Connection,
    campaign_id: int,
    benchmarks: Sequence[StoredBenchmark],
    runs: Mapping[str, pd.DataFrame] = {},
) -> dict[str, Benchmark]:
    """Those of the benchmarks that have a model of SPEED. Nothing is trained.

    `runs` are those that have been read already, with their power and without replicates.
    """
    in_use = model_versions.history(connection, campaign_id, in_use=True)
    found = {}
    for benchmark in benchmarks:
        own = {model.target: model for model in in_use if model.benchmark_id == benchmark.id}
        if SPEED in own:
            wanted = [SPEED, *[name for name in (TOTAL_POWER, POWER) if name in own][:1]]
            models = {name: load_surrogate(connection, own[name]) for name in wanted}
            if (read := runs.get(benchmark.name)) is None:
                first = [Condition("role", "!=", [Role.REPLICATE])]
                read = read_runs(connection, benchmark.id, re.compile("power_").match, where=first)
            found[benchmark.name] = Benchmark(models, read)
    return found


def flat(reviews: Mapping[str, Review]) -> Grid:
    """Every review's steps in one table, under the name of its benchmark."""
    grids = {label: found.grid() for label, found in reviews.items()}
    rows = [[label, *row] for label, grid in grids.items() for row in grid[1]]
    return ["benchmark", *next(iter(grids.values()))[0]], rows


def review_steps(facts: Facts, design: Design, benchmarks: Sequence[Benchmark]) -> Review | None:
    """Several benchmarks count by their geometric mean. None if the design itself cannot run."""
    assert facts.pricing
    moves = list(_moves(facts, design))
    designs = pd.DataFrame([design, *(facts.space.canonical(design | {n: v}) for n, v in moves)])
    speeds = [each.models[SPEED].predict(designs, intervals=False) for each in benchmarks]
    can_run, is_sampled = np.all([speed[["feasible", "in_range"]] for speed in speeds], axis=0).T
    if not can_run[0]:
        return None
    ips = _geometric_mean([speed["predicted"].to_numpy() for speed in speeds])
    area = np.broadcast_to(facts.pricing.area(designs), len(designs))
    watts = _geometric_mean([_total_power(facts.pricing, each, designs) for each in benchmarks])
    gain_pct, costs = 100 * (ips / ips[0] - 1), np.array([area - area[0], watts - watts[0]])
    worths = (ips - ips[0]) / np.where(abs(costs) > 1e-9, costs, np.nan)
    changes = np.where(can_run, [gain_pct, *costs, *worths], np.nan)
    remarks = np.select(
        [~can_run, ~is_sampled, abs(gain_pct) < NEGLIGIBLE_PCT],
        ["cannot run", "not sampled", "next to no change in IPS"],
        "",
    )
    steps = [
        Step._make([name, design[name], value, *map(finite, changes[:, row]), str(remarks[row])])
        for row, (name, value) in enumerate(moves, start=1)
    ]
    steps.sort(key=lambda step: np.inf if step.ips_pct is None else -round(step.ips_pct, 2))
    return Review(design, float(ips[0]), float(area[0]), finite(watts[0]), steps)


def _moves(facts: Facts, design: Design) -> Iterator[tuple[str, Value]]:
    """The next value up and down of each number, and every other category."""
    active = facts.space.active(design)
    for parameter in (p for p in facts.space if active.get(p.name, True)):
        place = parameter.values.index(design[parameter.name])
        for other, value in reversed(list(enumerate(parameter.values))):
            if abs(other - place) == 1 or (parameter.categorical and other != place):
                yield parameter.name, value


def _total_power(pricing: Pricing, benchmark: Benchmark, designs: pd.DataFrame) -> Floats:
    """With no model of the total, the simulator's power is predicted and then charged."""
    if model := benchmark.models.get(POWER):
        usual = benchmark.runs.reindex(columns=[POWER, *pricing.prices.components]).mean()
        return pricing.total_power(designs, model.mean(designs), dict(usual))
    direct = benchmark.models.get(TOTAL_POWER)
    return direct.mean(designs) if direct else np.full(len(designs), np.nan)


def _geometric_mean(rows: Sequence[Floats]) -> Floats:
    with np.errstate(all="ignore"):
        return np.asarray(np.exp(np.log(rows).mean(axis=0)))


def _short(value: float | None) -> float | None:
    return None if value is None else float(f"{value:.3g}") if abs(value) > 1e-6 else 0.0


@request
def price(
    database: Database,
    campaign: CampaignName,
    at: At = None,
    *,
    measure: Annotated[bool, Option("First measure the prices on its own simulator.")] = False,
    like: Annotated[
        str | None, Option("First give it the prices of GTX480 or QV100.", metavar="GPU")
    ] = None,
    voltage: Annotated[
        str | Points | dict[str, Points] | None,
        Option("First give it this voltage curve.", metavar="MHZ:VOLTS,..."),
    ] = None,
) -> pd.DataFrame:
    """A design's area and leakage by unit, beside the stock chip's."""
    if measure or like or voltage:
        change_prices(database, campaign, measure=measure, like=like, voltage=voltage)
    _, pricing, design = _priced_design(database, campaign, at)
    stock = replace(pricing, space=Space([]), fixed=pricing.prices.stock)
    logger.info(f"the design is {describe(design)}")
    table = pd.DataFrame({"unit": [*UNITS, "total"]})
    for prefix, prices, chip in (("", pricing, design), ("stock_", stock, {})):
        areas, leaks = prices.of_designs(chip), prices.leakage(chip).values()
        table[f"{prefix}area_mm2"] = [float(areas[name]) for name in (*AREA_OF.values(), AREA)]
        table[f"{prefix}leakage_w"] = [*map(float, leaks), float(sum(leaks))]
    return table


@request
def review(
    database: Database,
    campaign: CampaignName,
    at: At = None,
    *,
    benchmarks: Benchmarks = (),
    together: Annotated[bool, Option("One table for all, by the geometric mean.")] = False,
) -> dict[str, Review]:
    """What each parameter's next step gains in IPS, and costs in area and total power."""
    facts, _, design = _priced_design(database, campaign, at)
    for parameter in (p for p in facts.space if design[p.name] not in p.values):
        raise InputError(
            f"{parameter.name} has no value {design[parameter.name]}, so it has no next one; "
            f"the nearest is {parameter.nearest(design[parameter.name])}"
        )
    modelled = [model.benchmark for model in models_in_use(database, campaign, SPEED, benchmarks)]
    if POWER in facts.targets:
        train(database, campaign, targets=[TOTAL_POWER], benchmarks=modelled, growth=math.inf)
    with database.read() as connection:
        stored = campaigns.get(connection, campaign)
        loaded = load(connection, stored.id, chosen_benchmarks(connection, stored, modelled))
    groups = {TOGETHER: list(loaded.values())} if together else {n: [b] for n, b in loaded.items()}
    found = {label: review_steps(facts, design, group) for label, group in groups.items()}
    if unfit := [label for label, own in found.items() if own is None]:
        problem = f"{describe(design)} cannot run {', '.join(unfit)}, or breaks a constraint"
        if len(unfit) == len(found):
            raise InputError(f"{problem}; choose another design with --at")
        logger.warning(f"{problem}, so it is left out")
    return {label: own for label, own in found.items() if own}


def _priced_design(database: Database, name: str, at: str | None) -> tuple[Facts, Pricing, Design]:
    """Read the design that was asked for, and say what its price leaves out."""
    with database.read() as connection:
        facts = facts_of(campaigns.get(connection, name))
    if facts.pricing is None:
        raise no_prices_error(name)
    settings = {n: to_text(v) for n, v in read_settings(at or "", name, facts.space).items()}
    given = {*settings, *facts.reference_design}
    if missing := [p.name for p in facts.space if p.varies and p.name not in given]:
        raise InputError(f"{name} has no baseline; give {', '.join(missing)} with --at")
    design = facts.space.canonical(design_of(facts, settings))
    for note in facts.pricing.notes(design):
        logger.info(note)
    if caveat := facts.power_caveat([AREA]):
        logger.warning(caveat)
    return facts, facts.pricing, design
