from anybolt_spec.cases import bolt
from anybolt_spec.cases.messages import shapes
from anybolt_spec.cases.registry import bolt_case, both_cases, spout_case
from anybolt_spec.cases.spout import steps
from anybolt_spec.events import Done, Emit, Verdict
from anybolt_spec.handshake import OWN_TASK
from anybolt_spec.roles import BoltHost, Role, SpoutHost
from anybolt_spec.wire.base import SYSTEM_TASK


@both_cases(
    "extensions/any-offer", "N1", "Declines an offer, or takes a dialect from it", "classic"
)
def any_offer(host: Role) -> None:
    host.offer().dialects.insert(0, "a-later-dialect")
    host.start(may_decline=True)
    host.expect(host.accepted != "a-later-dialect", "a dialect that it knows", host.accepted)
    host.work()


@bolt_case("extensions/no-offer-bolt", "N1", "Uses no extension unless offered", "program classic")
def no_offer_for_bolt(host: BoltHost) -> None:
    host.start()
    host.attempt("raise", "why")


@spout_case(
    "extensions/no-offer-spout", "N1", "Uses no extension unless offered", "program classic offer"
)
def no_offer_for_spout(host: SpoutHost) -> None:
    host.setting.offer = None
    host.begin(*steps(1), finite=True)
    host.settle("ack", host.pull(1))
    host.pull(2)


both_cases("extensions/start", "N2", "Accepts the offer and answers `start`", "offer")(shapes)
bolt_case("extensions/long-run", "N2", "Settles many tuples after it accepts", "offer classic")(
    bolt.long_run
)


@bolt_case("extensions/fail-reason", "X7", "Says why user code failed a tuple", "program offer")
def fail_reason(host: BoltHost) -> None:
    host.start()
    for action in ("fail", "raise"):
        verdict = host.attempt(action, f"why {action}").verdict
        if verdict:
            host.expect(f"why {action}" in (verdict.reason or ""), "the reason", verdict)


@bolt_case("extensions/fail-kind", "M5", "Passes on the kind of a fail", "program offer")
def fail_kind(host: BoltHost) -> None:
    host.start()
    for kind in ("never", "unavailable"):
        verdict = host.feed(host.tuples(["fail-as", kind])).verdict
        host.expect(verdict and verdict.kind == kind, f"a fail of the kind `{kind}`", verdict)


@bolt_case(
    "extensions/inferred-outage",
    "X8",
    "Marks an outage as inferred only if it guessed",
    "program offer outages",
    since=2,
)
def inferred_outage(host: BoltHost) -> None:
    host.start()
    for action, value, kind, is_guess in [
        ("refused", None, "unavailable", True),
        ("fail-as", "unavailable", "unavailable", False),
        ("raise", "why", "retry", False),
    ]:
        verdict = host.feed(host.tuples([action, value]), may_exit=action == "raise").verdict
        if verdict:
            came = (verdict.verb, verdict.kind or "retry", bool(verdict.inferred))
            expected = (
                f"a fail of the kind `{kind}`, {'with' if is_guess else 'without'} `inferred`"
            )
            host.expect(came == ("fail", kind, is_guess), expected, verdict)


@bolt_case("extensions/extend", "M5", "Asks for more time for a held tuple", "program offer")
def extend(host: BoltHost) -> None:
    host.program_role = "manual-bolt"
    host.start()
    (outgoing,) = host.tuples(["extend", None])
    host.send(outgoing)
    host.wait(lambda: host.since(0, Verdict), "`extend`")
    (verdict, *_) = host.since(0, Verdict)
    host.expect(verdict.verb == "extend", "`extend`", verdict)


@bolt_case("extensions/flush", "X2", "Sends what `flush` emits before the sync", "program offer")
def flush(host: BoltHost) -> None:
    host.program_role = "manual-bolt"
    host.start()
    for _ in range(2):
        mark = len(host.events)
        (held,) = host.tuples(["hold", None])
        host.ping(held, host.wire.signal("flush"))
        host.expect_values(host.since(mark, Emit), ["flush"])
        host.expect(held.inputs[0].is_acked, "an ack for the held tuple", held.inputs[0].verdict)


@bolt_case("extensions/cleanup-bolt", "X2", "Sends what `cleanup` emits in time", "program offer")
def cleanup_for_bolt(host: BoltHost) -> None:
    host.start()
    host.clean_up()
    host.expect_values(host.since(0, Emit), ["cleanup"])


@spout_case("extensions/cleanup-spout", "X2", "Answers `cleanup`", "offer")
def cleanup_for_spout(host: SpoutHost) -> None:
    host.begin()
    host.turn(host.wire.command("deactivate"), host.wire.command("cleanup"))


@spout_case("extensions/done", "X1", "Says `done`, and again after a fail", "program offer")
def done(host: SpoutHost) -> None:
    def until_done(when: str) -> list[Emit]:
        mark = len(host.events)
        for _ in range(5):
            if not host.since(mark, Done):
                host.next()
        host.expect(host.since(mark, Done), f"`done` {when}", host.events[mark:])
        return host.since(mark, Emit)

    host.begin(*steps(1), finite=True)
    emits = until_done("once all is emitted")
    host.expect_values(emits, [0])
    for _ in range(2):
        host.settle("fail", emits)
        emits = until_done("after the replay")
        host.expect_values(emits, [["fail", "id0"]])


@spout_case("extensions/reject", "M5", "Sends a rejected tuple with its reason", "program offer")
def reject(host: SpoutHost) -> None:
    host.begin(["reject", "bad", "id"])
    emits = host.pull(1)
    came = [(emit.values, emit.reject) for emit in emits]
    host.expect(came == [(["bad"], "rejected")], "one emit, with `reject`", emits)
    host.settle("ack", emits)
    host.expect_values(host.pull(1), [["ack", "id"]], "S2")


@bolt_case(
    "extensions/coordination",
    "B3",
    "Settles `__finish` and `__abort`",
    "program offer coordination",
)
def coordination(host: BoltHost) -> None:
    host.start()
    for stream, values in [("__finish", [["finish", "request"]]), ("__abort", [])]:
        messages = host.wire.tuples([["request"]], "__system", stream, SYSTEM_TASK, OWN_TASK)
        outcome = host.acked(host.feed(messages))
        host.expect_values(outcome.emits, values, "M5")
        for emit in outcome.emits:
            host.expect(outcome.inputs[0].id in emit.anchors, "an anchor to it", emit, "B8")
