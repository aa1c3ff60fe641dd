"""Clients that connect over ZeroMQ, each as a stream of bytes."""

import contextlib
import os
import socket
from collections import deque
from pathlib import Path

import zmq
from zmq.utils.monitor import parse_monitor_message

from anybolt_bridge.curve import Doorman, HostKeys, Socket, is_readable

_HELLO = b"hello"
_MESSAGES_PER_TURN = 256
_BYTES_PER_TURN = 1 << 20


class ZmqChannel:
    read_fd = write_fd = None  # the hub is polled in their place

    def __init__(self, hub: "Hub", identity: bytes, connection: int) -> None:
        self._hub = hub
        self.identity = identity
        self.connection = connection
        self.received: list[bytes] = []
        self.ended = False

    def read(self) -> bytes | None:
        data, self.received = b"".join(self.received), []
        return None if self.ended and not data else data

    def write(self, data: bytes) -> bool:
        if data and not self._hub.send(self.identity, data):
            self.ended = True
        return True

    def end_output(self) -> None:
        self._hub.send(self.identity, b"")

    def close(self) -> None:
        self.end_output()
        self._hub.forget(self)


class Hub:
    """One endpoint. Clients that have said hello wait in `arrivals`.

    ZeroMQ's descriptors signal only changes, and any call can swallow that signal. So poll `fds`,
    but also call `pump` on every turn, and don't sleep while `has_input`.
    """

    def __init__(self, endpoint: str, keys: HostKeys | None, max_frame_bytes: int) -> None:
        if endpoint.startswith("tcp://") and keys is None:
            raise OSError(f"{endpoint} needs CURVE keys")
        self._path = (
            Path(endpoint.removeprefix("ipc://")) if endpoint.startswith("ipc://") else None
        )
        if self._path:
            _check_vacant(self._path)
        self._context: zmq.Context[Socket] = zmq.Context()
        self._doorman = Doorman(self._context, keys.clients) if keys else None
        self._router = router = self._context.socket(zmq.ROUTER)
        self._monitor = router.get_monitor_socket(zmq.EVENT_DISCONNECTED)
        self._channels: dict[bytes, ZmqChannel] = {}
        self.arrivals: deque[ZmqChannel] = deque()
        self.refused: list[str] = []
        try:
            self._configure(keys, max_frame_bytes)
            mask = os.umask(0o177)  # the socket file is its owner's alone from the first moment
            try:
                router.bind(endpoint)
            finally:
                os.umask(mask)
        except (zmq.ZMQError, ValueError) as error:
            self._context.destroy(linger=0)
            raise OSError(f"cannot listen on {endpoint}: {error}") from error
        self._sockets = [self._monitor, *([self._doorman.socket] if self._doorman else [])]
        self.fds = [int(each.get(zmq.FD)) for each in (router, *self._sockets)]

    def _configure(self, keys: HostKeys | None, max_frame_bytes: int) -> None:
        router = self._router
        router.router_mandatory = True  # a lost peer is an error, not a silent drop
        router.sndhwm = 0  # credit bounds what is sent
        router.rcvhwm = 64  # at the mark, senders wait
        router.maxmsgsize = 4 * max_frame_bytes + (16 << 20)  # a message may hold several frames
        router.ipv6 = True
        # ZeroMQ's own heartbeats would queue behind tuples while a client is not being read from.
        router.tcp_keepalive, router.tcp_keepalive_idle = 1, 5
        router.tcp_keepalive_intvl, router.tcp_keepalive_cnt = 3, 5
        router.set(zmq.TCP_MAXRT, 20_000)
        if keys:
            router.curve_server = True
            router.curve_secretkey = keys.secret.encode()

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

    def send(self, identity: bytes, data: bytes) -> bool:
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
        self._context.destroy(linger=200)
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
            self.send(identity.bytes, b"")
        return len(data)

    def _notice_departures(self) -> None:
        while is_readable(self._monitor):
            connection = parse_monitor_message(self._monitor.recv_multipart())["value"]
            for channel in self._channels.values():
                channel.ended |= channel.connection == connection


def _check_vacant(path: Path) -> None:
    """ZeroMQ would delete whatever is at the path."""
    if path.name.startswith("@") and path.parent == Path():
        raise OSError(f"ipc://{path} is an abstract socket, which any user can open: use a path")
    if not path.exists():
        return
    if not path.is_socket():
        raise OSError(f"{path} exists and is not a socket")
    with socket.socket(socket.AF_UNIX) as probe, contextlib.suppress(ConnectionRefusedError):
        probe.connect(str(path))
        raise OSError(f"another process is listening on {path}")
