"""Where the rows that a writer has encoded end, and what a file must have before the first."""

import os
from collections.abc import Callable


class Framing:
    """Each row is a line, and a file needs nothing else."""

    def whole(self, rows: bytes) -> int:
        """The size of the whole rows among these bytes, which begin with a row."""
        return rows.rfind(b"\n") + 1

    def row_end(self, rows: bytes, start: int) -> int:
        """Of the row that begins at `start`."""
        return rows.find(b"\n", start) + 1 or len(rows)

    def count(self, rows: bytes) -> int:
        return rows.count(b"\n")

    def begin_file(self, descriptor: int) -> None:
        """Called under the lock before each append."""

    def begin_stream(self, descriptor: int, send: Callable[[bytes], None]) -> None:
        """The same for a pipe, a device or standard output."""

    def append(self, descriptor: int, rest: memoryview) -> int:
        """Write some of these rows to a file, and say how many bytes."""
        return os.write(descriptor, rest)


LINES = Framing()
