"""The scripted host, for a Python component that is given as source."""

import os
import sys
import textwrap

from scripted_host import ScriptedHost

EXTENDED = ("batch", "json", "msgpack")
DIALECTS = (*EXTENDED, "storm")
PRELUDE = """
import os, sys, threading, time
from anybolt_client import *

def gate():
    while not os.path.exists("gate"):
        time.sleep(0.005)
"""


class Host(ScriptedHost):
    def __init__(self, folder, source, dialect="batch", *, env=None, **options):
        program = folder / "component.py"
        program.write_text(PRELUDE + textwrap.dedent(source) + "\nIt().run()\n")
        env = {**os.environ, **(env or {})}
        if dialect == "msgpack":
            env["ANYBOLT_DIALECT"] = "msgpack"
        role = options.get("role", "spout" if "Spout)" in source else "bolt")
        tasks = options.get("tasks", [3])
        super().__init__(folder, [sys.executable, program], dialect, role, tasks, env)
        self.options = options
        self.launch()
        self.rows, self.failed = self.emits, self.fails

    def shake_hands(self):
        options = self.options
        streams = options.get("streams", {"default": ["out"]})
        targets = options.get("targets", dict.fromkeys(streams, "sink"))
        context = {
            "componentid": "it",
            "stream->outputfields": streams,
            "stream->target->grouping": {s: {t: {"type": "ALL"}} for s, t in targets.items()},
            "source->stream->fields": {"up": {"default": options.get("fields", ["value"])}},
        }
        limit = options.get("limit", 64 << 20)
        offer = {"state": "state" in options, "max_frame_bytes": limit}
        offer["steps"] = self.role == "spout" or offer["state"]
        self.greet(context, options.get("conf"), **offer | options.get("offer", {}))

    def start(self):
        self.shake_hands()
        if self.dialect != "storm":
            self.restore_and_start(self.options.get("state", ()))
        return self

    def send(self, *values, **options):
        self.send_rows([[value] for value in values], **options)

    def open_gate(self):
        """Let a component that is in `gate()` go on."""
        (self.folder / "gate").touch()

    @property
    def emitted(self):
        """Each row's first value, with its anchors."""
        return [(row.values[0], row.anchors) for row in self.rows]

    @property
    def values(self):
        return [row.values[0] for row in self.rows]
