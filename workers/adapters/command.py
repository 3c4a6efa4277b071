"""Any program, whose metrics are picked out of its output by patterns."""

import os

from warpsweep.workers.adapters import Bench
from warpsweep.workers.adapters.patterns import Findings
from warpsweep.workers.job import HostError, Job, Outcome, Result
from warpsweep.workers.process.supervise import Launch
from warpsweep.workers.text import chunks


def verify(job: Job) -> None:
    if not os.access(job.argv[0], os.X_OK):
        raise HostError(f"{job.argv[0]} is missing or not executable")


def run(job: Job, bench: Bench) -> Result:
    ended = bench.run(Launch(job.argv, job.env))
    if ended.status not in job.exit_codes:
        last_line = bench.log_tail().strip().rpartition("\n")[2][:200]
        return Result(Outcome.CRASHED, ": ".join(filter(None, [ended.describe(), last_line])))
    findings = Findings(job, bench.directory)
    for chunk in chunks(bench.log):
        findings.feed(chunk)
    if complaint := findings.unmet_expectation():
        return Result(Outcome.WRONG_OUTPUT, complaint)
    metrics, complaints = findings.metrics()
    if complaints:
        return Result(Outcome.INCOMPLETE, "; ".join(complaints))
    return Result(Outcome.OK, metrics=metrics)
