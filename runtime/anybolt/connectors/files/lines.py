"""Cuts bytes into blocks of whole lines, and says where each line starts. No I/O."""

import re
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, count
from operator import add
from typing import NamedTuple
from zlib import crc32

WINDOW = 1024  # how many of a file's first bytes, and of those before a position, identify it
READ_SIZE = 256 << 10

_LINE_ENDS = (b"\n", b"\r\n")
_COMPRESSED = re.compile(
    rb"(?P<gzip>\x1f\x8b)|(?P<zstd>\x28\xb5\x2f\xfd)|(?P<xz>\xfd7zXZ)"
    rb"|(?P<bzip2>BZh\d1AY&SY)|(?P<zip>PK\x03\x04)"
)
_WIDE = re.compile(rb"\xff\xfe|\xfe\xff|\0\0\xfe\xff|(?:[^\0]\0){4}|(?:\0[^\0]){4}")


class UnreadableError(Exception):
    """A whole source cannot be read. The message is put after the source's name."""


class CompressedError(UnreadableError):
    def __init__(self, kind: str, advice: str = "unpack it, or pipe it in with `path: '-'`"):
        super().__init__(f"is compressed ({kind}); {advice}")
        self.kind = kind


class Position(NamedTuple):
    """The start of a line."""

    offset: int = 0
    line: int | None = 1  # unknown when reading began at the end of the file
    fingerprint: int = 0


def fingerprint(head: bytes, before: bytes, offset: int) -> int:
    return crc32(before[-WINDOW:], crc32(head[:offset]))


@dataclass
class Block:
    """Lines with their line feeds. The last line of a source may have none."""

    data: bytes
    count: int
    start: Position
    head: bytes  # the source's first bytes
    before: bytes  # the bytes just before `data`
    too_long: bool = False  # if so it is one line, and `data` is only its beginning
    lost: bool = False  # the file vanished: no data, and it stands for all lines from `start` on

    @cached_property
    def offsets(self) -> list[int]:
        lengths = map(len, self.data.split(b"\n")[: self.count - 1])
        return list(map(add, accumulate(lengths, initial=self.start.offset), count()))

    def position(self, index: int) -> Position:
        if index == 0:
            return self.start
        offset, line = self.offsets[index], self.start.line
        cut = offset - self.start.offset
        before = self.before + self.data[max(0, cut - WINDOW) : cut]
        return Position(offset, line and line + index, fingerprint(self.head, before, offset))

    def describe(self, index: int) -> str:
        line = self.start.line
        return f"line {line + index}" if line else f"the line at byte {self.offsets[index]}"


class LineCutter:
    """Holds at most one unfinished line, and of that at most `max_line` bytes."""

    def __init__(
        self, max_line: int, start: Position | None = None, head: bytes = b"", before: bytes = b""
    ) -> None:
        self.position = start or Position()  # of the unfinished line
        self.offset = self.position.offset  # of the next byte to be fed
        self.head = head
        self.tail = before  # the last bytes fed
        self.unfinished = bytearray()
        self._before = before
        self._max_line = max_line
        self._too_long = False
        # The last line was read before its line feed was written, so skip that when it comes.
        self._line_feed_owed = before[-1:] not in (b"", b"\n")

    def feed(self, data: bytes) -> list[Block]:
        if self.offset < WINDOW:
            _check_is_text(head := (self.head + data[:WINDOW])[:WINDOW])
            self.head = head
        if self._line_feed_owed:
            self._line_feed_owed = False
            if data.startswith(_LINE_ENDS):
                data = self._pass_over(data, data.index(b"\n") + 1)
        if self.position.line == 1 and not self.unfinished and data.startswith(b"\0" * 8):
            # The hole left by a writer that kept its offset when its file was truncated.
            data = self._pass_over(data, len(data) - len(data.lstrip(b"\0")))
        blocks, step = [], self._max_line
        # Within one step no line can be too long, so only the first of each needs measuring.
        for piece in (data[at : at + step] for at in range(0, len(data), step)):
            first = piece.find(b"\n")
            if len(self.unfinished) + (len(piece) if first < 0 else first) > self._max_line:
                self._too_long = True
            if self._too_long and first >= 0:
                blocks.append(self._cut(piece[: first + 1]))
                piece = piece[first + 1 :]
            if whole := piece.rfind(b"\n") + 1:
                blocks.append(self._cut(piece[:whole]))
            self._take(piece[whole:])
        return blocks

    def lengthens_last_line(self, data: bytes) -> bool:
        """Whether `data` continues a line that was already read as the file's last."""
        after_a_line = self.position.line != 1  # not just after leading NULs
        return self._line_feed_owed and after_a_line and not data.startswith(_LINE_ENDS)

    def finish(self) -> list[Block]:
        """The source has ended: what is unfinished is its last line."""
        return [self._cut(b"")] if self.unfinished else []

    def _advance(self, data: bytes) -> None:
        self.offset += len(data)
        self.tail = (self.tail + data[-WINDOW:])[-WINDOW:]

    def _take(self, data: bytes) -> None:
        self._advance(data)
        self.unfinished += data
        if self._too_long:
            del self.unfinished[WINDOW:]

    def _start_line(self, lines_passed: int) -> None:
        line = self.position.line
        mark = fingerprint(self.head, self.tail, self.offset)
        self.position = Position(self.offset, line and line + lines_passed, mark)
        self.unfinished, self._before, self._too_long = bytearray(), self.tail, False

    def _pass_over(self, data: bytes, size: int) -> bytes:
        self._advance(data[:size])
        self._start_line(0)
        return data[size:]

    def _cut(self, ending: bytes) -> Block:
        self._take(ending)
        data, start, before = bytes(self.unfinished), self.position, self._before
        too_long, lines = self._too_long, ending.count(b"\n") or 1
        self._start_line(lines)
        return Block(data, lines, start, self.head, before, too_long)


def first_line_checksum(head: bytes) -> int:
    return crc32(head.partition(b"\n")[0])


def is_compressed(head: bytes) -> bool:
    return bool(_COMPRESSED.match(head))


def is_text(head: bytes) -> bool:
    return not (is_compressed(head) or _WIDE.match(head))


def _check_is_text(head: bytes) -> None:
    if compressed := _COMPRESSED.match(head):
        raise CompressedError(str(compressed.lastgroup))
    if _WIDE.match(head):
        raise UnreadableError(
            "is UTF-16 or UTF-32 text; save it as UTF-8, or convert it with iconv"
        )
