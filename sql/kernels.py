"""A run's kernel launches, stored in blocks of consecutive ones.

A block's `launches` has a JSON array for each: its kernel's place in `names`, the start and the
length of its bytes in `counters`, and its FIGURES. Counters that are equal throughout share a
place in those bytes, so `places` gives that of each name in the block's layout.
"""

import json
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import groupby, islice
from typing import Any

from sqlalchemy import Connection, delete, select

from warpsweep.sql import counters
from warpsweep.sql.schema import insert_new, kernel_block, run_result

# The view `kernels` has columns for these, which are read without unpacking any counter.
FIGURES = ("instructions", "cycles", "occupancy_pct", "power_w", "trace_launch", "estimated")
BLOCK_LAUNCHES = 64

_BLOCKS_AT_A_TIME = 200

Launch = Mapping[str, Any]


def store(connection: Connection, runs: Mapping[str, Sequence[Launch]]) -> None:
    """Store each run's `Result.launches`, or what `launches` gave.

    A launch has its `name` and numbers. It may have more in the JSON array `counters`, whose
    places the first launch gives in `layout`.
    """
    layouts: set[int] = set()
    blocks = (
        _block(connection, part, own[0].get("layout", {}), layouts)
        | {"run_key": key, "first_launch": first}
        for key, own in runs.items()
        for first, part in _parts(own)
    )
    while batch := list(islice(blocks, _BLOCKS_AT_A_TIME)):
        insert_new(connection, kernel_block, batch)


def _parts(launches: Sequence[Launch]) -> Iterator[tuple[int, list[Launch]]]:
    first = 1
    for _, alike in groupby(launches, lambda launch: "counters" in launch):
        while part := list(islice(alike, BLOCK_LAUNCHES)):
            yield first, part
            first += len(part)


def _block(
    connection: Connection, part: Sequence[Launch], layout: Mapping[str, int], layouts: set[int]
) -> dict[str, Any]:
    is_listed = bool(layout) and "counters" in part[0]
    places, width = (dict(layout), part[0]["counters"].count(",") + 1) if is_listed else ({}, 0)
    columns: dict[tuple[float | None, ...], int] = {}
    for name in dict.fromkeys(name for launch in part for name in launch):
        if name not in ("block", "launch") and (name in FIGURES or name not in places):
            column = tuple(counters.number(launch.get(name)) for launch in part)
            if any(value is not None for value in column):
                places[name] = columns.setdefault(column, width + len(columns))
    names: dict[str, int] = {}
    entries, packed = [], bytearray()
    for number, launch in enumerate(part):
        more = json.dumps([column[number] for column in columns])
        row = counters.pack(f"{launch['counters']},{more}" if is_listed else more)
        kernel = names.setdefault(launch["name"], len(names))
        figures = (counters.number(launch.get(name)) for name in FIGURES)
        entry = [kernel, len(packed), len(row), *figures]
        while entry[-1] is None:
            entry.pop()
        entries.append(entry)
        packed += row
    return {
        "names": list(names),
        "launches": json.dumps(entries, separators=(",", ":")),
        "layout": counters.layout_of(connection, list(places), layouts),
        "places": counters.pack_index(places.values()),
        "counters": bytes(packed),
    }


def launches(
    connection: Connection,
    run_key: str,
    most: int | None = None,
    is_wanted: Callable[[str], object] = bool,
) -> Iterator[dict[str, Any]]:
    """Each of the first launches, with its FIGURES and the wanted counters by name."""
    query = select(kernel_block).filter_by(run_key=run_key).order_by("first_launch")
    query = query if most is None else query.where(kernel_block.c.first_launch <= most)
    blocks = connection.execute(query).all()
    return islice((each for b in blocks for each in _unpacked(connection, b, is_wanted)), most)


def _unpacked(
    connection: Connection, block: Any, is_wanted: Callable[[str], object]
) -> Iterator[dict[str, Any]]:
    places = {
        name: counters.index_at(block.places, position)
        for position, name in enumerate(counters.names_of(connection, block.layout))
        if name in FIGURES or is_wanted(name)
    }
    places = {name: places[name] for name in FIGURES if name in places} | places
    entries = json.loads(block.launches)
    for number, (kernel, start, length, *_) in enumerate(entries, block.first_launch):
        values = counters.unpack([block.counters[start : start + length]], list(places.values()))
        known = {n: value for n, value in zip(places, values, strict=True) if not math.isnan(value)}
        yield {"launch": number, "name": block.names[kernel]} | known


def replace(connection: Connection, run_key: str, reread: Sequence[Launch]) -> None:
    """Store the launches of a log that was read again. The stored ones keep their power."""
    # Two campaigns that share the run may do this at once.
    connection.execute(select(run_result.c.run_key).filter_by(run_key=run_key).with_for_update())
    power = {
        launch["launch"]: {name: launch[name] for name in launch if name.startswith("power_")}
        for launch in launches(connection, run_key, is_wanted=lambda n: n.startswith("power_"))
    }
    merged = [{**power.get(number, {}), **launch} for number, launch in enumerate(reread, start=1)]
    connection.execute(delete(kernel_block).filter_by(run_key=run_key))
    store(connection, {run_key: merged})


def rows_sql(dialect: str) -> str:
    """What follows the planned runs `p`, to give each launch `l` of each block `k`."""
    each = "json_each(k.launches) l"
    if dialect == "postgresql":
        each = "jsonb_array_elements(CAST(k.launches AS jsonb)) WITH ORDINALITY l(value, key)"
    return f"JOIN kernel_block k ON k.run_key = p.run_key CROSS JOIN {each}"


def columns_sql(dialect: str) -> dict[str, str]:
    """The columns of the view `kernels`."""
    kernel = _entry(dialect, 0, "INTEGER")
    launch, name = "k.first_launch + l.key", f"json_extract(k.names, '$[' || {kernel} || ']')"
    if dialect == "postgresql":
        launch, name = f"CAST({launch} - 1 AS INTEGER)", f"k.names ->> {kernel}"
    figures = {n: _entry(dialect, at, "DOUBLE PRECISION") for at, n in enumerate(FIGURES, 3)}
    figures["estimated"] = f"COALESCE({figures['estimated']}, 0)"
    metrics = counters.object_sql(dialect, "k.layout", bytes_sql(dialect), _place(dialect))
    return {"launch": launch, "kernel": name, **figures, "metrics": metrics}


def counter_sql(dialect: str, name: str) -> str:
    return counters.value_sql(dialect, "k.layout", bytes_sql(dialect), name, _place(dialect))


def _entry(dialect: str, place: int, kind: str) -> str:
    if dialect == "postgresql":
        return f"CAST(l.value ->> {place} AS {kind})"
    return f"CAST(json_extract(l.value, '$[{place}]') AS {kind})"


def bytes_sql(dialect: str) -> str:
    start, length = (_entry(dialect, place, "INTEGER") for place in (1, 2))
    return f"substr(k.counters, {start} + 1, {length})"


def _place(dialect: str) -> str:
    return counters.index_sql(dialect, "k.places", "n.position")
