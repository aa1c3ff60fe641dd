"""Tells the files of unsettled logs apart again, giving each one cursor and a use."""

import os
from collections.abc import Callable, Iterable
from weakref import WeakKeyDictionary

from anybolt.connectors.files.admission import Admission
from anybolt.connectors.files.content import ChangedError, Content
from anybolt.connectors.files.cursor import Cursor
from anybolt.connectors.files.entries import Use
from anybolt.connectors.files.logs import Log, Logs
from anybolt.connectors.files.matching import Patterns
from anybolt.connectors.files.sharing import Share
from anybolt.connectors.files.survey import Survey, View
from anybolt.connectors.files.tracing import RewritingError, Tracer

_MIRROR_SECS = 600


class Settler:
    def __init__(
        self,
        patterns: Patterns,
        logs: Logs,
        share: Share,
        follow: bool,
        warn: Callable[[str], None],
        is_being_rewritten: Callable[[Cursor, Content], bool],
    ) -> None:
        self._patterns = patterns
        self._logs = logs
        self._share = share
        self._follow = follow
        self._warn = warn
        self._is_being_rewritten = is_being_rewritten
        self._awaited: set[Log] = set()
        self._missing_since = WeakKeyDictionary[Cursor, float]()
        self._now = 0.0

    def settle(self, survey: Survey, now: float) -> set[Log]:
        """Return the logs that are being rewritten. They stay unsettled, as does one in motion.

        Each stage is done for all logs before the next, since a file can go from log to log.
        """
        self._awaited, self._now = set(), now
        tracer = Tracer(self._logs, survey, now, self._is_being_rewritten)
        logs = self._stage(list(self._logs.unsettled), survey.look_at)
        logs = self._stage(logs, survey.confirm)
        for log in logs:
            for cursor in log.cursors:
                self._logs.release(cursor)
        logs = self._stage(logs, lambda log: tracer.locate(log, blank=False))
        logs = self._stage(logs, lambda log: tracer.locate(log, blank=True))
        survey.list_again()
        for log in self._admit(self._stage(logs, tracer.trace), survey, now):
            self._logs.settle(log)
        return self._awaited

    def _stage(self, logs: Iterable[Log], work: Callable[[Log], None]) -> list[Log]:
        """Return the logs that stood still for it."""
        steady = []
        for log in logs:
            try:
                work(log)
                steady.append(log)
            except RewritingError:
                self._awaited.add(log)
            except ChangedError:
                pass
        return steady

    def _admit(self, logs: list[Log], survey: Survey, now: float) -> list[Log]:
        admission = Admission(self._logs, survey, now, self._patterns.first_used, self._warn)
        waiting = self._logs.unsettled.keys() - logs
        inodes = {cursor.content.identity[1] for log in waiting for cursor in log.cursors}
        added: list[Cursor] = []

        def admit(log: Log) -> None:
            files = [it for it in survey.newcomers.get(log, ()) if not self._logs.holder(it)]
            for file in files if waiting else ():
                if file.stat.st_ino in inodes or waiting.intersection(self._logs.namesakes(file)):
                    raise ChangedError  # it may belong to a cursor that is still looked for
            added.extend(new := admission.admit(log, files))
            self._review(log, survey.view(log), new)

        logs = self._stage(logs, admit)
        places = {identity: place for place, identity in enumerate(survey.matches)}

        def place(cursor: Cursor) -> int:
            return -1 if cursor.is_before_another else places.get(cursor.content.identity, -1)

        for cursor in sorted(added, key=place):
            self._logs.number(cursor)
        return logs

    def _review(self, log: Log, view: View, new: list[Cursor]) -> None:
        log.note_match(bool(view.current and view.current.identity in self._patterns.matches))
        has_missed = any(it.rotated and not it.is_inert and it.size for it in new)
        for cursor in list(log.cursors):
            if self._logs.has_file(cursor):
                self._share_out(log, cursor)
            elif not cursor.is_gone:
                self._give_up(log, cursor, view, has_missed)

    def _share_out(self, log: Log, cursor: Cursor) -> None:
        content = cursor.content
        self._missing_since.pop(cursor, None)
        try:
            if cursor.use is Use.OLD and content.identity in self._patterns.matches:
                cursor.start_over(Use.UNSHARED)
            if cursor.use is Use.UNSHARED and (is_mine := self._is_mine(log, cursor)) is not None:
                cursor.assign(Use.READ if is_mine else Use.FOREIGN)
        except OSError as error:
            if cursor.use is Use.UNSHARED and cursor.size:
                self._patterns.note_broken(content.path, error)
        # An open file can be read to its end even if it is deleted.
        is_followed = self._follow and cursor.use is Use.READ and log.wants(cursor, self._patterns)
        if not (is_followed or content.is_nameless) or cursor.is_read_for_good:
            content.close()

    def _is_mine(self, log: Log, cursor: Cursor) -> bool | None:
        if self._follow:
            return self._share.owns_followed(cursor)
        # A later generation goes by its log's name, which does not depend on when it is seen.
        is_later = cursor.pattern in self._patterns.first_used
        return self._share.owns_name(log.name if is_later else cursor.name)

    def _give_up(self, log: Log, cursor: Cursor, view: View, has_missed: bool) -> None:
        """No file has the cursor's lines."""
        if not log.wants(cursor, self._patterns):
            # The path may come back, as may a disk that is not mounted.
            if not cursor.owes_lines and os.path.isdir(os.path.dirname(log.name) or "."):
                self._logs.retire(cursor)
            return
        if _is_out_of_reach(cursor.content.path):
            return  # reading it will say why
        missing_secs = self._now - self._missing_since.setdefault(cursor, self._now)
        if self._follow and cursor.is_read_for_good and missing_secs < _MIRROR_SECS:
            return  # a mirror, as by rsync, overwrites a generation before it has its next name
        if cursor.is_blank and view.files:
            self._logs.retire(cursor)  # whatever it had is read from the start
            return
        was_current = cursor.use is Use.READ and not cursor.rotated and not cursor.is_blank
        if was_current and view.current and not has_missed:
            self._warn(f"{cursor.name} was truncated or replaced, so it is read from the start")
        # If later generations are there, it was rotated out of reach, and may have grown first.
        if cursor.owes_lines or (was_current and has_missed):
            cursor.give_up(may_have_grown=was_current and has_missed)
        else:
            self._logs.retire(cursor)


def _is_out_of_reach(path: str) -> bool:
    """Whether it may well be there, as behind a directory that has been closed to this user."""
    try:
        os.stat(path)
    except OSError as error:
        return not isinstance(error, FileNotFoundError | NotADirectoryError)
    return False
