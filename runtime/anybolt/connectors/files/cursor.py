"""One regular file, and how far it has been read."""

import os
from collections.abc import Iterator
from typing import NamedTuple

from anybolt.connectors.files.lines import (
    READ_SIZE,
    WINDOW,
    Block,
    LineCutter,
    Position,
    UnreadableError,
    fingerprint,
)

Identity = tuple[int, int]


class RewrittenError(UnreadableError):
    pass


class Found(NamedTuple):
    """A file as it was when a directory was listed."""

    path: str
    stat: os.stat_result

    @property
    def identity(self) -> Identity:
        return self.stat.st_dev, self.stat.st_ino


class Cursor:
    def __init__(self, key: int, pattern: str, name: str, max_line: int) -> None:
        self.key = key  # of its entry in state
        self.pattern = pattern
        self.name = name  # the path under which it last matched the pattern
        self.origin = name  # the path under which it first did
        self.foreign = False  # it is another task's, or compressed
        self.rotated = False  # whether it has stopped matching
        self.retired = False  # no longer read; its entry goes once all its lines are emitted
        self.identity: Identity = (0, 0)
        self.size = 0  # when last looked at
        self.modified = 0
        self.due = 0  # lines before this offset are known to exist, and must be emitted
        self.first_line: int | None = None  # a checksum of it, taken when `due` was set
        self.changed = True  # since it was last read to its end
        self.last_change = 0.0
        self.cutter = LineCutter(max_line)
        self.read_size = READ_SIZE  # if it is set lower, it doubles with each read
        self._max_line = max_line
        self._path = name
        self._descriptor: int | None = None

    def point_at(self, file: Found) -> None:
        """Read from this file next. It is opened when first needed."""
        self.close()
        self._path, self.identity, self.changed = file.path, file.identity, True
        self.size, self.modified = file.stat.st_size, file.stat.st_mtime_ns

    def close(self) -> None:
        if self._descriptor is not None:
            os.close(self._descriptor)
            self._descriptor = None

    def open(self) -> int:
        if self._descriptor is None:
            self._descriptor = os.open(self._path, os.O_RDONLY)
            file = Found(self._path, os.fstat(self._descriptor))
            if file.identity != self.identity:  # the path names another file by now
                self.identity, self.size = file.identity, file.stat.st_size
        return self._descriptor

    def look(self, now: float) -> None:
        stat = os.fstat(self.open())
        if (stat.st_size, stat.st_mtime_ns) != (self.size, self.modified):
            self.size, self.modified, self.changed = stat.st_size, stat.st_mtime_ns, True
        if self.changed:
            self.last_change = now

    def read_head(self) -> bytes:
        return os.pread(self.open(), WINDOW, 0)

    def keeps_its_place(self) -> bool:
        """Whether the file still holds what was read, but for half a line that was taken back."""
        if self._windows(self.cutter.offset) == (self.cutter.head, self.cutter.tail):
            return True
        self.changed = True
        return bool(self.cutter.position.offset) and self.seek(self.cutter.position)

    def seek(self, position: Position) -> bool:
        """Go to a position, if what comes before it in this file is what was read."""
        head, before = self._windows(position.offset)
        if fingerprint(head, before, position.offset) != position.fingerprint:
            return False
        self.cutter = LineCutter(self._max_line, position, head, before)
        return True

    def seek_end(self) -> None:
        """Go to the start of the line that is being written, or will be next."""
        if offset := self._line_start(self.size):
            self._go_to(offset, None)

    def blocks(self) -> Iterator[list[Block]]:
        """Read the lines that had begun when the file was last looked at."""
        # Files such as those in /proc have content but no size.
        sizeless = not os.fstat(self.open()).st_size and not self.size
        while True:
            left = READ_SIZE if sizeless else self.size - self.cutter.offset
            if left <= 0 and not self.cutter.unfinished:
                return
            data = self._read()
            if not data:
                return
            if self.cutter.lengthens_last_line(data):  # read that line again, whole
                offset, line, _ = self.cutter.position
                self._go_to(self._line_start(offset), line and line - 1)
                continue
            end = data.find(b"\n", max(0, left - 1)) + 1
            blocks = self.cutter.feed(data[:end] if end else data)
            del data  # thousands of files may be half read at once
            yield blocks

    def _line_start(self, offset: int) -> int:
        while offset:
            start = max(0, offset - READ_SIZE)
            if whole := os.pread(self.open(), offset - start, start).rfind(b"\n") + 1:
                return start + whole
            offset = start
        return 0

    def _go_to(self, offset: int, line: int | None) -> None:
        head, before = self._windows(offset)
        position = Position(offset, line, fingerprint(head, before, offset))
        self.cutter = LineCutter(self._max_line, position, head, before)

    def _read(self) -> bytes:
        # One call reads the new bytes and those before them, so no truncation can slip between.
        tail = self.cutter.tail
        data = os.pread(self.open(), len(tail) + self.read_size, self.cutter.offset - len(tail))
        self.read_size = min(2 * self.read_size, READ_SIZE)
        if not data.startswith(tail):
            raise RewrittenError("was truncated or rewritten while it was being read")
        return data[len(tail) :]

    def _windows(self, offset: int) -> tuple[bytes, bytes]:
        size = min(offset, WINDOW)
        return os.pread(self.open(), size, 0), os.pread(self.open(), size, offset - size)
