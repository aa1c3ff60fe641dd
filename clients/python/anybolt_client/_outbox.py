"""All that waits to be sent, and the order in which it must go. No I/O and no locks."""

import reprlib
from bisect import bisect_right
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from anybolt_bridge.errors import BadValueError
from anybolt_client._emits import Emit, Route, Row, Staged
from anybolt_client._wire import Wire
from anybolt_client.errors import EmitError
from anybolt_client.tuples import (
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
)
from anybolt_client.values import printable

_LONGEST_REASON = 2000


def bad_field(stream: str, field: str, error: object) -> str:
    return f"cannot emit field {field!r} on stream {stream!r}: {error}"


class Streams:
    """What the component has declared."""

    def __init__(self, context: Mapping[str, Any]) -> None:
        declared = context.get("stream->outputfields") or {}
        targets = context.get("stream->target->grouping") or {}
        self.fields = {stream: tuple(fields) for stream, fields in declared.items()}
        # Order matters only between streams that can reach the same component.
        readers = {stream: set(targets.get(stream, ())) for stream in declared}
        self.rivals = {
            stream: {stream, *(other for other in declared if readers[stream] & readers[other])}
            for stream in declared
        }

    def check(self, stream: str, values: Sequence[Any], what: str = "values") -> tuple[str, ...]:
        """Return the stream's fields, if there is one of `values` for each."""
        if stream not in self.fields:
            raise EmitError(
                f"stream {stream!r} is not declared; the declared streams are {list(self.fields)}"
            )
        if not isinstance(values, (list, tuple)):
            raise EmitError(f"an emit takes a list of {what}, not a {type(values).__name__}")
        fields = self.fields[stream]
        if len(values) != len(fields):
            raise EmitError(
                f"stream {stream!r} has the fields {list(fields)}, "
                f"but the emit has {len(values)} {what}"
            )
        return fields


