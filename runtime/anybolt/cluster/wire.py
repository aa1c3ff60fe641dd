"""Requests and replies, as the control socket and a supervisor's workers exchange them.

A frame is a length and then msgpack. A request is [verb, arguments] and a reply [error, value].
"""

import socket
import struct
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

import msgpack
import msgspec

from anybolt.cluster.errors import ControlError, NotRunningError, RefusedError
from anybolt.worker.poller import Poller
from anybolt_bridge.values import decode_extension, encode_extension

Reply = Callable[[Any], None]  # takes the value, or a ControlError

_LENGTH = struct.Struct(">I")
_READ_BYTES = 1 << 16
_ERRORS = {kind.__name__: kind for kind in (ControlError, NotRunningError, RefusedError)}


class WithFarewell(NamedTuple):
    """A reply, and how to make the client's next one if the run has ended by then."""

    value: object
    farewell: Callable[[], object]


def _plain(value: object) -> object:
    if isinstance(value, msgspec.Struct):
        return dict(zip(value.__struct_encode_fields__, msgspec.structs.astuple(value)))
    return encode_extension(value)


def encode(value: object) -> bytes:
    """Unlike a tuple's msgpack, this carries lone surrogates, as classic clients can send them."""
    packed: bytes = msgpack.packb(value, default=_plain, unicode_errors="surrogatepass")
    return packed


def decode(data: bytes) -> Any:
    return msgpack.unpackb(
        data, ext_hook=decode_extension, strict_map_key=False, unicode_errors="surrogatepass"
    )


def encode_reply(value: object) -> bytes:
    if isinstance(value, ControlError):
        return encode([type(value).__name__, str(value)])
    return encode([None, value.value if isinstance(value, WithFarewell) else value])


def decode_reply(data: bytes) -> Any:
    error, value = decode(data)
    return _ERRORS[error](value) if error else value


def exchange(connection: socket.socket, request: bytes) -> bytes:
    """Block until the reply comes. Raises OSError if the other end goes."""
    send_frame(connection, request)
    return receive_frame(connection)


def send_frame(connection: socket.socket, frame: bytes) -> None:
    connection.sendall(_LENGTH.pack(len(frame)) + frame)


def receive_frame(connection: socket.socket) -> bytes:
    return _receive(connection, *_LENGTH.unpack(_receive(connection, _LENGTH.size)))


def _receive(connection: socket.socket, size: int) -> bytes:
    data = bytearray()
    while len(data) < size:
        if not (more := connection.recv(min(size - len(data), _READ_BYTES))):
            raise ConnectionResetError("the other end has gone")
        data += more
    return bytes(data)


class Stream:
    """Frames over a socket, without ever blocking the loop."""

    def __init__(
        self,
        connection: socket.socket,
        poller: Poller,
        on_frame: Callable[[bytes], None],
        on_end: Callable[[], None],
        most_bytes: int = 1 << 32,
    ) -> None:
        connection.setblocking(False)
        self._connection = connection
        self._poller = poller
        self._on_frame = on_frame
        self._on_end = on_end
        self._most_bytes = most_bytes
        self._unread, self._unsent = bytearray(), bytearray()
        self._writer: socket.socket | None = None  # the poller takes one callback for a descriptor
        self._polled = True
        poller.on_readable(connection.fileno(), self._read)

    @property
    def is_flushed(self) -> bool:
        return not self._unsent

    def send(self, frame: bytes) -> None:
        self._unsent += _LENGTH.pack(len(frame)) + frame
        self._write()

    def flush(self, timeout: float | None = None) -> None:
        """Block until all is sent, or the other end has gone."""
        with suppress(OSError):
            self._connection.settimeout(timeout)
            self._connection.sendall(self._unsent)

    def leave_poller(self) -> None:
        """It can still send what fits the socket's buffer."""
        if self._polled:
            self._polled = False
            self._stop_writing()
            self._poller.forget(self._connection.fileno())

    def close(self) -> None:
        self.leave_poller()
        self._connection.close()

    def _write(self) -> None:
        try:
            del self._unsent[: self._connection.send(self._unsent)]
        except BlockingIOError:
            pass
        except OSError:  # reading will find the end
            self._unsent.clear()
        if not self._unsent:
            self._stop_writing()
        elif self._polled and not self._writer:
            self._writer = self._connection.dup()
            self._poller.on_writable(self._writer.fileno(), self._write)

    def _stop_writing(self) -> None:
        if self._writer:
            self._poller.forget(self._writer.fileno())
            self._writer.close()
            self._writer = None

    def _read(self) -> None:
        try:
            data = self._connection.recv(_READ_BYTES)
        except BlockingIOError:
            return
        except OSError:
            data = b""
        self._unread += data
        while self._polled and len(self._unread) >= _LENGTH.size:
            end = _LENGTH.size + _LENGTH.unpack_from(self._unread)[0]
            if end > len(self._unread):
                break
            frame = bytes(self._unread[_LENGTH.size : end])
            del self._unread[:end]
            self._on_frame(frame)
        if self._polled and (not data or len(self._unread) > self._most_bytes):
            self.close()
            self._on_end()
