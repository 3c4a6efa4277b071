"""Logs of an H100 (driver 580, Nsight Compute 2025.3), running an FMA loop and then a copy."""

import gzip
from pathlib import Path

import pytest

from warpsweep.workers.profilers import nsight, read_profile

LOGS = Path(__file__).with_name("h100")


def read(name):
    return read_profile(LOGS / f"{name}.gz")


def copy_kernel(name):
    return next(kernel for kernel in read(name).kernels if kernel.name.startswith("stream"))


@pytest.mark.parametrize("view", ["ncu-raw.csv", "ncu-details.csv", "ncu-summary.csv"])
def test_ncus_own_sets_agree_with_the_metrics_that_a_campaign_asks_for(view):
    own, other = copy_kernel("ncu-own.csv"), copy_kernel(view)
    assert own.figures.keys() == nsight.UTILISATIONS.keys()
    shared = {name: other.figures[name] for name in own.figures if name in other.figures}
    assert len(shared) >= 4
    assert shared == pytest.approx({name: own.figures[name] for name in shared}, rel=0.05)
    assert other.seconds / other.launches == pytest.approx(0.0126, rel=0.05)
    assert (other.figures["core_mhz"], other.figures["mem_mhz"]) == pytest.approx(
        (1990, 2619), 0.01
    )


def test_the_log_is_of_the_metrics_that_a_campaign_asks_for():
    log = gzip.decompress((LOGS / "ncu-own.csv.gz").read_bytes())
    assert [name for name in nsight.METRICS if f'"{name}"'.encode() not in log] == []


@pytest.mark.parametrize(("log", "watts"), [("smi.csv", 333.5), ("dmon.txt", 315)])
def test_nvidia_smi_gives_power_and_clocks(log, watts):
    found = [read(log).readings[name] for name in ("power_w", "core_mhz", "mem_mhz")]
    assert found == pytest.approx([watts, 1980, 2619], abs=0.1)
