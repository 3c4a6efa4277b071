"""Runs a user's SQL so that the database itself refuses any change.

Hundreds of columns would make `SELECT *` useless. So a statement is first tried as it is, and only
a counter that it misses is added, by a common table expression that stands in for the view.
"""

import difflib
import json
import math
import re
import sqlite3
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import datetime
from decimal import Decimal
from pathlib import Path
from typing import Any

from sqlalchemy import Connection, CursorResult, exc

from warpsweep.sql import counters, kernels, postgres_views, views
from warpsweep.sql.columns import Field
from warpsweep.sql.database import Database
from warpsweep.sql.errors import StoreInputError, cause_of, code_of

EXAMPLES = Path(__file__).with_name("examples")
RECENT_RUNS = 200

_SQLITE_READING = {
    sqlite3.SQLITE_SELECT,
    sqlite3.SQLITE_READ,
    sqlite3.SQLITE_FUNCTION,
    sqlite3.SQLITE_RECURSIVE,
}
_SQLITE_READING_PRAGMAS = {"table_info", "table_xinfo", "table_list"}
_SQLITE_STEPS_BETWEEN_SIGNALS = 100_000
_POSTGRES_CANCELLED = "57014"
# What could do more than read, or reads what only a superuser may. The server's catalogue says so:
# any function with an effect is volatile. Those that take `internal` cannot be called from SQL.
_POSTGRES_FORBIDDEN = """
    SELECT proname FROM pg_proc
    WHERE (provolatile = 'v' OR proname ~ '_to_xml'
            OR NOT has_function_privilege('public', oid, 'EXECUTE'))
        AND NOT to_regtype('internal') = ANY(proargtypes)
        AND NOT (pronamespace = to_regnamespace('pg_catalog')
            AND proname IN ('random', 'random_normal', 'clock_timestamp', 'timeofday'))
    UNION SELECT relname FROM pg_class
    WHERE relnamespace = to_regnamespace('pg_catalog') AND relkind IN ('r', 'v')
        AND NOT has_table_privilege('public', oid, 'SELECT')
"""
_MISSING = re.compile(r'no such column: (?:\w+\.)?(.+)|column (?:\w+\.)?"?(.+?)"? does not exist')
_OPENING = re.compile(r"(?is)(?:\s+|--[^\n]*|/\*.*?\*/)*+(?:(with(?:\s+recursive)?)\b)?")
# Strings and comments are matched so that what looks like a quoted name in them is passed over.
_QUOTED = re.compile(r"""'[^']*'|--.*|/\*(?s:.*?)\*/|"((?:[^"]|"")+)\"""")
_ALIKE: dict[type, Any] = {
    bool: int,
    Decimal: float,
    datetime: lambda time: time.isoformat(" ", "microseconds"),
    dict: lambda value: json.dumps(value, separators=(",", ":")),
}


@contextmanager
def read_only(
    database: Database, sql: str, limit_s: float | None = None
) -> Iterator[tuple[list[str], Iterator[Sequence[Any]]]]:
    """Yield the column names and the rows, which are fetched as they are read."""
    deadline = time.monotonic() + (limit_s or math.inf)
    with database.read() as connection:
        own = views.own_columns(connection)
        try:
            _restrict(connection, deadline)
            statement = _with_plain_names(sql, own, connection.dialect.name)
            with _execute(connection, statement) as result:
                if not result.returns_rows:
                    raise StoreInputError("the statement gives no rows; give one SELECT statement")
                header = [_spelled(name, own) for name in result.keys()]  # noqa: SIM118
                yield header, alike(connection, iter(result))
        except exc.DBAPIError as error:
            was_ended = code_of(error) in (sqlite3.SQLITE_INTERRUPT, _POSTGRES_CANCELLED)
            if was_ended and time.monotonic() >= deadline:
                raise StoreInputError(f"the query took over {limit_s:g} s; narrow it") from None
            if code_of(error) == sqlite3.SQLITE_INTERRUPT:
                raise KeyboardInterrupt from None
            if error.connection_invalidated:
                raise
            raise StoreInputError(_explain(cause_of(error))) from error
        finally:
            connection.invalidate()  # its restrictions must not reach the pool


