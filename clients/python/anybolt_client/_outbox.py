"""All that waits to be sent, and the order in which it must go. Callers hold the sender's lock."""

import reprlib
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from typing import Any

from anybolt_bridge.errors import BadValueError
from anybolt_bridge.streams import INTERLEAVED
from anybolt_client._emits import Emit, Route, Row, Staged
from anybolt_client._session import Session
from anybolt_client._spans import (
    ACKED,
    FAILED,
    OPEN,
    SENT,
    Arrival,
    Span,
    Spans,
    having,
    move,
    size_of,
    without,
)
from anybolt_client._step import Step
from anybolt_client._streams import Streams, bad_field
from anybolt_client._times import Times
from anybolt_client._wire import Changes
from anybolt_client.errors import INFERRED, EmitError, kind_among
from anybolt_client.values import printable

_LONGEST_REASON = 2000


class Tracked:
    """Users' ids of the emitted tuples that await a verdict. The wire knows them by serial."""

    def __init__(self) -> None:
        self.next_serial = 1
        self._firsts: list[int] = []
        self._blocks: dict[int, tuple[int, Sequence[Any]]] = {}
        self._waiting: dict[int, int] = {}

    def add(self, task: int, ids: Sequence[Any]) -> None:
        self._firsts.append(self.next_serial)
        self._blocks[self.next_serial] = (task, ids)
        self._waiting[self.next_serial] = len(ids)
        self.next_serial += len(ids)

    def settle(self, ranges: Sequence[int]) -> list[tuple[int, Sequence[Any]]]:
        """Return the task and the ids for each run of these serials."""
        settled = []
        for start, stop in zip(ranges[::2], ranges[1::2]):
            at = max(0, bisect_right(self._firsts, start) - 1)
            while at < len(self._firsts) and (first := self._firsts[at]) < stop:
                task, ids = self._blocks[first]
                part = ids[max(0, start - first) : stop - first]
                if len(part):
                    settled.append((task, part))
                self._waiting[first] -= len(part)
                if self._waiting[first] > 0:
                    at += 1
                else:
                    del self._firsts[at], self._blocks[first], self._waiting[first]
        return settled


