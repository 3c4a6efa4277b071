"""Runs a user's SQL so that the database itself refuses any change."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from sqlalchemy import Connection, exc

from warpsweep.sql.database import Database
from warpsweep.sql.errors import StoreInputError

_SQLITE_READING = {
    sqlite3.SQLITE_SELECT,
    sqlite3.SQLITE_READ,
    sqlite3.SQLITE_FUNCTION,
    sqlite3.SQLITE_RECURSIVE,
}
_SQLITE_READING_PRAGMAS = {"table_info", "table_xinfo", "table_list"}


@contextmanager
def read_only(database: Database, sql: str) -> Iterator[tuple[list[str], Iterator[Any]]]:
    """Yield the column names and the rows, which are fetched as they are read."""
    with database.read() as connection:
        try:
            _forbid_writing(connection)
            result = connection.execution_options(no_parameters=True).exec_driver_sql(sql)
            if not result.returns_rows:
                raise StoreInputError("the statement gives no rows; give one SELECT statement")
            yield list(result.keys()), iter(result)
        except exc.DBAPIError as error:
            raise StoreInputError(_explain(str(error.orig).partition("\n")[0])) from error
        finally:
            connection.invalidate()  # its restrictions must not reach the pool


def _forbid_writing(connection: Connection) -> None:
    if connection.dialect.name == "postgresql":
        connection.exec_driver_sql("SET TRANSACTION READ ONLY")
        connection.exec_driver_sql("SELECT 1")  # after a query, the mode can no longer be changed
        # A server-side cursor takes one SELECT, so nothing can follow a COMMIT.
        connection.execution_options(stream_results=True)
        return
    connection.exec_driver_sql("PRAGMA query_only = ON")
    driver: Any = connection.connection.driver_connection
    driver.set_authorizer(_authorize)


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
    return (
        f"the query failed: {cause}. It must be one SELECT statement; "
        '`warpsweep query "SELECT * FROM results LIMIT 1"` shows the columns'
    )
