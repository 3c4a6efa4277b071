"""Reads results: by SQL, or by a filter on one campaign."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import cached_property
from itertools import compress, islice
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import Connection

from warpsweep.campaign.spec import installed_kind
from warpsweep.common.errors import InputError, suggestion
from warpsweep.common.options import Argument, CampaignName, Names, Option, request
from warpsweep.results.campaign import (
    declared_metrics,
    facts_of,
    import_of,
    open_database,
    samples_power,
    spec_of,
)
from warpsweep.results.filters import Name, Term, Vocabulary, definitions, read_filter
from warpsweep.results.status import failing_like
from warpsweep.simulators.kinds import catalogue_of
from warpsweep.sql import campaigns
from warpsweep.sql import results as selection
from warpsweep.sql.campaigns import StoredCampaign
from warpsweep.sql.columns import Estimate, Field, Formula, metrics_of, parameters_of
from warpsweep.sql.database import Database
from warpsweep.sql.query import examples, read_only
from warpsweep.sql.results import Column, Condition, results_of
from warpsweep.sql.views import ACCURACY, RUN_COLUMNS
from warpsweep.workers.job import Outcome
from warpsweep.workers.kinds import UnusableKindError
from warpsweep.workers.metrics import (
    AREA,
    DERIVED,
    ESTIMATED_POWER,
    TOTAL_POWER,
    UNITS,
    Metric,
    derivable,
    metric,
)

BATCH_ROWS = 10_000
USUAL_KIND = "gpgpusim"
COLUMNS = ("name", "unit", "log_name", "for_run", "for_kernel", "meaning")


class Columns:
    """The columns of one campaign's results, by the names that a user may type."""

    def __init__(self, connection: Connection, stored: StoredCampaign) -> None:
        self._connection, self.stored = connection, stored
        self._facts, self._imported = facts_of(stored), import_of(stored)
        self.parameters = {own.name: own for own in parameters_of(stored.facts)}
        self._known: dict[str, Column] = {n: n for n in (*RUN_COLUMNS, *ACCURACY, "replicate")}
        priced = self._facts.pricing.metrics if self._facts.pricing else ()
        self._estimated = [ESTIMATED_POWER] if priced and samples_power(stored) else []
        self._known |= {own.name: own for own in metrics_of(stored.facts, stored.definition)}
        self._known |= {n: Estimate(n) for n in (*priced, *self._estimated)} | self.parameters
        derived = (name for name in derivable(self._known) if name not in self._known)
        self._known |= {name: self._metric(name) for name in derived}
        self.values = {parameter.name: list(parameter.values) for parameter in self._facts.space}
        own_units = self._imported.metrics if self._imported else {}
        self.units = own_units | UNITS | {"wall_s": "s"}
        self.units |= {parameter.name: parameter.unit for parameter in self._facts.space}
        formulas = definitions(self._facts, self._known)
        self._formulas = {name: each for name, each in formulas.items() if name not in self._known}
        self.vocabulary = Vocabulary(stored.name, self._names(), lambda: self._all_metrics)

    def usual(self) -> list[str]:
        """The columns that are shown by default. Logs give every knob, so only those that vary."""
        is_of_logs = self._imported and self._imported.kind == "logs"
        varied = [name for name, held in self.values.items() if len(held) > 1 or not is_of_logs]
        figures = [*self._facts.targets, *self._estimated, *declared_metrics(self.stored)]
        if self._facts.pricing:
            figures += [AREA, TOTAL_POWER] if "power_w" in figures else [AREA]
        figures = [name for name in figures if name not in ACCURACY]
        figures += ACCURACY if self._has_estimated_runs() else ()
        return list(dict.fromkeys(["run", "benchmark", "role", "outcome", *varied, *figures]))

    def _has_estimated_runs(self) -> bool:
        if self._imported and "cycles_error_pct" not in self._imported.metrics:
            return False
        conditions = [*results_of(self.stored.id), Condition("cycles_error_pct", ">", [0])]
        return bool(list(selection.rows(self._connection, ["id"], conditions, limit=1)))

    def every(self, counters: bool = True) -> list[str]:
        """To list the counters, the runs have to be read."""
        return list(dict.fromkeys([*self._known, *(self._all_metrics if counters else ())]))

    def find(self, typed: str) -> Column:
        name = self.vocabulary.find(typed.strip()).text
        if self._is_formula(name):
            raise InputError(f"{name} is worked out from other columns, so only --where takes it")
        return self._known.get(name) or self._metric(name)

    def _metric(self, name: str) -> Field | Estimate | Formula:
        known = self._known.get(name)
        if isinstance(known, Field | Estimate) and not selection.holds_text(known):
            return known
        if not (derived := DERIVED.get(name)):
            return Field(name, "metric")
        return Formula(name, derived.formula, {n: self._metric(n) for n in derived.inputs})

    def read(self, texts: Iterable[str]) -> tuple[list[Condition], list[Term]]:
        """Filters as the conditions that the database tests, and the expressions that are left."""
        conditions, terms = [], []
        for clause in (c for text in texts for c in read_filter(text, self.vocabulary)):
            if example := re.fullmatch(r"fails_like *==? *(\w+)", clause.text):
                conditions += failing_like(self._connection, self.stored, example[1])
            elif (plain := clause.comparison) and plain.name.text == "run":  # by an id's start
                ids = [selection.find_run(self._connection, str(v)).run_key for v in plain.values]
                conditions.append(Condition("run", plain.sign, ids))
            elif plain and not self._is_formula(plain.name.text):
                conditions.append(Condition(self.find(plain.name.text), plain.sign, plain.values))
            else:
                terms.append(clause.term())
        return conditions, terms

    def inputs(self, names: Iterable[str]) -> list[str]:
        """The stored columns that `names` rest on."""
        found = (
            self.inputs(self._formulas[n].names) if self._is_formula(n) else [n] for n in names
        )
        return list(dict.fromkeys(name for group in found for name in group))

    def work_out(self, name: str, values: dict[str, NDArray[Any]]) -> None:
        """Add a formula's column to `values`, which has its `inputs`."""
        if name not in values:
            for needed in self._formulas[name].names:
                self.work_out(needed, values)
            values[name] = self._formulas[name].compute(values)

    def _is_formula(self, name: str) -> bool:
        return name in self._formulas and name not in self._all_metrics

    @cached_property
    def _all_metrics(self) -> list[str]:
        names = selection.metric_names(self._connection, self.stored.id)
        return [*names, *derivable([*self._known, *names])]

    def _names(self) -> Iterator[Name]:
        benchmarks = campaigns.benchmarks(self._connection, self.stored.id)
        choices = {"benchmark": [b.name for b in benchmarks], "outcome": list(map(str, Outcome))}
        for name, column in self._known.items():
            is_text = selection.holds_text(column)
            yield Name(name, self.units.get(name), is_text, choices.get(name, ()))
        yield from map(Name, self._formulas)
        yield from map(Name.of, self._facts.space)


