"""What every study starts from: a benchmark's runs of one target."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

import pandas as pd

from warpsweep import models
from warpsweep.analysis.dataset import chosen_benchmarks, split, successful_runs
from warpsweep.analysis.domain import domain_of
from warpsweep.analysis.training import require_metric
from warpsweep.campaign.facts import Facts
from warpsweep.console import say
from warpsweep.errors import InputError
from warpsweep.sql import campaigns
from warpsweep.sql.database import Database

Result = TypeVar("Result")


@dataclass(frozen=True)
class Sample:
    benchmark: str
    target: str
    domain: "models.Domain"
    training: pd.DataFrame
    holdout: pd.DataFrame

    def fit(self, learner: str, validate: bool = False) -> "models.Surrogate":
        return models.fit(
            self.training, self.target, self.domain, learner=learner, validate=validate
        )


def facts_of(database: Database, name: str) -> Facts:
    with database.read() as connection:
        return Facts.from_json(campaigns.get(connection, name).facts)


def samples(
    database: Database, name: str, target: str, benchmarks: Sequence[str] = ()
) -> list[Sample]:
    with database.read() as connection:
        stored = campaigns.get(connection, name)
    require_metric(database, stored, target)
    facts = Facts.from_json(stored.facts)
    with database.read() as connection:
        return [
            Sample(
                benchmark.name,
                target,
                domain_of(facts, benchmark.needs, target),
                *split(successful_runs(connection, benchmark.id), target),
            )
            for benchmark in chosen_benchmarks(connection, stored, benchmarks)
        ]


def with_values(chosen: Sequence[Sample]) -> list[Sample]:
    if empty := [sample.benchmark for sample in chosen if sample.training.empty]:
        say(f"note: left out {', '.join(empty)}: no training run has {chosen[0].target}")
    return [sample for sample in chosen if not sample.training.empty]


def for_each(chosen: Sequence[Sample], study: Callable[[Sample], Result]) -> dict[str, Result]:
    """By benchmark. One whose runs will not do is left out with a note, unless all are."""
    results, problems = {}, []
    for sample in chosen:
        try:
            results[sample.benchmark] = study(sample)
        except models.ModelInputError as error:
            problems.append(f"{sample.benchmark}: {error}")
    if problems and not results:
        raise InputError(problems[0])
    for problem in problems:
        say(f"note: left out {problem}")
    return results
