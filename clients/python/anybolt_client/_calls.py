"""A bolt's calls, each of which takes effect whole or is undone.

A call's emits and verdicts are staged until it returns. They leave earlier only if the call is
slow, or another thread emits meanwhile. What has been sent by then is not undone.
"""

import time
from collections.abc import Callable, Iterable
from sys import getrefcount
from threading import get_ident

from anybolt_client._emits import Emit, Staged
from anybolt_client._lane import Lane
from anybolt_client._runner import Task
from anybolt_client._sender import Sender
from anybolt_client._spans import ACKED, FAILED, OPEN, Arrival, Span, Spans, move, size_of
from anybolt_client.errors import (
    EmitError,
    OutOfOrder,
    Unavailable,
    kind_of,
    reason_of,
    traceback_of,
)
from anybolt_client.tuples import Batch, Inputs, Tuple, TupleSource, span_of, spans_of

_KINDS = ("retry", "never", "unavailable")
_INTERVALS_OF_A_SLOW_CALL = 4
_SECS_BETWEEN_TRACEBACKS = 1.0
_UNDONE = "it was acked by a call that failed its own input, and whose changes to state were undone"


class Calls:
    """Owns the call in progress, and all that it has staged."""

    def __init__(self, sender: Sender, lanes: dict[Task, Lane]) -> None:
        self.task: Task | None = None
        self.current: Tuple | None = None  # in `process`
        self.batch: Batch | None = None  # in `process_columns`
        self.anchoring = False
        self._inputs: Spans = ()  # in any call but `process`
        self._staged: list[Staged] = []
        self._acks: list[Span] = []
        self._fails: list[tuple[Spans, object, str, bool | None]] = []
        self._failed: list[Span] = []
        self._failures = 0
        self._must_commit = False  # Most calls of `process` use only the lane, and need no commit.
        self._lanes, self._lane = lanes, next(iter(lanes.values()))
        self._sender, self._outbox, self._lock = sender, sender.outbox, sender.lock
        self._thread = get_ident()
        self._next_report: dict[type, float] = {}

    def call_on(
        self,
        task: Task,
        function: Callable[[], object],
        inputs: Spans,
        batch: Batch | None = None,
        always_automatic: bool = False,
    ) -> None:
        bolt = task.component
        with self._lock:
            self.task, self._inputs, self.batch = task, inputs, batch
            self.anchoring = always_automatic or bolt.auto_anchor
        begun = len(task.journal.entries)
        try:
            function()
            if not (self._failed and self._undo_state_if_failed(task, inputs, begun)):
                task.journal.end_call()
        except Exception as error:
            self._undo(task, error, inputs, begun, always_automatic or bolt.auto_fail)
            inputs = ()
        with self._lock:
            if always_automatic or bolt.auto_ack:
                self._outbox.ack(inputs)
            self.task, self._inputs, self.batch = None, (), None
            self._end_call()

    def call_on_each(self, task: Task, source: TupleSource, batch: Batch, ack: bool) -> None:
        """Call `process` for each tuple. Every line of this loop counts towards throughput."""
        bolt, lane = task.component, self._lanes[task]
        arrival, start, stop = span = span_of(batch)
        with self._lock:
            self.task, self._lane, self.anchoring = task, lane, bolt.auto_anchor
            lane.begin(span, ack and bolt.auto_ack, self.anchoring)
        process, new_tuple, cells, marks = bolt.process, source.tuple_class, lane.cells, lane.marks
        entries, lent, end_call = task.journal.entries, task.journal.lent, task.journal.end_call
        tup = new_tuple()
        tup._arrival, tup._index = arrival, start  # noqa: SLF001
        unshared = getrefcount(tup) + 1  # counted before another thread can hold it
        self.current = tup
        for index, values in zip(range(start, stop), source.rows(batch.columns, stop - start)):
            # One Tuple serves again and again, until user code keeps a reference to it.
            if getrefcount(tup) != unshared:
                self.current = tup = new_tuple()
                tup._arrival = arrival  # noqa: SLF001
            tup.values = values
            tup._index = index  # noqa: SLF001
            begun = len(entries) if entries else 0
            try:
                process(tup)
                if lent and not (self._failed and self._has_failed(self.inputs_of(task))):
                    end_call()
            except Exception as error:
                self._undo(task, error, self.inputs_of(task), begun, bolt.auto_fail)
            marks.append(len(cells))
            if self._must_commit:
                with self._lock:
                    if self._failed:
                        self._undo_state_if_failed(task, self.inputs_of(task), begun)
                    self._end_call()
                    lane.open()
        with self._lock:
            self.task = self.current = None
            lane.end()
            self._must_commit = self._sender.overdue > 0

    def in_call(self) -> bool:
        return self.task is not None and get_ident() == self._thread

    def inputs_of(self, task: Task) -> Spans:
        """Those of the task's call in progress. A thread that works for that call may ask too."""
        if task is not self.task:
            return ()
        return spans_of(tup) if (tup := self.current) else self._inputs

    def emit(self, stream: str, item: Staged) -> None:
        with self._lock:
            if self.in_call():
                self._must_commit = True
                self._lane.make_way(stream)
                self._staged.append(item)
                return
            if self.task and (self._staged or self._lane.has_rows()):
                self.collect()  # Another thread's emit must not overtake the call's.
            self._outbox.add(item)
            self._sender.nudge()

    def refuse(self, task: Task, error: EmitError, cause: Spans) -> None:
        """Fail the inputs behind a bad emit. Raise unless the call has others to go on with."""
        with self._lock:
            if self.in_call() and ((self.current and task is self.task) or cause == self._inputs):
                # These fail even if user code catches the error.
                failed = move(cause + self.inputs_of(task), FAILED, OPEN, ACKED)
                self._stage_fail(failed, str(error), "never")
                raise error
            if not cause:
                raise error
            self._outbox.refuse(task.id, cause, str(error))
            self._sender.nudge()

    def ack(self, inputs: Inputs) -> None:
        spans = spans_of(inputs)
        with self._lock:
            self._lane.ack_returned()
            acked = self._outbox.ack(spans)
            if self.in_call():
                self._acks += acked
                self._must_commit = True
            else:
                self._sender.nudge()

    def fail(self, inputs: Inputs, reason: object, kind: str, alone: bool | None) -> None:
        if kind not in _KINDS:
            raise ValueError(f"the kind of a fail is one of {_KINDS}, not {kind!r}")
        if isinstance(reason, BaseException):
            reason = reason_of(reason)
        spans = spans_of(inputs)
        with self._lock:
            self._lane.ack_returned()
            failed = move(spans, FAILED, OPEN)
            if self.in_call():
                self._stage_fail(failed, reason, kind, None if alone is None else bool(alone))
            elif failed:
                alone = size_of(spans) == 1 if alone is None else bool(alone)
                self._outbox.fail(failed, reason, kind, alone)
                self._sender.nudge()

    def extend(self, inputs: Inputs) -> None:
        spans = spans_of(inputs)
        with self._lock:
            self._outbox.extend(spans)
            self._sender.nudge()

    def collect(self) -> None:
        """Move all that the call in progress has done so far to the outbox."""
        if self.task:
            self._must_commit = True
            self._lane.close()
            self._commit()
            self._lane.ack_returned()

    def hurry(self) -> None:
        """Have the end of the call send. If that does not come soon, send from this thread."""
        self._must_commit = True
        if self._sender.overdue > _INTERVALS_OF_A_SLOW_CALL:
            self._sender.send(between_calls=False)

    def _commit(self) -> None:
        self._lane.empty_if_closed()
        for item in self._staged:
            self._outbox.add(item)
        self._staged.clear()
        for spans, reason, kind, alone in self._fails:
            self._outbox.fail(spans, reason, kind, self._failures == 1 if alone is None else alone)
        self._fails.clear()

    def _end_call(self) -> None:
        self._commit()
        self._acks.clear()
        self._failures = 0
        self._failed.clear()
        if self._sender.overdue:
            self._sender.send(between_calls=True)
        self._must_commit = False

    def _stage_fail(self, spans: Spans, why: object, kind: str, alone: bool | None = None) -> None:
        if spans:
            self._fails.append((spans, why, kind, alone))
            self._failures += size_of(spans)
            self._failed += spans
            self._must_commit = True

    def _undo(self, task: Task, error: Exception, inputs: Spans, begun: int, fail: bool) -> None:
        with self._lock:
            self._must_commit = True
            self._lane.undo()
            task.journal.undo(begun)
            kind, reason = kind_of(error), reason_of(error)
            statuses = (OPEN, ACKED) if fail else (ACKED,)
            failed = move(inputs, FAILED, *statuses)
            if is_blameless := isinstance(error, OutOfOrder):
                self._fails += [(failed, reason, kind, False)] if failed else []
            else:
                self._stage_fail(failed, reason, kind)
            # Held inputs that the call acked or anchored to have lost their results, so fail too.
            others = move(self._acks, FAILED, ACKED)
            if fail:
                causes = {id(cause): cause for item in self._staged for cause in _causes(item)}
                for cause in causes.values():
                    others += move(cause, FAILED, OPEN)
            self._stage_fail(others, reason, "retry" if kind == "never" else kind)
            self._staged.clear()
            self._failed.clear()
            # Log a traceback, but not one for each of thousands of inputs that fail alike.
            now = time.monotonic()
            if not is_blameless and now >= self._next_report.get(type(error), now):
                self._next_report[type(error)] = now + _SECS_BETWEEN_TRACEBACKS
                text = reason if isinstance(error, Unavailable) else traceback_of(error)
                self._sender.note("error", task.id, msg=text)

    def _has_failed(self, inputs: Spans) -> bool:
        """Whether the call has failed all of these. Once sent, their status no longer tells."""
        return 0 < size_of(inputs) <= self._failures and _rows(inputs) <= _rows(self._failed)

    def _undo_state_if_failed(self, task: Task, inputs: Spans, begun: int) -> bool:
        """A call that returns, but has failed all of its input, keeps only its emits."""
        if not (task.journal.may_have_changed(begun) and self._has_failed(inputs)):
            return False
        with self._lock:
            task.journal.undo(begun)
            if others := move(self._acks, FAILED, ACKED):
                self._outbox.fail(others, _UNDONE, "retry", alone=False)
        return True


def _rows(spans: Iterable[Span]) -> set[tuple[Arrival, int]]:
    return {(arrival, at) for arrival, start, stop in spans for at in range(start, stop)}


def _causes(item: Staged) -> list[Spans]:
    if not isinstance(item, Emit):
        return [item[1][1]]
    return [(item.lineage.span,)] if item.lineage else item.causes
