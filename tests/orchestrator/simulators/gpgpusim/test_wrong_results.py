"""Where the simulator would give a wrong figure with no word, on a stand-in for it."""

import gzip
import re
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from tests.support import stand_in
from tests.support.in_process import Project, execute
from warpsweep.analysis.training import train
from warpsweep.analysis.training_runs import training_runs
from warpsweep.campaign.file import read_campaign
from warpsweep.common.errors import InputError
from warpsweep.driver.campaign import Campaign
from warpsweep.simulators.gpgpusim import simulator
from warpsweep.sql import campaigns
from warpsweep.workers.gpgpusim import preload
from warpsweep.workers.gpgpusim.log import CAP_TEXT, DYNAMIC_SHARED_TEXT, read_log
from warpsweep.workers.gpgpusim.verdict import judge
from warpsweep.workers.job import HostError

INDEXING = "-gpgpu_memory_partition_indexing"
LOG = Path(__file__).parents[3] / "workers/logs/backprop-ok.log.gz"
# It runs two of the four blocks of one kernel if it has that cap, as Accel-Sim does, with no word.
ACCELSIM = f"""#!{sys.executable} -IS
import os
config = open("gpgpusim.config").read()
print("*** GPGPU-Sim Simulator Version 4.2.0 ***\\n" + config.replace("\\n", " # as read\\n"))
print("GPGPU-Sim uArch: clock freqs: 1000000000.0:1:1:1")
print("-kernel name = k\\n-grid dim = (4,1,1)\\n-block dim = (32,1,1)\\n-shmem = 0\\n-nregs = 8")
print("launching kernel name: k uid: 1")
if "-gpgpu_max_cycle" in config:  # The release branch reports only kernels that have ended.
    print("GPGPU-Sim: ** break due to reaching the maximum cycles (or instructions) **")
else:
    library = open(os.environ["LD_LIBRARY_PATH"].split(":")[0] + "/libcudart.so").read()
    print(f"kernel_name = k\\ngpu_tot_sim_cycle = {{len(library)}}\\ngpu_tot_sim_insn = 9")
    print("ctas_completed", 2 if "completed_cta" in config else 4)
    print("gpgpu_simulation_rate = 1 (cycle/sec)")
print("GPGPU-Sim: *** exit detected ***")
"""
TRACED = """
name = "t"
sampling.runs = 2
benchmarks = [{{ name = "k", trace = "kernelslist.g" }}]
space = {{ {space} }}
[simulator]
kind = "accelsim"
root = "accel"
base = "OLD"
trace_config = "trace.config"
{more}
"""
# What the public configurations of these GPUs have that older ones lack.
MODERN = {
    "A100": {"n_clusters": 108, "n_mem": 40, "n_sub_partition_per_mchannel": 4},
    "H100": {"n_clusters": 132, "n_mem": 40, "n_chiplet_partition": 2, "simple_dram_model": 1}
    | {"memory_partition_indexing": 6, "cache:dl2": "S:256:128:20,L:B:m:L:X,A:384:4,32:0,32"},
    "a fork": {"n_mem": 80, "memory_partition_indexing": 2, "clock_domains": "9e2:9e2:9e2:9e2:5e2"}
    | {"cache:dl2": "S:128:128:40,L:B:m:L:P,A:192:4,32:0,32"},
}


@pytest.fixture
def traced(tmp_path, monkeypatch):
    monkeypatch.delenv("GPGPUSIM_ROOT", raising=False)
    stand_in.install(tmp_path, "accel/gpgpu-sim")
    program = tmp_path / "accel/bin/release/accel-sim.out"
    program.parent.mkdir(parents=True)
    program.write_text(ACCELSIM)
    program.chmod(0o755)
    (tmp_path / "trace.config").write_text("")
    (tmp_path / "kernel-1.traceg").write_text("-kernel name = k\n")

    def build(space="parameters.ccta = [2, 4]", more="", launches=1, planned=None):
        (tmp_path / "kernelslist.g").write_text("kernel-1.traceg\n" * launches)
        (tmp_path / "t.toml").write_text(TRACED.format(space=space, more=more))
        return Campaign(read_campaign(tmp_path / "t.toml"), planned=planned)

    return build


@pytest.fixture
def plan(tmp_path):
    def build(parameters, base_options=(), **parts):
        file = stand_in.campaign_file(tmp_path, space=f"[space.parameters]\n{parameters}", **parts)
        lines = "".join(f"-gpgpu_{option} {text}\n" for option, text in dict(base_options).items())
        (tmp_path / "sim/configs/tested-cfgs/OLD/gpgpusim.config").write_text(
            stand_in.OLD_BASE + lines
        )
        return Campaign(read_campaign(file))

    return build


def options(campaign, **design):
    text = campaign.job("k", campaign.baseline | design).files["gpgpusim.config"]
    return dict(line.split(maxsplit=1) for line in text.splitlines())


