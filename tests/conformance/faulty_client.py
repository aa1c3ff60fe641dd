"""A whole client and test program that shares no code with ours. Its argument is a fault to have.

A fault's name starts with the one rule that it breaks. With `none`, it passes every case.
"""

import copy
import json
import math
import os
import struct
import sys
import time
from collections import deque, namedtuple
from functools import partial

FAULT = sys.argv[1]
ROLE = os.environ.get("ANYBOLT_TEST_ROLE", "bolt")
SIGNALS = {"__heartbeat", "__tick", "__flush", "__cleanup"}


class Stdio:
    def __init__(self):
        self.output = os.fdopen(os.dup(1), "wb")
        self.writes = 0
        if FAULT != "F1":
            sys.stdout = sys.stderr

    def read(self):
        return os.read(0, 1 << 20)

    def write(self, data, urgent):
        self.output.write(data)
        self.writes += 1
        is_held = {"F4-always": True, "F4": not urgent, "F4-syncs": self.writes > 1}.get(FAULT)
        if not is_held:
            self.output.flush()


class ZeroMq:
    def __init__(self, endpoint):
        import zmq

        self.zmq, self.acks = zmq, 0
        self.socket = zmq.Context().socket(zmq.DEALER)
        self.socket.linger = 0
        self.socket.sndhwm = 2
        if key_file := os.environ.get("ANYBOLT_KEY_FILE"):
            with open(key_file) as file:
                keys = {name: key.encode() for name, key in json.load(file).items()}
            self.socket.curve_publickey = keys["public"]
            self.socket.curve_secretkey = keys["secret"]
            self.socket.curve_serverkey = keys["server"]
        elif endpoint.startswith("tcp") and FAULT != "Z4":
            sys.exit("no keys")
        self.monitor = self.socket.get_monitor_socket(zmq.EVENT_DISCONNECTED)
        self.socket.connect(endpoint)
        for _ in range({"Z1": 2, "Z1-never": 0}.get(FAULT, 1)):
            self.socket.send(b"hello")

    def read(self):
        watched = [self.socket] if FAULT == "Z3" else [self.socket, self.monitor]
        ready = self.zmq.select(watched, [], [])[0]
        return self.socket.recv() if self.socket in ready else b""

    def write(self, data, urgent):
        self.acks += b'"ack"' in data
        is_later_ack = self.acks > 100 and b'"ack"' in data
        may_drop = {"Z2": len(data) >= 1000, "Z2-acks": is_later_ack}.get(FAULT)
        if not may_drop or self.socket.poll(0, self.zmq.POLLOUT):
            self.socket.send(data)


