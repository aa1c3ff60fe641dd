"""Clients that connect over ZeroMQ, each as a stream of bytes."""

import contextlib
import socket
from collections import deque
from pathlib import Path

import zmq

from anybolt_bridge.curve import Doorman, HostKeys
from anybolt_bridge.sockets import Socket, is_readable, next_event

_HELLO = b"hello"
_MESSAGES_PER_TURN = 256
_BYTES_PER_TURN = 1 << 20
# A client answers message by message, so small pieces let it and the host work in parallel.
_PIECE_BYTES = 64 << 10
_QUEUED_MESSAGES = 64  # from each peer
_MARK_BYTES = 16 << 20
_LINGER_MS = 200


class ZmqChannel:
    read_fd = write_fd = None  # the hub is polled in their place

    def __init__(self, hub: "Hub", identity: bytes, connection: int) -> None:
        self._hub = hub
        self.identity = identity
        self.connection = connection
        self.received: list[bytes] = []
        self.disconnected = False  # though what it sent last may still be queued
        self.ended = False
        # ZeroMQ does not report a queue's length, so one message in every `_MARK_BYTES` is tracked.
        self._marks: deque[zmq.MessageTracker] = deque()
        self._unmarked_bytes = 0

    @property
    def backlog(self) -> int:
        while self._marks and self._marks[0].done:
            self._marks.popleft()
        return _MARK_BYTES * len(self._marks)

    def read(self) -> bytes | None:
        data, self.received = b"".join(self.received), []
        return None if self.ended and not data else data

    def write(self, data: bytes) -> bool:
        for at in range(0, len(data), _PIECE_BYTES):
            piece = data[at : at + _PIECE_BYTES]
            self._unmarked_bytes += len(piece)
            message = piece if self._unmarked_bytes < _MARK_BYTES else self._marked(piece)
            if not self._hub.send(self.identity, message):
                self.disconnected = True
        return True

    def end_output(self) -> None:
        self._hub.send(self.identity, b"")

    def close(self) -> None:
        self.end_output()
        self._hub.forget(self)

    def _marked(self, piece: bytes) -> zmq.Frame:
        self._unmarked_bytes -= _MARK_BYTES
        frame = zmq.Frame(piece, track=True, copy=False)
        self._marks.append(zmq.MessageTracker(frame))
        return frame


