"""Brings the logs up to date with what is on disk: at the start, and whenever something changes."""

import os
import stat
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, MutableMapping
from dataclasses import dataclass
from typing import Any

from anybolt.connectors.files.admission import Admission
from anybolt.connectors.files.content import ChangedError, Content, read_start
from anybolt.connectors.files.cursor import Cursor
from anybolt.connectors.files.entries import FIRST_USED, Use
from anybolt.connectors.files.lines import WINDOW
from anybolt.connectors.files.logs import Log, Logs
from anybolt.connectors.files.rotation import (
    Found,
    Identity,
    Kinship,
    kinship,
    originals,
    regular_files,
)
from anybolt.connectors.files.spec import STDIO, ReadOptions
from anybolt.connectors.files.survey import Match, Survey
from anybolt.connectors.files.tracing import RewritingError, Tracer

COPY_WAIT_SECS = 5  # from a copy to the truncation, or from a truncation to the rewriting
_CLOCK_GRAIN_SECS = 2  # two changes this close together may leave the same size and time
_FILE_CLOCK_LAG = 20_000_000  # nanoseconds


@dataclass(frozen=True)
class Share:
    """Which of the files one task reads."""

    index: int = 0
    tasks: int = 1

    def owns(self, key: bytes) -> bool:
        # Unlike a hash, a sum gives part-0, part-1, part-2 ... to the tasks in turn.
        return sum(key) % self.tasks == self.index


