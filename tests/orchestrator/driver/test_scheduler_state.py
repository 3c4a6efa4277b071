"""Scheduling, with no cluster and no database."""

from collections import Counter
from dataclasses import replace
from types import SimpleNamespace

import pytest

from warpsweep.campaign.sections import BudgetSpec, ClusterSpec
from warpsweep.clusters.link import Left, Silent, Surveyed, Trouble
from warpsweep.driver.hosts import HostTracker
from warpsweep.driver.queue import BenchmarkQueue, History
from warpsweep.driver.scheduler_state import Host, RunningAttempt, SchedulerState
from warpsweep.sql.plan import PlannedRun, RunState
from warpsweep.steering.controller import Budget, Controller
from warpsweep.workers.job import Outcome, Result, Survey
from warpsweep.workers.sharing import Demand, Memory, Share

GB = 2**30


def queue(number, runs=10, seconds=None, peak_rss=None):
    made = BenchmarkQueue(number, f"b{number}", 60, counts=Counter(pending=runs))
    made.load(
        [
            PlannedRun(number * 1000 + n, number, "", "train", "grid", n, n, {"n": n}, "pending")
            for n in range(runs)
        ]
    )
    made.observe({}, seconds, peak_rss)
    return made


def state_of(queues, *hosts):
    return SchedulerState(
        {each.id: each for each in queues}, hosts={host.name: host for host in hosts}
    )


def host(name="h", slots=4, memory=8 * GB, **more):
    return Host(name, name, slots, memory, **more)


def tracker_of(state, **calls):
    def ignore(*_):
        pass

    access = SimpleNamespace(outlives_driver=True, expected_hosts=2)
    link = SimpleNamespace(access=access, **{"ask_share": ignore, "survey": ignore} | calls)
    return HostTracker(state, link, [], None, ClusterSpec(), ignore, Demand("own", "own"))


def test_runs_are_admitted_by_free_slots_and_by_measured_memory():
    assert len(state_of([queue(1)], host()).assign(0)) == 4
    assert len(state_of([queue(1, peak_rss=3 * GB)], host()).assign(0)) == 2
    assert len(state_of([queue(1, peak_rss=30 * GB)], host()).assign(0)) == 1


def test_a_run_killed_for_memory_gets_more_on_a_host_that_has_it():
    state = state_of(
        [queue(1, runs=1)], host("small", memory=4 * GB), host("large", memory=16 * GB)
    )
    state.histories[1000] = History()
    assert state.histories[1000].record(Outcome.OUT_OF_MEMORY, "large", GB, 3 * GB)
    assert [(attempt.host, attempt.memory) for attempt in state.assign(0)] == [("large", 6 * GB)]


def test_the_longest_start_first():
    slow = queue(2, seconds=100)
    slow.observe({"n": 7}, 900, None)
    first = state_of([queue(1, seconds=1), slow], host(slots=1)).assign(0)[0]
    assert (first.run.benchmark_id, first.run.parameters) == (2, {"n": 7})


def test_benchmarks_advance_together():
    state = state_of([queue(1, 100, seconds=1), queue(2, 100, seconds=5)], host(slots=1))
    done = Counter()
    for _ in range(100):
        (attempt,) = state.assign(0)
        state.remove(attempt.token)
        done[attempt.run.benchmark_id] += 1
    assert min(done[1], done[2]) >= 40


def test_no_run_starts_that_its_walltime_would_cut_off():
    state = state_of([queue(1, seconds=1000), queue(2, 2, seconds=10)], host(ends_at=500))
    assert [attempt.run.benchmark_id for attempt in state.assign(0)] == [2, 2]


def test_each_outcome_has_its_retries():
    def retries(outcome):
        history = History()
        return sum(history.record(outcome, "h", GB, None) for _ in range(10))

    assert {outcome: n for outcome in Outcome if (n := retries(outcome))} == {
        "lost": 5,
        "out_of_memory": 3,
        "crashed": 1,
        "incomplete": 1,
        "timeout": 1,
        "stalled": 1,
    }