class Wire:
    def __init__(self):
        endpoint = os.environ.get("ANYBOLT_ENDPOINT")
        self.link = ZeroMq(endpoint) if endpoint else Stdio()
        self.dialect = os.environ.get("ANYBOLT_DIALECT", "json")
        self.limit = 1 << 26
        self.unread = b""
        self.waiting = deque()

    def pack(self, value):
        import msgpack

        return msgpack.packb(value)

    def unpack(self, data):
        import msgpack

        hook = (lambda code, data: None) if FAULT == "V3" else msgpack.ExtType
        return msgpack.unpackb(data, ext_hook=hook)

    def send(self, name, **keys):
        if self.dialect == "batch":
            data = self.pack({"type": name, **keys})
            if len(data) > self.limit and not FAULT.startswith("D9"):
                raise ValueError("too long")
            data = len(data).to_bytes(4) + data
        else:
            keys |= {"command": name} if name else {}
            if self.dialect == "msgpack":
                data = self.pack(keys)
            elif name == "log" and FAULT == "F1-quote":
                text = keys["msg"].replace("\\", "\\\\").replace("\n", "\\n")
                data = f'{{"command": "log", "level": 3, "msg": "{text}"}}\nend\n'.encode()
            else:
                data = json.dumps(keys, allow_nan=FAULT == "F1-nan").encode() + b"\nend\n"
        self.link.write(data, name in (None, "sync"))

    def cut(self):
        if self.dialect == "json":
            text, end, rest = self.unread.partition(b"\nend\n")
            if end:
                self.unread = b"" if FAULT == "F2-many" else rest
                return json.loads(text)
        elif self.dialect == "msgpack":
            import msgpack

            unpacker = msgpack.Unpacker()
            unpacker.feed(self.unread)
            for message in unpacker:
                self.unread = self.unread[unpacker.tell() :]
                return message
        elif len(self.unread) >= (end := 4 + int.from_bytes(self.unread[:4])):
            data, self.unread = self.unread[4:end], self.unread[end:]
            return self.unpack(data)
        return None

    def receive(self):
        while (message := self.cut()) is None:
            if FAULT == "E2-fail" and ROLE == "manual-bolt" and steps.is_open:
                steps.end()
            data = self.link.read()
            while not data and FAULT == "F5":
                time.sleep(1)
            if not data and FAULT == "F5-junk":
                self.link.write(b"null\nend\n", True)
            if not data and FAULT == "F5-ack":
                self.send("ack", id=None)
            if not data and FAULT == "F5-sync":
                sync()
            if not data and FAULT == "F1-buffered":
                self.link.write(b"starting\n", True)
            if not data or (FAULT == "F3" and len(self.unread) > 1 << 19):
                sys.exit()
            if FAULT == "F2-character":
                data = data.decode(errors="replace").encode()
            if FAULT == "V1-latin":
                data = data.decode("latin-1").encode()
            self.unread += data
            if FAULT == "F2" and not data.endswith(b"\nend\n"):
                sys.exit("half a message")
        if FAULT == "F6" and "x-unknown" in message:
            sys.exit("an unknown key")
        return message

    def task_ids(self):
        while True:
            message = self.receive()
            if isinstance(message, list) or message.get("type") == "task_ids":
                return message if isinstance(message, list) else message["tasks"]
            if FAULT != "M3":
                self.waiting.append(message)


class Steps:
    def __init__(self):
        self.is_open = False
        self.inputs = []
        self.callbacks = []
        self.unsaved = deque()

    def end(self, *causes):
        self.inputs += [id for id in causes if self.is_open and id not in self.inputs]
        if has_steps and self.is_open and FAULT != "E1-never":
            ids = [] if FAULT == "E2" else self.inputs
            inputs = [edge for id in ids for edge in (id, id + 1)] if is_batch else ids
            wire.send("step", inputs=inputs, notify=bool(self.callbacks) and FAULT != "E7-silent")
            self.unsaved += [self.callbacks] if self.callbacks else []
        self.is_open, self.callbacks = False, []
        self.inputs = self.inputs if FAULT == "E3" else []

    def saved(self, count):
        for _ in range(len(self.unsaved) if FAULT == "E7-count" else count):
            for callback in self.unsaved.popleft():
                callback()


class Sink:
    def __init__(self, task):
        self.task = task
        self.terms = offer["sinks"][str(task.id)]
        self.path = f"{conf['test.folder']}/{self.terms['id']}"
        self.remembered = self.stored()
        if self.remembered > self.terms["last"] and FAULT != "K5":
            sys.exit(1 if FAULT == "K5-status" else 78)

    def stored(self):
        if not os.path.exists(self.path):
            return 0
        with open(self.path) as file:
            return json.loads(file.readlines()[-1])["number"]

    def take(self, rows, number, after):
        own = self.remembered if FAULT == "K4" else self.stored()
        own = own if FAULT == "K2-acked" else max(own, self.terms["acked"])
        new = rows if FAULT == "K2" else rows[max(0, own + 1 - number) :]
        verdict, why = "ack", {}
        if FAULT != "K3" and (number - 1 if FAULT == "K3-dense" else after) > own:
            verdict, why = "fail", {"alone": FAULT == "K3-alone"}
        elif any(action == "raise" for _, action, _ in new):
            verdict = "ack" if FAULT == "K1" else "fail"
        elif new:
            self.remembered = number if FAULT == "K1-first" else number + len(rows) - 1
            line = {"number": self.remembered, "values": [value for *_, value in new]}
            with open(self.path, "a") as file:
                print(json.dumps(line), file=file)
        for id, *_ in rows:
            self.task.settle(verdict, id, **why)


