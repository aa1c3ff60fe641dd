"""Who may talk to the dashboard, and what a browser may do with its answers."""

from hmac import compare_digest
from typing import NamedTuple

from aiohttp import web
from aiohttp.typedefs import Handler, Middleware

_LOOPBACK_NAMES = ("127.0.0.1", "localhost", "[::1]")
_METRICS_PATHS = ("/metrics", "/healthz")
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; "
    "img-src 'self'; connect-src 'self'; base-uri 'none'; form-action 'none'; "
    "frame-ancestors 'none'; require-trusted-types-for 'script'",
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


class Tokens(NamedTuple):
    """Neither is in a cookie, since a browser sends those to every port of a host."""

    full: str
    metrics: str | None = None


def offers(request: web.Request, token: str | None) -> bool:
    offered = (
        request.match_info.get("token")
        or request.query.get("token")
        or request.headers.get("Authorization", "").removeprefix("Bearer ")
    )
    return token is not None and offered.isascii() and compare_digest(offered, token)


def guard(tokens: Tokens) -> Middleware:
    @web.middleware
    async def check(request: web.Request, handler: Handler) -> web.StreamResponse:
        host = request.headers.get("Host", "").lower()
        # Any port, so that a tunnel works. Any other host name could be DNS rebinding.
        name, _, port = host.rpartition(":")
        if (name if port.isdigit() else host) not in _LOOPBACK_NAMES:
            raise web.HTTPForbidden(text="The dashboard answers only to localhost and 127.0.0.1.")
        if request.headers.get("Origin", f"http://{host}") != f"http://{host}":
            raise web.HTTPForbidden(text="The dashboard refuses requests from other origins.")
        if offers(request, tokens.metrics):
            if request.path not in _METRICS_PATHS:
                raise web.HTTPForbidden(text="This token can read only /metrics and /healthz.")
        elif not offers(request, tokens.full):
            raise web.HTTPUnauthorized(
                text="The token is missing or wrong. Use the address that `anybolt ui` printed.",
                headers={"WWW-Authenticate": "Bearer"},
            )
        return await handler(request)

    return check


async def add_headers(request: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(_HEADERS)
