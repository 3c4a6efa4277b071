"""Runs a benchmark under GPGPU-Sim, or a trace under Accel-Sim."""

import os
import re
import shutil
from pathlib import Path

from warpsweep.workers.adapters import Bench
from warpsweep.workers.adapters.patterns import Findings
from warpsweep.workers.gpgpusim.installation import (
    Installation,
    check_link,
    find_accelsim,
    find_gpgpusim,
)
from warpsweep.workers.gpgpusim.log import CAP_TEXT, Log, read_log
from warpsweep.workers.gpgpusim.power import find_report, read_power
from warpsweep.workers.gpgpusim.verdict import add_power, echo_mismatch, is_whole, judge
from warpsweep.workers.job import HostError, Job, Outcome, Result
from warpsweep.workers.process.supervise import Launch

# Left over in a shell, these would change what is simulated.
_HARMFUL_VARIABLES = ("PTX_SIM_MODE_FUNC", "PYTORCH_BIN", "PTX_SIM_DEBUG", "GPGPUSIM_DEBUG")
_SHELL_SAFE = re.compile(r"[\w@%+=:,./~-]+")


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
    if job.kind == "gpgpusim":
        if not _SHELL_SAFE.fullmatch(real_path := os.path.realpath(job.argv[0])):
            raise HostError(
                f"GPGPU-Sim passes {real_path} to a shell unquoted; "
                "move the program to a path with no spaces or punctuation"
            )
        check_link(Path(job.argv[0]), installation)


def run(job: Job, bench: Bench) -> Result:
    ended = bench.run(_launch(job))
    findings = Findings(job, bench.directory)
    log = read_log(bench.log, findings.feed)
    failed_exit = None if ended.status in job.exit_codes else ended.describe()
    result = judge(log, failed_exit)
    if log.core_mhz and (mismatch := echo_mismatch(job.settings["changed_options"], log)):
        return Result(Outcome.BAD_CONFIG, mismatch)
    ran_to_its_end = ended.status >= 0 and is_whole(log) and not log.capped and not log.fatal
    if ran_to_its_end and (complaint := findings.unmet_expectation()):
        return Result(Outcome.WRONG_OUTPUT, complaint, needs=log.needs)
    if not result.metrics:
        return result
    counters, complaints = findings.metrics()
    result.metrics |= counters
    if job.settings["power"] and (problem := _read_power(result, log, bench.directory)):
        return Result(Outcome.INCOMPLETE, problem, needs=log.needs)
    if job.settings["power"] and "power_w" not in result.metrics:
        complaints.append("the run is too short for a power sample")
    result.reason = "; ".join(filter(None, [result.reason, *complaints]))
    return result


def _launch(job: Job) -> Launch:
    installation = _installation(job)
    argv = job.argv
    if installation.trace_simulator:
        argv = (str(installation.trace_simulator), "-config", "gpgpusim.config", "-trace", *argv)
    env = job.env | installation.environment()
    if extra := job.env.get("LD_LIBRARY_PATH"):
        env["LD_LIBRARY_PATH"] += f":{extra}"
    # Without line buffering, an abort takes its reason with it.
    buffering = ("stdbuf", "-oL") if shutil.which("stdbuf") else ()
    return Launch((*buffering, *argv), env, _HARMFUL_VARIABLES, last_words=CAP_TEXT.encode())


def _read_power(result: Result, log: Log, directory: Path) -> str | None:
    path = find_report(directory)
    if path is None:
        return "no power report was written; build the simulator with its power model"
    report = read_power(path)
    if not report.complete or report.blocks < len(log.launches):
        return f"{path.name} is cut off"
    add_power(result, report)
    return None
