"""Moves bytes between one client's channel and the engine."""

from collections.abc import Callable
from typing import Literal

from anybolt.core.engine import Engine
from anybolt.core.executors.executor import Executor
from anybolt.core.executors.process import Phase
from anybolt.worker.faults import Fault
from anybolt.worker.poller import Poller
from anybolt_bridge.channel import Channel
from anybolt_bridge.errors import BadValueError, ProtocolError
from anybolt_bridge.messages import Greeted
from anybolt_bridge.session import Session
from anybolt_bridge.terms import Terms

_LAST_READS = 8
_LONGEST_BACKLOG = 512 << 20  # above what escaping makes of the longest message

# Who wrote, and what. The session has not been fed the client's bytes yet.
Wiretap = Callable[[Literal["host", "client"], bytes, Session], None]


class Conversation:
    """`on_end` is called once, with what the client did wrong, or None if its stream just ended."""

    def __init__(
        self,
        executor: Executor,
        terms: Terms,
        channel: Channel,
        engine: Engine,
        poller: Poller,
        on_greeted: Callable[[Greeted], None],
        on_end: Callable[[Fault | None], None],
        wiretap: Wiretap | None,
    ) -> None:
        self._executor = executor
        self._channel = channel
        self._engine = engine
        self._poller = poller
        self._on_greeted = on_greeted
        self._on_end = on_end
        self._wiretap = wiretap
        self.session = Session(terms)
        self._open = True
        self._reading = self._writing = False
        self._write(self.session.take_output())
        self._set_reading(True)

    def read(self) -> bool:
        """Return whether anything came."""
        data = self._channel.read() if self._open else b""
        if data is None:
            self._end(None)
        elif data:
            self._executor.process.heard(self._poller.now)
            if self._wiretap:
                self._wiretap("client", data, self.session)
            try:
                try:
                    self.session.feed(data)
                finally:
                    self._pass_events()
            except ProtocolError as error:
                self._end(
                    Fault(f"broke the protocol: {error}", (error.rule,) if error.rule else ())
                )
        return bool(data)

    def read_remains(self) -> None:
        """The process has exited, but what it wrote last still counts."""
        for _ in range(_LAST_READS):
            if not self.read():
                break

    def send(self) -> bool:
        """Send the executor's outbox. Return whether the engine has more to do because of it."""
        process = self._executor.process
        if process.paused == self._reading:
            self._set_reading(not process.paused)
        if not process.outbox:
            return False
        try:
            for command in process.take_outbox():
                self.session.send(command)
            self._write(self.session.take_output())
            if self._channel.backlog > _LONGEST_BACKLOG and process.phase is Phase.RUNNING:
                raise ProtocolError("goes on writing, but does not read its input")
            return self._pass_events()
        except (ProtocolError, BadValueError) as error:
            self._end(Fault(str(error)))
            return True

    def say_goodbye(self) -> None:
        """End the client's input, and throw away what it writes from now on."""
        self._stop_polling()
        self._channel.end_output()
        if (fd := self._channel.read_fd) is not None:
            self._poller.on_readable(fd, self._discard)

    def close(self) -> None:
        self._stop_polling()
        self._channel.close()

    def _discard(self) -> None:
        if self._channel.read() is None:
            self._poller.forget(self._channel.read_fd)

    def _pass_events(self) -> bool:
        events = self.session.take_events()
        for event in events:
            if type(event) is Greeted:
                self._on_greeted(event)
            else:
                self._engine.received(self._executor, event, self._poller.now)
        return bool(events)

    def _write(self, data: bytes = b"") -> None:
        if self._wiretap and data:
            self._wiretap("host", data, self.session)
        blocked, fd = not self._channel.write(data), self._channel.write_fd
        if blocked != self._writing and fd is not None:
            self._writing = blocked
            if blocked:
                self._poller.on_writable(fd, self._write)
            else:
                self._poller.forget(fd)

    def _set_reading(self, reading: bool) -> None:
        self._reading = reading
        if reading and self._channel.read_fd is not None:
            self._poller.on_readable(self._channel.read_fd, self.read)
        else:
            self._poller.forget(self._channel.read_fd)

    def _stop_polling(self) -> None:
        self._open = False
        self._poller.forget(self._channel.read_fd)
        if self._writing:  # otherwise the descriptor may be closed, and its number another's
            self._poller.forget(self._channel.write_fd)
        self._writing = False

    def _end(self, fault: Fault | None) -> None:
        self._stop_polling()
        self._on_end(fault)
