"""The report's section on power: where it goes, how it follows the clocks, and the best clocks."""

from collections.abc import Iterator, Mapping
from functools import partial

import pandas as pd

from warpsweep.common.errors import InputError
from warpsweep.common.text import counted
from warpsweep.models.domain import ModelInputError
from warpsweep.report import canvas, words
from warpsweep.report.data import Chart, Figure, Note, Part, ReportData, Section, Table

NOISY_PCT = 5
MOST_ROWS, MOST_GROUPS = 5000, 40  # that are scored here; `power evaluate` takes more
_CLOCK_NAMES = {"core_mhz": "core", "mem_mhz": "memory", "cpu_mhz": "CPU"}
_MEDIANS = {"idle_power_w": "idle (W)", "dynamic_power_w": "dynamic (W)", "energy_j": "energy (J)"}
_CLOCK_PARAMETERS = (*_CLOCK_NAMES, "cfrq", "dmfrq")


def section(data: ReportData) -> Section | None:
    runs = data.runs_with("power_w")
    if not runs or not any(map(words.rests_on_power, data.targets)):
        return None
    parts: list[Part] = [_overview(runs), *_caveats(runs), *_components(runs)]
    # Only where the same application ran at several clocks, which a random sample seldom does.
    others = [p.name for p in data.facts.space if p.varies and p.name not in _CLOCK_PARAMETERS]
    if not others or any(own.duplicated(others).mean() >= 1 / 3 for own in runs.values()):
        try:
            parts += _across_clocks(data, runs)
        except (InputError, ModelInputError) as error:
            parts.append(Note(f"Power is not compared across clocks: {error}."))
    return Section("Power", parts)


def _overview(runs: Mapping[str, pd.DataFrame]) -> Table:
    shown = [name for name in _MEDIANS if all(name in table for table in runs.values())]
    rows = [
        [name, len(table), *table["power_w"].agg(["min", "median", "max"]), *table[shown].median()]
        for name, table in runs.items()
    ]
    header = ["benchmark", "runs", "least (W)", "median (W)", "most (W)"]
    return Table("Power over all runs", [*header, *(f"median {_MEDIANS[n]}" for n in shown)], rows)


def _caveats(runs: Mapping[str, pd.DataFrame]) -> Iterator[Note]:
    every = pd.concat(runs.values(), ignore_index=True)
    if "power_spread_pct" in every and (noisy := (every["power_spread_pct"] > NOISY_PCT).sum()):
        yield Note(f"In {counted(noisy, 'run')}, the repeats differ by over {NOISY_PCT}%.")
    for clock, name in _CLOCK_NAMES.items():
        if clock in every and f"reached_{clock}" in every:
            missed = ((every[f"reached_{clock}"] / every[clock] - 1).abs() > 0.02).sum()
            if missed:
                yield Note(
                    f"In {counted(missed, 'run')}, the {name} clock was not the one asked for. "
                    "This section shows the clocks reached."
                )


def _components(runs: Mapping[str, pd.DataFrame]) -> Iterator[Table]:
    """The simulator's own breakdown."""
    means = pd.DataFrame({n: t.filter(regex=r"^power_\w+_w$").mean() for n, t in runs.items()}).T
    if not means.empty:
        largest = means[means.mean().nlargest(8).index].fillna(0)
        header = ["benchmark", *(str(name)[6:-2] for name in largest), "the rest"]
        rows = largest.assign(rest=means.sum(axis=1) - largest.sum(axis=1)).itertuples(name=None)
        yield Table("Mean power by component, in watts", header, list(rows), folded=True)


def _across_clocks(report: ReportData, runs: dict[str, pd.DataFrame]) -> Iterator[Part]:
    from warpsweep.dvfs import energy, sources
    from warpsweep.dvfs.columns import Columns
    from warpsweep.models.metrics import mean_error_pct
    from warpsweep.models.power.measurements import CLOCKS, FEWEST_GROUPS, Measurements

    table = sources.from_campaign(report.stored, runs, Columns())
    rows = table.rows
    clocks = [c for c in _CLOCK_NAMES if c in rows and rows[c].nunique() > 1]
    settings = rows.drop_duplicates(["application", *clocks]).groupby("application").size()
    if not clocks or settings.median() < 2:
        return
    caption = f"Power against the {_CLOCK_NAMES[clocks[0]]} clock: the median of each benchmark."
    yield Chart("power-clocks", caption, partial(_draw, rows, clocks[0]), compares_power=True)
    if "time_s" in rows:
        best = energy.best_clocks(energy.timed_rows(table), table.source)
        columns = ["application", "least", *clocks, "power_w", "saved_pct", "slower_pct"]
        header = ["benchmark", "least", *(f"{_CLOCK_NAMES[c]} (MHz)" for c in clocks), "power (W)"]
        yield Table(
            "The clocks of least energy and energy-delay product, against each one's highest",
            [*header, "saved (%)", "slower (%)"],
            list(best[columns].replace({"least": {"edp": "EDP"}}).itertuples(False, None)),
            folded=len(best) > 16,
        )
    is_modest = len(rows) <= MOST_ROWS and FEWEST_GROUPS <= rows["group"].nunique() <= MOST_GROUPS
    if table.counters and set(CLOCKS) & set(clocks) and is_modest:
        from warpsweep.models.power import evaluation  # scikit-learn takes a second to load

        data = Measurements.from_table(rows, table.counters)
        predicted = evaluation.hold_out_each(data, [evaluation.DEFAULT])[evaluation.DEFAULT]
        yield (
            "From its utilisation alone, a benchmark that was held out is predicted with a mean "
            f"error of {words.error(mean_error_pct(predicted, data.watts))}. "
            "`warpsweep power evaluate` gives the details."
        )


def _draw(rows: pd.DataFrame, clock: str, figure: Figure) -> None:
    groups = rows.groupby("group", sort=False)
    lines = {str(name): own.groupby(clock)["power_w"].median().to_dict() for name, own in groups}
    canvas.line_panel(
        figure, lines, xlabel=f"{_CLOCK_NAMES[clock]} clock (MHz)", ylabel="power (W)"
    )
