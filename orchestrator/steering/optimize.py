"""Searches for the best designs, verifies them by simulation, and writes their configurations."""

import logging
import math
from contextlib import closing
from dataclasses import replace
from functools import reduce
from pathlib import Path
from typing import Annotated, Any

import pandas as pd
from pydantic import TypeAdapter

from warpsweep.analysis.helper_process import HelperError, HelperProcess
from warpsweep.analysis.optimizer import answers as tables
from warpsweep.analysis.optimizer.answers import Answer, Entry, Kind
from warpsweep.analysis.optimizer.question import Formulation, read_question
from warpsweep.analysis.optimizer.solver import solve
from warpsweep.analysis.prediction import designs_of, read_designs
from warpsweep.campaign.facts import Facts
from warpsweep.campaign.file import read_campaign
from warpsweep.clusters.access import require_usable
from warpsweep.common.errors import InputError, StoppedError, WarpsweepError
from warpsweep.common.options import CampaignName, Names, Option, PathLike, Workers, request
from warpsweep.common.units import Design
from warpsweep.driver import preflight, session
from warpsweep.driver.campaign import Campaign
from warpsweep.driver.lease import Lease
from warpsweep.driver.loop import Steering
from warpsweep.driver.run_store import RunStore
from warpsweep.models.fitting import FEWEST_ROWS
from warpsweep.results.campaign import facts_of, file_name, spec_of
from warpsweep.results.reader import split
from warpsweep.results.status import Snapshot
from warpsweep.sql import campaigns, steering
from warpsweep.sql.campaigns import CampaignState, Source
from warpsweep.sql.database import Database
from warpsweep.sql.errors import StoreError
from warpsweep.sql.plan import PROPOSAL, RunState
from warpsweep.steering.drive import drive
from warpsweep.steering.proposals import Proposals

logger = logging.getLogger(__name__)

PROPOSER = "warpsweep.analysis.optimizer.solver:Proposer"
VERIFY_RUNS = 16

# However many slots there are, proposals are spread over this many rounds, to learn in between.
FEWEST_ROUNDS = 4


def read_pool(path: Path, facts: Facts) -> pd.DataFrame:
    table = designs_of(read_designs(path, facts.space), facts.space, any_category=True)
    is_inside = table.isin({p.name: list(p.values) for p in facts.space}).all(axis=1)
    if not is_inside.any():
        raise InputError(f"no row of {path} lies in the campaign's space; check its values")
    if count := (~is_inside).sum():
        logger.warning(f"{count} rows of {path} have values that the space lacks; left out")
    return pd.DataFrame(facts.space.canonical_columns(table[is_inside]))


def emit(campaign: Campaign, answer: Answer, place: Path) -> list[Path]:
    """Write a folder for each benchmark's first design, for the leanest, and for all of a front.

    A `place` that ends in .config names the very file, if there is only one design to write.
    """
    files: dict[Path, str] = {}
    written = []
    for label, designs in answer.designs.items():
        benchmark = label if label in campaign.benchmarks else next(iter(campaign.benchmarks))
        for number, entry in enumerate(designs, start=1):
            if entry.kind == Kind.BEST and number > 1:
                continue
            own = {Kind.LEANEST: "leanest", Kind.FRONT: str(number)}.get(entry.kind, "")
            folder = place / (file_name(label) if len(answer.designs) > 1 else "") / own
            texts = campaign.simulator.job(benchmark, entry.parameters).files
            files |= {folder / name: text for name, text in texts.items()}
            written.append(folder / next(iter(texts)))
    if place.suffix == ".config" and len(written) == 1:
        files = {place if p == written[0] else place.parent / p.name: t for p, t in files.items()}
        written = [place]
    try:
        for path in (p for p in files if p.exists() and p.read_bytes() != files[p].encode()):
            raise InputError(f"{path} exists and differs; remove it, or name another folder")
        for path, text in files.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(text.encode())
    except OSError as error:
        message = f"cannot write {error.filename}: {error.strerror}; name another folder"
        raise InputError(message) from None
    return written