def test_a_run_that_ends_early_with_no_word_is_not_ok(traced, tmp_path):
    def outcome(**parts):
        return execute(traced(**parts).sample_job("k"), tmp_path).outcome

    assert outcome() == "ok"
    assert outcome(more="options.-gpgpu_max_completed_cta = 2") == "limit"
    assert outcome(launches=2) == "incomplete"


def test_a_cap_with_no_statistics_will_do_only_for_a_trial(traced, tmp_path):
    campaign = traced(more="options.-gpgpu_max_cycle = 9")
    job = campaign.sample_job("k")
    assert execute(job, tmp_path).outcome == "incomplete"
    assert execute(campaign.simulator.shortened(job), tmp_path).outcome == "limit"


def test_the_gpgpusim_that_is_named_is_the_one_that_runs(traced, tmp_path, monkeypatch):
    stand_in.install(tmp_path, "mine")
    monkeypatch.setenv("GPGPUSIM_ROOT", str(tmp_path / "mine"))
    jobs = (traced(more=more).sample_job("k") for more in ("", 'gpgpusim = "mine"'))
    cycles = [execute(job, tmp_path).metrics["cycles"] for job in jobs]
    assert cycles == [len("accel/gpgpu-sim"), len("mine")]


def test_what_a_trace_never_reaches_is_refused_unless_it_was_planned(traced, plan):
    assert not {"L1tex", "L1con"} & traced('preset = "qig"').space.parameters.keys()
    for parameter in ("L1tex = [3, 6]", 'x = { option = "-ptx_opcode_latency_sfu", values = [8] }'):
        with pytest.raises(InputError, match="would have no effect"):
            traced(f"parameters.{parameter}")
    with pytest.raises(InputError, match="L1con would have no effect"):
        traced(more="[configs.small]\nL1con = 2")
    planned = plan("L1tex = [3, 6]").facts
    assert "L1tex" in traced('preset = "qig"', planned=planned).space.parameters


def test_only_programs_are_told_of_a_warm_l2(traced, plan):
    warm = "options.-gpgpu_perf_sim_memcpy = 1"
    assert "start in the L2" in " ".join(plan("dmq = [8, 16]", simulator=warm).simulator.notes)
    assert "L2" not in " ".join(traced("parameters.dmq = [8, 16]", warm).simulator.notes)


def test_a_sweep_of_channels_has_one_mapping_that_is_even_for_all(plan):
    base = {"n_mem": 16, "memory_partition_indexing": 2}
    assert options(plan("channels = [8, 16, 32]", base), channels=8)[INDEXING] == "2"
    folded = plan("channels = [8, 12, 16]", base)
    assert {options(folded, channels=count)[INDEXING] for count in (8, 12, 16)} == {"0"}
    assert INDEXING in [effect.subject for effect in folded.facts.side_effects]
    with pytest.raises(InputError, match="evenly at channels=12"):
        plan("channels = [8, 12]", base, simulator=f"options.{INDEXING} = 2")


@pytest.mark.parametrize("gpu", MODERN)
def test_the_named_parameters_work_on_modern_gpus(plan, gpu):
    parameters = "channels = [20, 40]\ncores = [66, 132]\nL2 = [320, 640]\nL2_mshrs = [96, 384]"
    campaign = plan(f"{parameters}\ndmq = [16, 64]\ncfrq = [900, 1980]", MODERN[gpu])
    given = options(campaign, channels=20, L2=320, cfrq=1980)
    assert (given["-gpgpu_n_mem"], given.get("-gpgpu_simple_dram_model", "0")) == ("20", "0")
    assert given["-gpgpu_clock_domains"].count(":") == (4 if gpu == "a fork" else 3)
    assert options(plan("ccta = [8]", MODERN[gpu]))["-gpgpu_n_mem"] == str(MODERN[gpu]["n_mem"])


def test_a_design_outside_the_space_is_checked_like_those_in_it(plan):
    with pytest.raises(InputError, match="2 chiplets"):
        plan("channels = [20, 40]", MODERN["H100"]).job("k", {"channels": 21})


def test_dynamic_shared_memory_is_counted_as_the_launch_asks_or_refused(
    plan, tmp_path, monkeypatch
):
    def result(said):
        bench = stand_in.BENCHMARK.format(python=sys.executable).replace("smem=0,", "smem={smem},")
        start = f"""
ptxas = os.environ["CUDA_INSTALL_PATH"] + "/bin/ptxas"
smem = 4096 * ('"k": 4096' in open(ptxas).read())
open("a.ptx", "w").write(".extern .shared .b8 s[];\\n.entry k() {{ mov s; \\n}}")
print({said!r})
"""
        bench = bench.replace(
            'print("GPGPU-Sim PTX: Kernel', f'{start}print(f"GPGPU-Sim PTX: Kernel'
        )
        plan("ccta = [8]")
        (tmp_path / "bench").write_text(bench)
        return execute(plan("ccta = [8]").sample_job("k"), tmp_path)

    found, unseen = result(f"{DYNAMIC_SHARED_TEXT}4096"), result("")
    assert (found.outcome, found.needs[0]["shared_bytes"]) == ("ok", 4096)
    assert (unseen.outcome, "shared_memory =" in unseen.reason) == ("bad_config", True)

    def no_compiler():
        raise HostError("this host has none")

    monkeypatch.setattr(preload, "hooks", no_compiler)
    blind = result("")  # Another host would find the size, so this is no result of the design.
    assert (blind.host_fault, "install gcc" in blind.reason) == (True, True)


