"""For the built-ins that serve HTTP: where they listen, and whom they let in."""

import errno
import hmac
import os
import re
import socket
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from ipaddress import ip_address
from typing import TYPE_CHECKING, Annotated, TypeVar
from urllib.parse import urlsplit

from msgspec import Meta

from anybolt.topology.connector import Mistakes

if TYPE_CHECKING:
    from email.message import Message

LOOPBACK = "127.0.0.1"
Host = Annotated[str, Meta(min_length=1)]
Port = Annotated[int, Meta(ge=0, le=65535)]

_TOKEN = re.compile(r"[!-~]{16,}")
_HANDOVER_SECS = 3.0
_HANDOVER_POLL_SECS = 0.05

Taken = TypeVar("Taken")


class ListenError(Exception):
    """The message names the address and the cause."""


class _PortInUseError(ListenError):
    pass


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def check_access(host: str, token: str | None) -> Mistakes:
    if token is not None and not _TOKEN.fullmatch(token):
        yield "token", "must be at least 16 ASCII characters, with no spaces"
    if token is None and not is_loopback(host):
        yield "host", "anyone who can reach this address could send requests; set a `token`"


@dataclass(frozen=True)
class Guard:
    token: str | None = None
    # A web page can have its own host's name resolve to a loopback address (DNS rebinding).
    checks_host: bool = True

    def refusal(self, headers: "Mapping[str, str] | Message") -> tuple[int, str] | None:
        """The status and the reason, unless a request with these headers may come in."""
        # A page's image or link has no Origin, and an older browser's has only a Referer.
        from_page = "Origin" in headers or "Referer" in headers
        if from_page or headers.get("Sec-Fetch-Site", "none") != "none":
            return 403, "web pages may not send requests here"
        if self.checks_host and not _names_loopback(headers.get("Host", "")):
            return 403, "the Host header must name localhost or a loopback address"
        if self.token:
            scheme, _, given = headers.get("Authorization", "").partition(" ")
            offered = given.strip().encode(errors="surrogatepass")
            if not hmac.compare_digest(offered, self.token.encode()) or scheme.lower() != "bearer":
                return 401, "send the topology's token as `Authorization: Bearer …`"
        return None


def after_handover(take: Callable[[], Taken], busy: type[Exception]) -> Taken:
    """Try for a while, since the process that this one replaces may still be leaving."""
    deadline = time.monotonic() + _HANDOVER_SECS
    while True:
        try:
            return take()
        except busy:
            if time.monotonic() > deadline:
                raise
        time.sleep(_HANDOVER_POLL_SECS)


def listen(host: str, port: int) -> tuple[socket.socket, str]:
    """The socket, and its URL with a final slash. Raises ListenError."""
    listener = after_handover(lambda: _bind(host, port), _PortInUseError)
    name = f"[{host}]" if ":" in host else host
    return listener, f"http://{name}:{listener.getsockname()[1]}/"


def _bind(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family, backlog=socket.SOMAXCONN)
    except OSError as error:
        problem = f"cannot listen on {host} port {port}"
        if error.errno == errno.EADDRINUSE:
            advice = "stop what listens there, or choose another `port`"
            raise _PortInUseError(f"{problem}: {os.strerror(error.errno)}; {advice}") from None
        raise ListenError(f"{problem}: {error.strerror}") from None


@lru_cache(maxsize=16)  # Parsing is slow, and senders repeat a few names.
def _names_loopback(host: str) -> bool:
    try:
        return is_loopback(urlsplit(f"//{host}").hostname or "")
    except ValueError:
        return False
