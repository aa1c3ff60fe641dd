"""The supervisor's end of the control socket. A client has one request under way at a time."""

import socket
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from anybolt.cluster.errors import RefusedError
from anybolt.cluster.wire import Reply, Stream, decode, encode_reply
from anybolt.worker.poller import Poller

Handler = Callable[[str, dict[str, Any], Reply], None]

_MOST_REQUEST_BYTES = 1 << 20


class Server:
    def __init__(self, listener: socket.socket, poller: Poller, handle: Handler) -> None:
        listener.setblocking(False)
        self._listener = listener
        self._poller = poller
        self._handle = handle
        self._listening = True
        self._clients: set[Stream] = set()
        self._waiting: set[Stream] = set()
        poller.on_readable(listener.fileno(), self._accept)

    def leave_poller(self) -> None:
        """Clients can still be told how the run ended."""
        if self._listening:
            self._listening = False
            self._poller.forget(self._listener.fileno())
        for client in self._clients:
            client.leave_poller()

    def close(self) -> None:
        for client in self._clients:
            client.close()

    def _accept(self) -> None:
        with suppress(OSError):  # it has given up, or there are no descriptors to spare
            client: Stream = Stream(
                self._listener.accept()[0],
                self._poller,
                lambda frame: self._hear(client, frame),
                lambda: self._clients.discard(client),
                _MOST_REQUEST_BYTES,
            )
            self._clients.add(client)

    def _hear(self, client: Stream, frame: bytes) -> None:
        def reply(value: object) -> None:
            self._waiting.discard(client)
            client.send(encode_reply(value))

        if client in self._waiting or not client.is_flushed:  # work or replies would pile up
            client.close()
            self._clients.discard(client)
            return
        try:
            verb, arguments = decode(frame)
        except (TypeError, ValueError):
            client.send(encode_reply(RefusedError("that is not a request")))
        else:
            self._waiting.add(client)
            self._handle(verb, arguments, reply)
