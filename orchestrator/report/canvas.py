"""The look that all figures share, and a grid of panels laid out in inches.

Matplotlib's layout engines draw everything twice, which the report has no time for.
"""

import math
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator

WIDTH = 7.0  # inches: the text width of a two-column paper
# Okabe and Ito's colours, which colour-blind readers can tell apart; marks help in grey print.
COLOURS = ("#0072B2", "#E69F00", "#009E73", "#D55E00", "#CC79A7", "#56B4E9", "#000000")
MARKERS = ("o", "s", "^", "D", "v", "P", "X")
INK, GREY, FAINT = "#1f2933", "#7b8794", "#d5dae0"


def panels(
    figure: Figure,
    count: int = 1,
    *,
    columns: int = 3,
    height: float = 1.6,
    left: float = 0.65,
    bottom: float = 0.45,
    top: float = 0.25,
    xlabel: str = "",
    ylabel: str = "",
) -> list[Axes]:
    """`count` panels, row by row, each `height` inches tall within the given margins.

    A panel costs about 25 ms, so a figure should not have many more than one for each benchmark.
    """
    columns = min(columns, count)
    rows = math.ceil(count / columns)
    cell_width, cell_height = WIDTH / columns, top + height + bottom
    total = rows * cell_height
    figure.set_size_inches(WIDTH, total)
    made = []
    for place in range(count):
        row, column = divmod(place, columns)
        x, y = column * cell_width + left, total - (row + 1) * cell_height + bottom
        box = (x / WIDTH, y / total, (cell_width - left - 0.1) / WIDTH, height / total)
        axes = figure.add_axes(box, xlabel=xlabel, ylabel="" if column else ylabel)
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_locator(MaxNLocator(4))
            axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:.3g}"))
        made.append(axes)
    return made


def series_style(place: int) -> dict[str, Any]:
    return {"color": COLOURS[place % len(COLOURS)], "marker": MARKERS[place % len(MARKERS)]}
