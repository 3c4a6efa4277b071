"""Makes a campaign ready to run, and stores it so that old and new results are never mixed."""

from collections import Counter
from dataclasses import replace

from sqlalchemy import Connection

from warpsweep.campaign.facts import Objection
from warpsweep.campaign.sections import ClusterSpec
from warpsweep.campaign.spec import CampaignSpec
from warpsweep.common.errors import InputError
from warpsweep.common.text import counted, some
from warpsweep.driver import conversion
from warpsweep.driver.campaign import BENCHMARK, FILES, Campaign
from warpsweep.driver.edits import Carrier, Enrollment, Former
from warpsweep.driver.names import (
    common_env,
    naming_of,
    readable_spec,
    require_unmixed,
    suspects_note,
)
from warpsweep.driver.planner import Planner
from warpsweep.driver.queue import MORE_TIME
from warpsweep.driver.secrets import concealed, revealed
from warpsweep.results.campaign import facts_of, spec_of
from warpsweep.sql import attempts, campaigns, plan, readings, reuse, steering, views
from warpsweep.sql.campaigns import CampaignState, Source, StoredBenchmark, StoredCampaign
from warpsweep.sql.database import Database
from warpsweep.sql.plan import RunState

SHOWN_REASONS = 4


def prepare(spec: CampaignSpec, database: Database | None) -> Campaign:
    naming = planned = None
    if database:
        with database.read() as connection:
            naming = naming_of(spec, connection)
            stored = campaigns.find(connection, spec.name)
        if stored and (before := readable_spec(stored)) and before.space == spec.space:
            planned = conversion.planned_facts(stored)
    campaign = Campaign(spec, naming, planned)
    for note in campaign.simulator.notes:
        if isinstance(note, Objection) and not planned:
            raise InputError(note)
    return campaign


def on_cluster(spec: CampaignSpec, cluster: ClusterSpec) -> CampaignSpec:
    """Move a campaign to another cluster, with the variables that its runs are named by."""
    moved = cluster.model_copy(update={"env": common_env(spec.cluster) | cluster.env})
    return spec.model_copy(update={"cluster": moved})


def stored_campaign(database: Database, name: str, cluster: ClusterSpec | None = None) -> Campaign:
    """Make a campaign from the database alone, provided that what it ran on is still the same."""
    with database.read() as connection:
        stored = campaigns.get(connection, name)
    if not (spec := spec_of(replace(stored, definition=revealed(stored.definition)))):
        raise InputError(f"{name} holds imported results, so there is nothing to run")
    campaign = prepare(on_cluster(spec, cluster) if cluster else spec, database)
    with database.read() as connection:
        changed = _changes(connection, campaign, stored)
    if changed:
        raise InputError(
            f"changed since {name} was planned: {', '.join(changed)}. Restore that to go on, "
            "or plan anew with `warpsweep run FILE`, which keeps every run that is still valid"
        )
    return campaign


def _changes(connection: Connection, campaign: Campaign, stored: StoredCampaign) -> list[str]:
    """List what differs between a campaign and the one stored under its name, beyond its size."""
    found: dict[str, list[str]] = {}  # each part, with the benchmarks in which it differs
    for name, was in conversion.identities(connection, stored, campaign).items():
        if name not in campaign.benchmarks:
            found["the list of benchmarks"] = []
            continue
        identity = campaign.identity(name)
        parts = [part for part in identity if identity[part] != was.get(part, identity[part])]
        # A benchmark's own hash moves with its files.
        for part in (part for part in parts if part != BENCHMARK or FILES not in parts):
            found.setdefault(part, []).append(name)
    before, now = facts_of(stored).inputs, campaign.facts.inputs
    edited = [path for path in now if before.get(path, now[path]) != now[path]]
    named = {
        FILES: f"{FILES} in {some(found.get(FILES, []))}" + f" ({some(edited)})" * bool(edited),
        BENCHMARK: f"{BENCHMARK} {some(found.get(BENCHMARK, []))}",
    }
    return [named.get(part, part) for part in found]


def enroll(connection: Connection, campaign: Campaign) -> Enrollment:
    """Store or update a campaign and plan its runs, keeping every run that is still valid."""
    stored = campaigns.find(connection, campaign.name)
    if stored and stored.source == Source.IMPORTED:
        raise InputError(f"{campaign.name!r} holds imported results; give this one another name")
    conversion.upgrade_related(connection, campaign)
    changed = _changes(connection, campaign, stored) if stored else []
    latest = None
    if stored and changed:
        latest, stored = campaigns.get(connection, campaigns.set_aside(connection, stored)), None
    definition = concealed(campaign.spec.model_dump(mode="json"))
    facts, source = concealed(campaign.facts.to_json()), campaign.simulator.source
    if stored:
        campaigns.change(connection, stored.id, definition=definition, facts=facts)
    else:
        stored = campaigns.create(connection, campaign.name, source, definition, facts)
    done = Enrollment(stored)
    _add_benchmarks(connection, campaign, latest, done)
    latest = latest and _succeed(connection, latest, done)
    views.refresh(connection)  # a new metric is a new column
    notes = []
    if latest:
        notes.append(
            f"changed since {campaign.name} was planned: {', '.join(changed)}. It is planned anew "
            f"and {_outcome(done)}; the earlier campaign is kept as {latest.name}"
        )
    elif done.kept:
        notes.append(f"it takes over {counted(done.kept, 'finished run')} from its earlier forms")
    notes += done.notes
    if stored.state == CampaignState.HALTED:
        _reopen_unproven(connection, campaign, stored)
    for benchmark in campaigns.benchmarks(connection, stored.id):
        notes += _plan(connection, campaign, benchmark)
    stored = campaigns.get(connection, campaign.name)
    if _states(connection, stored).intersection(plan.UNFINISHED):
        require_unmixed(connection, stored)
    notes += filter(None, [suspects_note(connection, stored)])
    return replace(done, stored=stored, notes=notes)


