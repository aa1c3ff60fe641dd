"""The `batch` dialect. Frames are opened into one event for each row or serial."""

import struct
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice, repeat
from typing import Annotated, Any

from msgspec import UNSET, Meta, Struct, UnsetType

from anybolt_bridge.errors import BadValueError
from anybolt_bridge.framing import MAX_FRAME_BYTES, length_prefixed
from anybolt_bridge.values import pack, unpack
from anybolt_spec import events
from anybolt_spec.errors import Violation
from anybolt_spec.events import Event, Input, Outgoing
from anybolt_spec.text import raw, shown
from anybolt_spec.wire.base import (
    Kind,
    Level,
    Positive,
    Wire,
    as_map,
    check_nesting,
    checked_state,
    given,
    shaped,
)

_MOST_INPUTS = 1_000_000


class _Frame(Struct, tag_field="type", tag=lambda name: name[1:].lower()):
    pass


class _Sync(_Frame):
    count: Positive


class _Emit(_Frame):
    task: int
    stream: str
    count: Annotated[int, Meta(ge=1, le=16_000_000)]
    columns: list[bytes]
    base: Positive | UnsetType = UNSET
    parents: bytes | UnsetType = UNSET
    sizes: bytes | UnsetType = UNSET
    repeats: bytes | UnsetType = UNSET
    first: Positive | UnsetType = UNSET
    reject: str | UnsetType = UNSET
    direct: bytes | UnsetType = UNSET
    need_task_ids: bool = False
    origin: str | UnsetType = UNSET


class _Ack(_Frame):
    ranges: list[int]


class _Extend(_Frame):
    ranges: list[int]


class _Fail(_Frame):
    ranges: list[int]
    reason: str | UnsetType = UNSET
    kind: Kind | UnsetType = UNSET
    alone: bool | UnsetType = UNSET
    inferred: bool | UnsetType = UNSET


class _State(_Frame):
    task: int
    keys: bytes
    values: bytes
    expires: bytes | UnsetType = UNSET
    deleted: bytes = b"\x90"


class _Step(_Frame):
    inputs: list[int] = []
    notify: bool = False


class _Done(_Frame):
    task: int


class _Wake(_Frame):
    task: int


class _Log(_Frame):
    task: int
    msg: str
    level: Level = 2


class _Error(_Frame):
    task: int
    msg: str


class _Metrics(_Frame):
    task: int
    name: str
    params: Any


class _Timing(_Frame):
    lateness: Annotated[float, Meta(ge=0)] | UnsetType = UNSET
    idle_secs: Annotated[float, Meta(gt=0)] = 60
    in_order: bool = True


class _Times(_Frame):
    ranges: list[int]
    times: bytes
    late: Annotated[int, Meta(ge=0)] = 0


class _Floor(_Frame):
    task: int
    time: float


class _Origins(_Frame):
    task: int
    opened: list[str] = []
    ended: list[str] = []


class _CaughtUp(_Frame, tag="caught_up"):
    task: int
    id: int


_NOTES = _Wake | _Log | _Error | _Metrics
_OF_TIME = _Timing | _Times | _Floor | _Origins | _CaughtUp
_SHAPES = _Sync | _Emit | _Ack | _Extend | _Fail | _State | _Step | _Done | _NOTES | _OF_TIME


