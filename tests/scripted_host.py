"""A scripted host for one real client process, which checks all that it hears."""

import json
import select
import subprocess
from collections import deque, namedtuple
from contextlib import suppress
from itertools import accumulate, chain, repeat

from anybolt_bridge.framing import JSON_END, BatchFrames, JsonFrames, MsgpackFrames
from anybolt_bridge.values import pack
from spec.vectors import build_frame, open_frame

PATIENCE = 90
Row = namedtuple("Row", "values anchors stream task serial direct reject")
Step = namedtuple("Step", "inputs values state notify")  # the values are of emits with no anchors


def framed(message):
    """A message in the JSON dialect. Bytes go as they are."""
    if isinstance(message, bytes):
        return message
    return json.dumps(message, separators=(",", ":")).encode() + JSON_END


def data(tuple_id, *values, comp="up", stream="default", task=2):
    """A tuple in a classic dialect."""
    return {"id": str(tuple_id), "comp": comp, "stream": stream, "task": task, "tuple": [*values]}


def system(stream, *values):
    comp = None if stream == "__heartbeat" else "__system"
    return data(stream, *values, comp=comp, stream=stream, task=-1)


def serials_in(ranges):
    return list(chain.from_iterable(map(range, ranges[::2], ranges[1::2])))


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


class ScriptedHost:
    """Inputs are known by their serials in every dialect. "storm" is JSON with no offer."""

    def __init__(self, folder, command, dialect="batch", role="bolt", tasks=(3,), env=None):
        self.folder, self.command, self.env = folder, command, env
        self.dialect, self.role, self.tasks = dialect, role, list(tasks)
        self.process = None

    def launch(self):
        """Start a process, in place of any earlier one, and forget what that one sent."""
        if self.process:
            self.close()
        with open(self.folder / "stderr", "wb") as stderr:
            self.process = subprocess.Popen(
                self.command,
                cwd=self.folder,
                env=self.env,
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=stderr,
            )
        self.frames = MsgpackFrames() if self.dialect == "msgpack" else JsonFrames()
        self.unread = deque()
        self.messages, self.emits, self.logs, self.errors = [], [], [], []
        self.acked, self.fails, self.extended, self.state = [], {}, [], {}
        self.steps, self.stepped = [], (0, 0)
        self.sent = self.asked = self.answered = 0
        self.is_batch = False

    def write(self, encoded):
        rest = memoryview(encoded)
        # A client may rightly end before this. Its exit shows when it is next read from.
        with suppress(BrokenPipeError):
            while rest:
                rest = rest[self.process.stdin.write(rest) :]

    def read(self):
        assert select.select([self.process.stdout], [], [], PATIENCE)[0], self.stderr
        return self.process.stdout.read(1 << 16)

    def encode(self, message):
        if self.is_batch:
            return build_frame(message)
        return pack(message) if self.dialect == "msgpack" else framed(message)

    def greet(self, context, conf=None, **offered):
        """Shake hands. `offered` adds to the offer, or replaces its keys."""
        context = {"taskid": self.tasks[0], **context}
        hello = {"pidDir": str(self.folder), "conf": conf or {}, "context": context}
        offer = {"version": 1, "role": self.role, "dialects": [self.dialect], "tasks": self.tasks}
        offer |= {"max_frame_bytes": 64 << 20, **offered}
        self.write(self.encode(hello if self.dialect == "storm" else hello | {"anybolt": offer}))
        self.reply = self.receive()
        if self.dialect == "batch":
            self.is_batch, self.frames = True, BatchFrames(offer["max_frame_bytes"])

    def restore_and_start(self, stored):
        for columns in stored:
            self.write(self.encode(self.named("state", **{"task": self.tasks[0], **columns})))
        self.request("start")

    def named(self, name, **keys):
        return {"type" if self.is_batch else "command": name, **keys}

    def receive(self):
        while not self.unread:
            if not (read := self.read()):
                raise EOFError(self.stderr)
            decode = open_frame if self.is_batch else json.loads
            found = self.frames.feed(read)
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
            self.hear_state(message)
        elif name == "step":
            self.hear_step(message)
        elif name in ("log", "error"):
            (self.logs if name == "log" else self.errors).append(message["msg"])

    def hear_state(self, message):
        keys = [tuple(k) if isinstance(k, list) else k for k in message.get("keys", ())]
        self.state.update(zip(keys, message.get("values", ()), strict=True))
        for key in message.get("deleted", ()):
            self.state.pop(tuple(key) if isinstance(key, list) else key, None)

    def hear_step(self, message):
        assert self.reply["anybolt"].get("steps"), "it did not accept steps"
        named = message.get("inputs", [])
        inputs = serials_in(named) if self.is_batch else list(map(int, named))
        assert {*self.acked, *self.fails}.isdisjoint(inputs), "it named a settled input"
        emits, messages = self.stepped
        values = [row.values for row in self.emits[emits:] if not row.anchors]
        changed = any(one["name_"] == "state" for one in self.messages[messages:])
        state = dict(self.state) if changed else None
        self.steps.append(Step(sorted(inputs), values, state, bool(message.get("notify"))))
        self.stepped = (len(self.emits), len(self.messages))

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
        task = message["task"] if self.is_batch else self.tasks[0]
        settled = {*self.acked, *self.fails}
        for values, anchors, serial, direct in parts:
            assert settled.isdisjoint(anchors), "an anchor was already settled"
            self.emits.append(Row(values, anchors, stream, task, serial, direct, reject))

    def hear_verdict(self, name, message):
        if self.is_batch:
            serials = serials_in(message["ranges"])
        else:
            serials = [] if message["id"] == "__tick" else [int(message["id"])]
        assert {*self.acked, *self.fails}.isdisjoint(serials), "settled twice"
        if name == "fail":
            self.fails.update(dict.fromkeys(serials, message))
        else:
            (self.acked if name == "ack" else self.extended).extend(serials)

    def until(self, condition):
        while not condition():
            self.hear()

    def settle(self):
        self.until(lambda: self.answered == self.asked)

    def request(self, name, wait=True, **keys):
        self.asked += 1
        if self.is_batch or self.role == "spout" or name == "start":
            self.write(self.encode(self.named(name, **keys)))
        else:
            signal = [] if name == "heartbeat" else [system("__" + name, *keys.values())]
            self.write(b"".join(map(self.encode, [*signal, system("__heartbeat")])))
        if wait:
            self.settle()

    def send_rows(self, rows, wait=True, task=3, comp="up", stream="default", source=2, **numbers):
        """For an exact sink, `numbers` are the `number` and `after` of the first row."""
        first, self.sent = self.sent + 1, self.sent + len(rows)
        origin = {"comp": comp, "stream": stream}
        if self.is_batch:
            keys = {"task": task, "source": source, "first": first, "count": len(rows), **origin}
            self.request("tuples", wait, columns=[list(c) for c in zip(*rows)], **keys, **numbers)
            return
        tuples = [data(n, *row, task=source, **origin) for n, row in enumerate(rows, first)]
        for message in tuples if numbers else ():
            message.update(numbers)
            numbers = {"number": numbers["number"] + 1, "after": numbers["number"]}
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

    def of_kind(self, name):
        return [message for message in self.messages if message["name_"] == name]

    @property
    def stderr(self):
        return (self.folder / "stderr").read_text()

    def status(self):
        return self.process.wait(PATIENCE)

    def hang_up(self):
        self.process.stdin.close()
        return self.status()

    def close(self):
        if self.process:
            self.process.kill()
            self.process.wait()
            self.process.stdin.close()
            self.process.stdout.close()
