"""Slow work for a job, on a thread, so that the supervisor's loop goes on."""

import socket
import threading
from collections.abc import Callable, Generator
from concurrent.futures import Future
from typing import TypeVar

from anybolt.cluster.errors import ControlError
from anybolt.state.errors import StateError
from anybolt.worker.poller import Poller

_Result = TypeVar("_Result")


def in_background(poller: Poller, work: Callable[[], _Result]) -> Generator[None, None, _Result]:
    """Use it with `yield from`. The loop wakes when the work is done."""
    outcome: Future[_Result] = Future()
    bell, ringer = socket.socketpair()

    def do() -> None:
        with ringer:
            try:
                outcome.set_result(work())
            except StateError as error:
                outcome.set_exception(ControlError(str(error)))
            except BaseException as error:
                outcome.set_exception(error)

    def rung() -> None:
        poller.forget(bell.fileno())
        bell.close()

    with bell:
        poller.on_readable(bell.fileno(), rung)
        threading.Thread(target=do, name="anybolt background", daemon=True).start()
        while bell.fileno() >= 0:
            yield
    return outcome.result()
