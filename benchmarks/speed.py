"""CPU time and memory of whole commands, as ratios to another installed release in the same run.

python benchmarks/speed.py OTHER/bin/python                # the table of docs/running.md
python benchmarks/speed.py OTHER/bin/python --survey 300   # other commands, methods and pages

Each release writes its own databases with lab.py: 439 counters and 50 launches a run, which for
the whole table needs 23 GB. They take turns at each command. Short commands are repeated, and the
least of each figure counts. With no other release, it gives this one's figures alone.
"""

import os
import re
import shlex
import shutil
import sqlite3
import subprocess
import sys
import tempfile
import time
import urllib.request
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import astuple, dataclass, replace
from functools import partial
from pathlib import Path

import psutil
import psycopg
from whole_command import CAMPAIGN, Cost, measure, write_job
from xopen import xopen

LAB = Path(__file__).with_name("lab.py")
SAMPLE = Path(__file__).parents[1] / "tests/workers/logs/backprop-ok.log.gz"
SMALL_RUNS = 200
REPEATS, SHORT_S = 3, 8  # a command that takes longer is not repeated

# Each row's runs and command, in order, since some need what others have stored.
TABLE = {
    "log": (0, "parse ../log"),
    "kernels": (1_000, 'query "SELECT count(*), sum(W0_Scoreboard) FROM kernels"'),
    "results": (100_000, 'query "SELECT count(*), sum(W0_Scoreboard) FROM results"'),
    "train": (100_000, "train lab --jobs 1"),
    "report": (100_000, "report lab --out scratch/lab.html"),
    "export": (10_000, "export lab --out scratch/lab.db"),
    "run": (0, "run 11.toml --workers 2 --db scratch/run.db"),
    "dispatch": (0, "run 1000.toml --workers 16 --no-train --db scratch/run.db"),
    "plot --list": (SMALL_RUNS, "plot lab --list"),
    "price": (SMALL_RUNS, "price lab"),
    "explain": (SMALL_RUNS, "explain lab"),
    "predict": (SMALL_RUNS, "predict lab designs.csv"),
    "help": (0, "--help"),
}
PREPARATION = (
    "price lab --like GTX480",
    "train lab --jobs 1",
    "results lab --limit 200 --out designs.csv",
)
# The survey's commands. One that starts with a point is a method of Study, and a slash is a page.
SURVEY = (
    "list",
    "status lab",
    "metrics lab",
    "show {run}",
    "results lab",
    "results lab --where L1D>=16 --sort -ips --limit 20",
    "results lab --columns all --out scratch/runs.csv",
    'query "SELECT * FROM results"',
    'query "SELECT kernel, sum(cycles) FROM kernels GROUP BY kernel"',
    "diff lab --against L1D=32",
    "models lab",
    "train lab",
    "explain lab",
    "predict lab designs.csv",
    "optimize lab --maximize ips --benchmark program0",
    "review lab --benchmark program0",
    "plot lab --list",
    "plot lab importance --out scratch",
    "report lab --out scratch/lab.html",
    "price lab --like GTX480",
    "export lab --out copy.db",
    "merge copy.db --db {empty}",
    "delete lab --yes --db {empty}",
    "gc --dry-run",
    ".campaigns()",
    ".status('lab')",
    ".metrics('lab')",
    ".results('lab')",
    ".results('lab', columns='all')",
    ".query('SELECT * FROM results')",
    ".diff('lab', against='L1D=32')",
    ".models('lab')",
    ".explain('lab')",
    ".predict('lab', 'designs.csv')",
    ".optimize('lab', maximize='ips', benchmarks=['program0'])",
    ".review('lab', benchmarks=['program0'])",
    "/?",
    "/progress?campaign=lab",
    "/runs?campaign=lab",
    "/runs?campaign=lab&where=L1D>=16&sort=-ips&page=2",
    "/run?campaign=lab&id={run}",
    "/findings?campaign=lab",
    "/findings?campaign=lab&benchmark=program0",
    "/designs?campaign=lab&benchmark=program0",
    "/what-if?campaign=lab&p.L1D=32",
    "/compare?campaign=lab&a=lab:L1D=16&b=lab:L1D=32",
    "/compare?campaign=lab&against=L1D=32",
    "/sql?sql=SELECT+benchmark,max(ips)+FROM+results+GROUP+BY+benchmark",
)


