"""Adds finished runs by the hundred thousand, through each database's fastest path."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from sqlalchemy import Connection, Table, exc, select

from warpsweep.sql import attempts, counters
from warpsweep.sql.plan import planned_by
from warpsweep.sql.schema import (
    ACCURACY_COLUMNS,
    METRIC_COLUMNS,
    now,
    planned_run,
    run_result,
    update_each,
)

_SQLITE_CACHE_KB = 200_000  # keys arrive in no order, so every page of their indexes is in use
_PLANNED = "benchmark_id, run_key, role, sampler, position, turn, parameters, state"
_RESULT = "run_key, source, outcome, reason, metrics, needs, finished_at"


class FinishedRun(NamedTuple):
    benchmark_id: int
    key: str
    role: str
    position: int
    state: str
    outcome: str
    reason: str
    parameters_json: str
    metrics_json: str
    metrics: Mapping[str, float]
    launches: Sequence[Mapping[str, Any]]


def keys_of(connection: Connection, campaign_id: int) -> set[str]:
    return set(connection.scalars(select(planned_run.c.run_key).where(planned_by(campaign_id))))


def add_finished(connection: Connection, runs: Sequence[FinishedRun], source: str) -> None:
    if not runs:
        return
    # Those that have counters are packed by the usual path, and then passed over below.
    rich = [run for run in runs if run.launches or len(run.metrics) > counters.MOST_BY_NAME]
    kept = ("outcome", "reason", "metrics", "launches")
    attempts.store_results(
        connection,
        [{"run_key": r.key, "source": source} | {n: getattr(r, n) for n in kept} for r in rich],
    )
    time = now().isoformat(" ", "microseconds")
    planned = (
        (r.benchmark_id, r.key, r.role, source, r.position, r.position, r.parameters_json, r.state)
        for r in runs
    )
    # Binding a NULL is slow, so columns that no run fills are left out.
    present = set[str]().union(*(run.metrics for run in runs))
    filled = [name for name in (*METRIC_COLUMNS, *ACCURACY_COLUMNS) if name in present]
    results = (
        (r.key, source, r.outcome, r.reason, r.metrics_json, "[]", time, *_figures(r, filled))
        for r in runs
    )
    _insert(connection, planned_run, _PLANNED, planned)
    _insert(connection, run_result, ", ".join([_RESULT, *filled]), results)


def update_statistics(connection: Connection) -> None:
    """Until it has counted them again, PostgreSQL plans queries as for empty tables."""
    if connection.dialect.name == "postgresql":
        connection.exec_driver_sql("ANALYZE campaign, benchmark, planned_run, run_result")


def designs_of(connection: Connection, campaign_id: int) -> dict[int, dict[str, Any]]:
    query = select(*planned_run.c["id", "parameters"]).where(planned_by(campaign_id))
    return {row.id: row.parameters for row in connection.execute(query.order_by(planned_run.c.id))}


def revise_designs(connection: Connection, designs: Mapping[int, Mapping[str, Any]]) -> None:
    rows = [{"which": run_id, "parameters": design} for run_id, design in designs.items()]
    update_each(connection, planned_run.c.id, rows)


def _figures(run: FinishedRun, names: Sequence[str]) -> list[float | None]:
    return [float(run.metrics[name]) if name in run.metrics else None for name in names]


def insert_each(
    connection: Connection, table: Table, columns: str, rows: Iterable[tuple[Any, ...]]
) -> None:
    """Values go to the driver as they are. Rows that are there already are passed over."""
    run, mark = connection.exec_driver_sql, "?" if connection.dialect.name == "sqlite" else "%s"
    marks = ", ".join([mark] * (columns.count(",") + 1))
    run(f"INSERT INTO {table.name} ({columns}) VALUES ({marks}) ON CONFLICT DO NOTHING", list(rows))


def _insert(
    connection: Connection, table: Table, columns: str, rows: Iterable[tuple[Any, ...]]
) -> None:
    """Like `insert_each`, for very many rows at once."""
    run = connection.exec_driver_sql
    if connection.dialect.name == "sqlite":
        run(f"PRAGMA cache_size = -{_SQLITE_CACHE_KB}")
        insert_each(connection, table, columns, rows)
        return
    # COPY cannot pass over a conflict, so it fills a table of its own.
    run(f"CREATE TEMPORARY TABLE arriving AS SELECT {columns} FROM {table.name} WITH NO DATA")
    driver: Any = connection.connection.driver_connection
    try:
        with driver.cursor() as cursor, cursor.copy("COPY arriving FROM STDIN") as copy:
            for row in rows:
                copy.write_row(row)
    except connection.dialect.loaded_dbapi.Error as error:
        raise exc.DBAPIError("COPY", None, error) from error
    run(f"INSERT INTO {table.name} ({columns}) SELECT * FROM arriving ON CONFLICT DO NOTHING")
    run("DROP TABLE arriving")
