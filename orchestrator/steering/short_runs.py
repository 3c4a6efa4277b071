"""Chooses how long a benchmark's short runs are, and how many whole runs go with them."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from warpsweep.analysis.goal import FEWEST_WHOLE, PILOT_RUNS, USUAL_DECAY, ShortRunPlan, step_after
from warpsweep.analysis.short_runs import Launch, ShortRuns, part_of
from warpsweep.campaign.variant import CAP, COMMAND, Variant
from warpsweep.models.metrics import ErrorEstimate

# Launches stand for their program if they extrapolate to within this share of the error that is
# asked for, and reach kernels that have that share of its instructions.
TOLERATED_SHARE, LEAST_COVERAGE = 1 / 3, 0.9
USUAL_GOAL_PCT = 4.0
MOST_FRACTION = 0.4
# With no such launches, a run is capped at this share of the instructions.
CAP_FRACTION = 0.2
# Short runs mislead if they miss by this much, or by this share of the designs' own differences.
MISLEADING_PCT, MISLEADING_SHARE = 5.0, 0.5
MOST_COST = 0.6
MOST_UNCOMPARED = 10
# Up to this many launches every length is tried, and beyond it lengths a tenth apart.
EVERY_LENGTH = 30
MOST_COMPARED = 12
# What a model is taken to miss by, before any run has tested it.
UNTESTED_PCT = 8.0


@dataclass(frozen=True)
class Evidence:
    """What a check found out about a benchmark's model, and about its short runs."""

    runs: int
    goal_pct: float | None
    error_pct: float | None = None  # The model's, about whole runs.
    missed: ErrorEstimate | None = None  # By the short runs, against whole runs of their designs.
    spread_pct: float = 0.0  # How far the designs' results lie from their median.
    target: str = ""


def plan_short_runs(
    runs: ShortRuns, way: str | None, former: ShortRunPlan | None, found: Evidence
) -> ShortRunPlan:
    if former and not former.variant:
        return former
    tolerance = TOLERATED_SHARE * (found.goal_pct or USUAL_GOAL_PCT)
    if not (variant := former.variant if former else _choose(runs, way, tolerance)):
        return ShortRunPlan(None, "its runs cannot be shortened")
    missed = found.missed if former else None
    if missed and missed.error_pct > 2 * tolerance and way == CAP:
        longer = _shortest_that_stands(runs, tolerance)
        if longer and longer != variant:
            variant, missed = longer, None
    measured_cost = runs.cost(variant) if len(runs.by_variant.get(variant, ())) > 2 else None
    cost, error_pct = measured_cost or runs.fraction(variant), missed.error_pct if missed else None
    if missed and misleads(missed, found.spread_pct):
        reason = f"its short runs missed whole ones by {missed.error_pct:.1f}% in {found.target}"
        return ShortRunPlan(None, f"{reason} ({_describe(runs, variant)})", cost, error_pct)
    if not missed and former and len(runs.by_variant.get(variant, ())) > MOST_UNCOMPARED:
        return ShortRunPlan(None, "its short runs lack the figures to compare", cost)
    if measured_cost and measured_cost > MOST_COST:
        reason = f"a short run takes {measured_cost:.0%} of a whole one's time"
        return ShortRunPlan(None, reason, cost, error_pct)
    whole = _whole_runs_wanted(len(runs.whole), cost, variant.is_prefix, missed, found)
    return ShortRunPlan(variant, _describe(runs, variant), cost, error_pct, whole)


def _choose(runs: ShortRuns, way: str | None, tolerance_pct: float) -> Variant | None:
    if way and way != CAP:
        return Variant(command=True) if way == COMMAND else Variant(own=way)
    if not (way and runs.profile):
        return None
    tries = (tolerance_pct, 0.5), (tolerance_pct, 0.05), (MISLEADING_PCT, 0.5)
    for tolerated, bias_weight in tries:
        if variant := _shortest_that_stands(runs, tolerated, bias_weight):
            return variant
    return Variant(instructions=round(CAP_FRACTION * runs.profile.instructions))


def _shortest_that_stands(
    runs: ShortRuns, tolerance_pct: float, bias_weight: float = 0.5
) -> Variant | None:
    """The whole runs' own launches show how each candidate would have done.

    The models learn a constant bias, but it suggests a missing phase, so a part of it counts.
    """
    if not runs.profile:
        return None
    compared = runs.whole[:MOST_COMPARED]
    for variant in _prefixes(runs.reference):
        if runs.fraction(variant) > MOST_FRACTION:
            break
        if runs.profile.coverage([runs.reference[n] for n in variant.launches]) < LEAST_COVERAGE:
            continue
        ratios = [
            math.log(runs.profile.cycles(launches) / cycles)
            for run in compared
            if (cycles := (run.metrics or {}).get("cycles"))
            and (launches := part_of(runs.launches(run.run_key), variant))
        ]
        spread = np.std(ratios, ddof=1) if len(ratios) > 1 else 0.0
        if ratios and 100 * math.hypot(spread, bias_weight * np.mean(ratios)) <= tolerance_pct:
            return variant
    return None


def _prefixes(launches: Sequence[Launch]) -> Iterator[Variant]:
    count = 1
    while count < len(launches):
        # The cap lies in the next launch, so that the last one drains and reports as usual.
        cap = int(sum(launch.get("instructions", 0) for launch in launches[:count])) + 1
        yield Variant(cap, tuple(range(count)))
        count += 1 if count < EVERY_LENGTH else count // 10


def misleads(missed: ErrorEstimate, spread_pct: float = math.inf) -> bool:
    """The fewer the pairs, the larger the miss must be."""
    limit = min(MISLEADING_PCT, max(MISLEADING_SHARE * spread_pct, 1.0))
    return missed.tested >= PILOT_RUNS and missed.error_pct > limit * (1 + 1 / (missed.tested - 1))


def _whole_runs_wanted(
    whole: int, cost: float, is_free: bool, missed: ErrorEstimate | None, found: Evidence
) -> int:
    """Give each run up to the next check the length that removes the most variance a second.

    Any run reduces the model's error over the designs. Only a whole run reduces the error of the
    extrapolation, and unless it `is_free` of charge it needs a short run beside it for that.
    """
    if not missed:
        return max(whole, FEWEST_WHOLE)
    error = found.error_pct or UNTESTED_PCT
    over_designs = max(error**2 - missed.error_pct**2, error**2 / 4)
    pairs = max(whole, 1)
    for runs in range(found.runs, step_after(found.runs)):
        by_any = 2 * USUAL_DECAY * over_designs * (found.runs / runs) ** (2 * USUAL_DECAY) / runs
        by_pair = missed.bound_pct**2 * pairs / max(whole, 1) ** 2
        whole += (by_any + by_pair) / (1 if is_free else 1 + cost) > by_any / cost
    return max(whole, FEWEST_WHOLE)


def _describe(runs: ShortRuns, variant: Variant) -> str:
    if variant.command or variant.own:
        return variant.own or "its short command"
    if not variant.launches:
        return f"the first {runs.fraction(variant):.0%} of its instructions"
    return f"the first {len(variant.launches)} of its {len(runs.reference)} launches"
