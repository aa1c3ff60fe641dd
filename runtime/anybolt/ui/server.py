"""The dashboard's HTTP server. It is a process of its own, and a client of each topology."""

import asyncio
import json
import signal
from collections.abc import Callable
from functools import partial
from pathlib import Path

import msgspec
from aiohttp import web
from aiohttp.typedefs import Handler
from msgspec import Struct

from anybolt.cluster.control.overview import Overview
from anybolt.cluster.errors import ControlError, NotRunningError
from anybolt.state.letter_views import LetterSummary
from anybolt.ui import healthz, metrics
from anybolt.ui.actions import Action, Outcome
from anybolt.ui.guard import Tokens, add_headers, guard, offers
from anybolt.ui.monitors import Monitors
from anybolt.ui.questions import NoAnswerError, Questions, in_thread
from anybolt.ui.roster import Roster
from anybolt.worker.log import printable

HOST = "127.0.0.1"

_STATIC = Path(__file__).with_name("static")
_TYPES = {".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}
_STATUSES = {NotRunningError: 404, NoAnswerError: 504}
_MOST_REQUEST_BYTES = 1 << 16
_SHUTDOWN_SECS = 1.0
_PATIENCE_SECS = 4.0
_SCRAPE_SECS = 8.0  # Prometheus waits for 10


class _LetterQuery(Struct, frozen=True, forbid_unknown_fields=True):
    name: str
    bolt: str | None = None
    reason: str | None = None


class Dashboard:
    """It shows every running topology, or only the one that is named."""

    def __init__(self, tokens: Tokens, only: str | None = None, ray: str | None = None) -> None:
        self._tokens = tokens
        self._roster = Roster(only, ray)
        self._monitors = Monitors(self._roster)
        self._questions = Questions()
        self._page = (_STATIC / "index.html").read_text("utf-8").replace("TOKEN", tokens.full)
        self._assets = {it.name: it for it in _STATIC.iterdir() if it.suffix in _TYPES}
        self.app = web.Application(
            middlewares=[guard(tokens), _explain], client_max_size=_MOST_REQUEST_BYTES
        )
        self.app.on_response_prepare.append(add_headers)
        self.app.add_routes(
            [
                web.get("/", self._index),
                web.get("/static/{token}/{file}", self._asset),
                web.get("/metrics", self._metrics),
                web.get("/healthz", self._healthz),
                web.get("/api/topologies", self._topologies),
                web.get("/api/view", self._view),
                web.get("/api/ending", self._ending),
                web.post("/api/letters", self._letters),  # a reason may be too long for an address
                web.post("/api/action", self._action),
            ]
        )

    async def _index(self, request: web.Request) -> web.Response:
        return web.Response(text=self._page, content_type="text/html")

    async def _asset(self, request: web.Request) -> web.Response:
        if not (path := self._assets.get(request.match_info["file"])):
            raise web.HTTPNotFound
        return web.Response(text=path.read_text("utf-8"), content_type=_TYPES[path.suffix])

    async def _metrics(self, request: web.Request) -> web.Response:
        answers = await self._roster.call(_SCRAPE_SECS)
        overviews = [it for it in answers.values() if isinstance(it, Overview)]
        silent = [name for name, it in answers.items() if not isinstance(it, Overview)]
        body = metrics.exposition(overviews, silent)
        return web.Response(body=body, headers={"Content-Type": metrics.CONTENT_TYPE})

    async def _healthz(self, request: web.Request) -> web.Response:
        name = request.query.get("name", self._roster.only)
        try:
            answers = await self._roster.call(_PATIENCE_SECS, name)
        except ControlError as error:
            return _json(healthz.Report(False, str(error)), 503)
        report = healthz.report(answers, name, offers(request, self._tokens.full))
        return _json(report, 200 if report.ok else 503)

    async def _topologies(self, request: web.Request) -> web.Response:
        return _json(list(await self._roster.call(_PATIENCE_SECS)))

    async def _view(self, request: web.Request) -> web.Response:
        after = msgspec.convert(request.query.get("after", 0), int, strict=False)
        return _json(await self._monitors.view(request.query.get("name", ""), after))

    async def _ending(self, request: web.Request) -> web.Response:
        return _json(self._monitors.ending(request.query.get("name", "")))

    async def _letters(self, request: web.Request) -> web.Response:
        query = msgspec.json.decode(await request.read(), type=_LetterQuery)
        read = partial(self._read_letters, query)
        return _json(await self._questions.ask(query, read, _PATIENCE_SECS))

    async def _action(self, request: web.Request) -> web.Response:
        action: Action = msgspec.json.decode(await request.read(), type=Action)
        return _json(await in_thread(partial(self._carry_out, action)))

    def _read_letters(self, query: _LetterQuery) -> LetterSummary:
        with self._roster.connect(query.name) as control:
            return control.dead_letters(query.bolt, query.reason)

    def _carry_out(self, action: Action) -> Outcome:
        with self._roster.connect(action.name) as control:
            outcome = action.carry_out(control)
        self._monitors.expire(action.name)
        return outcome


def _json(value: object, status: int = 200) -> web.Response:
    return web.json_response(text=json.dumps(msgspec.to_builtins(value)), status=status)


@web.middleware
async def _explain(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except (msgspec.DecodeError, UnicodeError) as error:
        status, reason = 400, f"a wrong request: {error}"
    except ControlError as error:
        status, reason = _STATUSES.get(type(error), 409), str(error)
    return web.Response(status=status, text=printable(reason))


async def serve(dashboard: Dashboard, port: int, on_ready: Callable[[int], None]) -> None:
    """Until a signal. Raises OSError if the port cannot be had."""
    stopped = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stopped.set)
    runner = web.AppRunner(dashboard.app, access_log=None, shutdown_timeout=_SHUTDOWN_SECS)
    await runner.setup()
    try:
        await web.TCPSite(runner, HOST, port).start()
        on_ready(runner.addresses[0][1])
        await stopped.wait()
    finally:
        await runner.cleanup()
