"""What each request gets, from one run that the tests share."""

import gzip
import json
import socket
from itertools import count

import pytest

from read_http.serving import TOKEN, Sender, reply_on, served, taking

LIMIT = 10_000
HEAD = f"POST / HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {TOKEN}\r\n".encode()
marks = count()


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    project = taking(tmp_path_factory.mktemp("r"), token=TOKEN, max_request_bytes=LIMIT)
    with served(project) as (_, sender):
        yield project, sender
    assert "Traceback" not in project.log and TOKEN not in project.log


@pytest.fixture
def web(shared):
    return shared[1]


@pytest.fixture
def emitted(shared):
    """What has come out since the test began, up to a mark that it sends behind all that."""
    project, sender = shared
    before = len(project.output())

    def emitted():
        assert sender.post({"n": (mark := f"mark {next(marks)}")}).status == 200
        *values, last = project.output()[before:]
        assert last == mark
        return values

    return emitted


def test_without_state_events_are_written_when_the_answer_comes(shared):
    project, web = shared
    assert web.post([{"n": "a"}, {"n": "b"}])[:2] == (200, {"events": 2})
    assert project.output()[-2:] == ["a", "b"]


def test_any_content_type_chunks_and_gzip_are_read(web, emitted):
    form = {"Content-Type": "application/x-www-form-urlencoded"}
    packed = gzip.compress(b'{"n": 3}\n') + gzip.compress(b'{"n": 4}\n')
    replies = [
        web.post({"n": 1}, headers=form, path="/?from=test"),
        web.post(iter([b'{"n"', b": 2}"])),
        web.post(packed, headers={"Content-Encoding": "gzip"}),
        web.post([]),
    ]
    assert [reply.body["events"] for reply in replies] == [1, 1, 2, 0]
    assert emitted() == [1, 2, 3, 4]


def test_a_sender_that_expects_100_is_told_to_go_on_or_refused_at_once(web, emitted):
    expect = HEAD + b"Expect: 100-continue\r\nContent-Length: %d\r\n\r\n"
    with web.connect(expect % 8) as connection:
        assert connection.recv(100) == b"HTTP/1.1 100 Continue\r\n\r\n"
        connection.sendall(b'{"n": 1}')
        assert reply_on(connection).status == 200
    with web.connect(expect % (LIMIT + 1)) as connection:
        assert connection.recv(12, socket.MSG_PEEK) == b"HTTP/1.1 413"
        assert reply_on(connection).headers["Connection"] == "close"
    assert emitted() == [1]


def test_requests_on_one_connection_are_taken_in_order(web, emitted):
    requests = b"".join(HEAD + b'Content-Length: 8\r\n\r\n{"n": %d}' % n for n in range(3))
    last = HEAD + b"Connection: close\r\nContent-Length: 2\r\n\r\n[]"
    with web.connect(requests + last) as connection, connection.makefile("rb") as replies:
        assert replies.read().count(b"200 OK") == 4
    assert emitted() == [0, 1, 2]


def of_size(size):
    return b'{"n": 1}'.ljust(size)


def test_a_body_may_be_as_long_as_the_limit(web, emitted):
    assert web.post(of_size(LIMIT)).status == 200
    assert emitted() == [1]


GZIP = {"headers": {"Content-Encoding": "gzip"}}


@pytest.mark.parametrize(
    ("body", "keys", "status", "cause"),
    [
        (b'{"n": 1}\n{"n": x}', {}, 400, "line 2, column 7"),
        (b"", {}, 400, "empty"),
        (b"{}", {"key": ""}, 400, "Idempotency-Key is empty"),
        (b"{}", GZIP, 400, "not valid gzip"),
        (gzip.compress(b'{"n": 1}', mtime=0)[:-3], GZIP, 400, "not valid gzip"),
        (b"{}", {"headers": {"Content-Encoding": "br"}}, 415, "gzip"),
        (of_size(LIMIT + 1), {}, 413, "10,000 bytes (max_request_bytes)"),
        (of_size(3_000_000), {}, 413, "max_request_bytes"),
        ((of_size(LIMIT), b" "), {}, 413, "max_request_bytes"),
        (gzip.compress(of_size(LIMIT + 1), mtime=0), GZIP, 413, "max_request_bytes"),
        (b"{}", {"path": "/events"}, 404, "POST events to /"),
        (b"{}", {"method": "PUT"}, 405, "POST events to /"),
        (b"{}", {"headers": {"Authorization": "Bearer " + "x" * 22}}, 401, "Bearer"),
        (b"{}", {"headers": {"Authorization": "Bearer é"}}, 401, "Bearer"),
        (b"{}", {"headers": {"Authorization": f"Basic {TOKEN}"}}, 401, "Bearer"),
        (b"{}", {"headers": {"Origin": "http://example.com"}}, 403, "web pages"),
    ],
    ids=lambda it: it if isinstance(it, int) else "",
)
def test_a_refusal_names_its_cause_and_emits_nothing(web, emitted, body, keys, status, cause):
    reply = web.post(body, **keys)
    assert reply.status == status and cause in reply.body["error"]
    assert emitted() == []


def test_the_token_is_needed_and_then_a_proxy_may_name_any_host(web, emitted):
    reply = Sender(web.address[1]).post({"n": 1})
    assert (reply.status, reply.headers["WWW-Authenticate"]) == (401, "Bearer")
    assert web.post({"n": 2}, headers={"Host": "events.example.com"}).status == 200
    assert emitted() == [2]


@pytest.mark.parametrize(
    "rest",
    [
        b'Content-Length: 20\r\n\r\n{"n": 1}',
        b'Transfer-Encoding: chunked\r\n\r\n8\r\n{"n": 1}\r\n',
    ],
)
def test_a_body_that_is_cut_short_is_not_emitted_though_it_is_json(web, emitted, rest):
    with web.connect(HEAD + rest) as connection:
        connection.shutdown(socket.SHUT_WR)
        assert b"200" not in connection.recv(12)
    assert emitted() == []


@pytest.mark.parametrize(
    "rest",
    [
        b"no colon\r\n\r\n",
        b"X: " + b"x" * 9000 + b"\r\n\r\n",
        b'Transfer-Encoding: chunked\r\n\r\n8\r\n{"n": 1}\r\nzz\r\n',
    ],
    ids=["header", "long header", "chunk"],
)
def test_broken_http_gets_400(web, emitted, rest):
    with web.connect(HEAD + rest) as connection:
        assert connection.recv(12).endswith(b" 400")
    assert emitted() == []


def test_a_repeated_key_is_answered_again_and_emitted_once(web, emitted):
    body = [{"n": 1}, {"n": 2}]
    replies = [reply() for reply in [web.begin(body, "same") for _ in range(20)]]
    assert {(reply.status, reply.body["events"]) for reply in replies} == {(200, 2)}
    assert sum(reply.is_replay for reply in replies) == 19
    assert web.post(gzip.compress(json.dumps(body).encode()), "same", **GZIP).is_replay
    assert not web.post(body, "other").is_replay
    assert emitted() == [1, 2, 1, 2]


def test_a_key_with_another_body_is_refused(web, emitted):
    assert web.post({"n": 1}, "reused").status == 200
    reply = web.post({"n": 2}, "reused")
    assert reply.status == 422 and "another body" in reply.body["error"]
    assert web.post({"n": 1}, "reused").is_replay
    assert emitted() == [1]


def test_a_bad_body_does_not_use_up_its_key(web, emitted):
    assert web.post(b"{", "mended é").status == 400
    assert web.post({"n": 1}, "mended é").status == 200
    assert emitted() == [1]
