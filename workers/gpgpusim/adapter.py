"""Runs a benchmark under GPGPU-Sim, or a trace under Accel-Sim."""

import contextlib
import os
import re
import shutil
import sys
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Self

from warpsweep.workers.adapters import Bench
from warpsweep.workers.adapters.patterns import Findings
from warpsweep.workers.attempt import stage
from warpsweep.workers.gpgpusim import dynamic_shared, preload, verdict
from warpsweep.workers.gpgpusim.installation import (
    Installation,
    check_link,
    find_accelsim,
    find_gpgpusim,
)
from warpsweep.workers.gpgpusim.log import CAP_TEXT, Log, read_log
from warpsweep.workers.job import HostError, Job, Outcome, Result
from warpsweep.workers.process.monitor import Reading
from warpsweep.workers.process.supervise import Exit, Launch
from warpsweep.workers.site import remove_tree

MOST_PASSES = 4
INTERVAL_S = 3
# None of these changes what is simulated. -gpgpu_runtime_stat would: it also paces the power model.
LIVENESS_OPTIONS = {
    "-trace_enabled": "1",
    "-trace_components": "LIVENESS",
    "-liveness_message_freq": str(INTERVAL_S),
}

# The prefix and the message are printed apart, so the benchmark's own text may come before or
# between them. Only what is known to be the simulator's is taken out.
_LIVENESS_LINE = re.compile(
    rb"GPGPU-Sim Cycle \d+: LIVENESS - (?:Core \d+ - )?"
    rb"(?:(?:GPGPU-Sim uArch: |uArch: inst|GPGPU-Sim PTX: \d+ instructions simulated).*\n)?"
)
_EVENT = re.compile(
    rb"\n(?:GPGPU-Sim (?:Cycle (?P<cycles>\d+): LIVENESS - (?:uArch: inst\.: (?P<count>\d+))?"
    # 3.2.2 prints this one by itself.
    rb"|uArch: cycles simulated: (?P<old_cycles>\d+) +inst\.: (?P<old_count>\d+)"
    rb"|uArch: Shader \d+ bind to kernel \d+ '(?P<kernel>[^'\n]+)')"
    rb"|gpu_tot_sim_cycle = (?P<total_cycles>\d+)|gpu_tot_sim_insn = (?P<total_count>\d+))"
)

CONFIG_NAME = "gpgpusim.config"
_TOOLKIT = ".warpsweep-cuda"
# Left over in a shell, these would change what is simulated.
_HARMFUL_VARIABLES = ("PTX_SIM_MODE_FUNC", "PYTORCH_BIN", "PTX_SIM_DEBUG", "GPGPUSIM_DEBUG")
_NO_TIMING = {"PTX_SIM_MODE_FUNC": "1"}
_CAPS = re.compile(r"^-gpgpu_max_(?:cycle|insn|\w*cta) [1-9].*", re.MULTILINE)
# The configs from Turing on give five of these six values. The simulator takes the sixth, SHFL's,
# from its stack, and may size a pipeline by it until memory runs out. These are its defaults.
_SHUFFLE = {"-ptx_opcode_latency_int": 32, "-ptx_opcode_initiation_int": 4}
_STATE_SHARED = 'give the bytes of a block in its [[benchmarks]] entry, as shared_memory = "32 KB"'
_SHELL_SAFE = re.compile(r"[\w@%+=:,./~-]+")

# The sizes that each program was last seen to ask for on this host, by kernel.
_dynamic_shared: dict[str, dict[str, int]] = {}


def liveness_options(options: Mapping[str, str]) -> dict[str, str]:
    """The options to add to a configuration. A user's own trace is kept."""
    if options.get("-trace_enabled", "0") == "0":
        return LIVENESS_OPTIONS
    components = options.get("-trace_components", "none")
    if "LIVENESS" in components:
        return {}
    return LIVENESS_OPTIONS | {"-trace_components": f"{components},LIVENESS"}


class LivenessReader:
    """`hides` says that the trace is ours, so that its lines are left out of the log."""

    def __init__(self, hides: bool, instruction_limit: int, cycle_limit: int) -> None:
        self._hides = hides
        self.reading = Reading(
            instruction_limit=instruction_limit or None, cycle_limit=cycle_limit or None
        )

    @classmethod
    def of(cls, job: Job) -> Self:
        return cls(bool(job.settings.get("liveness")), *job.settings.get("limits", (0, 0)))

    def feed(self, lines: bytes) -> bytes:
        kernel, cycles, count = self.reading.kernel, self.reading.cycles, self.reading.instructions
        for event in _EVENT.finditer(b"\n" + lines):
            if event["kernel"]:
                kernel = event["kernel"].decode(errors="replace")
            if said := event["cycles"] or event["old_cycles"] or event["total_cycles"]:
                cycles = max(int(said), cycles or 0)
            if said := event["count"] or event["old_count"] or event["total_count"]:
                count = max(int(said), count or 0)
        self.reading = replace(self.reading, kernel=kernel, cycles=cycles, instructions=count)
        return _LIVENESS_LINE.sub(b"", lines) if self._hides else lines


