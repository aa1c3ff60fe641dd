"""The regular files that one task reads: finding them, resuming them, and following them.

A file is known by its inode and a fingerprint of what was read, never by its name alone. When in
doubt it is read again from the start, since a repeated line is allowed and a lost one is not.
"""

import os
from collections import deque
from collections.abc import Callable, Iterator, MutableMapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import count
from typing import Any

from anybolt.connectors.files.cursor import Cursor, Found, Identity, RewrittenError
from anybolt.connectors.files.lines import (
    WINDOW,
    Block,
    CompressedError,
    Position,
    first_line_checksum,
    is_compressed,
    is_text,
)
from anybolt.connectors.files.parsing import printable
from anybolt.connectors.files.rotation import Neighbours, originals, regular_files
from anybolt.connectors.files.spec import STDIO, ReadOptions

LINGER_SECS = 60  # a writer may go on with a file after it is rotated away or deleted
COPY_WAIT_SECS = 5  # from the copy to the truncation, in copy-and-truncate
_CLOCK_GRAIN_SECS = 2  # two changes this close together may leave the same size and time
_MOST_OPEN = 64  # files that are read in turns, and not followed
_BEGUN = "begun"  # in state once the task has run, so that `start: end` applies only once


@dataclass(frozen=True)
class Share:
    """Which of the files one task reads."""

    index: int = 0
    tasks: int = 1

    def owns(self, key: bytes) -> bool:
        # Unlike a hash, a sum gives part-0, part-1, part-2 ... to the tasks in turn.
        return sum(key) % self.tasks == self.index