def name_of(column: Column) -> str:
    return column if isinstance(column, str) else column.name


def chosen_rows(
    connection: Connection,
    name: str,
    where: Names,
    wanted: Names,
    sort: Names = (),
    limit: int | None = None,
    offset: int = 0,
) -> tuple[list[str], Iterator[Sequence[Any]]]:
    """The header, and the rows, which are fetched as they are read."""
    known = Columns(connection, campaigns.get(connection, name))
    typed = _listed(wanted) or known.usual()
    columns = list(map(known.find, known.every() if typed == ["all"] else typed))
    conditions, terms = known.read(where)
    order = []
    for key in _listed(sort):
        bare = re.sub(r"^[-+]|[:\s](?:asc|desc)$", "", key, flags=re.IGNORECASE)
        descends = key.startswith("-") or key.lower().endswith((":desc", " desc"))
        order.append((known.find(bare), descends))
    order.append(("id", False))  # ties keep the order of planning
    header = list(map(name_of, columns))
    conditions += results_of(known.stored.id)
    if not terms:
        return header, selection.rows(connection, columns, conditions, order, limit, offset)
    inputs = known.inputs(name for term in terms for name in term.names)
    tested = list(map(known.find, inputs))
    rows = selection.rows(connection, [*columns, *tested], conditions, order)
    kept = (row[: len(columns)] for row in _matching(rows, terms, known, tested))
    end = None if limit is None else min(offset + limit, 2**62)
    return header, islice(kept, min(offset, 2**62), end)


def _matching(
    rows: Iterator[Sequence[Any]], terms: Sequence[Term], known: Columns, tested: Sequence[Column]
) -> Iterator[Sequence[Any]]:
    """The rows that meet every term. Each row ends with the `tested` columns."""
    while batch := list(islice(rows, BATCH_ROWS)):
        values = {}
        for place, column in enumerate(tested, start=-len(tested)):
            kind = object if selection.holds_text(column) else float
            values[name_of(column)] = np.array([row[place] for row in batch], kind)
        is_kept = np.ones(len(batch), dtype=bool)
        for term in terms:
            for name in term.names:
                known.work_out(name, values)
            is_kept &= term(values).astype(bool)
        yield from compress(batch, is_kept)


def _listed(texts: Sequence[str]) -> list[str]:
    """A comma within brackets is part of a name."""
    words = (word.strip() for text in texts for word in re.split(r",(?![^(]*\))", text))
    return list(filter(None, words))


