"""The designs: their range, the front of speed against cost, the review and the proposals."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from warpsweep.analysis import forecast as wording
from warpsweep.analysis.findings import pareto_front
from warpsweep.analysis.optimizer import answers
from warpsweep.analysis.optimizer.answers import Answer, Entries
from warpsweep.campaign.fields import loaded
from warpsweep.campaign.space.space import describe
from warpsweep.common.text import cell, listed
from warpsweep.report import canvas, words
from warpsweep.report.data import Chart, Figure, Note, Part, ReportData, Section, Table
from warpsweep.sql import steering
from warpsweep.workers.metrics import AREA, CATALOGUE, TOTAL_POWER

POWER = "power_w"
SPEEDS = ("ips", "time_s")
MOST_POINTS = 400
MOST_LISTED = 20
MOST_ANSWERS = 6


def quartiles(data: ReportData, target: str) -> dict[str, list[float]]:
    """Return each benchmark's least value, quartiles and greatest value."""
    return {
        name: runs[target].astype(float).quantile([0, 0.25, 0.5, 0.75, 1]).tolist()
        for name, runs in data.runs_with(target).items()
    }


def ranges_section(data: ReportData, target: str) -> Section | None:
    if not (spreads := quartiles(data, target)):
        return None
    metric, shown = words.metric(target), dict(list(spreads.items())[: canvas.MOST_ROWS])
    caption = (
        f"The range of {metric}: least to greatest, the middle half of the runs, and the median."
        + words.left_out(len(shown), len(spreads))
    )
    rows = []
    for name, runs in data.runs_with(target).items():
        least, median, most = spreads[name][::2]
        ratio = words.times(most / least) if least > 0 else ""
        rows.append([name, len(runs), *words.amounts([least, median, most], target), ratio])
    header = ["benchmark", "runs", "least", "median", "greatest", "greatest / least"]
    chart = Chart(f"range-{target}", caption, partial(_draw_ranges, data.label(target), shown))
    return Section(f"Range of {metric}", [chart, Table("The range in numbers", header, rows, True)])


def _draw_ranges(label: str, spreads: Mapping[str, list[float]], figure: Figure) -> None:
    axes = canvas.row_panel(figure, list(map(words.short, spreads)), words.short(label, 60))
    least, lower, median, upper, greatest = pd.DataFrame(spreads).to_numpy()
    y = np.arange(len(spreads))
    axes.hlines(y, least, greatest, color=canvas.COLOURS[0], lw=0.9)
    axes.hlines(y, lower, upper, color=canvas.COLOURS[5], lw=8)
    axes.plot(median, y, "|", ms=8, mew=1.3, color=canvas.INK)
    if canvas.is_wide(least.min(), greatest.max()):
        canvas.log_scale(axes, "x")
        axes.set_xlabel(f"{axes.get_xlabel()}, log scale")


def front(runs: pd.DataFrame, speed: str, cost: str = POWER) -> pd.DataFrame:
    """The runs that no other beats in both, from the least cost to the most."""
    return pareto_front(runs, cost, speed, maximize=[speed] * (CATALOGUE[speed].direction > 0))


def front_sections(data: ReportData) -> list[Section | None]:
    """The fronts in the simulator's own power, in total power and in area."""
    priced = {TOTAL_POWER: "front-total-power", AREA: "front-area"} if data.facts.pricing else {}
    return [_section(data, cost, name) for cost, name in {POWER: "front", **priced}.items()]


