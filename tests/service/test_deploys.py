"""Reloads and rebalances under load. ANYBOLT_TEST_RELOADS=20 makes a longer run of it."""

import itertools
import os

import pytest

from anybolt import connect
from anybolt.cluster.errors import RefusedError
from cluster.workload import pids
from service.rotating import RotatingLog, is_up
from support import anybolt, wait_until

RELOADS = int(os.environ.get("ANYBOLT_TEST_RELOADS", 8))
BREAKAGES = {
    "import no_such_module\n": "No module named 'no_such_module'",
    "def parse(:\n": "not valid Python",
    "raise SystemExit(78)\n": "ended the run",
    "import os; os.kill(os.getpid(), 9)\n": "killed",
}
REBALANCES = [
    {"executors": {"count": 3}},
    {"workers": 2, "executors": {"parse": 2}},
    {"executors": {"count": 1}},
    {"workers": 1, "executors": {"count": 4, "parse": 1}},
    {"executors": {"count": 2, "parse": 3}},
]


@pytest.mark.timeout(600)
def test_a_rotating_log_is_counted_exactly_through_reloads_and_rebalances(tmp_path):
    log, version = RotatingLog(tmp_path), 0
    breakages, rebalances = itertools.cycle(BREAKAGES.items()), itertools.cycle(REBALANCES)
    with log.started() as run, wait_until(is_up) and connect("t") as control:
        with log:
            for turn in range(1, RELOADS + 1):
                sizes = control.overview().assignment
                if turn % 4 in (1, 3) and turn % 8 != 7:
                    before, (code, reason) = pids(control.overview()), next(breakages)
                    log.write_version(turn, code)
                    assert reason in anybolt("reload", "t", status=2).stderr
                    with pytest.raises(RefusedError, match="nothing was changed"):
                        control.rebalance(executors={"parse": 5})  # it would start that code
                    assert pids(control.overview()) == before
                else:
                    log.write_version(version := turn)
                    anybolt("reload", "t")
                assert control.overview().assignment.workers == sizes.workers
                assert len(control.overview().assignment.executors) == len(sizes.executors)
                log.await_version(version)
                if turn % 4 == 0:
                    control.rebalance(**next(rebalances))
                    log.await_version(version)
        log.check()
        assert control.kill().status == run.wait() == 0
    log.check()
    assert log.rotations and "warning" not in log.log
    print(
        f"{RELOADS} reloads, {RELOADS // 4} rebalances, {log.rotations} rotations, {log.fed} lines"
    )