def test_a_host_is_set_aside_only_if_another_succeeds():
    bad, good = host("bad", slots=8), host("good", slots=0)
    state = state_of([queue(1)], bad, good)
    for attempt in state.assign(0):
        bad.note_result(attempt, Result(Outcome.CRASHED), False, 0)
    state.queues[1].counts["ok"] = 1
    assert state.set_aside_if_failing(bad, 0) == []
    good.successes = 1
    assert len(state.set_aside_if_failing(bad, 0)) == 8
    assert state.ready_hosts() == [good]


def test_a_retry_that_waits_for_another_host_does_not_idle_its_own():
    waiting = queue(1, runs=1)
    waiting.counts["pending"] = 5000
    state = state_of([waiting], host("a"), host("busy", slots=1))
    state.hosts["busy"].running["other"] = RunningAttempt("other", None, "busy", 0, 60, 0)
    state.histories[1000] = History(last_host="a")
    assert not waiting.wants_more(48)
    assert state.assign(0) == []
    assert waiting.wants_more(48)


def test_a_design_too_slow_for_any_job_holds_up_no_other():
    mixed = queue(1, runs=3, seconds=10)
    for _ in range(9):
        mixed.observe({"n": 0}, 5000, None)
        mixed.observe({"n": 1}, 10, None)
        mixed.observe({"n": 2}, 10, None)
    state = state_of([mixed], host(ends_at=600, lifetime_s=600))
    state.review_queues()
    assert ([attempt.run.id for attempt in state.assign(0)], mixed.halted) == ([1001, 1002], None)
    mixed.counts["running"] = 0
    state.review_queues()
    assert "1 runs of b1 would outlast the walltime" in mixed.halted


def test_a_lost_host_is_waited_for_until_a_slot_is_idle_and_not_for_ever():
    far, near = host("far", slots=1), host("near", slots=1)
    state = state_of([queue(1)], far, near)
    tracker = tracker_of(state)
    state.assign(0)
    tracker.handle(Left("far"), 1)
    assert tracker.tend(5000, is_leaving=False) == []
    state.remove(*near.running)
    assert [(f.host, r.outcome) for f, r in tracker.tend(5001, is_leaving=False)] == [
        ("far", "lost")
    ]
    tracker.handle(Left("near"), 5002)
    assert tracker.dead_end(6000) is None
    assert "no host has been ready for 6 h" in tracker.dead_end(30_000)


def test_a_budget_limits_starts_and_leaves_the_users_limit_alone():
    state = state_of([queue(1)], host(slots=8))
    state.most_runs = 5
    state.allow_starts(2)
    assert (len(state.assign(0)), state.assign(0), state.slots()) == (2, [], 5)
    state.allow_starts(100)
    assert len(state.assign(0)) == 3


def test_the_pieces_of_a_split_run_take_one_run_of_a_budget_and_fill_the_slots():
    state = state_of([own := queue(1, runs=12)], host(slots=12))
    own.window = [replace(run, role="piece", sampler=f"whole {run.id % 3}") for run in own.window]
    lease = SimpleNamespace(campaign_id=1, write=lambda _: (0, 0.0))
    controller = Controller(None)
    controller._state, controller._budget = state, Budget(BudgetSpec(runs=2), state, lease)
    for _ in range(12):
        controller.step()
        state.assign(0)
    assert (len(state.running), len(state.under_way())) == (8, 2)


def test_a_run_waits_for_memory_that_another_program_has_and_says_so():
    crowded = host(share=Share(4, 2 * GB, 4, Memory(8 * GB, 2 * GB, is_at_best=False)))
    state = state_of([queue(1, peak_rss=2.5 * GB)], crowded)
    assert state.assign(0) == []
    (reason,) = tracker_of(state).reasons_to_wait(0)
    assert "other programs are using memory on h: 2" in reason
    crowded.note_share(Share(4, 7 * GB, 4, Memory(8 * GB, 7 * GB, is_at_best=True)))
    assert len(state.assign(0)) == 2


