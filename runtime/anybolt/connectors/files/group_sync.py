"""Syncs to disk beside the writing, so that one sync covers all that came during the last."""

from collections.abc import Callable
from queue import Queue
from threading import Thread
from typing import Generic, TypeVar

Written = TypeVar("Written")


class GroupSync(Generic[Written]):
    def __init__(
        self, sync: Callable[[], None], settle: Callable[[Written, OSError | None], None]
    ) -> None:
        self._sync = sync
        self._settle = settle
        self._written: Queue[Written] = Queue()
        Thread(target=self._run, name="sync", daemon=True).start()

    def add(self, written: Written) -> None:
        self._written.put(written)

    def wait(self) -> None:
        self._written.join()

    def _run(self) -> None:
        while True:
            group, failure = [self._written.get(), *self._queued()], None
            try:
                self._sync()
            except OSError as error:
                # The kernel reports a failure once, and it may have hit later writes too.
                group, failure = group + self._queued(), error
            for written in group:
                self._settle(written, failure)
                self._written.task_done()

    def _queued(self) -> list[Written]:
        return [self._written.get() for _ in range(self._written.qsize())]
