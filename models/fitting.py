"""Fits a surrogate to a table of runs."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from warpsweep.models import one_thread
from warpsweep.models.bottleneck.priors import ProgramPrior
from warpsweep.models.domain import Domain, Floats, ModelInputError
from warpsweep.models.encoding import FRACTION, Encoding, fractions_of
from warpsweep.models.learners.base import Examples
from warpsweep.models.learners.blend import BOTTLENECK, PUBLISHED, REGRESSORS, SHORT_GP, Blend
from warpsweep.models.learners.gaussian_process import MOST_ROWS, MOST_SEARCH_ROWS
from warpsweep.models.metrics import mean_error_pct
from warpsweep.models.selection import (
    Folds,
    cross_validate,
    design_keys,
    prior_weights,
    tested,
    train,
    usual_reach,
)
from warpsweep.models.surrogate import Surrogate

FEWEST_ROWS = 5
# Short runs can make up the fewest rows, but only whole ones tell how far they mislead.
FEWEST_WHOLE_ROWS = 3
# Short runs that depart from whole ones by this much are of another phase, and only do harm.
UNLIKE_PCT = 10.0
MOST_CATEGORIES = 200
MOST_PARAMETERS = 500
# The squares of larger targets, and sums of those, would overflow.
MOST_MAGNITUDE = 1e100

LEARNERS = ("auto", *(name for name in REGRESSORS if name != SHORT_GP))


def training_rows(
    rows: pd.DataFrame, target: str, domain: Domain, *, short_runs: bool = False
) -> tuple[pd.DataFrame, Floats]:
    """The checked designs and targets of the rows that can train a model.

    With `short_runs` those are kept, and if there are any the designs have a column `FRACTION`.
    """
    if target not in rows.columns:
        others = ", ".join(str(name) for name in rows.columns if name not in domain.names)
        raise ModelInputError(f"the table has no target {target!r}; its other columns: {others}")
    if target in domain.names:
        raise ModelInputError(f"{target!r} is both the target and a parameter; make it only one")
    rows = usable(rows, target, short_runs)
    measured, designs = _measured(rows, target), _designs(rows, domain)
    is_whole = (fractions := fractions_of(rows)) == 1
    if is_whole.all():
        return designs, measured
    if len(designs[is_whole].drop_duplicates()) < 2:
        raise ModelInputError(
            f"all {is_whole.sum()} whole runs are one design; add whole runs of others"
        )
    return designs.assign(**{FRACTION: fractions}), measured


def usable(rows: pd.DataFrame, target: str, short_runs: bool) -> pd.DataFrame:
    """The rows that have a value of `target`; the whole runs among them, unless `short_runs`."""
    rows = rows[rows[target].notna()]
    fractions = fractions_of(rows)
    if (bad := ~((fractions > 0) & (fractions <= 1))).any():
        raise ModelInputError(
            f"a run's fraction is {fractions[bad][0]:g}, not above 0 and at most 1; correct it"
        )
    return rows if short_runs or (fractions == 1).all() else rows[fractions == 1]


def _measured(rows: pd.DataFrame, target: str) -> Floats:
    measured = pd.to_numeric(rows[target], errors="coerce").to_numpy(dtype=float)
    if not np.isfinite(measured).all():
        value = rows[target].tolist()[int(np.isfinite(measured).argmin())]
        raise ModelInputError(
            f"{target} = {value!r} is not a finite number; correct or drop its row"
        )
    if len(rows) and np.abs(measured).max() > MOST_MAGNITUDE:
        raise ModelInputError(
            f"{target} = {measured[np.abs(measured).argmax()]:g} is over the limit of "
            f"{MOST_MAGNITUDE:g}; if it stands for a failure, leave that run out"
        )
    if (whole := int((fractions_of(rows) == 1).sum())) < min(len(rows), FEWEST_WHOLE_ROWS):
        raise ModelInputError(
            f"{target} has {len(rows) - whole} short runs but {whole} whole ones, too few to tell "
            f"how far short runs mislead; collect at least {FEWEST_WHOLE_ROWS} whole runs"
        )
    if len(rows) < FEWEST_ROWS:
        raise ModelInputError(
            f"{target} has a value in {len(rows)} rows, too few to model; "
            f"collect at least {FEWEST_ROWS}"
        )
    if measured.min() == measured.max():
        raise ModelInputError(
            f"{target} is constant, {measured[0]:g} in all {len(rows)} rows, so no parameter has "
            "an effect to model; choose another target or widen the space"
        )
    return measured


def _designs(rows: pd.DataFrame, domain: Domain) -> pd.DataFrame:
    if len(domain.factors) > MOST_PARAMETERS:
        raise ModelInputError(
            f"{len(domain.factors)} parameters are over the limit of {MOST_PARAMETERS}; "
            "leave some out, as with import's --ignore"
        )
    designs = domain.read(rows)
    counts = designs.nunique()
    for name in (f.name for f in domain.factors if f.categorical):
        if counts[name] > MOST_CATEGORIES:
            raise ModelInputError(
                f"{name} has {counts[name]} categories, over the limit of {MOST_CATEGORIES}; "
                "if it only labels the rows, leave it out, as with import's --ignore"
            )
    if (counts == 1).all():
        raise ModelInputError(
            f"all {len(rows)} rows are one design; add rows that vary a parameter"
        )
    return designs


def fit(
    rows: pd.DataFrame,
    target: str,
    domain: Domain,
    *,
    learner: str = "auto",
    seed: int = 0,
    previous: Surrogate | None = None,
    validate: bool = True,
    related: Sequence[ProgramPrior] = (),
) -> Surrogate:
    """Model `target` from the rows that have a value for it.

    A row whose `FRACTION` is under 1 is a short run. Predictions and errors are about whole runs.
    `previous` is a warm start, used where it cannot leak held-out rows into the error.
    `related` holds other programs' priors.
    Without `validate` fitting is several times faster, but there is no `cv_error_pct`, intervals
    are not calibrated, and `auto` weighs its learners by the number of rows alone.
    """
    if learner not in LEARNERS:
        raise ModelInputError(f"{learner!r} is not a learner; use one of {', '.join(LEARNERS)}")
    seed %= 2**32
    short_runs = learner in ("auto", BOTTLENECK)
    designs, measured = training_rows(rows, target, domain, short_runs=short_runs)
    rows, whole = usable(rows, target, short_runs), np.flatnonzero(fractions_of(designs) == 1)
    keys = design_keys(designs[domain.names])
    lengths: dict[str, Any] = {}
    if short := len(designs) - len(whole):
        departure = _departure_pct(keys, fractions_of(designs), measured)
        lengths = {"whole_runs": len(whole), "short_runs": short, "departure_pct": departure}
        if (departure or 0) > UNLIKE_PCT and len(whole) >= FEWEST_ROWS:
            rows, designs = rows.iloc[whole], designs.iloc[whole][domain.names]
            designs, measured, keys = designs.reset_index(drop=True), measured[whole], keys[whole]
            whole = np.arange(len(whole))
    counters = _counters(rows, domain)
    counted = pd.DataFrame({n: c[whole] for n, c in counters.items()}, index=whole).dropna(axis=1)
    encoding = Encoding.learn(designs, measured, domain, structured=learner not in PUBLISHED)
    encoding = encoding.with_counters(designs.iloc[whole], counted)

    def encoded(by: Encoding) -> Examples:
        handicap = np.array([column.handicap for column in by.columns], dtype=float)
        x, y = by.inputs(designs), by.target(designs, measured)
        return Examples(x, y, handicap, by, counters, related)

    examples = encoded(encoding)

    def split(held_out: NDArray[np.intp]) -> tuple[Examples, Examples]:
        """Nothing of a held-out run may help: its counters, its short runs or its ratio to them."""
        is_kept = ~np.isin(keys, keys[whole[held_out]])
        kept = whole[is_kept[whole]]
        blind = encoding.with_counters_refitted(designs.iloc[kept], counted.loc[kept])
        blind = blind.with_fraction_exponent(designs[is_kept], measured[is_kept])
        view = examples if blind is encoding else encoded(blind)
        return view.take(np.flatnonzero(is_kept)), view.take(whole[tested(held_out)])

    is_auto = learner == "auto"
    weights = prior_weights(encoding, len(whole), len(designs)) if is_auto else {learner: 1.0}
    folds = Folds.of(designs[domain.names].iloc[whole], seed)
    settings: dict[str, Any] = {"asked": learner, "seed": seed, "stable_folds": folds.stable}
    # With this many rows, a fold's Gaussian process has as many as one takes, and serves as it is.
    if is_full := validate and len(whole) > 2 * MOST_ROWS:
        encoding = split(folds.held_out()[0])[0].encoding or encoding
        examples = encoded(encoding)
    start = previous if previous and _continues(previous, target, encoding, settings) else None
    error, reach = None, usual_reach(weights, validated=False)
    replicas: tuple[Blend, ...] = ()

    with one_thread():
        if validate:
            checked = cross_validate(weights, split, folds, seed, start.replicas if start else ())
            weights, reach, replicas = checked.weights, checked.reach, checked.replicas

            def error_of(predicted: Floats) -> float:
                held_out = encoding.measured(designs.iloc[whole[checked.rows]], predicted)
                return mean_error_pct(held_out, measured[whole[checked.rows]])

            error = error_of(checked.predicted)
            settings["cv_error_pct"] = {n: error_of(p) for n, p in checked.by_learner.items()}
        weights = {name: weight for name, weight in weights.items() if weight}
        # A fold has already searched on as many rows as a search takes.
        searched = replicas[0] if replicas and len(whole) > MOST_SEARCH_ROWS else None
        reused = searched.members if searched and is_full else {}
        kept = {name: member for name, member in reused.items() if name == "gp"}
        names = [name for name in weights if name not in kept]
        members = kept | train(names, examples, seed, start.model if start else searched)

    settings |= {"warm_start": start is not None, "log_target": encoding.log_target}
    settings |= {name: {"weight": weights[name], **m.settings()} for name, m in members.items()}
    settings |= lengths
    count = len(whole) + (len(np.setdiff1d(keys, keys[whole])) if short else 0)
    seen = {f: np.sort(pd.unique(designs[f.name].to_numpy())) for f in domain.factors}
    sampled = {f.name: (v if f.categorical else v[[0, -1]]).tolist() for f, v in seen.items()}
    model = Blend(members, weights)
    return Surrogate(target, count, settings, error, sampled, reach, encoding, model, replicas)


def relearnt(surrogate: Surrogate, rows: pd.DataFrame) -> Surrogate:
    """The same blend from other rows, tuned as its first replica was: without the first fold."""
    encoding, seed, tuned = surrogate.encoding, surrogate.settings["seed"], surrogate.replicas[0]
    designs, measured = training_rows(rows, surrogate.target, surrogate.domain)
    x, y = encoding.inputs(designs), encoding.target(designs, measured)
    examples = Examples(x, y, np.zeros(x.shape[1]))
    members = {name: member.relearn(examples, seed) for name, member in tuned.members.items()}
    return replace(surrogate, model=Blend(members, tuned.weights))


def _counters(rows: pd.DataFrame, domain: Domain) -> dict[str, Floats]:
    """The domain's counters that the rows have, with NaN where a row has no valid count."""
    names = [name for group in domain.counters.values() for name in group]
    names += domain.machine.counters.values() if domain.machine else ()
    counts = {
        name: pd.to_numeric(rows[name], errors="coerce").to_numpy(dtype=float)
        for name in names
        if name in rows
    }
    return {n: np.where((c >= 0) & (c <= MOST_MAGNITUDE), c, np.nan) for n, c in counts.items()}


