"""One conversation with one client, from the handshake on. Bytes in, events out, no I/O."""

from anybolt_bridge.batch import BatchDialect
from anybolt_bridge.classic import ClassicDialect
from anybolt_bridge.classic_wire import ClassicMessage, JsonWire, MsgpackWire
from anybolt_bridge.errors import ProtocolError
from anybolt_bridge.messages import Command, Event, Greeted, Question
from anybolt_bridge.terms import Terms

_MSGPACK_PID = b"\xa3pid"


class Session:
    def __init__(self, terms: Terms) -> None:
        self._terms = terms
        self._first_dialect = "msgpack" if "msgpack" in terms.dialects else "json"
        wire = MsgpackWire if self._first_dialect == "msgpack" else JsonWire
        self._wire: JsonWire | MsgpackWire = wire(terms.max_frame_bytes)
        self._classic = ClassicDialect(terms, self._wire)
        self._dialect: ClassicDialect | BatchDialect = self._classic
        self._handshake = self._wire.write([terms.handshake()])
        self._questions: list[Question] = []
        self.greeted = False

    def feed(self, data: bytes) -> None:
        """Take in bytes from the client. The events before a ProtocolError can still be taken."""
        if self.greeted:
            self._dialect.feed(data, self._questions)
            return
        # One message at a time, since the bytes after the pid may be in another dialect.
        while messages := self._wire.read(data, most=1):
            data = b""
            for at, message in enumerate(messages):
                if message.command is None:
                    if message.pid is None:
                        raise ProtocolError("its answer to the handshake has no `pid`", "H1")
                    self._greet(message, messages[at + 1 :])
                    return
                if message.command in ("emit", "ack", "fail", "state", "step", "done"):
                    raise ProtocolError(f"it sent {message.command!r} before its pid", "H1")
                self._classic.take_in([message], self._questions)
        if self._first_dialect == "json" and _MSGPACK_PID in self._wire.frames.unread[:4096]:
            raise ProtocolError("it answered in msgpack. Set `dialect: msgpack` on it", "H1")

    def send(self, command: Command) -> None:
        """Queue a command. What cannot be sent comes back as an event."""
        self._dialect.send(command)

    @property
    def has_events(self) -> bool:
        """Other than questions, and emits and acks that later ones could join."""
        return self._dialect.gatherer.has_events

    def take_questions(self) -> list[Question]:
        """These may be taken, and answered, ahead of all other events."""
        questions, self._questions = self._questions, []
        return questions

    def take_events(self) -> list[Event]:
        return [*self.take_questions(), *self._dialect.gatherer.take()]

    def take_output(self) -> bytes:
        handshake, self._handshake = self._handshake, b""
        return handshake + self._dialect.take_output()

    def position(self) -> tuple[str, bytes]:
        """The dialect in use, and what has come of a message that is not whole yet."""
        if isinstance(self._dialect, BatchDialect):
            return "batch", bytes(self._dialect.frames.unread)
        return self._first_dialect, bytes(self._wire.frames.unread)

    @property
    def last_was_emit(self) -> bool:
        """A classic client has sent no verdict or sync since an emit, so is still in that call."""
        return self._classic.last_was_emit

    def _greet(self, message: ClassicMessage, later: list[ClassicMessage]) -> None:
        dialect = (message.anybolt or {}).get("dialect", self._first_dialect)
        if dialect not in self._terms.dialects:
            raise ProtocolError(
                f"it speaks the dialect {dialect!r:.40}, not {' or '.join(self._terms.dialects)}",
                "N1",
            )
        self.greeted = True
        self._classic.extended = message.anybolt is not None
        accepted = message.anybolt or {}
        steps = self._terms.steps and accepted.get("steps") is True
        exact = self._terms.sinks is not None and accepted.get("exact") is True
        origins = self._terms.event_time and dialect == "batch" and accepted.get("origins") is True
        self._classic.gatherer.add(Greeted(dialect, self._classic.extended, steps, exact, origins))
        self._classic.take_in(later, self._questions)
        rest = b""
        if dialect == "batch":
            self._dialect = BatchDialect(self._terms, accepted.get("interleaved") is True)
            rest = bytes(self._wire.frames.unread)
            for event in self._classic.gatherer.take():
                self._dialect.gatherer.add(event)
        self._dialect.feed(rest, self._questions)
