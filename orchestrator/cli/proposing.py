"""What `optimize` does, and what a campaign's own [[optimize]] sections do as it ends."""

import contextlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from warpsweep.campaign.steering_spec import Question
from warpsweep.console import out, out_json, say, table, warn
from warpsweep.errors import InputError
from warpsweep.optimizing import tables
from warpsweep.optimizing.answers import Answer, answer
from warpsweep.optimizing.inquiry import Inquiry
from warpsweep.optimizing.pools import read_pool
from warpsweep.sql import steering
from warpsweep.sql.campaigns import StoredCampaign
from warpsweep.sql.database import Database
from warpsweep.sql.errors import StoreError

_OPTIONS = {"within_pct": "within", "benchmarks": "benchmark"}


@dataclass(frozen=True)
class Extras:
    among: Path | None
    verify_runs: int
    workers: int | None
    emit_config: Path | None
    simulator: Path | None
    json: bool


def read_question(options: Mapping[str, Any], benchmarks: list[str]) -> Question:
    given = {key: value for key, value in options.items() if value is not None}
    weights = dict(map(_weighted, benchmarks))
    try:
        return Question.model_validate(given | {"benchmarks": weights})
    except ValidationError as error:
        mistake = error.errors()[0]
        if not mistake["loc"]:
            advice = "`warpsweep optimize --help` lists the options"
            raise InputError(f"{mistake['ctx']['error']}; {advice}") from None
        option = _OPTIONS.get(str(mistake["loc"][0]), mistake["loc"][0])
        cause = mistake["msg"].replace("Input should", "it should")
        raise InputError(f"--{option} {mistake['input']} will not do: {cause}") from None


def propose(name: str, db: str, question: Question, extras: Extras) -> None:
    with Database(db) as database:
        inquiry = Inquiry(database, name, question)
        pool = read_pool(extras.among, inquiry.facts) if extras.among else None
        write_configs = _config_writer(database, inquiry, extras)
        trials = None
        if extras.verify_runs:
            from warpsweep.optimizing.verifying import verify

            trials = verify(database, inquiry, pool, extras.verify_runs, extras.workers)
            inquiry = Inquiry(database, name, question)
        found = answer(database, inquiry, pool, trials)
        _keep(database, inquiry, found)
    if extras.json:
        out_json(found["designs"])
    else:
        _show(found)
    _remark(found)
    for path in write_configs(found) if write_configs else ():
        say(f"Wrote {path}")


def answer_own_questions(database: Database, stored: StoredCampaign) -> None:
    """A question with no answer must not cost a campaign its report."""
    for asked in stored.definition["optimize"]:
        try:
            inquiry = Inquiry(database, stored.name, Question.model_validate(asked))
            found = answer(database, inquiry)
        except InputError as error:
            warn(f"cannot {tables.wording(asked)}: {error}")
            continue
        _keep(database, inquiry, found)
        out()
        _show(found)
        _remark(found)


def _weighted(text: str) -> tuple[str, float]:
    name, _, weight = text.rpartition("=")
    with contextlib.suppress(ValueError):
        return (name, float(weight)) if name else (text, 1.0)
    return text, 1.0


def _config_writer(
    database: Database, inquiry: Inquiry, extras: Extras
) -> Callable[[Answer], list[Path]] | None:
    """Made before the search, so that a missing simulator is found out before any run."""
    if not extras.emit_config:
        return None
    from warpsweep.campaign.reading import read_campaign
    from warpsweep.driver import session
    from warpsweep.optimizing.configs import emit, require_configs

    campaign, place = None, extras.emit_config
    if extras.simulator:
        campaign = session.prepare(read_campaign(extras.simulator), database)
    elif inquiry.stored.source == "simulated":
        campaign = session.stored_campaign(database, inquiry.stored.name)
    usable = require_configs(campaign, list(inquiry.facts.space.parameters))
    return lambda found: emit(usable, found, place)


def _keep(database: Database, inquiry: Inquiry, found: Answer) -> None:
    """A prediction does not replace what was verified."""
    question = f"{inquiry.question.model_dump_json()} {found['trials'] is not None}"
    try:
        with database.write() as connection:
            steering.add_optimization(connection, inquiry.stored.id, question, found)
    except StoreError as error:
        warn(f"this answer is not stored, so the report will lack it: {error}")


def _show(found: Answer) -> None:
    out(f"To {tables.wording(found['question'])}, from {found['source']} runs:")
    for group in (group for group, designs in found["designs"].items() if designs):
        if trials := (found["trials"] or {}).get(group):
            out(f"\n{group}: the proposals that were run")
            out(table(*tables.trials(trials, found["source"])))
        out(f"\n{group}")
        out(table(*tables.outcomes(found, group)))
        out("\n" + table(*tables.parameters(found, group)))


def _remark(found: Answer) -> None:
    for note in found["notes"]:
        say(f"note: {note}")
    for warning in found["warnings"]:
        warn(warning)
