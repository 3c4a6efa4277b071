"""A database of each released schema, with fitted models, must open and answer as it did."""

import gzip
import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pandas as pd
import psycopg
import pytest
from alembic import command
from alembic.config import Config
from sqlalchemy import MetaData, NullPool, create_engine

from tests.support import stand_in
from warpsweep import InputError, Study
from warpsweep.dashboard.site import Site
from warpsweep.results.campaign import this_process
from warpsweep.sql import schema
from warpsweep.sql.database import Database
from warpsweep.sql.schema import REVISION
from warpsweep.steering.launch import create_tables

RELEASED = Path(__file__).with_name("released")


def test_the_present_schema_has_its_database():
    assert (RELEASED / f"{REVISION}.db.gz").exists()


def install(packed, location, folder, change=lambda old: None):
    """Give the back end the tables and rows of a released database, without upgrading them."""
    path = folder / "released.db" if "://" in location else Path(location)
    path.write_bytes(gzip.decompress(packed.read_bytes()))
    with closing(sqlite3.connect(path)) as old, old:
        change(old)
    if "://" not in location:
        return
    source = create_engine(f"sqlite:///{path}", poolclass=NullPool)
    target = create_engine(
        location.replace("postgresql", "postgresql+psycopg", 1), poolclass=NullPool
    )
    config, tables = Config(), MetaData()
    config.set_main_option("script_location", str(Path(schema.__file__).with_name("migrations")))
    with source.connect() as reading, target.begin() as writing:
        config.attributes["connection"] = writing
        command.upgrade(config, packed.name[:4])
        tables.reflect(reading, only=lambda name, _: name != "alembic_version")
        for table in tables.sorted_tables:
            for column in table.c:
                column.type.none_as_null = True
            if rows := reading.execute(table.select()).mappings().all():
                writing.execute(table.insert(), rows)
            if "id" in table.c:
                writing.exec_driver_sql(f"SELECT setval('{table.name}_id_seq', 1000000)")


def upgrade_server(location):
    if "://" in location:
        create_tables(location)


@pytest.mark.parametrize("packed", sorted(RELEASED.glob("*.db.gz")), ids=lambda path: path.name)
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_it_opens_whole_predicts_the_same_and_runs_nothing_again(db_location, tmp_path, packed):
    install(packed, db_location, tmp_path)
    upgrade_server(db_location)
    study, expected = Study(db_location), pd.read_csv(str(packed).replace(".db.gz", ".csv"))
    assert study.status("kept").ok == 36
    runs = study.query(
        "SELECT ccta, ips, power_w, total_power_w FROM results WHERE campaign = 'kept'"
    )
    assert len(runs.dropna()) == 36
    found = study.predict("kept", expected.iloc[:, :16], target="ips")
    for column in ("predicted", "low", "high"):
        assert found[column].tolist() == pytest.approx(expected[column].tolist(), rel=1e-6)
    before = study.query("SELECT * FROM attempts ORDER BY run")
    study.resume("kept", train=False)
    assert study.query("SELECT * FROM attempts ORDER BY run").equals(before)
    assert study.status("kept").ok == 36


def test_counters_are_the_same_once_they_are_packed(db_location, tmp_path):
    metrics = {f"counter {n}": 1.5 * n for n in range(100)}

    def add_counters(old):
        (key,) = old.execute("SELECT min(run_key) FROM run_result").fetchone()
        old.execute(
            "UPDATE run_result SET metrics = ? WHERE run_key = ?", [json.dumps(metrics), key]
        )
        old.execute("DELETE FROM kernel_launch")
        rows = [
            (key, 1, "first", '{"cycles":5.0}', "[7,null]", '{"a":0,"same":0,"b":1}'),
            (key, 2, "second", '{"cycles":6.0}', "[8,0.25]", None),
            (key, 3, "third", '{"cycles":7.0,"b":2.0}', None, None),
        ]
        old.executemany("INSERT INTO kernel_launch VALUES (?, ?, ?, ?, ?, ?)", rows)

    install(RELEASED / "0002.db.gz", db_location, tmp_path, add_counters)
    upgrade_server(db_location)
    study = Study(db_location)
    assert json.loads(study.query("SELECT metrics FROM results ORDER BY run").metrics[0]) == metrics
    found = study.query("SELECT kernel, cycles, a, same, b FROM kernels ORDER BY launch")
    assert found.astype(object).fillna("-").to_numpy().tolist() == [
        ["first", 5, 7, 7, "-"],
        ["second", 6, 8, 8, 0.25],
        ["third", 7, "-", "-", 2],
    ]


def test_a_read_only_file_of_an_earlier_release_is_read_and_left_as_it_is(tmp_path, monkeypatch):
    install(RELEASED / "0001.db.gz", path := str(tmp_path / "old.db"), tmp_path)
    before = Path(path).read_bytes()
    monkeypatch.setattr(
        "warpsweep.sql.sqlite.is_read_only", lambda _: True
    )  # root may write to any file
    assert Study(path).query("SELECT count(total_power_w) FROM results").iloc[0, 0] == 36
    assert Path(path).read_bytes() == before


