"""The optimizer's answer, as typed values and as sentences and tables."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from enum import StrEnum
from typing import Any

from warpsweep.campaign.sections import Question
from warpsweep.common.text import number
from warpsweep.common.units import Design

Grid = tuple[list[str], list[list[Any]]]
TRIALS = "the proposals that were run"


class Kind(StrEnum):
    BEST = "best"
    FRONT = "front"
    LEANEST = "leanest"
    PROPOSAL = "proposal"
    BASELINE = "baseline"


class Verdict(StrEnum):
    """Whether a design meets the constraints."""

    YES = "yes"  # by its run, or over the whole interval
    PROBABLY = "probably"  # only as predicted
    NO = "no"


@dataclass(frozen=True)
class Figures:
    """One quantity at one design: predicted with a 90% interval, and as its run gave it."""

    predicted: float | None
    low: float | None
    high: float | None
    simulated: float | None
    baseline: float | None = None  # the same quantity at the baseline design
    gain_pct: float | None = None  # by how much `value` lies above that

    @property
    def value(self) -> float | None:
        return self.predicted if self.simulated is None else self.simulated

    @property
    def is_exact(self) -> bool:
        return self.low == self.predicted == self.high


@dataclass(frozen=True)
class Entry:
    """A design in an answer. `metrics` has the goals first, then the other metrics involved."""

    parameters: Design
    kind: Kind
    meets_constraints: Verdict
    metrics: Mapping[str, Figures]

    @property
    def goal(self) -> Figures:
        """The figures of the first goal."""
        return next(iter(self.metrics.values()))

    def to_json(self) -> dict[str, Any]:
        return {
            "parameters": self.parameters,
            **asdict(self.goal),
            "kind": str(self.kind),
            "meets_constraints": str(self.meets_constraints),
            "metrics": {name: asdict(figures) for name, figures in self.metrics.items()},
        }


# By group, which is a benchmark, or `geomean` for several that are taken together.
Entries = Mapping[str, list[Entry]]


@dataclass(frozen=True)
class Answer:
    question: Question
    source: str  # of the runs behind it
    designs: Entries  # best first; a group with no answer has none
    trials: Entries | None  # the proposals that were run to verify it
    notes: list[str]
    warnings: list[str]
    baselines: Mapping[str, Entry] = field(default_factory=dict)
    modelled: Sequence[str] = ()  # the metrics that have models
    configs: Sequence[str] = ()  # the files that were written for its designs


def finite(value: float) -> float | None:
    return float(value) if math.isfinite(value) else None


def wording(question: Question) -> str:
    aims = {"maximize": question.maximize, "minimize": question.minimize}
    text = " and ".join(f"{verb} {goal}" for verb, goals in aims.items() for goal in goals)
    if question.together:
        weighted = [f"{name} x{weight:g}" for name, weight in question.benchmarks.items()]
        text += f", as the geometric mean of {', '.join(weighted) or 'all benchmarks'}"
    if question.where:
        text += f", where {' and '.join(question.where)}"
        text += " for each" if question.together else ""
    return text


def grids(answer: Answer, group: str) -> dict[str, Grid]:
    """A group's tables by title. They have its designs by their place, and then its baseline."""
    lean = f"leanest within {answer.question.within_pct or 0:g}%"
    designs = {
        lean if entry.kind == Kind.LEANEST else str(place): entry
        for place, entry in enumerate(answer.designs[group], start=1)
    }
    baseline, found = answer.baselines.get(group), {}
    every = designs | ({"baseline": baseline} if baseline else {})
    if proposals := (answer.trials or {}).get(group):
        found[TRIALS] = _trials(proposals, answer.source)
    found["the figures"] = _outcomes(answer, every)
    if baseline:
        gains = [[label, *map(_gain, entry.metrics.values())] for label, entry in designs.items()]
        found["the gain over the baseline"] = ["against the baseline", *baseline.metrics], gains
    rows = [[label, *entry.parameters.values()] for label, entry in every.items()]
    return found | {"the designs": (["design", *answer.designs[group][0].parameters], rows)}


def _outcomes(answer: Answer, designs: Mapping[str, Entry]) -> Grid:
    """Results stand beside predictions."""
    columns: dict[str, list[Any]] = {"design": list(designs)}
    for name in next(iter(designs.values())).metrics:
        figures = [entry.metrics[name] for entry in designs.values()]
        if not all(f.is_exact for f in figures):
            columns[f"{name} predicted (90%)"] = list(map(_interval, figures))
            if any(f.simulated is not None for f in figures):
                columns[f"{name} {answer.source}"] = [_short(f.simulated) for f in figures]
        elif name in answer.modelled and all(f.simulated is not None for f in figures):
            columns[f"{name} {answer.source}"] = [_short(f.predicted) for f in figures]
        else:
            columns[name] = [f.predicted for f in figures]
    return list(columns), [list(row) for row in zip(*columns.values(), strict=True)]


def flat(answer: Answer) -> Grid:
    """Every group's designs: the first goal with its interval, then each metric as expected."""
    keys = ["kind", "predicted", "low", "high", "simulated", "meets_constraints"]
    found = [(group, entry) for group, designs in answer.designs.items() for entry in designs]
    names = list(found[0][1].parameters)
    metrics = list(dict.fromkeys(m for _, e in found for m in e.metrics if m not in names))
    last = [key for key in ("baseline", "gain_pct") if key not in (*names, *metrics)]
    rows = []
    for group, entry in found:
        own = entry.to_json().get
        expected = (entry.metrics[m].predicted if m in entry.metrics else None for m in metrics)
        rows.append(
            [group, *entry.parameters.values(), *map(own, keys), *expected, *map(own, last)]
        )
    return ["benchmark", *names, *keys, *metrics, *last], rows


def _trials(proposals: Sequence[Entry], source: str) -> Grid:
    """Each proposal in turn, as predicted before it ran and as it came out."""
    uncertain = {name for p in proposals for name, f in p.metrics.items() if f.low != f.high}
    names = [name for name in proposals[0].metrics if name in uncertain]
    header = [f"{name} {side}" for name in names for side in ("predicted", source)]
    rows = []
    for place, proposal in enumerate(proposals, start=1):
        outcome = "breaks a constraint" if proposal.meets_constraints == Verdict.NO else "ok"
        outcome = "no result" if proposal.goal.simulated is None else outcome
        pairs = ((proposal.metrics[n].predicted, proposal.metrics[n].simulated) for n in names)
        rows.append([place, outcome, *(_short(value) for pair in pairs for value in pair)])
    return ["proposal", "outcome", *header], rows


def _gain(figures: Figures) -> str:
    return "" if figures.gain_pct is None else f"{figures.gain_pct:+.1f}%"


def _short(value: float | None) -> str:
    return "" if value is None else number(value, 4)


def _interval(figures: Figures) -> str:
    if figures.simulated is not None and figures.is_exact:
        return ""
    low, high = (_short(end) or "no bound" for end in (figures.low, figures.high))
    return f"{_short(figures.predicted)} ({low} to {high})"
