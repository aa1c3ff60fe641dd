"""Writes rows in an open transaction, and finds those that the database refuses."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import compress
from typing import Any, TypeVar

import psycopg

from anybolt.connectors.postgres.errors import Violation, is_refusal, is_violation
from anybolt.connectors.postgres.plan import Plan, as_json, as_lines
from anybolt.connectors.postgres.session import Session
from anybolt.connectors.postgres.values import Texts

Result = TypeVar("Result")
Refusals = dict[int, Exception]
Sifted = tuple[Refusals, int]  # with the first row that was not tried

_SIFTED_ROWS = 256  # The server tries about this many alone in the time that halving finds one.
# It gives no row if this role may not run a block.
_HAND_OVER = """
    SELECT length(set_config('anybolt.sift', $1, true)) FROM pg_language
    WHERE lanname = 'plpgsql' AND has_language_privilege(oid, 'USAGE')
"""


def find_refused(
    start: int,
    stop: int,
    attempt: Callable[[int, int], Exception | None],
    sift: Callable[[int, int], Sifted],
) -> Iterator[tuple[int, Exception]]:
    """Attempt the rows in order, in stretches, and yield each that fails alone. No I/O.

    A stretch that fails is halved. After a bad row, the next stretch is as long as the run of good
    rows before it, and doubles from there. So the rows that are sent grow only with their number.
    While violations come thick, the rows are sifted: the server tries each, with no round trip.
    """
    size, good_since = stop - start, start
    suspect_until = start  # The rows from `start` to here have failed together.
    while start < stop:
        end = (start + suspect_until + 1) // 2 if start < suspect_until else min(start + size, stop)
        if (error := attempt(start, end)) is None:
            start, size = end, 2 * (end - start)
        elif end - start > 1:
            suspect_until = end
        else:
            yield start, error
            size = max(start - good_since, 1)
            start, is_thick = end, size < _SIFTED_ROWS and is_violation(error)
            while is_thick and start < stop:
                end = min(start + _SIFTED_ROWS, stop)
                refused, start = sift(start, end)
                yield from refused.items()
                is_thick = bool(refused) and start == end
            good_since = suspect_until = start


class Rows:
    """The rows of one transaction, counted from 0.

    An exact sink may not pass a refused row until its dead letter is stored. So with `in_order`,
    later rows are only tried, to find all the bad ones at once, and `finish` takes them back.
    """

    def __init__(self, session: Session, in_order: bool) -> None:
        self._session, self._in_order = session, in_order
        self.count = 0
        self.refused: Refusals = {}

    def write(self, plan: Plan, values: Sequence[list[Any]]) -> None:
        columns, mistakes = plan.convert(values)
        first, count = self.count, len(values[0])
        self.count += count
        rows: Sequence[int] = range(count)
        if mistakes:
            is_sound = [row not in mistakes for row in rows]
            rows = list(compress(rows, is_sound))
            columns = [list(compress(it, is_sound)) for it in columns]
        attempt, sift = partial(self._attempt, plan, columns), partial(self._sift, plan, columns)
        before = min(mistakes, default=count)
        for at, error in find_refused(0, before, attempt, sift):
            self._refuse(first + at, error)
        for row, error in mistakes.items():
            self._refuse(first + row, error)
        for at, error in find_refused(before, len(rows), attempt, sift):
            self._refuse(first + rows[at], error)

    def finish(self) -> None:
        if self.refused and self._in_order:
            self._session.ask("ROLLBACK TO first_refusal")

    def _refuse(self, row: int, error: Exception) -> None:
        if not self.refused and self._in_order:
            self._session.ask("SAVEPOINT first_refusal")
        self.refused[row] = error

    def _attempt(self, plan: Plan, columns: list[Texts], start: int, stop: int) -> Exception | None:
        def write(part: list[Texts]) -> None:
            if plan.copy:
                self._session.copy(plan.copy, as_lines(part))
            else:
                self._session.ask(plan.insert, *as_json(part))

        return self._in_savepoint(partial(write, [it[start:stop] for it in columns]))

    def _sift(self, plan: Plan, columns: list[Texts], start: int, stop: int) -> Sifted:
        if not (block := plan.sift):
            return {}, start

        def try_each() -> Sifted:
            ask, arrays = self._session.ask, as_json([it[start:stop] for it in columns])
            if not ask(_HAND_OVER, f"[{','.join(arrays)}]"):
                return {}, start
            ask(block)
            [[(tried, refused)]] = ask("SELECT current_setting('anybolt.sift')::json")
            return {start + at: Violation(*words) for at, *words in refused}, start + tried

        outcome = self._in_savepoint(try_each)
        return ({}, start) if isinstance(outcome, Exception) else outcome

    def _in_savepoint(self, work: Callable[[], Result]) -> Result | Exception:
        """A refusal undoes the work, and is returned."""
        self._session.ask("SAVEPOINT attempt; SET CONSTRAINTS ALL DEFERRED")
        try:
            result = work()
            # At the commit, a deferred constraint could not be traced to its row.
            self._session.ask("SET CONSTRAINTS ALL IMMEDIATE; RELEASE attempt")
        except (psycopg.Error, UnicodeEncodeError) as error:
            if isinstance(error, psycopg.Error) and not is_refusal(error):
                raise
            self._session.ask("ROLLBACK TO attempt; RELEASE attempt")
            return error.with_traceback(None)
        return result
