"""Calling a function for many tuples at once: as asyncio tasks, or else on threads."""

import asyncio
import inspect
import math
from collections.abc import Callable, Hashable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from functools import partial
from itertools import groupby, repeat
from types import AsyncGeneratorType, CoroutineType
from typing import Any

from anybolt_client._emits import Lineage, pack_u32s
from anybolt_client._functions.cells import Kept, keys_from
from anybolt_client._functions.event_loop import EventLoop
from anybolt_client._functions.loading import is_async
from anybolt_client._functions.queue import CallQueue
from anybolt_client._functions.runner import FunctionRunner, Program
from anybolt_client._functions.threads import Threads
from anybolt_client._runner import Task
from anybolt_client._session import Session
from anybolt_client._spans import OPEN, Span, Spans, having, union
from anybolt_client._wire import Event
from anybolt_client.cell import Cell
from anybolt_client.tuples import Batch, TupleSource, span_of

_DEFAULT_CONCURRENCY = 10
_DEFAULT_TIMEOUT_SECS = 30
_EXTENDS_PER_TIMEOUT = 5
_LEAST_GRACE_SECS = 1.0


class TimedOut(Exception):
    """It is no TimeoutError, which would be taken for an outage."""


@dataclass(slots=True, eq=False)
class _Call:
    task: Task
    batch: Batch
    at: int
    arguments: tuple[Any, ...]
    key: Any
    line: Hashable | None
    started_at: float = math.inf
    is_over: bool = False
    values: Sequence[Any] = ()
    change: Kept | None = None
    error: Exception | None = None


