"""Plans a split run as pieces, each a durable run of its own, and joins their results.

The run itself stays pending, and is never dispatched. A piece leaves the plan as it ends, and its
result waits under its own name for the others.
"""

from typing import Any

from sqlalchemy import Connection

from warpsweep.driver.campaign import Campaign
from warpsweep.simulators.kinds import simulator_class
from warpsweep.sql import attempts, kernels, pieces, plan
from warpsweep.sql.campaigns import StoredBenchmark
from warpsweep.sql.plan import PIECE, PlannedRun
from warpsweep.workers.job import Outcome

# The next runs are cut up as these end.
OPEN_RUNS = 64


class Splitter:
    def __init__(self, campaign: Campaign, benchmark: StoredBenchmark) -> None:
        self._campaign, self._benchmark = campaign, benchmark
        self._variants: dict[str, dict[str, dict[str, Any]]] = {}  # by run, and by piece's name

    def advance(self, connection: Connection) -> bool:
        """Plan the pieces that are missing. Returns whether a run got its result."""
        pieces.close(connection, self._benchmark.id)
        runs = plan.pending(connection, self._benchmark.id, OPEN_RUNS)
        return sum(self._advance(connection, run) for run in runs) > 0

    def _advance(self, connection: Connection, run: PlannedRun) -> bool:
        variants = self._pieces_of(run)
        outcomes = attempts.outcomes(connection, variants)
        failed = [key for key in variants if outcomes.get(key, Outcome.OK) != Outcome.OK]
        if not (variants and (failed or len(outcomes) == len(variants))):
            row = vars(run) | {"role": PIECE, "sampler": run.run_key, "current_key": None}
            del row["id"]
            missing = [key for key in variants if key not in outcomes]
            plan.add(connection, [row | {"run_key": k, "variant": variants[k]} for k in missing])
            return False
        # After a failure the other pieces are kept, so that `retry` repeats only that one.
        stored = pieces.results(connection, failed or list(variants))
        if failed:
            reason = f"piece {variants[failed[0]]['piece']} of {len(variants)}: "
            result = stored[0] | {"reason": reason + stored[0]["reason"]}
        else:
            result = _joined(connection, self._campaign.spec.simulator.kind, stored)
        attempts.store_results(connection, [result | {"run_key": run.run_key}])
        pieces.forget(connection, failed or list(variants))
        return True

    def _pieces_of(self, run: PlannedRun) -> dict[str, dict[str, Any]]:
        if run.run_key not in self._variants:
            name, design = self._benchmark.name, run.parameters
            count = self._campaign.pieces(name, design, run.variant)
            variants = [(run.variant or {}) | {"piece": n + 1} for n in range(count)]
            self._variants[run.run_key] = {self._campaign.key(name, design, v): v for v in variants}
        return self._variants[run.run_key]


def _joined(connection: Connection, kind: str, stored: list[dict[str, Any]]) -> dict[str, Any]:
    rows = (row for piece in stored for row in kernels.launches(connection, piece["run_key"]))
    metrics, launches = simulator_class(kind).joined([piece["metrics"] for piece in stored], rows)
    needs = {str(need): need for piece in stored for need in piece["needs"]}
    return stored[0] | {
        "metrics": metrics,
        "launches": launches,
        "needs": list(needs.values()),
        "wall_s": sum(piece["wall_s"] or 0 for piece in stored),
        "peak_rss": max(piece["peak_rss"] or 0 for piece in stored) or None,
    }
