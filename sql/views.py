"""The views that users query. Their names and columns are a contract."""

from sqlalchemy import Connection

_RUNS = """
SELECT c.name AS campaign, b.name AS benchmark, p.run_key AS run, p.role, p.sampler, p.state,
       CASE WHEN p.state = 'skipped' THEN 'infeasible' ELSE r.outcome END AS outcome,
       r.ips, r.power_w, r.time_s, r.energy_j, r.instructions, r.cycles,
       CASE WHEN p.state = 'skipped' THEN 'predicted' ELSE r.source END AS source,
       r.reason, r.host, r.wall_s, r.peak_rss, r.finished_at, p.parameters, r.metrics
FROM planned_run p
JOIN benchmark b ON b.id = p.benchmark_id
JOIN campaign c ON c.id = b.campaign_id
LEFT JOIN run_result r ON r.run_key = p.run_key AND p.state IN ('ok', 'failed')
"""

_VIEWS = {
    "runs": _RUNS,
    "results": f"{_RUNS} WHERE p.state IN ('ok', 'failed', 'skipped')",
}


def drop(connection: Connection) -> None:
    for name in _VIEWS:
        connection.exec_driver_sql(f"DROP VIEW IF EXISTS {name}")


def refresh(connection: Connection) -> None:
    """Make the views anew. Call it whenever a campaign is added or changed."""
    drop(connection)
    for name, query in _VIEWS.items():
        connection.exec_driver_sql(f"CREATE VIEW {name} AS {query}")