class BatchWire(Wire):
    def __init__(self, max_frame_bytes: int = MAX_FRAME_BYTES) -> None:
        self._limit = max_frame_bytes
        self._next_serial = 1

    def encode(self, message: Any) -> bytes:
        return length_prefixed(pack(message))

    def describe(self, message: Any, encoded: bytes) -> str:
        return shown({key: _opened(key, value) for key, value in message.items()})

    def take(self, unread: bytearray) -> tuple[dict[str, Any], str] | None:
        if len(unread) < 4:
            return None
        size = int.from_bytes(unread[:4])
        if size > MAX_FRAME_BYTES:
            raise Violation("F1", "the 4-byte length of a frame", raw(unread[:120]))
        if size > self._limit:
            raise Violation("D9", f"frames of at most {self._limit:,} bytes", f"one of {size:,}")
        if len(unread) < 4 + size:
            return None
        payload = bytes(unread[4 : 4 + size])
        try:
            message = as_map(unpack(payload))
        except BadValueError as error:
            raise Violation("F1", "one msgpack map", f"{raw(payload)} ({error})") from None
        del unread[: 4 + size]
        return message, self.describe(message, payload)

    def decode(self, message: dict[str, Any]) -> Iterator[Event]:
        match it := shaped(message, _SHAPES):
            case _Sync():
                yield events.Sync(it.count)
            case _Emit():
                yield from _rows(it)
            case _Ack():
                yield from (events.Verdict("ack", serial) for serial in _serials(it.ranges))
            case _Extend():
                yield from (events.Verdict("extend", serial) for serial in _serials(it.ranges))
            case _Fail():
                why = [given(part) for part in (it.reason, it.kind, it.alone, it.inferred)]
                yield from (events.Verdict("fail", serial, *why) for serial in _serials(it.ranges))
            case _State():
                keys, values, deleted = map(_column, (it.keys, it.values, it.deleted))
                times = None if it.expires is UNSET else _column(it.expires)
                expires = shaped(times, list[float | None] | None)
                yield checked_state(events.State(keys, values, expires, deleted, it.task))
            case _Step():
                # No case sends so many tuples, so the ledger refuses a range that is cut here.
                yield events.Step([*islice(_serials(it.inputs), _MOST_INPUTS)], it.notify)
            case _Done():
                yield events.Done(it.task)
            case _Wake():
                yield events.Wake(it.task)
            case _Log():
                yield events.Log(it.msg, it.level, it.task)
            case _Error():
                yield events.Error(it.msg, it.task)
            case _Metrics():
                yield events.Metric(it.name, it.params, it.task)
            case _Timing():
                yield events.Timing(given(it.lateness), it.idle_secs, it.in_order)
            case _Times():
                yield _times(it)
            case _Floor():
                yield events.Floor(it.task, it.time)
            case _Origins():
                yield events.Origins(it.task, it.opened, it.ended)
            case _CaughtUp():
                yield events.CaughtUp(it.task, it.id)

    def tuples(
        self, rows: list[list[Any]], component: str, stream: str, source: int, task: int
    ) -> list[Outgoing]:
        first = self._next_serial
        self._next_serial += len(rows)
        frame = request(
            "tuples",
            task=task,
            comp=component,
            stream=stream,
            source=source,
            first=first,
            count=len(rows),
            columns=[pack(column) for column in zip(*rows)],
        )
        frame.inputs = [Input(serial, stream, row) for serial, row in enumerate(rows, first)]
        return [frame]

    def number(self, delivery: list[Outgoing], number: int, after: int) -> None:
        (frame,) = delivery
        frame.message.update(number=number, after=after)

    def signal(self, name: str) -> Outgoing:
        keys: dict[str, Any] = {"tick": {"seconds": 1}, "cleanup": {"finished": True}}
        return request(name, **keys.get(name, {}))

    def command(self, name: str) -> Outgoing:
        return request(name)

    def next(self, task: int, count: int) -> Outgoing:
        return request("next", task=task, count=count)

    def verdict(self, verb: str, emit: events.Emit, reason: str | None) -> Outgoing:
        extra = {} if reason is None else {"reason": reason}
        return request(verb, ranges=[emit.id, emit.id + 1], **extra)

    def saved(self, count: int) -> Outgoing:
        return request("saved", count=count)

    def task_ids(self, tasks: list[int]) -> Outgoing:
        return Outgoing({"type": "task_ids", "tasks": tasks})

    def state(self, state: events.State, task: int) -> Outgoing:
        frame = {"keys": pack(state.keys), "values": pack(state.values)}
        if state.expires:
            frame["expires"] = pack(state.expires)
        if state.deleted:
            frame["deleted"] = pack(state.deleted)
        return Outgoing({"type": "state", "task": task, **frame})


def request(name: str, **keys: Any) -> Outgoing:
    return Outgoing({"type": name, **keys}, request=name)


def _column(data: bytes) -> list[Any]:
    with suppress(BadValueError):
        if isinstance(column := unpack(data), list):
            check_nesting(column)
            return column
    raise Violation("D2", "a column that holds one msgpack array", shown(data))


