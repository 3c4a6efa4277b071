"""How far one benchmark has got towards its goal, and how far it has to go."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise, product
from statistics import linear_regression

import numpy as np
from pydantic import BaseModel, Field

from warpsweep.campaign.samplers import SamplingSpec
from warpsweep.campaign.sections import GoalSpec, too_many_failures
from warpsweep.campaign.space.space import Space
from warpsweep.campaign.variant import Variant
from warpsweep.sql.plan import HOLDOUT, SHORT, TRAIN, RunState

# How a run was chosen. A pair is the short run of a whole run's design.
ADAPTIVE, RANDOM, PAIR = "adaptive", "random", "pair"

ROLES = (TRAIN, SHORT, HOLDOUT)
# A goal that cannot be met must not run for ever: with no other limit, this many training runs.
DEFAULT_CEILING = 1000
FIRST_FIT = 8
# From one check to the next, the training runs grow by this share or this many, if that is more.
GROWTH, LEAST_STEP = 0.2, 4
FEWEST_TESTED, MOST_HOLDOUT = 10, 200
# Enough for models that know their own error, whose bound widens as the tests get fewer.
FEWEST_TESTED_BY_ANY = 4
TRAINING_PER_HOLDOUT = 3
# Short runs are chosen from this many whole ones, and are checked against at least that many.
PILOT_RUNS, FEWEST_WHOLE = 3, 5
MOST_FAILED_SHORT = 3
# Until the error is within this factor of the goal, only one training run in so many is random.
NEAR_GOAL, RANDOM_EVERY = 1.5, 3
STABLE_CHECKS = 3
MOST_COUNTED = 20_000
# Parameters whose importances are this many points apart, or fewer, may swap places.
TIED_POINTS = 1.0
# The error falls as a power of the runs: the usual power, and the range that is believed.
USUAL_DECAY, DECAYS = 0.7, (0.4, 1.2)


@dataclass(frozen=True)
class ShortRunPlan:
    """Whether a benchmark's short runs are used, how long they are, and how many whole ones too."""

    variant: Variant | None  # None when the benchmark has whole runs only.
    reason: str  # What a short run is, or else why none is made.
    cost: float = 1.0  # Of one short run, in whole runs' time.
    error_pct: float | None = None  # Of their extrapolation, once there are pairs to tell.
    whole_runs: int = 0  # Wanted by the next check.


class Check(BaseModel, frozen=True, defer_build=True):
    """The mappings are by target."""

    runs: int  # For training, whole and short.
    holdout_runs: int = 0
    # Those whose misses gave the errors. The first release stored none, and had only the holdout.
    tested_runs: int = Field(default_factory=lambda check: check["holdout_runs"])
    error_pct: Mapping[str, float] = {}
    bound_pct: Mapping[str, float] = {}
    importance: Mapping[str, Mapping[str, float]] = {}
    kept_runs: int = 0  # Taken over from before an edit.
    short: ShortRunPlan | None = None
    any_run_tests: bool = False  # The models know their own error, so no run need be random.
    power_error_pct: float | None = None  # Of the estimates, where power is sampled.


def step_after(runs: int) -> int:
    """The number of training runs at the check that follows one at `runs`."""
    return max(runs + max(LEAST_STEP, int(GROWTH * runs)), FIRST_FIT)


