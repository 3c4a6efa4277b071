"""An NVIDIA GPU, through NVML."""

import contextlib
from collections.abc import Iterator
from typing import Any

from warpsweep.workers.job import HostError

_ADVICE = {
    "LibraryNotFound": "no NVIDIA driver is installed here; run on the machine with the GPU",
    "DriverNotLoaded": "the NVIDIA driver is not loaded; check that nvidia-smi works",
    "NoPermission": "this user may not; run the worker as root",
}


class UnsupportedError(HostError):
    """This GPU or its driver lacks the call."""


class Gpu:
    def __init__(self, index: int) -> None:
        try:
            import pynvml
        except ImportError:
            raise HostError(
                "a GPU is read through nvidia-ml-py; in warpsweep's folder, run: "
                'pip install ".[nvml]"'
            ) from None
        self._nvml, self.index = pynvml, index
        with self._explaining("NVML cannot start"):
            pynvml.nvmlInit()
            if index >= (count := pynvml.nvmlDeviceGetCount()):
                raise HostError(f"gpu is {index}, but this host has {count}, numbered from 0")
            self._handle = pynvml.nvmlDeviceGetHandleByIndex(index)
        self.name, self.uuid = str(self.call("GetName")), str(self.call("GetUUID"))

    def call(self, function: str, *arguments: int) -> Any:
        """One of the nvmlDevice functions."""
        with self._explaining(f"{function} failed on GPU {self.index}"):
            return getattr(self._nvml, f"nvmlDevice{function}")(self._handle, *arguments)

    def clocks(self, function: str = "GetClockInfo") -> dict[str, int]:
        kinds = {"core_mhz": self._nvml.NVML_CLOCK_GRAPHICS, "mem_mhz": self._nvml.NVML_CLOCK_MEM}
        return {name: int(self.call(function, kind)) for name, kind in kinds.items()}

    def other_programs(self) -> int:
        with contextlib.suppress(HostError):
            return len(self.call("GetComputeRunningProcesses"))
        return 0

    @contextlib.contextmanager
    def _explaining(self, what: str) -> Iterator[None]:
        try:
            yield
        except self._nvml.NVMLError as error:
            name = type(error).__name__.removeprefix("NVMLError_")
            is_lacking = name in ("NotSupported", "FunctionNotFound")
            kind = UnsupportedError if is_lacking else HostError
            raise kind(f"{what}: {_ADVICE.get(name, error)}") from None
