"""Counters under the log's own names, through the database and the user's SQL."""

import json
import math
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import psycopg
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from warpsweep import InputError, Study
from warpsweep.sql import attempts, counters, kernels
from warpsweep.sql.database import Database
from warpsweep.sql.schema import run_result
from warpsweep.workers.adapters import reread

LOGS = Path(__file__).parents[1] / "workers/logs"
HITS = "L2_cache_stats_breakdown[GLOBAL_ACC_R][HIT]"

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.fixture
def study(db_location, tmp_path):
    (tmp_path / "logs").mkdir()
    for name in ("backprop-ok.log.gz", "backprop-ok-power.log.gz"):
        shutil.copy(LOGS / name, tmp_path / "logs")
    made = Study(db_location)
    made.import_runs(tmp_path / "logs", "old")
    return made


def test_any_counter_is_a_column_of_results_and_kernels(study):
    stored = reread("gpgpusim", LOGS / "backprop-ok.log.gz").metrics
    names = f'W0_Idle, "{HITS}", average_row_locality'
    expected = [stored[name] for name in ("W0_Idle", HITS, "average row locality")]
    assert study.query(f"SELECT {names} FROM results").iloc[0].tolist() == expected
    some = [name for name in stored if len(name) < 48][::37]  # at each place of a packed group
    found = study.query(f"""SELECT "{'", "'.join(some)}" FROM results""")
    assert found.iloc[0].tolist() == [stored[name] for name in some]
    own = study.query(
        "-- by launch\nWITH mine AS (SELECT launch, k.w0_idle AS idle, cycles FROM kernels k) "
        "SELECT sum(idle), sum(cycles), count(*) FROM mine"
    )
    assert own.iloc[0].tolist() == [stored["W0_Idle"], 14_605, 2]
    assert "w0_idle" not in map(str.lower, study.query("SELECT * FROM results").columns)
    assert study.results("old", columns=["W0_Idle", HITS]).iloc[0].tolist() == expected[:2]
    with pytest.raises(InputError, match='did you mean "W0_Scoreboard"'):
        study.query("SELECT w0_scorebord FROM results")
    listed = study.metrics("old").set_index("name")
    assert listed.loc["l2_misses", "log_name"] == "L2_total_cache_misses"
    assert listed.loc["Row_Buffer_Locality", "for_run"].endswith("weighted by n_req")


def test_any_client_reads_counters_from_the_views_json(study, db_location):
    stored = reread("gpgpusim", LOGS / "backprop-ok.log.gz").metrics
    rate = "CAST(metrics ->> 'l1d_miss_rate' AS DOUBLE PRECISION)"
    connect = psycopg.connect if "://" in db_location else sqlite3.connect
    with closing(connect(db_location)) as client:
        query = f"SELECT {rate}, CAST(metrics AS TEXT) FROM results"
        found, whole = client.execute(query).fetchone()
    assert found == stored["l1d_miss_rate"] > 0
    whole = json.loads(whole)
    assert {name: whole[name] for name in stored} == stored
    assert {type(value) for value in whole.values()} == {float}  # so that SQLite divides them


def test_query_gives_the_json_that_any_client_gets(study, db_location):
    connect = psycopg.connect if "://" in db_location else sqlite3.connect
    for view, order in {"results": "run", "kernels": "run, launch"}.items():
        query = f"SELECT CAST(metrics AS TEXT) AS whole, {{}} FROM {view} ORDER BY {order}"
        with closing(connect(db_location)) as client:
            expected = [json.loads(row[0]) for row in client.execute(query.format(1))]
        for beside in ("cycles", "W0_Idle"):
            found = list(map(json.loads, study.query(query.format(beside)).whole))
            assert found == expected
            assert {type(value) for value in found[0].values()} <= {
                *map(type, expected[0].values())
            }


def test_many_columns_hold_what_each_holds_alone(study):
    every = study.results("old", columns="all")
    for name in ("run", "cycles", "ipc", "W0_Idle", HITS, "average row locality"):
        assert every[name].tolist() == study.results("old", columns=name)[name].tolist()


def test_launches_that_are_read_again_keep_their_power(study, db_location):
    key = study.query("SELECT run FROM results").iloc[0, 0]
    with Database(db_location) as database, database.write() as connection:
        before = list(kernels.launches(connection, key))
        kernels.replace(connection, key, reread("gpgpusim", LOGS / "backprop-ok.log.gz").launches)
        assert list(kernels.launches(connection, key)) == before
    assert (before[0]["power_w"], before[1]["gpu_sim_cycle"]) == (21.0079, 5678)
    assert before[0]["power_rf_w"] > 0


@settings(max_examples=50)
@given(st.lists(st.none() | st.floats() | st.integers(-(2**53), 2**53), min_size=1))
def test_packing_loses_no_digit(values):
    found = counters.unpack([counters.pack(json.dumps(values))], range(len(values)))
    expected = [v if v is not None and math.isfinite(v) else None for v in values]
    assert [None if math.isnan(value) else value for value in found] == expected


def test_every_launch_is_kept_and_a_counter_that_it_lacks_is_empty(study, db_location):
    key = study.query("SELECT run FROM results").iloc[0, 0]
    launches = [{"name": f"k'{n % 3}", "cycles": n, "estimated": 1} for n in range(1, 201)]
    launches[0] |= {"layout": {"a": 0, "same": 0, "b": 1}, "counters": "[-1.5e-07,null]"}
    launches[99] |= {"counters": "[0,7]", "estimated": 0, "blocks": 12}
    launches[150] |= {"a": 3}
    metrics = {f"m{n}": n / 8 for n in range(100)} | {"m3": math.nan, "simulated_pct": 4.0}
    with Database(db_location) as database, database.write() as connection:
        connection.execute(run_result.delete())
        result = {"run_key": key, "source": "imported", "outcome": "ok", "metrics": metrics}
        attempts.store_results(connection, [result | {"launches": launches}])
        assert len(list(kernels.launches(connection, key, most=70))) == 70
    every = study.query("SELECT launch, kernel, cycles, estimated, a, same, b, blocks FROM kernels")
    assert every.launch.tolist() == every.cycles.tolist() == list(range(1, 201))
    assert every.dropna(subset="a").astype(object).fillna("-").to_numpy().tolist() == [
        [1, "k'1", 1, 1, -1.5e-07, -1.5e-07, "-", "-"],
        [100, "k'1", 100, 0, 0, 0, 7, 12],
        [151, "k'1", 151, 1, 3, "-", "-", "-"],
    ]
    first = json.loads(study.query("SELECT metrics FROM kernels WHERE launch = 1").iloc[0, 0])
    assert first == {"a": -1.5e-07, "same": -1.5e-07, "cycles": 1, "estimated": 1}
    run = study.query("SELECT m0, m3, m9, simulated_pct, metrics FROM results").iloc[0]
    assert run.astype(object).fillna("-").tolist()[:4] == [0, "-", 1.125, 4]
    del metrics["m3"]
    assert study.results("old", columns="m99,m7").iloc[0].tolist() == [12.375, 0.875]
    assert json.loads(run.metrics) == metrics


def test_a_whole_run_says_so_and_a_derived_metric_needs_no_storing(study):
    found = study.results("old", columns="simulated_pct,cycles_error_pct,replicate,edp").iloc[0]
    stored = study.query("SELECT power_w * time_s * time_s FROM results").iloc[0, 0]
    assert found.tolist() == pytest.approx([100, 0, 0, stored])
