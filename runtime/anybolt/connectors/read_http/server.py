"""The HTTP side of `read_http`. It has its own thread, so that it answers while the spout waits."""

import asyncio
import socket
from collections.abc import Callable, Sequence

from aiohttp import HttpVersion11, web
from aiohttp.http import HttpProcessingError
from msgspec import json

from anybolt.connectors.listening import Guard
from anybolt.connectors.read_http.backlog import FULL, Backlog, Post
from anybolt.connectors.read_http.bodies import BodyParser, gunzip, size_of
from anybolt.connectors.read_http.connections import Connections
from anybolt.connectors.read_http.keys import record_for
from anybolt.connectors.read_http.refusal import RefusalError
from anybolt.connectors.read_http.spec import LARGEST_REQUEST_BYTES, ReadHttpOptions
from anybolt.connectors.system import in_background

# Of the requests that have no answer yet, even if their senders have left.
_MOST_BYTES = 2 * LARGEST_REQUEST_BYTES
_MOST_REQUESTS = 100_000

_REVIEW_SECS = 0.25
_LAST_REPLIES_SECS = 1.0
_JSON = {"Content-Type": "application/json"}
_REPLAYED = _JSON | {"Idempotent-Replayed": "true"}
_ADVICE = {401: {"WWW-Authenticate": "Bearer"}, 405: {"Allow": "POST"}}


class Server:
    """`wake` is called when the backlog has a new post."""

    def __init__(
        self,
        options: ReadHttpOptions,
        frame_bytes: int,
        parser: BodyParser,
        backlog: Backlog,
        wake: Callable[[], None],
    ) -> None:
        self._options = options
        # An event may grow when it is packed, and must still fit in a frame.
        self._max_bytes = min(options.max_request_bytes, frame_bytes // 4)
        self._parser = parser
        self._backlog = backlog
        self._wake = wake
        # A page does not have the token. So with one, a proxy may pass on any Host.
        self._guard = Guard(options.token, checks_host=options.token is None)
        self._loop = asyncio.new_event_loop()
        self._bytes = self._requests = 0

    def start(self, listener: socket.socket) -> None:
        self._loop.run_until_complete(self._serve(listener))
        self._thread = in_background(self._loop.run_forever)

    def answer(self, posts: Sequence[Post]) -> None:
        """Each gets its refusal, or else a 200."""
        self._loop.call_soon_threadsafe(_release, posts)

    def stop(self) -> None:
        """Free the port, and wait for the answers that were given to leave."""
        asyncio.run_coroutine_threadsafe(self._stop(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    async def _serve(self, listener: socket.socket) -> None:
        most = self._options.max_connections
        too_many = _error_body(f"{most:,} connections are open already (max_connections)")
        self._connections = Connections(self._handle, most, self._options.timeout, too_many)
        self._listening = await self._loop.create_server(
            self._connections.accept, sock=listener, backlog=socket.SOMAXCONN
        )
        self._review()

    async def _stop(self) -> None:
        self._listening.close()
        self._connections.pre_shutdown()
        await self._connections.shutdown(_LAST_REPLIES_SECS)
        if left := asyncio.all_tasks() - {asyncio.current_task()}:  # their senders have gone
            for task in left:
                task.cancel()
            await asyncio.wait(left)

    def _review(self) -> None:
        _release(self._backlog.refuse_overdue(self._loop.time()))
        self._loop.call_later(_REVIEW_SECS, self._review)

    async def _handle(self, request: web.BaseRequest) -> web.Response:
        size = 0
        self._requests += 1
        try:
            self._admit(request)
            body = await self._read(request)
            post = self._post_of(request, body)
            del body
            self._hold(post.size)
            size, count = post.size, len(post.columns[0])
            self._backlog.add(post)
            self._wake()
            await post.answered
            if post.refusal:
                return _refused(request, post.refusal)
            headers = _REPLAYED if post.is_repeat else _JSON
            return web.Response(body=b'{"events":%d}\n' % count, headers=headers)
        except RefusalError as refusal:
            return _refused(request, refusal)
        finally:
            self._requests -= 1
            self._bytes -= size

    def _admit(self, request: web.BaseRequest) -> None:
        if refusal := self._guard.refusal(request.headers):
            raise RefusalError(*refusal)
        if request.path != "/":
            raise RefusalError(404, "POST events to /")
        if request.method != "POST":
            raise RefusalError(405, "POST events to /")
        self._check_size(request.content_length or 0)
        self._backlog.check_open()
        if self._requests > _MOST_REQUESTS:
            raise RefusalError(429, FULL)

    async def _read(self, request: web.BaseRequest) -> bytes:
        coding = request.headers.get("Content-Encoding", "identity").lower()
        if coding not in ("identity", "gzip", "x-gzip", ""):
            raise RefusalError(415, "the only Content-Encoding that is understood is gzip")
        content = request.content
        try:
            body = content.read_nowait() if content.is_eof() else await self._await_body(request)
        except TimeoutError:
            late = f"the body took over {self._options.timeout:g} s to arrive (timeout)"
            raise RefusalError(408, late) from None
        except (OSError, HttpProcessingError, web.RequestPayloadError):
            raise RefusalError(400, "the body ends early, or its chunks are malformed") from None
        if "gzip" in coding:
            body = gunzip(body, self._max_bytes + 1)
        self._check_size(len(body))
        return body

    async def _await_body(self, request: web.BaseRequest) -> bytes:
        expects = request.headers.get("Expect", "").lower() == "100-continue"
        if expects and request.version == HttpVersion11 and request.transport:
            request.transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        body = bytearray()
        try:
            async with asyncio.timeout(self._options.timeout):
                while chunk := await request.content.readany():
                    self._check_size(len(body) + len(chunk))
                    self._hold(len(chunk))
                    body += chunk
        finally:
            self._bytes -= len(body)
        return bytes(body)

    def _check_size(self, size: int) -> None:
        if size > self._max_bytes:
            is_own = self._max_bytes == self._options.max_request_bytes
            limit = "max_request_bytes" if is_own else "a quarter of topology.max.frame.bytes"
            reason = f"the body is over {self._max_bytes:,} bytes ({limit}); send it in parts"
            raise RefusalError(413, reason)

    def _hold(self, size: int) -> None:
        if self._bytes + size > _MOST_BYTES:
            raise RefusalError(429, FULL)
        self._bytes += size

    def _post_of(self, request: web.BaseRequest, body: bytes) -> Post:
        if (key := request.headers.get("Idempotency-Key")) == "":
            raise RefusalError(400, "the Idempotency-Key is empty")
        record = record_for(key, body) if key else None
        columns = self._parser.parse(body)
        size = size_of(body, columns)
        return Post(columns, size, record, self._loop.time(), self._loop.create_future())


def _release(posts: Sequence[Post]) -> None:
    for post in posts:
        if not post.answered.done():  # `stop` cancels a handler that is slow
            post.answered.set_result(None)


def _error_body(reason: str) -> bytes:
    return json.encode({"error": reason}) + b"\n"


def _refused(request: web.BaseRequest, refusal: RefusalError) -> web.Response:
    headers = _JSON | _ADVICE.get(refusal.status, {})
    if refusal.status == 429 or refusal.status >= 500:
        headers["Retry-After"] = str(refusal.retry_after)
    response = web.Response(status=refusal.status, body=_error_body(str(refusal)), headers=headers)
    if not request.content.is_eof():  # The rest may never come, so no request can follow it.
        response.force_close()
    return response
