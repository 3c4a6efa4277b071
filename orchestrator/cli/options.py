"""Arguments and options that several commands share."""

import os
from pathlib import Path
from typing import Annotated

import typer

from warpsweep.tables import Format

DEFAULT_DB = "warpsweep.db"


def campaign_names(ctx: typer.Context, incomplete: str) -> list[str]:
    """For a shell to complete."""
    from warpsweep.sql import campaigns
    from warpsweep.sql.database import Database
    from warpsweep.sql.errors import StoreError

    location = ctx.params.get("db") or os.environ.get("WARPSWEEP_DB", DEFAULT_DB)
    try:
        with Database(location) as database, database.read() as connection:
            return [c.name for c in campaigns.every(connection) if c.name.startswith(incomplete)]
    except StoreError:
        return []


Db = Annotated[
    str,
    typer.Option(
        "--db",
        envvar="WARPSWEEP_DB",
        metavar="PATH_OR_URL",
        help="A SQLite file or a PostgreSQL URL.",
    ),
]
Name = Annotated[
    str, typer.Argument(metavar="NAME", help="The campaign's name.", autocompletion=campaign_names)
]
CampaignFile = Annotated[Path, typer.Argument(metavar="FILE", help="A campaign file.")]
RunId = Annotated[str, typer.Argument(metavar="RUN", help="A run's id, or the start of it.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Output = Annotated[
    Format | None, typer.Option("--format", help="By default a table, or as --out is named.")
]
Out = Annotated[Path | None, typer.Option("--out", metavar="FILE", help="Instead of stdout.")]
Workers = Annotated[
    int | None,
    typer.Option(min=1, max=1024, metavar="N", help="Runs at a time; by default every slot."),
]
Certificates = Annotated[
    Path | None, typer.Option(metavar="DIR", help="The certificates of a tls:// scheduler.")
]
