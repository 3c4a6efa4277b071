"""Divides a host's slots and memory among the campaigns that want them.

The worker decides, since only it sees every campaign, whichever database each is in. A driver says
what it could use and is told its share. The rule is weighted max-min fairness, with no preemption:
every campaign gets one slot before any gets two, and further slots go by priority. Where there are
too few for that, they go to whoever has lately had the least for its priority.
"""

import contextlib
import heapq
import math
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass, field

import psutil

from warpsweep.workers.process.supervise import sample_tree

USAGE_HALF_LIFE_S = 3600
FORGET_AFTER_S = 12 * USAGE_HALF_LIFE_S
USABLE_SHARE = 0.9
# A host with less than this share of its memory free is crowded, even if it has always been so.
UNCROWDED_SHARE = 0.5


@dataclass(frozen=True)
class Memory:
    capacity: int  # what the host lends when nothing else needs it
    pool: int  # of that, what other programs have left
    is_at_best: bool  # it has never had much more free, so waiting for more may never help


class MemoryMeter:
    def __init__(self, limit: int) -> None:
        """`limit` is that of a container or a batch job, which may be less than what is free."""
        self._limit = limit
        memory = psutil.virtual_memory()
        self._most_free: int = max(memory.available, int(UNCROWDED_SHARE * memory.total))

    def capacity(self, declared: int | None) -> int:
        return declared or int(USABLE_SHARE * min(self._most_free, self._limit))

    def read(self, declared: int | None, reserved: int) -> Memory:
        free = psutil.virtual_memory().available
        self._most_free = max(self._most_free, free)
        capacity = self.capacity(declared)
        # What simulators hold within their reservations is still part of the pool.
        children = psutil.Process().children() if reserved and free < capacity else []
        held = min(sum(sample_tree(child.pid, with_cpu=False).rss for child in children), reserved)
        is_at_best = free + held >= USABLE_SHARE * self._most_free
        return Memory(capacity, min(capacity, free + held), is_at_best)


@dataclass(frozen=True)
class Demand:
    campaign: str
    label: str  # its name and its user, for the others to see
    priority: int = 1
    runs: int = 0  # that it could start here now
    memory: int = 0  # for each, or 0 if that is not known
    valid_s: float = 5  # so a driver that is frozen or dead keeps no slot waiting


@dataclass(frozen=True)
class Share:
    slots: int  # the most attempts that it may have here for now
    memory: int  # the most that those may reserve together
    fair_slots: int  # what it will have once the others' runs have ended
    host: Memory
    others: dict[str, int] = field(default_factory=dict)  # their running attempts, by label
    held_back: int = 0  # its own attempts that wait here for room


