"""A database of each released schema, with fitted models, must open and answer as it did."""

import csv
import gzip
import io
from pathlib import Path

import pytest

from warpsweep.sql.schema import REVISION

RELEASED = Path(__file__).with_name("released")


def test_the_present_schema_has_its_database():
    assert (RELEASED / f"{REVISION}.db.gz").exists()


@pytest.mark.parametrize("packed", sorted(RELEASED.glob("*.db.gz")), ids=lambda path: path.name)
def test_it_opens_whole_predicts_the_same_and_runs_nothing_again(cli, packed):
    (cli.folder / "warpsweep.db").write_bytes(gzip.decompress(packed.read_bytes()))
    with (RELEASED / packed.name.replace(".db.gz", ".csv")).open() as file:
        expected = list(csv.DictReader(file))
    assert cli.json("status", "kept")["ok"] == 36
    assert len(cli.rows("SELECT ccta, ips, power_w FROM results WHERE outcome = 'ok'")) == 36

    designs = [",".join(list(row)[:16]) for row in [expected[0], *(r.values() for r in expected)]]
    (cli.folder / "designs.csv").write_text("\n".join(designs))
    printed = cli("predict", "kept", "designs.csv", "--target", "ips").stdout
    for then, now in zip(expected, csv.DictReader(io.StringIO(printed)), strict=True):
        for column in ("predicted", "low", "high"):
            assert float(now[column]) == pytest.approx(float(then[column]), rel=1e-6)
    assert next(iter(cli.json("explain", "kept", "--target", "ips")["bfs"]["importance"])) in (
        "L1D",
        "cfrq",
    )
    assert "(0 replayed now)" in cli("resume", "kept", "--no-train").stdout