@request
def optimize(
    database: Database,
    campaign: CampaignName,
    *,
    maximize: Annotated[
        Names, Option("A metric or an expression; may be repeated.", metavar="EXPR")
    ] = (),
    minimize: Annotated[
        Names, Option("Likewise: area_mm2, total_power_w, total_edp...", metavar="EXPR")
    ] = (),
    where: Annotated[
        Names, Option("A constraint, such as 'area_mm2 <= 700'.", metavar="COND")
    ] = (),
    benchmarks: Annotated[
        Names, Option("Only this one; may be repeated.", "--benchmark", metavar="NAME[=WEIGHT]")
    ] = (),
    together: Annotated[bool, Option("One design for all, by the geometric mean.")] = False,
    within_pct: Annotated[
        str | float | None,
        Option("Add the leanest design this near the best.", "--within", metavar="PCT"),
    ] = None,
    cost: Annotated[
        str | None, Option("What lean means; by default, sram_kb.", metavar="EXPR")
    ] = None,
    top: Annotated[int | None, Option("How many designs to list.", metavar="N")] = None,
    among: Annotated[
        PathLike | None, Option("Choose only among this table's designs.", metavar="TABLE")
    ] = None,
    verify: Annotated[bool, Option("Simulate proposals, learn from them and repeat.")] = False,
    runs: Annotated[
        int | None, Option("Runs of each benchmark for --verify; 16 if unset.", metavar="N", min=1)
    ] = None,
    workers: Workers = None,
    emit_config: Annotated[
        PathLike | None, Option("Write the simulator's files there.", metavar="DIR")
    ] = None,
    simulator: Annotated[
        PathLike | None,
        Option("A campaign file whose base config --emit-config uses.", metavar="FILE"),
    ] = None,
) -> Answer:
    """Find the best designs, and store them for the report."""
    if not verify and (runs or workers):
        raise InputError("--runs and --workers are for simulating proposals; add --verify")
    if simulator and not emit_config:
        raise InputError("--simulator says which config to change; add --emit-config DIR")
    goals = {"maximize": list(maximize), "minimize": list(minimize), "where": list(where)}
    question = read_question(
        benchmarks, **goals, together=together, within_pct=within_pct, cost=cost, top=top
    )
    formulation = Formulation(database, campaign, question)
    pool = read_pool(Path(among), formulation.facts) if among else None
    # A missing simulator must be found out before any run.
    configured = _configurable(database, campaign, simulator) if emit_config else None
    runs, trials = runs or VERIFY_RUNS, None
    if verify:
        trials = run_proposals(database, formulation, pool, runs, workers)
        formulation = Formulation(database, campaign, question)
    answer = solve(database, formulation, pool, trials)
    answer.notes.extend(
        f"{group}: only {len(made)} of {runs} proposals were made. Every other design that the "
        "search met has been run, or is expected to fail or break a constraint"
        for group, made in (trials or {}).items()
        if len(made) < runs
    )
    _store(database, formulation, answer)
    if configured and emit_config:
        return replace(answer, configs=list(map(str, emit(configured, answer, Path(emit_config)))))
    return answer


def answer_own_questions(database: Database, name: str) -> list[Answer]:
    """Answer a campaign's [[optimize]] sections. One with no answer is only a warning."""
    with database.read() as connection:
        spec = spec_of(campaigns.get(connection, name))
    answers = []
    for question in spec.optimize if spec else ():
        try:
            formulation = Formulation(database, name, question)
            answers.append(solve(database, formulation))
            _store(database, formulation, answers[-1])
        except InputError as error:
            logger.warning(f"cannot {tables.wording(question)}: {error}")
    return answers


def config_files(database: Database, name: str, design: Design) -> dict[str, str]:
    """The text of each file that the simulator reads for a design, the main config first."""
    campaign = _configurable(database, name, None)
    return campaign.simulator.job(next(iter(campaign.benchmarks)), design).files


def _configurable(database: Database, name: str, simulator: PathLike | None) -> Campaign:
    with database.read() as connection:
        stored = campaigns.get(connection, name)
    campaign = None
    if simulator:
        campaign = preflight.prepare(read_campaign(Path(simulator)), database)
    elif stored.source == Source.SIMULATED:
        campaign = preflight.stored_campaign(database, name)
    if campaign is None or not campaign.sample_jobs()[0].files:
        raise InputError(
            "this campaign has no simulator configuration to change; add --simulator FILE, "
            "a campaign file that has one, over the same parameters"
        )
    for odd in set(facts_of(stored).space.parameters) ^ set(campaign.space.parameters):
        raise InputError(f"only one of the two campaigns has the parameter {odd}; add it to both")
    return campaign


def _store(database: Database, formulation: Formulation, answer: Answer) -> None:
    """A prediction does not replace what was verified, so the two are stored apart."""
    key = f"{answer.question.model_dump_json()} {answer.trials is not None}"
    try:
        with database.write() as connection:
            stored = TypeAdapter(Answer).dump_python(answer, mode="json")
            steering.add_optimization(connection, formulation.stored.id, key, stored)
    except StoreError as error:
        logger.warning(f"this answer is not stored, so the report will lack it: {error}")


