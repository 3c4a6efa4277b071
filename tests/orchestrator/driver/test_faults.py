"""Seeded faults against a standing cluster over SSH, with PostgreSQL.

FAULTS=105 gives the long form, and FAULT_SEED another order.
"""

import contextlib
import os
import random
import signal
import time
from collections import Counter

import psutil
import pytest

from tests.support.cli import wait_until
from tests.support.postgres import Postgres, programs_folder
from warpsweep.clusters.standing import StandingCluster

KINDS = ["driver", "worker", "scheduler", "partition", "postgres", "full_disk", "hang"]
COUNT = int(os.environ.get("FAULTS", len(KINDS)))
IS_LONG = len(KINDS) < COUNT
# A run hangs at most once, since a second timeout is a result.
HOOK = """
if rm hang 2>/dev/null && mkdir "hung-$1" 2>/dev/null; then sleep 1000; fi
sleep 1
"""


class Saboteur:
    def __init__(self, lab, toy, postgres, seed):
        self.lab, self.toy, self.postgres = lab, toy, postgres
        self.random = random.Random(seed)
        self.process = toy.cli.start("run", "toy.toml", "--no-train")
        self._repairs = {}

    def driver(self):
        self.process.kill()
        assert self.process.wait() == -signal.SIGKILL, self.process.log.read_text()
        self.process = self.toy.cli.start("resume", "toy", "--no-train")

    def worker(self):
        self.random.choice(wait_until(self.toy.workers)).kill()

    def scheduler(self):
        os.kill(wait_until(StandingCluster("lab").contact)["pid"], signal.SIGKILL)

    def partition(self):
        # The longest outlasts Dask's timeouts and the wait for a host to reconnect.
        host, seconds = self.random.choice(self.lab.hosts), self.random.choice([3, 10, 70])
        host.set_link("down")
        self._repair_after(seconds if IS_LONG else 3, (host, "link"), lambda: host.set_link("up"))

    def postgres_restart(self):
        self.postgres.stop()
        time.sleep(self.random.uniform(0, 2))
        self.postgres.start()

    def full_disk(self):
        ballast = self.random.choice(self.lab.hosts).workdir / "ballast"
        with contextlib.suppress(OSError), ballast.open("ab", buffering=0) as file:
            while True:
                file.write(bytes(1 << 20))
        self._repair_after(self.random.uniform(2, 6), ballast, ballast.unlink)

    def hang(self):
        (self.toy.folder / "hang").touch()
        self.wait_for(lambda: not (self.toy.folder / "hang").exists())

    def strike(self, kind):
        getattr(self, "postgres_restart" if kind == "postgres" else kind)()
        time.sleep(self.random.uniform(0, 1))
        # Most faults hit a campaign at work; the rest hit one that is still recovering.
        if self.random.random() < 0.7 or kind in ("driver", "scheduler"):
            started = self.toy.starts().total()
            self.wait_for(lambda: self.toy.starts().total() > started)

    def wait_for(self, condition):
        def look():
            self.repair(time.monotonic())
            assert self.process.poll() is None, self.process.log.read_text()
            return condition()

        wait_until(look, 150)

    def repair(self, until):
        for key in [key for key, (due, _) in self._repairs.items() if due <= until]:
            self._repairs.pop(key)[1]()

    def _repair_after(self, seconds, key, action):
        self._repairs[key] = (time.monotonic() + seconds, action)


@pytest.fixture
def own_postgres():
    if not programs_folder():
        pytest.skip("PostgreSQL is not installed")
    server = Postgres()
    yield server
    server.remove()


@pytest.mark.timeout(200 + 30 * COUNT)
def test_no_fault_loses_or_doubles_a_run(lab, own_postgres, toy, cli, monkeypatch):
    monkeypatch.setenv("WARPSWEEP_STATE", cli.env["WARPSWEEP_STATE"])
    cli.env["WARPSWEEP_DB"] = own_postgres.new_database()
    file = toy.campaign(30 * COUNT, lab.section('name = "lab"\nreconnect = 20'), timeout=6)
    toy.hook(HOOK)
    cli("cluster", "up", file)
    saboteur = Saboteur(lab, toy, own_postgres, int(os.environ.get("FAULT_SEED", 1)))
    toy.wait_for_starts(6)
    faults = [KINDS[turn % len(KINDS)] for turn in range(COUNT)]
    saboteur.random.shuffle(faults)
    for kind in faults:
        saboteur.strike(kind)
    saboteur.repair(float("inf"))
    toy.hook("")
    assert saboteur.process.wait() == 0, saboteur.process.log.read_text()

    toy.assert_complete()
    assert len(list(toy.folder.glob("hung-*"))) >= faults.count("hang") / 2
    cli("cluster", "down")

    def is_sshd(process):
        with contextlib.suppress(psutil.NoSuchProcess):
            return process.name() == "sshd" or process.status() == psutil.STATUS_ZOMBIE
        return True

    wait_until(lambda: all(is_sshd(p) for host in lab.hosts for p in host.processes()), 60)
    print(f"{Counter(faults)}: {toy.runs} runs took {toy.starts().total()} starts")
