"""The server alone, with the test in the spout's place."""

import select
import socket
from contextlib import ExitStack, suppress

import pytest

from anybolt.connectors import listening
from anybolt.connectors.read_http import backlog as backlog_module
from anybolt.connectors.read_http import server as server_module
from anybolt.connectors.read_http.backlog import Backlog, Post
from anybolt.connectors.read_http.bodies import BodyParser
from anybolt.connectors.read_http.server import Server
from anybolt.connectors.read_http.spec import ReadHttpOptions
from read_http.serving import Sender, reply_on
from support import wait_until

HEAD = b"POST / HTTP/1.1\r\nHost: localhost\r\n"


class Rig(Sender):
    def __init__(self, frame_bytes=64 << 20, **options):
        options, self.backlog = ReadHttpOptions(port=0, **options), Backlog()
        listener, self.url = listening.listen(options.host, 0)
        super().__init__(listener.getsockname()[1], options.host)
        self.server = Server(options, frame_bytes, BodyParser(["n"], None), self.backlog, list)
        self.server.start(listener)

    def taken(self):
        return wait_until(lambda: self.backlog.take(1))

    def served(self, reply):
        self.server.answer(self.taken())
        return reply()

    def close(self):
        self.server.stop()


@pytest.fixture
def serve(closed_at_end):
    return lambda **options: closed_at_end(Rig(**options))


def trickle(connection):
    """Send a byte now and then, until the server has had enough."""
    with suppress(ConnectionError):
        wait_until(lambda: select.select([connection], [], [], 0)[0] or connection.sendall(b" "))


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "null"},
        {"Referer": "http://example.com/"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Host": "rebound.example.com"},
    ],
    ids=str,
)
def test_a_web_page_cannot_post(serve, headers):
    assert serve().post({"n": 1}, headers=headers).status == 403


def test_an_ipv6_address_is_served(serve):
    web = serve(host="::1")
    assert web.url.startswith("http://[::1]:") and web.served(web.begin({})).status == 200


def test_a_silent_connection_and_a_slow_head_are_closed(serve):
    web = serve(timeout=0.2)
    with web.connect() as silent, web.connect(HEAD + b"X-Slow: x") as slow:
        trickle(slow)
        assert silent.recv(1) == b""
        with suppress(ConnectionResetError):
            assert slow.recv(1) == b""


def test_a_slow_body_gets_408(serve):
    with serve(timeout=0.5).connect(HEAD + b"Content-Length: 1000000\r\n\r\n{}") as slow:
        trickle(slow)
        reply = reply_on(slow)
    assert reply.status == 408 and "0.5 s" in reply.body["error"]


def test_the_time_out_closes_an_idle_connection_but_not_one_that_waits_for_its_answer(serve):
    web = serve(timeout=0.5)
    with web.connect(HEAD + b"Content-Length: 2\r\n\r\n{}") as waiting:
        posts = web.taken()
        with web.connect() as later:
            assert later.recv(1) == b""
        web.server.answer(posts)
        assert reply_on(waiting).status == 200 and waiting.recv(1) == b""


def test_a_connection_over_the_limit_gets_429_until_another_closes(serve):
    web = serve(max_connections=2)
    with web.connect(), web.connect():
        reply = web.post({})
        assert (reply.status, reply.headers["Retry-After"]) == (429, "1")
        assert "max_connections" in reply.body["error"]
    wait_until(lambda: web.post(b"").status == 400)


def test_a_small_frame_lowers_the_limit_on_size(serve):
    reply = serve(frame_bytes=4000).post(b"{}".ljust(1001))
    assert reply.status == 413 and "topology.max.frame.bytes" in reply.body["error"]


def test_bodies_without_an_answer_are_bounded_whole_or_not(serve, monkeypatch):
    monkeypatch.setattr(server_module, "_MOST_BYTES", 100)
    web = serve()
    first = web.begin(b"[]".ljust(40))
    posts = web.taken()
    with web.connect(HEAD + b"Content-Length: 99\r\n\r\n" + b" " * 40):
        wait_until(lambda: web.server._bytes == 80)
        assert web.post(b"[]".ljust(21)).status == 429
    web.server.answer(posts)
    assert first().status == 200
    wait_until(lambda: web.server._bytes == 0)
    assert web.served(web.begin(b"[]".ljust(100))).status == 200


def test_requests_without_an_answer_are_bounded_though_their_senders_leave(serve, monkeypatch):
    monkeypatch.setattr(server_module, "_MOST_REQUESTS", 1)
    web = serve()
    with web.connect(HEAD + b"Content-Length: 2\r\n\r\n{}"):
        posts = web.taken()
    assert web.post({}).status == 429
    web.server.answer(posts)
    wait_until(lambda: web.post(b"").status == 400)


def test_a_turn_takes_whole_requests_until_it_has_enough_events_or_bytes():
    backlog = Backlog()
    for events, size in [(2, 1), (2, 1), (1, 3 << 20), (1, 3 << 20), (1, 1), (1, 9 << 20)]:
        backlog.add(Post([[0] * events], size, None, 0, None))
    assert [len(backlog.take(3)) for _ in range(5)] == [2, 1, 2, 1, 0]


def test_a_request_waits_for_the_start_but_not_for_ever(serve, monkeypatch):
    web = serve()
    assert web.served(web.begin({})).status == 200
    monkeypatch.setattr(backlog_module, "_STARTING_SECS", 0)
    reply = web.post({})
    assert (reply.status, reply.headers["Retry-After"]) == (503, "1")
    assert web.backlog.take(1) == []


def test_a_port_is_taken_over_from_a_process_that_is_leaving(monkeypatch):
    with ExitStack() as leaving:
        port = leaving.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1]
        monkeypatch.setattr(listening.time, "sleep", lambda _: leaving.close())
        with listening.listen("127.0.0.1", port)[0] as listener:
            assert listener.getsockname()[1] == port
