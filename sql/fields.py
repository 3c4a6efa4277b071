"""A campaign's parameters and metrics as SQL values, which both databases work out alike."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from warpsweep.sql.schema import METRIC_COLUMNS

MAX_NAME_CHARS = 48  # PostgreSQL cuts names at 63, and a suffix may follow

_HOLDERS = {"parameter": "p.parameters", "metric": "r.metrics", "kernel": "k.metrics"}


@dataclass(frozen=True)
class Field:
    name: str
    kind: Literal["parameter", "metric", "kernel"]
    is_text: bool = False

    @property
    def identifier(self) -> str:
        """In lower case, so that PostgreSQL, like SQLite, finds it in any case without quotes."""
        word = re.sub(r"[^a-z0-9_]+", "_", self.name.lower()).strip("_")[:MAX_NAME_CHARS]
        return word if word[:1].isalpha() else f"{self.kind}_{word}".rstrip("_")

    def sql(self, dialect: str) -> str:
        """Numbers are always floating-point, so `L1D / 3` is the same on both."""
        holder = _HOLDERS[self.kind]
        if dialect == "postgresql":
            key = _literal(self.name).replace("\\", "\\\\")
            value = f"{holder} ->> E{key}"
        elif re.fullmatch(r"[ !#-\[\]-~]+", self.name):
            path = f'$."{self.name}"'
            value = f"json_extract({holder}, {_literal(path)})"
        else:  # SQLite's paths have no escapes
            value = f"(SELECT value FROM json_each({holder}) WHERE key = {_literal(self.name)})"
        return f"CAST({value} AS {'TEXT' if self.is_text else 'DOUBLE PRECISION'})"


def parameters_of(facts: Mapping[str, Any]) -> list[Field]:
    return [
        Field(parameter["name"], "parameter", isinstance(parameter["values"][0], str))
        for parameter in facts.get("space", {}).get("parameters", ())
    ]


def metrics_of(facts: Mapping[str, Any], definition: Mapping[str, Any]) -> list[Field]:
    """Those that the user named, other than the ones that every run has a column for."""
    declared = definition.get("simulator", definition).get("metrics") or ()
    names = dict.fromkeys([*facts.get("targets", ()), *declared])
    return [Field(name, "metric") for name in names if name not in METRIC_COLUMNS]


def _literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"
