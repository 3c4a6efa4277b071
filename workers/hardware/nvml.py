"""An NVIDIA GPU, through NVML."""

import contextlib
import os
import threading
from collections.abc import Iterator, Mapping
from itertools import takewhile
from typing import Any

from warpsweep.workers.job import HostError

_ADVICE = {
    "LibraryNotFound": "no NVIDIA driver is installed here; run on the machine with the GPU",
    "DriverNotLoaded": "the NVIDIA driver is not loaded; check that nvidia-smi works",
    "NoPermission": "this user may not; run the worker as root",
}
_SHARED = "and its power and clocks are those of the whole board; use a GPU with MIG off"


class UnsupportedError(HostError):
    """This GPU or its driver lacks the call."""


class NotVisibleError(HostError):
    """The GPU is not among those that this process may use."""


class Gpu:
    """`which` is a UUID, or an index as nvidia-smi gives it in this process's view."""

    def __init__(self, which: int | str) -> None:
        try:
            import pynvml
        except ImportError:
            advice = 'in warpsweep\'s folder, run: pip install ".[nvml]"'
            raise HostError(f"a GPU is read through nvidia-ml-py; {advice}") from None
        self._nvml, self.label = pynvml, str(which)
        with self._explaining("NVML cannot start"):
            pynvml.nvmlInit()
            count = pynvml.nvmlDeviceGetCount()
        if isinstance(which, str):  # CUDA takes the start of a UUID too
            found = [index for index in range(count) if self._uuid_at(index).startswith(which)]
            if len(found) != 1:
                raise NotVisibleError(f"{which} is not one of this host's GPUs; see nvidia-smi -L")
            which = found[0]
        if which >= count:
            raise HostError(f"there is no GPU {which}: this host has {count}, numbered from 0")
        with self._explaining(f"GPU {self.label} cannot be found"):
            self._handle = pynvml.nvmlDeviceGetHandleByIndex(which)
        self.uuid, self.name = str(self.call("GetUUID")), str(self.call("GetName"))

    def _uuid_at(self, index: int) -> str:
        """NVML also counts the GPUs that are lost or another job's, and refuses to open those."""
        try:
            return str(self._nvml.nvmlDeviceGetUUID(self._nvml.nvmlDeviceGetHandleByIndex(index)))
        except self._nvml.NVMLError:
            return ""

    def call(self, function: str, *arguments: int) -> Any:
        """One of the nvmlDevice functions."""
        with self._explaining(f"{function} failed on GPU {self.label}"):
            return getattr(self._nvml, f"nvmlDevice{function}")(self._handle, *arguments)

    def clocks(self, function: str = "GetClockInfo") -> dict[str, int]:
        kinds = {"core_mhz": self._nvml.NVML_CLOCK_GRAPHICS, "mem_mhz": self._nvml.NVML_CLOCK_MEM}
        return {name: int(self.call(function, kind)) for name, kind in kinds.items()}

    def is_partitioned(self) -> bool:
        """Whether MIG splits it into instances."""
        with contextlib.suppress(UnsupportedError):
            return bool(self.call("GetMigMode")[0])
        return False

    def other_programs(self) -> int | None:
        """None where NVML will not say."""
        with contextlib.suppress(HostError):
            return len(self.call("GetComputeRunningProcesses"))
        return None

    def is_busy(self, cancel: threading.Event) -> bool:
        """Whether kernels go on running on it, or NVML will not say."""
        with contextlib.suppress(HostError):
            if self.call("GetUtilizationRates").gpu:
                cancel.wait(2)
            return bool(self.call("GetUtilizationRates").gpu)
        return True

    @contextlib.contextmanager
    def _explaining(self, what: str) -> Iterator[None]:
        try:
            yield
        except self._nvml.NVMLError as error:
            name = type(error).__name__.removeprefix("NVMLError_")
            is_lacking = name in ("NotSupported", "FunctionNotFound", "Deprecated")
            kind = UnsupportedError if is_lacking else HostError
            raise kind(f"{what}: {_ADVICE.get(name, error)}") from None


def allotted(number: int, env: Mapping[str, str]) -> Gpu:
    """The GPU of that number among those that CUDA_VISIBLE_DEVICES leaves to this process."""
    listed = {**os.environ, **env}.get("CUDA_VISIBLE_DEVICES")
    if listed is None:
        gpu = Gpu(number)
    else:
        entries = [entry.strip() for entry in listed.split(",")]
        # CUDA reads the list up to its first entry that is not valid.
        usable = list(takewhile(lambda e: e.isdigit() or e.startswith(("GPU-", "MIG-")), entries))
        if number >= len(usable):
            raise HostError(
                f"gpu is {number}, but CUDA_VISIBLE_DEVICES={listed!r} leaves {len(usable)}, "
                "numbered from 0; correct gpu, or ask the batch system for more"
            )
        if (entry := usable[number]).startswith("MIG-"):
            raise HostError(f"{entry} is a MIG instance, {_SHARED}")
        gpu = Gpu(int(entry) if entry.isdigit() else entry)
    if gpu.is_partitioned():
        raise HostError(f"GPU {gpu.label} is split into MIG instances, {_SHARED}")
    return gpu
