"""Connections to a SQLite file, which may be read-only or locked by another process."""

import hashlib
import logging
import os
import shutil
import sqlite3
import tempfile
import time
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

import psutil
from sqlalchemy import URL, Connection, Engine, NullPool, create_engine, event, exc
from sqlalchemy.engine import ExceptionContext

from warpsweep.sql.errors import WAITING, code_of
from warpsweep.sql.schema import REVISION

logger = logging.getLogger(__name__)

READER_BUSY_MS = 9_000
WRITER_BUSY_MS = 1_000  # SQLite does not hear Ctrl-C while it waits, so a writer waits in steps
EXPLAIN_AFTER_S = 4
KEEP_COPY_S = 7 * 86400  # after its last use
SETTLED_S = 2  # some file systems count whole seconds, so a second write could go unnoticed
_NETWORK_FILE_SYSTEMS = ("nfs", "cifs", "smb", "lustre", "gpfs", "ceph", "beegfs", "fuse.sshfs")


def is_on_network_disk(path: Path) -> bool:
    folder = path.resolve().parent
    mounts = [m for m in psutil.disk_partitions(all=True) if folder.is_relative_to(m.mountpoint)]
    nearest = max(reversed(mounts), key=lambda mount: len(mount.mountpoint), default=None)
    return bool(nearest and nearest.fstype.startswith(_NETWORK_FILE_SYSTEMS))


def is_read_only(path: Path) -> bool:
    """SQLite writes its journal beside the file, so the folder has to be writable too."""
    places = (path, path.resolve().parent)
    return path.exists() and not all(os.access(place, os.W_OK) for place in places)


def lacks_log_index(path: Path) -> bool:
    """Whether it has a write-ahead log that cannot be read without writing an index of it."""
    return _beside(path, "-wal").exists() and not _beside(path, "-shm").exists()


def scratch_copy(path: Path) -> "tempfile.TemporaryDirectory[str]":
    """Copy a database into a new folder, under its own name."""
    folder = tempfile.TemporaryDirectory(prefix="warpsweep-")
    copy = Path(folder.name, path.name)
    if lacks_log_index(path):  # so nobody is writing to it
        for suffix in ("", "-wal"):
            shutil.copyfile(_beside(path, suffix), f"{copy}{suffix}")
    else:
        with closing(_reader(path)) as source, closing(sqlite3.connect(copy)) as target:
            source.backup(target)
    return folder


def converted_copy(path: Path) -> Path | None:
    """Where a file of an earlier release is kept converted, as it is now. None while it changes."""
    with suppress(OSError, RuntimeError):  # a user may have no home
        journals, found = [_beside(path, suffix) for suffix in ("-wal", "-journal")], path.stat()
        is_settled = found.st_ctime < time.time() - SETTLED_S
        if is_settled and not any(each.exists() and each.stat().st_size for each in journals):
            return Path(f"{_cached(path)}-{REVISION}-{found.st_size}-{found.st_ctime_ns}.db")
    return None


def reuses(copy: Path) -> bool:
    """Mark a copy as used, if it is there and is this user's own."""
    with suppress(OSError):
        os.utime(copy)
        return copy.stat().st_uid == os.geteuid()
    return False


def replace_copies(path: Path, converted: Engine, copy: Path | None) -> None:
    """Delete a file's copies and any that are long unused, and keep `copy` if there is room."""
    with suppress(OSError, RuntimeError, sqlite3.OperationalError):
        for old in (own := _cached(path)).parent.glob("*"):
            if old.name.startswith(own.name) or old.stat().st_mtime < time.time() - KEEP_COPY_S:
                old.unlink()
        if copy:
            own.parent.mkdir(0o700, parents=True, exist_ok=True)
            with tempfile.NamedTemporaryFile(dir=own.parent) as new, converted.connect() as source:
                driver: Any = source.connection.driver_connection
                driver.execute("VACUUM INTO ?", [new.name])
                copy.hardlink_to(new.name)


def _cached(path: Path) -> Path:
    home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "warpsweep/converted")
    return home.absolute() / hashlib.sha256(os.fsencode(path.resolve())).hexdigest()[:32]


