"""Stores hundreds of counters in little room, in a form that plain SQL can still read.

Their names are stored once, as a layout. Their values are stored as decimal text with two
characters to a byte: the hexadecimal digits a to d stand for the comma, the point, the minus sign
and the exponent's e, and f fills a byte. So `hex` is all that a view needs to read them.
"""

import hashlib
import json
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache, lru_cache
from itertools import accumulate
from operator import itemgetter
from typing import Any

from sqlalchemy import Connection, select

from warpsweep.sql.schema import (
    ACCURACY_COLUMNS,
    METRIC_COLUMNS,
    counter_name,
    insert_new,
    run_result,
)

# A run with no more metrics than this has them by name, as JSON.
MOST_BY_NAME = 64
# What `metrics_in` needs of a result.
METRICS = run_result.c["metrics", "layout", "counters"]

# A run's `offsets` say where each group of values starts, so that SQL decodes only one group.
_GROUP, _GROUP_BYTES = 8, 104
_INDEX_BYTES = 3
_PACKING = str.maketrans(",.-e", "abcd", "[] +nul")
_UNPACKING = str.maketrans("abcd", ",.-e", "f")
_names: dict[int, list[str]] = {}  # a layout's id is a hash of its names, in any database


def pack(numbers: str) -> bytes:
    """Pack numbers and nulls, as JSON writes them in an array."""
    for word in ("-Infinity", "Infinity", "NaN"):
        numbers = numbers.replace(word, "")
    digits = numbers.translate(_PACKING) + "a"
    return bytes.fromhex(digits + "f" * (len(digits) % 2))


def unpack(rows: Iterable[bytes], places: Sequence[int]) -> list[float]:
    """The values at these places of one row after another. A missing one is NaN."""
    if not places:
        return []
    pick = itemgetter(*places) if len(places) > 1 else lambda digits: [digits[places[0]]]
    needed = max(places) + 1
    picked = "a".join("a".join(pick(row.hex().split("a", needed))) for row in rows)
    return [float(value or "nan") for value in picked.translate(_UNPACKING).split(",")]


def pack_index(numbers: Iterable[int]) -> bytes:
    """Pack whole numbers at one width, so that each can be read alone."""
    return bytes.fromhex("".join(f"{number:0{2 * _INDEX_BYTES}}" for number in numbers))


def index_at(index: bytes, position: int) -> int:
    return int(index[_INDEX_BYTES * position : _INDEX_BYTES * (position + 1)].hex())


def number(value: object) -> float | None:
    """A value in its shortest form, or None if it is no number."""
    if isinstance(value, float) and not (value.is_integer() and abs(value) < 1e15):
        return value if math.isfinite(value) else None
    return int(value) if isinstance(value, int | float) else None


def layout_of(connection: Connection, names: Sequence[str], stored: set[int]) -> int:
    """Store a list of names, unless it is there. `stored` saves asking twice in a transaction."""
    digest = hashlib.blake2b(json.dumps(names).encode(), digest_size=8).digest()
    if (layout := int.from_bytes(digest, signed=True)) not in stored:
        if not connection.execute(select(counter_name).filter_by(layout=layout).limit(1)).first():
            rows = [{"layout": layout, "position": n, "name": name} for n, name in enumerate(names)]
            insert_new(connection, counter_name, rows)
        stored.add(layout)
    return layout


def names_of(connection: Connection, layout: int) -> list[str]:
    if layout not in _names:
        query = select(counter_name.c.name).filter_by(layout=layout).order_by("position")
        _names[layout] = list(connection.scalars(query))
    return _names[layout]


def columns_for(
    connection: Connection, metrics: Mapping[str, float], layouts: set[int]
) -> dict[str, Any]:
    """The columns of `run_result` that hold these metrics."""
    columns = {name: metrics.get(name) for name in (*METRIC_COLUMNS, *ACCURACY_COLUMNS)}
    if len(metrics) <= MOST_BY_NAME:
        return columns | {"metrics": metrics, "layout": None, "offsets": None, "counters": None}
    # Each has a point, so that SQLite divides one by another as PostgreSQL does.
    values = [float(v) if isinstance(v, int | float) else None for v in metrics.values()]
    groups = [pack(json.dumps(values[n : n + _GROUP])) for n in range(0, len(values), _GROUP)]
    return columns | {
        "metrics": {},
        "layout": layout_of(connection, list(metrics), layouts),
        "offsets": pack_index(accumulate(map(len, groups[:-1]), initial=0)),
        "counters": b"".join(groups),
    }


def metrics_in(connection: Connection, row: Mapping[Any, Any]) -> dict[str, float]:
    """All metrics of a row that has the columns METRICS."""
    if row["layout"] is None:
        return row["metrics"] or {}
    names, values = names_of(connection, row["layout"]), _texts(row["counters"])
    return {name: float(value) for name, value in zip(names, values, strict=False) if value}


def _texts(packed: bytes) -> list[str]:
    return packed.hex().translate(_UNPACKING).split(",")


