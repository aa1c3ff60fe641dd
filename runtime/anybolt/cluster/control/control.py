"""Watching and steering a running topology, wherever it runs."""

import os
import socket
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from typing import Any, Self

from msgspec import convert

from anybolt.cluster.control import suspension
from anybolt.cluster.control.home import dial
from anybolt.cluster.control.journal import LogLine, LogTail
from anybolt.cluster.control.overview import Overview
from anybolt.cluster.control.result import Result
from anybolt.cluster.errors import ControlError, NotRunningError
from anybolt.cluster.wire import decode_reply, encode, receive_frame, send_frame
from anybolt.state.letter_views import LetterPage, LetterSummary, LetterView, Redriven, every_letter
from anybolt.topology.model import Topology

_FOLLOW_SECS = 0.2
_CHECK_SECS = 1.0  # between looks at a supervisor that has not answered


class Control:
    """Each method raises NotRunningError once the topology has ended. Threads may share it."""

    def __init__(
        self,
        name: str,
        call: Callable[[bytes], bytes],
        close: Callable[[], None] = lambda: None,
        resume: Callable[[], None] = lambda: None,
    ) -> None:
        self.name = name
        self._call = call
        self._close = close
        self._resume = resume

    def overview(self) -> Overview:
        return convert(self._ask("overview"), Overview)

    def inspect(self, verb: str, arguments: Any = None) -> list[Any]:
        """The answer to `Worker.inspect` of each worker that is up, in the workers' order."""
        return list(self._ask("inspect", verb=verb, arguments=arguments))

    def logs(self, last: int | None = None, after: int = 0) -> list[LogLine]:
        """Recent lines: those whose number is past `after`, and at most the `last` of them."""
        return convert(self._ask("logs", last=last, after=after), list[LogLine])

    def follow(self) -> Iterator[LogTail]:
        """The recent lines, then new ones to the end. This takes a `connect` of its own."""
        seen = 0
        while True:
            yield (tail := convert(self._ask("follow", after=seen), LogTail))
            if tail.result:
                return
            seen = tail.lines[-1].number if tail.lines else seen
            time.sleep(_FOLLOW_SECS)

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

    def reload(
        self,
        source: Topology | str | os.PathLike[str] | None = None,
        *,
        drop_state: bool = False,
        wait: float | None = None,
        trial: bool = True,
    ) -> None:
        """Go on with new code, and with this topology or file: by default, the one it came from."""
        given = {"topology": source} if isinstance(source, Topology) else {}
        file = {"file": os.path.abspath(source)} if isinstance(source, str | os.PathLike) else {}
        self._ask("reload", **given, **file, drop_state=drop_state, wait=wait, trial=trial)

    def dead_letters(
        self, bolt: str | None = None, reason: str | None = None, last: int = 20
    ) -> LetterSummary:
        """`reason` is that of a group as it is listed, or else text that a reason contains."""
        return convert(self._ask("letters", bolt=bolt, reason=reason, last=last), LetterSummary)

    def each_dead_letter(
        self, bolt: str | None = None, reason: str | None = None
    ) -> Iterator[LetterView]:
        ask = partial(self._ask, "letter_page", bolt=bolt, reason=reason)
        return every_letter(lambda place: convert(ask(place=place), LetterPage))

    def dead_letter_path(self) -> str:
        """On the supervisor's machine."""
        return str(self._ask("letter_path"))

    def redrive(self, bolt: str | None = None, reason: str | None = None) -> Redriven:
        """Send dead letters again. Return once they have left the file."""
        return convert(self._ask("redrive", bolt=bolt, reason=reason), Redriven)

    def drop_dead_letters(self, bolt: str | None = None, reason: str | None = None) -> int:
        """Discard them, and return their number. With no selector, that is all of them."""
        return int(self._ask("drop_letters", bolt=bolt, reason=reason))

    def kill(self, wait: float | None = None) -> Result:
        """Stop the spouts, drain for at most `wait` or one message time-out, and clean up."""
        self._resume()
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


def connect_here(name: str, patience_secs: float) -> Control:
    connection = _Connection(name, patience_secs)
    return Control(name, connection.call, connection.close, lambda: suspension.resume(name))


class _Connection:
    def __init__(self, name: str, patience_secs: float) -> None:
        self._name = name
        self._patience_secs = patience_secs
        self._turn = threading.Lock()
        # A suspended run is not dialled: its backlog would fill, and then dialling would block.
        self._must_dial = suspension.is_suspended(name)
        self._connection = socket.socket(socket.AF_UNIX) if self._must_dial else self._dial()

    def call(self, request: bytes) -> bytes:
        with self._turn:
            suspension.require_awake(self._name)  # or the request would take effect long after
            if self._must_dial:
                self._connection.close()
                self._connection = self._dial()
            self._must_dial = True  # if interrupted, as by Ctrl-C, this reply is still to come
            try:
                with suppress(ConnectionError):  # it may have left a farewell
                    send_frame(self._connection, request)
                self._await_reply()
                reply = receive_frame(self._connection)
            except OSError:
                self._must_dial = False
                raise NotRunningError(f"the topology {self._name!r} has ended") from None
            self._must_dial = False
            return reply

    def close(self) -> None:
        with suppress(OSError):  # this wakes a thread that is waiting for a reply
            self._connection.shutdown(socket.SHUT_RDWR)
        self._connection.close()

    def _await_reply(self) -> None:
        deadline = time.monotonic() + self._patience_secs
        self._connection.settimeout(_CHECK_SECS)
        while time.monotonic() < deadline:
            with suppress(TimeoutError):
                self._connection.recv(1, socket.MSG_PEEK)
                self._connection.settimeout(None)
                return
            suspension.require_awake(self._name)
        raise TimeoutError

    def _dial(self) -> socket.socket:
        try:
            return dial(self._name)
        except (FileNotFoundError, NotADirectoryError, ConnectionRefusedError):
            raise NotRunningError(f"no topology named {self._name!r} is running") from None
        except OSError as error:
            raise ControlError(f"cannot reach the topology {self._name!r}: {error}") from None