class Tracked:
    """Users' ids for the serials that await a verdict, in one block for each emit."""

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
    def __init__(self, wire: Wire, streams: Streams, awaited: deque[list[list[int]]]) -> None:
        self.wire = wire
        self.tracked = Tracked()
        self.encoded: list[bytes] = []
        # Arrivals in which some tuple may have the status ACKED.
        self.acked: dict[Arrival, None] = {}
        self.extended: list[Span] = []
        self._longest_reason = min(_LONGEST_REASON, wire.limit // 16)
        self._rivals = streams.rivals
        self._awaited = awaited
        self._emits: list[Emit] = []
        self._growing: dict[tuple[int, str], Emit] = {}
        self._fails: list[tuple[dict[str, Any], list[Span]]] = []

    def add_row(self, route: Route, row: Row) -> None:
        emit = self._growing.get(route[:2])
        if emit is None or emit.route != route:
            emit = Emit(route)
            self.add(emit)
            self._growing[route[:2]] = emit
        emit.add(row)

    def add_staged(self, item: Staged) -> None:
        if isinstance(item, Emit):
            self.add(item)
        else:
            self.add_row(*item)

    def add(self, emit: Emit) -> None:
        if self._growing:
            task, stream = emit.route[:2]
            for rival in self._rivals.get(stream, (stream,)):
                self._growing.pop((task, rival), None)
        self._emits.append(emit)

    def fail(self, spans: Spans, reason: object, kind: str, alone: bool) -> None:
        """Queue the fail of tuples that already have the status FAILED."""
        keys = {"kind": kind, "alone": alone}
        if reason is not None:
            keys["reason"] = printable(reason)[: self._longest_reason]
        if not self._fails or self._fails[-1][0] != keys:
            self._fails.append((keys, []))
        self._fails[-1][1].extend(spans)

    def refuse(self, route: Route, row: Row, reason: str) -> tuple[Route, Row] | None:
        """Deal with a row that cannot be sent. A root is returned as a dead letter to send."""
        values, cause, _, tup_id = row
        if cause and not route.tracked:
            if failed := move(cause, FAILED, OPEN, ACKED):
                self.fail(failed, reason, "never", size_of(cause) == 1)
                if not self.wire.extended:  # The fail cannot carry the reason.
                    self.note("error", route.task, msg=printable(reason))
            return None
        if not self.wire.extended:
            raise EmitError(reason)
        return self.dead_letter(route.task, route.stream, values, tup_id, reason)

    def dead_letter(
        self, task: int, stream: str, values: Sequence[Any], tup_id: Any, reason: object
    ) -> tuple[Route, Row]:
        """A rejected row, in which a value that cannot be sent is described instead."""
        kept = []
        room = self.wire.limit - 8 * self._longest_reason
        for value in values:
            try:
                frozen = self.wire.codec.freeze(value)
                size = len(self.wire.encode_value(frozen))
            except BadValueError:
                size = self.wire.limit
            if size < room:
                room -= size
                kept.append(frozen)
            else:
                kept.append(printable(reprlib.repr(value)))
        fields = tuple(map(str, range(len(kept))))
        route = Route(
            task, stream, fields, tracked=True, reject=printable(reason)[: self._longest_reason]
        )
        return route, (kept, (), None, tup_id)

    def note(self, name: str, task: int, /, **keys: Any) -> None:
        if "msg" in keys:
            keys["msg"] = keys["msg"][: self.wire.limit // 16]
        self.encoded.append(self.wire.command(name, task, **keys))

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
            encoded.append(self.wire.emit(emit, serial))
            serial += len(emit.ids)
        self.encoded += encoded
        for emit in emits:
            if emit.route.tracked:
                self.tracked.add(emit.route.task, emit.ids)
            if emit.reply is not None:
                self._awaited.append(emit.reply)

    def _without_bad_rows(self, emits: list[Emit]) -> list[Emit]:
        """Leave out each row that cannot be sent, and the others from the same inputs."""
        rows = [emit.rows() for emit in emits]
        bad_rows: set[int] = set()
        bad_causes: set[Spans] = set()
        dead_letters = []
        for emit, its_rows in zip(emits, rows):
            for row, reason in self._bad_rows(emit.route, its_rows):
                bad_rows.add(id(row))
                if dead := self.refuse(emit.route, row, reason):
                    dead_letters.append(Emit(dead[0], [dead[1]]))
                else:
                    bad_causes.add(row[1])
        kept = []
        for emit, its_rows in zip(emits, rows):
            good = [row for row in its_rows if id(row) not in bad_rows and row[1] not in bad_causes]
            if len(good) == emit.count:
                kept.append(emit)
            elif good:
                kept.append(Emit(emit.route, good))
            elif emit.reply is not None:
                emit.reply.append([])
        return kept + dead_letters

    def _bad_rows(self, route: Route, rows: list[Row]) -> Iterator[tuple[Row, str]]:
        try:
            self.wire.emit(Emit(route, rows), self.tracked.next_serial + len(rows))
        except BadValueError as error:
            if len(rows) == 1:
                field = route.fields[self.wire.culprit(rows[0][0])]
                yield rows[0], bad_field(route.stream, field, error)
            else:
                yield from self._bad_rows(route, rows[: len(rows) // 2])
                yield from self._bad_rows(route, rows[len(rows) // 2 :])

    def encode_verdicts(self, with_acks: bool) -> None:
        if self.extended:
            if held := having(self.extended, OPEN):
                self.encoded.append(self.wire.verdict("extend", held))
            self.extended.clear()
        for keys, spans in self._fails:
            move(spans, SENT, FAILED)
            self.encoded.append(self.wire.verdict("fail", tuple(spans), **keys))
        self._fails.clear()
        if with_acks and self.acked:
            whole = [(arrival, 0, len(arrival.status)) for arrival in self.acked]
            self.acked.clear()
            if acks := move(whole, SENT, ACKED):
                self.encoded.append(self.wire.verdict("ack", acks))
