"""Copies a campaign's rows into another database, or deletes them."""

import json
import uuid
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from operator import itemgetter
from typing import Any

from sqlalchemy import (
    JSON,
    ColumnElement,
    Connection,
    DateTime,
    Select,
    Table,
    Text,
    cast,
    delete,
    func,
    insert,
    select,
    true,
    update,
)

from warpsweep.sql import attempts, bulk, campaigns, counters, pieces
from warpsweep.sql.attempts import StoredAttempt
from warpsweep.sql.plan import FINISHED, UNFINISHED, WITH_RESULTS, RunState, planned_by
from warpsweep.sql.schema import (
    among,
    attempt,
    goal_check,
    kernel_block,
    model_version,
    optimization,
    planned_run,
    price_list,
    ranking,
    run_estimate,
    run_result,
    update_each,
)

_ROWS_AT_A_TIME = 500


@dataclass
class Copied:
    runs: int = 0  # new, or newly finished
    models: int = 0
    disputed: int = 0  # runs with another outcome in the target, where that one stands


def copy_campaign(source: Connection, source_id: int, target: Connection, target_id: int) -> Copied:
    copied = Copied()
    present = {benchmark.name: benchmark for benchmark in campaigns.benchmarks(target, target_id)}
    for theirs in campaigns.benchmarks(source, source_id):
        if ours := present.get(theirs.name):
            owner = ours.id
        else:
            owner = campaigns.add_benchmark(target, target_id, theirs.name, theirs.identity)
        if not (ours and ours.needs):
            campaigns.set_needs(target, owner, theirs.needs)
        _copy_runs(source, theirs.id, target, owner, copied)
        # A benchmark that is here already may have other prices.
        _copy_details(source, theirs.id, target, owner, with_estimates=not ours)
        copied.models += copy_models(source, theirs.id, target, owner)
        copy_checks(source, theirs.id, target, owner)
    asked = optimization.c.created_at
    had = target.scalars(select(asked).filter_by(campaign_id=target_id)).all()
    is_new = (optimization.c.campaign_id == source_id) & asked.not_in(had)
    _copy(source, optimization, is_new, target, campaign_id=target_id)
    # Price lists belong to a build, not a campaign. With them, the target need not measure again.
    _copy(source, price_list, true(), target)
    return copied


def _parts(connection: Connection, query: Select[Any]) -> Iterator[list[dict[str, Any]]]:
    """JSON stays text, since parsing it and writing it again is most of a copy's time."""
    shown = query.selected_columns
    texts = (cast(c, Text).label(c.name) if isinstance(c.type, JSON) else c for c in shown)
    query = query.with_only_columns(*texts, maintain_column_froms=True)
    with connection.execute(query.execution_options(yield_per=_ROWS_AT_A_TIME)) as rows:
        names = list(rows.keys())
        for part in rows.partitions():
            yield [dict(zip(names, row, strict=True)) for row in part]


def _add(target: Connection, table: Table, rows: Sequence[dict[str, Any]]) -> None:
    """Insert what `_parts` gave, passing over the rows that are there already."""
    for column in (table.c[name] for name in rows[0]) if rows else ():
        name, write = column.name, column.type.dialect_impl(target.dialect).bind_processor
        is_json = isinstance(column.type, JSON)
        if (is_json or isinstance(column.type, DateTime)) and (adapt := write(target.dialect)):
            # Not every server's encoding can read an escape.
            for row in (r for r in rows if r[name] and (not is_json or "\\u" in r[name])):
                row[name] = adapt(json.loads(row[name]) if is_json else row[name])
    if rows:
        bulk.insert_each(target, table, ", ".join(rows[0]), map(itemgetter(*rows[0]), rows))


def _copy(
    source: Connection, table: Table, which: ColumnElement[bool], target: Connection, **own: int
) -> None:
    """Copy the rows that the target lacks, in their order, with new ids and `own` columns."""
    query = select(*(column for column in table.c if column.name != "id")).where(which)
    for part in _parts(source, query.order_by(*table.primary_key)):
        _add(target, table, [row | own for row in part])


def _planned(connection: Connection, owner: int) -> dict[str, Any]:
    """Return a benchmark's runs by their names and by their keys, where those differ."""
    query = select(*planned_run.c["run_key", "current_key", "id", "state"])
    rows = connection.execute(query.where(planned_run.c.benchmark_id == owner)).all()
    return {key: row for row in rows for key in (row.run_key, row.current_key) if key}


