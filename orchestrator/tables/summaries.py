"""Finds the rows that sum up other rows, such as Average or GMEAN, which are not runs."""

import re

import numpy as np

from warpsweep.tables.sheet import Column, Sheet

# No benchmark or category is called so.
_STATISTIC = re.compile(
    r"(geo|geom|geometric|harm|harmonic|arith|arithmetic|weighted|overall|[gha])(mean|average|avg)"
    r"|st(d|andard)?dev(iation)?[ps]?|stderr(or)?|(grand|sub)total"
    r"|(geo(metrischer)?)?mittelwert|geomittel|durchschnitt|standardabweichung|stabw|summe"
    r"|gesamt(ergebnis)?|moyenne|écarttype|promedio|média|gemiddelde?|среднее|итого"
    r"|平均[值値]?|几何平均|[合总][计計]|평균|합계"
)
# A category may be called so, but hardly a benchmark.
_AVERAGES = {"mean", "average", "avg", "total"}
# Either may be.
_DOUBTFUL = {"min", "minimum", "max", "maximum", "median", "sum", "std", "sd", "variance", "count"}


def drop_summaries(sheet: Sheet) -> None:
    labels = {row: label for column in sheet.columns for row, label in _labels(sheet, column)}
    foot = len(sheet.places)
    while foot > 1 and foot - 1 in labels and labels[foot - 1][2]:
        foot -= 1
    last = range(foot, len(sheet.places))
    dropped = {row for row, (_, is_sure, _) in labels.items() if is_sure}
    if any(row in dropped or _word(labels[row][0]) in _AVERAGES for row in last):
        dropped.update(last)
    elif last:
        sheet.notes.append(
            f"{sheet.origin}, {sheet.place_name} {sheet.places[foot]}: {labels[foot][0]} is read "
            "as a run; if it sums up the other rows, remove it"
        )
    if dropped:
        names = ", ".join(list(dict.fromkeys(labels[row][0] for row in sorted(dropped)))[:5])
        sheet.notes.append(
            f"{sheet.origin}: rows that sum up others are left out: {names} "
            f"({sheet.listed([sheet.places[row] for row in sorted(dropped)])})"
        )
        sheet.drop(dropped)


def _labels(sheet: Sheet, column: Column) -> list[tuple[int, tuple[str, bool, bool]]]:
    """By row: a summary's name, whether it can be nothing else, and whether it stands once."""
    texts = {c for c in column.cells if isinstance(c, str) and c[:1].isalpha()}
    words = {text: word for text in texts if (word := _summary_word(text, texts))}
    if not words or len(words) == len(column.cells):
        return []  # a column of nothing else names a choice among statistics
    names_benchmarks = column.heading.strip().casefold() == "benchmark"
    before = sheet.columns[: sheet.columns.index(column)]
    found = []
    for text, word in words.items():
        codes = [code for code, cell in enumerate(column.cells) if cell == text]
        rows = np.flatnonzero(np.isin(column.codes, codes)).tolist()
        is_sure = bool(_STATISTIC.fullmatch(word)) or (names_benchmarks and word in _AVERAGES)
        for row in rows:
            if names_benchmarks or all(c.cells[c.codes[row]] == "" for c in before):
                found.append((row, (text, is_sure, len(rows) == 1)))
    return found


def _summary_word(text: str, others: set[str]) -> str | None:
    """A spreadsheet heads the subtotal of the rows of bfs with `bfs Total`."""
    group, _, last = text.rpartition(" ")
    word = _word(last if group in others else text)
    return word if word in _AVERAGES or word in _DOUBTFUL or _STATISTIC.fullmatch(word) else None


def _word(text: str) -> str:
    return re.sub(r"\([^()]*\)$|[\s.:_-]", "", text.casefold())
