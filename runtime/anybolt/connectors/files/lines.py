"""Cuts bytes into blocks of whole lines, and says where each line starts. No I/O."""

from dataclasses import dataclass, replace
from functools import cached_property
from io import BytesIO
from itertools import accumulate, pairwise
from typing import NamedTuple
from zlib import crc32

from anybolt.connectors.files.charset import Charset
from anybolt.connectors.files.syntax import Syntax

WINDOW = 1024  # how many of a file's first bytes, and of those before a position, identify it
READ_SIZE = 256 << 10


class Position(NamedTuple):
    """The start of a line."""

    offset: int = 0
    line: int | None = 1  # unknown when reading began at the end of the file
    fingerprint: int = 0


def fingerprint(head: bytes, before: bytes, offset: int) -> int:
    return crc32(before[-WINDOW:], crc32(head[:offset]))


@dataclass
class Block:
    """Rows, each a line or a record of several. The last line of a source may have no line feed."""

    data: bytes
    lines: int
    start: Position
    head: bytes  # the source's first bytes
    before: bytes  # the bytes just before `data`
    charset: Charset
    problem: str | None = None  # if so it is one dead letter, and `data` is only what that shows
    first_lines: list[int] | None = None  # of each row, if rows are records

    @property
    def count(self) -> int:
        return len(self.first_lines) if self.first_lines else self.lines

    @cached_property
    def offsets(self) -> list[int]:
        """Of each row."""
        lengths = map(len, BytesIO(self.charset.marks(self.data)).readlines()[: self.lines - 1])
        offsets = list(accumulate(lengths, initial=self.start.offset))
        return [offsets[line] for line in self.first_lines] if self.first_lines else offsets

    def position(self, row: int) -> Position:
        if row == 0:
            return self.start
        offset = self.offsets[row]
        mark = fingerprint(self.head, self.bytes_before(row), offset)
        return Position(offset, self._line_number(row), mark)

    def bytes_before(self, row: int) -> bytes:
        cut = self.offsets[row] - self.start.offset
        return (self.before + self.data[max(0, cut - WINDOW) : cut])[-WINDOW:]

    def offset_of(self, row: int) -> int:
        """The row after the last begins at the block's end."""
        return self.offsets[row] if row < self.count else self.start.offset + len(self.data)

    def bytes_of(self, first: int, stop: int) -> bytes:
        start = self.start.offset
        return self.data[self.offsets[first] - start : self.offset_of(stop) - start]

    def part(self, first: int, stop: int, first_lines: list[int] | None = None) -> "Block":
        """Of a block whose rows are lines."""
        return replace(
            self,
            data=self.bytes_of(first, stop),
            lines=stop - first,
            start=self.position(first),
            before=self.bytes_before(first),
            first_lines=first_lines,
        )

    def rows_in(self, text: str) -> list[str]:
        """`text` is the whole block's."""
        lines = text.split("\n")
        del lines[self.lines :]
        if not self.first_lines:
            return lines
        return ["\n".join(lines[a:b]) for a, b in pairwise([*self.first_lines, self.lines])]

    def describe(self, row: int) -> str:
        line = self._line_number(row)
        return f"line {line}" if line else f"the line at byte {self.offsets[row]}"

    def _line_number(self, row: int) -> int | None:
        line = self.start.line
        return line and line + (self.first_lines[row] if self.first_lines else row)


def _line_feeds(data: bytes) -> int:
    """`count` goes byte by byte, while `replace` leaps from one to the next."""
    return len(data) - len(data.replace(b"\n", b""))


def too_long(limit: int) -> str:
    return (
        f"longer than the limit of {limit} bytes, which follows topology.max.frame.bytes;"
        " only its beginning is kept here"
    )


