"""What a host does with a bolt and with a spout, in the words that cases use."""

from collections.abc import Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from typing import Any, Self

from anybolt_spec.errors import CannotRun, Declined, Gone, Violation
from anybolt_spec.events import Emit, Input, Outgoing, State, Verdict
from anybolt_spec.handshake import DIRECT_STREAM, OWN_TASK, SOURCE_TASK, Offer, Setting
from anybolt_spec.host import Bench, Host
from anybolt_spec.subject import Variant
from anybolt_spec.text import shown

TICK_SECS = "topology.tick.tuple.freq.secs"
_QUICK_TICKS = 10


def same(sent: Any, came: Any) -> bool:
    """Equal and of one type, except that a whole float may come back as an integer."""
    if isinstance(sent, list):
        return isinstance(came, list) and len(sent) == len(came) and all(map(same, sent, came))
    if isinstance(sent, dict):
        return (
            isinstance(came, dict)
            and sent.keys() == came.keys()
            and all(same(value, came[key]) for key, value in sent.items())
        )
    if isinstance(sent, float) and type(came) in (float, int):
        return bool(sent == came or (sent != sent and came != came))
    return type(sent) is type(came) and bool(sent == came)


class Role(Host):
    def __init__(self, bench: Bench, variant: Variant, rule: str, role: str) -> None:
        component = bench.subject.component
        if component is None:
            inputs = {"source": {"default": ["do", "value"]}}
            outputs = {stream: ["value"] for stream in ("default", "other", DIRECT_STREAM)}
            conf = {"test.steps": [], "test.finite": False, "test.boot": False}
            setting = Setting(role, inputs, outputs, conf)
        else:
            inputs = {component.source: {component.stream: component.fields}}
            setting = Setting(role, inputs, component.outputs, dict(component.conf))
            setting.name = component.name
        if role == "spout":
            setting.inputs = {}
        super().__init__(bench, variant, rule, setting)

    def start(self, restored: Sequence[State] = (), may_decline: bool = False) -> None:
        offer = self.setting.offer
        if offer and self.component and self.component.needs_everything:
            offer.event_time = True
            if not offer.directory:
                offer.add_checkpoints(self.setting.role)
        super().start(restored, may_decline)

    @property
    def sync_rule(self) -> str:
        """The rule that has a spout's or a batch client's request answered."""
        return "D1" if self.accepted == "batch" else "S1"

    def expect(self, holds: Any, expected: str, came: Any, rule: str | None = None) -> None:
        if not holds:
            raise Violation(rule or self.rule, expected, shown(came))

    def expect_values(self, emits: list[Emit], values: list[Any], rule: str | None = None) -> None:
        came = [emit.value for emit in emits]
        if len(came) == len(values) > 1:
            for number, pair in enumerate(zip(values, came), 1):
                self.expect(same(*pair), f"{shown(pair[0])} as emit {number}", pair[1], rule)
        self.expect(same(values, came), f"emits of {shown(values)}", came, rule)

    def offer_checkpoints(self) -> Offer:
        """Offer steps and sinks. A batch client also gets a second task."""
        offer = self.offer()
        if self.variant.dialect == "batch":
            offer.tasks = [OWN_TASK, OWN_TASK + 1]
        offer.add_checkpoints(self.setting.role)
        return offer

    def require(self, is_used: object, extension: str) -> None:
        """A test program has to use what its manifest claims. A component is free not to."""
        if not is_used and self.component:
            raise Declined(extension)
        if not is_used:
            raise CannotRun(f"the client was offered `{extension}`, and did not take it up")

    def require_steps(self) -> None:
        self.require(self.reply.steps, "steps")

    def successor(self) -> Self:
        """End the process, and make the host of the next one, which adds to this transcript."""
        self.cleanup.close()
        self.transcript.add("kit", "the process is killed, and another takes over")
        host = type(self)(self.bench, self.variant, self.rule, self.setting.role)
        host.transcript, host.cleanup = self.transcript, self.cleanup
        host.setting.offer = self.setting.offer
        return host

    def advice(self) -> str:
        """A hint for an existing component, which may only be missing its topology's settings."""
        fields = "--fields, " if self.setting.role == "bolt" else ""
        return f" It may need {fields}--output, --conf or --offer." if self.component else ""

    def work(self) -> None:
        """Check that an ordinary exchange goes through."""
        raise NotImplementedError


@dataclass(slots=True)
class Outcome:
    """What a bolt did with some tuples. `mark` is where its events start."""

    inputs: list[Input]
    emits: list[Emit]
    mark: int

    @property
    def verdict(self) -> Verdict | None:
        return self.inputs[0].verdict


