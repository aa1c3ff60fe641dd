"""The batch dialect."""

import sys
from typing import Any

import msgpack

from anybolt_bridge.errors import BadValueError
from anybolt_bridge.framing import BatchFrames, length_prefixed
from anybolt_bridge.streams import INTERLEAVED
from anybolt_bridge.values import pack, unpack
from anybolt_client._emits import Emit, pack_u32s
from anybolt_client._spans import ACKED, FAILED, OPEN, SENT, Spans, having
from anybolt_client._wire import STATE_COLUMNS, Changes, Event, TooLongError, Wire
from anybolt_client.values import Codec

_MOST_ROWS = 16_000_000


class BatchWire(Wire):
    is_batch = True

    def __init__(self, codec: Codec, limit: int) -> None:
        super().__init__(codec, limit, extended=True)
        self._frames = BatchFrames(sys.maxsize)
        self._pack_frame = msgpack.Packer().pack

    def feed(self, data: bytes) -> list[Event]:
        events = [unpack(frame) for frame in self._frames.feed(data)]
        for event in events:
            if event["type"] == "tuples":
                self._open_columns(event)
            elif event["type"] == "state":
                for name in STATE_COLUMNS:
                    event[name] = event.get(name) and self.codec.unpack(event[name])
        return events

    def _open_columns(self, event: Event) -> None:
        count = event["count"]
        event["ids"] = range(event["first"], event["first"] + count)
        unreadable = event["unreadable"] = {}
        columns = event["columns"] = self.wanted_of(
            event["comp"], event["stream"], event["columns"]
        )
        event["sender"] = (event["comp"], event["stream"], event["source"], len(columns))
        for at, packed in enumerate(columns):
            try:
                column = self.codec.unpack(packed)
            except BadValueError:
                column = self._salvage(packed, at, unreadable)
            if type(column) is not list or len(column) != count:
                column = [None] * count
                why = f"its column does not hold {count} values"
                unreadable.update(dict.fromkeys(range(count), (at, why)))
            columns[at] = column
            if unreadable and at and event["stream"] == INTERLEAVED:
                self._salvage_fields(event, packed)

    def _salvage(
        self, packed: bytes, at: int, unreadable: dict[int, tuple[int, str]]
    ) -> list[Any] | None:
        """Read a column value by value, so that a bad one fails only its own tuple."""
        if (items := _items(packed)) is None:
            return None
        column = []
        for row, item in enumerate(items):
            try:
                column.append(self.codec.unpack(item))
            except BadValueError as error:
                column.append(None)
                unreadable[row] = (at, str(error))
        return column

    def _salvage_fields(self, event: Event, packed_lists: bytes) -> None:
        """Find the bad field of each unreadable interleaved row. If none is read, it is good."""
        (streams, lists), unreadable = event["columns"], event["unreadable"]
        for row, packed in enumerate(_items(packed_lists) or ()):
            bad: dict[int, tuple[int, str]] = {}
            if row in unreadable and (values := self._salvage(packed, 0, bad)):
                lists[row] = values
                places = self.wanted_of(event["comp"], streams[row], list(range(len(values))))
                del unreadable[row]
                for at, place in enumerate(places):
                    if place in bad:
                        unreadable[row] = at, bad[place][1]

    def _frame(self, message: dict[str, Any]) -> bytes:
        return length_prefixed(self.within_limit(self._pack_frame(message)))

    def command(self, name: str, task: int, /, **keys: Any) -> bytes:
        return length_prefixed(self.within_limit(pack({"type": name, "task": task, **keys})))

    def sync(self, count: int) -> bytes:
        return self._frame({"type": "sync", "count": count})

    def verdict(self, name: str, spans: Spans, **keys: Any) -> bytes:
        try:
            return self._frame({"type": name, "ranges": _ranges(spans), **keys})
        except TooLongError:
            if len(spans) == 1:
                raise
        cut = len(spans) // 2
        return self.verdict(name, spans[:cut], **keys) + self.verdict(name, spans[cut:], **keys)

    def step(self, inputs: Spans, notify: bool) -> bytes:
        return self._frame({"type": "step", "inputs": _ranges(inputs), "notify": notify})

    def _state(self, task: int, changes: Changes) -> bytes:
        values = self.codec.pack_plain(changes.values) if changes.are_plain else None
        columns = {
            name: values if values and name == "values" else pack(column)
            for name, column in zip(STATE_COLUMNS, changes)
            if column or name in ("keys", "values")
        }
        return self._frame({"type": "state", "task": task, **columns})

    def emit(self, emit: Emit, first: int) -> bytes:
        route = emit.route
        frame = {
            "type": "emit",
            "task": route.task,
            "stream": route.stream,
            "count": emit.count,
            "columns": emit.packed
            or [self.codec.pack_flat(column) or pack(column) for column in emit.columns()],
        }
        if not (route.anchored and _add_anchors(frame, emit)):
            self.encoded_unanchored = True
        if route.tracked:
            frame["first"] = first
        if route.reject is not None:
            frame["reject"] = route.reject
        if route.origin is not None:
            frame["origin"] = route.origin
        if route.direct:
            frame["direct"] = pack_u32s(emit.targets)
        if emit.reply is not None:
            frame["need_task_ids"] = True
        try:
            if emit.count <= _MOST_ROWS:
                return self._frame(frame)
        except TooLongError:
            if emit.count == 1:
                raise
        rows, cut = emit.rows(), emit.count // 2
        head, tail = Emit(route, rows[:cut]), Emit(route, rows[cut:])
        return self.emit(head, first) + self.emit(tail, first + cut)


def _ranges(spans: Spans) -> list[int]:
    ranges: list[int] = []
    for arrival, start, stop in spans:
        first = arrival.ids[0]
        if ranges and ranges[-1] == first + start:
            ranges[-1] = first + stop
        else:
            ranges += first + start, first + stop
    return ranges


def _add_anchors(frame: dict[str, Any], emit: Emit) -> bool:
    """Return whether every row has one. An input whose verdict has been sent is left out."""
    if emit.lineage:
        (arrival, start, stop), offsets, counts = emit.lineage
        if arrival.status.find(SENT, start, stop) < 0:
            frame["base"] = arrival.ids[start]
            if offsets:
                frame["parents"] = offsets
            if counts:
                frame["repeats"] = counts
            return True
    parents: list[int] = []
    sizes, repeats = [], []
    for cause, count in emit.sets():
        before = len(parents)
        for arrival, start, stop in cause:
            if arrival.status.find(SENT, start, stop) < 0:
                parents += arrival.ids[start:stop]
            else:
                for _, first, last in having([(arrival, start, stop)], OPEN, ACKED, FAILED):
                    parents += arrival.ids[first:last]
        sizes.append(len(parents) - before)
        repeats.append(count)
    if parents:
        base = frame["base"] = min(parents)
        if parents != list(range(base, base + len(parents))):
            frame["parents"] = pack_u32s([serial - base for serial in parents])
        frame["sizes"] = pack_u32s(sizes)
        frame["repeats"] = pack_u32s(repeats)
    return all(sizes)


def _items(packed: bytes) -> list[bytes] | None:
    """Each value of an array, still packed. None unless it is one whole array."""
    scanner = msgpack.Unpacker(max_buffer_size=0)
    scanner.feed(packed)
    items = []
    try:
        for _ in range(scanner.read_array_header()):
            start = scanner.tell()
            scanner.skip()
            items.append(packed[start : scanner.tell()])
    except (ValueError, msgpack.OutOfData):
        return None
    return items if scanner.tell() == len(packed) else None
