"""Commands that write reports and figures."""

from pathlib import Path
from typing import Annotated

import typer

from warpsweep.cli.options import DEFAULT_DB, Db, Name
from warpsweep.console import out

app = typer.Typer()
PANEL = "Report"


@app.command(rich_help_panel=PANEL)
def report(
    name: Name,
    path: Annotated[Path, typer.Option("--out", metavar="FILE")],
    db: Db = DEFAULT_DB,
) -> None:
    """Write one self-contained HTML file."""
    from warpsweep.report import write_report
    from warpsweep.sql.database import Database

    with Database(db) as database:
        write_report(database, name, path)
    out(f"Report: {path}")
