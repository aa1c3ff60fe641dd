"""A bolt's emits, beyond what `Bolt.emit` does inline: checking them, and finding their anchors."""

import struct
from collections.abc import Sequence
from contextlib import suppress
from itertools import repeat
from typing import Any

from anybolt_client._calls import Calls
from anybolt_client._emits import Emit, Lineage, Route, pack_u32s
from anybolt_client._lane import Lane
from anybolt_client._runner import Runner, Task
from anybolt_client._spans import Spans
from anybolt_client._streams import check_targets
from anybolt_client.errors import EmitError, abort_run
from anybolt_client.tuples import Batch, Inputs, span_of, spans_of


class BoltEmitter:
    """Checks a task's emits, and gives them to its lane, or else to the call in progress."""

    def __init__(self, task: Task, runner: Runner, calls: Calls, lane: Lane) -> None:
        self._task, self._calls, self._lane = task, calls, lane
        self._streams, self._sender, self._wire = runner.streams, runner.sender, runner.wire
        self._last_anchors: tuple[list[Any], Spans] = ([], ())

    def _cause(self, anchors: Inputs | None) -> tuple[Spans, bool]:
        """The inputs that fail if the emit is bad, and whether it is anchored to them."""
        calls = self._calls
        if anchors is None:
            inputs = calls.inputs_of(self._task)
            return inputs, calls.anchoring and bool(inputs)
        # A long list of anchors often serves many emits in a row.
        seen, spans = self._last_anchors
        if type(anchors) is not list:
            spans = spans_of(anchors)
        elif anchors != seen:
            spans = spans_of(anchors)
            self._last_anchors = (anchors[:], spans)
        return spans or (calls.inputs_of(self._task) if calls.in_call() else ()), bool(spans)

    def emit(
        self,
        values: Sequence[Any],
        stream: str,
        anchors: Inputs | None,
        target: int | None,
        need_task_ids: bool,
        tup_id: Any,
        is_root: bool = False,
    ) -> list[int] | None:
        tracked = is_root or tup_id is not None
        if tracked and not self._wire.is_batch:
            abort_run("a bolt's emit with a `tup_id` needs anybolt's batch dialect")
        try:
            fields = self._streams.check(stream, values)
            frozen = self._streams.freeze(stream, values)
            if target is not None:
                (target,) = check_targets(target, 1)
            if tracked and anchors:
                raise EmitError("an emit with a `tup_id` is a new root, and takes no anchors")
        except EmitError as error:
            self._calls.refuse(self._task, error, self._cause(anchors)[0])
            return [] if need_task_ids else None
        direct = target is not None
        plain = not (direct or tracked or need_task_ids)
        if plain and self._lane.add(stream, frozen, anchors, self._calls.current):
            return None
        cause, anchored = self._cause(anchors)
        route = Route(self._task.id, stream, fields, anchored and not tracked, tracked, direct)
        row = (frozen, cause, target, tup_id)
        if need_task_ids and target is None:
            return self._calls.emit_and_wait(Emit(route, [row]))
        self._calls.emit(stream, (route, row))
        return [target] if need_task_ids and target is not None else None

    def emit_roots(self, columns: Sequence[Any], stream: str) -> None:
        """As `emit` with a `tup_id`, for rows whose verdicts the bolt need not hear."""
        columns, count = self._streams.check_columns(stream, columns)
        if not count:
            return
        route = Route(self._task.id, stream, self._streams.fields[stream], tracked=True)
        emit = Emit(route, count=count)
        emit.ids, emit.packed = [None] * count, self._streams.pack_columns(columns)
        if not emit.packed:
            emit.cells = [cell for row in zip(*columns) for cell in row]
        self._calls.emit(stream, emit)

    def reject(self, values: Sequence[Any], reason: str) -> None:
        """Make a dead letter of what came from no input."""
        stream = next(iter(self._streams.fields), "default")
        dead = self._sender.outbox.dead_letter(self._task.id, stream, values, None, reason)
        self._calls.emit(stream, dead)

    def emit_columns(
        self,
        columns: Sequence[Any],
        parents: Sequence[int] | None,
        repeats: Sequence[int] | None,
        stream: str,
        anchors: Inputs | None,
        direct_task: Any,
    ) -> None:
        cause, anchored = self._cause(anchors)
        batch = self._calls.batch if self._calls.in_call() and anchors is None else None
        placed = parents is not None or repeats is not None
        if placed and isinstance(anchors, Batch):
            batch = anchors
        try:
            columns, count = self._streams.check_columns(stream, columns)
            if not count:
                return
            by_row = placed or (batch is not None and anchored)
            fields, direct = self._streams.fields[stream], direct_task is not None
            route = Route(self._task.id, stream, fields, anchored or by_row, direct=direct)
            emit = Emit(route, count=count)
            if by_row:
                emit.lineage = _lineage(batch, parents, repeats, count)
            else:
                emit.causes, emit.repeats = [cause], [count]
            if direct:
                emit.targets = check_targets(direct_task, count)
        except EmitError as error:
            self._calls.refuse(self._task, error, cause)
            return
        emit.packed = self._streams.pack_columns(columns)
        if emit.packed:
            self._calls.emit(stream, emit)
            return
        rows, refused = [], set()
        targets = emit.targets or repeat(None)
        for values, cause, target in zip(zip(*columns), emit.each_cause(), targets):
            try:
                rows.append((self._streams.freeze(stream, values), cause, target, None))
            except EmitError as error:
                refused.add(cause)
                self._calls.refuse(self._task, error, cause)
        if refused:
            rows = [row for row in rows if row[1] not in refused]
        if rows:
            self._calls.emit(stream, Emit(route, rows))


def _lineage(
    batch: Batch | None,
    parents: Sequence[int] | None,
    repeats: Sequence[int] | None,
    count: int,
) -> Lineage:
    if batch is None:
        name = "parents" if repeats is None else "repeats"
        raise EmitError(f"`{name}` needs a batch: that of `process_columns`, or one as `anchors`")
    if repeats is not None:
        if parents is None and len(repeats) == len(batch) and sum(repeats) == count:
            with suppress(struct.error):
                return Lineage(span_of(batch), None, pack_u32s(repeats))
        raise EmitError(
            f"`repeats` must have a count for each of the {len(batch)} inputs, add up to the "
            f"{count} rows, and come without `parents`"
        )
    if parents is None:
        if count != len(batch):
            raise EmitError(
                f"{count} rows do not match {len(batch)} inputs: give `parents` or `anchors`"
            )
        return Lineage(span_of(batch))
    if len(parents) != count:
        raise EmitError(f"there are {len(parents)} parents for {count} rows")
    with suppress(struct.error):
        packed = pack_u32s(parents)
        if max(parents) < len(batch):
            return Lineage(span_of(batch), packed)
    raise EmitError(f"each parent must be an index into the batch, from 0 to {len(batch) - 1}")
