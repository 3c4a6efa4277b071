"""Commands that search for designs."""

import typer

app = typer.Typer()
