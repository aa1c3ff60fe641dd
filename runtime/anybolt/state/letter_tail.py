"""Keeping up with the dead-letter file, which is appended to, replaced, edited and deleted."""

import os
from collections.abc import Callable
from pathlib import Path

from anybolt.state.errors import from_os_error

_CHUNK_BYTES = 1 << 18
_CHECKED_BYTES = 4096


class Tail:
    """It takes no lock, so it never waits for a writer."""

    def __init__(self, start_over: Callable[[], None], take: Callable[[list[bytes]], None]) -> None:
        self._start_over, self._take = start_over, take
        self._stamp: tuple[int, int, int] | None = None  # inode, size and time of change
        self._offset, self._last = 0, b""  # how far it has read, and the bytes before there
        self.unended = b""  # a last line with no end, which `take` has not been given

    def catch_up(self, path: Path) -> None:
        """Pass on the new lines. If the file has done more than grow, start over with all."""
        try:
            with open(path, "rb", buffering=0) as file:
                self._read(file.fileno())
        except (FileNotFoundError, NotADirectoryError):
            self._forget()
        except OSError as error:
            raise from_os_error(f"read {path}", error) from error

    def _read(self, fd: int) -> None:
        stat = os.fstat(fd)
        if (stamp := (stat.st_ino, stat.st_size, stat.st_mtime_ns)) == self._stamp:
            return
        has_grown = self._stamp and self._stamp[0] == stat.st_ino and self._offset < stat.st_size
        checked = len(self._last)
        if not has_grown or os.pread(fd, checked, self._offset - checked) != self._last:
            self._forget()
        while chunk := os.pread(fd, min(_CHUNK_BYTES, stat.st_size - self._offset), self._offset):
            *lines, self.unended = (self.unended + chunk).split(b"\n")
            self._offset += len(chunk)
            self._last = (self._last + chunk[-_CHECKED_BYTES:])[-_CHECKED_BYTES:]
            self._take(list(filter(bytes.strip, lines)))
        self._stamp = stamp

    def _forget(self) -> None:
        self._stamp, self._offset, self._last, self.unended = None, 0, b"", b""
        self._start_over()


class LetterCount:
    def __init__(self) -> None:
        self._count = 0
        self._tail = Tail(self._start_over, self._take)

    def read(self, path: Path) -> int:
        self._tail.catch_up(path)
        return self._count + bool(self._tail.unended.strip())

    def _start_over(self) -> None:
        self._count = 0

    def _take(self, lines: list[bytes]) -> None:
        self._count += len(lines)
