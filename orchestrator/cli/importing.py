"""Commands that bring results in."""

import typer

app = typer.Typer()
