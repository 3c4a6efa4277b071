"""Commands that read results."""

import sys
from typing import Annotated

import typer

from warpsweep.cli.options import DEFAULT_DB, Db, Json, Name, Out, Output
from warpsweep.console import out, say, table
from warpsweep.errors import InputError, suggestion
from warpsweep.tables import write_rows

app = typer.Typer()
PANEL = "Query results"

_SIDE = "A campaign, NAME:L1D=32,cfrq=800, NAME:baseline, or a run's id."


@app.command(rich_help_panel=PANEL)
def query(
    sql: Annotated[
        str | None, typer.Argument(metavar="SQL", help="One SELECT statement; - reads stdin.")
    ] = None,
    example: Annotated[
        str | None, typer.Option(metavar="NAME", help="Run an example instead; `list` names them.")
    ] = None,
    output: Output = None,
    path: Out = None,
    as_json: Json = False,
    db: Db = DEFAULT_DB,
) -> None:
    """Run read-only SQL, such as "SELECT L1D, max(ips) FROM results GROUP BY L1D"."""
    from warpsweep.sql.database import Database
    from warpsweep.sql.query import examples, read_only
    from warpsweep.workers.text import decode

    if (sql is None) == (example is None):
        raise InputError("give one SELECT statement, or --example NAME; --example list names them")
    if example is not None:
        known = examples()
        if example == "list":
            summaries = [[name, text.partition("\n")[0][3:]] for name, text in known.items()]
            return out(table(["example", "answers"], summaries))
        if example not in known:
            raise InputError(f"there is no example {example!r}; {suggestion(example, known)}")
        sql = known[example]
    statement = decode(sys.stdin.buffer.read()) if sql == "-" else str(sql)
    with Database(db) as database, read_only(database, statement) as (header, rows):
        return write_rows(header, rows, "json" if as_json else output, path)


@app.command(rich_help_panel=PANEL)
def results(
    name: Name,
    where: Annotated[
        list[str] | None,
        typer.Option(metavar="TEST", help='Such as "L1D>=16" or benchmark=bfs; may be repeated.'),
    ] = None,
    columns: Annotated[
        list[str] | None, typer.Option(metavar="A,B", help="Parameters and metrics, or all.")
    ] = None,
    sort: Annotated[
        list[str] | None, typer.Option(metavar="A,B", help="-ips puts the greatest first.")
    ] = None,
    limit: Annotated[int | None, typer.Option(min=0, metavar="N", help="The most rows.")] = None,
    output: Output = None,
    path: Out = None,
    as_json: Json = False,
    db: Db = DEFAULT_DB,
) -> None:
    """Show a campaign's finished runs, filtered and sorted, with no SQL."""
    from warpsweep.querying import results as finished
    from warpsweep.sql.database import Database

    choice = finished.Choice(where or (), columns or (), sort or (), limit)
    with Database(db) as database, database.read() as connection:
        write_rows(*finished.results(connection, name, choice), "json" if as_json else output, path)


@app.command(rich_help_panel=PANEL)
def diff(
    first: Annotated[str, typer.Argument(metavar="A", help=_SIDE)],
    second: Annotated[str, typer.Argument(metavar="B", help="The same, to compare with A.")],
    predict: Annotated[
        bool, typer.Option("--predict", help="Ask the models, for designs that were not run.")
    ] = False,
    output: Output = None,
    path: Out = None,
    as_json: Json = False,
    db: Db = DEFAULT_DB,
) -> None:
    """Give B's speed-up, power and energy against A's, by benchmark and as a geometric mean."""
    from warpsweep.querying.comparison import compare
    from warpsweep.sql.database import Database

    with Database(db) as database:
        found = compare(database, first, second, predict)
    write_rows(found.header, found.rows, "json" if as_json else output, path)
    for note in found.notes:
        say(f"note: {note}")


@app.command("list", rich_help_panel=PANEL)
def list_(
    output: Output = None, path: Out = None, as_json: Json = False, db: Db = DEFAULT_DB
) -> None:
    """List the campaigns in a database."""
    query("SELECT * FROM campaigns ORDER BY created_at", None, output, path, as_json, db)