def _section(data: ReportData, cost: str, chart: str) -> Section | None:
    speed = next((name for name in SPEEDS if data.runs_with(name, cost)), SPEEDS[0])
    every = {name: runs for name, runs in data.runs_with(speed, cost).items() if len(runs) > 1}
    if not every:
        return None
    metric, noun = words.metric(speed), words.metric(cost)
    shown = dict(list(every.items())[: canvas.MOST_PANELS])
    caption = f"The {metric}-{noun} front: the runs that no other beats in both. Grey dots are "
    is_sampled = any(len(runs) > MOST_POINTS for runs in shown.values())
    caption += f"a sample of {MOST_POINTS} runs." if is_sampled else "the other runs."
    caption += words.left_out(len(shown), len(every))
    draw = partial(_draw_runs, speed, cost, shown)
    parts: list[Part] = [Chart(chart, caption, draw, compares_power=cost == POWER)]
    if caveat := data.facts.power_caveat([cost]):
        parts.append(Note(words.sentence(caveat)))
    names, rows = [parameter.name for parameter in data.facts.space if parameter.varies], []
    for name, runs in every.items() if data.view.is_page else ():
        for run in canvas.spread_out(front(runs, speed, cost).to_dict("records"), MOST_LISTED):
            figures = (words.amount(run[each], each, 4) for each in (speed, cost))
            rows.append([name, *figures, *(cell(run.get(each)) for each in names)])
    title = f"The designs on the front, at most {MOST_LISTED} for each benchmark"
    parts.append(Table(title, ["benchmark", metric, noun, *names], rows, folded=True))
    return Section(f"The {metric}-{noun} front", parts)


def _draw_runs(speed: str, cost: str, shown: Mapping[str, pd.DataFrame], figure: Figure) -> None:
    x, y = map(words.metric_label, (cost, speed))
    for axes, runs in canvas.titled_panels(figure, shown, xlabel=x, ylabel=y):
        some = runs.sample(min(len(runs), MOST_POINTS), random_state=0)
        best, colour = front(runs, speed, cost), canvas.COLOURS[3]
        axes.plot(some[cost], some[speed], "o", ms=2, mew=0, color=canvas.GREY, alpha=0.5)
        axes.step(best[cost], best[speed], "o-", where="post", ms=2.2, lw=0.8, color=colour)


def review_section(data: ReportData) -> Section | None:
    facts, design = data.facts, data.facts.reference_design
    if not (facts.pricing and design and "ips" in data.findings and data.view.is_page):
        return None
    from warpsweep.analysis import review  # It loads the models.

    with data.database.read() as connection:
        loaded = review.load(connection, data.stored.id, data.benchmarks, data.runs)
    if not loaded or not (found := review.review_steps(facts, design, list(loaded.values()))):
        return None
    watts = f" and {words.number(found.total_power_w)} W in all" if found.total_power_w else ""
    mean = ", as the geometric mean of the benchmarks" if len(loaded) > 1 else ""
    header = ["parameter", "from", "to", "IPS (%)", "mm²", "W", "IPS per mm²", "IPS per W", ""]
    rows = [[*row[:3], row[3] and round(row[3], 2) + 0.0, *row[4:]] for row in found.grid()[1]]
    parts: list[Part] = [
        f"The baseline ({describe(design)}) takes {words.number(found.area_mm2)} mm\u00b2, and is "
        f"predicted to give {words.amount(found.ips, 'ips')} IPS{watts}{mean}.",
        *map(words.sentence, facts.pricing.notes(design)),
        *(Note(words.sentence(caveat)) for caveat in filter(None, [facts.power_caveat([AREA])])),
        Table("What each parameter's next step is predicted to gain and to cost", header, rows),
    ]
    return Section("The worth of each step", parts)


def stopping(data: ReportData) -> Section | None:
    if not (forecast := data.progress.steering):
        return None
    names = [benchmark.name for benchmark in data.benchmarks]
    shown = replace(forecast, benchmarks={name: forecast.benchmarks[name] for name in names})
    parts: list[Part] = [
        " ".join(wording.sentences(forecast)),
        Table("Each benchmark's runs, and how near it is to its end", *wording.grid(shown)),
        *wording.remarks(shown),
    ]
    checks = {
        name: {check.runs: check.bound_pct for check in benchmark.checks if check.bound_pct}
        for name, benchmark in shown.benchmarks.items()
    }
    goal_pct = forecast.goal and forecast.goal.error_pct
    if goal_pct and any(checks.values()):
        caption = (
            "The most that the error is likely to be, at each check. "
            "A benchmark stops once that is under the dashed goal."
        )
        parts.append(Chart("stopping", caption, partial(_draw_checks, checks, goal_pct)))
    return Section("When it stops", parts)


