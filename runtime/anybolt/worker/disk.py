"""State and dead letters reach the disk on a thread, so the loop never waits for a sync."""

import threading
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from queue import SimpleQueue
from typing import TypeVar

from anybolt.core.records import Change, DeadLetters, Part, TaskKey
from anybolt.state.errors import DiskFullError
from anybolt.state.storage import Storage
from anybolt.worker.mailbox import Mailbox

_FIRST_PAUSE_SECS, _LONGEST_PAUSE_SECS = 0.05, 2.0

_Argument = TypeVar("_Argument")
_Result = TypeVar("_Result")


@dataclass(slots=True)
class _Load:
    tasks: list[TaskKey]
    then: Callable[[list[list[Change]]], None]


@dataclass(slots=True)
class _Save:
    part: Part
    then: Callable[[], None]


@dataclass(slots=True)
class _Write:
    changes: list[tuple[TaskKey, Change]]
    letters: list[DeadLetters]
    then: Callable[[], None]


class Disk:
    """Callbacks run on the worker's loop, in the order of the requests.

    While the disk is full, requests wait. `on_outage` is told why, and gets None when that is over.
    """

    def __init__(
        self,
        storage: Storage,
        mailbox: Mailbox,
        on_error: Callable[[str], None],
        on_outage: Callable[[str | None], None],
    ) -> None:
        self._storage = storage
        self._mailbox = mailbox
        self._on_error = on_error
        self._on_outage = on_outage
        self._jobs: SimpleQueue[_Load | _Save | _Write | None] = SimpleQueue()
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._work, name="anybolt disk", daemon=True)
        self._thread.start()

    def load(self, tasks: list[TaskKey], then: Callable[[list[list[Change]]], None]) -> None:
        self._jobs.put(_Load(tasks, then))

    def save(self, part: Part, then: Callable[[], None]) -> None:
        self._jobs.put(_Save(part, then))

    def commit(self, changes: list[tuple[TaskKey, Change]], then: Callable[[], None]) -> None:
        self._jobs.put(_Write(changes, [], then))

    def write_dead_letters(self, letters: DeadLetters, then: Callable[[], None]) -> None:
        self._jobs.put(_Write([], [letters], then))

    def close(self) -> None:
        """Finish what was asked for, unless the disk is full."""
        self._closing.set()
        self._jobs.put(None)
        self._thread.join()

    def _work(self) -> None:
        try:
            while self._do(
                [self._jobs.get(), *(self._jobs.get() for _ in range(self._jobs.qsize()))]
            ):
                pass
        except Exception as error:  # nothing more is acked, so nothing is lost
            self._mailbox.post(partial(self._on_error, str(error) or repr(error)))
        finally:
            self._storage.close()

    def _do(self, jobs: list[_Load | _Save | _Write | None]) -> bool:
        for _, alike in groupby(jobs, type):
            writes = []
            for job in alike:
                if isinstance(job, _Write):
                    writes.append(job)
                elif isinstance(job, _Save):
                    self._patiently(self._storage.save, job.part)
                    self._mailbox.post(job.then)
                    self._storage.compact_grown()
                elif job:
                    logs = self._patiently(self._storage.load, job.tasks)
                    self._mailbox.post(partial(job.then, logs))
            self._write(writes)
        return None not in jobs

    def _write(self, writes: list[_Write]) -> None:
        """All that gathered during the last sync shares the next one."""
        if changes := [change for write in writes for change in write.changes]:
            self._patiently(self._storage.commit, changes)
        if letters := [each for write in writes for each in write.letters]:
            self._patiently(self._storage.append_letters, letters)
        for write in writes:
            self._mailbox.post(write.then)
        if changes:
            self._storage.compact_grown()

    def _patiently(self, call: Callable[[_Argument], _Result], argument: _Argument) -> _Result:
        pause = 0.0
        while True:
            try:
                result = call(argument)
            except DiskFullError as error:
                if self._closing.is_set():
                    raise
                if not pause:
                    self._mailbox.post(partial(self._on_outage, str(error)))
                pause = min(2 * pause or _FIRST_PAUSE_SECS, _LONGEST_PAUSE_SECS)
                self._closing.wait(pause)
            else:
                if pause:
                    self._mailbox.post(partial(self._on_outage, None))
                return result
