import json
import re
import subprocess
import uuid
from contextlib import contextmanager

import pytest

from support import ANYBOLT, anybolt, read_jsonl, write_files

# A restart would hide it.
_CRASH = re.compile(r'File ".*/connectors/kafka/')


class Job:
    """A chain of components in a temporary folder. Its name serves as a topic's and a group's."""

    def __init__(self, folder):
        self.folder = folder
        self.name = f"t{uuid.uuid4().hex[:12]}"
        self.topology = {"name": "t", "config": {}, "spouts": {}, "bolts": {}}
        self._last = None

    def configure(self, **settings):
        for name, value in settings.items():
            self.topology["config"]["topology." + name.replace("_", ".")] = value

    def add(self, name, **keys):
        """The first is the spout. A name that is there already is replaced."""
        if self._last is None or name in self.topology["spouts"]:
            self.topology["spouts"][name] = keys
        else:
            self.topology["bolts"][name] = {"inputs": [{"from": self._last}]} | keys
        self._last = name

    def use(self, name, builtin, options, **keys):
        self.add(name, use=builtin, **{"with": options}, **keys)

    def read_kafka(self, brokers, keys=None, **options):
        defaults = {"brokers": brokers, "topics": [self.name], "group": self.name}
        self.use("events", "read_kafka", defaults | options, **keys or {})

    def write_kafka(self, brokers, **options):
        self.use("out", "write_kafka", {"brokers": brokers} | options)

    def read_rows(self, rows):
        write_files(self.folder, {"in.jsonl": "".join(json.dumps(row) + "\n" for row in rows)})
        self.use("rows", "read_file", {"path": "in.jsonl", "format": "jsonl"}, fields=[*rows[0]])

    def write_file(self):
        self.use("sink", "write_file", {"path": "out.jsonl", "sync": False})

    def python_bolt(self, code, fields):
        write_files(self.folder, {"bolt.py": code})
        self.add("bolt", python="bolt.py", fields=fields, stateless=True)

    def save(self):
        (self.folder / "t.yaml").write_text(json.dumps(self.topology, indent=1))
        return self.folder / "t.yaml"

    def run(self, status=0, **options):
        """Return its standard error."""
        log = anybolt("run", self.save(), status=status, **options).stderr
        assert not _CRASH.search(log), log
        return log

    @contextmanager
    def started(self, **options):
        with open(self.folder / "log", "a") as log:
            process = subprocess.Popen([*ANYBOLT, "run", self.save()], stderr=log, **options)
        try:
            yield process
        finally:
            process.kill()
            process.wait()
            print(self.log)
        assert not _CRASH.search(self.log)

    def processes(self, process):
        """The command line of each descendant, by its id."""
        table = subprocess.check_output(["ps", "-A", "-ww", "-o", "ppid=,pid=,args="], text=True)
        rows = [line.split(None, 2) for line in table.splitlines()]
        found, parents = {}, {process.pid}
        while children := {
            int(child): line for parent, child, line in rows if int(parent) in parents
        }:
            found |= children
            parents = set(children)
        return found

    def stop(self, process):
        process.terminate()
        assert process.wait(90) == 0

    @property
    def log(self):
        return (self.folder / "log").read_text()

    def rows(self):
        return read_jsonl(self.folder / "out.jsonl")

    def offsets(self):
        return {row["offset"] for row in self.rows()}

    def dead_letters(self):
        return read_jsonl(self.folder / "t.dead.jsonl")


@pytest.fixture
def job(tmp_path):
    return Job(tmp_path)


@pytest.fixture
def other_job(tmp_path_factory):
    return Job(tmp_path_factory.mktemp("other"))
