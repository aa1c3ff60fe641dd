"""The join itself: which tuples pair, which are late, and which leave alone. No I/O."""

import math
from collections.abc import Callable, Iterator
from statistics import median_low
from typing import Any, NamedTuple

import numpy as np

from anybolt.connectors.join import stored
from anybolt.connectors.join.reach import Reach
from anybolt.connectors.join.rows import Mask, Places, Rows, keys_in, rows_of
from anybolt.connectors.join.spec import LATE, SIDES, UNMATCHED, JoinOptions, Side
from anybolt.connectors.join.table import Table
from anybolt.connectors.time_columns import Times

MOST_RESULTS = 20_000  # for one call, unless a single tuple has more partners


class Arrival(NamedTuple):
    """A batch, sorted out. A row is in at most one of the last three."""

    side: int
    rows: Rows
    mistakes: dict[int, str]
    keyless: Mask  # As in SQL, a null is equal to nothing.
    late: Mask


class Matcher:
    def __init__(
        self,
        options: JoinOptions,
        sides: list[Side],
        state: stored.State,
        frame_bytes: int,
        emit: Callable[[list[list[Any]], str], None],
    ) -> None:
        stored.claim(state, options, sides)
        self._options, self._state, self._emit = options, state, emit
        self._reach = Reach(options.reach, options.lateness)
        self._tables: list[Table] = []
        self._key_columns: list[list[int]] = []
        self._other_columns: list[list[int]] = []
        for number, (side, key) in enumerate(zip(sides, options.keys)):
            self._tables.append(Table(stored.Shelf(state, number, frame_bytes), side.fields, key))
            self._key_columns.append([side.fields.index(field) for field in key])
            self._other_columns.append([side.fields.index(field) for field in side.beside(key)])

    def convert_old_rows(self, unix_time: float) -> None:
        sides = stored.take_old_rows(self._state, self._options)
        for table, old in zip(self._tables, sides):
            if old:
                table.add_old(old)
        if self._options.time and (times := [row.time for old in sides for row in old]):
            # The host never heard these times. Like it, believe none that is absurdly far ahead.
            believable = 2 * max(unix_time, median_low(times))
            self._state[stored.LATEST] = float(max(time for time in times if time <= believable))

    @property
    def earliest(self) -> float:
        """The least time that waits."""
        return min(table.earliest for table in self._tables)

    @property
    def latest(self) -> float:
        return max(table.latest for table in self._tables)

    def horizon(self, watermark: float) -> float:
        """Rows before this time can leave."""
        return self._reach.horizon(watermark)

    def partners_gone(self, side: int) -> float | None:
        """The greatest time that has left the other side."""
        return self._tables[1 - side].shelf.dropped

    def sort_out(self, side: int, columns: list[list[Any]], times: Times) -> Arrival:
        """This changes nothing."""
        places = zip(self._options.keys[side], self._key_columns[side])
        keys = keys_in({field: columns[at] for field, at in places})
        rows = rows_of(times.exact, keys.canonical, columns)
        mistakes = keys.mistakes | times.mistakes
        keyless, late = np.zeros((2, rows.size), np.bool_)
        if (dropped := self.partners_gone(side)) is not None:
            late = self._reach.back_to(dropped, rows)
        if keys.null or mistakes:
            keyless[keys.null], late[keys.null] = True, False
            keyless[list(mistakes)] = late[list(mistakes)] = False
        return Arrival(side, rows, mistakes, keyless, late)

    def add(self, arrival: Arrival) -> Iterator[int]:
        """Pair and store the rows, a part at a time. After each, yield how many are done."""
        side, rows, mistakes, keyless, late = arrival
        index = self._tables[1 - side].index
        joins = ~(keyless | late)
        joins[list(mistakes)] = False
        starts, sizes = index.find(rows.points, self._reach.at_most(rows.floats))
        sizes[~joins] = 0
        counts = sizes.sum(axis=1)
        totals, done = np.cumsum(counts), 0
        while done < rows.size:
            most = totals[done] - counts[done] + MOST_RESULTS
            at = slice(done, max(int(totals.searchsorted(most, "right")), done + 1))
            part = rows.part(at.start, at.stop)
            owners = np.repeat(np.arange(part.size), counts[at])
            paired = self._pair(side, part, owners, index.slots(starts[at], sizes[at]))
            if len(joining := np.flatnonzero(joins[at])):
                self._tables[side].add(part.take(joining), paired[joining])
            self._emit_alone(side, part, keyless[at], UNMATCHED)
            self._emit_alone(side, part, late[at], LATE)
            yield (done := at.stop)

    def _pair(self, side: int, rows: Rows, owners: Places, slots: Places) -> Mask:
        """Each slot may hold a partner of its owner among the rows. Return which rows had one."""
        paired = np.zeros(rows.size, np.bool_)
        if not len(slots):
            return paired
        table = self._tables[1 - side]
        new, old = rows.take(owners), table.rows.take(slots)
        true = np.flatnonzero(
            table.waits(slots) & (new.keys == old.keys) & self._reach.pairs(new, old)
        )
        if len(true) < len(slots):
            new, old = new.take(true), old.take(true)
        paired[owners[true]] = True
        table.mark_paired(slots[true])
        left, right = (old, new) if side else (new, old)
        columns = _lists(left, self._key_columns[0] + self._other_columns[0])
        self._emit(columns + _lists(right, self._other_columns[1]), "default")
        return paired

    def expire(self, horizon: float, latest: float) -> None:
        """Drop a part of the rows before the horizon, which is infinite at the input's end.

        A time that the host does not believe is past `latest`, and must make no tuple late.
        """
        believed = horizon
        if horizon == math.inf:
            believed = max(latest, self._state.get(stored.LATEST, -math.inf))
        for side, table in enumerate(self._tables):
            if table.earliest >= horizon:
                continue
            rows, paired = table.remove_before(horizon, MOST_RESULTS // 2)
            if self._options.time and len(times := rows.times[rows.floats <= believed]):
                table.shelf.note_dropped(times.max())
            self._emit_alone(side, rows, ~paired, UNMATCHED)

    def _emit_alone(self, side: int, rows: Rows, which: Mask, stream: str) -> None:
        if not which.any():
            return
        rows = rows.take(np.flatnonzero(which))
        own = _lists(rows, self._other_columns[side])
        missing = [[None] * rows.size] * len(self._other_columns[1 - side])
        others = missing + own if side else own + missing
        key = _lists(rows, self._key_columns[side])
        self._emit([*key, *others, [SIDES[side]] * rows.size], stream)


def _lists(rows: Rows, places: list[int]) -> list[list[Any]]:
    return [rows.columns[at].tolist() for at in places]
