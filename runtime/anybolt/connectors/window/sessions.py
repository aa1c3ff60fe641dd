"""The open sessions of one task. No I/O."""

import math
from bisect import bisect_left, bisect_right, insort
from collections import Counter
from operator import itemgetter
from typing import Any

import numpy as np

from anybolt.connectors.time_columns import EXACT_IN_A_FLOAT
from anybolt.connectors.window.summary import Columns, Summary
from anybolt.connectors.window.table import Array, Groups, Table, joined, objects
from anybolt.connectors.window.values import hashable, key_codes

_START, _END = itemgetter(0), itemgetter(1)
_MICROS = 10**6


class Sessions:
    """Each has a slot in one table. The mark is the time that they have been closed up to."""

    def __init__(self, summary: Summary, gap: float) -> None:
        self._summary, self._gap = summary, _plain(gap)
        self.reset(None, [])

    def reset(self, mark: float | None, stored: list[Table]) -> None:
        self.mark = -math.inf if mark is None else mark
        self._clear()
        if stored:
            rows = self.fold(joined(stored))
            if len(rows := rows[rows.place[1] > self.mark]):
                self._insert(rows)

    def _clear(self) -> None:
        self._slots = Table([np.empty(0)], [], [])
        self._is_open: Array = np.empty(0, bool)
        self._free: list[int] = []
        self._by_key: dict[Any, list[tuple[Any, Any, int]]] = {}  # start, end and slot, in order
        # The second may be too early, since a session can grow.
        self._first_start = self._first_end = math.inf

    def __len__(self) -> int:
        return len(self._slots) - len(self._free)

    def place(self, times: Array) -> tuple[list[Array], Array, Array]:
        ends = self._ends(times)
        return [times, ends], ends <= times, times < self.mark

    def _ends(self, times: Array) -> Array:
        gap = self._gap
        if times.dtype != np.float64:  # There are integers that a float cannot hold.
            if (
                times.dtype == np.int64
                and type(gap) is int
                and max(times.max().item(), 0) + gap < 2**63
            ):
                return times + gap
            listed = times.tolist()
            rounded = self._ends(times.astype(np.float64)).tolist()
            exact = [type(time) is type(gap) is int for time in listed]
            return objects([t + gap if e else r for t, r, e in zip(listed, rounded, exact)])
        # Decimals are added as such, so that 0.2 and 0.1 make 0.3.
        micros, gap_micros = np.rint(times * _MICROS), round(gap * _MICROS)
        if gap_micros / _MICROS != gap or gap_micros >= EXACT_IN_A_FLOAT:
            return times + gap
        is_decimal = (micros / _MICROS == times) & (np.abs(micros) + gap_micros < EXACT_IN_A_FLOAT)
        return np.where(is_decimal, (micros + gap_micros) / _MICROS, times + gap)

    def fold(self, rows: Table, consume: bool = False) -> Table:
        if len(rows) == 1:
            return rows
        codes, (starts, ends) = key_codes(rows.keys, len(rows)), rows.place
        order = np.lexsort((starts, codes))
        # With a key's starts and ends each in order, a start that is not before the previous end
        # has no row across it.
        rows, codes, ends = rows[order], codes[order], ends[np.lexsort((ends, codes))]
        is_first = np.ones(len(rows), bool)
        is_first[1:] = (codes[1:] != codes[:-1]) | (rows.place[0][1:] >= ends[:-1])
        sessions = self._summary.merge(rows, Groups(is_first), consume)
        return sessions.at(sessions.place[0], ends[np.append(is_first[1:], True)])

    def add(self, rows: Table) -> None:
        touched = []
        starts, ends = (column.tolist() for column in rows.place)
        for own, start, end in zip(map(self._by_key.get, _names(rows)), starts, ends):
            if own:
                first, stop = bisect_right(own, start, key=_END), bisect_left(own, end, key=_START)
                touched += own[first:stop]
                del own[first:stop]
        if touched:
            older = self._remove(np.array([slot for _, _, slot in touched]))
            rows = self.fold(joined([older, rows]), consume=True)
        self._insert(rows)

    def _insert(self, rows: Table) -> None:
        if len(rows) > len(self._free):
            old = len(self._slots)
            self._slots = (self._slots if old else rows[:0]).padded(old + old // 2 + len(rows))
            self._is_open = np.append(self._is_open, np.zeros(len(self._slots) - old, bool))
            self._free += range(old, len(self._slots))
        slots = self._free[-len(rows) :]
        del self._free[-len(rows) :]
        self._slots[chosen := np.array(slots)] = rows
        self._is_open[chosen] = True
        starts, ends = (column.tolist() for column in rows.place)
        by_key = self._by_key
        for name, entry in zip(_names(rows), zip(starts, ends, slots)):
            if own := by_key.get(name):
                insort(own, entry)
            else:
                by_key[name] = [entry]
        self._first_start = min(self._first_start, min(starts))
        self._first_end = min(self._first_end, min(ends))

    def _remove(self, slots: Array) -> Table:
        rows = self._slots[slots]
        self._slots.release(slots)
        self._is_open[slots] = False
        self._free += slots.tolist()
        return rows

    def everything(self) -> list[Table]:
        return [self._slots[self._is_open]] if len(self) else []

    def mark_at(self, watermark: float) -> float:
        return _plain(watermark)

    def mark_past(self, time: float) -> float:
        return _plain(self._ends(objects([_plain(time)]))[0])

    def close(self, mark: float) -> Columns | None:
        self.mark = mark
        if mark < self._first_end or not len(self):
            return None
        ends = self._slots.place[1]
        slots = (self._is_open & (ends <= mark)).nonzero()[0]
        rows = self._remove(slots[ends[slots].argsort(kind="stable")])
        if len(self) > len(self._slots) // 8:
            for name, count in Counter(_names(rows)).items():
                if count == len(own := self._by_key[name]):
                    del self._by_key[name]
                else:
                    del own[:count]
            firsts = (column[self._is_open].min(keepdims=True) for column in self._slots.place)
            self._first_start, self._first_end = (first.item() for first in firsts)
        else:  # Give back the slots, which each watermark would have to look through.
            self.reset(mark, self.everything())
        if not len(rows):
            return None
        return self._summary.results(rows, *map(_all_plain, rows.place))

    def floor(self, mark: float) -> float:
        return min(mark, self._first_start)

    def on_time_from(self) -> float:
        return self.mark

    def next_end(self) -> float:
        return self._first_end


def _names(rows: Table) -> list[Any]:
    """Each row's key, in a form that a dict takes."""
    columns = [hashable(column.tolist()) for column in rows.keys]
    if len(columns) == 1:
        return columns[0]
    return list(zip(*columns)) if columns else [None] * len(rows)


def _plain(time: float) -> float:
    """An integer if it is whole, so that its type does not depend on the others in its batch."""
    return int(time) if isinstance(time, float) and time.is_integer() else time


def _all_plain(times: Array) -> list[float]:
    if times.dtype == np.float64 and np.abs(times).max() < 2**62 and not (times % 1).any():
        return list(times.astype(np.int64).tolist())
    return list(map(_plain, times.tolist()))
