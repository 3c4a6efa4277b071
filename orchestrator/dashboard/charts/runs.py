"""Figures of a campaign's runs: its progress, its trade-offs and its ratios to a baseline."""

import heapq
from collections import defaultdict
from collections.abc import Container, Mapping, Sequence
from datetime import datetime
from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_numeric_dtype

from warpsweep.campaign.facts import Facts
from warpsweep.common.text import duration
from warpsweep.dashboard import responses
from warpsweep.dashboard.charts import base
from warpsweep.dashboard.charts.base import Figure, Part
from warpsweep.dashboard.responses import SHORT_ID
from warpsweep.report import words
from warpsweep.sql.activity import Span

MOST_TICKS = 7
# Viridis without its ends, which are lost on a white page or on a dark one.
SHADES = ("#5a2a86", "#44509a", "#31688e", "#21918c", "#35b779", "#90d743", "#e5c700")

_HATCHES = ("", "/", ".", "x", "|")  # once the colours have run out
_UNITS = (("days", 86400), ("hours", 3600), ("minutes", 60), ("seconds", 1))
_COLOURS = {"ok": base.GREEN, "running": base.BLUE, "failed": base.RED, "lost": base.GREY}
MOST_NAMED_HOSTS, MOST_NAMED_LINES, MOST_OUTLINED_SLOTS = 16, 6, 64


def scatter(
    runs: pd.DataFrame, front: pd.DataFrame, x: str, y: str, facts: Facts, link: str
) -> Figure:
    """Draw runs by two columns, with a line through those on the Pareto front."""
    levels = {name: _levels(runs[name]) for name in (x, y) if not is_numeric_dtype(runs[name])}

    def points(rows: pd.DataFrame, **style: Any) -> Part:
        hover = [
            base.lines(run[:10], f"{x} = {responses.value(a, x)}", f"{y} = {responses.value(b, y)}")
            for run, a, b in zip(rows["run"], rows[x], rows[y], strict=True)
        ]
        places = rows.assign(**{name: rows[name].map(own.index) for name, own in levels.items()})
        at = {"x": places[x].tolist(), "y": places[y].tolist()}
        ids = [run[:SHORT_ID] for run in rows["run"]]
        return base.trace("scatter", hover, customdata=ids, **at | style)

    def along(name: str) -> Part:
        is_parameter = name in facts.space.parameters
        label = words.parameter_label(facts, name) if is_parameter else words.metric_label(name)
        return base.names(levels[name], label) if name in levels else base.axis(label)

    dots = {"color": base.BLUE, "opacity": 0.5, "size": 7}
    traces = [points(runs, mode="markers", marker=dots, name="runs")]
    if len(front):
        marker = {"color": base.RED, "size": 9}
        traces.append(points(front, mode="lines+markers", marker=marker, name="Pareto front"))
    return base.figure(traces, along(x), along(y), 400, link)


