"""Gathers a classic client's messages into a few batch-shaped events. No I/O."""

from array import array
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

from anybolt_bridge import interleaved
from anybolt_bridge import messages as m
from anybolt_bridge.classic_wire import STRAY, ClassicMessage
from anybolt_bridge.columns import Column, Rows
from anybolt_bridge.errors import ProtocolError
from anybolt_bridge.messages import add_to_ranges
from anybolt_bridge.streams import INTERLEAVED
from anybolt_bridge.terms import Terms
from anybolt_bridge.values import SCALARS, check_depth

HEARTBEAT_ID = "-1"  # ticks and flushes count down from here; data counts up from 1
_U32 = 1 << 32
_SHORT_RUN = 100


@dataclass(slots=True)
class _Run:
    """Consecutive emits that can travel as one."""

    shape: tuple[Any, ...]
    stream: str
    need_task_ids: bool
    reject: str | None
    rows: list[list[Any]] = field(default_factory=list)
    streams: list[str] | None = None  # each row's, once they differ
    size: float = 0.0
    ids: list[Any] = field(default_factory=list)
    direct: list[int] = field(default_factory=list)
    anchors: object = ()  # those of the last row, as the client wrote them
    parents: list[int] = field(default_factory=list)
    sizes: list[int] = field(default_factory=list)
    repeats: list[int] = field(default_factory=list)


