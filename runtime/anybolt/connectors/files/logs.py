"""The logs that one task knows, the file that each of their cursors has, and all that in state."""

import os
from collections.abc import Callable, Container, Iterator, MutableMapping
from dataclasses import dataclass, field
from itertools import count
from typing import Any

from anybolt.connectors.files import entries
from anybolt.connectors.files.content import ChangedError, OpenFiles
from anybolt.connectors.files.cursor import Cursor
from anybolt.connectors.files.entries import Entry, Use
from anybolt.connectors.files.lines import Position
from anybolt.connectors.files.rotation import (
    IN_TRANSIT,
    Found,
    Identity,
    Kinship,
    is_suffixed,
    kinship,
    originals,
    uncompressed_name,
)
from anybolt.connectors.files.signature import Signature
from anybolt.connectors.files.syntax import Syntax


@dataclass(eq=False)
class Log:
    """A path and its rotated generations. A file that is never rotated is a log of one."""

    name: str
    cursors: list[Cursor] = field(default_factory=list)
    is_matched: bool = False  # by the option `path`, which thereby asks for its generations too
    is_upgraded: bool = False  # an earlier version stored it, which kept no old generations
    # From a change until its files are told apart again, it is unsettled and none is read.
    is_settled: bool = True
    last_seen: int | None = None  # a generation from before this time was not missed
    has_rotated: bool = False  # the file that had its name is gone from there, or there was none
    # How that file began, if it is gone or had so little that a rotation need not show in it.
    beginning: Signature | None = None
    looks_below: bool = False  # for generations in the directories one level down
    keeps_its_inode: bool = False  # so any rotation was by copying and truncating

    @property
    def current(self) -> Cursor | None:
        return next((cursor for cursor in self.cursors if not cursor.rotated), None)

    def wants(self, cursor: Cursor, patterns: Container[str]) -> bool:
        """The positions of other paths are only kept, for when `path` names them again."""
        return self.is_matched or cursor.pattern in patterns

    def note_match(self, is_matched: bool) -> None:
        self.is_matched = is_matched

    def note_rotation(self, signature: Signature, keeps_its_inode: bool) -> None:
        """The file that had its name, and began so, is gone from there."""
        self.has_rotated = self.looks_below = True
        self.beginning, self.keeps_its_inode = self.beginning or signature, keeps_its_inode

    def note_doubt(self, signature: Signature, looks_below: bool) -> None:
        self.looks_below |= looks_below
        self.beginning, self.keeps_its_inode = self.beginning or signature, True

    def note_lost_blank(self, modified: int) -> None:
        """An empty file may have been written to, and only the time can tell which it is now."""
        if self.last_seen:
            self.has_rotated, self.last_seen = True, min(self.last_seen, modified)


