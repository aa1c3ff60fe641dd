"""Notices what has changed on disk. A log in which a file has done more than grow is unsettled."""

import os
from collections import defaultdict
from collections.abc import Callable

from anybolt.connectors.files.content import ChangedError, Content, read_start
from anybolt.connectors.files.cursor import Cursor
from anybolt.connectors.files.entries import Use
from anybolt.connectors.files.lines import WINDOW
from anybolt.connectors.files.logs import Log, Logs
from anybolt.connectors.files.matching import Patterns
from anybolt.connectors.files.rotation import IN_TRANSIT, Found, Kinship, kinship, regular_files
from anybolt.connectors.files.settling import Settler
from anybolt.connectors.files.sharing import Share
from anybolt.connectors.files.survey import Survey

COPY_WAIT_SECS = 5  # from a copy to the truncation, or from a truncation to the rewriting
_CLOCK_GRAIN_SECS = 2  # two changes this close together may leave the same size and time


class Scanner:
    def __init__(
        self,
        patterns: Patterns,
        logs: Logs,
        share: Share,
        follow: bool,
        is_durable: bool,
        warn: Callable[[str], None],
    ) -> None:
        self.awaited: set[Log] = set()  # unsettled, because they are being rewritten
        self._patterns = patterns
        self._logs = logs
        self._follow = follow
        self._is_durable = is_durable
        self._settler = Settler(patterns, logs, share, follow, warn, self._is_being_rewritten)
        self._quiet: dict[object, tuple[object, float]] = {}  # what is awaited, and since when
        self._was_quiet = self._quiet
        self._now = 0.0

    def scan(self, now: float) -> None:
        self._now, self._was_quiet, self._quiet = now, self._quiet, {}
        self._patterns.refresh()
        for log in self._logs:
            cursors = (cursor for cursor in log.cursors if log.wants(cursor, self._patterns))
            if log.is_settled and not all(map(self._is_as_expected, cursors)):
                self._logs.unsettle(log)
        newcomers = self._newcomers()
        if self._logs.unsettled:
            self.awaited = self._settler.settle(Survey(self._patterns, newcomers), now)
        if self._patterns.are_new and self._logs.unsettled.keys() <= self.awaited:
            self._patterns.note_first_use({it.pattern for log in self._logs for it in log.cursors})

    def _is_as_expected(self, cursor: Cursor) -> bool:
        """Whether its file is where it was, and has at most grown. If so, take that in."""
        content, match = cursor.content, self._patterns.matches.get(cursor.content.identity)
        if cursor.is_gone or (not match and (cursor.is_inert or cursor.is_read_for_good)):
            return True  # it is looked for when something else in its log changes
        try:
            if content.is_nameless:
                file = content.look() if content.is_open else None
            else:
                file = match.file if match else next(regular_files([content.path]), None)
            if not file or file.identity != content.identity:
                return False
            is_different = cursor.differs_from(file)
            is_unshared = cursor.use is Use.UNSHARED and cursor.size
            if is_unshared or (is_different and (cursor.is_inert or cursor.may_be_another(file))):
                return False
            if not self._logs.is_same(file.path, content.path):  # a file can have two names
                others = regular_files([content.path])
                return not is_different and any(it.identity == file.identity for it in others)
            is_recent = self._now - cursor.last_change < _CLOCK_GRAIN_SECS
            if (is_different or is_recent) and not cursor.keeps_its_place(file):
                return False
            if is_different:
                cursor.look(file, self._now)
                cursor.note_content()
                self._logs.save(cursor)
        except ChangedError:
            return False
        except OSError:  # reading it will say why
            pass
        return True

    def _newcomers(self) -> dict[Log, list[Found]]:
        newcomers = defaultdict(list)
        unheld = []
        for _, file in self._patterns.matches.values():
            if not (holder := self._logs.last_holder(file)):
                unheld.append(file)
            elif not (log := self._logs.log_of(holder)).wants(holder, self._patterns):
                self._logs.unsettle(log)
        # A log comes before its generations, which may be in another directory.
        for file in sorted(unheld, key=lambda file: len(os.path.basename(file.path))):
            if not self._may_become_a_generation(file):
                self._logs.unsettle(log := self._logs.log_for(file.path))
                newcomers[log].append(file)
        return newcomers

    def _may_become_a_generation(self, file: Found) -> bool:
        """app.log.old may be a file of its own, or the copy of a log about to be truncated."""
        for log in self._logs.namesakes(file) if self._follow else ():
            if (cursor := log.current) and kinship(file.path, log.name) < Kinship.GENERATION:
                head = read_start(file.path, WINDOW)
                is_alike = not head or cursor.signature.fits(head)
                is_renewed = (
                    cursor.is_blank or cursor.content.identity not in self._patterns.matches
                )
                is_in_transit = is_renewed and file.path.endswith(IN_TRANSIT)
                if is_alike and not is_in_transit and self._is_lively(file.identity, file.modified):
                    return True
        return False

    def _is_being_rewritten(self, cursor: Cursor, content: Content) -> bool:
        if not self._follow:
            return self._is_durable and content.is_being_written()
        # A copy soon regains a hundredth of its size. A log with a long header does not.
        return self._is_lively(cursor, 100 * content.look().stat.st_size // (cursor.size or 1))

    def _is_lively(self, key: object, seen: object) -> bool:
        """Whether `seen` is new, or has changed lately. This must be asked in each scan."""
        before, since = self._was_quiet.get(key, (None, 0))
        self._quiet[key] = seen, since if seen == before else self._now
        return self._now - self._quiet[key][1] < COPY_WAIT_SECS