@dataclass
class _Tenant:
    demand: Demand
    heard_at: float
    reserved: dict[str, int] = field(default_factory=dict)  # by attempt
    usage: float = 0.0  # slot-seconds, which fade
    usage_at: float = 0.0

    def age(self, now: float) -> None:
        kept = 0.5 ** ((now - self.usage_at) / USAGE_HALF_LIFE_S)
        steady = len(self.reserved) * USAGE_HALF_LIFE_S / math.log(2)
        self.usage, self.usage_at = kept * self.usage + (1 - kept) * steady, now

    def wanted(self, slots: int, memory: Memory, now: float) -> list[int]:
        """The memory of each attempt that it has, and then of each that it could start."""
        each = min(self.demand.memory or memory.pool // slots, memory.capacity)
        is_heard = now - self.heard_at <= self.demand.valid_s
        # Slots are not kept empty for a run that other programs leave no room for.
        can_start = is_heard and (each <= memory.pool or memory.is_at_best)
        more = min(self.demand.runs, slots) if can_start else 0
        return [*self.reserved.values(), *[min(each, memory.pool)] * more]


class Shares:
    def __init__(self) -> None:
        self._tenants: dict[str, _Tenant] = {}
        self._started: dict[str, tuple[str, int]] = {}  # each attempt's campaign and memory
        self._slots, self._capacity = math.inf, math.inf
        self._changed = threading.Condition()

    def reserved(self) -> int:
        with self._changed:
            return sum(sum(tenant.reserved.values()) for tenant in self._tenants.values())

    def running(self) -> dict[str, int]:
        """Count the attempts here, by their campaign's label."""
        with self._changed:
            return {t.demand.label: len(t.reserved) for t in self._tenants.values() if t.reserved}

    def allot(self, demand: Demand, slots: int, memory: Memory, now: float) -> Share:
        with self._changed:
            self._slots, self._capacity = slots, memory.capacity
            own = self._tenant(demand.campaign, now)
            own.demand, own.heard_at = demand, now
            for name, tenant in list(self._tenants.items()):
                tenant.age(now)
                if not tenant.reserved and now - tenant.heard_at > FORGET_AFTER_S:
                    del self._tenants[name]
            wanted = {name: t.wanted(slots, memory, now) for name, t in self._tenants.items()}
            rivals = [t for name, t in self._tenants.items() if wanted[name] and t is not own]
            if not rivals:
                return Share(slots, memory.pool, slots, memory)
            fair, _ = self._divide(wanted, dict.fromkeys(wanted, 0), slots, memory.pool)
            held = {name: len(tenant.reserved) for name, tenant in self._tenants.items()}
            free_slots, free_memory = slots - sum(held.values()), memory.pool - self.reserved()
            due = {name: wanted[name][: fair[name]] for name in wanted}
            granted, spare_memory = self._divide(due, held, free_slots, free_memory)
            mine = min(granted[demand.campaign], fair[demand.campaign])
            # What is due to nobody may go to whoever asks.
            is_settled = all(granted[name] >= fair[name] for name in wanted)
            spare = max(slots - sum(granted.values()), 0) if is_settled else 0
            weight = demand.priority / (demand.priority + sum(t.demand.priority for t in rivals))
            return Share(
                slots=mine + spare,
                memory=sum(wanted[demand.campaign][:mine]) + (spare_memory if is_settled else 0),
                fair_slots=max(fair[demand.campaign], math.ceil(weight * slots)),
                host=memory,
                others={tenant.demand.label: len(tenant.reserved) for tenant in rivals},
                held_back=len(own.reserved.keys() - self._started.keys()),
            )

    @contextlib.contextmanager
    def holding(
        self, campaign: str, token: str, memory: int, cancel: threading.Event
    ) -> Iterator[None]:
        """Count an attempt. One that two drivers' stale shares leave no room for waits here."""
        with self._changed:
            tenant = self._tenant(campaign, time.monotonic())
            tenant.age(time.monotonic())
            tenant.reserved[token] = memory
            while not (self._has_room(campaign, memory) or cancel.is_set()):
                self._changed.wait(0.2)
            self._started[token] = (campaign, memory)
        try:
            yield
        finally:
            with self._changed:
                tenant.age(time.monotonic())
                del tenant.reserved[token], self._started[token]
                self._changed.notify_all()

    def _tenant(self, campaign: str, now: float) -> _Tenant:
        if campaign not in self._tenants:
            self._tenants[campaign] = _Tenant(Demand(campaign, campaign), now, usage_at=now)
        return self._tenants[campaign]

    def _has_room(self, campaign: str, memory: int) -> bool:
        started = self._started.values()
        if len(self._tenants) == 1 or all(owner == campaign for owner, _ in started):
            return True
        fits = memory + sum(reserved for _, reserved in started) <= self._capacity
        return fits and len(started) < self._slots

    def _divide(
        self, wanted: dict[str, list[int]], given: dict[str, int], slots: int, memory: int
    ) -> tuple[dict[str, int], int]:
        """Add to `given` one slot at a time. Return the totals, and the memory that is left."""

        def turn(name: str) -> tuple[float, float, str]:
            tenant = self._tenants[name]
            return given[name] / tenant.demand.priority, tenant.usage / tenant.demand.priority, name

        given = dict(given)
        line = sorted(map(turn, wanted))
        while line and slots > 0:
            name = heapq.heappop(line)[-1]
            if given[name] < len(wanted[name]) and (cost := wanted[name][given[name]]) <= memory:
                given[name], slots, memory = given[name] + 1, slots - 1, memory - cost
                heapq.heappush(line, turn(name))
        return given, max(memory, 0)


shares = Shares()
