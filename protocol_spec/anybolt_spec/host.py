"""One conversation with one client process: sending, waiting, and saying what went wrong."""

import os
import re
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from itertools import cycle
from pathlib import Path
from threading import Event as Flag
from typing import Any, TypeVar

from anybolt_bridge.guardian import Guardian
from anybolt_spec.errors import CannotRun, Gone, Silent, Violation
from anybolt_spec.events import Emit, Error, Event, Log, Outgoing, State
from anybolt_spec.handshake import OWN_TASK, TARGET_TASKS, Offer, Reply, Setting, read_reply
from anybolt_spec.ledger import Ledger
from anybolt_spec.links import Endpoint, Link, StdioLink, ZmqLink
from anybolt_spec.subject import Subject, Variant
from anybolt_spec.text import raw
from anybolt_spec.transcript import Transcript
from anybolt_spec.wire.base import Wire
from anybolt_spec.wire.batch import BatchWire
from anybolt_spec.wire.classic import JsonWire, MsgpackWire, missing_end

Kind = TypeVar("Kind", bound=Event)

MOST_EVENTS = 100_000
MOST_BYTES = 128 << 20
START_UP_TIMEOUTS = 3
# The first would hide buffering faults. The kit sets the others itself, for each case.
_NOT_INHERITED = (
    "PYTHONUNBUFFERED",
    "ANYBOLT_DIALECT",
    "ANYBOLT_ENDPOINT",
    "ANYBOLT_KEY_FILE",
    "ANYBOLT_STDIO",
)
SYNC_RULES = ("S1", "D1")
# Not in printed text: a JSON message's key or its end, a frame's length, or msgpack's first byte.
_PROTOCOL = re.compile(rb'"command"|(^|\n)end\n|\x00|\A[\x80-\xc1\xde\xdf]')


def answered_the_end(violation: Violation) -> Violation:
    cause = (
        "The client takes the end of its input for a message, or for an error that it answers. "
        "Leave the read loop as soon as a read brings nothing."
    )
    return Violation("F5", "no answer to the end of the input", violation.came, cause)


@dataclass(frozen=True, slots=True)
class Bench:
    """What all the conversations of one run share."""

    subject: Subject
    timeout: float
    guardian: Guardian
    scratch: Path
    interrupted: Flag


