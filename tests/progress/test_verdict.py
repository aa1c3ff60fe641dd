"""Health, from made-up signs."""

import pytest

from anybolt.cluster.control.progress import Lag
from anybolt.cluster.supervisor.verdict import Judge, Signs, WorkerSigns
from anybolt.core.acking.verdicts import Losses
from anybolt.core.executors.stats import Stats
from anybolt.core.lifecycle import Stage
from anybolt.ui.metrics import exposition
from anybolt.worker.report import WorkerReport
from progress.reports import TOPOLOGY, executor


def signs(disk=None, sink=None, **fields):
    report = WorkerReport([executor("sink", **sink or {})], Losses(), [], False, None)
    report.disk_outage = disk
    return Signs(TOPOLOGY, reports=[report], **fields)


def behind(seconds):
    return {"lines": Lag(records=9, seconds=seconds, limit_secs=60).described()}


def judged(given, seconds, dead_letters=0):
    judge = Judge()
    for now in (100, 100 + seconds):
        judge.note(given, now)
    return judge.health(dead_letters)


DOWN, SILENT = [WorkerSigns(1, is_up=False)], [WorkerSigns(1, silent_secs=3)]


@pytest.mark.parametrize(
    ("given", "seconds", "verdict", "words"),
    [
        (signs(), 1000, "healthy", "keeps up"),
        (signs(lags=behind(59)), 0, "healthy", "59 s behind"),
        (signs(lags=behind(61)), 0, "behind", "'lines': 9 records to process, 61 s behind"),
        (signs(sink={"outage": "no route"}, lags=behind(61)), 0, "outage", "no route; 'lines'"),
        (signs(disk="no space", sink={"outage": "x"}), 0, "disk full", "no space"),
        (signs(workers=SILENT), 0, "worker silent", "worker 1 has not answered for 3 s"),
        (signs(workers=DOWN), 0, "worker down", "worker 1"),
        (signs(sink={"silent_secs": 14}), 0, "healthy", ""),
        (signs(sink={"silent_secs": 16}), 0, "hung", "'sink'"),
        (signs(sink={"phase": "down"}), 2, "healthy", ""),
        (signs(sink={"phase": "down"}), 11, "component down", "'sink'"),
        (signs(sink={"phase": "gone"}), 11, "healthy", ""),
        (signs(active=False, lags=behind(61)), 0, "inactive", "anybolt activate"),
        (signs(stage=Stage.STARTING, sink={"phase": "down"}, workers=DOWN), 11, "starting", "sink"),
        (signs(stage=Stage.DRAINING), 0, "stopping", "draining"),
        (signs(change="reloading", workers=DOWN, sink={"phase": "down"}), 20, "reloading", ""),
        (signs(change="rebalancing", workers=SILENT), 20, "rebalancing", ""),
        (signs(change="reloading", sink={"outage": "x"}), 0, "outage", ""),
        (signs(change="reloading"), 200, "stuck", "reloading for 3 min"),
    ],
)
def test_the_verdict_is_the_likeliest_cause(given, seconds, verdict, words):
    health = judged(given, seconds)
    assert health.verdict == verdict and words in health.reason
    assert health.ok == (verdict in ("healthy", "reloading", "rebalancing"))


def test_dead_letters_are_only_mentioned():
    health = judged(signs(), 0, dead_letters=1200)
    assert health.ok and health.reason.endswith("; 1,200 dead letters wait")


def test_only_frequent_restarts_count_as_crashing_and_only_until_they_end():
    judge, stats = Judge(), Stats(last_error="Traceback:\n  File x\nKeyError: 'a'")
    crashing = []
    for now, count in [(1, 1), (50, 2), (100, 3), (101, 4), (110, 4), (120, 4)]:
        judge.note(signs(sink={"stats": stats}, restarts={"sink": count}), now)
        if not (health := judge.health(0)).ok:
            assert health.verdict == "crashing" and health.reason.endswith(": KeyError: 'a'")
            crashing.append(now)
    assert crashing == [101, 110]


def test_a_topology_that_does_not_answer_is_an_unhealthy_series():
    assert b'anybolt_healthy{topology="t"} 0.0' in exposition([], ["t"])
