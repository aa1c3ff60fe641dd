"""Standard input and FIFOs: sources that can be read only once, and may keep a reader waiting."""

import fcntl
import os
import stat
import sys
import termios
from contextlib import suppress

from anybolt.connectors.files.lines import READ_SIZE, Block
from anybolt.connectors.files.options import STDIO
from anybolt.connectors.files.records import PAUSE_SECS, new_cutter
from anybolt.connectors.files.syntax import Syntax
from anybolt.connectors.system import ready

_MID_LINE_WAIT_SECS = 0.01  # for the writer of a long line to fill the pipe again


class Pipe:
    def __init__(self, name: str, syntax: Syntax, follow: bool) -> None:
        self.name = self.origin = name
        self.ended = False
        self.cutter = new_cutter(syntax)
        self._await_next_writer = follow and name != STDIO
        self._descriptor = self._open()
        self._wait = self._last_read = 0.0

    def read(self, lines_wanted: int, now: float) -> list[Block] | None:
        """The lines that one read completes, or None if there is nothing to read now.

        It reads little ahead, since all that is read must be processed before the run can stop.
        """
        begun = self.cutter.offset - self.cutter.position.offset
        if (blocks := self._read(min(max(64, 16 * lines_wanted, begun), READ_SIZE))) is not None:
            self._last_read = now
        elif self.cutter.is_mid_row:
            return self.cutter.wait(now) or None
        elif now - self._last_read > PAUSE_SECS:
            return self.cutter.flush() or None
        return blocks

    def _read(self, size: int) -> list[Block] | None:
        wait, self._wait = self._wait, 0
        # Standard input is shared with the user's shell, so it must stay in blocking mode.
        if self.ended or not ready([self._descriptor], [], wait):
            return None
        with suppress(BlockingIOError):
            if data := os.read(self._descriptor, size):
                blocks = self.cutter.feed(data)
                self._wait = 0 if blocks else _MID_LINE_WAIT_SECS
                return blocks
            spent, self.ended = self._descriptor, not self._await_next_writer
            if not self.ended:
                self._descriptor = self._open()
            os.close(spent)
            blocks = self.cutter.finish()
            if self.cutter.syntax.csv and not self.ended:  # the next writer has its own header
                top = self.cutter.position._replace(line=1)
                self.cutter = new_cutter(self.cutter.syntax, top, self.cutter.head)
            return blocks or None
        return None

    @property
    def is_file(self) -> bool:
        """Standard input may be one, and then its end is known."""
        return self.ended or stat.S_ISREG(os.fstat(self._descriptor).st_mode)

    def present_end(self) -> int:
        """The offset after all that can be read now."""
        waiting = 0
        with suppress(OSError):  # a device may not say
            if not self.ended and stat.S_ISREG((status := os.fstat(self._descriptor)).st_mode):
                waiting = status.st_size - os.lseek(self._descriptor, 0, os.SEEK_CUR)
            elif not self.ended:
                answer = fcntl.ioctl(self._descriptor, termios.FIONREAD, bytes(4))
                waiting = int.from_bytes(answer, sys.byteorder)
        return self.cutter.offset + waiting

    def finish_line(self) -> list[Block]:
        """Read what has come of the current line, and leave the next for whoever reads next."""
        blocks = []
        for _ in range(READ_SIZE):
            if not self.cutter.is_mid_row or (more := self._read(1)) is None:
                break
            blocks += more
        return blocks + self.cutter.flush()

    def close(self) -> None:
        if not self.ended:
            self.ended = True
            os.close(self._descriptor)

    def _open(self) -> int:
        if self.name == STDIO:
            return os.dup(int(os.environ["ANYBOLT_STDIN_FD"]))
        return os.open(self.name, os.O_RDONLY | os.O_NONBLOCK)
