"""The compressed files that a version which read none had passed over.

Most are generations whose lines that version had read before they were compressed.
"""

from collections.abc import Iterator
from contextlib import suppress

from anybolt.connectors.files.content import ChangedError
from anybolt.connectors.files.cursor import Cursor
from anybolt.connectors.files.entries import Use
from anybolt.connectors.files.logs import Logs


class PassedOver:
    """Make it before the first scan, and ask it after."""

    def __init__(self, logs: Logs) -> None:
        self._logs = logs
        self._current = {log: log.current for log in logs if log.is_upgraded}
        unread = [it for log in self._current for it in log.cursors if it.use is Use.UNSHARED]
        self._names = {cursor.name for cursor in unread}
        self._times = {cursor.modified for cursor in unread}
        # Without `follow`, such a file ended the run instead, and is waiting to be read. That run
        # left other files unfinished, or had none.
        others = [it for log in self._current for it in log.cursors if it.use is Use.READ]
        self._has_ended_well = bool(others) and not any(it.owes_lines for it in others)

    def cursors(self, follow: bool) -> Iterator[Cursor]:
        for log, current in self._current.items():
            # A state directory may be copied with its files, which changes inodes and times.
            has_same_names = not current or not current.rotated
            for cursor in log.cursors:
                is_known = cursor.modified in self._times or (
                    has_same_names and cursor.content.path in self._names
                )
                was_followed = follow or current or self._has_ended_well
                if is_known and was_followed and self._is_unread_archive(cursor):
                    yield cursor

    def _is_unread_archive(self, cursor: Cursor) -> bool:
        with suppress(OSError, ChangedError):
            is_unread = not (cursor.is_inert or cursor.cutter.offset)
            return is_unread and self._logs.has_file(cursor) and bool(cursor.content.compression)
        return False
