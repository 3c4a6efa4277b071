"""Writes a database of a lab's size: the campaign `lab`, with a real log's counters in every run.

Each counter varies at random about the log's value, for each run and each launch. The script
uses the warpsweep of the Python that runs it, so an earlier release's gives that one's schema.
"""

import argparse
import json
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from sqlalchemy import Connection, bindparam, delete, select

from warpsweep import Study
from warpsweep.campaign.space.presets import PRESETS
from warpsweep.sql import attempts
from warpsweep.sql.database import Database
from warpsweep.sql.schema import metadata, run_result
from warpsweep.workers.adapters import reread

LOG = Path(__file__).parents[1] / "tests/workers/logs/backprop-ok.log.gz"
SPREAD = 0.3  # of a counter's logarithm
# Drawing launches takes most of the time, so after so many runs they repeat.
DISTINCT_RUNS = 100

random = np.random.default_rng(0)


def varied(values: list[float]) -> list[float]:
    """Counts stay whole, and ratios keep the four decimals that the simulator prints."""
    factors = random.lognormal(0, SPREAD, len(values)).tolist()
    return [
        v and (round(v * factor) if v == int(v) else round(v * factor, 4))
        for v, factor in zip(values, factors, strict=True)
    ]


def varied_figures(figures: dict) -> dict:
    names = [name for name, value in figures.items() if isinstance(value, int | float)]
    values = map(float, varied([figures[name] for name in names]))
    return figures | dict(zip(names, values, strict=True))


def launches_like(real: list[dict], count: int) -> list[dict]:
    return [
        varied_figures(launch) | {"counters": json.dumps(varied(json.loads(launch["counters"])))}
        for launch in (real[number % len(real)] for number in range(count))
    ]


def designs(runs: int, benchmarks: int) -> pd.DataFrame:
    table = pd.DataFrame({name: random.choice(v, runs) for name, v in PRESETS["qig"].items()})
    program = np.arange(runs) % benchmarks
    speed = table.cfrq * table.L1D ** (0.05 * (1 + program % 5)) * np.log2(1 + table.ccta)
    return table.assign(
        benchmark=[f"program{number}" for number in program],
        instructions=1e8 * (1 + program),
        ips=(1e8 * speed * random.lognormal(0, 0.02, runs)).round(),
        power_w=(15 + speed / 40 * random.lognormal(0, 0.02, runs)).round(4),
    )


def repeat_launches(connection: Connection, keys: list[str]) -> None:
    """Give each later run the rows that storing one of the first runs' launches made."""
    (table,) = (each for name, each in metadata.tables.items() if name.startswith("kernel_"))
    columns = [bindparam("new", type_=c.type) if c.name == "run_key" else c for c in table.c]
    source = select(*columns).where(table.c.run_key == bindparam("first"))
    pairs = [{"new": key, "first": keys[n % DISTINCT_RUNS]} for n, key in enumerate(keys)]
    if later := pairs[DISTINCT_RUNS:]:
        connection.execute(table.insert().from_select(list(table.c), source), later)


def write(location: str, runs: int, launches: int = 50, benchmarks: int = 10) -> None:
    real = reread("gpgpusim", LOG)
    pool = [launches_like(real.launches, launches) for _ in range(DISTINCT_RUNS)]
    with warnings.catch_warnings(action="ignore"):
        table = designs(runs, benchmarks)
        Study(location).import_runs(table, "lab", targets=["ips", "power_w"], space="qig")
    with Database(location) as database, database.write() as connection:
        kept = run_result.c["run_key", "source", "outcome", "metrics", "finished_at"]
        rows = connection.execute(select(*kept)).mappings().all()
        connection.execute(delete(run_result))
        for start in range(0, len(rows), DISTINCT_RUNS):
            results = [
                {**row, "metrics": varied_figures(real.metrics) | row["metrics"]}
                | ({} if start else {"launches": own})
                for row, own in zip(rows[start : start + DISTINCT_RUNS], pool, strict=False)
            ]
            attempts.store_results(connection, results)
        repeat_launches(connection, [row["run_key"] for row in rows])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("location", help="a new file, or the URL of an empty database")
    parser.add_argument("runs", type=int)
    parser.add_argument("--launches", type=int, default=50, help="of each run")
    parser.add_argument("--benchmarks", type=int, default=10)
    write(**vars(parser.parse_args()))
