"""Blocking calls to topologies, made so that one which never answers holds up nothing else."""

import asyncio
import threading
from collections.abc import Callable, Hashable
from concurrent.futures import Future
from functools import partial
from typing import Any, TypeVar

from anybolt.cluster.errors import ControlError

_Answer = TypeVar("_Answer")


class NoAnswerError(ControlError):
    """The answer did not come in time. It may still come."""


def in_thread(call: Callable[[], _Answer]) -> asyncio.Future[_Answer]:
    """Not in a pool: stuck calls would fill it, and the process would wait for them to exit."""
    future: Future[_Answer] = Future()

    def run() -> None:
        try:
            future.set_result(call())
        except Exception as error:
            future.set_exception(error)

    future.set_running_or_notify_cancel()
    threading.Thread(target=run, daemon=True).start()
    return asyncio.wrap_future(future)


class Questions:
    """A question that is still open is joined and not asked again, so threads cannot pile up."""

    def __init__(self) -> None:
        self._open: dict[Hashable, asyncio.Future[Any]] = {}

    async def ask(self, key: Hashable, call: Callable[[], _Answer], seconds: float) -> _Answer:
        if key not in self._open:
            self._open[key] = in_thread(call)
            self._open[key].add_done_callback(partial(self._close, key))
        future: asyncio.Future[_Answer] = self._open[key]
        await asyncio.wait([future], timeout=seconds)
        if not future.done():
            raise NoAnswerError("the topology does not answer")
        return future.result()

    def _close(self, key: Hashable, future: asyncio.Future[Any]) -> None:
        del self._open[key]
        future.exception()  # or asyncio logs an error that nobody waited for