def json_writer(connection: Connection) -> Callable[[int, bytes, bytes | None], str]:
    """Gives what `metrics_sql` does, or with a block's places `object_sql`, many times as fast."""

    @lru_cache(64)
    def keys(layout: int, index: bytes | None) -> list[tuple[str, int]]:
        names = (json.dumps(name, ensure_ascii=False) for name in names_of(connection, layout))
        return [(f"{name}:", index_at(index, n) if index else n) for n, name in enumerate(names)]

    def write(layout: int, packed: bytes, index: bytes | None) -> str:
        values = _texts(packed)
        if index:
            values = [v if not v or "." in v or "e" in v else v + ".0" for v in values]
        pairs = [key + values[place] for key, place in keys(layout, index) if values[place]]
        return f"{{{','.join(pairs)}}}"

    return write


def metric_reader(connection: Connection) -> Callable[[int, bytes, bytes, str], float | None]:
    """Gives what `metric_sql` does, in half the time."""

    @cache
    def place(layout: int, name: str) -> tuple[slice, int] | None:
        if name not in (names := names_of(connection, layout)):
            return None
        group, item = divmod(names.index(name), _GROUP)
        return slice(_INDEX_BYTES * group, _INDEX_BYTES * (group + 1)), item

    def read(layout: int, offsets: bytes, packed: bytes, name: str) -> float | None:
        if not (found := place(layout, name)):
            return None
        start = int(offsets[found[0]].hex())
        digits = packed[start : start + _GROUP_BYTES].hex().split("a", found[1] + 1)[found[1]]
        return float(digits.translate(_UNPACKING)) if digits else None

    return read


def metric_sql(dialect: str, name: str) -> str:
    """The packed metric of the result `r` whose name is the SQL string `name`."""
    start = index_sql(dialect, "r.offsets", f"(n.position / {_GROUP})")
    group = f"substr(r.counters, {start} + 1, {_GROUP_BYTES})"
    return value_sql(dialect, "r.layout", group, name, f"(n.position & {_GROUP - 1})")


def metrics_sql(dialect: str) -> str:
    """All packed metrics of the result `r`, as one JSON object."""
    if dialect == "postgresql":
        return object_sql(dialect, "r.layout", "r.counters", "n.position")
    # SQLite walks an array to find an item, so here each item looks up its name instead.
    return (
        "(SELECT '{' || COALESCE(group_concat(json_quote(n.name) || ':' || v.value), '') || '}'"
        f" FROM json_each({_items('r.counters')}) v CROSS JOIN counter_name n"
        " ON n.layout = r.layout AND n.position = v.key WHERE v.value <> '')"
    )


def value_sql(dialect: str, layout: str, packed: str, name: str, place: str) -> str:
    """One counter as a number. Each argument is SQL, in which `n` is the row of its name."""
    item = _item(_items(packed), place)
    if dialect == "postgresql":
        digits = f"split_part(encode({packed}, 'hex'), 'a', {place} + 1)"
        item = f"NULLIF(translate({digits}, 'bcdf', '.-e'), '')"
    return (
        f"(SELECT CAST({item} AS DOUBLE PRECISION)"
        f" FROM counter_name n WHERE n.layout = {layout} AND n.name = {name})"
    )


def object_sql(dialect: str, layout: str, packed: str, place: str) -> str:
    """All counters as one JSON object. The LIMITs keep work from being repeated for each name."""
    if dialect == "postgresql":
        items = f"string_to_array(translate(encode({packed}, 'hex'), 'bcdf', '.-e'), 'a')"
        return (
            f"(SELECT jsonb_object_agg(n.name, CAST(v.number AS jsonb)) FROM unnest({items})"
            f" WITH ORDINALITY v(number, place) JOIN counter_name n ON v.place = {place} + 1"
            f" WHERE n.layout = {layout} AND v.number <> '')"
        )
    pairs = (
        f"SELECT n.name, {_item('x.items', place)} AS number"
        f" FROM (SELECT {_items(packed)} AS items LIMIT 1) x"
        f" CROSS JOIN counter_name n WHERE n.layout = {layout} LIMIT {2**31}"
    )
    # Each has a point, so that one divides by another as on PostgreSQL.
    pair = "json_quote(name) || ':' || number || iif(number GLOB '*[.e]*', '', '.0')"
    built = f"'{{' || COALESCE(group_concat({pair}), '') || '}}'"
    return f"(SELECT {built} FROM ({pairs}) pairs WHERE number IS NOT NULL)"


def index_sql(dialect: str, index: str, position: str) -> str:
    part = f"substr({index}, {_INDEX_BYTES} * {position} + 1, {_INDEX_BYTES})"
    digits = f"hex({part})" if dialect == "sqlite" else f"encode({part}, 'hex')"
    return f"CAST({digits} AS INTEGER)"


def _items(packed: str) -> str:
    """For SQLite, an array of the values as text."""
    text = f"hex({packed})"
    for digit, meaning in {"F": "", "B": ".", "C": "-", "D": "e", "A": '","'}.items():
        text = f"replace({text}, '{digit}', '{meaning}')"
    return f"""'["' || {text} || '"]'"""


def _item(items: str, place: str) -> str:
    return f"NULLIF(json_extract({items}, '$[' || {place} || ']'), '')"
