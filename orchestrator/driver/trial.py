"""Running one job here, outside any campaign: for `check` and `rerun`."""

import threading
from dataclasses import replace
from pathlib import Path

from warpsweep.workers.adapters import Bench
from warpsweep.workers.attempt import attempt
from warpsweep.workers.job import Job, Result

TRIAL_CYCLES = 3000
LOG_NAME = "warpsweep-output.log"


def run_here(job: Job, directory: Path, time_limit_s: float) -> Result:
    return attempt(job, Bench(directory, directory / LOG_NAME, time_limit_s, threading.Event()))


def shortened(job: Job) -> Job:
    """A simulation that stops after a few thousand cycles. The last repeat of an option wins."""
    if "gpgpusim.config" not in job.files:
        return job
    config = job.files["gpgpusim.config"] + f"-gpgpu_max_cycle {TRIAL_CYCLES}\n"
    checked = {
        o: text for o, text in job.settings["changed_options"].items() if o != "-gpgpu_max_cycle"
    }
    return replace(
        job,
        files=job.files | {"gpgpusim.config": config},
        settings=job.settings | {"changed_options": checked},
    )
