"""The recorded GTX480 runs, and what the models are told about their space."""

from pathlib import Path

import numpy as np
import pandas as pd

from warpsweep.models import Derived, Domain, Scaling

RECORDING = Path(__file__).parents[1] / "orchestrator" / "recordings" / "gtx480"
CLOCKS = ("cfrq", "infrq", "L2frq", "dmfrq")
LIMITS = ("ccta", "cregs", "shm", "mwc")
CORES = 15


def successful_runs() -> dict[str, pd.DataFrame]:
    """Each benchmark's successful runs, in sampling order."""
    runs = pd.read_csv(RECORDING / "runs.csv")
    return {str(name): rows for name, rows in runs[runs.outcome == "ok"].groupby("benchmark")}


def declared_domain(benchmark: str, target: str) -> Domain:
    runs = pd.read_csv(RECORDING / "runs.csv")
    kernels = pd.read_csv(RECORDING / "kernels.csv").query("benchmark == @benchmark")
    grid, threads, registers, shared = kernels.iloc[:, 2:].to_numpy().T[:, :, None]
    threads, registers = 32 * np.ceil(threads / 32), 4 * np.ceil(registers / 4)

    def fitting(designs: pd.DataFrame) -> np.ndarray:
        ccta, cregs, shm, mwc = (designs[name].to_numpy() for name in LIMITS)
        blocks = np.minimum(
            ccta, np.minimum(32 * mwc / threads, 1024 * cregs / threads / registers)
        )
        return np.floor(np.minimum(blocks, 1024 * shm / np.maximum(shared, 1)))

    def resident(kernel: int) -> Derived:
        def compute(designs: pd.DataFrame) -> np.ndarray:
            return np.minimum(fitting(designs)[kernel], np.ceil(grid[kernel] / CORES))

        return Derived(f"blocks of {kernels.kernel.iloc[kernel]}", compute, LIMITS, LIMITS)

    return Domain(
        Domain.from_table(runs, runs.loc[:, "ccta":"dmrq"].columns).factors,
        tuple(resident(kernel) for kernel in range(len(kernels))),
        Scaling(CLOCKS, 1) if target == "ips" else None,
        lambda designs: fitting(designs).min(axis=0) > 0,
    )
