"""A small file that says how far the database has got, and that its writers lock.

SQLite takes a damaged or missing write-ahead log for one that was never finished, and goes back to
an earlier commit in silence. This file shows that up. It is written after each commit and never
synced, so it may be behind the database, and is never ahead.
"""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from struct import Struct
from zlib import crc32

FILE_NAME = ".last-commit"
_BODY = Struct("<16sQ")  # the directory's id and its number of commits, before their checksum


class Witness:
    def __init__(self, directory: Path) -> None:
        self._fd = os.open(directory / FILE_NAME, os.O_RDWR | os.O_CREAT, 0o600)
        self._is_locked = False

    def write(self, directory_id: str, commits: int) -> None:
        body = _BODY.pack(directory_id.encode(), commits)
        with suppress(OSError):  # The commit stands all the same.
            os.pwrite(self._fd, body + crc32(body).to_bytes(4), 0)

    @contextmanager
    def locked(self) -> Iterator[None]:
        """A waiter wakes at once, where SQLite's own lock would have it sleep and try again."""
        if self._is_locked:
            yield
            return
        fcntl.flock(self._fd, fcntl.LOCK_EX)
        self._is_locked = True
        try:
            yield
        finally:
            self._is_locked = False
            fcntl.flock(self._fd, fcntl.LOCK_UN)

    def close(self) -> None:
        os.close(self._fd)


def witnessed(directory: Path) -> tuple[str, int] | None:
    """The directory's id and its number of commits, if they are known."""
    try:
        data = (directory / FILE_NAME).read_bytes()
    except FileNotFoundError:
        return None
    body, checksum = data[: _BODY.size], data[_BODY.size :]
    if len(body) < _BODY.size or checksum != crc32(body).to_bytes(4):
        return None
    directory_id, commits = _BODY.unpack(body)
    return directory_id.decode(), commits
