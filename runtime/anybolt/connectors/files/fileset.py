"""The regular files that one task reads: which are read, in what order, and when each has ended."""

import math
import resource
import time
from collections.abc import Callable, Iterator, MutableMapping
from contextlib import suppress
from operator import attrgetter
from typing import Any
from weakref import WeakKeyDictionary, WeakSet

from anybolt.connectors.files.content import ChangedError, open_files_within
from anybolt.connectors.files.cursor import Cursor
from anybolt.connectors.files.endings import LINGER_SECS, Endings
from anybolt.connectors.files.entries import BEGUN, Use
from anybolt.connectors.files.lines import Block, Position
from anybolt.connectors.files.logs import Log, Logs
from anybolt.connectors.files.matching import Patterns
from anybolt.connectors.files.options import ReadOptions
from anybolt.connectors.files.parsing import printable
from anybolt.connectors.files.passed_over import PassedOver
from anybolt.connectors.files.rotation import is_archived
from anybolt.connectors.files.scanner import Scanner
from anybolt.connectors.files.sharing import Share
from anybolt.connectors.files.syntax import Syntax, UnreadableError
from anybolt.connectors.files.unread import Gauge

_RETRY_SECS = 2
_SPARE_DESCRIPTORS = 64
_TRIES, _TRY_SECS = 500, 0.01  # to find the files standing still, without `follow`