def _copy_results(
    source: Connection, theirs: int, target: Connection, ours: Mapping[str, Any], copied: Copied
) -> dict[str, str]:
    """Copy the results of a benchmark's runs and pieces. Those that ours has finished stand.

    Returns the new keys of those that another campaign has here with another outcome or reading.
    """
    runs, state = select(planned_run.c.run_key).filter_by(benchmark_id=theirs), planned_run.c.state
    unjoined = pieces.waiting(runs.where(state != RunState.OK))
    keys = runs.where(state.in_(FINISHED)).union(unjoined)
    moved, added = {}, set[str]()
    for part in _parts(source, select(run_result).where(run_result.c.run_key.in_(keys))):
        columns = select(*run_result.c["run_key", "outcome", "reading"])
        is_known = run_result.c.run_key.in_([row["run_key"] for row in part])
        known = {row.run_key: row for row in target.execute(columns.where(is_known))}
        for row in (row for row in part if row["run_key"] in known):
            key, here = row["run_key"], known[row["run_key"]]
            if key in ours and ours[key].state in FINISHED:
                copied.disputed += here.outcome != row["outcome"]
            elif here.outcome != row["outcome"] or (
                here.reading != ((row["reading"] and json.loads(row["reading"])) or here.reading)
            ):
                moved[key] = uuid.uuid4().hex[: len(key)]
                row |= {"run_key": moved[key], "origin": row["origin"] or key}
        _copy_layouts(source, target, part)
        _add(target, run_result, new := [r for r in part if r["run_key"] not in known])
        added.update(row["run_key"] for row in new)
    for part in _parts(source, select(kernel_block).where(kernel_block.c.run_key.in_(keys))):
        rows = [r | {"run_key": moved.get(r["run_key"], r["run_key"])} for r in part]
        _copy_layouts(source, target, part)
        _add(target, kernel_block, [r for r in rows if r["run_key"] in added])
    return moved


def _copy_layouts(
    source: Connection, target: Connection, rows: Sequence[Mapping[str, Any]]
) -> None:
    for layout in {row["layout"] for row in rows} - {None}:
        counters.layout_of(target, counters.names_of(source, layout), set())


def _copy_runs(
    source: Connection, theirs: int, target: Connection, owner: int, copied: Copied
) -> None:
    ours = _planned(target, owner)
    moved = _copy_results(source, theirs, target, ours, copied)
    query = select(planned_run).where(planned_run.c.benchmark_id == theirs)
    for part in _parts(source, query.order_by(planned_run.c.id)):
        new, finished = [], []
        for row in part:
            del row["id"]
            key, name = row["run_key"], row["current_key"] or row["run_key"]
            row["state"] = row["state"].replace(RunState.RUNNING, RunState.PENDING)
            if key in moved:
                row |= {"run_key": moved[key], "current_key": name}
            if not (here := ours.get(key) or ours.get(name)):
                new.append(row | {"benchmark_id": owner})
            elif here.state in UNFINISHED and row["state"] not in UNFINISHED:
                ending = {column: row[column] for column in ("state", "run_key", "suspect_reason")}
                today = row["current_key"] or here.current_key
                finished.append({"which": here.id, "current_key": today, **ending})
        _add(target, planned_run, new)
        update_each(target, planned_run.c.id, finished)
        copied.runs += len(new) + len(finished)


def _copy_details(
    source: Connection, theirs: int, target: Connection, owner: int, with_estimates: bool
) -> None:
    """Copy the runs' attempts, and the estimates, which SQL alone cannot work out again."""
    ours, key = _planned(target, owner), planned_run.c.run_key
    runs = select(key.label("key"), planned_run.c.current_key).filter_by(benchmark_id=theirs)

    def copy(table: Table, query: Select[Any], **own: None) -> None:
        for part in _parts(source, query.add_columns(table)):
            for row in part:
                stored_as, name = row.pop("key"), row.pop("current_key")
                row.update(own, planned_run_id=(ours.get(stored_as) or ours[name]).id)
            _add(target, table, part)

    # A run that was kept through an edit has its attempts under the campaign's earlier form.
    is_its = attempt.c.run_key == func.coalesce(run_result.c.origin, key)
    tried = runs.outerjoin(run_result, run_result.c.run_key == key).join(attempt, is_its)
    # Logs stay with the original, which alone may delete them. Their tails are copied.
    copy(attempt, tried.where(attempt.c.ended_at.is_not(None)), log_path=None, home=None)
    if with_estimates:
        copy(run_estimate, runs.join(run_estimate))


