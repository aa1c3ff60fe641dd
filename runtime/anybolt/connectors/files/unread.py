"""How many bytes one task has yet to read.

A scan moves cursors, so it can only run once all that was read is emitted. In an outage that is
never. This looks at the same files and changes nothing. It is exact for files that grow or are
renamed, and close for those that are copied or compressed meanwhile.
"""

import time
from collections.abc import Iterable, Sequence
from contextlib import suppress

from anybolt.connectors.files.content import ChangedError, read_start
from anybolt.connectors.files.cursor import Cursor
from anybolt.connectors.files.entries import Use
from anybolt.connectors.files.lines import WINDOW
from anybolt.connectors.files.logs import Logs
from anybolt.connectors.files.matching import Patterns
from anybolt.connectors.files.rotation import Found, Identity, Kinship, Neighbours, regular_files
from anybolt.connectors.files.sharing import Share, first_lines
from anybolt.connectors.files.syntax import Syntax, compression_of

# Multiples of the time that looking has taken. A scan is soon followed by the next, if lines flow.
_PAUSE_AFTER_SCAN, _PAUSE_AFTER_LOOK = 12, 100


def _unread_in(cursor: Cursor, size: int) -> int:
    if cursor.use is not Use.READ or cursor.problem or cursor.is_gone or cursor.is_retired:
        return 0
    # The end of a packed file is unpacked before the last lines come out of it.
    return max(size - cursor.stored_offset, int(cursor.is_packed))


class Gauge:
    def __init__(self, patterns: Patterns, logs: Logs, share: Share, syntax: Syntax) -> None:
        self._patterns = patterns
        self._logs = logs
        self._share = share
        self._syntax = syntax
        self._unscanned = 0  # bytes that have come since the last scan
        self._look_at = 0.0

    def note_scan(self, cpu_secs: float) -> None:
        self._unscanned = 0
        self._look_at = max(self._look_at, time.monotonic() + _PAUSE_AFTER_SCAN * cpu_secs)

    def unread_bytes(self, cursors: Sequence[Cursor], may_grow: bool) -> int:
        scanned = sum(_unread_in(it, it.size) for it in cursors if it.changed)
        if may_grow and time.monotonic() >= self._look_at:
            began = time.thread_time()
            self._unscanned = max(self._look(cursors) - scanned, 0)
            self._look_at = time.monotonic() + _PAUSE_AFTER_LOOK * (time.thread_time() - began)
        return scanned + self._unscanned

    def _look(self, cursors: Iterable[Cursor]) -> int:
        matched = {identity: it.file for identity, it in self._patterns.match().items()}
        new = {identity: it for identity, it in matched.items() if not self._is_known(it)}
        unread, neighbours = 0, Neighbours()
        for cursor in cursors:
            if cursor.is_retired or cursor.is_gone:
                continue
            file = _find(cursor, matched)
            is_kept = file is not None and _has_only_grown(cursor, file)
            missed = []
            if not (cursor.rotated or (is_kept and _has_its_name(cursor, matched))):
                missed = self._missed_generations(cursor, neighbours)
            new |= {it.identity: it for it in missed}
            if file and (not is_kept or (cursor.use is Use.UNSHARED and cursor.differs_from(file))):
                new[file.identity] = file
            size = file.stat.st_size if file and is_kept else cursor.size
            is_deleted = file is None or not file.stat.st_nlink
            if (is_deleted or not is_kept) and (copy := _copy_among(missed, cursor)):
                del new[copy.identity]
                size = size if _is_compressed(copy) else max(size, copy.stat.st_size)
            if cursor.changed or size != cursor.size:
                unread += _unread_in(cursor, size)
        return unread + sum(it.stat.st_size for it in new.values() if self._will_own(it))

    def _is_known(self, file: Found) -> bool:
        """The inode of a file that is not open may have been used again."""
        if not (cursor := self._logs.last_holder(file)):
            return False
        is_alike = not cursor.differs_from(file) or self._logs.is_same(
            cursor.content.path, file.path
        )
        return is_alike or cursor.content.is_open

    def _missed_generations(self, cursor: Cursor, neighbours: Neighbours) -> list[Found]:
        return [
            file
            for file, kin in neighbours.rotated_names(self._logs.log_of(cursor).name, below=True)
            if kin is Kinship.GENERATION
            and file.modified >= cursor.modified
            and not self._is_known(file)
        ]

    def _will_own(self, file: Found) -> bool:
        if self._share.tasks == 1 or not file.stat.st_size:
            return True
        return self._share.owns(first_lines(read_start(file.path, WINDOW), self._syntax))


def _find(cursor: Cursor, matched: dict[Identity, Found]) -> Found | None:
    content = cursor.content
    if content.identity in matched or not content.is_open:
        return matched.get(content.identity)
    with suppress(OSError):
        return content.look()
    return None


def _has_its_name(cursor: Cursor, matched: dict[Identity, Found]) -> bool:
    identity, path = cursor.content.identity, cursor.content.path
    if (file := matched.get(identity)) and file.path == path:
        return True
    return any(it.identity == identity for it in regular_files([path]))


def _has_only_grown(cursor: Cursor, file: Found) -> bool:
    if not cursor.differs_from(file):
        return True
    with suppress(OSError, ChangedError):
        head = cursor.content.head() if cursor.content.is_open else read_start(file.path, WINDOW)
        return file.stat.st_size >= cursor.size and cursor.signature.is_in(head)
    return False


def _copy_among(files: list[Found], cursor: Cursor) -> Found | None:
    """The oldest, if it begins as the cursor's file did."""
    is_copy = files and not cursor.is_blank
    return (
        files[0] if is_copy and cursor.signature.is_in(read_start(files[0].path, WINDOW)) else None
    )


def _is_compressed(file: Found) -> bool:
    with suppress(OSError), open(file.path, "rb") as stored:
        return bool(compression_of(stored.read(16)))
    return False
