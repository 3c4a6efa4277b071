"""The keys of a campaign file that say how a real device is measured."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from warpsweep.campaign.fields import Command, Expanded, Name, Regex, Seconds, Section, keyword


class MeterSpec(Section):
    kind: Literal["nvml", "rapl", "external"] = "external"
    command: Command | None = None
    pattern: Regex | None = None
    unit: Literal["W", "mW", "uW", "kW", "J", "mJ", "uJ", "Wh", "kWh"] = "W"
    wraps_at: Annotated[float, Field(gt=0)] | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_kind(cls, raw: Any) -> Any:
        return {"kind": keyword(raw)} if isinstance(raw, str) else raw

    @field_validator("pattern")
    @classmethod
    def _has_group(cls, pattern: str | None) -> str | None:
        if pattern is not None and not re.compile(pattern).groups:
            raise ValueError(rf"'{pattern}' has no group; bracket the reading, as in '(\S+) W'")
        return pattern

    @model_validator(mode="after")
    def _command_if_external(self) -> Self:
        if (self.kind == "external") != bool(self.command):
            raise ValueError('give "nvml", "rapl" or { command = ["program", ...] }')
        return self


class Measuring(Section):
    meter: MeterSpec = Field(default_factory=lambda: MeterSpec(kind="nvml"))
    gpu: Annotated[int, Field(ge=0)] | None = None
    device: Name | None = None
    set_clocks: bool = False
    repeats: Annotated[int, Field(ge=1, le=100)] = 3
    min_time: Seconds = 3.0
    idle_time: Seconds = 2.0
    settle_time: Seconds = 1.5
    profiler: Expanded | None = None

    @field_validator("profiler")
    @classmethod
    def _known_profiler(cls, program: str | None) -> str | None:
        if program and not re.search(r"(ncu|nvprof|nv-nsight-cu-cli)[^/]*$", program):
            raise ValueError(f"{program!r} is not ncu or nvprof; name one, or give its path")
        return program
