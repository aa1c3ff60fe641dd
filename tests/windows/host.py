"""The scripted host, for a window bolt in either client. It keeps state as the runtime would."""

import json
import sys
from pathlib import Path

from scripted_host import ScriptedHost

FIELDS = ["key", "time", "n"]
RESULT = ["key", "start", "end", "value", "partial"]
FIRST_TASK = 10
COMMANDS = {
    "python": [sys.executable, Path(__file__).with_name("gather.py")],
    "node": ["node", Path(__file__).with_name("gather.js")],
}


class Host(ScriptedHost):
    """One process, with a task for each of `settings`. Tuples come from tasks 1 to `sources`."""

    def __init__(self, client, folder, settings, sources=1, state=True, late=FIELDS):
        tasks = range(FIRST_TASK, FIRST_TASK + len(settings))
        super().__init__(folder, COMMANDS[client], tasks=tasks)
        self.settings, self.stored = settings, []
        self.sources, self.has_state, self.late_fields = sources, state, late
        self.emitted = {"default": [], "late": [], "dead": []}

    def start(self):
        """A new process, which gets the state of all steps so far."""
        self.launch()
        self.unacked, self.changes, self.deleted_in_step = [], [], []
        streams = {"default": RESULT} | ({"late": self.late_fields} if self.late_fields else {})
        context = {
            "componentid": "windows",
            "task->component": dict.fromkeys(range(1, self.sources + 1), "up"),
            "stream->outputfields": streams,
            "stream->target->grouping": {},
            "source->stream->grouping": {"up": {"default": {"type": "ALL"}}},
            "source->stream->fields": {"up": {"default": FIELDS}},
        }
        conf = {"settings": dict(zip(self.tasks, self.settings))}
        self.greet(context, conf, state=self.has_state, steps=self.has_state)
        self.restore_and_start(self.stored)
        return self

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
        if "first" in message:
            self.unacked += [message["first"], message["first"] + message["count"]]

    def request(self, name, wait=True, **keys):
        """A heartbeat follows, so that all which the request caused has been heard."""
        super().request(name, wait, **keys)
        super().request("heartbeat", wait)

    def send(self, *rows, source=1, index=0):
        self.send_rows(rows, task=FIRST_TASK + index, source=source)

    def ack_results(self):
        ranges, self.unacked = self.unacked, []
        if ranges:
            self.request("ack", ranges=ranges)

    def end(self, finished):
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
