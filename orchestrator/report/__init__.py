"""The HTML report: one file that needs nothing else."""

import os
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from warpsweep.analysis.findings import findings
from warpsweep.campaign.facts import Facts
from warpsweep.driver.status import holes, status
from warpsweep.errors import InputError
from warpsweep.sql import campaigns
from warpsweep.sql.database import Database


def write_report(database: Database, name: str, path: Path) -> None:
    with database.read() as connection:
        stored = campaigns.get(connection, name)
        content = {
            "status": status(connection, stored),
            "holes": holes(connection, stored),
            "findings": findings(connection, stored.id),
            "facts": Facts.from_json(stored.facts),
        }
    loader = FileSystemLoader(Path(__file__).parent)
    environment = Environment(loader=loader, autoescape=True, undefined=StrictUndefined)
    page = environment.get_template("report.html.j2").render(content)
    partial = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        partial.write_text(page, encoding="utf-8")
        partial.replace(path)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}; choose another place") from None