def _departure_pct(keys: NDArray[np.uint64], fractions: Floats, measured: Floats) -> float | None:
    """How short runs vary about whole runs of the same designs, beyond each length's mean ratio."""
    logs = np.log(np.where(measured > 0, measured, np.nan))
    runs = pd.DataFrame({"key": keys, "fraction": fractions.round(2), "log": logs})
    whole = runs[fractions == 1].groupby("key").log.mean()
    ratios = (runs.log - runs.key.map(whole))[fractions < 1].dropna()
    by_length = ratios.groupby(runs.fraction[ratios.index])
    if (spare := len(ratios) - by_length.ngroups) < 2:
        return None
    return float(100 * np.sqrt(((ratios - by_length.transform("mean")) ** 2).sum() / spare))


def _continues(
    previous: Surrogate, target: str, encoding: Encoding, settings: dict[str, Any]
) -> bool:
    """Whether `previous` has the same columns and held out the same designs."""

    def layout(of: Encoding) -> list[object]:
        columns = [(c.source, c.category, c.log, c.counter) for c in of.columns]
        return [of.log_target, of.is_charged, of.domain.names, columns]

    return (
        settings["stable_folds"]
        and all(previous.settings[key] == value for key, value in settings.items())
        and previous.target == target
        and layout(previous.encoding) == layout(encoding)
    )
