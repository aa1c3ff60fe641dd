"""A real run that takes events, and a sender for it."""

import http.client
import json
import re
import socket
from contextlib import closing, contextmanager
from typing import NamedTuple
from unittest.mock import patch

from runtime.project import Project
from support import wait_until

TOKEN = "a-token-of-some-length"
# It has an outage while the file `down` exists, and refuses the event "bad".
GATE = """
    class Gate(Bolt):
        def process(self, tup):
            if os.path.exists("down"):
                open("probed", "w").close()
                raise Unavailable("down")
            if tup[0] == "bad":
                raise NeverRetry("it is bad")
            self.emit(tup.values)
    Gate().run()
"""


class Reply(NamedTuple):
    status: int
    body: dict
    headers: http.client.HTTPMessage

    @classmethod
    def of(cls, response):
        with response:
            return cls(response.status, json.loads(response.read()), response.headers)

    @property
    def is_replay(self):
        return self.status == 200 and self.headers["Idempotent-Replayed"] == "true"


class Sender:
    def __init__(self, port, host="127.0.0.1", token=None):
        self.address = host, port
        self._headers = {"Authorization": f"Bearer {token}"} if token else {}

    def begin(self, body, key=None, headers=(), method="POST", path="/"):
        """Send it, and return a function that waits for the reply."""
        connection = http.client.HTTPConnection(*self.address, timeout=90)
        headers = self._headers | ({} if key is None else {"Idempotency-Key": key}) | dict(headers)
        body = json.dumps(body) if isinstance(body, dict | list) else body
        try:
            connection.request(method, path, body, headers)
        except OSError:
            connection.close()
            raise

        def reply():
            with closing(connection):
                return Reply.of(connection.getresponse())

        reply.socket = connection.sock
        return reply

    def post(self, *arguments, **keys):
        return self.begin(*arguments, **keys)()

    def connect(self, first_bytes=b""):
        connection = socket.create_connection(self.address, timeout=90)
        connection.sendall(first_bytes)
        return connection


def reply_on(connection):
    response = http.client.HTTPResponse(connection)
    response.begin()
    return Reply.of(response)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def taking(folder, state=False, gate=False, fields=("n",), **options):
    project = Project(folder)
    project.topology |= {"stateless": True} | ({"state": "state"} if state else {})
    project.spout("web", **{"use": "read_http", "with": {"port": 0} | options}, fields=fields)
    if gate:
        project.bolt("gate", GATE, fields=fields)
    project.sink()
    return project


@contextmanager
def served(project, *options):
    """The run's process, and a sender."""

    def address():
        assert run.poll() is None, project.log
        return re.search(r"taking events at http://\[?([^/\]]+)\]?:(\d+)/", project.log)

    with (
        patch.dict("os.environ", ANYBOLT_HOME=str(project.folder / "h")),
        project.started(*options) as run,
    ):
        host, port = wait_until(address).groups()
        yield run, Sender(int(port), host, project.topology["spouts"]["web"]["with"].get("token"))
