"""A count of the lines of a log that rotates, whose output shows any line lost or repeated."""

import json
import threading
from collections import Counter, defaultdict

from anybolt import list_topologies
from runtime.project import Project
from support import wait_until

PARSE = """
import os
from anybolt_client import Unavailable

def parse(line):
    if os.path.exists("outage"):
        raise Unavailable("as the test wishes")
    key, serial = line.split()
    return key, int(serial), {version}
"""
COUNT = """
def count(key, serial, version, state):
    state.value = (state.value or 0) + 1
    return key, serial, version, state.value
"""
_LINES_A_TICK, _LINES_TO_A_FILE = 20, 5000


def is_up():
    return [(it.name, it.stage) for it in list_topologies()] == [("t", "running")]


class RotatingLog(Project):
    """Inside a `with` block, lines are added all the time, whether or not anything reads them."""

    def __init__(self, folder, keys=300):
        super().__init__(folder)
        self.input, self.fed, self.rotations = folder / "app.log", 0, 0
        self._keys = keys
        self.input.touch()
        (folder / "out").touch()
        self.topology |= {"state": "state", "stateless": True}
        self.spout("lines", use="read_file", **{"with": {"path": "app.log", "follow": True}})
        self.write_version(0)
        fields = ["key", "serial", "version"]
        self.bolt("parse", python="parse.py:parse", fields=fields)
        (folder / "count.py").write_text(COUNT)
        by_key = {"from": "parse", "grouping": "fields", "by": ["key"]}
        self.bolt("count", python="count.py:count", fields=[*fields, "total"], inputs=[by_key])
        self.sink()

    def write_version(self, version, before=""):
        (self.folder / "parse.py").write_text(before + PARSE.format(version=version))

    def __enter__(self):
        def keep_feeding():
            while not self._enough.wait(0.01):
                self.feed(_LINES_A_TICK)

        self._enough = threading.Event()
        self._feeder = threading.Thread(target=keep_feeding)
        self._feeder.start()
        return self

    def __exit__(self, *_):
        self._enough.set()
        self._feeder.join()

    def feed(self, count):
        serials = range(self.fed, self.fed + count)
        with self.input.open("a") as file:
            file.write("".join(f"k{n % self._keys} {n}\n" for n in serials))
        self.fed += count
        if self.fed // _LINES_TO_A_FILE > serials.start // _LINES_TO_A_FILE and serials.start:
            self.rotations += 1
            self.input.rename(f"{self.input}.{self.rotations}")
            self.input.touch()

    def await_version(self, version):
        """Until a line that is not written yet comes out, and has been through this code."""
        fed = self.fed
        wait_until(lambda: any(it["serial"] >= fed for it in self._last_rows()))
        assert {it["version"] for it in self._last_rows() if it["serial"] >= fed} == {version}

    def check(self):
        wait_until(lambda: (self.folder / "out").read_bytes().count(b"\n") >= self.fed)
        rows, totals = self.records("out"), defaultdict(list)
        assert sorted(it["serial"] for it in rows) == list(range(self.fed))
        for it in rows:
            totals[it["key"]].append(it["total"])
        counts = Counter(f"k{n % self._keys}" for n in range(self.fed))
        assert totals == {key: list(range(1, count + 1)) for key, count in counts.items()}
        assert not list(self.folder.glob("*.dead.jsonl"))

    def _last_rows(self):
        with (self.folder / "out").open("rb") as file:
            file.seek(max(file.seek(0, 2) - 4096, 0))
            return list(map(json.loads, file.read().split(b"\n")[1:-1]))
