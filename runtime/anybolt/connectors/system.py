"""What the built-ins need from the operating system."""

import os
import select
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from threading import Thread
from typing import NoReturn

_SELECT_LIMIT = 1024  # FD_SETSIZE


def ready(readers: Sequence[int], writers: Sequence[int], timeout: float | None) -> list[int]:
    """Those that a read or a write would not block on. No descriptor may be in both lists."""
    # select comes first: it can wait for under a millisecond, and macOS cannot poll a terminal.
    if max((*readers, *writers), default=0) < _SELECT_LIMIT:
        readable, writable, _ = select.select(readers, writers, [], timeout)
        return readable + writable
    poll = select.poll()
    for descriptor in readers:
        poll.register(descriptor, select.POLLIN)
    for descriptor in writers:
        poll.register(descriptor, select.POLLOUT)
    return [descriptor for descriptor, _ in poll.poll(timeout and timeout * 1000)]


def allow_open_files(count: int = sys.maxsize) -> None:
    import resource  # few built-ins need it

    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = count if hard == resource.RLIM_INFINITY else min(count, hard)
    if 0 <= soft < wanted:
        with suppress(ValueError, OSError):  # macOS has a ceiling of its own
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


def crash(reason: str) -> NoReturn:
    """End the process from any thread, so that the worker restarts it."""
    try:
        print(reason, file=sys.stderr, flush=True)
    finally:
        os._exit(1)


def in_background(work: Callable[[], None]) -> Thread:
    """If `work` raises, the process crashes."""

    def run() -> None:
        try:
            work()
        except Exception:
            import traceback  # slow to import, and seldom needed

            crash(traceback.format_exc().rstrip())

    thread = Thread(target=run, daemon=True)
    thread.start()
    return thread
