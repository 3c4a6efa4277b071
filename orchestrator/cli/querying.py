"""Commands that read results."""

import csv
import sys
from typing import Annotated, Literal

import typer

from warpsweep.cli.options import DEFAULT_DB, Db
from warpsweep.console import out, out_json, table

app = typer.Typer()
PANEL = "Query results"


@app.command(rich_help_panel=PANEL)
def query(
    sql: Annotated[str, typer.Argument(metavar="SQL", help="One SELECT statement.")],
    output: Annotated[Literal["table", "csv", "json"], typer.Option("--format")] = "table",
    db: Db = DEFAULT_DB,
) -> None:
    """Run read-only SQL, such as "SELECT benchmark, max(ips) FROM results GROUP BY 1"."""
    from warpsweep.sql.database import Database
    from warpsweep.sql.query import read_only

    with Database(db) as database, read_only(database, sql) as (columns, rows):
        if output == "csv":
            writer = csv.writer(sys.stdout, lineterminator="\n")
            writer.writerow(columns)
            writer.writerows(rows)
        elif output == "json":
            out_json([dict(zip(columns, row, strict=True)) for row in rows])
        else:
            out(table(columns, rows))
