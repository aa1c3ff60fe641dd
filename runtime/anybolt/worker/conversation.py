"""Moves bytes between one client's channel and the engine.

The engine takes about as long over one tuple as over a hundred. So the messages of a client that
writes them one by one are left to gather, for as long as its backlog hides the delay. They gather
in its pipe, or here if it waits for task ids and so has to be read.
"""

import math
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
_SHORTEST_GATHERING_SECS, _LONGEST_GATHERING_SECS = 0.001, 0.02
_PAUSE_SECS = 0.002
_SHORT_MESSAGE_BYTES = 512
_GATHERED_BYTES = 48 << 10  # less than any pipe holds
_LONGEST_BACKLOG = 512 << 20  # above what escaping makes of the longest message

# Who wrote, and what. The session has not been fed the client's bytes yet.
Wiretap = Callable[[Literal["host", "client"], bytes, Session], None]


def _breach(error: ProtocolError) -> Fault:
    return Fault(f"broke the protocol: {error}", (error.rule,) if error.rule else ())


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
        self._open, self._has_ended = True, False
        self._reading = self._writing = False
        self._asks = False  # it has asked for task ids
        self._read_at = self._unread_until = 0.0
        self.due_at = math.inf  # when `send` must next be called
        self._write(self.session.take_output())
        self._set_reading(True)

    def read(self) -> bool:
        """Return whether anything came."""
        data = self._channel.read() if self._open else b""
        if data is None:
            self._pass_gathered()
            self._end(None)
        elif data:
            self._executor.process.heard(self._poller.now)
            if self._wiretap:
                self._wiretap("client", data, self.session)
            try:
                try:
                    self.session.feed(data)
                except ProtocolError:
                    self._pass_events()
                    raise
                self._take_in(len(data))
            except ProtocolError as error:
                self._end(_breach(error))
        return bool(data)

    def read_remains(self) -> None:
        """The process has exited, but what it wrote last still counts."""
        for _ in range(_LAST_READS):
            if not self.read():
                break
        if self._open:
            self._pass_gathered()

    def send(self) -> bool:
        """Send the executor's outbox. Return whether the engine has more to do because of it."""
        process, now = self._executor.process, self._poller.now
        if now >= self.due_at:
            self._pass_gathered()
            return True
        if (process.paused or now < self._unread_until) == self._reading:
            self._set_reading(not self._reading)
        if not process.outbox:
            return False
        if not self._write_outbox():
            return True
        if has_events := self.session.has_events:
            self._pass_gathered()
        return has_events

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

    def _take_in(self, size: int) -> None:
        executor, session, now = self._executor, self.session, self._poller.now
        if questions := session.take_questions():
            self._asks = True
            for question in questions:
                self._engine.received(executor, question, now)
            if not self._write_outbox():
                return
        is_mid_call = not session.has_events
        if self._asks and is_mid_call:  # go on for as long as it keeps talking
            if self.due_at == math.inf:
                self._read_at = now
            self.due_at = min(now + _PAUSE_SECS, self._read_at + _LONGEST_GATHERING_SECS)
            self._poller.keep_waiting(self.due_at)
            return
        if self._pass_events() and is_mid_call:
            until_full = (now - self._read_at) * _GATHERED_BYTES / size
            secs = min(executor.work_ahead_secs / 2, until_full, _LONGEST_GATHERING_SECS)
            if secs >= _SHORTEST_GATHERING_SECS:
                self.due_at = self._unread_until = now + secs
        self._read_at = now

    def _write_outbox(self) -> bool:
        """Return whether the conversation goes on."""
        process = self._executor.process
        try:
            for command in process.take_outbox():
                self.session.send(command)
            self._write(self.session.take_output())
            if self._channel.backlog > _LONGEST_BACKLOG and process.phase is Phase.RUNNING:
                raise ProtocolError("goes on writing, but does not read its input")
        except (ProtocolError, BadValueError) as error:
            self._end(Fault(str(error)))
            return False
        return True

    def _pass_gathered(self) -> None:
        try:
            self._pass_events()
        except ProtocolError as error:
            self._end(_breach(error))

    def _pass_events(self) -> bool:
        self.due_at, self._unread_until = math.inf, 0.0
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
        if 0 < len(data) < _SHORT_MESSAGE_BYTES and self._channel.read_fd is not None:
            self._poller.expect_input()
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
        self._open, self.due_at = False, math.inf
        self._poller.forget(self._channel.read_fd)
        if self._writing:  # otherwise the descriptor may be closed, and its number another's
            self._poller.forget(self._channel.write_fd)
        self._writing = False

    def _end(self, fault: Fault | None) -> None:
        if not self._has_ended:
            self._has_ended = True
            self._stop_polling()
            self._on_end(fault)
