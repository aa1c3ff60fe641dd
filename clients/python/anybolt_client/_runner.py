"""The loop that serves a process's tasks, and the thread that sends while user code is busy."""

import copy
import gc
import struct
import sys
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import Any

from anybolt_bridge.errors import BadValueError
from anybolt_bridge.memory import tune_for_batches
from anybolt_bridge.values import SCALARS
from anybolt_client._batch_wire import BatchWire
from anybolt_client._emits import Emit, Route, Row, pack_u32s, unpack_u32s
from anybolt_client._outbox import Outbox, Streams, bad_field
from anybolt_client._session import HostGone, Session
from anybolt_client._wire import Event
from anybolt_client.errors import EmitError, abort_run, exit_now, traceback_of
from anybolt_client.state import NoState, State
from anybolt_client.tuples import Tuple

CLOSED = -1
_ABORT_SECS = 2
# The flags of a generator, a coroutine and an async generator. `inspect` is slow to import.
_RUNS_LATER = 0x20 | 0x80 | 0x200


class Task:
    """What a component's methods reach through: its runner, and the lane for quick emits.

    A row of `width` scalars for the default stream is added to `cells` with no lock. CPython
    switches threads only at calls and loops, so there is no switch between that test and the add.
    """

    __slots__ = (
        "cells",
        "component",
        "current",
        "done",
        "emitted",
        "id",
        "replaying",
        "route",
        "runner",
        "state",
        "thread",
        "width",
    )

    def __init__(self, runner: Any, task_id: int, component: Any) -> None:
        self.runner = runner
        self.thread: int = runner.thread
        self.id = task_id
        self.component = component
        self.state = State(runner.wire)
        fields = runner.streams.fields.get("default", ())
        self.route = Route(task_id, "default", fields, anchored=runner.role == "bolt")
        self.width = CLOSED
        self.cells: list[Any] = []
        self.current: Tuple | None = None
        self.emitted = 0
        self.done = False
        self.replaying = False  # a fail came after `done`, so it is done again once it runs dry