def test_a_compiler_that_is_missing_or_fails_is_named_and_tried_again(tmp_path, monkeypatch):
    preload.hooks.cache_clear()
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(HostError, match="this host has none"):
        preload.hooks()
    (tmp_path / "cc").write_text("#!/bin/sh\necho 'stdio.h: No such file' >&2; exit 1\n")
    (tmp_path / "cc").chmod(0o755)
    with pytest.raises(HostError, match=r"cc fails here \(stdio.h: No such file\)"):
        preload.hooks()


def test_the_allocator_is_used_unasked_and_is_in_no_name(plan, tmp_path, monkeypatch):
    monkeypatch.setattr(preload, "allocator", lambda: "libm.so.6")
    job = plan("ccta = [8]").sample_job("k")
    usual = execute(job, tmp_path).command
    assert ("LD_PRELOAD=libm.so.6" in usual, preload.NO_SHORTCUTS in usual) == (True, False)
    declined = execute(replace(job, env=job.env | {"LD_PRELOAD": ""}), tmp_path).command
    assert ("libm.so" in declined, preload.NO_SHORTCUTS in declined) == (False, True)
    keys = [
        plan("ccta = [8]", simulator=f"env = {{ {env} }}").key("k", {"ccta": 8})
        for env in ("", 'LD_PRELOAD = "libmimalloc.so.2"', 'LD_PRELOAD = "libmine.so"')
    ]
    assert keys[0] == keys[1] != keys[2]
    monkeypatch.setattr(simulator, "allocator", lambda: None)
    assert "install libmimalloc" in plan("ccta = [8]").simulator.advice()[0]


def test_a_library_that_cannot_be_loaded_is_left_out(plan, tmp_path, monkeypatch):
    job = plan("ccta = [8]").sample_job("k")
    assert preload.HOOKS_NAME in execute(job, tmp_path).command
    monkeypatch.setattr(preload, "hooks", lambda: b"built for another machine")
    assert preload.HOOKS_NAME not in execute(job, tmp_path).command
    monkeypatch.setattr("ctypes.util.find_library", lambda name: "libabsent.so.2")
    assert preload.allocator.__wrapped__() is None


def test_the_simple_dram_model_leaves_the_channels_counters_empty(tmp_path):
    text = gzip.decompress(LOG.read_bytes()).decode()
    text = re.sub(r"(-gpgpu_simple_dram_model +)0", r"\g<1>1", text)
    (tmp_path / "log").write_text(re.sub(r"\b(n_rd|n_req|bw_util) ?= ?\S+", r"\1=0", text))
    metrics = judge(read_log(tmp_path / "log")).metrics
    assert not {"dram_reads", "dram_requests", "dram_util"} & metrics.keys()
    assert metrics["l2_misses"]


@pytest.mark.parametrize("kind", ["gpgpusim", "command"])
@pytest.mark.parametrize("line", ["  what():  Bad file!", "sim: symbol lookup error: no _Z1f"])
def test_a_crashs_reason_keeps_the_line_that_explains_it(plan, tmp_path, kind, line):
    plan("ccta = [8]")
    (tmp_path / "bench").write_text(f"#!/bin/sh\necho '{line}'; echo Aborted; exit 127")
    result = execute(replace(plan("ccta = [8]").sample_job("k"), kind=kind), tmp_path)
    assert (result.outcome, line.strip() in result.reason) == ("crashed", True)


def test_only_the_rates_of_capped_runs_train(tmp_path):
    project = Project(tmp_path)
    parts = {
        "space": "[space.parameters]\nccta = [1, 2]",
        "simulator": "options.-gpgpu_max_cycle = 9",
    }
    file = stand_in.campaign_file(tmp_path, sampling='method = "grid"', **parts)
    capped = (tmp_path / "bench").read_text().replace("PASSED", CAP_TEXT)
    (tmp_path / "bench").write_text(capped)
    stored = project.finish(Campaign(read_campaign(file)))[0].stored
    targets = ["ips", "ipc", "time_s", "cycles", "mine"]
    with project.database.read() as connection:
        runs = training_runs(
            connection, stored, campaigns.benchmarks(connection, stored.id)[0].id, targets
        )
    assert runs[targets].count().tolist() == [2, 2, 0, 0, 0]
    assert "a cap cut" in train(project.database, "sweep", targets=["time_s"])[0].detail
    project.database.close()