class Windows:
    def __init__(self, task):
        self.task, self.counts, self.watermark = task, {}, -math.inf

    def restore(self):
        self.counts = dict(self.task.state.get("counts", []))
        if FAULT != "W4-restart":
            self.watermark = self.task.state.get("watermark", -math.inf)

    def save(self):
        before = dict(self.task.state)
        self.task.state |= {"counts": [*self.counts.items()], "watermark": self.watermark}
        self.task.save(before)

    def take(self, id, at):
        start = at // 10 * 10
        is_late = start + 10 <= self.watermark
        if not is_late:
            self.counts[start] = self.counts.get(start, 0) + 1
        if FAULT != "W2" and not (is_late and FAULT == "W2-late"):
            wire.send("times", ranges=[id, id + 1], times=struct.pack("<d", at), late=int(is_late))
        if not is_late:
            self.save()
            steps.end(id)
        self.task.settle("fail" if is_late else "ack", id)
        if FAULT == "W4":
            self.close(at - 2)

    def advance(self, watermark):
        self.watermark = watermark if FAULT == "W4-lower" else max(self.watermark, watermark)
        if self.counts or FAULT != "W3-floor":
            self.task.note("floor", time=max(self.watermark - 10, -1e9))
        later.append(self.close) if FAULT == "W3" else self.close()

    def close(self, until=None):
        until = self.watermark if until is None else until
        for start in sorted(start for start in self.counts if start + 10 <= until):
            self.task.emit([start, self.counts.pop(start)])
        self.save()
        later.append(steps.end) if FAULT == "W3-step" else steps.end()


class Origins:
    def __init__(self, task):
        self.task, self.requests, self.is_wanted = task, {}, False
        self.is_wanted = FAULT == "O1" and "event_time" in (offer or {})

    def unread(self):
        return {origin for *_, origin in self.task.entries}

    def list(self):
        self.is_wanted = True
        self.task.note("origins", opened=sorted(self.unread())[: 1 if FAULT == "O2" else None])

    def catch_up(self, id, origins):
        if FAULT != "O4-unknown" or self.unread().issuperset(origins):
            self.requests = {id: origins} | ({} if FAULT == "O4" else self.requests)

    def next(self):
        if self.task.entries:
            _, value, origin = self.task.entries.popleft()
            self.task.emit(value, **{"origin": origin} if self.is_wanted else {})
            if FAULT != "O3-step":
                steps.end()
            has_ended = origin not in self.unread() or FAULT == "O3"
            if has_ended and self.is_wanted and conf["test.finite"]:
                self.task.note("origins", ended=[origin])
        for id, origins in list(self.requests.items()):
            if self.unread().isdisjoint(origins) or FAULT == "O3-soon":
                del self.requests[id]
                self.task.note("caught_up", id=id)
        steps.end()


