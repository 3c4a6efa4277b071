"""What sections are written from: one campaign, perhaps cut down to some benchmarks and targets."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Self

import pandas as pd

from warpsweep.analysis.dataset import successful_runs
from warpsweep.analysis.findings import Finding, findings
from warpsweep.campaign.facts import Facts
from warpsweep.errors import InputError, suggestion
from warpsweep.sql import campaigns
from warpsweep.sql.campaigns import StoredBenchmark, StoredCampaign
from warpsweep.sql.database import Database


@dataclass(frozen=True)
class Material:
    database: Database
    stored: StoredCampaign
    facts: Facts
    benchmarks: list[StoredBenchmark]
    targets: list[str]
    findings: list[Finding]  # of the models in use, by benchmark
    _runs: dict[int, pd.DataFrame] = field(default_factory=dict)

    @classmethod
    def read(
        cls,
        database: Database,
        name: str,
        benchmarks: Collection[str] = (),
        targets: Collection[str] = (),
    ) -> Self:
        with database.read() as connection:
            stored = campaigns.get(connection, name)
            by_name = {b.name: b for b in campaigns.benchmarks(connection, stored.id)}
            found = findings(connection, stored.id)
        facts = Facts.from_json(stored.facts)
        benchmarks = _chosen("benchmark", benchmarks, list(by_name))
        targets = _chosen("target", targets, facts.targets)
        found = [f for f in found if f.model.benchmark in benchmarks and f.model.target in targets]
        return cls(database, stored, facts, [by_name[b] for b in benchmarks], targets, found)

    def findings_of(self, target: str) -> list[Finding]:
        return [finding for finding in self.findings if finding.model.target == target]

    def runs(self, benchmark: StoredBenchmark) -> pd.DataFrame:
        """Its successful runs, with a column for each parameter and metric; read once."""
        if benchmark.id not in self._runs:
            with self.database.read() as connection:
                self._runs[benchmark.id] = successful_runs(connection, benchmark.id)
        return self._runs[benchmark.id]


def _chosen(kind: str, wanted: Collection[str], known: Sequence[str]) -> list[str]:
    for name in wanted:
        if name not in known:
            raise InputError(f"this campaign has no {kind} {name!r}; {suggestion(name, known)}")
    return [name for name in known if name in wanted or not wanted]
