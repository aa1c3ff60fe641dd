"""A load generator that costs far less than a server: ready-made requests on plain sockets."""

import json
import selectors
import socket
import time
from collections.abc import Iterable
from contextlib import ExitStack

_HEAD = "POST / HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"


def event(number: int) -> dict[str, object]:
    return {"id": number, "user": f"user{number % 1000}", "amount": number % 97 + 0.5}


def request(first: int, size: int, keyed: bool) -> bytes:
    """With `size` events, numbered from `first`."""
    events = [event(number) for number in range(first, first + size)]
    body = json.dumps(events if size > 1 else events[0])
    key = f"Idempotency-Key: request-{first}\r\n" if keyed else ""
    return f"{_HEAD}{key}Content-Length: {len(body)}\r\n\r\n{body}".encode()


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def send_all(port: int, requests: Iterable[bytes], connections: int) -> float:
    """Each connection waits for its 200 before it sends again. Return the seconds."""
    waiting = iter(requests)
    with ExitStack() as stack, selectors.DefaultSelector() as selector:
        links = [socket.create_connection(("127.0.0.1", port)) for _ in range(connections)]
        for link in links:
            stack.enter_context(link).setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        began, busy = time.perf_counter(), 0
        for link, first in zip(links, waiting):
            selector.register(link, selectors.EVENT_READ, link)
            link.sendall(first)
            busy += 1
        while busy:
            for key, _ in selector.select():
                reply = key.data.recv(4096)
                while b"}" not in reply[-2:] and (more := key.data.recv(4096)):
                    reply += more
                if not reply.startswith(b"HTTP/1.1 200"):
                    raise RuntimeError(f"a request got {reply!r}")
                if following := next(waiting, None):
                    key.data.sendall(following)
                else:
                    busy -= 1
        return time.perf_counter() - began
