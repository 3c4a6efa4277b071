"""Small imported campaigns, made without a subprocess."""

import itertools
import warnings
from pathlib import Path

import pandas as pd
from typer.testing import CliRunner

from warpsweep import Study
from warpsweep.cli import app

LOGS = Path(__file__).parents[1] / "workers" / "logs"


def bring(study: Study, source, campaign="old", **options):
    """Imports; the notes are in the result, so they need not be warnings as well."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)
        return study.import_runs(source, campaign, **options)


def printed(*words) -> str:
    """What a command prints. It runs in this process, which saves a second or two."""
    ended = CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)
    assert ended.exit_code == 0, ended.output
    return ended.stdout


def grid(boost=1.0) -> pd.DataFrame:
    """IPS is proportional to cfrq; four times the L1D doubles it in bfs alone."""
    levels = (["bfs", "gemm"], [8, 32], [500, 750, 1000], ["gto", "lrr"])
    runs = pd.DataFrame(
        itertools.product(*levels), columns=["benchmark", "L1D", "cfrq", "scheduler"]
    )
    gain = (runs.L1D / 8) ** (0.5 * (runs.benchmark == "bfs"))
    return runs.assign(ips=boost * 1e6 * runs.cfrq * gain, power_w=runs.cfrq / 10 + runs.L1D)