def parallel(
    runs: pd.DataFrame, columns: Sequence[str], parameters: Container[str], colour: str, link: str
) -> Figure:
    """Draw each run as a line across `columns`. Dragging over an axis filters by it."""
    scales = [_scale(runs[name], name in parameters) for name in columns]
    # A little spread lets the runs that share a value be seen, and picked, one by one.
    heights = np.column_stack([places for places, _ in scales])
    is_parameter = np.array([name in parameters and runs[name].nunique() <= 20 for name in columns])
    heights += np.linspace(-0.012, 0.012, len(runs))[:, None] * is_parameter
    shades = np.minimum(scales[columns.index(colour)][0] * len(SHADES), len(SHADES) - 1).astype(int)
    values, ids = runs[list(columns)].to_numpy(dtype=object), runs["run"].tolist()
    traces, opacity = [], 0.75 if len(runs) < 100 else 0.5
    for shade in sorted(set(shades)):
        members = np.flatnonzero(shades == shade)
        trace = base.trace("scatter", mode="lines+markers", hoverinfo="text", opacity=opacity)
        # A gap after each run lets one trace hold many lines.
        trace["x"] = [*range(len(columns)), None] * len(members)
        trace["y"] = [y for row in members for y in (*heights[row].round(3).tolist(), None)]
        trace["line"] = {"color": SHADES[shade], "width": 1}
        # Only a trace with markers can be selected, but thousands are slow to draw.
        trace["marker"] = {"color": SHADES[shade], "size": 1, "maxdisplayed": 1}
        trace["meta"] = {
            "runs": [ids[row][:SHORT_ID] for row in members],
            "values": values[members].tolist(),
            "texts": [list(map(responses.value, row, columns)) for row in values[members]],
        }
        traces.append(trace)
    ticks = [(x + 0.03, y, base.text(t, 12)) for x, (_, own) in enumerate(scales) for y, t in own]
    x, y, texts = zip(*ticks, strict=True)
    # As annotations, these would take longer to draw than all the lines.
    style = {"textposition": "middle right", "textfont": {"size": 10, "shadow": "auto"}}
    traces.append(base.trace("scatter", None, mode="text", x=x, y=y, text=texts, **style))
    across = base.names(columns, side="top", showgrid=True, range=[-0.2, len(columns) - 0.35])
    up = {"visible": False, "range": [-0.05, 1.05], "fixedrange": True}
    drawn = base.figure(traces, across, up, 420, link, dragmode="select")
    return drawn | {"axes": list(columns), "width": 72 * len(columns)}


def _levels(column: "pd.Series[Any]") -> list[Any]:
    return sorted(column.unique().tolist())