def run_proposals(
    database: Database,
    formulation: Formulation,
    pool: pd.DataFrame | None,
    runs: int,
    workers: int | None,
) -> dict[str, list[Entry]]:
    """Each group's proposals, with what was predicted of them before they ran."""
    if formulation.stored.source == Source.IMPORTED:
        raise InputError(
            f"{formulation.stored.name} holds imported results and has no simulator to verify "
            "with; leave out --verify"
        )
    for name, known in formulation.runs.items():
        for metric in formulation.modelled(name):
            values = split(known, metric)[0][metric]
            if len(values) < FEWEST_ROWS or values.nunique() == 1:
                raise InputError(
                    f"{name} has {len(values)} training runs with {values.nunique()} values of "
                    f"{metric}, too few to propose from; raise sampling.runs and run it again"
                )
    campaign = preflight.stored_campaign(database, formulation.stored.name)
    require_usable(campaign.spec.cluster)
    question, pools = formulation.question, _pools(campaign, formulation, pool)
    helper = HelperProcess(PROPOSER, database, name=campaign.name, question=question, pools=pools)
    with closing(helper):
        trials = _Trials(formulation, helper, runs)
        ended = drive(database, campaign, session.Options(workers, steering=trials))
    if trials.failure:
        raise trials.failure
    is_interrupted = ended.state == session.EndState.INTERRUPTED
    if is_interrupted or trials.was_stopped:
        raise (StoppedError if is_interrupted else WarpsweepError)(
            "stopped early. The finished runs are kept, and the next --verify learns from them"
        )
    return trials.proposed


class _Trials(Steering):
    role = PROPOSAL

    def __init__(self, formulation: Formulation, helper: HelperProcess, runs: int) -> None:
        self._stored, self._helper, self._runs = formulation.stored, helper, runs
        self._ids = {label: [b.id for b in group] for label, group in formulation.groups.items()}
        self.proposed: dict[str, list[Entry]] = {label: [] for label in self._ids}
        self.failure: WarpsweepError | None = None
        self.was_stopped = False
        self._open = set(self._ids)

    def begin(self, store: RunStore, lease: Lease) -> bool:
        self._proposals, self._state = Proposals[str](self._helper, store), store.state
        self._proposals.drop_pending(list(self._state.queues), PROPOSAL)
        self._ask()
        return True

    def step(self) -> bool:
        for label, answer in self._proposals.answers():
            if isinstance(answer, HelperError):
                self.failure = WarpsweepError(f"could not propose a design for {label}: {answer}")
                self._open.clear()
            else:
                chosen = [("optimize", entry.parameters) for entry in answer]
                self._proposals.add(self._ids[label], PROPOSAL, chosen)
                self.proposed[label] += answer
                if not answer:
                    self._open.discard(label)
        self._ask()
        is_busy = any(queue.is_open for queue in self._state.queues.values())
        return bool(self._proposals.asked) and not is_busy

    def revise(self, snapshot: Snapshot) -> Snapshot:
        rest = sum((self._runs - len(self.proposed[g])) * len(self._ids[g]) for g in self._open)
        pending = {RunState.PENDING.value: snapshot.counts.get(RunState.PENDING, 0) + rest}
        return replace(snapshot, counts=snapshot.counts | pending, seconds_left=None)

    def end(self, state: CampaignState, message: str | None) -> tuple[CampaignState, str | None]:
        """The campaign is left in the state that its own runs gave it."""
        self._proposals.drop_pending(list(self._state.queues), PROPOSAL)
        if state == CampaignState.HALTED:
            self.failure = WarpsweepError(f"the proposals cannot be run: {message}")
        self.was_stopped = state == CampaignState.STOPPED or bool(self._open)
        former = CampaignState(self._stored.state)
        ended = CampaignState.STOPPED if former == CampaignState.RUNNING else former
        return ended, self._stored.message

    def _ask(self) -> None:
        """Ask only for free slots, since a proposal is better for every result before it."""
        state = self._state
        share = math.ceil(max(state.slots(), 1) / max(len(self._open), 1))
        for label in sorted(self._open - set(self._proposals.asked)):
            queues = [state.queues[i] for i in self._ids[label]]
            turn = len(self.proposed[label])
            busy = max(q.counts[RunState.PENDING] + q.counts[RunState.RUNNING] for q in queues)
            width = min(math.ceil(share / len(queues)), math.ceil(self._runs / FEWEST_ROUNDS))
            if self._stored.source == Source.REPLAYED:  # so that a replay always goes the same way
                width = 1
            if turn >= self._runs or any(queue.halted for queue in queues):
                self._open.remove(label)
            elif (count := min(width - busy, self._runs - turn)) > 0:
                self._proposals.ask(
                    label, "propose", label=label, count=count, turn=turn, turns=self._runs
                )


def _pools(
    campaign: Campaign, formulation: Formulation, among: pd.DataFrame | None
) -> dict[str, pd.DataFrame]:
    """By group, the only designs that may be proposed."""
    names, pools = list(campaign.space.parameters), {}
    for label, group in formulation.groups.items():
        recorded: list[Any] = [campaign.simulator.pool(b.name) for b in group]
        tables = [pd.DataFrame(designs) for designs in recorded if designs is not None]
        tables += [] if among is None else [among[[name for name in names if name in among]]]
        if tables:
            pools[label] = reduce(lambda both, table: both.merge(table.drop_duplicates()), tables)
            if pools[label].empty:
                raise InputError(
                    f"no design was recorded for all that {label} needs, and a replay invents "
                    "none; leave out --verify"
                )
    return pools
