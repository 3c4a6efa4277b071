"""Several roles on one PostgreSQL server."""

import logging
import re
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import psycopg
import pytest
from alembic import command
from alembic.config import Config
from sqlalchemy import create_engine

from tests.support.cli import wait_until
from tests.support.postgres import PASSWORD, programs_folder
from warpsweep.sql import campaigns, lease, query, views
from warpsweep.sql.database import Database, try_locks
from warpsweep.sql.errors import StoreDeniedError, StoreInputError, StoreUnavailableError


def add_campaign(url, name, parameter):
    facts = {"space": {"parameters": [{"name": parameter, "values": [1]}]}}
    with Database(url, create=True) as database, database.write() as connection:
        stored = campaigns.create(connection, name, "simulated", {}, facts)
        views.refresh(connection)
    return stored


def columns(url):
    with psycopg.connect(url) as connection:
        return [column.name for column in connection.execute("TABLE results").description]


@pytest.fixture
def url(postgres):
    made = postgres.new_database()
    add_campaign(made, "first", "size")
    return made


def test_a_role_that_owns_nothing_adds_a_campaign_and_its_columns(postgres, url):
    ana, guest = postgres.new_role(url, "ana"), postgres.new_role(url, "guest", "SELECT")
    stored = add_campaign(ana, "second", 'it\'s "odd" %s \\')
    assert columns(guest)[-2:] == ["size", "it_s_odd_s"]
    with Database(ana) as database, database.write() as connection:
        lease.take(connection, stored, lease.Holder("token", "host", 1, ""))
        assert campaigns.get(connection, "second").started_by == "ana"
        campaigns.remove(connection, campaigns.get(connection, "first").id)
        views.refresh(connection)
    assert "size" not in columns(guest)  # and so the guest's grant has outlived the old view
    with pytest.raises(StoreDeniedError, match="permission denied"):
        add_campaign(guest, "third", "ways")
    with psycopg.connect(guest) as connection, pytest.raises(psycopg.errors.InsufficientPrivilege):
        connection.execute("SELECT warpsweep_replace_view('results', '[]', '')")


def test_a_view_that_a_user_has_built_on_outlives_the_campaign_of_its_column(url):
    with psycopg.connect(url) as connection:
        connection.execute("CREATE VIEW mine AS SELECT size FROM results")
        connection.execute("DELETE FROM campaign")
    add_campaign(url, "second", "ways")
    assert columns(url)[-2:] == ["size", "ways"]


def test_an_open_reader_holds_up_no_campaign_and_is_named(postgres, url, caplog):
    with psycopg.connect(postgres.new_role(url, "guest", "SELECT")) as notebook:
        notebook.execute("TABLE results")
        add_campaign(url, "second", "ways")
        assert f"server process {notebook.info.backend_pid} (role guest" in caplog.text
        assert "ways" not in columns(url)
        with Database(url) as database, query.read_only(database, "TABLE results") as (header, _):
            assert "ways" in header
    with Database(url) as database:
        assert database.refresh_views()
    assert "ways" in columns(url)


def test_a_writer_that_waits_names_the_holder(url, caplog, monkeypatch):
    monkeypatch.setattr("warpsweep.sql.postgres.EXPLAIN_AFTER_S", 0.2)

    def write():
        with Database(url) as database, database.write() as connection:
            campaigns.change(connection, 1, message="second")

    with psycopg.connect(url, application_name="notebook") as holder:
        holder.execute("UPDATE campaign SET message = 'first'")
        (writer := threading.Thread(target=write)).start()
        wait_until(lambda: "(role lab, notebook" in caplog.text, 30)
    writer.join()
    assert [record.levelno for record in caplog.records] == [logging.WARNING]


def is_held(database):
    with database.write() as connection:
        return bool(try_locks(connection, ["a"]))


def test_a_silent_writer_loses_its_locks_and_blocks_no_other_run(url):
    def freeze():
        with database.write(idle_s=3) as frozen:
            assert try_locks(frozen, ["a"]) == set()
            with database.write() as other:
                assert try_locks(other, ["a", "b"]) == {"a"}
            wait_until(lambda: not is_held(database))
            campaigns.every(frozen)

    with Database(url) as database, pytest.raises(StoreUnavailableError):
        freeze()


