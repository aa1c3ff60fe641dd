"""The dashboard's HTTP server. It is a process of its own, and a client of each topology."""

import asyncio
import json
import signal
from collections.abc import Callable
from pathlib import Path
from typing import Literal

import msgspec
from aiohttp import web
from aiohttp.typedefs import Handler
from msgspec import Struct

from anybolt.cluster.control.control import Control
from anybolt.cluster.control.overview import Overview
from anybolt.cluster.control.suspension import suspended_names
from anybolt.cluster.discovery import connect, list_topologies
from anybolt.cluster.errors import ControlError, NotRunningError
from anybolt.ui import healthz, metrics
from anybolt.ui.guard import Tokens, add_headers, guard, offers
from anybolt.ui.monitor import Monitor
from anybolt.ui.roster import Roster
from anybolt.worker.log import printable

HOST = "127.0.0.1"

_STATIC = Path(__file__).with_name("static")
_TYPES = {".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}
_MOST_REQUEST_BYTES = 1 << 16
_SHUTDOWN_SECS = 1.0
_HEALTH_SECS = 4.0


class _Action(Struct, forbid_unknown_fields=True):
    name: str
    action: Literal["activate", "deactivate", "rebalance", "kill"]
    workers: int | None = None
    executors: dict[str, int] = {}
    drop_state: bool = False

    def carry_out(self, control: Control) -> str:
        match self.action:
            case "activate":
                control.activate()
                return "Activated."
            case "deactivate":
                control.deactivate()
                return "Deactivated. Tuples that are on their way go on."
            case "rebalance":
                control.rebalance(self.workers, self.executors, drop_state=self.drop_state)
                return "Rebalanced."
            case "kill":
                result = control.kill()
                return " ".join([f"It ended with status {result.status}.", *result.problems])


class Dashboard:
    """It shows every running topology, or only the one that is named."""

    def __init__(self, tokens: Tokens, only: str | None = None, ray: str | None = None) -> None:
        self._only = only
        self._ray = ray
        self._tokens = tokens
        self._roster = Roster(only, ray)
        self._monitors: dict[str, tuple[Monitor, asyncio.Lock]] = {}
        self._controls: set[Control] = set()
        self._page = (_STATIC / "index.html").read_text("utf-8").replace("TOKEN", tokens.full)
        self._assets = {it.name: it for it in _STATIC.iterdir() if it.suffix in _TYPES}
        self.app = web.Application(
            middlewares=[guard(tokens), _explain], client_max_size=_MOST_REQUEST_BYTES
        )
        self.app.on_response_prepare.append(add_headers)
        self.app.on_shutdown.append(self._close_all)
        self.app.add_routes(
            [
                web.get("/", self._index),
                web.get("/static/{token}/{file}", self._asset),
                web.get("/metrics", self._metrics),
                web.get("/healthz", self._healthz),
                web.get("/api/topologies", self._topologies),
                web.get("/api/view", self._view),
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
        body = metrics.exposition(await self._overviews())
        return web.Response(body=body, headers={"Content-Type": metrics.CONTENT_TYPE})

    async def _healthz(self, request: web.Request) -> web.Response:
        name = request.query.get("name", self._roster.only)
        try:
            answers = await self._roster.call(_HEALTH_SECS, name)
        except ControlError as error:
            return _json(healthz.Report(False, str(error)), 503)
        report = healthz.report(answers, name, offers(request, self._tokens.full))
        return _json(report, 200 if report.ok else 503)

    async def _topologies(self, request: web.Request) -> web.Response:
        names = {it.name for it in await self._overviews()}
        if not self._ray:  # list suspended ones too, so that the page can say why they are silent
            names.update(it for it in suspended_names() if self._only in (None, it))
        return _json(sorted(names))

    async def _view(self, request: web.Request) -> web.Response:
        name = request.query.get("name", "")
        after = msgspec.convert(request.query.get("after", 0), int, strict=False)
        if name not in self._monitors:
            control = await self._connect(name)
            if name in self._monitors:  # another page was quicker
                self._close(control)
            else:
                self._monitors[name] = Monitor(control), asyncio.Lock()
        monitor, lock = entry = self._monitors[name]
        try:
            async with lock:
                return _json(await asyncio.to_thread(monitor.view, after))
        except NotRunningError:
            if self._monitors.get(name) is entry:
                del self._monitors[name]
                self._close(monitor.control)
            raise

    async def _action(self, request: web.Request) -> web.Response:
        action = msgspec.json.decode(await request.read(), type=_Action)
        control = await self._connect(action.name)  # a new connection, since draining is slow
        try:
            return _json(await asyncio.to_thread(action.carry_out, control))
        finally:
            self._close(control)

    async def _overviews(self) -> list[Overview]:
        found = await asyncio.to_thread(list_topologies, self._ray)
        return [it for it in found if self._only in (None, it.name)]

    async def _connect(self, name: str) -> Control:
        if self._only not in (None, name):
            raise NotRunningError(f"this dashboard shows only {self._only!r}")
        self._controls.add(control := await asyncio.to_thread(connect, name, self._ray))
        return control

    def _close(self, control: Control) -> None:
        self._controls.discard(control)
        control.close()

    async def _close_all(self, app: web.Application) -> None:
        for control in list(self._controls):
            self._close(control)


def _json(value: object, status: int = 200) -> web.Response:
    return web.json_response(text=json.dumps(msgspec.to_builtins(value)), status=status)


@web.middleware
async def _explain(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except (msgspec.DecodeError, UnicodeError) as error:
        status, reason = 400, f"a wrong request: {error}"
    except ControlError as error:
        status, reason = 404 if isinstance(error, NotRunningError) else 409, str(error)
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
