"""Commands that measure, predict and cap power."""

from pathlib import Path
from typing import Annotated

import typer

from warpsweep.cli.options import DEFAULT_DB, Db, Json
from warpsweep.console import out, out_json
from warpsweep.errors import InputError

app = typer.Typer()
power = typer.Typer(no_args_is_help=True, help="Predict, cap and compare power across clocks.")
app.add_typer(power, name="power", rich_help_panel="Model and explain")


def _column(flag: str, text: str) -> typer.models.OptionInfo:
    option: typer.models.OptionInfo = typer.Option(flag, metavar="COL", help=text)
    return option


Table = Annotated[
    str, typer.Argument(metavar="TABLE", help="Power measured across clocks: a file or a campaign.")
]
Target = Annotated[str | None, _column("--target", "Power in watts; by default power_w.")]
Group = Annotated[str | None, _column("--group", "Rows that are held out together.")]
Application = Annotated[str | None, _column("--application", "What owns one set of counters.")]
Counters = Annotated[list[str] | None, _column("--counter", "Use only these; may be repeated.")]
Ignore = Annotated[list[str] | None, _column("--ignore", "Not a counter; may be repeated.")]
Confidence = Annotated[
    float, typer.Option(metavar="P", help="That a cap holds, such as 0.95 or 95.")
]


def _probability(confidence: float) -> float:
    share = confidence / 100 if confidence > 1 else confidence
    if not 0.5 <= share < 1:
        raise InputError(f"--confidence is {confidence:g}; give at least 0.5 and less than 1")
    return share


@power.command()
def evaluate(
    table: Table,
    target: Target = None,
    group: Group = None,
    application: Application = None,
    counters: Counters = None,
    ignore: Ignore = None,
    learners: Annotated[
        list[str] | None,
        typer.Option("--learner", metavar="NAME", help="Beside the default; by default all."),
    ] = None,
    split: Annotated[str | None, _column("--split", "Holds train and test: a fixed split.")] = None,
    caps: Annotated[bool, typer.Option("--caps", help="Also try caps on each group.")] = False,
    confidence: Confidence = 0.95,
    as_json: Json = False,
    db: Db = DEFAULT_DB,
) -> None:
    """Score each learner on applications that it has not seen."""
    from threadpoolctl import threadpool_limits

    from warpsweep.models.power.capping import check_caps
    from warpsweep.power import assessing, sources
    from warpsweep.power.columns import Columns

    level, chosen = _probability(confidence), assessing.chosen_learners(learners or ())
    if caps and split:
        raise InputError("--caps holds out each group in turn; leave out --split")
    columns = Columns(target, group, application, split, counters or (), ignore or ())
    source = sources.read_source(table, columns, db)
    data = sources.measurements(source)
    with threadpool_limits(1):  # on matrices this small, threads only get in each other's way
        found = assessing.assess(data, chosen, assessing.held_rows(source, data) if split else None)
        found |= {"caps": check_caps(data, level)} if caps else {}
    if as_json:
        out_json(found)
    else:
        out(assessing.describe(found))
