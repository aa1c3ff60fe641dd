"""A scripted host for one real client process, which checks all that it hears."""

import json
import os
import select
import subprocess
import sys
import textwrap
from collections import deque, namedtuple
from itertools import accumulate, chain, repeat

from anybolt_bridge.framing import JSON_END, BatchFrames, JsonFrames, MsgpackFrames
from anybolt_bridge.values import pack
from spec.vectors import build_frame, open_frame

# "storm" is JSON with no offer.
EXTENDED = ("batch", "json", "msgpack")
DIALECTS = (*EXTENDED, "storm")
PATIENCE = 90
PRELUDE = """
import os, sys, threading, time
from anybolt_client import *

def gate():
    while not os.path.exists("gate"):
        time.sleep(0.005)
"""
Row = namedtuple("Row", "values anchors stream task serial direct reject")


def anchors_of(frame):
    if "base" not in frame:
        return [[]] * frame["count"]
    repeats = frame.get("repeats", [1] * frame["count"])
    sizes = frame.get("sizes", [1] * len(repeats))
    parents = [frame["base"] + offset for offset in frame.get("parents", range(sum(sizes)))]
    assert len(sizes) == len(repeats)
    assert (sum(sizes), sum(repeats)) == (len(parents), frame["count"])
    sets = [parents[stop - size : stop] for size, stop in zip(sizes, accumulate(sizes))]
    return list(chain.from_iterable(map(repeat, sets, repeats)))