@dataclass(frozen=True)
class Release:
    python: str
    folder: Path
    server: str | None  # the URL of a PostgreSQL database
    db: str = "none.db"

    @property
    def command(self) -> list[str]:
        return [self.python, "-Pm", "warpsweep"]

    def run(self, words: str) -> Cost:
        shutil.rmtree(self.folder / "scratch", ignore_errors=True)
        (self.folder / "scratch").mkdir()
        if words.endswith("--out copy.db"):
            (self.folder / "copy.db").unlink(missing_ok=True)
        command = [*self.command, *shlex.split(words)]
        if words.startswith("."):
            command = [self.python, "-Pc", f"from warpsweep import Study; Study(){words}"]
        os.environ["WARPSWEEP_DB"] = self.db
        return self._with_server(lambda: measure(command, self.folder))

    def _with_server(self, work: Callable[[], Cost]) -> Cost:
        """A server's time is known once the processes of its connections have ended."""
        if not self.server:
            return work()
        with psycopg.connect(self.server) as own:
            postmaster = psutil.Process(own.info.backend_pid).parent()
            before, cost = sum(postmaster.cpu_times()[2:4]), work()
            time.sleep(0.3)
            return replace(cost, cpu_s=cost.cpu_s + sum(postmaster.cpu_times()[2:4]) - before)

    def location(self, db: str) -> str:
        return re.sub(r"[^/]*$", db, self.server, count=1) if self.server else f"{db}.db"

    def emptied(self, db: str) -> str:
        if self.server:
            with psycopg.connect(self.server, autocommit=True) as connection:
                connection.execute(f"DROP DATABASE IF EXISTS {db}")
                connection.execute(f"CREATE DATABASE {db}")
        else:
            for path in self.folder.glob(f"{db}.db*"):
                path.unlink()
        return self.location(db)

    def with_lab(self, runs: int, benchmarks: int, *, trained: bool) -> "Release":
        db = f"{self.folder.name}_{runs}_{benchmarks}"
        done = self.folder / f"{db}.{'served' if self.server else 'written'}"
        lab = replace(self, db=self.location(db))
        if not done.exists():
            words = [self.emptied(db), str(runs), "--benchmarks", str(benchmarks)]
            measure([self.python, "-P", str(LAB), *words], self.folder)
            for words in PREPARATION if trained else ():
                lab.run(words)
            done.touch()
        return lab

    def train_anew(self, words: str) -> Cost:
        """Models that are there already would give it a start."""
        opened = psycopg.connect(self.db) if self.server else sqlite3.connect(self.folder / self.db)
        with closing(opened) as connection:
            for name in ("ranking", "model_version"):
                connection.execute(f"DELETE FROM {name}")
            connection.commit()
        return self.run(words)

    def first_run(self) -> str:
        self.run('query "SELECT run FROM runs LIMIT 1" --format csv')
        return (self.folder / "output").read_text().split()[-1]

    @contextmanager
    def dashboard(self) -> Iterator[Callable[[str], Cost]]:
        """Yield what times a page's first visit, without the browser's drawing."""

        def visit(page: str) -> Cost:
            started, before = time.monotonic(), sum(process.cpu_times()[:2])
            urllib.request.urlopen(f"{root}{page}&{token}").read()
            spent = sum(process.cpu_times()[:2]) - before
            return Cost(time.monotonic() - started, spent, process.memory_info().rss / 2**20)

        serve = [*self.command, "dashboard", "--port", "0", "--db", self.db]
        with psutil.Popen(
            serve, cwd=self.folder, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
        ) as process:
            try:
                root, token = process.stdout.readline().strip().split("/?")
                yield visit
            finally:
                process.terminate()


def write_log(path: Path, sample: Path, megabytes: int) -> None:
    """A real log, with its last kernel launched again and again."""
    with xopen(sample, threads=0) as file:
        text = file.read()
    ends = [match.end() for match in re.finditer(r"gpgpu_silicon_slowdown.*\n", text)]
    start, end = ends[-2:]
    # Each launch adds the whole sample's counts, so that no two blocks are alike.
    parts = re.split(r"(?<![\w.])(?<!stream_id = )([1-9]\d*)(?=\s)", text[start:end])
    template = "%d".join(part.replace("%", "%%") for part in parts[::2])
    counts, launches = [int(count) for count in parts[1::2]], 0
    with path.open("w") as log:
        written = log.write(text[:start])
        while written < megabytes * 1e6:
            launches += 1
            written += log.write(template % tuple(count * launches for count in counts))
        log.write(text[end:])


def show(title: str, unit: str, figures: list[float]) -> None:
    ratio = f"{figures[0] / figures[1]:8.2f}" if any(figures[1:]) else ""
    print(f"{title[:56]:56} {unit:6}{''.join(f'{n:10.2f}' for n in figures)}{ratio}", flush=True)