def _plan(connection: Connection, campaign: Campaign, benchmark: StoredBenchmark) -> list[str]:
    planner = Planner(campaign, benchmark)
    longest_s = MORE_TIME * campaign.time_limit_s(benchmark.name)
    runs = reuse.failed_by_circumstance(connection, benchmark.id, longest_s)
    reuse.requeue(connection, runs)
    reuse.follow_names(connection, benchmark.id)
    planner.top_up(connection)
    count, why = len(runs) + planner.requeued, "lacked time, memory or a sound host"
    return [f"{count} runs of {benchmark.name} that {why} are tried again"] if count else []


def _add_benchmarks(
    connection: Connection, campaign: Campaign, latest: StoredCampaign | None, done: Enrollment
) -> None:
    stored = done.stored
    present = {benchmark.name for benchmark in campaigns.benchmarks(connection, stored.id)}
    if not (new := [name for name in campaign.benchmarks if name not in present]):
        return
    formers = [
        Former(benchmark, facts.space, bool(latest and former.id == latest.id), facts.side_effects)
        for former in reversed(campaigns.every(connection))
        if campaigns.present_name(former.name) == stored.name and former.source != Source.IMPORTED
        for facts in [facts_of(former)]
        for benchmark in campaigns.benchmarks(connection, former.id)
    ]
    formers.sort(key=lambda former: not former.is_latest)
    for name in new:
        campaigns.add_benchmark(connection, stored.id, name, campaign.identity(name))
    claimed = set()
    for benchmark in (b for b in campaigns.benchmarks(connection, stored.id) if b.name in new):
        own = [former for former in formers if _is_ancestor(former.benchmark, benchmark, campaign)]
        Carrier(connection, campaign, benchmark, done).carry(own)
        claimed |= {former.benchmark.id for former in own}
    for gone in (f.benchmark for f in formers if f.is_latest and f.benchmark.id not in claimed):
        states = plan.states(connection, gone.id)
        finished = states[RunState.OK] + states[RunState.FAILED]
        done.dropped += Counter({f"{gone.name} is no longer among its benchmarks": finished})


def _succeed(
    connection: Connection, former: StoredCampaign, done: Enrollment
) -> StoredCampaign | None:
    """Take over what was spent, and a dead driver's valid simulations. The others will be ended.

    Returns the former campaign, unless it had no success and so is not kept.
    """
    stored = done.stored
    steering.copy_charges(connection, former.id, connection, stored.id)
    if count := attempts.hand_over(connection, former.id, stored.id):
        done.notes.append(f"{count} runs that were under way are still valid, and go on")
        # Hosts hold running attempts and unstored results under the campaign's uid.
        campaigns.change(connection, stored.id, uid=former.uid)
        campaigns.change(connection, former.id, uid=stored.uid)
    attempts.abandon(connection, former.id)
    if RunState.OK in _states(connection, former):
        return former
    campaigns.remove(connection, former.id)
    return None


def _is_ancestor(former: StoredBenchmark, benchmark: StoredBenchmark, campaign: Campaign) -> bool:
    """A benchmark that was only renamed is known by its content."""
    is_same = former.identity.get(BENCHMARK, "") == benchmark.identity.get(BENCHMARK)
    return former.name == benchmark.name or (is_same and former.name not in campaign.benchmarks)


def _outcome(done: Enrollment) -> str:
    text = f"keeps {counted(done.kept, 'finished run')}"
    reasons = [f"{count} as {reason}" for reason, count in done.dropped.most_common(SHOWN_REASONS)]
    reasons += ["and others"] * (len(done.dropped) > SHOWN_REASONS)
    return f"{text}, dropping {', '.join(reasons)}" if reasons else text


def _states(connection: Connection, stored: StoredCampaign) -> set[str]:
    return {state for _, _, state in plan.tally(connection, stored.id)}


def _reopen_unproven(connection: Connection, campaign: Campaign, stored: StoredCampaign) -> None:
    """The failures that halted a benchmark told of its set-up, not of their designs.

    Those that a pattern caused which has been corrected since are read again from their logs.
    """
    for benchmark in campaigns.benchmarks(connection, stored.id):
        if not plan.states(connection, benchmark.id)[RunState.OK]:
            outdated = readings.outdated(connection, benchmark.id, campaign.reading(benchmark.name))
            to_read = {found.run.id for found in outdated}
            failed = reuse.failed(connection, [benchmark.id])
            reuse.requeue(connection, [run for run in failed if run.id not in to_read])
