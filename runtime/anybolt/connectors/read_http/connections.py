"""aiohttp's low-level server, with a limit on connections."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from typing import cast

from aiohttp import web
from aiohttp.http import HttpProcessingError

_LINGER_SECS = 1.0

Handler = Callable[[web.BaseRequest], Awaitable[web.StreamResponse]]


class Connections(web.Server):
    """One over the limit gets a 429 with the JSON `too_many`.

    One that has sent no whole head for `timeout` seconds is closed, whether it is idle or slow.
    """

    def __init__(self, handler: Handler, most: int, timeout: float, too_many: bytes) -> None:
        logger = logging.getLogger(__name__)
        logger.addFilter(_is_our_fault)
        super().__init__(
            handler,
            access_log=None,
            logger=logger,
            keepalive_timeout=timeout,
            auto_decompress=False,  # the handler does that, once it knows the sender
        )
        self._room = most
        self._too_many = too_many

    def accept(self) -> asyncio.BaseProtocol:
        if not self._room:
            return _Refused(self._too_many)
        self._room -= 1
        return self()

    def connection_lost(
        self, handler: web.RequestHandler, exc: BaseException | None = None
    ) -> None:
        self._room += 1
        super().connection_lost(handler, exc)


class _Refused(asyncio.Protocol):
    def __init__(self, body: bytes) -> None:
        self._body = body

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        # Closing with input unread resets the connection, which can lose the reply.
        asyncio.get_running_loop().call_later(_LINGER_SECS, transport.close)
        cast(asyncio.Transport, transport).write(
            b"HTTP/1.1 429 Too Many Requests\r\nContent-Type: application/json\r\n"
            b"Content-Length: %d\r\nRetry-After: 1\r\nConnection: close\r\n\r\n%b"
            % (len(self._body), self._body)
        )


def _is_our_fault(record: logging.LogRecord) -> bool:
    """A sender of broken HTTP is told so. It must not fill the log, or put its token there."""
    error = record.exc_info and record.exc_info[1]
    return not isinstance(error, HttpProcessingError | web.RequestPayloadError)