class Host:
    """Inputs are known by their serials, from 1, in every dialect."""

    def __init__(self, folder, source, dialect="batch", *, env=None, **options):
        self.dialect = dialect
        self.folder = folder
        self.options = options
        self.role = "spout" if "Spout)" in source else "bolt"
        program = folder / "component.py"
        program.write_text(PRELUDE + textwrap.dedent(source) + "\nIt().run()\n")
        environment = {**os.environ, **(env or {})}
        if dialect == "msgpack":
            environment["ANYBOLT_DIALECT"] = "msgpack"
        with open(folder / "stderr", "wb") as stderr:
            self.process = subprocess.Popen(
                [sys.executable, program],
                cwd=folder,
                env=environment,
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=stderr,
            )
        self.frames = MsgpackFrames() if dialect == "msgpack" else JsonFrames()
        self.unread = deque()
        self.messages, self.rows, self.logs, self.errors = [], [], [], []
        self.acked, self.failed, self.extended, self.state = [], {}, [], {}
        self.sent = self.asked = self.answered = 0
        self.is_batch = False

    def write(self, data):
        rest = memoryview(data)
        while rest:
            rest = rest[self.process.stdin.write(rest) :]

    def read(self):
        assert select.select([self.process.stdout], [], [], PATIENCE)[0], self.stderr
        return self.process.stdout.read(1 << 16)

    def encode(self, message):
        if self.is_batch:
            return build_frame(message)
        return (
            pack(message) if self.dialect == "msgpack" else json.dumps(message).encode() + JSON_END
        )

    def shake_hands(self):
        options = self.options
        streams = options.get("streams", {"default": ["out"]})
        targets = options.get("targets", dict.fromkeys(streams, "sink"))
        hello = {
            "pidDir": str(self.folder),
            "conf": options.get("conf", {}),
            "context": {
                "taskid": 3,
                "componentid": "it",
                "stream->outputfields": streams,
                "stream->target->grouping": {s: {t: {"type": "ALL"}} for s, t in targets.items()},
                "source->stream->fields": {"up": {"default": options.get("fields", ["value"])}},
            },
        }
        if self.dialect != "storm":
            hello["anybolt"] = {
                "version": 1,
                "role": options.get("role", self.role),
                "dialects": [self.dialect],
                "tasks": options.get("tasks", [3]),
                "state": "state" in options,
                "max_frame_bytes": options.get("limit", 64 << 20),
            }
        self.write(self.encode(hello))
        self.reply = self.receive()
        if self.dialect == "batch":
            self.is_batch, self.frames = True, BatchFrames(hello["anybolt"]["max_frame_bytes"])

    def start(self):
        self.shake_hands()
        if self.dialect != "storm":
            for stored in self.options.get("state", ()):
                self.write(self.encode(self.named("state", task=3, **stored)))
            self.request("start")
        return self

    def named(self, name, **keys):
        return {"type" if self.is_batch else "command": name, **keys}

    def receive(self):
        while not self.unread:
            if not (data := self.read()):
                raise EOFError(self.stderr)
            decode = open_frame if self.is_batch else json.loads
            found = self.frames.feed(data)
            self.unread += found if self.dialect == "msgpack" else map(decode, found)
        return self.unread.popleft()

    def hear(self):
        message = self.receive()
        name = message["name_"] = message.get("type") or message["command"]
        self.messages.append(message)
        if name == "sync":
            self.answered += message.get("count", 1)
            assert self.answered <= self.asked
        elif name == "emit":
            self.hear_emit(message)
        elif name in ("ack", "fail", "extend"):
            self.hear_verdict(name, message)
        elif name == "state":
            keys = [tuple(k) if isinstance(k, list) else k for k in message.get("keys", ())]
            self.state.update(zip(keys, message.get("values", ()), strict=True))
            for key in message.get("deleted", ()):
                self.state.pop(tuple(key) if isinstance(key, list) else key, None)
        elif name in ("log", "error"):
            (self.logs if name == "log" else self.errors).append(message["msg"])

    def hear_emit(self, message):
        stream, reject = message.get("stream", "default"), message.get("reject")
        if self.is_batch:
            count, first = message["count"], message.get("first")
            assert all(len(column) == count for column in message["columns"])
            parts = zip(
                [[column[at] for column in message["columns"]] for at in range(count)],
                anchors_of(message),
                range(first, first + count) if first else repeat(None),
                message.get("direct", repeat(None)),
            )
        else:
            anchors = [int(anchor) for anchor in message.get("anchors", ())]
            parts = [(message["tuple"], anchors, message.get("id"), message.get("task"))]
        task = message["task"] if self.is_batch else 3
        settled = {*self.acked, *self.failed}
        for values, anchors, serial, direct in parts:
            assert settled.isdisjoint(anchors), "an anchor was already settled"
            self.rows.append(Row(values, anchors, stream, task, serial, direct, reject))

    def hear_verdict(self, name, message):
        if self.is_batch:
            ranges = message["ranges"]
            serials = list(chain.from_iterable(map(range, ranges[::2], ranges[1::2])))
        else:
            serials = [] if message["id"] == "__tick" else [int(message["id"])]
        assert {*self.acked, *self.failed}.isdisjoint(serials), "settled twice"
        if name == "fail":
            self.failed.update(dict.fromkeys(serials, message))
        else:
            (self.acked if name == "ack" else self.extended).extend(serials)

    def until(self, condition):
        while not condition():
            self.hear()

    def settle(self):
        self.until(lambda: self.answered == self.asked)

    def system(self, stream, values=()):
        keys = {"id": stream, "comp": "__system", "stream": stream, "task": -1}
        return self.encode({**keys, "tuple": list(values)})

    def request(self, name, wait=True, **keys):
        self.asked += 1
        if self.is_batch or self.role == "spout" or name == "start":
            self.write(self.encode(self.named(name, **keys)))
        else:
            signal = b"" if name == "heartbeat" else self.system("__" + name, keys.values())
            self.write(signal + self.system("__heartbeat"))
        if wait:
            self.settle()

    def send(self, *values, **options):
        self.send_rows([[value] for value in values], **options)

    def send_rows(self, rows, wait=True, task=3, comp="up", stream="default"):
        first, self.sent = self.sent + 1, self.sent + len(rows)
        origin = {"comp": comp, "stream": stream}
        if self.is_batch:
            keys = {"task": task, "source": 2, "first": first, "count": len(rows), **origin}
            self.request("tuples", wait, columns=[list(c) for c in zip(*rows)], **keys)
            return
        tuples = [
            {"id": str(n), "task": 2, "tuple": r, **origin} for n, r in enumerate(rows, first)
        ]
        self.write(b"".join(map(self.encode, tuples)))
        self.request("heartbeat", wait)

    def next(self, count=100, task=3, wait=True):
        self.request("next", wait, **({"task": task, "count": count} if self.is_batch else {}))

    def verdict(self, name, start, stop=None):
        if self.is_batch:
            self.request(name, ranges=[start, stop or start + 1], reason="test")
        else:
            for serial in range(start, stop or start + 1):
                self.request(name, id=serial)

    def answer_task_ids(self, tasks):
        self.write(self.encode({"type": "task_ids", "tasks": tasks} if self.is_batch else tasks))

    def open_gate(self):
        """Let a component that is in `gate()` go on."""
        (self.folder / "gate").touch()

    def of_kind(self, name):
        return [message for message in self.messages if message["name_"] == name]

    @property
    def emitted(self):
        """Each row's first value, with its anchors."""
        return [(row.values[0], row.anchors) for row in self.rows]

    @property
    def values(self):
        return [row.values[0] for row in self.rows]

    @property
    def stderr(self):
        return (self.folder / "stderr").read_text()

    def status(self):
        return self.process.wait(PATIENCE)

    def hang_up(self):
        self.process.stdin.close()
        return self.status()

    def close(self):
        self.process.kill()
        self.process.wait()
        self.process.stdin.close()
        self.process.stdout.close()
