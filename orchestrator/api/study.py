"""One database's campaigns, as DataFrames."""

import os
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import pandas as pd

from warpsweep.api.driving import drive
from warpsweep.campaign.facts import Facts
from warpsweep.errors import InputError, WarpsweepError
from warpsweep.importing.batch import Request
from warpsweep.importing.sources import import_runs
from warpsweep.importing.storing import Imported
from warpsweep.querying import comparison, results
from warpsweep.sql import campaigns
from warpsweep.sql.database import Database, exists
from warpsweep.sql.errors import StoreError, StoreInputError
from warpsweep.sql.query import read_only

Names = str | Sequence[str]
PathLike = str | os.PathLike[str]


@dataclass(frozen=True)
class Explanation:
    """Percentages that sum to 100 for each benchmark, strongest first."""

    importance: pd.DataFrame  # benchmark, parameter, percent, low, high
    interactions: pd.DataFrame  # benchmark, a, b, share, low, high


class Study:
    """A SQLite file or a PostgreSQL URL; by default WARPSWEEP_DB, or else ./warpsweep.db.

    Each call opens the database and closes it, so a Study needs no closing and sees new runs.
    """

    def __init__(self, db: PathLike | None = None) -> None:
        place = os.fspath(db or os.environ.get("WARPSWEEP_DB") or "warpsweep.db")
        self._location = place if "://" in place else str(Path(place).expanduser().absolute())
        with _own_errors():
            exists(self._location)  # refuses a URL that it cannot use

    def __repr__(self) -> str:
        scheme, mark, rest = self._location.partition("://")
        return f"Study({scheme + mark + rest.rpartition('@')[2].partition('?')[0]!r})"

    def campaigns(self) -> pd.DataFrame:
        """Each campaign with its state and its numbers of runs."""
        return self.query("SELECT * FROM campaigns ORDER BY created_at")

    def query(self, sql: str) -> pd.DataFrame:
        """The rows of one SELECT statement. The database refuses any change."""
        with self._open() as database, read_only(database, sql) as (header, rows):
            return _frame(header, rows)

    def results(
        self,
        campaign: str,
        *,
        where: Names = (),
        columns: Names = (),
        sort: Names = (),
        limit: int | None = None,
    ) -> pd.DataFrame:
        """Finished runs, as in `results("gtx480", where="L1D>=16", sort="-ips")`."""
        if limit is not None and limit < 0:
            raise InputError(f"limit is {limit}; give 0 or more")
        choice = results.Choice(_listed(where), _listed(columns), _listed(sort), limit)
        with self._open() as database, database.read() as connection:
            frame = _frame(*results.results(connection, campaign, choice))
            space = Facts.from_json(campaigns.get(connection, campaign).facts).space
        whole = [p.name for p in space if p.name in frame and {*map(type, p.values)} == {int}]
        return frame.astype({name: int for name in whole if frame[[name]].notna().all(axis=None)})

    def diff(self, a: str, b: str, *, predict: bool = False) -> pd.DataFrame:
        """B against A. Each is a campaign, or a design such as "gtx480:L1D=32"."""
        with self._open() as database:
            found = comparison.compare(database, a, b, predict)
        _warn(found.notes)
        return _frame(found.header, found.rows)

    def import_runs(
        self,
        source: PathLike | pd.DataFrame,
        campaign: str,
        *,
        targets: Names = (),
        ignore: Names = (),
        space: str | None = None,
        kernels: PathLike | None = None,
        text: Names = (),
        benchmark: str | None = None,
        sheet: str | None = None,
        decimal: Literal[".", ","] | None = None,
        capped: bool = False,
        core_mhz: float | None = None,
        replace: bool = False,
    ) -> Imported:
        """Import a DataFrame, or anything that `warpsweep import` takes, with its options."""
        frame = source if isinstance(source, pd.DataFrame) else None
        request = Request(
            path=Path("the DataFrame" if isinstance(source, pd.DataFrame) else source).expanduser(),
            campaign=campaign,
            targets=_listed(targets),
            ignore=_listed(ignore),
            space=space,
            kernels=Path(kernels).expanduser() if kernels else None,
            text=_listed(text),
            benchmark=benchmark,
            sheet=sheet,
            decimal=decimal,
            capped=capped,
            core_mhz=core_mhz,
            replace=replace,
        )
        with _own_errors():
            done = import_runs(self._location, request, frame)
        _warn(done.notes)
        return done

    def run(
        self, file: PathLike, *, workers: int | None = None, train: bool = True
    ) -> pd.DataFrame:
        """Run what is missing of a campaign file, and return its results."""
        from warpsweep.campaign.reading import read_campaign

        path = Path(file).expanduser()
        name = read_campaign(path).name
        drive(self._location, "run", str(path), workers, train)
        return self.results(name)

    def resume(
        self, campaign: str, *, workers: int | None = None, train: bool = True
    ) -> pd.DataFrame:
        """The same, from the database alone."""
        drive(self._location, "resume", campaign, workers, train)
        return self.results(campaign)

    def train(self, campaign: str, *, targets: Names = ()) -> pd.DataFrame:
        """Fit the models that have new data, and say what was done for each."""
        from warpsweep.analysis.training import train

        with self._open() as database:
            done = train(database, campaign, targets=_listed(targets))
        header = ["benchmark", "target", "action", "detail"]
        return _frame(header, ([getattr(each, name) for name in header] for each in done))

    def predict(
        self,
        campaign: str,
        designs: pd.DataFrame | Mapping[str, Any] | Sequence[Mapping[str, Any]],
        *,
        target: str | None = None,
        benchmark: str | None = None,
    ) -> pd.DataFrame:
        """The designs in order, plus `predicted`, and `low` to `high`, a 90% interval."""
        from warpsweep.analysis.prediction import predict
        from warpsweep.analysis.training import target_of

        is_one = isinstance(designs, Mapping) and all(map(pd.api.types.is_scalar, designs.values()))
        table = pd.DataFrame([designs] if is_one else designs)
        notes: list[str] = []
        with self._open() as database:
            target = target_of(database, campaign, target)
            answer = predict(database, campaign, table, target, benchmark, notes.append)
        _warn(notes)
        return answer

    def explain(
        self, campaign: str, *, target: str | None = None, benchmarks: Names = ()
    ) -> Explanation:
        """Rank the parameters, and the pairs that interact."""
        from warpsweep.analysis.explaining import explain
        from warpsweep.analysis.training import target_of

        with self._open() as database:
            target = target_of(database, campaign, target)
            rankings = explain(database, campaign, target, _listed(benchmarks))
        if doubtful := [name for name, each in rankings.items() if each.about.get("too_few_rows")]:
            _warn([f"too few runs to trust the ranking of {', '.join(doubtful)}"])
        _warn(f"{name}: {each.confounding}" for name, each in rankings.items() if each.confounding)

        def table(part: str, *columns: str) -> pd.DataFrame:
            rows = [{"benchmark": n} | row for n in rankings for row in getattr(rankings[n], part)]
            return pd.DataFrame(rows, columns=["benchmark", *columns, "low", "high"])

        return Explanation(
            table("importance", "parameter", "percent"), table("interactions", "a", "b", "share")
        )

    def optimize(
        self,
        campaign: str,
        *,
        maximize: Names = (),
        minimize: Names = (),
        where: Names = (),
        benchmarks: Names = (),
        together: bool = False,
        within_pct: float | None = None,
        cost: str | None = None,
        top: int | None = None,
    ) -> pd.DataFrame:
        """The best designs, a row for each, as `warpsweep optimize` finds and stores them."""
        from warpsweep.optimizing import answers, inquiry, questions, tables

        goals = {"maximize": _listed(maximize), "minimize": _listed(minimize)}
        rest = {"together": together, "within_pct": within_pct, "cost": cost, "top": top}
        asked = {**goals, "where": _listed(where), **rest}
        question = questions.read_question(asked, _listed(benchmarks))
        with self._open() as database:
            posed = inquiry.Inquiry(database, campaign, question)
            answers.keep(database, posed, found := answers.answer(database, posed))
        _warn([*found["notes"], *found["warnings"]])
        return _frame(*tables.flat(found))

    @contextmanager
    def _open(self) -> Iterator[Database]:
        with _own_errors(), Database(self._location) as database:
            yield database


@contextmanager
def _own_errors() -> Iterator[None]:
    """Callers need catch only the two errors that `warpsweep` exports."""
    try:
        yield
    except StoreError as error:
        kind = InputError if isinstance(error, StoreInputError) else WarpsweepError
        raise kind(str(error)) from None
    except Exception as error:
        if isinstance(error, WarpsweepError) or getattr(error, "exit_code", None) != 2:
            raise
        raise InputError(str(error)) from None


def _frame(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> pd.DataFrame:
    """A column with no value at all is NaN, so that arithmetic on it works."""
    frame = pd.DataFrame(map(tuple, rows), columns=range(len(header)))
    empty = {place: float for place in frame if frame[place].isna().all()}
    return frame.astype(empty).set_axis(list(header), axis=1)


def _listed(names: Names) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def _warn(notes: Iterable[str]) -> None:
    for note in notes:
        warnings.warn(note, stacklevel=3)
