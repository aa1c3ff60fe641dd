"""A bolt's calls, each of which takes effect whole or is undone.

A call's emits and verdicts are staged until it returns. They leave earlier only if the call is
slow, waits for task ids, or another thread emits meanwhile. Only the host can take those back.
A call that stands joins the step, with its inputs. One that is undone does not, unless the host
must drop the step to be rid of its emits.
"""

import time
from collections.abc import Callable
from sys import getrefcount
from threading import get_ident

from anybolt_client._emits import Emit, Staged
from anybolt_client._lane import Lane
from anybolt_client._runner import Task
from anybolt_client._sender import Sender
from anybolt_client._spans import (
    ACKED,
    FAILED,
    OPEN,
    Span,
    Spans,
    having,
    move,
    size_of,
    union,
    without,
)
from anybolt_client._staging import Staging
from anybolt_client.errors import (
    EmitError,
    OutOfOrder,
    StateError,
    Unavailable,
    kind_among,
    kind_of,
    reason_of,
    traceback_of,
)
from anybolt_client.tuples import Batch, Inputs, Tuple, TupleSource, span_of, spans_of

_KINDS = ("retry", "never", "unavailable")
_INTERVALS_OF_A_SLOW_CALL = 4
_INTERVALS_OF_PATIENCE = 250  # Loose emits cannot wait for ever: the host kills a silent process.
_SECS_BETWEEN_TRACEBACKS = 1.0
_UNDONE = "its call was undone, since that call failed another input"


