"""Predictions for a table of designs, from each benchmark's model in use."""

import logging
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sqlalchemy import Connection

from warpsweep.analysis.domain import domain_of, refusals
from warpsweep.analysis.findings import Finding
from warpsweep.analysis.training import Target, models_in_use, target_of
from warpsweep.analysis.versions import load_surrogate
from warpsweep.campaign.facts import Facts
from warpsweep.campaign.prices.estimator import DESIGN_METRICS, EXTRAPOLATED, Pricing
from warpsweep.campaign.space.space import Parameter, Space
from warpsweep.common.errors import InputError, suggestion
from warpsweep.common.options import Argument, CampaignName, Option, PathLike, request
from warpsweep.common.units import Design
from warpsweep.models.domain import Domain
from warpsweep.models.search.feasibility import LEAST_CHANCE, success_chance
from warpsweep.models.surrogate import Surrogate
from warpsweep.results.campaign import facts_of, import_of
from warpsweep.results.filters import match
from warpsweep.results.reader import OUTCOME, read_runs
from warpsweep.sql import campaigns, model_versions
from warpsweep.sql.database import Database
from warpsweep.sql.model_versions import ModelVersion
from warpsweep.sql.plan import RunState
from warpsweep.tables import read_table

BENCHMARK = "benchmark"
MOST_REFUSALS = 5

# These outcomes are the fault of a host or of a limit, and not of the design.
_NOT_THE_DESIGN = ("lost", "out_of_memory", "timeout")

logger = logging.getLogger(__name__)

Designs = PathLike | pd.DataFrame | Mapping[str, Any] | Sequence[Mapping[str, Any]]

# Two rows say which designs were run and only ever failed, and which others lie where most fail.
Failures = Callable[[pd.DataFrame], NDArray[np.bool_]]

ANSWER = ["predicted", "low", "high", "feasible", "in_range"]


def read_designs(given: Designs, space: Space) -> pd.DataFrame:
    """All of a table's columns. A file's parameters are converted to their own units."""
    if isinstance(given, str | os.PathLike):
        return read_table(Path(given), {parameter.name: parameter.unit for parameter in space})
    is_one = isinstance(given, Mapping) and all(map(pd.api.types.is_scalar, given.values()))
    return pd.DataFrame([given] if is_one else given)


def designs_of(table: pd.DataFrame, space: Space, *, any_category: bool = False) -> pd.DataFrame:
    """A checked column for each parameter, indexed from zero. Names match in any case.

    A category that the space lacks is refused, unless `any_category` keeps it as it was written.
    A conditional parameter may be empty where it does not apply.
    """
    conditional = [space.parameters[name] for name in space.conditions]
    always = [parameter for parameter in space if parameter not in conditional]
    designs = pd.DataFrame({p.name: _values(table, p, any_category) for p in always})
    for parameter in conditional:  # Each comes after those that its condition names.
        applies = np.broadcast_to(space.active(designs)[parameter.name], len(table))
        name = column_named(table, parameter.name)
        if name is not None or not applies.any():
            filled = pd.Series(table.get(name), table.index, object).where(
                applies, parameter.values[0]
            )
            table = table.assign(**{name or parameter.name: filled})
        designs[parameter.name] = _values(table, parameter, any_category)
    return designs[list(space.parameters)]


def column_named(table: pd.DataFrame, name: str) -> Any:
    if name in table.columns:
        return name
    return next((c for c in table.columns if str(c).strip().casefold() == name.casefold()), None)


def _values(table: pd.DataFrame, parameter: Parameter, any_category: bool) -> "pd.Series[Any]":
    """A parameter's column in its own unit. One that never varied may be left out."""
    if (name := column_named(table, parameter.name)) is None:
        if parameter.varies:
            raise InputError(f"the table has no column {parameter.name}; add that parameter")
        return pd.Series([parameter.values[0]] * len(table))
    column, read = table[name].reset_index(drop=True), {}
    for row, raw in column.drop_duplicates().items():
        try:
            read[raw] = _value(parameter, raw, any_category)
        except InputError as error:
            raise InputError(f"row {int(str(row)) + 1} of the table: {error}") from None
    return pd.Series(column.map(read))