def _u32s(data: bytes | UnsetType) -> list[int] | None:
    if data is UNSET:
        return None
    if len(data) % 4:
        raise Violation("M1", "u32s, which are 4 bytes each", f"{len(data)} bytes")
    return list(struct.unpack(f"<{len(data) // 4}I", data))


def _f64s(data: bytes) -> list[float]:
    if len(data) % 8:
        raise Violation("W2", "floats, which are 8 bytes each", f"{len(data)} bytes")
    return list(struct.unpack(f"<{len(data) // 8}d", data))


def _times(frame: _Times) -> events.Times:
    times = _f64s(frame.times)
    serials = [*islice(_serials(frame.ranges), len(times) + 1)]
    if len(serials) != len(times):
        came = f"{len(times)} for the ranges {shown(frame.ranges)}"
        raise Violation("W2", "one float for each serial", came)
    return events.Times(dict(zip(serials, times)), frame.late)


def _opened(key: str, value: Any) -> Any:
    """A frame's value as a person would read it."""
    with suppress(Violation):
        if key == "columns" and isinstance(value, list):
            return [_opened("values", column) for column in value]
        if isinstance(value, bytes) and key in ("keys", "values", "expires", "deleted"):
            return _column(value)
        if isinstance(value, bytes) and key in ("parents", "sizes", "repeats", "direct"):
            return _u32s(value)
        if isinstance(value, bytes) and key == "times":
            return _f64s(value)
    return value


def _serials(ranges: list[int]) -> Iterable[int]:
    pairs = list(zip(ranges[::2], ranges[1::2]))
    if len(ranges) % 2 or any(start >= stop for start, stop in pairs):
        raise Violation("M1", "ranges as pairs of a start and a greater stop", shown(ranges))
    return chain.from_iterable(range(*pair) for pair in pairs)


def _rows(frame: _Emit) -> Iterator[events.Emit]:
    columns = [_column(column) for column in frame.columns]
    direct = _u32s(frame.direct)
    lengths = [len(part) for part in (*columns, direct) if part is not None]
    if any(length != frame.count for length in lengths):
        expected = f"{frame.count} values in each column, and in `direct` if it is there"
        raise Violation("D2", expected, f"lengths of {shown(lengths)}")
    if frame.need_task_ids and frame.count != 1:
        raise Violation("M1", "one row with `need_task_ids`", f"{frame.count} rows")
    if frame.base is not UNSET and frame.first is not UNSET:
        raise Violation("M1", "rows that are anchored or tracked", "both `base` and `first`")
    for row, anchors in enumerate(_anchors(frame)):
        yield events.Emit(
            frame.stream,
            [column[row] for column in columns],
            anchors,
            None if frame.first is UNSET else frame.first + row,
            None if direct is None else direct[row],
            frame.need_task_ids,
            given(frame.reject),
            frame.task,
            given(frame.origin),
        )


def _anchors(frame: _Emit) -> Iterator[list[int]]:
    """The serials that each row is anchored to."""
    parents, sizes, repeats = map(_u32s, (frame.parents, frame.sizes, frame.repeats))
    listed = (parents, sizes, repeats) != (None, None, None)
    if frame.base is UNSET:
        if listed:
            raise Violation("M1", "`base` with `parents`, `sizes` or `repeats`", "no `base`")
        yield from repeat([], frame.count)
        return
    if not listed:
        yield from ([frame.base + row] for row in range(frame.count))
        return
    repeats = [1] * frame.count if repeats is None else repeats
    sizes = [1] * len(repeats) if sizes is None else sizes
    offsets = range(sum(sizes)) if parents is None else parents
    if (len(sizes), sum(sizes), sum(repeats)) != (len(repeats), len(offsets), frame.count):
        came = f"parents {shown(offsets)}, sizes {shown(sizes)}, repeats {shown(repeats)}"
        raise Violation("D2", f"anchor sets that cover {frame.count} rows", came)
    if len(offsets) > MAX_FRAME_BYTES // 64:
        raise Violation("B5", "anchors to tuples that were sent", f"{len(offsets):,} parents")
    at = 0
    for size, rows in zip(sizes, repeats):
        yield from repeat([frame.base + offset for offset in offsets[at : at + size]], rows)
        at += size
