"""Running a function on the worker's loop, from another thread or a signal handler."""

import contextlib
import socket
from collections import deque
from collections.abc import Callable

from anybolt.worker.poller import Poller


class Mailbox:
    def __init__(self, poller: Poller) -> None:
        self._calls: deque[Callable[[], object]] = deque()
        self._bell, self._ringer = socket.socketpair()
        self._ringer.setblocking(False)
        poller.on_readable(self._bell.fileno(), self._answer)

    def post(self, call: Callable[[], object]) -> None:
        self._calls.append(call)
        with contextlib.suppress(OSError):  # it has been rung already, or the run is over
            self._ringer.send(b"!")

    def close(self) -> None:
        self._bell.close()
        self._ringer.close()

    def _answer(self) -> None:
        self._bell.recv(4096)
        while self._calls:
            self._calls.popleft()()