def compare(title: str, turns: list[Callable[[], Cost]], repeats: int, units: list[str]) -> None:
    trials = [[turn() for turn in turns]]
    while len(trials) < repeats and max(cost.cpu_s for cost in trials[0]) < SHORT_S:
        trials.append([turn() for turn in turns])
    least = [
        list(map(min, zip(*map(astuple, own), strict=True))) for own in zip(*trials, strict=True)
    ]
    for unit in units:
        show(title, unit, [own[["wall s", "CPU s", "MB"].index(unit)] for own in least])
        title = ""


def table(releases: list[Release], options: Namespace) -> None:
    for release in releases:
        write_job(release.folder, 0)
        for runs in (11, 1000):
            (release.folder / f"{runs}.toml").write_text(CAMPAIGN.format(runs=runs))
    for title, (runs, words) in TABLE.items():
        if title not in (options.only or TABLE):
            continue
        labs, runs, units = releases, min(runs, options.most_runs), ["CPU s"]
        if runs:
            is_small = runs == SMALL_RUNS
            labs = [each.with_lab(runs, 2 if is_small else 10, trained=is_small) for each in labs]
        if title == "log":
            write_log((folder := releases[0].folder.parent) / "log", options.log, options.log_mb)
            bare = partial(measure, [sys.executable, "-c", "for line in open('log'): pass"], folder)
            compare(f"a bare loop over a log of {options.log_mb} MB", [bare], REPEATS, units)
        if title == "results" and not options.postgres:
            sizes = [(lab.folder / lab.db).stat().st_size / runs / 1000 for lab in labs]
            show("database", "KB/run", sizes)
        units += ["wall s"] * (title in ("run", "dispatch")) + ["MB"] * (
            title in ("train", "report")
        )
        turns = [partial(lab.train_anew if title == "train" else lab.run, words) for lab in labs]
        compare(f"{title}, {runs:,} runs" if runs else title, turns, REPEATS, units)


def survey(releases: list[Release], options: Namespace) -> None:
    labs = [release.with_lab(options.survey, 3, trained=True) for release in releases]
    names = [
        {"run": lab.first_run(), "empty": lab.emptied(f"{lab.folder.name}_merged")} for lab in labs
    ]
    visits = []
    with ExitStack() as stack:
        for words in (w for w in SURVEY if w.startswith(tuple(options.only or [""]))):
            if is_page := words.startswith("/"):
                visits = visits or [stack.enter_context(lab.dashboard()) for lab in labs]
            works = zip(visits if is_page else [lab.run for lab in labs], names, strict=True)
            turns = [partial(work, words.format(**own)) for work, own in works]
            try:
                compare(words, turns, 1, ["wall s" if is_page and options.postgres else "CPU s"])
            except (SystemExit, OSError) as error:  # the other release may lack it
                print(f"{words}: {str(error).strip().splitlines()[-1]}")


def main(options: Namespace, folder: Path) -> None:
    pythons = {"this": sys.executable} | ({"other": options.other} if options.other else {})
    releases = [Release(path, folder / name, options.postgres) for name, path in pythons.items()]
    for release in releases:
        release.folder.mkdir(parents=True, exist_ok=True)
    print(f"{'':63}{'this':>10}{'other':>10}{'ratio':>8}")
    (survey if options.survey else table)(releases, options)


if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("other", nargs="?", help="the Python of the release to compare with")
    parser.add_argument("--only", nargs="+", help=f"of {', '.join(TABLE)}; or a survey row's start")
    parser.add_argument("--most-runs", type=int, default=100_000, help="for a quicker table")
    parser.add_argument("--survey", type=int, metavar="RUNS", help="time the rest, on so many runs")
    parser.add_argument("--log", type=Path, default=SAMPLE, help="of two launches or more")
    parser.add_argument("--log-mb", type=int, default=1000)
    parser.add_argument(
        "--postgres",
        metavar="URL",
        help="of an idle local server, whose CPU time counts; it replaces this_* and other_* there",
    )
    parser.add_argument("--keep", type=Path, metavar="DIR", help="keep and reuse the databases")
    arguments = parser.parse_args()
    if unknown := set(arguments.only or ()) - set(
        arguments.only or () if arguments.survey else TABLE
    ):
        parser.error(f"no such rows: {', '.join(unknown)}; there are {', '.join(TABLE)}")
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # or each start would compile the source
    with tempfile.TemporaryDirectory() as scratch:
        main(arguments, (arguments.keep or Path(scratch)).absolute())
