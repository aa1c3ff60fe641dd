"""One task's windows, in memory and in its state. No I/O.

After any method, the state holds all that a new process needs to go on.
"""

import math
from collections import deque
from collections.abc import Mapping, Sequence
from typing import Any, Protocol

import numpy as np

from anybolt.connectors.time_columns import EXACT_IN_A_FLOAT, Times
from anybolt.connectors.window.fixed import FixedWindows
from anybolt.connectors.window.panes import EvenPanes, Panes
from anybolt.connectors.window.sessions import Sessions
from anybolt.connectors.window.spec import DAY, WindowOptions
from anybolt.connectors.window.store import Store
from anybolt.connectors.window.summary import Columns, Keeping, Summary
from anybolt.connectors.window.table import Array, Table
from anybolt.connectors.window.values import Mistakes

RESULTS_AT_ONCE = 1 << 14


class Windows(Protocol):
    """Open windows of some kind. Their mark says how far they have been closed, and only rises."""

    @property
    def mark(self) -> float: ...

    def reset(self, mark: float | None, stored: list[Table]) -> None:
        """Hold only these rows, less those of closed windows."""

    def __len__(self) -> int:
        """How many rows it holds."""

    def place(self, times: Array) -> tuple[list[Array], Array, Array]:
        """The `place` of each time, which of them are out of range, and which are late."""

    def fold(self, rows: Table) -> Table:
        """Merge what belongs together, as `add` needs."""

    def add(self, rows: Table) -> None: ...

    def everything(self) -> list[Table]: ...

    def mark_at(self, watermark: float) -> float: ...

    def mark_past(self, time: float) -> float:
        """The mark that closes all windows which hold this time."""

    def close(self, mark: float) -> Columns | None:
        """Move some or all of the way to this mark. Return any results, in order of their ends."""

    def floor(self, mark: float) -> float:
        """Once it is at this mark, no result that is still to come starts before this time."""

    def on_time_from(self) -> float:
        """The earliest time that is not late."""

    def next_end(self) -> float:
        """No window that it holds ends before this. It must hold one."""


class Aggregator:
    def __init__(
        self, options: WindowOptions, store: Store | None, carried: Sequence[str] = ()
    ) -> None:
        """`carried` are the fields that `keep` holds on to."""
        self._options, self._store = options, store
        by, ranking = options.by, options.ranking
        self._summary = Keeping(by, ranking, carried) if ranking else Summary(by, options.computed)
        self.windows = windows = _windows(options, self._summary)
        self._unsent: deque[Columns] = deque()  # Without a store, results wait here.
        self._last_mark: float | None = None
        if store:
            mark, self._last_mark, tables = store.open(options.shape(carried))
            windows.reset(mark, tables)
        self._goal = windows.mark if self._last_mark is None else windows.mark_at(math.inf)

    def fold(self, columns: Mapping[str, list[Any]], times: Times) -> tuple[Mistakes, list[int]]:
        """Take in tuples. Return the rows that are wrong, and those that are late.

        A time that is out of range joins the mistakes of `times`, so that it moves no watermark.
        """
        exact = _as_floats_if_exact(times.exact)
        place, out_of_range, late = self.windows.place(exact)
        for row in out_of_range.nonzero()[0].tolist():
            times.mistakes.setdefault(row, self._out_of_range(times.exact[row]))
        mistakes = dict(times.mistakes)
        rows = self._summary.read(columns, exact, mistakes).at(*place)
        late_rows = []
        if mistakes or late.any():
            sound = np.ones(len(rows), bool)
            sound[list(mistakes)] = False
            rows, late_rows = rows[sound & ~late], (sound & late).nonzero()[0].tolist()
        if len(rows):
            rows = self.windows.fold(rows)
            if self._store:
                self._store.add(rows)
            self.windows.add(rows)
            self._tidy()
        return mistakes, late_rows

    def _out_of_range(self, time: float) -> str:
        fix = ": with `zone`, times are in Unix seconds" if self._options.zone else ""
        return f"field {self._options.time!r}: the time {time} is out of range{fix}"

    def advance(self, watermark: float) -> None:
        """Have `close_some` close what has ended by then."""
        self.advance_to_mark(self.windows.mark_at(watermark))

    def advance_to_mark(self, mark: float) -> None:
        self._goal = max(self._goal, mark)

    def finish(self, latest: float) -> None:
        """Have `close_some` close all. Only the windows up to `latest` then stay closed."""
        windows = self.windows
        past = windows.mark_past(latest) if latest > -math.inf else windows.mark
        self._last_mark, self._goal = max(self._goal, past), windows.mark_at(math.inf)

    @property
    def is_closing(self) -> bool:
        """While it is, call `close_some` and nothing else."""
        return self.windows.mark < self._goal or self._has_results

    @property
    def _has_results(self) -> bool:
        return self._store.has_results if self._store else bool(self._unsent)

    def close_some(self) -> Columns | None:
        """The next results, if it finds any. They are then gone from the state."""
        windows, store = self.windows, self._store
        if self._has_results:
            return store.take_results() if store else self._unsent.popleft()
        columns = windows.close(self._goal)
        if self._last_mark is not None and windows.mark == self._goal:
            windows.reset(self._last_mark, [])
            self._goal, self._last_mark = self._last_mark, None
        if store:
            store.set_mark(windows.mark, self._last_mark)
            self._tidy()
        if columns is None or not columns[0]:
            return None
        if len(columns[0]) <= RESULTS_AT_ONCE:
            return columns
        put = store.put_results if store else self._unsent.append
        for at in range(RESULTS_AT_ONCE, len(columns[0]), RESULTS_AT_ONCE):
            put([column[at : at + RESULTS_AT_ONCE] for column in columns])
        return [column[:RESULTS_AT_ONCE] for column in columns]

    def floor(self) -> float:
        """After the first `close_some` for a watermark, this is as it will be after the last."""
        return self.windows.floor(self._goal)

    def _tidy(self) -> None:
        if self._store and self._store.is_wasteful(len(self.windows)):
            self._store.rewrite(self.windows.everything())


def _windows(options: WindowOptions, summary: Summary) -> Windows:
    if options.size is None:
        assert options.gap is not None
        return Sessions(summary, options.gap)
    return FixedWindows(summary, _panes(options.size, options.slide or options.size, options.zone))


def _panes(size: float, slide: float, zone: str | None) -> Panes:
    if zone is None:
        return EvenPanes(*(int(it) if it == int(it) else it for it in (size, slide)))
    from anybolt.connectors.window.zones import LocalDays, PartsOfDays  # Few need `zoneinfo`.

    return PartsOfDays(int(size), zone) if size < DAY else LocalDays(int(size), int(slide), zone)


def _as_floats_if_exact(times: Array) -> Array:
    """Columns of one type are far quicker to join and compare than a mixture."""
    if times.dtype == np.int64:
        floats = times.astype(np.float64)
        if np.abs(floats).max() < EXACT_IN_A_FLOAT / 8:
            return floats
    return times
