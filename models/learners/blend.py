"""The learners by name, and weighted means of them."""

from dataclasses import dataclass

import numpy as np

from warpsweep.models.domain import Floats
from warpsweep.models.learners.base import Regressor
from warpsweep.models.learners.baselines import NeuralNetwork, SupportVectors
from warpsweep.models.learners.gaussian_process import GaussianProcess
from warpsweep.models.learners.trees import BoostedTrees, Sgbrt, Starchart

# As in the paper, these see raw parameters and the raw target, and no declared structure.
PUBLISHED: dict[str, type[Regressor]] = {
    "sgbrt": Sgbrt,
    "starchart": Starchart,
    "ann": NeuralNetwork,
    "svm": SupportVectors,
}
REGRESSORS: dict[str, type[Regressor]] = {
    "gp": GaussianProcess,
    "xgboost": BoostedTrees,
    **PUBLISHED,
}


@dataclass(frozen=True)
class Blend:
    """Fitted learners and their weights, which sum to one."""

    members: dict[str, Regressor]
    weights: dict[str, float]

    def predict(self, x: Floats) -> Floats:
        total = np.zeros(len(x))
        for name, weight in self.weights.items() if len(x) else ():
            total += weight * self.members[name].predict(x)
        return total

    def spread(self, x: Floats) -> Floats:
        """Where predictions are more and less sure. Held-out rows give this its scale."""
        for name in self.weights:
            spread = self.members[name].spread(x)
            if spread is not None:
                return spread
        return np.ones(len(x))
