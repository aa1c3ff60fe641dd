"""Storm's multilang, in JSON or msgpack, translated to and from the batch dialect's shapes."""

import json
import sys
from typing import Any

from anybolt_bridge.errors import BadValueError
from anybolt_bridge.framing import JSON_END
from anybolt_bridge.values import check_json, pack
from anybolt_client._emits import Emit
from anybolt_client._spans import ACKED, FAILED, OPEN, Spans, having
from anybolt_client._wire import REQUEST_HOOKS, STATE_COLUMNS, Changes, Event, Wire
from anybolt_client.values import Codec

_SIGNALS = {
    "__heartbeat": "heartbeat",
    "__tick": "tick",
    "__flush": "flush",
    "__cleanup": "cleanup",
}
# A step lists each id. This is twice what one needs, for a step that begins inside an event.
_BYTES_PER_STEP_INPUT = 64


def _ids(spans: Spans) -> list[str]:
    return [tuple_id for arrival, start, stop in spans for tuple_id in arrival.ids[start:stop]]


def _follows(message: dict[str, Any], event: Event) -> bool:
    """Whether a numbered tuple comes straight after those of this event."""
    last = event["number"] + len(event["ids"]) - 1
    return (message["after"], message["number"]) == (last, last + 1)


class ClassicWire(Wire):
    """In msgpack. An event has `syncs` 0 if the host expects no answer to it."""

    def __init__(self, codec: Codec, limit: int, extended: bool, task: int, frames: Any) -> None:
        super().__init__(codec, limit, extended)
        self._task = task
        self._frames = frames
        self.most_step_inputs = limit // _BYTES_PER_STEP_INPUT

    def _message(self, message: dict[str, Any]) -> bytes:
        return self.within_limit(pack(message))

    def feed(self, data: bytes) -> list[Event]:
        return self.translate(self._frames.feed(data))

    def translate(self, messages: list[Any]) -> list[Event]:
        events: list[Event] = []
        for message in messages:
            if isinstance(message, list):
                events.append({"type": "task_ids", "tasks": message})
            elif "command" in message:
                events.append(self._command_event(message))
            elif (stream := message["stream"]) in _SIGNALS:
                events.append(self._signal_event(message))
            elif stream in REQUEST_HOOKS or message["task"] != -1 or not stream.startswith("__"):
                self._gather(message, events)
        return events

    def _command_event(self, message: dict[str, Any]) -> Event:
        name = message["command"]
        event = {**message, "type": name, "task": self._task}
        if name == "next":
            event.setdefault("count", 1)
        elif name in ("ack", "fail"):
            serial = message["id"]
            event["ranges"] = [serial, serial + 1] if isinstance(serial, int) else []
        elif name == "state":
            event["values"] = self.codec.decode(message.get("values"))
        return event

    def _signal_event(self, message: dict[str, Any]) -> Event:
        name = _SIGNALS[message["stream"]]
        event = {"type": name, "syncs": int(name == "heartbeat")}
        if name == "tick":
            event.update(seconds=next(iter(message["tuple"]), None), ids=[message["id"]])
        elif name == "cleanup":
            event["finished"] = any(message["tuple"])
        return event

    def _gather(self, message: dict[str, Any], events: list[Event]) -> None:
        """Add a tuple to the last event if it is from the same place, or else to a new one."""
        values = (
            self.wanted_of(message["comp"], message["stream"], message["tuple"])
            if self._wanted
            else message["tuple"]
        )
        sender = (message["comp"], message["stream"], message["task"], len(values))
        is_new = not events or events[-1].get("sender") != sender
        is_new = is_new or len(events[-1]["ids"]) >= self.most_step_inputs
        if is_new or ("number" in message and not _follows(message, events[-1])):
            head = {"type": "tuples", "syncs": 0, "sender": sender, "task": self._task}
            head |= {"number": message.get("number"), "after": message.get("after")}
            events.append(head | {"ids": [], "columns": [[] for _ in values], "unreadable": {}})
        event = events[-1]
        for at, column in enumerate(event["columns"]):
            try:
                column.append(self.codec.decode(values[at]))
            except BadValueError as error:
                column.append(None)
                event["unreadable"][len(event["ids"])] = (at, str(error))
        event["ids"].append(message["id"])

    def command(self, name: str, task: int, /, **keys: Any) -> bytes:
        if name == "done" and not self.extended:
            return b""
        return self._message({"command": name, **keys})

    def sync(self, count: int) -> bytes:
        return self._message({"command": "sync"}) * count

    def verdict(self, name: str, spans: Spans, **keys: Any) -> bytes:
        if not self.extended:
            if name == "extend":
                return b""
            keys = {}
        return b"".join(self._message({"command": name, "id": one, **keys}) for one in _ids(spans))

    def step(self, inputs: Spans, notify: bool) -> bytes:
        return self._message({"command": "step", "inputs": _ids(inputs), "notify": notify})

    def _state(self, task: int, changes: Changes) -> bytes:
        columns = {name: column for name, column in zip(STATE_COLUMNS, changes) if column}
        return self._message({"command": "state", **columns})

    def emit(self, emit: Emit, first: int) -> bytes:
        route = emit.route
        message: dict[str, Any] = {"command": "emit", "need_task_ids": emit.reply is not None}
        if route.stream != "default":
            message["stream"] = route.stream
        if route.reject is not None:
            message["reject"] = route.reject
        encoded = []
        last_cause = None
        for serial, (values, cause, target, _) in enumerate(emit.rows(), first):
            message["tuple"] = values
            if route.anchored and cause is not last_cause:
                message["anchors"] = _ids(having(cause, OPEN, ACKED, FAILED))
                last_cause = cause
            if not message.get("anchors"):
                self.encoded_unanchored = True
            if route.tracked:
                message["id"] = serial
            if route.direct:
                message["task"] = target
            encoded.append(self._message(message))
        return b"".join(encoded)


class JsonWire(ClassicWire):
    is_msgpack = False

    def __init__(self, codec: Codec, limit: int, extended: bool, task: int, frames: Any) -> None:
        super().__init__(codec, limit, extended, task, frames)
        self._dumps = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode
        sys.set_int_max_str_digits(0)  # Integers may have any size.

    def feed(self, data: bytes) -> list[Event]:
        return self.translate(json.loads(b"[%s]" % b",".join(self._frames.feed(data))))

    def encode_value(self, value: Any) -> bytes:
        check_json((value,))
        return self._dumps(value).encode()

    def _message(self, message: dict[str, Any]) -> bytes:
        check_json(message.get("tuple", ()))
        if "params" in message:
            check_json((message["params"],))
        return self.within_limit(self._dumps(message).encode()) + JSON_END
