"""How the rankings moved as data came."""

from collections.abc import Sequence
from functools import partial

from matplotlib.figure import Figure

from warpsweep.analysis.findings import Finding
from warpsweep.report import canvas, words
from warpsweep.report.material import Material
from warpsweep.report.modelled.importance import average
from warpsweep.report.parts import Chart, Section
from warpsweep.sql import history

NAMED = 6  # the parameters that have a colour of their own
GREY_ABOVE = 2  # the others are drawn if they ever passed this percentage
OTHER = {"color": canvas.GREY, "lw": 0.6, "marker": ""}

Trail = dict[int, dict[str, float]]  # importances by the number of training runs


def trails(material: Material, target: str) -> dict[str, Trail]:
    """By benchmark: the stored versions, and the learning curve's fits to the first runs."""
    with material.database.read() as connection:
        rows = history.importances(connection, material.stored.id, target)
    current = {f.model.benchmark_id: f for f in material.findings_of(target)}
    stored: dict[int, Trail] = {owner: {} for owner in current}
    for owner, version, size, parameter, percent in rows:
        if owner in current and version <= current[owner].model.version:
            stored[owner].setdefault(size, {})[parameter] = percent
    found = {}
    for owner, finding in current.items():
        refits = {p["rows"]: p["importance"] for p in finding.learning_curve if "importance" in p}
        if len(trail := refits | stored[owner]) > 1:
            found[finding.model.benchmark] = dict(sorted(trail.items()))
    return found


def section(material: Material, target: str) -> Section | None:
    if not (every := trails(material, target)):
        return None
    shown = dict(list(every.items())[: canvas.MOST_PANELS])
    caption = (
        f"How the importances for {words.metric(target)} moved as runs came in. Lines that have "
        f"levelled out are settled.{words.left_out(len(shown), len(every))}"
    )
    draw = partial(_draw, material.findings_of(target), shown)
    chart = Chart(f"rankings-{target}", caption, draw, predicted=True)
    return Section("Rankings as data came", [_verdict(every), chart])


def _verdict(every: dict[str, Trail]) -> str:
    """Against the last model with at most about half of the runs, as neighbours always agree."""
    moves = []
    for benchmark, trail in every.items():
        last = max(trail)
        before = max((size for size in trail if size <= 0.55 * last), default=min(trail))
        moves += [
            (abs(percent - trail[before].get(name, 0)), name, benchmark, before, last)
            for name, percent in trail[last].items()
        ]
    move, name, benchmark, before, last = max(moves)
    return (
        f"The largest late change is {move:.1f} points: that of {name} in {benchmark}, between "
        f"{before:,} and {last:,} training runs."
    )


def _draw(found: Sequence[Finding], shown: dict[str, Trail], figure: Figure) -> None:
    means = average(found)[:NAMED]
    styles = {
        name: canvas.series_style(place) | {"ms": 2.5, "lw": 1}
        for place, name in enumerate(means.index[means.percent >= 0.5])
    }
    lines = {
        benchmark: {
            name: [ranks.get(name, 0) for ranks in trail.values()] for name in trail[max(trail)]
        }
        for benchmark, trail in shown.items()
    }
    others = {n for each in lines.values() for n, y in each.items() if max(y) > GREY_ABOVE}
    others -= set(styles)
    top = max(percent for each in lines.values() for y in each.values() for percent in y) or 1
    columns, indent = canvas.grid_columns(len(shown)), 0.45
    width = canvas.grid_width(columns, 3)
    across = (width - indent) / columns - 0.2
    made = canvas.panels(
        figure,
        len(shown),
        columns=columns,
        height=1.0 if len(shown) > columns else 1.3,
        left=0.1,
        bottom=0.4,
        xlabel="training runs",
        ylabel="importance (%)",
        width=width,
        indent=indent,
        key=styles | ({"(others)": OTHER} if others else {}),
    )
    for place, (axes, (benchmark, trail)) in enumerate(zip(made, shown.items(), strict=True)):
        for name, percents in reversed(lines[benchmark].items()):
            if name in styles or (name in others and max(percents) > GREY_ABOVE):
                axes.plot(list(trail), percents, **styles.get(name, OTHER))
        axes.set(
            xlim=(0, 1.06 * max(trail)),
            ylim=(-0.04 * top, 1.08 * top),
            title=canvas.title(benchmark, across),
        )
        axes.locator_params("x", integer=True)
        axes.yaxis.set_visible(place % columns == 0)
