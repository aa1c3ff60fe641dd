from functools import partial
from typing import Any

from anybolt_spec.cases.registry import bolt_case
from anybolt_spec.events import Log
from anybolt_spec.handshake import OWN_TASK
from anybolt_spec.roles import BoltHost, Outcome
from anybolt_spec.wire.base import SYSTEM_TASK

# Coordination needs no acceptance, so these make no offer unless the dialect does.
_case = partial(bolt_case, needs="program coordination", since=2)


def _tell(host: BoltHost, stream: str, *ids: Any, may_exit: bool = False) -> Outcome:
    rows = [[id] for id in ids]
    return host.feed(host.wire.tuples(rows, "__system", stream, SYSTEM_TASK, OWN_TASK), may_exit)


def _request_id(host: BoltHost) -> Any:
    return next(iter(host.sample()), None) if host.component else "request"


@_case("coordination/finish", "C1", "Hands `__finish` to its handler, with the request's id")
def finish(host: BoltHost) -> None:
    host.start()
    ids = ["request", "17", 17, ["p", 1]]
    outcome = _tell(host, "__finish", *ids)
    host.expect_values(outcome.emits, [["finish", id] for id in ids])


@_case("coordination/abort", "C1", "Hands `__abort` to its handler, with the request's id")
def abort(host: BoltHost) -> None:
    host.start()
    outcome = _tell(host, "__abort", "request 1")
    host.expect_values(outcome.emits, [])
    logs = host.since(outcome.mark, Log)
    host.expect(any("request 1" in log.text for log in logs), "a `log` of 'request 1'", logs)


@_case(
    "coordination/anchors",
    "C2",
    "Settles both tuples, and anchors results to `__finish`",
    needs="coordination",
)
def anchors(host: BoltHost) -> None:
    host.start()
    host.work()
    outcome = _tell(host, "__finish", _request_id(host))
    for emit in outcome.emits:
        host.expect(outcome.inputs[0].id in emit.anchors, "an anchor to `__finish`", emit.anchors)
    _tell(host, "__abort", "another request")


@_case("coordination/failed-finish", "B9", "Does not ack `__finish` when its handler raises")
def failed_finish(host: BoltHost) -> None:
    host.start()
    (signal,) = _tell(host, "__finish", "raise", may_exit=True).inputs
    host.expect(not signal.is_acked, "a fail, or an exit", signal.verdict)
