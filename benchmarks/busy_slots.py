"""How busy adaptive sampling keeps many slots, beside a plan that is fixed in advance.

python benchmarks/busy_slots.py [--slots 64] [--seconds 30] [--waves 6]

The simulator is a script that sleeps and prints a formula of 15 parameters. Slots are timed
from the start of the first run to that of the last, after which they can only empty.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import pandas as pd
from sqlalchemy import select

from warpsweep.sql.database import Database
from warpsweep.sql.schema import attempt

NAMES = [f"p{number}" for number in range(15)]
SIMULATOR = """sleep {seconds}
echo "ips=$(( 1000 + 40 * $1 * $2 + 300 / $3 + 25 * $4 + $5 * $6 ))"
"""
CAMPAIGN = """
name = "busy"
simulator = {{ kind = "command", metrics = {{ ips = 'ips=(\\S+)' }} }}
space.parameters = {{ {parameters} }}
sampling = {{ method = "{method}", runs = {runs} }}
cluster.slots = {slots}
benchmarks = [{benchmarks}]
"""


def busy_share(method: str, slots: int, seconds: float, waves: int) -> tuple[float, float]:
    """Also the share of the runs that a model chose."""
    arguments = ", ".join(f'"{{{name}}}"' for name in NAMES)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (folder / "simulator.sh").write_text(SIMULATOR.format(seconds=seconds))
        (folder / "campaign.toml").write_text(
            CAMPAIGN.format(
                parameters=", ".join(f"{name} = [1, 2, 3, 4, 5]" for name in NAMES),
                method=method,
                runs=slots * waves // 2,
                slots=slots,
                benchmarks=", ".join(
                    f'{{ name = "{n}", command = ["sh", "simulator.sh", {arguments}, "{n}"] }}'
                    for n in "ab"
                ),
            )
        )
        command = [sys.executable, "-m", "warpsweep", "run", "campaign.toml", "--no-train"]
        subprocess.run([*command, "--db", "busy.db"], cwd=folder, check=True, stdout=sys.stderr)
        with Database(folder / "busy.db") as database, database.read() as connection:
            started = pd.read_sql(select(attempt.c.started_at), connection).started_at
            samplers = pd.read_sql("SELECT sampler FROM runs", connection).sampler
    # A run counts for its sleep alone, and not for the time that it takes to start or to store.
    starts = (started - started.min()).dt.total_seconds()
    busy = (starts.max() - starts).clip(upper=seconds).sum() / (slots * starts.max())
    return busy, (samplers == "adaptive").mean()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--slots", type=int, default=64)
    parser.add_argument("--seconds", type=float, default=30)
    parser.add_argument("--waves", type=int, default=6)
    arguments = parser.parse_args()
    for method in ("adaptive", "space-filling"):
        busy, chosen = busy_share(method, arguments.slots, arguments.seconds, arguments.waves)
        print(f"{method:14} {busy:.1%} busy; a model chose {chosen:.0%} of the runs", flush=True)


if __name__ == "__main__":
    main()