class FileSet:
    def __init__(
        self,
        options: ReadOptions,
        share: Share,
        max_line: int,
        state: MutableMapping[Any, Any],
        warn: Callable[[str], None],
        first_unemitted: Callable[[Cursor], Position | None],
    ) -> None:
        self._options = options
        self._follow = options.follow
        self._share = share
        self._max_line = max_line
        self._state = state
        self._warn = warn
        self._first_unemitted = first_unemitted
        self._cursors: dict[Identity, Cursor] = {}
        self._keys = count(max((key for key in state if key != _BEGUN), default=0) + 1)
        self._matched: dict[Identity, tuple[str, Found]] = {}
        self._neighbours = Neighbours()
        self._finished: deque[Identity] = deque(maxlen=1000)
        self._suspected_copies: dict[Identity, float] = {}
        self._half_read: dict[Cursor, None] = {}  # the open ones
        self._warned: set[str] = set()

    @property
    def cursors(self) -> list[Cursor]:
        """In the order to read them: a rotated file before the one that took its name."""
        return sorted(self._cursors.values(), key=lambda cursor: not cursor.rotated)

    def start(self, now: float) -> list[tuple[Cursor, Block]]:
        """Resume. Return a `lost` block for each file that has vanished with lines unemitted."""
        self._match()
        lost = self._resume(now)
        from_end = self._options.start == "end" and _BEGUN not in self._state
        for cursor in self._add_new(now if _BEGUN in self._state else None):
            if from_end and self._is_mine(cursor):
                cursor.seek_end()
                self.save(cursor)
        self._state[_BEGUN] = True
        return lost

    def rescan(self, now: float) -> None:
        self._match()
        truncated = []
        for cursor in self.cursors:
            cursor.look(now)
            if now - cursor.last_change < _CLOCK_GRAIN_SECS and not cursor.keeps_its_place():
                truncated.append(cursor)
        for cursor in truncated:  # after all the checks, so that the listing has every copy
            self._after_truncation(cursor, now)
        for cursor in self.cursors:
            self._note_name(cursor, now)
        self._add_new(now)
        # A writer may have ended one file since the look above, and gone on in its successor.
        for cursor in self._cursors.values():
            if cursor.rotated or cursor.name != cursor.origin:
                cursor.look(now)

    def note_new_lines(self) -> bool:
        """Before followed files are read. Return whether any has lines that are due."""
        changed = [cursor for cursor in self._cursors.values() if cursor.changed]
        for cursor in changed:
            self._note_due(cursor)
        return any(cursor.due > cursor.cutter.offset for cursor in changed)

    def read(self, cursor: Cursor, now: float) -> Iterator[list[Block]]:
        if not self._follow:
            try:
                for blocks in cursor.blocks():
                    self._limit_open_files(cursor)
                    yield blocks
            except CompressedError as error:
                if log := self._log_rotated_into(cursor.name):
                    advice = f"name the log itself (`{log}`), since its rotated copies are found"
                    raise CompressedError(error.kind, advice) from error
                raise
            yield cursor.cutter.finish()
            cursor.close()
            self._half_read.pop(cursor, None)
            cursor.changed, cursor.due = False, 0
            self.save(cursor)
        elif cursor.changed:
            try:
                if cursor.cutter.offset or self._is_mine(cursor):
                    yield from cursor.blocks()
            except RewrittenError:
                return  # the next scan handles the truncation
            except CompressedError:
                self._warn_once(f"{cursor.name} is compressed, so it is not followed")
            cursor.changed, cursor.due = False, 0
            self.save(cursor)
        elif cursor.rotated and now - cursor.last_change > LINGER_SECS:
            yield cursor.cutter.finish()
            self._finished.append(cursor.identity)
            del self._cursors[cursor.identity]
            self._retire(cursor)

    def save(self, cursor: Cursor) -> None:
        unemitted = self._first_unemitted(cursor)
        if cursor.retired and unemitted is None:
            self._state.pop(cursor.key, None)
            return
        names = map(os.fsencode, (cursor.pattern, cursor.name))
        position = unemitted or cursor.cutter.position
        entry = [*names, cursor.identity[1], cursor.rotated, *position, cursor.modified]
        # Set while lines are unemitted or unread. At offset 0, only this identifies the file.
        entry.append(cursor.first_line if unemitted or position.offset < cursor.due else None)
        if cursor.origin != cursor.name:
            entry.append(os.fsencode(cursor.origin))
        if self._state.get(cursor.key) != entry:
            self._state[cursor.key] = entry

    def close(self) -> None:
        for cursor in self.cursors:
            cursor.close()

    def _limit_open_files(self, cursor: Cursor) -> None:
        self._half_read[cursor] = None
        if len(self._half_read) > _MOST_OPEN:
            del self._half_read[oldest := next(iter(self._half_read))]
            oldest.close()

    def _log_rotated_into(self, path: str) -> str | None:
        logs = originals(path).keys() & {file.path for _, file in self._matched.values()}
        return printable(min(logs)) if logs else None

    def _match(self) -> None:
        self._matched, self._neighbours = {}, Neighbours()
        for pattern in self._options.patterns:
            for file in regular_files(self._options.matches(pattern) if pattern != STDIO else ()):
                self._matched.setdefault(file.identity, (pattern, file))

    def _resume(self, now: float) -> list[tuple[Cursor, Block]]:
        by_inode = {file.stat.st_ino: file for _, file in self._matched.values()}
        by_path = {file.path: file for _, file in self._matched.values()}
        moved, lost = [], []
        untraced: list[tuple[Cursor, int]] = []  # files since that time may hold its lines
        for key in sorted(key for key in self._state if key != _BEGUN):
            pattern, name, inode, rotated, *rest = self._state[key]
            cursor = Cursor(key, os.fsdecode(pattern), os.fsdecode(name), self._max_line)
            cursor.rotated, cursor.last_change, position = rotated, now, Position(*rest[:3])
            modified, first_line = rest[3:5] or (None, None)  # older entries have neither
            cursor.origin = os.fsdecode(rest[5] if rest[5:] else name)
            file = by_inode.get(inode)
            if file and file.path != cursor.name and _is_recreated(file, position, modified):
                moved.append((cursor, -1, position, first_line, modified))
            elif not file or not self._adopt(cursor, file, position, first_line):
                moved.append((cursor, inode, position, first_line, modified))
            elif modified not in (None, cursor.modified) and not (
                self._follow or rotated or position.offset or first_line
            ):
                # It was empty, so only a copy's time can show that it was truncated since.
                self._warn_if_compressed(cursor, modified + 1)
                untraced.append((cursor, modified + 1))
        # Search by content only after every match by inode, since two files may be alike.
        for cursor, inode, position, first_line, modified in moved:
            successor = by_path.get(cursor.name)
            has_content = bool(position.offset) or first_line is not None
            candidates = self._candidates_for(cursor, inode, has_content, successor)
            if any(self._adopt(cursor, file, position, first_line) for file in candidates):
                continue
            is_current = not cursor.rotated and self._is_wanted(cursor, successor)
            if is_current and modified and self._warn_if_compressed(cursor, modified):
                untraced.append((cursor, modified + 1))
            elif is_current and successor and has_content:
                self._warn_replaced(cursor)
            if first_line is not None and cursor.pattern in self._options.patterns:
                cursor.close()
                cursor.retired = True
                lost.append((cursor, Block(b"", 1, position, b"", b"", lost=True)))
            else:
                self._retire(cursor)
        for cursor in self.cursors:
            self._note_name(cursor, now)
            self._note_due(cursor)
        for cursor, since in untraced:
            # With no sign of a rename, app-2.log is more likely another log than a copy.
            self._add_missed_generations(cursor, since, now, os.path.basename(cursor.name))
        return lost

    def _is_wanted(self, cursor: Cursor, successor: Found | None) -> bool:
        """`path` may have been edited since the position was stored."""
        return bool(successor) or cursor.pattern in self._options.patterns

    def _candidates_for(
        self, cursor: Cursor, inode: int, has_content: bool, successor: Found | None
    ) -> Iterator[Found]:
        """Files that may hold what the cursor was reading, the likeliest first."""
        if not self._is_wanted(cursor, successor):
            return
        # A batch's file that is renamed to a.txt.done, with none in its place, was put aside.
        any_name = self._follow or bool(successor)
        copies = self._neighbours.rotated_names(cursor.name, numbered_only=not any_name)
        # Inodes are reused, so with no content to go by the name must fit too.
        renamed = self._neighbours.with_inode(cursor.name, inode)
        yield from (file for file in renamed if (has_content and any_name) or file in copies)
        if has_content and successor:
            if not cursor.rotated:  # a later generation may well begin as this one did
                yield successor
            yield from copies[::-1]

    def _adopt(
        self, cursor: Cursor, file: Found, position: Position, first_line: int | None = None
    ) -> bool:
        if file.identity in self._cursors:
            return False
        cursor.point_at(file)
        with suppress(FileNotFoundError, PermissionError):
            by_first_line = first_line is not None and not position.offset
            if by_first_line and first_line_checksum(cursor.read_head()) != first_line:
                return False
            if cursor.seek(position):
                self._cursors[cursor.identity] = cursor
                if not self._follow:
                    cursor.close()
                return True
        return False

    def _after_truncation(self, cursor: Cursor, now: float) -> None:
        del self._cursors[cursor.identity]
        position, head = cursor.cutter.position, cursor.cutter.head
        for file in self._neighbours.rotated_names(cursor.name)[::-1] if position.offset else []:
            if file.identity in self._cursors:
                continue
            if self._adopt(cursor, file, position):
                cursor.look(now)
                self.save(cursor)
                return
            if 0 < file.stat.st_size < position.offset and _starts_like(file, head):
                # Lines came between the copy and the truncation, so all of the copy was read.
                self._retire(cursor)
                if copy := self._add(cursor.pattern, cursor.name, file, now, cursor.origin):
                    copy.seek_end()
                    self.save(copy)
                return
        self._retire(cursor)
        self._warn_replaced(cursor)

    def _note_name(self, cursor: Cursor, now: float) -> None:
        if match := self._matched.get(cursor.identity):
            naming = match[0], match[1].path, False
        else:
            naming = cursor.pattern, cursor.name, True
            if not cursor.rotated:
                self._add_missed_generations(cursor, cursor.modified, now)
        if naming != (cursor.pattern, cursor.name, cursor.rotated):
            cursor.pattern, cursor.name, cursor.rotated = naming
            cursor.last_change = now
            self.save(cursor)

    def _note_due(self, cursor: Cursor) -> None:
        """Record that the file has unread lines, so that their loss is reported if it vanishes."""
        cursor.foreign = False
        if cursor.size > cursor.cutter.offset:
            head = cursor.read_head()
            has_line = not self._follow or b"\n" in head or len(head) == WINDOW
            if has_line and is_text(head) and (not self._follow or self._is_mine(cursor)):
                cursor.due, cursor.first_line = cursor.size, first_line_checksum(head)
            elif self._follow and not cursor.cutter.offset:
                cursor.foreign = has_line or not is_text(head)
        if not self._follow:
            cursor.close()
        self.save(cursor)

    def _add_missed_generations(
        self, cursor: Cursor, since: int, now: float, prefix: str = ""
    ) -> None:
        """Add files that took the cursor's name and were rotated away again between two scans."""
        known = self._cursors, self._matched, self._finished
        for file in self._neighbours.rotated_names(cursor.name, numbered_only=True):
            if (
                file.stat.st_mtime_ns >= since
                and os.path.basename(file.path).startswith(prefix)
                and not any(file.identity in identities for identities in known)
                and (missed := self._add(cursor.pattern, cursor.name, file, now, cursor.origin))
            ):
                missed.rotated = True
                self.save(missed)

    def _add_new(self, now: float | None) -> list[Cursor]:
        added = []
        heads = {cursor.name: cursor.cutter.head for cursor in self.cursors}
        for identity, (pattern, file) in self._matched.items():
            if identity in self._cursors:
                self._suspected_copies.pop(identity, None)
            elif not self._follow:
                if self._share.owns(os.fsencode(file.path)):
                    self._add(pattern, file.path, file, 0)
            elif now is None or not self._is_being_rotated_into(file, heads, now):
                added.append(self._add(pattern, file.path, file, now or 0))
        return [cursor for cursor in added if cursor]

    def _add(
        self, pattern: str, name: str, file: Found, now: float, origin: str | None = None
    ) -> Cursor | None:
        cursor = Cursor(next(self._keys), pattern, name, self._max_line)
        cursor.origin = origin or name
        cursor.point_at(file)
        if self._follow:
            try:
                cursor.look(now)
            except FileNotFoundError:
                return None
            except OSError as error:
                self._warn_once(f"{file.path} is not followed until it can be opened: {error}")
                return None
            if cursor.identity != file.identity:  # rotated this instant; the next scan finds it
                cursor.close()
                return None
        self._note_due(cursor)
        self._cursors[cursor.identity] = cursor
        return cursor

    def _is_being_rotated_into(self, file: Found, heads: dict[str, bytes], now: float) -> bool:
        """Whether a new file looks like the copy of one that is about to be truncated."""
        suspects = filter(None, map(heads.get, originals(file.path)))
        if not any(_starts_like(file, head) for head in suspects):
            return False
        since = self._suspected_copies.get(file.identity, now)
        if file.stat.st_mtime > since:
            since = min(now, file.stat.st_mtime)
        self._suspected_copies[file.identity] = since
        return now - since < COPY_WAIT_SECS

    def _is_mine(self, cursor: Cursor) -> bool:
        """A followed file's first line decides its task, since that survives a rename or a copy."""
        if self._share.tasks == 1:
            return True
        line, ended, _ = cursor.read_head().partition(b"\n")
        return (bool(ended) or len(line) == WINDOW) and self._share.owns(line)

    def _retire(self, cursor: Cursor) -> None:
        cursor.close()
        cursor.retired = True
        self.save(cursor)

    def _warn_replaced(self, cursor: Cursor) -> None:
        self._warn(f"{cursor.name} was truncated or replaced, so it is read from the start")

    def _warn_if_compressed(self, cursor: Cursor, since: int) -> bool:
        """Whether a generation that was written to since then is compressed."""
        names = [
            file.path
            for file in self._neighbours.rotated_names(cursor.name)
            if file.stat.st_mtime_ns >= since and is_compressed(_head_of(file))
        ]
        if names:
            self._warn(
                f"lines of {cursor.name} may have been missed: since it was last read, it was "
                f"rotated into {', '.join(names)}, and compressed files are not read"
            )
        return bool(names)

    def _warn_once(self, message: str) -> None:
        if message not in self._warned:
            self._warned.add(message)
            self._warn(message)


def _is_recreated(file: Found, position: Position, modified: int | None) -> bool:
    """A new file may reuse a deleted one's inode and content. Only a rename keeps the mtime."""
    return file.stat.st_size == position.offset and modified not in (None, file.stat.st_mtime_ns)


def _head_of(file: Found) -> bytes:
    with suppress(OSError), open(file.path, "rb", buffering=0) as opened:
        return opened.read(WINDOW)
    return b""


def _starts_like(file: Found, head: bytes) -> bool:
    start = _head_of(file)[: len(head)]
    return head.startswith(start) and bool(start or not file.stat.st_size)  # or it is unreadable