def _value(parameter: Parameter, raw: Any, any_category: bool) -> Any:
    if pd.isna(raw) or not str(raw).strip():
        raise InputError(f"{parameter.name} is empty; fill it in, or drop the row")
    if not parameter.categorical:
        return parameter.read(raw)
    text, categories = str(raw).strip(), [str(value) for value in parameter.values]
    if (category := match(text, categories)) is not None:
        return category
    if parameter.varies and not any_category:
        advice = suggestion(text, categories)
        raise InputError(f"no run has {parameter.name} = {text!r}, so no model knows it; {advice}")
    return text


def _failures(connection: Connection, benchmark_id: int, domain: Domain) -> Failures:
    runs = read_runs(connection, benchmark_id, (), states=[RunState.FAILED], marks=[OUTCOME])
    failed = runs[~runs[OUTCOME].isin(_NOT_THE_DESIGN)]
    if failed.empty or not domain.admits(failed).any():
        return lambda designs: np.zeros((2, len(designs)), dtype=bool)
    succeeded = read_runs(connection, benchmark_id, metrics=())
    bad, good = (pd.MultiIndex.from_frame(domain.read(rows)) for rows in (failed, succeeded))
    chance = success_chance(domain, succeeded, failed)

    def among(designs: pd.DataFrame) -> NDArray[np.bool_]:
        keys = pd.MultiIndex.from_frame(asked := domain.read(designs))
        is_open, has_failed = ~keys.isin(good) & domain.admits(asked), keys.isin(bad)
        return np.array([has_failed, ~has_failed & (chance(asked) < LEAST_CHANCE)]) & is_open

    return among


def _if_possible(
    facts: Facts, designs: pd.DataFrame, answer: Callable[[pd.DataFrame], pd.DataFrame]
) -> pd.DataFrame:
    """A model answers for any numbers. A design that would not be run gets no figure."""
    is_possible = refusals(facts, designs).isna()
    usual: Any = pd.Series({parameter.name: parameter.values[0] for parameter in facts.space})
    found = answer(designs if is_possible.all() else designs.where(is_possible, usual, axis=1))
    found[["feasible", "in_range"]] = found[["feasible", "in_range"]].where(is_possible, False)
    found.loc[~found["feasible"], ANSWER[:3]] = np.nan
    return found


@dataclass(frozen=True)
class Predictor:
    """One benchmark's model of one target, loaded, with what its failed runs say."""

    model: ModelVersion
    facts: Facts
    surrogate: Surrogate
    failures: Failures
    held: Design  # the parameters that had one value when the model was fitted

    def predict(self, designs: pd.DataFrame) -> pd.DataFrame:
        """The columns in ANSWER, for designs as `designs_of` gives them, before any `failures`."""
        answer = _if_possible(self.facts, designs, self.surrogate.predict)
        for name, value in self.held.items():
            answer["in_range"] &= designs[name] == value
        return answer


def _with_warnings(predictor: Predictor, designs: pd.DataFrame) -> pd.DataFrame:
    answer, finding = predictor.predict(designs), Finding.of(predictor.model)
    has_failed, is_risky = predictor.failures(designs)
    risks = {"failed when they were run": has_failed, "lie where most runs fail": is_risky}
    notes = [f"{n.sum()} of {len(designs)} designs {risk}" for risk, n in risks.items() if n.any()]
    outside = predictor.surrogate.domain.read(designs[~answer["in_range"].astype(bool)])
    if beyond := dict(predictor.surrogate.unsampled(outside)):
        notes.append(f"its runs do not reach every value asked of {', '.join(beyond)}")
    doubts = finding.confounding, finding.short_runs_note(only_if_misleading=True)
    for note in filter(None, [*notes, *doubts]):
        logger.warning(f"{predictor.model.benchmark}: {note}")
    return answer.assign(feasible=answer["feasible"] & ~has_failed)


