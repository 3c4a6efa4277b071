"""Failed runs: their causes, and where in the space they lie."""

from collections.abc import Mapping
from functools import partial

import numpy as np
import pandas as pd

from warpsweep.campaign.space.space import Parameter, Space
from warpsweep.common.text import listed
from warpsweep.report import canvas, words
from warpsweep.report.data import Chart, Figure, Note, Part, ReportData, Section, Table
from warpsweep.results.comparison.suite import BENCHMARK
from warpsweep.results.reader import OUTCOME as CAUSE
from warpsweep.results.reader import REASON, read_runs
from warpsweep.sql.plan import RunState
from warpsweep.workers.job import Outcome

MOST_PARAMETERS = 4
MOST_LEVELS = 8
CHANCE = 0.02  # of blaming some parameter for failures that strike at random
# A few failures mark every setting of their designs; a real cause stands far above those.
RIVAL = 0.1

Rates = dict[str, pd.DataFrame]  # by parameter: the `sum` of failures and `size` at each level

SKIPPED = "not run, as a kernel is known not to fit"
MOST_CAUSES = 4
FIT_SAMPLE = 20_000


def telling_rates(runs: pd.DataFrame, failed: "pd.Series[bool]", space: Space) -> Rates:
    """Find the parameters whose levels differ in their rates by a chi-square test."""
    from scipy.special import chdtrc

    varied = [p for p in space if p.name in runs and runs[p.name].nunique() > 1]
    rate, rates, scores = failed.mean(), {}, {}
    for parameter in varied if rate < 1 else ():
        counts = _counts(runs[parameter.name], failed, parameter)
        expected = counts["size"] * rate
        score = ((counts["sum"] - expected) ** 2 / (expected * (1 - rate))).sum()
        if chdtrc(len(counts) - 1, score) < CHANCE / len(varied):
            is_shown = counts["sum"].rank(method="first", ascending=False) <= MOST_LEVELS
            rates[parameter.name], scores[parameter.name] = counts[is_shown], score
    clearest = sorted(scores, key=lambda name: -scores[name])[:MOST_PARAMETERS]
    return {name: rates[name] for name in clearest if scores[name] >= RIVAL * scores[clearest[0]]}


def _counts(
    levels: "pd.Series[float]", failed: "pd.Series[bool]", parameter: Parameter
) -> pd.DataFrame:
    """Many numbers are gathered into ranges."""
    if parameter.categorical or levels.nunique() <= MOST_LEVELS:
        return failed.groupby(levels).agg(["sum", "size"])
    bins = (levels.rank(method="dense") - 1) * MOST_LEVELS // levels.nunique()
    ends = levels.groupby(bins).agg(["min", "max"]).to_numpy(dtype=float)
    labels = [words.span(words.number(end, 4) for end in pair) for pair in ends]
    return failed.groupby(bins).agg(["sum", "size"]).set_axis(labels)


def section(data: ReportData) -> Section | None:
    failed, parts = _failed(data), list[Part]()
    if len(failed):
        rates = {str(c): _rates(data, failed, str(c)) for c in failed[CAUSE].value_counts().index}
        header = ["cause", "runs", "benchmarks", "most concentrated at", "commonest reason"]
        rows = [_row(data, failed[failed[CAUSE] == c], c, by) for c, by in rates.items()]
        parts += [Table("Failed runs by cause", header, rows), *(Note(f"{h}.") for h in data.holes)]
        hit = failed[BENCHMARK].unique()
        shown = hit[: canvas.MOST_ROWS]
        caption = f"Failed runs of each benchmark, by cause.{words.left_out(len(shown), len(hit))}"
        draw = partial(_causes, failed[failed[BENCHMARK].isin(shown)])
        parts.append(Chart("failures-by-cause", caption, draw))
        if mapped := {cause: by for cause, by in list(rates.items())[:MOST_CAUSES] if by}:
            caption = (
                "Where the failures lie: failed runs out of all finished runs at each level of the "
                "parameters that separate them best, in the benchmarks that have such failures. "
                "Shading is relative to the worst cell of each cause."
            )
            parts.append(Chart("failures-in-space", caption, partial(_places, data, mapped)))
    elif data.progress.ok:
        parts.append("No run failed.")
    parts += _unfit(data)
    return Section("Failures", parts) if parts else None


