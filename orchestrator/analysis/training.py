"""Fits the models whose data have changed, and stores each as a new version."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import pandas as pd

from warpsweep import models
from warpsweep.analysis.dataset import ROLE, RUN, successful_runs
from warpsweep.analysis.domain import domain_of
from warpsweep.campaign.facts import Facts
from warpsweep.simulators import content_hash
from warpsweep.sql import campaigns, model_versions
from warpsweep.sql.campaigns import StoredBenchmark
from warpsweep.sql.database import Database
from warpsweep.sql.model_versions import ModelVersion

MIN_HOLDOUT_ROWS = 5


@dataclass(frozen=True)
class Trained:
    benchmark: str
    target: str
    action: str  # fitted, unchanged or skipped
    detail: str = ""


def train(database: Database, name: str, growth: float = 1.0) -> Iterator[Trained]:
    """A model is refitted once its training rows have changed and grown by the factor `growth`."""
    with database.read() as connection:
        stored = campaigns.get(connection, name)
        benchmarks = campaigns.benchmarks(connection, stored.id)
        latest = {
            (v.benchmark_id, v.target): v for v in model_versions.history(connection, stored.id)
        }
    facts = Facts.from_json(stored.facts)
    for benchmark in benchmarks:
        with database.read() as connection:
            runs = successful_runs(connection, benchmark.id)
        for target in facts.targets:
            previous = latest.get((benchmark.id, target))
            try:
                yield _train_one(database, facts, benchmark, target, runs, previous, growth)
            except models.ModelInputError as error:
                yield Trained(benchmark.name, target, "skipped", str(error))


def _train_one(
    database: Database,
    facts: Facts,
    benchmark: StoredBenchmark,
    target: str,
    runs: pd.DataFrame,
    previous: ModelVersion | None,
    growth: float,
) -> Trained:
    if target not in runs:
        return Trained(
            benchmark.name, target, "skipped", f"no successful run has a value of {target}"
        )
    runs = runs[runs[target].notna()]
    training, holdout = runs[runs[ROLE] == "train"], runs[runs[ROLE] == "holdout"]
    structure = {"facts": facts.to_json(), "needs": benchmark.needs}
    digest = content_hash([sorted(training[RUN]), sorted(holdout[RUN]), benchmark.needs])
    if previous and (
        previous.data_digest == digest or len(training) < growth * previous.training_rows
    ):
        return Trained(benchmark.name, target, "unchanged")
    surrogate = models.fit(
        training, target, domain_of(facts, benchmark.needs, target), learner=facts.learner
    )
    error, error_from = surrogate.cv_error_pct, "cross-validation"
    if len(holdout) >= MIN_HOLDOUT_ROWS:
        predicted = surrogate.predict(holdout)["predicted"]
        error, error_from = models.mean_error_pct(predicted, holdout[target]), "holdout"
    explanation = models.explain(surrogate)
    version = {
        "benchmark_id": benchmark.id,
        "target": target,
        "in_use": True,
        "learner": surrogate.learner,
        "settings": surrogate.settings,
        "data_digest": digest,
        "training_rows": len(training),
        "holdout_rows": len(holdout),
        "run_keys": list(training[RUN]),
        "error_pct": error,
        "error_from": error_from,
        "structure": structure,
        "findings": {
            "no_effect": explanation.no_effect,
            "not_varied": explanation.not_varied,
            "too_few_rows": explanation.too_few_rows,
            "notable_pairs": explanation.interactions.query("notable")[["a", "b"]]
            .to_numpy()
            .tolist(),
        },
        "payload": surrogate.to_bytes(),
    }
    with database.write() as connection:
        is_new = model_versions.add(connection, version, _ranks(explanation))
    return Trained(benchmark.name, target, "fitted" if is_new else "unchanged")


def _ranks(explanation: models.Explanation) -> list[dict[str, Any]]:
    names = {"a": "parameter", "b": "other", "share": "percent"}
    tables = (
        explanation.importance.assign(other=None),
        explanation.interactions.rename(columns=names),
    )
    return [
        {"place": place, **{k: row[k] for k in ("parameter", "other", "percent", "low", "high")}}
        for table in tables
        for place, row in enumerate(table.to_dict("records"), start=1)
    ]
