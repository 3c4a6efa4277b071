"""What steers a campaign, and what was asked of it: goal checks, spending and optimizations."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from sqlalchemy import Connection, case, delete, func, insert, select

from warpsweep.sql.database import insert_new
from warpsweep.sql.plan import PROPOSAL, benchmark_ids
from warpsweep.sql.schema import attempt, goal_check, now, optimization, planned_run


def add_check(connection: Connection, benchmark_id: int, check: Mapping[str, Any]) -> None:
    """It replaces an earlier check at as many runs."""
    place = {"benchmark_id": benchmark_id, "runs": check["runs"]}
    connection.execute(delete(goal_check).filter_by(**place))
    insert_new(connection, goal_check, [place | {"findings": dict(check)}])


def checks(connection: Connection, benchmark_id: int) -> list[dict[str, Any]]:
    query = select(goal_check.c.findings).where(goal_check.c.benchmark_id == benchmark_id)
    return list(connection.scalars(query.order_by(goal_check.c.runs)))


class Spent(NamedTuple):
    runs: int  # that have finished
    seconds: float  # of all attempts, whatever became of them


def spending(connection: Connection, campaign_id: int) -> dict[int, Spent]:
    """By benchmark. Results taken over from other campaigns cost nothing; proposals are apart."""
    finished = case((planned_run.c.state.in_(("ok", "failed")), planned_run.c.id))
    query = (
        select(
            planned_run.c.benchmark_id, func.count(finished.distinct()), func.sum(attempt.c.wall_s)
        )
        .select_from(attempt.join(planned_run))
        .where(planned_run.c.benchmark_id.in_(benchmark_ids(campaign_id)))
        .where(planned_run.c.role != PROPOSAL)
        .group_by(planned_run.c.benchmark_id)
    )
    return {owner: Spent(runs, time or 0.0) for owner, runs, time in connection.execute(query)}


def unfinished_designs(connection: Connection, benchmark_id: int) -> list[tuple[str, Any]]:
    """The role and parameters of each run that waits or is in flight."""
    query = select(planned_run.c.role, planned_run.c.parameters).where(
        planned_run.c.benchmark_id == benchmark_id, planned_run.c.state.in_(("pending", "running"))
    )
    return [(role, design) for role, design in connection.execute(query.order_by(planned_run.c.id))]


def add_optimization(
    connection: Connection, campaign_id: int, question: str, answer: Mapping[str, Any]
) -> None:
    """It replaces an earlier answer to the same question."""
    place = {"campaign_id": campaign_id, "question": question}
    connection.execute(delete(optimization).filter_by(**place))
    connection.execute(insert(optimization).values(**place, created_at=now(), answer=dict(answer)))


def optimizations(connection: Connection, campaign_id: int, latest: int) -> list[dict[str, Any]]:
    """The newest first."""
    query = select(optimization.c.answer).where(optimization.c.campaign_id == campaign_id)
    return list(connection.scalars(query.order_by(optimization.c.id.desc()).limit(latest)))
