"""What every learner provides."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from warpsweep.models.domain import Floats

Arrays = dict[str, NDArray[Any]]


@dataclass(frozen=True)
class Examples:
    """Inputs from 0 to 1, a target of about unit variance, and how much each input is doubted."""

    x: Floats
    y: Floats
    handicap: Floats

    def __len__(self) -> int:
        return len(self.y)

    def take(self, rows: NDArray[Any]) -> "Examples":
        return Examples(self.x[rows], self.y[rows], self.handicap)

    def at_most(self, count: int, seed: int) -> "Examples":
        if len(self) <= count:
            return self
        return self.take(np.random.default_rng(seed).permutation(len(self))[:count])


@dataclass(frozen=True, eq=False)
class Regressor(ABC):
    """A fitted learner. Its fields are plain arrays, which is all that is ever stored."""

    @classmethod
    @abstractmethod
    def fit(cls, examples: Examples, seed: int) -> Self: ...

    @abstractmethod
    def predict(self, x: Floats) -> Floats: ...

    def refit(self, examples: Examples, seed: int) -> Self:
        """Fit to other rows of the same columns, starting from this fit where that helps."""
        return self.fit(examples, seed)

    def spread(self, x: Floats) -> Floats | None:
        """The standard deviation of each prediction, where the learner has one."""
        return None

    def settings(self) -> dict[str, Any]:
        return {}

    def arrays(self) -> Arrays:
        return {field.name: getattr(self, field.name) for field in fields(self)}
