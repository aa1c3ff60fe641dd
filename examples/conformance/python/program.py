"""The test program of protocol_spec/TEST_PROGRAM.md, for anybolt's Python client."""

import json
import os
import time
from collections import deque
from contextlib import nullcontext
from pathlib import Path

from anybolt_client import Bolt, ExactSink, Spout, WindowBolt


class ObedientBolt(Bolt):
    def initialize(self, conf, context):
        self.count = 0
        self.boot = self.state.get("boot") if conf["test.boot"] else None

    def process(self, tup):
        match list(tup.values):
            case ["echo", value]:
                self.emit([value])
            case ["describe", _]:
                self.emit([[tup.component, tup.stream, tup.task]])
            case ["stream", name]:
                self.emit([name], stream=name)
            case ["direct", task]:
                self.emit([task], stream="direct", direct_task=task)
            case ["ack", _]:
                self.ack(tup)
            case ["fail", reason]:
                self.fail(tup, reason)
            case ["raise", message]:
                raise RuntimeError(message)
            case ["print", text]:
                print(text)
            case ["log", text]:
                self.log(text, "warn")
            case ["task-ids", value]:
                self.emit([self.emit([value], need_task_ids=True)], stream="other")
            case ["metric", value]:
                self.report_metric("seen", value)
            case ["unencodable", _]:
                self.emit([{1, 2}])
            case ["nan", _]:
                self.emit([float("nan")])
            case ["bytes", _]:
                self.emit([b"\x00\xff"])
            case ["fail-as", kind]:
                self.fail(tup, "as asked", kind)
            case ["pad", size]:
                self.emit(["x" * size])
            case ["twice", value]:
                self.emit([value])
                self.emit([value])
            case ["count", _]:
                self.count += 1
                self.emit([[self.task_id, self.count]])
            case ["slow", path]:
                time.sleep(0 if os.path.exists(path) else 0.1)
            case ["get", key]:
                self.emit([self.state.get(key)])
            case ["delete", key]:
                del self.state[key]
            case ["put", [key, item]]:
                self.state[key] = item
            case ["put-and-raise", [key, item]]:
                self.state[key] = item
                raise RuntimeError("after the change")
            case ["append", [key, item]]:
                self.state[key].append(item)
            case ["boot", _]:
                self.emit([self.boot])
            case ["put-for-an-hour", [key, item]]:
                self.state.set(key, item, ttl=3600)
            case ["unanchored", value]:
                self.emit([value], anchors=[])
            case ["root", value]:
                self.emit_roots([[value]])
            case ["refused", _]:
                raise ConnectionRefusedError
            case _:
                self.emit([tup.stream])

    def cleanup(self):
        self.emit(["cleanup"])

    def finish_request(self, request_id):
        if request_id == "raise":
            raise RuntimeError("as asked")
        self.emit([["finish", request_id]])

    def abort_request(self, request_id):
        self.log(request_id, "warn")


class ManualBolt(Bolt):
    auto_ack = False

    def initialize(self, conf, context):
        self.held = []

    def process(self, tup):
        self.held.append(tup)
        match list(tup.values):
            case ["join", value]:
                self.join(value)
            case ["drop", _]:
                self.fail(self.held)
                self.held = []
            case ["extend", _]:
                self.extend(tup)
            case ["put", [key, item]]:
                self.state[key] = item
            case ["ack-and-put", [key, item]]:
                self.ack(self.held)
                self.held = []
                self.state[key] = item

    def flush(self):
        self.join("flush")

    def join(self, value):
        self.emit([value], anchors=self.held)
        self.ack(self.held)
        self.held = []


class ColumnBolt(Bolt):
    def process_columns(self, batch):
        values = batch.column("value")
        self.state[values[0]] = values
        for tup in batch:
            if tup["do"] == "fail":
                self.fail(tup, "as asked")