SLOW_WRITER = """
import sys
from warpsweep.sql import database
database.FROZEN_LIMIT_S = 4
with database.Database(sys.argv[1]).write() as connection:
    print(database.try_locks(connection, ["a"]), flush=True)
    sys.stdin.read()
"""


def test_any_write_outlasts_its_bound_while_it_computes_and_not_once_it_is_frozen(url):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    command = [sys.executable, "-c", SLOW_WRITER, url]
    with Database(url) as database, subprocess.Popen(command, **pipes) as writer:
        try:
            assert writer.stdout.readline() == "set()\n"
            time.sleep(5)
            assert is_held(database)
            writer.send_signal(signal.SIGSTOP)
            wait_until(lambda: not is_held(database), 30)
        finally:
            writer.kill()


def test_only_the_owner_upgrades_and_everybody_keeps_their_grants(postgres, caplog, monkeypatch):
    monkeypatch.setattr("warpsweep.sql.database.UPGRADE_AGAIN_AFTER_S", 0.1)
    url, config = postgres.new_database(), Config()
    config.set_main_option("script_location", str(Path(views.__file__).parent / "migrations"))
    engine = create_engine(url.replace("postgresql", "postgresql+psycopg", 1))
    with engine.begin() as config.attributes["connection"]:
        command.upgrade(config, "0001")
        config.attributes["connection"].exec_driver_sql("CREATE VIEW results AS TABLE planned_run")
    engine.dispose()
    ana = postgres.new_role(url, "ana")
    with pytest.raises(StoreDeniedError, match="have lab run `warpsweep init --tables`"):
        Database(ana, create=True)
    with psycopg.connect(ana) as notebook:
        notebook.execute("TABLE results")
        (owner := threading.Thread(target=lambda: Database(url, create=True).close())).start()
        wait_until(lambda: "waiting to upgrade" in caplog.text and "role ana" in caplog.text, 30)
    owner.join()
    add_campaign(ana, "first", "size")
    assert columns(ana)[-1] == "size"
    with psycopg.connect(ana) as connection:
        assert connection.execute("DELETE FROM run_estimate").rowcount == 0


def test_sql_ascii_holds_any_text_and_a_narrower_encoding_is_refused(postgres):
    blank = ("--template", "template0", "--locale", "C", "--encoding")
    url = postgres.new_database(*blank, "SQL_ASCII")
    add_campaign(url, "größe", "µs")
    sql = "SELECT name, facts -> 'space' -> 'parameters' -> 0 ->> 'name' FROM campaign"
    with Database(url) as database, query.read_only(database, sql) as (_, rows):
        assert list(rows) == [["größe", "µs"]]
    with pytest.raises(StoreInputError, match="encoding LATIN1"):
        Database(postgres.new_database(*blank, "LATIN1"), create=True)


def test_the_manuals_grants_are_enough(postgres):
    manual = (Path(__file__).parents[2] / "docs/clusters.md").read_text()
    (script,) = re.findall(r"```sql\n(.*?)```", manual, re.DOTALL)
    script = script.replace(" ana ", " newcomer ").replace("LOGIN", f"LOGIN PASSWORD '{PASSWORD}'")
    server = postgres.new_database()
    psql = [programs_folder() / "psql", "--set", "ON_ERROR_STOP=1", server]
    subprocess.run(psql, input=script, text=True, check=True, capture_output=True)
    url = server.rpartition("/")[0] + "/warpsweep"
    add_campaign(url.replace("//lab:", "//warpsweep:"), "first", "size")
    add_campaign(newcomer := url.replace("//lab:", "//newcomer:"), "second", "ways")
    assert columns(newcomer)[-2:] == ["size", "ways"]


def test_an_empty_database_says_how_to_get_its_tables(postgres, cli):
    url = postgres.new_database()
    assert "warpsweep init --tables" in cli("list", "--db", url, code=2).stderr
    cli("init", "--tables", "--db", url)
    assert cli.json("list", "--db", url) == []
    assert not (cli.folder / "campaign.toml").exists()
