"""Fits the models whose data have changed, and stores each as a new version."""

import json
import logging
import re
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from enum import StrEnum
from typing import Annotated, NamedTuple

import pandas as pd

from warpsweep.analysis.findings import Finding
from warpsweep.analysis.training_runs import REPEATS, Relatives, training_runs
from warpsweep.analysis.versions import (
    CurrentVersion,
    FitRequest,
    Version,
    fills_memory,
    make_versions,
)
from warpsweep.campaign.facts import Facts
from warpsweep.common.errors import InputError, suggestion
from warpsweep.common.hashing import content_hash
from warpsweep.common.log import PROGRESS
from warpsweep.common.options import Benchmarks, CampaignName, Option, request
from warpsweep.common.text import counted
from warpsweep.models.fitting import LEARNERS
from warpsweep.results.campaign import facts_of
from warpsweep.results.filters import match
from warpsweep.results.reader import OUTCOME, ROLE, RUN, chosen_benchmarks, metric_names, split
from warpsweep.sql import campaigns, model_versions, plan
from warpsweep.sql.campaigns import StoredBenchmark
from warpsweep.sql.database import Database
from warpsweep.sql.model_versions import ModelVersion
from warpsweep.workers.gpgpusim.counters import is_rate
from warpsweep.workers.job import Outcome

logger = logging.getLogger(__name__)

Target = Annotated[
    str | None, Option("A stored metric; by default the campaign's first target.", metavar="COL")
]


class Action(StrEnum):
    FITTED = "fitted"
    HELD_BACK = "held back"  # stored, but worse than the version in use
    UNCHANGED = "unchanged"
    SKIPPED = "skipped"


@dataclass(frozen=True)
class Trained:
    benchmark: str
    target: str
    action: Action
    detail: str = ""  # why it was skipped, or how it is worse than the version before

    @property
    def is_new(self) -> bool:
        return self.action in (Action.FITTED, Action.HELD_BACK)

    @property
    def why_skipped(self) -> str:
        return f"no model of {self.target} for {self.benchmark}: {self.detail}"

    @property
    def warning(self) -> str | None:
        """To be shown whenever a new model is worse than the one before."""
        model = f"the new model of {self.target} for {self.benchmark}"
        if self.action == Action.HELD_BACK:
            return f"{model} is stored but not in use: {self.detail}. `train --force` overrules"
        is_worse = self.action == Action.FITTED and self.detail
        return f"{model} is in use, but {self.detail}" if is_worse else None


def train(
    database: Database,
    name: str,
    *,
    targets: Sequence[str] = (),
    benchmarks: Sequence[str] = (),
    learner: str | None = None,
    force: bool = False,
    growth: float = 1.0,
    jobs: int = 1,
) -> list[Trained]:
    """A model is refitted once its runs have changed, and have grown by the factor `growth`.

    By default the targets are the campaign's own and any other that has a model.
    Up to `jobs` models are fitted at a time.
    """
    if learner is not None and learner not in LEARNERS:
        raise InputError(f"{learner!r} is not a learner; {suggestion(learner, LEARNERS)}")
    with database.read() as connection:
        stored = campaigns.get(connection, name)
        chosen = chosen_benchmarks(connection, stored, benchmarks)
        history = model_versions.history(connection, stored.id)
    facts, targets = facts_of(stored), [target_of(database, name, target) for target in targets]
    wanted = list(dict.fromkeys(targets or [*facts.targets, *(m.target for m in history)]))
    options = _Options(learner, force, growth, facts, history, Relatives(database, stored))
    steps: list[FitRequest | Trained] = []
    done: list[Trained] = []
    for benchmark in chosen:
        with database.read() as connection:
            runs = training_runs(connection, stored, benchmark.id, wanted)
        steps += [_step(database, options, benchmark, target, runs) for target in wanted]
        fits = [step for step in steps if isinstance(step, FitRequest)]
        if benchmark is chosen[-1] or fills_memory(fits, jobs):
            with closing(make_versions(fits, jobs)) as made:
                done += [
                    s if isinstance(s, Trained) else _store(database, s, next(made)) for s in steps
                ]
            steps, fits = [], []
    return done


def log_problems(done: Sequence[Trained], prefix: str = "") -> None:
    """Models that were skipped for the same cause share one note."""
    alike: dict[str, list[Trained]] = {}
    for result in done:
        if result.action == Action.SKIPPED:
            cause = re.sub(r"\d", "", result.detail.replace(result.target, ""))
            alike.setdefault(cause, []).append(result)
        elif result.warning:
            logger.warning(prefix + result.warning)
    for first, *rest in alike.values():
        more = f" (likewise {len(rest)} more models)" if rest else ""
        logger.info(f"{first.why_skipped}{more}")


def models_in_use(
    database: Database, name: str, target: str, benchmarks: Sequence[str] = ()
) -> list[ModelVersion]:
    """The models of `target`, training those that are missing.

    A benchmark that cannot have one is an error if it was named or if none can, else a note.
    """

    def history() -> list[ModelVersion]:
        with database.read() as connection:
            every = model_versions.history(connection, stored.id)
        return [model for model in every if model.target == target and model.benchmark in names]

    with database.read() as connection:
        stored = campaigns.get(connection, name)
        names = [each.name for each in chosen_benchmarks(connection, stored, benchmarks)]
        tally = plan.tally(connection, stored.id)
    known = history()
    if missing := [n for n in names if not any(m.in_use and m.benchmark == n for m in known)]:
        logger.log(PROGRESS, f"Fitting {counted(len(missing), 'missing model')} of {target}")
        done, known = train(database, name, targets=[target], benchmarks=missing), history()
        for result in (result for result in done if result.action == Action.SKIPPED):
            if benchmarks or not known:
                raise InputError(result.why_skipped)
            logger.info(result.why_skipped)
    if stale := ", ".join(
        latest.benchmark
        for latest in {model.benchmark: model for model in known}.values()
        if tally[latest.benchmark_id, plan.TRAIN, plan.RunState.OK] > Finding.of(latest).successes
    ):
        logger.info(f"{stale} has runs that its model has not seen; run `warpsweep train`")
    return sorted((m for m in known if m.in_use), key=lambda model: names.index(model.benchmark))


