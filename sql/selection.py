"""Picks, filters and sorts one campaign's results, with every value passed as data."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Connection, text

from warpsweep.sql.fields import Field
from warpsweep.sql.query import alike
from warpsweep.sql.schema import METRIC_COLUMNS
from warpsweep.sql.views import IS_FINISHED, RUN_COLUMNS, RUNS

Column = Field | str  # a string is one of RUN_COLUMNS

_NUMERIC = (*METRIC_COLUMNS, "wall_s", "peak_rss")
_COMPARISONS = {sign: sign for sign in ("<", "<=", ">", ">=")} | {"=": "IN", "!=": "NOT IN"}


@dataclass(frozen=True)
class Condition:
    column: Column
    sign: str
    values: Sequence[float | str]  # several only with = and !=


def holds_text(column: Column) -> bool:
    return column.is_text if isinstance(column, Field) else column not in _NUMERIC


def rows(
    connection: Connection,
    campaign_id: int,
    columns: Sequence[Column],
    conditions: Sequence[Condition] = (),
    order: Sequence[tuple[Column, bool]] = (),
    limit: int | None = None,
) -> Iterator[Sequence[Any]]:
    """`order` says of each column whether it descends. Ties keep the order of planning."""
    dialect = connection.dialect.name

    def sql(column: Column) -> str:
        plain = column.sql(dialect) if isinstance(column, Field) else RUN_COLUMNS[column]
        return plain.replace(":", r"\:")

    def comparable(column: Column) -> str:
        if dialect == "postgresql" and holds_text(column):
            return f'CAST({sql(column)} AS TEXT) COLLATE "C"'  # the order that SQLite uses
        return sql(column)

    values: dict[str, Any] = {"campaign": campaign_id}
    tests = ["c.id = :campaign", IS_FINISHED]
    for condition in conditions:
        own = {f"v{len(values) + n}": value for n, value in enumerate(condition.values)}
        values |= own
        places = ", ".join(f":{name}" for name in own)
        tests.append(f"{comparable(condition.column)} {_COMPARISONS[condition.sign]} ({places})")
    keys = [f"{comparable(c)} {'DESC' if down else 'ASC'} NULLS LAST" for c, down in order]
    query = (
        f"SELECT {', '.join(map(sql, columns))} FROM {RUNS} WHERE {' AND '.join(tests)} "
        f"ORDER BY {', '.join([*keys, 'p.id'])}"
    )
    query += "" if limit is None else f" LIMIT {min(limit, 2**62):d}"
    return alike(connection, iter(connection.execute(text(query), values)))


def metric_names(connection: Connection, campaign_id: int) -> list[str]:
    """Every metric that any of a campaign's runs has. This reads all the runs."""
    query = f"SELECT DISTINCT m.key FROM {RUNS}, json_each(r.metrics) m WHERE c.id = :campaign"
    return sorted(connection.scalars(text(query), {"campaign": campaign_id}))