def _scale(column: "pd.Series[Any]", is_parameter: bool) -> tuple[Any, list[tuple[float, str]]]:
    """Place each value from 0 to 1, and choose ticks. A parameter's few levels lie evenly."""
    levels = _levels(column)
    if len(levels) > (MOST_TICKS if is_parameter else 1) and is_numeric_dtype(column):
        low, span = levels[0], levels[-1] - levels[0]
        ticks = [(part, words.number(low + part * span)) for part in (0, 0.25, 0.5, 0.75, 1)]
        return ((column - low) / span).to_numpy(dtype=float), ticks
    places = {v: n / (len(levels) - 1) if levels[1:] else 0.5 for n, v in enumerate(levels)}
    marked = levels[:: -(-len(levels) // (3 * MOST_TICKS))]
    ticks = [(places[v], v if isinstance(v, str) else words.number(v, 4)) for v in marked]
    return column.map(places).to_numpy(dtype=float), ticks


def changes(labels: Sequence[str], series: Mapping[str, Sequence[Sequence[float]]]) -> Figure:
    """Draw a bar for each label and series: a change in percent, and any ends of its interval."""
    traces = []
    for place, (name, cells) in enumerate(series.items()):
        known, hover = {row: cell for row, cell in enumerate(cells) if cell}, []
        for row, (centre, *ends) in known.items():
            interval = " to ".join(f"{end:+.1f}%" for end in ends)
            hover.append(base.lines(labels[row], f"{name}: {centre:+.1f}%", interval))
        turn, colour = divmod(place, len(base.SERIES))
        hatch = {"shape": _HATCHES[turn % len(_HATCHES)]}
        marker = {"color": base.SERIES[colour], "pattern": hatch}
        traces.append(base.bars(known, hover, name=base.text(name, 30), marker=marker))
    across = base.axis("change from the baseline", ticksuffix="%")
    height = base.height_of(len(labels), 12 + 7 * len(series)) + 30
    return base.figure(traces, across, base.rows(labels), height, shapes=[base.rule("x", 0)])


def timeline(spans: Sequence[Span], now: datetime, link: str) -> Figure:
    """Draw each attempt as a bar in a slot of its host. One that has not ended reaches `now`."""
    start = spans[0].started_at
    whole_s = (max(span.ended_at or now for span in spans) - start).total_seconds()
    unit, unit_s = next((u for u in _UNITS if whole_s >= 3 * u[1]), _UNITS[-1])
    places, hosts = _slots(spans, now)
    groups = defaultdict(list)
    for span in spans:
        kind = span.outcome or "running"
        groups[kind if kind in _COLOURS else "failed"].append(span)
    count, traces = max(places.values()) + 1, []
    edge = {"color": "#ffffff99", "width": 0.5 * (count <= MOST_OUTLINED_SLOTS)}
    for kind, group in ((kind, groups[kind]) for kind in _COLOURS if kind in groups):
        lengths = [max(((s.ended_at or now) - s.started_at).total_seconds(), 0) for s in group]
        hover = [
            base.lines(f"{s.benchmark} on {s.host}", f"{s.outcome or 'running'}, {duration(took)}")
            for s, took in zip(group, lengths, strict=True)
        ]
        bars = base.trace("bar", hover, name=kind, orientation="h", width=0.8)
        bars["base"] = [round((s.started_at - start).total_seconds() / unit_s, 4) for s in group]
        bars["x"] = [round(length / unit_s, 4) for length in lengths]
        bars["y"] = [places[span.token] for span in group]
        bars["customdata"] = [span.run[:SHORT_ID] for span in group]
        traces.append(bars | {"marker": {"color": _COLOURS[kind], "line": edge}})
    named = list(hosts)[:: -(-len(hosts) // MOST_NAMED_HOSTS)]
    slots = base.rows(named) | {"tickvals": [hosts[h] for h in named], "range": [count, -1]}
    across = base.axis(f"{unit} since {start:%Y-%m-%d %H:%M} UTC", rangemode="tozero")
    height = min(base.height_of(count, 16) + 20, 440)
    return base.figure(traces, across, slots, height, link, barmode="overlay")


def _slots(spans: Sequence[Span], now: datetime) -> tuple[dict[str, int], dict[str, float]]:
    """Give each attempt a row that is free when it starts, and each host the middle of its rows."""
    by_host = defaultdict(list)
    for span in spans:
        by_host[span.host].append(span)
    places, hosts, first = {}, {}, 0
    for host in sorted(by_host):
        ends: list[tuple[datetime, int]] = []
        for span in by_host[host]:
            is_free = ends and ends[0][0] <= span.started_at
            row = heapq.heappop(ends)[1] if is_free else len(ends)
            heapq.heappush(ends, (span.ended_at or now, row))
            places[span.token] = first + row
        hosts[host] = first + (len(ends) - 1) / 2
        first += len(ends) + 1
    return places, hosts


def error_curves(checks: Mapping[str, Sequence[Any]], goal_pct: float | None) -> Figure | None:
    """Draw each benchmark's error at every check of the goal, with a whisker up to its bound."""
    traces = []
    for (name, every), colour in zip(checks.items(), cycle(base.SERIES)):
        if own := [check for check in every if check.error_pct is not None]:
            cells = [(check.error_pct, check.bound_pct) for check in own]
            hover = [base.lines(name, "{:.2f}% (bound {:.2f}%)".format(*cell)) for cell in cells]
            points = {"x": [check.runs for check in own], "y": [check.error_pct for check in own]}
            style = {"line": {"color": colour}, "error_y": base.whiskers(cells) | {"color": colour}}
            key = {"name": base.text(name, 22)} if len(checks) <= MOST_NAMED_LINES else {}
            line = base.trace("scatter", hover, mode="lines+markers", **key)
            traces.append(line | points | style)
    label = {"label": {"text": "goal", "textposition": "start", "yanchor": "top"}}
    goal = [base.rule("y", goal_pct) | label] if goal_pct else []
    up = base.axis("mean error and its bound (%)", rangemode="tozero")
    return base.figure(traces, base.axis("training runs"), up, shapes=goal) if traces else None