@request
def versions(
    database: Database,
    campaign: CampaignName,
    *,
    target: Annotated[str | None, Option("Only this metric.", metavar="COL")] = None,
    benchmarks: Benchmarks = (),
) -> list[Finding]:
    """Every stored version of a campaign's models, in use or not."""
    with database.read() as connection:
        stored = campaigns.get(connection, campaign)
        chosen = [each.name for each in chosen_benchmarks(connection, stored, benchmarks)]
        return [
            Finding.read(connection, model)
            for model in model_versions.history(connection, stored.id)
            if target in (None, model.target) and model.benchmark in chosen
        ]


def target_of(database: Database, name: str, asked: str | None) -> str:
    """The metric that was asked for, or else the campaign's first target."""
    with database.read() as connection:
        stored = campaigns.get(connection, name)
        own = facts_of(stored).targets
        if target := next(iter(own), None) if asked is None else match(asked, own):
            return target
        if asked is None:
            raise InputError(f"{name} has no target of its own; give --target")
        known = dict.fromkeys([*own, *metric_names(connection, stored)])
    if asked not in known:
        raise InputError(f"no run of {name} has a metric {asked!r}; {suggestion(asked, known)}")
    return asked


def _store(database: Database, fit: FitRequest, version: Version | str) -> Trained:
    names = fit.benchmark.name, fit.target
    if isinstance(version, str):
        return Trained(*names, Action.SKIPPED, version)
    with database.write() as connection:
        if not model_versions.add(connection, *version, fit.after):
            return Trained(*names, Action.UNCHANGED)
    action = Action.FITTED if version.values["in_use"] else Action.HELD_BACK
    return Trained(*names, action, version.values["note"] or "")


class _Options(NamedTuple):
    learner: str | None
    force: bool
    growth: float
    facts: Facts
    history: list[ModelVersion]
    relatives: Relatives


def _step(
    database: Database,
    options: _Options,
    benchmark: StoredBenchmark,
    target: str,
    runs: pd.DataFrame,
) -> FitRequest | Trained:
    facts = options.facts
    if not any(parameter.varies for parameter in facts.space):
        return Trained(benchmark.name, target, Action.SKIPPED, "no parameter varies")
    earlier = [m for m in options.history if (m.benchmark_id, m.target) == (benchmark.id, target)]
    current = next((model for model in earlier if model.in_use), None)
    learner = options.learner or facts.learner
    # A learner that was chosen by hand stays until the campaign names another.
    if not options.learner and current and current.structure["facts"]["learner"] == learner:
        learner = current.settings["asked"]
    training, holdout = split(runs, target)
    short = runs[(runs[ROLE] == plan.SHORT) & runs[target].notna()] if target in runs else runs[:0]
    if training.empty and short.empty:
        why = f"no training run has a value of {target}"
        if (runs[OUTCOME] == Outcome.LIMIT).any() and not is_rate(target):
            why = f"a cap cut its runs short, so they give rates such as ips, and no whole {target}"
        return Trained(benchmark.name, target, Action.SKIPPED, why)
    shape = [facts.to_json()[part] for part in ("space", "core", "derived", "scaling", "is_gpu")]
    if facts.pricing and target in facts.pricing.metrics:
        shape.append(facts.pricing.digest)
    keys = [sorted(rows[RUN].tolist()) for rows in (training, holdout)]
    keys += [sorted(short[RUN].tolist())] if len(short) else []
    keys += [runs[REPEATS].dropna().tolist()] if REPEATS in runs else []
    digest = content_hash([keys, benchmark.needs, shape, learner])
    if earlier and not options.force:
        before = earlier[-1].training_rows + earlier[-1].settings.get("short_runs", 0)
        has_grown = (
            options.growth == 1
            or len(training) >= options.growth * earlier[-1].training_rows
            or len(training) + len(short) >= options.growth * before
        )
        if earlier[-1].data_digest == digest or not has_grown:
            return Trained(benchmark.name, target, Action.UNCHANGED)
    former = None
    if current:
        with database.read() as connection:
            known = model_versions.run_keys(connection, current.id)
            former = CurrentVersion(current, model_versions.payload(connection, current.id), known)
    structure = json.loads(json.dumps({"facts": facts.to_json(), "needs": benchmark.needs}))
    structure["prices"] = facts.pricing and facts.pricing.digest
    insist = options.force or bool(current and current.settings["asked"] != learner)
    return FitRequest(
        benchmark,
        target,
        learner,
        structure,
        digest,
        training,
        holdout,
        successes=int((runs[ROLE] == plan.TRAIN).sum()),
        former=former,
        after=earlier[-1].version if earlier else 0,
        insist=insist,
        short=short,
        related=options.relatives.of(benchmark, target, len(training)),
    )