class Hub:
    """One endpoint. Clients that have said hello wait in `arrivals`.

    ZeroMQ's descriptors signal only changes, and any call can swallow that signal. So poll `fds`,
    but also call `pump` on every turn, and don't sleep while `has_input`.
    """

    def __init__(self, endpoint: str, keys: HostKeys | None, max_frame_bytes: int) -> None:
        if endpoint.startswith("tcp://") and keys is None:
            raise OSError(f"{endpoint} needs CURVE keys")
        self._path: Path | None = None
        self._context: zmq.Context[Socket] = zmq.Context()
        self._doorman = Doorman(self._context, keys.clients) if keys else None
        self._router = router = self._context.socket(zmq.ROUTER)
        self._monitor = router.get_monitor_socket(zmq.EVENT_DISCONNECTED)
        self._channels: dict[bytes, ZmqChannel] = {}
        self._dismissed: dict[int, bytes] = {}  # by descriptor, so it cannot grow without end
        self.arrivals: list[ZmqChannel] = []
        self.refused: list[str] = []
        try:
            self._configure(keys, max_frame_bytes)
            self._bind(endpoint)
        except (zmq.ZMQError, OSError, ValueError) as error:
            self._context.destroy(linger=0)
            raise OSError(f"cannot listen on {endpoint}: {error}") from error
        self._sockets = [self._monitor, *([self._doorman.socket] if self._doorman else [])]
        self.fds = [int(each.get(zmq.FD)) for each in (router, *self._sockets)]

    def _configure(self, keys: HostKeys | None, max_frame_bytes: int) -> None:
        router = self._router
        # Connections keep the value from before `bind`. With none, one that drops while the hub
        # closes can hold that up for ever.
        router.linger = _LINGER_MS
        router.router_mandatory = True  # a lost peer is an error, not a silent drop
        router.sndhwm = 0  # it would count messages, where `backlog` counts bytes
        router.rcvhwm = _QUEUED_MESSAGES  # senders block at this high-water mark
        router.maxmsgsize = 4 * max_frame_bytes + (16 << 20)  # a message may hold several frames
        # ZeroMQ's own heartbeats would queue behind tuples while a client is not being read from.
        router.tcp_keepalive, router.tcp_keepalive_idle = 1, 5
        router.tcp_keepalive_intvl, router.tcp_keepalive_cnt = 3, 5
        router.set(zmq.TCP_MAXRT, 20_000)
        if keys:
            router.curve_server = True
            router.curve_secretkey = keys.secret.encode()

    def _bind(self, endpoint: str) -> None:
        if endpoint.startswith("ipc://"):
            path = Path(endpoint.removeprefix("ipc://"))
            self._router.set(zmq.USE_FD, _listen_privately(path))
            self._path = path
        else:
            host, _, port = endpoint.removeprefix("tcp://").rpartition(":")
            self._router.ipv6 = host == "*" or host.startswith("[")
            if not self._router.ipv6:  # ZeroMQ looks up no names when it binds
                endpoint = f"tcp://{socket.gethostbyname(host)}:{port}"
        self._router.bind(endpoint)

    def has_input(self, reading: bool) -> bool:
        return (is_readable(self._router) and reading) or any(map(is_readable, self._sockets))

    def pump(self, reading: bool) -> None:
        if self._doorman:
            self.refused += self._doorman.answer()
        size = 0
        for _ in range(_MESSAGES_PER_TURN):
            if not is_readable(self._router) or not reading or size > _BYTES_PER_TURN:
                break
            size += self._receive()
        self._notice_departures()
        self._end_departed()

    def send(self, identity: bytes, data: bytes | zmq.Frame) -> bool:
        try:
            self._router.send(identity, zmq.SNDMORE | zmq.NOBLOCK)
            self._router.send(data, zmq.NOBLOCK)
        except zmq.ZMQError:
            return False
        return True

    def forget(self, channel: ZmqChannel) -> None:
        self._channels.pop(channel.identity, None)

    def close(self) -> None:
        for channel in list(self._channels.values()):
            channel.close()
        self._router.disable_monitor()
        self._context.destroy(linger=_LINGER_MS)
        if self._path:
            self._path.unlink(missing_ok=True)

    def _receive(self) -> int:
        identity, *parts = self._router.recv_multipart(copy=False)
        data = b"".join([part.bytes for part in parts])
        if channel := self._channels.get(identity.bytes):
            channel.received.append(data)
            channel.ended |= not data
        elif data == _HELLO:
            self._notice_departures()  # first, since this connection may reuse a descriptor
            channel = ZmqChannel(self, identity.bytes, int(parts[0].get(zmq.SRCFD)))
            self._channels[channel.identity] = channel
            self.arrivals.append(channel)
        elif data:  # from a stream that has ended
            self._dismiss(identity.bytes, int(parts[0].get(zmq.SRCFD)))
        return len(data)

    def _dismiss(self, identity: bytes, connection: int) -> None:
        """Tell a client that its stream has ended. Only once, in case it never reads."""
        if self._dismissed.get(connection) != identity:
            self._dismissed[connection] = identity
            self.send(identity, b"")

    def _notice_departures(self) -> None:
        while is_readable(self._monitor):
            _, connection = next_event(self._monitor)
            for channel in self._channels.values():
                channel.disconnected |= channel.connection == connection

    def _end_departed(self) -> None:
        """Read what disconnected clients left queued. Peers take turns, which bounds the reads."""
        if departed := [it for it in self._channels.values() if it.disconnected and not it.ended]:
            for _ in range(2 * _QUEUED_MESSAGES * len(self._channels)):
                if not is_readable(self._router):
                    break
                self._receive()
            for channel in departed:
                channel.ended = True


def _listen_privately(path: Path) -> int:
    """Nobody can connect before `listen`, so the socket is its owner's alone from the start."""
    _remove_stale(path)
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(path))
        path.chmod(0o600)
        listener.listen()
        listener.setblocking(False)
        return listener.detach()


def _remove_stale(path: Path) -> None:
    if not path.exists():
        return
    if not path.is_socket():
        raise OSError("that file exists and is not a socket")
    with socket.socket(socket.AF_UNIX) as probe, contextlib.suppress(ConnectionRefusedError):
        probe.connect(str(path))
        raise OSError("another process is listening there")
    path.unlink()
