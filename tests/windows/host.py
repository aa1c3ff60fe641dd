"""A scripted host for a window bolt in either client. It keeps state as the runtime would."""

import json
import select
import subprocess
import sys
from pathlib import Path

from anybolt_bridge.framing import JSON_END, BatchFrames
from spec.vectors import build_frame, open_frame

FIELDS = ["key", "time", "n"]
RESULT = ["key", "start", "end", "value", "partial"]
FIRST_TASK = 10
COMMANDS = {
    "python": [sys.executable, Path(__file__).with_name("gather.py")],
    "node": ["node", Path(__file__).with_name("gather.js")],
}


def serials(ranges):
    return [n for start, stop in zip(ranges[::2], ranges[1::2]) for n in range(start, stop)]


class Host:
    """One process, with a task for each of `settings`. Tuples come from tasks 1 to `sources`."""

    def __init__(self, client, folder, settings, sources=1, state=True, late=FIELDS):
        self.command, self.folder, self.settings = COMMANDS[client], folder, settings
        self.sources, self.has_state, self.late_fields = sources, state, late
        self.stored, self.process = [], None
        self.emitted = {"default": [], "late": [], "dead": []}

    def start(self):
        """A new process, which gets all state that has been sent so far."""
        self.close()
        with open(self.folder / "stderr", "wb") as stderr:
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": stderr}
            self.process = subprocess.Popen(self.command, bufsize=0, **pipes)
        self.sent = self.owed = 0
        self.acked, self.failed, self.unacked = [], [], []
        streams = {"default": RESULT} | ({"late": self.late_fields} if self.late_fields else {})
        context = {
            "taskid": FIRST_TASK,
            "componentid": "windows",
            "task->component": dict.fromkeys(range(1, self.sources + 1), "up"),
            "stream->outputfields": streams,
            "stream->target->grouping": {},
            "source->stream->grouping": {"up": {"default": {"type": "ALL"}}},
            "source->stream->fields": {"up": {"default": FIELDS}},
        }
        tasks = range(FIRST_TASK, FIRST_TASK + len(self.settings))
        offer = {"version": 1, "role": "bolt", "dialects": ["batch"], "tasks": list(tasks)}
        hello = {
            "pidDir": str(self.folder),
            "conf": {"settings": dict(zip(tasks, self.settings))},
            "context": context,
            "anybolt": offer | {"state": self.has_state, "max_frame_bytes": 1 << 26},
        }
        self.process.stdin.write(json.dumps(hello).encode() + JSON_END)
        reply = b""
        while not reply.endswith(JSON_END):
            reply += self._read()
        self.frames = BatchFrames(1 << 26)
        for message in self.stored:
            self.process.stdin.write(build_frame(message))
        self.request("start")
        return self

    def _read(self):
        assert select.select([self.process.stdout], [], [], 90)[0], self.stderr
        if not (data := self.process.stdout.read(1 << 16)):
            raise EOFError(self.stderr)
        return data

    def until(self, condition):
        while not condition():
            for message in map(open_frame, self.frames.feed(self._read())):
                self._hear(message)

    def _hear(self, message):
        kind = message["type"]
        if kind == "sync":
            self.owed -= message["count"]
        elif kind == "state":
            assert self.has_state
            self.stored.append(message)
        elif kind == "ack":
            self.acked += serials(message["ranges"])
        elif kind == "fail":
            self.failed += [message] * len(serials(message["ranges"]))
        elif kind == "emit":
            stream = "dead" if "reject" in message else message["stream"]
            assert ("base" in message) == (stream == "late") != ("first" in message)
            index = message["task"] - FIRST_TASK
            self.emitted[stream] += [(index, list(row)) for row in zip(*message["columns"])]
            if "first" in message:
                self.unacked += [message["first"], message["first"] + message["count"]]

    def request(self, kind, **keys):
        """A heartbeat follows, so that all which the request caused has been heard."""
        for message in ({"type": kind, **keys}, {"type": "heartbeat"}):
            self.process.stdin.write(build_frame(message))
            self.owed = 1
            self.until(lambda: not self.owed)

    def send(self, *rows, source=1, index=0):
        first, self.sent = self.sent + 1, self.sent + len(rows)
        origin = {"comp": "up", "stream": "default", "source": source, "task": FIRST_TASK + index}
        columns = [list(column) for column in zip(*rows)]
        self.request("tuples", first=first, count=len(rows), columns=columns, **origin)

    def ack_results(self):
        ranges, self.unacked = self.unacked, []
        if ranges:
            self.request("ack", ranges=ranges)

    def end(self, finished):
        self.request("cleanup", finished=finished)
        self.ack_results()

    def rows(self, stream="default", index=0):
        return [row for task, row in self.emitted[stream] if task == index]

    @property
    def keys(self):
        """The state keys that are set now, of all tasks."""
        keys = set()
        for message in self.stored:
            keys |= {json.dumps([message["task"], key]) for key in message["keys"]}
            keys -= {json.dumps([message["task"], key]) for key in message.get("deleted", ())}
        return [json.loads(key)[1] for key in keys]

    @property
    def stderr(self):
        return (self.folder / "stderr").read_text()

    def close(self):
        if self.process:
            self.process.kill()
            self.process.wait()
            self.process.stdin.close()
            self.process.stdout.close()
