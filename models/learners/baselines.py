"""QIG's other two baselines. scikit-learn fits them, and only their weights are kept."""

import warnings
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.spatial.distance import cdist

from warpsweep.models.domain import Floats
from warpsweep.models.learners.base import Examples, Regressor

MOST_ROWS = 10_000


@dataclass(frozen=True, eq=False)
class NeuralNetwork(Regressor):
    """One hidden layer of 16 tanh units."""

    hidden_weights: Floats
    hidden_bias: Floats
    output_weights: Floats
    output_bias: Floats

    @classmethod
    def fit(cls, examples: Examples, seed: int) -> Self:
        # scikit-learn takes a second to import, and the default learners do not need it.
        from sklearn.exceptions import ConvergenceWarning
        from sklearn.neural_network import MLPRegressor

        examples = examples.at_most(MOST_ROWS, seed)
        network = MLPRegressor(
            hidden_layer_sizes=(16,),
            activation="tanh",
            solver="lbfgs",
            alpha=0.1,
            random_state=seed,
        )
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            network.fit(examples.x - 0.5, examples.y)
        (hidden, output), (hidden_bias, output_bias) = network.coefs_, network.intercepts_
        return cls(hidden, hidden_bias, output[:, 0], output_bias)

    def predict(self, x: Floats) -> Floats:
        hidden = np.tanh((x - 0.5) @ self.hidden_weights + self.hidden_bias)
        return np.asarray(hidden @ self.output_weights + self.output_bias)


@dataclass(frozen=True, eq=False)
class SupportVectors(Regressor):
    """Support vector regression with a radial kernel."""

    vectors: Floats
    weights: Floats
    bias: Floats

    @classmethod
    def fit(cls, examples: Examples, seed: int) -> Self:
        from sklearn.svm import SVR

        examples = examples.at_most(MOST_ROWS, seed)
        machine = SVR(C=10, gamma="auto").fit(examples.x, examples.y)
        return cls(machine.support_vectors_, machine.dual_coef_[0], machine.intercept_)

    def predict(self, x: Floats) -> Floats:
        blocks = np.array_split(x, len(x) // 1024 + 1)
        distances = (cdist(block, self.vectors, "sqeuclidean") for block in blocks)
        return np.concatenate(
            [np.exp(-d / x.shape[1]) @ self.weights + self.bias for d in distances]
        )
