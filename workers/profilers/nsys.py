"""The CSV of `nsys stats`: the kernels' times, from its GPU trace or from a summary."""

import re
from collections.abc import Iterator, Sequence

from warpsweep.workers.profilers.cells import SECONDS, cells, one_device, size_of
from warpsweep.workers.profilers.profile import Kernel, Profile, ProfileError, by_name
from warpsweep.workers.text import finite_number

# The columns that tell each report of kernels, which start with those of the time and the name.
_REPORTS = (
    ("Duration", "Name", "GrdX"),
    ("Kernel Dur", "Kernel Name"),
    ("Total Time", "Name", "Instances"),
    ("Total Time", "Operation", "Instances", "Category"),
)
_ANY_HEADER = re.compile(r"\b(Total Time|Duration|Dur) ?\([munμ]?s(ec)?\)")
ADVICE = "export it with `nsys stats --report cuda_gpu_trace --format csv`"

Row = dict[str, str]


def read(lines: Sequence[str], gpu: str | None) -> Profile | None:
    """A file may hold several reports of the same launches, of which the fullest is read."""
    tables = list(_tables(lines))
    for time, name, *marks in _REPORTS:
        for units, rows in tables:
            if units.keys() >= {time, name, *marks} and (launched := [*filter(_is_kernel, rows)]):
                return _profile(launched, time, name, size_of(units[time], SECONDS), gpu)
    if tables:
        raise ProfileError(f"it is from nsys, but holds no CSV report of kernels; {ADVICE}")
    return None


def _tables(lines: Sequence[str]) -> Iterator[tuple[Row, list[Row]]]:
    """Each report's units by column, and its rows. An empty line or a new header ends it."""
    starts = [number for number, line in enumerate(lines) if _ANY_HEADER.search(line)]
    for start, end in zip(starts, [*starts[1:], len(lines)], strict=False):
        delimiter = max(",\t;", key=lines[start].count)
        parts = (cell.removesuffix(")").partition("(") for cell in cells(lines[start], delimiter))
        header, rows = [(name.strip(), unit) for name, _, unit in parts], list[Row]()
        for number in range(start + 1, end):
            row = cells(lines[number], delimiter)
            if len(row) == len(header) and not lines[number].count('"') % 2 and any(row):
                rows.append({name: text for (name, _), text in zip(header, row, strict=True)})
            elif row and finite_number(row[0]) is not None:
                raise ProfileError(f"line {number + 1} does not fit its header; {ADVICE}")
        yield dict(header), rows


def _is_kernel(row: Row) -> bool:
    """Copies have no grid, and a name in brackets."""
    is_copy = row.get("GrdX") == "" or row.get("Name", "").startswith("[")
    return not is_copy and row.get("Category", "CUDA_KERNEL") == "CUDA_KERNEL"


def _profile(rows: list[Row], time: str, name: str, size: float, gpu: str | None) -> Profile:
    devices = [row.get("Device", row.get("DevId", "")) for row in rows]
    device, kernels = one_device(devices, gpu), []
    for row in (row for row, own in zip(rows, devices, strict=True) if own == device):
        amount, launches = finite_number(row[time]), finite_number(row.get("Instances", "1"))
        if amount is None or amount < 0 or row[time].count(",") == 1 or not launches:
            raise ProfileError(f"{row[name][:60]} has no plain time, or no launches; {ADVICE}")
        kernels.append(Kernel(row[name], int(launches), amount * size))
    return Profile(by_name(kernels), device=re.sub(r" \(\d+\)$|^\d+$", "", device) or None)