class ClassicGatherer:
    """Moves emits ahead of acks and fails, but not past the verdict on a tuple that they name."""

    def __init__(self, terms: Terms, answered: Callable[[int], int]) -> None:
        """`answered` says how many of the host's requests so many more syncs answer."""
        self._terms = terms
        self._answered = answered
        self._task = terms.tasks[0]
        self._is_spout = terms.role == "spout"
        self._lanes = terms.lanes()
        self.spout_ids: dict[int, Any] = {}
        self.emitted = 0
        self._next_serial = 1
        self._runs: dict[str, _Run] = {}
        self._acks: list[int] = []
        self._fails: dict[tuple[Any, ...], list[int]] = {}
        self._settled: set[int] = set()
        self._events: list[m.Event] = []
        self._asking: list[list[Any]] = []  # a run, and the start and stop of new rows in it
        self._requests = 0  # that have been answered
        self._message_bytes = 0.0

    def gather(
        self, messages: list[ClassicMessage], size: int, questions: list[m.Question]
    ) -> None:
        self._message_bytes = size / len(messages)
        try:
            self._gather(messages)
        finally:
            for run, start, stop in self._asking:
                questions.append(m.Question(self._rows_of(run, start, stop)))
            self._asking.clear()

    def add(self, event: m.Event) -> None:
        """Nothing passes this, either way."""
        self._flush()
        self._flush_syncs()
        self._events.append(event)

    @property
    def has_events(self) -> bool:
        """Other than emits and acks that more could join."""
        return bool(self._events or self._requests or self._fails)

    def take(self) -> list[m.Event]:
        self._flush()
        self._flush_syncs()
        events, self._events = self._events, []
        return events

    def _gather(self, messages: list[ClassicMessage]) -> None:
        is_bolt = not self._is_spout
        for message in messages:
            command = message.command
            if command == "emit":
                self._emit(message)
            elif command == "sync" or (message.id == HEARTBEAT_ID and is_bolt):
                self._requests += self._answered(1)
            elif command == "ack" and is_bolt:
                self._settle(message, self._acks)
            elif command == "fail" and is_bolt:
                kind = message.kind or "retry"
                how = (message.reason, kind, bool(message.alone), bool(message.inferred))
                self._settle(message, self._fails.setdefault(how, []))
            elif command == "step":
                self._step(message)
            elif command == "done":
                self.add(m.Done(self._task))
            else:
                self._events.append(self._other(message))

    def _emit(self, message: ClassicMessage) -> None:
        """Every line here, and in `_settle`, counts towards a classic client's throughput."""
        values, stream, target = message.tuple, message.stream or "default", message.task
        if values is None:
            raise ProtocolError("an emit has no `tuple`", "M1")
        tracked = self._is_spout and message.id is not None
        shape = (stream, len(values), not target, tracked, message.need_task_ids, message.reject)
        run = self._runs.get(self._lanes.get(stream, stream))
        if run is None or (run.shape != shape and not self._interleave(run, shape)):
            run = self._start_run(message, stream, shape, tracked)
        if tracked:
            run.ids.append(message.id)
        elif (anchors := message.anchors) == run.anchors:
            run.repeats[-1] += 1
        elif not self._is_spout:
            parents = self._serials([anchors] if type(anchors) is str else anchors or ())
            if not self._settled.isdisjoint(parents):
                self._flush()
                run = self._start_run(message, stream, shape, tracked)
            run.anchors = anchors
            run.parents += parents
            run.sizes.append(len(parents))
            run.repeats.append(1)
        if target:
            run.direct.append(target if 0 < target < _U32 else _U32 - 1)
        run.rows.append(values)
        run.size += self._message_bytes
        if run.streams is not None:
            run.streams.append(stream)
        if run.need_task_ids:
            if self._asking and self._asking[-1][0] is run:
                self._asking[-1][2] += 1
            else:
                self._asking.append([run, len(run.rows) - 1, len(run.rows)])

    def _interleave(self, run: _Run, shape: tuple[Any, ...]) -> bool:
        """Return whether a row of this shape may join the run, though it differs from its first."""
        if shape[2:] != run.shape[2:] or shape[0] == INTERLEAVED:
            return False
        if run.streams is None:
            is_plain = not (run.need_task_ids or run.direct or run.ids)
            if self._terms.interleaved and is_plain and len(run.rows) < _SHORT_RUN:
                run.streams = [run.stream] * len(run.rows)
        return run.streams is not None

    def _start_run(
        self, message: ClassicMessage, stream: str, shape: tuple[Any, ...], tracked: bool
    ) -> _Run:
        if stream == INTERLEAVED:
            raise ProtocolError(f"only the batch dialect can emit on {stream!r}", "M1")
        need_task_ids = message.need_task_ids is not False and (
            not message.task or self._terms.direct_task_ids
        )
        lane = self._lanes.get(stream, stream)
        if lane in self._runs:
            self._flush_runs()
        run = _Run(shape, stream, need_task_ids, message.reject if tracked else None)
        self._runs[lane] = run
        return run

    def _settle(self, message: ClassicMessage, ranges: list[int]) -> None:
        serial = self._serial(message.id)
        if serial in self._settled:
            self._flush()
            verdict = m.Ack if message.command == "ack" else m.Fail
            self._events.append(verdict([serial, serial + 1]))
        elif serial > 0:
            self._settled.add(serial)
            add_to_ranges(ranges, serial)

    def _step(self, message: ClassicMessage) -> None:
        self._flush_runs()
        inputs: list[int] = []
        for serial in self._serials(message.inputs or ()):
            add_to_ranges(inputs, serial)
        self._events.append(m.Step(inputs, bool(message.notify)))

    def _serials(self, tuple_ids: Iterable[Any]) -> list[int]:
        """Those of data tuples."""
        serials = []
        for tuple_id in tuple_ids:
            if (serial := self._serial(tuple_id)) > 0:
                serials.append(serial)
        return serials

    def _serial(self, tuple_id: Any) -> int:
        try:
            serial = int(tuple_id)
        except (TypeError, ValueError, OverflowError):
            serial = 0
        if serial == 0 or serial > 1 << 62:
            what, rule = "named a tuple that it was never sent", "B5"
            if tuple_id is None:
                what, rule = "sent a verdict with no `id`", "M1"
            self._events.append(m.Oddity(what, f"{tuple_id!r:.80}", rule))
            return 0
        return serial

    def _other(self, message: ClassicMessage) -> m.Event:
        match message.command:
            case "log":
                level = message.level if type(message.level) is int else m.INFO
                return m.Log(self._task, str(message.msg), level)
            case "error":
                return m.Error(self._task, str(message.msg))
            case "metrics":
                return m.Metrics(self._task, str(message.name), message.params)
            case "extend":
                serial = max(self._serial(message.id), 0)
                return m.Extend([serial, serial + 1])
            case "state":
                return m.State(
                    self._task,
                    Column(values=message.keys or []),
                    Column(values=message.values or []),
                    Column(values=message.expires) if message.expires else None,
                    Column(values=message.deleted) if message.deleted else None,
                )
        if message.command == STRAY:
            return m.Oddity(str(message.reason), str(message.msg), "F1")
        if message.command is None:
            return m.Oddity("sent a message with no `command`", "it is ignored", "M1")
        return m.Oddity(
            f"sent a command that is not for a {self._terms.role}", f"{message.command!r:.80}", "M1"
        )

    def _flush(self) -> None:
        self._flush_runs()
        if self._acks:
            self._events.append(m.Ack(self._acks))
        self._events += [m.Fail(ranges, *how) for how, ranges in self._fails.items() if ranges]
        self._acks, self._fails = [], {}
        self._settled.clear()

    def _flush_syncs(self) -> None:
        if self._requests:
            self._events.append(m.Sync(self._requests))
            self._requests = 0

    def _flush_runs(self) -> None:
        self._events += [self._as_emit(run) for run in self._runs.values() if run.rows]
        self._runs.clear()

    def _rows_of(self, run: _Run, start: int, stop: int) -> m.Emit:
        count, rows = stop - start, run.rows[start:stop]
        columns = [Column(values=list(values)) for values in zip(*rows)]
        emit = m.Emit(self._task, run.stream, count, columns, reject=run.reject)
        if not SCALARS.issuperset(map(type, chain.from_iterable(rows))):
            emit.refused = self._too_deep(run.stream, Rows(count, columns, 0))
        if run.direct:
            emit.direct = array("I", run.direct[start:stop]).tobytes()
        return emit

    def _interleaved(self, run: _Run) -> m.Emit:
        rows = Rows(len(run.rows), [Column(values=run.streams), Column(values=run.rows)], 0)
        emit = m.Emit(self._task, INTERLEAVED, rows.count, rows.columns)
        if not SCALARS.issuperset(map(type, chain.from_iterable(run.rows))):
            emit.refused = {
                int(places[row]): why
                for stream, places, own in interleaved.by_stream(rows)
                for row, why in self._too_deep(stream, own).items()
            }
        return emit

    def _too_deep(self, stream: str, rows: Rows) -> dict[int, str]:
        fields = self._terms.output_fields(stream, len(rows.columns))
        return rows.refusals(fields, lambda column: check_depth(column.values()))

    def _as_emit(self, run: _Run) -> m.Emit:
        self.emitted += (count := len(run.rows))
        emit = self._interleaved(run) if run.streams else self._rows_of(run, 0, count)
        emit.need_task_ids, emit.size = run.need_task_ids, int(run.size)
        if run.ids:
            emit.first = self._next_serial
            self.spout_ids.update(enumerate(run.ids, emit.first))
            self._next_serial += count
        if run.parents:
            if max(run.parents) - min(run.parents) >= _U32:
                raise ProtocolError("an emit is anchored to a tuple that was never sent", "B5")
            m.set_anchors(emit, run.parents, run.sizes, run.repeats)
        return emit
