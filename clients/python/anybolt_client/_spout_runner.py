"""Serving a spout."""

import time
from collections.abc import Sequence
from contextlib import suppress
from itertools import repeat
from types import NoneType
from typing import Any

from anybolt_client._emits import Emit, Route
from anybolt_client._runner import CLOSED, Runner, Task, check_targets
from anybolt_client._session import Session
from anybolt_client._wire import Event
from anybolt_client.errors import EmitError
from anybolt_client.values import printable

_TURN_SECS = 0.05


class SpoutRunner(Runner):
    """In a spout's lane, each row is followed by its id."""

    role = "spout"
    patience = 0.005

    def __init__(self, component: Any, session: Session, by_columns: bool) -> None:
        super().__init__(component, session)
        self._by_columns = by_columns
        self._active = True
        self._turn: Task | None = None
        self._turn_ends = 0.0
        self._turn_is_over = False

    def answer(self, requests: int) -> None:
        # The host must be able to tell which request an emit or a `done` answers.
        with self.lock:
            self.syncs += requests
            self.encode(between_calls=True)

    def on_activate(self, event: Event) -> None:
        self._active = True
        for task in self.tasks.values():
            self.call(task, task.component.activate)

    def on_deactivate(self, event: Event) -> None:
        self._active = False
        for task in self.tasks.values():
            self.call(task, task.component.deactivate)

    def on_ack(self, event: Event) -> None:
        for task, ids in self.settled(event):
            self.call(task, task.component.ack_many, ids)

    def on_fail(self, event: Event) -> None:
        for task, ids in self.settled(event):
            task.replaying, task.done = task.replaying or task.done, False
            task.component.fail_reason = event.get("reason", "")
            for tup_id in ids:
                self.call(task, task.component.fail, tup_id)

    def on_tuples(self, event: Event) -> None:
        task = self.tasks[event["task"]]
        self.call(task, task.component.process_answers, event["columns"])

    def on_next(self, event: Event) -> None:
        if not self._active:
            return
        task = self.tasks[event["task"]]
        with self.lock:
            self._turn = task
            self._turn_ends = time.monotonic() + _TURN_SECS
            self._turn_is_over = False
            task.width = len(task.route.fields) or CLOSED
        if not task.done and self._take_turn(task, event["count"]) and task.replaying:
            task.done = True
        task.state._end_call()
        with self.lock:
            self._turn = None
            task.width = CLOSED
            if task.done:
                self.encode(between_calls=True)
                self.outbox.note("done", task.id)

    def _take_turn(self, task: Task, count: int) -> bool:
        """Return whether the last call emitted nothing."""
        before = task.emitted = 0
        if self._by_columns:
            task.component.next_columns(count)
            return not task.emitted
        next_tuple = task.component.next_tuple
        while True:
            next_tuple()
            if task.emitted == before:
                return True
            before = task.emitted
            if before >= count or self._turn_is_over or task.done:
                return False

    def hurry(self) -> None:
        task = self._turn
        if task is None:
            self.send(between_calls=False)
            return
        # With the lane closed, an emit waits for the lock, and so for a host that is not reading.
        width, task.width = task.width, CLOSED
        self.send(between_calls=False)
        task.width = width
        self._turn_is_over = time.monotonic() >= self._turn_ends

    def last_words(self) -> None:
        with suppress(EmitError):
            self.hand_over()
            self.outbox.encode_emits()
        super().last_words()

    def hand_over(self) -> None:
        for task in self.tasks.values():
            if task.cells:
                self._empty_lane(task)

    def _empty_lane(self, task: Task) -> None:
        cells = task.cells[:]
        del task.cells[: len(cells)]
        width = len(task.route.fields)
        ids = cells[width :: width + 1]
        del cells[width :: width + 1]
        untracked = ids.count(None)
        if untracked in (0, len(ids)):
            emit = Emit(Route(task.id, "default", task.route.fields, tracked=not untracked))
            emit.cells, emit.count, emit.ids = cells, len(ids), [] if untracked else ids
            self.outbox.add(emit)
            return
        for at, tup_id in enumerate(ids):
            route = Route(task.id, "default", task.route.fields, tracked=tup_id is not None)
            self.outbox.add_row(route, (cells[at * width : (at + 1) * width], (), None, tup_id))

    def _make_way(self, task: Task, stream: str, count: int) -> None:
        """Prepare the outbox for rows that do not take the lane."""
        if task.cells and "default" in self.streams.rivals.get(stream, ()):
            self._empty_lane(task)
        task.emitted += count
        self.nudge()

    def emit(
        self,
        task: Task,
        values: Sequence[Any],
        tup_id: Any,
        stream: str,
        target: int | None,
        need_task_ids: bool,
    ) -> list[int] | None:
        fields = self.streams.check(stream, values)
        if target is not None:
            (target,) = check_targets(target, 1)
        try:
            frozen = self.freeze(stream, values)
        except EmitError as error:
            if not self.wire.extended:
                raise
            self.reject(task, values, tup_id, str(error), stream)
            return [] if need_task_ids else None
        if stream == "default" and target is None and not need_task_ids and task.width != CLOSED:
            task.cells += [*frozen, tup_id]
            task.emitted += 1
            return None
        route = Route(task.id, stream, fields, False, tup_id is not None, target is not None)
        row = (frozen, (), target, tup_id)
        if need_task_ids and target is None:
            task.emitted += 1
            return self.emit_and_wait(route, row)
        with self.lock:
            self._make_way(task, stream, 1)
            self.outbox.add_row(route, row)
        return [target] if need_task_ids and target is not None else None

    def emit_columns(
        self, task: Task, columns: Sequence[Any], ids: Any, stream: str, direct_task: Any
    ) -> None:
        columns, count = self.check_columns(stream, columns)
        if ids is not None and len(ids) != count:
            raise EmitError(f"there are {len(ids)} ids for {count} rows")
        if not count:
            return
        fields = self.streams.fields[stream]
        emit = Emit(Route(task.id, stream, fields, False, ids is not None, direct_task is not None))
        emit.count = count
        if ids is not None:
            emit.ids = ids[:]
        if direct_task is not None:
            emit.targets = check_targets(direct_task, count)
        some_untracked = isinstance(ids, list | tuple) and NoneType in map(type, ids)
        if not some_untracked and self.pack_columns(emit, columns):
            with self.lock:
                self._make_way(task, stream, count)
                self.outbox.add(emit)
            return
        each_id = repeat(None) if ids is None else ids
        for values, tup_id, target in zip(zip(*columns), each_id, emit.targets or repeat(None)):
            self.emit(task, values, tup_id, stream, target, False)

    def reject(
        self, task: Task, values: Sequence[Any], tup_id: Any, reason: object, stream: str
    ) -> None:
        if stream not in self.streams.fields:
            stream = next(iter(self.streams.fields), stream)
        if self.wire.extended:
            route, row = self.outbox.dead_letter(task.id, stream, values, tup_id, reason)
            with self.lock:
                self._make_way(task, stream, 1)
                self.outbox.add(Emit(route, [row]))
            return
        # Storm has no dead letters, so its error log must do.
        self.note("error", task, msg=printable(f"rejected {values!r}: {reason}"))
        task.emitted += 1
        if tup_id is not None:
            task.component.ack_many([tup_id])
