"""What a one-at-a-time study measured. Its runs show each parameter's own effect, and no more."""

from collections.abc import Sequence
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd
from sqlalchemy import Connection

from warpsweep.analysis.findings import Change, Importance, Ranking
from warpsweep.campaign.facts import Facts
from warpsweep.campaign.space.space import CONFIG
from warpsweep.common.text import cell, listed
from warpsweep.results.campaign import facts_of, spec_of
from warpsweep.results.comparison.means import Means
from warpsweep.results.comparison.suite import ERROR
from warpsweep.results.reader import ROLE, chosen_benchmarks, read_runs
from warpsweep.sql import plan
from warpsweep.sql.campaigns import StoredCampaign
from warpsweep.sql.plan import HOLDOUT, PROPOSAL, TRAIN, Role, RunState

# A study with more designs than this is taken to be of another kind, and its runs are not read.
MOST_DESIGNS = 500
MOST_NAMED = 4


def measured_changes(
    connection: Connection,
    stored: StoredCampaign,
    targets: Sequence[str] = (),
    benchmarks: Sequence[str] = (),
) -> dict[str, dict[str, Ranking]]:
    """By target and benchmark, for those whose runs change one parameter at a time."""
    facts, tally, spec = facts_of(stored), plan.tally(connection, stored.id), spec_of(stored)
    targets, found = targets or facts.targets, dict[str, dict[str, Ranking]]()
    most = 0 if spec and spec.sampling.is_open_ended else MOST_DESIGNS
    for benchmark in chosen_benchmarks(connection, stored, benchmarks):
        if not 2 < tally[benchmark.id, TRAIN, RunState.OK] <= most:
            continue
        runs = read_runs(connection, benchmark.id, [*targets, ERROR])
        for target in (target for target in targets if target in runs):
            if ranking := changes_in(runs, facts, target):
                found.setdefault(target, {})[benchmark.name] = ranking
    return found


def changes_in(runs: pd.DataFrame, facts: Facts, target: str) -> Ranking | None:
    """Rank the parameters by the range of their changes, as a mean over any configurations."""
    runs = runs[runs[target] > 0]
    if (changed := _changed(runs, facts)) is None:
        return None
    runs = runs.reindex(changed.index, columns=[target, ERROR, CONFIG]).fillna({ERROR: 0})
    settings, texts = pd.factorize(changed.setting)
    configs, labels = pd.factorize(runs[CONFIG], use_na_sentinel=False)
    places, width = np.arange(len(texts) * len(labels)), len(labels)
    values, errors = (runs[name].to_numpy(dtype=float) for name in (target, ERROR))
    means = Means.of_repeats(values, errors, settings * width + configs, len(places))
    centres = means.at(list(texts).index("") * width + places % width)
    ratios = means.over(centres).pooled(places // width, len(texts))
    owners = dict(zip(changed.setting, changed.parameter, strict=True))
    changes, shown = [], dict[str, list[float]]()
    for place, text in enumerate(texts):
        if text and (ratio := ratios.at(place)).known:
            name, pct = owners[text], 100 * (float(ratio.value) - 1)
            low, high = [100 * (end - 1) for end in ratio.interval or ()] or (None, None)
            changes.append(Change(parameter=name, setting=text, change_pct=pct, low=low, high=high))
            is_noise = ratio.interval and not ratio.sign()
            shown.setdefault(name, [0]).append(0 if is_noise else pct)
    swings = pd.Series({name: np.ptp(own) for name, own in shown.items()}, dtype=float)
    shares = (100 * swings / (swings.sum() or 1)).sort_values(ascending=False, kind="stable")
    named = {member for name in shown for member in name.split(" & ")}
    return Ranking(
        [Importance(parameter=str(name), percent=share) for name, share in shares.items()],
        [],
        no_effect=list(shares.index[shares == 0]),
        not_varied=[p.name for p in facts.space if p.varies and p.name not in (*named, CONFIG)],
        tied=[name.split(" & ") for name in shown if " & " in name],
        training_rows=len(runs),
        method="one-at-a-time",
        changes=sorted(changes, key=lambda change: list(shares.index).index(change["parameter"])),
    )


def _changed(runs: pd.DataFrame, facts: Facts) -> pd.DataFrame | None:
    """Say what each run changes, or give None unless several parameters each change alone.

    Those that a constraint moves only together count as one.
    """
    names = [p.name for p in facts.space if p.varies and p.name != CONFIG and p.name in runs]
    # Runs that were drawn to test a model are no part of the study, and nor are their replicates.
    own = runs[~runs[ROLE].isin((HOLDOUT, PROPOSAL, Role.REPLICATE))][names].drop_duplicates()
    if len(names) < 2 or own.empty:
        return None
    if not facts.space.constraints and ((grid := own.to_numpy()) != grid[0]).sum(axis=1).max() > 2:
        return None  # Two designs cannot both be one step from a centre.
    for centre in (pd.Series(facts.baseline).reindex(names), own.mode().iloc[0]):
        counts = (own != centre).to_numpy().sum(axis=1)
        if counts.min() or (counts.max() > 1 and not facts.space.constraints):
            continue
        is_own = pd.MultiIndex.from_frame(runs[names]).isin(pd.MultiIndex.from_frame(own))
        designs = runs[names][is_own]
        records = zip(designs.to_dict("records"), (designs != centre).to_numpy(), strict=True)
        moves = [{name: design[name] for name in compress(names, row)} for design, row in records]
        groups = list(map(" & ".join, moves))
        whole: dict[Any, Any] = {p.name: p.values[0] for p in facts.space} | centre.to_dict()
        if len({*groups}) > 2 and all(
            any(facts.space.broken_constraint(whole | {name: move[name]}) for name in move)
            for move in moves
            if len(move) > 1
        ):
            settings = [", ".join(f"{n} = {cell(v)}" for n, v in move.items()) for move in moves]
            return pd.DataFrame({"parameter": groups, "setting": settings}, designs.index)
    return None


def sentence(ranking: Ranking, target: str) -> str:
    """Give each leading parameter's greatest change."""
    rising = sorted(ranking.changes or (), key=lambda change: abs(change["change_pct"]))
    greatest = {c["parameter"]: f"{c['change_pct']:+.1f}% with {c['setting']}" for c in rising}
    clauses = listed(greatest[row["parameter"]] for row in ranking.leading[:MOST_NAMED])
    text = f"Against the baseline, {target} changes by {clauses}." if clauses else ""
    idle = f"No effect was found for {listed(ranking.no_effect, 20)}." if ranking.no_effect else ""
    return f"{text} {idle}".strip()


def rows(ranking: Ranking) -> list[list[str]]:
    """Write each change for people: its setting, its percentage and its 95% interval."""
    return [
        [
            change["setting"],
            f"{change['change_pct']:+.2f}%",
            "" if change["low"] is None else f"{change['low']:+.2f} to {change['high']:+.2f}",
        ]
        for change in ranking.changes or ()
    ]
