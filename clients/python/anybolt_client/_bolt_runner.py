"""Serving a bolt: which hook each of the host's events calls."""

from collections import deque
from collections.abc import Callable
from functools import cache, partial
from typing import Any

from anybolt_bridge.streams import INTERLEAVED
from anybolt_client._bolt_emitter import BoltEmitter
from anybolt_client._calls import Calls
from anybolt_client._interleaved import InterleavedSource, runs
from anybolt_client._lane import Lane
from anybolt_client._runner import Runner, Task
from anybolt_client._session import Session
from anybolt_client._spans import Arrival, Spans
from anybolt_client._wire import REQUEST_HOOKS, Event
from anybolt_client.tuples import Batch, Tuple, TupleSource, span_of

_SEND_INTERVAL = 0.02


class BoltRunner(Runner):
    role = "bolt"

    def __init__(self, component: Any, session: Session, by_columns: bool, holds: bool) -> None:
        super().__init__(component, session)
        # The lane does not check what only JSON refuses, so state could not be undone in time.
        usable = self.wire.is_msgpack or not session.has_state
        self.lanes = {t: Lane(n, self.streams, self.outbox, usable) for n, t in self.tasks.items()}
        self.calls = calls = Calls(self.sender, self.lanes)
        self.emitters = {t: BoltEmitter(t, self, calls, lane) for t, lane in self.lanes.items()}
        self._by_columns, self._holds_inputs = by_columns, holds
        self._source = cache(self._new_source)
        self._interleaved = cache(self._new_interleaved_source)
        self._deferred: deque[tuple[Task, Callable[[], object], Spans]] = deque()
        self.sender.start(calls, _SEND_INTERVAL)

    def on_tuples(self, event: Event) -> None:
        task = self.tasks[event["task"]]
        arrival = Arrival(event["ids"], event.get("number"), event.get("after") or 0)
        arrival.origin = event.get("origin")
        component, stream, sender, _ = event["sender"]
        if stream == INTERLEAVED:
            arrival.streams = event["columns"][0]
            source = self._interleaved(component, sender)
            process = self._process_runs if self._by_columns else self._process
        else:
            source, process = self._source(*event["sender"]), self._process
        batch = Batch(source, (arrival, 0, len(arrival.ids)), event["columns"])
        self.calls.make_room(len(arrival.ids))
        start = 0
        for row, (at, why) in sorted(event["unreadable"].items()):
            process(task, source, batch[start:row])
            fields = batch.fields
            if stream == INTERLEAVED and (values := batch.columns[1][row]):
                own = self._source(component, arrival.streams[row], sender, len(values))
                fields = own.description[3]
            reason = f"cannot read field {fields[at]!r} from {component!r}: {why}"
            with self.sender.lock:
                self.outbox.refuse(task.id, ((arrival, row, row + 1),), reason)
            start = row + 1
        process(task, source, batch[start:] if start else batch)

    def _new_source(self, component: str, stream: str, task: int, width: int) -> TupleSource:
        declared = self.session.context.get("source->stream->fields") or {}
        fields = declared.get(component, {}).get(stream, ())
        if len(fields) != width:
            fields = [str(at) for at in range(width)]
        return TupleSource(component, stream, task, fields)

    def _new_interleaved_source(self, component: str, task: int) -> TupleSource:
        return InterleavedSource(
            component, task, lambda stream, width: self._source(component, stream, task, width)
        )

    def _process_runs(self, task: Task, _: TupleSource, interleaved: Batch) -> None:
        """A column holds the values of one stream."""
        arrival, component = span_of(interleaved)[0], interleaved.component
        for stream, start, stop, columns in runs(interleaved):
            columns = self.wire.wanted_of(component, stream, columns)
            source = self._source(component, stream, interleaved.task, len(columns))
            self._process(task, source, Batch(source, (arrival, start, stop), columns))

    def _process(self, task: Task, source: TupleSource, batch: Batch) -> None:
        bolt, calls = task.component, self.calls
        if not len(batch):
            return
        if batch.stream in REQUEST_HOOKS:
            hook = getattr(bolt, REQUEST_HOOKS[batch.stream])
            for at, request in enumerate(batch.columns[0]):
                # The hook is not given the tuple, so it cannot anchor to it or ack it by hand.
                inputs = (span_of(batch[at : at + 1]),)
                calls.call_on(task, partial(hook, request), inputs, always_automatic=True)
        elif self._by_columns:
            calls.call_on(task, partial(bolt.process_columns, batch), (span_of(batch),), batch)
        else:
            calls.call_on_each(task, source, batch, ack=not self._holds_inputs)
        self._run_deferred()

    def on_tick(self, event: Event) -> None:
        tick = Tuple("tick", "__system", "__tick", -1, [event["seconds"]])
        for task in self.tasks.values():
            self.call(task, task.component.process_tick, tick)
        if "ids" in event:  # Storm keeps each tick until it is acked.
            with self.sender.lock:
                self.outbox.ack(((Arrival(event["ids"]), 0, 1),))

    def on_flush(self, event: Event) -> None:
        for task in self.tasks.values():
            self.call(task, task.component.flush)

    def on_watermark(self, event: Event) -> None:
        for task in self.tasks.values():
            self.call(task, self._pass_watermark, task, event["time"], event["latest"])

    def _pass_watermark(self, task: Task, time: float, latest: float) -> None:
        floor = task.component.process_watermark(time, latest)
        self.sender.note("floor", task.id, time=float(floor))

    def on_cleanup(self, event: Event) -> None:
        super().on_cleanup(event)
        self._run_deferred()

    def on_ack(self, event: Event) -> None:
        hook = "emit_acked" if event["type"] == "ack" else "emit_failed"
        for task, ids in self.settled(event):
            for tup_id in ids if ids.count(None) < len(ids) else ():
                if tup_id is not None:
                    self.call(task, getattr(task.component, hook), tup_id)

    on_fail = on_ack

    def call(self, task: Task, function: Callable[..., object], *arguments: Any) -> None:
        """An exception is reported, and the call is undone."""
        self.calls.call_on(task, partial(function, *arguments), ())
        self._run_deferred()

    def defer(self, task: Task, function: Callable[[], object], inputs: Spans) -> None:
        """Make a call of its own, on held inputs, once the present one is over."""
        self._deferred.append((task, function, inputs))

    def _run_deferred(self) -> None:
        while self._deferred:
            self.calls.call_on(*self._deferred.popleft())
