"""One version of a model: the fit, its error, its rankings and the data for its figures."""

import os
from collections.abc import Generator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy
from sqlalchemy import Connection

from warpsweep.analysis.changes import MOST_DESIGNS, changes_in
from warpsweep.analysis.domain import domain_of
from warpsweep.analysis.findings import MENTIONED_PERCENT
from warpsweep.analysis.helper_process import end_with_parent, loky_environment
from warpsweep.analysis.training_runs import noise_pct
from warpsweep.campaign.facts import Facts
from warpsweep.models import one_thread
from warpsweep.models.bottleneck.priors import ProgramPrior
from warpsweep.models.domain import Domain, ModelInputError
from warpsweep.models.fitting import fit, relearnt
from warpsweep.models.learners.gaussian_process import MOST_ROWS, MOST_TUNING_ROWS
from warpsweep.models.metrics import mean_error_pct, misses_pct
from warpsweep.models.selection import Folds, tested
from warpsweep.models.sensitivity.confounding import confounded, with_confounding
from warpsweep.models.sensitivity.curves import Background
from warpsweep.models.sensitivity.explanation import Explanation, explain, rough_importance
from warpsweep.models.surrogate import Surrogate, dump, load
from warpsweep.results.reader import RUN, SAMPLER
from warpsweep.sql import model_versions
from warpsweep.sql.campaigns import StoredBenchmark
from warpsweep.sql.model_versions import ModelVersion

FEWEST_TEST_ROWS = 5
# A new model is worse if it misses the same runs by this factor and these points more, and luck
# would do that less often than this. It is held back only beyond the larger factor.
NOTICEABLY_WORSE, CLEARLY_WORSE, NEGLIGIBLE_PCT = 1.1, 1.25, 0.05
LUCK, SMALL_MISS_PCT = 0.005, 0.5
# A process must repay its start, and several large fits at once could exhaust the memory.
FITS_PER_PROCESS = 3
MOST_PARALLEL_ROWS = 20_000
MOST_CHECKS = 300
MOST_SURFACES = 3
# Where the target spans this factor, a large relative effect can have a small importance.
WIDE_RANGE = 3
# The learning curve refits on these fractions of the rows, and on no more rows than this.
CURVE_FRACTIONS = (1 / 8, 1 / 4, 1 / 2)
MOST_CURVE_ROWS = 8000
FEWEST_CURVE_ROWS = 8
MOST_CURVE_TESTS = 2000


def stored_domain(structure: Mapping[str, Any], target: str) -> Domain:
    return domain_of(Facts.from_json(structure["facts"]), structure["needs"], target)


def load_surrogate(connection: Connection, model: ModelVersion) -> Surrogate:
    """A stored version, on the space and kernels that it was fitted with."""
    domain = stored_domain(model.structure, model.target)
    return load(model_versions.payload(connection, model.id), domain)


class CurrentVersion(NamedTuple):
    model: ModelVersion
    payload: bytes
    run_keys: list[str]


@dataclass(frozen=True)
class FitRequest:
    """All that a fit needs, so that another process can do it with no database."""

    benchmark: StoredBenchmark
    target: str
    learner: str
    structure: dict[str, Any]
    digest: str
    training: pd.DataFrame
    holdout: pd.DataFrame
    successes: int  # training runs, with or without a value of the target
    former: CurrentVersion | None
    after: int  # the latest version, in use or not
    insist: bool  # put it in use even if it is worse
    related: Sequence[ProgramPrior] = ()
    short: pd.DataFrame = field(default_factory=pd.DataFrame)


class Version(NamedTuple):
    values: dict[str, Any]
    ranks: list[dict[str, Any]]


def fills_memory(requests: Sequence[FitRequest], jobs: int) -> bool:
    """Whether these should be fitted before any more runs are read."""
    is_enough = jobs == 1 or len(requests) >= FITS_PER_PROCESS * jobs
    return is_enough and sum(len(request.training) for request in requests) >= MOST_PARALLEL_ROWS


