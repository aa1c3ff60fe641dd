"""A bolt's calls, each of which takes effect whole or is undone.

What a call emits and settles is staged until it returns. Only another thread overtakes it: the
sender if the call is slow, or one of the user's that emits. What has been sent stays sent.

In `process`, plain emits take the lane instead: `cells` has their values, and `marks` the length
of `cells` after each call, which tells the rows of one input from those of the next. Named streams
have side lanes, which open and close with it.
"""

from collections.abc import Callable, Iterable, Sequence
from sys import getrefcount
from threading import get_ident
from typing import Any

from anybolt_client._emits import Emit, Lineage, Staged, rows_per_call
from anybolt_client._runner import CLOSED, Runner, Task
from anybolt_client._session import Session
from anybolt_client._side_lanes import SideLanes
from anybolt_client.errors import kind_of, reason_of
from anybolt_client.tuples import (
    ACKED,
    FAILED,
    OPEN,
    Arrival,
    Batch,
    Inputs,
    Span,
    Spans,
    move,
    size_of,
    spans_of,
)

_KINDS = ("retry", "never", "unavailable")
_ONLY_SIDE_LANES = -2  # as a width, it is open and fits no row
_LOOKS_AT_A_SLOW_CALL = 4
_NO_ARRIVAL = Arrival(())
_UNDONE = "it was acked by a call that failed its own input, and whose changes to state were undone"


