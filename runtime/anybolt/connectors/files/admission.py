"""Gives a cursor to each file of a log that has none, and decides whether its lines are new."""

import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from math import inf

from anybolt.connectors.files.content import ChangedError, Content
from anybolt.connectors.files.cursor import Cursor
from anybolt.connectors.files.entries import Use
from anybolt.connectors.files.lines import WINDOW
from anybolt.connectors.files.logs import Log, Logs
from anybolt.connectors.files.options import sidecar_of
from anybolt.connectors.files.rotation import (
    IN_TRANSIT,
    PACKED_SUFFIXES,
    Found,
    Kinship,
    is_compressed_name,
    is_suffixed,
    regular_files,
    shape,
    source_name,
    uncompressed_name,
)
from anybolt.connectors.files.signature import Signature
from anybolt.connectors.files.survey import Survey

_SAMPLE = 1 << 20  # so much of a packed file is compared with what it may be a copy of
_TRUNCATION_LAG = 2 * 10**9  # a file is seen to be empty a moment before its time changes
_UNREAD = Use.OLD, Use.SKIPPED


class Admission:
    def __init__(
        self,
        logs: Logs,
        survey: Survey,
        now: float,
        first_used: Mapping[str, int],
        warn: Callable[[str], None],
    ) -> None:
        """`first_used` has when each pattern was, if that was before this scan."""
        self._logs = logs
        self._survey = survey
        self._now = now
        self._first_used = first_used
        self._warn = warn

    def admit(self, log: Log, newcomers: list[Found]) -> list[Cursor]:
        """Return the new cursors, oldest first. On ChangedError none has been added."""
        known = [it for it in log.cursors if self._logs.has_file(it)]
        for cursor in known:
            self._note(cursor)
        new: list[Cursor] = []
        try:
            for file in self._unclaimed(log, newcomers):
                new.append(self._new_cursor(log, file))
                self._note(new[-1])
            if new and (len(new) > 1 or known or new[0].rotated):
                self._judge(log, known, new)
        except ChangedError:
            for cursor in new:
                cursor.content.close()
            raise
        for cursor in new:
            self._logs.add(log, cursor)
        return new

    def _unclaimed(self, log: Log, newcomers: list[Found]) -> list[Found]:
        view = self._survey.view(log)
        matched = {file.identity for file in newcomers}
        # app-2.log is a generation only if the log has been seen to go to such a name.
        shapes = {shape(it.content.path) for it in log.cursors if it.rotated}
        is_asked_for = bool(view.rotated) and self._is_asked_for(log)
        files = [
            file
            for file, kin in view.rotated
            if file.identity in matched
            or (is_asked_for and kin is Kinship.GENERATION)
            or (is_asked_for and kin is Kinship.NUMBERED and shape(file.path) in shapes)
        ]
        current = view.current
        if current and not self._logs.holder(current) and self._survey.is_matched(current):
            files.append(current)
        # One that the view lacks has moved, or is in a directory that may not be listed.
        seen = {file.identity for file in files}
        for file in (it for it in newcomers if it.identity not in seen):
            if file.identity not in (it.identity for it in regular_files([file.path])):
                raise ChangedError
            files.append(file)
        return [file for file in files if not self._logs.holder(file)]

    def _is_asked_for(self, log: Log) -> bool:
        """If `path` only ever matched rotated names, it has not asked for other generations."""
        current = self._survey.view(log).current
        if current and current.identity in self._survey.matches:
            return True
        return any(not it.rotated or self._logs.is_same(it.origin, log.name) for it in log.cursors)

    def _new_cursor(self, log: Log, file: Found) -> Cursor:
        if match := self._survey.matches.get(file.identity):
            pattern, name = match.pattern, match.file.path
        else:
            pattern, name = self._pattern_and_name(log)
        return self._logs.new_cursor(log, file, pattern, name, self._now)

    def _pattern_and_name(self, log: Log) -> tuple[str, str]:
        current = self._survey.view(log).current
        if match := current and self._survey.matches.get(current.identity):
            return match.pattern, match.file.path
        cursors = [it for it in log.cursors if self._logs.is_same(it.origin, log.name)]
        return (cursors or log.cursors)[-1].pattern, log.name

    def _note(self, cursor: Cursor) -> None:
        with suppress(OSError):  # reading it will say why
            cursor.note_content()

    def _judge(self, log: Log, known: list[Cursor], new: list[Cursor]) -> None:
        """Whether each new file is a copy, a generation that was missed, or an older one."""
        by_path = {os.path.abspath(it.content.path): it for it in (*known, *new)}
        live = [it for it in by_path.values() if not it.rotated or _is_in_transit(it, log)]
        are_new, others = set(new), []
        for cursor in new:
            path = os.path.abspath(cursor.content.path)
            twins = source_name(path), *(path + suffix for suffix in PACKED_SUFFIXES)
            suspects = [*filter(None, map(by_path.get, twins)), *live]
            copied = (it for it in suspects if self._is_copy(cursor, it, it in are_new))
            if original := next(copied, None):
                self._assign(cursor, Use.COPY)
                is_asked_for = cursor.content.identity in self._survey.matches
                if is_asked_for and original in are_new and not is_compressed_name(cursor.name):
                    self._warn(f"{cursor.name} is not read, since it is a copy of {original.name}")
            elif cursor.rotated:
                others.append(cursor)
        missed = self._missed(log, known, others)
        for cursor in others:
            if cursor in missed:
                cursor.note_missed(self._pattern_and_name(log)[1], is_cut=log.keeps_its_inode)
            elif cursor.content.identity not in self._survey.matches:
                # Earlier versions may have read it before it was compressed.
                is_compressed = is_compressed_name(cursor.content.path)
                self._assign(cursor, Use.SKIPPED if log.is_upgraded and is_compressed else Use.OLD)

    def _assign(self, cursor: Cursor, use: Use) -> None:
        with suppress(OSError):  # it is not going to be read
            cursor.assign(use)

    def _missed(self, log: Log, known: list[Cursor], cursors: list[Cursor]) -> set[Cursor]:
        """Those that had the log's name, and lost it, since the log was last looked at."""
        if not (cursors and self._is_asked_for(log)):
            return set()
        if log.last_seen is None:
            cursors = [it for it in cursors if it.modified >= self._first_used.get(it.pattern, inf)]
        else:
            # Earlier versions kept no old generations, so one of that very moment counts as old.
            last_seen = log.last_seen or max(it.modified for it in log.cursors)
            cursors = [it for it in cursors if it.modified >= last_seen + log.is_upgraded]
        # What a sink writes may be named like a generation, and must not be fed back.
        cursors = [it for it in cursors if not os.path.exists(sidecar_of(it.content.path))]
        return _rotated_away(log, known, cursors) if log.has_rotated else _copied(log, cursors)

    def _is_copy(self, cursor: Cursor, other: Cursor, is_other_new: bool) -> bool:
        """A copy exists beside its original until that is truncated or deleted, or for good."""
        content = cursor.content
        if other is cursor or not cursor.size:
            return False
        if other.use is Use.OLD and content.identity in self._survey.matches:
            return False
        with suppress(OSError):
            if self._logs.is_same(uncompressed_name(other.content.path), content.path):
                # Once it is whole, the cursor of what it is unpacked from moves to it.
                is_alike = not is_other_new and other.signature.fits(content.head())
                return is_alike and content.is_being_written()
            if not cursor.rotated:
                return False
            is_its_source = self._logs.is_same(source_name(content.path), other.content.path)
            if is_its_source and content.is_sealed:
                return True
            length = _shared_length(content, other.content, cursor.size)
            if not other.keeps_its_place(other.content.look()):
                raise ChangedError
            if length is None or other.rotated or (is_its_source and content.compression):
                return length is not None
            # Generations can be equal. But a copy is made after its original was written.
            if length and cursor.modified >= other.modified:
                return True
            is_telling = length >= WINDOW or not is_other_new or content.is_being_written()
            return 0 < length < other.size and is_telling
        return False


