"""The `json` and `msgpack` dialects: the same messages, framed in two ways."""

import json
import random
import re
from collections.abc import Iterator
from typing import Any, NoReturn

import msgpack
from msgspec import UNSET, Struct, UnsetType

from anybolt_bridge.errors import BadValueError
from anybolt_bridge.framing import JSON_END, MAX_FRAME_BYTES
from anybolt_bridge.values import pack, unpack
from anybolt_spec import events
from anybolt_spec.errors import Violation
from anybolt_spec.events import Event, Input, Outgoing
from anybolt_spec.text import raw, shown
from anybolt_spec.wire.base import (
    SYSTEM_TASK,
    Kind,
    Level,
    Positive,
    Wire,
    as_map,
    checked_state,
    given,
    shaped,
)


class _Message(Struct, tag_field="command", tag=lambda name: name[1:].lower()):
    pass


class _Emit(_Message):
    tuple: list[Any]
    stream: str = "default"
    task: Positive | UnsetType = UNSET
    need_task_ids: bool = True
    anchors: list[Any] | UnsetType = UNSET
    id: Any = None
    reject: str | UnsetType = UNSET


class _Ack(_Message):
    id: Any


class _Extend(_Message):
    id: Any


class _Fail(_Message):
    id: Any
    reason: str | UnsetType = UNSET
    kind: Kind | UnsetType = UNSET
    alone: bool | UnsetType = UNSET
    inferred: bool | UnsetType = UNSET


class _Sync(_Message):
    pass


class _Done(_Message):
    pass


class _Log(_Message):
    msg: str
    level: Level = 2


class _Error(_Message):
    msg: str


class _Metrics(_Message):
    name: str
    params: Any


class _State(_Message):
    keys: list[Any] | UnsetType = UNSET
    values: list[Any] | UnsetType = UNSET
    expires: list[float | None] | None = None
    deleted: list[Any] | UnsetType = UNSET


class _Step(_Message):
    inputs: list[Any] = []
    notify: bool = False


_SHAPES = _Emit | _Ack | _Extend | _Fail | _Sync | _Done | _Log | _Error | _Metrics | _State | _Step


class ClassicWire(Wire):
    def __init__(self) -> None:
        # Like Storm's, most ids are too long to survive a trip through a float.
        self._ids = random.Random(0)

    def decode(self, message: dict[str, Any]) -> Iterator[Event]:
        match it := shaped(message, _SHAPES):
            case _Emit():
                direct, anchors = given(it.task), given(it.anchors) or []
                asks = it.need_task_ids and direct is None
                yield events.Emit(
                    it.stream, it.tuple, anchors, it.id, direct, asks, given(it.reject)
                )
            case _Ack():
                yield events.Verdict("ack", it.id)
            case _Extend():
                yield events.Verdict("extend", it.id)
            case _Fail():
                why = map(given, (it.reason, it.kind, it.alone, it.inferred))
                yield events.Verdict("fail", it.id, *why)
            case _Sync():
                yield events.Sync()
            case _Done():
                yield events.Done()
            case _Log():
                yield events.Log(it.msg, it.level)
            case _Error():
                yield events.Error(it.msg)
            case _Metrics():
                yield events.Metric(it.name, it.params)
            case _State():
                keys, values, deleted = (given(x) or [] for x in (it.keys, it.values, it.deleted))
                yield checked_state(events.State(keys, values, it.expires, deleted))
            case _Step():
                yield events.Step(it.inputs, it.notify)

    def _tuple(self, values: list[Any], component: str | None, stream: str, task: int) -> Outgoing:
        id = str(self._ids.randrange(-(2**63), 2**63))
        message = {"id": id, "comp": component, "stream": stream, "task": task, "tuple": values}
        return Outgoing(message, [Input(id, stream, values)])

    def tuples(
        self, rows: list[list[Any]], component: str, stream: str, source: int, task: int
    ) -> list[Outgoing]:
        return [self._tuple(row, component, stream, source) for row in rows]

    def number(self, delivery: list[Outgoing], number: int, after: int) -> None:
        for own, outgoing in enumerate(delivery, number):
            outgoing.message.update(number=own, after=after)
            after = own

    def signal(self, name: str) -> Outgoing:
        if name != "heartbeat":
            values: dict[str, list[Any]] = {"tick": [1], "flush": [], "cleanup": [True]}
            return self._tuple(values[name], "__system", f"__{name}", SYSTEM_TASK)
        heartbeat = self._tuple([], None, "__heartbeat", SYSTEM_TASK)
        heartbeat.request = name
        return heartbeat

    def command(self, name: str) -> Outgoing:
        message = {"command": name} if name == "start" else {"command": name, "id": ""}
        return Outgoing(message, request=name)

    def next(self, task: int, count: int) -> Outgoing:
        return self.command("next")

    def verdict(self, verb: str, emit: events.Emit, reason: str | None) -> Outgoing:
        extra = {} if reason is None else {"reason": reason}
        return Outgoing({"command": verb, "id": emit.id, **extra}, request=verb)

    def saved(self, count: int) -> Outgoing:
        return Outgoing({"command": "saved", "id": "", "count": count}, request="saved")

    def task_ids(self, tasks: list[int]) -> Outgoing:
        return Outgoing(tasks)

    def state(self, state: events.State, task: int) -> Outgoing:
        changes = {part: getattr(state, part) for part in ("keys", "values", "expires", "deleted")}
        return Outgoing({"command": "state", **changes})


