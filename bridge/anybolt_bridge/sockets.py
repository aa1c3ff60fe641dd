"""Asking ZeroMQ sockets what has happened, for hosts and clients."""

import struct

import zmq

Socket = zmq.Socket[bytes]

_POLLIN = int(zmq.POLLIN)  # an operation on the enum costs more than the call


def is_readable(socket: Socket) -> bool:
    return bool(int(socket.get(zmq.EVENTS)) & _POLLIN)


def next_event(monitor: Socket) -> tuple[int, int]:
    """The next event's kind and value. pyzmq's own helper imports asyncio, which is slow."""
    kind, value = struct.unpack("=HI", monitor.recv_multipart()[0])
    return kind, value
