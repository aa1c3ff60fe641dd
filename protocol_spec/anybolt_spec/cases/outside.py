"""What can be seen of a case in an existing component, which does not obey the test program.

Each runs under that case's name and rule. A component may also work on a timer, so what a timer
could explain is a fault only if it keeps in step with the kit.
"""

from collections.abc import Callable
from contextlib import suppress
from math import inf

from anybolt_bridge.values import pack
from anybolt_spec.cases import origins, sinks, windows, zeromq
from anybolt_spec.cases.registry import outside
from anybolt_spec.cases.spout import TURNS_IN_STEP
from anybolt_spec.errors import Gone, Violation
from anybolt_spec.events import CaughtUp, Emit, Error, Event, Input, State, Step, Timing, Verdict
from anybolt_spec.roles import BoltHost, Role, SpoutHost

_TASKS = [3, 4, 5]
_SMALL_FRAME = 1 << 12


def _refuse_habit(host: Role, happens: Callable[[], object], expected: str, came: str) -> None:
    if all(happens() for _ in range(TURNS_IN_STEP)):
        raise Violation(host.rule, expected, f"{came}, {TURNS_IN_STEP} times in a row")


def _around_verdict(host: BoltHost) -> tuple[Input, list[Event], list[Event]]:
    """Feed one tuple. Return it, and what came before and after its verdict."""
    outcome = host.feed(host.tuples(host.sample()))
    events = host.events[outcome.mark :]
    at = next(at for at, event in enumerate(events) if event is outcome.verdict)
    return outcome.inputs[0], events[:at], events[at:]


@outside("bolt/heartbeat-is-not-data")
def heartbeat_is_not_data(host: BoltHost) -> None:
    def is_worked_on() -> object:
        mark = len(host.events)
        host.ping()
        host.ping()  # user code may run after the sync
        return host.since(mark, Emit) or host.since(mark, Error)

    host.start()
    _refuse_habit(host, is_worked_on, "only a sync for a heartbeat", "an emit or an error too")


@outside("bolt/tick-is-not-data", "classic")
def tick_is_not_data(host: BoltHost) -> None:
    host.start()
    tick = host.wire.signal("tick")
    host.ping(tick, rule="B6")
    for each in tick.inputs:
        host.expect(each.is_acked or not each.verdict, "an ack for a tick, or none", each.verdict)


@outside("extensions/cleanup-bolt", "offer")
def cleanup(host: BoltHost) -> None:
    host.start()
    host.work()
    host.clean_up()
    mark = len(host.events)
    host.expect_no_more_syncs()
    host.expect(not host.since(mark, Emit), "no emit after the sync", host.since(mark, Emit))


@outside("state/before-ack", "offer")
def before_ack(host: BoltHost) -> None:
    def is_late() -> bool:
        _, *parts = _around_verdict(host)
        before, after = (any(isinstance(event, State) for event in part) for part in parts)
        return after and not before

    host.start()
    _refuse_habit(host, is_late, "a change, and then the ack", "the ack and then a change")


@outside("state/restore", "offer", "Starts again from the state that it sent")
@outside("spout-state/restore", "offer", "Starts again from the state that it sent")
def restore(host: Role) -> None:
    host.start()
    host.work()
    host.require(host.since(0, State), "state")
    successor = host.successor()
    with host.blaming("X5"):
        successor.start(host.since(0, State))
        successor.work()


@outside("state/not-allowed", "offer")
def not_allowed_for_bolt(host: BoltHost) -> None:
    host.offer().state = False
    with suppress(Gone):  # it may well refuse to run
        host.start()
        host.feed(host.tuples(host.sample()))


@outside("spout-state/not-allowed", "offer")
def not_allowed_for_spout(host: SpoutHost) -> None:
    host.offer().state = False
    with suppress(Gone):
        host.begin()
        host.pull(1)


@outside("steps/state", "offer")
def steps(host: BoltHost) -> None:
    def is_left_out() -> bool:
        mark = len(host.events)
        sample, *_ = _around_verdict(host)
        host.await_step()
        steps = host.since(mark, Step)
        return any(it.held for it in steps) and not any(sample.id in it.inputs for it in steps)

    host.offer().steps = True
    host.start()
    host.require_steps()
    _refuse_habit(host, is_left_out, "a step that names its input", "one that does not")
    is_left_out()  # a second step shows what is left over from the first