class Calls:
    """Owns the call in progress, and all that it has staged."""

    def __init__(self, sender: Sender, lanes: dict[Task, Lane]) -> None:
        self.task: Task | None = None
        self.current: Tuple | None = None  # in `process`
        self.batch: Batch | None = None  # in `process_columns`
        self.anchoring = False
        self._inputs: Spans = ()  # in any call but `process`
        self._staging, self._step = Staging(sender.outbox), sender.outbox.step
        self._emitted_for_no_input = self._must_end_step = False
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
            self._begin_call(bool(inputs))
            self.task, self._inputs, self.batch = task, inputs, batch
            self.anchoring = always_automatic or bolt.auto_anchor
        begun = len(task.journal.entries)
        try:
            function()
            if not self._staging.failed:
                task.journal.end_call()
        except Exception as error:
            self._undo(task, error, inputs, begun, always_automatic or bolt.auto_fail)
        with self._lock:
            self._conclude(task, inputs, begun)
            if (always_automatic or bolt.auto_ack) and not self._staging.is_undone:
                self._outbox.ack(inputs)
            self.task, self._inputs, self.batch = None, (), None
            self._end_call()

    def call_on_each(self, task: Task, source: TupleSource, batch: Batch, ack: bool) -> None:
        """Call `process` for each tuple. Every line of this loop counts towards throughput."""
        bolt, lane = task.component, self._lanes[task]
        arrival, start, stop = span = span_of(batch)
        with self._lock:
            self._begin_call(has_inputs=True)
            self.task, self._lane, self.anchoring = task, lane, bolt.auto_anchor
            lane.begin(span, ack and bolt.auto_ack, self.anchoring)
        process, new_tuple, cells, marks = bolt.process, source.tuple_class, lane.cells, lane.marks
        entries, lent, end_call = task.journal.entries, task.journal.lent, task.journal.end_call
        # An input that stays open is named in the step only if its own call changed state.
        holds, changers = not (ack and bolt.auto_ack), self._step.changers
        unwatched = task.journal.unwatched if ack else ()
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
                if lent and not self._staging.failed:
                    end_call()
            except Exception as error:
                self._undo(task, error, self.inputs_of(task), begun, bolt.auto_fail)
            if self._must_commit:
                with self._lock:
                    self._conclude(task, ((arrival, index, index + 1),), begun)
                    marks.append(len(cells))
                    self._end_call()
                    lane.open()
                continue
            if holds and (len(entries) > begun or unwatched):
                changers.append((arrival, index, index + 1))
            marks.append(len(cells))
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
                self._staging.emit(item)
                return
            if self.task and (self._staging.emits or self._lane.has_rows()):
                self.collect(everything=True)  # Another thread's emit must not overtake the call's.
            self._outbox.add(item)
            self._sender.nudge()

    def emit_and_wait(self, emit: Emit) -> list[int]:
        if self.in_call():
            with self._lock:
                self._staging.note_sent(emit)
        return self._sender.emit_and_wait(emit)

    def refuse(self, task: Task, error: EmitError, cause: Spans) -> None:
        """Fail the inputs behind a bad emit. Raise unless the call has others to go on with."""
        with self._lock:
            if self.in_call() and ((self.current and task is self.task) or cause == self._inputs):
                # These fail even if user code catches the error.
                suspects = cause + self.inputs_of(task)
                failed = move(suspects, FAILED, OPEN, ACKED)
                self._staging.fail(
                    failed, str(error), kind_among("never", size_of(union(suspects)))
                )
                self._must_commit = True
                raise error
            if not cause:
                raise error
            self._outbox.refuse(task.id, cause, str(error))
            if self.in_call():
                self._staging.failed += cause
                self._must_commit = True
            self._sender.nudge()

    def ack(self, inputs: Inputs) -> None:
        spans = spans_of(inputs)
        with self._lock:
            self._lane.ack_returned()
            acked = self._outbox.ack(spans)
            if self.in_call():
                self._staging.acked += acked
                self._must_commit = True
            elif get_ident() == self._thread:  # in `cleanup`, which is never undone
                self._step.emitters += acked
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
                self._staging.fail(failed, reason, kind, None if alone is None else bool(alone))
                self._must_commit = True
            elif failed:
                alone = size_of(spans) == 1 if alone is None else bool(alone)
                self._outbox.fail(failed, reason, kind, alone)
                self._sender.nudge()

    def fail_alone(self, task: Task, one: Span, error: Exception, about: Callable[[], str]) -> None:
        """Between calls, fail an input for which nothing was emitted or changed."""
        with self._lock:
            self._outbox.fail(move([one], FAILED, OPEN), reason_of(error), kind_of(error), True)
            self._report(task, error, about)

    def extend(self, inputs: Inputs) -> None:
        spans = spans_of(inputs)
        with self._lock:
            self._outbox.extend(spans)
            self._sender.nudge()

    def collect(self, everything: bool = False) -> None:
        """Move what the call in progress has done so far to the outbox."""
        if self.task:
            self._must_commit = True
            self._lane.close()
            self._lane.empty_if_closed()
            # A loose emit that has left can be taken back only with its whole step.
            is_patient = self._step.is_marked and self._sender.overdue < _INTERVALS_OF_PATIENCE
            self._staging.commit_early(keep_loose=is_patient and not everything)
            self._lane.ack_returned()

    def hurry(self) -> None:
        """Have the end of the call send. If that does not come soon, send from this thread."""
        self._must_commit = True
        if self._sender.overdue > _INTERVALS_OF_A_SLOW_CALL:
            self._sender.send(between_calls=False)

    def unfinished(self) -> list[Span]:
        staging = self._staging
        return [*self._lane.unfinished(), *self._inputs, *staging.acked, *staging.causes()]

    def make_room(self, count: int) -> None:
        """End the step if it might be too long to send with this many more inputs."""
        with self._lock:
            if not self._step.has_room_for(count):
                self._sender.encode(between_calls=True)
            self._step.arrivals += count

    def _begin_call(self, has_inputs: bool) -> None:
        """Keep work on no input out of a step that an input's fail could drop for good."""
        step = self._step
        if step.is_marked and (self._emitted_for_no_input if has_inputs else step.emitters):
            self._sender.encode(between_calls=True)
            self._emitted_for_no_input = False

    def _conclude(self, task: Task, inputs: Spans, begun: int) -> None:
        """Undo a call that has returned, if its fails call for that, or else put it in the step."""
        staging, journal, step = self._staging, task.journal, self._step
        if staging.failed and not staging.is_undone:
            rest = without(inputs, staging.failed)
            failed_own = size_of(rest) < size_of(inputs)
            repeats_emits = failed_own and staging.has_loose and staging.will_be_retried
            # The changes may be those of any tuple that it failed, even one that it only held.
            must_undo = repeats_emits or journal.has_changed(begun)
            if failed_own or must_undo:
                self._lane.pass_over()
            if must_undo:
                self._undo_for_fails(task, inputs, rest, begun)
            try:
                journal.end_call()
            except StateError as error:
                self._undo(task, error, inputs, begun, task.component.auto_fail)
            # No retry would bring back what was emitted for a dead letter, so it ends its step.
            self._must_end_step |= staging.has_loose and step.is_marked and not staging.is_undone
            inputs = rest
        if staging.is_undone:
            return
        if len(journal.entries) > begun or journal.unwatched:
            step.changers += (*inputs, *staging.acked)
        if staging.has_loose:
            step.emitters += (*inputs, *staging.acked)
            self._emitted_for_no_input |= not inputs

    def _end_call(self) -> None:
        self._lane.empty_if_closed()
        self._staging.commit()
        self._staging.clear()
        if self._sender.overdue:
            self._sender.send(between_calls=True)
        elif self._must_end_step:
            self._sender.encode(between_calls=True)
        self._must_commit = self._must_end_step = False

    def _take_back(self, task: Task, inputs: Spans, begun: int, reason: str) -> Spans:
        """Undo changes and sent emits, once the call's tuples have failed. Return more to fail."""
        staging, step = self._staging, self._step
        # An emit is dropped with any of its anchors, even one that an earlier call has acked.
        others = move(staging.sent_anchors, FAILED, OPEN, ACKED) if step.is_marked else ()
        if staging.sent_loose and step.is_marked:
            failed = having((*inputs, *staging.acked, *staging.sent_anchors), FAILED)
            if not failed and task.journal.has_changed(begun):
                raise SystemExit(
                    f"a call with no input was undone after some of its emits had left: {reason}"
                )
            step.emitters += failed  # So the host drops the step.
            self._must_end_step = True
        task.journal.undo(begun)
        staging.is_undone = True
        return others

    def _undo_for_fails(self, task: Task, inputs: Spans, rest: Spans, begun: int) -> None:
        """The call has failed some tuples. The `rest` of its inputs must now come again too."""
        staging = self._staging
        others = move(rest, FAILED, OPEN, ACKED) + move(staging.acked, FAILED, ACKED)
        if rest or not inputs:
            others += move(staging.causes(), FAILED, OPEN)
            staging.emits.clear()
        else:
            staging.drop_loose()
        others += self._take_back(task, inputs, begun, _UNDONE)
        staging.fail_bystanders(others, _UNDONE)

    def _undo(self, task: Task, error: Exception, inputs: Spans, begun: int, fail: bool) -> None:
        with self._lock:
            staging, self._must_commit = self._staging, True
            self._lane.pass_over()
            self._lane.undo()
            fail |= staging.sent_loose and self._step.is_marked  # Nothing else would drop those.
            failed = move(inputs, FAILED, *((OPEN, ACKED) if fail else (ACKED,)))
            # Held inputs that the call acked or anchored to have lost their results, so fail too.
            others = move(staging.acked, FAILED, ACKED)
            if fail:
                others += move(staging.causes(), FAILED, OPEN)
            staging.emits.clear()
            kind, reason = kind_of(error), reason_of(error)
            others += self._take_back(task, inputs, begun, reason)
            if isinstance(error, OutOfOrder):
                staging.fail_bystanders(failed + others, reason)
                return
            staging.fail(failed, reason, kind_among(kind, size_of(inputs)))
            staging.fail(others, reason, "retry" if kind == "never" else kind)
            self._report(task, error)

    def _report(self, task: Task, error: Exception, about: Callable[[], str] | None = None) -> None:
        """Log a traceback, but not one for each of thousands of inputs that fail alike."""
        now = time.monotonic()
        if now >= self._next_report.get(type(error), now):
            self._next_report[type(error)] = now + _SECS_BETWEEN_TRACEBACKS
            is_brief = isinstance(error, Unavailable) or not error.__traceback__
            text = reason_of(error) if is_brief else traceback_of(error)
            self._sender.note("error", task.id, msg=f"{about()}:\n{text}" if about else text)
