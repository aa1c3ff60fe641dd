"""Storm's /drpc/FUNCTION, and who may reach it."""

import json
import socket
from contextlib import closing, suppress
from http.client import HTTPConnection, HTTPResponse

import pytest

from anybolt import StartError, rpc
from anybolt.connectors.rpc.server import Rules, Server
from anybolt_bridge.values import pack
from rpc.running import oracle, running, url_of
from support import anybolt, wait_until

TOKEN = "0123456789abcdef"


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    folder = tmp_path_factory.mktemp("http")
    with running(oracle(folder, port=0, max_request_bytes=100), home=folder) as run:
        yield url_of(run).removeprefix("http://")


def ask(address, method, path, body=None, headers=None):
    with closing(HTTPConnection(address)) as connection:
        connection.request(method, path, body, headers or {})
        response = connection.getresponse()
        return response.status, response.headers.get_content_type(), response.read()


def refusal(*request):
    status, content_type, body = ask(*request)
    assert content_type == "application/json"
    assert json.loads(body).keys() == {"error", "errorMessage"}
    return status, json.loads(body)["error"]


def test_it_listens_on_loopback(address):
    assert address.startswith("127.0.0.1:")


@pytest.mark.parametrize(
    ("method", "path", "body", "answer"),
    [
        ("GET", "/drpc/echo", None, ""),
        ("GET", "/drpc/echo/a%20b/%C3%A9%3F+", None, "a b/é?+"),
        ("POST", "/drpc/echo", "<script>é".encode(), "<script>é"),
        ("POST", "/drpc/echo", [b"in ", b"chunks"], "in chunks"),
        ("POST", "/drpc/echo", b"x" * 100, "x" * 100),
    ],
)
def test_text_goes_in_and_comes_back_as_plain_text(address, method, path, body, answer):
    assert ask(address, method, path, body) == (200, "text/plain", answer.encode())


def test_an_answer_that_is_not_text_is_json_or_bytes(address):
    def echo(value):
        return address, "POST", "/drpc/echo", pack(value), {"Content-Type": "application/msgpack"}

    assert ask(*echo({"n": [1, None]})) == (200, "application/json", b'{"n":[1,null]}')
    assert ask(*echo(b"\xff")) == (200, "application/octet-stream", b"\xff")
    assert refusal(*echo([float("nan")])) == (500, "Call")


def test_a_connection_is_kept_after_an_answer_and_after_a_failure(address):
    with closing(HTTPConnection(address)) as connection:
        connection.connect()
        first = connection.sock
        for function, status in [("echo", 200), ("regret", 400), ("echo", 200)]:
            connection.request("POST", f"/drpc/{function}", "x")
            with connection.getresponse() as response:
                assert (response.status, bool(response.read())) == (status, True)
        assert connection.sock is first


@pytest.mark.parametrize(
    ("method", "path", "body", "expected"),
    [
        ("GET", "/drpc/regret", None, (400, "CallFailed")),
        ("GET", "/drpc/silent", None, (500, "NoAnswer")),
        ("GET", "/drpc/nothing", None, (404, "UnknownFunction")),
        ("GET", "/", None, (404, "UnknownFunction")),
        ("GET", "/drpc/echo/a?b", None, (400, "BadCall")),
        ("GET", "/drpc/echo/" + "x" * 101, None, (413, "TooLarge")),
        ("GET", "/drpc/echo", b"lost", (400, "BadCall")),
        ("POST", "/drpc/echo/lost", b"x", (400, "BadCall")),
        ("POST", "/drpc/echo", b"\xff", (400, "BadCall")),
        ("POST", "/drpc/echo", b"x" * 101, (413, "TooLarge")),
        ("POST", "/drpc/echo", [b"x" * 60] * 2, (413, "TooLarge")),
        ("OPTIONS", "/drpc/echo", None, (400, "BadCall")),
    ],
)
def test_errors_have_storms_shape(address, method, path, body, expected):
    assert refusal(address, method, path, body) == expected