class CountingWindows(WindowBolt):
    by, time_field = "time", "value"
    size, lateness = 10, 2

    def initial(self):
        return 0

    def fold(self, count, tup):
        return count + 1

    def close_window(self, window):
        self.emit([[window.start, window.value]])


class FileSink(ExactSink):
    def initialize(self, conf, context):
        self.folder = Path(conf["test.folder"])

    def transaction(self):
        return nullcontext()  # One line holds both the rows and the number.

    def stored_number(self, name):
        if (path := self.folder / name).exists():
            return json.loads(path.read_text().splitlines()[-1])["number"]
        return None

    def store(self, batch, name, number):
        if "raise" in batch.column("do"):
            raise RuntimeError("as asked")
        with open(self.folder / name, "a") as file:
            print(json.dumps({"number": number, "values": batch.column("value")}), file=file)


class BareSpout(Spout):
    def initialize(self, conf, context):
        self.steps = deque(conf["test.steps"])
        self.is_finite = conf["test.finite"]

    def next_tuple(self):
        match self.steps.popleft() if self.steps else None:
            case ["emit", value, id]:
                self.emit([value], tup_id=id)
            case ["direct", task, _]:
                self.emit([task], stream="direct", direct_task=task)
            case ["print", text, _]:
                print(text)
            case ["task-ids", value, _]:
                self.emit([self.emit([value], need_task_ids=True)], stream="other")
            case ["reject", value, id]:
                self.reject([value], id, "rejected")
            case ["get", key, _]:
                self.emit([self.state.get(key)])
            case ["put", [key, item], _]:
                self.state[key] = item
            case ["put-and-raise", [key, item], _]:
                self.state[key] = item
                raise RuntimeError("after the change")
            case ["wake", _, _]:
                self.wake()
            case None if self.is_finite:
                self.done()


class ReportingSpout(BareSpout):
    def ack(self, tup_id):
        self.steps.append(["emit", ["ack", tup_id], None])

    def fail(self, tup_id):
        self.steps.append(["emit", ["fail", tup_id], tup_id])


class PositionSpout(Spout):
    keeps_position = True

    def next_tuple(self):
        at, entries = self.state.get("at", 0), self.storm_conf["test.steps"]
        if at == len(entries):
            self.done()
            return
        match entries[at]:
            case ["emit", values, _]:
                for value in values:
                    self.emit([value])
            case ["raise", value, _]:
                self.emit([value])
                raise RuntimeError("as asked")
            case ["reject", value, id]:
                self.reject([value], id, "rejected")
            case ["task-ids", value, _]:
                self.emit([self.emit([value], need_task_ids=True)], stream="other")
            case ["notify", value, _]:
                self.emit([value])
                self.when_saved(lambda: self.log(value, "warn"))
        self.state["at"] = at + 1


class OriginSpout(Spout):
    keeps_position = names_origins = True

    def initialize(self, conf, context):
        self.entries, self.is_finite = conf["test.steps"], conf["test.finite"]
        self.origins.open(self.unread())

    def unread(self):
        return {origin for _, _, origin in self.entries[self.state.get("at", 0) :]}

    def next_tuple(self):
        if (at := self.state.get("at", 0)) < len(self.entries):
            _, value, origin = self.entries[at]
            self.emit([value], origin=origin)
            self.state["at"] = at + 1
            if self.is_finite and origin not in self.unread():
                self.origins.end([origin])
        elif self.is_finite:
            self.done()

    def catch_up(self, origins):
        return lambda: self.unread().isdisjoint(origins)


ROLES = {
    "bolt": ObedientBolt,
    "manual-bolt": ManualBolt,
    "spout": ReportingSpout,
    "bare-spout": BareSpout,
    "column-bolt": ColumnBolt,
    "position-spout": PositionSpout,
    "exact-sink": FileSink,
    "window-bolt": CountingWindows,
    "origin-spout": OriginSpout,
}
ROLES[os.environ["ANYBOLT_TEST_ROLE"]]().run()