def copy_checks(source: Connection, theirs: int, target: Connection, owner: int) -> None:
    _copy(source, goal_check, goal_check.c.benchmark_id == theirs, target, benchmark_id=owner)


def copy_models(
    source: Connection, theirs: int, target: Connection, owner: int, note: str | None = None
) -> int:
    """New versions follow ours. One goes into use unless ours has seen other data."""
    had, added = _versions(target, owner), 0
    for name, versions in _versions(source, theirs).items():
        digests = {row.data_digest for row in had[name]}
        follows_ours = digests <= {row.data_digest for row in versions}
        new = [row for row in versions if row.data_digest not in digests]
        if follows_ours and any(row.in_use for row in new):
            same = update(model_version).filter_by(benchmark_id=owner, target=name)
            target.execute(same.values(in_use=False))
        latest = max((row.version for row in had[name]), default=0)
        for number, row in enumerate(new, start=latest + 1):
            values = source.execute(select(model_version).filter_by(id=row.id)).one()._asdict()
            values.update(benchmark_id=owner, version=number, in_use=row.in_use and follows_ours)
            values["note"] = note or values["note"]
            ranks = ranking.c.model_version_id == values.pop("id")
            stored = target.execute(insert(model_version).returning(model_version.c.id), values)
            _copy(source, ranking, ranks, target, model_version_id=stored.scalar_one())
        added += len(new)
    return added


def _versions(connection: Connection, owner: int) -> defaultdict[str, list[Any]]:
    query = select(*model_version.c["id", "target", "version", "in_use", "data_digest"])
    by_target = defaultdict(list)
    for row in connection.execute(query.filter_by(benchmark_id=owner).order_by("version")):
        by_target[row.target].append(row)
    return by_target


@dataclass(frozen=True)
class Removal:
    own: set[str]  # the keys of results that only this campaign uses
    shared: set[str]


def survey(connection: Connection, campaign_id: int) -> Removal:
    keys = select(planned_run.c.run_key).select_from(WITH_RESULTS).where(planned_by(campaign_id))
    others = select(planned_run.c.run_key).where(~planned_by(campaign_id))
    shared = set(connection.scalars(keys.where(planned_run.c.run_key.in_(others))))
    return Removal(set(connection.scalars(keys)) - shared, shared)


def remove(connection: Connection, campaign_id: int) -> list[StoredAttempt]:
    """Returns the attempts that went with it, whose logs are still to be deleted."""
    is_own, keys = planned_by(campaign_id), select(planned_run.c.run_key)
    own_keys = keys.where(is_own).except_(keys.where(~is_own))
    is_doomed = run_result.c.run_key.in_(own_keys)
    tried = select(attempt.c.run_key).where(
        attempts.of_runs(is_own)
        | attempt.c.run_key.in_(keys.where(is_own))
        | attempt.c.run_key.in_(select(run_result.c.origin).where(is_doomed))
    )
    tried_keys = set(connection.scalars(tried))
    # An open attempt stays as it is, so that the next driver that meets its process ends that.
    has_ended = attempt.c.outcome.is_not(None)
    # The attempts of a shared run pass to a campaign that still has it.
    heir = select(func.max(planned_run.c.id)).where(planned_run.c.run_key == attempt.c.run_key)
    passing = update(attempt).where(attempts.of_runs(is_own), has_ended).values(counted=False)
    connection.execute(passing.values(planned_run_id=heir.where(~is_own).scalar_subquery()))
    pieces.forget(connection, connection.scalars(pieces.waiting(own_keys)).all())
    connection.execute(delete(run_result).where(is_doomed))
    campaigns.remove(connection, campaign_id)
    tried_keys -= set(connection.scalars(select(run_result.c.origin).distinct()))
    is_planned = keys.where(planned_run.c.run_key == attempt.c.run_key).exists()
    is_unused = among(attempt.c.run_key, tried_keys) & ~is_planned & has_ended
    gone = attempts.load(connection, is_unused)
    connection.execute(delete(attempt).where(is_unused))
    return gone