def test_only_a_write_upgrades_a_file(tmp_path):
    install(RELEASED / "0002.db.gz", path := str(tmp_path / "old.db"), tmp_path)
    study, before = Study(path), Path(path).read_bytes()
    assert study.status("kept").ok == len(study.results("kept").dropna(subset="ips")) == 36
    study.export("kept", tmp_path / "copy.db")
    assert Path(path).read_bytes() == before
    study.rename("kept", "renamed")
    with closing(sqlite3.connect(path)) as new:
        query = "SELECT campaign, count(total_power_w), version_num FROM results, alembic_version"
        assert new.execute(query).fetchall() == [("renamed", 36, REVISION)]


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_file_is_converted_once_until_it_changes(tmp_path, monkeypatch):
    install(RELEASED / "0002.db.gz", path := str(tmp_path / "old.db"), tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    copies, study = tmp_path / "warpsweep/converted", Study(path)
    monkeypatch.setattr("warpsweep.sql.sqlite.SETTLED_S", 600)
    study.status("kept")
    assert not copies.exists()  # it was written just now
    monkeypatch.setattr("warpsweep.sql.sqlite.SETTLED_S", 0)
    first = study.query("SELECT * FROM results")
    (site := Site(path, "", allow_control=False)).open()
    with monkeypatch.context() as patch:
        patch.setattr(command, "upgrade", lambda *_: pytest.fail("converted again"))
        assert study.query("SELECT * FROM results").equals(first)
        study.dry_run(stand_in.campaign_file(tmp_path))
        assert study.query("SELECT campaign FROM campaigns").campaign.tolist() == ["kept"]
    assert [each.stat().st_mode & 0o077 for each in (copies, *copies.iterdir())] == [0, 0]
    with closing(sqlite3.connect(path)) as old:
        old.execute("PRAGMA journal_mode = WAL")
        for name in ("one", "two"):  # these stay in its log
            with old:
                old.execute("UPDATE campaign SET name = ?", [name])
            assert study.status(name).ok == 36
    assert study.status("two").ok == 36
    assert len(list(copies.iterdir())) == 1
    study.rename("two", "three")
    assert not list(copies.iterdir())
    with site.open() as database, database.read() as connection:
        assert connection.exec_driver_sql("SELECT name FROM campaign").scalar() == "three"


def test_a_reader_outlives_the_converted_copy(tmp_path, monkeypatch):
    install(RELEASED / "0002.db.gz", path := str(tmp_path / "old.db"), tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr("warpsweep.sql.sqlite.SETTLED_S", 0)
    Study(path).status("kept")
    with Database(path) as database:
        (copy,) = (tmp_path / "warpsweep/converted").iterdir()
        copy.unlink()
        database.engine.dispose()
        with database.read() as connection:
            assert connection.exec_driver_sql("SELECT name FROM campaign").scalar() == "kept"


def test_a_file_is_read_where_no_copy_can_be_kept(tmp_path, monkeypatch):
    install(RELEASED / "0002.db.gz", path := str(tmp_path / "old.db"), tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", path)
    monkeypatch.setattr("warpsweep.sql.sqlite.SETTLED_S", 0)
    assert Study(path).status("kept").ok == 36


def test_a_read_leaves_a_server_of_an_earlier_release_as_it_is(postgres, tmp_path):
    install(RELEASED / "0002.db.gz", url := postgres.new_database(), tmp_path)
    for read in (Study.status, Study.results):
        with pytest.raises(InputError, match="init --tables"):
            read(Study(url), "kept")
    with pytest.raises(InputError, match="init --tables"):
        Study(url).dry_run(stand_in.campaign_file(tmp_path))
    with psycopg.connect(url) as old:
        assert old.execute("TABLE alembic_version").fetchall() == [("0002",)]


def test_nothing_is_upgraded_under_a_driver_of_an_earlier_release(db_location, tmp_path):
    def take_lease(old):
        me = this_process()
        old.execute(
            "UPDATE campaign SET driver_token = ?, driver_host = ?, driver_pid = ?,"
            " driver_identity = ?",
            [me.token, me.host, me.pid, me.identity],
        )

    install(RELEASED / "0001.db.gz", db_location, tmp_path, take_lease)
    with pytest.raises(InputError, match="an earlier warpsweep is running kept"):
        create_tables(db_location)


def test_dram_counts_that_the_first_release_stored_as_0_are_emptied(tmp_path):
    path = tmp_path / "warpsweep.db"
    path.write_bytes(gzip.decompress((RELEASED / "0001.db.gz").read_bytes()))
    dead = {"dram_reads": 0.0, "dram_writes": 0.0, "dram_requests": 56.0}
    stored = [dead, dead | {"dram_reads": 56.0}, dead | {"dram_requests": 0.0}]
    with closing(sqlite3.connect(path)) as old, old:
        keys = [key for (key,) in old.execute("SELECT run_key FROM run_result LIMIT 3")]
        for key, metrics in zip(keys, map(json.dumps, stored), strict=True):
            old.execute("UPDATE run_result SET metrics = ? WHERE run_key = ?", [metrics, key])
            old.execute("INSERT INTO kernel_launch VALUES (?, 1, 'k', ?)", [key, metrics])
    for view in ("results", "kernels"):
        found = Study(path).query(f"SELECT run, metrics FROM {view}").set_index("run").metrics
        assert [json.loads(found[key]) for key in keys] == [{"dram_requests": 56}, *stored[1:]]