class Logs:
    def __init__(
        self,
        state: MutableMapping[Any, Any],
        syntax: Syntax,
        open_files: OpenFiles,
        first_unemitted: Callable[[Cursor], Position | None],
    ) -> None:
        self.open_files = open_files
        self.unsettled: dict[Log, None] = {}
        self._state = state
        self._syntax = syntax
        self._first_unemitted = first_unemitted
        self._here = os.getcwd()
        self._logs: dict[str, Log] = {}  # by absolute path, however `path` spells it
        self._by_file_name: dict[str, list[Log]] = {}
        self._log_of: dict[Cursor, Log] = {}
        self._holders: dict[Identity, Cursor] = {}
        self._held: dict[Cursor, Identity] = {}
        self._saved: dict[Cursor, Entry] = {}
        stored = {key: state[key] for key in sorted(key for key in state if isinstance(key, int))}
        self._keys = count(max(stored, default=0) + 1)
        for key, value in stored.items():
            self._load(key, entries.decode(value), entries.is_earlier(value))

    def __iter__(self) -> Iterator[Log]:
        return iter(list(self._logs.values()))

    def log_of(self, cursor: Cursor) -> Log:
        return self._log_of[cursor]

    def get(self, path: str) -> Log | None:
        return self._logs.get(self._absolute(path))

    def is_same(self, path: str, other: str) -> bool:
        return path == other or self._absolute(path) == self._absolute(other)

    def log_for(self, path: str) -> Log:
        """The log that a file is a generation of, or else its own."""
        directory, name = os.path.split(path)
        for original, kin in originals(name).items():
            is_in_transit = name == original + IN_TRANSIT or original == uncompressed_name(name)
            if kin is Kinship.GENERATION or is_in_transit:
                beside = os.path.join(directory, original)
                if self.get(beside) or os.path.isfile(beside):
                    log = self.log_for(beside)
                    return log if kinship(path, log.name) else self._log(uncompressed_name(path))
                is_sure = kin is Kinship.GENERATION and is_suffixed(name, original)
                if is_sure and len(logs := self._named(original)) == 1:
                    return logs[0]  # its generations are moved to another directory
        return self._log(uncompressed_name(path))

    def namesakes(self, file: Found) -> list[Log]:
        """The logs that its name may be a rotated name of."""
        directory, name = os.path.split(file.path)
        return list(filter(None, (self.get(os.path.join(directory, it)) for it in originals(name))))

    def unsettle(self, log: Log) -> None:
        if log.is_settled:
            log.is_settled, self.unsettled[log] = False, None
            current, times = log.current, [it.modified for it in log.cursors if not it.is_inert]
            log.last_seen = current.modified if current else min(times, default=None)
            log.has_rotated, log.beginning = not current, None
            log.looks_below = log.keeps_its_inode = False

    def settle(self, log: Log) -> None:
        log.is_settled, log.is_upgraded = True, False
        del self.unsettled[log]
        for cursor in list(log.cursors):
            path = cursor.content.path
            is_kin = not cursor.rotated or kinship(path, log.name)
            if not is_kin and self.is_same(path, cursor.name) and not self.is_same(path, log.name):
                self._transfer(cursor, log)  # `path` matches its new name too
            self.save(cursor)
        self._drop_if_empty(log)

    def last_holder(self, file: Found) -> Cursor | None:
        return self._holders.get(file.identity)

    def holder(self, file: Found) -> Cursor | None:
        """The cursor that has this file. Raises ChangedError if its inode may be used again."""
        cursor = self.last_holder(file)
        if not cursor or cursor.content.is_open or not self._log_of[cursor].is_settled:
            return cursor
        if cursor.differs_from(file) and not self.is_same(cursor.content.path, file.path):
            self.unsettle(self._log_of[cursor])
            raise ChangedError
        return cursor

    def has_file(self, cursor: Cursor) -> bool:
        return cursor in self._held

    def claim(self, cursor: Cursor) -> None:
        """It takes its content's file from any cursor that had it."""
        self.release(cursor)
        if other := self._holders.get(identity := cursor.content.identity):
            self.retire(other)
        self._holders[identity], self._held[cursor] = cursor, identity

    def release(self, cursor: Cursor) -> None:
        if identity := self._held.pop(cursor, None):
            del self._holders[identity]

    def new_cursor(
        self, log: Log, file: Found, pattern: str, name: str, now: float, use: Use = Use.UNSHARED
    ) -> Cursor:
        """It counts only once it is added."""
        entry = Entry(os.fsencode(pattern), os.fsencode(name), 0, -1, use=use)
        cursor = Cursor(0, entry, self._syntax, self.open_files)
        cursor.content.rename(file.path, file.identity)
        cursor.look(file, now)
        cursor.note_place(not self.is_same(file.path, log.name), now)
        return cursor

    def add(self, log: Log, cursor: Cursor) -> None:
        log.cursors.append(cursor)
        self._log_of[cursor] = log
        self.claim(cursor)

    def number(self, cursor: Cursor) -> None:
        """Files are read in the order of their numbers."""
        cursor.number(next(self._keys))

    def retire(self, cursor: Cursor) -> None:
        """Forget it. None of its lines may be waiting to be emitted."""
        self.release(cursor)
        cursor.retire()
        self._state.pop(cursor.key, None)
        self._saved.pop(cursor, None)
        (log := self._log_of.pop(cursor)).cursors.remove(cursor)
        if log.is_settled:
            self._drop_if_empty(log)

    def save(self, cursor: Cursor) -> None:
        position = self._first_unemitted(cursor) or cursor.cutter.position
        entry = cursor.entry(self._log_of[cursor].name, position)
        if self._saved.get(cursor) != entry:
            self._saved[cursor], self._state[cursor.key] = entry, entries.encode(entry)

    def _load(self, key: int, entry: Entry, is_earlier: bool) -> None:
        name = os.fsdecode(entry.log or entry.name)
        log = self.log_for(name) if is_earlier else self._log(name)
        if is_earlier:
            log.is_upgraded = True
            entry.rotated |= not self.is_same(name, log.name)
        cursor = Cursor(key, entry, self._syntax, self.open_files)
        if not is_earlier:
            self._saved[cursor] = entry
        log.cursors.append(cursor)
        self._log_of[cursor] = log

    def _transfer(self, cursor: Cursor, log: Log) -> None:
        log.cursors.remove(cursor)
        self._log_of[cursor] = new = self.log_for(cursor.name)
        new.cursors.append(cursor)
        self.unsettle(new)
        cursor.note_place(not self.is_same(cursor.name, new.name), cursor.last_change)

    def _log(self, name: str) -> Log:
        if not (log := self._logs.get(key := self._absolute(name))):
            log = self._logs[key] = Log(name)
            self._by_file_name.setdefault(os.path.basename(key), []).append(log)
        return log

    def _named(self, file_name: str) -> list[Log]:
        return self._by_file_name.get(file_name, [])

    def _drop_if_empty(self, log: Log) -> None:
        if not log.cursors and self._logs.get(key := self._absolute(log.name)) is log:
            del self._logs[key]
            (logs := self._named(os.path.basename(key))).remove(log)
            if not logs:
                del self._by_file_name[os.path.basename(key)]

    def _absolute(self, path: str) -> str:
        return os.path.normpath(os.path.join(self._here, path))