class LineCutter:
    """Holds at most one unfinished line, and of that at most `max_line` bytes."""

    def __init__(
        self, syntax: Syntax, start: Position | None = None, head: bytes = b"", before: bytes = b""
    ) -> None:
        self.line_start = start or Position()  # of the unfinished line
        self.offset = self.line_start.offset  # of the next byte to be fed
        self.head = head
        self.tail = before  # the last bytes fed
        self.unfinished = bytearray()
        self.charset = syntax.charset(head)
        self.syntax = syntax
        self._before = before
        self._too_long = False
        # The last line was read before its line feed was written, so skip that when it comes.
        self._line_feed_owed = bool(before) and not before.endswith(self.charset.line_feed)

    @property
    def position(self) -> Position:
        """Of the first byte that is in no block yet."""
        return self.line_start

    @property
    def lacks_header(self) -> bool:
        """It cannot go on without what the source began with."""
        return False

    @property
    def is_mid_row(self) -> bool:
        """What was fed last cannot be the end of a row, however long the source pauses."""
        return bool(self.unfinished)

    def has_open_value(self) -> bool:
        """Whether the last row is plainly half written, even if nobody is writing."""
        return False

    def begun_row(self) -> bytes:
        return bytes(self.unfinished)

    def rest_of_row(self, data: bytes) -> int:
        """How many of the next generation's first bytes end the begun row, if any do."""
        return data.find(b"\n") + 1

    def feed(self, data: bytes) -> list[Block]:
        if self.offset < WINDOW:
            self.syntax.check(head := (self.head + data[:WINDOW])[:WINDOW])
            self.head, self.charset = head, self.syntax.charset(head)
        if self._line_feed_owed:
            self._line_feed_owed = False
            if data.startswith(self.charset.line_ends):
                data = self._pass_over(data, self.marks(data).index(b"\n") + 1)
        if self.line_start.line == 1 and not self.unfinished and data.startswith(b"\0" * 8):
            # The hole left by a writer that kept its offset when its file was truncated.
            hole = len(data) - len(data.lstrip(b"\0"))
            data = self._pass_over(data, hole - hole % self.charset.width)
        blocks, step = [], self.syntax.max_line
        # Within one step no line can be too long, so only the first of each needs measuring.
        for piece in (data[at : at + step] for at in range(0, len(data), step)):
            marks, done = self.marks(piece), 0
            first = marks.find(b"\n")
            if len(self.unfinished) + (len(piece) if first < 0 else first) > step:
                self._too_long = True
            if self._too_long and first >= 0:
                blocks.append(self._cut(piece[: (done := first + 1)], 1))
            if whole := marks.rfind(b"\n", done) + 1:
                lines = _line_feeds(marks[done:])
                blocks.append(self._cut(memoryview(piece)[done:whole], lines))
            self._take(piece[whole or done :])
        return blocks

    def marks(self, data: bytes) -> bytes:
        """Where lines end in the next bytes to be fed."""
        return self.charset.marks(data, self.offset, self.tail)

    def lengthens_last_line(self, data: bytes) -> bool:
        """Whether `data` continues a line that was already read as the file's last."""
        after_a_line = self.line_start.line != 1  # not just after leading NULs
        return self._line_feed_owed and after_a_line and not data.startswith(self.charset.line_ends)

    def wait(self, now: float) -> list[Block]:
        """The source has nothing more for now. Give up what has been held back for too long."""
        return []

    def flush(self) -> list[Block]:
        """The source has paused: give up the whole lines that are held back."""
        return []

    def finish(self) -> list[Block]:
        """The source has ended: what is unfinished is its last line."""
        return [self._cut(b"", 1)] if self.unfinished else []

    def dead_letter(self, problem: str, shown: bytes = b"") -> Block:
        """It is about what stands at `position`."""
        return Block(shown, 1, self.position, self.head, b"", self.charset, problem)

    def _advance(self, data: bytes | memoryview) -> None:
        self.offset += len(data)
        self.tail = (self.tail + data[-WINDOW:])[-WINDOW:]

    def _take(self, data: bytes) -> None:
        self._advance(data)
        self.unfinished += data
        if self._too_long:
            del self.unfinished[WINDOW:]

    def _start_line(self, lines_passed: int) -> None:
        line = self.line_start.line
        mark = fingerprint(self.head, self.tail, self.offset)
        self.line_start = Position(self.offset, line and line + lines_passed, mark)
        self.unfinished, self._before, self._too_long = bytearray(), self.tail, False

    def _pass_over(self, data: bytes, size: int) -> bytes:
        self._advance(data[:size])
        self._start_line(0)
        return data[size:]

    def _cut(self, ending: bytes | memoryview, lines: int) -> Block:
        self._advance(ending)
        data = b"".join((self.unfinished, ending))[: WINDOW if self._too_long else None]
        start, before = self.line_start, self._before
        problem = too_long(self.syntax.max_line) if self._too_long else None
        self._start_line(lines)
        return Block(data, lines, start, self.head, before, self.charset, problem)
