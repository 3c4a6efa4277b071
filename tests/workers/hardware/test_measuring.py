import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from types import SimpleNamespace

import pytest

from tests.support.cli import wait_until
from warpsweep.workers.adapters import Bench
from warpsweep.workers.attempt import attempt
from warpsweep.workers.hardware.adapter import Setup, measure
from warpsweep.workers.job import Job, Outcome, Pattern

BRIEF = {"repeats": 1, "min_time_s": 0.6, "idle_time_s": 0.6, "settle_time_s": 0.05}
WORK = 'touch "$FAKE_GPU/busy"; sleep 0.02'
NCU = r"""
while [ "$1" != --log-file ]; do shift; done
cat > "$2" <<END
"ID","Kernel Name","gpu__time_duration.sum","dram__throughput.avg.pct_of_peak_sustained_elapsed"
"","","ns","%"
"0","long","3,000","80"
"1","short","1,000","40"
END
ls "$FAKE_GPU" > "$FAKE_GPU/../while-profiling"; shift 2; exec "$@"
"""


@pytest.fixture(autouse=True)
def allow_pauses(monkeypatch):
    """On a busy machine, the polling thread may miss half of so brief a span."""
    monkeypatch.setattr("warpsweep.workers.hardware.meters.LONGEST_SILENCE", 1)


def run(rig, shell=WORK, name="run", cancel=None, **settings):
    setup = Setup(**{"meter": "nvml", "gpu": 0, **BRIEF, **settings})
    job = Job("hardware", (rig.program(f"{name}.sh", shell),), settings=asdict(setup))
    log = rig.folder / f"{name}.log"
    return attempt(job, Bench(rig.folder / name, log, 60, cancel or threading.Event()))


def test_figures_are_the_medians_of_the_repeats(rig):
    watts = iter([33, 20, 20, 100, 300, 110])  # Idle power falls at first.
    recording = SimpleNamespace(
        mean_watts=lambda *_: next(watts), require_movement=lambda: None, clocks=lambda *_: {}
    )
    job = Job("hardware", ("/bin/echo", "t=2"), patterns={"time_s": Pattern(r"t=(\d)")})
    setup = Setup("nvml", min_time_s=1e-9, idle_time_s=1e-9, settle_time_s=1e-9)
    found = measure(
        job, Bench(rig.folder, rig.folder / "log", 60, threading.Event()), setup, recording
    )
    names = ("power_w", "dynamic_power_w", "energy_j", "dynamic_energy_j", "edp_js")
    assert [found[name] for name in names] == [110, 90, 220, 180, 440]


def test_a_short_program_is_looped_at_the_clocks_asked_and_profiled_apart(rig):
    clocks = {"clocks": {"core_mhz": 900}, "set_clocks": True}
    result = run(
        rig,
        WORK + '; [ "$CUDA_VISIBLE_DEVICES" = GPU-1234 ]',
        profiler=rig.program("ncu", NCU),
        **clocks,
    )
    assert (result.outcome, result.reason) == (Outcome.OK, "")
    expected = {"power_w": 90, "idle_power_w": 20, "reached_core_mhz": 900, "dram_util": 0.7}
    assert {name: result.metrics[name] for name in expected} == pytest.approx(expected, rel=0.15)
    assert result.metrics["loops"] > 1
    assert result.wall_s >= BRIEF["idle_time_s"] + BRIEF["min_time_s"]  # not one launch's
    assert [kernel["name"] for kernel in result.launches] == ["long", "short"]
    assert "locked-core" in (rig.folder / "while-profiling").read_text()
    assert not rig.locked()


def test_a_throttled_gpu_is_reported_at_its_real_clock(rig):
    (rig.gpu / "throttled-core").write_text("600")
    result = run(rig, clocks={"core_mhz": 1200}, set_clocks=True)
    assert result.reason == "it ran at core_mhz = 600, not 1200"


@pytest.mark.parametrize("has_counter", [True, False])
def test_a_frozen_sensor_gives_no_figure(rig, has_counter):
    (rig.gpu / "frozen").touch()
    if not has_counter:
        rig.refuse("GetTotalEnergyConsumption")
    result = run(rig)
    assert (result.outcome, result.metrics) == (Outcome.INCOMPLETE, {})
    assert "stale" in result.reason


def test_a_crash_gives_no_figure_and_restores_the_clocks(rig):
    result = run(rig, "exit 3", clocks={"core_mhz": 900}, set_clocks=True)
    assert (result.outcome, result.metrics, rig.locked()) == (Outcome.CRASHED, {}, {})


def test_a_stop_request_restores_the_clocks(rig):
    cancel, clocks = threading.Event(), {"clocks": {"core_mhz": 900}, "set_clocks": True}
    with ThreadPoolExecutor() as pool:
        running = pool.submit(run, rig, "sleep 60", cancel=cancel, **clocks)
        wait_until(rig.locked)
        cancel.set()
    assert (running.result().outcome, rig.locked()) == (Outcome.LOST, {})


def test_what_the_host_cannot_do_is_said_before_any_run(rig):
    assert "nearest is 900" in run(rig, clocks={"core_mhz": 950}, set_clocks=True).reason
    assert "is Stand-in GPU, not A100" in run(rig, device="A100").reason
    assert "planned on another" in run(rig, fingerprint="another").reason
    assert "not on PATH" in run(rig, profiler="/no/ncu").reason
    assert not (rig.gpu / "busy").exists()


def test_runs_on_one_device_never_overlap(rig):
    def one(name):
        return run(rig, f"{WORK}; echo {name} >> {rig.folder}/order", name)

    with ThreadPoolExecutor() as pool:
        assert [result.outcome for result in pool.map(one, "ab")] == [Outcome.OK] * 2
    order = (rig.folder / "order").read_text().replace("\n", "")
    assert order.count("ab") + order.count("ba") == 1


def test_a_misread_meter_shows_its_line(rig):
    meter = rig.program("meter.sh", "while :; do echo 0, 60.03; sleep 0.02; done")
    external = {"command": [meter], "pattern": None, "unit": "W", "wraps_at": None, "folder": "."}
    result = run(rig, meter="external", external=external, idle_time_s=0.3)
    assert result.outcome == Outcome.INCOMPLETE
    assert "'0, 60.03', was taken as 0 W" in result.reason
    assert "pattern" in result.reason


def test_a_refused_list_of_programs_is_not_taken_for_an_empty_one(rig):
    rig.refuse("GetComputeRunningProcesses", "NoPermission")
    assert "another may have shared it" in run(rig).reason
    rig.refuse("GetUtilizationRates")
    refused = run(rig, name="second")
    assert refused.host_fault
    assert "will not list the programs" in refused.reason