class Calls(Runner):
    role = "bolt"
    patience = 0.02

    def __init__(self, component: Any, session: Session) -> None:
        super().__init__(component, session)
        # The call in progress.
        self.task: Task | None = None
        self.inputs: Spans = ()
        self.batch: Batch | None = None
        self.anchoring = False
        self.staged: list[Staged] = []
        self.acks: list[Span] = []
        self.fails: list[tuple[Spans, object, str, bool | None]] = []
        self._failures = 0
        self._failed: list[Span] = []
        # The lane. Its first mark is for the input at `_start`.
        self._arrival = _NO_ARRIVAL
        self._marks: list[int] = []
        self._start = self._collected = 0
        self._acking = False
        self.lane_width = CLOSED
        self.side_lanes = SideLanes(self.streams)
        # Whether the end of the call has work to do, and for how many looks a send has been due.
        self.attention = False
        self._due = 0

    def report(self, task: Task, error: Exception) -> None:
        raise NotImplementedError

    def call_on(
        self,
        task: Task,
        function: Callable[[], object],
        inputs: Spans,
        batch: Batch | None = None,
        always_automatic: bool = False,
    ) -> None:
        bolt, state = task.component, task.state
        with self.lock:
            self.task, self.inputs, self.batch = task, inputs, batch
            self.anchoring = always_automatic or bolt.auto_anchor
        begun = len(state._journal)
        try:
            function()
            if not (self._failed and self._undo_state_if_failed(task, inputs, begun)):
                state._end_call()
        except Exception as error:
            self._undo(task, error, inputs, begun, always_automatic or bolt.auto_fail)
            inputs = ()
        with self.lock:
            if always_automatic or bolt.auto_ack:
                self.mark_acked(inputs)
            self.task, self.inputs, self.batch = None, (), None
            self._end_call()

    def call_on_each(self, task: Task, batch: Batch) -> None:
        bolt, state, cells = task.component, task.state, task.cells
        arrival, start, _ = batch._span
        with self.lock:
            self.task, self._arrival = task, arrival
            self._start = self._collected = start
            self._acking = bolt.auto_ack and not bolt._holds_inputs
            self.anchoring = bolt.auto_anchor
            self._open_lane(task)
        process, new_tuple, marks = bolt.process, batch._source.tuple_class, self._marks
        journal, lent = state._journal, state._lent
        tup = new_tuple()
        tup._arrival, tup._index = arrival, start
        unshared = getrefcount(tup) + 1  # counted before another thread can hold it
        task.current = tup
        for index, values in zip(*batch._rows()):
            # As `zip` does with its result, this makes a new Tuple only if the last one was kept.
            if getrefcount(tup) != unshared:
                task.current = tup = new_tuple()
                tup._arrival = arrival
            tup.values = values
            tup._index = index
            begun = len(journal) if journal else 0
            try:
                process(tup)
                if lent and not (self._failed and self._has_failed(_row(arrival, index))):
                    state._end_call()
            except Exception as error:
                self._undo(task, error, _row(arrival, index), begun, bolt.auto_fail)
            marks.append(len(cells))
            if self.attention:
                with self.lock:
                    if self._failed:
                        self._undo_state_if_failed(task, _row(arrival, index), begun)
                    self._end_call()
                    self._open_lane(task)
        with self.lock:
            task.current = None
            self._empty_lane()
            self._collect()
            self._marks.clear()
            self.task, self._arrival = None, _NO_ARRIVAL
            self.attention = self._due > 0

    def _open_lane(self, task: Task) -> None:
        if self.lane_width == CLOSED:
            self._start += len(self._marks)
            self._marks.clear()
            # The lane does not check what only JSON refuses, and state must be undone in time.
            if self.wire.is_msgpack or not self.session.has_state:
                self.lane_width = len(task.route.fields) or _ONLY_SIDE_LANES
            task.width = self.lane_width if self.anchoring else CLOSED

    def take_lane(self, task: Task, stream: str, row: Sequence[Any], anchors: object) -> bool:
        """Return whether the row went in. It has to be for the present input alone."""
        if anchors is None:
            is_own = self.anchoring
        else:
            is_own = type(anchors) is list and len(anchors) == 1 and anchors[0] is task.current
        if not (is_own and task is self.task and get_ident() == self.thread):
            return False
        cells, call = self.side_lanes.cells.get(stream), len(self._marks)
        # There must be no call between a test of the width and the add. See `Task`.
        if stream == "default" and self.lane_width > 0:
            task.cells += row
        elif cells is not None and self.lane_width != CLOSED:
            cells += (*row, call)
        else:
            return False
        return True

    def close_lane(self) -> None:
        """Keep the rest of this call's emits out of the lane, so that they stay in order."""
        self.attention = True
        self.lane_width = CLOSED
        if self.task:
            self.task.width = CLOSED

    def _empty_lane(self) -> None:
        self.close_lane()
        if (task := self.task) is None:
            return
        for emit in self.side_lanes.empty(task.id, self._arrival, self._start):
            self.outbox.add(emit)
        if not task.cells:
            return
        emit = Emit(task.route)
        emit.cells = task.cells[:]
        marks = self._marks[:]
        task.cells.clear()
        if not marks or marks[-1] < len(emit.cells):
            marks.append(len(emit.cells))
        width = len(task.route.fields)
        emit.count = len(emit.cells) // width
        repeats = rows_per_call(marks, width)
        one_each = emit.count == len(marks) and repeats == b"\1\0\0\0" * len(marks)
        span = (self._arrival, self._start, self._start + len(marks))
        emit.lineage = Lineage(span, None, None if one_each else repeats)
        self.outbox.add(emit)

    def _collect(self) -> None:
        """Ack the lane's inputs whose calls have returned."""
        if self._arrival is not _NO_ARRIVAL:
            returned = self._start + len(self._marks)
            if self._acking and self._collected < returned:
                move([(self._arrival, self._collected, returned)], ACKED, OPEN)
                self._collected = returned
            self.outbox.acked[self._arrival] = None

    def mark_acked(self, spans: Spans) -> Spans:
        acked = move(spans, ACKED, OPEN)
        for arrival, _, _ in acked:
            self.outbox.acked[arrival] = None
        return acked

    def _commit(self) -> None:
        if self.lane_width == CLOSED:
            self._empty_lane()
        for item in self.staged:
            self.outbox.add_staged(item)
        self.staged.clear()
        for spans, reason, kind, alone in self.fails:
            self.outbox.fail(spans, reason, kind, self._failures == 1 if alone is None else alone)
        self.fails.clear()

    def _end_call(self) -> None:
        self._commit()
        self.acks.clear()
        self._failures = 0
        self._failed.clear()
        if self._due:
            self.send(between_calls=True)
        self.attention = False

    def _undo(self, task: Task, error: Exception, inputs: Spans, begun: int, fail: bool) -> None:
        with self.lock:
            self.attention = True
            self._collect()
            if self._arrival is not _NO_ARRIVAL:
                del task.cells[self._marks[-1] if self._marks else 0 :]
                self.side_lanes.undo(len(self._marks))
                self._collected = inputs[0][2]
            task.state._undo(begun)
            kind, reason = kind_of(error), reason_of(error)
            statuses = (OPEN, ACKED) if fail else (ACKED,)
            self.stage_fail(move(inputs, FAILED, *statuses), reason, kind, None)
            # Other inputs must come again too, if their results went down with the call.
            others = move(self.acks, FAILED, ACKED)
            if fail:
                causes = {id(cause): cause for item in self.staged for cause in _causes(item)}
                for cause in causes.values():
                    others += move(cause, FAILED, OPEN)
            self.stage_fail(others, reason, "retry" if kind == "never" else kind, None)
            self.staged.clear()
            self._failed.clear()
            self.report(task, error)

    def _has_failed(self, inputs: Spans) -> bool:
        """Whether the call has failed all of these. Their status may only say SENT by now."""
        return 0 < size_of(inputs) <= self._failures and _rows(inputs) <= _rows(self._failed)

    def _undo_state_if_failed(self, task: Task, inputs: Spans, begun: int) -> bool:
        """A call that returns, but has failed all of its input, keeps only its emits."""
        if not (task.state._may_have_changed(begun) and self._has_failed(inputs)):
            return False
        with self.lock:
            task.state._undo(begun)
            if others := move(self.acks, FAILED, ACKED):
                self.outbox.fail(others, _UNDONE, "retry", alone=False)
        return True

    def stage_fail(self, spans: Spans, reason: object, kind: str, alone: bool | None) -> None:
        if spans:
            self.fails.append((spans, reason, kind, alone))
            self._failures += size_of(spans)
            self._failed += spans
            self.attention = True

    def hand_over(self) -> None:
        if self.task:
            self.close_lane()
            self._commit()
            self._collect()

    def hurry(self) -> None:
        # The end of the call will send. If that does not come soon, this thread does.
        self.attention = True
        self._due += 1
        if self._due > _LOOKS_AT_A_SLOW_CALL:
            super().send(between_calls=False)

    def send(self, between_calls: bool) -> None:
        self._due = 0
        super().send(between_calls)

    def in_call(self) -> bool:
        return self.task is not None and get_ident() == self.thread

    def ack(self, inputs: Inputs) -> None:
        spans = spans_of(inputs)
        with self.lock:
            self._collect()
            acked = self.mark_acked(spans)
            if self.in_call():
                self.acks += acked
                self.attention = True
            self.nudge()

    def fail(self, inputs: Inputs, reason: object, kind: str, alone: bool | None) -> None:
        if kind not in _KINDS:
            raise ValueError(f"the kind of a fail is one of {_KINDS}, not {kind!r}")
        if isinstance(reason, BaseException):
            reason = reason_of(reason)
        spans = spans_of(inputs)
        with self.lock:
            self._collect()
            failed = move(spans, FAILED, OPEN)
            if self.in_call():
                self.stage_fail(failed, reason, kind, None if alone is None else bool(alone))
            elif failed:
                alone = size_of(spans) == 1 if alone is None else bool(alone)
                self.outbox.fail(failed, reason, kind, alone)
                self.nudge()

    def extend(self, inputs: Inputs) -> None:
        spans = spans_of(inputs)
        with self.lock:
            self.outbox.extended += spans
            self.nudge()


def _row(arrival: Arrival, index: int) -> Spans:
    return ((arrival, index, index + 1),)


def _rows(spans: Iterable[Span]) -> set[tuple[Arrival, int]]:
    return {(arrival, at) for arrival, start, stop in spans for at in range(start, stop)}


def _causes(item: Staged) -> list[Spans]:
    if not isinstance(item, Emit):
        return [item[1][1]]
    return [(item.lineage.span,)] if item.lineage else item.causes
