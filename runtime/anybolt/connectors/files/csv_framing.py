"""Gives each CSV output its header once, and knows that a row may span lines."""

import fcntl
import json
import os
from codecs import BOM_UTF8
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from zlib import crc32

from anybolt.connectors.files.csv_encoding import encode_csv
from anybolt.connectors.files.csv_header import find_header
from anybolt.connectors.files.csv_layout import Layout, keys_of, listed
from anybolt.connectors.files.csv_rows import lines_of
from anybolt.connectors.files.framing import Framing
from anybolt.connectors.files.lines import READ_SIZE
from anybolt.connectors.files.options import WriteOptions, separator_of
from anybolt.connectors.files.syntax import UnreadableError


class OtherColumnsError(Exception):
    """The message is for the user."""


class CsvFraming(Framing):
    """`notes` is a folder that the run's writers share. A stream cannot show what it has had."""

    def __init__(self, options: WriteOptions, fields: Sequence[str], notes: str | None) -> None:
        self._options, self._fields, self._notes = options, fields, notes
        self._separator = separator_of(options.separator)
        names = [[name] for name in fields]
        self._header = encode_csv(names, self._separator, options.escape_formulas)
        self._accepted = self._header  # what the file was last seen to begin with
        self._stream: tuple[int, int] | None = None  # the last that was begun

    def whole(self, rows: bytes) -> int:
        """The writer doubles each quote inside a value, so outside one their number is even."""
        end = rows.rfind(b"\n") + 1
        quotes = rows.count(b'"', 0, end)
        while quotes % 2:
            start = rows.rfind(b"\n", 0, rows.rfind(b'"', 0, end)) + 1
            end, quotes = start, quotes - rows.count(b'"', start, end)
        return end

    def row_end(self, rows: bytes, start: int) -> int:
        quotes = 0
        while (end := super().row_end(rows, start)) > start:
            if not (quotes := quotes + rows.count(b'"', start, end)) % 2:
                break
            start = end
        return end

    def count(self, rows: bytes) -> int:
        return b"".join(rows.split(b'"')[::2]).count(b"\n")

    def begin_file(self, descriptor: int) -> None:
        """Raises OtherColumnsError."""
        if os.pread(descriptor, len(self._accepted), 0) == self._accepted:
            return
        head = os.pread(descriptor, READ_SIZE + len(self._header), 0)
        if self._header.startswith(begun := head.removeprefix(BOM_UTF8)):
            # It is empty, or its writer was killed in the header.
            rest = self._header[len(begun) :]
            while rest:
                rest = rest[os.write(descriptor, rest) :]
            if self._options.sync:  # or a power cut could leave rows with no header
                os.fsync(descriptor)
        else:
            self._accepted = head[: self._check_columns(head)]

    def begin_stream(self, descriptor: int, send: Callable[[bytes], None]) -> None:
        status = os.fstat(descriptor)
        if self._stream != (stream := (status.st_dev, status.st_ino)):
            name = f"header-{status.st_ino}-{crc32(self._header)}"
            note = Path(self._notes, name) if self._notes else None
            if not (note and note.exists()) and not self._is_continued(descriptor):
                send(self._header)
            if note:
                note.touch()
            self._stream = stream

    def append(self, descriptor: int, rest: memoryview) -> int:
        size = os.write(descriptor, rest)
        # A rotation truncated the file after the look at its header, and took no lock.
        if os.lseek(descriptor, 0, os.SEEK_CUR) == size:
            os.ftruncate(descriptor, 0)
            self.begin_file(descriptor)
            return os.write(descriptor, rest)
        return size

    def _is_continued(self, descriptor: int) -> bool:
        """Whether it is a file that has this header from an earlier run, as with `>>`."""
        path = f"/dev/fd/{descriptor}"
        if fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_APPEND and os.path.isfile(path):
            with suppress(OSError), open(path, "rb") as file:
                return os.pread(file.fileno(), len(self._header), 0) == self._header
        return False

    def _check_columns(self, head: bytes) -> int:
        """Return the size of a header that another program wrote, if it means the same."""
        lines = lines_of(head.decode("utf-8-sig", "replace"))
        ours = find_header(lines_of(self._header.decode()), Layout(separator=self._separator), True)
        theirs = None
        with suppress(UnreadableError):
            theirs = find_header(lines, Layout(), True)
            if len(self._fields) == 1 or self._separator in lines[0]:
                theirs = find_header(lines, Layout(separator=self._separator), True)
        if not (theirs and ours):
            advice = "it has no CSV header. Choose another `path`"
        elif theirs.keys != ours.keys or len(theirs.names) != len(ours.names):
            is_reordered = sorted(theirs.keys) == sorted(keys_of(self._fields))
            mend = "List them in its order in `fields`" if is_reordered else "Move it away"
            advice = (
                f"it has the columns {listed(theirs.names)}, not {listed(self._fields)}."
                f" {mend}, or choose another `path`"
            )
        elif theirs.separator != self._separator:
            separator = json.dumps(theirs.separator)
            advice = f"it has another separator. Set `separator: {separator}`"
        else:
            return len(b"\n".join(head.split(b"\n", theirs.lines)[: theirs.lines])) + 1
        raise OtherColumnsError(f"cannot append to {self._options.path}: {advice}")
