"""Opening a database, bringing its schema up to date, and its transactions."""

import json
import logging
import sqlite3
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, closing, contextmanager, nullcontext
from functools import partial
from pathlib import Path
from typing import Any, Self

from sqlalchemy import URL, Connection, Engine, exc, inspect, text
from sqlalchemy.engine import make_url

from warpsweep.sql import postgres, postgres_views, sqlite, views
from warpsweep.sql.errors import (
    WAITING,
    NoTablesError,
    StoreDeniedError,
    StoreError,
    StoreInputError,
    cause_of,
    code_of,
    translated,
)
from warpsweep.sql.schema import REVISION, metadata

logger = logging.getLogger(__name__)

# Other sessions queue behind one that waits to change a table or a view, so it soon gives way.
GIVE_WAY_AFTER_S = 0.5
UPGRADE_AGAIN_AFTER_S = 3
# A process that freezes inside a write loses that write, and its locks, after this long.
FROZEN_LIMIT_S = 60
_UPGRADE_LOCK = 0x77617270
_PROGRESS = 15  # the level of what is being done, which is no note on the answer
_READING_COPY = (
    "%s is from an earlier warpsweep, so a copy of it is read until something is written. "
    "`warpsweep init --tables`, or any command that writes, upgrades it for good"
)


class Database:
    """A SQLite file or a PostgreSQL database.

    A file of an earlier release is read through a converted copy, so that its release can still
    open it. The first write upgrades the file itself, as `create` does; with `borrowed`, nothing
    does. A server's database has no copy, and only `create` upgrades it. `mode` is a new file's.
    """

    def __init__(
        self,
        location: str | Path,
        *,
        create: bool = False,
        borrowed: bool = False,
        mode: Callable[[Path], int] = lambda _: 0o600,
    ) -> None:
        self.url = _parse_location(str(location))
        self.path = Path(self.url.database or "") if self.url.drivername == "sqlite" else None
        if self.path and not self.path.is_file():
            _prepare_file(self.path, create, mode)
        self.on_network_disk = bool(self.path and sqlite.is_on_network_disk(self.path))
        self.awaits_upgrade = self._is_read_only = False  # until a copy has been converted
        self._kept_copy: Path | None = None
        self._cleanup = ExitStack()
        self._watcher: postgres.LockWatcher | None = None
        self._stale_views_told: set[str] = set()
        is_read_only = bool(self.path and sqlite.is_read_only(self.path))
        try:
            self._connect(is_read_only)
            if (found := self._usable_revision(create, is_read_only)) != REVISION:
                self._migrate(found, create, is_kept=borrowed or is_read_only)
        except BaseException:
            self.close()
            raise
        self._is_read_only = is_read_only

    def before_upgrade(self) -> None:
        """Called with the tables of an earlier release, which are about to change for good."""

    def after_upgrade(self) -> None:
        """Called once such a database, or its copy, has the present tables."""

    def has_stale_copy(self) -> bool:
        """Whether it must be opened again, since the file has changed or its copy is gone."""
        if not (self.path and (copy := self._kept_copy)):
            return False
        return copy != sqlite.converted_copy(self.path) or not sqlite.reuses(copy)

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
        self._cleanup.close()

    @contextmanager
    def read(self) -> Iterator[Connection]:
        with self._translating_errors(), self._connection() as connection:
            yield connection

    @contextmanager
    def write(
        self, *, wait_s: float | None = None, idle_s: float | None = None
    ) -> Iterator[Connection]:
        """Begin a transaction. One that waits for a lock says who holds it.

        After waiting `wait_s` it fails instead. PostgreSQL ends it, and so frees its own locks,
        once it has been silent for `idle_s`. Without that, it may compute for any time between
        statements, and is ended only once its process has been frozen for `FROZEN_LIMIT_S`.
        """
        if self._is_read_only:
            raise StoreDeniedError(f"{self} or its folder is read-only; work on a copy")
        if self.awaits_upgrade:
            type(self)(str(self), create=True).close()
            self._connect(is_read_only=False)
            self.awaits_upgrade = False
        with self._translating_errors(), self._transaction(wait_s, idle_s) as connection:
            yield connection
            changes_views = connection.get_execution_options().get("refreshes_views")
        if changes_views:
            self.refresh_views()

    def refresh_views(self) -> bool:
        """Bring PostgreSQL's views up to date, and return false if any has to wait."""
        if self.path:
            return True
        with self.read() as connection:
            names = postgres_views.stale(connection)
        return all([self._replace_view(name) for name in names])  # noqa: C419 - each is tried

    @contextmanager
    def _connection(self) -> Iterator[Connection]:
        with (
            self.engine.connect() as connection,
            self._watcher.watching(connection) if self._watcher else nullcontext(),
        ):
            yield connection

    @contextmanager
    def _transaction(self, wait_s: float | None, idle_s: float | None) -> Iterator[Connection]:
        with (
            self._connection() as connection,
            connection.execution_options(writing=True, wait_s=wait_s).begin(),
        ):
            if not self.path:
                postgres.limit_transaction(connection, wait_s, idle_s or FROZEN_LIMIT_S)
            if self.path or idle_s:
                yield connection
            else:
                with postgres.keeping_alive(connection, FROZEN_LIMIT_S / 20):
                    yield connection

    @contextmanager
    def _translating_errors(self) -> Iterator[None]:
        try:
            yield
        except exc.DBAPIError as error:
            raise translated(error, str(self)) from error

    def _use(self, engine: Engine) -> None:
        self.engine = engine
        self._cleanup.callback(engine.dispose)

    def _connect(self, is_read_only: bool) -> None:
        if not self.path:
            self._use(postgres.engine_for(self.url, _to_json))
            with self.read() as connection:
                encoding = postgres.encoding_of(connection)
            if encoding == "SQL_ASCII":  # it cannot read a JSON escape, but keeps any bytes
                self.engine.dispose()
                self._use(postgres.engine_for(self.url, partial(_to_json, ensure_ascii=False)))
            self._watcher = self._cleanup.enter_context(closing(postgres.LockWatcher(self.engine)))
        elif not is_read_only:
            self._use(sqlite.writing_engine(self.path, _to_json, self.on_network_disk))
        elif sqlite.lacks_log_index(self.path):
            self._use_copy(self.path)
        else:
            self._use(sqlite.reading_engine(self.path))

    def _use_copy(self, path: Path) -> None:
        """Read a scratch copy of a file that has to be changed before it can be read."""
        try:
            folder = self._cleanup.enter_context(sqlite.scratch_copy(path))
        except (OSError, sqlite3.Error) as error:
            raise StoreError(f"cannot copy {path} to read it: {error}; check TMPDIR") from error
        self._use(sqlite.writing_engine(Path(folder, path.name), _to_json, False))

    def _usable_revision(self, create: bool, is_read_only: bool) -> str | None:
        with self.read() as connection:
            found = _revision(connection)
        if found is None and not (self.path or create):
            raise NoTablesError(
                f"{self} has no warpsweep tables yet; check --db, or have its owner make them "
                "with `warpsweep init --tables`"
            )
        if found is None and (is_read_only or not create):
            raise StoreInputError(f"{self} is not a warpsweep database; check --db")
        if found and not (found.isdigit() and found <= REVISION):
            raise StoreInputError(
                f"{self} has schema {found}, from a newer warpsweep or another program, "
                f"and this version reads up to {REVISION}; upgrade warpsweep"
            )
        return found

    def _migrate(self, found: str | None, create: bool, is_kept: bool) -> None:
        is_copied = is_kept or not create
        if found and is_copied and not self.path:
            raise StoreInputError(
                f"{self} is from an earlier warpsweep, which could not open it once upgraded; "
                "when all its users have this version, have its owner run `warpsweep init --tables`"
            )
        copy = sqlite.converted_copy(self.path) if self.path and is_copied and found else None
        if self.path and is_copied:
            if not is_kept:
                logger.log(_PROGRESS, _READING_COPY, self)
            self.engine.dispose()
            if copy and sqlite.reuses(copy):
                self._use_copy(copy)  # Another command may replace the kept one meanwhile.
                self.awaits_upgrade, self._kept_copy = not is_kept, copy
                return
            self._use_copy(self.path)
        elif found:
            self.before_upgrade()
        with self._translating_errors():
            self._upgrade(wait_s=GIVE_WAY_AFTER_S if found and not self.path else None)
        self.refresh_views()
        if found:
            if self.path and not is_copied:
                sqlite.shrink(self.engine)
            self.after_upgrade()
        if self.path and (copy or (found and not is_copied)):
            sqlite.replace_copies(self.path, self.engine, copy)
            self._kept_copy = copy if copy and sqlite.reuses(copy) else None
        self.awaits_upgrade = bool(self.path and is_copied and not is_kept)

    def _upgrade(self, wait_s: float | None) -> None:
        has_explained = False
        while True:
            try:
                with self._transaction(wait_s, idle_s=60) as connection:
                    return _upgrade_tables(connection, str(self))
            except exc.OperationalError as error:
                if code_of(error) != postgres.LOCK_NOT_AVAILABLE:
                    raise
            if not has_explained:
                holders = self._lockers(list(metadata.tables))
                logger.warning(
                    f"waiting to upgrade {self} until {holders} ends its transaction", extra=WAITING
                )
            has_explained = True
            time.sleep(UPGRADE_AGAIN_AFTER_S)

    def _replace_view(self, name: str) -> bool:
        try:
            with self._transaction(GIVE_WAY_AFTER_S, idle_s=5) as connection:
                postgres_views.replace(connection, name)
        except exc.DBAPIError as error:
            if name not in self._stale_views_told:
                is_read = code_of(error) == postgres.LOCK_NOT_AVAILABLE
                why = f"{self._lockers([name])} is reading it" if is_read else cause_of(error)
                logger.warning(
                    f"the view {name} cannot be given the latest campaigns' columns yet: {why}. "
                    "warpsweep's own commands have them, and a running driver tries again"
                )
            self._stale_views_told.add(name)
            return False
        return True

    def _lockers(self, relations: list[str]) -> str:
        with self.read() as connection:
            return postgres.lockers(connection, relations)