@request
def predict(
    database: Database,
    campaign: CampaignName,
    designs: Annotated[Designs, Argument("Designs, one on each row.", metavar="TABLE")],
    *,
    target: Target = None,
    benchmark: Annotated[
        str | None, Option("For a table with no benchmark column.", metavar="NAME")
    ] = None,
) -> pd.DataFrame:
    """The designs in order, plus `predicted`, and `low` to `high`, a 90% interval.

    With no `benchmark`, as argument or column, each row is repeated for each that has a model.
    """
    answer = predictions(database, campaign, designs, target, benchmark)
    problems = {"feasible": "are infeasible", "in_range": "lie outside the sampled range"}
    for flag, problem in problems.items():
        if count := int((~answer[flag].astype(bool)).sum()):
            logger.warning(f"{count} of {len(answer)} designs {problem}; see the column {flag}")
    return answer


def predictions(
    database: Database, name: str, given: Designs, target: str | None, benchmark: str | None = None
) -> pd.DataFrame:
    """The table's rows in order, plus the columns in ANSWER. A missing model is trained first."""
    with database.read() as connection:
        stored = campaigns.get(connection, name)
        known = [each.name for each in campaigns.benchmarks(connection, stored.id)]
    facts, target = facts_of(stored), target_of(database, name, target)
    for clash in (column for column in ANSWER if column in facts.space.parameters):
        raise InputError(f"the parameter {clash} has the name of an answer's column; rename it")
    table = read_designs(given, facts.space).drop(columns=ANSWER, errors="ignore")
    designs = designs_of(table, facts.space)
    for why in refusals(facts, designs).dropna().unique()[:MOST_REFUSALS]:
        logger.warning(f"there is no figure for {why}")
    is_own = (imported := import_of(stored)) and target in imported.metrics
    if target in DESIGN_METRICS and facts.pricing and not is_own:
        exact = _if_possible(facts, designs, partial(_priced, facts.space, facts.pricing, target))
        return table.assign(**{column: exact[column].to_numpy() for column in ANSWER})
    in_use: list[ModelVersion] = []
    if column := column_named(table, BENCHMARK):
        owners = table[column].astype(str).str.strip().to_numpy()
        if benchmark is not None and (owners != benchmark).any():
            raise InputError(f"the table names other benchmarks than {benchmark}; give only one")
    else:
        wanted = known if benchmark is None else [benchmark]
        if len(wanted) > 1 and not table.empty:
            in_use = models_in_use(database, name, target)
            wanted = [model.benchmark for model in in_use]
        owners = np.tile(wanted, len(table))
        if benchmark is None and len(known) > 1:
            rows = np.repeat(np.arange(len(table)), len(wanted))
            table, designs = (each.iloc[rows].reset_index(drop=True) for each in (table, designs))
            table.insert(0, BENCHMARK, owners)
    if table.empty:
        return table.reindex(columns=[*table.columns, *ANSWER])
    answers = []
    names = [str(owner) for owner in pd.unique(owners)]
    for model in in_use or models_in_use(database, name, target, names):
        (predictor,) = load_predictors(database, name, [model])
        answers.append(_with_warnings(predictor, designs[owners == model.benchmark]))
    whole = pd.concat(answers).sort_index()
    return table.assign(**{column: whole[column].to_numpy() for column in ANSWER})


def _priced(space: Space, pricing: Pricing, target: str, designs: pd.DataFrame) -> pd.DataFrame:
    """An area needs no run and no model."""
    found = pricing.of_designs(designs)
    feasible = space.allows(space.canonical_columns(designs), len(designs))
    flags = {"feasible": feasible, "in_range": found[EXTRAPOLATED] == 0}
    return pd.DataFrame(dict.fromkeys(ANSWER[:3], found[target]) | flags, index=designs.index)


def load_predictors(
    database: Database, name: str, versions: Sequence[ModelVersion] | None = None
) -> list[Predictor]:
    """By default the models in use. Nothing is fitted."""
    with database.read() as connection:
        stored = campaigns.get(connection, name)
        needs = {each.id: each.needs for each in campaigns.benchmarks(connection, stored.id)}
        facts, found = facts_of(stored), []
        failures = cache(lambda key: _failures(connection, key, domain_of(facts, needs[key], "")))
        for model in versions or model_versions.history(connection, stored.id, in_use=True):
            space = Facts.from_json(model.structure["facts"]).space
            held = {p.name: p.values[0] for p in space if not p.varies}
            surrogate = load_surrogate(connection, model)
            found.append(Predictor(model, facts, surrogate, failures(model.benchmark_id), held))
    return found