class Scanner:
    def __init__(
        self,
        options: ReadOptions,
        share: Share,
        logs: Logs,
        state: MutableMapping[Any, Any],
        is_durable: bool,
        warn: Callable[[str], None],
    ) -> None:
        self.matches: dict[Identity, Match] = {}
        self.broken: dict[str, str] = {}  # paths that match and lead to no file, with the reason
        self.awaited: set[Log] = set()  # unsettled, because they are being rewritten
        self._options = options
        self._patterns = [pattern for pattern in options.patterns if pattern != STDIO]
        self._share = share
        self._logs = logs
        self._state = state
        self._is_durable = is_durable
        self._warn = warn
        self._first_used = {os.fsdecode(name): at for name, at in state.get(FIRST_USED, ())}
        self._new_patterns = set(self._patterns) - self._first_used.keys()
        self._quiet: dict[object, tuple[object, float]] = {}  # what is awaited, and since when
        self._was_quiet = self._quiet
        self._now = 0.0

    def scan(self, now: float) -> None:
        self._now, self._was_quiet, self._quiet = now, self._quiet, {}
        began = time.time_ns() - _FILE_CLOCK_LAG
        self.broken = {}
        self.matches = self._match()
        for log in self._logs:
            cursors = (cursor for cursor in log.cursors if self.wants(log, cursor))
            if log.is_settled and not all(map(self._is_as_expected, cursors)):
                self._logs.unsettle(log)
        newcomers = self._newcomers()
        if self._logs.unsettled:
            self._settle(Survey(self.matches, newcomers, self._match))
        if self._new_patterns and self._logs.unsettled.keys() <= self.awaited:
            self._note_patterns(began)

    def wants(self, log: Log, cursor: Cursor) -> bool:
        """The positions of other paths are only kept, for when `path` names them again."""
        return log.is_matched or cursor.pattern in self._patterns

    def _match(self) -> dict[Identity, Match]:
        matches: dict[Identity, Match] = {}
        for pattern in self._patterns:
            for path in self._options.matches(pattern):
                try:
                    file = Found(path, os.stat(path))
                except OSError as error:
                    is_absent = isinstance(error, FileNotFoundError)
                    if not is_absent or (not self._options.follow and os.path.islink(path)):
                        self.broken[path] = str(error.strerror)
                    continue
                if stat.S_ISREG(file.stat.st_mode):
                    matches.setdefault(file.identity, Match(pattern, file))
        return matches

    def _is_as_expected(self, cursor: Cursor) -> bool:
        """Whether its file is where it was, and has at most grown. If so, take that in."""
        content, match = cursor.content, self.matches.get(cursor.content.identity)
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
            if not self._logs.is_same(file.path, content.path):
                return not is_different and self._is_still_there(content)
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

    def _is_still_there(self, content: Content) -> bool:
        """A file can have two names."""
        return any(file.identity == content.identity for file in regular_files([content.path]))

    def _newcomers(self) -> dict[Log, list[Found]]:
        newcomers = defaultdict(list)
        for _, file in self.matches.values():
            if holder := self._logs.last_holder(file):
                if not self.wants(log := self._logs.log_of(holder), holder):
                    self._logs.unsettle(log)
            elif not self._may_become_a_generation(file):
                self._logs.unsettle(log := self._logs.log_for(file.path))
                newcomers[log].append(file)
        return newcomers

    def _may_become_a_generation(self, file: Found) -> bool:
        """app.log.old may be a file of its own, or the copy of a log about to be truncated."""
        if not self._options.follow:
            return False
        for log in self._namesakes(file):
            if (cursor := log.current) and kinship(file.path, log.name) < Kinship.GENERATION:
                head = read_start(file.path, WINDOW)
                if (not head or cursor.begins_like(head)) and self._is_lively(file.identity, file):
                    return True
        return False

    def _namesakes(self, file: Found) -> list[Log]:
        """The logs that its name may be a rotated name of."""
        directory, name = os.path.split(file.path)
        logs = (self._logs.get(os.path.join(directory, it)) for it in originals(name))
        return [log for log in logs if log]

    def _is_lively(self, key: object, file: Found) -> bool:
        """Whether it is new, or has changed lately. This must be asked in each scan."""
        seen = file.identity, file.stat.st_size, file.modified
        before, since = self._was_quiet.get(key, (None, 0))
        self._quiet[key] = seen, since if seen == before else self._now
        return self._now - self._quiet[key][1] < COPY_WAIT_SECS

    def _is_being_rewritten(self, log: Log, content: Content) -> bool:
        if self._options.follow:
            return self._is_lively(log, content.look())
        return self._is_durable and content.is_being_written()

    def _settle(self, survey: Survey) -> None:
        """Each stage is done for all logs before the next, since a file can go from log to log."""
        tracer = Tracer(self._logs, survey, self._now, self._is_being_rewritten)
        self.awaited = set()
        logs = self._stage(list(self._logs.unsettled), survey.look_at)
        logs = self._stage(logs, survey.confirm)
        for log in logs:
            for cursor in log.cursors:
                self._logs.release(cursor)
        logs = self._stage(logs, lambda log: tracer.locate(log, blank=False))
        logs = self._stage(logs, lambda log: tracer.locate(log, blank=True))
        survey.list_again()
        logs = self._stage(logs, tracer.trace)

        admission = Admission(self._logs, survey, self._now, self._first_used, self._warn)
        waiting = self._logs.unsettled.keys() - logs
        inodes = {cursor.content.identity[1] for log in waiting for cursor in log.cursors}
        added: list[Cursor] = []

        def admit(log: Log) -> None:
            files = [it for it in survey.newcomers.get(log, ()) if not self._logs.holder(it)]
            for file in files if waiting else ():
                if file.stat.st_ino in inodes or waiting.intersection(self._namesakes(file)):
                    raise ChangedError  # it may belong to a cursor that is still looked for
            added.extend(new := admission.admit(log, files))
            self._review(log, survey, new)

        logs = self._stage(logs, admit)
        places = {identity: place for place, identity in enumerate(self.matches)}
        for cursor in sorted(added, key=lambda it: self._place_in_order(it, places)):
            self._logs.number(cursor)
        for log in logs:
            self._logs.settle(log)

    def _stage(self, logs: Iterable[Log], work: Callable[[Log], None]) -> list[Log]:
        """Return the logs that stood still for it. The others are left to the next scan."""
        steady = []
        for log in logs:
            try:
                work(log)
                steady.append(log)
            except RewritingError:
                self.awaited.add(log)
            except ChangedError:
                pass
        return steady

    def _place_in_order(self, cursor: Cursor, places: dict[Identity, int]) -> int:
        return -1 if cursor.is_before_another else places.get(cursor.content.identity, -1)

    def _review(self, log: Log, survey: Survey, new: list[Cursor]) -> None:
        view = survey.view(log)
        log.is_matched = bool(view.current and view.current.identity in self.matches)
        has_missed = any(it.rotated and not it.is_inert and it.size for it in new)
        for cursor in list(log.cursors):
            if self._logs.has_file(cursor):
                self._share_out(log, cursor)
            elif not cursor.is_gone:
                self._give_up(log, cursor, survey, has_missed)

    def _share_out(self, log: Log, cursor: Cursor) -> None:
        content = cursor.content
        is_matched = content.identity in self.matches
        try:
            if cursor.use is Use.OLD and is_matched:
                cursor.use, cursor.origin = Use.UNSHARED, cursor.name
                cursor.start_over()
            if cursor.use is Use.UNSHARED and (is_mine := self._is_mine(log, cursor)) is not None:
                cursor.use = Use.READ if is_mine else Use.FOREIGN
                cursor.note_content()
        except OSError as error:
            if cursor.use is Use.UNSHARED and cursor.size:
                self.broken[content.path] = str(error.strerror)
        is_kept_open = self._options.follow and self.wants(log, cursor) and cursor.use is Use.READ
        if not (is_kept_open or content.is_nameless) or cursor.is_read_for_good:
            content.close()

    def _is_mine(self, log: Log, cursor: Cursor) -> bool | None:
        """Tasks see a followed file at different times. Only its first line is the same to all."""
        if self._share.tasks == 1:
            return True
        if not self._options.follow:
            # A later generation goes by its log's name, which does not depend on when it is seen.
            name = cursor.name if cursor.pattern in self._new_patterns else log.name
            return self._share.owns(os.fsencode(name))
        content = cursor.content
        line, ended, _ = (head := content.head()).partition(b"\n")
        if ended or len(line) == WINDOW:
            is_noted = not cursor.is_blank and cursor.begins_like(head)
            return self._share.owns(line) if is_noted else None
        is_over = cursor.size and (cursor.rotated or content.compression) and not content.damage
        return self._share.owns(line) if is_over and not content.is_being_written() else None

    def _give_up(self, log: Log, cursor: Cursor, survey: Survey, has_missed: bool) -> None:
        """No file has the cursor's lines."""
        view = survey.view(log)
        if not self.wants(log, cursor):
            # The path may come back, as may a disk that is not mounted.
            if not cursor.owes_lines and os.path.isdir(os.path.dirname(log.name) or "."):
                self._logs.retire(cursor)
            return
        if cursor.is_blank and (view.current or view.rotated):
            self._logs.retire(cursor)  # whatever it had is read from the start
            return
        if cursor.use is Use.READ and not cursor.rotated and not cursor.is_blank:
            if has_missed:  # it was rotated out of reach, and may have grown first
                cursor.due = max(cursor.due, cursor.cutter.offset + 1)
            elif view.current:
                self._warn(f"{cursor.name} was truncated or replaced, so it is read from the start")
        if cursor.owes_lines:
            cursor.is_gone = cursor.rotated = True
        else:
            self._logs.retire(cursor)

    def _note_patterns(self, now: int) -> None:
        """Generations that are newer were missed, even those of a log that was never seen."""
        in_use = {cursor.pattern for log in self._logs for cursor in log.cursors}
        kept = {name: at for name, at in self._first_used.items() if name in in_use}
        self._first_used |= dict.fromkeys(self._new_patterns, now)
        kept |= {name: self._first_used[name] for name in self._patterns}
        self._new_patterns = set()
        self._state[FIRST_USED] = [[os.fsencode(name), at] for name, at in kept.items()]