class Outbox:
    def __init__(self, session: Session, streams: Streams) -> None:
        self.tracked = Tracked()
        self.step = Step(session.wire, session.marks_steps)
        self._session, self._wire = session, session.wire
        self._ordered_with, self._fields = streams.ordered_with, streams.fields
        self._longest_reason = min(_LONGEST_REASON, self._wire.limit // 16)
        self._encoded: list[bytes] = []
        self._acked: dict[Arrival, None] = {}  # Those in which a tuple may have the status ACKED.
        self._extended: list[Span] = []
        self.times = Times()
        self._emits: list[Emit] = []
        self._growing: dict[tuple[int, str], Emit] = {}  # By task and stream: rows may join it.
        self._fails: list[tuple[dict[str, Any], list[Span]]] = []

    def add(self, item: Staged) -> None:
        if isinstance(item, tuple):
            route, row = item
            emit = self._growing.get((route.task, route.stream))
            if emit is None or emit.route != route:
                self.add(emit := Emit(route))
                self._growing[route.task, route.stream] = emit
            emit.add(row)
            return
        task, stream = item.route[:2]
        if self._growing:  # Later rows must not join an emit that is ahead of this one.
            is_mixed = stream == INTERLEAVED
            for other in self._fields if is_mixed else self._ordered_with.get(stream, (stream,)):
                self._growing.pop((task, other), None)
        self._emits.append(item)

    def ack(self, spans: Spans) -> Spans:
        """Ack those of these tuples that have no verdict yet, and return them."""
        acked = move(spans, ACKED, OPEN)
        for arrival, _, _ in acked:
            self._acked[arrival] = None
        return acked

    def look_for_acks(self, arrival: Arrival) -> None:
        """Scan it at the next send, since `Bolt.ack` marks the present tuple without a call."""
        self._acked[arrival] = None

    def extend(self, spans: Spans) -> None:
        self._extended += spans

    def fail(self, spans: Spans, reason: object, kind: str, alone: bool) -> None:
        """Queue the fail of tuples that already have the status FAILED."""
        keys = {"kind": kind, "alone": alone}
        if kind == INFERRED:
            keys.update(kind="unavailable", inferred=True)
        if reason is not None:
            keys["reason"] = printable(reason)[: self._longest_reason]
        if not self._fails or self._fails[-1][0] != keys:
            self._fails.append((keys, []))
        self._fails[-1][1].extend(spans)

    def refuse(self, task: int, inputs: Spans, reason: str) -> None:
        """Fail inputs, one of which no retry could help."""
        if failed := move(inputs, FAILED, OPEN, ACKED):
            count = size_of(inputs)
            self.fail(failed, reason, kind_among("never", count), count == 1)
            if not self._wire.extended:  # Storm's fail cannot carry the reason.
                self.note("error", task, msg=reason)

    def dead_letter(
        self, task: int, stream: str, values: Sequence[Any], tup_id: Any, reason: object
    ) -> Emit:
        """A rejected row, in which a value that cannot be sent is described instead."""
        kept = []
        room = self._wire.limit - 8 * self._longest_reason
        for value in values:
            try:
                frozen = self._wire.codec.freeze(value)
                size = len(self._wire.encode_value(frozen))
            except BadValueError:
                size = self._wire.limit
            if size < room:
                room -= size
                kept.append(frozen)
            else:
                kept.append(printable(reprlib.repr(value)))
        fields = tuple(map(str, range(len(kept))))
        why = printable(reason)[: self._longest_reason]
        route = Route(task, stream, fields, tracked=True, reject=why)
        return Emit(route, [(kept, (), None, tup_id)])

    def note(self, name: str, task: int, /, **keys: Any) -> None:
        if "msg" in keys:
            keys["msg"] = printable(keys["msg"])[: self._wire.limit // 16]
        self._encoded.append(self._wire.command(name, task, **keys))

    def encode_emits(self) -> None:
        if not self._emits:
            return
        emits, self._emits = self._emits, []
        self._growing.clear()
        try:
            self._encode(emits)
        except BadValueError:
            self._encode(self._without_bad_rows(emits))

    def _encode(self, emits: list[Emit]) -> None:
        """Encode all of these, or none."""
        serial = self.tracked.next_serial
        encoded = []
        for emit in emits:
            encoded.append(self._wire.emit(emit, serial))
            serial += len(emit.ids)
        self._encoded += encoded
        for emit in emits:
            if emit.route.tracked:
                self.tracked.add(emit.route.task, emit.ids)
            if emit.reply is not None:
                self._session.expect_task_ids(emit.reply)

    def _without_bad_rows(self, emits: list[Emit]) -> list[Emit]:
        """Leave out each row that cannot be sent, and the others from the same inputs."""
        rows = [emit.rows() for emit in emits]
        bad_rows: set[int] = set()
        bad_causes: set[Spans] = set()
        dead = []
        for emit, its_rows in zip(emits, rows):
            route = emit.route
            for row, reason in self._bad_rows(route, its_rows):
                bad_rows.add(id(row))
                values, cause, _, tup_id = row
                if cause and not route.tracked:
                    bad_causes.add(cause)
                    self.refuse(route.task, cause, reason)
                elif self._wire.extended:
                    dead.append(self.dead_letter(route.task, route.stream, values, tup_id, reason))
                else:
                    raise EmitError(reason)
        kept = []
        for emit, its_rows in zip(emits, rows):
            good = [row for row in its_rows if id(row) not in bad_rows and row[1] not in bad_causes]
            if len(good) == emit.count:
                kept.append(emit)
            elif good:
                kept.append(Emit(emit.route, good))
            elif emit.reply is not None:
                emit.reply.append([])
        return kept + dead

    def _bad_rows(self, route: Route, rows: list[Row]) -> Iterator[tuple[Row, str]]:
        try:
            self._wire.emit(Emit(route, rows), self.tracked.next_serial + len(rows))
        except BadValueError as error:
            if len(rows) == 1:
                stream, fields, values = route.stream, route.fields, rows[0][0]
                if stream == INTERLEAVED:
                    stream, values = values
                    fields = self._fields[stream]
                yield rows[0], bad_field(stream, fields[self._wire.culprit(values)], error)
            else:
                yield from self._bad_rows(route, rows[: len(rows) // 2])
                yield from self._bad_rows(route, rows[len(rows) // 2 :])

    def encode_step(self, changes: dict[int, Changes]) -> None:
        """End a step with what has changed in each task's state."""
        self._encoded += [self._wire.state(*item) for item in changes.items()]
        if message := self.step.end(changed_state=bool(changes)):
            self._encoded.append(message)

    def encode_verdicts(self, waiting: Sequence[Span]) -> None:
        """Fails, acks and extends. The verdicts on the `waiting` tuples stay for later."""
        for keys in self.times.take(self._wire.limit):
            self._encoded.append(self._wire.command("times", self._session.tasks[0], **keys))
        fails, self._fails = self._fails, []
        for keys, spans in fails:
            if due := move(without(spans, waiting) if waiting else spans, SENT, FAILED):
                self._encoded.append(self._wire.verdict("fail", due, **keys))
            if waiting and (left := having(spans, FAILED)):
                self._fails.append((keys, list(left)))
        if self._acked:
            whole = [(arrival, 0, len(arrival.status)) for arrival in self._acked]
            self._acked = {arrival: None for arrival, _, _ in waiting}
            if acks := move(without(whole, waiting) if waiting else whole, SENT, ACKED):
                self._encoded.append(self._wire.verdict("ack", acks))
        if self._extended:
            if held := having(self._extended, OPEN, ACKED, FAILED):
                self._encoded.append(self._wire.verdict("extend", held))
            self._extended.clear()

    def encode_syncs(self, count: int) -> None:
        self._encoded.append(self._wire.sync(count))

    def flush(self) -> None:
        if self._encoded:
            data = b"".join(self._encoded)
            self._encoded.clear()
            self._session.transport.write(data)
