"""Waits for descriptors, whatever their numbers are."""

import select
from collections.abc import Sequence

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
