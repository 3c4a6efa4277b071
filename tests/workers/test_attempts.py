import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from tests.support.cli import wait_until
from warpsweep.workers.adapters import Bench
from warpsweep.workers.attempt import attempt
from warpsweep.workers.job import Job, Order, Pattern
from warpsweep.workers.journal import Journal
from warpsweep.workers.site import Site


def shell(script, **more):
    return Job("command", ("/bin/sh", "-c", script), patterns={"x": Pattern(r"x=(\S+)")}, **more)


def run(folder, job, limit_s=30):
    return attempt(job, Bench(folder / "run", folder / "log", limit_s, threading.Event()))


def has_ended(pid_file):
    try:
        return psutil.Process(int(pid_file.read_text())).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.parametrize(
    ("job", "outcome", "reason"),
    [
        (shell("echo x=1; echo no licence; exit 3"), "crashed", "exit status 3: no licence"),
        (shell("kill -SEGV $$"), "crashed", "Segmentation fault"),
        (shell("echo nothing"), "incomplete", "nothing in the output matches"),
        (shell("echo x=nan"), "incomplete", "not a finite number"),
        (shell("echo x=1", expect="PASSED"), "wrong_output", "PASSED"),
        (shell("kill -KILL $$"), "lost", "killed from outside"),
        (shell("echo x=1", digests={"/bin/sh": "other"}), "lost", "/bin/sh differs"),
    ],
)
def test_a_failure_keeps_its_reason(tmp_path, job, outcome, reason):
    result = run(tmp_path, job)
    assert (result.outcome, result.metrics) == (outcome, {})
    assert reason in result.reason


def test_files_are_staged_and_the_last_match_counts(tmp_path):
    (tmp_path / "input").write_text("x=1\n")
    job = shell(
        "cat data/in sim.cfg; echo spoilt > data/in",
        files={"sim.cfg": "x=1,234.5\n"},
        inputs={"data/in": str(tmp_path / "input")},
    )
    assert run(tmp_path, job).metrics == {"x": 1234.5}
    assert (tmp_path / "input").read_text() == "x=1\n"


@pytest.mark.parametrize("launcher", ["", "setsid"])
def test_a_timeout_ends_children_too_even_one_that_left_the_group(tmp_path, launcher):
    job = shell(f"{launcher} sleep 1000 & echo $! > {tmp_path}/pid; wait")
    assert run(tmp_path, job, limit_s=1).outcome == "timeout"
    wait_until(lambda: has_ended(tmp_path / "pid"), 10)


def test_the_peak_memory_of_a_child_is_measured(tmp_path):
    hog = "import time; held = b'x' * 200_000_000; time.sleep(3); print('x=1')"
    result = run(tmp_path, shell(f'{sys.executable} -ISc "{hog}"; true'))
    assert 200e6 < result.peak_rss < 260e6


def test_an_attempt_runs_once_however_often_its_task_does(tmp_path):
    site = Site("here", workdir=str(tmp_path / "work with spaces"))
    order = Order("token", "campaign", shell(f"echo . >> {tmp_path}/count; echo x=5"), 30)
    journal = Journal(site)
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(journal.run, [order] * 4))
    after_restart = Journal(site)
    assert after_restart.tokens("campaign") == {"token"}
    results.append(after_restart.run(order))
    assert [result.metrics for result in results] == [{"x": 5}] * 5
    assert (tmp_path / "count").read_text() == ".\n"
    after_restart.forget("campaign", ["token"])
    assert not after_restart.tokens("campaign")


@pytest.mark.parametrize(("keep", "kept"), [("all", 2), ("failed", 1), ("none", 0)])
def test_logs_are_kept_as_asked(tmp_path, keep, kept):
    journal = Journal(Site("here", workdir=str(tmp_path)))
    for token, script in (("good", "echo x=1"), ("bad", "exit 1")):
        journal.run(Order(token, "campaign", shell(script), 30, keep_logs=keep))
    assert [path.suffix for path in tmp_path.glob("campaign/logs/*")] == [".gz"] * kept
    assert not list(tmp_path.glob("campaign/running/*"))


def test_a_host_turns_the_drivers_paths_into_its_own():
    site = Site("far", root="/srv/sim", paths={"/home/a": "/srv/a"})
    job = Job("gpgpusim", ("/home/a/b", "--in=/home/a/c", "/home/ab"), root="/opt/g")
    moved = site.localize(job)
    assert (moved.argv, moved.root) == (("/srv/a/b", "--in=/srv/a/c", "/home/ab"), "/srv/sim")
