"""The supervisor's end of the control socket. A client has one request under way at a time."""

import socket
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from anybolt.cluster.errors import NotRunningError, RefusedError
from anybolt.cluster.wire import Reply, Stream, WithFarewell, decode, encode_reply
from anybolt.worker.poller import Poller

Handler = Callable[[str, dict[str, Any], Reply], None]

_MOST_REQUEST_BYTES = 1 << 20
_LAST_REPLY_SECS = 2.0  # for one that does not fit the socket's buffer


class Server:
    def __init__(self, listener: socket.socket, poller: Poller, handle: Handler) -> None:
        listener.setblocking(False)
        self._listener = listener
        self._poller = poller
        self._handle = handle
        self._listening = True
        self._clients: dict[Stream, Callable[[], object] | None] = {}  # each with its last reply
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
        for client, farewell in self._clients.items():
            if farewell:
                client.send(encode_reply(farewell()))
                client.flush(_LAST_REPLY_SECS)
            client.close()

    def _accept(self) -> None:
        with suppress(OSError):  # it has given up, or there are no descriptors to spare
            client: Stream = Stream(
                self._listener.accept()[0],
                self._poller,
                lambda frame: self._hear(client, frame),
                lambda: self._forget(client),
                _MOST_REQUEST_BYTES,
            )
            self._clients[client] = None

    def _forget(self, client: Stream) -> None:
        self._clients.pop(client, None)

    def _hear(self, client: Stream, frame: bytes) -> None:
        def reply(value: object) -> None:
            self._waiting.discard(client)
            if client not in self._clients:
                return
            if isinstance(value, NotRunningError) and self._clients[client]:
                return  # `close` will send its last reply in place of this one
            self._clients[client] = value.farewell if isinstance(value, WithFarewell) else None
            client.send(encode_reply(value))

        if client in self._waiting or not client.is_flushed:  # work or replies would pile up
            client.close()
            self._forget(client)
            return
        try:
            verb, arguments = decode(frame)
        except (TypeError, ValueError):
            client.send(encode_reply(RefusedError("that is not a request")))
        else:
            self._waiting.add(client)
            self._handle(verb, arguments, reply)