class Task:
    def __init__(self, id):
        self.id = id
        self.count = 0
        self.held = []
        self.entries = deque(conf.get("test.steps", []))
        self.state = {}
        self.said_done = False
        self.gathered = []
        self.windows, self.origins = Windows(self), Origins(self)
        self.sink = Sink(self) if is_exact and ROLE == "exact-sink" and "sinks" in offer else None

    def emit(self, value, stream="default", anchors=(), id=None, to=None, ask=False, **extra):
        ask = ask or (FAULT == "M3" and to is None)
        stream = {"M2": "undeclared", "M5": "default"}.get(FAULT, stream)
        value = value.strip() if FAULT == "V1" and isinstance(value, str) else value
        anchors = () if FAULT == "B8" else anchors
        extra |= {"stream": None if FAULT == "M1" else stream, "need_task_ids": ask}
        if not is_batch:
            extra |= {} if id is None else {"id": id}
            extra |= {} if to is None else {"task": to}
            wire.send("emit", tuple=[value], anchors=list(anchors), **extra)
        else:
            if anchors:
                parents = struct.pack(f"<{len(anchors)}I", *[each - 1 for each in anchors])
                extra |= {"base": 1, "parents": parents, "sizes": struct.pack("<I", len(anchors))}
            if id is not None:
                tracked.append((self, id))
                extra["first"] = 1 if FAULT == "D6" else len(tracked)
            extra |= {} if to is None else {"direct": struct.pack("<I", to)}
            column = wire.pack([value] * (2 if FAULT == "D2" else 1))
            if FAULT == "D4" and stream == "other" and anchors and not isinstance(value, list):
                later.append(lambda: wire.send("emit", task=3, count=1, columns=[column], **extra))
            else:
                task = {"N3-first": 3, "N3-unknown": 99}.get(FAULT, self.id)
                wire.send("emit", task=task, count=1, columns=[column], **extra)
        steps.is_open |= not anchors
        if ask and FAULT == "E5-waits":
            steps.end()
        return wire.task_ids() if ask or (FAULT == "M4" and to) else None

    def note(self, name, **keys):
        wire.send(name, **keys, **({"task": self.id} if is_batch else {}))

    def settle(self, verb, id, **why):
        why = why if FAULT == "N1" or accepted else {}
        why = {key: value for key, value in why.items() if (FAULT, key) != ("X7", "reason")}
        if FAULT == "D8" or (FAULT == "D4" and later):
            later.append(lambda: wire.send(verb, ranges=[id, id + 1], **why))
        elif is_batch:
            wire.send(verb, ranges=[id, id + 1], **why)
        else:
            wire.send(verb, id=int(id) if FAULT == "B5" else id, **why)

    def save(self, before):
        keys = [key for key in self.state if before.get(key, ()) != self.state[key]]
        changes = {"keys": keys, "values": [self.state[key] for key in keys]}
        changes["deleted"] = [key for key in before if key not in self.state]
        if any(changes.values()):
            steps.is_open = True
            self.note("state", **{k: wire.pack(v) if is_batch else v for k, v in changes.items()})

    def restore(self, message):
        if FAULT == "X5-refuses":
            sys.exit("an unknown command")
        keys, values, deleted = (
            wire.unpack(message.get(part, b"\x90")) if is_batch else message[part]
            for part in ("keys", "values", "deleted")
        )
        is_lost = (FAULT, ROLE) == ("E5-restore", "position-spout")
        self.state |= {} if is_lost else dict(zip(keys, values))
        for key in [] if FAULT == "X5" else deleted:
            del self.state[key]

    def process(self, id, origin, values, message):
        if origin[1] in ("__finish", "__abort"):
            return self.coordinate(id, origin[1], *values)
        if ROLE in ("column-bolt", "exact-sink"):
            return self.gathered.append((message, (id, *values)))
        if ROLE == "window-bolt":
            return self.windows.take(id, values[1])
        if ROLE == "manual-bolt":
            return self.hold(id, *values)
        before, verdict, why = copy.deepcopy(self.state), "ack", {}
        if FAULT in ("D3", "B5-early"):
            self.settle("ack", id)
        try:
            if why := self.act(id, origin, *[*values, None, None][:2]):
                verdict = "fail"
        except Exception as error:
            swallowed = (FAULT, isinstance(error, TypeError)) in (("V2", True), ("B9", False))
            verdict, why = ("ack", {}) if swallowed else ("fail", {"reason": str(error)})
            if isinstance(error, ConnectionError):
                why |= {"kind": "unavailable", "inferred": FAULT != "X8"}
            self.state = self.state if FAULT == "X4" else before
            steps.is_open |= FAULT == "E3-undone"
        if FAULT != "X3":
            self.save(before)
        if FAULT != "E2-late":
            steps.end(*[] if FAULT == "E2-emits" and self.state == before else [id])
        if FAULT != "B3":
            self.settle(verdict, id, **why or {})
        if FAULT == "B4" and verdict == "fail":
            self.settle("ack", id)
        if FAULT == "X3":
            self.save(before)
        steps.end(id)
        return None

    def coordinate(self, id, stream, request):
        request = str(request) if FAULT == "C1" else request
        if stream == "__abort" and FAULT != "C1-abort":
            self.note("log", msg=request, level=3)
        if stream == "__finish" and request != "raise":
            self.emit(["finish", request], anchors=[] if FAULT == "C2" else [id])
        self.settle("fail" if request == "raise" and FAULT != "B9-finish" else "ack", id)

    def process_gathered(self):
        """One call, for all the tuples since the last."""
        if not self.gathered:
            return
        first, rows = self.gathered[0][0], [row for _, row in self.gathered]
        self.gathered = []
        if self.sink:
            self.sink.take(rows, first["number"], first["after"])
            return
        ids, actions, values = zip(*rows)
        is_undone = "fail" in actions and FAULT != "E4"
        if not is_undone:
            before = dict(self.state)
            self.state[values[0]] = list(values)
            self.save(before)
            steps.end(*ids[:1] if FAULT == "E2-columns" else ids)
        for id, action in zip(ids, actions):
            if action == "fail" or (is_undone and FAULT != "E4-acks"):
                self.settle("fail", id, alone=action == "fail" or FAULT == "E4-alone")
            else:
                self.settle("ack", id)

    def act(self, id, origin, action, value):
        """Do what the tuple says, and return the keys of a fail if it is to fail."""

        def emit(item, stream="default", **options):
            return self.emit(item, stream, [id], **options)

        if action in ("put", "put-and-raise", "append", "tally") and not may_keep_state:
            raise RuntimeError("no state")
        match action:
            case "echo" | "twice":
                for _ in range(1 + (action == "twice")):
                    emit(value)
            case "describe":
                emit(origin)
            case "stream":
                emit(value, value)
            case "direct":
                emit(value, "direct", to=value)
            case "fail":
                return {"reason": value}
            case "fail-as":
                return {"kind": value, **({"inferred": True} if FAULT == "X8-given" else {})}
            case "refused":
                raise ConnectionRefusedError
            case "unanchored" | "root":
                self.emit(value, id=value if action == "root" else None)
            case "raise":
                raise RuntimeError(value)
            case "print":
                print(value, flush=True)
            case "log":
                self.note("log", msg=value, level=3)
            case "task-ids":
                emit(emit(value, ask=True), "other")
            case "unencodable" | "nan":
                emit(float("nan") if action == "nan" else {1})
            case "pad":
                emit("x" * value)
            case "count":
                counter = tasks[3] if FAULT == "N3" else self
                counter.count += 1
                emit([self.id, counter.count])
            case "slow":
                time.sleep(0 if os.path.exists(value) else 0.1)
            case "get" | "boot":
                emit(self.state.get(value if action == "get" else "boot"))
            case "tally":  # only a component has it
                self.state[value] = self.state.get(value, 0) + 1
            case "delete":
                del self.state[value]
            case "append":
                self.state[value[0]].append(value[1])
            case "put" | "put-and-raise":
                self.state[value[0]] = value[1]
                if action != "put":
                    raise RuntimeError("after the change")
            case _ if action != "ack":
                emit(origin[1])
        return None

    def hold(self, id, action, value):
        self.held += [id] if id else []
        if action == "extend":
            self.settle("extend", id)
        if action == "join":
            self.emit(value, anchors=self.held)
        if action in ("put", "ack-and-put"):
            before = dict(self.state)
            self.state[value[0]] = value[1]
            self.save(before)
            steps.inputs += self.held if action != "put" and FAULT != "E2-held" else [id]
        if (FAULT, action) not in (("E1", "put"), ("E2-fail", "put"), ("E2-fail", "drop")):
            steps.end()
        while self.held and action in ("join", "drop", "ack-and-put"):
            self.settle("fail" if action == "drop" else "ack", self.held.pop())
        if action == "drop":
            steps.end()

    def signal(self, name, is_finished=True):
        self.process_gathered()
        if name == "tick" and FAULT == "B6":
            sys.exit("a tick")
        if (FAULT, name) in (("B7", "tick"), ("B2-data", "heartbeat")):
            self.emit(f"__{name}")
        if name == "flush" and ROLE == "manual-bolt":
            self.hold(None, "join", "flush")
        if name == "start" and ROLE == "window-bolt" and FAULT != "W1":
            declare = partial(wire.send, "timing", lateness=2)
            later.append(declare) if FAULT == "W1-late" else declare()
        if name == "start" and ROLE == "window-bolt":
            self.windows.restore()
        if name == "activate" and FAULT == "X1-early" and accepted:
            self.note("done")
        if name == "cleanup" and ROLE == "window-bolt" and (is_finished or FAULT == "W4-stop"):
            self.windows.close(math.inf)
        if name == "list_origins":
            self.origins.list()
        if name == "cleanup" and ROLE == "bolt":
            later.append(lambda: self.emit("cleanup")) if FAULT == "X2" else self.emit("cleanup")
            if FAULT != "E1-cleanup":
                steps.end()

    def next_from_position(self):
        before, at = dict(self.state), self.state.get("at", 0)
        if at == len(self.entries):
            self.note("done")
            return
        action, value, id = self.entries[at]
        if action == "task-ids":
            self.emit(self.emit(value, ask=True), "other")
        elif action == "reject":
            self.emit(value, id=id, reject="rejected")
        else:
            for item in value if action == "emit" else [value]:
                self.emit(item)
        if FAULT == "E5" or (FAULT, action) == ("E5-raise", "raise"):
            steps.end()
        if action == "raise":
            sys.exit(value)
        if action == "notify":
            steps.callbacks.append(lambda: self.note("log", msg=value, level=3))
            if FAULT == "E7":
                steps.callbacks[0]()
        self.state["at"] = at + 1
        self.save(before)
        if FAULT not in ("E1-spout", "E1-done"):
            steps.end()

    def next(self):
        match self.entries.popleft() if self.entries else None:
            case ["emit", value, id] if FAULT == "S1-early":
                later.append(lambda: self.emit(value, id=id))
            case ["emit", value, id]:
                self.emit(value, id=id)
            case ["direct", task, _]:
                self.emit(task, "direct", to=task)
            case ["print", text, _]:
                print(text, flush=True)
            case ["task-ids", value, _]:
                self.emit(self.emit(value, ask=True), "other")
            case ["reject", value, id]:
                self.emit(value, id=id, reject="rejected")
            case ["get", key, _]:
                self.emit((tasks[3] if FAULT == "N3-state" else self).state.get(key))
            case ["put" | "put-and-raise" as action, [key, item], _]:
                self.put(action, key, item)
            case ["wake", _, _] if FAULT == "D10" or (offer.get("wake") and FAULT != "D10-silent"):
                self.note("wake")
            case None if accepted and conf["test.finite"]:
                if not (self.said_done and FAULT == "X1"):
                    self.note("done")
                self.said_done = True
            case None if FAULT == "S3":
                time.sleep(1.05)

    def put(self, action, key, item):
        if not may_keep_state:
            sys.exit("no state")
        before, self.state = self.state, self.state | {key: item}
        if FAULT != "X3-spout" and (action == "put" or FAULT == "X4"):
            self.save(before)
        if action != "put":
            sys.exit("after the change")

    def hear(self, verb, id):
        id = str(id) if FAULT == "S2" else id
        if ROLE == "spout":
            self.entries.append(["emit", [verb, id], id if verb == "fail" else None])


