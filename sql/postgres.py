"""Connections to a PostgreSQL server that several people share, and who waits for whom there."""

import contextlib
import logging
import os
import socket
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from sqlalchemy import URL, Connection, Engine, create_engine, event, exc, text

from warpsweep.sql.errors import WAITING, StoreInputError

logger = logging.getLogger(__name__)

EXPLAIN_AFTER_S = 3
REPEAT_AFTER_S = 300
LOCK_NOT_AVAILABLE = "55P03"

_SESSIONS = """
    SELECT pid, usename, application_name, state, client_addr,
        extract(epoch FROM clock_timestamp() - xact_start) AS open_s
    FROM pg_stat_activity WHERE pid <> pg_backend_pid() AND {} ORDER BY xact_start
"""
_LOCKERS = """pid IN (
    SELECT l.pid FROM pg_locks l JOIN pg_class c ON c.oid = l.relation
    WHERE l.granted AND c.relname = ANY(:names)
        AND l.database = (SELECT oid FROM pg_database WHERE datname = current_database()))
"""
# Each grant on a table, as a statement that gives the same on the table named `target`.
GRANTS = """
    SELECT format('GRANT %s ON %I TO %s', a.privilege_type, {target},
        CASE a.grantee WHEN 0 THEN 'PUBLIC' ELSE a.grantee::regrole::text END)
    FROM pg_class c, aclexplode(c.relacl) a WHERE c.oid = to_regclass({source})
"""


def session_name(host: str, pid: int) -> str:
    """Return the name under which a process's sessions show to everybody else."""
    return f"warpsweep pid {pid} on {host}"[:63]


def engine_for(url: URL, to_json: Callable[[Any], str]) -> Engine:
    settings = {
        # Without these, a link that goes silent would block its caller for a quarter of an hour.
        "connect_timeout": 10,
        "keepalives_idle": 20,
        "tcp_user_timeout": 60_000,
        "client_encoding": "utf8",  # or a SQL_ASCII database would answer in bytes
        "application_name": session_name(socket.gethostname(), os.getpid()),
    }
    try:
        engine = create_engine(
            url, json_serializer=to_json, pool_pre_ping=True, connect_args=settings
        )
    except ImportError as error:
        raise StoreInputError(
            'PostgreSQL needs a driver; in warpsweep\'s folder, run: pip install ".[postgres]"'
        ) from error

    @event.listens_for(engine, "connect")
    def configure(connection: Any, _: object) -> None:
        connection.execute("SET jit = off")  # compiling a view of counters takes seconds
        connection.commit()

    return engine


def encoding_of(connection: Connection) -> str:
    driver: Any = connection.connection.driver_connection
    return str(driver.info.parameter_status("server_encoding"))


def ownership(connection: Connection) -> Sequence[Any]:
    """The schema and the owner of our tables, and whether this role may act as that owner."""
    query = (
        "SELECT relnamespace::regnamespace::text, relowner::regrole::text,"
        " pg_has_role(relowner, 'USAGE') FROM pg_class WHERE oid = to_regclass('campaign')"
    )
    return connection.exec_driver_sql(query).one()


def run(connection: Connection, sql: str) -> None:
    """Run a statement in which % and : mean nothing special."""
    connection.exec_driver_sql(sql, execution_options={"no_parameters": True})


def limit_transaction(connection: Connection, wait_s: float | None, idle_s: float) -> None:
    """Bound how long this transaction waits for a lock, and holds its own while it is silent."""
    limits = {"lock_timeout": wait_s, "idle_in_transaction_session_timeout": idle_s}
    given = (f"SET LOCAL {name} = {round(1000 * s)}" for name, s in limits.items() if s)
    run(connection, "; ".join(given))


@contextlib.contextmanager
def keeping_alive(connection: Connection, every_s: float) -> Iterator[None]:
    """Break a transaction's silence while this process runs, so that only a frozen one loses it."""
    driver: Any = connection.connection.driver_connection
    over = threading.Event()

    def ping() -> None:
        with contextlib.suppress(driver.Error):  # the transaction's owner meets the same error
            while not over.wait(every_s):
                if driver.info.transaction_status.name == "INTRANS":
                    driver.execute("", prepare=False)  # psycopg lets threads take turns

    (thread := threading.Thread(target=ping, daemon=True)).start()
    try:
        yield
    finally:
        over.set()
        thread.join()


def lockers(connection: Connection, relations: list[str]) -> str:
    """Name the sessions that hold a lock on any of these tables or views."""
    return _describe(connection, _LOCKERS, {"names": relations}) or "another session"


def end_sessions(connection: Connection, host: str, pid: int) -> None:
    """End a process's sessions, as far as this role may, which frees their locks."""
    query = text(
        "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE pid <> pg_backend_pid()"
        " AND datname = current_database() AND application_name = :name"
    )
    with contextlib.suppress(exc.ProgrammingError), connection.begin_nested():
        connection.execute(query, {"name": session_name(host, pid)})


def _describe(connection: Connection, condition: str, values: dict[str, Any]) -> str:
    found = []
    for row in connection.execute(text(_SESSIONS.format(condition)), values):
        # The server hides all but the first two of these from other roles.
        age = row.open_s and f"in a transaction for {row.open_s:.0f} s"
        facts = [f"role {row.usename}", row.application_name, row.client_addr, age]
        found.append(f"server process {row.pid} ({', '.join(map(str, filter(None, facts)))})")
    return " and ".join(found[:5])


class LockWatcher:
    """Says who holds the lock, whenever one of an engine's connections has waited a while."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._in_use: dict[int, float] = {}  # since when, by the server's process
        self._said_at: dict[tuple[int, ...], float] = {}
        self._closed = threading.Event()
        threading.Thread(target=self._watch, daemon=True).start()

    @contextlib.contextmanager
    def watching(self, connection: Connection) -> Iterator[None]:
        driver: Any = connection.connection.driver_connection
        self._in_use[pid := driver.info.backend_pid] = time.monotonic()
        try:
            yield
        finally:
            self._in_use.pop(pid, None)

    def close(self) -> None:
        self._closed.set()

    def _watch(self) -> None:
        while not self._closed.wait(1):
            for pid, since in self._in_use.copy().items():
                if time.monotonic() - since > EXPLAIN_AFTER_S:
                    with contextlib.suppress(exc.SQLAlchemyError):  # its owner reports an outage
                        self._explain(pid)

    def _explain(self, pid: int) -> None:
        with self._engine.connect() as connection:
            blockers = connection.scalar(text("SELECT pg_blocking_pids(:pid)"), {"pid": pid})
            key = tuple(sorted(blockers))
            said_at = self._said_at.get(key)
            if not blockers or (said_at and time.monotonic() - said_at < REPEAT_AFTER_S):
                return
            self._said_at[key] = time.monotonic()
            holders = _describe(connection, "pid = ANY(:pids)", {"pids": blockers})
        logger.warning(
            f"waiting for a lock in the database, which {holders} holds; if that is stuck, "
            f"`SELECT pg_terminate_backend({blockers[0]})` ends it",
            extra=WAITING,
        )
