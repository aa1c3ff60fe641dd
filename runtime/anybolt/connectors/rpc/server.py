"""Storm's `/drpc/FUNCTION`, on a TCP or a Unix socket, with a thread for each connection."""

import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler
from typing import Any
from urllib.parse import unquote, unquote_to_bytes

import msgspec

from anybolt.connectors.listening import Guard
from anybolt.connectors.rpc.bodies import JSON, MSGPACK, decode_args, encode_answer, read_body
from anybolt.connectors.rpc.errors import (
    BadCallError,
    CallError,
    ForbiddenError,
    OverloadedError,
    TooLargeError,
    UnauthorizedError,
    UnknownFunctionError,
)
from anybolt_bridge.errors import BadValueError

_IDLE_SECS = 60
_LINGER_SECS = 2.0
_NO_DESCRIPTORS_SECS = 0.1


@dataclass(frozen=True)
class Rules:
    max_request_bytes: int
    max_connections: int
    guard: Guard = field(default_factory=Guard)


class Server:
    """`call` takes a function and its arguments, and waits for the answer."""

    def __init__(
        self, listener: socket.socket, rules: Rules, call: Callable[[str, Any], Any]
    ) -> None:
        self._listener = listener
        self._free_slots = threading.Semaphore(rules.max_connections)
        self.rules = rules
        self.call = call
        self.replying = _ThreadCount()

    def start(self) -> None:
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self) -> None:
        while self._listener.fileno() >= 0:
            try:
                connection, _ = self._listener.accept()
            except OSError:
                time.sleep(_NO_DESCRIPTORS_SECS)
                continue
            if self._free_slots.acquire(blocking=False):
                threading.Thread(target=self._serve, args=[connection], daemon=True).start()
                continue
            with connection, suppress(OSError):
                connection.setblocking(False)
                text = f"{self.rules.max_connections:,} connections are open already"
                connection.send(_refusal(OverloadedError(text), closing=True))

    def _serve(self, connection: socket.socket) -> None:
        try:
            with connection, suppress(OSError):
                if connection.family != socket.AF_UNIX:
                    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                _Handler(connection, self)
                _linger(connection)
        finally:
            self._free_slots.release()


class _ThreadCount:
    """How many threads are in a `with` block."""

    def __init__(self) -> None:
        self._count = 0
        self._changed = threading.Condition()

    def __enter__(self) -> None:
        with self._changed:
            self._count += 1

    def __exit__(self, *_: object) -> None:
        with self._changed:
            self._count -= 1
            self._changed.notify_all()

    def wait_for_none(self, timeout: float) -> None:
        with self._changed:
            self._changed.wait_for(lambda: not self._count, timeout)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    timeout = _IDLE_SECS

    def __init__(self, connection: socket.socket, server: Server) -> None:
        self._server = server
        super().__init__(connection, ("", 0), server)  # type: ignore[arg-type]  # it is never used

    def do_POST(self) -> None:
        try:
            self._admit()
            body = read_body(self.headers, self.rfile, self._server.rules.max_request_bytes)
            function, args = self._parse(body)
        except CallError as error:
            self._refuse(error)
            return
        with self._server.replying:
            self.wfile.write(self._outcome(function, args))

    do_GET = do_POST

    def send_error(self, code: int, message: str | None = None, explain: str | None = None) -> None:
        error = TooLargeError if code in (414, 431) else BadCallError
        self._refuse(error(message or self.responses[code][0]))

    def log_message(self, format: str, *args: Any) -> None:
        pass

    def _refuse(self, error: CallError) -> None:
        self.close_connection = True  # the body may be unread
        self.wfile.write(_refusal(error, closing=True))

    def _admit(self) -> None:
        if refusal := self._server.rules.guard.refusal(self.headers):
            status, text = refusal
            raise (UnauthorizedError if status == UnauthorizedError.status else ForbiddenError)(
                text
            )

    def _parse(self, body: bytes) -> tuple[str, Any]:
        path = self.path.partition("?")[0]
        if not path.startswith("/drpc/"):
            raise UnknownFunctionError("calls go to /drpc/FUNCTION")
        function, _, in_path = path.removeprefix("/drpc/").partition("/")
        if in_path if self.command == "POST" else body:
            raise BadCallError("a POST has its arguments in the body, and a GET in the path")
        if self.command == "POST":
            return unquote(function), decode_args(body, self.headers.get_content_type())
        if "?" in self.path:
            raise BadCallError("a query is not passed on; write a ? in the arguments as %3F")
        written = unquote_to_bytes(in_path.encode("latin-1"))
        if len(written) > (limit := self._server.rules.max_request_bytes):
            raise TooLargeError.over(limit)
        return unquote(function), decode_args(written, "text/plain")

    def _outcome(self, function: str, args: Any) -> bytes:
        try:
            answer = self._server.call(function, args)
            content = encode_answer(answer, MSGPACK in self.headers.get("Accept", ""))
        except BadValueError as error:
            return _refusal(CallError(f"{error}; ask with `Accept: {MSGPACK}`"), False)
        except CallError as error:
            return _refusal(error, self.close_connection)
        return _response(200, *content, self.close_connection)


def _refusal(error: CallError, closing: bool) -> bytes:
    body = msgspec.json.encode({"error": error.kind(), "errorMessage": str(error)})
    return _response(error.status, JSON, body, closing)


def _response(status: int, content_type: str, body: bytes, closing: bool) -> bytes:
    """The head and the body together, so that it leaves in one write."""
    head = [
        f"HTTP/1.1 {status} {_Handler.responses[status][0]}",
        f"Content-Type: {content_type}",
        f"Content-Length: {len(body)}",
        "Cache-Control: no-store",
        "X-Content-Type-Options: nosniff",
        f"Connection: {'close' if closing else 'keep-alive'}",
        *(["WWW-Authenticate: Bearer"] if status == UnauthorizedError.status else []),
    ]
    return "\r\n".join([*head, "", ""]).encode() + body


def _linger(connection: socket.socket) -> None:
    """Closing with input unread resets the connection, which can lose the reply."""
    connection.shutdown(socket.SHUT_WR)
    connection.settimeout(_LINGER_SECS)
    deadline = time.monotonic() + _LINGER_SECS
    while connection.recv(1 << 16) and time.monotonic() < deadline:
        pass
