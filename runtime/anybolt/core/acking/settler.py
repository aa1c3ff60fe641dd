"""A bolt's verdicts on the tuples that it holds. What follows from most is up to their steps."""

from msgspec.structs import replace

from anybolt.core.acking.verdicts import RootAcker
from anybolt.core.effects import Notice
from anybolt.core.executors.executor import Executor
from anybolt.core.executors.held import Places
from anybolt.core.failure import Failure
from anybolt.core.outbox import Outbox
from anybolt_bridge.messages import Ack, Extend, Fail


def not_held(executor: Executor, serial: int) -> tuple[str, bool]:
    """What a bolt has named, and whether that is sure to be its own fault."""
    if serial >= executor.held.next_serial:
        return "a tuple that it was never sent", True
    if not executor.inputs.has_lapsed:
        return "a tuple that it had already settled", True
    return "a tuple that it had already settled, or that had timed out", False


def blamed(executor: Executor, failure: Failure) -> Failure:
    return replace(failure, reason=f"{executor.title}: {failure.reason}", bolt=executor.name)


class Settler:
    def __init__(self, acker: RootAcker, outbox: Outbox) -> None:
        self._acker = acker
        self._outbox = outbox

    def ack(self, executor: Executor, ack: Ack, now: float) -> None:
        places, count = self._find(executor, "acked", ack.ranges)
        if not count:
            return
        if watcher := self._outbox.watcher:
            watcher.settled(executor, executor.held.serials(places), None, now)
        executor.inputs.ack(places, ack.ranges, now)
        if executor.steps.needs_acks:
            executor.inputs.await_step(places, now)
            executor.steps.look_again()
        else:
            self._acker.ack(*executor.inputs.finish(places, now))

    def fail(self, executor: Executor, fail: Fail, now: float) -> None:
        places, count = self._find(executor, "failed", fail.ranges)
        if not count:
            return
        executor.stats.note_error(reason := fail.reason or "no reason given")
        tuples = "a tuple" if count == 1 else f"{count:,} tuples"
        text = f"failed {tuples}: {reason}"
        fields = {"kind": "fail", "count": count, "reason": reason}
        self._outbox.add(Notice("warning", text, executor, "fail", fields=fields))
        inferred = fail.inferred and fail.kind == "unavailable"
        failure = blamed(executor, Failure(reason, fail.kind, fail.alone, inferred))
        self.fail_held(executor, places, failure, now, fail.ranges)

    def fail_held(
        self,
        executor: Executor,
        places: Places,
        failure: Failure,
        now: float,
        ranges: list[int] | None = None,
    ) -> None:
        """Fail held tuples. With no `ranges`, the bolt did not do so itself."""
        if watcher := self._outbox.watcher:
            watcher.settled(executor, executor.held.serials(places), failure, now)
        executor.inputs.fail(places, failure, ranges)
        executor.steps.look_again()

    def extend(self, executor: Executor, extend: Extend, now: float) -> None:
        self._acker.extend(executor.held.renew(executor.held.in_ranges(extend.ranges), now), now)

    def _find(self, executor: Executor, verb: str, ranges: list[int]) -> tuple[Places, int]:
        places = executor.inputs.open_among(ranges)
        count = places.stop - places.start if isinstance(places, slice) else len(places)
        named = ranges[1] - ranges[0] if len(ranges) == 2 else sum(ranges[1::2]) - sum(ranges[::2])
        if count != named and not executor.inputs.was_withdrawn(ranges):
            what, is_breach = not_held(executor, last := max(ranges) - 1)
            text, rule = f"{verb} {what}", "B5"
            if last < executor.held.next_serial:
                text, rule = f"{text}. The first verdict stands", "B4"
            self._outbox.add(
                Notice("warning", text, executor, "verdict", rule=rule if is_breach else None)
            )
        return places, count
