"""Ending what a client left behind outside its process group."""

import ctypes
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from threading import Event, Thread

from anybolt_bridge.guardian import Guardian

_PR_SET_CHILD_SUBREAPER = 36
_LOOK_SECS = 0.05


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


@contextmanager
def guarding_strays(guardian: Guardian) -> Iterator[None]:
    """On Linux, tell the guardian of each group that new descendants form, in case of a kill."""
    inherited, over = _children(), Event()

    def look() -> None:
        watched: set[int] = set()
        while not over.wait(_LOOK_SECS):
            groups = _groups_under(_children() - inherited)
            for group in groups - watched:
                guardian.watch(group)
            for group in watched - groups:
                guardian.release(group)
            watched = groups
        for group in watched:  # `ending_orphans` ends them sooner than the guardian would
            guardian.release(group)

    thread = Thread(target=look)
    thread.start()
    try:
        yield
    finally:
        over.set()
        thread.join()


def _groups_under(roots: set[int]) -> set[int]:
    groups, pids = set(), list(roots)
    while pids:
        pid = pids.pop()
        with suppress(ProcessLookupError):
            if os.getsid(pid) != os.getsid(0):  # a client shares our session until its setsid
                groups.add(os.getpgid(pid))
        pids += _children(pid)
    return groups


def _children(parent: int | str = "self") -> set[int]:
    threads, pids = f"/proc/{parent}/task", set[int]()
    with suppress(OSError):  # the process has just ended, or this is not Linux
        for thread in os.listdir(threads):
            with suppress(OSError):
                pids.update(map(int, Path(threads, thread, "children").read_text().split()))
    return pids
