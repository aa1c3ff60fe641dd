"""Lag in time, from made-up reports."""

import pytest

from anybolt.cli._summary import progress_bar
from anybolt.cluster.supervisor.backlog import Backlog
from anybolt.cluster.supervisor.lags import Lags
from anybolt.core.executors.stats import Stats, Totals
from anybolt.core.executors.unread import Left, Unread
from anybolt_bridge.lag import LAG_METRIC
from anybolt_bridge.messages import Emit, Metrics
from progress.reports import TOPOLOGY, executor


class Run:
    """Each reading is a second after the last."""

    def __init__(self):
        self.lags, self.now = Lags(), 100
        self.totals = {name: Totals() for name in TOPOLOGY.components}

    def read(self, *executors, times=1):
        for _ in range(times):
            self.now += 1
            lags = self.lags.read(TOPOLOGY, executors, self.totals, self.now)
        return lags


def lines(**left):
    return executor("lines", left={1: Left(**left)})


def test_a_steady_queue_is_as_old_as_its_head_and_never_catches_up():
    backlog = Backlog()
    for now in range(1000):
        backlog.note(500, 100, now)
    assert backlog.waited_secs(now) == pytest.approx(5, abs=1)
    assert backlog.catch_up_secs(now) is None


def test_a_long_stall_keeps_few_marks_and_is_timed_all_the_way_back():
    backlog, stall = Backlog(), 50_000
    for now in range(stall):
        backlog.note(10 * (now + 1), 0, now)
    assert backlog.waited_secs(now) == now and len(backlog._marks) < 1000
    for step in range(1, 26):
        backlog.note(10 * stall - 10_000 * step, 10_010, now + step)
    assert backlog.waited_secs(now + step) == pytest.approx(stall / 2, rel=0.02)
    assert backlog.catch_up_secs(now + step) == pytest.approx(25)
    backlog.note(0, 0, now + 26)
    assert (backlog.waited_secs(now + 26), backlog.catch_up_secs(now + 26)) == (0, 0)


def test_a_stalled_source_has_an_age_but_no_estimate():
    lag = Run().read(lines(bytes=2_500_000, read=0), times=181)["lines"]
    assert (lag.bytes, lag.seconds, lag.catch_up_secs, lag.done) == (2_500_000, 180, None, None)
    assert lag.text == "2.5 MB unread, 3 min behind, not catching up"


def test_records_are_timed_by_the_emits_if_the_spout_does_not_say_what_it_has_read():
    run = Run()
    for _ in range(200):
        run.totals["lines"].emitted += 10
        lag = run.read(lines(records=30))["lines"]
    assert (lag.bytes, lag.records) == (None, 30) and 2 <= lag.seconds <= 3


def test_a_finite_input_has_a_share_and_a_bar():
    run = Run()
    for read in (0, 100, 200, 250):
        lags = run.read(lines(bytes=1000 - read, read=read, finite=True))
    assert progress_bar([lags["lines"]]) == "█" * 6 + "░" * 18 + " 25%, 9 s left"
    assert progress_bar(lags.values()) is None  # the other spout may never end


def test_what_waits_at_a_sink_is_the_lag_of_the_spout_that_it_came_from():
    run, sink = Run(), executor("sink", backlog=7, outage="down")
    waiting = executor("lines", pending=7, left={1: Left(bytes=0)})
    for _ in range(11):
        run.totals["sink"].received += 1  # a probe
        lags = run.read(waiting, executor("clicks"), sink)
    assert (lags["lines"].records, lags["lines"].seconds, lags["clicks"].records) == (7, 10, 0)
    # Tuples from a checkpoint are nobody's roots.
    assert [it.records for it in run.read(lines(bytes=0), sink).values()] == [7, 7]
    lags = run.read(lines(bytes=0), executor("clicks"), executor("sink"))
    assert [(it.seconds, it.text) for it in lags.values()] == [
        (0, "caught up"),
        (0, "nothing waits in the topology"),
    ]


def test_lag_outlasts_the_workers_but_not_a_reload_to_a_spout_that_reports_none():
    run = Run()
    run.read(lines(bytes=50))
    assert run.read(times=60)["lines"].seconds == 60
    assert run.read(executor("lines"), times=2)["lines"].bytes == 50
    assert run.read(lines(bytes=60))["lines"].seconds == 63
    lag = run.read(executor("lines"), times=30)["lines"]
    assert (lag.bytes, lag.seconds, lag.is_reported) == (None, 0, False)


@pytest.mark.parametrize(
    ("params", "why"),
    [
        (5, "Expected `object`"),
        ({}, "needs `bytes` or"),
        ({"byte": 1}, "`byte`"),
        ({"bytes": -1}, ">= 0"),
    ],
)
def test_a_wrong_report_is_named_and_the_last_good_one_stands(params, why):
    unread = Unread(stats := Stats())
    unread.reported(Metrics(1, LAG_METRIC, {"records": 3}))
    unread.reported(Metrics(1, LAG_METRIC, params))
    assert why in stats.last_error and LAG_METRIC in stats.last_error
    assert unread.by_task(lambda _: False) == {1: Left(records=3)}
    assert unread.by_task(lambda _: True) == {1: Left(records=0, finite=True)}


def test_a_spout_that_reports_is_heard_under_pressure_until_it_emits_unasked():
    unread = Unread(Stats())
    assert unread.must_pause(True, lambda: 5000)
    unread.reported(Metrics(1, LAG_METRIC, {"records": 3}))
    for is_paused in (False, False, True):
        assert unread.must_pause(True, lambda: 5000) == is_paused
        unread.emitted(Emit(task=1, stream="default", count=5000, columns=[]))
    assert not unread.must_pause(False, lambda: 0) and not unread.must_pause(True, lambda: 0)
