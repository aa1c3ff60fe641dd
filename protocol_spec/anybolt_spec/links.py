"""A client's process, and the bytes to and from it. Nothing here blocks for long."""

import fcntl
import json
import os
import select
import subprocess
import termios
import time
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from io import FileIO
from pathlib import Path
from typing import Literal

import zmq

from anybolt_bridge.guardian import Guardian, end_group
from anybolt_spec.errors import CannotRun, Violation
from anybolt_spec.text import raw
from anybolt_spec.transcript import Transcript

Endpoint = Literal["ipc", "curve", "plain-tcp"]

_POLL_MS = 20
_READ_BYTES = 1 << 18
_STDERR_LINES_PER_READ = 30


class Link(ABC):
    """`cleanup` closes all that the link opens, and ends the client's process group."""

    def __init__(self, transcript: Transcript, cleanup: ExitStack) -> None:
        self._transcript = transcript
        self._cleanup = cleanup
        self._stderr, self._client_stderr = self._pipe()
        self._client_stdout = self._client_stderr
        self._client_stdin: FileIO | int = subprocess.DEVNULL
        self._outbox: deque[bytes] = deque()
        self.environment: dict[str, str] = {}
        self.is_closed = False

    def launch(
        self, command: Sequence[str], environment: Mapping[str, str], cwd: str | None, by: Guardian
    ) -> None:
        try:
            self.process = subprocess.Popen(
                command,
                stdin=self._client_stdin,
                stdout=self._client_stdout,
                stderr=self._client_stderr,
                env={**environment, **self.environment},
                cwd=cwd,
                start_new_session=True,
            )
        except OSError as error:
            raise CannotRun(f"cannot start {command[0]}: {error.strerror}") from None
        by.watch(self.process.pid)
        self._cleanup.callback(by.release, self.process.pid)
        self._cleanup.callback(end_group, self.process, grace=0)
        self._client_stdout.close()
        self._client_stderr.close()

    def send(self, pieces: Sequence[bytes]) -> None:
        """Queue pieces, each of which the client gets from a read of its own."""
        self._outbox.extend(piece for piece in pieces if piece)

    @abstractmethod
    def exchange(self) -> bytes:
        """Write what can be written, and return what comes within a moment."""

    def end_input(self) -> None:
        """End the stream after all that is queued."""
        self._outbox.append(b"")

    def _pipe(self) -> tuple[FileIO, FileIO]:
        read, write = os.pipe()
        closed_at_end = self._cleanup.enter_context
        return closed_at_end(FileIO(read, "r")), closed_at_end(FileIO(write, "w"))

    def read_stderr(self) -> None:
        if not self._stderr.closed and _ready(0, [self._stderr]):
            if not (data := self._stderr.read(_READ_BYTES)):
                self._stderr.close()
            for line in data.splitlines()[-_STDERR_LINES_PER_READ:]:
                self._transcript.add("stderr", raw(line))


def _ready(
    milliseconds: int, readers: Sequence[FileIO], writers: Sequence[FileIO] = ()
) -> list[FileIO]:
    poller = select.poll()
    for ends, event in [(readers, select.POLLIN), (writers, select.POLLOUT)]:
        for end in ends:
            poller.register(end, event)
    ready = dict(poller.poll(milliseconds))
    return [end for end in (*readers, *writers) if end.fileno() in ready]


