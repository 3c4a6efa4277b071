"""The driver's side of each kind of simulator: from a design to a named, runnable job."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any

from warpsweep.campaign.space.occupancy import Core
from warpsweep.campaign.variant import Variant
from warpsweep.common.errors import InputError
from warpsweep.common.hashing import content_hash
from warpsweep.common.units import Design, Value
from warpsweep.sql.campaigns import Source
from warpsweep.workers.job import Job, Outcome, Result
from warpsweep.workers.process.monitor import Progress

TRIAL_CYCLES = 3000

Metrics = dict[str, float]
Row = dict[str, Any]
# Runs a job on this machine, and also says how far it got.
TrialRun = Callable[[Job], tuple[Result, Progress | None]]


class Simulator(ABC):
    """One campaign's simulator.

    A subclass is built as `Class(campaign, section, space, naming)`: the campaign file, its
    [simulator] section, its space, and what a `Workload` needs to name runs. The constructor
    raises InputError for every mistake that can be found without running anything.
    """

    source = Source.SIMULATED
    how_to_shorten = 'give it a smaller input or a cap, as short = ["program", ...]'

    def __init__(self) -> None:
        self.notes: list[str] = []  # what the user should know before hours are spent
        self.base: dict[str, Value] = {}  # each parameter's value in the unchanged simulator
        self.core: Core | None = None  # where it is known which kernels fit
        self.is_gpu = False  # whether the named parameters have their usual meaning
        self.targets: list[str] = []  # the metrics that are modelled unless the user names others
        self.usable: list[Outcome] = [Outcome.OK]  # the outcomes whose metrics count as results
        self.outputs: set[str] = set()  # arguments that name files which the benchmark writes
        self.overridden: dict[str, str] = {}  # the section's options, by the parameter that wins

    @abstractmethod
    def identity(self, benchmark: str) -> dict[str, str]:
        """Hash each thing, other than the design, on which a benchmark's results depend.

        The keys, such as "the simulator", are shown to the user when their hashes change.
        """

    @abstractmethod
    def key(self, benchmark: str, design: Design) -> str:
        """Name a run by all that decides its result, and never by names or places."""

    @abstractmethod
    def job(self, benchmark: str, design: Design) -> Job:
        """Describe a run to a worker. The first of its `files` is the main configuration."""

    def aliases(self, benchmark: str, design: Design) -> set[str]:
        """Other names of the very same simulation, which differ only in how a value is written."""
        return set()

    def pool(self, benchmark: str) -> Sequence[Design] | None:
        """List the designs that samplers may draw, if not all of the space's."""
        return None

    def shortening(self, benchmark: str) -> str | None:
        """Name the way in which `variant_job` can make this benchmark's runs short, if any.

        CAP leaves it to the driver to choose `Variant.instructions`. Any other name comes back as
        `Variant.own`, and the driver learns from whole runs how to correct such runs.
        """
        return None

    def variant_job(self, benchmark: str, design: Design, variant: Variant) -> Job:
        """Describe a run that is not the ordinary one."""
        raise InputError(f"this simulator cannot run {benchmark} as {variant.to_json()}")

    def variant_key(self, benchmark: str, design: Design, variant: Variant) -> str:
        key, cut = self.key(benchmark, design), variant.instructions or variant.launches
        key = content_hash([key, cut]) if cut else key
        if rest := replace(variant, instructions=None, launches=()).to_json():
            job, whole = self.variant_job(benchmark, design, variant), self.job(benchmark, design)
            pairs = ((job.argv, whole.argv), (job.env, whole.env), (job.inputs, whole.inputs))
            changed = [own for own, ordinary in pairs if own != ordinary]
            return content_hash([key, rest, job.files, job.settings, *changed])
        return key

    def replicate(self, benchmark: str, design: Design, job: Job, number: int) -> Job:
        """Change a job by too little to matter in itself, so that its results show their noise."""
        raise InputError("a recording has only the runs that were made; take replicates out")

    def variant_pool(self, benchmark: str, variant: Variant) -> Sequence[Design] | None:
        return self.pool(benchmark)

    def pieces(self, benchmark: str, design: Design) -> int:
        """How many pieces a run is split into, or 0. `variant_job` describes each."""
        return 0

    @staticmethod
    def joined(pieces: Sequence[Metrics], launches: Iterable[Row]) -> tuple[Metrics, list[Row]]:
        """A run's metrics and launches, from those of its pieces."""
        raise NotImplementedError

    def advice(self) -> list[str]:
        """What `check` says would make runs faster on this machine."""
        return []

    @classmethod
    def trial(cls, job: Job, run: TrialRun) -> Result:
        """Find out quickly whether a job will run."""
        return run(cls.shortened(job))[0]

    @staticmethod
    def shortened(job: Job) -> Job:
        """Make a job stop after TRIAL_CYCLES, if the simulator can. `check` runs such jobs."""
        return job
