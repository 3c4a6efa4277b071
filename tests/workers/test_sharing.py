"""How a worker divides itself among campaigns."""

import contextlib
import subprocess
import threading
import time
from collections import Counter
from types import SimpleNamespace

import pytest

from tests.support.cli import wait_until
from warpsweep.workers.sharing import Demand, Memory, MemoryMeter, Shares

GB = 2**30


class Host:
    """Plays drivers that start all that their shares allow."""

    def __init__(self, slots, memory=64 * GB):
        self.shares, self.slots, self.memory = Shares(), slots, Memory(memory, memory, True)
        self.running = []  # oldest first

    def offer(self, *demands):
        for demand in demands:
            self.shares.allot(demand, self.slots, self.memory, time.monotonic())
        for demand in demands:
            share = self.shares.allot(demand, self.slots, self.memory, time.monotonic())
            each = demand.memory or GB
            for _ in range(min(share.slots, share.memory // each) - self.counts()[demand.campaign]):
                stack, token = contextlib.ExitStack(), object()
                stack.enter_context(
                    self.shares.holding(demand.campaign, token, each, threading.Event())
                )
                self.running.append((demand.campaign, stack))
        assert len(self.running) <= self.slots
        assert self.shares.reserved() <= self.memory.pool

    def turn_over(self, runs, *demands):
        for _ in range(runs):
            self.offer(*demands)
            self.running.pop(0)[1].close()
        self.offer(*demands)

    def counts(self):
        return Counter(campaign for campaign, _ in self.running)


def wants(name, **more):
    return Demand(name, name, **{"runs": 1000, "memory": GB, "valid_s": 600} | more)


def test_a_newcomer_gets_the_next_slot_and_then_its_weight():
    host = Host(slots=8)
    host.offer(wants("sweep"))
    host.turn_over(1, wants("sweep"), wants("small", priority=3))
    assert host.counts() == {"sweep": 7, "small": 1}
    host.turn_over(20, wants("sweep"), wants("small", priority=3))
    assert host.counts() == {"sweep": 2, "small": 6}


def test_where_memory_binds_a_large_run_is_not_starved_by_small_ones():
    host = Host(slots=8, memory=8 * GB)
    host.offer(wants("sweep"))
    host.turn_over(6, wants("sweep"), wants("large", memory=6 * GB))
    assert host.counts() == {"sweep": 2, "large": 1}


def test_a_single_slot_goes_to_whoever_has_had_least():
    host = Host(slots=1)
    host.offer(wants("sweep", priority=1000))
    host.turn_over(1, wants("sweep", priority=1000), wants("small"))
    assert host.counts() == {"small": 1}


def test_a_silent_driver_keeps_no_slot_empty():
    host = Host(slots=4)
    host.shares.allot(wants("frozen", valid_s=5), 4, host.memory, time.monotonic() - 6)
    host.offer(wants("sweep"))
    assert host.counts() == {"sweep": 4}


@pytest.mark.parametrize(("slots", "memory"), [(1, GB), (2, 40 * GB)])
def test_an_attempt_sent_on_a_stale_share_waits_for_room(slots, memory):
    def late():
        with host.shares.holding("late", "token", memory, threading.Event()):
            overlaps.append(len(host.running))

    host, overlaps = Host(slots), []
    host.offer(wants("first", memory=memory))
    (thread := threading.Thread(target=late)).start()
    wait_until(lambda: "late" in host.shares.running())
    share = host.shares.allot(wants("late"), slots, host.memory, time.monotonic())
    host.running.pop()[1].close()
    thread.join()
    assert share.held_back == 1
    assert overlaps == [0]


def test_the_pool_is_no_more_than_is_really_free():
    memory = MemoryMeter(limit=1 << 60).read(declared=1 << 55, reserved=0)
    assert memory.pool < memory.capacity == 1 << 55


def test_a_host_that_was_crowded_from_the_start_is_not_at_its_best(monkeypatch):
    host = SimpleNamespace(total=128 * GB, available=5 * GB)
    monkeypatch.setattr("psutil.virtual_memory", lambda: host)
    meter = MemoryMeter(limit=128 * GB)
    crowded = meter.read(declared=None, reserved=0)
    assert (crowded.pool, crowded.is_at_best) == (5 * GB, False)
    assert crowded.capacity > 30 * GB
    host.available = 100 * GB
    assert meter.read(declared=None, reserved=0) == Memory(90 * GB, 90 * GB, is_at_best=True)


def test_what_simulators_hold_is_part_of_the_pool(monkeypatch):
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(total=GB, available=0))
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE):
        assert wait_until(lambda: MemoryMeter(GB).read(None, reserved=4096).pool == 4096)