@dataclass(eq=False)
class GoalProgress:
    sampling: SamplingSpec
    goal: GoalSpec | None
    targets: Sequence[str]
    ceiling: float  # Of the training runs, in whole runs' time.
    designs: float = math.inf  # How many there are to run.
    checks: list[Check] = field(default_factory=list)
    counts: Counter[tuple[str, str]] = field(default_factory=Counter)  # By role and state.
    exhausted: set[str] = field(default_factory=set)  # Roles that can have no further run.

    @classmethod
    def of(
        cls,
        sampling: SamplingSpec,
        goal: GoalSpec | None,
        targets: list[str],
        has_budget: bool,
        designs: float = math.inf,
    ) -> "GoalProgress":
        ceiling = sampling.runs or (math.inf if has_budget else DEFAULT_CEILING)
        goal = goal if designs > 1 else None  # One design has nothing to model.
        targets = list(goal.targets or targets[:1]) if goal else targets
        return cls(sampling, goal, targets, ceiling, designs)

    def count_from(self, tally: Mapping[tuple[int, str, str], int], benchmark_id: int) -> None:
        self.counts = Counter({(r, s): n for (i, r, s), n in tally.items() if i == benchmark_id})
        for role in (TRAIN, HOLDOUT):
            failed, succeeded = self.counts[role, RunState.FAILED], self.counts[role, RunState.OK]
            if too_many_failures(failed, succeeded + 20):
                self.exhausted.add(role)

    def unfinished(self, *roles: str) -> int:
        states = RunState.PENDING, RunState.RUNNING
        return sum(self.counts[role, state] for role in roles for state in states)

    def planned(self, role: str) -> int:
        """The runs that have succeeded or still may."""
        return self.counts[role, RunState.OK] + self.unfinished(role)

    @property
    def trained(self) -> int:
        """The training runs that have succeeded, whole and short."""
        return self.counts[TRAIN, RunState.OK] + self.counts[SHORT, RunState.OK]

    @property
    def short_plan(self) -> ShortRunPlan | None:
        """None while the pilot runs, and in a campaign that has no short runs."""
        return self.checks[-1].short if self.sampling.short and self.checks else None

    @property
    def short_runs_fail(self) -> bool:
        failed = self.counts[SHORT, RunState.FAILED]
        return failed >= MOST_FAILED_SHORT and failed > self.counts[SHORT, RunState.OK]

    def worth(self, whole: float, short: float) -> float:
        """The simulator time of so many runs, in whole runs."""
        return whole + short * (self.short_plan.cost if self.short_plan else 0)

    def next_role(self, whole: int, short: int) -> str | None:
        """The role of the training run that follows so many planned ones, if one may."""
        plan, left = self.short_plan, self.ceiling - self.worth(whole, short)
        roles = [TRAIN] if left >= 1 and TRAIN not in self.exhausted else []
        if plan and plan.variant and SHORT not in self.exhausted and not self.short_runs_fail:
            roles += [SHORT] * (left >= plan.cost)
            return next(iter(roles if whole < plan.whole_runs else roles[::-1]), None)
        return next(iter(roles), None)

    @property
    def can_grow(self) -> bool:
        return self.next_role(self.planned(TRAIN), self.planned(SHORT)) is not None

    @property
    def is_on_trial(self) -> bool:
        """Whether more runs must wait until a check has chosen and tried the short ones."""
        plan = self.short_plan
        return self.sampling.short and (not plan or bool(plan.variant and plan.error_pct is None))

    def is_random(self, number: int) -> bool:
        """Whether the training run with this number, from zero, must be one that can test."""
        if not self.sampling.sampler.is_adaptive:
            return True
        if not self._is_prequential or self._any_run_tests:
            return False
        kept = self.checks[-1].kept_runs if self.checks else 0
        is_started = number >= max(FIRST_FIT, kept + LEAST_STEP)
        return is_started and (self._is_near or not number % RANDOM_EVERY)

    @property
    def is_checked(self) -> bool:
        needs_model = self.goal or self.sampling.sampler.is_adaptive or self.sampling.short
        return bool(needs_model) and self.designs > 1

    @property
    def next_check(self) -> int:
        last = self.checks[-1].runs if self.checks else 0
        if self.sampling.short and not self.short_plan:
            # An edit may have kept short runs, which are no use as a pilot.
            return max(last, self.counts[SHORT, RunState.OK] + int(min(PILOT_RUNS, self.ceiling)))
        lacking = self._fewest_tested - self.checks[-1].tested_runs if self.checks else 0
        if lacking > 0 and self._is_prequential and self._is_near:
            # The check comes no later than the tests that it lacks.
            return min(self._after(last), last + lacking)
        return self._after(last)

    @property
    def is_check_due(self) -> bool:
        """A check waits for its holdout runs, though not for one that hangs."""
        done, mark = self.trained, self.next_check
        if not self.is_checked or self.is_met:
            return False
        if self.sampling.short and not self.short_plan:
            return done >= mark
        if self.checks and done <= self.checks[-1].runs:
            return False
        is_last = not self.can_grow and not self.unfinished(TRAIN, SHORT)
        if not self.goal:
            return done >= mark and not is_last
        is_awaited = self.counts[HOLDOUT, RunState.OK] < self.holdout_wanted(min(done, mark)) and (
            self.unfinished(HOLDOUT) or HOLDOUT not in self.exhausted
        )
        if is_awaited:
            return not is_last and done >= self._after(mark)
        return done >= mark or (is_last and done > 0)

    @property
    def is_met(self) -> bool:
        return bool(self.goal) and not self.missing()

    def missing(self) -> list[str]:
        """The conditions of the goal that the last check did not meet, in words."""
        if not self.goal:
            return []
        if not self.checks:
            return [f"its first check comes at {self.next_check} training runs"]
        last, goal, found = self.checks[-1], self.goal, []
        if last.runs < self._least_runs:
            found.append(f"it had {last.runs} of the {self._least_runs} runs of goal.min_runs")
        if goal.error_pct and last.tested_runs < self._fewest_tested:
            kind = "holdout " if self.sampling.holdout else "" if last.any_run_tests else "random "
            found.append(f"{last.tested_runs} of {self._fewest_tested} {kind}runs had tested it")
        elif goal.error_pct:
            for target in self.targets:
                if (bound := last.bound_pct.get(target)) is None:
                    found.append(f"too few runs had tested its model of {target}")
                elif bound > goal.error_pct:
                    found.append(f"the error of {target} may be as high as {bound:.3g}%")
        if left := self._checks_to_stability():
            found.append(
                f"its top {goal.stable_top} kept its order for {STABLE_CHECKS - left} of "
                f"{STABLE_CHECKS} checks"
            )
        return found

    def holdout_wanted(self, training: float) -> int:
        """The holdout grows along with the training runs, since a budget may end both at once."""
        least = self.sampling.holdout
        if not self.goal:
            return math.ceil(least * min(training / (self.sampling.runs or max(least, 1)), 1))
        grows = least and self.goal.error_pct and not self.sampling.short
        further = min(training / TRAINING_PER_HOLDOUT, MOST_HOLDOUT) if grows else 0
        return math.ceil(max(least * min(training / self._least_runs, 1), further))

    def runs_needed(self) -> Counter[str] | None:
        """By role, beyond the runs that have finished. None if only a budget ends them."""
        if self.is_met:
            return Counter({role: self.counts[role, RunState.RUNNING] for role in ROLES})
        if (forecast := self._forecast()) == self.ceiling == math.inf:
            return None
        wanted = Counter[str]({role: self.planned(role) for role in ROLES})
        ended = sum(n for (_, state), n in self.counts.items() if state == RunState.FAILED)
        room = self.designs - ended - wanted.total()
        role = self.next_role(wanted[TRAIN], wanted[SHORT])
        if role and (plan := self.short_plan) and plan.variant:
            wanted[TRAIN] += int(max(min(plan.whole_runs, self.ceiling) - wanted[TRAIN], 0))
            role = self.next_role(wanted[TRAIN], wanted[SHORT])
        if role:
            left = self.ceiling - self.worth(wanted[TRAIN], wanted[SHORT])
            affordable = left / self.worth(role == TRAIN, role == SHORT)
            more = forecast - wanted[TRAIN] - wanted[SHORT]
            wanted[role] += (added := int(max(min(more + 0.999, affordable, room), 0)))
            room -= added
        if HOLDOUT not in self.exhausted:
            more = self.holdout_wanted(wanted[TRAIN] + wanted[SHORT]) - wanted[HOLDOUT]
            wanted[HOLDOUT] += int(max(min(more, room), 0))
        return Counter({role: wanted[role] - self.counts[role, RunState.OK] for role in ROLES})

    @property
    def _is_prequential(self) -> bool:
        return bool(self.goal and self.goal.error_pct) and not self.sampling.holdout

    @property
    def _is_near(self) -> bool:
        """Whether the error is near the goal, or may be, since nothing has tested it yet."""
        errors = self.checks[-1].error_pct.values() if self.checks else ()
        return max(errors, default=0) <= NEAR_GOAL * ((self.goal and self.goal.error_pct) or 0)

    @property
    def _least_runs(self) -> int:
        return int(min(self.goal.min_runs, self.ceiling)) if self.goal else 0

    @property
    def _fewest_tested(self) -> int:
        if self.sampling.holdout:
            return min(FEWEST_TESTED, self.sampling.holdout)
        return FEWEST_TESTED_BY_ANY if self._any_run_tests else FEWEST_TESTED

    @property
    def _any_run_tests(self) -> bool:
        return bool(self.checks) and self.checks[-1].any_run_tests

    def _after(self, runs: int) -> int:
        step = step_after(runs)
        if runs < self._least_runs:
            is_guided = self.sampling.sampler.is_adaptive or self.sampling.short
            step = min(step, self._least_runs) if is_guided else self._least_runs
        return step if self.sampling.short else int(min(step, self.ceiling))

    def _bound(self, check: Check) -> float:
        if check.tested_runs < self._fewest_tested:
            return math.inf
        return max(check.bound_pct.get(target, math.inf) for target in self.targets)

    def _checks_to_stability(self) -> int:
        if not (self.goal and (top := self.goal.stable_top)):
            return 0
        agreeing = 0
        for check in reversed(self.checks[-STABLE_CHECKS:]):
            pairs = [[c.importance.get(t) for c in (check, self.checks[-1])] for t in self.targets]
            if not all(then and now and _same_top(then, now, top) for then, now in pairs):
                break
            agreeing += 1
        return STABLE_CHECKS - agreeing

    def _forecast(self) -> float:
        """The number of training runs at which the goal is expected to be met."""
        if not self.goal:
            return math.inf
        runs = self.next_check
        for _ in range(self._checks_to_stability() - 1):
            runs = self._after(runs)
        runs = max(runs, self._least_runs)
        known = [(c.runs, b) for c in self.checks[-5:] if 0 < (b := self._bound(c)) < math.inf]
        if not self.goal.error_pct:
            return runs
        if not known:
            return runs if self.sampling.holdout else max(runs, FIRST_FIT + self._fewest_tested)
        decay = USUAL_DECAY
        if len(known) > 2:
            logs = [[math.log(value) for value in column] for column in zip(*known, strict=True)]
            seen = -linear_regression(*logs).slope
            decay = min(max((seen + USUAL_DECAY) / 2, DECAYS[0]), DECAYS[1])
        last_runs, bound = known[-1]
        enough: float = last_runs * (bound / self.goal.error_pct) ** (1 / decay)
        return max(runs, enough)


def designs_in(space: Space) -> int:
    """Count the designs that meet the constraints, or all of a space too large to list."""
    if space.size > MOST_COUNTED:
        return space.size
    axes = [np.arange(len(parameter.values)) for parameter in space]
    indices = np.array(list(product(*axes)), dtype=np.int64)
    return int(space.allows(space.columns(indices), space.size).sum())


def _same_top(then: Mapping[str, float], now: Mapping[str, float], top: int) -> bool:
    """Whether the earlier leaders still lead, in their order."""
    order = sorted(then, key=lambda name: -then[name])
    chain = [now.get(name, 0) for name in order[:top]]
    chain.append(max((now[name] for name in now if name not in order[:top]), default=0))
    return all(first >= second - TIED_POINTS for first, second in pairwise(chain))
