"""The report's figures as files."""

import warnings
from collections.abc import Collection, Iterator
from pathlib import Path

from warpsweep.console import warn
from warpsweep.errors import InputError, suggestion
from warpsweep.places import file_name
from warpsweep.report.contents import charts, credit
from warpsweep.report.drawing import to_file
from warpsweep.report.files import write_whole
from warpsweep.report.material import Material
from warpsweep.report.parts import Chart


def chosen_charts(material: Material, wanted: Collection[str]) -> dict[str, Chart]:
    """By file name. `importance` asks for `importance-ips` and all else that starts so."""
    named: dict[str, Chart] = {}
    for chart in charts(material):
        name = file_name(chart.name)
        named[f"{name}-{len(named) + 1}" if name in named else name] = chart
    if not named:
        raise InputError(
            f"{material.stored.name} has no finished run to plot; try again once "
            "`warpsweep status` shows some"
        )
    matches = {word: [n for n in named if f"{n}-".startswith(f"{word}-")] for word in wanted}
    for word, found in matches.items():
        if not found:
            raise InputError(f"this campaign has no figure {word!r}; {suggestion(word, named)}")
    return {name: named[name] for found in matches.values() for name in found} or named


def write_plots(
    material: Material, named: dict[str, Chart], folder: Path, kind: str, stamped: bool = True
) -> Iterator[Path]:
    for name, chart in named.items():
        path = folder / f"{name}.{kind}"
        with warnings.catch_warnings(record=True) as caught:
            warnings.filterwarnings("always", r"Glyph \d+")
            content = to_file(chart, kind, credit(material, chart), stamped)
        if any(str(warning.message).startswith("Glyph") for warning in caught):
            warn(f"{path} has boxes for letters that its font lacks; the HTML report shows them")
        write_whole(path, content)
        yield path
