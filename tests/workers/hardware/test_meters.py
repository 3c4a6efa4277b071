import importlib.util
import re
import sys
from contextlib import closing
from pathlib import Path

import pytest

from warpsweep.workers.hardware.meters import (
    ExternalMeter,
    MeterError,
    NvmlMeter,
    RaplMeter,
    Readings,
    reading,
)
from warpsweep.workers.hardware.nvml import Gpu
from warpsweep.workers.job import HostError


def fed(readings, value_at, seconds=4):
    for tick in range(seconds * 50 + 1):
        readings.add(tick / 50, value_at(tick / 50))
    return readings


def test_a_counter_may_wrap_several_times():
    readings = fed(Readings(True, wraps_at=100), lambda t: (90 + 80 * t) % 100)
    assert readings.mean_watts(0, 4) == pytest.approx(80)


@pytest.mark.parametrize("wraps_at", [None, 1e6])
def test_a_counter_that_is_reset_is_not_taken_for_a_wrap(wraps_at):
    with pytest.raises(MeterError, match="fell"):
        fed(Readings(True, wraps_at), lambda t: 80 * t % 100)


def test_a_slowly_refreshed_counter_is_not_biased():
    readings = fed(Readings(True), lambda t: 80 * (round(t * 50) // 25) / 2)
    assert readings.mean_watts(0.1, 1.9) == pytest.approx(80)


@pytest.mark.parametrize("stops_at", [0, 1])
def test_a_counter_that_stops_is_stale(stops_at):
    with pytest.raises(MeterError, match="stale"):
        fed(Readings(True), lambda t: 80 * min(t, stops_at)).mean_watts(0, 4)


def test_samples_are_weighted_by_time_and_old_ones_never_count():
    readings = Readings(False, samples=[(-1, 999), (0.5, 10), (0.6, 10), (0.7, 10), (1.3, 30)])
    assert readings.mean_watts(0, 2) == pytest.approx(20)
    with pytest.raises(MeterError, match="stale"):
        readings.mean_watts(1.5, 3)


def test_rapl_adds_packages_and_dram_once_each_across_a_wrap(rig):
    names = {"rapl:0": "package-0", "rapl:0:0": "core", "rapl:0:1": "dram", "rapl:1": "psys"}
    zones = [
        rig.files(f"class/powercap/intel-{zone}", name=name, max_energy_range_uj=10**8, energy_uj=0)
        for zone, name in (names | {"rapl-mmio:0": "package-0"}).items()
    ]
    meter = RaplMeter()
    for joules in (60, 95, 5):
        for zone in zones:
            (zone / "energy_uj").write_text(str(joules * 10**6))
        meter.poll()
    assert [channel.samples[-1][1] for channel in meter.channels] == [105, 105]


def test_missing_or_forbidden_rapl_is_explained(rig, monkeypatch):
    with pytest.raises(HostError, match="no RAPL zone"):
        RaplMeter()
    rig.files("class/powercap/intel-rapl:0", name="package-0", max_energy_range_uj=9, energy_uj=1)
    read = Path.read_text

    def as_a_user(path):
        if path.name == "energy_uj":
            raise PermissionError
        return read(path)

    monkeypatch.setattr(Path, "read_text", as_a_user)
    with pytest.raises(HostError, match="only root may read"):
        RaplMeter()


def test_nvml_prefers_the_energy_counter(rig):
    assert NvmlMeter(Gpu(0)).channels[0].is_energy
    rig.refuse("GetTotalEnergyConsumption")
    meter = NvmlMeter(Gpu(0))
    meter.poll()
    assert meter.channels[0].samples[0][1] == 20
    rig.refuse("GetPowerUsage")
    with pytest.raises(HostError, match="no power sensor"):
        NvmlMeter(Gpu(0))


def test_a_missing_gpu_is_explained(rig):
    with pytest.raises(HostError, match="no GPU 3: this host has 1"):
        Gpu(3)
    rig.refuse("Init", "DriverNotLoaded")
    with pytest.raises(HostError, match="driver is not loaded"):
        Gpu(0)


def test_the_stand_in_has_only_what_the_real_module_has():
    real = pytest.importorskip("pynvml")
    path = Path(__file__).parents[2] / "support/fake_nvml/pynvml.py"
    spec = importlib.util.spec_from_file_location("stand_in", path)
    spec.loader.exec_module(stand_in := importlib.util.module_from_spec(spec))
    errors = ["NotSupported", "FunctionNotFound", "NoPermission", "DriverNotLoaded"]
    assert {*stand_in.CALLS, *(f"NVMLError_{name}" for name in errors)} <= set(dir(real))
    for name in ("NVML_CLOCK_GRAPHICS", "NVML_CLOCK_MEM"):
        assert getattr(real, name) == getattr(stand_in, name)


@pytest.mark.parametrize(
    "code",
    [
        "import time\nwhile True: print('12:30:01 ch1 41500 mW'); time.sleep(0.05)",  # no flush
        "print('41500', end='')",
    ],
)
def test_an_external_meter_streams_or_is_called_again(code, tmp_path):
    command = [sys.executable, "-IS", "-c", code]
    with closing(ExternalMeter(command, None, "mW", None, str(tmp_path))) as meter:
        while len(meter.channels[0].samples) < 3:
            meter.poll()
    assert {watts for _, watts in meter.channels[0].samples} == {41.5}


@pytest.mark.parametrize(
    ("shell", "complaint"),
    [("echo no device; exit 3", "status 3: no device"), ("echo hello", "nothing that matches")],
)
def test_an_external_meter_with_no_reading_is_explained(shell, complaint, tmp_path):
    with pytest.raises(HostError, match=re.escape(complaint)):
        ExternalMeter(["sh", "-c", shell], None, "W", None, str(tmp_path))


@pytest.mark.parametrize(
    ("line", "watts"),
    [
        ("0, 60.03 W", 60.03),
        ("0,60.03 W", 60.03),
        ("230.1 V 0.26 A 60W 1.5 kWh", 60),
        ("Pwr:60W / 300W", 60),
        ("2026-01-31 12:30:01 gpu-0 60", 60),
        ("60000 mW", None),
        ("60,5 W", None),
    ],
)
def test_with_no_pattern_the_unit_marks_the_reading(line, watts):
    assert reading(line, None, "W") == watts