def test_a_host_that_keeps_losing_its_worker_rests_while_another_works():
    shaky, steady = host("shaky", slots=1), host("steady", slots=1)
    state = state_of([queue(1)], shaky, steady)
    tracker = tracker_of(state)
    back = Surveyed("shaky", Survey("shaky", 1, 8 * GB, None, None, set(), None, False))
    for moment in (10, 20, 30):
        assert "shaky" in {attempt.host for attempt in state.assign(moment)}
        tracker.handle(Left("shaky"), moment)
        assert len(tracker.handle(back, moment + 1)) == 1
    tracker.handle(back, 60)
    assert "lost its worker 3 times" in shaky.problem
    tracker.handle(Left("steady"), 70)
    tracker.tend(71, is_leaving=False)
    tracker.handle(back, 72)
    assert shaky.is_ready


@pytest.mark.parametrize(("seconds_left", "is_ready"), [(9000, False), (5, True)])
def test_a_node_whose_jobs_keep_dying_before_their_walltime_rests(seconds_left, is_ready):
    state = state_of([queue(1)], host("steady", slots=1))
    tracker = tracker_of(state)

    def join(name, now):
        survey = Survey(name, 1, 8 * GB, 9000, seconds_left, set(), None, False)
        tracker.handle(Surveyed(name, survey), now)
        return state.hosts[name]

    for moment in (1000, 2000, 3000):
        job = join(f"node/job-1-{moment}", moment)
        assert job.name in {attempt.host for attempt in state.assign(moment)}
        tracker.handle(Left(job.name), moment + 1)
        assert len(tracker.tend(moment + 900, is_leaving=True)) == 1
    assert join("node/job-1-beef", 3950).is_ready == is_ready


def test_a_question_that_failed_is_asked_again_and_reported_once(caplog):
    asked = []
    tracker = tracker_of(
        state_of([queue(1)], host()),
        ask_share=lambda *_: asked.append("share"),
        survey=lambda *_: asked.append("survey"),
    )
    for moment in (10, 15, 20):
        tracker.tend(moment, is_leaving=False)
        tracker.handle(Trouble("h", "its worker failed"), moment)
    assert asked == ["share", "share", "share", "survey"]
    assert len(caplog.records) == 1


def test_an_overdue_check_is_a_reason_to_wait_until_it_is_answered():
    tracker = tracker_of(state_of([queue(1)]))
    tracker.handle(Silent("tls://a:1"), 8)
    assert "tls://a:1 has not answered its check" in tracker.reasons_to_wait(8)[0]
    tracker.handle(Surveyed("tls://a:1", Survey("a", 1, GB, None, None, set(), None, False)), 9)
    assert tracker.reasons_to_wait(9) == []


def test_short_and_whole_runs_are_each_held_to_their_own_times():
    mixed = queue(1)
    whole = mixed.window[0]
    short = replace(whole, variant={"instructions": 1000})
    mixed.observe({}, 5000, None)
    for _ in range(20):
        mixed.observe({}, 10, None, short.variant)
    assert mixed.outlasts(whole, 3600)
    assert not mixed.outlasts(short, 13)


def test_the_time_left_for_whole_runs_is_not_that_of_short_ones():
    mixed = queue(1, runs=2, seconds=100)
    for _ in range(20):
        mixed.observe({}, 5, None, {"instructions": 1000})
    assert state_of([mixed], host(slots=1)).seconds_left(0) == 200


def test_a_stall_hides_the_time_left_and_does_not_lengthen_the_other_runs():
    state = state_of([own := queue(1, runs=3, seconds=10)], host(slots=1))
    (attempt,) = state.assign(0)
    state.expect(attempt.token, None, is_stalled=True)
    assert state.seconds_left(5) is None
    state.expect(attempt.token, None)
    state.remove(attempt.token)
    state.note_result(attempt, Result(Outcome.OK, wall_s=900), RunState.OK, 900)
    assert (own.whole_s, state.seconds_left(900)) == (10, 20)
