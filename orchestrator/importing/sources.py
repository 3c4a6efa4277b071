"""Tells what a path holds, reads it, and hands the runs to the store."""

from warpsweep.errors import InputError
from warpsweep.importing import table
from warpsweep.importing.batch import Batch, Request
from warpsweep.importing.columns import MAX_NAME_CHARS, is_name
from warpsweep.importing.storing import SOURCE, Imported, store
from warpsweep.sql import campaigns
from warpsweep.sql.campaigns import StoredCampaign
from warpsweep.sql.database import Database, exists, serialize
from warpsweep.tables.loading import load

_IMPORT_LOCK = 0x696D706F


def import_runs(location: str, request: Request) -> Imported:
    """Files are read before the database is locked or created."""
    for name in (request.campaign, request.benchmark or request.campaign):
        if not is_name(name) or name != name.strip():
            raise InputError(
                f"{name[:60]!r} will not do as a name; give 1 to {MAX_NAME_CHARS} printable "
                "characters, with no space at either end"
            )
    while True:
        earlier = _earlier(location, request.campaign)
        batch = _read(request, earlier)
        with Database(location, create=True) as database, database.write() as connection:
            serialize(connection, _IMPORT_LOCK)
            # Otherwise another import came between, and this one is read again in its light.
            if campaigns.find(connection, request.campaign) == earlier:
                return store(connection, request, batch, earlier)


def _earlier(location: str, name: str) -> StoredCampaign | None:
    if not exists(location):
        return None
    with Database(location, create=True) as database, database.read() as connection:
        stored = campaigns.find(connection, name)
    if stored and stored.source != SOURCE:
        raise InputError(
            f"{name} holds {stored.source} runs, which imported ones must not join; "
            "give another --campaign"
        )
    return stored


def _read(request: Request, earlier: StoredCampaign | None) -> Batch:
    sheet = load(request.path, request.sheet)
    sheet.decimal = request.decimal
    return table.read_runs(sheet, request, earlier)
