"""Calling a function for many tuples at once: as asyncio tasks, or else on threads."""

import asyncio
import inspect
from collections.abc import Callable, Coroutine, Hashable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from functools import partial
from itertools import groupby, repeat
from typing import Any

from anybolt_client._functions.cells import Kept, keys_from
from anybolt_client._functions.event_loop import EventLoop
from anybolt_client._functions.loading import is_async
from anybolt_client._functions.queue import CallQueue
from anybolt_client._functions.runner import FunctionRunner, Program
from anybolt_client._runner import Task
from anybolt_client._session import Session
from anybolt_client._spans import OPEN, Span, having, union
from anybolt_client._wire import Event
from anybolt_client.cell import Cell
from anybolt_client.tuples import Batch, TupleSource, span_of

_DEFAULT_CONCURRENCY = 10
_DEFAULT_TIMEOUT_SECS = 30
_EXTENDS_PER_TIMEOUT = 5
_MOST_ABANDONED_THREADS = 1000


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
        self._threads = None
        if not is_coroutine:
            self._threads = ThreadPoolExecutor(concurrency + _MOST_ABANDONED_THREADS)
        limits = [
            float(session.conf.get(f"topology.{kind}.timeout.secs") or _DEFAULT_TIMEOUT_SECS)
            for kind in ("message", "subprocess")
        ]
        self._timeout = settings.timeout or limits[0]
        self._extend_secs = min(limits) / _EXTENDS_PER_TIMEOUT
        self._events = EventLoop(session)
        self._loop = self._events.loop
        self._running: dict[_Call, asyncio.Task[None]] = {}  # asyncio keeps no hold on its tasks
        self._held: list[Span] = []
        self._closing = asyncio.Event()
        self._setup_task: asyncio.Task[None] | None = None

    # The bolt's life

    def set_up(self, call: Callable[[], Any]) -> Any:
        """In the loop, and in one task to the end, since many libraries need that."""
        made: list[Any] = []

        async def live() -> None:
            async with AsyncExitStack() as resources:
                made.append(await self._enter(FunctionRunner.set_up(self, call), resources))
                self._events.wake()
                await self._closing.wait()
                self.close_resources()

        self._setup_task = task = self._watched(live())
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
        if not self.ended:  # Under Storm, the host has gone by now.
            self._run_until(lambda: not self._queue.held)
        if task := self._setup_task:
            self._closing.set()
            self._run_until(task.done)
            task.result()
        super().on_cleanup(event)

    def wait(self) -> None:
        self._run_until(lambda: bool(self.session.events), reading=True)

    def _watched(self, coroutine: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = self._loop.create_task(coroutine)
        task.add_done_callback(lambda _: self._events.wake())
        return task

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
        self._run_until(lambda: self._queue.has_room)

    def _extend(self) -> None:
        """This is also the sign of life, while no call ends."""
        self._held = list(having(self._held, OPEN))
        if self._held:
            with self.sender.lock:
                self.outbox.extend(tuple(self._held))
                self.sender.send(between_calls=True)
            self._loop.call_later(self._extend_secs, self._extend)

    def _start_calls(self) -> None:
        had_room = self._queue.has_room
        for call in self._queue.take_startable():
            self._running[call] = self._loop.create_task(self._run(call))
        if self._queue.has_finished or self._queue.has_room > had_room:
            self._events.wake()

    async def _run(self, call: _Call) -> None:
        binding = self.bindings[call.batch.component, call.batch.stream]
        cells, cell, arguments = self.cells[call.task], Cell(), call.arguments
        cancel_timer = self._events.call_after_running(self._timeout, partial(self._expire, call))
        try:
            if (at := binding.state_at) is not None:
                before = cells.open(call.key, cell)
                arguments = (*arguments[:at], cell, *arguments[at + 1 :])
            values = await self._values_of(partial(binding.call, *arguments))
            if call.is_over:
                return
            if at is not None:
                call.change = cells.close(call.key, cell, before)
            call.values = values
            self._finish(call)
        except asyncio.CancelledError:
            self._finish(call, RuntimeError("the call was cancelled"))
        except Exception as error:
            self._finish(call, error)
        finally:
            cancel_timer()
            del self._running[call]

    async def _values_of(self, call: Callable[[], Any]) -> Sequence[Any]:
        if self._threads:
            result = await self._loop.run_in_executor(self._threads, self._on_thread, call)
            if type(result) is tuple:
                return result
        else:
            result = call()
        if inspect.isawaitable(result):
            result = await result
        if inspect.isasyncgen(result):
            return [value async for item in result for value in self.shape.row_of(item)]
        return self.shape.values_of(result)

    def _on_thread(self, call: Callable[[], Any]) -> Any:
        """Return the values as a tuple, or else what proved to be async after all."""
        try:
            result = call()
        except StopIteration as error:  # A future cannot carry it.
            raise RuntimeError("the function raised StopIteration") from error
        is_async = inspect.isawaitable(result) or inspect.isasyncgen(result)
        return result if is_async else tuple(self.shape.values_of(result))

    def _expire(self, call: _Call) -> None:
        self._running[call].cancel()
        self._finish(call, TimedOut(f"the call took over {self._timeout:g} s (`timeout`)"))

    def _finish(self, call: _Call, error: Exception | None = None) -> None:
        if not call.is_over:
            call.is_over, call.error = True, error
            self._queue.finish(call)
            self._start_calls()

    def _settle(self, finished: list[_Call]) -> None:
        for call in finished:
            if call.error:
                self.fail(call.task, call.batch, call.at, call.error)
        succeeded = [call for call in finished if not call.error]
        for batch, group in groupby(succeeded, lambda call: call.batch):
            calls = list(group)
            arrival, first, _ = span_of(batch)
            inputs = union((arrival, first + it.at, first + it.at + 1) for it in calls)
            start, stop, width = inputs[0][1], inputs[-1][2], len(self.shape.fields) or 1
            self.commit(
                calls[0].task,
                inputs,
                partial(self._store, calls),
                [value for call in calls for value in call.values],
                (arrival, start, stop),
                parents=[first + it.at - start for it in calls for _ in it.values[::width]],
            )

    def _store(self, calls: list[_Call]) -> None:
        for call in calls:
            if call.change:
                self.cells[call.task].commit(call.key, call.change)
