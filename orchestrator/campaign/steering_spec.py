"""The schema of the [goal], [budget] and [[optimize]] sections."""

import contextlib
import re
from datetime import date, datetime, time, timedelta
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, model_validator

from warpsweep.campaign.fields import Section

MOST_GOALS = 3


def _percent(raw: Any) -> Any:
    return raw.strip().removesuffix("%") if isinstance(raw, str) else raw


def _listed(raw: Any) -> Any:
    return [raw] if isinstance(raw, str) else raw


def _weighted(raw: Any) -> Any:
    names = _listed(raw)
    return dict.fromkeys(map(str, names), 1.0) if isinstance(names, list) else raw


def _moment(raw: Any) -> str:
    text = raw.isoformat() if isinstance(raw, time | date) else str(raw).strip()
    text = re.sub(r"(?<![\d:+-])(\d:\d\d)", r"0\1", text)
    for kind in (time, datetime) if ":" in text else ():
        with contextlib.suppress(ValueError):
            return kind.fromisoformat(text).isoformat()
    raise ValueError(f'{text!r} is not a clock time; write it like "07:00" or "2030-01-31 07:00"')


Percent = Annotated[float, BeforeValidator(_percent)]
Texts = Annotated[list[str], BeforeValidator(_listed)]


class GoalSpec(Section):
    error_pct: Annotated[Percent, Field(gt=0, lt=100)] | None = None
    stable_top: Annotated[int, Field(ge=1)] | None = None
    targets: Texts = []
    min_runs: Annotated[int, Field(ge=10)] = 16

    @model_validator(mode="after")
    def _asks_something(self) -> Self:
        if self.error_pct is None and self.stable_top is None:
            raise ValueError("it asks for nothing; add error_pct = 3, stable_top = 3 or both")
        return self


class BudgetSpec(Section):
    runs: Annotated[int, Field(ge=1)] | None = None
    core_hours: Annotated[float, Field(gt=0)] | None = None
    until: Annotated[str, BeforeValidator(_moment)] | None = None

    @model_validator(mode="after")
    def _limits_something(self) -> Self:
        if not (self.runs or self.core_hours or self.until):
            raise ValueError('it limits nothing; add runs, core_hours or until = "07:00"')
        return self

    def deadline(self, now: datetime) -> datetime | None:
        """In local time, like `now`. A time with no date means its next coming."""
        if self.until is None:
            return None
        if "T" in self.until:
            return _local(datetime.fromisoformat(self.until))
        clock = time.fromisoformat(self.until)
        days = (now.date() + timedelta(days=ahead) for ahead in (-1, 0, 1, 2))
        return next(end for day in days if (end := _local(datetime.combine(day, clock))) > now)


def _local(moment: datetime) -> datetime:
    return moment.astimezone().replace(tzinfo=None) if moment.tzinfo else moment


class Question(Section):
    """What `optimize` is asked."""

    maximize: Texts = []
    minimize: Texts = []
    where: Texts = []
    benchmarks: Annotated[dict[str, Annotated[float, Field(gt=0)]], BeforeValidator(_weighted)] = {}
    together: bool = False
    within_pct: Annotated[Percent, Field(ge=0, lt=100)] | None = None
    cost: str | None = None
    top: Annotated[int, Field(ge=1, le=1000)] | None = None

    @property
    def goals(self) -> list[str]:
        return [*self.maximize, *self.minimize]

    @model_validator(mode="after")
    def _can_be_answered(self) -> Self:
        goals = self.goals
        if not 1 <= len(goals) <= MOST_GOALS:
            raise ValueError(
                f"there are {len(goals)} goals; give 1 to {MOST_GOALS} to maximize or minimize"
            )
        for goal in (goal for goal in goals if goals.count(goal) > 1):
            raise ValueError(f"{goal!r} is a goal twice; keep one")
        if self.within_pct is not None and len(goals) > 1:
            raise ValueError("the leanest design needs a single goal; make the others constraints")
        if self.cost and self.within_pct is None:
            raise ValueError("a cost ranks the designs within x% of the best; give that x too")
        if not self.together and set(self.benchmarks.values()) - {1.0}:
            raise ValueError("weights apply to benchmarks taken together; ask for that too")
        return self
