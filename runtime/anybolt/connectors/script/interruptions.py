"""Counts the TERMs that this process outlives.

One that reaches it, as from systemd, has probably reached the script's processes too. A script may
then still exit with 0, after a part of its work. The count must show that TERM by then, which it
might not if another thread were to handle it. So all threads block it, and the one that asks for
the count takes it.
"""

import array
import fcntl
import os
import signal
import termios
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

TERMINATED = 128 + signal.SIGTERM  # as an exit status

_TERM = [signal.SIGTERM]
_pipe = cache(os.pipe)  # It gets a byte for each signal, and is never read.
_taking = threading.Lock()


def block_term() -> None:
    """Call this before any thread starts, so that all inherit it."""
    signal.pthread_sigmask(signal.SIG_BLOCK, _TERM)


def start_counting() -> None:
    """A handler of Python's would run only when the main thread gets to it."""
    _, writer = _pipe()
    os.set_blocking(writer, False)
    signal.set_wakeup_fd(writer, warn_on_full_buffer=False)


@contextmanager
def term_unblocked() -> Iterator[None]:
    """A TERM that waits is taken at once. Start scripts in here, since they inherit the mask."""
    with _taking:
        mask = signal.pthread_sigmask(signal.SIG_UNBLOCK, _TERM)
        try:
            yield
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def interruptions() -> int:
    unread = array.array("i", [0])
    with term_unblocked():
        fcntl.ioctl(_pipe()[0], termios.FIONREAD, unread)
    return unread[0]
