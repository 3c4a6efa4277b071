"""Reads what a campaign is doing, has done and has cost."""

from collections.abc import Collection, Mapping, Sequence
from datetime import datetime
from typing import Any, NamedTuple

from sqlalchemy import Connection, func, select

from warpsweep.sql import kernels
from warpsweep.sql.plan import (
    FINISHED,
    IS_WHOLE_SUCCESS,
    WITH_RESULTS,
    RunState,
    benchmark_ids,
    planned_by,
)
from warpsweep.sql.schema import attempt, benchmark, model_version, planned_run, ranking, run_result


class Span(NamedTuple):
    """An attempt's time on a host."""

    token: str
    run: str
    benchmark: str
    host: str
    started_at: datetime
    ended_at: datetime | None
    outcome: str | None
    design: Mapping[str, Any] | None  # read only for an open attempt


class Failures(NamedTuple):
    benchmark_id: int
    outcome: str
    reason: str
    runs: int
    example: str  # the id of one of them


class Cost(NamedTuple):
    run: str
    parameters: dict[str, Any]
    wall_s: float | None
    peak_rss: int | None
    instructions: float | None
    pace: list[float] | None


_SPANS = select(
    *attempt.c["token", "run_key"],
    benchmark.c.name,
    *attempt.c["host", "started_at", "ended_at", "outcome"],
).select_from(attempt.join(planned_run).join(benchmark))


def open_attempts(connection: Connection, campaign_id: int) -> list[Span]:
    """List the attempts that have not ended, the oldest first."""
    running = select(planned_run.c.id).where(planned_by(campaign_id))
    running = running.filter_by(state=RunState.RUNNING)
    query = _SPANS.where(attempt.c.planned_run_id.in_(running), attempt.c.outcome.is_(None))
    query = query.add_columns(planned_run.c.parameters).order_by(attempt.c.started_at)
    return [Span._make(row) for row in connection.execute(query)]


def latest_attempts(connection: Connection, campaign_id: int, limit: int) -> list[Span]:
    """List the attempts that started last, the oldest first."""
    query = _SPANS.where(benchmark.c.campaign_id == campaign_id)
    rows = connection.execute(query.order_by(attempt.c.started_at.desc()).limit(limit))
    return [Span._make((*row, None)) for row in rows][::-1]


def failures(connection: Connection, campaign_id: int) -> list[Failures]:
    """Count failed runs by benchmark, outcome and reason."""
    cause = (planned_run.c.benchmark_id, run_result.c.outcome, run_result.c.reason)
    query = select(*cause, func.count(), func.min(planned_run.c.run_key)).select_from(WITH_RESULTS)
    query = query.where(planned_by(campaign_id), planned_run.c.state == RunState.FAILED)
    return [Failures(*row) for row in connection.execute(query.group_by(*cause))]


def identities(connection: Connection) -> list[tuple[int, dict[str, str]]]:
    """List the id and identity of every campaign's benchmarks."""
    return list(connection.execute(select(benchmark.c.id, benchmark.c.identity)).all())


def costs(
    connection: Connection,
    owners: Collection[int],
    limit: int,
    *,
    with_capped: bool = False,
    paced_first: bool = False,
) -> list[Cost]:
    """List what some whole runs of these benchmarks took, and perhaps those that a cap ended."""
    figures = run_result.c["wall_s", "peak_rss", "instructions", "pace"]
    query = select(*planned_run.c["run_key", "parameters"], *figures).select_from(WITH_RESULTS)
    query = query.where(planned_run.c.benchmark_id.in_(owners), IS_WHOLE_SUCCESS).limit(limit)
    query = query if with_capped else query.where(run_result.c.outcome == "ok")
    query = query.order_by(run_result.c.pace.is_(None)) if paced_first else query
    return list({row.run_key: Cost(*row) for row in connection.execute(query)}.values())


def models_in_use(connection: Connection, campaign_id: int) -> list[int]:
    """List the ids of a campaign's models in use, which change whenever one is fitted."""
    query = select(model_version.c.id).where(
        model_version.c.benchmark_id.in_(benchmark_ids(campaign_id)), model_version.c.in_use
    )
    return list(connection.scalars(query.order_by(model_version.c.id)))


def importances(connection: Connection, campaign_id: int, target: str) -> Sequence[Any]:
    """`benchmark_id, version, training_rows, parameter, percent` of every version, oldest first."""
    version = model_version.c["benchmark_id", "version", "training_rows"]
    query = select(*version, *ranking.c["parameter", "percent"]).join_from(model_version, ranking)
    query = query.where(model_version.c.benchmark_id.in_(benchmark_ids(campaign_id)))
    query = query.where(model_version.c.target == target, ranking.c.other.is_(None))
    return connection.execute(query.order_by(model_version.c.version)).all()


def launch_cycles(connection: Connection, run_key: str) -> Sequence[Any]:
    """`name, cycles` of each of a run's launches, in order."""
    found = kernels.launches(connection, run_key, is_wanted=lambda _: False)
    return [(launch["name"], launch.get("cycles")) for launch in found]


def work_by_host(connection: Connection, campaign_id: int) -> Sequence[Any]:
    """`host, runs, capped, wall_s, first, last`; `capped` runs count although a cap ended them."""
    query = select(
        host := run_result.c.host,
        func.count().label("runs"),
        func.count().filter(IS_WHOLE_SUCCESS, run_result.c.outcome != "ok").label("capped"),
        func.sum(run_result.c.wall_s).label("wall_s"),
        func.min(run_result.c.finished_at).label("first"),
        func.max(run_result.c.finished_at).label("last"),
    ).select_from(WITH_RESULTS)
    query = query.where(planned_by(campaign_id), planned_run.c.state.in_(FINISHED))
    return connection.execute(query.group_by(host).order_by(host)).all()