class Rows(ExitStack):
    """A table whose rows are fetched as they are read. A `with` block ends that early."""

    header: list[str]
    rows: Iterator[Sequence[Any]]
    whole_numbers: Sequence[str] = ()  # the columns of parameters that only take integers

    def fill(self, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> "Rows":
        """Take over what has been opened so far, and close it after the last row."""
        table = self.pop_all()

        def fetched() -> Iterator[Sequence[Any]]:
            with table:
                yield from rows

        table.header, table.rows = list(header), fetched()
        return table


@request
def query(
    db: str,
    sql: Annotated[str | None, Argument("One SELECT statement; - reads stdin.")] = None,
    *,
    example: Annotated[
        str | None, Option("Run an example instead; `list` names them.", metavar="NAME")
    ] = None,
) -> Rows:
    """The rows of one SELECT statement. The database refuses any change."""
    if (sql is None) == (example is None):
        raise InputError("give one SELECT statement, or --example NAME; --example list names them")
    known = examples() if example else {}
    if example == "list":  # each starts with a comment that says what it answers
        answers = ([name, text.splitlines()[0].removeprefix("-- ")] for name, text in known.items())
        return Rows().fill(["example", "answers"], answers)
    if example and example not in known:
        raise InputError(f"there is no example {example!r}; {suggestion(example, known)}")
    statement = known[example] if example else sql or ""
    with Rows() as table:
        database = table.enter_context(open_database(db))
        return table.fill(*table.enter_context(read_only(database, statement)))


@request
def results(
    database: Database,
    campaign: CampaignName,
    *,
    where: Annotated[
        Names, Option('Such as "L1D*2<=32" or benchmark=bfs; repeatable.', metavar="TEST")
    ] = (),
    columns: Annotated[Names, Option("Parameters and metrics, or all.", metavar="A,B")] = (),
    sort: Annotated[Names, Option("-ips puts the greatest first.", metavar="A,B")] = (),
    limit: Annotated[int | None, Option("The most rows.", metavar="N", min=0)] = None,
    offset: Annotated[int, Option("Skip this many rows first.", metavar="N", min=0)] = 0,
) -> Rows:
    """Finished runs, as in `results("gtx480", where="L1D>=16", sort="-ips")`."""
    with Rows() as opened:
        connection = opened.enter_context(database.read())
        space = facts_of(campaigns.get(connection, campaign)).space
        table = opened.fill(*chosen_rows(connection, campaign, where, columns, sort, limit, offset))
    whole = (p.name for p in space if {*map(type, p.values)} == {int})
    table.whole_numbers = [name for name in whole if name in table.header]
    return table


def count_results(database: Database, name: str, where: Sequence[str] = ()) -> int:
    """The number of results that a filter keeps."""
    with database.read() as connection:
        known = Columns(connection, campaigns.get(connection, name))
        conditions, terms = known.read(where)
        if terms:
            return sum(1 for _ in chosen_rows(connection, name, where, ["run"])[1])
        return selection.count(connection, [*conditions, *results_of(known.stored.id)])


def result_columns(database: Database, name: str) -> list[str]:
    """The columns that `results` shows by default."""
    with database.read() as connection:
        return Columns(connection, campaigns.get(connection, name)).usual()


def all_columns(database: Database, name: str, counters: bool = True) -> list[str]:
    with database.read() as connection:
        return Columns(connection, campaigns.get(connection, name)).every(counters)


@request
def metrics(
    db: str,
    campaign: Annotated[
        str | None, Argument("A campaign: list what it stored.", metavar="[NAME]", is_campaign=True)
    ] = None,
    search: Annotated[
        str | None, Option("Only those whose name or meaning holds this.", metavar="TEXT")
    ] = None,
    kind: Annotated[str, Option("With no campaign, the kind of simulator.")] = USUAL_KIND,
) -> Rows:
    """List a campaign's metrics, or with no name those that a kind of simulator gives."""
    listed = _metrics_of_kind(kind) if campaign is None else _metrics_of_campaign(db, campaign)
    rows = [[getattr(each, column) for column in COLUMNS] for each in listed]
    found = [row for row in rows if (search or "").casefold() in " ".join(row).casefold()]
    if search and not found:
        advice = suggestion(search, [each.name for each in listed])
        raise InputError(f"no metric's name or meaning holds {search!r}; {advice}")
    return Rows().fill(COLUMNS, found)


def _metrics_of_kind(kind: str) -> list[Metric]:
    try:
        catalogue = catalogue_of(installed_kind(kind))
    except UnusableKindError as error:
        raise InputError(f"kind: {error}") from None
    if catalogue is None:
        raise InputError(f"the metrics of the kind {kind} depend on the campaign; name a campaign")
    return catalogue.metrics()


def _metrics_of_campaign(db: str, name: str) -> list[Metric]:
    """Those that its file declares, those that any of its runs has, and what follows from them."""
    with open_database(db) as database, database.read() as connection:
        stored = campaigns.get(connection, name)
        names = selection.metric_names(connection, stored.id)
    spec, imported = spec_of(stored), import_of(stored)
    own = {n: replace(DERIVED[n], for_run=DERIVED[n].formula) for n in derivable(names)}
    own = {name: each for name, each in own.items() if name not in names}
    if spec:
        for key, pattern in spec.simulator.own_metrics.items():
            meaning = f"Your pattern, in {pattern.file or 'the output'}"
            own[key] = Metric(key, meaning, "", pattern.pattern, pattern.combine or "the last")
    elif imported and imported.kind == "table":
        own |= {n: Metric(n, "Imported", unit or "") for n, unit in imported.metrics.items()}
    catalogue = catalogue_of(spec.simulator.kind if spec else USUAL_KIND)
    others = [(catalogue.describe if catalogue else metric)(n) for n in names if n not in own]
    others.sort(key=lambda each: (each.name == each.log_name, each.name.lower()))
    return [*own.values(), *others]