class Runner:
    """Calls user code on one thread. `lock` guards the outbox and writing."""

    role: str
    patience: float  # Seconds between the sender thread's looks at a busy process.

    def __init__(self, component: Any, session: Session) -> None:
        if session.role not in (None, self.role):
            name = type(component).__name__
            abort_run(f"{name} is a {self.role}, but the topology runs it as a {session.role}")
        _check_hooks(type(component))
        self.session = session
        self.wire = session.wire
        self.by_batches = isinstance(self.wire, BatchWire)
        self.streams = Streams(session.context)
        self.outbox = Outbox(self.wire, self.streams, session.awaited)
        self.lock = threading.RLock()
        self.thread = threading.get_ident()
        self.busy = False
        self.ended = False
        self.syncs = 0
        self.alarms: dict[Task, tuple[float, Callable[[], object]]] = {}
        # Other bad values show when rows are packed. That is too late to undo a change of state.
        self._checks_early = self.role == "bolt" and (session.has_state or not self.by_batches)
        self._round = 0
        self._parked = False
        self._rung = False
        self._bell: SimpleQueue[None] = SimpleQueue()
        components = [component, *(_copy(component) for _ in session.tasks[1:])]
        self.tasks = {
            number: Task(self, number, one) for number, one in zip(session.tasks, components)
        }

    def serve(self) -> None:
        threading.Thread(target=self._send_in_background, name="anybolt", daemon=True).start()
        events = self.session.events
        gc.disable()  # Restoring state makes no garbage.
        if not self.wire.extended:
            events.appendleft({"type": "start", "syncs": 0})
        try:
            while True:
                if not events:
                    self.session.wait(self._time_to_alarm() if self.alarms else None)
                self._serve_round()
        except HostGone:
            self.ended = True
            if not self.wire.extended:
                self.on_cleanup({})  # Storm has no other way to say that the end has come.
        except BaseException:
            with self.lock:
                self.last_words()
            raise
        finally:
            self.ended = True
            self.lock.acquire()  # No other thread may write from here on.

    def _serve_round(self) -> None:
        """Handle all that has been read, then write once."""
        events = self.session.events
        with self.lock:
            self.busy = True
            self._round += 1
            if self._parked:
                self._parked = False
                self._bell.put(None)
        while events:
            event = events.popleft()
            if handler := getattr(self, "on_" + event["type"], None):
                handler(event)
            if event["type"] != "state":
                self.answer(event.get("syncs", 1))
        if self.alarms:
            self._ring_alarms()
        with self.lock:
            self.send(between_calls=True)
            self.busy = False

    def answer(self, requests: int) -> None:
        with self.lock:
            self.syncs += requests

    def _time_to_alarm(self) -> float:
        return max(0, min(when for when, _ in self.alarms.values()) - time.monotonic())

    def _ring_alarms(self) -> None:
        for task, (when, callback) in list(self.alarms.items()):
            if when <= time.monotonic():
                del self.alarms[task]
                self.call(task, callback)

    def call(self, task: Task, function: Callable[..., object], *arguments: Any) -> None:
        """Call user code that has no input. An exception ends the process."""
        function(*arguments)
        task.state._end_call()

    def on_state(self, event: Event) -> None:
        self.tasks[event["task"]].state._restore(event)

    def on_start(self, event: Event) -> None:
        tune_for_batches()
        gc.enable()
        for task in self.tasks.values():
            conf, context = copy.deepcopy((self.session.conf, self.session.context))
            context["taskid"] = task.id
            state = task.state if self.session.has_state else NoState(self.wire.extended)
            task.component._attach(task, conf, context, state)
            Runner.call(self, task, task.component.initialize, conf, context)
            self.call(task, task.component._after_initialize)
        with self.lock:
            self.encode(between_calls=True)

    def on_cleanup(self, event: Event) -> None:
        for task in self.tasks.values():
            task.component.input_ended = bool(event.get("finished"))
            self.call(task, task.component._before_cleanup)
            self.alarms.pop(task, None)
            Runner.call(self, task, task.component.cleanup)

    def settled(self, event: Event) -> list[tuple[Task, Sequence[Any]]]:
        """The users' ids that an `ack` or a `fail` is about."""
        with self.lock:
            settled = self.outbox.tracked.settle(event["ranges"])
        # A dead letter is tracked even if its emit had no id.
        return [(self.tasks[task], ids) for task, ids in settled if ids[0] is not None]

    def freeze(self, stream: str, values: Sequence[Any]) -> Sequence[Any]:
        """Copy a row whose shape has been checked."""
        row = list(values)
        at = 0
        try:
            for at, value in enumerate(row):
                if type(value) not in SCALARS:
                    value = row[at] = self.wire.codec.freeze(value)
                if self._checks_early and type(value) is not int:
                    self.wire.encode_value(value)
        except BadValueError as error:
            raise EmitError(bad_field(stream, self.streams.fields[stream][at], error)) from None
        return row

    def check_columns(self, stream: str, columns: Sequence[Any]) -> tuple[list[Any], int]:
        """Return the columns as lists or tuples, and their length."""
        fields = self.streams.check(stream, columns, "columns")
        lists = []
        for field, column in zip(fields, columns):
            if isinstance(column, (str, bytes, dict)) or not hasattr(column, "__iter__"):
                why = f"a column is a list of values, not a {type(column).__name__}"
                raise EmitError(bad_field(stream, field, why))
            if not isinstance(column, (list, tuple)):
                column = column.tolist() if hasattr(column, "tolist") else list(column)
            lists.append(column)
        lengths = [len(column) for column in lists]
        if len(set(lengths)) > 1:
            raise EmitError(f"the columns differ in length: {dict(zip(fields, lengths))}")
        return lists, lengths[0] if lengths else 0

    def pack_columns(self, emit: Emit, columns: list[Any]) -> bool:
        """Pack whole columns into the emit, or say that it must go row by row."""
        if not self.by_batches:
            return False
        try:
            emit.packed = list(map(self.wire.codec.pack_column, columns))
        except BadValueError:
            return False
        return True

    def emit_and_wait(self, route: Route, row: Row) -> list[int]:
        """Send a row now, and return the tasks that it went to."""
        emit = Emit(route, [row])
        reply = emit.reply = []
        with self.lock:
            self.hand_over()
            self.outbox.add(emit)
            self.outbox.encode_emits()
            self._write()
        return self.session.task_ids(reply)

    def note(self, name: str, task: Task, /, **keys: Any) -> None:
        with self.lock:
            self.outbox.note(name, task.id, **keys)
            self.nudge()

    def hand_over(self) -> None:
        """Move all that user code has emitted so far into the outbox."""
        raise NotImplementedError

    def encode(self, between_calls: bool) -> None:
        """Encode what may go now. In the middle of a call, state and what rests on it must wait."""
        outbox = self.outbox
        self.hand_over()
        outbox.encode_emits()
        stateful = [task for task in self.tasks.values() if task.state._in_use]
        if stateful and between_calls:
            for task in stateful:
                # Where the host keeps no state, windows still use it in memory.
                if (changes := task.state._take_changes()) and self.session.has_state:
                    outbox.encoded.append(self.wire.state(task.id, changes))
        complete = between_calls or not stateful
        outbox.encode_verdicts(with_acks=complete)
        if complete and self.syncs:
            outbox.encoded.append(self.wire.sync(self.syncs))
            self.syncs = 0

    def send(self, between_calls: bool) -> None:
        self.encode(between_calls)
        self._write()

    def _write(self) -> None:
        if encoded := self.outbox.encoded:
            data = b"".join(encoded)
            encoded.clear()
            self.session.transport.write(data)

    def last_words(self) -> None:
        """Send what is ready, though the process is going down."""
        self._write()

    def send_before_abort(self) -> None:
        if self.lock.acquire(timeout=_ABORT_SECS):
            try:
                with suppress(EmitError):
                    self.send(between_calls=not self.busy)
            finally:
                self.lock.release()

    def nudge(self) -> None:
        """Have what was just queued sent soon. A busy process does that anyway."""
        if not self.busy and not self._rung:
            self._rung = True
            self._bell.put(None)

    def hurry(self) -> None:
        """Called every so often, on the sender thread, while one round goes on."""
        raise NotImplementedError

    def _send_in_background(self) -> None:
        seen = 0
        try:
            while True:
                try:
                    self._bell.get(timeout=None if self._parked else self.patience)
                    waited = False
                except Empty:
                    waited = True
                with self.lock:
                    rung, self._rung = self._rung, False
                    if rung and not self.busy:
                        self.send(between_calls=True)
                    elif waited and seen == self._round:
                        if self.busy:
                            self.hurry()
                        else:
                            self._parked = True
                    seen = self._round
        except BaseException as error:
            print(traceback_of(error), file=sys.stderr)
            exit_now(1)


