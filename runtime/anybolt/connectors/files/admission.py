"""Gives a cursor to each file of a log that has none, and decides whether its lines are new."""

import math
from collections.abc import Callable, Mapping
from contextlib import suppress

from anybolt.connectors.files.content import ChangedError, Content
from anybolt.connectors.files.cursor import Cursor
from anybolt.connectors.files.entries import Use
from anybolt.connectors.files.lines import WINDOW
from anybolt.connectors.files.logs import Log, Logs
from anybolt.connectors.files.rotation import (
    IN_TRANSIT,
    Found,
    Kinship,
    is_compressed_name,
    regular_files,
    shape,
    uncompressed_name,
)
from anybolt.connectors.files.survey import Survey

_SAMPLE = 1 << 20  # so much of a packed file is compared with what it may be a copy of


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
            for cursor in new:
                self._judge(log, cursor, known, new)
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
        is_followed = bool(view.rotated) and self._is_followed_by_name(log)
        files = [
            file
            for file, kin in view.rotated
            if file.identity in matched
            or (is_followed and kin is Kinship.GENERATION)
            or (is_followed and kin is Kinship.NUMBERED and shape(file.path) in shapes)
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

    def _is_followed_by_name(self, log: Log) -> bool:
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

    def _judge(self, log: Log, cursor: Cursor, known: list[Cursor], new: list[Cursor]) -> None:
        if not cursor.rotated:
            return
        is_matched = cursor.content.identity in self._survey.matches
        others = (it for it in (*known, *new) if it is not cursor)
        originals = (it for it in others if self._is_copy(cursor, it, new))
        if original := next(originals, None):
            self._assign(cursor, Use.COPY)
            if is_matched and not is_compressed_name(cursor.name) and original in new:
                self._warn(f"{cursor.name} is not read, since it is a copy of {original.name}")
        elif self._was_missed(log, cursor):
            cursor.note_missed(self._pattern_and_name(log)[1], is_cut=log.keeps_its_inode)
        elif not is_matched:
            # Earlier versions may have read it before it was compressed.
            is_compressed = is_compressed_name(cursor.content.path)
            self._assign(cursor, Use.SKIPPED if log.is_upgraded and is_compressed else Use.OLD)

    def _assign(self, cursor: Cursor, use: Use) -> None:
        with suppress(OSError):  # it is not going to be read
            cursor.assign(use)

    def _was_missed(self, log: Log, cursor: Cursor) -> bool:
        """Whether it had the log's name, and lost it, since the log was last looked at."""
        if not (log.may_have_rotated and self._is_followed_by_name(log)):
            return False
        if log.last_seen is None:
            return cursor.modified >= self._first_used.get(cursor.pattern, math.inf)
        # Earlier versions kept no old generations, so one from that very moment is taken for old.
        last_seen = log.last_seen or max(it.modified for it in log.cursors)
        return cursor.modified >= last_seen + log.is_upgraded

    def _is_unpacked_from(self, cursor: Cursor, other: Cursor) -> bool:
        name = uncompressed_name(other.content.path)
        if not (other.is_packed and self._logs.is_same(name, cursor.content.path)):
            return False
        is_read = other.use is not Use.OLD and not (other.is_blank or cursor.is_blank)
        return is_read and other.signature.fits(cursor.content.head())

    def _is_copy(self, cursor: Cursor, other: Cursor, new: list[Cursor]) -> bool:
        """A copy exists beside its original until that is truncated or deleted, or for good."""
        path = cursor.content.path
        is_its_source = self._logs.is_same(uncompressed_name(path), other.content.path)
        if other not in new and self._is_unpacked_from(cursor, other):
            return True
        is_aside = other.rotated and other.content.path.endswith(IN_TRANSIT)
        if not cursor.size or not (is_its_source or is_aside or not other.rotated):
            return False
        if other.use is Use.OLD and cursor.content.identity in self._survey.matches:
            return False
        with suppress(OSError):
            if is_its_source and cursor.content.compression and not cursor.content.is_packed:
                return True
            length = _shared_length(cursor.content, other.content, cursor.size)
            if not other.keeps_its_place(other.content.look()):
                raise ChangedError
            if length is None or other.rotated or is_its_source:
                return length is not None
            # Generations can be equal. But a copy is made after its original was written.
            if length and cursor.modified >= other.modified:
                return True
            is_telling = length >= WINDOW or other not in new or cursor.content.is_being_written()
            return 0 < length < other.size and is_telling
        return False


def _shared_length(copy: Content, original: Content, size: int) -> int | None:
    """The copy's length, or at least a sample's, if the original begins with all of it."""
    if not copy.is_packed:
        return size if original.ends_like(copy, size) else None
    sample = copy.read(_SAMPLE, 0)
    copy.forget()
    is_hole = len(sample) == _SAMPLE and not sample.strip(b"\0")
    return len(sample) if not is_hole and original.read(len(sample), 0) == sample else None