def make_versions(
    requests: Sequence[FitRequest], jobs: int
) -> Generator[Version | str, None, None]:
    """Each request's version, or why there is none."""
    jobs = min(jobs, len(requests) // FITS_PER_PROCESS)
    if jobs < 2 or any(len(request.training) > MOST_PARALLEL_ROWS for request in requests):
        yield from map(_try_version, requests)
        return
    from joblib import Parallel, delayed

    pool = Parallel(
        jobs,
        return_as="generator",
        max_nbytes=None,
        idle_worker_timeout=5,
        initializer=end_with_parent,
        initargs=(os.getpid(),),
    )
    with loky_environment():
        versions = pool(delayed(_try_version)(request) for request in requests)
    yield from versions


def _try_version(request: FitRequest) -> Version | str:
    try:
        with one_thread():
            return make_version(request)
    except ModelInputError as error:
        return str(error)


def make_version(request: FitRequest) -> Version:
    target, training, former = request.target, request.training, _load_former(request)
    domain = stored_domain(request.structure, target)
    if len(short := request.short) and len(request.holdout):
        # A short run of a holdout design would give its whole run away.
        own, held = (pd.MultiIndex.from_frame(domain.read(r)) for r in (short, request.holdout))
        short = short[~own.isin(held)]
    rows = pd.concat([training, short], ignore_index=True) if len(short) else training
    surrogate = fit(
        rows, target, domain, learner=request.learner, previous=former, related=request.related
    )
    holdout = request.holdout if len(request.holdout) >= FEWEST_TEST_ROWS else request.holdout[:0]
    if holdout.empty:
        checks = out_of_fold(surrogate, training).assign(measured=training[target])
        error = surrogate.cv_error_pct or 0.0
    else:
        checks = surrogate.predict(holdout).assign(measured=holdout[target])
        error = mean_error_pct(checks.predicted, checks.measured)
    in_use, note = _verdict(request, former, checks)
    groups = confounded(domain.read(rows).drop_duplicates() if len(short) else domain.read(rows))
    explanation = _shown_by(rows, request, with_confounding(explain(surrogate), groups))
    curve = learning_curve(surrogate, training, holdout, error, short)
    values = {
        "benchmark_id": request.benchmark.id,
        "target": target,
        "in_use": in_use,
        "note": note,
        "learner": surrogate.learner,
        "settings": surrogate.settings,
        "data_digest": request.digest,
        "training_rows": len(training),
        "holdout_rows": len(request.holdout),
        "run_keys": training[RUN].tolist(),
        "error_pct": error,
        "error_from": "cross-validation" if holdout.empty else "holdout",
        "structure": request.structure,
        "findings": _plot_data(surrogate, explanation, checks)
        | {"learning_curve": curve, "successes": request.successes, "confounded": groups}
        | {"noise_pct": noise_pct(training, target)}
        | ({"prior": asdict(surrogate.profile)} if surrogate.profile else {})
        | ({"short_runs": asdict(surrogate.short_runs)} if surrogate.short_runs else {}),
        "payload": dump(surrogate),
    }
    return Version(values, _ranks(explanation))


def _shown_by(runs: pd.DataFrame, request: FitRequest, found: Explanation) -> Explanation:
    """A model has an opinion on every parameter and pair. Keep only what the runs can show."""
    facts, pairs = Facts.from_json(request.structure["facts"]), found.interactions
    if len(runs) <= MOST_DESIGNS and (measured := changes_in(runs, facts, request.target)):
        shares = found.importance.parameter.map(measured.percents).fillna(0)
        table = found.importance.assign(percent=shares, low=shares, high=shares)
        table = table.sort_values("percent", ascending=False, kind="stable")
        idle = tuple(measured.no_effect or ())
        return replace(found, importance=table, interactions=pairs[:0], no_effect=idle)
    columns = {name: runs[name.partition(" & ")[0]] for name in {*pairs.a, *pairs.b}}
    moved = {name: column != column.mode().get(0) for name, column in columns.items()}
    together = [(moved[a] & moved[b]).any() for a, b in zip(pairs.a, pairs.b, strict=True)]
    return found if all(together) else replace(found, interactions=pairs[together])


def _load_former(request: FitRequest) -> Surrogate | None:
    if request.former is None:
        return None
    try:
        domain = stored_domain(request.former.model.structure, request.target)
        return load(request.former.payload, domain)
    except ModelInputError:  # training is how a damaged model is mended
        return None


def _verdict(
    request: FitRequest, former: Surrogate | None, checks: pd.DataFrame
) -> tuple[bool, str | None]:
    """Whether the new model goes into use, and what to announce if it is worse.

    Both predict the same runs, since an error also rises when new runs show a harder region.
    """
    if former is None or request.former is None:
        return True, None
    runs, known = pd.concat([request.training, request.holdout]), request.former.run_keys
    tests = runs[runs.index.isin(checks.index) & ~runs[RUN].isin(known)]
    try:
        if tests.empty and request.training[RUN].tolist() == known:
            guessed = out_of_fold(former, request.training).predicted
        else:
            guessed = pd.Series(former.mean(former.domain.read(tests)), tests.index)
    except ModelInputError:  # the space has gained a category since
        return True, None
    if len(guessed := guessed[guessed.index.isin(checks.index)]) < FEWEST_TEST_ROWS:
        return True, None
    both = checks.loc[guessed.index]
    old, new = misses_pct(guessed, both.measured), misses_pct(both.predicted, both.measured)
    # Large misses scatter widely, which hides a far worse model unless ratios are tested too.
    rises = np.array([new - old, np.log((new + SMALL_MISS_PCT) / (old + SMALL_MISS_PCT))])
    reach = scipy.special.stdtrit(len(new) - 1, 1 - LUCK) / len(new) ** 0.5
    is_luck = (rises.mean(axis=1) <= reach * rises.std(axis=1, ddof=1)).all()
    if is_luck or new.mean() <= max(NOTICEABLY_WORSE * old.mean(), old.mean() + NEGLIGIBLE_PCT):
        return True, None
    return request.insist or bool(new.mean() < CLEARLY_WORSE * old.mean()), (
        f"worse than version {request.former.model.version}: {new.mean():.2f}% against "
        f"{old.mean():.2f}% on {len(new)} runs that neither was fitted to"
    )


def _ranks(explanation: Explanation) -> list[dict[str, Any]]:
    names = {"a": "parameter", "b": "other", "share": "percent"}
    pairs = explanation.interactions.rename(columns=names)
    return [
        {"place": place, **{k: row.get(k) for k in (*names.values(), "low", "high")}}
        for table in (explanation.importance, pairs)
        for place, row in enumerate(records(table), start=1)
    ]


def records(table: pd.DataFrame) -> list[dict[str, Any]]:
    """Rows as JSON holds them: None for NaN, and no more digits than a model can mean."""

    def plain(value: Any) -> Any:
        if not isinstance(value, float):
            return value
        if value.is_integer() and abs(value) < 1e6:
            return int(value)
        return float(f"{value:.10g}") if np.isfinite(value) else None

    return [{str(k): plain(v) for k, v in row.items()} for row in table.to_dict("records")]


def out_of_fold(surrogate: Surrogate, training: pd.DataFrame) -> pd.DataFrame:
    designs, encoding = surrogate.domain.read(training), surrogate.encoding
    parts = []
    folds = Folds.of(designs, surrogate.settings["seed"]).held_out()
    for replica, rows in zip(surrogate.replicas, map(tested, folds), strict=True):
        x = encoding.inputs(designs.iloc[rows])
        # Intervals are slow, and only those of the rows that are shown are needed.
        centre, margin, step = replica.predict(x), np.full(len(x), np.nan), len(x) // MOST_CHECKS
        margin[:: step or 1] = surrogate.reach * replica.spread(x[:: step or 1])
        ends = {"predicted": centre, "low": centre - margin, "high": centre + margin}
        answer = {name: encoding.measured(designs.iloc[rows], y) for name, y in ends.items()}
        parts.append(pd.DataFrame(answer, index=training.index[rows]))
    return pd.concat(parts).sort_index()


def _plot_data(
    surrogate: Surrogate, explanation: Explanation, checks: pd.DataFrame
) -> dict[str, Any]:
    pairs, background = explanation.interactions[:MOST_SURFACES], Background(surrogate)
    shown = checks.dropna(subset="low")
    shown = shown.sample(min(len(shown), MOST_CHECKS), random_state=0).sort_index()
    is_wide = checks.measured.max() > WIDE_RANGE * checks.measured.min() > 0
    minor = explanation.importance.parameter[explanation.importance.percent < MENTIONED_PERCENT]
    return {
        "swings_pct": {
            name: round(background.swing_pct(name), 2)
            for name in minor
            if is_wide and name not in explanation.not_varied
        },
        "no_effect": explanation.no_effect,
        "not_varied": explanation.not_varied,
        "tied": explanation.tied,
        "too_few_rows": explanation.too_few_rows,
        "notable_pairs": [
            [r["a"], r["b"]] for r in records(explanation.interactions) if r["notable"]
        ],
        "pair_variance_pct": explanation.interactions.variance_pct.tolist(),
        "curves": {
            name: records(background.curve(name))
            for name in explanation.importance.parameter
            if name not in explanation.not_varied
        },
        "surfaces": [
            {"a": a, "b": b, "cells": records(background.surface(a, b))}
            for a, b in zip(pairs.a, pairs.b, strict=True)
        ],
        "checks": records(shown[["measured", "predicted", "low", "high"]]),
    }


def learning_curve(
    surrogate: Surrogate,
    training: pd.DataFrame,
    holdout: pd.DataFrame,
    error_pct: float,
    short: pd.DataFrame,
) -> list[dict[str, Any]]:
    """Fits to parts of the rows, tested on the holdout or else on the other rows.

    The parts are the first rows only where a sampler drew them, since a table may be sorted.
    """
    if len(short):  # Fits to whole runs alone would be of another model.
        return [{"rows": len(training), "error_pct": error_pct}]
    target, domain, learner = surrogate.target, surrogate.domain, surrogate.settings["asked"]
    rows, points = len(training), []
    is_shuffled = holdout.empty or training[SAMPLER].isin(("imported", "grid")).any()
    # Tuning sees a fixed number of rows, so the larger parts share that of a fold's model.
    is_tuned = rows > MOST_ROWS and learner in ("auto", "gp")
    if is_tuned and holdout.empty:
        fold = Folds.of(domain.read(training), surrogate.settings["seed"]).held_out()[0]
        holdout = training.iloc[fold].sample(frac=1, random_state=0)
        training = training.drop(holdout.index)
    training = training.sample(frac=1, random_state=0) if is_shuffled else training
    for fraction in CURVE_FRACTIONS:
        size = round(fraction * min(rows, 2 * MOST_CURVE_ROWS))
        if size < FEWEST_CURVE_ROWS:
            continue
        test = (training[size:] if holdout.empty else holdout)[:MOST_CURVE_TESTS]
        try:
            if is_tuned and size >= MOST_TUNING_ROWS:
                model = relearnt(surrogate, training[:size])
            else:
                model = fit(training[:size], target, domain, learner=learner, validate=False)
        except ModelInputError:  # the first rows may all have one value
            continue
        error = mean_error_pct(model.mean(domain.read(test)), test[target])
        points.append({"rows": size, "error_pct": error, "importance": rough_importance(model)})
    return [*points, {"rows": rows, "error_pct": error_pct}]
