"""What a bolt says of the tuples that it holds: ack, fail, or more time."""

from anybolt.core.acking.acker import Acker
from anybolt.core.effects import Effect, Notice
from anybolt.core.executors.executor import Executor
from anybolt.core.executors.held import Places
from anybolt.core.executors.roots import Roots
from anybolt.core.failure import Failure
from anybolt.core.routing.sender import SETTLED, Traffic
from anybolt_bridge.messages import Ack, Extend, Fail


class Settler:
    def __init__(self, acker: Acker[Roots], traffic: Traffic, effects: list[Effect]) -> None:
        self._acker = acker
        self._traffic = traffic
        self._effects = effects

    def ack(self, executor: Executor, ack: Ack, now: float) -> None:
        held = executor.held
        places = held.in_ranges(ack.ranges)
        since = held.since[places]
        self._note_verdict(executor, "acked", ack.ranges, len(since))
        if not len(since):
            return
        executor.has_acked, executor.never_settles = True, False
        executor.acked_at, executor.acked_until = now, max(executor.acked_until, ack.ranges[-1])
        executor.stats.add_acked(len(since), now - since[0])
        executor.tally.newest_ack = max(executor.tally.newest_ack, held.position(places, -1))
        if watcher := self._traffic.watcher:
            watcher.settled(executor, held.serials(places), None, now)
        refs, edges = held.remove(places)
        if executor.uncommitted:
            executor.uncommitted[-1].append((refs.copy(), edges.copy()))
        else:
            self._acker.ack(refs, edges)

    def fail(self, executor: Executor, fail: Fail, now: float) -> None:
        places = executor.held.in_ranges(fail.ranges)
        count = len(executor.held.refs[places])
        self._note_verdict(executor, "failed", fail.ranges, count)
        if not count:
            return
        reason = fail.reason or "no reason given"
        executor.stats.last_error, executor.never_settles = reason, False
        failure = executor.blame(places, Failure(reason, fail.kind, fail.alone))
        text = f"failed {_tuples(count)}: {reason}"
        self._effects.append(Notice("warning", text, executor, "fail"))
        self.fail_held(executor, places, failure, now)

    def extend(self, executor: Executor, extend: Extend, now: float) -> None:
        places = executor.held.in_ranges(extend.ranges)
        executor.held.since[places] = now
        self._acker.extend(executor.held.refs[places], now)

    def fail_held(self, executor: Executor, places: Places, failure: Failure, now: float) -> None:
        if watcher := self._traffic.watcher:
            watcher.settled(executor, executor.held.serials(places), failure, now)
        refs, _ = executor.held.remove(places)
        executor.stats.failed += len(refs)
        self._traffic.fail(refs, failure)

    def _note_verdict(self, executor: Executor, verb: str, ranges: list[int], found: int) -> None:
        executor.settles_late |= found > 0 and ranges[0] < executor.read_until
        if found != sum(ranges[1::2]) - sum(ranges[::2]):
            text = f"{verb} {SETTLED}. The first verdict stands"
            self._effects.append(Notice("warning", text, executor, "verdict"))


def _tuples(count: int) -> str:
    return "a tuple" if count == 1 else f"{count:,} tuples"