def _installation(job: Job) -> Installation:
    assert job.root
    if job.kind == "accelsim":
        return find_accelsim(Path(job.root), job.settings["library"], job.env.get("GPGPUSIM_ROOT"))
    cuda = job.env.get("CUDA_INSTALL_PATH")
    return find_gpgpusim(Path(job.root), job.settings["library"], cuda)


def verify(job: Job) -> None:
    installation = _installation(job)
    if job.settings["build"] not in (None, installation.build_digest()):
        raise HostError(
            f"{installation.root} is not the build that the campaign was planned with; "
            "copy that build here, or set build_name if each host compiles its own"
        )
    if installation.cuda and not _SHELL_SAFE.fullmatch(real_path := os.path.realpath(job.argv[0])):
        raise HostError(
            f"GPGPU-Sim passes {real_path} to a shell unquoted; "
            "move the program to a path with no spaces or punctuation"
        )
    program = installation.trace_simulator or Path(job.argv[0])
    check_link(program, installation, job.env.get("LD_LIBRARY_PATH", ""))
    if job.settings.get("finds_shared"):
        _require_hooks(job)


def _require_hooks(job: Job) -> None:
    try:
        preload.hooks()
    except HostError as error:
        raise HostError(
            f"{Path(job.argv[0]).name} has dynamic shared memory, whose size is found with a C "
            f"compiler, and {error}; install gcc, or {_STATE_SHARED}"
        ) from None


def run(job: Job, bench: Bench, progress: LivenessReader | None = None) -> Result:
    log, findings, found = _simulate(job, bench, progress)
    assert bench.exit
    result = verdict.judge(
        log, None if bench.exit.status in job.exit_codes else bench.exit.describe()
    )
    written = job.settings["changed_options"] | _with_shuffle(job)
    if log.core_mhz and (mismatch := verdict.echo_mismatch(written, log)):
        return Result(Outcome.BAD_CONFIG, mismatch)
    if uncounted := _uncounted_shared_memory(job, log, found, bench.directory):
        return Result(Outcome.BAD_CONFIG, uncounted)
    if result.reason == verdict.NO_STATISTICS_AT_CAP and job.settings.get("trial"):
        return Result(Outcome.LIMIT, needs=log.needs)
    if result.outcome == Outcome.OK and log.started < (due := _launches_due(job, bench.directory)):
        return Result(Outcome.INCOMPLETE, f"it ended after {log.started} of {due} launches")
    if result.metrics and job.settings["power"]:
        if problem := _read_power(result, log, bench.directory):
            result = Result(Outcome.INCOMPLETE, problem, needs=log.needs)
        elif "power_w" not in result.metrics:
            result.remark("the run is too short for a power sample")
    findings.add_to(result)
    # A benchmark that finds its answer wrong may say so with its exit status too.
    ran_to_its_end = bench.exit.status >= 0 and not (verdict.gap_in(log) or log.capped or log.fatal)
    if ran_to_its_end and not result.metrics and (unmet := findings.unmet_expectation()):
        result.outcome, result.reason = Outcome.WRONG_OUTPUT, unmet
    for kernel in [name for name in found if len(log.dynamic_shared.get(name, ())) > 1][:1]:
        result.remark(f"every launch of {kernel} was given its largest dynamic shared memory")
    return result


def reread(log: Path) -> Result:
    return verdict.judge(read_log(log))


def _simulate(
    job: Job, bench: Bench, progress: LivenessReader | None
) -> tuple[Log, Findings, dict[str, int]]:
    """The simulator must be told of dynamic shared memory before it starts, but only launches show
    its size. So a run is repeated if they asked for another size than was counted.
    """
    stated, caps = job.settings.get("shared_memory", {}), _CAPS.findall(job.files[CONFIG_NAME])
    program = repr([job.argv, job.env, job.digests, stated, caps])
    found = _dynamic_shared.get(program, {})
    # With no timing it takes a fifth as long, but heeds no cap.
    is_probe = job.settings.get("finds_shared") and program not in _dynamic_shared and not caps
    for passes_left in reversed(range(MOST_PASSES)):
        launch = _prepare(job, bench.directory, found | stated)
        if is_probe:
            launch = replace(launch, env=launch.env | _NO_TIMING)
        else:
            launch = replace(launch, progress=progress or LivenessReader.of(job))
        ended = bench.exit = _without_tools(bench.run(launch), job)
        findings = Findings(job, bench.directory)
        log = read_log(bench.log, findings.feed, is_live=True)
        asked = found | {
            kernel: max(sizes)
            for kernel, sizes in log.dynamic_shared.items()
            if dynamic_shared.stated_need(kernel, stated, True) is None
            if max(sizes) > found.get(kernel, 0) or (kernel in found and not verdict.gap_in(log))
        }
        is_settled = asked == found and not is_probe
        if is_settled or ended.cancelled or ended.timed_out or not passes_left:
            break
        found = _dynamic_shared[program] = asked
        is_probe = False
        remove_tree(bench.directory)
        bench.directory.mkdir(exist_ok=True)
        stage(job, bench.directory)
    return log, findings, found


