"""A client's standard input and output, as non-blocking pipes."""

import contextlib
import fcntl
import os
import sys
import termios
from collections import deque

_READ_BYTES = 1 << 18
_PIPE_BYTES = 1 << 18


def read_available(fd: int, most: int = _READ_BYTES) -> bytes | None:
    """Return what has come, b"" if nothing has, or None at the end."""
    try:
        return os.read(fd, most) or None
    except BlockingIOError:
        return b""


class StdioChannel:
    def __init__(self) -> None:
        self.child_stdin, self.write_fd = os.pipe()
        self.read_fd, self.child_stdout = os.pipe()
        self._open = {self.child_stdin, self.write_fd, self.read_fd, self.child_stdout}
        self._unsent: deque[memoryview] = deque()
        self.backlog = self._written = self._offered = 0
        for fd in (self.read_fd, self.write_fd):
            os.set_blocking(fd, False)
            # A whole batch then fits in one write. Only Linux allows it, and only up to a quota.
            with contextlib.suppress(AttributeError, OSError):
                fcntl.fcntl(fd, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)

    def close_child_ends(self) -> None:
        self._close(self.child_stdin, self.child_stdout)

    def read(self) -> bytes | None:
        return read_available(self.read_fd)

    def write(self, data: bytes) -> bool:
        unsent = self._unsent
        if data:
            unsent.append(memoryview(data))
            self.backlog += len(data)
            self._offered += len(data)
        try:
            while unsent:
                self.backlog -= (written := os.write(self.write_fd, unsent[0]))
                self._written += written
                if written < len(unsent[0]):
                    unsent[0] = unsent[0][written:]
                    break
                unsent.popleft()
        except BlockingIOError:
            pass
        except BrokenPipeError:  # the exit is noticed, and reported, on the reading side
            unsent.clear()
            self.backlog = 0
        return not unsent

    def was_read_from(self) -> bool:
        """Whether the client has taken any of its input, even if it has exited since."""
        return self._taken() > 0

    def was_all_read(self) -> bool:
        return self._taken() == self._offered

    def _taken(self) -> int:
        if self.write_fd not in self._open:
            return 0
        in_pipe = fcntl.ioctl(self.write_fd, termios.FIONREAD, bytes(4))
        return self._written - int.from_bytes(in_pipe, sys.byteorder)

    def end_output(self) -> None:
        self._close(self.write_fd)

    def close(self) -> None:
        self._close(*self._open)

    def _close(self, *fds: int) -> None:
        for fd in self._open.intersection(fds):
            self._open.remove(fd)
            os.close(fd)
