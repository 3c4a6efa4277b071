"""Opening a database, bringing its schema up to date, and its transactions."""

import importlib
import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, Self

from sqlalchemy import URL, Connection, Engine, Table, create_engine, event, exc, inspect, text
from sqlalchemy.engine import make_url

from warpsweep.sql import views
from warpsweep.sql.errors import StoreError, StoreInputError, StoreUnavailableError
from warpsweep.sql.schema import REVISION

SQLITE_BUSY_S = 30
_NETWORK_FILE_SYSTEMS = ("nfs", "cifs", "smb", "lustre", "gpfs", "ceph", "beegfs", "fuse.sshfs")
_MIGRATION_LOCK = 0x77617270


class Database:
    """A SQLite file or a PostgreSQL database."""

    def __init__(self, location: str | Path, *, create: bool = False) -> None:
        self.url = _parse_location(str(location))
        self.path = Path(self.url.database or "") if self.url.drivername == "sqlite" else None
        if self.path and not self.path.is_file():
            self._prepare_file(self.path, create)
        self.on_network_disk = bool(self.path and _is_on_network_disk(self.path))
        self.engine = _sqlite_engine(self) if self.path else _postgres_engine(self.url)
        try:
            self._migrate(create)
        except StoreError:
            self.close()
            raise

    def __str__(self) -> str:
        """Safe to print: it holds no password."""
        if self.path:
            return str(self.path)
        secrets = [key for key in self.url.query if "password" in key or "secret" in key]
        return self.url.difference_update_query(secrets).render_as_string()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.engine.dispose()

    @contextmanager
    def read(self) -> Iterator[Connection]:
        with self._translating_errors(), self.engine.connect() as connection:
            yield connection

    @contextmanager
    def write(self) -> Iterator[Connection]:
        with self.read() as connection, connection.execution_options(writing=True).begin():
            yield connection

    @contextmanager
    def _translating_errors(self) -> Iterator[None]:
        try:
            yield
        except exc.DBAPIError as error:
            cause = str(error.orig).strip().partition("\n")[0]
            if any(words in cause for words in ("not a database", "malformed")):
                message = f"{self} is not a sound SQLite database ({cause}); check --db"
                raise StoreInputError(message) from error
            if "authentication failed" in cause or "FATAL:  database" in cause:
                raise StoreInputError(f"cannot open {self}: {cause}; check --db") from error
            passing = isinstance(error, exc.OperationalError) or error.connection_invalidated
            kind = StoreUnavailableError if passing and "readonly" not in cause else StoreError
            raise kind(f"database {self}: {cause}") from error

    @staticmethod
    def _prepare_file(path: Path, create: bool) -> None:
        if path.is_dir():
            raise StoreInputError(f"{path} is a folder; give --db the name of a file")
        if not create:
            raise StoreInputError(
                f"there is no database at {path}; name yours with --db or WARPSWEEP_DB, "
                "or start one with `warpsweep run FILE`"
            )
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise StoreInputError(f"cannot create {path}: {error.strerror}; check --db") from error

    def _migrate(self, create: bool) -> None:
        with self.read() as connection:
            found = _revision(connection)
        if found == REVISION:
            return
        if found is None and not create:
            raise StoreInputError(f"{self} is not a warpsweep database; check --db")
        if found and not (found.isdigit() and found < REVISION):
            raise StoreInputError(
                f"{self} has schema {found}, from a newer warpsweep or another program, "
                f"and this version reads up to {REVISION}; upgrade warpsweep"
            )
        from alembic import command
        from alembic.config import Config

        config = Config()
        folder = str(Path(__file__).with_name("migrations"))
        config.set_main_option("script_location", folder.replace("%", "%%"))
        with self.write() as connection:
            serialize(connection, _MIGRATION_LOCK)
            config.attributes["connection"] = connection
            if found:
                views.drop(connection)
            command.upgrade(config, "head")
            views.refresh(connection)