class Host:
    """A case may change `setting`, `program_role`, `endpoint` and `cut` before it calls `start`."""

    link: Link
    reply: Reply

    def __init__(self, bench: Bench, variant: Variant, rule: str, setting: Setting) -> None:
        self.bench = bench
        self.variant = variant
        self.rule = rule
        self.setting = setting
        self.program_role = setting.role
        self.endpoint: Endpoint = "ipc"
        self.cut: Callable[[bytes], Sequence[bytes]] = lambda data: [data]
        self.component = bench.subject.component
        self.transcript = Transcript()
        self.events: list[Event] = []
        self.accepted: str | None = None
        self.wire: Wire = MsgpackWire() if variant.dialect == "msgpack" else JsonWire()
        self.ledger = Ledger(setting, None)
        self.cleanup = ExitStack()
        self.folder = Path(tempfile.mkdtemp(dir=bench.scratch, prefix=""))
        self.has_replied = self.input_has_ended = False
        self.answers_task_ids = True
        self._unread = bytearray()
        self._bytes_read = 0
        self._heard = 0.0
        self._task_ids = cycle([TARGET_TASKS[:1], TARGET_TASKS[1:], [], TARGET_TASKS[2:]])

    def offer(self) -> Offer:
        """The offer in the handshake, which is added if there is none yet."""
        if self.setting.offer is None:
            dialect = self.variant.dialect
            self.setting.offer = Offer([dialect, "json"] if dialect == "batch" else [dialect])
        return self.setting.offer

    def launch(self) -> None:
        subject = self.bench.subject
        environment = {k: v for k, v in os.environ.items() if k not in _NOT_INHERITED}
        environment |= subject.environment
        if self.component is None:
            environment["ANYBOLT_TEST_ROLE"] = self.program_role
        if self.variant.dialect == "msgpack":
            environment["ANYBOLT_DIALECT"] = "msgpack"
        if self.variant.transport == "zmq":
            self.link = ZmqLink(self.transcript, self.cleanup, self.folder, self.endpoint)
        else:
            self.link = StdioLink(self.transcript, self.cleanup)
        self.link.launch(subject.command, environment, subject.cwd, self.bench.guardian)

    def start(self, restored: Sequence[State] = (), may_decline: bool = False) -> None:
        """Start the process and shake hands. After an acceptance, restore state and `start`."""
        self.launch()
        (self.folder / "pids").mkdir()
        self.send(Outgoing(self.setting.handshake(str(self.folder / "pids"))))
        self._await_reply()
        if self.setting.offer and self.accepted != self.variant.dialect and not may_decline:
            choice = f"chose {self.accepted}" if self.accepted else "declined"
            raise CannotRun(f"the client was offered {self.variant.dialect}, and {choice}")
        if self.accepted:
            states = [self.wire.state(state, state.task or OWN_TASK) for state in restored]
            self.request(*states, self.wire.command("start"), rule="X5" if states else "N2")

    def _await_reply(self) -> None:
        def has_replied() -> bool:
            return self.has_replied

        try:
            self.wait(has_replied, "an answer to the handshake", timeouts=START_UP_TIMEOUTS)
        except (Gone, Silent) as failure:
            if isinstance(self.link, ZmqLink) and self.link.peer is None:
                rule = "Z1" if self.endpoint == "ipc" else self.rule
                raise Violation(rule, "a connection, and `hello`", failure.came) from None
            self.end_input()
            if isinstance(failure, Silent) and self.idle(self.bench.timeout, has_replied):
                raise Violation("F4", failure.expected, "none, until the input ended") from None
            raise

    def send(self, *messages: Outgoing) -> None:
        """Send the messages in one write, unless `cut` says otherwise."""
        data = []
        for outgoing in messages:
            data.append(self.wire.encode(outgoing.message))
            self.ledger.sent(outgoing)
            self.transcript.add("host", self.wire.describe(outgoing.message, data[-1]))
        self.link.send(self.cut(b"".join(data)))

    def request(self, *messages: Outgoing, rule: str | None = None) -> None:
        """Send the messages, and wait until every request has its sync."""
        self.send(*messages)
        asked = ", ".join(dict.fromkeys(f"`{name}`" for name in self.ledger.unanswered))
        self.wait(lambda: not self.ledger.unanswered, f"a sync for {asked}", rule)

    def await_step(self) -> None:
        """Wait, and send nothing, until all that has come so far is in a step."""
        self.wait(lambda: not self.ledger.unstepped, "a `step`, with no more input", "E1")

    def end_input(self) -> None:
        self.transcript.add("kit", "the input ends")
        self.input_has_ended = True
        self.link.end_input()

    def since(self, mark: int, kind: type[Kind]) -> list[Kind]:
        """Events of one kind, from when `events` was `mark` long."""
        return [event for event in self.events[mark:] if isinstance(event, kind)]

    @contextmanager
    def blaming(self, rule: str) -> Iterator[None]:
        """Report any violation as one of `rule`, since the client handles the plain input."""
        try:
            yield
        except Violation as violation:
            raise Violation(rule, violation.expected, violation.came) from None

    def wait(
        self, holds: Callable[[], Any], expected: str, rule: str | None = None, timeouts: int = 1
    ) -> None:
        """Wait until `holds`. Only a sync or a verdict restarts the time-out, and no log does."""
        seconds, answers = self.bench.timeout * timeouts, -1
        while answers != self.ledger.answers:
            answers = self.ledger.answers
            if self.idle(seconds, holds):
                return
        rule = rule or self.rule
        # Half a message is no fault in a client that is still writing.
        if self._unread and (self.link.is_closed or time.monotonic() - self._heard > seconds / 2):
            came = f"an unfinished message: {raw(self._unread)}"
            raise Violation("F1", expected, came, missing_end(self._unread))
        if self.link.is_closed:
            raise Gone(rule, expected, self._how_it_ended())
        if self._waits_for_task_ids(holds):
            raise Violation("M4", expected, "no such answer, until the kit sent task ids")
        raise Silent(rule, expected, f"no such answer in {seconds:g} s")

    def idle(self, seconds: float, holds: Callable[[], Any]) -> bool:
        """Carry on the conversation until `holds`, or for that long, or until it ends.

        It goes one message at a time, so what a case sees does not depend on how reads fall.
        """
        deadline = time.monotonic() + seconds
        while not holds():
            if (message := self._take()) is not None:
                self._read(message)
            elif self.link.is_closed or time.monotonic() > deadline:
                return False
            else:
                self._gather()
        return True

    def exits(self) -> bool:
        """Wait for the process to end. What it writes meanwhile is not judged."""
        deadline = time.monotonic() + self.bench.timeout
        while self.link.process.poll() is None and time.monotonic() < deadline:
            self._exchange()
        return self.link.process.poll() is not None

    def expect_no_more_syncs(self) -> None:
        """A sync too many looks like the answer to a ping, so this ends the input instead."""
        mark = len(self.events)
        self.end_input()
        try:
            # Some clients report the end of their input as an error, and then sync.
            self.idle(self.bench.timeout, lambda: self.since(mark, Error))
        except Violation as violation:
            if violation.rule in SYNC_RULES:
                raise
        except CannotRun:
            pass  # a flood at the end is the finding of framing/end-of-input

    def expect_clean_end(self, only_framing: bool = False) -> None:
        """End the input, and judge what the client writes from then on."""
        mark = len(self.events)
        self.end_input()
        while violation := self._fault_at_the_end():
            if only_framing and violation.rule != "F1":
                return
            if violation.rule not in SYNC_RULES:
                raise self._explained(violation)
            if not self.since(mark, Error):  # as in `expect_no_more_syncs`
                raise violation
            mark = len(self.events)

    def _fault_at_the_end(self) -> Violation | None:
        try:
            self.idle(self.bench.timeout, lambda: False)
        except Violation as violation:
            return violation
        if self.link.is_closed and self._unread.strip():
            return Violation("F1", "only whole messages", raw(self._unread))
        return None

    def _explained(self, violation: Violation) -> Violation:
        """Tell printed text, which the exit flushes, from an answer to the end of the input."""
        deadline = time.monotonic() + self.bench.timeout
        while not self.link.is_closed and len(self._unread) < 4096 and time.monotonic() < deadline:
            self._gather()
        if violation.rule == "F1" and not _PROTOCOL.search(self._unread[:4096]):
            return Violation("F1", violation.expected, violation.came)
        return answered_the_end(violation)

    def answers_once_input_ends(self) -> bool:
        """Whether the syncs that are owed, or an emit that holds them up, waited in a buffer."""

        def has_come() -> bool:
            asks = any(emit.wants_task_ids for emit in self.since(mark, Emit))
            return not self.ledger.unanswered or (asks and self.link.is_closed)

        if not self.ledger.unanswered or self.input_has_ended:
            return False
        mark = len(self.events)
        self.end_input()
        with suppress(Violation, CannotRun):
            self.idle(self.bench.timeout / 2, has_come)
        return has_come() and not self.since(mark, Error)

    def _exchange(self) -> bytes:
        if self.bench.interrupted.is_set():
            raise CannotRun("the run was interrupted")
        return self.link.exchange()

    def _gather(self) -> None:
        data = self._exchange()
        self._unread += data
        if data:
            self._heard = time.monotonic()
        self._bytes_read += len(data)
        if self._bytes_read > MOST_BYTES:
            raise CannotRun(f"the client flooded the kit with over {MOST_BYTES >> 20} MiB")

    def _read(self, message: dict[str, Any]) -> None:
        if not self.has_replied:
            self._read_reply(message)
            return
        for event in self.wire.decode(message):
            self._handle(event)

    def _take(self) -> dict[str, Any] | None:
        try:
            taken = self.wire.take(self._unread)
        except Violation:
            self.transcript.add("client", raw(self._unread[:2000]))
            raise
        if taken is None:
            return None
        self.transcript.add("client", taken[1])
        return taken[0]

    def _read_reply(self, message: dict[str, Any]) -> None:
        self.reply = read_reply(message, self.setting.offer)
        self.accepted = self.reply.dialect
        self.ledger = Ledger(self.setting, self.accepted, self.reply.steps)
        self.has_replied = True
        if self.accepted == "batch":
            self.wire = BatchWire(self.offer().max_frame_bytes)

    def _handle(self, event: Event) -> None:
        if len(self.events) >= MOST_EVENTS:
            raise CannotRun(f"the client flooded the kit with over {MOST_EVENTS:,} messages")
        self.ledger.received(event)
        self.events.append(event)
        if isinstance(event, Emit) and event.wants_task_ids and self.answers_task_ids:
            event.answered_with = next(self._task_ids)
            self.send(self.wire.task_ids(event.answered_with))

    def _waits_for_task_ids(self, holds: Callable[[], Any]) -> bool:
        last = next((e for e in reversed(self.events) if not isinstance(e, Log)), None)
        if not isinstance(last, Emit) or last.wants_task_ids:
            return False
        self.transcript.add("kit", "is the client waiting for task ids?")
        self.send(self.wire.task_ids(TARGET_TASKS[:1]))
        with suppress(Violation):
            return self.idle(self.bench.timeout, holds)
        return False

    def _how_it_ended(self) -> str:
        if not self.exits():
            return "the end of the client's output"
        self.link.read_stderr()
        status = self.link.process.returncode
        return f"an exit with status {status}" if status >= 0 else f"death by signal {-status}"