def alike(connection: Connection, rows: Iterator[Sequence[Any]]) -> Iterator[Sequence[Any]]:
    """PostgreSQL's values as SQLite gives them."""
    if connection.dialect.name == "sqlite":
        return rows
    return ([_ALIKE[type(v)](v) if type(v) in _ALIKE else v for v in row] for row in rows)


def examples() -> dict[str, str]:
    return {path.stem: path.read_text() for path in sorted(EXAMPLES.glob("*.sql"))}


def _execute(connection: Connection, statement: str) -> CursorResult[Any]:
    """Run a statement, with the counters that it names. The database's errors are passed on."""
    is_server = connection.dialect.name == "postgresql"
    stale = list(postgres_views.stale(connection)) if is_server else []
    if is_server:
        _refuse_effects(connection, statement)
        # It takes no further statement in a transaction after one has failed.
        connection.exec_driver_sql("SAVEPOINT counters")
    # A server-side cursor takes one SELECT, so nothing can follow a COMMIT.
    options = {"no_parameters": True, "stream_results": True}
    added: dict[str, str] = {}  # each counter, by the name that the statement gives it
    while True:
        amended = _with_views(connection, statement, added, stale)
        try:
            return connection.exec_driver_sql(amended, execution_options=options)
        except exc.DBAPIError as error:
            missing = _MISSING.fullmatch(cause_of(error))
            typed = missing and (missing[1] or missing[2])
            if not typed or typed in added:
                raise
            if is_server:
                connection.exec_driver_sql("ROLLBACK TO SAVEPOINT counters")
            if not (counter := _counter_named(connection, typed)):
                raise
            added[typed] = counter


def _refuse_effects(connection: Connection, statement: str) -> None:
    """A read-only transaction may still end sessions, take locks and read the server's files.

    A name is refused wherever it stands, so no way of quoting or calling can hide it.
    """
    if re.search('(?i)u&"', statement):
        raise StoreInputError('a name in the form U&"..." is not read here; write it plainly')
    for name in connection.exec_driver_sql(_POSTGRES_FORBIDDEN).scalars().all():
        spelt = re.escape(name).replace('"', '""')
        if re.search(rf"(?i)(?<![a-z_]){spelt}(?!\w)", statement):
            raise StoreInputError(
                f"query only reads, and {name} can do more; give a SELECT statement without it. "
                "A function of your own is allowed once it is declared STABLE"
            )


def _counter_named(connection: Connection, typed: str) -> str | None:
    """Look among the packed counters and the latest runs, which is quick, and then in all runs."""
    names: list[str] = []
    for limit in (f" JOIN planned_run USING (run_key) ORDER BY id DESC LIMIT {RECENT_RUNS}", ""):
        plain = f"(SELECT metrics FROM run_result{limit}) r, json_each(r.metrics) m"
        query = f"SELECT name FROM counter_name UNION SELECT key FROM {plain}"
        names = sorted(connection.exec_driver_sql(query).scalars())
        alike = [n for n in names if typed.lower() in (n.lower(), Field(n, "metric").identifier)]
        if typed in names or len(alike) == 1:
            return typed if typed in names else alike[0]
    if close := difflib.get_close_matches(typed, names, n=1, cutoff=0.8):
        raise StoreInputError(
            f'the query failed: there is no column or counter {typed}; did you mean "{close[0]}"?'
        )
    return None


def _with_views(
    connection: Connection, statement: str, added: Mapping[str, str], stale: Sequence[str]
) -> str:
    """Stand in for the views that lack a counter, or that could not be replaced yet."""
    known = views.definitions("sqlite")
    outdated = [name for name in known if name in stale or (added and known[name].counters)]
    named = [name for name in outdated if re.search(rf"(?i)\b{name}\b", statement)]
    if not (named and (opening := _OPENING.match(statement))):
        return statement
    selects = views.selects(connection, added)
    tables = ", ".join(f"{name} AS NOT MATERIALIZED ({_quick(selects[name])})" for name in named)
    joint = ", " if opening[1] else " "
    return f"{opening[1] or 'WITH'} {tables}{joint}{statement[opening.end() :]}"