def writing_engine(path: Path, to_json: Callable[[Any], str], on_network_disk: bool) -> Engine:
    url, timeout = URL.create("sqlite", database=str(path)), READER_BUSY_MS / 1000
    engine = create_engine(url, json_serializer=to_json, connect_args={"timeout": timeout})

    @event.listens_for(engine, "connect")
    def configure(connection: Any, _: object) -> None:
        connection.isolation_level = None
        connection.execute("PRAGMA foreign_keys = ON")
        # The write-ahead log lets readers and a writer overlap, but needs memory that all share.
        if not on_network_disk and not connection.execute("SELECT 1 FROM sqlite_master").fetchall():
            connection.execute("PRAGMA journal_mode = WAL")

    @event.listens_for(engine, "begin")
    def begin(connection: Connection) -> None:
        # A reader that turns writer fails at once instead of waiting, so writers say so first.
        if (options := connection.get_execution_options()).get("writing"):
            _begin_writing(connection, path, options.get("wait_s"))
        else:
            connection.exec_driver_sql("BEGIN")

    event.listen(engine, "handle_error", _survive_interruption)
    return engine


def _reader(path: Path) -> sqlite3.Connection:
    # With no log, nobody has the file open, and `mode=ro` would try to make one.
    is_in_use = any(_beside(path, suffix).exists() for suffix in ("-wal", "-journal"))
    uri = f"{path.as_uri()}?{'mode=ro' if is_in_use else 'immutable=1'}"
    return sqlite3.connect(uri, READER_BUSY_MS / 1000, 0, None, check_same_thread=False, uri=True)


def reading_engine(path: Path) -> Engine:
    """Return an engine that writes nothing, not even beside the file."""
    engine = create_engine("sqlite://", creator=lambda: _reader(path), poolclass=NullPool)
    event.listen(engine, "begin", lambda connection: connection.exec_driver_sql("BEGIN"))
    event.listen(engine, "handle_error", _survive_interruption)
    return engine


def shrink(engine: Engine) -> None:
    """Give the file's free pages back to the disk. Should that fail, later rows fill them."""
    with engine.connect() as connection, suppress(sqlite3.OperationalError):
        driver: Any = connection.connection.driver_connection
        driver.execute("VACUUM")


def _survive_interruption(context: ExceptionContext) -> None:
    """Ctrl-C cannot leave a file's connection half way through a message, as it can a server's."""
    if isinstance(context.original_exception, KeyboardInterrupt):
        context.is_disconnect = False


def _begin_writing(connection: Connection, path: Path, wait_s: float | None) -> None:
    driver: Any = connection.connection.driver_connection
    started, has_explained = time.monotonic(), False
    driver.execute(f"PRAGMA busy_timeout = {WRITER_BUSY_MS}")
    try:
        while True:
            try:
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            except exc.OperationalError as error:
                waited_s = time.monotonic() - started
                if code_of(error) != sqlite3.SQLITE_BUSY or (wait_s and waited_s >= wait_s):
                    raise
                if waited_s >= EXPLAIN_AFTER_S and not has_explained:
                    logger.warning(
                        f"waiting to write to {path}, which is locked by {_users(path)}",
                        extra=WAITING,
                    )
                    has_explained = True
            else:
                return
    finally:
        driver.execute(f"PRAGMA busy_timeout = {READER_BUSY_MS}")


def _users(path: Path) -> str:
    """Name the other processes that have the file open, or the suspended ones among them."""
    target, found = str(path.resolve()), {}
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.pid != os.getpid() and any(f.path == target for f in process.open_files()):
                who = f"pid {process.pid} ({process.name()}, of {process.username()})"
                found[who] = process.status() == psutil.STATUS_STOPPED
    if suspended := [who for who in found if found[who]]:
        return f"{' or '.join(suspended)}, which is suspended; let it go on with `fg`, or end it"
    return " or ".join(found) or "another thread, or a process of another user or host"


def _beside(path: Path, suffix: str) -> Path:
    return Path(f"{path.resolve()}{suffix}")
