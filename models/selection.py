"""Cross-validation: weighs learners, measures the error and calibrates the intervals."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from warpsweep.models.domain import Floats
from warpsweep.models.learners.base import Examples, Regressor
from warpsweep.models.learners.blend import REGRESSORS, Blend

FOLDS = 5
COVERAGE = 0.9
# Folds are held out until one of these pairs of (folds, rows) is reached: more add little.
ENOUGH_HELD_OUT = ((3, 120), (1, 2000))
# From this many designs on, a hash alone fills the folds evenly enough.
STABLE_FOLD_DESIGNS = 100
# The second learner joins only if it cuts the held-out error by this many standard errors.
CLEAR_GAIN = 2.0
# The reach of a learner that has a spread of its own, and how many rows that belief is worth.
USUAL_REACH, USUAL_REACH_ROWS = 2.5, 15


@dataclass(frozen=True)
class Folds:
    """Each row's fold. If `stable`, a design keeps its fold however many rows come later."""

    of_row: NDArray[np.int64]
    stable: bool

    @classmethod
    def of(cls, designs: pd.DataFrame, seed: int) -> "Folds":
        # By content, so that repeats of one design cannot vouch for each other.
        keys = pd.util.hash_pandas_object(designs, index=False).to_numpy()
        keys = pd.util.hash_array(keys ^ np.uint64(seed))
        distinct, rank = np.unique(keys, return_inverse=True)
        stable = len(distinct) >= STABLE_FOLD_DESIGNS
        return cls(((keys if stable else rank) % FOLDS).astype(np.int64), stable)

    def held_out(self) -> list[NDArray[np.intp]]:
        parts: list[NDArray[np.intp]] = []
        for fold in np.unique(self.of_row):
            parts.append(np.flatnonzero(self.of_row == fold))
            held = sum(map(len, parts))
            if any(len(parts) >= folds and held >= rows for folds, rows in ENOUGH_HELD_OUT):
                break
        return parts


@dataclass(frozen=True)
class Validation:
    weights: dict[str, float]
    replicas: tuple[Blend, ...]
    # The held-out rows, and what was predicted for them: by each learner and by the blend.
    rows: NDArray[np.intp]
    by_learner: dict[str, Floats]
    predicted: Floats
    # Spreads either side of a prediction that covered COVERAGE of the held-out rows.
    reach: float


def train(
    names: list[str], examples: Examples, seed: int, start: Blend | None
) -> dict[str, Regressor]:
    known = start.members if start else {}
    return {
        name: (known[name].refit if name in known else REGRESSORS[name].fit)(examples, seed)
        for name in names
    }


def cross_validate(
    names: list[str],
    blind_to: Callable[[NDArray[np.intp]], Examples],
    folds: Folds,
    seed: int,
    starts: tuple[Blend, ...],
) -> Validation:
    """Every fold is tuned apart. `starts` are earlier replicas that held out the same designs.

    `blind_to` gives all the rows, encoded with nothing that was learnt from those named.
    """
    parts = folds.held_out()
    views = [blind_to(part) for part in parts]
    tests = [view.take(part) for view, part in zip(views, parts, strict=True)]
    fitted = [
        train(
            names,
            view.take(np.delete(np.arange(len(view)), part)),
            seed,
            starts[fold] if fold < len(starts) else None,
        )
        for fold, (view, part) in enumerate(zip(views, parts, strict=True))
    ]
    rows = np.concatenate(parts)
    by_learner = {
        name: np.concatenate(
            [m[name].predict(test.x) for m, test in zip(fitted, tests, strict=True)]
        )
        for name in names
    }
    truth = np.concatenate([test.y for test in tests])
    weights = _weigh(by_learner, truth)
    replicas = tuple(Blend({name: m[name] for name in weights}, weights) for m in fitted)
    predicted = _blend_unseen(by_learner, truth)
    spread = np.concatenate(
        [replica.spread(test.x) for replica, test in zip(replicas, tests, strict=True)]
    )
    reach = _conformal_quantile(np.abs(truth - predicted) / spread)
    if np.any(spread != 1):
        reach = _steadied(reach, len(rows))
    return Validation(weights, replicas, rows, by_learner, predicted, reach)


def _weigh(predictions: dict[str, Floats], truth: Floats) -> dict[str, float]:
    if len(predictions) == 1:
        return dict.fromkeys(predictions, 1.0)
    (first, a), (second, b) = predictions.items()
    shares = np.linspace(0, 1, 5)
    misses = np.abs(a + shares[:, None] * (b - a) - truth)
    gains = misses[0] - misses
    clear = gains.mean(axis=1) > CLEAR_GAIN * gains.std(axis=1) / np.sqrt(len(truth))
    share = float(shares[np.argmax(np.where(clear, gains.mean(axis=1), 0))])
    return {name: weight for name, weight in ((first, 1 - share), (second, share)) if weight}


def _blend_unseen(predictions: dict[str, Floats], truth: Floats) -> Floats:
    """Blends each row with weights chosen on other rows, lest the choice flatter the error."""
    blended = np.zeros(len(truth))
    for part in np.array_split(np.arange(len(truth)), FOLDS):
        others = {name: np.delete(values, part) for name, values in predictions.items()}
        for name, weight in _weigh(others, np.delete(truth, part)).items():
            blended[part] += weight * predictions[name][part]
    return blended


def _steadied(reach: float, rows: int) -> float:
    """A quantile of a few rows hangs on two or three, so it is drawn towards the usual one."""
    trust = max(rows / (rows + USUAL_REACH_ROWS), 2 / 3)
    # Under one spread, the folds were exact by luck, and the final model need not be.
    return float(max(reach**trust * USUAL_REACH ** (1 - trust), 1))


def _conformal_quantile(scores: Floats) -> float:
    """The score that a new row stays under with probability COVERAGE."""
    rank = COVERAGE * (len(scores) + 1)
    # Under nine rows even the largest score covers too little, so it is stretched.
    stretch = max(1, 1 / ((1 - COVERAGE) * (len(scores) + 1)))
    return float(np.interp(rank, np.arange(1, len(scores) + 1), np.sort(scores)) * stretch)