def _rotated_away(log: Log, known: list[Cursor], candidates: list[Cursor]) -> set[Cursor]:
    """The last file's new name shows what generations are called, unless that file was empty."""
    shapes = {shape(it.content.path) for it in known if it.rotated and it.use not in _UNREAD}
    if not shapes and log.beginning and log.beginning.first_line is None:
        return set(candidates)
    paths = ((cursor, cursor.content.path) for cursor in candidates)
    return {it for it, path in paths if is_suffixed(path, log.name) or shape(path) in shapes}


def _copied(log: Log, candidates: list[Cursor]) -> set[Cursor]:
    """The log's file looks the same. Any truncation came after its copy, which begins as it did."""
    if not (log.beginning and log.current):
        return set()
    time = log.current.modified + _TRUNCATION_LAG
    copies = {
        it
        for it in candidates
        if it.modified <= time or it.is_packed or is_suffixed(it.content.path, log.name)
    }
    return copies if any(_begins_with(it, log.beginning) for it in copies) else set()


def _is_in_transit(cursor: Cursor, log: Log) -> bool:
    return os.path.basename(cursor.content.path) == os.path.basename(log.name) + IN_TRANSIT


def _begins_with(cursor: Cursor, signature: Signature) -> bool:
    with suppress(OSError):
        return signature.is_in(cursor.content.head()) and signature.rows_are_in(cursor.content)
    return signature.first_line is None


def _shared_length(copy: Content, original: Content, size: int) -> int | None:
    """The copy's length, or at least a sample's, if the original begins with all of it."""
    if not copy.is_packed:
        return size if original.ends_like(copy, size) else None
    sample = copy.read(_SAMPLE, 0)
    copy.forget()
    is_hole = len(sample) == _SAMPLE and not sample.strip(b"\0")
    return len(sample) if not is_hole and original.read(len(sample), 0) == sample else None