class StdioLink(Link):
    def __init__(self, transcript: Transcript, cleanup: ExitStack) -> None:
        super().__init__(transcript, cleanup)
        # The kit keeps the client's end of its input open too, to see how much is unread.
        self._client_stdin, self._stdin = self._pipe()
        self._stdout, self._client_stdout = self._pipe()
        os.set_blocking(self._stdin.fileno(), False)
        self.environment["ANYBOLT_STDIO"] = "1"
        self._writing = memoryview(b"")

    def exchange(self) -> bytes:
        has_exited = self.process.poll() is not None
        if not self._writing and self._outbox and not self._stdin.closed and self._all_was_read():
            self._writing = memoryview(self._outbox.popleft())
            if not self._writing:
                self._stdin.close()
        readers = [] if self.is_closed else [self._stdout]
        readers += [] if self._stderr.closed else [self._stderr]
        writers = [self._stdin] if self._writing else []
        ready = _ready(1 if self._outbox or self.is_closed else _POLL_MS, readers, writers)
        if self._writing and self._stdin in ready:
            self._writing = self._writing[os.write(self._stdin.fileno(), self._writing) :]
        self.read_stderr()
        data = self._stdout.read(_READ_BYTES) if self._stdout in ready else b""
        # A child of the client may hold the pipe open after the client has gone.
        self.is_closed |= not data and (has_exited or self._stdout in ready)
        return data

    def _all_was_read(self) -> bool:
        return not any(fcntl.ioctl(self._client_stdin, termios.FIONREAD, bytes(4)))


class ZmqLink(Link):
    _DRAIN_MS = 200

    def __init__(
        self, transcript: Transcript, cleanup: ExitStack, folder: Path, kind: Endpoint
    ) -> None:
        super().__init__(transcript, cleanup)
        context: zmq.Context[zmq.Socket[bytes]] = zmq.Context()
        cleanup.callback(context.destroy, linger=0)
        self._socket = context.socket(zmq.ROUTER)
        self._socket.linger = self._socket.sndhwm = 0  # connections keep what is set before `bind`
        self._socket.rcvhwm = 4  # so that a client feels back-pressure soon
        self._socket.maxmsgsize = 1 << 28
        if kind == "curve":
            self._require_curve(folder / "keys.json")
        self._socket.bind(f"ipc://{folder}/s" if kind == "ipc" else "tcp://127.0.0.1:*")
        self.environment["ANYBOLT_ENDPOINT"] = self._socket.getsockopt_string(zmq.LAST_ENDPOINT)
        self.peer: bytes | None = None

    def _require_curve(self, key_file: Path) -> None:
        server, self._socket.curve_secretkey = zmq.curve_keypair()
        self._socket.curve_server = True
        public, secret = zmq.curve_keypair()
        keys = {"public": public.decode(), "secret": secret.decode(), "server": server.decode()}
        key_file.touch(0o600)
        key_file.write_text(json.dumps(keys))
        self.environment["ANYBOLT_KEY_FILE"] = str(key_file)

    def disconnect(self) -> None:
        self._socket.close(linger=0)
        self.is_closed = True

    def stall(self, seconds: float) -> None:
        """Send what is queued, and then read nothing for a while."""
        self._flush()
        time.sleep(seconds)

    def _flush(self) -> None:
        while self._outbox and self.peer:
            self._socket.send_multipart([self.peer, self._outbox.popleft()])

    def exchange(self) -> bytes:
        self.read_stderr()
        if self._socket.closed:
            time.sleep(_POLL_MS / 1000)
            return b""
        self._flush()
        has_exited = self.process.poll() is not None
        # What a client sent just before it exited may still be on its way through ZeroMQ.
        if not self._socket.poll(self._DRAIN_MS if has_exited else _POLL_MS):
            self.is_closed |= has_exited
            return b""
        peer, *parts = self._socket.recv_multipart()
        if self.peer not in (None, peer):
            raise Violation("Z3", "one connection", f"a second, with {raw(parts[0])}")
        if (self.peer is None) != (parts == [b"hello"]):
            raise Violation("Z1", "`hello` first, and only once", " + ".join(map(raw, parts)))
        if len(parts) > 1:
            raise Violation("F1", "single-part messages", f"one of {len(parts)} parts")
        if self.peer is None:
            self.peer = peer
            self._transcript.add("client", "hello")
            return b""
        self.is_closed |= not parts[0]
        return parts[0]
