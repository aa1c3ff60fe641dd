"""Finding out, with a second run, whether a failure has another cause than it seems to."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from anybolt_spec.cases import Case
from anybolt_spec.errors import CannotRun, Gone, Silent, Violation
from anybolt_spec.events import Emit
from anybolt_spec.host import SYNC_RULES, answered_the_end
from anybolt_spec.roles import BoltHost, Role, SpoutHost, make_host


@dataclass(frozen=True, slots=True)
class _Control:
    """A control experiment: a rerun with one change. If it passes, `cause` is the reason."""

    run: Callable[[Case, Any], None]
    failures: tuple[type[Violation], ...]
    cause: str


def _without_task_ids(case: Case, host: Role) -> None:
    host.answers_task_ids = False
    if isinstance(host, SpoutHost):
        host.begin(["emit", 0, "id0"])
        host.send(*[host.wire.command("next") for _ in range(2)])
    elif isinstance(host, BoltHost):
        host.start()
        host.send(*host.tuples(host.sample()), *[host.wire.signal("heartbeat") for _ in range(2)])
    host.end_input()  # a client that waits for task ids then exits, and costs no time-out
    host.wait(lambda: not host.ledger.unanswered, "a sync for each request")


def _in_lock_step(case: Case, host: SpoutHost) -> None:
    host.in_lock_step = True
    case.run(host)


def _with_nothing_after(case: Case, host: BoltHost) -> None:
    host.start()
    (outgoing,) = host.tuples(host.sample())
    host.send(outgoing)
    host.wait(lambda: outgoing.inputs[0].verdict, "a verdict")
    host.ping()


_UNEXPECTED = _Control(
    _without_task_ids,
    (Gone,),
    "The client works only if it gets no task ids. An emit is answered with a bare array such as "
    '[7]. Read it, or emit with "need_task_ids": false.',
)
_UNQUEUED = (
    "The client works only if it gets one message at a time. While it waits for task ids, it must "
    "queue whatever is not an array."
)
_CONTROLS = {
    "bolt/settles": [_UNEXPECTED, _Control(_with_nothing_after, (Silent,), _UNQUEUED)],
    "spout/next": [_UNEXPECTED],
    "spout/long-run": [_Control(_in_lock_step, (Gone, Silent), _UNQUEUED)],
}


def _syncs_for_the_end(case: Case, host: Role) -> bool:
    """With no command before it, a sync too many can only be an answer to the end."""
    again = make_host(host.bench, host.variant, case.rule, case.role)
    with again.cleanup:
        try:
            again.start()
            again.expect_no_more_syncs()
        except (Violation, CannotRun) as failure:
            return again.input_has_ended and isinstance(failure, Violation)
    return False


def diagnosed(case: Case, host: Role, failure: Violation) -> Violation:
    """Call it once the host's client has ended, since it may start another."""
    is_surplus = host.input_has_ended and failure.rule in SYNC_RULES and type(failure) is Violation
    if is_surplus and _syncs_for_the_end(case, host):
        return answered_the_end(failure)
    control = next(
        (it for it in _CONTROLS.get(case.name, []) if isinstance(failure, it.failures)), None
    )
    asked = host.accepted != "batch" and any(emit.wants_task_ids for emit in host.since(0, Emit))
    if not (control and asked):
        return failure
    again = make_host(host.bench, host.variant, case.rule, case.role)
    with again.cleanup:
        try:
            control.run(case, again)
        except (Violation, CannotRun):
            return failure
    return Violation("M3", failure.expected, failure.came, control.cause)