def _prepare_file(path: Path, create: bool, mode: Callable[[Path], int]) -> None:
    if path.is_dir():
        raise StoreInputError(f"{path} is a folder; give --db the name of a file")
    if not create:
        raise StoreInputError(
            f"there is no database at {path}; name yours with --db or WARPSWEEP_DB, "
            "or start one with `warpsweep run FILE`"
        )
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch(mode(path))
    except OSError as error:
        raise StoreInputError(f"cannot create {path}: {error.strerror}; check --db") from error


def exists(location: str) -> bool:
    """Whether opening it would find a database. A server's always has to exist."""
    url = _parse_location(location)
    return url.drivername != "sqlite" or Path(url.database or "").exists()


def serialize(connection: Connection, lock: int) -> None:
    """Wait for other transactions that hold `lock`. SQLite admits one writer in any case."""
    if connection.dialect.name == "postgresql":
        connection.execute(text("SELECT pg_advisory_xact_lock(:lock)"), {"lock": lock})


def try_locks(connection: Connection, names: Collection[str]) -> set[str]:
    """Lock these names until the transaction ends. Return those that another holds, at once."""
    if connection.dialect.name != "postgresql":
        return set()
    query = text(
        "SELECT name FROM unnest(CAST(:names AS text[])) AS name"
        " WHERE NOT pg_try_advisory_xact_lock(hashtextextended(name, 0))"
    )
    return set(connection.scalars(query, {"names": list(names)}))


