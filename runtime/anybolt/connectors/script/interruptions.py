"""Counts the TERMs that this process outlives.

One that reaches it, as from systemd, has probably reached the script's processes too. A script may
then still exit with 0, after a part of its work.
"""

import array
import fcntl
import os
import signal
import termios
from functools import cache

TERMINATED = 128 + signal.SIGTERM  # as an exit status

_pipe = cache(os.pipe)  # It gets a byte for each signal, and is never read.


def start_counting() -> None:
    """A handler would run only when the main thread gets to it, which may be too late."""
    _, writer = _pipe()
    os.set_blocking(writer, False)
    signal.set_wakeup_fd(writer, warn_on_full_buffer=False)


def interruptions() -> int:
    unread = array.array("i", [0])
    fcntl.ioctl(_pipe()[0], termios.FIONREAD, unread)
    return unread[0]
