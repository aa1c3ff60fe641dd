"""Watching and steering a running topology, wherever it runs."""

import socket
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, Self

from msgspec import convert

from anybolt.cluster.errors import ControlError, NotRunningError, RefusedError
from anybolt.cluster.home import dial, known_names
from anybolt.cluster.journal import LogLine
from anybolt.cluster.overview import Overview
from anybolt.cluster.result import Result
from anybolt.cluster.wire import decode_reply, encode, exchange

__all__ = [
    "Control",
    "ControlError",
    "LogLine",
    "NotRunningError",
    "Overview",
    "RefusedError",
    "connect",
    "list_topologies",
]

_LISTING_SECS = 10.0  # for one that is stopped, as by Ctrl-Z


class Control:
    """Each method raises NotRunningError once the topology has ended. Threads may share it."""

    def __init__(
        self, name: str, call: Callable[[bytes], bytes], close: Callable[[], None] = lambda: None
    ) -> None:
        self.name = name
        self._call = call
        self._close = close

    def overview(self) -> Overview:
        return convert(self._ask("overview"), Overview)

    def inspect(self, verb: str, arguments: Any = None) -> list[Any]:
        """The answer to `Worker.inspect` of each worker that is up, in the workers' order."""
        return list(self._ask("inspect", verb=verb, arguments=arguments))

    def logs(self, last: int | None = None, after: int = 0) -> list[LogLine]:
        """Recent lines: those whose number is past `after`, and at most the `last` of them."""
        return convert(self._ask("logs", last=last, after=after), list[LogLine])

    def deactivate(self) -> None:
        """Stop asking the spouts for tuples. What is on its way goes on."""
        self._ask("set_active", active=False)

    def activate(self) -> None:
        self._ask("set_active", active=True)

    def rebalance(
        self,
        workers: int | None = None,
        executors: Mapping[str, int] | None = None,
        *,
        drop_state: bool = False,
        wait: float | None = None,
    ) -> dict[str, int]:
        """Drain, move and resume. Return how many executors of each component were ended."""
        counts = {"workers": workers, "executors": dict(executors or {})}
        return dict(self._ask("rebalance", **counts, drop_state=drop_state, wait=wait))

    def kill(self, wait: float | None = None) -> Result:
        """Stop the spouts, drain for at most `wait` or one message time-out, and clean up."""
        return convert(self._ask("kill", wait=wait), Result)

    def close(self) -> None:
        """Let go of the topology, which keeps running."""
        self._close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _ask(self, request: str, /, **arguments: object) -> Any:
        value = decode_reply(self._call(encode([request, arguments])))
        if isinstance(value, ControlError):
            raise value
        return value


def connect(name: str, ray: str | None = None) -> Control:
    """Reach a topology of this user's on this machine, or one on the Ray cluster at `ray`."""
    if ray:
        from anybolt.cluster.on_ray import client

        return client.connect(name, ray)
    return _connect_here(name, None)


def list_topologies(ray: str | None = None) -> list[Overview]:
    if ray:
        from anybolt.cluster.on_ray import client

        names = client.names(ray)
    else:
        names = known_names()
    found = []
    for name in names:
        with (
            suppress(NotRunningError),
            connect(name, ray) if ray else _connect_here(name, _LISTING_SECS) as control,
        ):
            found.append(control.overview())
    return found


def _connect_here(name: str, timeout: float | None) -> Control:
    line = _Line(name, timeout)
    return Control(name, line.call, line.close)


class _Line:
    def __init__(self, name: str, timeout: float | None) -> None:
        self._name = name
        self._timeout = timeout
        self._turn = threading.Lock()
        self._interrupted = False
        self._connection = self._dial()

    def call(self, request: bytes) -> bytes:
        with self._turn:
            if self._interrupted:  # as by Ctrl-C, so the last reply is still to come
                self._connection.close()
                self._connection = self._dial()
            self._interrupted = True
            try:
                reply = exchange(self._connection, request)
            except OSError:
                self._interrupted = False
                raise NotRunningError(f"the topology {self._name!r} has ended") from None
            self._interrupted = False
            return reply

    def close(self) -> None:
        with suppress(OSError):  # this wakes a thread that is waiting for a reply
            self._connection.shutdown(socket.SHUT_RDWR)
        self._connection.close()

    def _dial(self) -> socket.socket:
        try:
            connection = dial(self._name)
        except (FileNotFoundError, NotADirectoryError, ConnectionRefusedError):
            raise NotRunningError(f"no topology named {self._name!r} is running") from None
        except OSError as error:
            raise ControlError(f"cannot reach the topology {self._name!r}: {error}") from None
        connection.settimeout(self._timeout)
        return connection
