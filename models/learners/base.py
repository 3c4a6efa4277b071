"""What every learner provides."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, is_dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from warpsweep.models.bottleneck.priors import ProgramPrior
from warpsweep.models.domain import Floats
from warpsweep.models.encoding import FRACTION, Encoding

Arrays = dict[str, NDArray[Any]]


@dataclass(frozen=True)
class Examples:
    """Inputs from 0 to 1, a target of about unit variance, and how much each input is doubted."""

    x: Floats
    y: Floats
    handicap: Floats
    # For a learner that knows what the inputs mean: how they were made, each row's counters
    # (NaN where it has none), and what was learnt of other programs.
    encoding: Encoding | None = None
    counters: Mapping[str, Floats] = field(default_factory=dict)
    related: Sequence[ProgramPrior] = ()

    def __len__(self) -> int:
        return len(self.y)

    def take(self, rows: NDArray[Any]) -> "Examples":
        counters = {name: counts[rows] for name, counts in self.counters.items()}
        return replace(self, x=self.x[rows], y=self.y[rows], counters=counters)

    def only(self, inputs: NDArray[np.bool_]) -> "Examples":
        return Examples(self.x[:, inputs], self.y, self.handicap[inputs])

    @property
    def is_whole(self) -> NDArray[np.bool_]:
        """Which rows are not short runs."""
        sources = [column.source for column in self.encoding.columns] if self.encoding else []
        if FRACTION not in sources:
            return np.ones(len(self), dtype=bool)
        return self.x[:, sources.index(FRACTION)] > 1 - 1e-12

    def at_most(self, count: int, seed: int) -> "Examples":
        """Rows at random. Short runs are left out first."""
        if len(self) <= count:
            return self
        order = np.random.default_rng(seed).permutation(len(self))
        return self.take(order[np.argsort(~self.is_whole[order], kind="stable")][:count])


@dataclass(frozen=True, eq=False)
class Regressor(ABC):
    """A fitted learner. It holds plain arrays, alone or in parts, and only those are stored."""

    @classmethod
    @abstractmethod
    def fit(cls, examples: Examples, seed: int) -> Self: ...

    @abstractmethod
    def predict(self, x: Floats) -> Floats: ...

    def refit(self, examples: Examples, seed: int) -> Self:
        """Fit to other rows of the same columns, starting from this fit where that helps."""
        return self.fit(examples, seed)

    def relearn(self, examples: Examples, seed: int) -> Self:
        """Fit to other rows of the same columns, with no tuning that this fit has done."""
        return self.fit(examples, seed)

    def spread(self, x: Floats) -> Floats | None:
        """The standard deviation of each prediction, where the learner has one."""
        return None

    def settings(self) -> dict[str, Any]:
        return {}


def arrays_of(whole: Any, prefix: str) -> Arrays:
    """A learner's fields, and those of its parts, by `prefix` and name."""
    arrays: Arrays = {}
    for each in fields(whole):
        value = getattr(whole, each.name)
        arrays |= arrays_of(value, prefix) if is_dataclass(value) else {prefix + each.name: value}
    return arrays


def assembled(kind: Any, arrays: Arrays, prefix: str) -> Any:
    """The inverse of `arrays_of`. A field that an earlier format lacks keeps its default."""
    own = {f.name: arrays[prefix + f.name] for f in fields(kind) if prefix + f.name in arrays}
    parts = (f for f in fields(kind) if is_dataclass(f.type))
    return kind(**own | {f.name: assembled(f.type, arrays, prefix) for f in parts})
