from pathlib import Path

import pytest

from tests.support.in_process import Project, execute
from tests.support.traces import install, write_trace
from warpsweep.campaign.file import read_campaign
from warpsweep.common.errors import InputError
from warpsweep.driver import control, transfer
from warpsweep.driver.campaign import Campaign
from warpsweep.driver.preflight import prepare
from warpsweep.steering.check import check
from warpsweep.workers.process.monitor import Monitor, monitoring

KB = 1024
# Three kernels pass 36 KB round, which fit in an L2 of 12 x 8 KB and not in one of 12 x 1 KB.
LOOP = [
    ("abc"[: 1 + n % 3], 12, [12 * KB * (n % 3), 12 * KB * (n % 3) + 6 * KB], 12 * KB * (n % 3))
    for n in range(120)
]
WORKLOADS = {
    "loop": LOOP,
    "layers": [("gemv", 4, [0, 4 * KB * n], 0) for n in range(1, 99)] + [("gemv", 90, [0], 0)],
    "shrinking": [("lu", 30 - n // 5, [0], 64 * KB) for n in range(140)],
}
CAMPAIGN = """
name = "{name}"
[simulator]
kind = "accelsim"
root = "accel"
base = "OLD"
{simulator}
[space.parameters]
L2 = {l2}
[sampling]
{sampling}
[[benchmarks]]
name = "b"
trace = "trace"
{keys}
"""


@pytest.fixture
def write(tmp_path):
    install(tmp_path)

    def write(keys="", launches=None, **parts):
        if launches:
            write_trace(tmp_path / "trace", launches)
        usual = {"name": "c", "simulator": "", "l2": [8], "sampling": 'method = "grid"'}
        (tmp_path / "c.toml").write_text(CAMPAIGN.format(keys=keys, **usual | parts))
        return tmp_path / "c.toml"

    return write


def run(file):
    return execute(Campaign(read_campaign(file)).sample_job("b"), file.parent)


@pytest.mark.parametrize(
    ("workload", "l2"), [("loop", 8), ("loop", 1), ("layers", 8), ("shrinking", 8)]
)
def test_a_sample_stands_for_the_whole_program(write, workload, l2):
    how = {"l2": [l2], "simulator": "power = true"}
    whole = run(write(launches=WORKLOADS[workload], **how))
    sampled = run(write('launches = "sampled"', **how))
    figures, truth = sampled.metrics, whole.metrics
    assert figures["simulated_pct"] < 40
    error_pct = 100 * abs(figures["cycles"] / truth["cycles"] - 1)
    assert error_pct < min(figures["cycles_error_pct"], 1)
    assert figures["cycles_error_pct"] < 2  # It allows for write-backs, which the stand-in lacks.
    for name in ("instructions", "ips", "time_s", "l2_accesses", "my_count", "my_constant"):
        assert figures[name] == pytest.approx(truth[name], 0.01), name
    assert figures["l2_miss_rate"] == pytest.approx(truth["l2_miss_rate"], abs=0.02)
    energy = sum(launch["cycles"] * launch["power_w"] for launch in whole.launches)
    assert figures["power_w"] == pytest.approx(energy / truth["cycles"], 0.01)
    for name in ("name", "blocks", "trace_launch"):
        assert [each[name] for each in sampled.launches] == [each[name] for each in whole.launches]
    assert sum(each["cycles"] for each in sampled.launches) == pytest.approx(
        figures["cycles"], 1e-4
    )
    assert {each["estimated"] for each in sampled.launches} == {0, 1}


def test_a_trace_with_nothing_to_save_runs_whole(write):
    result = run(write('launches = "sampled"', LOOP[:3]))
    assert (result.outcome, result.metrics["kernels"]) == ("ok", 3)
    assert not result.metrics.get("cycles_error_pct")
    assert "a sample would save little" in result.reason


def test_ranges_and_skipped_kernels_are_left_out_and_said_to_be(write):
    result = run(write('launches = "2-4, 11-"\nskip_kernels = ["a?c"]', LOOP[:12]))
    assert [each["trace_launch"] for each in result.launches] == [2, 4, 11]
    assert (result.metrics["skipped_launches"], result.metrics["skipped_pct"]) == (9, 75)
    assert "(those outside 2-4, 11-12, and those of abc), with 75% of the" in result.reason


def test_each_way_to_run_has_a_name_of_its_own(write):
    ways = ["", 'launches = "sampled"', 'launches = "split"', 'launches = "1-2"']
    ways += ['launches = "sampled"\nerror_pct = 3', 'skip_kernels = ["abc"]', 'launches = "1-3"']
    keys = [Campaign(read_campaign(write(way, LOOP[:3]))).key("b", {"L2": 8}) for way in ways]
    assert [keys.index(key) for key in keys] == [0, 1, 2, 3, 4, 3, 0]


def test_short_runs_of_a_trace_are_samples(write):
    campaign = Campaign(read_campaign(write(launches=LOOP, sampling="runs = 6\nshort = true")))
    assert any("five whole runs" in note for note in campaign.simulator.notes)
    job = campaign.job("b", {"L2": 8}, {"own": campaign.variants.shortening["b"]})
    assert execute(job, Path(campaign.spec.folder)).metrics["simulated_pct"] < 20


def test_streams_that_overlap_run_whole(write):
    streams = [(*launch, n % 2) for n, launch in enumerate(LOOP)]
    options = 'options = { "-gpgpu_concurrent_kernel_sm" = 1 }'
    file = write('launches = "sampled"', streams, simulator=options)
    assert "streams then overlap" in " ".join(Campaign(read_campaign(file)).simulator.notes)
    assert len(run(file).launches) == 120
    assert "simulated_pct" not in run(file).metrics


@pytest.mark.parametrize(
    ("keys", "files", "words"),
    [
        ('launches = "2-9"', {}, "2-9 is not within 1-3"),
        ('launches = "some"', {}, "'some' is not understood"),
        ('skip_kernels = ["a"]', {}, "leaves no launch"),
        ("", {"kernelslist.g": "kernel-1.traceg\nkernel-9.traceg"}, 'is missing.*"1-1"'),
        ("", {"kernel-3.traceg": ""}, "kernel-3.traceg, which is empty"),
        ("", {"kernelslist.g": "kernel-1.trace\n"}, "post-traces-processing"),
        ('launches = "split"\noptions = { "-gpgpu_max_insn" = 9 }', {}, "cannot have a cap"),
    ],
)
def test_mistakes_are_refused_before_any_run(write, keys, files, words):
    file = write(keys, LOOP[:3])
    for name, text in files.items():
        (file.parent / "trace" / name).write_text(text)
    with pytest.raises(InputError, match=words):
        Campaign(read_campaign(file))


def test_a_trace_that_changes_after_planning_is_not_run(write):
    file = write(launches=LOOP[:3])
    job = Campaign(read_campaign(file)).sample_job("b")
    (file.parent / "trace/kernel-2.traceg").unlink()
    assert execute(job, file.parent).host_fault


def test_check_names_a_late_kernel_that_stops_the_simulator(write, tmp_path, monkeypatch):
    monkeypatch.setenv("WARPSWEEP_STATE", str(tmp_path / "state"))
    launches = [*LOOP[:39], ("_Z5fatalPf", 12, [0, 0], 0), ("last", 1, [0], 0)]
    [trial] = check(str(tmp_path / "db"), write(launches=launches)).trials
    assert not trial.passed
    assert "(in launch 40 of the trace)" in trial.verdict
    assert "with 2.5% of the instructions" in trial.verdict
    [trial] = check(str(tmp_path / "db"), write(trial.verdict.rpartition("benchmark ")[2])).trials
    assert trial.passed
    assert all(way in trial.verdict for way in ("4 groups", "whole", '"sampled"', '"split"'))


def test_a_config_with_five_integer_latencies_is_given_the_sixth(write):
    options = 'options = { "-ptx_opcode_latency_int" = "4,4,4,4,21" }'
    result = run(write(launches=LOOP[:1], simulator=options))
    assert result.outcome == "ok"
    assert "-ptx_opcode_latency_int 4,4,4,4,21,32 " in Path(result.log_path).read_text()


def test_a_run_says_at_which_launch_it_is(write):
    with monitoring(monitor := Monitor()):
        run(write(launches=[*LOOP[:2], ("fatal", 12, [0, 0], 0), LOOP[0]]))
    progress = monitor.progress()
    assert (progress.launch, progress.launches, progress.fraction_done) == (3, 4, 0.5)


def test_a_split_run_repeats_only_the_pieces_that_were_lost_or_failed(write, tmp_path, db_location):
    def rows(sql):
        with project.database.read() as connection:
            return [tuple(row) for row in connection.exec_driver_sql(sql)]

    whole, project = run(write(launches=LOOP)).metrics, Project(tmp_path, db_location)
    (fault := tmp_path / "kernel-119.traceg").touch()
    file = write('launches = "split"\npieces = 3', simulator=f'env = {{ FAULTS = "{tmp_path}" }}')
    campaign = prepare(read_campaign(file), project.database)
    project.drive(campaign, killed_after=1)
    assert not rows("select * from results")
    project.drive(campaign)
    [(outcome, reason)] = rows("select outcome, reason from results")
    assert (outcome, reason[:13]) == ("crashed", "piece 3 of 3:")
    fault.unlink()
    control.retry(project.database, "c", outcome=["crashed"])
    project.drive(campaign)
    [row] = rows("select cycles, instructions, simulated_pct from results")
    assert row[:2] == (pytest.approx(whole["cycles"], 0.005), whole["instructions"])
    assert 100 < row[2] < 115
    assert rows("select count(*), sum(cycles), max(trace_launch) from kernels") == [
        (120, row[0], 120)
    ]
    assert rows("select count(*) from attempt where outcome = 'ok'") == [(3,)]
    assert rows("select count(*) from run_result") == [(1,)]


def test_finished_pieces_are_exported_and_deleted_with_their_campaign(write, tmp_path, db_location):
    def count(database, table):
        with database.read() as connection:
            return connection.exec_driver_sql(f"select count(*) from {table}").scalar()

    def start(name):
        keys, faults = 'launches = "split"\npieces = 3', f'env = {{ FAULTS = "{tmp_path}" }}'
        return read_campaign(write(keys, simulator=faults, name=name))

    write(launches=LOOP[:9])
    (fault := tmp_path / "kernel-9.traceg").touch()
    project = Project(tmp_path, db_location)
    project.drive(prepare(start("c"), project.database))
    assert count(project.database, "run_result") == 3  # two pieces, and the run's failure
    transfer.export(project.database, "c", tmp_path / "copy.db")
    project.plan(prepare(start("twin"), project.database))
    control.delete(project.database, "c")
    assert count(project.database, "run_result") == 3
    control.delete(project.database, "twin")
    for table in ("run_result", "kernel_block", "attempt"):
        assert not count(project.database, table)
    fault.unlink()
    (tmp_path / "other").mkdir()
    other = Project(tmp_path / "other", tmp_path / "copy.db")
    control.retry(other.database, "c", outcome=["crashed"])
    other.drive(prepare(start("c"), other.database))
    assert other.started.total() == 1
    assert (count(other.database, "kernels"), count(other.database, "run_result")) == (9, 1)


@pytest.mark.accelsim
def test_the_real_simulator_agrees_with_its_sample(tmp_path):
    small = {"-gpgpu_n_clusters": 4, "-gpgpu_n_mem": 8, "-gpgpu_kernel_launch_latency": 0}
    listing, figures = write_trace(tmp_path, LOOP), {}
    for way in ("all", "sampled"):
        simulator = {"kind": "accelsim", "base": "SM7_QV100", "power": False, "options": small}
        benchmarks = [{"name": "b", "trace": str(listing), "launches": way}]
        file = {"name": way, "simulator": simulator, "configs": {"a": {}}, "benchmarks": benchmarks}
        figures[way] = execute(Campaign(read_campaign(file)).sample_job("b"), tmp_path).metrics
    assert figures["sampled"]["simulated_pct"] < 60
    assert figures["sampled"]["cycles"] == pytest.approx(figures["all"]["cycles"], 0.02)
    assert figures["sampled"]["instructions"] == figures["all"]["instructions"]
