"""The command line. Commands import what they need when they run, so that --help is quick."""

import gc
import io
import os
import sys
from typing import Annotated

import typer

from warpsweep.cli import (
    campaigns,
    clusters,
    control,
    importing,
    modelling,
    optimizing,
    power,
    querying,
    reporting,
    runs,
    studies,
)
from warpsweep.cli.examples import add_examples
from warpsweep.console import say

app = typer.Typer(
    name="warpsweep",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for group in (
    campaigns,
    control,
    runs,
    querying,
    importing,
    modelling,
    studies,
    optimizing,
    reporting,
    power,
):
    app.add_typer(group.app)
app.add_typer(clusters.app, name="cluster", rich_help_panel=control.PANEL)
add_examples(app)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"warpsweep {version('warpsweep')}")
        raise typer.Exit


@app.callback()
def overview(
    _: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Find out which GPU architecture parameters matter, in few simulator hours.

    Try `warpsweep demo`. For a sweep of your own: `init`, `check`, then `run`.
    """


def main() -> None:
    gc.set_threshold(50_000)  # at Python's default, a fifth of the start goes on collecting nothing
    if isinstance(sys.stdout, io.TextIOWrapper):
        # The locale may lack the letters of a name.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="warpsweep")
    except Exception as error:
        if os.environ.get("WARPSWEEP_DEBUG"):
            raise
        # Each of our packages has errors of its own, which all carry an exit code.
        if hasattr(error, "exit_code") or isinstance(error, OSError):
            say(f"error: {error}")
        else:
            say(f"error: {error!r}. This is a bug; WARPSWEEP_DEBUG=1 shows where it lies")
        sys.exit(getattr(error, "exit_code", 1))
    finally:
        gc.freeze()  # spares a last collection over every loaded library
