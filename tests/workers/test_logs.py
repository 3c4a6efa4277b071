import csv
import gzip
import json
import tracemalloc
from pathlib import Path

import pytest

from tests.support.studies import printed
from warpsweep.workers import text
from warpsweep.workers.gpgpusim.log import DYNAMIC_SHARED_TEXT, read_log
from warpsweep.workers.gpgpusim.verdict import add_power, judge, read_power

LOGS = Path(__file__).with_name("logs")
GOOD = gzip.decompress((LOGS / "backprop-ok.log.gz").read_bytes()).decode()


def verdict(tmp_path, data, failed_exit=None):
    (tmp_path / "log").write_bytes(data.encode() if isinstance(data, str) else data)
    return judge(read_log(tmp_path / "log"), failed_exit)


def test_a_good_log_gives_totals_kernels_needs_and_power():
    result = judge(read_log(LOGS / "backprop-ok.log.gz"))
    add_power(result, read_power(LOGS / "backprop-ok-power.log.gz"))
    assert result.metrics["ips"] == pytest.approx(1_060_192 / 14_605 * 1e9)
    assert result.metrics["power_w"] == 24.3384
    assert [launch["cycles"] for launch in result.launches] == [8927, 14_605 - 8927]
    assert result.launches[0]["power_w"] == 21.0079
    assert [(k["registers_per_thread"], k["shared_bytes"]) for k in result.needs] == [
        (19, 1088),
        (23, 0),
    ]
    assert {"occupancy_pct", "l1d_miss_rate", "dram_reads", "power_rf_w"} <= result.metrics.keys()


@pytest.mark.parametrize(
    ("name", "outcome"),
    [
        ("deadlock", "deadlock"),
        ("max-cycles", "limit"),
        ("too-many-registers", "infeasible"),
        ("too-many-registers-buffered", "incomplete"),
        ("hash-assertion", "bad_config"),
        ("unknown-option", "bad_config"),
        ("real-cuda-runtime", "no_simulation"),
        ("unversioned-link", "no_simulation"),
    ],
)
def test_each_way_to_fail_is_told_apart(name, outcome):
    assert judge(read_log(LOGS / f"{name}.log.gz")).outcome == outcome


def test_a_log_cut_anywhere_is_never_ok(tmp_path):
    for length in range(0, GOOD.index("exit detected"), 1777):
        result = verdict(tmp_path, GOOD[:length])
        assert (result.outcome != "ok", result.metrics) == (True, {}), length


def test_a_benchmark_that_fails_after_its_last_kernel_is_not_ok(tmp_path):
    assert verdict(tmp_path, GOOD, "exit status 1").outcome == "crashed"


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_log_saved_on_windows_reads_the_same(tmp_path, encoding):
    saved = (GOOD + "caf\xe9\n").replace("\n", "\r\n").encode(encoding)
    assert verdict(tmp_path, saved) == verdict(tmp_path, GOOD)


def test_where_a_chunk_ends_changes_nothing(tmp_path, monkeypatch):
    whole = verdict(tmp_path, GOOD)
    monkeypatch.setattr(text, "CHUNK_CHARS", 3001)
    assert verdict(tmp_path, GOOD) == whole


def test_our_own_line_within_a_block_is_no_counter(tmp_path):
    mixed = GOOD.replace("\nL1T_cache:", f"\n{DYNAMIC_SHARED_TEXT}0\nL1T_cache:")
    assert verdict(tmp_path, mixed) == verdict(tmp_path, GOOD)


def test_a_log_is_not_held_in_memory(tmp_path):
    (tmp_path / "log").write_text(GOOD + "x" * 40_000_000)
    tracemalloc.start()
    read_log(tmp_path / "log")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20_000_000


def test_parse_exits_0_whatever_the_outcome_and_2_with_no_file(cli):
    found = cli.json("parse", LOGS / "deadlock.log.gz")
    assert (found["outcome"], found["ips"], found["power_w"]) == ("deadlock", None, None)
    assert "missing.log" in cli("parse", "missing.log", code=2).stderr


def test_every_expected_answer_of_the_public_logs_is_met(shared_data):
    folder = shared_data / "logs"
    with (folder / "expected.csv").open() as file:
        rows = list(csv.DictReader(file))
    for row in rows:
        log, report = row.pop("log"), row.pop("power_report")
        if report:
            watts = read_power(folder / report).average_w
            assert watts == (float(row["power_w"]) if row["power_w"] else None), report
        if log:
            power = ["--power", folder / report] if report else []
            found = json.loads(printed("parse", folder / log, *power, "--json"))
            outcome = row.pop("outcome")
            is_right = (
                found["outcome"] != "ok" if outcome == "not ok" else found["outcome"] == outcome
            )
            assert is_right, log
            assert {n: found[n] for n in row if row[n]} == {n: float(row[n]) for n in row if row[n]}
