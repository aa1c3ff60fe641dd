"""Topologies that run side by side while a test looks at their dashboard."""

import http.client
import json
import os
import signal
import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path

from anybolt.cluster.discovery import connect
from anybolt.cluster.errors import NotRunningError
from support import ANYBOLT, wait_until

_PARTS = str(Path(__file__).with_name("parts.py"))


def part(name, *sources, **more):
    inputs = {"inputs": [{"from": source} for source in sources]} if sources else {}
    return {"python": [_PARTS, name], "fields": ["n", "text"], **inputs, **more}


def function(name, source, fields, **more):
    return {"python": f"{_PARTS}:{name}", "fields": fields, "inputs": [{"from": source}], **more}


class Run:
    """One `anybolt run`, in a folder of its own."""

    def __init__(self, folder, name, **topology):
        self.name, self.folder, self.topology = name, folder / name, {"name": name, **topology}
        self.folder.mkdir(exist_ok=True)
        self.file = self.folder / "topology.yaml"
        self.save()

    def __enter__(self):
        with (self.folder / "log").open("w") as log:
            self.process = subprocess.Popen(
                [*ANYBOLT, "run", self.file], cwd=self.folder, stderr=log, start_new_session=True
            )
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()

    def save(self, **changes):
        self.file.write_text(json.dumps(self.topology | changes))

    def append(self, file, *rows):
        with (self.folder / file).open("a") as opened:
            opened.write("".join(f"{json.dumps(row)}\n" for row in rows))

    def ask(self, verb, *arguments):
        with connect(self.name) as control:
            return getattr(control, verb)(*arguments)

    def await_start(self):
        def started():
            assert self.process.poll() is None, (self.folder / "log").read_text()
            with suppress(NotRunningError):
                return self.ask("overview").stage == "running"
            return False

        wait_until(started)


@contextmanager
def suspended(pid):
    os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(pid, signal.SIGCONT)


@contextmanager
def serving(*arguments, **variables):
    """Give the process of `anybolt ui`, its origin, and the token that it printed."""
    command, env = [*ANYBOLT, "ui", "--port", "0", *arguments], os.environ | variables
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=env) as process:
        try:
            yield process, *process.stdout.readline().strip().split("/?token=")
            process.terminate()
            assert process.wait() == 0
        finally:
            process.kill()


def ask(origin, path, token=None, body=None, **headers):
    connection = http.client.HTTPConnection(origin.removeprefix("http://"))
    try:
        if token:
            headers["Authorization"] = f"Bearer {token}"
        connection.request("POST" if body else "GET", path, body and json.dumps(body), headers)
        response = connection.getresponse()
        response.text = response.read().decode()
        return response
    finally:
        connection.close()
