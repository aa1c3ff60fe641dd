from contextlib import suppress

from anybolt_spec.cases.registry import bolt_case
from anybolt_spec.errors import Gone, Silent, Violation
from anybolt_spec.events import Emit, Verdict
from anybolt_spec.roles import BoltHost, Outcome

LONG_RUN = 300


@bolt_case("bolt/heartbeat", "B1", "Answers a heartbeat", gate=True)
def heartbeat(host: BoltHost) -> None:
    host.start()
    for _ in range(3):
        host.ping()


@bolt_case("bolt/settles", "B3", "Settles a tuple", gate=True)
def settles(host: BoltHost) -> None:
    host.start()
    # Nothing follows the tuple, so a client that cannot read ahead is not blamed for it here.
    (outgoing,) = host.tuples(host.sample())
    (sample,) = outgoing.inputs
    host.send(outgoing)
    try:
        host.await_verdicts([sample])
    except Silent as silence:
        with suppress(Gone):  # of the task ids that the kit has just tried on it
            host.ping()
        if sample.verdict:
            raise Violation("F4", silence.expected, "none, until more input came") from None
        raise
    host.ping()
    host.require_accepted(sample, "the tuple" if host.component else "the action `echo`")


@bolt_case("bolt/one-verdict", "B4", "Settles each tuple once")
def one_verdict(host: BoltHost) -> None:
    host.start()
    for _ in range(3):
        host.feed(host.tuples(host.sample()))


@bolt_case("bolt/ids", "B5", "Gives back ids that a number would not preserve", "classic")
def ids(host: BoltHost) -> None:
    host.start()
    for id in ["0", "-1", "9223372036854775807", "-9223372036854775808", "007"]:
        (outgoing,) = host.tuples(host.sample())
        outgoing.message["id"] = outgoing.inputs[0].id = id
        host.feed([outgoing])


@bolt_case("bolt/long-run", "B3", f"Settles each of {LONG_RUN} tuples")
def long_run(host: BoltHost) -> None:
    host.start()
    for size in (1, 9, 40, LONG_RUN - 50):
        host.feed(host.tuples(*[host.sample()] * size))


@bolt_case("bolt/anchors", "B8", "Anchors what it emits")
def anchors(host: BoltHost) -> None:
    host.start()
    host.ping()
    outcome = host.feed(host.tuples(host.sample()))
    id = outcome.inputs[0].id
    for emit in outcome.emits:
        is_root = host.accepted == "batch" and emit.id is not None
        host.expect(id in emit.anchors or is_root, f"an anchor to {id!r}", emit.anchors)


@bolt_case(
    "bolt/heartbeat-is-not-data", "B2", "Keeps heartbeats from user code", "program", gate=True
)
def heartbeat_is_not_data(host: BoltHost) -> None:
    host.start()
    host.ping()
    _expect_not_data(host, "__heartbeat")


def _expect_not_data(host: BoltHost, stream: str) -> None:
    # An echo comes after whatever user code did before it, even in a client that syncs early.
    (echo,) = host.tuples(["echo", "after"])
    host.send(echo)
    host.await_verdicts(echo.inputs)
    seen = [emit for emit in host.since(0, Emit) if emit.values != ["after"]]
    host.expect(not seen, f"no sign that user code saw `{stream}`", seen)


@bolt_case("bolt/tick", "B6", "Goes on after a tick")
def tick(host: BoltHost) -> None:
    host.start()
    for _ in range(2):
        signal = host.wire.signal("tick")
        try:
            host.ping(signal)
        except Silent as silence:
            if len(host.ledger.unanswered) == 1 and signal.request:  # it went on, one sync short
                silence.rule = "D1"
            raise
        host.work()


@bolt_case("bolt/tick-is-not-data", "B7", "Keeps ticks from the code for data", "program")
def tick_is_not_data(host: BoltHost) -> None:
    host.start()
    host.ping(host.wire.signal("tick"), rule="B6")
    _expect_not_data(host, "__tick")


@bolt_case("bolt/exception", "B9", "Does not ack when user code raises", "program")
def exception(host: BoltHost) -> None:
    host.start()
    host.refuse("raise", 'it "broke"\nend\n')


@bolt_case("bolt/fail", "B4", "Does not also ack a tuple that user code failed", "program")
def fail(host: BoltHost) -> None:
    host.start()
    outcome = host.feed(host.tuples(["fail", "why"]))
    host.expect(not outcome.inputs[0].is_acked, "a fail", outcome.verdict, "M5")


@bolt_case("bolt/early-ack", "B4", "Does not ack again a tuple that user code acked", "program")
def early_ack(host: BoltHost) -> None:
    host.start()
    host.do("ack")


def hold_then(host: BoltHost, action: str) -> Outcome:
    """Have the manual bolt hold two tuples, and then send it a third."""
    host.program_role = "manual-bolt"
    host.start()
    held = []
    for _ in range(2):
        (outgoing,) = host.tuples(["hold", None])
        host.ping(outgoing)
        held += outgoing.inputs
    if early := host.since(0, Verdict):
        raise Violation("M5", "no verdict on a tuple that is held", f"`{early[0].verb}`")
    outcome = host.feed(host.tuples([action, "value"]))
    host.await_verdicts(held)
    outcome.inputs += held
    return outcome


@bolt_case("bolt/multi-anchor", "M5", "Anchors to several held tuples, and acks them", "program")
def multi_anchor(host: BoltHost) -> None:
    outcome = host.acked(hold_then(host, "join"))
    host.expect_values(outcome.emits, ["value"])
    ids, anchors = [each.id for each in outcome.inputs], outcome.emits[0].anchors
    host.expect(set(anchors) == set(ids), f"anchors to {ids}", anchors)


@bolt_case("bolt/late-fail", "M5", "Fails tuples that it held", "program")
def late_fail(host: BoltHost) -> None:
    for each in hold_then(host, "drop").inputs:
        host.expect(not each.is_acked, "a fail", each.verdict)
