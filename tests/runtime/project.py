"""A topology in a temporary folder, built a component at a time and run by the real command."""

import contextlib
import json
import os
import shutil
import signal
import subprocess
import textwrap
from pathlib import Path

from support import ANYBOLT, anybolt, read_jsonl

PRELUDE = (
    "import os, signal, subprocess, sys, time\nimport raw\nfrom raw import first_time, record\n"
)
CLIENT = "from anybolt_client import *\n"

# Emits 0 .. count-1, and records each verdict.
NUMBERS = """
    class Numbers(Spout):
        def initialize(self, conf, context):
            self.todo, self.tracked = iter(range(conf["count"])), conf["tracked"]
        def next_tuple(self):
            if (n := next(self.todo, None)) is None:
                self.done()
            else:
                self.emit([n], tup_id=n if self.tracked else None)
        def ack(self, n):
            record("verdicts", ["ack", n])
        def fail(self, n):
            record("verdicts", ["fail", n])
    Numbers().run()
"""


class Project:
    def __init__(self, folder):
        self.folder = folder
        self.topology = {"name": "t", "config": {}, "spouts": {}, "bolts": {}}
        self._last = None
        shutil.copy(Path(__file__).with_name("raw.py"), folder)

    def configure(self, **settings):
        for name, value in settings.items():
            self.topology["config"]["topology." + name.replace("_", ".")] = value

    def spout(self, name, code=None, **keys):
        self._add("spouts", name, code, keys)

    def bolt(self, name, code=None, **keys):
        """It reads from the component before it, unless told otherwise."""
        self._add("bolts", name, code, {"inputs": [{"from": self._last}]} | keys)

    def numbers(self, count, tracked=True):
        self.spout("numbers", NUMBERS, fields=["n"], config={"count": count, "tracked": tracked})

    def lines(self, count):
        (self.folder / "in.txt").write_text("".join(f"{n}\n" for n in range(count)))
        self.spout("lines", **{"use": "read_file", "with": {"path": "in.txt"}})

    def sink(self, **keys):
        self.bolt("sink", **{"use": "write_file", "with": {"path": "out"}}, **keys)

    def _add(self, section, name, code, keys):
        if code is not None:
            client = CLIENT if ".run()" in code else ""
            (self.folder / f"{name}_.py").write_text(PRELUDE + client + textwrap.dedent(code))
            keys = {"python": f"{name}_.py"} | keys
        self.topology[section][name], self._last = keys, name

    def save(self):
        (self.folder / "t.yaml").write_text(json.dumps(self.topology, indent=1))
        return self.folder / "t.yaml"

    def run(self, *options, status=0):
        """Return its standard error."""
        return anybolt("run", self.save(), *options, status=status).stderr

    @contextlib.contextmanager
    def started(self, *options, **popen):
        with open(self.folder / "log", "w") as log:
            process = subprocess.Popen(
                [*ANYBOLT, "run", self.save(), *options], stderr=log, **popen
            )
        try:
            yield process
        finally:
            process.kill()
            process.wait()

    @property
    def log(self):
        return (self.folder / "log").read_text()

    def records(self, name):
        return read_jsonl(self.folder / name)

    def output(self):
        return [value for record in self.records("out") for value in record.values()]

    def verdicts(self):
        verdicts = self.records("verdicts")
        assert len({n for _, n in verdicts}) == len(verdicts), "a tuple got two verdicts"
        return {n: verdict for verdict, n in verdicts}


def is_running(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True)
    return state.stdout.strip()[:1] not in ("", "Z")


def children_of(pid):
    """Each child's id and command line."""
    table = subprocess.check_output(["ps", "-A", "-ww", "-o", "ppid=,pid=,args="], text=True)
    rows = [line.split(None, 2) for line in table.splitlines()]
    return {int(child): command for parent, child, command in rows if int(parent) == pid}


def send_signal(pid, number=signal.SIGKILL):
    with contextlib.suppress(ProcessLookupError):
        os.kill(pid, number)
