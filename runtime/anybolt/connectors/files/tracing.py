"""Finds the file that holds each cursor's lines now: by its inode, or else by its content.

Equal content alone never makes two files one. The other must also have the log's own name, or a
rotated name of it.
"""

from collections.abc import Callable, Iterator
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
    has_become_compressed,
    is_archived,
    is_compressed_name,
    kinship,
    source_name,
    uncompressed_name,
)
from anybolt.connectors.files.survey import Survey

_SECOND = 10**9
_COPY_AGE = 60 * _SECOND  # a copy may be so much older than the truncation that follows it
_LAST_LINE_AGE = 2 * _SECOND  # a line may be read to its end so long after a look at its file


class RewritingError(ChangedError):
    """A log is shorter than it was, and may be on its way to being a longer copy of itself."""


class Tracer:
    def __init__(
        self,
        logs: Logs,
        survey: Survey,
        now: float,
        is_being_rewritten: Callable[[Cursor, Content], bool],
    ) -> None:
        self._logs = logs
        self._survey = survey
        self._now = now
        self._is_being_rewritten = is_being_rewritten

    def locate(self, log: Log, blank: bool) -> None:
        """By inode. Cursors with content come first, since a blank one fits any file."""
        current = self._survey.view(log).current
        for cursor in [it for it in log.cursors if it.is_blank == blank and not it.is_gone]:
            was_current, is_resumed = not cursor.rotated, not cursor.last_change
            file, signature = self._file_of(log, cursor), cursor.signature
            if file and not _is_judged_anew(log, cursor, file) and self._keeps(log, cursor, file):
                if was_current and cursor.may_be_another(file):
                    log.note_doubt(signature, looks_below=is_resumed and cursor.differs_from(file))
                self._place(log, cursor, file)
            else:
                cursor.content.close()
                if blank and not cursor.is_inert:
                    log.note_lost_blank(cursor.modified)
            if was_current and (cursor.rotated or not self._logs.has_file(cursor)):
                is_same = bool(current and current.stat.st_ino == cursor.content.identity[1])
                log.note_rotation(signature, keeps_its_inode=is_same)

    def trace(self, log: Log) -> None:
        """By content. The cursor that has read the most is the least likely to be mistaken."""
        missing = [it for it in log.cursors if not it.is_gone and not self._logs.has_file(it)]
        if missing or log.looks_below:
            self._survey.confirm(log)
        times = {cursor.modified for cursor in log.cursors}
        for cursor in missing:
            if file := self._restored(log, cursor, times):
                self._try(log, cursor, file)
        for cursor in sorted(log.cursors, key=lambda it: (it.is_inert, -it.cutter.position.offset)):
            if cursor.is_retired or cursor.is_gone or cursor.is_blank:
                continue
            if not self._logs.has_file(cursor):
                self._find_copy(log, cursor)
            elif self._is_displaced(log, cursor):
                self._find_replacement(log, cursor, times)
            elif is_compressed_name(cursor.content.path) and not cursor.is_inert:
                self._find_unpacked(log, cursor)

    def _restored(self, log: Log, cursor: Cursor, times: set[int]) -> Found | None:
        """A new file under its old name, as from a backup, unless a rotation has put that there."""
        file = self._survey.view(log).at(cursor.content.path) if cursor.rotated else None
        if not file or file.stat.st_size != cursor.size or self._logs.holder(file):
            return None
        current = self._survey.view(log).current
        may_be_truncated = log.keeps_its_inode and current and current.modified != log.last_seen
        is_rotated = may_be_truncated or file.modified in times
        return file if file.modified == cursor.modified or not is_rotated else None

    def _file_of(self, log: Log, cursor: Cursor) -> Found | None:
        content = cursor.content
        file = self._survey.with_inode(log, content.path, content.identity[1])
        if cursor.is_blank and cursor.rotated and not content.is_nameless:
            content.close()  # it may have been filled with a copy, and deleted since
        content.note_name(content.is_open and not (file and file.identity == content.identity))
        return content.look() if content.is_nameless else file

    def _keeps(self, log: Log, cursor: Cursor, file: Found) -> bool:
        content = cursor.content
        is_renamed = not self._logs.is_same(file.path, content.path)
        if self._logs.holder(file):
            return False
        if is_renamed and not content.is_open:  # the inode may be a new file's by now
            is_kin, was_kin = kinship(file.path, log.name), kinship(content.path, log.name)
            if cursor.differs_from(file) and not is_kin and (was_kin or cursor.is_blank):
                return False
            # A rename keeps the time. Only a write changes it, and that adds to the size.
            if file.stat.st_size == cursor.size and cursor.modified not in (0, file.modified):
                return False
        return cursor.keeps_its_place_as(file)

    def _place(self, log: Log, cursor: Cursor, file: Found) -> None:
        self._logs.claim(cursor)
        cursor.look(file, self._now)
        if cursor.content.is_nameless:  # so that it can know its copy
            cursor.note_content()
        is_rotated = cursor.content.is_nameless or not self._logs.is_same(file.path, log.name)
        cursor.note_place(is_rotated, self._now)
        if match := self._survey.matches.get(file.identity):
            cursor.note_match(match.pattern, match.file.path)

    def _is_displaced(self, log: Log, cursor: Cursor) -> bool:
        """It was deleted, or put aside as an editor does it, but not rotated."""
        path = cursor.content.path
        is_generation = is_archived(path, log.name) or path.endswith(".old")
        is_matched = cursor.content.identity in self._survey.matches
        is_aside = cursor.rotated and not (is_generation or is_matched or cursor.has_copy)
        return not cursor.is_inert and (is_aside or cursor.content.is_nameless)

    def _find_copy(self, log: Log, cursor: Cursor) -> None:
        copies = self._copies(log, cursor)
        successors = list(self._successor(log, cursor))
        sure = [file for file in copies if is_archived(file.path, log.name)]
        is_replaced = any(file.stat.st_ino != cursor.content.identity[1] for file in successors)
        if is_replaced and not cursor.rotated and sure and self._logs.holder(sure[0]):
            sure = []  # that copy was there before, and no truncation followed it
        files = [*sure, *successors, *(file for file in copies if file not in sure)]
        if any(self._try(log, cursor, file) for file in files):
            return
        if any(self._try(log, cursor, file, _is_short_copy) for file in copies):
            return
        for file in () if cursor.owes_lines else copies:
            if self._fits(cursor, file, _is_sealed_copy):
                self._move(log, cursor, file)
                cursor.start_over(Use.SKIPPED)
                return
        if sure and sure[0].modified >= cursor.modified and self._is_locked(sure[0]):
            self._move(log, cursor, sure[0])  # it is checked once it can be read
        elif not sure and not cursor.is_inert:
            for file in successors:
                self._await_rewrite(cursor, file)

    def _find_replacement(self, log: Log, cursor: Cursor, times: set[int]) -> None:
        """Its file is still there to be read, so it moves only if nothing is lost by that."""
        content = cursor.content
        if content.is_nameless:
            restored = self._restored(log, cursor, times)
            for file in [*filter(None, [restored]), *self._copies(log, cursor)]:
                is_sealed = self._fits(cursor, file, _is_sealed_copy)
                if is_sealed or self._fits(cursor, file, Cursor.is_in):
                    cursor.note_copy()
                    if is_sealed or cursor.changed or content.is_being_written():
                        self._set_aside(log, cursor, file)
                    else:
                        self._move(log, cursor, file)
                    return
        for file in () if cursor.has_copy else self._successor(log, cursor):
            is_longer = file.stat.st_size >= cursor.size + (not content.is_nameless)
            if is_longer and self._try(log, cursor, file, _has_all):
                return
            if not is_longer and file.stat.st_size:
                self._await_rewrite(cursor, file)

    def _copies(self, log: Log, cursor: Cursor) -> list[Found]:
        """The rotated files that it may move to. The first made since its last look comes first."""
        rotated = {file.path: file for file, _ in self._survey.view(log).rotated}
        files = [
            file
            for path, file in rotated.items()
            # While app.log.1 is there, app.log.1.gz may be half written.
            if rotated.get(source_name(path), file) is file
            and self._is_free(file, cursor)
            and self._is_of_its_time(log, cursor, file)
        ]
        time = cursor.modified
        return sorted(files, key=lambda file: (file.modified < time, abs(file.modified - time)))

    def _is_of_its_time(self, log: Log, cursor: Cursor, file: Found) -> bool:
        """An old generation must not take a new one with equal content, which would go unread."""
        path = cursor.content.path
        if file.modified in (cursor.modified, cursor.modified // _SECOND * _SECOND):
            return True
        if file.modified < cursor.modified - _COPY_AGE:
            return False
        is_at_rest = is_archived(path, log.name) and not path.endswith(IN_TRANSIT)
        if not (is_at_rest or cursor.is_inert):
            return True
        # Not every compressor keeps a file's time.
        is_packed_now = has_become_compressed(path, file.path)
        if cursor.is_inert:
            return is_packed_now and self._fits(cursor, file, _is_all_of)
        is_unpacked_now = (
            self._logs.is_same(uncompressed_name(path), file.path) and path != file.path
        )
        has_grown = not is_compressed_name(path) and file.stat.st_size > cursor.size
        return is_packed_now or is_unpacked_now or has_grown

    def _is_free(self, file: Found, cursor: Cursor) -> bool:
        if not (holder := self._logs.holder(file)):
            return True
        is_newer = holder.use is Use.OLD and file.modified > cursor.modified
        return holder is not cursor and (holder.is_blank or holder.use is Use.COPY or is_newer)

    def _successor(self, log: Log, cursor: Cursor) -> Iterator[Found]:
        """The file under the log's own name, if it may be this cursor's."""
        path, file = cursor.content.path, self._survey.view(log).current
        was_rotated = is_archived(path, log.name) or cursor.has_copy
        if file and not was_rotated and self._is_free(file, cursor):
            yield file

    def _find_unpacked(self, log: Log, cursor: Cursor) -> None:
        """After `gunzip -k`, it goes on in the plain file, and the other counts as its copy."""
        file = self._survey.view(log).at(uncompressed_name(cursor.content.path))
        if file and file.identity in self._survey.matches and not self._logs.holder(file):
            self._try(log, cursor, file, _is_whole_copy)

    def _await_rewrite(self, cursor: Cursor, file: Found) -> None:
        with suppress(OSError), self._open(file) as content:
            head = content.head()
            is_alike = (b"\n" not in head and len(head) < WINDOW) or cursor.signature.fits(head)
            is_shorter = file.stat.st_size < max(cursor.size, cursor.cutter.position.offset)
            if is_alike and is_shorter and self._is_being_rewritten(cursor, content):
                raise RewritingError

    def _try(
        self,
        log: Log,
        cursor: Cursor,
        file: Found,
        test: Callable[[Cursor, Content], bool] = Cursor.is_in,
    ) -> bool:
        if is_found := not cursor.is_blank and self._fits(cursor, file, test):
            self._move(log, cursor, file)
        return is_found

    def _fits(self, cursor: Cursor, file: Found, test: Callable[[Cursor, Content], bool]) -> bool:
        with suppress(OSError), self._open(file) as content:
            return test(cursor, content)
        return False

    def _is_locked(self, file: Found) -> bool:
        with suppress(OSError), self._open(file) as content:
            content.look()
            return False
        return True

    def _move(self, log: Log, cursor: Cursor, file: Found) -> None:
        with suppress(OSError), self._open(file) as content:
            file = content.look()  # it may have been half written when it was listed
        cursor.move_to(file, self._now, is_cut=log.keeps_its_inode and not cursor.rotated)
        self._place(log, cursor, file)

    def _set_aside(self, log: Log, cursor: Cursor, file: Found) -> None:
        """The cursor takes this copy once it has let go of its deleted file."""
        copy = self._logs.new_cursor(log, file, cursor.pattern, cursor.name, self._now, Use.COPY)
        self._logs.number(copy)
        self._logs.add(log, copy)

    def _open(self, file: Found) -> Content:
        return Content(file.path, file.identity, self._logs.open_files)


def _is_judged_anew(log: Log, cursor: Cursor, file: Found) -> bool:
    """A copy or an empty generation that has changed may be filling up, or be another file.

    So is one that has become compressed, since compressing makes a new file.
    """
    is_in_transit = cursor.rotated and cursor.content.path.endswith(IN_TRANSIT)
    is_generation = cursor.is_blank and (
        is_in_transit or kinship(file.path, log.name) is Kinship.GENERATION
    )
    is_now_compressed = has_become_compressed(cursor.content.path, file.path)
    is_doubtful = is_generation or is_now_compressed or cursor.use is Use.COPY
    return is_doubtful and cursor.differs_from(file)


def _is_short_copy(cursor: Cursor, content: Content) -> bool:
    """Lines came between the copy and the truncation, and some of those were read."""
    file, offset = content.look(), cursor.known_length
    is_earlier = file.modified <= cursor.modified + _LAST_LINE_AGE
    if not (is_earlier and offset and (head := content.head()) and cursor.signature.fits(head)):
        return False
    if not cursor.signature.rows_are_in(content):
        return False
    return (content.length_up_to(offset) if content.is_packed else file.stat.st_size) < offset


def _is_sealed_copy(cursor: Cursor, content: Content) -> bool:
    """It cannot be read, but has the time that compressing keeps."""
    return content.is_sealed and content.look().modified == cursor.modified


def _is_all_of(cursor: Cursor, content: Content) -> bool:
    return cursor.is_in(content) and (cursor.signature.is_sure or not content.read(1, cursor.size))


def _is_whole_copy(cursor: Cursor, content: Content) -> bool:
    return not content.is_being_written() and cursor.is_in(content)


def _has_all(cursor: Cursor, content: Content) -> bool:
    return cursor.is_in(content) and content.ends_like(cursor.content, cursor.size)
