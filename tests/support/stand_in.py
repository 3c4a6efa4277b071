"""A stand-in GPGPU-Sim installation, and a benchmark that prints a log from its config."""

import sys

OLD_BASE = """
# A small GPU, in the shape of a GTX480's config.
-gpgpu_n_clusters 15
-gpgpu_n_cores_per_cluster 1
-gpgpu_n_mem 6
-gpgpu_n_sub_partition_per_mchannel 2
-gpgpu_clock_domains 700.0:700.0:700.0:924.0
-gpgpu_shader_registers 32768
-gpgpu_shader_core_pipeline 1536:32
-gpgpu_shader_cta 8
-gpgpu_shmem_size 49152
-gpgpu_cache:dl1 N:32:128:4,L:L:m:N:H,S:64:8,8
-gpgpu_cache:dl2 S:64:128:8,L:B:m:L:L,A:256:4,4:0,32
-gpgpu_cache:il1 N:4:128:4,L:R:f:N:L,S:2:32,4
-gpgpu_tex_cache:l1 N:4:128:24,L:R:m:N:L,T:128:4,128:2
-gpgpu_const_cache:l1 N:64:64:2,L:R:f:N:L,S:2:32,4
-gpgpu_frfcfs_dram_sched_queue_size 64
-gpgpu_dram_return_queue_size 116
-gpgpu_scheduler gto
-network_mode 1
-inter_config_file fly.icnt
-gpuwattch_xml_file power.xml
"""
NEW_BASE = (
    OLD_BASE
    + """
-gpgpu_adaptive_cache_config 1
-gpgpu_unified_l1d_size 128
-gpgpu_shmem_option 0,8,16,32,64,96
-gpgpu_perfect_inst_const_cache 1
-gpgpu_shmem_size_PrefL1 16384
-gpgpu_cache:dl1PrefShared N:32:128:4,L:L:m:N:H,S:64:8,8
"""
)
NETWORK = "topology = fly;\nk = 27;\nn = 1;\nuse_map = 0;\n"
POWER_MODEL = '<param name="target_core_clockrate" value="700"/>\n'

# Its one kernel needs 256 x 24 registers, so it does not fit in 4 K.
BENCHMARK = """#!{python} -IS
import os, sys
options = dict(line.split(maxsplit=1) for line in open("gpgpusim.config").read().splitlines())
if "--deaf" in sys.argv:
    options["-gpgpu_shader_cta"] = "8"
print("*** GPGPU-Sim Simulator Version 4.2.0 ***")
for option, value in options.items():
    print(option, value, "# as read")
megahertz = float(options["-gpgpu_clock_domains"].split(":")[0])
print(f"GPGPU-Sim uArch: clock freqs: {{megahertz * 1e6}}:1:1:1")
print("GPGPU-Sim PTX: Kernel 'k' : regs=23, lmem=0, smem=0, cmem=0")
print("GPGPU-Sim PTX: pushing kernel 'k' to stream 0, gridDim= (90,1,1) blockDim = (256,1,1)")
fitting = int(options["-gpgpu_shader_registers"]) // (256 * 24)
if not fitting:
    print("ERROR ** Kernel requires more resources than shader has.", flush=True)
    os.abort()
cycles = 1000 + 6000 // min(fitting, int(options["-gpgpu_shader_cta"]))
print(f"kernel_name = k\\ngpu_tot_sim_cycle = {{cycles}}\\ngpu_tot_sim_insn = 700000\\nmine = 42")
print("gpgpu_simulation_rate = 9 (inst/sec)\\ngpgpu_simulation_rate = 1 (cycle/sec)")
if options.get("-power_simulation_enabled") == "1":
    watts = megahertz / 10
    with open("accelwattch_power_report.log", "w") as report:
        print(f"kernel_name = k\\nkernel_avg_power = {{watts}}", file=report)
        print(f"gpu_tot_avg_power = {{watts}}", file=report)
print("PASSED\\nGPGPU-Sim: *** exit detected ***")
"""

CAMPAIGN = """
name = "sweep"
[simulator]
kind = "gpgpusim"
root = "sim"
cuda = "cuda"
base = "{base}"
{simulator}
{space}
[sampling]
{sampling}
[[benchmarks]]
name = "k"
command = {command}
{benchmark}
"""


def install(folder, name="sim", version="4.2.0"):
    files = {
        f"{name}/version": f"GPGPU-Sim Simulator Version {version}",
        f"{name}/lib/gcc/cuda-11000/release/libcudart.so": name,
        "cuda/bin/ptxas": "",
        "cuda/bin/cuobjdump": "",
        "bench": BENCHMARK.format(python=sys.executable),
    }
    for base, text in (("OLD", OLD_BASE), ("NEW", NEW_BASE)):
        parts = {"gpgpusim.config": text, "fly.icnt": NETWORK, "power.xml": POWER_MODEL}
        files |= {f"{name}/configs/tested-cfgs/{base}/{file}": parts[file] for file in parts}
    for path, text in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_text(text)
        (folder / path).chmod(0o755)


def campaign_file(folder, **parts):
    usual = {
        "base": "OLD",
        "simulator": "",
        "space": '[space]\npreset = "qig"',
        "sampling": "runs = 10",
        "command": '["./bench"]',
        "benchmark": "",
    }
    if not (folder / "sim").exists():
        install(folder)
    (folder / "sweep.toml").write_text(CAMPAIGN.format(**usual | parts))
    return folder / "sweep.toml"
