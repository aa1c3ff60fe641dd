"""Serving a spout: when it is called, and how its emits reach the outbox."""

import time
from collections.abc import Callable, Sequence
from functools import partial
from itertools import repeat
from threading import get_ident
from types import NoneType
from typing import Any

from anybolt_client._emits import CLOSED, Emit, Route, Staged, untag
from anybolt_client._lag import LagReporter
from anybolt_client._runner import Runner, Task
from anybolt_client._session import Session
from anybolt_client._spans import Span
from anybolt_client._streams import check_targets
from anybolt_client._wire import Event
from anybolt_client.errors import EmitError, abort_run
from anybolt_client.origins import Origins, check_name

_TURN_SECS = 0.05
_SEND_INTERVAL = 0.005


class SpoutRunner(Runner):
    """Owns the turn, which is a task's answer to one `next`, and knows which tasks are done."""

    role = "spout"

    def __init__(self, component: Any, session: Session, by_columns: bool) -> None:
        super().__init__(component, session)
        self.emitters = {task: SpoutEmitter(task, self) for task in self.tasks.values()}
        self._by_columns = by_columns
        self._active = True
        self._done: set[Task] = set()
        self._replaying: set[Task] = set()  # Failed after `done`: done again once they run dry.
        self._dry: set[Task] = set()  # Their last turn brought nothing, so the host may pause.
        self._woken: set[Task] = set()  # Since their last turn began. Any thread may add one.
        self._turn: Task | None = None
        self._turn_ends = 0.0
        self._turn_is_over = False
        # By task and id, the open `catch_up` requests, each with the function that answers it.
        self._catching_up: dict[Task, dict[int, Callable[[], bool]]] = {
            task: {} for task in self.tasks.values()
        }
        self.fail_reason = ""  # Of the latest fail.
        self.sender.start(self, _SEND_INTERVAL)

    def on_start(self, event: Event) -> None:
        super().on_start(event)
        for task in self.tasks.values():
            # Storm ends a spout that sends a metric which Java has not registered.
            if self.wire.extended and hasattr(task.component, "measure_lag"):
                self.set_alarm(task, 0, LagReporter(task).report)

    def on_activate(self, event: Event) -> None:
        self._active = event["type"] == "activate"
        for task in self.tasks.values():
            task.call(task.component.activate if self._active else task.component.deactivate)

    on_deactivate = on_activate

    def settled(self, event: Event) -> list[tuple[Task, Sequence[Any]]]:
        # A dead letter is tracked even if its emit had no id.
        return [(task, ids) for task, ids in super().settled(event) if ids[0] is not None]

    def on_ack(self, event: Event) -> None:
        for task, ids in self.settled(event):
            task.call(task.component.ack_many, ids)

    def on_fail(self, event: Event) -> None:
        self.fail_reason = event.get("reason", "")
        for task, ids in self.settled(event):
            if task in self._done:
                self._done.remove(task)
                self._replaying.add(task)
            for tup_id in ids:
                task.call(task.component.fail, tup_id)

    def when_saved(self, task: Task, function: Callable[[], object]) -> None:
        if not self.outbox.step.is_marked:
            abort_run(f"{type(task.component).__name__} needs `keeps_position` for `when_saved`")
        with self.sender.lock:
            self.outbox.step.listeners.append(partial(task.call, function))
            self.sender.nudge()

    def on_saved(self, event: Event) -> None:
        for listener in self.outbox.step.saved(event["count"]):
            listener()
        for task in self.tasks.values():
            self._report_origins(task)

    def on_tuples(self, event: Event) -> None:
        """The host sends these only to a spout whose calls they answer, such as `rpc_calls`."""
        task = self.tasks[event["task"]]
        task.call(task.component.process_answers, event["columns"])

    def on_list_origins(self, event: Event) -> None:
        for task, emitter in self.emitters.items():
            emitter.origins.wanted = True
            self._report_origins(task)

    def on_behind(self, event: Event) -> None:
        self.emitters[self.tasks[event["task"]]].origins.behind = event["origins"]

    def on_catch_up(self, event: Event) -> None:
        task = self.tasks[event["task"]]
        origins = self.emitters[task].origins
        names = [name for name in event["origins"] if name in origins]
        is_caught_up = task.component.catch_up(names) if names else lambda: True
        if not callable(is_caught_up):
            abort_run(f"{type(task.component).__name__}.catch_up must return a function")
        self._catching_up[task][event["id"]] = is_caught_up
        self._report_origins(task)

    def _report_origins(self, task: Task) -> None:
        """Between calls. What is opened goes before the step, and what is finished after it."""
        origins, requests = self.emitters[task].origins, self._catching_up[task]
        if not origins.wanted:
            return
        caught_up = [request for request, is_caught_up in requests.items() if is_caught_up()]
        task.journal.end_call()
        with self.sender.lock:
            if (opened := origins.take_opened()) is not None:
                self.outbox.note("origins", task.id, opened=opened)
            self.sender.encode(between_calls=True)
            if ended := origins.take_ended():
                self.outbox.note("origins", task.id, ended=ended)
            for request in caught_up:
                del requests[request]
                self.outbox.note("caught_up", task.id, id=request)

    def on_next(self, event: Event) -> None:
        if not self._active:
            return
        task = self.tasks[event["task"]]
        with self.sender.lock:
            self._turn, self._turn_is_over = task, False
            self._turn_ends = time.monotonic() + _TURN_SECS
            self.emitters[task].begin_turn()
            self._dry.discard(task)
            self._woken.discard(task)
        ran_dry = task not in self._done and self._take_turn(task, event["count"])
        if ran_dry and task in self._replaying:
            self._done.add(task)
        task.journal.end_call()
        self._report_origins(task)
        with self.sender.lock:
            self._turn = None
            self.emitters[task].end_turn()
            if not self.emitters[task].emitted:
                self._dry.add(task)
            if task in self._done:
                self.sender.encode(between_calls=True)
                self.outbox.note("done", task.id)

    def done(self, task: Task) -> None:
        self._done.add(task)
        if task is self._turn:
            self._turn_is_over = True

    def wake(self, task: Task) -> None:
        if self.session.takes_wake and task not in self._woken:
            self._woken.add(task)
            if task in self._dry:
                self.sender.send_soon()

    def _take_turn(self, task: Task, count: int) -> bool:
        """Return whether the last call emitted nothing."""
        emitter, before = self.emitters[task], 0
        if self._by_columns:
            task.component.next_columns(count)
            return not emitter.emitted
        next_tuple = task.component.next_tuple
        while True:
            next_tuple()
            if emitter.emitted == before:
                return True
            before = emitter.emitted
            if before >= count or self._turn_is_over:
                return False

    def collect(self, everything: bool = False) -> None:
        for emitter in self.emitters.values():
            if emitter.cells:
                emitter.empty_lane()
        for task in self._dry & self._woken if self._woken else ():
            self._dry.remove(task)
            self.outbox.note("wake", task.id)

    def unfinished(self) -> list[Span]:
        return []

    def hurry(self) -> None:
        if self._turn is None:
            self.sender.send(between_calls=False)
            return
        self.emitters[self._turn].send_during_turn()
        if time.monotonic() >= self._turn_ends:
            self._turn_is_over = True


