"""State and dead letters reach the disk on a thread, so the loop never waits for a sync."""

import threading
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from queue import SimpleQueue

from anybolt.core.effects import WriteDeadLetters
from anybolt.core.records import Change, TaskKey
from anybolt.state import dead_letters
from anybolt.state.storage import Storage
from anybolt.worker.mailbox import Mailbox


@dataclass(slots=True)
class _Load:
    tasks: list[TaskKey]
    then: Callable[[list[list[Change]]], None]


_Write = tuple[tuple[TaskKey, Change] | WriteDeadLetters, Callable[[], None]]


class Disk:
    """Callbacks run on the worker's loop, in the order of the requests."""

    def __init__(self, storage: Storage, mailbox: Mailbox, on_error: Callable[[str], None]) -> None:
        self._storage = storage
        self._mailbox = mailbox
        self._on_error = on_error
        self._jobs: SimpleQueue[_Load | _Write | None] = SimpleQueue()
        self._thread = threading.Thread(target=self._work, name="anybolt disk", daemon=True)
        self._thread.start()

    def load(self, tasks: list[TaskKey], then: Callable[[list[list[Change]]], None]) -> None:
        self._jobs.put(_Load(tasks, then))

    def commit(self, task: TaskKey, change: Change, then: Callable[[], None]) -> None:
        self._jobs.put(((task, change), then))

    def write_dead_letters(self, letters: WriteDeadLetters, then: Callable[[], None]) -> None:
        self._jobs.put((letters, then))

    def close(self) -> None:
        """Finish what was asked for."""
        self._jobs.put(None)
        self._thread.join()

    def _work(self) -> None:
        try:
            while self._do(
                [self._jobs.get(), *(self._jobs.get() for _ in range(self._jobs.qsize()))]
            ):
                pass
        except Exception as error:  # nothing more is acked, so nothing is lost
            reason = f"cannot write state or dead letters: {error}"
            self._mailbox.post(partial(self._on_error, reason))
        finally:
            self._storage.close()

    def _do(self, jobs: list[_Load | _Write | None]) -> bool:
        """All that gathered during the last sync shares the next one."""
        writes = [job for job in jobs if isinstance(job, tuple)]
        if changes := [what for what, _ in writes if not isinstance(what, WriteDeadLetters)]:
            self._storage.commit(changes)
        if letters := [what for what, _ in writes if isinstance(what, WriteDeadLetters)]:
            self._storage.append_letters(dead_letters.as_lines(letters))
        for _, then in writes:
            self._mailbox.post(then)
        for job in jobs:
            if isinstance(job, _Load):
                self._mailbox.post(partial(job.then, list(map(self._storage.load, job.tasks))))
        if changes:
            self._storage.compact_grown()
        return None not in jobs
