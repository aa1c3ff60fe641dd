"""An HTTP server on loopback that honours idempotency keys, and notes all that it is sent."""

import json
import ssl
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple


class Post(NamedTuple):
    path: str
    headers: dict
    body: bytes

    @property
    def key(self):
        return self.headers["Idempotency-Key"]

    @property
    def events(self):
        value = json.loads(self.body)
        return value if isinstance(value, list) else [value]

    @property
    def numbers(self):
        return [int(event["line"]) for event in self.events]


class Reply(NamedTuple):
    status: int | None = 204  # with None, it hangs up
    headers: dict | None = None
    body: bytes = b""


def refusing(bad, status=400):
    reply = Reply(status, body=b"bad\nrow " + b"x" * 200_000)
    return lambda post: reply if bad.intersection(post.numbers) else None


class Receiver:
    """`before` may reply in its place. `after` may replace the reply, once the events are kept."""

    def __init__(self, certificate=None, listening=True):
        self.posts, self.events, self.conflicts = [], [], []
        self.before = self.after = lambda post: None
        self._bodies, self._lock = {}, threading.Lock()
        self._server = _Server(("127.0.0.1", 0), _Handler, bind_and_activate=False)
        self._server.receiver = self
        self._server.server_bind()
        self.port = self._server.server_port
        self.url = f"{'https' if certificate else 'http'}://127.0.0.1:{self.port}/events"
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate)
            self._server.socket = context.wrap_socket(self._server.socket, server_side=True)
        self._thread = threading.Thread(target=self._server.serve_forever, args=[0.02])
        if listening:
            self.listen()

    def listen(self):
        self._server.server_activate()
        self._thread.start()

    def close(self):
        if self._thread.is_alive():
            self._server.shutdown()
        self._server.server_close()

    def numbers(self):
        return [int(event["line"]) for event in self.events]

    def reply_to(self, post):
        self.posts.append(post)
        if reply := self.before(post):
            return reply
        with self._lock:
            if post.key not in self._bodies:
                self._bodies[post.key] = post.body
                self.events += post.events
            elif self._bodies[post.key] != post.body:
                self.conflicts.append(post)
                return Reply(422, body=b"that key had another body")
        return self.after(post) or Reply()


class _Server(ThreadingHTTPServer):
    request_queue_size = 256


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with suppress(OSError):  # the sender may be killed at any time
            super().handle()

    def do_POST(self):
        body = self.rfile.read(length := int(self.headers.get("Content-Length", -1)))
        reply = Reply(None)
        if len(body) == length:
            reply = self.server.receiver.reply_to(Post(self.path, dict(self.headers), body))
        if reply.status is None:
            self.close_connection = True
            return
        self.send_response(reply.status)
        for name, value in ({"Content-Length": len(reply.body)} | (reply.headers or {})).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(reply.body)

    def log_message(self, *arguments):
        pass
