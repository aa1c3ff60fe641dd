"""A bolt's emits that do not take the lane: checking them, and finding their anchors."""

import struct
from collections.abc import Sequence
from contextlib import suppress
from itertools import repeat
from typing import Any

from anybolt_client._calls import Calls
from anybolt_client._emits import Emit, Lineage, Route, Staged, pack_u32s
from anybolt_client._runner import Task, check_targets
from anybolt_client._session import Session
from anybolt_client.errors import EmitError, abort_run
from anybolt_client.tuples import ACKED, FAILED, OPEN, Batch, Inputs, Spans, move, spans_of


class BoltEmitter(Calls):
    def __init__(self, component: Any, session: Session) -> None:
        super().__init__(component, session)
        self._last_anchors: tuple[list[Any], Spans] = ([], ())

    def _own_inputs(self, task: Task) -> Spans:
        return self._present_inputs(task) if self.in_call() else ()

    def _present_inputs(self, task: Task) -> Spans:
        """Those of the task's call in progress, which may have handed its work to this thread."""
        if task is not self.task:
            return ()
        if (tup := task.current) and tup._arrival:
            return ((tup._arrival, tup._index, tup._index + 1),)
        return self.inputs

    def _cause(self, task: Task, anchors: Inputs | None) -> tuple[Spans, bool]:
        """The inputs that fail if the emit is bad, and whether it is anchored to them."""
        if anchors is None:
            inputs = self._present_inputs(task)
            return inputs, self.anchoring and bool(inputs)
        # A long list of anchors often serves many emits in a row.
        seen, spans = self._last_anchors
        if type(anchors) is not list:
            spans = spans_of(anchors)
        elif anchors != seen:
            spans = spans_of(anchors)
            self._last_anchors = (anchors[:], spans)
        return (spans, True) if spans else (self._own_inputs(task), False)

    def _refuse(self, task: Task, error: EmitError, cause: Spans) -> None:
        """Fail the inputs behind a bad emit. Raise unless the call has others to go on with."""
        with self.lock:
            if self.in_call() and (task.current or cause == self.inputs):
                # These fail even if user code catches the error.
                failed = move(cause + self._own_inputs(task), FAILED, OPEN, ACKED)
                self.stage_fail(failed, str(error), "never", None)
                raise error
            if not cause:
                raise error
            self.outbox.refuse(task.route, ((), cause, None, None), str(error))
            self.nudge()

    def _queue(self, stream: str, item: Staged) -> None:
        with self.lock:
            if self.in_call():
                self.attention = True
                if stream in self.side_lanes.cells or "default" in self.streams.rivals[stream]:
                    self.close_lane()
                self.staged.append(item)
                return
            if self.task and (self.staged or self.task.cells or self.side_lanes):
                self.hand_over()
            self.outbox.add_staged(item)
            self.nudge()

    def emit(
        self,
        task: Task,
        values: Sequence[Any],
        stream: str,
        anchors: Inputs | None,
        target: int | None,
        need_task_ids: bool,
        tup_id: Any,
    ) -> list[int] | None:
        tracked = tup_id is not None
        if tracked and not self.by_batches:
            abort_run("a bolt's emit with a `tup_id` needs anybolt's batch dialect")
        try:
            fields = self.streams.check(stream, values)
            frozen = self.freeze(stream, values)
            if target is not None:
                (target,) = check_targets(target, 1)
            if tracked and anchors:
                raise EmitError("an emit with a `tup_id` is a new root, and takes no anchors")
        except EmitError as error:
            self._refuse(task, error, self._cause(task, anchors)[0])
            return [] if need_task_ids else None
        direct = target is not None
        plain = not (direct or tracked or need_task_ids)
        if plain and self.take_lane(task, stream, frozen, anchors):
            return None
        cause, anchored = self._cause(task, anchors)
        route = Route(task.id, stream, fields, anchored and not tracked, tracked, direct)
        row = (frozen, cause, target, tup_id)
        if need_task_ids and target is None:
            return self.emit_and_wait(route, row)
        self._queue(stream, (route, row))
        return [target] if need_task_ids and target is not None else None

    def emit_roots(self, task: Task, columns: Sequence[Any]) -> None:
        """As `emit` with a `tup_id`, for rows whose verdicts the bolt need not hear."""
        columns, count = self.check_columns("default", columns)
        if not count:
            return
        emit = Emit(Route(task.id, "default", task.route.fields, tracked=True))
        emit.count, emit.ids = count, [None] * count
        if not self.pack_columns(emit, columns):
            emit.cells = [cell for row in zip(*columns) for cell in row]
        self._queue("default", emit)

    def reject(self, task: Task, values: Sequence[Any], tup_id: Any, reason: str) -> None:
        """Make a dead letter of what came from no input."""
        stream = next(iter(self.streams.fields), "default")
        route, row = self.outbox.dead_letter(task.id, stream, values, tup_id, reason)
        self._queue(stream, Emit(route, [row]))

    def emit_columns(
        self,
        task: Task,
        columns: Sequence[Any],
        parents: Sequence[int] | None,
        repeats: Sequence[int] | None,
        stream: str,
        anchors: Inputs | None,
        direct_task: Any,
    ) -> None:
        cause, anchored = self._cause(task, anchors)
        batch = self.batch if self.in_call() and anchors is None else None
        placed = parents is not None or repeats is not None
        if placed and isinstance(anchors, Batch):
            batch = anchors
        try:
            columns, count = self.check_columns(stream, columns)
            if not count:
                return
            by_row = placed or (batch is not None and anchored)
            fields = self.streams.fields[stream]
            direct = direct_task is not None
            emit = Emit(Route(task.id, stream, fields, anchored or by_row, False, direct))
            emit.count = count
            if by_row:
                emit.lineage = _lineage(batch, parents, repeats, count)
            else:
                emit.causes, emit.repeats = [cause], [count]
            if direct_task is not None:
                emit.targets = check_targets(direct_task, count)
        except EmitError as error:
            self._refuse(task, error, cause)
            return
        if self.pack_columns(emit, columns):
            self._queue(stream, emit)
        else:
            self._emit_row_by_row(task, emit, columns)

    def _emit_row_by_row(self, task: Task, emit: Emit, columns: list[Any]) -> None:
        stream = emit.route.stream
        rows, refused = [], set()
        targets = emit.targets or repeat(None)
        for values, cause, target in zip(zip(*columns), emit.each_cause(), targets):
            try:
                rows.append((self.freeze(stream, values), cause, target, None))
            except EmitError as error:
                refused.add(cause)
                self._refuse(task, error, cause)
        if refused:
            rows = [row for row in rows if row[1] not in refused]
        if rows:
            self._queue(stream, Emit(emit.route, rows))


def _lineage(
    batch: Batch | None, parents: Sequence[int] | None, repeats: Sequence[int] | None, count: int
) -> Lineage:
    if batch is None:
        name = "parents" if repeats is None else "repeats"
        raise EmitError(f"`{name}` needs a batch: that of `process_columns`, or one as `anchors`")
    if repeats is not None:
        if parents is None and len(repeats) == len(batch) and sum(repeats) == count:
            with suppress(struct.error):
                return Lineage(batch._span, None, pack_u32s(repeats))
        raise EmitError(
            f"`repeats` must have a count for each of the {len(batch)} inputs, add up to the "
            f"{count} rows, and come without `parents`"
        )
    if parents is None:
        if count != len(batch):
            raise EmitError(
                f"{count} rows do not match {len(batch)} inputs: give `parents` or `anchors`"
            )
        return Lineage(batch._span)
    if len(parents) != count:
        raise EmitError(f"there are {len(parents)} parents for {count} rows")
    try:
        packed = pack_u32s(parents)
        if max(parents) < len(batch):
            return Lineage(batch._span, packed)
    except struct.error:
        pass
    raise EmitError(f"each parent must be an index into the batch, from 0 to {len(batch) - 1}")