class BoltHost(Role):
    def sample(self) -> list[Any]:
        """A tuple that the bolt accepts."""
        return list(self.component.sample) if self.component else ["echo", "sample"]

    def tuples(self, *rows: Any, task: int = OWN_TASK) -> list[Outgoing]:
        source, streams = next(iter(self.setting.inputs.items()))
        delivery = self.wire.tuples(list(rows), source, next(iter(streams)), SOURCE_TASK, task)
        if self.component and self.reply.exact and self.offer().sinks:
            sink = (self.offer().sinks or {})[str(task)]
            self.wire.number(delivery, sink.last + 1, sink.last)
            sink.last += len(rows)
        return delivery

    def ping(self, *before: Outgoing, rule: str | None = None) -> None:
        """Whatever the bolt writes at once about `before` has come when this returns."""
        self.request(*before, self.wire.signal("heartbeat"), rule=rule)

    def clean_up(self) -> None:
        cleanup = self.wire.signal("cleanup")
        self.request(
            cleanup, *[] if cleanup.request else [self.wire.signal("heartbeat")], rule="X2"
        )

    def feed(self, messages: Sequence[Outgoing], may_exit: bool = False) -> Outcome:
        """Send the messages and a heartbeat, and wait for a verdict on each tuple of data."""
        mark = len(self.events)
        inputs = [each for message in messages for each in message.inputs]
        inputs = [each for each in inputs if not each.is_signal]
        with suppress(Gone) if may_exit else nullcontext():
            self.send(*messages, self.wire.signal("heartbeat"))
            self.await_verdicts(inputs)
            self.ping()
        return Outcome(inputs, self.since(mark, Emit), mark)

    def await_verdicts(self, inputs: list[Input]) -> None:
        unsettled = list(inputs)

        def all_settled() -> bool:
            while unsettled and unsettled[-1].verdict:
                unsettled.pop()
            return not unsettled

        # An existing bolt may hold tuples until a flush or a tick.
        if self.component and self.accepted:
            self.ping(self.wire.signal("flush"))
        if self.component and self.setting.conf.get(TICK_SECS):
            for pause in [0] * _QUICK_TICKS + [1] * int(self.bench.timeout):
                if not self.idle(pause, all_settled):
                    self.ping(self.wire.signal("tick"))
        which = f"each of {len(inputs):,} tuples" if len(inputs) > 1 else "the tuple"
        self.wait(all_settled, f"an ack or a fail for {which}")

    def acked(self, outcome: Outcome) -> Outcome:
        for each in outcome.inputs:
            self.expect(each.is_acked, f"an ack for {shown(each.values)}", each.verdict)
        return outcome

    def do(self, action: str, value: Any = None, task: int = OWN_TASK) -> Outcome:
        """Have the test program do something that ends in an ack."""
        return self.acked(self.feed(self.tuples([action, value], task=task)))

    def attempt(self, action: str, value: Any = None) -> Outcome:
        """Have the test program do something that may end in a fail, or an exit."""
        return self.feed(self.tuples([action, value]), may_exit=True)

    def refuse(self, action: str, value: Any = None) -> Outcome:
        """Have the test program do something that must not end in an ack."""
        outcome = self.attempt(action, value)
        if outcome.inputs[0].is_acked:
            emitted = shown([emit.values for emit in outcome.emits])
            raise Violation(self.rule, "a fail, or an exit", f"an ack, after the emits {emitted}")
        return outcome

    def work(self) -> None:
        self.acked(self.feed(self.tuples(self.sample())))

    def require_accepted(self, sample: Input, what: str) -> None:
        if not sample.is_acked:
            raise CannotRun(
                f"the bolt does not accept {what}: {shown(sample.values)}.{self.advice()}"
            )


class SpoutHost(Role):
    _SPARE_TURNS = 3
    in_lock_step = False

    def begin(
        self, *steps: list[Any], finite: bool = False, restored: Sequence[State] = ()
    ) -> None:
        """Start and activate the spout. The test program gets these steps."""
        if self.component is None:
            self.setting.conf |= {"test.steps": list(steps), "test.finite": finite}
        self.start(restored)
        self.turn(self.wire.command("activate"))

    def turn(self, *commands: Outgoing, rule: str | None = None) -> list[Emit]:
        mark = len(self.events)
        for together in [[each] for each in commands] if self.in_lock_step else [commands]:
            self.request(*together, rule=rule)
        return self.since(mark, Emit)

    def next(self, count: int = 1, task: int = OWN_TASK) -> list[Emit]:
        return self.turn(self.wire.next(task, count))

    def pull(self, count: int, task: int = OWN_TASK) -> list[Emit]:
        """Ask until `count` tuples have come, or a few times more than should be needed."""
        mark = len(self.events)
        for _ in range(count + self._SPARE_TURNS):
            if len(self.since(mark, Emit)) >= count:
                break
            self.next(task=task)
        return self.since(mark, Emit)

    def verdict(self, verb: str, emit: Emit) -> Outgoing:
        if self.ledger.has_steps:  # the host retries for such a spout, which hears no `fail`
            verb = "ack"
        reason = "the kit says so" if verb == "fail" and self.accepted else None
        return self.wire.verdict(verb, emit, reason)

    def settle(self, verb: str, emits: list[Emit]) -> list[Emit]:
        tracked = [self.verdict(verb, emit) for emit in emits if emit.id is not None]
        return self.turn(*tracked, rule="S1")

    def work(self) -> None:
        self.turn(self.wire.command("activate"))
        self.next()


def make_host(bench: Bench, variant: Variant, rule: str, role: str) -> Role:
    host = (BoltHost if role == "bolt" else SpoutHost)(bench, variant, rule, role)
    # An existing component that takes an offer may not work without one.
    if variant.dialect == "batch" or (
        host.component and "offer" in bench.subject.manifest.features
    ):
        host.offer()
    return host
