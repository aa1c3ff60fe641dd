from collections.abc import Sequence
from functools import partial
from math import inf

from anybolt_spec.cases.registry import bolt_case
from anybolt_spec.events import Emit, Floor, State, Times, Timing
from anybolt_spec.handshake import OWN_TASK
from anybolt_spec.roles import BoltHost, Outcome
from anybolt_spec.wire.batch import request

_case = partial(bolt_case, needs="program offer batch windows", since=2)


def _start(host: BoltHost, restored: Sequence[State] = ()) -> None:
    host.program_role = "window-bolt"
    if not restored:  # a successor has the same offer
        host.offer_checkpoints().event_time = True
    host.start(restored)
    host.require_steps()


def _feed(host: BoltHost, *times: float) -> Outcome:
    return host.feed(host.tuples(*[["count", time] for time in times]))


def send_watermark(host: BoltHost, time: float, latest: float) -> int:
    """Send a watermark, and return where the events up to its sync start."""
    mark = len(host.events)
    host.request(request("watermark", time=float(time), latest=float(latest)), rule="D1")
    return mark


def expect_floors(host: BoltHost, mark: int) -> dict[int, float]:
    host.expect(not host.ledger.unstepped, "a `step` before the sync", host.events[mark:])
    floors = {floor.task: floor.time for floor in host.since(mark, Floor)}
    host.expect(sorted(floors) == host.offer().tasks, "a `floor` for each task", floors)
    return floors


@_case("windows/timing", "W1", "Says that it goes by event time before it has started")
def timing(host: BoltHost) -> None:
    _start(host)
    came = host.since(0, Timing)
    host.expect({each.lateness for each in came} == {2}, "`timing` with a `lateness` of 2", came)


@_case("windows/times", "W2", "Reports each input's time, and how many were late")
def times(host: BoltHost) -> None:
    _start(host)
    inputs = host.acked(_feed(host, 1, 12.5, -3)).inputs
    send_watermark(host, 10.5, 12.5)
    inputs += _feed(host, 13, 2, 14).inputs
    reports = host.since(0, Times)
    came = {id: time for report in reports for id, time in report.times.items()}
    sent = {each.id: each.values[1] for each in inputs}
    host.expect(came == sent, f"the times {sent}, by serial", came)
    host.expect(sum(report.late for report in reports) == 1, "a `late` of 1 in all", reports)


@_case("windows/watermark", "W3", "Sends results, their step and each floor before the sync")
def watermark(host: BoltHost) -> None:
    _start(host)
    send_watermark(host, -inf, -inf)
    host.acked(_feed(host, 1, 9, 10, 12))
    mark = send_watermark(host, 10, 12)
    host.expect_values(host.since(mark, Emit), [[0.0, 2]])
    floors = expect_floors(host, mark)
    host.expect(floors[OWN_TASK] < 20, "a `floor` that is not past the open window", floors)


@_case("windows/stays-open", "W4", "Closes nothing but for a watermark or the input's end")
def stays_open(host: BoltHost) -> None:
    _start(host)
    host.acked(_feed(host, 1, 100))
    send_watermark(host, 9, 100)
    host.ping(host.wire.signal("tick"), host.wire.signal("flush"))
    host.expect_values(host.since(0, Emit), [])
    host.request(host.wire.signal("cleanup"), rule="X2")
    host.expect_values(host.since(0, Emit), [[0.0, 1], [100.0, 1]])


@_case("windows/stays-closed", "W4", "Opens no window again after a lower watermark")
def stays_closed(host: BoltHost) -> None:
    _start(host)
    host.acked(_feed(host, 1))
    send_watermark(host, 10, 12)
    send_watermark(host, 0, 12)
    _feed(host, 2)
    send_watermark(host, 20, 22)
    host.expect_values(host.since(0, Emit), [[0.0, 1]])


@_case("windows/stop", "W4", "Closes nothing at a stop that a later run goes on from")
def stop(host: BoltHost) -> None:
    _start(host)
    host.acked(_feed(host, 1))
    send_watermark(host, -1, 1)
    host.request(request("cleanup", finished=False), rule="X2")
    host.expect_values(host.since(0, Emit), [])


@_case("windows/restart", "W4", "Keeps closed in a new process what the last one closed")
def restart(host: BoltHost) -> None:
    _start(host)
    host.acked(_feed(host, 1, 12))
    send_watermark(host, 10, 12)
    successor = host.successor()
    _start(successor, host.since(0, State))
    timings = host.since(0, Timing), successor.since(0, Timing)
    host.expect(timings[0] == timings[1], f"{timings[0]} again", timings[1], "W1")
    send_watermark(successor, 0, 12)
    _feed(successor, 2, 13)
    send_watermark(successor, 20, 22)
    host.expect_values(successor.since(0, Emit), [[10.0, 2]])
