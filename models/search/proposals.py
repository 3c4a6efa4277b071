"""The best designs, the Pareto front, the leanest design, and what to simulate next."""

from dataclasses import replace
from typing import Literal

import numpy as np
import pandas as pd

from warpsweep.models.domain import Floats
from warpsweep.models.search.climbing import Judge, Visited, climb, visit
from warpsweep.models.search.problem import Formula, Goal, Limit, Outlook, Problem
from warpsweep.models.search.region import Points, distinct, keys
from warpsweep.models.selection import COVERAGE

# What a design is judged by. `safe` is as predicted, with limits met over the whole 90% interval.
Basis = Literal["safe", "predicted", "simulated"]

INTERVAL = ((1 - COVERAGE) / 2, (1 + COVERAGE) / 2)
LEAST_CHANCE = 0.5
# Proposals take turns at being judged by these quantiles of their possible outcomes.
OPTIMISM = (0.5, 0.97, 0.85)


def best_designs(
    problem: Problem, count: int, basis: Basis, leads: pd.DataFrame | None = None
) -> pd.DataFrame:
    """Best first, or spread along the front of several goals. Empty if none meets the limits."""
    judge = _judge(problem, basis)
    starts = _starts(problem, leads)
    if basis == "simulated":
        visited = visit(problem, judge, starts[problem.is_simulated(starts)])
    else:
        visited = climb(problem, judge, starts, seed=0)
    leaders = visited.alternatives(count)
    return problem.region.designs(visited.points[leaders[visited.excess[leaders] == 0]])


def lean_problem(problem: Problem, best: float, within_pct: float, cost: Formula) -> Problem:
    """That of the cheapest design whose goal is within `within_pct` of `best`."""
    goal = problem.goals[0]
    floor = goal.sign * best - abs(best) * within_pct / 100
    return replace(problem, goals=[Goal("cost", cost, maximize=False)], floor=(goal, floor))


def next_trials(problem: Problem, count: int, turn: int) -> pd.DataFrame:
    """Designs not yet simulated that may beat those that are. `turn` counts earlier trials."""
    starts, chosen = _starts(problem), problem.tried[:0]
    searches: dict[float, Visited] = {}
    for trial in range(turn, turn + count):
        optimism = OPTIMISM[trial % len(OPTIMISM)]
        if optimism not in searches:
            searches[optimism] = climb(problem, _hopeful(problem, optimism), starts, trial)
        chosen = np.concatenate([chosen, _news(problem, searches[optimism], chosen)])
    return problem.region.designs(chosen)


def binding_limits(problem: Problem) -> list[tuple[Limit, pd.DataFrame, bool]]:
    """Why no design meets the limits: each limit to blame, the design that comes closest to it,
    and whether the other limits are to blame as well.
    """

    def closest(limit: Limit, others: list[Limit]) -> pd.DataFrame:
        goal = Goal(limit.name, limit.excess, maximize=False)
        eased = replace(problem, goals=[], limits=others)

        def judge(points: Points) -> tuple[Floats, Floats]:
            outlook = eased.predicted(points)
            return _excess(eased, points, outlook), -outlook.each(goal.compute).max(axis=0)[:, None]

        visited = climb(eased, judge, problem.tried, seed=0)
        first = visited.leaders(1)
        return problem.region.designs(visited.points[first[visited.excess[first] == 0]])

    def is_broken(limit: Limit, design: pd.DataFrame) -> bool:
        return bool(problem.predicted(problem.region.points(design)).excess([limit]).any())

    for together in (False, True):
        found = []
        for limit in problem.limits:
            design = closest(limit, [o for o in problem.limits if together and o is not limit])
            if len(design) and is_broken(limit, design):
                found.append((limit, design, together))
        if found:
            return found
    return []


def _merits(problem: Problem, outlook: Outlook) -> Floats:
    return np.stack([goal.sign * outlook.of(goal.compute) for goal in problem.goals], axis=-1)


def _excess(problem: Problem, points: Points, outlook: Outlook, quantile: float = 0.5) -> Floats:
    """Over the limits: by the simulation where there is one, and else by the outlook."""
    excess = problem.excess(outlook)
    excess = np.quantile(excess, quantile, axis=0) if excess.ndim == 2 else excess
    if (known := problem.is_simulated(points)).any():
        excess[known] = problem.excess(problem.simulated(points[known]))
    return np.asarray(excess + np.maximum(LEAST_CHANCE - problem.chance(points), 0))


def _judge(problem: Problem, basis: Basis) -> Judge:
    def judge(points: Points) -> tuple[Floats, Floats]:
        outlook = (problem.simulated if basis == "simulated" else problem.predicted)(points)
        excess = _excess(problem, points, outlook)
        if basis == "safe" and problem.limits:
            strict = replace(problem, floor=None) if problem.floor else problem
            excess += _excess(strict, points, problem.drawn(points), INTERVAL[1])
        return excess, _merits(problem, outlook)

    return judge


def _hopeful(problem: Problem, optimism: float) -> Judge:
    def judge(points: Points) -> tuple[Floats, Floats]:
        outlook = problem.drawn(points)
        merits = np.quantile(_merits(problem, outlook), optimism, axis=0)
        # The sober turn also keeps clear of the limits, so that some trials are sure to count.
        caution = 0.8 if optimism == OPTIMISM[0] else 0.5
        return _excess(problem, points, outlook, caution), merits

    return judge


def _starts(problem: Problem, leads: pd.DataFrame | None = None) -> Points:
    """Any `leads`, then the designs that were run, the best first."""
    tried = distinct(problem.tried)
    outlook = problem.simulated(tried)
    tried = tried[np.lexsort((-_merits(problem, outlook)[:, 0], problem.excess(outlook)))]
    return tried if leads is None else np.concatenate([problem.region.points(leads), tried])


def _news(problem: Problem, visited: Visited, chosen: Points) -> Points:
    """The leading design that is new, unless there is none."""
    is_old = problem.is_simulated(visited.points) | np.isin(keys(visited.points), keys(chosen))
    # To the models, a design with the merits of an old one is that design again.
    is_twin = np.isin(visited.merits[:, 0], visited.merits[is_old, 0]) & (problem.floor is None)
    for skipped in (is_old | is_twin, is_old):
        rest = Visited(visited.points[~skipped], visited.excess[~skipped], visited.merits[~skipped])
        ranked = rest.ranked()
        if len(ranked) and rest.excess[ranked[0]] == 0:
            place = (
                0
                if len(problem.goals) == 1
                else _emptiest(rest.merits[ranked], visited.merits[is_old & (visited.excess == 0)])
            )
            return rest.points[ranked[[place]]]
    return chosen[:0]


def _emptiest(front: Floats, known: Floats) -> int:
    """The point of a front that lies farthest ahead of all that is known."""
    if not len(known):
        return 0
    scale = np.maximum(np.ptp(np.concatenate([front, known]), axis=0), 1e-300)
    return int(np.argmax([((point - known) / scale).max(axis=1).min() for point in front]))
