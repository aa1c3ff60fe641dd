"""Which task reads a file. Each decides alone, so they must all go by the same facts."""

import os
from dataclasses import dataclass

from anybolt.connectors.files.csv_seeking import is_only_header
from anybolt.connectors.files.cursor import Cursor
from anybolt.connectors.files.lines import WINDOW
from anybolt.connectors.files.syntax import Syntax


@dataclass(frozen=True)
class Share:
    """Which of the files one task reads."""

    index: int = 0
    tasks: int = 1

    def owns(self, key: bytes) -> bool:
        # Unlike a hash, a sum gives part-0, part-1, part-2 ... to the tasks in turn.
        return sum(key) % self.tasks == self.index

    def owns_name(self, path: str) -> bool:
        return self.owns(os.fsencode(path))

    def owns_followed(self, cursor: Cursor) -> bool | None:
        """Tasks see it at different times and under different names, so its first lines decide."""
        if self.tasks == 1:
            return True
        content = cursor.content
        head, syntax = content.head(), cursor.cutter.syntax
        line = first_lines(head, syntax)
        if len(line) < len(head) or len(head) == WINDOW:
            has_grown = b"\n" in line and cursor.signature.length < len(line) < len(head)
            is_noted = not (cursor.is_blank or has_grown) and cursor.signature.fits(head)
            return self.owns(line) if is_noted else None
        if syntax.csv and not content.compression and is_only_header(syntax, head):
            return None  # even a rotated file may yet get the row that other tasks will go by
        is_over = cursor.size and (cursor.rotated or content.compression) and not content.damage
        return self.owns(line) if is_over and not content.is_being_written() else None


def first_lines(head: bytes, syntax: Syntax) -> bytes:
    """Those by which a followed file is shared out."""
    count = 1 + (syntax.csv.header_line or 1) if syntax.csv else 1  # all may have one header
    return b"\n".join(head.split(b"\n", count)[:count])
