"""Settling: a bolt's ack or fail of the tuples that it holds, on its way to their trees."""

from anybolt.core.acking.verdicts import RootAcker, Verdicts
from anybolt.core.effects import Notice
from anybolt.core.executors.executor import Executor
from anybolt.core.executors.held import Places
from anybolt.core.failure import Failure
from anybolt.core.outbox import Outbox
from anybolt_bridge.messages import Ack, Extend, Fail

SETTLED = "a tuple that it had already settled, or that had timed out"


class Settler:
    def __init__(self, acker: RootAcker, verdicts: Verdicts, outbox: Outbox) -> None:
        self._acker = acker
        self._verdicts = verdicts
        self._outbox = outbox

    def ack(self, executor: Executor, ack: Ack, now: float) -> None:
        places, count = self._find(executor, "acked", ack.ranges)
        if not count:
            return
        if watcher := self._outbox.watcher:
            watcher.settled(executor, executor.held.serials(places), None, now)
        if update := executor.inputs.ack(places, ack.ranges, now):
            self._acker.ack(*update)

    def committed(self, executor: Executor) -> None:
        for update in executor.inputs.committed():
            self._acker.ack(*update)

    def fail(self, executor: Executor, fail: Fail, now: float) -> None:
        places, count = self._find(executor, "failed", fail.ranges)
        if not count:
            return
        executor.stats.note_error(reason := fail.reason or "no reason given")
        tuples = "a tuple" if count == 1 else f"{count:,} tuples"
        self._outbox.add(Notice("warning", f"failed {tuples}: {reason}", executor, "fail"))
        self._fail(executor, places, fail.ranges, Failure(reason, fail.kind, fail.alone), now)

    def fail_all(self, executor: Executor, reason: str, now: float) -> None:
        if count := executor.held.count:
            failure = Failure(reason, alone=count == 1)
            self._fail(executor, executor.held.everything(), None, failure, now)

    def extend(self, executor: Executor, extend: Extend, now: float) -> None:
        self._acker.extend(executor.held.renew(executor.held.in_ranges(extend.ranges), now), now)

    def _find(self, executor: Executor, verb: str, ranges: list[int]) -> tuple[Places, int]:
        places = executor.held.in_ranges(ranges)
        count = len(executor.held.refs[places])
        if count != sum(ranges[1::2]) - sum(ranges[::2]):
            text = f"{verb} {SETTLED}. The first verdict stands"
            self._outbox.add(Notice("warning", text, executor, "verdict"))
        return places, count

    def _fail(
        self, executor: Executor, places: Places, ranges: list[int] | None, why: Failure, now: float
    ) -> None:
        failure = executor.inputs.blame(places, why)
        if watcher := self._outbox.watcher:
            watcher.settled(executor, executor.held.serials(places), failure, now)
        self._verdicts.fail_trees(executor.inputs.fail(places, ranges), failure)
