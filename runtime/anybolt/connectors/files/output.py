"""Appends whole lines to a file or a pipe that other processes may be writing too."""

import os
import select
import stat
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from anybolt.connectors.files.appends import Entry
from anybolt.connectors.files.descriptors import locked, sync_directory_of
from anybolt.connectors.files.framing import LINES, Framing
from anybolt.connectors.files.recovery import settle_interrupted
from anybolt.connectors.files.sidecar import SidecarError, open_sidecar
from anybolt.connectors.system import ready

# While a write is under way, this extended attribute holds the span of the file that it fills.
# If the next writer finds it, the last was killed, and its partial write can be cut off.
_WRITING = "user.anybolt.writing"
_WAIT_SECS = 0.2


class Output:
    """`waiting` is called several times a second while a lock or a slow reader holds it up."""

    def __init__(
        self,
        path: str,
        waiting: Callable[[], None],
        sync: bool,
        descriptor: int | None = None,
        framing: Framing = LINES,
    ) -> None:
        self._framing = framing
        self.needs_sync = False
        self._sync = sync
        self._replaced: list[int] = []  # descriptors that are kept until they are synced
        self._path = path
        self._waiting = waiting
        self._inherited = descriptor is not None
        self._descriptor = descriptor
        self._mid_line = False  # part of a line went into a pipe, and must be ended
        self._synced_entries: dict[bytes, Entry] = {}

    def open(self) -> int:
        """Open the file, or open it again if it has been rotated away or deleted."""
        if self._descriptor is not None:
            if self._inherited or self.is_at_path(self._descriptor):
                return self._descriptor
            if self.needs_sync:
                self._replaced.append(self._descriptor)
            else:
                os.close(self._descriptor)
            self._descriptor = None
        directory = os.path.dirname(self._path) or "."
        with suppress(FileExistsError):
            os.makedirs(directory)
        is_new = not os.path.exists(self._path)
        # Holding a FIFO open for reading would hide that its reader has gone.
        access = os.O_RDWR if is_new or os.path.isfile(self._path) else os.O_WRONLY
        flags = access | os.O_APPEND | os.O_CREAT | os.O_NONBLOCK
        self._descriptor = os.open(self._path, flags, 0o666)
        if is_new and self._sync:
            sync_directory_of(self._path)
        return self._descriptor

    def is_at_path(self, descriptor: int) -> bool:
        try:
            return os.path.samestat(os.fstat(descriptor), os.stat(self._path))
        except FileNotFoundError:
            return False

    def begin(self) -> None:
        """Give it what it needs before any row, so that it has that even if none comes."""
        descriptor = self.open()
        with locked(descriptor, self._waiting, self._inherited):
            if self._inherited or not is_regular(descriptor):
                self._begin_stream(descriptor)
            else:
                _undo_killed_write(descriptor)
                self._framing.begin_file(descriptor)

    def write(self, lines: bytes) -> None:
        """Write all of the lines. If OSError is raised, a file holds none of them."""
        descriptor = self.open()
        with locked(descriptor, self._waiting, self._inherited):
            if self._inherited or not is_regular(descriptor):
                self._begin_stream(descriptor)
                self._write_stream(descriptor, lines)
            else:
                self.needs_sync = self._sync
                self._settle_for_exact_writers()
                _append(descriptor, lines, self._framing)

    def sync(self) -> None:
        """Put all that has been written on disk. One other thread may call this."""
        if (descriptor := self._descriptor) is not None and is_regular(descriptor):
            os.fsync(descriptor)
        while self._replaced:
            _sync_and_close(self._replaced.pop())

    def close(self) -> None:
        if self._descriptor is not None and not self._inherited:
            self._replaced.append(self._descriptor)
            self._descriptor = None
        while self._replaced:
            os.close(self._replaced.pop())

    def _begin_stream(self, descriptor: int) -> None:
        self._framing.begin_stream(descriptor, partial(self._write_stream, descriptor))

    def _write_stream(self, descriptor: int, lines: bytes) -> None:
        if is_regular(descriptor):  # standard output, which others may have written to first
            self.needs_sync = self._sync
            _append(descriptor, lines, LINES)
        else:
            self._send(descriptor, lines)

    def _settle_for_exact_writers(self) -> None:
        """There may be no sidecar, or no right to it."""
        with (
            suppress(OSError, SidecarError),
            open_sidecar(self._path, self._waiting, create=False) as sidecar,
        ):
            settle_interrupted(sidecar, self._framing)
            # Whoever changed it may have been killed before syncing it.
            if self._sync and (entries := sidecar.entries()) != self._synced_entries:
                sidecar.sync()
                self._synced_entries = entries

    def _send(self, descriptor: int, lines: bytes) -> None:
        """A pipe takes up to PIPE_BUF bytes whole or not at all, even from a killed writer."""
        if self._mid_line:
            lines = b"\n" + lines
        sent = end = 0
        while sent < len(lines):
            self._waiting()
            if ready([], [descriptor], _WAIT_SECS):
                limit = sent + select.PIPE_BUF
                if end == sent:
                    end += self._framing.whole(lines[sent:limit])
                if end == sent:  # a long row takes several writes
                    end = self._framing.row_end(lines, sent)
                with suppress(BlockingIOError):
                    sent += os.write(descriptor, lines[sent : min(end, limit)])
                    self._mid_line = lines[sent - 1 : sent] != b"\n"


def is_regular(descriptor: int) -> bool:
    return stat.S_ISREG(os.fstat(descriptor).st_mode)


def _sync_and_close(descriptor: int) -> None:
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def end_last_line(descriptor: int, framing: Framing) -> int:
    """Make the file ready for whole lines, and return its size."""
    _undo_killed_write(descriptor)
    framing.begin_file(descriptor)
    size, last = os.lseek(descriptor, 0, os.SEEK_END), b"\n"
    with suppress(OSError):  # standard output is not open for reading
        last = os.pread(descriptor, 1, size - 1) if size else last
    return size if last == b"\n" else size + os.write(descriptor, b"\n")


def _append(descriptor: int, lines: bytes, framing: Framing) -> None:
    start = end_last_line(descriptor, framing)
    _mark(descriptor, f"{start} {start + len(lines)}")
    rest = memoryview(lines)
    try:
        while rest:
            rest = rest[framing.append(descriptor, rest) :]
    except OSError:
        # Take back the partial write, unless a program that takes no lock has appended since.
        if os.fstat(descriptor).st_size == start + len(lines) - len(rest) > start:
            os.ftruncate(descriptor, start)
        raise
    finally:
        _mark(descriptor, None)


def _mark(descriptor: int, span: str | None) -> None:
    if sys.platform == "linux":
        with suppress(OSError):  # without the attribute, a half line is ended and left in place
            if span:
                os.setxattr(descriptor, _WRITING, span.encode())
            else:
                os.removexattr(descriptor, _WRITING)


def _undo_killed_write(descriptor: int) -> None:
    if sys.platform == "linux":
        with suppress(OSError, ValueError):
            start, stop = map(int, os.getxattr(descriptor, _WRITING).split())
            status = os.fstat(descriptor)
            # A kill stops a write only at the end of a page.
            if start < status.st_size < stop and status.st_size % 4096 == 0:
                os.ftruncate(descriptor, start)
            _mark(descriptor, None)
