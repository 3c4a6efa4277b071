"""The command line. Only the command that is invoked is built, so that the start is quick."""

import gc
import inspect
import io
import os
import sys
from pathlib import Path
from typing import Annotated, Any, get_args

import typer
from typer.core import TyperCommand, TyperGroup

from warpsweep import study  # noqa: F401 - it loads every subject's commands
from warpsweep.commands.base import (
    COMMANDS,
    DEFAULT_DB,
    Call,
    Command,
    CsvOutput,
    Output,
    Panel,
    place_of,
)
from warpsweep.common.log import say, show_log
from warpsweep.common.options import Argument, Declared, declared

_GROUPS = {
    "cluster": "Keep a cluster up apart from any driver.",
    "study": "Compare learners, run counts and two changes.",
    "power": "Predict and cap power across clocks.",
}
_DB = typer.Option(
    DEFAULT_DB,
    "--db",
    envvar="WARPSWEEP_DB",
    metavar="PATH_OR_URL",
    help="A SQLite file or a PostgreSQL URL.",
)


def _unmarked(parameters: list[Any]) -> list[Any]:
    """Typer would print <bool> beside each flag."""
    for parameter in parameters:
        if getattr(parameter, "is_flag", False):
            parameter.metavar = ""
    return parameters


class _Group(TyperGroup):
    def get_params(self, ctx: Any) -> list[Any]:
        return _unmarked(super().get_params(ctx))


class _Command(TyperCommand):
    def get_params(self, ctx: Any) -> list[Any]:
        return _unmarked(super().get_params(ctx))


class _Listed(TyperCommand):
    """Stands for a command in lists. Its callback builds the real one, once that is chosen."""

    def make_context(self, *args: Any, **kwargs: Any) -> Any:
        assert self.callback
        return self.callback().make_context(*args, **kwargs)


def _campaign_names(ctx: typer.Context, incomplete: str) -> list[str]:
    from warpsweep.results.campaign import open_database
    from warpsweep.sql import campaigns
    from warpsweep.sql.errors import StoreError

    location = ctx.params.get("db") or os.environ.get("WARPSWEEP_DB", DEFAULT_DB)
    try:
        with open_database(location, borrowed=True) as database, database.read() as connection:
            return [c.name for c in campaigns.every(connection) if c.name.startswith(incomplete)]
    except StoreError:
        return []


def _parameter(name: str, kind: Any, info: Any) -> inspect.Parameter:
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=info, annotation=kind)


def _for_typer(name: str, each: Declared) -> inspect.Parameter:
    option = each.option
    kind: Any = str if each.kind in (os.PathLike, Path) else each.kind
    is_required = each.default is inspect.Parameter.empty
    default = ... if is_required else None if each.is_list else each.default
    shared: dict[str, Any] = {"help": option.help, "case_sensitive": not get_args(kind)}
    if isinstance(option, Argument):
        complete = _campaign_names if option.is_campaign else None
        info = typer.Argument(default, metavar=each.flag, autocompletion=complete, **shared)
    else:
        info = typer.Option(default, *each.flag.split(), metavar=option.metavar, **shared)
    return _parameter(name, list[kind] if each.is_list else kind, info)


def _build(command: Command) -> Any:
    request = command.request()
    # An option of the terminal's takes the place of the request's of that name.
    own = declared(command.show)
    asked = declared(request).keys() - own.keys()
    bundles: dict[str, tuple[Any, dict[str, Declared]]] = {
        name: (each.annotation, declared(each.annotation))
        for name, each in inspect.signature(command.show).parameters.items()
        if each.annotation in (Output, CsvOutput)
    }
    options = declared(request) | own
    for bundle, (_, fields) in bundles.items():
        options |= {f"{bundle}_{name}": each for name, each in fields.items()}

    def invoke(db: str = DEFAULT_DB, **given: Any) -> None:
        if not gc.isenabled():
            gc.freeze()
            gc.enable()
        values = {name: each.read(given[name]) for name, each in options.items()}
        shown = {name: values[name] for name in own}
        for bundle, (kind, fields) in bundles.items():
            shown[bundle] = kind(**{name: values[f"{bundle}_{name}"] for name in fields})
        location = os.path.expanduser(db)  # noqa: PTH111 - Path would spoil a URL
        with Call(request, location, {name: values[name] for name in asked}) as call:
            command.show(call, **shown)

    parameters = [_for_typer(name, each) for name, each in options.items()]
    if place_of(request) if command.takes_db is None else command.takes_db:
        parameters.append(_parameter("db", str, _DB))
    vars(invoke)["__signature__"] = inspect.Signature(parameters)
    invoke.__annotations__ = {each.name: each.annotation for each in parameters}
    lines = (f"  warpsweep {command.name} {words}".rstrip() for words in command.examples)
    epilog = "\n".join(["Examples:", *lines])
    single = typer.Typer(add_completion=False)
    single.command(cls=_Command, help=inspect.getdoc(command.show), epilog=epilog)(invoke)
    return typer.main.get_command(single)


def _list(command: Command) -> None:
    *group, name = command.name.split()
    if group and group[0] not in _apps:
        _apps[group[0]] = typer.Typer(cls=_Group, help=_GROUPS[group[0]], no_args_is_help=True)
        app.add_typer(_apps[group[0]], name=group[0], rich_help_panel=command.panel)
    parent, panel = (_apps[group[0]], None) if group else (app, command.panel)
    summary = inspect.getdoc(command.show)
    parent.command(name, cls=_Listed, help=summary, rich_help_panel=panel)(lambda: _build(command))


app = typer.Typer(
    name="warpsweep",
    cls=_Group,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
_apps: dict[str, typer.Typer] = {}
for _command in sorted(COMMANDS.values(), key=lambda each: list(Panel).index(each.panel)):
    _list(_command)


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
    show_log()


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        # The locale may lack the letters of a name.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="warpsweep")
    except Exception as error:
        if os.environ.get("WARPSWEEP_DEBUG"):
            raise
        from warpsweep.common.failures import explained

        known = explained(error)
        if known or isinstance(error, OSError):
            say(f"error: {error}")
        else:
            say(f"error: {error!r}. This is a bug; WARPSWEEP_DEBUG=1 shows where it lies")
        sys.exit(known.exit_code if known else 1)
