from functools import partial
from math import inf

from anybolt_spec.cases.registry import bolt_case
from anybolt_spec.events import Emit, Floor, Times, Timing
from anybolt_spec.handshake import OWN_TASK
from anybolt_spec.roles import BoltHost, Outcome
from anybolt_spec.wire.batch import request

_case = partial(bolt_case, needs="program offer batch windows", since=2)


def _start(host: BoltHost) -> None:
    host.program_role = "window-bolt"
    host.offer_checkpoints().event_time = True
    host.start()
    host.require_steps()


def _feed(host: BoltHost, *times: float) -> Outcome:
    return host.feed(host.tuples(*[["count", time] for time in times]))


def _pass(host: BoltHost, time: float, latest: float) -> int:
    """Send a watermark, and return where the events up to its sync start."""
    mark = len(host.events)
    host.request(request("watermark", time=float(time), latest=float(latest)), rule="D1")
    return mark


@_case("windows/timing", "W1", "Says that it goes by event time before it has started")
def timing(host: BoltHost) -> None:
    _start(host)
    came = host.since(0, Timing)
    host.expect({each.lateness for each in came} == {2}, "`timing` with a `lateness` of 2", came)


@_case("windows/times", "W2", "Reports each input's time, and how many were late")
def times(host: BoltHost) -> None:
    _start(host)
    inputs = host.acked(_feed(host, 1, 12.5, -3)).inputs
    _pass(host, 10.5, 12.5)
    inputs += _feed(host, 13, 2, 14).inputs
    reports = host.since(0, Times)
    came = {id: time for report in reports for id, time in report.times.items()}
    sent = {each.id: each.values[1] for each in inputs}
    host.expect(came == sent, f"the times {sent}, by serial", came)
    host.expect(sum(report.late for report in reports) == 1, "a `late` of 1 in all", reports)


@_case("windows/watermark", "W3", "Sends results, their step and each floor before the sync")
def watermark(host: BoltHost) -> None:
    _start(host)
    _pass(host, -inf, -inf)
    host.acked(_feed(host, 1, 9, 10, 12))
    mark = _pass(host, 10, 12)
    host.expect_values(host.since(mark, Emit), [[0.0, 2]])
    host.expect(not host.ledger.unstepped, "a `step` before the sync", host.events[mark:])
    floors = {floor.task: floor.time for floor in host.since(mark, Floor)}
    host.expect(sorted(floors) == host.offer().tasks, "a `floor` for each task", floors)
    host.expect(floors[OWN_TASK] < 20, "a `floor` that is not past the open window", floors)


@_case("windows/stays-open", "W4", "Closes nothing but for a watermark or the input's end")
def stays_open(host: BoltHost) -> None:
    _start(host)
    host.acked(_feed(host, 1, 100))
    _pass(host, 9, 100)
    host.ping(host.wire.signal("tick"), host.wire.signal("flush"))
    host.expect_values(host.since(0, Emit), [])
    host.request(host.wire.signal("cleanup"), rule="X2")
    host.expect_values(host.since(0, Emit), [[0.0, 1], [100.0, 1]])


@_case("windows/stays-closed", "W4", "Opens no window again after a lower watermark")
def stays_closed(host: BoltHost) -> None:
    _start(host)
    host.acked(_feed(host, 1))
    _pass(host, 10, 12)
    _pass(host, 0, 12)
    _feed(host, 2)
    _pass(host, 20, 22)
    host.expect_values(host.since(0, Emit), [[0.0, 1]])
