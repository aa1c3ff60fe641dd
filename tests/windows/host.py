"""The scripted host, for a window bolt in either client.

It keeps state as the runtime would, sends watermarks when told to, and checks rules W1 to W4.
"""

import json
import math
import struct
import sys
from pathlib import Path

from scripted_host import ScriptedHost, serials_in

FIELDS = ["key", "time", "n"]
RESULT = ["key", "start", "end", "value", "partial"]
BY_KEY = {"type": "FIELDS", "fields": ["key"]}
FIRST_TASK = 10
COMMANDS = {
    "python": [sys.executable, Path(__file__).with_name("gather.py")],
    "node": ["node", Path(__file__).with_name("gather.js")],
}


class Host(ScriptedHost):
    """One process, with a task for each of `settings`. A bolt reads `late`, if it is given."""

    def __init__(self, client, folder, settings, late=FIELDS, grouping=BY_KEY, **offered):
        tasks = range(FIRST_TASK, FIRST_TASK + len(settings))
        super().__init__(folder, COMMANDS[client], tasks=tasks)
        self.settings, self.stored = settings, []
        self.late_fields, self.grouping = late, grouping
        self.offered = {"state": True, "event_time": True} | offered
        self.has_state = self.offered["state"]
        self.emitted = {"default": [], "late": [], "dead": []}
        self.timing, self.floors = None, {}
        self.latest, self.late_count = -math.inf, 0

    def start(self):
        """A new process, which gets the state of all steps so far."""
        self.launch()
        self.unacked, self.changes, self.deleted_in_step = [], [], []
        self.times, self.serving = {}, None
        late = {"late": self.late_fields} if self.late_fields else {}
        context = {
            "componentid": "windows",
            "task->component": {1: "up"} | dict.fromkeys(self.tasks, "windows"),
            "stream->outputfields": {"default": RESULT} | late,
            "stream->target->grouping": {name: {"down": {"type": "SHUFFLE"}} for name in late},
            "source->stream->grouping": {"up": {"default": self.grouping}},
            "source->stream->fields": {"up": {"default": FIELDS}},
        }
        conf = {"settings": dict(zip(self.tasks, self.settings))}
        self.greet(context, conf, steps=self.has_state, **self.offered)
        self.restore_and_start(self.stored)
        assert self.of_kind("timing")
        return self

    def store(self, *pairs):
        """Put keys and values in the first task's state, for the next process."""
        keys, values = map(list, zip(*pairs))
        self.stored.append({"task": FIRST_TASK, "keys": keys, "values": values})

    def hear(self):
        super().hear()
        message = self.messages[-1]
        if message["type"] == "timing":
            timing = message.get("lateness"), message["idle_secs"], message.get("in_order", True)
            same = 3 if len(self.tasks) == 1 else 2  # A test may give each task its own `slide`.
            assert (self.serving, timing[:same]) == ("start", (self.timing or timing)[:same]), "W1"
            self.timing = timing
        elif message["type"] == "times":
            assert self.goes_by_time, "W1"
            times = [at for (at,) in struct.iter_unpack("<d", message["times"])]
            self.times.update(zip(serials_in(message["ranges"]), times, strict=True))
            assert message.get("late", 0) <= len(times)
            self.late_count += message.get("late", 0)
            self.latest = max(self.latest, *times)
        elif message["type"] == "floor":
            assert self.serving == "watermark", "W3"
            self.new_floors[message["task"]] = message["time"]

    @property
    def goes_by_time(self):
        return self.timing[0] is not None

    def hear_verdict(self, name, message):
        super().hear_verdict(name, message)
        if self.goes_by_time and (name == "ack" or "it is late" in message.get("reason", "")):
            assert all(serial in self.times for serial in serials_in(message["ranges"])), "W2"

    def hear_state(self, message):
        assert self.has_state
        self.changes.append({key: message[key] for key in message.keys() - {"type", "name_"}})

    def hear_step(self, message):
        super().hear_step(message)
        self.deleted_in_step.append([key for one in self.changes for key in one.get("deleted", ())])
        self.stored += self.changes
        self.changes = []

    def hear_emit(self, message):
        super().hear_emit(message)
        stream = "dead" if "reject" in message else message["stream"]
        assert ("base" in message) == (stream == "late") != ("first" in message)
        index = message["task"] - FIRST_TASK
        self.emitted[stream] += [(index, list(row)) for row in zip(*message["columns"])]
        if stream == "default" and self.goes_by_time:
            assert self.serving in ("watermark", "cleanup"), "W3 and W4"
            assert min(message["columns"][1]) >= self.floors.get(message["task"], -math.inf), "W4"
        if "first" in message:
            self.unacked += [message["first"], message["first"] + message["count"]]

    def request(self, name, wait=True, **keys):
        """A heartbeat follows, so that all which the request caused has been heard."""
        self.serving = name
        super().request(name, wait, **keys)
        if name == "watermark" and self.has_state:
            assert all(row.anchors for row in self.emits[self.stepped[0] :]), "W3"
        self.serving = None
        super().request("heartbeat", wait)

    def send(self, *rows, index=0):
        self.send_rows(rows, task=FIRST_TASK + index, source=1)

    def advance(self, time=None):
        """Send a watermark, by default the greatest time less the lateness."""
        self.new_floors = {}
        time = self.latest - self.timing[0] if time is None else float(time)
        self.request("watermark", time=time, latest=self.latest)
        assert sorted(self.new_floors) == self.tasks, "W3"
        self.floors = self.new_floors

    def ack_results(self):
        ranges, self.unacked = self.unacked, []
        if ranges:
            self.request("ack", ranges=ranges)

    def end(self, finished):
        if self.goes_by_time:
            self.advance()
        self.request("cleanup", finished=finished)
        self.ack_results()

    def closed_with(self, row):
        """The state keys that were deleted in the step that holds this result."""
        (at,) = [at for at, step in enumerate(self.steps) if row in step.values]
        return self.deleted_in_step[at]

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
    def failed(self):
        return list(self.fails.values())