# It starts and ends as a message does, and no second one starts within it.
_ONE_MESSAGE = re.compile(rb"""\s*\{\s*["'](?!.*\n\s*\{\s*["']).*\}\s*""", re.DOTALL)
_NO_END = re.compile(rb'\s*\{[^\n]*"(command|pid)"[^\n]*\}\s*(\{"|(?i:end\W*)?\Z)')
_NO_ENCODER = (
    "The message is built without a JSON encoder, so a quote, a backslash or a line feed in its "
    "text is not escaped, or its quotes are not JSON's."
)


def missing_end(text: bytearray) -> str | None:
    """The cause, if this starts with a message that is whole but for its last line."""
    if _NO_END.match(text[:4096]):
        return "The message is not followed by a line feed, `end`, and another line feed."
    return None


def _check_length(unread: bytearray) -> None:
    if len(unread) > MAX_FRAME_BYTES:
        raise Violation("F1", "a message of at most 64 MiB", raw(unread[:120]))


def _refuse_constant(name: str) -> NoReturn:
    cause = "The encoder writes floats that JSON lacks. Make it raise an error, and fail the input."
    raise Violation("F1", "well-formed JSON", f"a bare {name}", cause)


class JsonWire(ClassicWire):
    def __init__(self) -> None:
        super().__init__()
        self.escapes_text = True
        self._searched = 0

    def encode(self, message: Any) -> bytes:
        return json.dumps(message, ensure_ascii=self.escapes_text).encode() + JSON_END

    def describe(self, message: Any, encoded: bytes) -> str:
        return raw(encoded.removesuffix(JSON_END))

    def take(self, unread: bytearray) -> tuple[dict[str, Any], str] | None:
        expected = "a JSON object, a line feed and the line `end`"
        if bytes(unread[:64]).lstrip()[:1] not in (b"", b"{"):
            raise Violation("F1", expected, raw(unread[:120]))
        end = unread.find(JSON_END, self._searched)
        if end < 0:
            if unread.find(b"\nend\r", self._searched) >= 0:
                cause = "The output is in text mode, which turns line feeds into CR LF."
                raise Violation("F1", expected, raw(unread), cause)
            self._searched = max(0, len(unread) - len(JSON_END))
            _check_length(unread)
            return None
        text, self._searched = unread[:end], 0
        try:
            message = json.loads(text.decode(), parse_constant=_refuse_constant)
        except (ValueError, RecursionError) as error:
            why = _NO_ENCODER if _ONE_MESSAGE.fullmatch(text) else missing_end(text)
            raise Violation("F1", expected, f"{raw(text)} ({error})", why) from None
        del unread[: end + len(JSON_END)]
        return as_map(message), raw(text)


class MsgpackWire(ClassicWire):
    def __init__(self) -> None:
        super().__init__()
        # Skipping builds nothing, so a header that promises a huge list costs no memory.
        self._scanner = msgpack.Unpacker(max_buffer_size=0)
        self._taken = 0
        self._fed = 0

    def encode(self, message: Any) -> bytes:
        return pack(message)

    def describe(self, message: Any, encoded: bytes) -> str:
        return shown(message)

    def take(self, unread: bytearray) -> tuple[dict[str, Any], str] | None:
        if unread and unread[0] >> 4 != 0x8 and unread[0] not in (0xDE, 0xDF):
            raise Violation("F1", "a msgpack map", raw(unread[:120]))
        self._scanner.feed(unread[self._fed :])
        self._fed = len(unread)
        try:
            self._scanner.skip()
            size = self._scanner.tell() - self._taken
            message = unpack(bytes(unread[:size]))
        except msgpack.OutOfData:
            _check_length(unread)
            return None
        except (BadValueError, ValueError) as error:
            raise Violation("F1", "a msgpack map", f"{raw(unread[:120])} ({error})") from None
        del unread[:size]
        self._taken += size
        self._fed -= size
        return as_map(message), shown(message)