def _quick(view: str) -> str:
    """Stored views must serve any client, so they unpack counters in plain SQL, which is slow."""
    of_one = re.escape(counters.metric_sql("sqlite", "@")).replace("@", "('(?:[^']|'')*')")
    view = re.sub(of_one, r"packed_metric(r.layout, r.offsets, r.counters, \1)", view)
    of_run, of_launch = counters.metrics_sql("sqlite"), kernels.columns_sql("sqlite")["metrics"]
    view = view.replace(of_run, "packed_json(r.layout, r.counters, NULL)")
    return view.replace(
        of_launch, f"packed_json(k.layout, {kernels.bytes_sql('sqlite')}, k.places)"
    )


def _with_plain_names(sql: str, own: Mapping[str, views.OwnColumn], dialect: str) -> str:
    """Makes "L1D" and "Run1 (ms)" name their columns, on both databases."""
    fields = ((name, field) for name, column in own.items() for field in column.owners)
    columns = {field.name.lower(): name for name, field in fields if field.identifier == name}

    def plain(match: re.Match[str]) -> str:
        if not match[1]:
            return match[0]
        name = columns.get(match[1].lower(), match[1])
        # In double quotes, SQLite would take a misspelt name for a string.
        return f'"{name}"' if dialect == "postgresql" or re.search('[`"]', name) else f"`{name}`"

    return _QUOTED.sub(plain, sql)


def _spelled(name: str, own: Mapping[str, views.OwnColumn]) -> str:
    """A column is headed as its campaign spells it."""
    first = own[name].first if name in own else None
    return first.name if first and first.identifier == name else name


def _restrict(connection: Connection, deadline: float) -> None:
    if connection.dialect.name == "postgresql":
        if deadline < math.inf:
            limit_ms = max(math.ceil(1000 * (deadline - time.monotonic())), 1)
            connection.exec_driver_sql(f"SET LOCAL statement_timeout = {limit_ms}")
        connection.exec_driver_sql("SET TRANSACTION READ ONLY")
        connection.exec_driver_sql("SELECT 1")  # after a query, the mode can no longer be changed
        return
    driver: Any = connection.connection.driver_connection
    for name, make in {"json": counters.json_writer, "metric": counters.metric_reader}.items():
        driver.create_function(f"packed_{name}", -1, make(connection), deterministic=True)
    for (view,) in driver.execute("SELECT sql FROM sqlite_master WHERE type = 'view'").fetchall():
        if (quick := _quick(view)) != view:
            driver.execute(quick.replace("VIEW", "TEMP VIEW", 1))
    connection.exec_driver_sql("PRAGMA query_only = ON")
    driver.set_authorizer(_authorize)
    # Calling into Python also lets Ctrl-C in.
    driver.set_progress_handler(lambda: time.monotonic() >= deadline, _SQLITE_STEPS_BETWEEN_SIGNALS)


def _authorize(action: int, subject: str | None, *_: object) -> int:
    allowed = (
        action in _SQLITE_READING
        or (action == sqlite3.SQLITE_PRAGMA and subject in _SQLITE_READING_PRAGMAS)
        # Asked, and not carried out, on the first use of json_each and its kin.
        or (action == sqlite3.SQLITE_UPDATE and subject == "sqlite_master")
    )
    return sqlite3.SQLITE_OK if allowed else sqlite3.SQLITE_DENY


def _explain(cause: str) -> str:
    if any(words in cause for words in ("authoriz", "readonly", "read-only", "cannot modify")):
        return "query only reads, and this statement would write; give one SELECT statement"
    if re.search(r"no such column|column .* does not exist", cause):
        advice = '`warpsweep query "SELECT * FROM results LIMIT 1"` shows the columns'
        return f"the query failed: {cause}. Text goes in 'single quotes'; {advice}"
    return (
        f"the query failed: {cause}. It must be one SELECT statement on the views campaigns, "
        "runs, results, kernels, attempts, models and rankings"
    )
