"""What all requests share: the database, the token and the loaded models."""

import threading
from concurrent.futures import ThreadPoolExecutor
from typing import cast

from flask import current_app, request

from warpsweep.analysis.what_if import Models, neighbours
from warpsweep.campaign.space.space import Space
from warpsweep.common.errors import InputError
from warpsweep.common.units import Design
from warpsweep.results.campaign import open_database
from warpsweep.sql import activity, campaigns
from warpsweep.sql.database import Database
from warpsweep.sql.errors import NoTablesError, StoreInputError

EXTENSION = "warpsweep"
KEPT_CAMPAIGNS = 4


class Site:
    def __init__(self, location: str, token: str, allow_control: bool) -> None:
        self.location, self.token, self.allow_control = location, token, allow_control
        self.background = ThreadPoolExecutor(1)
        self._models: dict[str, tuple[list[int], Models]] = {}
        self._latest: Design | None = None
        self._database: Database | None = None
        self._inode: tuple[int, int] | None = None
        self._lock, self._loading = threading.Lock(), threading.Lock()

    def open(self) -> Database:
        """Open the database on first use, and again once another file has taken its path."""
        with self._lock:
            if (old := self._database) and (_inode(old) != self._inode or old.has_stale_copy()):
                old.close()
                self._database = None
            if not self._database:
                self._database = open_database(self.location)
                self._inode = _inode(self._database)
            return self._database

    def rest(self, _: object = None) -> None:
        """Between requests no SQLite file stays open, since its user may delete it."""
        if self._database and self._inode:
            self._database.engine.pool.dispose()

    def has_database(self) -> bool:
        """A file that is missing, or is being created just now, counts as no database yet."""
        try:
            return bool(self.open())
        except NoTablesError:
            return False
        except StoreInputError:
            if "://" in self.location:
                raise
            return False

    def models(self, name: str) -> Models:
        """Those of the latest campaigns stay loaded, until newer ones are fitted."""
        from warpsweep.analysis.prediction import load_predictors

        with self.open().read() as connection:
            stored = campaigns.get(connection, name)
            ids = activity.models_in_use(connection, stored.id)
        with self._loading:
            loaded = self._models.pop(stored.uid, None)
            if not loaded or loaded[0] != ids:
                loaded = ids, Models(load_predictors(self.open(), name) if ids else [])
            self._models = dict([*self._models.items(), (stored.uid, loaded)][-KEPT_CAMPAIGNS:])
        return loaded[1]

    def look_ahead(self, models: Models, space: Space, design: Design) -> None:
        """Predict in the background where a slider may go next, unless one has moved since."""
        self._latest = design
        self.background.submit(
            lambda: self._latest is design and models.prepare(neighbours(space, design))
        )

    @property
    def label(self) -> str:
        """Name the database, without any password."""
        return str(self._database or "")

    def close(self) -> None:
        self.background.shutdown(cancel_futures=True)
        if self._database:
            self._database.close()


def _inode(database: Database) -> tuple[int, int] | None:
    """A file of an earlier release is read through a copy, which any change to it outdates."""
    if not (database.path and database.path.exists()):
        return None
    found = database.path.stat()
    return found.st_ino, found.st_mtime_ns if database.awaits_upgrade else 0


def site() -> Site:
    return cast(Site, current_app.extensions[EXTENSION])


def database() -> Database:
    return site().open()


def campaign_name() -> str:
    """Give the request's campaign. It is no part of the path, since a name may be any text."""
    if not (name := request.args.get("campaign")):
        raise InputError("this address names no campaign; choose one from the list")
    return name


def chosen(key: str, choices: list[str], default: str | None = None) -> str:
    """Give the request's value of `key`, which must be one of `choices`."""
    value = request.args.get(key)
    if value is None:
        return default if default is not None else next(iter(choices), "")
    if value not in choices:
        raise InputError(f"{key} cannot be {value!r} here; use one of {', '.join(choices[:30])}")
    return value


def filters() -> list[str]:
    """Give the request's conditions on runs, as `results --where` takes them."""
    return list(dict.fromkeys(filter(None, map(str.strip, request.args.getlist("where")))))
