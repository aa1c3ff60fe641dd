import errno
import socket
import sqlite3
from urllib.error import HTTPError, URLError

import pytest

from anybolt_client import NeverRetry
from anybolt_client.errors import INFERRED, kind_of
from python_client.host import EXTENDED


def like(path, base=Exception, **attributes):
    """An error of a subclass of the named class of some library."""
    module, _, name = path.rpartition(".")
    return type("Special", (type(name, (base,), {"__module__": module}),), attributes)()


def raised_during(first, error, hidden=False):
    error.__context__, error.__suppress_context__ = first, hidden
    return error


def caused_by(first, error):
    error.__cause__ = first
    return error


def looped():
    error = ValueError()
    return raised_during(raised_during(error, KeyError()), error)


@pytest.mark.parametrize(
    "error",
    [
        ConnectionRefusedError(),
        TimeoutError("timed out"),
        socket.gaierror(socket.EAI_AGAIN, "Temporary failure in name resolution"),
        OSError(errno.EHOSTUNREACH, "No route to host"),
        URLError(ConnectionResetError()),
        like("requests.exceptions.Timeout", OSError),
        like("httpx.NetworkError"),
        like("urllib3.exceptions.ProtocolError"),
        like("psycopg.OperationalError", sqlstate=None),
        like("psycopg2.OperationalError", pgcode="57P01"),
        raised_during(caused_by(ConnectionResetError(), KeyError()), RuntimeError()),
        ExceptionGroup("tasks", [ValueError(), ConnectionRefusedError()]),
    ],
    ids=repr,
)
def test_a_network_error_is_taken_for_an_outage(error):
    assert kind_of(error) == INFERRED


@pytest.mark.parametrize(
    "error",
    [
        FileNotFoundError(errno.ENOENT, "no such file"),
        HTTPError("url", 404, "Not Found", {}, None),
        URLError("unknown url type: x"),
        sqlite3.OperationalError("no such table"),
        like("requests.exceptions.HTTPError", OSError),
        like("psycopg.OperationalError", sqlstate="54000"),
        raised_during(ConnectionResetError(), ValueError(), hidden=True),
        caused_by(ConnectionResetError(), NeverRetry()),
        looped(),
    ],
    ids=repr,
)
def test_another_error_is_not(error):
    assert kind_of(error) in ("retry", "never")


@pytest.mark.parametrize("dialect", EXTENDED)
def test_only_a_guess_is_marked_as_inferred(start, dialect):
    host = start("class It(Bolt):\n def process(self, tup): raise eval(tup[0])", dialect)
    host.send("ConnectionRefusedError()", "Unavailable('down')", "KeyError()")
    assert [(fail["kind"], fail.get("inferred")) for fail in host.failed.values()] == [
        ("unavailable", True),
        ("unavailable", None),
        ("retry", None),
    ]
