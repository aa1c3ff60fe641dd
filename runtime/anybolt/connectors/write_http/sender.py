"""Joins a `Dispatch` to the network, the disk, the clock and the bolt."""

import asyncio
import math
from contextlib import suppress
from threading import Event

from anybolt.connectors.system import crash
from anybolt.connectors.write_http.dispatch import Dispatch, MisdirectedError
from anybolt.connectors.write_http.held import Rows
from anybolt.connectors.write_http.journal import Journal
from anybolt.connectors.write_http.planner import Request
from anybolt.connectors.write_http.poster import Poster
from anybolt.connectors.write_http.spec import Options
from anybolt.state.errors import DiskFullError, StateError
from anybolt_client import Batch, Bolt

_TIMER_SLACK_SECS = 0.001  # a timer may go off a little early


class Sender:
    """Other threads call only `hand_over` and `stop`, once it has `started`.

    Keys start with `name`. The held tuples' time-out is extended every `patience` seconds.
    """

    def __init__(
        self,
        bolt: Bolt,
        options: Options,
        dispatch: Dispatch,
        journal: Journal | None,
        name: str,
        patience: float,
    ) -> None:
        self._bolt, self._options, self._journal = bolt, options, journal
        self._dispatch, self._planner = dispatch, dispatch.planner
        self._name, self._patience = name, patience
        self.started = Event()
        self._news, self._to_store = asyncio.Event(), asyncio.Event()
        self._awaits_room: Event | None = None
        self._wake_at = math.inf
        self._is_stopping = False

    def hand_over(self, parts: list[tuple[Batch, Rows]], tasks: int) -> None:
        """Backpressure has a limit, since tuples that are still unread cannot be extended.

        It holds up all the `tasks` of this process, so they share that limit.
        """
        self._loop.call_soon_threadsafe(self._add, parts, room := Event())
        room.wait(self._patience / tasks)

    def stop(self) -> None:
        self._is_stopping = True
        self._loop.call_soon_threadsafe(self._news.set)

    async def run(self) -> None:
        self._loop = asyncio.get_running_loop()
        try:
            self._poster = Poster(self._options)
        except OSError as error:
            self._bolt.abort_run(f"`ca_file` must hold certificates in PEM: {error}")
        self.started.set()
        async with asyncio.TaskGroup() as self._group:
            self._group.create_task(self._tend())
            if self._journal:
                self._group.create_task(self._store(self._journal))
            while not self._is_stopping:
                self._turn(self._loop.time())
                await self._news.wait()
                self._news.clear()
            for task in asyncio.all_tasks() - {asyncio.current_task()}:
                task.cancel()
        await self._poster.close()
        if self._journal:
            await self._loop.shutdown_default_executor()  # a write may be under way
            self._dispatch.held.tidy(self._loop.time())
            with suppress(StateError):  # this only takes finished requests off the disk
                self._journal.store(self._planner.changes())
            self._journal.close()

    def _add(self, parts: list[tuple[Batch, Rows]], room: Event) -> None:
        for batch, rows in parts:
            self._dispatch.add(batch, rows)
        self._awaits_room = room
        self._news.set()

    def _turn(self, now: float) -> None:
        dispatch, planner = self._dispatch, self._planner
        for request in dispatch.take_requests(now):
            self._group.create_task(self._send(request))
        if planner.has_unstored and self._journal:
            self._to_store.set()
        elif planner.has_unstored:
            planner.stored(planner.changes())
            self._news.set()
        for tuples, kind, reason in dispatch.take_verdicts(now):
            if kind:
                self._bolt.fail(tuples, reason, kind, alone=kind == "never")
            else:
                self._bolt.ack(tuples)
        if self._awaits_room and dispatch.has_room:
            self._awaits_room.set()
            self._awaits_room = None
        if (wake_at := dispatch.wake_at(now)) < self._wake_at or self._wake_at <= now:
            self._wake_at = wake_at
            if wake_at < math.inf:
                self._loop.call_at(wake_at + _TIMER_SLACK_SECS, self._news.set)

    async def _send(self, request: Request) -> None:
        answer = await self._poster.post(request.key(self._name), request.body)
        try:
            self._dispatch.answered(request, answer, self._loop.time())
        except MisdirectedError as error:
            self._bolt.abort_run(str(error))
        self._news.set()

    async def _store(self, journal: Journal) -> None:
        """Each write takes all that was planned during the last one."""
        done = self._planner.done
        while await self._to_store.wait():
            self._to_store.clear()
            self._dispatch.held.tidy(self._loop.time())
            changes = self._planner.changes()
            if not changes.requests and changes.done == done:
                continue
            try:
                await asyncio.to_thread(journal.store, changes)
            except DiskFullError as error:
                self._dispatch.give_back(str(error), self._loop.time())
                self._news.set()
                await asyncio.sleep(self._patience)
            except StateError as error:
                crash(str(error))
            else:
                self._planner.stored(changes)
                done = changes.done
                self._news.set()

    async def _tend(self) -> None:
        while True:
            await asyncio.sleep(self._patience)
            held = self._dispatch.held
            if held:
                self._bolt.extend(held.batches())
            held.tidy(self._loop.time())
            self._to_store.set()
            self._news.set()  # refused tuples may have waited long enough for others