@outside("positions/ends-steps", "offer")
def ends_steps(host: SpoutHost) -> None:
    host.offer().add_checkpoints("spout")
    host.begin()
    host.require_steps()
    for _ in range(3):
        host.next()
        host.await_step()
    if count := sum(step.notify for step in host.since(0, Step)):
        host.turn(host.wire.saved(count), rule=host.sync_rule)


def _start_sink(host: BoltHost, acked: int = 0) -> None:
    for sink in (host.offer_checkpoints().sinks or {}).values():
        sink.acked = sink.last = acked
    sinks.start(host)


def _deliver(host: BoltHost, number: int, after: int) -> Verdict | None:
    delivery = host.tuples(host.sample())
    host.wire.number(delivery, number, after)
    return host.feed(delivery).verdict


def _expect_ack(host: BoltHost, number: int, after: int) -> None:
    verdict = _deliver(host, number, after)
    host.expect(verdict and verdict.verb == "ack", f"an ack for number {number}", verdict)


@outside("sinks/acked", "offer", "Acks a repeat, and goes on from `acked`")
def acked(host: BoltHost) -> None:
    _start_sink(host, acked=5)
    for number in (5, 6, 6):
        _expect_ack(host, number, number - 1)


@outside("sinks/gap", "offer")
def gap(host: BoltHost) -> None:
    _start_sink(host)
    verdict = _deliver(host, 2, after=1)
    expected = "a `retry` without `alone` for number 2, since 1 is missing"
    host.expect(verdict and verdict.is_blameless, expected, verdict)
    _expect_ack(host, 3, after=0)


@outside("batch/tasks-bolt", "batch", "Works as the task that a tuple is for")
def tasks(host: BoltHost) -> None:
    def emits_as_another() -> bool:
        emits = host.feed(host.tuples(host.sample(), task=_TASKS[1])).emits
        return bool(emits) and all(emit.task != _TASKS[1] for emit in emits)

    host.offer().tasks = _TASKS
    host.start()
    _refuse_habit(host, emits_as_another, f"emits from task {_TASKS[1]}", "those of another")


@outside("batch/short-column", "batch")
def short_column(host: BoltHost) -> None:
    host.start()
    (frame,) = host.tuples(*[host.sample()] * 3)
    host.require(frame.message["columns"], "input fields")
    frame.message["columns"][-1] = pack(host.sample()[-1:] * 2)
    for each in host.feed([frame], may_exit=True).inputs:
        host.expect(not each.is_acked, "a fail for each row, or an exit", each.verdict)


@outside("batch/frame-limit", "batch")
def frame_limit(host: BoltHost) -> None:
    host.offer().max_frame_bytes = _SMALL_FRAME
    host.start()
    host.feed(host.tuples(*[host.sample()] * 100), may_exit=True)


@outside("windows/watermark", "batch", "Sends its step and each floor before the sync")
def watermark(host: BoltHost) -> None:
    offer = host.offer()
    offer.tasks, offer.steps, offer.event_time = _TASKS, True, True
    host.start()
    host.ping()  # a `timing` that is late comes before this sync
    host.require(any(it.lateness is not None for it in host.since(0, Timing)), "event_time")
    host.work()
    windows.expect_floors(host, windows.send_watermark(host, -inf, -inf))


@outside("origins/not-asked", "batch")
def not_asked(host: SpoutHost) -> None:
    origins.start(host, asks=False)
    host.pull(2)


@outside("origins/answers", "batch", "Answers a catch_up for an origin that it lacks")
def answers(host: SpoutHost) -> None:
    origins.start(host)
    origins.catch_up(host, 1, "an origin that it does not have")
    for _ in range(3):
        host.next()
    host.wait(lambda: host.since(0, CaughtUp), "`caught_up`")


@outside("zeromq/high-water-mark", "zmq")
def high_water_mark(host: BoltHost) -> None:
    host.start()
    zeromq.burst(host, host.sample())
