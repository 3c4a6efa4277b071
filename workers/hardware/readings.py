"""A meter's readings, and the mean power that they prove over a span of time."""

import bisect
import itertools
import statistics
from dataclasses import dataclass, field

FEWEST_READINGS = 2
LONGEST_SILENCE = 0.5  # as a share of the span


class MeterError(Exception):
    """The readings cannot be trusted, so there is no figure."""


@dataclass
class Readings:
    """Watts, or the joules on a counter that may start again from zero at `wraps_at`."""

    is_energy: bool
    wraps_at: float | None = None
    samples: list[tuple[float, float]] = field(default_factory=list)
    _last: float | None = None

    def add(self, moment: float, value: float) -> None:
        last, self._last = self._last, value
        if value < 0:
            raise MeterError(f"the meter read {value:g}, which is below zero")
        if not self.is_energy:
            self.samples.append((moment, value))
        elif last is not None and value != last:
            # Polled faster than it is refreshed, a counter is only current when it has just moved.
            total = self.samples[-1][1] if self.samples else 0.0
            self.samples.append((moment, total + self._rise(last, value)))

    def _rise(self, last: float, value: float) -> float:
        if value > last:
            return value - last
        if self.wraps_at and last - value > self.wraps_at / 2:
            return value + self.wraps_at - last
        raise MeterError(f"the energy counter fell from {last:g} J to {value:g} J")

    def mean_watts(self, start: float, end: float) -> float:
        """From readings inside the span alone, so that none from before it can count."""
        first, last = (bisect.bisect(self.samples, (moment,)) for moment in (start, end))
        inside = self.samples[first:last]
        moments = [start, *(moment for moment, _ in inside), end]
        silence = max(later - earlier for earlier, later in itertools.pairwise(moments))
        if len(inside) < FEWEST_READINGS or silence > LONGEST_SILENCE * (end - start):
            raise MeterError(
                f"the meter is stale: {len(inside)} fresh readings in {end - start:.2g} s, and "
                f"none for {silence:.2g} s; check it, or raise min_time and idle_time"
            )
        if self.is_energy:
            return (inside[-1][1] - inside[0][1]) / (inside[-1][0] - inside[0][0])
        # Each reading stands for the time that is nearer to it than to another.
        edges = [start, *((a + b) / 2 for a, b in itertools.pairwise(moments[1:-1])), end]
        spans = [later - earlier for earlier, later in itertools.pairwise(edges)]
        return statistics.fmean([watts for _, watts in inside], spans)

    def is_frozen(self) -> bool:
        return not self.is_energy and len({watts for _, watts in self.samples}) == 1
