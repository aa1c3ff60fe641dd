"""A topology under steady load, whose output shows any lost tuple and any key that moved."""

import itertools
import json
import subprocess
import threading
from collections import defaultdict
from pathlib import Path

from support import wait_until, write_files

FILES = {
    "parse.py": """
        from anybolt_client import Bolt

        class Parse(Bolt):
            def process(self, tup):
                number, key = tup["line"].split()
                self.emit([int(number), key])

        Parse().run()
    """,
    "stamp.js": """
        const { Bolt } = require("anybolt-client");

        class Stamp extends Bolt {
          process(tuple) {
            tuple.emit([tuple.get("number"), tuple.get("key"), this.taskId]);
          }
        }

        Stamp.run();
    """,
}


def is_running(pid):
    """A zombie has ended, though nobody may have reaped it yet."""
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True)
    return bool(state.stdout.strip()) and not state.stdout.strip().startswith("Z")


def pids(overview):
    workers = {place.pid for place in overview.workers}
    return workers | {it.pid for report in overview.reports for it in report.executors}


def worker_of(overview, component):
    index = next(it.worker for it in overview.assignment.executors if it.component == component)
    return overview.workers[index]


class Load:
    """Write the topology. Inside a `with` block, lines keep coming."""

    def __init__(self, folder: Path, workers, data=None, stamp=None, **more):
        self.input, self.output = (data or folder) / "in.txt", (data or folder) / "out.jsonl"
        self.file = folder / "load.yaml"
        self.input.touch()
        self.written = 0
        self.seen, self.tasks = set(), defaultdict(set)
        self._offset = 0
        topology = {
            "name": "load",
            "config": {"topology.workers": workers} | more.pop("config", {}),
            "spouts": {
                "lines": {"use": "read_file", "with": {"path": str(self.input), "follow": True}}
            },
            "bolts": {
                "parse": {
                    "python": "parse.py",
                    "fields": ["number", "key"],
                    "stateless": True,
                    "tasks": 3,
                    "inputs": [{"from": "lines"}],
                },
                "stamp": {
                    "command": "node stamp.js",
                    "fields": ["number", "key", "task"],
                    "stateless": True,
                    "parallelism": 2,
                    "tasks": 6,
                    "inputs": [{"from": "parse", "grouping": "fields", "by": ["key"]}],
                }
                | (stamp or {}),
                "out": {
                    "use": "write_file",
                    "with": {"path": str(self.output)},
                    "inputs": [{"from": "stamp"}],
                },
            },
        }
        write_files(folder, FILES | {self.file.name: json.dumps(topology | more)})

    def write(self, count):
        numbers = range(self.written, self.written + count)
        with self.input.open("a") as file:
            file.write("".join(f"{number} key{number % 40}\n" for number in numbers))
        self.written += count

    def __enter__(self):
        def feed():
            while not self._enough.wait(0.01):
                self.write(10)

        self._enough = threading.Event()
        self._feeder = threading.Thread(target=feed)
        self._feeder.start()
        return self

    def __exit__(self, *_):
        self._enough.set()
        self._feeder.join()

    def read(self):
        """Return how many different tuples have come through."""
        if self.output.exists():
            with self.output.open("rb") as file:
                file.seek(self._offset)
                for line in itertools.takewhile(lambda line: line.endswith(b"\n"), file):
                    self._offset += len(line)
                    row = json.loads(line)
                    self.seen.add(row["number"])
                    self.tasks[row["key"]].add(row["task"])
        return len(self.seen)

    def catch_up(self, more=100):
        """Wait for all that is written, and for `more`."""
        wanted = set(range(self.written + more))
        wait_until(lambda: self.read() and wanted <= self.seen, 120)

    def check(self):
        self.catch_up(0)
        assert self.seen == set(range(self.written))
        assert all(len(tasks) == 1 for tasks in self.tasks.values()), "a key changed its task"
        assert len(set().union(*self.tasks.values())) > 1
