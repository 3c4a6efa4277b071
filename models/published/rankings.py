"""QIG's importance and interaction intensity, and their averages across benchmarks."""

from collections.abc import Mapping
from itertools import combinations, product
from typing import Any, Literal

import numpy as np
import pandas as pd

from warpsweep.models.errors import ModelInputError
from warpsweep.models.learners.trees import Trees
from warpsweep.models.metrics import percentages
from warpsweep.models.surrogate import Surrogate

DOMINANT_SHARE = 10
MOST_STEPS = 12


def tree_importance(
    surrogate: Surrogate, form: Literal["paper", "friedman"] = "paper"
) -> pd.DataFrame:
    """`parameter, percent` from the splits of an `sgbrt` or `starchart` model, strongest first.

    `paper`: a parameter's splits in a tree times their summed improvement, averaged over the
    trees that use it. `friedman`: the plain sum of improvements, as R's gbm reports.
    """
    if form not in ("paper", "friedman"):
        raise ModelInputError(f"{form!r} is not a form of importance; use paper or friedman")
    trees = surrogate.model.members.get(surrogate.learner)
    if not isinstance(trees, Trees) or surrogate.encoding.structured:
        raise ModelInputError(
            f"a {surrogate.learner} model has no splits on raw parameters; fit with sgbrt"
        )
    sources = {f"f{i}": column.source for i, column in enumerate(surrogate.encoding.columns)}
    splits = trees.booster.trees_to_dataframe()
    # Leaves name no feature, so grouping drops them.
    per_tree = splits.groupby([splits.Feature.map(sources), "Tree"]).Gain
    if form == "paper":
        scores = (per_tree.size() * per_tree.sum()).groupby(level=0).mean()
    else:
        scores = per_tree.sum().groupby(level=0).sum()
    names = surrogate.domain.names
    percent = percentages(scores.reindex(names, fill_value=0))
    return _strongest_first(pd.DataFrame({"parameter": names, "percent": percent}), "percent")


def interaction_intensity(surrogate: Surrogate) -> pd.DataFrame:
    """`a, b, share, dominant`: what an additive fit leaves of each pair's grid of predictions.

    The others sit at their means (a category at its first level). As published, infeasible
    cells count like any other.
    """
    factors = surrogate.domain.factors
    means = {f.name: f.grid()[0] if f.categorical else f.grid().mean() for f in factors}
    pairs = list(combinations(factors, 2))
    residual_squares = []
    for a, b in pairs:
        cells = pd.DataFrame(
            product(a.steps(MOST_STEPS), b.steps(MOST_STEPS)), columns=[a.name, b.name]
        )
        columns: dict[str, Any] = {**means, a.name: cells[a.name], b.name: cells[b.name]}
        grid = surrogate.mean(pd.DataFrame(columns)).reshape(len(a.steps(MOST_STEPS)), -1)
        # On a full grid, the least-squares fit of two factors is their row and column means.
        residuals = grid - grid.mean(axis=0) - grid.mean(axis=1, keepdims=True) + grid.mean()
        rounding = np.abs(residuals).max() < 1e-6 * np.abs(grid).max()
        residual_squares.append(0.0 if rounding else (residuals**2).sum())
    share = percentages(residual_squares)
    table = pd.DataFrame([(a.name, b.name) for a, b in pairs], columns=["a", "b"])
    return _strongest_first(table.assign(share=share, dominant=share > DOMINANT_SHARE), "share")


def average_importance(tables: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    """`parameter, percent`: the mean of benchmarks' importance tables, of any method."""
    return _average(tables, ["parameter"], "percent")


def average_interactions(tables: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    """`a, b, share, dominant`: the mean of benchmarks' interaction tables, of any method."""
    table = _average(tables, ["a", "b"], "share")
    return table.assign(dominant=table.share > DOMINANT_SHARE)


def _average(tables: Mapping[str, pd.DataFrame], keys: list[str], value: str) -> pd.DataFrame:
    if not tables:
        raise ModelInputError("there are no benchmarks to average; train at least one")
    totals = pd.concat(tables.values()).groupby(keys, sort=False, as_index=False)[[value]].sum()
    return _strongest_first(totals.assign(**{value: percentages(totals[value])}), value)


def _strongest_first(table: pd.DataFrame, column: str) -> pd.DataFrame:
    return table.sort_values(column, ascending=False, kind="stable", ignore_index=True)
