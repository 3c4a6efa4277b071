"""A benchmark's model as a Surrogate: loaded from the store, or fitted and not stored."""

from collections.abc import Mapping
from typing import Any

from sqlalchemy import Connection

from warpsweep import models
from warpsweep.analysis.dataset import split, successful_runs
from warpsweep.analysis.domain import domain_of
from warpsweep.campaign.facts import Facts
from warpsweep.sql import model_versions
from warpsweep.sql.campaigns import StoredBenchmark
from warpsweep.sql.model_versions import ModelVersion


def stored_domain(structure: Mapping[str, Any], target: str) -> "models.Domain":
    return domain_of(Facts.from_json(structure["facts"]), structure["needs"], target)


def load_surrogate(connection: Connection, model: ModelVersion) -> "models.Surrogate":
    """A stored version, on the space and kernels that it was fitted with."""
    domain = stored_domain(model.structure, model.target)
    return models.load(model_versions.payload(connection, model.id), domain)


def surrogate_in_use(
    connection: Connection, benchmark: StoredBenchmark, target: str
) -> "models.Surrogate | None":
    for model in model_versions.history(connection, benchmark.campaign_id, in_use=True):
        if (model.benchmark_id, model.target) == (benchmark.id, target):
            return load_surrogate(connection, model)
    return None


def fit_present(
    connection: Connection,
    facts: Facts,
    benchmark: StoredBenchmark,
    target: str,
    *,
    previous: "models.Surrogate | None" = None,
    validate: bool = True,
) -> "models.Surrogate":
    """Fit to the training runs that have succeeded so far; the options are those of `models.fit`.

    Raises ModelInputError while there are too few, or while the target is constant.
    """
    training, _ = split(successful_runs(connection, benchmark.id), target)
    domain = domain_of(facts, benchmark.needs, target)
    return models.fit(
        training, target, domain, learner=facts.learner, previous=previous, validate=validate
    )
