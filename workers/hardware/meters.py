"""Power meters, and a thread that reads one while a benchmark runs."""

import contextlib
import statistics
import threading
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Protocol, Self

from warpsweep.workers.hardware.nvml import Gpu, UnsupportedError
from warpsweep.workers.hardware.readings import MeterError, Readings
from warpsweep.workers.hardware.setup import sysfs
from warpsweep.workers.job import HostError

POLL_S = 0.02
CLOCK_POLL_S = 0.1


class Meter(Protocol):
    channels: list[Readings]  # whose powers add up

    def poll(self) -> None:
        """Wait a little, and add whatever is new to the channels."""

    def close(self) -> None: ...


class NvmlMeter:
    def __init__(self, gpu: Gpu) -> None:
        self._gpu, self._function = gpu, "GetTotalEnergyConsumption"
        try:
            gpu.call(self._function)
        except UnsupportedError:
            self._function = "GetPowerUsage"
        try:
            gpu.call(self._function)
        except UnsupportedError:
            raise HostError(f"{gpu.name} has no power sensor; use an external meter") from None
        self.channels = [Readings(is_energy="Energy" in self._function)]

    def poll(self) -> None:
        time.sleep(POLL_S)
        thousandths = self._gpu.call(self._function)
        self.channels[0].add(time.monotonic(), thousandths / 1000)

    def close(self) -> None:
        pass


class RaplMeter:
    """Packages and their DRAM. Cores and graphics are inside a package, and psys is around it."""

    def __init__(self) -> None:
        folder = sysfs() / "class/powercap"
        self._zones = [
            name.parent
            for name in sorted(folder.glob("intel-rapl:*/name"))
            if name.read_text().startswith(("package", "dram"))
        ]
        if not self._zones:
            raise HostError(
                f"{folder} has no RAPL zone, as in most virtual machines; on a real Intel or AMD "
                "CPU run `modprobe intel_rapl_msr`, or else use an external meter"
            )
        limits = [_joules(zone / "max_energy_range_uj") for zone in self._zones]
        self.channels = [Readings(is_energy=True, wraps_at=limit) for limit in limits]
        self.poll()

    def poll(self) -> None:
        time.sleep(POLL_S)
        for zone, channel in zip(self._zones, self.channels, strict=True):
            joules = _joules(zone / "energy_uj")
            channel.add(time.monotonic(), joules)

    def close(self) -> None:
        pass


def _joules(path: Path) -> float:
    try:
        return int(path.read_text()) / 1e6
    except PermissionError:
        raise HostError(
            f"only root may read {path}; run the worker as root, or have root run chmod a+r on it"
        ) from None
    except (OSError, ValueError) as error:
        raise HostError(f"{path} gives no reading ({error}); use another meter") from None


class Recording:
    """Reads a meter, and the clocks, for as long as the `with` block lasts."""

    def __init__(self, meter: Meter, clocks: Callable[[], Mapping[str, float]]) -> None:
        self._meter, self._read_clocks = meter, clocks
        self._clocks: list[tuple[float, Mapping[str, float]]] = []
        self._done = threading.Event()
        self._thread = threading.Thread(target=self._record, daemon=True)
        self._fault: Exception | None = None

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._done.set()
        self._thread.join()

    def _record(self) -> None:
        try:
            while not self._done.is_set():
                self._meter.poll()
                now = time.monotonic()
                if not self._clocks or now - self._clocks[-1][0] >= CLOCK_POLL_S:
                    with contextlib.suppress(UnsupportedError):
                        self._clocks.append((now, self._read_clocks()))
        except Exception as error:  # it is raised in the thread that asks for a figure
            self._fault = error

    def mean_watts(self, start: float, end: float) -> float:
        if self._fault:
            raise self._fault
        watts = sum(channel.mean_watts(start, end) for channel in self._meter.channels)
        if not watts:
            raise MeterError("the meter read 0 W throughout; check that it is connected")
        return watts

    def require_movement(self) -> None:
        if any(channel.is_frozen() for channel in self._meter.channels):
            raise MeterError("the meter is stale: it read the very same, idle and under load")

    def clocks(self, start: float, end: float) -> dict[str, float]:
        inside = [clocks for moment, clocks in self._clocks if start <= moment <= end]
        names = {name for clocks in inside for name in clocks}
        return {n: statistics.median_low(c[n] for c in inside if n in c) for n in sorted(names)}
