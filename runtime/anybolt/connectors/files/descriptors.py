"""Locking, writing and syncing, as an output and its sidecar both need them."""

import errno
import fcntl
import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress


@contextmanager
def locked(descriptor: int, waiting: Callable[[], None], inherited: bool = False) -> Iterator[None]:
    # Processes that inherit one descriptor would share a flock, but not a lockf.
    lock = fcntl.lockf if inherited else fcntl.flock
    pause = 0.0002
    while True:
        try:
            lock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError as error:
            if error.errno in (errno.EAGAIN, errno.EACCES):
                waiting()
                time.sleep(pause := min(pause * 2, 0.02))
                continue
        break  # where there are no locks, O_APPEND and PIPE_BUF keep lines whole
    try:
        yield
    finally:
        with suppress(OSError):
            lock(descriptor, fcntl.LOCK_UN)


@contextmanager
def opened(path: str, flags: int, mode: int = 0o666) -> Iterator[int]:
    descriptor = os.open(path, flags, mode)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def sync_directory_of(path: str) -> None:
    # Not every file system can sync a directory.
    with suppress(OSError), opened(os.path.dirname(path) or ".", os.O_RDONLY) as directory:
        os.fsync(directory)
