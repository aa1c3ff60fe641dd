"""What an exact writer notes before it appends, and what that tells it after a crash. No I/O."""

from typing import NamedTuple
from zlib import crc32

HEAD_SIZE = 32


class Append(NamedTuple):
    """An append that may be in the file whole, in part or not at all."""

    last: int  # the number of its last row
    inode: int
    time: int  # in Unix nanoseconds, just before it; a copy that holds it is newer
    start: int
    size: int
    before: int  # a checksum of the bytes just before `start`
    checksum: int
    head: bytes  # its first bytes
    boot: int = 0  # the system's boot in which the write returned, if it did
    cut_short: bool = False  # if so, `size` and `checksum` are of the lines that got there
    counted: int = 0  # how many of those bytes are rows that the sink's number covers

    def began_in(self, before: bytes, found: bytes) -> bool:
        """Whether a file with these bytes around `start` has any of this append."""
        # After a power cut, a file may have its new size with NULs in place of the data.
        head = found[: len(self.head)].rstrip(b"\0")
        return bool(found) and crc32(before) == self.before and self.head.startswith(head)

    def is_whole_in(self, found: bytes) -> bool:
        return len(found) == self.size and crc32(found) == self.checksum

    def cut_to(self, lines: bytes, inode: int) -> "Append":
        return self._replace(inode=inode, size=len(lines), checksum=crc32(lines), cut_short=True)


class Entry(NamedTuple):
    """One sink's rows are in the file up to `number`, and beyond as far as `append` got."""

    number: int = 0
    append: Append | None = None


def shared_lines(one: bytes, other: bytes) -> int:
    """The size of the whole lines with which both begin."""
    low, high = 0, min(len(one), len(other))
    while low < high:
        middle = (low + high + 1) // 2
        low, high = (middle, high) if one[low:middle] == other[low:middle] else (low, middle - 1)
    return one.rfind(b"\n", 0, low) + 1
