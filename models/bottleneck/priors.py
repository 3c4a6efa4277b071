"""What other programs' fits say of a new program's coefficients (empirical Bayes)."""

import csv
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from importlib.resources import files

import numpy as np

# Against a database's own programs, the shipped priors count for this many.
DEFAULT_WEIGHT = 20


@dataclass(frozen=True)
class ProgramPrior:
    """One program's kernels, and the posterior mean and variance of each named logarithm."""

    kernels: Sequence[str]
    estimates: Mapping[str, Sequence[float]]

    def shares_a_kernel(self, kernels: Iterable[str]) -> bool:
        """By name alone, so that another signature or build of a kernel counts as the same."""
        return not set(map(_plain, self.kernels)).isdisjoint(map(_plain, kernels))


def _plain(kernel: str) -> str:
    """The function's name within a mangled one."""
    if mangled := re.match(r"_Z(\d{1,4})(.+)", kernel):
        return mangled[2][: int(mangled[1])]
    return kernel


@cache
def shipped() -> dict[str, tuple[float, float]]:
    """Each logarithm's mean and standard deviation, as `benchmarks/priors.py` tunes them."""
    with files("warpsweep.models.bottleneck").joinpath("priors.csv").open() as table:
        rows = list(csv.DictReader(table))
    return {row["name"]: (float(row["mean"]), float(row["spread"])) for row in rows}


def others(kernels: Sequence[str], known: Sequence[ProgramPrior]) -> list[ProgramPrior]:
    """The priors from other programs. One that shares a kernel may hold the runs under test."""
    return [prior for prior in known if not prior.shares_a_kernel(kernels)]


def pooled(name: str, profiles: Sequence[ProgramPrior]) -> tuple[float, float]:
    """The mean and standard deviation of `name` among programs."""
    default = shipped()[name]
    seen = [profile.estimates[name] for profile in profiles if name in profile.estimates]
    means, uncertainty = np.array([*[(default[0], default[1] ** 2)] * DEFAULT_WEIGHT, *seen]).T
    # A fit with widened priors is less sure of what its runs do not show, which is no evidence.
    variance = means.var() + np.minimum(uncertainty, default[1] ** 2).mean()
    return float(means.mean()), float(np.sqrt(variance))