def _with_shuffle(job: Job) -> dict[str, str]:
    given = dict(re.findall(r"(?m)^(-ptx_opcode_\w+_int) (\S+)", job.files[CONFIG_NAME]))
    return {o: f"{given[o]},{n}" for o, n in _SHUFFLE.items() if given.get(o, "").count(",") == 4}


def _prepare(job: Job, directory: Path, shared_bytes: Mapping[str, int]) -> Launch:
    """Add to the staged directory what is no part of the design, and say how to start the run."""
    installation = _installation(job)
    argv = job.argv
    if installation.trace_simulator:
        argv = (str(installation.trace_simulator), "-config", CONFIG_NAME, "-trace", *argv)
    env = job.env | installation.environment(job.env.get("LD_LIBRARY_PATH", ""))
    if shared_bytes and installation.cuda:
        dynamic_shared.install(toolkit := directory / _TOOLKIT, installation.cuda, shared_bytes)
        env["CUDA_INSTALL_PATH"] = env["PTXAS_CUDA_INSTALL_PATH"] = str(toolkit)
    # Whoever sets LD_PRELOAD chooses the allocator, and with an empty one declines the shortcuts.
    own = job.env.get("LD_PRELOAD", os.environ.get("LD_PRELOAD"))
    libraries = [preload.allocator() if own is None else own]
    added = job.settings.get("liveness", {}) | _with_shuffle(job)
    env |= {preload.NO_SHORTCUTS: "1"} if own == "" else {}
    with contextlib.suppress(HostError):  # Only dynamic shared memory needs the hooks.
        (hooks := directory / preload.HOOKS_NAME).write_bytes(preload.hooks())
        libraries.append(str(hooks) if preload.loads(str(hooks)) else None)
    env |= {"LD_PRELOAD": ":".join(filter(None, libraries))} if any(libraries) else {}
    with (directory / CONFIG_NAME).open("a") as config:
        config.writelines(f"{option} {text}\n" for option, text in added.items())
    # Without line buffering, an abort takes its reason with it.
    buffering = ("stdbuf", "-oL") if shutil.which("stdbuf") else ()
    return Launch((*buffering, *argv), env, _HARMFUL_VARIABLES, CAP_TEXT.encode(), observe=True)


def _without_tools(ended: Exit, job: Job) -> Exit:
    """The toolkit's programs are part of the build, and no input that the run's name missed."""
    cuda = _installation(job).cuda
    tools = [cuda / "bin/ptxas", cuda / "bin/cuobjdump"] if cuda else []
    tools += [Path(dynamic_shared.__file__), Path(sys.executable)]
    own = {str(path.resolve()) for path in tools}
    return replace(ended, executed=ended.executed - own, opened=ended.opened - own)


def _uncounted_shared_memory(
    job: Job, log: Log, found: Mapping[str, int], directory: Path
) -> str | None:
    stated = job.settings.get("shared_memory", {})
    # In PTX mode the simulator leaves the program's PTX in its directory.
    texts = (path.read_text(errors="replace") for path in directory.glob("*.ptx") if path.is_file())
    dynamic = {kernel for text in texts for kernel in dynamic_shared.dynamic_kernels(text)}
    for needs in log.needs:
        kernel, counted = needs["kernel"], needs["shared_bytes"]
        need = dynamic_shared.stated_need(kernel, stated, kernel in dynamic)
        if need is None and kernel in log.dynamic_shared:
            need = max(found.get(kernel, 0), *log.dynamic_shared[kernel])
        if need is None and kernel in dynamic:
            _require_hooks(job)  # `verify` does not see a program that a script starts.
            return f"the size of {kernel}'s dynamic shared memory was not found; {_STATE_SHARED}"
        if need and counted < need:
            return (
                f"{kernel} needs {need} bytes of shared memory, but the simulator counted {counted}"
            )
    return None


def _launches_due(job: Job, directory: Path) -> int:
    """Accel-Sim can end before its list does, and say nothing of that."""
    if not _installation(job).trace_simulator:
        return 0
    with (directory / job.argv[0]).open("rb") as listing:
        return sum(line.startswith(b"kernel") for line in listing)


def _read_power(result: Result, log: Log, directory: Path) -> str | None:
    if not (path := verdict.find_report(directory)):
        return "no power report was written; build the simulator with its power model"
    report = verdict.read_power(path)
    if not report.complete or report.blocks < len(log.launches):
        return f"{path.name} is cut off"
    verdict.add_power(result, report)
    return None
