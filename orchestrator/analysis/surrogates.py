"""A benchmark's model as a Surrogate, loaded from the store."""

from collections.abc import Mapping
from typing import Any

from sqlalchemy import Connection

from warpsweep import models
from warpsweep.analysis.domain import domain_of
from warpsweep.campaign.facts import Facts
from warpsweep.sql import model_versions
from warpsweep.sql.model_versions import ModelVersion


def stored_domain(structure: Mapping[str, Any], target: str) -> "models.Domain":
    return domain_of(Facts.from_json(structure["facts"]), structure["needs"], target)


def load_surrogate(connection: Connection, model: ModelVersion) -> "models.Surrogate":
    """A stored version, on the space and kernels that it was fitted with."""
    domain = stored_domain(model.structure, model.target)
    return models.load(model_versions.payload(connection, model.id), domain)
