"""The stream of bytes over a ZeroMQ DEALER socket."""

import json
import os
import select
import sys
import threading
import time
from contextlib import suppress

import zmq

from anybolt_bridge.sockets import is_readable, next_event
from anybolt_client.errors import abort_run

_MESSAGE_BYTES = 1 << 20
_QUEUED_MESSAGES = 64
_RETRY_SECS = 0.1
_LINGER_MS = 2000
_REFUSED = (
    zmq.Event.HANDSHAKE_FAILED_AUTH
    | zmq.Event.HANDSHAKE_FAILED_PROTOCOL
    | zmq.Event.HANDSHAKE_FAILED_NO_DETAIL
)
_LOST = zmq.Event.CLOSED | zmq.Event.DISCONNECTED


def _curve_options(endpoint: str, key_file: str | None) -> dict[int, bytes]:
    if not key_file:
        if endpoint.startswith("tcp://"):
            abort_run(f"{endpoint} needs CURVE: set ANYBOLT_KEY_FILE (see `anybolt keygen`)")
        return {}
    try:
        with open(key_file, "rb") as file:
            keys = json.load(file)
        return {
            zmq.CURVE_PUBLICKEY: keys["public"].encode(),
            zmq.CURVE_SECRETKEY: keys["secret"].encode(),
            zmq.CURVE_SERVERKEY: keys["server"].encode(),
        }
    except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
        why = error.strerror if isinstance(error, OSError) else "it is not a client's key file"
        abort_run(f"cannot read the keys `public`, `secret` and `server` from {key_file}: {why}")


class ZeroMq:
    """A socket serves one thread at a time, so a reader waits on its descriptor, not in it."""

    def __init__(self, endpoint: str, key_file: str | None, read_bytes: int) -> None:
        self._read_bytes = read_bytes
        self._context = zmq.Context()
        self._lock = threading.Lock()
        self._ended = False
        self._reader_waits = False
        options = _curve_options(endpoint, key_file)
        if not self._connect(endpoint, options):
            print(f"waiting for a host at {endpoint}", file=sys.stderr)
            while not self._connect(endpoint, options):
                time.sleep(_RETRY_SECS)
        self._woken, self._wake = os.pipe()
        self._descriptors = [self._socket.FD, self._monitor.FD, self._woken]
        self.write(b"hello")

    def _connect(self, endpoint: str, options: dict[int, bytes]) -> bool:
        socket = self._socket = self._context.socket(zmq.DEALER)
        socket.reconnect_ivl = -1  # A new connection would start in the middle of the stream.
        socket.linger = 0
        socket.sndhwm = _QUEUED_MESSAGES
        socket.sndtimeo = int(_RETRY_SECS * 1000)
        socket.tcp_keepalive = 1
        socket.tcp_keepalive_idle = socket.tcp_keepalive_intvl = 10
        socket.ipv6 = "[" in endpoint
        self._monitor = socket.get_monitor_socket(zmq.Event.HANDSHAKE_SUCCEEDED | _REFUSED | _LOST)
        try:
            for option, key in options.items():
                socket.set(option, key)
            socket.connect(endpoint)
        except zmq.ZMQError as error:
            abort_run(f"cannot connect to {endpoint}: {error}; check the endpoint and the keys")
        event, _ = next_event(self._monitor)
        if event == zmq.Event.HANDSHAKE_SUCCEEDED:
            return True
        socket.disable_monitor()
        self._monitor.close()
        socket.close()
        if event & _REFUSED:
            abort_run(f"the host at {endpoint} refused the connection; check ANYBOLT_KEY_FILE")
        return False

    def read(self, timeout: float | None = None) -> bytes | None:
        while True:
            with self._lock:
                # Checked before reading, so that no message from before the loss is missed.
                lost = is_readable(self._monitor)
                parts, size = [], 0
                while not self._ended and size < self._read_bytes and is_readable(self._socket):
                    parts.append(part := self._socket.recv())
                    self._ended, size = not part, size + len(part)
                if parts or self._ended or lost:
                    self._reader_waits = False
                    return b"".join(parts)
                self._reader_waits = True
            ready = select.select(self._descriptors, [], [], timeout)[0]
            if not ready:
                return None
            if self._woken in ready:
                os.read(self._woken, 4096)

    def write(self, data: bytes) -> None:
        with self._lock:
            at = 0
            while at < len(data):
                try:
                    self._socket.send(data[at : at + _MESSAGE_BYTES])
                    at += _MESSAGE_BYTES
                except zmq.Again:
                    if is_readable(self._monitor):
                        break
            # Using a socket swallows the signal on its descriptor that the reader waits for.
            if self._reader_waits:
                self._reader_waits = False
                os.write(self._wake, b"!")

    def host_has_hung_up(self) -> bool:
        """As far as has been read: a signal handler cannot use the socket."""
        return self._ended

    def close(self) -> None:
        with self._lock:
            with suppress(zmq.Again):
                self._socket.send(b"")
            self._socket.disable_monitor()
            self._monitor.close()
            self._socket.close(linger=_LINGER_MS)
            self._context.term()