class AtOnceRunner(FunctionRunner):
    def __init__(self, component: Any, session: Session, program: Program) -> None:
        super().__init__(component, session, program)
        settings, is_coroutine = program.settings, is_async(program.function)
        concurrency = settings.concurrency or (_DEFAULT_CONCURRENCY if is_coroutine else 1)
        self._queue = CallQueue[_Call](concurrency, settings.ordered)
        self._threads = None if is_coroutine else Threads()
        limits = [
            float(session.conf.get(f"topology.{kind}.timeout.secs") or _DEFAULT_TIMEOUT_SECS)
            for kind in ("message", "subprocess")
        ]
        self._timeout = settings.timeout or limits[0]
        self._extend_secs = min(limits) / _EXTENDS_PER_TIMEOUT
        self._events = EventLoop(session)
        self._loop = self._events.loop
        self._running: dict[_Call, asyncio.Task[None]] = {}  # asyncio keeps no hold on its tasks
        self._alarm: asyncio.TimerHandle | None = None  # for the oldest call's time-out
        self._held: list[Span] = []
        self._wants_room = False
        self._closing = asyncio.Event()
        self._setup_task: asyncio.Task[None] | None = None

    # The bolt's life

    def set_up(self, call: Callable[[], Any]) -> Any:
        """Where the calls run, and in one task to the end, since many libraries need that."""
        made: list[Any] = []

        async def live() -> None:
            async with AsyncExitStack() as resources:
                begun = await self._call(FunctionRunner.set_up, self, call)
                made.append(await self._enter(begun, resources))
                self._events.wake()
                await self._closing.wait()
                await self._call(self.close_resources)

        self._setup_task = task = self._loop.create_task(live())
        task.add_done_callback(lambda _: self._events.wake())
        self._run_until(lambda: bool(made) or task.done())
        return made[0] if made else task.result()

    async def _enter(self, made: Any, resources: AsyncExitStack) -> Any:
        assert self.program.setup
        if inspect.isasyncgen(made):
            return await resources.enter_async_context(asynccontextmanager(lambda: made)())
        if inspect.isasyncgenfunction(inspect.unwrap(self.program.setup)):  # It is decorated.
            return await resources.enter_async_context(made)
        return await made if inspect.iscoroutine(made) else made

    def on_cleanup(self, event: Event) -> None:
        if event.get("finished"):
            self._run_until(lambda: not self._queue.held)
        # At a stop, the host has given up on the tuples that are left.
        self._queue.clear()
        for call, running in self._running.items():
            call.is_over = True
            running.cancel()
        if task := self._setup_task:
            self._closing.set()
            self._run_until(task.done)
            task.result()
        super().on_cleanup(event)

    def wait(self) -> None:
        self._run_until(lambda: bool(self.session.events), reading=True)

    async def _call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        if self._threads:
            return await self._threads.call(function, *arguments)
        return function(*arguments)

    def _run_until(self, condition: Callable[[], bool], reading: bool = False) -> None:
        while not condition():
            self._events.run(reading)
            if finished := self._queue.take_finished():
                # Outside a round, the sender's thread could otherwise end a step in mid-call.
                with self.sender.lock:
                    self._settle(finished)
                    self.sender.send(between_calls=True)

    # Calls

    def _process(self, task: Task, source: TupleSource, batch: Batch) -> None:
        binding = self.bindings[batch.component, batch.stream]
        keys = keys_from(list(map(batch.column, binding.key_fields)))
        rows = zip(binding.arguments(batch.column, len(batch)), keys or repeat(None))
        for at, (arguments, key) in enumerate(rows):
            self._queue.add(_Call(task, batch, at, arguments, key, (task, key) if keys else None))
        if not self._held:
            self._loop.call_later(self._extend_secs, self._extend)
        self._held.append(span_of(batch))
        self._loop.call_soon(self._start_calls)
        # The host sends more only once this has returned.
        self._wants_room = True
        self._run_until(lambda: self._queue.has_room)
        self._wants_room = False

    def _extend(self) -> None:
        """This is also the sign of life, while no call ends."""
        self._held = list(having(self._held, OPEN))
        if self._held:
            with self.sender.lock:
                self.outbox.extend(tuple(self._held))
                self.sender.send(between_calls=True)
            self._loop.call_later(self._extend_secs, self._extend)

    def _start_calls(self) -> None:
        for call in self._queue.take_startable():
            self._running[call] = self._loop.create_task(self._run(call))
        if self._events.is_waking:
            return
        if self._queue.has_finished or (self._wants_room and self._queue.has_room):
            self._events.wake()

    async def _run(self, call: _Call) -> None:
        binding = self.bindings[call.batch.component, call.batch.stream]
        arguments = call.arguments
        call.started_at = self._events.running_time()
        if self._alarm is None:
            self._alarm = self._loop.call_later(self._timeout, self._expire_overdue)
        try:
            if (at := binding.state_at) is not None:
                cells, cell = self.cells[call.task], Cell()
                before = cells.open(call.key, cell)
                arguments = (*arguments[:at], cell, *arguments[at + 1 :])
            if self._threads:
                on_thread = partial(binding.call, *arguments)
                values = await self._threads.call(self._on_thread, on_thread)
                if type(values) is not tuple:
                    values = await self._values_of(values)
            else:
                values = await self._values_of(binding.call(*arguments))
            if not (call.error or call.is_over):
                call.change = None if at is None else cells.close(call.key, cell, before)
                call.values = values
        except asyncio.CancelledError:
            call.error = call.error or RuntimeError("the call was cancelled")
        except Exception as error:
            call.error = call.error or error
        del self._running[call]
        self._finish(call)

    async def _values_of(self, result: Any) -> Sequence[Any]:
        if type(result) is CoroutineType or inspect.isawaitable(result):
            result = await result
        if type(result) is AsyncGeneratorType:
            return [value async for item in result for value in self.shape.row_of(item)]
        return self.shape.values_of(result)

    def _on_thread(self, call: Callable[[], Any]) -> Any:
        """Return the values as a tuple, or else what proved to be async after all."""
        result = call()
        runs_later = inspect.isawaitable(result) or inspect.isasyncgen(result)
        return result if runs_later else tuple(self.shape.values_of(result))

    def _expire_overdue(self) -> None:
        """Calls start in the order of `_running`, so one timer serves them all."""
        self._alarm, now, overdue = None, self._events.running_time(), []
        for call in self._running:
            if call.error or call.is_over or call.started_at == math.inf:
                continue
            if (left := call.started_at + self._timeout - now) > 0:
                self._alarm = self._loop.call_later(left, self._expire_overdue)
                break
            overdue.append(call)
        for call in overdue:
            self._expire(call)

    def _expire(self, call: _Call) -> None:
        """A key's next call waits for this one to end, unless it seems that it never will."""
        call.error = TimedOut(f"the call took over {self._timeout:g} s (`timeout`)")
        running = self._running[call]
        if not self._threads:
            running.cancel()

        def give_up() -> None:
            running.cancel()
            self._finish(call)

        if call.line is None:
            give_up()
        else:
            self._loop.call_later(max(self._timeout, _LEAST_GRACE_SECS), give_up)

    def _finish(self, call: _Call) -> None:
        if not call.is_over:
            call.is_over = True
            self._queue.finish(call, self._events.running_time() - call.started_at)
            self._start_calls()

    def _settle(self, finished: list[_Call]) -> None:
        for call in finished:
            if call.error:
                self.fail(call.task, call.batch, call.at, call.error)
        succeeded = [call for call in finished if not call.error]
        for batch, group in groupby(succeeded, lambda call: call.batch):
            calls = list(group)
            arrival, first, _ = span_of(batch)
            rows = [first + it.at for it in calls]
            if max(rows) - min(rows) < len(rows):  # There is no gap.
                inputs: Spans = ((arrival, min(rows), max(rows) + 1),)
            else:
                inputs = union((arrival, row, row + 1) for row in rows)
            start, stop, width = inputs[0][1], inputs[-1][2], len(self.shape.fields) or 1
            parents = [first + it.at - start for it in calls for _ in it.values[::width]]
            values = [value for call in calls for value in call.values]
            lineage = Lineage((arrival, start, stop), pack_u32s(parents))
            self.commit(calls[0].task, inputs, partial(self._store, calls), values, lineage)

    def _store(self, calls: list[_Call]) -> None:
        for call in calls:
            if call.change:
                self.cells[call.task].commit(call.key, call.change)
