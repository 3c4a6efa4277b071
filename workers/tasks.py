"""The functions that a driver calls on a Dask worker."""

import socket
import threading
import time
from dataclasses import dataclass
from importlib.metadata import version

import psutil
from distributed import get_worker

from warpsweep.workers.attempt import require_space, verify
from warpsweep.workers.job import HostError, Job, Order, Result
from warpsweep.workers.journal import Journal
from warpsweep.workers.site import Site

MEMORY_SHARE = 0.9

_journal: Journal | None = None
_lock = threading.Lock()


@dataclass(frozen=True)
class Survey:
    """What a driver must know of a host before it sends work there."""

    name: str
    slots: int
    memory: int
    seconds_left: float | None
    workdir: str
    tokens: set[str]
    problem: str | None


def settle(site: Site) -> Journal:
    """Make this process a worker for `site`, keeping the attempts that it already has."""
    global _journal
    with _lock:
        _journal = _journal or Journal(site)
        _journal.site = site
        return _journal


def _own_journal() -> Journal:
    if _journal:
        return _journal
    # A plain `dask worker`, which was told nothing about us.
    worker = get_worker()
    name = f"{socket.gethostname()}/{worker.name}"
    return settle(Site(name, worker.state.nthreads, worker.memory_manager.memory_limit))


def run(order: Order) -> Result:
    return _own_journal().run(order)


def survey(campaign: str, samples: list[Job], open_attempts: dict[str, str]) -> Survey:
    """Check this host against one job of each sort. `open_attempts` maps tokens to host names."""
    journal = _own_journal()
    site, problem = journal.site, None
    tokens = journal.tokens(campaign)
    try:
        mine = {token for token, host in open_attempts.items() if host == site.name}
        journal.sweep(campaign, mine - tokens)
        site.home.mkdir(parents=True, exist_ok=True)
        require_space(site.home)
        for job in samples:
            verify(site.localize(job))
    except (HostError, OSError) as error:
        problem = str(error)
    age_s = time.time() - psutil.Process().create_time()
    return Survey(
        name=site.name,
        slots=site.slots,
        memory=site.memory or int(psutil.virtual_memory().available * MEMORY_SHARE),
        seconds_left=site.walltime_s and site.walltime_s - age_s,
        workdir=str(site.home),
        tokens=tokens,
        problem=problem,
    )


def release(campaign: str, stored: list[str], cancelled: list[str]) -> None:
    journal = _own_journal()
    journal.cancel(cancelled)
    journal.forget(campaign, [*stored, *cancelled])


def installed_version() -> str:
    return version("warpsweep")