def sync():
    wire.send("sync", **({"count": 1} if is_batch else {}))
    while later:
        later.pop(0)()


def take_tuple(message, task):
    stream = message["stream"]
    if stream not in SIGNALS:
        origin = [message["comp"], stream, message["task"]]
        task.process(message["id"], origin, message["tuple"], message)
        return
    task.signal(stream[2:])
    if stream == "__tick" and FAULT == "B7-fails":
        task.settle("fail", message["id"])
    if stream == "__heartbeat" and FAULT == "B2":
        task.settle("ack", message["id"])
    if stream == "__heartbeat" and FAULT != "B1":
        sync()


def take_rows(frame, task):
    columns = [wire.unpack(column) for column in frame["columns"]]
    if FAULT != "D5" and any(len(column) != frame["count"] for column in columns):
        sys.exit("a short column")
    origin = [frame["comp"], frame["stream"], frame["source"]]
    for row in range(frame["count"]):
        task.process(frame["first"] + row, origin, [c[row] for c in columns if row < len(c)], frame)
    task.process_gathered()


def take_request(name, message, task):
    if name == "tuples":
        take_rows(message, task)
    elif name == "watermark":
        for each in tasks.values():
            each.windows.advance(message["time"])
    elif name == "catch_up":
        task.origins.catch_up(message["id"], message["origins"])
    elif name == "next" and ROLE == "origin-spout":
        task.origins.next()
    elif name == "next" and FAULT == "D9-turn" and message["count"] > 100:
        column = [value for _, value, _ in task.entries]
        task.note("emit", stream="default", count=len(column), columns=[wire.pack(column)])
    elif name == "next" or (name == "deactivate" and FAULT == "S4"):
        for _ in range(message.get("count", 1) + (FAULT == "D7")):
            task.next_from_position() if ROLE == "position-spout" else task.next()
        if FAULT == "E1-done":
            steps.end()
    elif name == "saved":
        steps.saved(message["count"])
    elif name in ("ack", "fail"):
        owner, id = tracked[message["ranges"][0] - 1] if is_batch else (task, message["id"])
        owner.hear(name, id)
    else:
        for each in tasks.values():
            each.signal(name, message.get("finished"))
    unanswered = {
        "S1": "ack",
        "N2": "start",
        "D1": "tick",
        "D1-spout": ROLE == "spout" and "heartbeat",
    }
    unanswered |= {"D1-roots": ROLE == "bolt" and "fail", "X2-spout": ROLE == "spout" and "cleanup"}
    unanswered |= {"S1-never": "activate"}
    for _ in range((name != unanswered.get(FAULT)) + (FAULT == "S1-twice" and name == "fail")):
        sync()


