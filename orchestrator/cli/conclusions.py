"""The last step of a campaign: final models, what they say, and the report."""

from warpsweep.analysis.findings import Finding, findings
from warpsweep.analysis.training import train
from warpsweep.campaign.facts import Facts
from warpsweep.console import out, say, table
from warpsweep.places import report_path
from warpsweep.report import write_report
from warpsweep.sql import campaigns
from warpsweep.sql.database import Database

LISTED_PARAMETERS = 4


def conclude(database: Database, name: str) -> None:
    for result in train(database, name):
        if result.action == "skipped":
            say(f"note: no model of {result.target} for {result.benchmark}: {result.detail}")
    with database.read() as connection:
        stored = campaigns.get(connection, name)
        found = findings(connection, stored.id)
    facts = Facts.from_json(stored.facts)
    for target in dict.fromkeys(finding.model.target for finding in found):
        out(f"\nWhat matters for {target}, from {stored.source} runs:")
        header = ["benchmark", "runs", "mean error", "importance", "strongest interaction"]
        out(table(header, [_row(f) for f in found if f.model.target == target]))
    if found and (caveat := facts.power_caveat()):
        out(f"\nNote that {caveat}.")
    write_report(database, name, path := report_path(database, stored))
    out(f"\nReport: {path}")


def _row(finding: Finding) -> list[object]:
    leading = finding.leading[:LISTED_PARAMETERS]
    importance = ", ".join(f"{row['parameter']} {row['percent']:.0f}%" for row in leading)
    if finding.model.findings["too_few_rows"]:
        importance += " (too few runs to rank)"
    pairs = [f"{row['a']} x {row['b']}" for row in finding.notable_interactions]
    model = finding.model
    return [model.benchmark, model.training_rows, finding.error, importance, (pairs or ["none"])[0]]