def check_targets(direct_task: Any, count: int) -> list[int]:
    """The target of each row, from one task or from a task for each."""
    targets = list(direct_task) if hasattr(direct_task, "__iter__") else [direct_task] * count
    try:
        if len(targets) == count:
            return list(unpack_u32s(pack_u32s(targets)))
    except struct.error:
        pass
    raise EmitError(f"direct_task must be a task id, or one for each row: {direct_task!r:.80}")


def _check_hooks(cls: type) -> None:
    """Refuse a hook whose call would run none of its body: its input would be acked unseen."""
    ours = [base for base in cls.__mro__ if base.__module__.startswith("anybolt_client.")]
    for name in sorted({name for base in ours for name in vars(base) if name[0] != "_"}):
        code = getattr(getattr(cls, name), "__code__", None)
        if code and code.co_flags & _RUNS_LATER:
            abort_run(
                f"{cls.__name__}.{name} must be a plain method, with no `async` or `yield`. "
                "Call `self.emit` for each tuple, and `asyncio.run` for a coroutine."
            )


def _copy(component: Any) -> Any:
    try:
        return copy.deepcopy(component)
    except Exception as error:
        abort_run(
            f"{type(component).__name__} cannot be copied for each of its tasks ({error}). "
            "Open files, locks and connections in `initialize`, not in `__init__`."
        )