def _failed(data: ReportData) -> pd.DataFrame:
    states, marks = (RunState.FAILED, RunState.SKIPPED), (CAUSE, REASON)
    with data.database.read() as connection:
        parts = {
            benchmark.name: read_runs(connection, benchmark.id, (), states=states, marks=marks)
            for benchmark in data.benchmarks
        }
    parts = {name: runs for name, runs in parts.items() if len(runs)}
    if not parts:
        return pd.DataFrame()
    failed = pd.concat(parts, names=[BENCHMARK]).reset_index(0).reset_index(drop=True)
    failed.loc[failed[CAUSE].isna(), [CAUSE, REASON]] = Outcome.INFEASIBLE.value, SKIPPED
    return failed


def _rates(data: ReportData, failed: pd.DataFrame, cause: str) -> Rates:
    hit = set(failed[BENCHMARK][failed[CAUSE] == cause])
    tables = [*(data.runs[name] for name in sorted(hit)), failed[failed[BENCHMARK].isin(hit)]]
    runs = pd.concat([table for table in tables if len(table)], ignore_index=True)
    return telling_rates(runs, runs[CAUSE] == cause, data.facts.space)


def _row(data: ReportData, failed: pd.DataFrame, cause: str, rates: Rates) -> list[object]:
    where = "no setting stands out"
    if rates:
        name, counts = next(iter(rates.items()))
        shares = counts["sum"] / counts["size"]
        level, (lost, tried) = shares.idxmax(), counts.iloc[int(shares.argmax())]
        where = f"{name} = {words.setting(data.facts, name, level)} ({lost:,} of {tried:,})"
    benchmarks = listed(failed[BENCHMARK].unique(), 4)
    # A recording that kept no reason says only where it came from.
    reason = failed[REASON][~failed[REASON].str.startswith("replayed from")].mode().get(0, "")
    return [cause, len(failed), benchmarks, where, words.short(reason, 160)]


def _unfit(data: ReportData) -> list[Part]:
    """Samplers avoid such designs once they know of them, so the failures alone understate this."""
    if (core := data.facts.core) is None:
        return []
    space, shares = data.facts.space, {}
    sizes = [len(parameter.values) for parameter in space]
    designs = space.columns(np.random.default_rng(0).integers(sizes, size=(FIT_SAMPLE, len(sizes))))
    allowed = space.allows(designs, FIT_SAMPLE)
    for benchmark in data.benchmarks:
        if unfit := (allowed & ~core.holds(designs, benchmark.needs)).sum():
            shares[benchmark.name] = f"{max(100 * unfit / allowed.sum(), 1):.0f}%"
    where = listed((f"{share} for {name}" for name, share in shares.items()), 30)
    text = (
        f"In part of the space a kernel does not fit on a core: about {where}. Models and "
        "importances leave those designs out."
    )
    return [text] if shares else []


def _causes(failed: pd.DataFrame, figure: Figure) -> None:
    counts = pd.crosstab(failed[BENCHMARK], failed[CAUSE])
    fills = canvas.fills(list(failed[CAUSE].value_counts().index))
    axes = canvas.row_panel(figure, list(map(words.short, counts.index)), "failed runs", key=fills)
    start = np.zeros(len(counts))
    for cause, fill in fills.items():
        axes.barh(range(len(counts)), counts[cause], 0.7, start, **fill)
        start = start + counts[cause].to_numpy()
    axes.set_xlim(0, 1.05 * start.max())
    axes.locator_params("x", integer=True)


def _places(data: ReportData, mapped: Mapping[str, Rates], figure: Figure) -> None:
    rows, cells = list[str](), {}
    for cause, rates in mapped.items():
        worst = max((counts["sum"] / counts["size"]).max() for counts in rates.values())
        for name, counts in rates.items():
            for x, (level, lost, tried) in enumerate(counts.itertuples()):
                text = f"{words.short(level, 16)}\n{lost:,} of {tried:,}"
                cells[x, len(rows)] = 0.8 * lost / tried / worst, text
            rows.append(f"{cause} by\n{words.parameter_label(data.facts, name)}")
    columns = [""] * (1 + max(x for x, _ in cells))
    canvas.shaded_table(figure, columns, rows, cells, "Oranges", (0.9, 0.33))
