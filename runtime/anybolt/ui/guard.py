"""Who may talk to the dashboard, and what a browser may do with its answers."""

from hmac import compare_digest

from aiohttp import web
from aiohttp.typedefs import Handler, Middleware

_LOOPBACK_NAMES = ("127.0.0.1", "localhost", "[::1]")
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


def guard(token: str) -> Middleware:
    """The token is in no cookie, since a browser sends those to every port of a host."""

    @web.middleware
    async def check(request: web.Request, handler: Handler) -> web.StreamResponse:
        host = request.headers.get("Host", "").lower()
        # Any port, so that a tunnel works. Any other host name could be DNS rebinding.
        name, _, port = host.rpartition(":")
        if (name if port.isdigit() else host) not in _LOOPBACK_NAMES:
            raise web.HTTPForbidden(text="The dashboard answers only to localhost and 127.0.0.1.")
        if request.headers.get("Origin", f"http://{host}") != f"http://{host}":
            raise web.HTTPForbidden(text="The dashboard refuses requests from other origins.")
        offered = (
            request.match_info.get("token")
            or request.query.get("token")
            or request.headers.get("Authorization", "").removeprefix("Bearer ")
        )
        if not (offered.isascii() and compare_digest(offered, token)):
            raise web.HTTPUnauthorized(
                text="The token is missing or wrong. Use the address that `anybolt ui` printed.",
                headers={"WWW-Authenticate": "Bearer"},
            )
        return await handler(request)

    return check


async def add_headers(request: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(_HEADERS)