def _revision(connection: Connection) -> str | None:
    if not inspect(connection).has_table("alembic_version"):
        return None
    return connection.execute(text("SELECT version_num FROM alembic_version")).scalar()


def _upgrade_tables(connection: Connection, database: str) -> None:
    if connection.dialect.name == "sqlite":
        views.drop(connection)
        (_run_migrations if inspect(connection).get_table_names() else _create_tables)(connection)
    else:
        serialize(connection, _UPGRADE_LOCK)
        if (found := _revision(connection)) is None:
            _require_unicode(connection, database)
            _run_migrations(connection)
        elif found != REVISION:
            _upgrade_shared(connection, database)
        postgres_views.replace(connection, "kernels")  # a migration may have emptied it
    views.refresh(connection)


def _create_tables(connection: Connection) -> None:
    """What the migrations would give, without the quarter of a second that Alembic loads for."""
    metadata.create_all(connection, checkfirst=False)
    connection.execute(text("CREATE TABLE alembic_version (version_num VARCHAR(32) PRIMARY KEY)"))
    connection.execute(text("INSERT INTO alembic_version VALUES (:new)"), {"new": REVISION})


def _run_migrations(connection: Connection) -> None:
    from alembic import command
    from alembic.config import Config

    config = Config()
    folder = str(Path(__file__).with_name("migrations"))
    config.set_main_option("script_location", folder.replace("%", "%%"))
    config.attributes["connection"] = connection
    command.upgrade(config, "head")


def _require_unicode(connection: Connection, database: str) -> None:
    """A log may hold any character, and a result that cannot be stored would stop its campaign."""
    if (encoding := postgres.encoding_of(connection)) not in ("UTF8", "SQL_ASCII"):
        raise StoreInputError(
            f"{database} has the encoding {encoding}, which cannot hold every log; "
            "make one with `createdb --encoding UTF8 --template template0 NAME`"
        )


def _upgrade_shared(connection: Connection, database: str) -> None:
    """The new tables get the owner and the grants of the old, so that nobody is shut out."""
    _, owner, is_owner = postgres.ownership(connection)
    if not is_owner:
        raise StoreDeniedError(
            f"{database} is from an earlier warpsweep, and only the role {owner}, which owns its "
            f"tables, can upgrade it; have {owner} run `warpsweep init --tables` on it"
        )
    before = set(inspect(connection).get_table_names())
    _run_migrations(connection)
    grants = text(postgres.GRANTS.format(source="'campaign'", target="CAST(:table AS text)"))
    for table in set(inspect(connection).get_table_names()) - before:
        postgres.run(connection, f"ALTER TABLE {table} OWNER TO {owner}")
        for grant in connection.scalars(grants, {"table": table}).all():
            postgres.run(connection, grant)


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


def _to_json(value: Any, ensure_ascii: bool = True) -> str:
    """JSON has no NaN, and PostgreSQL holds us to that."""
    dump = partial(json.dumps, separators=(",", ":"), allow_nan=False, ensure_ascii=ensure_ascii)
    try:
        return dump(value)
    except ValueError:
        return dump(json.loads(json.dumps(value), parse_constant=lambda _: None))
