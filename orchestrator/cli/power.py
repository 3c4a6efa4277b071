"""Commands that measure, predict and cap power."""

import typer

app = typer.Typer()