def optimization_section(data: ReportData) -> Section | None:
    with data.database.read() as connection:
        stored = steering.optimizations(connection, data.stored.id, MOST_ANSWERS)
    wanted = {benchmark.name for benchmark in data.benchmarks}
    parts: list[Part] = []
    for number, answer in enumerate((loaded(Answer, each) for each in stored), start=1):
        is_joint = answer.question.together
        groups = [g for g, found in answer.designs.items() if found and (is_joint or g in wanted)]
        parts += _answer(answer, groups, number) if groups else ()
    return Section("Proposed designs", parts) if parts else None


def _answer(answer: Answer, groups: list[str], number: int) -> Iterator[Part]:
    question, trials = answer.question, answer.trials or {}
    basis = "Every design listed was run" if trials else "Figures with an interval are predictions"
    notes = "".join(f" Note that {note}." for note in answer.notes)
    yield f"To {answers.wording(question)}. {basis}.{notes}"
    yield from (Note(f"Warning: {warning}.") for warning in answer.warnings)
    goals, drawn = question.goals, groups[: canvas.MOST_PANELS]
    if len(goals) > 1:
        fronts = {group: answer.designs[group] for group in drawn}
        caption = f"The Pareto front of {listed(goals)}, with 90% intervals."
        yield Chart(f"proposed-front-{number}", caption, partial(_draw_front, goals, fronts), True)
    if tried := {group: trials[group] for group in drawn if trials.get(group)}:
        caption = f"{goals[0]} of each proposal: predicted before its run (rings), and as run."
        yield Chart(f"proposals-{number}", caption, partial(_draw_trials, goals[0], tried), True)
    for place, group in enumerate(groups):
        for title, grid in answers.grids(answer, group).items():
            yield Table(f"{group}: {title}", *grid, folded=place > 0 or title == answers.TRIALS)


def _draw_checks(checks: Mapping[str, Any], goal_pct: float, figure: Figure) -> None:
    axes = canvas.line_panel(figure, checks, xlabel="training runs", ylabel="error bound (%)")
    axes.axhline(goal_pct, color=canvas.GREY, ls="--", lw=0.8)
    latest = max(own[max(own)] for own in checks.values() if own)
    axes.set_ylim(0, min(axes.get_ylim()[1], 4 * max(goal_pct, latest)))


def _draw_front(goals: list[str], fronts: Entries, figure: Figure) -> None:
    up, across = (words.short(words.metric_label(goal)) for goal in goals[:2])
    for axes, designs in canvas.titled_panels(figure, fronts, xlabel=across, ylabel=up):
        for place, design in enumerate(designs, start=1):
            spans = [(f.value, f.low, f.high) for f in map(design.metrics.__getitem__, goals[:2])]
            (y, *y_ends), (x, *x_ends) = np.array(spans, dtype=float)
            axes.plot(x_ends, [y, y], [x, x], y_ends, color=canvas.FAINT)
            axes.plot(x, y, "o", color=canvas.COLOURS[0], zorder=3)
            axes.annotate(str(place), (x, y), (3, -7), textcoords="offset points", fontsize=6)


def _draw_trials(goal: str, tried: Entries, figure: Figure) -> None:
    label = words.short(words.metric_label(goal))
    for axes, trials in canvas.titled_panels(figure, tried, xlabel="proposal", ylabel=label):
        turns = range(1, len(trials) + 1)
        pairs = np.array([(each.goal.predicted, each.goal.simulated) for each in trials], float)
        axes.plot(turns, pairs[:, 0], "o", mfc="none", ms=5, color=canvas.GREY)
        axes.plot(turns, pairs[:, 1], "o", color=canvas.COLOURS[0])
        axes.locator_params("x", integer=True)