wire = Wire()
tracked, later, steps = [], [], Steps()
handshake = wire.receive()
conf, offer = handshake["conf"], handshake.get("anybolt")
accepted = offer and next(name for name in offer["dialects"] if name in ("batch", wire.dialect))
is_batch = accepted == "batch"
may_keep_state = offer["state"] or FAULT == "X6" if offer else FAULT == "N1-state"
if FAULT != "H2":
    os.close(os.open(f"{handshake['pidDir']}/{os.getpid()}", os.O_CREAT))
if FAULT == "H1":
    wire.send("log", msg="starting")
wants_steps = ROLE not in ("spout", "bare-spout") or FAULT == "E5-accepts"
has_steps = bool(offer) and wants_steps and (offer.get("steps", False) or FAULT == "E6")
is_exact = bool(offer) and (ROLE == "exact-sink" or FAULT == "K1-accepts")
is_exact &= "sinks" in (offer or {}) or FAULT == "N1-exact"
terms = {"steps": has_steps or (wants_steps and FAULT == "N1-steps"), "exact": is_exact}
terms |= {"origins": True} if ROLE == "origin-spout" else {}
acceptance = {"anybolt": {"version": 1, "dialect": accepted, **terms}} if offer else {}
wire.send(None, pid=os.getppid() if FAULT == "H1-parent" else os.getpid(), **acceptance)
if ROLE == "position-spout" and not (has_steps and may_keep_state):
    sys.exit("a position needs steps")
if ROLE == "window-bolt" and not (may_keep_state and offer.get("event_time")):
    sys.exit("a window needs event time")
if ROLE == "exact-sink" and not is_exact:
    sys.exit("a sink needs its number")
if FAULT == "H3":
    for streams in handshake["context"]["source->stream->fields"].values():
        for fields in streams.values():
            namedtuple("Values", fields)
if FAULT == "H3-own":
    namedtuple(handshake["context"]["componentid"], [])
if is_batch:
    wire.dialect, wire.limit = "batch", offer["max_frame_bytes"]
tasks = {id: Task(id) for id in (offer["tasks"] if is_batch else [3])}

while True:
    message = wire.waiting.popleft() if wire.waiting else wire.receive()
    task = tasks[message.get("task", 3) if is_batch else 3]
    if "tuple" in message:
        take_tuple(message, task)
    elif (name := message.get("type") or message["command"]) == "state":
        task.restore(message)
    else:
        take_request(name, message, task)
