"""Checksums of how a file begins, by which it is known under any name."""

from typing import NamedTuple
from zlib import crc32

from anybolt.connectors.files.content import Content
from anybolt.connectors.files.lines import WINDOW


class Signature(NamedTuple):
    first_line: int | None = None  # None until there is a whole one
    length: int = 0  # of the whole lines in the first window, or of all that window
    checksum: int = 0
    is_sure: bool = False  # no other generation is likely to begin the same
    # Where a CSV header fills the first window: the end and checksum of a window of rows.
    rows: tuple[int, int] | None = None

    def fits(self, head: bytes) -> bool:
        """Whether a file that begins so is this one, or a copy that is too short to tell."""
        if len(head) >= self.length and crc32(head[: self.length]) != self.checksum:
            return False
        return self.first_line in (None, _first_line(head))

    def is_in(self, head: bytes) -> bool:
        return len(head) >= self.length and self.fits(head[:WINDOW])

    def rows_are_in(self, content: Content) -> bool:
        return not self.rows or crc32(content.before(self.rows[0])) == self.rows[1]

    def with_rows(self, content: Content, end: int) -> "Signature":
        return self._replace(rows=(end, crc32(content.before(end)))) if end > WINDOW else self

    def grown(self, head: bytes, is_full: bool, is_sure: bool) -> "Signature":
        """Half a line counts only if `is_full`, since its writer may take it back."""
        has_line = b"\n" in head or len(head) == WINDOW
        length = WINDOW if is_full else head.rfind(b"\n") + 1
        first_line = _first_line(head) if has_line else None
        return Signature(first_line, length, crc32(head[:length]), is_sure, self.rows)


def _first_line(head: bytes) -> int:
    return crc32(head.partition(b"\n")[0])