@pytest.mark.parametrize(
    "rest",
    [
        b"Content-Length: -1\r\n\r\n",
        b"Content-Length: 5\r\n\r\nab",
        b"Content-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n",
        b"Transfer-Encoding: gzip\r\n\r\n",
        b"Transfer-Encoding: chunked\r\n\r\nzz\r\n",
        b"Transfer-Encoding: chunked\r\n\r\n1\r\nabc\r\n0\r\n\r\n",
        b"Content-Type: application/msgpack\r\nContent-Length: 1\r\n\r\n\xc1",
    ],
)
def test_a_broken_body_is_refused(address, rest):
    host, port = address.split(":")
    with socket.create_connection((host, port)) as connection:
        connection.sendall(b"POST /drpc/echo HTTP/1.1\r\nHost: localhost\r\n" + rest)
        connection.shutdown(socket.SHUT_WR)
        with HTTPResponse(connection) as response:
            response.begin()
            assert (response.status, json.load(response)["error"]) == (400, "BadCall")


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "https://page.example"},
        {"Origin": "null"},
        {"Referer": "https://page.example/"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
        {"Host": "rebound.example:3774"},
        {"Host": "127.0.0.1.rebound.example"},
        {"Host": "["},
        {"Host": ""},
    ],
    ids=str,
)
def test_web_pages_and_foreign_hosts_reach_no_bolt(address, tmp_path, headers):
    mark = tmp_path / "m"
    assert refusal(address, "POST", "/drpc/hold", str(mark), headers) == (403, "Forbidden")
    assert ask(address, "GET", "/drpc/echo")[0] == 200
    assert not mark.exists()


@pytest.mark.parametrize(
    "headers", [{"Host": "localhost:1"}, {"Host": "[::1]:1"}, {"Sec-Fetch-Site": "none"}], ids=str
)
def test_local_names_and_the_address_bar_are_let_in(address, headers):
    assert ask(address, "GET", "/drpc/echo", None, headers)[0] == 200


def test_a_token_is_needed_over_http_and_is_never_logged(tmp_path, monkeypatch, capfd):
    with running(oracle(tmp_path, port=0, token=TOKEN)) as run:
        url = url_of(run)
        assert rpc.call(url, "echo", [1], token=TOKEN) == [1]
        assert rpc.call("oracle", "echo", "by name") == "by name"
        for wrong in (None, TOKEN[:-1], TOKEN + "0"):
            with pytest.raises(rpc.UnauthorizedError):
                rpc.call(url, "echo", token=wrong)
        monkeypatch.setenv("ANYBOLT_RPC_TOKEN", TOKEN)
        assert anybolt("call", url, "echo", "hi").stdout == "hi\n"
    assert TOKEN not in "".join(capfd.readouterr())


def test_a_time_out_is_504_and_a_pause_is_503(tmp_path):
    with running(oracle(tmp_path, {"topology.message.timeout.secs": 0.5}, port=0)) as run:
        address = url_of(run).removeprefix("http://")
        assert refusal(address, "GET", "/drpc/hold/mark") == (504, "CallTimeout")
        run.deactivate()
        wait_until(lambda: ask(address, "GET", "/drpc/echo")[0] == 503)


def test_a_port_in_use_ends_the_run_with_the_cause(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        topology = oracle(tmp_path, port=taken.getsockname()[1])
        with pytest.raises(StartError, match="cannot listen on 127"), running(topology):
            pass


def test_connections_past_the_limit_are_refused_at_once():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        Server(listener, Rules(100, max_connections=1), lambda function, args: args).start()
        host, port = listener.getsockname()
        with socket.create_connection((host, port)), socket.create_connection((host, port)) as late:
            assert late.recv(1000).startswith(b"HTTP/1.1 429 ")

        def is_served():
            with suppress(rpc.CallError):
                return rpc.call(f"http://{host}:{port}", "f", True)

        wait_until(is_served)
