"""A Dask worker whose simulations outlive its scheduler, its link and the session that began it.

It reads one line of JSON on stdin, which says what the host is and where its scheduler listens.
With `--tied` it ends when stdin closes. With `--daemon` it leaves those settings to the host's
detached worker, and starts that worker unless it is running already.
"""

import asyncio
import contextlib
import fcntl
import gc
import itertools
import json
import logging
import os
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from warpsweep.workers.site import Site

if TYPE_CHECKING:
    from distributed import Worker

Settings = dict[str, Any]

LOOPBACK = "127.0.0.1"
RETRY_S = 1.0
DASK_SETTINGS = {
    "distributed.admin.low-level-log-length": 0,
    "distributed.comm.timeouts.connect": "10s",
    "distributed.comm.timeouts.tcp": "30s",
    "distributed.scheduler.worker-ttl": "45s",
    "distributed.scheduler.work-stealing": False,
    "distributed.worker.profile.enabled": False,
    "distributed.admin.system-monitor.interval": "10s",
    "distributed.admin.tick.interval": "500ms",
}


def _site(settings: Settings) -> Site:
    name = settings["site"]["name"].replace("{hostname}", socket.gethostname())
    return Site(**settings["site"] | {"name": name})


async def serve(read_settings: Callable[[], Settings]) -> None:
    """Keep joining the scheduler until dismissed, or until idle and alone for too long."""
    from warpsweep.workers import tasks

    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, tasks.dismissed.set)
    wanted_at, looks = time.monotonic(), itertools.count(1)
    for turn in itertools.count():
        settings = read_settings()
        journal = tasks.settle(_site(settings))
        address = settings["addresses"][turn % len(settings["addresses"])]
        worker = await _join(address, settings, journal.site)
        while worker and worker.status.name != "closed" and not tasks.dismissed.is_set():
            await asyncio.sleep(0.1)
            # A frozen scheduler keeps its connections, while another has taken its place.
            if next(looks) % 20 == 0 and address not in read_settings()["addresses"]:
                with contextlib.suppress(Exception):
                    await asyncio.wait_for(worker.close(executor_wait=False), 5)
                break
        if worker and not tasks.dismissed.is_set():
            _log(f"lost {address}; the simulations go on, and it is tried again")
        if worker or journal.running():
            wanted_at = time.monotonic()
        if tasks.dismissed.is_set() or time.monotonic() - wanted_at > settings["patience_s"]:
            return
        await asyncio.sleep(RETRY_S)


async def _join(address: str, settings: Settings, site: Site) -> "Worker | None":
    import dask
    from distributed import Security, Worker

    dask.config.set(DASK_SETTINGS)
    tls = {f"tls_{name}": text for name, text in settings["tls"].items()}
    worker = None
    try:
        worker = Worker(
            address,
            name=f"{settings['launch']}#{uuid.uuid4().hex[:6]}",
            # Left alone, Dask listens on every interface.
            host=LOOPBACK if urlsplit(address).hostname in (LOOPBACK, "localhost") else None,
            nthreads=site.slot_count,
            security=Security(require_encryption=True, **tls) if tls else None,
            memory_limit=0,  # it would see only this process, not the simulators
            local_directory=f"{tempfile.gettempdir()}/warpsweep-dask-{os.getuid()}",
            dashboard_address=f"{LOOPBACK}:0",
        )
        await asyncio.wait_for(worker.start(), 15)
    except Exception as error:
        _log(f"cannot join {address}: {error.__cause__ or error!r}")
        if worker:
            with contextlib.suppress(Exception):
                await worker.close(executor_wait=False)
        return None
    return worker


def _log(text: str) -> None:
    with contextlib.suppress(OSError):  # a full disk must not end the worker
        print(text, file=sys.stderr, flush=True)


def run(read_settings: Callable[[], Settings]) -> None:
    if not os.environ.get("WARPSWEEP_DEBUG"):
        logging.disable(logging.ERROR)  # Dask logs a traceback for every lost connection
    with contextlib.suppress(KeyboardInterrupt):
        asyncio.new_event_loop().run_until_complete(serve(read_settings))
    os._exit(0)  # threads still wait on simulators, which the guard now ends


def _hand_to_daemon(settings: Settings) -> None:
    """Prints the detached worker's last complaint, if it has one."""
    if connection := os.environ.get("SSH_CONNECTION"):
        # The address from which the driver came is the likeliest way back to it.
        client = connection.split()[0]
        client = f"[{client}]" if ":" in client else client
        settings["addresses"] = [a.replace("{ssh_client}", client) for a in settings["addresses"]]
    settings["addresses"] = [address for address in settings["addresses"] if "{" not in address]
    # Hosts often share a home folder, so each worker has a folder of its own.
    folder = _site(settings).home / "workers" / settings["cluster"] / settings["launch"]
    folder.mkdir(parents=True, exist_ok=True)
    folder.chmod(0o700)
    contact, log = folder / "contact.json", folder / "worker.log"
    if not contact.exists() or contact.read_text() != json.dumps(settings):
        contact.with_suffix(".partial").write_text(json.dumps(settings))
        contact.with_suffix(".partial").replace(contact)
    if log.exists():
        print(log.read_text(errors="replace").strip().rpartition("\n")[2])
    with (folder / "lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return
        with log.open("w") as output:
            subprocess.Popen(
                [sys.executable, "-P", "-m", "warpsweep.workers.serve", "--contact", contact],
                cwd=folder,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                pass_fds=[lock.fileno()],
                start_new_session=True,
            )


def _exit_when_stdin_closes() -> None:
    sys.stdin.read()
    os._exit(0)


def main(mode: str = "", contact: str = "") -> None:
    gc.set_threshold(50_000)  # at Python's default, a fifth of the start goes on collecting nothing
    if mode == "--contact":
        run(lambda: json.loads(Path(contact).read_text()))
    if mode == "--tied":
        # Load Dask while the driver is still starting its scheduler.
        import warpsweep.workers.tasks  # noqa: F401
    if not (line := sys.stdin.readline()):
        return None
    settings = json.loads(line)
    if mode == "--daemon":
        try:
            return _hand_to_daemon(settings)
        except OSError as error:
            sys.exit(f"cannot use the workdir: {error}")
    if mode == "--tied":
        threading.Thread(target=_exit_when_stdin_closes, daemon=True).start()
    return run(lambda: settings)


if __name__ == "__main__":
    main(*sys.argv[1:])
