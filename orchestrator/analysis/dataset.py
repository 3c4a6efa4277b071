"""A benchmark's successful runs as a table."""

import pandas as pd
from sqlalchemy import Connection

from warpsweep.sql import results

ROLE, RUN, SAMPLER = "(role)", "(run)", "(sampler)"  # no parameter or metric can have these names


def successful_runs(connection: Connection, benchmark_id: int) -> pd.DataFrame:
    """One row a run, with its parameters and metrics, in the order of planning."""
    return pd.DataFrame(
        [
            {ROLE: run["role"], RUN: run["run_key"], SAMPLER: run["sampler"]}
            | run["metrics"]
            | run["parameters"]
            for run in results.finished(connection, benchmark_id)
        ]
    )
