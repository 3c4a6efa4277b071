"""Every learner's predictions for applications that it has never seen."""

import itertools
from collections.abc import Callable, Collection, Sequence

import numpy as np
import pandas as pd

from warpsweep.models.metrics import mean_error_pct
from warpsweep.models.power import thesis
from warpsweep.models.power.measurements import Mask, Measurements, Predictor
from warpsweep.models.power.physical import PhysicalModel

DEFAULT = "physical"
RANKING_BLOCKS = 5

_SINGLE: dict[str, Callable[[Measurements], Predictor]] = {
    DEFAULT: lambda data: PhysicalModel(data).predict,
    **thesis.LEARNERS,
}
_CANDIDATES = [name for name in thesis.LEARNERS if name != "zeror"]
_PUBLISHED_TOP3 = ["smoreg", "linear", "reptree"]
_ENSEMBLES = {
    name + suffix: (size, bool(suffix))
    for name, size in (("top2", 2), ("top3", 3), ("all", len(_CANDIDATES)))
    for suffix in ("", "_weighted")
}
LEARNERS = (*_SINGLE, *_ENSEMBLES, "thesis_top3")


def hold_out_each(data: Measurements, learners: Sequence[str] = LEARNERS) -> pd.DataFrame:
    """A column of predictions for each learner; a row's come from the other groups alone."""
    data.require_groups()
    blocks = data.blocks(RANKING_BLOCKS)
    errors = _errors_without_each(data, blocks) if _needs_ranking(learners) else None
    parts = []
    for group in data.groups():
        held = data.group == group
        block = next(place for place, rows in enumerate(blocks) if rows[held].any())
        parts.append(_predict(data, held, learners, errors[block] if errors else None))
    return pd.concat(parts).sort_index()


def hold_out_once(
    data: Measurements, held: Mask, learners: Sequence[str] = LEARNERS
) -> pd.DataFrame:
    """Predictions for the `held` rows from all the others."""
    training, errors = data[~held], None
    training.require_groups(2)
    if _needs_ranking(learners):
        parts = [_singles(training, b, b, _CANDIDATES) for b in training.blocks(RANKING_BLOCKS)]
        errors = _mean_errors(training, parts)
    return _predict(data, held, learners, errors)


def _needs_ranking(learners: Collection[str]) -> bool:
    return any(name in _ENSEMBLES for name in learners)


def _singles(data: Measurements, unseen: Mask, asked: Mask, names: Sequence[str]) -> pd.DataFrame:
    training = data[~unseen]
    columns = {name: _SINGLE[name](training)(data.inputs[asked]) for name in names}
    return pd.DataFrame(columns, index=np.flatnonzero(asked))


def _mean_errors(data: Measurements, parts: list[pd.DataFrame]) -> "pd.Series[float]":
    predicted = pd.concat(parts)
    measured = data.watts[predicted.index]
    return pd.Series({name: mean_error_pct(predicted[name], measured) for name in predicted})


def _errors_without_each(data: Measurements, blocks: list[Mask]) -> "list[pd.Series[float]]":
    """For each block, the candidates' cross-validated errors with that block left out wholly.

    A fit without two blocks serves both, so ten fits rank the learners for every group.
    """
    parts: list[list[pd.DataFrame]] = [[] for _ in blocks]
    for a, b in itertools.combinations(range(len(blocks)), 2):
        both = blocks[a] | blocks[b]
        predicted = _singles(data, both, both, _CANDIDATES)
        parts[a].append(predicted[blocks[b][both]])
        parts[b].append(predicted[blocks[a][both]])
    return [_mean_errors(data, part) for part in parts]


def _predict(
    data: Measurements, held: Mask, learners: Sequence[str], errors: "pd.Series[float] | None"
) -> pd.DataFrame:
    weights = {name: _weights(name, errors) for name in learners}
    needed = list(dict.fromkeys(member for shares in weights.values() for member in shares.index))
    singles = _singles(data, held, held, needed)
    return pd.DataFrame({name: singles[w.index] @ w / w.sum() for name, w in weights.items()})


def _weights(learner: str, errors: "pd.Series[float] | None") -> "pd.Series[float]":
    if learner not in _ENSEMBLES:
        return pd.Series(1.0, index=[learner] if learner in _SINGLE else _PUBLISHED_TOP3)
    assert errors is not None
    size, weighted = _ENSEMBLES[learner]
    best = errors.nsmallest(size)
    return 1 / (best + 1e-9) if weighted else pd.Series(1.0, index=best.index)
