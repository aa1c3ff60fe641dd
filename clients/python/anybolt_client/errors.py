"""Exceptions that choose how an input fails, and ways to end the process."""

import os
import sys
import threading
from typing import NoReturn

ABORT_STATUS = 78


class NeverRetry(Exception):
    """The input can never succeed, so it becomes a dead letter at once."""


class Unavailable(Exception):
    """Something that the bolt depends on is down. The source pauses, and no retry is counted."""


class OutOfOrder(Exception):
    """An exact sink cannot write these tuples yet. They come again, and no retry is counted."""


class EmitError(NeverRetry, ValueError):
    """An emit has an undeclared stream, the wrong number of values or a value with no encoding."""


class StateError(NeverRetry, ValueError):
    """A key or a value cannot be kept in `self.state`."""


def kind_of(error: BaseException) -> str:
    if isinstance(error, NeverRetry):
        return "never"
    return "unavailable" if isinstance(error, Unavailable) else "retry"


def reason_of(error: BaseException) -> str:
    if isinstance(error, NeverRetry | Unavailable | OutOfOrder) and str(error):
        return str(error)
    return f"{type(error).__name__}: {error}".removesuffix(": ")


def traceback_of(error: BaseException) -> str:
    import traceback  # It is slow to import, and most processes never need it.

    return "".join(traceback.format_exception(error)).rstrip()


def exit_now(status: int) -> NoReturn:
    """End the process from any thread."""
    try:
        sys.stdout.flush()
        sys.stderr.flush()
    finally:
        os._exit(status)


def abort_run(reason: str) -> NoReturn:
    print(reason, file=sys.stderr, flush=True)
    if threading.current_thread() is threading.main_thread():
        sys.exit(ABORT_STATUS)
    exit_now(ABORT_STATUS)
