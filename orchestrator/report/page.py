"""The HTML page, and the order of its sections."""

import gc
import re
import time
from dataclasses import replace
from datetime import datetime
from functools import partial
from pathlib import Path

from markupsafe import Markup

from warpsweep.common.text import counted, plain
from warpsweep.report import summary, words
from warpsweep.report.data import Chart, ReportData, Section, Table, View
from warpsweep.report.files import require_file_name, to_inline_svg, write_whole
from warpsweep.report.sections import (
    accuracy,
    comparison,
    designs,
    failures,
    importance,
    power,
    provenance,
)
from warpsweep.results.campaign import has_driver, report_owner
from warpsweep.sql import campaigns
from warpsweep.sql.database import Database
from warpsweep.sql.schema import now

REFRESH_S = 20
_AMOUNT = re.compile(r"--|[<~+-]?\d[\d,.]*(e[+-]\d+)?(\s\w{1,3}|[%\u00d7])?( \[.*\])?")


def chapters(data: ReportData) -> list[tuple[str, list[Section]]]:
    """Return the chapters that have something to say, by title. No figure is drawn yet."""
    found: list[tuple[str, list[Section | None]]] = []
    if not data.only_compares:
        found += [(f"What drives {words.metric(t)}", _about(data, t)) for t in data.targets]
        weighed = [designs.review_section(data), designs.optimization_section(data)]
        found.append(("Designs", [*designs.front_sections(data), power.section(data), *weighed]))
    if data.compares:
        found.insert(0, ("Configurations", comparison.sections(data)))
    else:
        found.append(("The runs", comparison.sections(data)))
    records = [failures.section(data), provenance.section(data) if data.view.is_page else None]
    found.append(("The campaign", [designs.stopping(data), *records]))
    return [(title, list(filter(None, sections))) for title, sections in found if any(sections)]


def charts(data: ReportData) -> list[Chart]:
    sections = (section for _, sections in chapters(data) for section in sections)
    return [part for section in sections for part in section.parts if isinstance(part, Chart)]


def credit(data: ReportData, chart: Chart) -> str:
    """Return what must stay with a figure wherever it goes."""
    text = f"{words.origin(data.stored.source, chart.predicted)}."
    text += f" {data.estimates}" if data.estimates else ""
    if chart.compares_power and data.power_caveat:
        text += " The simulator's power model ignores cache and register sizes, among others."
    return text


def _about(data: ReportData, target: str) -> list[Section | None]:
    sections = [designs.ranges_section(data, target)]
    if target in data.changes:
        sections.insert(0, importance.tornado_section(data, target))
    elif (found := data.findings.get(target)) and found.leading:
        sections[:0] = [
            importance.section(data, found),
            importance.pairs_section(data, found),
            importance.effects_section(data, found),
            accuracy.section(found),
            accuracy.stability_section(data, found),
        ]
    elif found:  # flat models have nothing to rank
        sections.insert(0, accuracy.section(found))
    return [_on_power(s) for s in sections if s] if words.rests_on_power(target) else sections


def _on_power(section: Section) -> Section:
    parts = [replace(p, compares_power=True) if isinstance(p, Chart) else p for p in section.parts]
    return replace(section, parts=parts)


def write_report(database: Database, name: str, path: Path, view: View | None = None) -> bool:
    """Write it from the stored models, training none. Return whether the campaign still runs."""
    require_file_name(path)
    write(data := ReportData.read(database, name, view), path)
    return data.is_running


def write(data: ReportData, path: Path) -> None:
    gc.freeze()  # figures make much garbage, and each collection would walk all that is loaded
    try:
        page = _render(data)
    finally:
        gc.unfreeze()
    write_whole(path, page.encode(errors="replace"))


def keep_writing(database: Database, name: str, path: Path, view: View | None = None) -> None:
    """Rewrite the report while its campaign runs, and once more as soon as that has ended."""

    def is_driven() -> bool:
        with database.read() as connection:
            return has_driver(connection, campaigns.get(connection, name))

    while True:
        due = time.monotonic() + REFRESH_S
        while time.monotonic() < due and is_driven():
            time.sleep(0.5)
        if not write_report(database, name, path, view):
            return


def _render(data: ReportData) -> str:
    from importlib.metadata import version

    from jinja2 import Environment, FileSystemLoader, StrictUndefined

    environment = Environment(
        loader=FileSystemLoader(Path(__file__).with_name("template")),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: value if isinstance(value, Markup) else plain(value),
    )
    return environment.get_template("report.html.j2").render(
        owner=report_owner(data.database),
        status=data.progress,
        to_go=data.runs_to_go,
        size=summary.size(data),
        warnings=summary.warnings(data),
        findings=summary.boxes(data),
        chapters=chapters(data),
        written=f"{now():%Y-%m-%d %H:%M} UTC",
        version=version("warpsweep"),
        refresh_s=REFRESH_S,
        words=words,
        counted=counted,
        credit=partial(credit, data),
        kind_of=lambda part: type(part).__name__,
        draw=to_inline_svg,
        cell=_cell,
        columns_of=_columns,
    )


def _cell(value: object) -> str:
    if isinstance(value, datetime):
        return f"{value:%Y-%m-%d %H:%M}"
    if isinstance(value, float) or (isinstance(value, int) and abs(value) >= 1e6):
        return "" if value != value else words.number(value, 4)
    return "" if value is None else f"{value:,}" if type(value) is int else str(value)


def _columns(table: Table) -> list[tuple[int, bool]]:
    """Return the place of each column that holds anything, and whether all it holds is amounts."""
    texts = [[_cell(row[place]) for row in table.rows] for place in range(len(table.header))]
    return [
        (place, place > 0 and all(_AMOUNT.fullmatch(text) for text in column if text))
        for place, column in enumerate(texts)
        if any(column) or not table.rows
    ]
