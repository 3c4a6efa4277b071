"""The schema of the [cluster] section."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from warpsweep.campaign.fields import Bytes, LocalPath, Seconds, Section, Text, keyword

MAX_SLOTS = 1024
BATCH_KINDS = ("slurm", "pbs", "sge", "lsf")

Kind = Literal["local", "ssh", "slurm", "pbs", "sge", "lsf", "joined", "scheduler"]


class WorkerSpec(Section):
    """Paths here are a worker's, so they are not resolved on the driver's machine."""

    slots: Annotated[int, Field(ge=1, le=MAX_SLOTS)] | None = None
    memory: Bytes | None = None
    python: str | None = None
    workdir: str | None = None
    root: str | None = None
    paths: dict[str, str] = {}
    env: dict[str, Text] = {}
    ssh_options: list[Text] = []


class HostSpec(WorkerSpec):
    host: Annotated[str, Field(pattern=r"^\w[\w.@:%-]*$")]

    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, raw: Any) -> Any:
        return {"host": raw} if isinstance(raw, str) else raw


class ClusterSpec(WorkerSpec):
    """Its worker settings are the defaults for each host or batch job."""

    kind: Annotated[Kind, BeforeValidator(keyword)] = "local"
    name: Annotated[str, Field(pattern=r"^\w[\w.-]*$")] | None = None
    listen: str | None = None  # the address at which workers reach the scheduler
    port: Annotated[int, Field(ge=0, le=65535)] = 0
    dashboard: Annotated[int, Field(ge=1, le=65535)] | None = None  # a port on loopback
    reconnect: Seconds = 120
    patience: Seconds | None = None  # with no host ready for this long, a campaign halts

    hosts: list[HostSpec] = []

    jobs: Annotated[int, Field(ge=1, le=10_000)] = 1
    walltime: Seconds | None = None
    queue: str | None = None
    account: str | None = None
    directives: list[str] = []
    prologue: list[str] = []

    address: str | None = None
    certificates: LocalPath | None = None
    insecure: bool = False

    def settings_of(self, host: HostSpec) -> WorkerSpec:
        given = host.model_dump(exclude_defaults=True, exclude={"host"})
        shared = self.model_dump(include=set(WorkerSpec.model_fields))
        for table in ("paths", "env"):
            given[table] = shared[table] | given.get(table, {})
        return WorkerSpec(**shared | given)

    @model_validator(mode="after")
    def _suits_kind(self) -> Self:
        if (self.kind == "ssh") != bool(self.hosts):
            raise ValueError('kind = "ssh" and hosts = [...] go together; give both')
        if (self.kind == "scheduler") != bool(self.address):
            raise ValueError('kind = "scheduler" and address = "tls://..." go together; give both')
        if self.kind in BATCH_KINDS and not (self.slots and self.memory and self.walltime):
            raise ValueError(f"each {self.kind} job needs slots, memory and walltime; give all")
        if self.kind == "joined" and not self.port:
            raise ValueError("workers that join by themselves need a fixed port; add port = 8786")
        names = [host.host for host in self.hosts]
        if len(set(names)) < len(names):
            raise ValueError("a host is listed twice; list it once, with more slots")
        return self
