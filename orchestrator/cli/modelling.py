"""Commands that fit models and ask them questions."""


import typer

from warpsweep.cli.options import DEFAULT_DB, Db, Name

app = typer.Typer()
PANEL = "Model and explain"


@app.command(rich_help_panel=PANEL)
def train(name: Name, db: Db = DEFAULT_DB) -> None:
    """Fit the models that have new data."""
    from warpsweep.cli.conclusions import conclude
    from warpsweep.sql.database import Database

    with Database(db) as database:
        conclude(database, name)
