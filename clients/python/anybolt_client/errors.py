"""Exceptions that choose how an input fails, and ways to end the process."""

import os
import sys
import threading
from typing import NoReturn

from anybolt_client._outages import looks_like_outage

ABORT_STATUS = 78
_CALLERS = ("anybolt_client._functions.", "concurrent.futures.")
INFERRED = "inferred"  # As a kind, it is `unavailable` by the client's own guess.


class NeverRetry(Exception):
    """The input can never succeed, so it becomes a dead letter at once."""


class Unavailable(Exception):
    """Something that the bolt depends on is down. The bolt is paused, and no retry is counted."""


class OutOfOrder(Exception):
    """An exact sink cannot write these tuples yet. They come again, and no retry is counted."""


class EmitError(NeverRetry, ValueError):
    """An emit has an undeclared stream, the wrong number of values or a value with no encoding."""


class StateError(NeverRetry, ValueError):
    """A key or a value cannot be kept in `self.state`."""


def kind_of(error: BaseException) -> str:
    if isinstance(error, NeverRetry):
        return "never"
    if isinstance(error, Unavailable):
        return "unavailable"
    return INFERRED if looks_like_outage(error) else "retry"


def kind_among(kind: str, suspects: int) -> str:
    """An error does not say which of several tuples is hopeless. The host retries them apart."""
    return "retry" if kind == "never" and suspects > 1 else kind


def reason_of(error: BaseException) -> str:
    if isinstance(error, NeverRetry | Unavailable | OutOfOrder) and str(error):
        return str(error)
    return f"{type(error).__name__}: {error}".removesuffix(": ")


def traceback_of(error: BaseException) -> str:
    import traceback  # It is slow to import, and most processes never need it.

    # A function's traceback begins at its own line.
    frames = error.__traceback__
    while frames and frames.tb_frame.f_globals.get("__name__", "").startswith(_CALLERS):
        frames = frames.tb_next
    return "".join(traceback.format_exception(type(error), error, frames)).rstrip()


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