class FileSet:
    def __init__(
        self,
        options: ReadOptions,
        share: Share,
        syntax: Syntax,
        state: MutableMapping[Any, Any],
        is_durable: bool,
        warn: Callable[[str], None],
        first_unemitted: Callable[[Cursor], Position | None],
    ) -> None:
        """With `is_durable`, a later run goes on from `state`, so lines can be left for it."""
        self._options = options
        self._follow = options.follow
        self._share = share
        self._state = state
        self._is_durable = is_durable
        self._warn = warn
        self._warned = WeakSet[Cursor]()
        # Problems that may show again only once the lines that are held back are judged.
        self._in_doubt = WeakKeyDictionary[Cursor, str]()
        self._logs = Logs(state, syntax, open_files_within(_most_open()), first_unemitted)
        self._patterns = Patterns(options, state)
        self._scanner = Scanner(self._patterns, self._logs, share, self._follow, is_durable, warn)
        self._endings = Endings(self._follow, is_durable, self._warn_of_leaving)
        self._first_unemitted = first_unemitted
        self._gauge = Gauge(self._patterns, self._logs, share, syntax)
        self._cursors: list[Cursor] = []

    @property
    def cursors(self) -> list[Cursor]:
        """Those that may bring lines, a rotated file before the one that took its name."""
        return self._cursors

    @property
    def broken(self) -> dict[str, str]:
        """This task's paths that lead to no file, each with the reason."""
        broken = self._patterns.broken
        return {path: why for path, why in broken.items() if self._share.owns_name(path)}

    def is_settled(self, cursor: Cursor) -> bool:
        return cursor.is_retired or self._logs.log_of(cursor).is_settled

    def has_known(self, pattern: str) -> bool:
        return any(cursor.pattern == pattern for log in self._logs for cursor in log.cursors)

    def start(self, now: float) -> None:
        began, passed_over = time.thread_time(), PassedOver(self._logs)
        for log in self._logs:
            self._logs.unsettle(log)
        self._scan_until_settled(now)
        for cursor in passed_over.cursors(self._follow):
            self._skip(cursor)
            self._warn(
                f"{cursor.name} is not read, since an earlier version of anybolt passed over it."
                " To have it read, copy it to a new name that `path` matches"
            )
        if self._options.start == "end" and BEGUN not in self._state:
            for cursor in self._wanted():
                self._skip(cursor)
        self._state[BEGUN] = True
        self._list(now)
        for cursor in () if self._follow else self._cursors:
            cursor.freeze_end()
        for log in self._scanner.awaited:
            self._warn_of_leaving(f"{log.name} is being written anew")
        self._gauge.note_scan(time.thread_time() - began)

    def rescan(self, now: float) -> None:
        began = time.thread_time()
        self._scanner.scan(now)
        unsettled = len(self._logs.unsettled)
        self._list(now)
        # Letting go of a deleted file unsettles its log. With one due each time, none is ever read.
        if len(self._logs.unsettled) > unsettled:
            self._scanner.scan(now)
            self._list(now)
        self._gauge.note_scan(time.thread_time() - began)

    def unread_bytes(self) -> int:
        return self._gauge.unread_bytes(self._cursors, self._follow)

    def has_new_lines(self) -> bool:
        read = (it for it in self._cursors if it.changed and it.use is Use.READ)
        return any(it.due > it.cutter.offset and self.is_settled(it) for it in read)

    def read(self, cursor: Cursor, now: float) -> Iterator[list[Block]]:
        """All that one yields must be emitted before it is asked for more."""
        for _ in range(_TRIES):
            try:
                if not cursor.is_retired and self.is_settled(cursor):
                    yield from self._read(cursor, now)
                return
            except ChangedError:
                self._logs.unsettle(self._logs.log_of(cursor))
                if self._follow:
                    return
                self._scan_until_settled(now)
        raise UnreadableError("keeps changing while it is read")

    def save(self, cursor: Cursor) -> None:
        self._logs.save(cursor)
        if cursor.is_cut and not (cursor.has_rest or self._first_unemitted(cursor)):
            # The end of its last line may have come from the next generation.
            for other in self._logs.log_of(cursor).cursors:
                self._logs.save(other)

    def close(self) -> None:
        for log in self._logs:
            for cursor in log.cursors:
                cursor.content.close()

    def _scan_until_settled(self, now: float) -> None:
        for _ in range(_TRIES):
            self._scanner.scan(now)
            restless = self._logs.unsettled.keys() - self._scanner.awaited
            if not restless or (self._follow and BEGUN in self._state):
                return
            time.sleep(_TRY_SECS)
        raise UnreadableError("keeps changing while it is read")

    def _wanted(self) -> Iterator[Cursor]:
        return (it for log in self._logs for it in log.cursors if log.wants(it, self._patterns))

    def _list(self, now: float) -> None:
        cursors = [cursor for cursor in list(self._wanted()) if self._is_active(cursor, now)]
        self._cursors = sorted(cursors, key=attrgetter("order"))

    def _is_active(self, cursor: Cursor, now: float) -> bool:
        """One that is not is closed, and forgotten unless a rotation could bring it up again."""
        log = self._logs.log_of(cursor)
        content = cursor.content
        if cursor.is_gone or not log.is_settled:
            return not cursor.is_inert
        is_matched = content.identity in self._patterns.matches
        may_mend = bool(cursor.problem) and not content.is_nameless
        has_work = cursor.use is Use.READ and (cursor.changed or cursor.owes_lines or may_mend)
        is_lingering = self._follow and now - cursor.last_change <= LINGER_SECS
        if not (cursor.is_inert or cursor.is_read_for_good) and (
            is_matched or has_work or is_lingering or not cursor.rotated
        ):
            return True
        self._let_go(log, cursor, is_matched)
        return False

    def _let_go(self, log: Log, cursor: Cursor, is_matched: bool) -> None:
        content = cursor.content
        is_elsewhere = cursor.rotated and not is_archived(content.path, log.name)
        if content.is_nameless or (is_elsewhere and not (is_matched or cursor.use is Use.COPY)):
            with suppress(OSError, ChangedError):
                if not cursor.is_inert and content.is_being_written():
                    return
            if not content.is_nameless:
                self._logs.retire(cursor)
                return
            self._logs.unsettle(log)  # it may have a copy
        content.close()

    def _read(self, cursor: Cursor, now: float) -> Iterator[list[Block]]:
        if cursor.is_gone:
            yield from cursor.last_words()
            self._logs.retire(cursor)
            return
        if cursor.use is not Use.READ:
            cursor.pass_turn()
            return
        log = self._logs.log_of(cursor)
        if not cursor.wants_a_turn or self._endings.awaits_splice(log, cursor):
            return
        try:
            if self._is_worth_reading(cursor, now):
                yield from cursor.blocks()
                if cursor.problem and cursor.cutter.is_mid_row:
                    self._in_doubt[cursor] = cursor.problem
                cursor.note_problem(None)
            if cursor.has_rest and not (cursor.problem or cursor.changed):
                yield self._endings.rest(log, cursor, now)
        except UnreadableError as error:
            yield from self._report(cursor, str(error))
        except OSError as error:
            # It is tried again soon, since a new mode or owner changes no size or time.
            yield from self._report(cursor, f"cannot be read: {error.strerror}", now + _RETRY_SECS)
        if not self._follow:
            cursor.content.close()
        self.save(cursor)

    def _is_worth_reading(self, cursor: Cursor, now: float) -> bool:
        if not cursor.changed:
            return bool(cursor.problem) and now > cursor.retry_at
        if not (cursor.size and cursor.content.compression):
            return True
        # A generation is whole once its source is gone, and later ones must not overtake it.
        may_wait = (self._follow or self._is_durable) and not cursor.is_before_another
        if may_wait and cursor.content.is_being_written():
            self._warn_of_leaving(f"{cursor.name} is still being written")
            return False
        if cursor.differs_from(cursor.content.look()):
            raise ChangedError
        return True

    def _warn_of_leaving(self, what: str) -> None:
        if not self._follow:
            self._warn(f"{what}, so it is left for the next run")

    def _report(
        self, cursor: Cursor, problem: str, retry_at: float = math.inf
    ) -> Iterator[list[Block]]:
        """It is tried again in each run, and when it changes, but is a dead letter only once."""
        if not cursor.size:
            cursor.pass_turn()
            return
        if not self._follow and self._logs.is_same(cursor.content.path, cursor.pattern):
            raise UnreadableError(problem)  # it was asked for by name
        is_new = problem not in (cursor.problem, self._in_doubt.pop(cursor, None))
        cursor.note_problem(problem, retry_at)
        if is_new:
            reason, content = f"the file {problem}", cursor.content
            if content.path != cursor.name:  # a generation, which `path` does not name
                is_sealed = problem.startswith("is compressed")
                advice = ", and add the result to `path`" if is_sealed else ""
                reason = f"{printable(content.path)} {problem}{advice}"
            yield [cursor.cutter.dead_letter(reason)]
        elif cursor not in self._warned:
            self._warn(f"{cursor.content.path} is still not read: it {problem}")
        self._warned.add(cursor)

    def _skip(self, cursor: Cursor) -> None:
        try:
            if cursor.content.compression:
                cursor.assign(Use.SKIPPED)
            cursor.skip_to_end()
        except (OSError, ChangedError):  # reading it will say why
            return
        self.save(cursor)


def _most_open() -> int:
    limit = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    limit = limit if limit > 0 else 1 << 20
    return limit - min(_SPARE_DESCRIPTORS, limit // 2)
