"""Calling a topology's functions."""

import json
import selectors
import socket
import time
from contextlib import closing, suppress
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from math import inf
from typing import Any
from urllib.parse import quote, urlsplit

from anybolt.cluster.control.home import dial
from anybolt.cluster.control.suspension import require_awake
from anybolt.cluster.errors import SuspendedError
from anybolt.connectors.rpc.bodies import FOLDER, MSGPACK
from anybolt.connectors.rpc.errors import (
    BadCallError,
    CallError,
    CallFailedError,
    CallTimeoutError,
    ForbiddenError,
    NoAnswerError,
    OverloadedError,
    TooLargeError,
    UnauthorizedError,
    UnavailableError,
    UnknownFunctionError,
    by_kind,
)
from anybolt_bridge.errors import BadValueError
from anybolt_bridge.values import pack, unpack

__all__ = [
    "BadCallError",
    "CallError",
    "CallFailedError",
    "CallTimeoutError",
    "ForbiddenError",
    "NoAnswerError",
    "OverloadedError",
    "TooLargeError",
    "UnauthorizedError",
    "UnavailableError",
    "UnknownFunctionError",
    "call",
]

_SUSPENSION_CHECK_SECS = 0.5


def call(
    topology: str,
    function: str,
    args: Any = "",
    *,
    timeout: float | None = None,
    token: str | None = None,
) -> Any:
    """Return the answer, or raise a CallError. `args` and the answer are any tuple values.

    `topology` is the name of one that runs on this machine, or a URL such as http://host:3774.
    """
    headers = {"Content-Type": MSGPACK, "Accept": MSGPACK, "Connection": "close"}
    if token:
        if not (token.isascii() and token.isprintable()):
            raise BadCallError("a token is one line of ASCII")
        headers["Authorization"] = f"Bearer {token}"
    try:
        body, path = pack(args), f"/drpc/{quote(function, safe='', errors='replace')}"
    except BadValueError as error:
        raise BadCallError(f"the arguments are not a tuple value: {error}") from None
    try:
        connection, prefix = _connect(topology, timeout)
        with closing(connection):
            with suppress(BrokenPipeError, ConnectionResetError):  # it may have refused already
                connection.request("POST", prefix + path, body, headers)
            if _is_name(topology):
                _await_reply(connection.sock, topology, timeout)
            with connection.getresponse() as response:
                reply = response.read()
    except TimeoutError:
        within = f" in {timeout:g} s" if timeout else ""
        raise CallTimeoutError(f"no answer from {topology!r}{within}") from None
    except SuspendedError as error:
        raise UnavailableError(str(error)) from None
    except (OSError, HTTPException) as error:
        raise UnavailableError(f"lost {topology!r} during the call: {error}") from None
    with suppress(BadValueError, ValueError, LookupError, TypeError):
        if response.status != 200:
            refusal = json.loads(reply)
            raise by_kind(refusal["error"])(refusal["errorMessage"])
        if response.headers.get_content_type() == MSGPACK:
            return unpack(reply)
    raise CallError(f"{topology!r} gave a reply that is not anybolt's (HTTP {response.status})")


def _is_name(topology: str) -> bool:
    return "://" not in topology


def _await_reply(connection: socket.socket, name: str, timeout: float | None) -> None:
    """A suspended run takes calls, but neither answers them nor times them out."""
    deadline = time.monotonic() + (inf if timeout is None else timeout)
    with selectors.DefaultSelector() as selector:
        selector.register(connection, selectors.EVENT_READ)
        while not selector.select(min(_SUSPENSION_CHECK_SECS, deadline - time.monotonic())):
            require_awake(name)
            if time.monotonic() >= deadline:
                raise TimeoutError


def _connect(topology: str, timeout: float | None) -> tuple[HTTPConnection, str]:
    """The connection, and what goes before /drpc in a path."""
    by_name = _is_name(topology)
    try:
        if by_name:
            connection = HTTPConnection("localhost")
            connection.sock = dial(topology, FOLDER)
            connection.sock.settimeout(timeout)
            return connection, ""
        url = urlsplit(topology)
        if url.scheme not in ("http", "https") or not url.hostname:
            raise ValueError("write it as http://HOST:PORT")
        opener = HTTPSConnection if url.scheme == "https" else HTTPConnection
        connection = opener(url.hostname, url.port or opener.default_port, timeout=timeout)
        connection.connect()
    except (ValueError, HTTPException) as error:
        raise BadCallError(f"{topology!r} is neither a name nor a URL: {error}") from None
    except OSError as error:
        if by_name and isinstance(error, FileNotFoundError | ConnectionRefusedError):
            raise UnavailableError(f"no topology named {topology!r} takes calls here") from None
        raise UnavailableError(f"cannot reach {topology!r}: {error}") from None
    return connection, url.path.rstrip("/")
