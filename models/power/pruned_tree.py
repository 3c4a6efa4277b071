"""A regression tree with reduced-error pruning, which scikit-learn lacks."""

import numpy as np
from sklearn.tree import DecisionTreeRegressor

from warpsweep.models.domain import Floats

PRUNING_FOLDS = 3
LEAST_VARIANCE_SHARE = 0.001
FEWEST_IN_LEAF = 2


class PrunedTree:
    """Grown on two thirds of the rows and cut back wherever that suits the other third.

    Its leaves then take the mean of all rows, as those of Weka's REPTree do.
    """

    def __init__(self, inputs: Floats, target: Floats, seed: int = 1) -> None:
        prunes = np.random.default_rng(seed).permutation(len(target)) % PRUNING_FOLDS == 1
        self._grown = DecisionTreeRegressor(min_samples_leaf=FEWEST_IN_LEAF, random_state=seed)
        tree = self._grown.fit(inputs[~prunes], target[~prunes]).tree_
        paths = self._grown.decision_path(inputs).T
        grown_mean = tree.value[:, 0, 0]
        count, total, squares = (paths @ (prunes * target**k) for k in (0, 1, 2))
        error = squares - 2 * grown_mean * total + count * grown_mean**2
        left, right = tree.children_left, tree.children_right
        is_leaf = (left < 0) | (tree.impurity < LEAST_VARIANCE_SHARE * tree.impurity[0])
        # Children are numbered after their parents.
        for node in np.flatnonzero(~is_leaf)[::-1]:
            below = error[left[node]] + error[right[node]]
            is_leaf[node] = error[node] <= below
            error[node] = min(error[node], below)
        self._answers = (paths @ target) / (paths @ np.ones(len(target)))
        for node in np.flatnonzero(left >= 0):
            if is_leaf[node]:
                is_leaf[[left[node], right[node]]] = True
                self._answers[[left[node], right[node]]] = self._answers[node]

    def predict(self, inputs: Floats) -> Floats:
        return np.asarray(self._answers[self._grown.apply(inputs)])