def exists(location: str) -> bool:
    """Whether opening it would find a database. A server's always has to exist."""
    url = _parse_location(location)
    return url.drivername != "sqlite" or Path(url.database or "").exists()


def serialize(connection: Connection, lock: int) -> None:
    """Wait for other transactions that hold `lock`. SQLite admits one writer in any case."""
    if connection.dialect.name == "postgresql":
        connection.execute(text("SELECT pg_advisory_xact_lock(:lock)"), {"lock": lock})


def insert_new(connection: Connection, table: Table, rows: Sequence[Mapping[str, Any]]) -> None:
    """Insert rows, passing over those that are there already."""
    if rows:
        dialect = importlib.import_module(f"sqlalchemy.dialects.{connection.dialect.name}")
        connection.execute(dialect.insert(table).on_conflict_do_nothing(), rows)


def _revision(connection: Connection) -> str | None:
    if not inspect(connection).has_table("alembic_version"):
        return None
    found: str | None = connection.scalar(text("SELECT version_num FROM alembic_version"))
    return found


def _parse_location(location: str) -> URL:
    if "://" not in location:
        return URL.create("sqlite", database=str(Path(location).expanduser().absolute()))
    try:
        url = make_url(location)
    except (exc.ArgumentError, ValueError):
        # The text may hold a password, so it is not repeated.
        raise StoreInputError("--db is not a URL such as postgresql://user@host/name") from None
    backend = url.drivername.partition("+")[0]
    if backend == "sqlite" and url.database and url.database != ":memory:":
        return _parse_location(url.database)
    if backend in ("postgres", "postgresql"):
        return url.set(drivername="postgresql+psycopg")
    raise StoreInputError(f"--db names a {backend} database; give a file or a postgresql:// URL")


def _is_on_network_disk(path: Path) -> bool:
    import psutil

    folder = path.resolve().parent
    mounts = [m for m in psutil.disk_partitions(all=True) if folder.is_relative_to(m.mountpoint)]
    nearest = max(reversed(mounts), key=lambda mount: len(mount.mountpoint), default=None)
    return bool(nearest and nearest.fstype.startswith(_NETWORK_FILE_SYSTEMS))


def _to_json(value: Any) -> str:
    """JSON has no NaN, and PostgreSQL holds us to that."""
    dump = partial(json.dumps, separators=(",", ":"), allow_nan=False)
    try:
        return dump(value)
    except ValueError:
        return dump(json.loads(json.dumps(value), parse_constant=lambda _: None))


def _sqlite_engine(database: Database) -> Engine:
    engine = create_engine(
        database.url, json_serializer=_to_json, connect_args={"timeout": SQLITE_BUSY_S}
    )

    @event.listens_for(engine, "connect")
    def configure(connection: Any, _: object) -> None:
        connection.isolation_level = None
        connection.execute("PRAGMA foreign_keys = ON")
        # The write-ahead log lets readers and a writer overlap, but needs memory that all share.
        if (
            not database.on_network_disk
            and not connection.execute("SELECT 1 FROM sqlite_master").fetchall()
        ):
            connection.execute("PRAGMA journal_mode = WAL")

    @event.listens_for(engine, "begin")
    def begin(connection: Connection) -> None:
        # A reader that turns writer fails at once instead of waiting, so writers say so first.
        writing = connection.get_execution_options().get("writing")
        connection.exec_driver_sql("BEGIN IMMEDIATE" if writing else "BEGIN")

    return engine


def _postgres_engine(url: URL) -> Engine:
    # Without these, a link that goes silent would block its caller for a quarter of an hour.
    timeouts = {"connect_timeout": 10, "keepalives_idle": 20, "tcp_user_timeout": 60_000}
    try:
        return create_engine(
            url, json_serializer=_to_json, pool_pre_ping=True, connect_args=timeouts
        )
    except ImportError as error:
        raise StoreInputError(
            'PostgreSQL needs a driver; in warpsweep\'s folder, run: pip install ".[postgres]"'
        ) from error
