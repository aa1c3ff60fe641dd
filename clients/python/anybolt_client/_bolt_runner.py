"""Serving a bolt: turning the host's events into calls of user code."""

import time
from collections import deque
from collections.abc import Callable
from functools import partial
from typing import Any

from anybolt_client._bolt_emitter import BoltEmitter
from anybolt_client._runner import Task
from anybolt_client._session import Session
from anybolt_client._wire import REQUEST_HOOKS, Event
from anybolt_client.errors import Unavailable, reason_of, traceback_of
from anybolt_client.tuples import FAILED, OPEN, SYSTEM, Arrival, Batch, Source, Spans, Tuple, move
from anybolt_client.values import printable

_SECS_BETWEEN_TRACEBACKS = 1.0


class BoltRunner(BoltEmitter):
    def __init__(self, component: Any, session: Session, by_columns: bool) -> None:
        super().__init__(component, session)
        self._by_columns = by_columns
        self._sources: dict[tuple[str, str, int, int], Source] = {}
        self._reported: dict[type, float] = {}
        self._deferred: deque[tuple[Task, Callable[[], object], Spans]] = deque()

    def on_tuples(self, event: Event) -> None:
        task = self.tasks[event["task"]]
        arrival = Arrival(event["ids"])
        batch = Batch(self._source(event), (arrival, 0, len(arrival.ids)), event["columns"])
        if not event["unreadable"]:
            self._process(task, batch)
            return
        start = 0
        for row, (at, why) in sorted(event["unreadable"].items()):
            self._process(task, batch[start:row])
            reason = f"cannot read field {batch.fields[at]!r} from {batch.component!r}: {why}"
            with self.lock:
                failed = move([(arrival, row, row + 1)], FAILED, OPEN)
                self.outbox.fail(failed, reason, "never", alone=True)
                if not self.wire.extended:
                    self.note("error", task, msg=printable(reason))
            start = row + 1
        self._process(task, batch[start:])

    def _source(self, event: Event) -> Source:
        key = (event["comp"], event["stream"], event["source"], len(event["columns"]))
        if key not in self._sources:
            component, stream, task, width = key
            declared = self.session.context.get("source->stream->fields") or {}
            fields = declared.get(component, {}).get(stream, ())
            if len(fields) != width:
                fields = [str(at) for at in range(width)]
            self._sources[key] = Source(component, stream, task, fields)
        return self._sources[key]

    def _process(self, task: Task, batch: Batch) -> None:
        bolt = task.component
        if not len(batch):
            return
        if batch.stream in REQUEST_HOOKS:
            hook = getattr(bolt, REQUEST_HOOKS[batch.stream])
            for at, request in enumerate(batch.columns[0]):
                # The hook is not given the tuple, so it could not anchor to it or settle it.
                inputs = (batch[at : at + 1]._span,)
                self.call_on(task, partial(hook, request), inputs, always_automatic=True)
        elif self._by_columns:
            self.call_on(task, partial(bolt.process_columns, batch), (batch._span,), batch)
        else:
            self.call_on_each(task, batch)
        self._run_deferred()

    def on_tick(self, event: Event) -> None:
        tick = Tuple("tick", SYSTEM, "__tick", -1, [event["seconds"]])
        for task in self.tasks.values():
            self.call(task, task.component.process_tick, tick)
        if "ids" in event:  # Storm keeps each tick until it is acked.
            with self.lock:
                self.mark_acked(((Arrival(event["ids"]), 0, 1),))

    def on_flush(self, event: Event) -> None:
        for task in self.tasks.values():
            self.call(task, task.component.flush)

    def on_cleanup(self, event: Event) -> None:
        super().on_cleanup(event)
        self._run_deferred()

    def on_ack(self, event: Event) -> None:
        self._tell_emitter(event, "emit_acked")

    def on_fail(self, event: Event) -> None:
        self._tell_emitter(event, "emit_failed")

    def _tell_emitter(self, event: Event, hook: str) -> None:
        for task, ids in self.settled(event):
            for tup_id in ids:
                self.call(task, getattr(task.component, hook), tup_id)

    def call(self, task: Task, function: Callable[..., object], *arguments: Any) -> None:
        """Call user code that has no input. An exception is reported, and the call is undone."""
        self.call_on(task, partial(function, *arguments), ())
        self._run_deferred()

    def defer(self, task: Task, function: Callable[[], object], inputs: Spans) -> None:
        """Make a call of its own, on held inputs, once the present one is over."""
        self._deferred.append((task, function, inputs))

    def _run_deferred(self) -> None:
        while self._deferred:
            self.call_on(*self._deferred.popleft())

    def report(self, task: Task, error: Exception) -> None:
        """Log a traceback, but not one for each of thousands of inputs that fail alike."""
        now = time.monotonic()
        if now >= self._reported.get(type(error), now):
            self._reported[type(error)] = now + _SECS_BETWEEN_TRACEBACKS
            text = reason_of(error) if isinstance(error, Unavailable) else traceback_of(error)
            self.note("error", task, msg=printable(text))
