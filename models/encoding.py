"""Turns designs into the numbers that learners see, using what the domain declares."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from warpsweep.models.domain import Domain, Floats
from warpsweep.models.errors import ModelInputError


@dataclass(frozen=True)
class Column:
    """One input of a learner, which runs from 0 to 1 over the training rows."""

    source: str
    low: float = 0.0
    high: float = 1.0
    log: bool = False
    category: str | None = None
    # A parameter that is declared to act mostly through a derived feature.
    minor: bool = False

    def encode(self, values: NDArray[Any]) -> Floats:
        if self.category is not None:
            return np.asarray(values == self.category, dtype=float)
        if not self.log:
            return np.asarray((values - self.low) / (self.high - self.low), dtype=float)
        # The floor keeps a zero, such as no blocks on an infeasible design, finite.
        ratio = np.maximum(values / self.low, 1 / 16)
        return np.asarray(np.log(ratio) / np.log(self.high / self.low), dtype=float)


@dataclass(frozen=True)
class Encoding:
    """The columns of one model. The published learners are not `structured`: they get raw values."""

    domain: Domain
    columns: tuple[Column, ...]
    structured: bool

    @classmethod
    def learn(cls, designs: pd.DataFrame, domain: Domain, *, structured: bool) -> "Encoding":
        minor = {name for feature in domain.derived if structured for name in feature.replaces}
        columns: list[Column] = []
        for name, values in _sources(designs, domain, structured).items():
            seen = np.unique(values)
            if len(seen) == 1:
                continue
            if values.dtype == object:
                categories = seen[1:] if len(seen) == 2 else seen
                columns += [Column(name, category=c, minor=name in minor) for c in categories]
            elif not np.isclose(seen[0], seen[-1], rtol=1e-12, atol=0):
                log = structured and _suits_logs(seen)
                columns.append(
                    Column(name, float(seen[0]), float(seen[-1]), log, minor=name in minor)
                )
        return cls(domain, tuple(columns), structured)

    def inputs(self, designs: pd.DataFrame) -> Floats:
        sources = _sources(designs, self.domain, self.structured)
        matrix = np.empty((len(designs), len(self.columns)), order="F")
        for i, column in enumerate(self.columns):
            matrix[:, i] = column.encode(sources[column.source])
        return matrix

    def gain(self, designs: pd.DataFrame) -> Floats:
        """The factor of the target that the declared scaling accounts for."""
        if not self.structured or self.domain.scaling is None:
            return np.ones(len(designs))
        return (
            _common_scale(designs, self.domain.scaling.parameters) ** self.domain.scaling.exponent
        )


def _common_scale(designs: pd.DataFrame, names: tuple[str, ...]) -> Floats:
    values = designs[list(names)].to_numpy(dtype=float)
    if (values <= 0).any():
        row, column = np.argwhere(values <= 0)[0]
        raise ModelInputError(
            f"{names[column]} = {values[row, column]:g} (row {row + 1}) is not positive, "
            "and the target scales with it; correct or drop that row"
        )
    return np.asarray(np.exp(np.log(values).mean(axis=1)))


def _sources(designs: pd.DataFrame, domain: Domain, structured: bool) -> dict[str, NDArray[Any]]:
    sources = {name: designs[name].to_numpy() for name in domain.names}
    if not structured:
        return sources
    if domain.scaling:
        scale = _common_scale(designs, domain.scaling.parameters)
        sources |= {name: sources[name] / scale for name in domain.scaling.parameters}
    for feature in domain.derived:
        values = np.asarray(feature.compute(designs), dtype=float)
        if values.shape != (len(designs),) or not np.isfinite(values).all():
            raise ModelInputError(
                f"the derived feature {feature.name!r} did not give one finite number for each "
                f"design; check how it is computed from {', '.join(feature.inputs)}"
            )
        sources[feature.name] = values
    return sources


def _suits_logs(seen: Floats) -> bool:
    """Logs straighten power laws, but would crowd evenly spaced values that start near zero."""
    low, high = seen[0], seen[-1]
    if low <= 0:
        return False
    middle = np.median(seen)
    return bool(high <= 8 * low or middle - np.sqrt(low * high) < (low + high) / 2 - middle)