class SpoutEmitter:
    """Each task has one. Its lane is like a bolt's (`_lane.py`), with each row's id after it.

    To save a call, `Spout.emit` adds to `cells` and `emitted` directly.
    """

    def __init__(self, task: Task, runner: Runner) -> None:
        self.cells: list[Any] = []
        self.width = CLOSED
        self.emitted = 0
        self.origins = Origins()
        self._id, self._spout, self._lock = task.id, task.component, runner.sender.lock
        self._fields = runner.streams.fields.get("default", ())
        self._streams, self._sender, self._outbox = runner.streams, runner.sender, runner.outbox
        self._has_dead_letters = runner.wire.extended
        self._only_thread = get_ident() if runner.session.marks_steps else None

    def begin_turn(self) -> None:
        self.width, self.emitted = len(self._fields) or CLOSED, 0

    def end_turn(self) -> None:
        self.width = CLOSED

    def send_during_turn(self) -> None:
        # With the lane closed, an emit waits for the lock. So a host that is not reading stops it.
        width, self.width = self.width, CLOSED
        self._sender.send(between_calls=False)
        self.width = width

    def empty_lane(self) -> None:
        width = len(self._fields)
        cells, ids = untag(self.cells, width)
        untracked = ids.count(None)
        if untracked in (0, len(ids)):
            emit = Emit(Route(self._id, "default", self._fields, tracked=not untracked))
            emit.cells, emit.count, emit.ids = cells, len(ids), [] if untracked else ids
            self._outbox.add(emit)
            return
        for at, tup_id in enumerate(ids):
            route = Route(self._id, "default", self._fields, tracked=tup_id is not None)
            self._outbox.add((route, (cells[at * width : (at + 1) * width], (), None, tup_id)))

    def _queue(self, stream: str, item: Staged, count: int) -> None:
        """Put rows in the outbox, behind any in the lane that they must not overtake."""
        if self._only_thread not in (None, get_ident()):
            abort_run(
                f"{type(self._spout).__name__} keeps a position, so it must emit from its hooks. "
                "Have the other thread put its records in a queue, for `next_tuple` to take"
            )
        with self._lock:
            if self.cells and "default" in self._streams.ordered_with.get(stream, ()):
                self.empty_lane()
            self.emitted += count
            self._sender.nudge()
            self._outbox.add(item)

    def _origin_to_send(self, origin: str | None) -> str | None:
        if origin is None:
            return None
        if not self._spout.names_origins:
            raise EmitError(f"{type(self._spout).__name__} needs `names_origins` to give an origin")
        check_name(origin)
        return origin if self.origins.wanted else None

    def emit(
        self,
        values: Sequence[Any],
        tup_id: Any,
        stream: str,
        target: int | None,
        need_ids: bool,
        origin: str | None,
    ) -> list[int] | None:
        origin = self._origin_to_send(origin)
        fields = self._streams.check(stream, values)
        if target is not None:
            (target,) = check_targets(target, 1)
        try:
            frozen = self._streams.freeze(stream, values)
        except EmitError as error:
            if not self._has_dead_letters:
                raise
            self.reject(values, tup_id, str(error), stream)
            return [] if need_ids else None
        is_plain = stream == "default" and target is None and origin is None and not need_ids
        if is_plain and self.width != CLOSED:
            self.cells += [*frozen, tup_id]
            self.emitted += 1
            return None
        tracked, direct = tup_id is not None, target is not None
        route = Route(self._id, stream, fields, False, tracked, direct, origin=origin)
        row = (frozen, (), target, tup_id)
        if need_ids and target is None:
            self.emitted += 1
            return self._sender.emit_and_wait(Emit(route, [row]))
        self._queue(stream, (route, row), 1)
        return [target] if need_ids and target is not None else None

    def emit_columns(
        self, columns: Sequence[Any], ids: Any, stream: str, direct_task: Any, origin: str | None
    ) -> None:
        origin = self._origin_to_send(origin)
        columns, count = self._streams.check_columns(stream, columns)
        if ids is not None and len(ids) != count:
            raise EmitError(f"there are {len(ids)} ids for {count} rows")
        if not count:
            return
        fields, direct = self._streams.fields[stream], direct_task is not None
        emit = Emit(Route(self._id, stream, fields, False, ids is not None, direct, origin=origin))
        emit.count, emit.ids = count, [] if ids is None else ids[:]
        if direct:
            emit.targets = check_targets(direct_task, count)
        some_untracked = isinstance(ids, list | tuple) and NoneType in map(type, ids)
        emit.packed = None if some_untracked else self._streams.pack_columns(columns)
        if emit.packed:
            self._queue(stream, emit, count)
            return
        each_id = repeat(None) if ids is None else ids
        for values, tup_id, target in zip(zip(*columns), each_id, emit.targets or repeat(None)):
            self.emit(values, tup_id, stream, target, False, origin)

    def reject(self, values: Sequence[Any], tup_id: Any, reason: object, stream: str) -> None:
        if stream not in self._streams.fields:
            stream = next(iter(self._streams.fields), stream)
        if self._has_dead_letters:
            dead = self._outbox.dead_letter(self._id, stream, values, tup_id, reason)
            self._queue(stream, dead, 1)
            return
        # Storm has no dead letters, so its error log must do.
        self._sender.note("error", self._id, msg=f"rejected {values!r}: {reason}")
        self.emitted += 1
        if tup_id is not None:
            self._spout.ack_many([tup_id])
