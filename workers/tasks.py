"""The functions that a driver calls on a Dask worker."""

import asyncio
import socket
import threading
import time
from collections.abc import Callable
from importlib.metadata import version
from typing import TypeVar

import psutil
from distributed import Worker, get_worker
from distributed.system import MEMORY_LIMIT

from warpsweep.workers.attempt import is_disk_full, require_space, verify
from warpsweep.workers.job import HostError, Job, Order, Result, Survey
from warpsweep.workers.journal import Journal
from warpsweep.workers.process.monitor import Expectation, Progress
from warpsweep.workers.sharing import Demand, MemoryMeter, Share, shares
from warpsweep.workers.site import Site

Answer = TypeVar("Answer")

VERSION = version("warpsweep")  # of this process, which an upgrade on disk does not change
_memory = MemoryMeter(MEMORY_LIMIT)

dismissed = threading.Event()

_journal: Journal | None = None
_lock = threading.Lock()


def settle(site: Site) -> Journal:
    """Make this process a worker for `site`, keeping the attempts that it already has."""
    global _journal
    with _lock:
        _journal = _journal or Journal(site)
        _journal.site = site
        return _journal


def _own_journal(worker: Worker | None = None) -> Journal:
    if _journal:
        return _journal
    # A plain `dask worker`, which was told nothing about us.
    worker = worker or get_worker()
    name = f"{socket.gethostname()}/{worker.name}"
    return settle(Site(name, worker.state.nthreads, worker.memory_manager.memory_limit))


class OrderHolder:
    """Holds an order, which Dask would take apart if it were an argument itself."""

    def __init__(self, order: Order) -> None:
        self.order = order


def run_order(holder: OrderHolder) -> Result:
    return _own_journal().run(holder.order)


async def _in_thread(function: Callable[..., Answer], *arguments: object) -> Answer:
    try:
        return await asyncio.to_thread(function, *arguments)
    except OSError as error:  # a driver would take it for a lost connection
        raise HostError(str(error)) from None


def progress(expectations: dict[str, Expectation], dask_worker: Worker) -> dict[str, Progress]:
    return _own_journal(dask_worker).progress(expectations)


async def survey(
    campaign: str, samples: list[Job], open_attempts: dict[str, str], dask_worker: Worker
) -> Survey:
    """Check this host against one job of each sort. `open_attempts` maps tokens to host names."""
    # Hashing large inputs would hold up the worker's heartbeat.
    return await _in_thread(_survey, _own_journal(dask_worker), campaign, samples, open_attempts)


def _survey(
    journal: Journal, campaign: str, samples: list[Job], open_attempts: dict[str, str]
) -> Survey:
    site = journal.site
    fault: Exception | None = None
    tokens = journal.tokens(campaign)
    try:
        mine = {token for token, host in open_attempts.items() if host == site.name}
        journal.sweep(campaign, mine - tokens)
        site.home.mkdir(parents=True, exist_ok=True)
        require_space(site.home)
        for job in samples:
            verify(site.localize(job))
    except (HostError, OSError) as error:
        fault = error
    age_s = time.time() - psutil.Process().create_time()
    return Survey(
        name=site.name,
        slots=site.slot_count,
        memory=_memory.capacity(site.memory),
        walltime_s=site.walltime_s,
        seconds_left=site.walltime_s and site.walltime_s - age_s,
        tokens=tokens,
        problem=str(fault) if fault else None,
        disk_full=bool(fault and is_disk_full(fault)),
    )


async def share(demand: Demand, dask_worker: Worker) -> Share:
    """Say how much of this host a campaign may use for now."""
    site = _own_journal(dask_worker).site
    memory = await _in_thread(_memory.read, site.memory, shares.reserved())
    return shares.allot(demand, site.slot_count, memory, time.monotonic())


def release(campaign: str, stored: list[str], unwanted: list[str], dask_worker: Worker) -> None:
    """Forget the attempts whose results are stored, and end those that are not wanted."""
    journal = _own_journal(dask_worker)
    journal.cancel(unwanted)
    journal.forget(campaign, stored)


def describe(dask_worker: Worker) -> dict[str, object]:
    journal = _own_journal(dask_worker)
    return {
        "host": journal.site.name,
        "slots": journal.site.slot_count,
        "running": journal.running(),
        "campaigns": shares.running(),
    }


def dismiss() -> None:
    """Ask a worker that we started to end, instead of waiting for another scheduler."""
    dismissed.set()
