"""Ending what a client left behind outside its process group."""

import ctypes
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_PR_SET_CHILD_SUBREAPER = 36


@contextmanager
def ending_orphans() -> Iterator[None]:
    """On Linux, adopt orphaned descendants, and kill the children that this block leaves."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    # After a shell's `exec`, a process may begin with children that it did not start.
    inherited = _children()
    try:
        yield
    finally:
        while orphans := _children() - inherited:
            for pid in orphans:
                with suppress(ProcessLookupError, ChildProcessError):
                    os.kill(pid, signal.SIGKILL)
                    os.waitpid(pid, 0)


def _children() -> set[int]:
    pids: set[int] = set()
    for listing in Path("/proc/self/task").glob("*/children"):
        with suppress(OSError):  # its thread has just ended
            pids.update(map(int, listing.read_text().split()))
    return pids
